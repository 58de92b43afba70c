//! Pointers to functions. A call through one is that of a dispatcher, which tests for each function that it may lead to.

use std::sync::Arc;

use itertools::Itertools;
use kernlift_ir::{
    BinaryOp, Code, Definition, Expr, ExprKind, FileId, FuncId, FunctionAddress, IntType,
    Prototype, Span, StandIn, Stmt, StmtKind, Storage, Type, TypeCause, TypeKind, Uncallable,
    VarId,
};

use super::functions::not_in_loop;
use super::scopes::Binding;
use super::types::is_function;
use super::{Lowerer, Outcome, fail};
use crate::Parsed;
use crate::stream::{Text, Tokens};
use crate::syntax::Node;
use crate::syntax::outline::{Global, GlobalKind};
use crate::trail::MAIN;

/// A pointer that may lead to more functions than this is called as one that may lead anywhere.
const MOST_TARGETS: usize = 12;

const POINTER: &str = "is a pointer to a function";
const NO_TARGET: &str =
    "is a pointer, and is not known to lead to a function that a kernel can have";

/// What the declarator of a function's type has said.
#[derive(Clone)]
pub struct Signature {
    ty: Arc<TypeKind>,
    result: Type,
    unit: usize,
    parameters: Tokens,
}

impl Parsed {
    /// The functions of which this unit takes the address, or seems to.
    fn pointed_to(&self) -> Vec<Text> {
        let is_taken = |&at: &usize| {
            self.text(at + 1) != "("
                && self.is_identifier(at)
                && !matches!(self.before(at), "." | "->")
                && matches!(self.outline.declarations(self.text(at)), [first, ..] if first.kind == GlobalKind::Function)
        };
        let taken = (0..self.code_end).filter(is_taken);
        taken.map(|at| self.tokens[at].text.clone()).unique().collect()
    }
}

fn any_pointer() -> Type {
    TypeCause::Function.named("a function").pointer_to()
}

