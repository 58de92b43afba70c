//! The statements of the text form.

use super::{Fragment, Template, Token};
use crate::{Expr, For, Mapping, Parallel, Stmt};

impl Template {
    /// Up to a closing brace, or to the end.
    pub(super) fn statements(&mut self) -> Vec<Stmt> {
        let mut all = Vec::new();
        while !matches!(self.peek(0), Token::Sign("}") | Token::End) {
            all.extend(self.statement());
        }
        all
    }

    pub(super) fn body(&mut self) -> Vec<Stmt> {
        if !self.accept("{") {
            return self.statement();
        }
        let body = self.statements();
        self.expect("}");
        body
    }

    fn test(&mut self) -> Expr {
        self.expect("(");
        let test = self.expr();
        self.expect(")");
        test
    }

    /// An expression, if there is one before the `end`.
    fn until(&mut self, end: &str) -> Option<Expr> {
        let expr = (self.spelling(0) != end).then(|| self.expr());
        self.expect(end);
        expr
    }

    fn simple_statement(&mut self) -> Vec<Stmt> {
        match self.begins_declaration() {
            true => self.declaration().into_iter().map(Stmt::Declare).collect(),
            false => self.until(";").into_iter().map(Stmt::Expr).collect(),
        }
    }

    fn parallel(&mut self) -> Parallel {
        self.expect("(");
        let index = self.parameter();
        self.expect("<");
        let count = self.assignment();
        self.expect(",");
        let Token::Number(axis) = self.advance() else { self.fail("an axis before that") };
        self.expect(")");
        let mapping = Mapping::Axis(axis.parse().expect("an axis is a small number"));
        Parallel { index, count, mapping, body: self.body() }
    }

    fn statement(&mut self) -> Vec<Stmt> {
        match self.peek(0) {
            Token::Fragment(Fragment::Stmts(_)) | Token::Note(_) => match self.advance() {
                Token::Fragment(Fragment::Stmts(given)) => given,
                Token::Note(text) => vec![Stmt::note(text)],
                _ => unreachable!("it has just been seen"),
            },
            Token::Sign("{") => vec![Stmt::Block(self.body())],
            _ => {
                self.keyword_statement().map_or_else(|| self.simple_statement(), |stmt| vec![stmt])
            }
        }
    }

    fn keyword_statement(&mut self) -> Option<Stmt> {
        let keywords = ["if", "for", "while", "do", "@each", "return", "goto", "break", "continue"];
        let stmt = match keywords.into_iter().find(|keyword| self.accept(keyword))? {
            "if" => {
                let (test, yes) = (self.test(), self.body());
                let no = if self.accept("else") { self.body() } else { Vec::new() };
                return Some(Stmt::If { test, yes, no });
            }
            "for" => {
                self.expect("(");
                let (start, test, step) =
                    (self.simple_statement(), self.until(";"), self.until(")"));
                return Some(Stmt::For(For { start, test, step, body: self.body() }));
            }
            "while" => return Some(Stmt::While(self.test(), self.body())),
            "@each" => return Some(Stmt::Parallel(self.parallel())),
            "return" => return Some(Stmt::Return(self.until(";"))),
            "do" => {
                let body = self.body();
                self.expect("while");
                Stmt::DoWhile(body, self.test())
            }
            "goto" => Stmt::Goto(self.word()),
            "break" => Stmt::Break,
            _ => Stmt::Continue,
        };
        self.expect(";");
        Some(stmt)
    }
}
