//! `sum = plus(sum, term)` on a struct becomes an update of each member, by which a reduction is known.

use std::collections::BTreeMap;

use kernlift_ir::{
    BinaryOp, Builtin, Declaration, Definition, Expr, ExprKind, FuncId, Initializer, MathFunction,
    Program, Stmt, StmtKind, VarId, edit_expr, edit_stmt,
};

use super::Lowerer;
use super::order::is_same;
use super::rewrite::{forget_macros, is_repeatable, spelled_out};

/// A member's formula with more nodes stays in its function.
const LARGEST_FORMULA: usize = 40;

/// What a function without branches has stored so far, by variable and member.
struct Stored<'p> {
    program: &'p Program,
    parameters: &'p [VarId],
    members: BTreeMap<(VarId, usize), Expr>,
}

fn member_of(expr: &Expr) -> Option<(VarId, usize)> {
    let ExprKind::Member(whole, at) = &expr.kind else { return None };
    Some((whole.var()?, *at))
}

impl Stored<'_> {
    /// `expr` in terms of the arguments, if it only computes with those.
    fn formula(&self, expr: &Expr) -> Option<Expr> {
        let (mut formula, mut nodes) = (expr.clone(), 0);
        edit_expr(&mut formula, &mut |node| {
            if let Some(value) = member_of(node).and_then(|key| self.members.get(&key)) {
                *node = spelled_out(value.clone());
            }
            forget_macros(node);
        });
        formula.walk(&mut |_| nodes += 1);
        let is_open = |node: &Expr| {
            node.var().is_some_and(|var| !self.parameters.contains(&var))
                || node.ty.pointee().is_some()
        };
        (nodes <= LARGEST_FORMULA && is_repeatable(&formula) && !formula.any(&is_open))
            .then_some(formula)
    }

    /// The formula of each member of a struct.
    fn whole(&self, value: &Expr) -> Option<Vec<Expr>> {
        let fields = &self.program[value.ty.record()?].fields;
        match &value.kind {
            ExprKind::Literal(list) => self.list(list).filter(|all| all.len() == fields.len()),
            ExprKind::Var(_) => {
                let members = fields.iter().enumerate().map(|(at, field)| {
                    let kind = ExprKind::Member(value.clone().into(), at);
                    self.formula(&Expr { kind, ty: field.ty.clone(), ..value.clone() })
                });
                members.collect()
            }
            _ => None,
        }
    }

    fn list(&self, initializer: &Initializer) -> Option<Vec<Expr>> {
        match initializer {
            Initializer::Value(value) => self.whole(value),
            Initializer::List(items) => (items.iter())
                .map(|item| match item {
                    Some(Initializer::Value(value)) => self.formula(value),
                    _ => None,
                })
                .collect(),
        }
    }

    fn run(&mut self, stmt: &Stmt) -> Option<()> {
        match &stmt.kind {
            StmtKind::Declare(declarations) => {
                for Declaration { var, initializer } in declarations {
                    self.program[*var].ty.record()?;
                    let values =
                        initializer.as_ref().map_or(Some(Vec::new()), |it| self.list(it))?;
                    self.members
                        .extend(values.into_iter().enumerate().map(|(at, it)| ((*var, at), it)));
                }
            }
            StmtKind::Expr(store) => {
                let target = store.target().filter(|target| target.ty.is_arithmetic())?;
                let key = member_of(target).filter(|(var, _)| {
                    self.program[*var].storage != kernlift_ir::Storage::Static
                })?;
                let value = match &store.kind {
                    ExprKind::Assign(_, value) => (**value).clone(),
                    ExprKind::Update { op, value, working, .. } if working.same_as(&target.ty) => {
                        let kind = ExprKind::Binary(*op, target.clone().into(), value.clone());
                        Expr { kind, ..store.clone() }
                    }
                    _ => return None,
                };
                self.members.insert(key, self.formula(&value)?);
            }
            _ => return None,
        }
        Some(())
    }
}

/// The members of what a function returns, in terms of its parameters.
fn returned_members(program: &Program, definition: &Definition) -> Option<Vec<Expr>> {
    let StmtKind::Block(body) = &definition.body.kind else { return None };
    let (Stmt { kind: StmtKind::Return(Some(result)), .. }, before) = body.split_last()? else {
        return None;
    };
    let mut stored =
        Stored { program, parameters: &definition.parameters, members: BTreeMap::new() };
    before.iter().try_for_each(|stmt| stored.run(stmt))?;
    stored.whole(result).filter(|all| all.iter().all(|member| member.ty.is_arithmetic()))
}

/// Whether `formula` is the member `key`, alone or folded with something that `key`'s variable has no part in.
fn folds(formula: &Expr, key: (VarId, usize)) -> bool {
    let is_own = |expr: &Expr| member_of(expr) == Some(key);
    let is_other = |expr: &Expr| !expr.any(&|node| node.var() == Some(key.0));
    let is_fold = matches!(
        formula.kind,
        ExprKind::Binary(BinaryOp::Add | BinaryOp::Subtract | BinaryOp::Multiply, ..)
            | ExprKind::Builtin(Builtin::Math(MathFunction { name: "fmin" | "fmax", .. }, _), _)
    );
    match formula.operands()[..] {
        [a, b] if is_fold => is_own(a) && is_other(b) || is_other(a) && is_own(b),
        _ => is_own(formula),
    }
}

