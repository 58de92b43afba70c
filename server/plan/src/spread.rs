//! Running a step on several devices: which loop is cut, and what each cut of it touches.

use std::collections::BTreeMap;

use itertools::Itertools;
use kernlift_analysis::{Access, Fold, ObjectId, Piece, Poly, Role};
use kernlift_ir::{Distribution, Expr, Program, Span, Type, VarId};

use crate::{Hazard, Plan};

/// Shorter rows travel whole.
const SHORTEST_ROW: i128 = 8;

/// Iteration `k` of the loop that is cut goes with the element `first + k * stride` of an array.
#[derive(Clone, Debug)]
pub struct Owner {
    pub object: ObjectId,
    pub first: Poly,
    pub stride: Poly,
    /// The length of a row, if the array is cut along an inner dimension and the loop shows it. Else 0.
    pub period: Poly,
}

#[derive(Default)]
pub struct Spread {
    /// The position among the plan's levels of the loop that is cut.
    pub level: usize,
    /// Only the launcher knows which arrays are distributed. The first of these that is, decides.
    pub owners: Vec<Owner>,
    /// Whether an array is cut along an inner dimension.
    has_columns: bool,
    /// Bounds on what a cut writes, where that is less than it touches.
    pub written: BTreeMap<ObjectId, Vec<Piece>>,
    /// For arrays of which a cut touches only some columns: a row's length, and bounds on those.
    pub columns: BTreeMap<ObjectId, (Poly, Vec<Piece>)>,
}

/// The `distribute` clauses that hold for the statements at `span`.
pub(crate) fn distributions(program: &Program, span: Span) -> Vec<&Distribution> {
    let near = program.directives.iter();
    let near =
        near.filter(|directive| directive.target.contains(span) || span.contains(directive.target));
    near.flat_map(|directive| &directive.distributions).collect()
}

pub(crate) fn variables(expr: &Expr) -> Vec<VarId> {
    let mut found = Vec::new();
    expr.walk(&mut |node| found.extend(node.var()));
    found
}

/// Orders strides, taking any variable for larger than any number.
fn magnitude(stride: &Poly) -> (usize, i128) {
    (stride.degree(), stride.constant().map_or(stride.largest_factor(), i128::abs))
}

