//! Rare paths: an assertion, a message or an `exit` under a condition.
//!
//! What is analysed is the loop's common case, a copy in which each such path is one
//! [`Builtin::Rare`]. Whenever one is taken, the original loop runs in place of the kernel. So any
//! code may be cut out, and only speed depends on its being rare.

mod checks;
mod leftovers;
mod prune;
mod quotas;
mod reports;

use kernlift_ir::{Builtin, Expr, ExprKind, Program, Refusal, Span, Stmt, StmtKind};

use crate::device_view::{device_view, needs_view};
use crate::liveness::Surroundings;
use crate::model::{FrameId, LoopId, Trace};
use crate::symbolic::Cond;
use crate::trace::trace;

#[derive(Clone, Debug)]
pub struct RarePath {
    /// That of the call that makes it one.
    pub span: Span,
    /// Whether threads have to look out for it, as no check of the launcher rules it out.
    pub is_flagged: bool,
    /// Holds when it is taken.
    pub(crate) path: Cond,
    pub(crate) innermost: Option<LoopId>,
    /// How many of the trace's accesses precede it.
    pub(crate) position: usize,
}

/// The node that a statement is, if it stands for a rare path.
pub fn rare_node(stmt: &Stmt) -> Option<&Expr> {
    let StmtKind::Expr(node) = &stmt.kind else { return None };
    matches!(node.kind, ExprKind::Builtin(Builtin::Rare { .. }, _)).then_some(node)
}

fn is_fatal(node: &Expr) -> bool {
    matches!(node.kind, ExprKind::Builtin(Builtin::Rare { is_fatal: true, .. }, _))
}

/// An `if` of which one branch is a rare path.
pub struct RareBranch<'p> {
    pub condition: &'p Expr,
    /// The truth of the condition with which it is taken.
    pub when: bool,
    pub node: &'p Expr,
    pub other: Option<&'p Stmt>,
}

impl<'p> RareBranch<'p> {
    pub fn of(stmt: &'p Stmt) -> Option<RareBranch<'p>> {
        let StmtKind::If { condition, yes, no } = &stmt.kind else { return None };
        Some(match rare_node(yes) {
            Some(node) => RareBranch { condition, when: true, node, other: no.as_deref() },
            None => {
                let node = rare_node(no.as_ref()?)?;
                RareBranch { condition, when: false, node, other: Some(yes) }
            }
        })
    }
}

/// Traces a loop as it is written, or else its common case. The `surroundings` are those of the
/// former, as a rare path may read what an earlier launch has left.
pub(crate) fn trace_common_case<'p>(
    program: &'p Program,
    selected: &'p Stmt,
    surroundings: &Surroundings<'p>,
) -> Result<Trace<'p>, Refusal> {
    let derive = || match device_view(program, selected) {
        Some(view) => {
            let seen = view.body(view.entry)?.find(selected.id)?;
            prune::common_case(&view, seen).or(Some(view))
        }
        None => prune::common_case(program, selected),
    };
    trace(program, selected, surroundings).or_else(|first| {
        let (common, original) = (program.variants.of(selected.id, derive), selected);
        let found = common.and_then(|common| common.body(common.entry)?.find(selected.id));
        let Some((common, selected)) = common.zip(found) else { return Err(first) };
        trace(common, selected, surroundings).map_err(|later| {
            let mut places = first.notes.iter().map(|note| note.span).chain([first.span]);
            let is_same = places.any(|span| span == later.span);
            if is_same && !needs_view(program, original) { first } else { later }
        })
    })
}

impl Trace<'_> {
    /// Whether threads have to look out for a rare path.
    pub fn has_flag(&self) -> bool {
        self.is_wary || self.rare_paths.values().any(|path| path.is_flagged)
    }

    pub fn is_flagged(&self, frame: FrameId, node: &Expr) -> bool {
        self.rare_paths.get(&(frame, node.id)).is_some_and(|path| path.is_flagged)
    }

    /// What a thread knows at an access, from the rare paths that it has not taken on its way there.
    pub fn passed_checks(&self, access: usize) -> Cond {
        let innermost = self.accesses[access].innermost;
        let passed = self.rare_paths.values().filter(|path| {
            path.position <= access
                && path.innermost.is_some_and(|around| self.atoms.is_within(innermost, around))
        });
        Cond::all(passed.map(|path| path.path.negated()))
    }
}
