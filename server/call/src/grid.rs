//! A traced launch: how many threads the kernel's own guards call for.

use itertools::Itertools;
use kernlift_analysis::{
    Access, AtomId, AtomKind, Cond, FrameId, ObjectId, Poly, Surroundings, Trace, trace,
};
use kernlift_ir::{Program, Storage};

use crate::signature::{Parameter, Passing};
use crate::view::PROBE;

#[derive(Clone)]
pub struct Axis {
    /// The position of its loop in the trace.
    pub position: usize,
    pub id: AtomId,
    pub block: Poly,
    pub groups: Poly,
    pub threads: Option<Poly>,
}

pub struct Launch<'p> {
    pub trace: Trace<'p>,
    pub parameters: &'p [Parameter],
    pub axes: Vec<Axis>,
}

impl<'p> Launch<'p> {
    /// Traces a program from [`crate::view::of_launch`].
    pub fn of(program: &'p Program, parameters: &'p [Parameter]) -> Result<Launch<'p>, String> {
        let entry = program[program.entry].definition.as_ref().map_err(ToString::to_string)?;
        let outermost = entry.body.children().first().copied().filter(|s| s.as_loop().is_some());
        let outermost = outermost.ok_or("it cannot be read as C")?;
        let mut trace = trace(program, outermost, &Surroundings::of(program, outermost))
            .map_err(|refusal| refusal.reason_in_callee().replace("the loop", "the kernel"))?;

