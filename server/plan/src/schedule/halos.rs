//! For a GPU: a group has a box of a stencil's iterations. It fetches their elements into shared memory, with a
//! halo of the neighbours' around them, and applies the rule for the border once for each.

use itertools::Itertools;
use kernlift_analysis::{Cond, Location, Poly};

use super::body::Body;
use super::neighbours::{Channel, Neighbour};
use super::runs::{MOST_KEPT_BYTES, ROWS};
use super::subscripts::Sum;
use super::unused::Unused;
use crate::cost::{Stencil, USUAL_GROUP};

/// The iterations of a group along x, y and z, for each number of levels.
const BOXES: [&[[u64; 3]]; 3] = [
    &[[256, 1, 1]],
    &[[32, 32, 1], [128, 8, 1], [32, 8, 1]],
    &[[32, 8, 4], [32, 32, 1], [32, 4, 4], [16, 4, 4]],
];
/// The widths for which a tile may have room, where that of its halo is only known at run time.
const ROOMS: [u64; 10] = [1024, 256, 64, 32, 24, 16, 12, 8, 6, 4];
/// The bytes of a group's tiles, and of those with such room, which is seldom all used.
const MOST_BYTES: u64 = 24576;
const ROOMY_BYTES: u64 = 16384;
/// With more than this for each thread, a whole group might not fit a driver's stack.
const MOST_PRIVATE_BYTES: u64 = 4096;
/// Neighbours that lie further apart than this get tiles of their own.
const WIDEST_GAP: i128 = 8;
/// The most reads of one loop that are looked at.
const MOST_READS: usize = 256;

pub struct Halos<'p> {
    /// The iterations of a group along each axis.
    pub sides: [u64; 3],
    /// The consecutive iterations along y that a thread takes, and whose common neighbours stay in its registers.
    pub run: u64,
    pub tiles: Vec<Halo<'p>>,
    /// The width of a halo that is only known at run time may be up to this.
    pub room: u64,
    /// When the tiles hold all the neighbours. Otherwise the body runs as it is written.
    pub when: Cond,
    pub unused: Unused,
}

pub struct Halo<'p> {
    /// The array and the member. `source` takes the place of its offset.
    pub location: Location,
    /// The subscript of the element that belongs to an iteration, also to one outside the loop.
    pub source: Sum,
    /// The least and the greatest shift along each axis.
    pub ranges: Vec<[Poly; 2]>,
    pub reads: Vec<Neighbour<'p>>,
}

/// A box, the positions of its tiles, and the time that they save in each iteration.
struct Choice {
    sides: [u64; 3],
    chosen: Vec<usize>,
    room: u64,
    gain: f64,
}

impl Halo<'_> {
    /// By how much the tile is longer than the box along an axis.
    pub fn width(&self, axis: usize) -> Poly {
        &self.ranges[axis][1] - &self.ranges[axis][0]
    }

    /// That of all its reads.
    pub fn channel(&self) -> Option<Channel> {
        self.reads[0].channel
    }

    /// The tile's lengths along the axes, and then the number of its channels if it has any.
    pub fn lengths(&self, sides: [u64; 3], room: u64) -> Vec<u64> {
        let width =
            |axis| self.width(axis).constant().map_or(room, |width| width.clamp(0, 1 << 16) as u64);
        let lengths = (0..self.ranges.len()).map(|axis| sides[axis] + width(axis));
        lengths.chain(self.channel().map(|channel| channel.count)).collect()
    }

    /// That its inner loops have iterations, without which the ranges mean nothing.
    fn presumes(&self) -> Cond {
        let counters = self.reads.iter().flat_map(|read| &read.counters);
        Cond::all(counters.map(|counter| Cond::at_least(&counter.range[1], &counter.range[0])))
    }

    fn has_open_width(&self) -> bool {
        (0..self.ranges.len()).any(|axis| self.width(axis).constant().is_none())
    }

    fn stencil(&self, sides: [u64; 3]) -> Stencil {
        let steps = |read: &Neighbour| {
            read.counters.iter().map(|counter| &counter.range[1] - &counter.range[0] + 1).collect()
        };
        Stencil {
            reads: self.reads.iter().unique_by(|read| &read.shifts).map(steps).collect(),
            rules: self.source.terms.len(),
            channels: self.channel().map_or(1, |channel| channel.count),
            axes: (0..self.ranges.len()).map(|axis| (sides[axis], self.width(axis))).collect(),
        }
    }
}

