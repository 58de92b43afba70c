//! The static variables and functions of other files and functions, which a block looks up in the program's symbols.
//!
//! A program may be stripped, and a compiler may do away with a variable. So a copy that uses one
//! begins with a test, and without the variable it calls the program's own function.

use std::collections::BTreeSet;

use itertools::Itertools;
use kernlift_ir::{ExprKind, FuncId, Route, StandIn, Stmt, VarId};

use super::Block;
use super::calls::{Callee, Calls};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Symbol {
    Variable(VarId),
    /// One whose address is taken.
    Function(FuncId),
    /// A string literal whose address matters.
    Text(VarId),
}

impl Calls<'_> {
    /// Those that `code` uses, itself or in the copied functions that `follows` picks.
    fn located_through(
        &mut self,
        code: &[&Stmt],
        follows: impl Fn(&Self, FuncId) -> bool,
    ) -> BTreeSet<Symbol> {
        let (program, span) = (self.program, self.span);
        let (mut found, mut seen, mut waiting) = (BTreeSet::new(), BTreeSet::new(), code.to_vec());
        while let Some(stmt) = waiting.pop() {
            stmt.walk_exprs(&mut |node| match node.kind {
                ExprKind::Var(var)
                    if program.symbols.private_variables.contains_key(&var)
                        && program.route_to(var, span) == Some(Route::Symbols) =>
                {
                    found.insert(Symbol::Variable(var));
                }
                ExprKind::Var(var) if program.symbols.lent_texts.get(&var) == Some(&false) => {
                    found.insert(Symbol::Text(var));
                }
                ExprKind::Call(address, _)
                    if program.stand_in(address).is_some() && program.body(address).is_none() =>
                {
                    if let Some(&StandIn::Address(target)) = program.stand_in(address)
                        && !self.has_address(target)
                    {
                        found.insert(Symbol::Function(target));
                    }
                }
                ExprKind::Call(callee, _)
                    if seen.insert(callee)
                        && self.reach(callee) == Ok(Callee::Copied)
                        && follows(self, callee) =>
                {
                    waiting.extend(program.body(callee))
                }
                _ => {}
            });
        }
        found
    }

    /// Those that have to be found before `code` runs, as nothing within it can do without them.
    fn needed_by(&mut self, code: &[&Stmt]) -> BTreeSet<Symbol> {
        self.located_through(code, |calls, callee| {
            !calls.has_original(callee) && calls.program.stand_in(callee).is_none()
        })
    }

    /// Whether a copy of the function, or of one that it calls, would look a variable up.
    pub(super) fn looks_up(&mut self, function: FuncId) -> bool {
        let body = Vec::from_iter(self.program.body(function));
        let symbols = &self.program.symbols;
        let has_any = !symbols.private_variables.is_empty()
            || !symbols.foreign_functions.is_empty()
            || !symbols.lent_texts.is_empty();
        has_any && !self.located_through(&body, |_, _| true).is_empty()
    }
}

impl Block<'_> {
    /// The variables that a copy tests for as it begins. For the entry, those that the block does.
    pub fn located(&self, function: FuncId) -> &BTreeSet<Symbol> {
        &self.located[&function]
    }

    pub(super) fn locate(&mut self) {
        let functions = self.code().map(|(function, _)| function).dedup();
        self.located = functions.map(|function| (function, self.tested_by(function))).collect();
    }

    fn tested_by(&self, function: FuncId) -> BTreeSet<Symbol> {
        let (program, mut calls) = (self.program, Calls::knowing(self));
        let is_tested = calls.has_original(function)
            || program.symbols.foreign_functions.contains_key(&function);
        let mut found = match program.stand_in(function) {
            _ if function == program.entry => calls.needed_by(&self.statements),
            None if is_tested => calls.needed_by(&Vec::from_iter(program.body(function))),
            _ => BTreeSet::new(),
        };
        found.retain(
            |symbol| !matches!(symbol, Symbol::Variable(var) if !self.variables.contains_key(var)),
        );
        found
    }
}
