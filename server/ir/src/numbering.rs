//! The identities of statements and expressions.

use crate::{Escapes, ExprId, FuncId, Program, Stmt, StmtId, edit_exprs, edit_stmt};

/// The last of each kind that a program has given out.
#[derive(Clone, Copy, Debug, Default)]
pub struct LastIds {
    pub statement: u32,
    pub expression: u32,
}

impl Program {
    /// Ends lowering. The front end has given out the expressions' IDs up to `last_expression`.
    pub fn finish(&mut self, last_expression: u32) {
        self.last_ids.expression = last_expression;
        let mut functions = std::mem::take(&mut self.functions);
        let definitions = functions.iter_mut().flat_map(|function| &mut function.definition);
        definitions.for_each(|definition| self.number(&mut definition.body));
        self.functions = functions;
        self.escapes = self.functions.iter().map(|function| Escapes::of(self, function)).collect();
    }

    /// Gives an ID to each new node of `code`.
    pub fn number(&mut self, code: &mut Stmt) {
        let LastIds { statement, expression } = &mut self.last_ids;
        edit_stmt(code, &mut |stmt| {
            if stmt.id == StmtId::NEW {
                *statement += 1;
                stmt.id = StmtId(*statement);
            }
        });
        edit_exprs(code, &mut |expr| {
            if expr.id == ExprId::NEW {
                *expression += 1;
                expr.id = ExprId(*expression);
            }
        });
    }

    /// The body of a function that has one.
    pub fn body(&self, function: FuncId) -> Option<&Stmt> {
        Some(&self[function].definition.as_ref().ok()?.body)
    }

    /// Puts `new` in the place of a statement of `function`, and gives the ID that it has there.
    pub fn replace(&mut self, function: FuncId, old: StmtId, mut new: Stmt) -> StmtId {
        self.number(&mut new);
        let (id, mut new, at) = (new.id, Some(new), function.0 as usize);
        for definition in self.functions[at].definition.iter_mut() {
            edit_stmt(&mut definition.body, &mut |stmt| {
                if let Some(new) = new.take_if(|_| stmt.id == old) {
                    *stmt = new;
                }
            });
        }
        assert!(new.is_none(), "the statement is not in that function");
        self.escapes[at] = Escapes::of(self, &self[function]);
        id
    }
}
