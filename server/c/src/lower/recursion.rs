//! Recursion that a device can run: a call in tail position becomes a loop, and one whose depth
//! constants decide gets a copy of the function for each level.

use std::collections::{BTreeMap, BTreeSet};

use kernlift_ir::{
    BinaryOp, Declaration, Definition, Expr, ExprKind, FuncId, Initializer, IntType, Loop,
    LoopKind, Stmt, StmtKind, Storage, Type, TypeKind, VarId, edit_exprs, edit_stmt,
};

use super::Lowerer;
use super::rewrite::{forget_macros, is_repeatable, spelled_out};

/// The most copies that one call may need.
const MOST_COPIES: usize = 24;

/// A function's constant arguments, by their positions.
type Constants = BTreeMap<usize, i128>;

fn is_call_of(expr: &Expr, function: FuncId) -> bool {
    matches!(expr.kind, ExprKind::Call(callee, _) if callee == function)
}

fn has_expr(stmt: &Stmt, test: impl Fn(&Expr) -> bool) -> bool {
    let mut found = false;
    stmt.walk_exprs(&mut |expr| found |= test(expr));
    found
}

fn calls(stmt: &Stmt, function: FuncId) -> bool {
    has_expr(stmt, |expr| is_call_of(expr, function))
}

/// Whether control cannot come out of its end.
fn returns(stmt: &Stmt) -> bool {
    match &stmt.kind {
        StmtKind::Return(_) => true,
        StmtKind::Block(body) => body.last().is_some_and(returns),
        StmtKind::If { yes, no: Some(no), .. } => returns(yes) && returns(no),
        _ => false,
    }
}

fn variables_of(definition: &Definition) -> Vec<VarId> {
    let mut all = definition.parameters.clone();
    definition.body.walk(&mut |stmt| {
        if let StmtKind::Declare(declarations) = &stmt.kind {
            all.extend(declarations.iter().map(|found| found.var));
        }
    });
    all
}

/// Takes out the operand that a constant makes idle.
fn fold_expr(expr: &mut Expr) {
    let decided = |op, operand: &Expr| {
        operand.constant().is_some_and(|value| (value != 0) == (op == BinaryOp::Or))
    };
    match &expr.kind {
        ExprKind::Choice(test, yes, no) => {
            if let Some(value) = test.constant() {
                *expr = spelled_out((**if value != 0 { yes } else { no }).clone());
            }
        }
        &ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), ref left, ref right)
            if decided(op, left) || decided(op, right) && is_repeatable(left) =>
        {
            expr.kind = ExprKind::Int { value: (op == BinaryOp::Or).into(), spelling: None };
        }
        _ => {}
    }
}

/// Takes out the statements that a constant or a `return` keeps from running.
fn fold_stmt(stmt: &mut Stmt) {
    match &mut stmt.kind {
        StmtKind::If { condition, yes, no } => match condition.constant() {
            Some(0) => stmt.kind = no.take().map_or(StmtKind::Empty, |no| no.kind),
            Some(_) => stmt.kind = yes.kind.clone(),
            None => {}
        },
        StmtKind::Block(body) => {
            body.truncate(body.iter().position(returns).map_or(body.len(), |at| at + 1))
        }
        _ => {}
    }
}

