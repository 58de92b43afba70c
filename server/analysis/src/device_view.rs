//! A loop as a device can run it, where it uses pointers to functions, `memcmp` or `memmove`.
//!
//! A pointer to a function becomes an integer with the host's address, so that it may lie anywhere
//! in the data. A dispatcher compares that with the address of each function of which the kernel
//! has a copy. Any other leads to a rare path.

use std::collections::BTreeSet;

use kernlift_ir::{
    Builtin, Declaration, Expr, ExprId, ExprKind, FuncId, Initializer, Program, Refusal, Span,
    StandIn, Stmt, StmtId, StmtKind, Storage, Type, TypeKind, VarId, edit_expr, edit_exprs,
    edit_stmt,
};

/// The functions that some code calls, at any depth.
fn callees(program: &Program, code: &Stmt) -> BTreeSet<FuncId> {
    let (mut found, mut waiting) = (BTreeSet::new(), vec![code]);
    while let Some(stmt) = waiting.pop() {
        stmt.walk_exprs(&mut |node| match node.kind {
            ExprKind::Call(callee, _) if found.insert(callee) => {
                waiting.extend(program.body(callee))
            }
            _ => {}
        });
    }
    found
}

/// The function for which a statement of a dispatcher tests.
fn target_of(program: &Program, test: &Stmt) -> Option<FuncId> {
    let StmtKind::If { condition, .. } = &test.kind else { return None };
    addressed(program, condition.operands().last()?)
}

fn addressed(program: &Program, expr: &Expr) -> Option<FuncId> {
    let ExprKind::Call(callee, _) = expr.kind else { return None };
    if let StandIn::Address(target) = program.stand_in(callee)? { Some(*target) } else { None }
}

/// `ty` with an integer for each pointer to a function, if it has any.
fn numbered(ty: &Type, pointer_size: u64) -> Option<Type> {
    let new = match &*ty.kind {
        _ if ty.is_function_pointer() => Type::function_address(pointer_size),
        TypeKind::Pointer(target) => numbered(target, pointer_size)?.pointer_to(),
        TypeKind::Array(item, length) => {
            TypeKind::Array(numbered(item, pointer_size)?, length.clone()).into()
        }
        _ => return None,
    };
    Some(Type { is_const: ty.is_const, is_volatile: ty.is_volatile, ..new })
}

fn renumber(ty: &mut Type, pointer_size: u64) {
    if let Some(new) = numbered(ty, pointer_size) {
        *ty = new;
    }
}

fn is_unknown(value: &Initializer) -> bool {
    value.values().iter().any(|item| matches!(item.kind, ExprKind::Unsupported(_)))
}

fn is_alike(a: &Type, b: &Type) -> bool {
    let is_same = match a.pointee().zip(b.pointee()) {
        _ if a.is_function_pointer() => b.is_function_pointer(),
        Some((a, b)) => is_alike(a, b),
        None => a.same_as(b) && a.int() == b.int(),
    };
    is_same && a.is_const == b.is_const
}

struct Viewer<'p> {
    program: &'p Program,
    selected: &'p Stmt,
    callees: BTreeSet<FuncId>,
}

