//! The addresses of the functions that a kernel tells apart, and that its guard cannot name.

use kernlift_analysis::InputId;
use kernlift_ir::FuncId;
use kernlift_kir::{Expr, Item, Stmt, Type, TypeKind, expr, stmts};
use kernlift_plan::Space;

use crate::lowerer::Lowerer;
use crate::names::Key;

impl Lowerer<'_> {
    /// The address of a function that the linker knows, if the program has it.
    fn linked_address(&mut self, function: FuncId) -> Expr {
        let symbol = &self.program[function].name;
        let key = Key::Made(format!("address {function:?}"));
        let name = self.names.at_file_scope(key, &format!("linked_{symbol}"));
        self.provide(&name, |_| {
            let (result, parameters) = (Type::void().into(), Vec::new());
            let ty = Type::from(TypeKind::Function { result, parameters, is_variadic: false });
            let given = [(&name).into(), ty.into(), Expr::text(symbol)];
            vec![Item::Invocation(Expr::call("KERNLIFT_EXTERN", given))]
        });
        expr!("KERNLIFT_ADDRESS_IF_LINKED($name)", name)
    }

    /// Declares the address that an input stands for. One that is not found equals no pointer.
    pub(super) fn looked_up(&mut self, input: InputId) -> Option<Stmt> {
        let (found, symbols) = (&self.trace[input], &self.program.symbols);
        let function = symbols.function_addresses.get(&found.path.root)?.function;
        let address = match symbols.foreign_functions.get(&function) {
            Some(file) => self.static_function(function, file),
            None if symbols.external_functions.contains(&function) => self.linked_address(function),
            None => expr!("KERNLIFT_NOT_FOUND"),
        };
        let (ty, name) = (self.unqualified(&found.ty, Space::Private), self.value_name(input));
        let address = address.cast(Type::named("uintptr_t"));
        stmts!("const $ty $name = $address;", ty, name, address).into_iter().next()
    }

    /// Declines without an address that the kernel does more with than to test for it.
    pub(super) fn address_checks(&mut self) -> Vec<Stmt> {
        let (trace, addresses) = (self.trace, &self.program.symbols.function_addresses);
        let is_step = self.launcher.step.is_some();
        let mut checks = Vec::new();
        for input in trace.input_ids().filter(|&input| trace.is_used(input)) {
            let Some(address) = addresses.get(&trace[input].path.root) else { continue };
            let may_lack = trace[input].is_embedded
                || is_step
                    && self.program.symbols.foreign_functions.contains_key(&address.function);
            if address.is_taken && may_lack {
                let name = &self.program[address.function].name;
                let test = expr!("KERNLIFT_IS_FOUND($value)", value = self.value(input));
                checks.push(self.require_that(
                    test,
                    Expr::text(format!("the program has a symbol for {name}")),
                ));
            }
        }
        checks
    }
}
