//! The elements of an object that the loop touches.

use itertools::Itertools;
use kernlift_ir::Expr;

use crate::model::{Access, Location, ObjectId, Trace};
use crate::symbolic::{Cond, Piece, Poly};

/// The launcher's variables for a position in a table of row pointers, in one of those rows, and so on.
pub const ROWS: [&str; 3] = ["row", "inner_row", "innermost_row"];
/// The launcher's variables for the first and the last iteration that it has yet to inspect.
pub const FROM: &str = "from";
pub const TO: &str = "to";

/// More pieces than this are left to the launcher's inspection, which is easier to read.
pub(crate) const MOST_PIECES: usize = 8;

/// A launcher goes through a constant table of up to this many values, if none is larger either.
const LONGEST_TABLE: u64 = 128;

/// Paths with more tests among them are not searched for a proof that one is always taken.
const MOST_TESTS: usize = 500;

#[derive(Clone, Debug, Default)]
pub struct Range {
    /// The ends of these are surely touched. For rows, they speak of the row at [`ROWS`].
    pub pieces: Vec<Piece>,
    /// The accesses that may, depending on data, reach beyond the pieces.
    pub uncertain: Vec<usize>,
}

/// The condition under which `access`, or one of `peers` at the same element, surely happens, where
/// that does not depend on data.
pub(crate) fn certain_path<'a, 'p: 'a>(
    trace: &Trace,
    access: &Access,
    peers: impl Iterator<Item = &'a Access<'p>>,
) -> Option<Cond> {
    let regular = access.path.relaxed(|atom| trace.atoms.is_regular(atom));
    let is_alike = |peer: &&Access| {
        peer.location.element() == access.location.element()
            && (!access.writes || peer.location.parts == access.location.parts)
    };
    let is_one_taken = || {
        let paths = peers.filter(is_alike).map(|peer| &peer.path).collect_vec();
        let given = trace.given.clone().and(regular.clone());
        paths.iter().map(|path| path.conjuncts().len()).sum::<usize>() <= MOST_TESTS
            && trace.atoms.implies(&given, &Cond::any(paths.into_iter().cloned()))
    };
    (regular == access.path || is_one_taken()).then_some(regular)
}

