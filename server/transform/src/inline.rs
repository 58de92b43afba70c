//! Inlining: the code of a helper takes the place of its call, with variables of its own.
//!
//! The result means the same as it is. A call stays wherever that would not be so.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::{replace, take};

use kernlift_analysis::syntax::{add_lengths, changed_in, declared, has, is_pure, statements};
use kernlift_ir::{
    BinaryOp, Declaration, Definition, Expr, ExprId, ExprKind, FuncId, Initializer, Origin,
    Program, Span, Stmt, StmtId, StmtKind, Storage, Type, Var, VarId, edit_expr, edit_exprs,
    edit_stmt,
};

/// More copies than this make code that nobody would read.
const MOST_CALLS: usize = 32;

struct Inliner<'a> {
    program: &'a mut Program,
    wanted: &'a BTreeSet<FuncId>,
    /// The names that the nest has for variables.
    names: BTreeSet<String>,
    calls: usize,
}

/// `nest`, a statement of the entry, with the code of the `wanted` functions. Their variables are added to the program.
pub fn inline(program: &mut Program, nest: &Stmt, wanted: &BTreeSet<FuncId>) -> Option<Stmt> {
    let names = names_in(program, nest);
    let (mut inliner, mut nest) = (Inliner { program, wanted, names, calls: 0 }, nest.clone());
    loop {
        let known = inliner.calls;
        edit_exprs(&mut nest, &mut |node| inliner.in_place(node));
        inliner.program.number(&mut nest);
        edit_stmt(&mut nest, &mut |stmt| inliner.in_children(stmt));
        if inliner.calls == known {
            return (known > 0).then_some(nest);
        }
    }
}

fn names_in(program: &Program, code: &Stmt) -> BTreeSet<String> {
    let mut vars = BTreeSet::from_iter(declared(code));
    code.walk_exprs(&mut |node| {
        vars.extend(node.var());
        add_lengths(&node.ty, &mut vars);
    });
    vars.into_iter().map(|var| program[var].name.clone()).collect()
}

fn new_expr(kind: ExprKind, ty: &Type, span: Span) -> Expr {
    Expr { id: ExprId::NEW, kind, ty: ty.clone(), span, origins: Vec::new() }
}

/// A value for a place where the language no longer converts it.
fn converted(mut value: Expr) -> Expr {
    if let ExprKind::Convert { operand, implicit } = &mut value.kind {
        match operand.ty.pointee().zip(value.ty.pointee()) {
            Some((from, to)) if from.same_as(to) && value.origins.is_empty() => {
                return (**operand).clone();
            }
            _ => *implicit = false,
        }
    }
    value
}

/// A copy of an argument, away from the macros in which it stood.
fn moved(argument: &Expr) -> Expr {
    let mut copy = argument.clone();
    edit_expr(&mut copy, &mut |node| {
        node.id = ExprId::NEW;
        node.origins.retain(|origin| matches!(origin, Origin::Constant(_)));
    });
    copy
}

/// The calls that are made whenever an expression is evaluated, the innermost first.
fn sure_calls(expr: &Expr) -> Vec<&Expr> {
    let operands = match &expr.kind {
        ExprKind::Choice(first, ..) | ExprKind::Binary(BinaryOp::And | BinaryOp::Or, first, _) => {
            vec![&**first]
        }
        _ => expr.operands(),
    };
    let own = matches!(expr.kind, ExprKind::Call(..)).then_some(expr);
    operands.into_iter().flat_map(sure_calls).chain(own).collect()
}

/// A function's statements with what `give` makes of each returned value, if nothing follows a `return` but by an `else`.
fn without_returns(body: &[&Stmt], give: &impl Fn(&Expr) -> Stmt) -> Option<Vec<Stmt>> {
    let returns = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Return(_));
    let at = body.iter().position(|stmt| has(stmt, returns)).unwrap_or(body.len());
    let mut code = Vec::from_iter(body[..at].iter().copied().cloned());
    let Some((&stmt, rest)) = body[at..].split_first() else { return Some(code) };
    let branch = |body: &[&Stmt]| {
        Some(Box::new(Stmt::new(StmtKind::Block(without_returns(body, give)?), stmt.span)))
    };
    match &stmt.kind {
        StmtKind::Return(value) => code.extend(value.iter().map(give)),
        StmtKind::If { condition, yes, no } => {
            let yes = statements(yes);
            let no = match no {
                Some(no) if rest.is_empty() => statements(no),
                None if yes.last().is_some_and(|last| returns(last)) => rest.to_vec(),
                _ => return None,
            };
            let kind = StmtKind::If {
                condition: condition.clone(),
                yes: branch(&yes)?,
                no: Some(branch(&no)?),
            };
            code.push(Stmt { kind, ..stmt.clone() });
        }
        _ => return None,
    }
    Some(code)
}