impl Lowerer<'_> {
    pub(super) fn split_struct_updates(&mut self) {
        for function in (0..self.program.functions.len() as u32).map(FuncId) {
            let mut is_found = false;
            self.program.body(function).into_iter().for_each(|body| {
                body.walk(&mut |stmt| {
                    is_found |=
                        self.struct_update(stmt).is_some() || self.selection(stmt, body).is_some()
                })
            });
            let Some(mut body) = self.program.body(function).filter(|_| is_found).cloned() else {
                continue;
            };
            // A loop's first clause has to stay one expression.
            let mut clauses = Vec::new();
            body.walk(&mut |stmt| {
                clauses.extend(stmt.as_loop().and_then(|found| Some(found.init.as_ref()?.span)))
            });
            let written = body.clone();
            edit_stmt(&mut body, &mut |stmt| {
                if clauses.contains(&stmt.span) {
                    return;
                }
                if let Some(update) = self.struct_update(stmt) {
                    stmt.kind = self.by_members(update);
                } else if let Some(selection) = self.selection(stmt, &written) {
                    stmt.kind = self.selected_by_members(selection);
                }
            });
            for definition in self.program.functions[function.0 as usize].definition.iter_mut() {
                definition.body = body.clone();
            }
        }
    }

    fn struct_update(&self, stmt: &Stmt) -> Option<StructUpdate> {
        let StmtKind::Expr(Expr { kind: ExprKind::Assign(target, call), .. }) = &stmt.kind else {
            return None;
        };
        let ExprKind::Call(function, arguments) = &call.kind else { return None };
        (target.ty.record().is_some() && is_repeatable(target)).then_some(())?;
        let definition = self.program[*function].definition.as_ref().ok()?;
        let formulas = returned_members(&self.program, definition)?;
        let own = arguments.iter().position(|argument| is_same(argument, target))?;
        let own = *definition.parameters.get(own)?;
        let others = definition.parameters.iter().copied().zip(arguments.iter().cloned());
        formulas.iter().enumerate().all(|(at, formula)| folds(formula, (own, at))).then(|| {
            let others = others.filter(|(var, _)| *var != own).collect();
            StructUpdate { target: (**target).clone(), own, others, formulas }
        })
    }

    fn by_members(&mut self, update: StructUpdate) -> StmtKind {
        let StructUpdate { mut target, own, others, formulas } = update;
        let (span, mut statements, mut values) = (target.span, Vec::new(), BTreeMap::new());
        let mut declare = |this: &mut Self, name: &str, value: Expr| {
            let var = this.temporary(name, value.ty.unqualified(), span);
            let initializer = Some(Initializer::Value(value));
            statements.push(StmtKind::Declare(vec![Declaration { var, initializer }]));
            this.variable_at(var, span)
        };
        for (parameter, mut argument) in others {
            edit_expr(&mut argument, &mut forget_macros);
            // The first store may change what any other place holds.
            let is_apart = |var| target.root_variable().is_some_and(|root| root != var);
            let value = match argument.var() {
                Some(var) if is_apart(var) && !argument.ty.is_volatile => argument,
                _ => declare(self, "term", argument),
            };
            values.insert(parameter, value);
        }
        edit_expr(&mut target, &mut forget_macros);
        let reads_memory = |expr: &Expr| {
            let is_load = matches!(
                expr.kind,
                ExprKind::Index(..) | ExprKind::Deref(_) | ExprKind::Member(..)
            );
            is_load && expr.ty.is_arithmetic()
        };
        if target.any(&reads_memory) {
            let ty = target.ty.clone();
            let address =
                self.make(ExprKind::AddressOf(target.into()), ty.clone().pointer_to(), span);
            let pointer = declare(self, "place", address);
            target = self.make(ExprKind::Deref(pointer.into()), ty, span);
        }
        values.insert(own, target.clone());
        for (at, mut formula) in formulas.into_iter().enumerate() {
            if member_of(&formula) == Some((own, at)) {
                continue;
            }
            edit_expr(&mut formula, &mut |node| {
                node.span = span;
                if let Some(value) = node.var().and_then(|var| values.get(&var)) {
                    *node = value.clone();
                }
            });
            let ty = formula.ty.unqualified();
            let member = self.make(ExprKind::Member(target.clone().into(), at), ty, span);
            let store = self.assign(member, formula, span);
            statements.push(StmtKind::Expr(self.duplicate(&store)));
        }
        StmtKind::Block(statements.into_iter().map(|kind| Stmt::new(kind, span)).collect())
    }
}

/// `target = function(...)`, where the parameter `own` gets the target.
struct StructUpdate {
    target: Expr,
    own: VarId,
    /// The other parameters, with their arguments.
    others: Vec<(VarId, Expr)>,
    /// One for each member.
    formulas: Vec<Expr>,
}