impl<'p> Body<'_, 'p> {
    pub(super) fn halos(&self) -> Option<Halos<'p>> {
        let plan = self.plan;
        if plan.has_partials()
            || plan.private_size() > MOST_PRIVATE_BYTES
            || !plan.in_place.is_empty()
            || plan.levels.iter().any(|level| level.is_ragged)
        {
            return None;
        }
        let found = self.neighbourhoods();
        let boxes = BOXES[plan.levels.len() - 1].iter().filter(|sides| plan.fills_boxes(**sides));
        let choices = boxes.map(|&sides| self.fitting(&found, sides));
        let Choice { sides, chosen, room, .. } =
            choices.min_by(|a, b| b.gain.total_cmp(&a.gain))?;
        let tiles = found.into_iter().enumerate().filter(|(at, _)| chosen.contains(at));
        let tiles = tiles.map(|(_, tile)| tile).collect_vec();
        let widths =
            tiles.iter().flat_map(|tile| (0..plan.levels.len()).map(|axis| tile.width(axis)));
        let fits = widths
            .filter(|width| width.constant().is_none())
            .map(|width| Cond::at_least(i128::from(room), width));
        let when = Cond::all(tiles.iter().map(Halo::presumes).chain(fits));
        let reads = tiles.iter().flat_map(|tile| &tile.reads);
        let counters =
            reads.clone().flat_map(|read| &read.counters).map(|counter| counter.slot).collect();
        let unused = self.unused_without(&reads.map(|read| read.place).collect_vec(), counters);
        let kept = tiles.iter().map(|tile| {
            let widths = tile.lengths([1, 0, 1], room).into_iter().product::<u64>();
            widths * plan.size_of(&tile.reads[0].place.ty)
        });
        let keeps = plan.levels.len() > 1
            && when == Cond::TRUE
            && (1..=MOST_KEPT_BYTES).contains(&kept.sum());
        let run = if keeps { ROWS.min(sides.iter().product::<u64>() / USUAL_GROUP) } else { 1 };
        (!tiles.is_empty()).then_some(Halos { sides, run, tiles, room, when, unused })
    }

    /// The tiles that pay with a box, as far as they fit shared memory.
    fn fitting(&self, tiles: &[Halo], sides: [u64; 3]) -> Choice {
        let gain = |&at: &usize| self.plan.halo_gain(&tiles[at].stencil(sides));
        let room_for = |chosen: &[usize]| {
            let is_roomy = chosen.iter().any(|&at| tiles[at].has_open_width());
            ROOMS.into_iter().find(|&room| {
                let bytes = chosen.iter().map(|&at| {
                    let size = self.plan.size_of(&tiles[at].reads[0].place.ty);
                    tiles[at].lengths(sides, room).into_iter().product::<u64>() * size
                });
                bytes.sum::<u64>() <= if is_roomy { ROOMY_BYTES } else { MOST_BYTES }
            })
        };
        let (mut chosen, mut room) = (Vec::new(), 0);
        for at in (0..tiles.len()).filter(|at| gain(at) > 0.0) {
            if let Some(found) = room_for(&[&chosen[..], &[at]].concat()) {
                chosen.push(at);
                room = found;
            }
        }
        Choice { sides, gain: chosen.iter().map(gain).sum(), chosen, room }
    }

    /// The reads of neighbours, gathered by the tiles that they could share.
    fn neighbourhoods(&self) -> Vec<Halo<'p>> {
        let (mut tiles, axes) = (Vec::<Halo>::new(), self.plan.levels.len());
        let reads = self.trace.accesses.iter().filter(|access| self.is_fetchable(access));
        for access in reads.take(MOST_READS) {
            let has_index = access.location.parts.iter().any(|part| part.index.is_some());
            let Some((read, source)) = self.neighbour(access).filter(|_| !has_index) else {
                continue;
            };
            let location = Location { offset: Poly::default(), ..access.location.clone() };
            let ranges = (0..axes).map(|axis| read.range(axis)).collect();
            let new = Halo { location, source, ranges, reads: vec![read] };
            match tiles.iter().enumerate().find_map(|(at, old)| Some((at, self.joined(old, &new)?)))
            {
                Some((at, ranges)) => {
                    tiles[at].ranges = ranges;
                    tiles[at].reads.extend(new.reads);
                }
                None => tiles.push(new),
            }
        }
        // A width that grows with the loop is no halo's, and a third level without one may be a pixel's few channels.
        let grows = |width: Poly| {
            let mut levels = self.plan.levels.iter();
            width.degree() > 0 && levels.any(|level| (&level.threads - &width).degree() == 0)
        };
        tiles.retain(|tile| {
            !(0..axes).any(|axis| grows(tile.width(axis))) && (axes < 3 || !tile.width(0).is_zero())
        });
        tiles
    }

    /// The ranges of one tile for both, if they are of the same elements and lie close together.
    fn joined(&self, old: &Halo, new: &Halo) -> Option<Vec<[Poly; 2]>> {
        let is_alike = old.location == new.location
            && old.source == new.source
            && old.channel() == new.channel()
            && old.reads[0].place.ty.same_as(&new.reads[0].place.ty);
        let (atoms, given) =
            (&self.trace.atoms, is_alike.then(|| old.presumes().and(new.presumes()))?);
        let ranges = old.ranges.iter().zip(&new.ranges).enumerate().map(|(axis, (a, b))| {
            let (low, high) =
                (atoms.ordered(&given, &a[0], &b[0])?.0, atoms.ordered(&given, &a[1], &b[1])?.1);
            let is_close =
                Cond::at_least(old.width(axis) + new.width(axis) + WIDEST_GAP, &high - &low);
            atoms.implies(&given, &is_close).then_some([low, high])
        });
        ranges.collect()
    }
}
