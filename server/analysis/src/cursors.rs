//! Arrays that a loop goes through with a cursor, as in `out[kept++] = x`.
//!
//! Each move of a cursor passes over a stretch that no other move does. Accesses that keep to the
//! stretch of a move in their own iteration therefore never meet those of another.

use itertools::Itertools;
use kernlift_ir::{Assertion, Expr, Runs, StmtId};

use crate::model::{Access, Advance, Extent, FrameId, ObjectId, Slot, Trace};
use crate::sharing::is_plain;
use crate::symbolic::{AtomId, AtomKind, Cond, Poly};

pub const RUNS_ARE_COUNTED: &str = "the tables have an item for each run";
/// A move over more elements than this is not followed element by element.
const MOST_FILLED: i128 = 16;

/// With a cursor at `v`, an array is at its element `base + stride * v`.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Track {
    cursor: usize,
    stride: Poly,
    base: Poly,
}

/// An access within the stretch of one move.
struct Claim {
    track: Track,
    advance: usize,
    /// From the start of that stretch.
    offset: Poly,
    /// Whether its subscript is computed in 32 bits that may wrap.
    may_wrap: bool,
}

impl<'p> Trace<'p> {
    /// Set if threads take runs of iterations.
    pub fn runs(&self) -> Option<&'p Runs> {
        self.selected.as_loop()?.assertions.iter().find_map(|assertion| match assertion {
            Assertion::Runs(runs) => Some(&**runs),
            _ => None,
        })
    }

    /// The same if a run has more than one.
    pub fn long_runs(&self) -> Option<&'p Runs> {
        self.runs().filter(|runs| runs.length > 1)
    }

    fn target_of(&self, store: StmtId) -> Option<&'p Expr> {
        self.selected.find(store)?.expressions().first()?.target()
    }

    /// What a statement of a run's opening sets.
    pub(crate) fn slot_set_by(&self, store: StmtId) -> Option<Slot> {
        self.site(FrameId::ROOT, self.target_of(store)?)?.slots.first().copied()
    }

    /// Whether an iteration of a long run takes over what the one before has left in a variable.
    pub fn is_handed_on(&self, slot: Slot) -> bool {
        let mut opening = self.long_runs().into_iter().flat_map(|runs| &runs.opening);
        opening.any(|&store| self.slot_set_by(store) == Some(slot))
    }

    /// `poly` as if nothing that is computed from `lead` wrapped. Notes if 32 bits might.
    fn unwrapped(&self, poly: &Poly, lead: AtomId, may_wrap: &mut bool) -> Poly {
        poly.substitute(&mut |atom| match &self.atoms[atom].kind {
            AtomKind::Wrapped(_, ty, inner) if ty.bits >= 32 && atom != lead => {
                let inner = Some(self.unwrapped(inner, lead, may_wrap));
                inner.filter(|it| it.mentions(lead)).inspect(|_| *may_wrap |= ty.bits == 32)
            }
            _ => None,
        })
    }

    /// The atom of a move's start by which a subscript shows how it follows the cursor.
    fn lead_of(&self, start: &Poly) -> Option<AtomId> {
        let stands_alone = |&atom: &AtomId| {
            let factor = start.split(atom).and_then(|(factor, _)| factor.constant());
            factor == Some(1) && !self.atoms.is_regular(atom)
        };
        start.atoms().into_iter().find(stands_alone)
    }

    /// The lower end of a move, and its length.
    fn stretch(&self, advance: &Advance, falls: bool) -> Option<(Poly, Poly)> {
        let (before, after) = (advance.before.as_ref()?, advance.after.as_ref()?);
        let after = self.unwrapped(after, self.lead_of(before)?, &mut false);
        Some(if falls { (after.clone(), before - after) } else { (before.clone(), after - before) })
    }

    fn claim(&self, access: &Access, cursor: usize, at: usize, falls: bool) -> Option<Claim> {
        let advance = &self.advances[at];
        self.atoms.is_within(access.innermost, advance.innermost?).then_some(())?;
        let (lead, mut may_wrap) = (self.lead_of(advance.before.as_ref()?)?, false);
        let (low, length) = self.stretch(advance, falls)?;
        let subscript = self.unwrapped(&access.location.offset, lead, &mut may_wrap);
        let (stride, _) = subscript.split(lead)?;
        (self.atoms.on_host(&stride) && !stride.is_zero()).then_some(())?;
        let rest = subscript - &stride * low;
        let is_fixed = |atoms: &[AtomId]| atoms.iter().all(|&atom| self.atoms[atom].on_host);
        let fixed = rest.terms().filter(|(atoms, _)| is_fixed(atoms));
        let fixed = Poly::from_terms(fixed.map(|(atoms, factor)| (atoms.clone(), factor)));
        let context = self.given.clone().and(access.path.clone());
        let variable = &fixed - fixed.constant_term();
        let bases = [variable.clone(), &variable + &stride, &variable - &stride, fixed];
        let base = bases.into_iter().unique().find(|base| {
            let inside = Cond::between(0, &(&rest - base), &stride * &length - 1);
            self.atoms.implies(&context, &inside.and(advance.path.clone()))
        })?;
        let offset = rest - &base;
        Some(Claim { track: Track { cursor, stride, base }, advance: at, offset, may_wrap })
    }

    /// The moves of one of the cursors, by their positions among the advances.
    fn moves(&self, runs: &Runs, cursor: usize) -> Vec<usize> {
        let start = runs.cursors[cursor].start;
        let (slot, first) = (self.slot_set_by(start), self.target_of(start).map(|place| place.id));
        let is_move = |found: &Advance| {
            Some(found.slot) == slot && found.place.is_some() && found.place != first
        };
        self.advances.iter().positions(is_move).collect()
    }

    /// Whether the loop only writes an array, and all of each stretch on its one track.
    fn fills_track(&self, runs: &Runs, claims: &[(&Access, Claim)]) -> bool {
        let Track { cursor, stride, .. } = &claims[0].1.track;
        let is_filled = |at: usize| {
            let advance = &self.advances[at];
            let stretch = self.stretch(advance, runs.cursors[*cursor].falls);
            let length = stretch.and_then(|(_, length)| (length * stride).constant());
            let context = self.given.clone().and(advance.path.clone());
            let is_stored = |offset: i128| {
                claims.iter().any(|(access, claim)| {
                    (claim.advance, claim.offset.constant()) == (at, Some(offset))
                        && access.innermost == advance.innermost
                        && self.atoms.implies(&context, &access.path)
                })
            };
            length.is_some_and(|length| length <= MOST_FILLED && (0..length).all(is_stored))
        };
        claims.iter().all(|(access, _)| access.writes && access.location.parts.is_empty())
            && claims.iter().map(|(_, claim)| &claim.track).all_equal()
            && self.moves(runs, *cursor).into_iter().all(is_filled)
    }

    fn follow_cursors(&mut self, runs: &Runs, object: ObjectId) -> Option<()> {
        let choices = self.accesses_of(object).map(|(_, access)| {
            let moves = (0..runs.cursors.len())
                .flat_map(|at| self.moves(runs, at).into_iter().map(move |advance| (at, advance)));
            let found = moves.filter_map(|(at, advance)| {
                self.claim(access, at, advance, runs.cursors[at].falls)
            });
            found.map(|claim| (access, claim)).collect_vec()
        });
        let choices = choices.collect_vec();
        // Tracks of one cursor that lie next to each other would overlap.
        let popularity = choices.iter().flatten().map(|(_, claim)| claim.track.clone()).counts();
        let claims = choices
            .into_iter()
            .map(|found| found.into_iter().rev().max_by_key(|(_, claim)| popularity[&claim.track]));
        let claims = claims.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())?;
        let is_filled = self.fills_track(runs, &claims);
        let may_wrap = claims.iter().any(|(_, claim)| claim.may_wrap);
        let tracks = claims.into_iter().map(|(_, claim)| claim.track).unique().collect_vec();
        let ends = |track: &Track| {
            self.cursor_ends[track.cursor].clone().map(|end| end * &track.stride + &track.base)
        };
        let (ranges, name) = (tracks.iter().map(ends).collect_vec(), self[object].name.clone());
        let apart = ranges.iter().tuple_combinations().map(|([first, end], [other, other_end])| {
            Cond::at_least(other, end).or(Cond::at_least(first, other_end))
        });
        let apart = Cond::all(apart);
        self.atoms.is_possible(&self.given.clone().and(apart.clone())).then_some(())?;
        self.require(&apart, &format!("no two iterations share an element of {name}"));
        let [first, end] = ranges.into_iter().reduce(|[first, end], [other, other_end]| {
            [self.atoms.min(&self.given, first, other), self.atoms.max(&self.given, end, other_end)]
        })?;
        if may_wrap {
            let fits = Cond::at_least(&first, 0).and(Cond::at_least(i128::from(i32::MAX), &end));
            self.require(&fits, &format!("the subscripts of {name} do not wrap"));
        }
        self.extents.insert(object, Extent { first, end, section: None });
        self.followed_cursors.extend(tracks.iter().map(|track| track.cursor));
        self.apart.insert(object);
        self.filled.extend(is_filled.then_some(object));
        Some(())
    }

    /// Whether a cursor has this value at some time.
    fn is_value_of(&self, slot: Slot, value: &Poly) -> bool {
        let mut own = self
            .advances
            .iter()
            .filter(|it| it.slot == slot)
            .flat_map(|it| [&it.before, &it.after]);
        let choice = value.atom().and_then(|atom| self.atoms[atom].kind.choice());
        own.any(|it| it.as_ref() == Some(value))
            || choice.is_some_and(|(_, yes, no)| {
                self.is_value_of(slot, yes) && self.is_value_of(slot, no)
            })
    }

    /// Bounds an array that is only read, each time at a cursor and a constant from it.
    fn bound_by_cursor(&mut self, runs: &Runs, object: ObjectId) -> Option<()> {
        let places = self.accesses_of(object).map(|(_, access)| {
            let offset = Some(&access.location.offset).filter(|_| !access.writes)?;
            let shift = offset.constant_term();
            runs.cursors.iter().enumerate().cartesian_product([shift, 0]).find_map(
                |((at, cursor), shift)| {
                    self.is_value_of(self.slot_set_by(cursor.start)?, &(offset - shift))
                        .then_some((at, shift))
                },
            )
        });
        let places = places.collect::<Option<Vec<_>>>()?;
        let cursor = places.iter().map(|place| place.0).all_equal_value().ok()?;
        let (least, most) = places.iter().map(|place| place.1).minmax().into_option()?;
        let [low, high] = &self.cursor_ends[cursor];
        self.extents
            .insert(object, Extent { first: low + least, end: high + (most + 1), section: None });
        self.followed_cursors.insert(cursor);
        self.apart.insert(object);
        Some(())
    }

    /// Finds the arrays of which each run has elements of its own.
    pub(crate) fn settle_runs(&mut self) {
        let Some(runs) = self.runs() else { return };
        let tables = runs.closing.iter().filter_map(|&store| {
            let site = self.site(FrameId::ROOT, self.target_of(store)?)?;
            Some(self.accesses[*site.accesses.first()?].location.object)
        });
        self.apart = tables.collect();
        for object in self.object_ids() {
            if self[object].input().is_some()
                && self[object].scalar().is_none()
                && is_plain(self, object)
            {
                self.follow_cursors(runs, object).or_else(|| self.bound_by_cursor(runs, object));
            }
        }
    }
}