impl Trace<'_> {
    /// The extremes of a short constant table of integers, such as the offsets of a cell's neighbours.
    pub(crate) fn limit_table(&mut self, location: &Location) -> Option<(i128, i128)> {
        let (object, is_varying) = (location.object, !self.atoms.on_host(&location.offset));
        let length =
            self.declared_length(object).filter(|&length| is_varying && length <= LONGEST_TABLE)?;
        let path = &self[self[object].input()?].path;
        let is_plain =
            path.steps.is_empty() && location.parts.is_empty() && !self.program.language.throws();
        let given = self.program[path.root].constant.as_ref().filter(|_| is_plain)?.values();
        let mut values = given.into_iter().map(Expr::constant).collect::<Option<Vec<_>>>()?;
        values.extend(((values.len() as u64) < length).then_some(0));
        let limits = values.into_iter().minmax().into_option()?;
        (limits.0.abs().max(limits.1.abs()) <= LONGEST_TABLE.into()).then_some(())?;
        self.limited_tables.insert(object, limits);
        Some(limits)
    }

    /// The condition that an access happens, and for rows that it is in the row at [`ROWS`].
    fn in_row(&mut self, access: usize, path: Cond) -> Option<Cond> {
        let rows = &self.accesses[access].location.rows;
        let places = rows.iter().zip(ROWS);
        let is_there = places.map(|(row, name)| Cond::equal(row.clone(), self.atoms.named(name)));
        (rows.len() <= ROWS.len()).then(|| is_there.fold(path, Cond::and))
    }

    fn pieces(
        &mut self,
        given: &Cond,
        access: usize,
        (offset, path): (Poly, Cond),
        must_be_exact: bool,
    ) -> Option<Vec<Piece>> {
        let path = self.in_row(access, path)?;
        let location = &self.accesses[access].location;
        let hull = self.atoms.hull(given, &path, &offset)?;
        if (must_be_exact && !hull.exact) || hull.pieces.len() > MOST_PIECES {
            return None;
        }
        let purpose = format!("{} is walked in the expected direction", self[location.object].name);
        self.require(&Cond::all(hull.assumes), &purpose);
        Some(hull.pieces)
    }

    pub fn range(&mut self, object: ObjectId) -> Range {
        let accesses = self.accesses_of(object).map(|(at, _)| at).collect_vec();
        let key = |trace: &Trace, at: usize| {
            let access = &trace.accesses[at];
            (access.location.element().into_iter().cloned().collect_vec(), access.path.clone())
        };
        let groups = accesses.iter().map(|&at| (key(self, at), at)).into_group_map();
        let (mut range, mut open) = (Range::default(), Vec::new());
        for group in groups.into_values().sorted() {
            let peers = accesses.iter().map(|&at| &self.accesses[at]);
            let certain = certain_path(
                self,
                &Access { writes: false, ..self.accesses[group[0]].clone() },
                peers,
            );
            let offset = self.accesses[group[0]].location.offset.clone();
            match certain
                .and_then(|path| self.pieces(&self.given.clone(), group[0], (offset, path), true))
            {
                Some(pieces) => range.pieces.extend(pieces),
                None => open.push(group),
            }
        }
        range.pieces = self.atoms.merged(&self.given, range.pieces);
        for group in open {
            let (offset, path) = (
                self.accesses[group[0]].location.offset.clone(),
                self.accesses[group[0]].path.clone(),
            );
            let above = Cond::any(
                range
                    .pieces
                    .iter()
                    .map(|piece| piece.when.clone().and(Cond::at_least(&offset, &piece.low))),
            );
            let below = Cond::any(
                range
                    .pieces
                    .iter()
                    .map(|piece| piece.when.clone().and(Cond::at_least(&piece.high, &offset))),
            );
            let is_inside = self.in_row(group[0], path).is_some_and(|path| {
                self.atoms.implies(&path.and(self.given.clone()), &above.and(below))
            });
            if !is_inside {
                range.uncertain.extend(group);
            }
        }
        range
    }

    /// Bounds on one access, by the first way that gives any.
    fn loose_pieces(&mut self, given: &Cond, at: usize) -> Option<Vec<Piece>> {
        let Access { location, path, .. } = self.accesses[at].clone();
        let is_regular =
            |poly: &Poly| poly.atoms().into_iter().all(|atom| self.atoms.is_regular(atom));
        location.rows.iter().all(is_regular).then_some(())?;
        // The cases of a remainder that data decide are many, and seldom tighter.
        let as_written =
            is_regular(&location.offset).then(|| (location.offset.clone(), path.clone()));
        let (loose, limits) = self.atoms.without_remainders(&location.offset);
        let path = limits.and(path);
        let is_hard = self.atoms.shortfalls() > 0;
        let mut tries = as_written.into_iter().chain([(loose.clone(), path.clone())]).dedup();
        let mut closely =
            |trace: &mut Self| tries.find_map(|access| trace.pieces(given, at, access, false));
        let by_rows = |trace: &mut Self| {
            let rows = trace.atoms.in_whole_rows(given, &path, &loose)?;
            trace.pieces(given, at, rows, false)
        };
        let found = match is_hard {
            true => by_rows(self).or_else(|| closely(self)),
            false => closely(self).or_else(|| by_rows(self)),
        };
        found.or_else(|| {
            Some(vec![self.atoms.by_types(&loose).filter(|_| location.rows.is_empty())?])
        })
    }

    /// What `accesses` may touch whatever the data, also in rows, if that takes no further check.
    pub fn possible(&mut self, accesses: &[usize]) -> Option<Vec<Piece>> {
        let (before, given) = (self.checkpoint(), self.given.clone());
        self.atoms.renew_effort();
        let each = accesses.iter().map(|&at| self.loose_pieces(&given, at));
        let pieces = each.collect::<Option<Vec<_>>>().filter(|_| !self.has_checks_since(&before));
        self.roll_back(&before);
        Some(self.atoms.merged(&given, pieces?.concat())).filter(|all| all.len() <= MOST_PIECES)
    }

    /// Bounds on what `accesses` may touch, whatever the data: in all iterations, or with
    /// `remaining` in those from [`FROM`] to [`TO`].
    pub fn bounds(&mut self, accesses: &[usize], remaining: bool) -> Option<Vec<Piece>> {
        self.bounds_within(accesses, remaining.then(|| self.loops.len() - 1), Poly::clone)
    }

    /// The same for a `value` of their offsets, and the iterations of any one of the `loops`.
    pub fn bounds_within(
        &mut self,
        accesses: &[usize],
        cut: Option<usize>,
        value: impl Fn(&Poly) -> Poly,
    ) -> Option<Vec<Piece>> {
        let (mut given, mut window) = (self.given.clone(), Cond::TRUE);
        if let Some(cut) = cut {
            let (from, to) = (self.atoms.named(FROM), self.atoms.named(TO));
            let outer = &self.loops[cut];
            window = Cond::between(&from, &outer.iteration.into(), &to);
            given = Cond::all([
                given,
                Cond::between(0, &from, &to),
                Cond::below(&to, outer.count.as_ref()?),
            ]);
        }
        let mut pieces = Vec::new();
        for &at in accesses {
            let access = &self.accesses[at];
            let path =
                access.location.rows.is_empty().then(|| access.path.clone().and(window.clone()))?;
            pieces.extend(self.pieces(
                &given,
                at,
                (value(&access.location.offset), path),
                false,
            )?);
        }
        Some(self.atoms.merged(&given, pieces)).filter(|pieces| pieces.len() <= MOST_PIECES)
    }
}
