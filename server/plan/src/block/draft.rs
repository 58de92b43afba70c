//! New code for one loop of a function, with the program that gets its variables.

use kernlift_analysis::syntax::declared;
use kernlift_analysis::{Path, Step};
use kernlift_ir::{
    BinaryOp, Expr, ExprId, ExprKind, IntType, Loop, LoopKind, Origin, Program, Span, Stmt, StmtId,
    StmtKind, Type, TypeKind, VarId, edit_expr, edit_exprs, edit_stmt,
};
use kernlift_transform::{Counted, Limit};

use super::Programs;
use super::steps::in_entry;
use crate::build::{binary, call, converted, copy, declaration, new_variable, node};
use crate::{Plan, plan};

pub(super) const WIDE: IntType = IntType::LONG_LONG;
pub(super) const UNSIGNED: IntType = IntType { signed: false, ..WIDE };

pub(super) struct Draft<'p> {
    programs: &'p Programs,
    /// With the loop's function for its entry.
    pub program: Program,
    pub original: StmtId,
    /// That of the loop.
    pub whole: Span,
    /// That of new code, which has no text.
    pub span: Span,
}

/// A conversion that generated code spells out.
pub(super) fn cast(value: Expr, ty: &Type) -> Expr {
    let mut value = converted(value, ty);
    if let ExprKind::Convert { implicit, .. } = &mut value.kind {
        *implicit = false;
    }
    value
}

pub(super) fn choice(test: Expr, yes: Expr, no: Expr) -> Expr {
    let (ty, span) = (yes.ty.clone(), yes.span);
    node(ExprKind::Choice(test.into(), yes.into(), no.into()), ty, span)
}

pub(super) fn both(first: Expr, second: Expr) -> Expr {
    let span = first.span;
    node(ExprKind::Binary(BinaryOp::And, first.into(), second.into()), IntType::INT.into(), span)
}

/// `target op= value`, where the value has the type that this is computed in.
pub(super) fn update(op: BinaryOp, target: Expr, value: Expr) -> Stmt {
    let (ty, working, span) = (target.ty.clone(), value.ty.unqualified(), value.span);
    let kind = ExprKind::Update { op, target: target.into(), value: value.into(), working };
    Stmt::new(StmtKind::Expr(node(kind, ty, span)), span)
}

/// A copy of some code that can stand beside it, away from the macros in which it stood.
pub(super) fn duplicate(stmt: &Stmt) -> Stmt {
    let mut copy = stmt.clone();
    edit_exprs(&mut copy, &mut |node| {
        node.id = ExprId::NEW;
        node.origins.retain(|origin| matches!(origin, Origin::Constant(_)));
    });
    edit_stmt(&mut copy, &mut |inner| inner.id = StmtId::NEW);
    copy
}

/// Puts other variables in the place of some.
pub(super) fn rename(stmt: &mut Stmt, new: impl Fn(VarId) -> Option<VarId>) {
    edit_exprs(stmt, &mut |node| {
        if let ExprKind::Var(var) = &mut node.kind {
            *var = new(*var).unwrap_or(*var);
        }
    });
    edit_stmt(stmt, &mut |inner| {
        if let StmtKind::Declare(all) = &mut inner.kind {
            all.iter_mut().for_each(|one| one.var = new(one.var).unwrap_or(one.var));
        }
    });
}

/// The variables that a statement declares or names.
pub(super) fn named(stmt: &Stmt) -> std::collections::BTreeSet<VarId> {
    let mut found = std::collections::BTreeSet::from_iter(declared(stmt));
    stmt.walk_exprs(&mut |node| found.extend(node.var()));
    found
}

/// A loop with a change to its parts.
pub(super) fn with_parts(stmt: &Stmt, change: impl FnOnce(&mut Loop)) -> Stmt {
    let mut stmt = stmt.clone();
    if let StmtKind::Loop(code) = &mut stmt.kind {
        change(code);
    }
    stmt
}

pub(super) fn body_of(stmt: &Stmt) -> &Stmt {
    stmt.as_loop().map_or(stmt, |code| &code.body)
}