impl Viewer<'_> {
    fn dispatchers(&self) -> impl Iterator<Item = FuncId> {
        let callees = self.callees.iter().copied();
        callees.filter(|&id| self.program.stand_in(id) == Some(&StandIn::Dispatcher))
    }

    /// The functions that a dispatcher knows.
    fn targets(&self, dispatcher: FuncId) -> Vec<FuncId> {
        let tests = self.program.body(dispatcher).into_iter().flat_map(Stmt::children);
        tests.flat_map(|test| target_of(self.program, test)).collect()
    }

    /// Each call through a pointer has a dispatcher of its own. Those that are written alike share the first.
    fn first_like(&self, dispatcher: FuncId) -> FuncId {
        let program = self.program;
        let types = |id: FuncId| {
            let parameters = program[id].definition.iter().flat_map(|it| &it.parameters);
            Vec::from_iter(parameters.map(|&var| &program[var].ty).chain([&program[id].result]))
        };
        let is_like = |&other: &FuncId| {
            let (ours, theirs) = (types(dispatcher), types(other));
            program[other].name == program[dispatcher].name
                && self.targets(other) == self.targets(dispatcher)
                && ours.len() == theirs.len()
                && ours.into_iter().zip(theirs).all(|(a, b)| is_alike(a, b))
        };
        self.dispatchers().find(is_like).unwrap_or(dispatcher)
    }

    /// Whether a refusal is about the code of a function, or of one that it calls.
    fn blames(&self, refusal: &Refusal, target: FuncId) -> bool {
        let program = self.program;
        let Some(body) = program.body(target) else { return true };
        let notes = refusal.notes.iter().map(|note| note.span);
        let places: Vec<Span> = notes.chain([refusal.span]).collect();
        let code = callees(program, body).into_iter().chain([target]);
        let mut code = code.filter(|&id| program.body(id).is_some() && !program.is_internal(id));
        code.any(|id| places.iter().any(|&place| program[id].span.contains(place)))
    }

    /// Ends a dispatcher with a rare path, after its tests for the functions that are not `dropped`.
    fn close(&self, dispatcher: FuncId, body: &mut Vec<Stmt>, dropped: &BTreeSet<FuncId>) {
        let program = self.program;
        body.retain(|test| target_of(program, test).is_none_or(|id| !dropped.contains(&id)));
        // A call that gives nothing may be an optional report.
        let may_be_rare = body.len() > 1 || program[dispatcher].result.is_void();
        let Some(last) = body.last_mut().filter(|_| may_be_rare) else { return };
        let mut indirect = None;
        last.walk_exprs(&mut |node| {
            if let ExprKind::Call(callee, _) = node.kind {
                indirect = Some(callee);
            }
        });
        let Some(callee) = indirect else { return };
        let kind = ExprKind::Builtin(Builtin::Rare { callee, is_fatal: true }, Vec::new());
        let (ty, origins) = (TypeKind::Void.into(), Vec::new());
        last.kind = StmtKind::Expr(Expr { id: ExprId::NEW, kind, ty, span: last.span, origins });
    }

    fn convert(&self, node: &mut Expr) {
        let (program, symbols) = (self.program, &self.program.symbols);
        renumber(&mut node.ty, program.pointer_size);
        let target = addressed(program, node);
        match &mut node.kind {
            ExprKind::Null if node.ty.is_function_address() => {
                node.kind = ExprKind::Int { value: 0, spelling: None }
            }
            ExprKind::Call(callee, _)
                if program.stand_in(*callee) == Some(&StandIn::Dispatcher) =>
            {
                *callee = self.first_like(*callee)
            }
            ExprKind::Call(callee, arguments) => {
                let mut addresses = symbols.function_addresses.iter();
                if let Some(form) = symbols.device_forms.get(callee) {
                    (*callee, node.ty) = (form.function, program[form.function].result.clone());
                    if form.is_scaled {
                        arguments[2] = arguments[2].operands()[0].clone();
                    }
                } else if let Some((&var, _)) =
                    addresses.find(|(_, it)| Some(it.function) == target)
                {
                    node.kind = ExprKind::Var(var);
                }
            }
            _ => {}
        }
    }

    /// The constants with functions in them that `code` uses, and that the launcher cannot be given.
    fn hidden_tables(&self, code: &Stmt) -> BTreeSet<VarId> {
        let (program, mut found) = (self.program, BTreeSet::new());
        code.walk_exprs(&mut |node| found.extend(node.var()));
        found.retain(|&var| {
            program[var].constant.as_ref().is_some_and(Program::names_function)
                && !program.is_visible(var, self.selected.span)
        });
        found
    }

    /// Makes those tables variables of a function's `body`, or of a loop's.
    fn declare_tables(&self, body: &mut Stmt) -> BTreeSet<VarId> {
        let tables = self.hidden_tables(body);
        let StmtKind::Block(statements) = &mut body.kind else { return BTreeSet::new() };
        for &var in &tables {
            let mut initializer = self.program[var].constant.clone();
            for value in initializer.iter_mut().flat_map(|all| all.values_mut()) {
                edit_expr(value, &mut |node| node.id = ExprId::NEW);
            }
            let kind = StmtKind::Declare(vec![Declaration { var, initializer }]);
            statements.insert(0, Stmt::new(kind, self.program[var].span));
        }
        tables
    }

    /// Gives the variables that have become automatic.
    fn convert_function(
        &self,
        id: FuncId,
        body: &mut Stmt,
        dropped: &BTreeSet<FuncId>,
    ) -> BTreeSet<VarId> {
        let (program, mut tables) = (self.program, BTreeSet::new());
        if id == program.entry {
            edit_stmt(body, &mut |stmt| match &mut stmt.kind {
                StmtKind::Loop(code) if stmt.id == self.selected.id => {
                    tables = self.declare_tables(&mut code.body)
                }
                _ => {}
            });
        } else {
            tables = self.declare_tables(body);
        }
        if let (Some(StandIn::Dispatcher), StmtKind::Block(tests)) =
            (program.stand_in(id), &mut body.kind)
        {
            self.close(id, tests, dropped);
        }
        edit_exprs(body, &mut |node| self.convert(node));
        tables
    }

    fn view(&self, dropped: &BTreeSet<FuncId>) -> Program {
        let (program, mut view) = (self.program, self.program.clone());
        let variables = view.vars.iter_mut().map(|var| &mut var.ty);
        let fields = view.records.iter_mut().flat_map(|record| &mut record.fields);
        let results = view.functions.iter_mut().map(|function| &mut function.result);
        for ty in variables.chain(fields.map(|field| &mut field.ty)).chain(results) {
            renumber(ty, program.pointer_size);
        }
        for var in &mut view.vars {
            var.constant.take_if(|value| Program::names_function(value) || is_unknown(value));
            for value in var.constant.iter_mut().flat_map(|all| all.values_mut()) {
                edit_expr(value, &mut |node| self.convert(node));
            }
        }
        for &id in self.callees.iter().filter(|&&id| id != program.entry).chain([&program.entry]) {
            let Ok(mut definition) = program[id].definition.clone() else { continue };
            for table in self.convert_function(id, &mut definition.body, dropped) {
                view.vars[table.0 as usize].storage = Storage::Automatic;
            }
            view.number(&mut definition.body);
            view.functions[id.0 as usize].definition = Ok(definition);
        }
        view
    }
}