impl Lowerer<'_> {
    pub(super) fn remove_recursion(&mut self) {
        let all = (0..self.program.functions.len() as u32).map(FuncId).collect::<Vec<_>>();
        let mut left = BTreeSet::new();
        for &function in &all {
            let Some(definition) = self.rewritable(function) else { continue };
            match self.as_loop(function, definition) {
                Some(definition) => self.define(function, definition),
                None => drop(left.insert(function)),
            }
        }
        let mut copies = BTreeMap::new();
        for &caller in all.iter().filter(|caller| !left.is_empty() && !left.contains(caller)) {
            let Ok(mut definition) = self.program[caller].definition.clone() else { continue };
            edit_exprs(&mut definition.body, &mut |call| {
                if left.iter().any(|&function| is_call_of(call, function)) {
                    let (mut tried, mut room) = (copies.clone(), MOST_COPIES);
                    if self.call_copy(call, &mut tried, &mut room) {
                        copies = tried;
                    }
                }
            });
            self.define(caller, definition);
        }
    }

    fn define(&mut self, function: FuncId, definition: Definition) {
        self.program.functions[function.0 as usize].definition = Ok(definition);
    }

    /// The definition of a function that calls itself, if nothing in it is tied to its place or to one call.
    fn rewritable(&self, function: FuncId) -> Option<Definition> {
        let program = &self.program;
        let definition = program[function].definition.as_ref().ok()?;
        let body = &definition.body;
        (function != program.entry && calls(body, function)).then_some(())?;
        let mut is_plain = program.directives_within(body.span).next().is_none();
        body.walk(&mut |stmt| {
            is_plain &= !matches!(
                stmt.kind,
                StmtKind::Labeled(..) | StmtKind::Unsupported(_) | StmtKind::Extracted(..)
            ) && stmt.as_loop().is_none_or(|found| found.assertions.is_empty());
        });
        let is_tied = |expr: &Expr| match expr.kind {
            ExprKind::Var(var) => {
                program[var].storage == Storage::Static
                    && program[var].constant.is_none()
                    && body.span.contains(program[var].span)
            }
            ExprKind::Unsupported(_) => true,
            _ => false,
        };
        let is_fixed = |ty: &Type| {
            std::iter::successors(Some(ty), |ty| ty.element().pointee())
                .all(|ty| ty.element_count().is_some())
        };
        let has_fixed_types =
            variables_of(definition).iter().all(|&var| is_fixed(&program[var].ty));
        (is_plain && has_fixed_types && !has_expr(body, is_tied)).then(|| definition.clone())
    }

    /// The function as a loop, if it calls itself only as the last thing that it does.
    fn as_loop(&mut self, function: FuncId, mut definition: Definition) -> Option<Definition> {
        // The next round would use the place of a variable that a pointer still leads to.
        let (mut lent, mut subscripted) = (BTreeSet::new(), BTreeSet::new());
        let own = variables_of(&definition);
        definition.body.walk_exprs(&mut |expr| match &expr.kind {
            ExprKind::AddressOf(place) | ExprKind::Decay(place) => {
                let mut is_own = place.root_variable().is_some_and(|var| own.contains(&var));
                is_own |= place.any(&|node| matches!(node.kind, ExprKind::Literal(_)));
                lent.extend(is_own.then_some(expr.id));
            }
            ExprKind::Index(base, _) if matches!(base.kind, ExprKind::Decay(_)) => {
                subscripted.insert(base.id);
            }
            _ => {}
        });
        lent.is_subset(&subscripted).then_some(())?;
        // A parameter is assigned where a local variable might hide it.
        let names: BTreeSet<&str> =
            definition.parameters.iter().map(|&var| &*self.program[var].name).collect();
        let mut locals = own[definition.parameters.len()..].iter();
        locals.all(|&var| !names.contains(&*self.program[var].name)).then_some(())?;

        let (span, parameters) = (definition.body.span, definition.parameters.clone());
        let is_void = self.program[function].result.is_void();
        let mut body = definition.body;
        self.jump_back(function, &parameters, &mut body, is_void);
        (!calls(&body, function)).then_some(())?;
        if let StmtKind::Block(statements) = &mut body.kind
            && is_void
        {
            statements.push(Stmt::new(StmtKind::Return(None), span));
        }
        parameters.iter().for_each(|&var| self.variable(var).ty.is_const = false);
        edit_exprs(&mut body, &mut |expr| {
            expr.ty.is_const &= expr.var().is_none_or(|var| !parameters.contains(&var));
        });
        let (kind, assertions) = (LoopKind::For, Vec::new());
        let rounds = Loop { kind, init: None, condition: None, step: None, body, assertions };
        let rounds = Stmt::new(StmtKind::Loop(rounds.into()), span);
        definition.body = Stmt::new(StmtKind::Block(vec![rounds]), span);
        Some(definition)
    }

    /// Replaces the tail calls in `stmt`. `is_last` if a function without a result ends after it.
    fn jump_back(
        &mut self,
        function: FuncId,
        parameters: &[VarId],
        stmt: &mut Stmt,
        is_last: bool,
    ) {
        let span = stmt.span;
        match &mut stmt.kind {
            StmtKind::Block(body) => {
                for at in 0..body.len() {
                    let ends = match body.get(at + 1) {
                        Some(next) => matches!(next.kind, StmtKind::Return(None)),
                        None => is_last,
                    };
                    self.jump_back(function, parameters, &mut body[at], ends);
                }
            }
            StmtKind::If { yes, no, .. } => {
                for branch in [yes].into_iter().chain(no) {
                    self.jump_back(function, parameters, branch, is_last);
                }
            }
            StmtKind::Switch { cases, .. } => {
                for inner in cases.iter_mut().flat_map(|case| &mut case.body) {
                    self.jump_back(function, parameters, inner, false);
                }
            }
            StmtKind::Expr(call) if is_last && is_call_of(call, function) => {
                stmt.kind = self.next_round(parameters, call);
            }
            StmtKind::Return(Some(call)) if is_call_of(call, function) => {
                stmt.kind = self.next_round(parameters, call);
            }
            StmtKind::Return(Some(value)) if value.any(&|node| is_call_of(node, function)) => {
                let ExprKind::Choice(test, yes, no) = &value.as_written().kind else { return };
                let (result, working) = (value.ty.clone(), &value.as_written().ty);
                let keeps_result = (working.int().is_some() == result.int().is_some())
                    && working.float() >= result.float();
                let mut returning = |branch: &Expr| {
                    let value = match branch.as_written() {
                        call if is_call_of(call, function) && keeps_result => Ok(call.clone()),
                        _ => self.convert(spelled_out(branch.clone()), &result),
                    };
                    Some(Box::new(Stmt::new(StmtKind::Return(Some(value.ok()?)), span)))
                };
                let (Some(yes), no @ Some(_)) = (returning(yes), returning(no)) else { return };
                let condition = (**test).clone();
                stmt.kind = StmtKind::If { condition, yes, no };
                self.jump_back(function, parameters, stmt, is_last);
            }
            _ => {}
        }
    }

    /// Gives the parameters the arguments of `call`, and goes round again.
    fn next_round(&mut self, parameters: &[VarId], call: &Expr) -> StmtKind {
        let (span, mut values, mut stores) = (call.span, Vec::new(), Vec::new());
        for (&parameter, given) in parameters.iter().zip(call.operands()) {
            if given.var() == Some(parameter) {
                continue;
            }
            let (name, ty) =
                (&self.program[parameter].name, self.program[parameter].ty.unqualified());
            let next = self.temporary(&format!("next_{name}"), ty, span);
            let initializer = Some(Initializer::Value(given.clone()));
            values.push(StmtKind::Declare(vec![Declaration { var: next, initializer }]));
            let [place, value] = [parameter, next].map(|var| self.variable_at(var, span));
            stores.push(StmtKind::Expr(self.assign(place, value, span)));
        }
        let all = values.into_iter().chain(stores).chain([StmtKind::Continue]);
        let mut round =
            Stmt::new(StmtKind::Block(all.map(|kind| Stmt::new(kind, span)).collect()), span);
        edit_exprs(&mut round, &mut forget_macros);
        round.kind
    }

    /// Turns a call of a recursive function to a copy for its constant arguments, if that ends the recursion.
    /// `copies` has `None` for those that are being made.
    fn call_copy(
        &mut self,
        call: &mut Expr,
        copies: &mut BTreeMap<(FuncId, Constants), Option<FuncId>>,
        room: &mut usize,
    ) -> bool {
        let ExprKind::Call(function, arguments) = &mut call.kind else { return false };
        let Ok(definition) = self.program[*function].definition.clone() else { return false };
        let constants = self.deciding_constants(&definition, arguments);
        let key = (*function, constants.clone());
        if !copies.contains_key(&key) && !constants.is_empty() && *room > 0 {
            *room -= 1;
            copies.insert(key.clone(), None);
            let mut copy = self.with_constants(definition, &constants);
            let mut ends = true;
            edit_exprs(&mut copy.body, &mut |inner| {
                ends = ends && (!is_call_of(inner, key.0) || self.call_copy(inner, copies, room));
            });
            copies.insert(key.clone(), ends.then(|| self.add_copy(key.0, copy, &constants)));
        }
        let Some(&Some(copy)) = copies.get(&key) else { return false };
        let kept = arguments.drain(..).enumerate().filter(|(at, _)| !constants.contains_key(at));
        *arguments = kept.map(|(_, argument)| argument).collect();
        *function = copy;
        true
    }

    /// The constant arguments for the parameters that are tested, and never change.
    fn deciding_constants(&self, definition: &Definition, arguments: &[Expr]) -> Constants {
        let mut tests = Vec::new();
        definition.body.walk(&mut |stmt| {
            if let StmtKind::If { condition, .. } = &stmt.kind {
                tests.push(condition);
            }
        });
        definition.body.walk_exprs(&mut |expr| {
            if let ExprKind::Choice(test, ..)
            | ExprKind::Binary(BinaryOp::And | BinaryOp::Or, test, _) = &expr.kind
            {
                tests.push(test);
            }
        });
        let decides = |var: VarId| {
            let changes = |expr: &Expr| match &expr.kind {
                ExprKind::AddressOf(place) => place.var() == Some(var),
                _ => expr.target().is_some_and(|place| place.var() == Some(var)),
            };
            tests.iter().any(|test| test.any(&|node| node.var() == Some(var)))
                && !self.program[var].ty.is_volatile
                && !has_expr(&definition.body, changes)
        };
        let given = definition.parameters.iter().zip(arguments).enumerate();
        let given = given.filter(|(_, (var, _))| decides(**var));
        given.filter_map(|(at, (_, argument))| Some((at, argument.constant()?))).collect()
    }

    /// A definition with variables of its own, and without the parameters that are `constants`.
    fn with_constants(&mut self, mut definition: Definition, constants: &Constants) -> Definition {
        let values: BTreeMap<VarId, i128> =
            constants.iter().map(|(&at, &value)| (definition.parameters[at], value)).collect();
        definition.parameters.retain(|var| !values.contains_key(var));
        let mut renamed = BTreeMap::new();
        for var in variables_of(&definition) {
            renamed.insert(var, VarId(self.program.vars.len() as u32));
            self.program.vars.push(self.program[var].clone());
        }
        let rename = |var: &mut VarId| *var = *renamed.get(var).unwrap_or(var);
        definition.parameters.iter_mut().for_each(rename);
        edit_exprs(&mut definition.body, &mut |expr| {
            expr.id = self.next_id();
            forget_macros(expr);
            match &mut expr.kind {
                ExprKind::Var(var) if values.contains_key(var) => {
                    let int = expr.ty.int().unwrap_or(IntType::INT);
                    *expr = self.int(values[var], int.into(), expr.span);
                }
                ExprKind::Var(var) => rename(var),
                _ => fold_expr(expr),
            }
        });
        edit_stmt(&mut definition.body, &mut |stmt| {
            if let StmtKind::Declare(declarations) = &mut stmt.kind {
                declarations.iter_mut().for_each(|found| rename(&mut found.var));
            }
            fold_stmt(stmt);
        });
        self.mention_unused(&mut definition);
        definition
    }

    /// Adds `(void)x;` for each variable that only the code which has been taken out used.
    fn mention_unused(&mut self, definition: &mut Definition) {
        let mut unused = BTreeSet::from_iter(variables_of(definition));
        definition.body.walk_exprs(&mut |expr| unused.retain(|&var| expr.var() != Some(var)));
        let span = definition.body.span;
        let mut mentions = |vars: &[VarId]| {
            let vars = vars.iter().filter(|var| unused.contains(var));
            let mentions = vars.filter_map(|&var| {
                let value = self.variable_at(var, span);
                let value = self.decay(value).ok()?;
                let mention = self.cast(value, &TypeKind::Void.into(), false).ok()?;
                Some(Stmt::new(StmtKind::Expr(mention), span))
            });
            mentions.collect::<Vec<_>>()
        };
        edit_stmt(&mut definition.body, &mut |stmt| {
            let StmtKind::Block(body) = &mut stmt.kind else { return };
            for at in (0..body.len()).rev() {
                if let StmtKind::Declare(found) = &body[at].kind {
                    let added = mentions(&Vec::from_iter(found.iter().map(|one| one.var)));
                    body.splice(at + 1..at + 1, added);
                }
            }
        });
        if let StmtKind::Block(body) = &mut definition.body.kind {
            body.splice(0..0, mentions(&definition.parameters));
        }
    }

    fn add_copy(
        &mut self,
        function: FuncId,
        definition: Definition,
        constants: &Constants,
    ) -> FuncId {
        let mut copy = self.program[function].clone();
        for value in constants.values() {
            copy.name += &format!("_{value}").replace('-', "minus_");
        }
        (copy.definition, copy.prototype) = (Ok(definition), None);
        self.program.functions.push(copy);
        FuncId(self.program.functions.len() as u32 - 1)
    }
}
