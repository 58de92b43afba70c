//! Threads of a checked kernel that work on values which the loop never has.
//!
//! A thread that has missed an element knows so. One that reads what an earlier iteration would have
//! replaced, through an array whose range is still open, does not. The launcher finds that overlap
//! once the ranges are complete, and until then the thread must do no harm.

use kernlift_analysis::{AtomKind, Cond, InnerSubscript, Poly};
use kernlift_ir::{Expr, ExprKind, RecordId, Refusal};

use crate::Plan;
use crate::schedule::may_divide_by_zero;

/// The subscripts on the way to `place` from a variable, or from a `member`. `None` if a pointer lies on that way.
pub(crate) fn items(place: &Expr, member: Option<(RecordId, usize)>) -> Option<Vec<&Expr>> {
    match &place.kind {
        ExprKind::Var(_) => member.is_none().then(Vec::new),
        ExprKind::Member(base, field)
            if member.is_some() && member == base.ty.record().zip(Some(*field)) =>
        {
            Some(Vec::new())
        }
        ExprKind::Member(base, _) => items(base, member),
        ExprKind::Index(pointer, _) => match &pointer.kind {
            ExprKind::Decay(array) => Some([items(array, member)?, vec![place]].concat()),
            _ => None,
        },
        _ => None,
    }
}

impl<'p> Plan<'p> {
    /// A store whose range only the kernel finds.
    fn open_store(&self) -> Option<usize> {
        self.checked.iter().copied().find(|&at| {
            let access = &self.trace.accesses[at];
            access.writes && self.buffers[&access.location.object].is_dynamic
        })
    }

    /// Whether a thread may work on a value that is out of date, without having missed anything.
    pub fn may_be_misled(&self) -> bool {
        self.open_store().is_some()
    }

    /// Those of the trace, and the same for the arrays from outside of which each thread has its own.
    pub(crate) fn inner_subscripts(&self) -> Vec<InnerSubscript<'p>> {
        let trace = &self.trace;
        let accesses = self.private_arrays.iter().flat_map(|&object| trace.accesses_of(object));
        let open = accesses.filter(|(_, access)| {
            !access.location.offset.atoms().into_iter().all(|atom| trace.atoms.is_regular(atom))
        });
        let privatised = open.map(|(_, access)| InnerSubscript {
            frame: access.frame,
            place: access.expr,
            index: access.location.offset.clone(),
            member: None,
            length: trace.declared_length(access.location.object),
            path: access.path.clone(),
        });
        trace.inner_subscripts.iter().cloned().chain(privatised).collect()
    }

    /// Whether a subscript stays within its array only for the right data.
    pub(crate) fn may_leave(&self, subscript: &InnerSubscript) -> bool {
        let context = self.trace.given.clone().and(subscript.path.clone());
        !subscript.length.is_some_and(|length| {
            let inside = Cond::between(0, &subscript.index, Poly::from(i128::from(length) - 1));
            self.trace.atoms.implies(&context, &inside)
        })
    }

    pub(crate) fn confine_strays(&mut self) -> Result<(), Refusal> {
        for frame in self.trace.frame_ids().filter(|_| !self.checked.is_empty()) {
            self.trace.code(frame).walk_exprs(&mut |node| {
                if may_divide_by_zero(node) {
                    self.speculation.include(frame, node);
                }
            });
        }
        let Some(store) = self.open_store().filter(|_| self.trace.program.language.has_addresses())
        else {
            return Ok(());
        };
        for subscript in self.inner_subscripts() {
            let InnerSubscript { frame, place, ref index, member, .. } = subscript;
            let site = self.trace.site(frame, place);
            let is_checked =
                site.is_some_and(|site| site.accesses.iter().any(|at| self.checked.contains(at)));
            if is_checked || !self.may_leave(&subscript) {
                continue;
            }
            let items = items(place, member).unwrap_or_default();
            items.iter().for_each(|item| self.speculation.include(frame, item));
            let is_confined =
                items.iter().any(|item| self.speculative_length(frame, item).is_some());
            let atoms = &self.trace.atoms;
            let mut sources = atoms.closure(index.atoms(), |_| true).into_iter();
            let may_be_stale =
                |atom| matches!(atoms[atom].kind, AtomKind::Load(_) | AtomKind::Unknown);
            if !is_confined && sources.any(may_be_stale) {
                let text = self.trace.program.excerpt(place.span);
                let why = format!(
                    "only the kernel finds it, and until then it may overlap what decides {text}"
                );
                return Err(self.needs_extent(store, &why));
            }
        }
        Ok(())
    }
}