        let mut probes = Vec::new();
        for access in trace.accesses.iter_mut().filter(|access| access.frame == FrameId::ROOT) {
            let object = &trace.objects[access.location.object.0];
            if object.name == PROBE {
                probes.push(access.location.offset.clone());
            }
            access.path = Cond::FALSE;
        }
        let loops =
            trace.loops.iter().positions(|traced| traced.frame == FrameId::ROOT).collect_vec();
        let axes = loops.iter().zip(probes.chunks(probes.len() / loops.len()));
        let axes = axes.map(|(&position, probes)| Axis {
            position,
            id: trace.loops[position].iteration,
            block: probes[0].clone(),
            groups: probes[1].clone(),
            threads: probes.get(2).cloned(),
        });
        let axes = axes.collect_vec();
        // The runtime launches nothing else.
        let sizes = axes.iter().flat_map(|axis| [&axis.block, &axis.groups]);
        trace.given = trace.given.and(Cond::all(sizes.map(|size| Cond::at_least(size, 1))));
        Ok(Launch { trace, parameters, axes })
    }

    /// The objects that lie behind a parameter.
    pub fn objects_of(&self, parameter: &Parameter) -> Vec<ObjectId> {
        let trace = &self.trace;
        let is_behind = |object: &ObjectId| {
            trace[*object].input().is_some_and(|input| {
                let root = &trace.program[trace[input].path.root];
                let is_dynamic = parameter.words.iter().any(|word| word == "__shared__");
                root.name == parameter.name && (root.storage == Storage::Static) == is_dynamic
            })
        };
        trace.object_ids().filter(is_behind).collect()
    }

    /// The accesses to the arrays that the host passes.
    fn accesses(&self) -> Vec<&Access<'p>> {
        let arrays = self.parameters.iter().filter(|parameter| parameter.passing == Passing::Array);
        let objects = arrays.flat_map(|array| self.objects_of(array)).collect_vec();
        let real = self.trace.accesses.iter().filter(|access| access.frame != FrameId::ROOT);
        real.filter(|access| objects.contains(&access.location.object)).collect()
    }

    /// Whether an atom is, or is computed from, one that passes the test.
    fn involves(&self, poly: &Poly, test: impl Fn(AtomId) -> bool) -> bool {
        let atoms =
            self.trace.atoms.closure(poly.atoms(), |atom| !matches!(atom.kind, AtomKind::Load(_)));
        atoms.into_iter().any(test)
    }

    /// Whether it matters to an access how the threads are grouped.
    pub fn depends_on_groups(&self) -> bool {
        let is_group = |atom: AtomId| match &self.trace.atoms[atom].kind {
            AtomKind::Floor(id, block) => {
                self.axes.iter().any(|axis| id.atom() == Some(axis.id) && *block == axis.block)
            }
            _ => false,
        };
        self.accesses().iter().any(|access| {
            let mut polys = access.path.polys().into_iter().chain([&access.location.offset]);
            polys.any(|poly| self.involves(poly, is_group))
        })
    }

    /// The numbers that the kernel compares a thread's own with, as in `i < n`.
    pub fn guards(&mut self, axis: &Axis) -> Vec<Poly> {
        let inner = self.trace.loops.iter().filter(|traced| traced.frame != FrameId::ROOT);
        let inner = inner.map(|traced| traced.iteration).collect_vec();
        let parts = self.accesses().into_iter().flat_map(|access| access.path.conjuncts());
        let limits = parts.filter_map(|part| {
            let Cond::NonNegative(poly) = part else { return None };
            let first =
                inner.iter().fold(poly.clone(), |poly, &iteration| poly.with(iteration, &0.into()));
            let (factor, rest) = first.split(axis.id)?;
            let is_own = self.trace.atoms.on_host(&rest) && !self.involves_grid(&rest);
            Some((factor.constant().filter(|&factor| factor < 0 && is_own)?, rest))
        });
        let limits = limits.unique().collect_vec();
        let count =
            |(factor, rest): (i128, Poly)| self.trace.atoms.floor(rest, (-factor).into()) + 1;
        limits.into_iter().map(count).collect()
    }

    fn involves_grid(&self, poly: &Poly) -> bool {
        self.involves(poly, |atom| self.axes.iter().any(|axis| axis.groups.atom() == Some(atom)))
    }

    /// The guard beyond which no thread has anything to do.
    pub fn guard(&mut self, axis: &Axis) -> Option<Poly> {
        let guards = self.guards(axis);
        let accesses = self.accesses();
        let is_guarded = |access: &Access, count: &Poly| {
            let context = self.trace.given.clone().and(access.path.clone());
            self.trace.atoms.implies(&context, &Cond::below(axis.id, count))
                || self.strides_below(access, axis, count)
        };
        let guards_writes = |count: &&Poly| {
            accesses.iter().filter(|access| access.writes).all(|write| is_guarded(write, count))
        };
        // A group's own result, such as its part of a sum, needs no guard.
        let guards_threads = |count: &&Poly| {
            let along = accesses.iter().filter(|access| access.location.offset.mentions(axis.id));
            let mut along = along.peekable();
            along.peek().is_some() && along.all(|access| is_guarded(access, count))
        };
        let for_writes = guards.iter().find(guards_writes);
        for_writes.or(guards.iter().filter(guards_threads).exactly_one().ok()).cloned()
    }

    /// Whether an access lies in a loop from the thread's number up to `count`.
    fn strides_below(&self, access: &Access, axis: &Axis, count: &Poly) -> bool {
        let margin = count - axis.id - 1;
        self.trace.loops_around(access).any(|traced| {
            let stride = &axis.groups * &axis.block * traced.iteration;
            access.path.conjuncts().contains(&Cond::at_least(&margin, stride))
        })
    }

    /// Takes it as known that each axis has just enough groups for its threads.
    pub fn settle(&mut self) {
        for axis in &self.axes {
            let Some(threads) = &axis.threads else { continue };
            let all = &axis.groups * &axis.block;
            let fits = Cond::between(&all - &axis.block + 1, threads, &all);
            let known = Cond::all([self.trace.given.clone(), Cond::at_least(threads, 1), fits]);
            self.trace.given = known;
            // These are the iterations that surely run, which is what a proof of writing needs.
            self.trace.loops[axis.position].count = Some(threads.clone());
        }
        (0..self.trace.loops.len()).for_each(|at| self.shorten(at));
    }

    /// Drops the counter of a loop that strides over the whole grid, and so now runs at most once.
    fn shorten(&mut self, position: usize) {
        let trace = &mut self.trace;
        let (traced, zero) = (trace.loops[position].clone(), Poly::from(0));
        let ends_at_once = |part: &Cond| {
            let Cond::NonNegative(poly) = part else { return false };
            poly.split(traced.iteration).is_some_and(|(factor, rest)| {
                let ends = Cond::below(&factor, 0).and(Cond::below(rest + factor, 0));
                trace.atoms.implies(&trace.given, &ends)
            })
        };
        let inside = trace.accesses[traced.accesses.clone()].iter();
        let mut inside = inside.filter(|access| trace[access.location.object].scalar().is_none());
        if traced.frame == FrameId::ROOT
            || !inside.all(|access| access.path.conjuncts().iter().any(ends_at_once))
        {
            return;
        }
        for access in &mut trace.accesses[traced.accesses] {
            access.path = access.path.with(traced.iteration, &zero);
            access.location.offset = access.location.offset.with(traced.iteration, &zero);
        }
        trace.loops[position].count = Some(1.into());
    }

    /// Whether a subscript depends on the number of groups, as where the grid's width is a row's.
    pub fn depends_on_grid(&self) -> bool {
        self.accesses().iter().any(|access| self.involves_grid(&access.location.offset))
    }
}