impl Inliner<'_> {
    /// The function of a call, if it is wanted, its code can stand anywhere, and the arguments change nothing.
    fn callee<'e>(&self, call: &'e Expr) -> Option<(Definition, &'e [Expr])> {
        let (program, ExprKind::Call(function, arguments)) = (&*self.program, &call.kind) else {
            return None;
        };
        let definition = program[*function]
            .definition
            .as_ref()
            .ok()
            .filter(|_| self.wanted.contains(function))?;
        let mut lengths = BTreeSet::new();
        definition.body.walk_exprs(&mut |node| add_lengths(&node.ty, &mut lengths));
        for var in declared(&definition.body).iter().chain(&definition.parameters) {
            add_lengths(&program[*var].ty, &mut lengths);
        }
        let is_tied = |stmt: &Stmt| {
            matches!(stmt.kind, StmtKind::Goto(_) | StmtKind::Labeled(..) | StmtKind::Extracted(..))
                || stmt.as_loop().is_some_and(|code| !code.assertions.is_empty())
                || program.directives_around(stmt.span).next().is_some()
        };
        (self.calls < MOST_CALLS
            && lengths.is_empty()
            && !has(&definition.body, is_tied)
            && arguments.len() == definition.parameters.len()
            && arguments.iter().all(|argument| is_pure(program, argument)))
        .then(|| (definition.clone(), &arguments[..]))
    }

    /// Whether an argument is cheap, and keeps its value through a call that `changes_nothing` or may.
    fn is_stable(&self, value: &Expr, changes_nothing: bool) -> bool {
        let program = &*self.program;
        match &value.kind {
            ExprKind::Int { .. } | ExprKind::Float { .. } | ExprKind::Null => true,
            ExprKind::Var(var) => {
                let is_lent = program.escapes[program.entry.0 as usize].variables.contains_key(var);
                // What has been inlined before is not among the escapes.
                let is_own = program[*var].storage != Storage::Static
                    && program[*var].scope.is_some()
                    && !is_lent;
                !value.ty.is_volatile && (changes_nothing || is_own)
            }
            ExprKind::AddressOf(place) | ExprKind::Decay(place) => {
                self.has_stable_address(place, changes_nothing)
            }
            ExprKind::Member(..) => {
                changes_nothing
                    && !value.ty.is_volatile
                    && !value.any(&|node| matches!(node.kind, ExprKind::Index(..)))
                    && self.has_stable_address(value, true)
            }
            ExprKind::Convert { operand, .. } | ExprKind::Unary(_, operand) => {
                self.is_stable(operand, changes_nothing)
            }
            ExprKind::Binary(
                BinaryOp::Add | BinaryOp::Subtract | BinaryOp::Multiply,
                left,
                right,
            ) => {
                value.ty.float().is_none()
                    && [left, right].iter().all(|it| self.is_stable(it, changes_nothing))
            }
            _ => false,
        }
    }

    fn has_stable_address(&self, place: &Expr, changes_nothing: bool) -> bool {
        match &place.kind {
            ExprKind::Var(_) => true,
            ExprKind::Member(base, _) => self.has_stable_address(base, changes_nothing),
            ExprKind::Index(..) | ExprKind::Deref(_) => {
                place.operands().into_iter().all(|operand| self.is_stable(operand, changes_nothing))
            }
            _ => false,
        }
    }

    /// The arguments that can stand wherever their parameters are named.
    fn substitutes(
        &self,
        call: &Expr,
        callee: &Definition,
        arguments: &[Expr],
    ) -> BTreeMap<VarId, Expr> {
        let (mut changed, changes_nothing) =
            (changed_in(&callee.body), is_pure(self.program, call));
        callee.body.walk_exprs(&mut |node| changed.extend(node.lent_variables()));
        let pairs = callee.parameters.iter().zip(arguments);
        let stable = pairs.filter(|(var, value)| {
            !changed.contains(var) && self.is_stable(value, changes_nothing)
        });
        stable.map(|(&var, value)| (var, converted(moved(value)))).collect()
    }

    /// Puts the value of a function that is one `return` in the place of its call.
    fn in_place(&mut self, call: &mut Expr) {
        let Some((callee, arguments)) = self.callee(call) else { return };
        let substitutes = self.substitutes(call, &callee, arguments);
        if let [Stmt { kind: StmtKind::Return(Some(value)), .. }] = statements(&callee.body)[..]
            && substitutes.len() == arguments.len()
            && is_pure(self.program, call)
        {
            let mut value = converted(value.clone());
            edit_expr(&mut value, &mut |node| substitute(node, &substitutes));
            value.origins.splice(..0, take(&mut call.origins));
            *call = value;
            self.calls += 1;
        }
    }

    fn in_children(&mut self, stmt: &mut Stmt) {
        let bodies = match &mut stmt.kind {
            StmtKind::Block(body) => {
                return *body = take(body).into_iter().flat_map(|it| self.expanded(it)).collect();
            }
            StmtKind::If { yes, no, .. } => [yes].into_iter().chain(no).map(Box::as_mut).collect(),
            StmtKind::Loop(code) => vec![&mut code.body],
            _ => Vec::new(),
        };
        for body in bodies {
            let (known, code) = (self.calls, self.expanded(body.clone()));
            if self.calls > known {
                *body = Stmt::new(StmtKind::Block(code), body.span);
            }
        }
    }

    /// A statement, after the code of the first call that can be made before it.
    fn expanded(&mut self, mut stmt: Stmt) -> Vec<Stmt> {
        if let StmtKind::Declare(all) = &stmt.kind
            && all.len() > 1
        {
            let single =
                |one: &Declaration| Stmt::new(StmtKind::Declare(vec![one.clone()]), stmt.span);
            let known = self.calls;
            let mut code = Vec::from_iter(all.iter().flat_map(|one| self.expanded(single(one))));
            code[0].comments = stmt.comments.clone();
            return if self.calls > known { code } else { vec![stmt] };
        }
        let is_all = |call: &Expr| matches!(&stmt.kind, StmtKind::Expr(expr) if expr.id == call.id);
        let calls =
            self.movable_calls(&stmt).into_iter().filter(|call| is_all(call) == call.ty.is_void());
        let calls = Vec::from_iter(calls.cloned());
        let Some((call, (mut code, value))) =
            calls.iter().find_map(|call| Some((call, self.code_of(call)?)))
        else {
            return vec![stmt];
        };

        if let Some(first) = code.first_mut() {
            first.comments.before.splice(..0, take(&mut stmt.comments.before));
        }
        edit_exprs(&mut stmt, &mut |node| {
            if let Some(var) = value.filter(|_| node.id == call.id) {
                node.kind = ExprKind::Var(var);
            }
        });
        code.extend(value.map(|_| stmt));
        code
    }

    /// The calls of a statement that come to the same if they are made before it.
    fn movable_calls<'s>(&self, stmt: &'s Stmt) -> Vec<&'s Expr> {
        let (program, parts) = (&*self.program, stmt.expressions());
        let parts = match &stmt.kind {
            StmtKind::Expr(expr)
                if matches!(expr.kind, ExprKind::Assign(..) | ExprKind::Update { .. }) =>
            {
                expr.operands()
            }
            StmtKind::Expr(_) | StmtKind::If { .. } => parts,
            // An initializer may name its own variable.
            StmtKind::Declare(all)
                if !parts.iter().any(|it| it.any(&|node| node.var() == Some(all[0].var))) =>
            {
                parts
            }
            _ => return Vec::new(),
        };
        if parts.iter().all(|part| is_pure(program, part)) {
            return parts.into_iter().flat_map(sure_calls).collect();
        }
        // The front end refuses operands of which one changes what another uses, unless C orders them.
        let is_sequence = |node: &Expr| matches!(node.kind, ExprKind::Binary(BinaryOp::Comma, ..));
        let calls =
            parts.iter().filter(|part| !part.any(&is_sequence)).flat_map(|it| sure_calls(it));
        calls.filter(|call| !is_pure(program, call)).take(1).collect()
    }

    /// The statements of a call, and the variable that has its value after them.
    fn code_of(&mut self, call: &Expr) -> Option<(Vec<Stmt>, Option<VarId>)> {
        let (callee, arguments) = self.callee(call)?;
        without_returns(&statements(&callee.body), &|_| callee.body.clone())?;
        let (mut substitutes, span) = (self.substitutes(call, &callee, arguments), call.span);
        let declare = |var, value: Option<Expr>| {
            let initializer = value.map(Initializer::Value);
            Stmt::new(StmtKind::Declare(vec![Declaration { var, initializer }]), span)
        };
        let passed = callee
            .parameters
            .iter()
            .zip(arguments)
            .filter(|(var, _)| !substitutes.contains_key(var));
        let passed = Vec::from_iter(passed.map(|(&var, value)| (var, moved(value))));
        let copies = self.copies(&callee, passed.iter().map(|(var, _)| *var));
        let mut code = Vec::from_iter(
            passed.into_iter().map(|(var, value)| declare(copies[&var], Some(value))),
        );
        substitutes.extend(
            copies.iter().map(|(&old, &new)| {
                (old, new_expr(ExprKind::Var(new), &self.program[new].ty, span))
            }),
        );

        let mut body = callee.body.clone();
        edit_exprs(&mut body, &mut |node| substitute(node, &substitutes));
        edit_stmt(&mut body, &mut |stmt| {
            stmt.id = StmtId::NEW;
            if let StmtKind::Declare(all) = &mut stmt.kind {
                all.iter_mut().for_each(|one| one.var = copies[&one.var]);
            }
        });
        self.calls += 1;
        let body = statements(&body);
        let returned = body.split_last().and_then(|(last, before)| match &last.kind {
            StmtKind::Return(Some(value))
                if !before
                    .iter()
                    .any(|it| has(it, |it| matches!(it.kind, StmtKind::Return(_)))) =>
            {
                Some((value, before))
            }
            _ => None,
        });
        let own = returned
            .and_then(|(value, _)| value.var())
            .filter(|var| copies.values().any(|copy| copy == var));
        let result = own.or_else(|| (!call.ty.is_void()).then(|| self.result_of(call)));
        match returned.zip(result) {
            Some(((value, before), result)) => {
                code.extend(before.iter().copied().cloned());
                code.extend(own.is_none().then(|| declare(result, Some(value.clone()))));
            }
            None => {
                let give = |value: &Expr| {
                    let place = result.map(|var| new_expr(ExprKind::Var(var), &call.ty, span));
                    let assign = |place: Expr| {
                        new_expr(
                            ExprKind::Assign(place.into(), value.clone().into()),
                            &call.ty,
                            span,
                        )
                    };
                    Stmt::new(StmtKind::Expr(place.map_or_else(|| value.clone(), assign)), span)
                };
                code.extend(result.map(|var| declare(var, None)));
                code.extend(without_returns(&body, &give)?);
            }
        }
        code.iter_mut().for_each(|stmt| self.program.number(stmt));
        Some((code, result))
    }

    /// A name that the nest does not have yet.
    fn fresh(&mut self, wanted: &str) -> String {
        let mut names =
            [wanted.to_owned()].into_iter().chain((2..).map(|number| format!("{wanted}_{number}")));
        names.find(|name| self.names.insert(name.clone())).expect("the numbers do not run out")
    }

    fn add(&mut self, var: Var) -> VarId {
        self.program.vars.push(Var { scope: None, ..var });
        VarId(self.program.vars.len() as u32 - 1)
    }

    /// New variables for a function's own and for these parameters. Those that shared a name still do.
    fn copies(
        &mut self,
        callee: &Definition,
        parameters: impl Iterator<Item = VarId>,
    ) -> BTreeMap<VarId, VarId> {
        let mut names = BTreeMap::new();
        let copies = parameters.chain(declared(&callee.body)).map(|old| {
            let var = self.program[old].clone();
            let name =
                names.entry(var.name.clone()).or_insert_with(|| self.fresh(&var.name)).clone();
            (old, self.add(Var { name, ..var }))
        });
        copies.collect()
    }

    fn result_of(&mut self, call: &Expr) -> VarId {
        let ExprKind::Call(function, _) = call.kind else { unreachable!("it is a call") };
        let name = self.fresh(&format!("{}_value", self.program[function].name));
        let (ty, span) = (call.ty.unqualified(), call.span);
        self.add(Var { name, ty, storage: Storage::Automatic, constant: None, scope: None, span })
    }
}

/// Makes a node of a function's code one of its copy, once its operands are.
fn substitute(node: &mut Expr, substitutes: &BTreeMap<VarId, Expr>) {
    node.id = ExprId::NEW;
    let new = match &node.kind {
        ExprKind::Var(var) => substitutes.get(var),
        ExprKind::Deref(pointer) => match &pointer.kind {
            ExprKind::AddressOf(place) if pointer.origins.is_empty() => Some(&**place),
            _ => None,
        },
        _ => None,
    };
    if let Some(new) = new.cloned() {
        let outer = replace(node, new).origins;
        node.origins.splice(..0, outer);
    }
}
