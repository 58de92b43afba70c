//! How code outside a function's own file gets at its static variables and the functions that it calls.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::{
    BinaryOp, Convention, Definition, Expr, ExprKind, FuncId, Initializer, Program, Span, Storage,
    VarId,
};

/// A function that the front end has made up, for something that only the host can do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StandIn {
    /// Gives the address of a function.
    Address(FuncId),
    /// Calls its first argument with the others.
    IndirectCall,
    /// Does that too, but first tests for each function that the pointer is known to lead to, and
    /// calls that by its name. Each test is a statement of its body.
    Dispatcher,
    /// Gives `__FILE__`, `__LINE__` or the like, and says whether that is known at the guard.
    Position { name: &'static str, holds_at_guard: bool },
    /// Computes with its arguments in `long double`.
    Extended(Extended),
    /// Stands where a replacement may give another result than the user's compiler. It is a rare path.
    Unsure,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Extended {
    /// With its suffix.
    Literal(String),
    /// The next argument.
    Operand,
    Operation(BinaryOp, Box<[Extended; 2]>),
}

/// What the user's compiler or library does with complex numbers, in a way of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Native {
    Quotient,
    Function(String),
}

/// A variable that a function declares `static`.
#[derive(Clone, Debug)]
pub struct LocalStatic {
    pub function: FuncId,
    /// It holds no address. Without one, the variable starts as zero.
    pub value: Option<Initializer>,
}

/// A static variable that only its own file or function can name.
#[derive(Clone, Debug)]
pub struct PrivateVariable {
    /// The source that is compiled with it.
    pub file: PathBuf,
    pub function: Option<FuncId>,
    /// Its value, if nothing changes that, so that a compiler may leave it no symbol.
    pub unchanged: Option<Initializer>,
}

#[derive(Clone, Debug)]
pub struct Logger {
    pub may_exit: bool,
    /// The static variables of the program from which it takes a stream.
    pub streams: BTreeSet<VarId>,
}

/// What a made-up variable stands for, through which a kernel gets a function's address on the host.
#[derive(Clone, Debug)]
pub struct FunctionAddress {
    pub function: FuncId,
    /// Whether the function is declared above the entry.
    pub is_declared: bool,
    /// Whether the user's code takes the address, so that it matters beyond a dispatcher's test.
    pub is_taken: bool,
}

/// What a kernel calls in place of one call of `memcmp` or `memmove`.
#[derive(Clone, Copy, Debug)]
pub struct DeviceForm {
    /// It takes a number of elements for that of bytes.
    pub function: FuncId,
    /// Whether the call's last argument is that number times a size, and not the number itself.
    pub is_scaled: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Symbols {
    /// What any file can declare, and be linked with.
    pub external_variables: BTreeSet<VarId>,
    pub external_functions: BTreeSet<FuncId>,
    /// The static functions that are not defined above the entry, each with its source, of which the project has no namesake.
    pub foreign_functions: BTreeMap<FuncId, PathBuf>,
    /// Those that the program's symbols tell apart.
    pub private_variables: BTreeMap<VarId, PrivateVariable>,
    /// The constants of other functions and files whose address may be kept or compared.
    pub lent_constants: BTreeSet<VarId>,
    /// The same for string literals, each with whether the guard can write one with the same address.
    pub lent_texts: BTreeMap<VarId, bool>,
    /// The functions without a definition that the project itself declares.
    pub declared_by_project: BTreeSet<FuncId>,
    pub thread_locals: BTreeSet<VarId>,
    /// Those of the file being edited.
    pub local_statics: BTreeMap<VarId, LocalStatic>,
    /// For the functions of that file which nothing else can run: every call.
    pub calls: BTreeMap<FuncId, Vec<Span>>,
    /// The functions with variable arguments that only print.
    pub loggers: BTreeMap<FuncId, Logger>,
    /// Each `assert` calls a function of its own when it fails. This has its test, as the message quotes that.
    pub asserted_tests: BTreeMap<FuncId, Vec<u8>>,
    pub stand_ins: BTreeMap<FuncId, StandIn>,
    pub function_addresses: BTreeMap<VarId, FunctionAddress>,
    /// Each such call has a function of its own.
    pub device_forms: BTreeMap<FuncId, DeviceForm>,
    /// The made-up functions that read and write the members which are no fields of their own.
    pub accessors: BTreeSet<FuncId>,
    /// The replacements whose last digits may differ from what they replace.
    pub approximations: BTreeMap<FuncId, Native>,
    /// The replacements that are right only if the library follows a convention.
    pub generators: BTreeMap<FuncId, Convention>,
    /// The code of the functions that must not be copied, which still tells what they touch.
    pub withheld: BTreeMap<FuncId, Definition>,
}

/// How a block's copy of the code reaches a static variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// The guard names it.
    Guard,
    Linker,
    /// Only the block leads to it, so that the copy can have its own.
    Kept,
    /// The running program looks it up in its own symbol table.
    Symbols,
}