pub(crate) fn needs_view(program: &Program, selected: &Stmt) -> bool {
    let (callees, mut has_pointers) = (callees(program, selected), false);
    for code in callees.iter().flat_map(|&callee| program.body(callee)).chain([selected]) {
        code.walk_exprs(&mut |node| has_pointers |= node.ty.is_function_pointer());
    }
    has_pointers || callees.iter().any(|callee| program.symbols.device_forms.contains_key(callee))
}

fn refusal(view: &Program, selected: StmtId) -> Option<Refusal> {
    crate::analyse(view, view.body(view.entry)?.find(selected)?).err()
}

/// `None` if the loop needs no other view. A function that keeps it from being a kernel is left to the host.
pub(crate) fn device_view(program: &Program, selected: &Stmt) -> Option<Program> {
    needs_view(program, selected).then_some(())?;
    let viewer = Viewer { program, selected, callees: callees(program, selected) };
    let (mut dropped, mut kept) = (
        BTreeSet::new(),
        BTreeSet::from_iter(viewer.dispatchers().flat_map(|id| viewer.targets(id))),
    );
    loop {
        let view = viewer.view(&dropped);
        let has_choice = !kept.is_empty() || !dropped.is_empty();
        let Some(refusal) = has_choice.then(|| refusal(&view, selected.id)).flatten() else {
            return Some(view);
        };
        let Some(blamed) = kept.iter().copied().rfind(|&id| viewer.blames(&refusal, id)) else {
            // With none of a pointer's functions left, the reason lies in those.
            let is_lost = viewer
                .dispatchers()
                .any(|id| viewer.targets(id).iter().all(|id| dropped.contains(id)));
            return Some(if is_lost { viewer.view(&BTreeSet::new()) } else { view });
        };
        kept.remove(&blamed);
        dropped.insert(blamed);
    }
}