/// The statements of a block, or the one statement.
pub(super) fn contents(stmt: Stmt) -> Vec<Stmt> {
    if let StmtKind::Block(parts) = stmt.kind { parts } else { vec![stmt] }
}

impl<'p> Draft<'p> {
    pub fn new(programs: &'p Programs, program: Program, stmt: &Stmt) -> Draft<'p> {
        let span = Span { end: stmt.span.start, ..stmt.span };
        Draft { programs, program, original: stmt.id, whole: stmt.span, span }
    }

    pub fn numbered(&mut self, mut stmt: Stmt) -> Stmt {
        self.program.number(&mut stmt);
        stmt
    }

    /// For an expression that stands in no statement.
    pub fn with_ids(&mut self, mut expr: Expr) -> Expr {
        edit_expr(&mut expr, &mut |node| {
            self.program.last_ids.expression += 1;
            node.id = ExprId(self.program.last_ids.expression);
        });
        expr
    }

    /// `code` in a program in which it has taken the loop's place.
    pub fn view(&mut self, code: Stmt) -> (&'p Program, &'p Stmt) {
        let code = self.numbered(code);
        let mut view = self.program.clone();
        let id = view.replace(view.entry, self.original, code);
        in_entry(self.programs.keep(view), id)
    }

    /// The plan of `nest`, if it stood in the loop's place, and `after` behind it.
    pub fn plan(&mut self, nest: Stmt, after: Vec<Stmt>) -> Option<Plan<'p>> {
        let nest = self.numbered(nest);
        let (id, all) = (nest.id, [vec![nest], after].concat());
        let (view, code) = self.view(Stmt::new(StmtKind::Block(all), self.whole));
        plan(view, code.find(id)?).ok()
    }

    pub fn add(&mut self, name: &str, ty: impl Into<Type>) -> VarId {
        new_variable(&mut self.program, name, ty.into(), self.span)
    }

    pub fn var(&self, var: VarId) -> Expr {
        node(ExprKind::Var(var), self.program[var].ty.unqualified(), self.span)
    }

    pub fn declare(&self, var: VarId, value: Expr) -> Stmt {
        declaration(var, Some(converted(value, &self.program[var].ty)), self.span)
    }

    pub fn number(&self, value: i128, ty: impl Into<Type>) -> Expr {
        let ty = ty.into();
        match ty.int() {
            Some(int) if !IntType::INT.holds(int) && IntType::INT.wrap(value) != value => {
                node(ExprKind::Int { value, spelling: None }, int.into(), self.span)
            }
            _ => converted(crate::build::int(value, self.span), &ty),
        }
    }

    pub fn float(&self, value: f64, ty: &Type) -> Expr {
        node(ExprKind::Float { value, spelling: None }, ty.unqualified(), self.span)
    }

    /// `left op number`
    pub fn with(&self, left: Expr, op: BinaryOp, number: i128) -> Expr {
        let right = self.number(number, left.ty.unqualified());
        binary(op, left, right)
    }

    pub fn item(&self, table: VarId, index: Expr) -> Expr {
        let ty = self.program[table].ty.pointee().expect("a table is a pointer").clone();
        node(ExprKind::Index(self.var(table).into(), index.into()), ty, self.span)
    }

    pub fn place(&self, path: &Path) -> Expr {
        path.steps.iter().fold(self.var(path.root), |base, step| match *step {
            Step::Field(record, field) => {
                let ty = self.program[record].fields[field].ty.clone();
                node(ExprKind::Member(base.into(), field), ty, self.span)
            }
            Step::Deref => {
                let ty = base.ty.pointee().unwrap_or(&base.ty).clone();
                node(ExprKind::Deref(base.into()), ty, self.span)
            }
        })
    }

    pub fn block(&self, parts: Vec<Stmt>) -> Stmt {
        Stmt::new(StmtKind::Block(parts), self.span)
    }

    pub fn when(&self, condition: Expr, parts: Vec<Stmt>) -> Stmt {
        Stmt::new(StmtKind::If { condition, yes: self.block(parts).into(), no: None }, self.span)
    }

