//! How threads run the body of the innermost level. None of this changes an iteration's operations
//! or their order, and whatever is in doubt stays as the user wrote it.

mod bands;
mod body;
mod fetches;
mod group_copies;
mod halos;
mod lanes;
mod neighbours;
mod quick_inspection;
mod reads;
mod runs;
mod scalar_replacement;
mod stages;
mod subscripts;
mod tiles;
mod unused;

use kernlift_analysis::{Fold, FrameId, ObjectId, Purpose};
use kernlift_ir::BinaryOp;

pub use self::bands::{Bound, RowRead, Walk};
use self::body::Body;
pub(crate) use self::body::may_divide_by_zero;
pub use self::body::start_of;
pub use self::fetches::Fetch;
pub use self::group_copies::GroupCopy;
pub use self::halos::{Halo, Halos};
pub use self::neighbours::Neighbour;
pub use self::quick_inspection::QuickInspection;
pub use self::reads::SharedRead;
pub use self::runs::{RunElement, Runs};
pub use self::scalar_replacement::{Replaced, Step};
pub use self::stages::{Stage, Staged};
pub use self::subscripts::{Sum, Term, Test};
pub use self::tiles::{LARGEST_TILE, TiledLoop, TiledRead, Tiles};
pub use self::unused::Unused;
use crate::Plan;

/// A group has room for its own copies of this many arrays.
const MOST_HISTOGRAMS: usize = 2;

#[derive(Default)]
pub struct Schedule<'p> {
    /// Elements that a thread keeps in variables.
    pub replaced: Vec<Replaced<'p>>,
    /// The body with the loads and stores of those that it writes, if there are any.
    pub steps: Option<Vec<Step<'p>>>,
    /// For a CPU: neighbouring iterations go through inner loops together, as the lanes of vectors.
    pub lanes: Option<Staged<'p>>,
    /// For a GPU: a group's threads go through inner loops together, and share what they read.
    pub tiles: Option<Tiles<'p>>,
    /// For a GPU without those: a group has a box of a stencil's iterations, and shares their neighbours.
    pub halos: Option<Halos<'p>>,
    /// For a GPU without either: each thread has a few consecutive iterations.
    pub runs: Option<Runs<'p>>,
    /// For a GPU without tiles: arrays of which a group reads a copy in shared memory.
    pub group_copies: Vec<GroupCopy>,
    /// Arrays that are only added to, so that a group can add to a copy of its own first.
    pub histograms: Vec<ObjectId>,
}

impl Schedule<'_> {
    /// How many of the body's reads a GPU takes from tiles, or from the registers of a stencil's run.
    pub(crate) fn shared_reads(&self) -> usize {
        let loops = self.tiles.iter().flat_map(|tiles| tiles.loops.values());
        let tiled = loops.map(|tiled| tiled.shared.len() + tiled.rows.len() + tiled.fetched.len());
        let halos = self.halos.iter().flat_map(|halos| &halos.tiles).map(|halo| halo.reads.len());
        let runs = self.runs.iter().filter(|runs| !runs.is_wide).map(|runs| runs.elements.len());
        tiled.chain(halos).chain(runs).sum()
    }
}

impl<'p> Plan<'p> {
    pub fn schedule(&self) -> Schedule<'p> {
        if self.skew.is_some() || self.trace.runs().is_some() {
            return Schedule::default();
        }
        let histograms = self.buffers.keys().copied().filter(|&object| self.is_histogram(object));
        let mut schedule = Schedule {
            histograms: histograms.take(MOST_HISTOGRAMS).collect(),
            ..Schedule::default()
        };
        let Some(body) = Body::of(self) else { return schedule };
        let mut replaced = body.replaced();
        let written = replaced.iter().take_while(|replaced| replaced.is_stored).count();
        schedule.steps = (written > 0).then(|| body.steps(&replaced[..written]));
        if schedule.histograms.is_empty() && body.may_be_staged() {
            schedule.lanes = body.lanes(&replaced);
        }
        let is_strided = self.levels.len() > 1 && !schedule.histograms.is_empty();
        schedule.runs = (!is_strided).then(|| body.thread_runs()).flatten();
        if schedule.histograms.is_empty() {
            // Registers serve a stencil better than shared memory does.
            schedule.halos = schedule.runs.is_none().then(|| body.halos()).flatten();
            schedule.tiles = schedule.halos.is_none().then(|| body.tiles(&replaced)).flatten();
            if schedule.tiles.is_none() {
                schedule.group_copies = self.group_copies(schedule.halos.is_none());
            }
        }
        schedule.runs.take_if(|_| schedule.tiles.is_some());
        if schedule.lanes.is_none() && schedule.tiles.is_none() {
            replaced.truncate(written);
        }
        Schedule { replaced, ..schedule }
    }

    pub(crate) fn is_histogram(&self, object: ObjectId) -> bool {
        let (trace, found) = (&self.trace, &self.trace[object]);
        let is_word = trace.program.layout(&found.element).is_some_and(|layout| layout.size >= 4);
        found.element.is_arithmetic()
            && is_word
            && found.table().is_none()
            && self.checked.is_empty()
            && trace.is_written(object)
            && trace.accesses_of(object).all(|(_, access)| {
                let adds = matches!(access.purpose, Purpose::Accumulator(at)
                    if trace.updates[at].fold == Fold::Operator(BinaryOp::Add) && !trace.updates[at].is_captured);
                let site = trace.site(access.frame, access.expr);
                adds && access.frame == FrameId::ROOT
                    && !self.may_stop(access.frame, access.expr)
                    && !self.precautions.astray.contains(&(access.frame, access.expr.id))
                    && self.sharing.is_atomic(access)
                    && access.expr.ty.same_as(&found.element)
                    && site.is_some_and(|site| {
                        site.accesses.iter().all(|&at| trace.accesses[at].location.object == object)
                    })
            })
    }
}