impl Program {
    /// `None` also for a constant of which generated code carries the value.
    pub fn route_to(&self, var: VarId, block: Span) -> Option<Route> {
        let found = &self[var];
        if self.has_name_at(var, block) {
            Some(Route::Guard)
        } else if found.storage != Storage::Static || self.is_embeddable(var) {
            None
        } else if self.symbols.external_variables.contains(&var) {
            Some(Route::Linker)
        } else if self.keepers(var, block).is_some() {
            Some(Route::Kept)
        } else {
            self.symbols.private_variables.contains_key(&var).then_some(Route::Symbols)
        }
    }

    /// Whether a variable is a constant that holds no address, and whose own does not matter.
    pub fn is_embeddable(&self, var: VarId) -> bool {
        self.has_plain_value(var) && !self.symbols.lent_constants.contains(&var)
    }

    pub fn has_plain_value(&self, var: VarId) -> bool {
        self[var].constant.as_ref().is_some_and(|value| {
            self[var].ty.element().pointee().is_none() && !Program::names_function(value)
                || value.values().iter().all(|item| matches!(item.kind, ExprKind::Null))
        })
    }

    /// Whether an initialiser holds the address of a function.
    pub fn names_function(value: &Initializer) -> bool {
        let is_address =
            |node: &Expr| node.ty.is_function_pointer() && !matches!(node.kind, ExprKind::Null);
        value.values().iter().any(|item| item.any(&is_address))
    }

    /// For a static variable that is only used while `block` runs: the functions that lead there.
    pub fn keepers(&self, var: VarId, block: Span) -> Option<BTreeSet<FuncId>> {
        let LocalStatic { function, .. } = self.symbols.local_statics.get(&var)?;
        if *function == self.entry_around(block)? {
            return block.contains(self[var].span).then(BTreeSet::new);
        }
        let (mut found, mut waiting) = (BTreeSet::new(), vec![*function]);
        while let Some(callee) = waiting.pop() {
            if self[callee].span.contains(block) {
                return None;
            }
            if found.insert(callee) {
                for &call in self.symbols.calls.get(&callee)? {
                    if !block.contains(call) {
                        waiting.push(self.entry_around(call)?);
                    }
                }
            }
        }
        Some(found)
    }

    /// The user's function that holds a place.
    fn entry_around(&self, place: Span) -> Option<FuncId> {
        (0..self.functions.len() as u32).map(FuncId).find(|&function| {
            self[function].definition.is_ok()
                && self[function].span.contains(place)
                && self.stand_in(function).is_none()
        })
    }

    /// The names of which one more use would keep a block from having its own static variables.
    pub fn kept_names(&self, block: Span) -> BTreeSet<&str> {
        let names = self.symbols.local_statics.keys().flat_map(|&var| {
            let keepers = self.keepers(var, block).filter(|_| !self.has_name_at(var, block));
            let own = keepers.as_ref().filter(|all| all.is_empty()).map(|_| &*self[var].name);
            keepers.into_iter().flatten().map(|function| &*self[function].name).chain(own)
        });
        names.collect()
    }

    /// Whether the user knows nothing of a function, so that no message should name it.
    pub fn is_internal(&self, function: FuncId) -> bool {
        self.stand_in(function).is_some() || self.symbols.accessors.contains(&function)
    }

    pub fn stand_in(&self, function: FuncId) -> Option<&StandIn> {
        self.symbols.stand_ins.get(&function)
    }
}