impl Lowerer<'_> {
    /// Notes what `ty`, the type of a function, takes and gives.
    pub(super) fn note_signature(&mut self, ty: &Type, result: Type, parameters: Tokens) {
        // The list is read at file scope, once a call needs it.
        let is_retyped = self.frame.scopes.iter().any(|scope| {
            !scope.tags.is_empty()
                || scope.names.values().any(|named| matches!(named.binding, Binding::Typedef(_)))
        });
        if !is_retyped {
            let unit = self.frame.unit;
            self.signatures.push(Signature { ty: ty.kind.clone(), result, unit, parameters });
        }
    }

    pub(super) fn stand_in(
        &mut self,
        what: StandIn,
        name: &str,
        result: Type,
        why: &str,
        span: Span,
    ) -> FuncId {
        let function = self.new_function(name, result, Uncallable::new(Code::Construct, why), span);
        self.program.symbols.stand_ins.insert(function, what);
        function
    }

    /// `is_taken` tells the user's own use of the address from a dispatcher's test.
    pub(super) fn address_of(&mut self, function: FuncId, is_taken: bool, span: Span) -> Expr {
        let name = self.program[function].name.clone();
        let mut known = self.program.symbols.function_addresses.values_mut();
        match known.find(|address| address.function == function) {
            Some(address) => address.is_taken |= is_taken,
            None => {
                let ty =
                    Type { is_const: true, ..Type::function_address(self.program.pointer_size) };
                let var = self.new_variable(&format!("{name}_address"), ty, Storage::Static, span);
                let address = FunctionAddress {
                    function,
                    is_declared: self.is_declared_above(function),
                    is_taken,
                };
                self.program.symbols.function_addresses.insert(var, address);
            }
        }
        let address =
            self.stand_in(StandIn::Address(function), &name, any_pointer(), POINTER, span);
        self.make(ExprKind::Call(address, Vec::new()), any_pointer(), span)
    }

    /// Whether the function's name means it in the entry, unless a variable there hides it.
    fn is_declared_above(&self, function: FuncId) -> bool {
        let (main, name) = (&self.root.main, &self.program[function].name);
        let own = |id| {
            self.files[MAIN].functions.iter().find(|(_, found)| **found == id).map(|(at, _)| *at)
        };
        // The program need not be linked with another file's definition, and an inline one may have no symbol.
        own(function).is_some()
            && (main.is_static(name) || !main.is_only_inline(name))
            && main
                .outline
                .declarations(name)
                .first()
                .zip(own(self.program.entry))
                .is_some_and(|(first, entry)| first.name <= entry)
    }

    /// The function that is named at `at`, as a value.
    pub(super) fn function_address(&mut self, at: usize, span: Span) -> Outcome<Expr> {
        let name = self.parsed().tokens[at].text.clone();
        // A loop may use a table at file scope.
        let is_reached = self.frame.in_loop || self.frame.scopes.is_empty();
        let found = is_reached.then(|| self.definition_of(self.frame.unit, &name)).flatten();
        let Some((unit, global)) = found else {
            return fail(format!("{name} is used as a pointer to a function"));
        };
        let function = self.defined_function(unit, &global);
        let Some(entity) = self.heads.get(&function).map(|head| head.entity) else {
            return fail(format!("{name} is used in its own declaration"));
        };
        self.unit().references.insert(at, entity);
        self.want(function);
        self.note_if_foreign(function, unit);
        let address = self.address_of(function, true, span);
        let parsed = self.trail.units[unit].parsed.clone();
        if let (Some(ty), Some(open)) = (address.ty.pointee(), parsed.parameter_list(global.name)) {
            let (result, parameters) = (self.program[function].result.clone(), parsed.inside(open));
            self.signatures.push(Signature { ty: ty.kind.clone(), result, unit, parameters });
        }
        Ok(address)
    }

    /// For a function that `unit` defines, and whose address is taken.
    fn note_if_foreign(&mut self, function: FuncId, unit: usize) {
        let (parsed, program) = (self.trail.units[unit].parsed.clone(), &self.program);
        let (path, span) = (&parsed.files[0].path, program[function].span);
        let is_above = unit == MAIN
            && span.file == FileId::MAIN
            && span.start <= program[program.entry].span.start;
        if !is_above
            && parsed.is_static(&program[function].name)
            && !self.root.has_namesake(path, self.sources)
        {
            self.program.symbols.foreign_functions.insert(function, path.clone());
        }
    }

    /// The function that `name` means in a unit.
    fn definition_of(&mut self, unit: usize, name: &Text) -> Option<(usize, Global)> {
        let parsed = self.trail.units[unit].parsed.clone();
        let found = match parsed.definition(name) {
            _ if parsed.is_renamed(name) => None,
            Some(global) => Some((unit, global.clone())),
            None if parsed.is_static(name) => None,
            None => self.definition_elsewhere(name).ok(),
        };
        found.filter(|(_, global)| global.body.is_some())
    }

    /// The functions of the project to which a pointer may lead.
    fn pointed_to(&mut self) -> Vec<FuncId> {
        if let Some(known) = &self.pointed_to {
            return known.clone();
        }
        self.trail.reads_all_bodies = true;
        let units =
            [self.root.main.clone()].into_iter().chain(self.root.all_companions(self.sources));
        let mut found = Vec::new();
        for parsed in units.collect_vec() {
            for name in parsed.pointed_to() {
                let is_shared = !Arc::ptr_eq(&parsed, &self.root.main) && !parsed.is_static(&name);
                let defined = if is_shared {
                    self.definition_elsewhere(&name)
                        .ok()
                        .filter(|(_, global)| global.body.is_some())
                } else {
                    let unit = self.unit_of(&parsed);
                    self.definition_of(unit, &name)
                };
                let Some((unit, global)) = defined else { continue };
                let function = self.defined_function(unit, &global);
                self.note_if_foreign(function, unit);
                found.push(function);
            }
            found.extend(self.math_targets(&parsed));
        }
        self.pointed_to.insert(found.into_iter().unique().collect()).clone()
    }

    /// Whether a value of one type can be passed as the other, which another unit may have declared.
    fn is_alike(&self, a: &Type, b: &Type) -> bool {
        match (a.pointee(), b.pointee()) {
            (Some(a), Some(b)) => {
                let names = |ty: &Type| {
                    ty.record()
                        .map(|record| (&self.program[record].tag, &self.program[record].typedef))
                };
                let is_namesake = names(a)
                    .zip(names(b))
                    .is_some_and(|(a, b)| a.0 == b.0 && (a.0.is_some() || a.1 == b.1));
                a.is_void()
                    || b.is_void()
                    || is_function(a) && is_function(b)
                    || is_namesake
                    || self.is_alike(a, b)
            }
            _ => {
                a.same_as(b)
                    && a.int().map(|int| int.rank == IntType::BOOL.rank)
                        == b.int().map(|int| int.rank == IntType::BOOL.rank)
            }
        }
    }

    fn takes(&self, function: FuncId, types: &[Type], result: &Type) -> bool {
        let found = &self.program[function];
        function != self.program.entry
            && (self.heads.contains_key(&function) || found.definition.is_ok())
            && self.is_alike(&found.result, result)
            && found.prototype.as_ref().is_some_and(|Prototype { parameters, is_variadic }| {
                !is_variadic
                    && parameters.len() == types.len()
                    && parameters.iter().zip(types).all(|(a, b)| self.is_alike(a, b))
            })
    }

    /// A call of what `callee`, an expression, leads to. It is one of a dispatcher.
    pub(super) fn indirect_call(
        &mut self,
        callee: &Node,
        arguments: &[Node],
        span: Span,
    ) -> Outcome<Expr> {
        let name = self.quote(self.span(callee.tokens.clone()));
        let unknown = format!("{name} is called through a pointer");
        let pointer = match self.frame.in_loop.then(|| self.expression(callee)) {
            Some(Ok(Expr { kind: ExprKind::Deref(pointer), ty, .. })) if ty.pointee().is_none() => {
                *pointer
            }
            Some(Ok(pointer)) => pointer,
            _ => return fail(unknown),
        };
        let is_its = |found: &&Signature| {
            pointer.ty.pointee().is_some_and(|ty| Arc::ptr_eq(&ty.kind, &found.ty))
        };
        let Some(Signature { result, unit, parameters, .. }) =
            self.signatures.iter().find(is_its).cloned()
        else {
            return fail(unknown);
        };
        let is_plain =
            |ty: &Type| ty.is_arithmetic() || ty.pointee().is_some() || ty.record().is_some();
        let prototype = self.at_file_scope(unit, |this| this.prototype_of(parameters));
        let prototype = prototype.or(arguments
            .is_empty()
            .then(|| Prototype { parameters: Vec::new(), is_variadic: false }));
        let Some(mut prototype) = prototype.filter(|found| {
            !found.is_variadic
                && found.parameters.len() == arguments.len()
                && found.parameters.iter().all(is_plain)
                && (is_plain(&result) || result.is_void())
        }) else {
            return fail(unknown);
        };
        let mut values = vec![self.cast(pointer, &any_pointer(), true)?];
        for (node, ty) in arguments.iter().zip(&prototype.parameters) {
            let value = self.value(node)?;
            let is_pointer = ty.pointee().and(value.ty.pointee()).is_some();
            values.push(if is_pointer { value } else { self.convert(value, ty)? });
        }
        let types = values.iter().map(|value| value.ty.unqualified()).collect_vec();
        let mut targets = self.pointed_to();
        targets.retain(|&target| self.takes(target, &types[1..], &result));
        if targets.len() > MOST_TARGETS {
            targets.clear();
        }
        let entity = self.entity([]);
        for &target in &targets {
            let Some(head) = self.heads.get(&target) else {
                self.note_library_function(&self.program[target].name.clone(), callee.tokens.start);
                continue;
            };
            let parts = self.trail.entities[head.entity.0].clone();
            self.trail.entities[entity.0].extend(parts);
            self.want(target);
        }
        self.unit().references.insert(callee.tokens.end, entity);
        prototype.parameters.insert(0, any_pointer());
        let indirect =
            self.stand_in(StandIn::IndirectCall, &name, result.unqualified(), NO_TARGET, span);
        self.program.functions[indirect.0 as usize].prototype = Some(prototype);
        let dispatcher = self.dispatcher(indirect, &targets, &types, span)?;
        Ok(self.make(ExprKind::Call(dispatcher, values), result.unqualified(), span))
    }

    /// `types` are those of the pointer and of the arguments.
    fn dispatcher(
        &mut self,
        indirect: FuncId,
        targets: &[FuncId],
        types: &[Type],
        span: Span,
    ) -> Outcome<FuncId> {
        let (name, result) =
            (self.program[indirect].name.clone(), self.program[indirect].result.clone());
        let model =
            targets.iter().find_map(|target| Some(self.heads.get(target)?.parameters.clone()));
        let parameters: Vec<VarId> = (0..types.len())
            .map(|at| {
                let name = match (at, &model) {
                    (0, _) => "callee".to_owned(),
                    (_, Some(model)) if self.program[model[at - 1]].name != "callee" => {
                        self.program[model[at - 1]].name.clone()
                    }
                    _ => format!("argument_{at}"),
                };
                self.new_variable(&name, types[at].clone(), Storage::Automatic, span)
            })
            .collect();
        let mut body = Vec::new();
        for &target in targets {
            let (pointer, address) =
                (self.variable_at(parameters[0], span), self.address_of(target, false, span));
            let test = ExprKind::Binary(BinaryOp::Equal, pointer.into(), address.into());
            let condition = self.make(test, IntType::INT.into(), span);
            let yes = Stmt::new(
                StmtKind::Block(self.forwarded(target, &parameters[1..], &result, span)?),
                span,
            );
            body.push(Stmt::new(StmtKind::If { condition, yes: yes.into(), no: None }, span));
        }
        let mut last = self.forwarded(indirect, &parameters, &result, span)?;
        last.truncate(1);
        let body = Stmt::new(StmtKind::Block([body, last].concat()), span);
        let function = self.new_function(&name, result, not_in_loop(), span);
        self.program.symbols.stand_ins.insert(function, StandIn::Dispatcher);
        self.program.functions[function.0 as usize].definition =
            Ok(Definition { parameters, body, comments: Vec::new() });
        Ok(function)
    }

    /// Calls a function with some variables, and returns.
    fn forwarded(
        &mut self,
        function: FuncId,
        given: &[VarId],
        result: &Type,
        span: Span,
    ) -> Outcome<Vec<Stmt>> {
        let found = self.program[function].clone();
        let mut arguments = Vec::new();
        for (&var, ty) in
            given.iter().zip(found.prototype.iter().flat_map(|found| &found.parameters))
        {
            let value = self.variable_at(var, span);
            arguments.push(
                if found.definition.is_err() && self.program.stand_in(function).is_some() {
                    value
                } else {
                    self.convert(value, ty)?
                },
            );
        }
        let call = self.make(ExprKind::Call(function, arguments), found.result, span);
        let kinds = match result.is_void() {
            true => vec![StmtKind::Expr(call), StmtKind::Return(None)],
            false => vec![StmtKind::Return(Some(self.convert(call, result)?))],
        };
        Ok(kinds.into_iter().map(|kind| Stmt::new(kind, span)).collect())
    }
}