impl Plan<'_> {
    /// Why one device has to run all the iterations, if it has.
    pub(crate) fn why_unspread(&self) -> Option<&'static str> {
        self.why_indivisible()
            .or(self.is_contended().then_some("its iterations update the same elements"))
    }

    /// How far an access moves with each of the loops around it, from the farthest.
    fn strides(&self, access: &Access) -> Vec<(usize, Poly)> {
        let all = self.trace.loops.iter().enumerate().filter_map(|(traced, found)| {
            let (stride, _) = access.location.offset.split(found.iteration)?;
            (!stride.is_zero() && self.trace.atoms.on_host(&stride)).then_some((traced, stride))
        });
        all.sorted_by_key(|(_, stride)| magnitude(stride)).rev().collect()
    }

    /// The elements from one index of a dimension to the next, if the array's type says.
    fn declared_stride(&self, object: ObjectId, dimension: usize) -> Option<Poly> {
        let ty = &self.trace[self.trace[object].input()?].ty;
        let inner = |ty: &'_ Type| ty.array().map(|(item, _)| item.clone());
        let row = ty.pointee().cloned().or_else(|| inner(ty));
        let item = std::iter::successors(row, inner).nth(dimension)?;
        Some(i128::from(item.array().and(item.element_count())?).into())
    }

    /// The cuts of an inner loop come out of order, which only some scalars can bear.
    fn may_cut(&self, level: usize) -> bool {
        let is_orderless = |input| {
            matches!(self.scalars[input].role, Role::Reduction { fold: Fold::Operator(_), .. })
        };
        level == 0
            || (!self.levels[level].is_ragged
                && self.combined.iter().all(is_orderless)
                && self.monitors.find(Hazard::Product).is_none())
    }

    /// The level that walks along a dimension in an access, if one does.
    fn owner(&self, access: &Access, dimension: usize) -> Option<(usize, Owner)> {
        let (object, strides) = (access.location.object, self.strides(access));
        let period = dimension.checked_sub(1).and_then(|outer| {
            let shown = strides.get(dimension).map(|_| strides[outer].1.clone());
            self.declared_stride(object, outer).or(shown)
        });
        let is_within = |(_, stride): &&(usize, Poly)| {
            period.iter().all(|length| magnitude(stride) < magnitude(length))
        };
        let (traced, stride) = strides.iter().find(is_within).or(strides.first())?.clone();
        let level = self
            .levels
            .iter()
            .position(|level| level.traced == traced)
            .filter(|&at| self.may_cut(at))?;
        let atoms = &self.trace.atoms;
        let first = access
            .location
            .offset
            .substitute(&mut |atom| (!atoms[atom].on_host).then(Poly::default));
        Some((level, Owner { object, first, stride, period: period.unwrap_or_default() }))
    }

    /// Writes come first, and among equals the arrays that a clause names.
    pub(crate) fn owners(&self, clauses: &[&Distribution]) -> Vec<(usize, Owner)> {
        let named = |access: &Access| {
            let root = self.trace.root(access.location.object);
            clauses.iter().find(|clause| variables(&clause.array).contains(&root))
        };
        let accesses = self
            .trace
            .accesses
            .iter()
            .filter(|access| self.buffers.contains_key(&access.location.object));
        let ranked = accesses.sorted_by_key(|access| (named(access).is_none(), !access.writes));
        let found = ranked
            .filter_map(|access| self.owner(access, named(access).or(clauses.first())?.dimension));
        found.unique_by(|(_, owner)| owner.object).collect()
    }

    pub(crate) fn plan_spread(&mut self, clauses: &[&Distribution]) {
        if clauses.is_empty() || self.why_unspread().is_some() {
            return;
        }
        let owners = self.owners(clauses);
        let level = owners.first().map_or(0, |(level, _)| *level);
        let owners = owners.into_iter().filter(|(cut, _)| *cut == level).map(|(_, owner)| owner);
        let has_columns = clauses.iter().any(|clause| clause.dimension > 0);
        self.spread =
            Some(Spread { level, owners: owners.collect(), has_columns, ..Spread::default() });
    }

    /// Bounds on what a cut touches. A row that all iterations read stays apart from their own rows.
    pub(crate) fn bounds_of_share(&mut self, accesses: &[usize]) -> Option<Vec<Piece>> {
        let cut = self.traced(&self.levels[self.cut_level()]).iteration;
        let stride =
            |&&at: &&usize| self.trace.accesses[at].location.offset.split(cut).map(|parts| parts.0);
        let groups = accesses.iter().into_group_map_by(stride).into_values().sorted();
        let groups = groups.map(|group| group.into_iter().copied().collect_vec()).collect_vec();
        let bounds = groups.iter().map(|group| self.bounds_of_part(group, Poly::clone));
        Some(bounds.collect::<Option<Vec<_>>>()?.concat())
    }

    /// The length of the rows of which an access touches only some columns in a cut.
    fn pitch(&self, access: &Access) -> Option<Poly> {
        let (strides, cut) = (self.strides(access), self.levels[self.cut_level()].traced);
        match (strides.iter().position(|(traced, _)| *traced == cut)?, &strides[..]) {
            (0, [(_, only)]) if self.spread.as_ref()?.has_columns => Some(only.clone()),
            (inner, _) => Some(strides[inner.checked_sub(1)?].1.clone()),
        }
    }

    /// Bounds on the columns that a cut touches, if all accesses walk along rows of one length.
    fn columns(&mut self, accesses: &[usize]) -> Option<(Poly, Vec<Piece>)> {
        let pitches = accesses.iter().filter_map(|&at| self.pitch(&self.trace.accesses[at]));
        let pitch = pitches.into_iter().all_equal_value().ok()?;
        let length = pitch.constant().map(i128::abs);
        let column = |offset: &Poly| {
            let rest = offset.divide(&pitch).1;
            // The nearest to zero, so that neighbours in different rows come out as neighbours.
            let rows =
                length.map_or(0, |row| (rest.constant_term() + row / 2).div_euclid(row) * row);
            rest - rows
        };
        let is_worth = length.is_none_or(|row| row >= SHORTEST_ROW);
        let pieces = is_worth.then(|| self.bounds_of_part(accesses, column))??;
        Some((pitch, pieces))
    }

    /// Adds what lets several devices exchange less than whole ranges.
    pub(crate) fn refine_spread(&mut self, object: ObjectId, accesses: &[usize]) {
        if self.spread.is_none() {
            return;
        }
        let writes = accesses.iter().copied().filter(|&at| self.trace.accesses[at].writes);
        let written = self.bounds_of_share(&writes.collect_vec());
        let written = written
            .filter(|pieces| self.narrows(pieces) && *pieces != self.buffers[&object].of_part);
        let columns = self.columns(accesses);
        if let Some(spread) = &mut self.spread {
            spread.written.extend(written.map(|pieces| (object, pieces)));
            spread.columns.extend(columns.map(|pieces| (object, pieces)));
        }
    }
}
