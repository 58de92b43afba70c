//! What a thread evaluates although the loop may not. A thread does not see what the others have
//! found, so that `ok = ok && w[next[i]]` goes on where the loop has stopped looking.
//!
//! Such a value never counts, as an earlier iteration has settled the result. It only must do no harm.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use kernlift_ir::{Assertion, Expr, ExprId};

use crate::model::{Access, Extent, FrameId, InputId, Purpose, Trace};
use crate::roles::{Role, Scalar};
use crate::symbolic::{Cond, Poly};

#[derive(Clone, Debug, Default)]
pub struct Speculation {
    exprs: HashSet<(FrameId, ExprId)>,
    /// The calls among them, and those that these make.
    frames: BTreeSet<FrameId>,
    /// Whether the loop is sure to touch all that no data have a say in.
    is_reached: bool,
}

impl Speculation {
    pub fn of(trace: &Trace, scalars: &BTreeMap<InputId, Scalar>) -> Speculation {
        let reductions =
            scalars.values().filter(|scalar| matches!(scalar.role, Role::Reduction { .. }));
        let mut found = Speculation::default();
        for (_, access) in reductions.flat_map(|scalar| trace.accesses_of(scalar.object)) {
            if let (Purpose::Accumulator(at), true) = (access.purpose, access.writes) {
                for part in trace.updates[at].speculative_parts() {
                    part.walk(&mut |node| found.add(trace, access.frame, node));
                }
            }
        }
        for code in trace.selected.as_loop().into_iter() {
            for assertion in &code.assertions {
                let &Assertion::Ahead { is_reached } = assertion else { continue };
                code.body.walk_exprs(&mut |node| found.add(trace, FrameId::ROOT, node));
                found.frames.extend((!is_reached).then_some(FrameId::ROOT));
                found.is_reached = is_reached;
            }
        }
        found
    }

    fn add(&mut self, trace: &Trace, frame: FrameId, node: &Expr) {
        self.exprs.insert((frame, node.id));
        if let Some(callee) = trace.site(frame, node).and_then(|site| site.callee)
            && self.frames.insert(callee)
        {
            trace.code(callee).walk_exprs(&mut |inner| self.add(trace, callee, inner));
        }
    }

    /// Adds one operation, without its operands, that a thread may come to with values of no iteration.
    pub fn include(&mut self, frame: FrameId, expr: &Expr) {
        self.exprs.insert((frame, expr.id));
    }

    pub fn includes(&self, frame: FrameId, expr: &Expr) -> bool {
        self.exprs.contains(&(frame, expr.id))
    }

    pub fn includes_call(&self, frame: FrameId) -> bool {
        self.frames.contains(&frame)
    }

    /// Whether the loop itself may never touch the element that a thread reads here.
    pub fn is_unasked(&self, trace: &Trace, access: &Access) -> bool {
        let is_asked = |other: &Access| {
            !self.includes(other.frame, other.expr)
                && other.location.element() == access.location.element()
                && other.path.conjuncts().iter().all(|test| access.path.conjuncts().contains(test))
        };
        self.includes(access.frame, access.expr)
            && (!self.is_reached || trace.depends_on_data(access))
            && !trace.accesses_of(access.location.object).any(|(_, other)| is_asked(other))
    }
}

impl Trace<'_> {
    fn margins(&self, access: usize, extent: &Extent) -> [Poly; 2] {
        let offset = &self.accesses[access].location.offset;
        [offset - &extent.first, &extent.end - offset - 1]
    }

    /// Whether an access stays in an extent whatever the data, and even if the loop never makes it.
    pub fn is_confined(&self, access: usize, extent: &Extent) -> bool {
        let context = self.given.clone().and(self.accesses[access].path.clone());
        let inside = self.margins(access, extent).map(|margin| Cond::at_least(margin, 0));
        self.atoms.implies(&context, &Cond::all(inside))
    }

    /// The same, but that the launcher may be made to check it.
    pub fn confine(&mut self, access: usize, extent: &Extent) -> bool {
        let Access { path, expr, location, .. } = self.accesses[access].clone();
        let purpose = format!(
            "{} lies within {} in every iteration",
            self.program.excerpt(expr.span),
            self[location.object].name
        );
        self.establish(&path, &self.margins(access, extent), true, &purpose)
    }
}
