//! Which code the host's copy of a block can hold, and how it reaches the functions that it calls.

use std::collections::BTreeMap;

use kernlift_analysis::syntax::settled_branch;
use kernlift_ir::{
    Code, Expr, ExprKind, FileId, FuncId, Length, Program, Rank, Refusal, Route, Span, StandIn,
    Stmt, StmtKind, Storage, Type, TypeKind, VarId,
};

use super::assertions::is_host_only;
use super::effects::{Summaries, library_function};
use super::{Block, has_label, has_loops};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callee {
    /// Generated code has a copy.
    Copied,
    /// It is called by its name.
    Library,
    /// The program's own is called, through the guard or the linker. So is a stand-in.
    Opaque,
}

/// `stdout` and its kin, which generated code names itself.
pub fn stream_name(program: &Program, var: VarId) -> Option<&str> {
    let found = &program[var];
    let is_standard = matches!(&*found.name, "stdin" | "stdout" | "stderr");
    (is_standard && found.storage == Storage::Static).then_some(&found.name)
}

/// Whether a variable is a constant string that has no name at the guard.
pub fn is_text(program: &Program, var: VarId) -> bool {
    let found = &program[var];
    let item = found.ty.array().and_then(|(item, _)| item.int());
    found.name == "text"
        && found.constant.is_some()
        && found.scope.is_none()
        && item.is_some_and(|int| int.rank == Rank::PlainChar)
}

/// Whether a place is a field that holds other members, which are copied from it in pieces.
fn is_shared_field(program: &Program, place: &Expr) -> bool {
    let ExprKind::Member(base, field) = &place.kind else { return false };
    base.ty.record().is_some_and(|record| program[record].fields[*field].shared.is_some())
}

pub(super) struct Calls<'p> {
    pub program: &'p Program,
    pub span: Span,
    known: BTreeMap<FuncId, Result<Callee, Refusal>>,
}

