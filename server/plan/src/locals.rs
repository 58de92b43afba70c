//! The memory that each thread has to itself.

use kernlift_analysis::FrameId;
use kernlift_analysis::syntax::{capacity, declared};
use kernlift_ir::{Code, Expr, ExprKind, Refusal, Type, VarId};

use crate::{Plan, Space};

/// CUDA gives a thread 512 KiB, of which the compiler needs some.
const MOST_BYTES: u64 = 500_000;

/// Whether an array is a member, or a row of one.
fn is_in_member(array: &Expr) -> bool {
    match &array.kind {
        ExprKind::Member(..) => true,
        ExprKind::Index(pointer, _) => {
            matches!(&pointer.kind, ExprKind::Decay(rows) if is_in_member(rows))
        }
        _ => false,
    }
}

impl Plan<'_> {
    pub(crate) fn size_of(&self, ty: &Type) -> u64 {
        let size = |ty: &Type| Some(self.trace.program.layout(ty)?.size);
        size(ty).or_else(|| Some(size(ty.array()?.0)? * capacity(ty)?)).unwrap_or(0)
    }

    /// The arrays and structs that a frame declares, with their sizes.
    fn aggregates(&self, frame: FrameId) -> Vec<(VarId, u64)> {
        let (trace, program) = (&self.trace, self.trace.program);
        let mut variables = declared(trace.code(frame));
        variables.retain(|&var| trace.arena_of(frame, var).is_none());
        if frame == FrameId::ROOT {
            let private = self.private_arrays.iter().filter_map(|&object| trace[object].input());
            let outer =
                private.map(|input| (trace[input].path.root, self.size_of(&trace[input].ty)));
            return self.sized(variables).chain(outer).collect();
        }
        let definition = program[trace[frame].function].definition.iter();
        variables.extend(definition.flat_map(|definition| &definition.parameters));
        self.sized(variables).collect()
    }

    fn sized(&self, variables: Vec<VarId>) -> impl Iterator<Item = (VarId, u64)> {
        let typed = variables.into_iter().map(|var| (var, &self.trace.program[var].ty));
        typed
            .filter(|(_, ty)| ty.array().is_some() || ty.record().is_some())
            .map(|(var, ty)| (var, self.size_of(ty)))
    }

    /// The bytes of a thread's arrays and structs, if no two of them share their place.
    pub fn private_size(&self) -> u64 {
        let all = self.trace.frame_ids().flat_map(|frame| self.aggregates(frame));
        all.fold(0, |total, (_, size)| total.saturating_add(size))
    }

    pub(crate) fn check_locals(&self) -> Result<(), Refusal> {
        self.check_private_size()?;
        self.check_allocations()?;
        self.check_speculative_subscripts()
    }

    /// Refuses what `new` has made outside the loop, as the runtime knows only arrays that the guard has passed.
    fn check_allocations(&self) -> Result<(), Refusal> {
        let program = self.trace.program;
        let mut inputs = self.trace.inputs.iter();
        let Some(input) = inputs.find(|input| program.is_allocated(input.path.root)) else {
            return Ok(());
        };
        let name = &program[input.path.root].name;
        let reason = format!("{name} is allocated in the selection, but outside this loop");
        Err(Refusal::new(Code::LocalArray, input.first_use, reason)
            .help(format!("allocate {name} before the selection")))
    }

    fn check_private_size(&self) -> Result<(), Refusal> {
        let trace = &self.trace;
        if self.private_size() <= MOST_BYTES {
            return Ok(());
        }
        for frame in trace.frame_ids() {
            let callers = std::iter::successors(Some(frame), |&inner| Some(trace[inner].caller?.0));
            let alive: Vec<_> = callers.flat_map(|caller| self.aggregates(caller)).collect();
            let total = alive.iter().fold(0u64, |total, (_, size)| total.saturating_add(*size));
            let largest = alive.into_iter().max_by_key(|(_, size)| *size);
            if let Some((var, _)) = largest.filter(|_| total > MOST_BYTES) {
                let var = &trace.program[var];
                let reason = format!(
                    "with {}, each iteration has {total} bytes of local variables, and a device's thread has room for {MOST_BYTES}",
                    var.name
                );
                let help = format!("allocate {} before the loop, as a work area", var.name);
                return Err(Refusal::new(Code::LocalArray, var.span, reason).help(help));
            }
        }
        Ok(())
    }

    /// Whether this is an item of a thread's own array, at a subscript that the loop may never use.
    fn is_speculative_item(&self, frame: FrameId, place: &Expr) -> bool {
        let ExprKind::Index(array, index) = &place.kind else { return false };
        let points_to = self.trace.site(frame, array).into_iter().flat_map(|site| &site.points_to);
        self.speculation.includes(frame, place)
            && index.constant().is_none()
            && self.space(points_to) == Space::Private
    }

    /// For such an item, or one of a member, the length to which its subscript has to be confined.
    pub fn speculative_length(&self, frame: FrameId, place: &Expr) -> Option<u64> {
        let ExprKind::Index(pointer, index) = &place.kind else { return None };
        let ExprKind::Decay(array) = &pointer.kind else { return None };
        let fixed = || array.ty.element_count()?.checked_div(place.ty.element_count()?);
        if self.is_speculative_item(frame, place) {
            return fixed().or(capacity(&array.ty));
        }
        // A last member of one item may stand for more.
        let is_open = self.speculation.includes(frame, place) && index.constant().is_none();
        fixed().filter(|&length| is_open && length > 1 && is_in_member(array))
    }

    fn check_speculative_subscripts(&self) -> Result<(), Refusal> {
        let mut refusal = None;
        for frame in self.trace.frame_ids() {
            self.trace.code(frame).walk_exprs(&mut |place| {
                let ExprKind::Index(_, index) = &place.kind else { return };
                if self.is_speculative_item(frame, place)
                    && self.speculative_length(frame, place).is_none()
                    && self.trace.site(frame, index).is_some_and(|site| site.is_irregular)
                {
                    let reason = format!(
                        "{} may lie outside its local array in iterations where the loop skips it, and threads do not know which those are",
                        self.trace.program.excerpt(place.span)
                    );
                    let found = Refusal::new(Code::LocalArray, place.span, reason)
                        .help("if it may be evaluated in every iteration, do that in a statement of its own");
                    refusal.get_or_insert(self.trace.with_calls(frame, found));
                }
            });
        }
        refusal.map_or(Ok(()), Err)
    }
}