    /// `for (counter = first; counter < end; counter++)`
    pub fn count(&self, counter: VarId, first: i128, end: Expr, parts: Vec<Stmt>) -> Stmt {
        let ty = self.program[counter].ty.clone();
        let step =
            ExprKind::Step { op: BinaryOp::Add, target: self.var(counter).into(), prefix: false };
        let code = Loop {
            kind: LoopKind::For,
            init: Some(self.declare(counter, self.number(first, ty.clone()))),
            condition: Some(binary(BinaryOp::Less, self.var(counter), end)),
            step: Some(node(step, ty, self.span)),
            body: self.block(parts),
            assertions: Vec::new(),
        };
        Stmt::new(StmtKind::Loop(code.into()), self.span)
    }

    /// A body in which a `continue` leads to its end, whatever follows that.
    pub fn closed(&self, body: Stmt) -> Vec<Stmt> {
        if !kernlift_analysis::syntax::continues(&body) {
            return contents(body);
        }
        let (kind, condition) = (LoopKind::DoWhile, Some(self.number(0, IntType::INT)));
        let code = Loop { kind, init: None, condition, step: None, body, assertions: Vec::new() };
        vec![Stmt::new(StmtKind::Loop(code.into()), self.span)]
    }

    /// A call of the runtime or of the C library.
    pub fn call(&mut self, name: &str, result: impl Into<Type>, arguments: Vec<Expr>) -> Expr {
        call(&mut self.program, name, result.into(), arguments, self.span)
    }

    pub fn run(&mut self, name: &str, arguments: Vec<Expr>) -> Stmt {
        Stmt::new(StmtKind::Expr(self.call(name, TypeKind::Void, arguments)), self.span)
    }

    pub fn size_of(&self, ty: &Type) -> i128 {
        self.program.layout(ty).map_or(1, |layout| layout.size.into())
    }

    /// The statements that give a table `count` zeros, or leave it null, and that free it.
    pub fn allocate(&mut self, table: VarId, count: Expr) -> [Stmt; 2] {
        let ty = self.program[table].ty.clone();
        let size = self.number(self.size_of(ty.pointee().unwrap_or(&ty)), IntType::INT);
        let memory =
            self.call("calloc", Type::from(TypeKind::Void).pointer_to(), vec![count, size]);
        [self.declare(table, cast(memory, &ty)), self.run("free", vec![self.var(table)])]
    }

    /// Brings all `count` items of a table to the host, which may then change them.
    pub fn fetch(&mut self, table: VarId, count: Expr) -> Stmt {
        let size = self.size_of(&self.item(table, copy(&count)).ty);
        let size = self.with(count, BinaryOp::Multiply, size);
        self.run("kernlift_host_access", vec![self.var(table), size, self.number(1, IntType::INT)])
    }

    /// How many more iterations the limit allows after one that it allows, in which the counter is `at`.
    pub fn iterations_after(&self, counted: &Counted, limit: &Limit, at: Expr) -> Expr {
        let mut ends = [copy(&limit.value), converted(at, &limit.value.ty)];
        if counted.step < 0 {
            ends.reverse();
        }
        let mut distance = match (ends, limit.value.ty.pointee()) {
            ([end, start], Some(_)) => {
                let kind = ExprKind::Binary(BinaryOp::Subtract, end.into(), start.into());
                cast(node(kind, WIDE.into(), self.span), &UNSIGNED.into())
            }
            ([end, start], None) if start.constant() == Some(0) => self.unsigned(end),
            ([end, start], None) => {
                binary(BinaryOp::Subtract, self.unsigned(end), self.unsigned(start))
            }
        };
        if !matches!(limit.op, BinaryOp::LessEqual | BinaryOp::GreaterEqual) {
            distance = self.with(distance, BinaryOp::Subtract, 1);
        }
        match counted.step.abs() {
            1 => distance,
            step => self.with(distance, BinaryOp::Divide, step),
        }
    }

    /// An integer modulo 2^64.
    pub fn unsigned(&self, value: Expr) -> Expr {
        let ty = value.ty.clone();
        cast(cast(value, &ty), &UNSIGNED.into())
    }
}