impl<'p> Calls<'p> {
    pub fn new(program: &'p Program, span: Span) -> Calls<'p> {
        Calls { program, span, known: BTreeMap::new() }
    }

    pub fn knowing(block: &Block<'p>) -> Calls<'p> {
        let known = block.callees.iter().map(|(&function, &how)| (function, Ok(how))).collect();
        Calls { program: block.program, span: block.span, known }
    }

    pub fn into_known(self) -> BTreeMap<FuncId, Callee> {
        self.known.into_iter().filter_map(|(function, how)| Some((function, how.ok()?))).collect()
    }

    pub fn reach(&mut self, id: FuncId) -> Result<Callee, Refusal> {
        if let Some(known) = self.known.get(&id) {
            return known.clone();
        }
        let function = &self.program[id];
        let refuse = |why: &str| {
            Refusal::new(
                Code::HostFunction,
                self.span,
                format!("the block calls {}, which {why}", function.name),
            )
        };
        let program = self.program;
        // Within itself, a recursive function can only be reached by its address.
        self.known.insert(id, Err(refuse("is recursive")));
        let how = match (&function.definition, program.stand_in(id)) {
            (_, Some(&StandIn::Address(target))) => {
                let is_found = self.has_address(target)
                    || program.symbols.foreign_functions.contains_key(&target);
                let reason =
                    format!("{} is static, and cannot be named at the block", program[target].name);
                is_found.then_some(Callee::Opaque).ok_or(Refusal::new(
                    Code::HiddenName,
                    function.span,
                    reason,
                ))
            }
            (Err(why), Some(StandIn::Position { holds_at_guard: false, .. })) => {
                Err(Refusal::new(why.code, function.span, format!("{} {why}", function.name)))
            }
            (Err(_), Some(StandIn::IndirectCall)) if !self.is_callable(id) => {
                Err(refuse("is a pointer to a function whose arguments generated code cannot pass"))
            }
            (Err(_), Some(_)) => Ok(Callee::Opaque),
            (Err(_), None)
                if library_function(program, id).is_some_and(|found| found.is_declared) =>
            {
                Ok(Callee::Library)
            }
            (Ok(_), _) if id != program.entry => match self.why_uncopied(id) {
                None if self.needs_no_copy(id) => Ok(Callee::Opaque),
                found => found.map_or(Ok(Callee::Copied), Err),
            },
            (Ok(_), _) => Err(refuse("is recursive")),
            (Err(why), None) => Err(refuse(&format!(
                "{why}, and generated code cannot pass its arguments; call it from a function of your own"
            ))),
        };
        let how = how.or_else(|why| self.has_original(id).then_some(Callee::Opaque).ok_or(why));
        self.known.insert(id, how.clone());
        how
    }

    /// Whether generated code can call the program's own function.
    pub(super) fn has_original(&self, id: FuncId) -> bool {
        let program = self.program;
        program.language.has_addresses()
            && program.stand_in(id).is_none()
            && self.is_callable(id)
            && self.has_address(id)
    }

    /// Whether a copy would depend on the program's symbols, and gain nothing by it.
    fn needs_no_copy(&mut self, id: FuncId) -> bool {
        let program = self.program;
        self.has_original(id)
            && self.looks_up(id)
            && (is_host_only(program, self.span, id)
                || program.body(id).is_some_and(|body| !has_loops(program, body))
                    && Summaries::new(program, self.span).is_bounded(id))
    }

    /// What generated code cannot hold of a function's definition.
    pub fn why_uncopied(&mut self, id: FuncId) -> Option<Refusal> {
        let function = &self.program[id];
        let definition = function.definition.as_ref().ok()?;
        let types = definition.parameters.iter().map(|&var| &self.program[var].ty);
        (types.chain([&function.result]))
            .try_for_each(|ty| self.check_type(ty, id, function.span))
            .and_then(|()| self.check(id, &definition.body))
            .err()
    }

    /// Whether a function is declared at the guard.
    fn has_name(&self, id: FuncId) -> bool {
        let (program, function) = (self.program, &self.program[id]);
        let is_above = function.span.file == FileId::MAIN && function.span.start < self.span.end;
        let is_hidden = program.vars.iter().any(|var| {
            var.name == function.name && var.scope.is_some_and(|scope| scope.contains(self.span))
        });
        let names_it = |node: &Expr| matches!(node.kind, ExprKind::Call(callee, _) if callee == id || program.stand_in(callee) == Some(&StandIn::Address(id)));
        // A source may call the library's functions without their headers.
        let is_only_linked = function.definition.is_err()
            && !program.symbols.declared_by_project.contains(&id)
            && program.symbols.external_functions.contains(&id);
        !is_hidden && !is_only_linked && (is_above || self.in_block(names_it))
    }

    pub(super) fn has_address(&self, id: FuncId) -> bool {
        self.has_name(id) || self.program.symbols.external_functions.contains(&id)
    }

    /// Whether an expression of the block itself passes a test.
    fn in_block(&self, test: impl Fn(&Expr) -> bool) -> bool {
        let mut found = false;
        for definition in self.program[self.program.entry].definition.iter() {
            definition
                .body
                .walk_exprs(&mut |node| found |= self.span.contains(node.span) && test(node));
        }
        found
    }

    fn is_called_directly(&self, id: FuncId) -> bool {
        self.in_block(|node| matches!(node.kind, ExprKind::Call(callee, _) if callee == id))
    }

    /// Whether generated code can spell the type of a pointer to the function.
    fn is_callable(&self, id: FuncId) -> bool {
        let function = &self.program[id];
        let is_plain = |ty: &Type| {
            ty.is_arithmetic()
                || ty.pointee().is_some()
                || ty.record().map(|record| &self.program[record]).is_some_and(|record| {
                    record.layout.is_ok()
                        && !record.is_complex
                        && !record.has_own_alignment
                        && !self.program.has_overlay(ty)
                })
        };
        let has_parameters = match &function.prototype {
            Some(prototype) => prototype.parameters.iter().all(is_plain),
            None => {
                let has_arguments = |node: &Expr| matches!(&node.kind, ExprKind::Call(callee, given) if *callee == id && !given.is_empty());
                self.is_called_directly(id) && !self.in_block(has_arguments)
            }
        };
        has_parameters && (is_plain(&function.result) || function.result.is_void())
    }

    fn check_type(&self, ty: &Type, function: FuncId, at: Span) -> Result<(), Refusal> {
        let refuse = |what: &str| {
            let text = self.program.excerpt(at);
            Err(Refusal::new(
                Code::Type,
                at,
                format!("{text} has a type that generated code cannot hold: {what}"),
            ))
        };
        match &*ty.kind {
            _ if ty.is_volatile => refuse("it is volatile or atomic"),
            TypeKind::Unsupported(what) => refuse(&what.phrase),
            TypeKind::Record(record) => {
                self.program[*record].layout.as_ref().map_or_else(|why| refuse(why), |_| Ok(()))
            }
            TypeKind::Pointer(target) if target.array().is_some() || target.is_volatile => {
                self.check_type(target, function, at)
            }
            TypeKind::Array(item, length) => {
                if let (Length::Variable(length), Ok(code)) =
                    (length, &self.program[function].definition)
                {
                    let mut assigned = false;
                    code.body.walk_exprs(&mut |node| {
                        let lent = match &node.kind {
                            ExprKind::AddressOf(place) | ExprKind::Decay(place) => Some(&**place),
                            _ => None,
                        };
                        let changed = node.target().or(lent).and_then(Expr::root_variable);
                        assigned |=
                            changed.is_some_and(|var| length.any(&|read| read.var() == Some(var)));
                    });
                    let is_volatile = |node: &Expr| match node.kind {
                        ExprKind::Var(var) => {
                            self.program[var].storage == Storage::Static && !node.ty.is_const
                        }
                        ExprKind::Int { .. }
                        | ExprKind::Convert { .. }
                        | ExprKind::Binary(..)
                        | ExprKind::Member(..) => false,
                        _ => true,
                    };
                    if assigned || length.any(&is_volatile) {
                        return refuse("the length of its rows may have changed");
                    }
                }
                self.check_type(item, function, at)
            }
            _ => Ok(()),
        }
    }

    /// Whether generated code declares a variable of its own for a struct that asks to be aligned.
    fn loses_alignment(&self, var: VarId) -> bool {
        let (program, found) = (self.program, &self.program[var]);
        let is_declared = match found.storage {
            Storage::Static => {
                program.is_embeddable(var) || program.route_to(var, self.span) == Some(Route::Kept)
            }
            _ => found.ty.array().is_none() || !program.has_name_at(var, self.span),
        };
        is_declared
            && found.ty.element().record().is_some_and(|record| program[record].has_own_alignment)
    }

    fn check_expr(&mut self, function: FuncId, expr: &Expr) -> Result<(), Refusal> {
        let program = self.program;
        match &expr.kind {
            ExprKind::Unsupported(found) => {
                return Err(Refusal::new(found.code, expr.span, found.reason.clone()));
            }
            ExprKind::Call(callee, _) => {
                self.reach(*callee).map_err(|why| why.note(expr.span, "it is called here"))?;
            }
            &ExprKind::Var(var)
                if program[var].storage == Storage::Static
                    && !program.is_embeddable(var)
                    && program.route_to(var, self.span).is_none()
                    && stream_name(program, var).is_none() =>
            {
                let name = &program[var].name;
                let reason = format!(
                    "{name} keeps its value between calls, and cannot be named at the block"
                );
                return Err(Refusal::new(Code::HiddenName, expr.span, reason)
                    .help(format!("declare {name} above the block")));
            }
            ExprKind::Binary(_, pointer, _)
            | ExprKind::Update { target: pointer, .. }
            | ExprKind::Step { target: pointer, .. }
                if expr.ty.pointee().is_some()
                    || matches!(
                        expr.kind,
                        ExprKind::Binary(kernlift_ir::BinaryOp::Subtract, ..)
                    ) =>
            {
                pointer
                    .ty
                    .pointee()
                    .map_or(Ok(()), |target| self.check_type(target, function, expr.span))?;
            }
            ExprKind::Index(base, index) if matches!(base.kind, ExprKind::Decay(_)) => {
                self.check_type(&base.ty, function, base.span)?;
                self.check_type(&expr.ty, function, expr.span)?;
                self.check_expr(function, base.operands()[0])?;
                return self.check_expr(function, index);
            }
            ExprKind::AddressOf(place) | ExprKind::Decay(place)
                if let Some(var) = place.root_variable().filter(|&var| {
                    self.loses_alignment(var) && !is_shared_field(program, place)
                }) =>
            {
                let reason = format!(
                    "{} has an alignment that its copy in generated code would lack, and its address is taken",
                    program[var].name
                );
                return Err(Refusal::new(Code::Type, expr.span, reason));
            }
            ExprKind::Literal(_) if expr.ty.array().is_some() => {
                return Err(Refusal::new(
                    Code::Construct,
                    expr.span,
                    format!("{} is an array without a name", program.excerpt(expr.span)),
                ));
            }
            _ => {}
        }
        self.check_type(&expr.ty, function, expr.span)?;
        expr.operands().into_iter().try_for_each(|operand| self.check_expr(function, operand))
    }

    /// Refuses what the host's copy cannot hold, of a statement in `function`.
    fn check(&mut self, function: FuncId, stmt: &Stmt) -> Result<(), Refusal> {
        if let Some(branch) = settled_branch(stmt) {
            return branch.map_or(Ok(()), |branch| self.check(function, branch));
        }
        match &stmt.kind {
            StmtKind::Unsupported(found) => {
                return Err(Refusal::new(found.code, stmt.span, found.reason.clone()));
            }
            StmtKind::Declare(found) => {
                for var in found.iter().map(|one| &self.program[one.var]) {
                    self.check_type(&var.ty, function, var.span)?;
                }
            }
            StmtKind::Block(body) => check_jumps(body)?,
            _ => {}
        }
        stmt.expressions().into_iter().try_for_each(|expr| self.check_expr(function, expr))?;
        stmt.children().into_iter().try_for_each(|child| self.check(function, child))
    }
}

/// C++ may not jump past a declaration.
fn check_jumps(body: &[Stmt]) -> Result<(), Refusal> {
    let mut found = Ok(());
    for (at, declaration) in
        body.iter().enumerate().filter(|(_, stmt)| matches!(stmt.kind, StmtKind::Declare(_)))
    {
        for earlier in &body[..at] {
            earlier.walk(&mut |stmt| match &stmt.kind {
                StmtKind::Goto(label) if body[at..].iter().any(|later| has_label(later, label)) => {
                    let refusal = Refusal::new(
                        Code::Construct,
                        stmt.span,
                        format!("goto {label} jumps past a declaration"),
                    );
                    found = Err(refusal.note(declaration.span, "this one"));
                }
                _ => {}
            });
        }
    }
    found
}

impl Block<'_> {
    /// Whether the guard passes a pointer to a function, so that it needs no symbol.
    pub fn is_passed(&self, function: FuncId) -> bool {
        Calls::new(self.program, self.span).has_name(function)
    }

    pub(super) fn check_host_code(&mut self) -> Result<(), Refusal> {
        let (program, mut calls) = (self.program, Calls::knowing(self));
        let advised = |refusal: Refusal| match refusal.help {
            Some(_) => refusal,
            None => refusal
                .help("move that statement into a function of its own, or out of the selection"),
        };
        check_jumps(&self.statements.iter().map(|&stmt| stmt.clone()).collect::<Vec<_>>())?;
        self.statements
            .iter()
            .try_for_each(|stmt| calls.check(program.entry, stmt))
            .map_err(advised)?;
        for step in &self.steps {
            let mut around = step.expansion.iter().flat_map(|expansion| &expansion.replacement);
            around.try_for_each(|(_, code)| calls.check(step.function, code))?;
        }
        self.callees = calls.into_known();

        let returns_record = |stmt: &&&Stmt| matches!(&stmt.kind, StmtKind::Return(Some(value)) if value.ty.record().is_some());
        if let Some(exit) = self.exits.iter().find(returns_record) {
            let refusal = Refusal::new(
                Code::EarlyExit,
                exit.span,
                "a struct is returned from inside the block",
            );
            return Err(refusal.help("leave the block with break, and return after it"));
        }
        let mut used_later = None;
        for definition in program[program.entry].definition.iter() {
            definition.body.walk_exprs(&mut |node| {
                let is_own = |var: &VarId| {
                    self.span.contains(program[*var].span)
                        && !program.is_made_up(*var)
                        && !self.span.contains(node.span)
                };
                let named = match &node.kind {
                    ExprKind::Unsupported(unsupported) => {
                        unsupported.mentions.iter().copied().find(is_own)
                    }
                    _ => node.var().filter(is_own),
                };
                used_later = used_later.or(named.map(|var| (var, node.span)));
            });
        }
        used_later.map_or(Ok(()), |(var, span)| {
            let name = &program[program.length_of(var).map_or(var, |(array, _)| array)].name;
            let reason = format!(
                "{name} is declared in the selection and used after it, where a guard would hide it"
            );
            Err(Refusal::new(Code::HiddenName, program[var].span, reason)
                .note(span, "it is used here")
                .help(format!("declare {name} above the selection")))
        })
    }
}
