//! Interchange and fusion: a loop that stands at the bottom of a nest, perhaps several times, is
//! moved to its top.
//!
//! Each value of its counter then runs what it ran before, in the same order. So the nest is the
//! same as before if no two values depend on each other, and if no scalar leads from one of the old
//! loops into another. What only sets variables between the loops is repeated for each value, which
//! must not see what another has set.

use kernlift_analysis::syntax::{changed_in, continues, early_exit, statements};
use kernlift_ir::{ExprKind, Program, Stmt, StmtId, StmtKind, edit_exprs};

use crate::nest::{Header, only_sets, sequence, with_body};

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
    /// Whether a statement only sets variables, and names none like the moved counter.
    fn may_repeat(&self, stmt: &Stmt) -> bool {
        let (program, mut named) = (self.program, changed_in(stmt));
        stmt.walk_exprs(&mut |node| named.extend(node.var()));
        only_sets(program, stmt)
            && named.iter().all(|&var| program[var].name != program[self.moved.counter].name)
    }

    /// `None` if anything else in `stmt` lies outside those loops.
    fn without(&mut self, stmt: &'s Stmt) -> Option<Vec<Stmt>> {
        if self.may_repeat(stmt) {
            return Some(vec![stmt.clone()]);
        }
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
        let parts = statements(&body);
        let has_scope = parts.iter().any(|part| matches!(part.kind, StmtKind::Declare(_)));
        Some(if has_scope { vec![body] } else { parts.into_iter().cloned().collect() })
    }

    fn contents(&mut self, body: &'s Stmt) -> Option<Stmt> {
        let parts: Vec<_> =
            statements(body).into_iter().map(|part| self.without(part)).collect::<Option<_>>()?;
        Some(sequence(body, parts.concat()))
    }
}

/// The first loop in `body`, the first in that, and so on.
fn leading_loops(body: &Stmt) -> impl Iterator<Item = &Stmt> {
    let first = |body| statements(body).into_iter().find(|stmt| stmt.as_loop().is_some());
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
fn interchanges(program: &Program, nest: &Stmt) -> impl Iterator<Item = Interchange> {
    let inner = nest.as_loop().into_iter().flat_map(|code| leading_loops(&code.body));
    inner.filter_map(|moved| hoisted(program, nest, moved))
}

/// The ways to put another loop at a `depth` of `nest`. Each loop above it ends the body of the one
/// before, and stays where it is.
pub fn interchanges_at<'s>(
    program: &'s Program,
    nest: &'s Stmt,
    depth: usize,
) -> Box<dyn Iterator<Item = Interchange> + 's> {
    let Some(code) = nest.as_loop().filter(|_| depth > 0) else {
        return Box::new(interchanges(program, nest));
    };
    let mut parts = statements(&code.body);
    if depth == 1 {
        let loops = parts.iter().filter(|part| part.as_loop().is_some()).count();
        let is_there = loops == 1 && parts.last().is_some_and(|last| last.as_loop().is_some());
        return Box::new(leading_loops(&code.body).skip(is_there.into()).filter_map(
            move |moved| {
                let inner = hoisted(program, &code.body, moved)?;
                Some(Interchange { nest: with_body(nest, code, inner.nest), ..inner })
            },
        ));
    }
    let inner =
        parts.pop().into_iter().flat_map(move |last| interchanges_at(program, last, depth - 1));
    Box::new(inner.map(move |inner| {
        let body = parts.iter().copied().cloned().chain([inner.nest]).collect();
        Interchange { nest: with_body(nest, code, sequence(&code.body, body)), ..inner }
    }))
}
