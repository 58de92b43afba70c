//! Interchange and fusion: a loop that stands at the bottom of a nest, perhaps several times, is
//! moved to its top.
//!
//! Each value of its counter then runs what it ran before, in the same order. So the nest is the
//! same as before if no two values depend on each other, and if no scalar leads from one of the old
//! loops into another.

use kernlift_analysis::syntax::{changed_in, continues, early_exit, statements};
use kernlift_ir::{ExprKind, Program, Stmt, StmtId, edit_exprs};

use crate::nest::{Header, sequence, with_body};

pub struct Interchange {
    pub nest: Stmt,
    /// The loops that the moved one stands for.
    pub fused: Vec<StmtId>,
}

/// Takes the loops that count like `moved` out of a nest.
struct Removal<'a, 's> {
    program: &'a Program,
    moved: &'a Header<'s>,
    removed: Vec<StmtId>,
}

impl<'s> Removal<'_, 's> {
    /// `None` if something in `stmt` lies outside those loops.
    fn without(&mut self, stmt: &'s Stmt) -> Option<Vec<Stmt>> {
        let (header, code) = (Header::of(self.program, stmt)?, stmt.as_loop()?);
        let has_jumps = early_exit(&code.body).is_some() || continues(&code.body);
        if has_jumps || changed_in(&code.body).contains(&header.counter) {
            return None;
        }
        if !header.is_like(self.moved, self.program) {
            let is_hidden =
                self.program[header.counter].name == self.program[self.moved.counter].name;
            if is_hidden || header.any(&|node| node.var() == Some(self.moved.counter)) {
                return None;
            }
            let body = self.contents(&code.body)?;
            return Some(vec![with_body(stmt, code, body)]);
        }
        self.removed.push(stmt.id);
        let mut body = code.body.clone();
        edit_exprs(&mut body, &mut |node| {
            if node.var() == Some(header.counter) {
                node.kind = ExprKind::Var(self.moved.counter);
            }
        });
        Some(vec![body])
    }

    fn contents(&mut self, body: &'s Stmt) -> Option<Stmt> {
        let parts: Vec<_> =
            statements(body).into_iter().map(|part| self.without(part)).collect::<Option<_>>()?;
        Some(sequence(body, parts.concat()))
    }
}

/// The loops that `body` begins with, each inside the one before.
fn leading_loops(body: &Stmt) -> impl Iterator<Item = &Stmt> {
    let first = |body| statements(body).first().copied().filter(|stmt| stmt.as_loop().is_some());
    std::iter::successors(first(body), move |stmt| first(&stmt.as_loop()?.body))
}

/// `region` with `moved` around it.
fn hoisted(program: &Program, region: &Stmt, moved: &Stmt) -> Option<Interchange> {
    let header = Header::of(program, moved).filter(|header| header.is_unchanged_by(region))?;
    let mut removal = Removal { program, moved: &header, removed: Vec::new() };
    let body = removal.contents(region)?;
    Some(Interchange { nest: with_body(moved, moved.as_loop()?, body), fused: removal.removed })
}

/// The ways to put an inner loop around `nest`, from the outermost such loop to the innermost.
pub fn interchanges(program: &Program, nest: &Stmt) -> impl Iterator<Item = Interchange> {
    let inner = nest.as_loop().into_iter().flat_map(|code| leading_loops(&code.body));
    inner.filter_map(|moved| hoisted(program, nest, moved))
}

/// The ways to make another loop the whole body of `nest`, whose outermost loop stays where it is.
pub fn interchanges_within(program: &Program, nest: &Stmt) -> impl Iterator<Item = Interchange> {
    nest.as_loop().into_iter().flat_map(move |code| {
        let is_whole_already = usize::from(statements(&code.body).len() == 1);
        leading_loops(&code.body).skip(is_whole_already).filter_map(move |moved| {
            let inner = hoisted(program, &code.body, moved)?;
            Some(Interchange { nest: with_body(nest, code, inner.nest), ..inner })
        })
    })
}
