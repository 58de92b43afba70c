//! What one iteration touches, as formulas in its number and in the few integers that it reads, such as the
//! ends of its compressed row. A launcher then goes through the iterations, but not through their inner loops.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::model::{Access, Location, ObjectId, Trace};
use crate::ranges::{FROM, MOST_PIECES};
use crate::symbolic::{AtomId, AtomKind, Cond, Piece, Poly};

/// The launcher's variables for those integers.
pub const LOADED: [&str; 6] =
    ["loaded", "loaded_2", "loaded_3", "loaded_4", "loaded_5", "loaded_6"];

/// All speak of iteration [`FROM`].
#[derive(Clone, Debug)]
pub struct Spans {
    /// Where each of [`LOADED`] lies.
    pub loads: Vec<Location>,
    /// What the formulas take for granted.
    pub assumes: Cond,
    pub pieces: BTreeMap<ObjectId, Vec<Piece>>,
    /// The objects of which the pieces are only bounds, whose ends need not be touched.
    pub loose: BTreeSet<ObjectId>,
}

struct Rewriter<'t, 'p> {
    trace: &'t mut Trace<'p>,
    loads: Vec<Location>,
    assumes: Vec<Cond>,
}

impl Rewriter<'_, '_> {
    fn poly(&mut self, poly: &Poly) -> Poly {
        poly.substitute(&mut |atom| self.atom(atom))
    }

    fn cond(&mut self, cond: &Cond) -> Cond {
        cond.map(&mut |poly| Some(self.poly(poly)))
    }

    /// Whether every iteration reads an element, so that the launcher may.
    fn is_always_read(&self, location: &Location) -> bool {
        let (trace, outer) = (&*self.trace, self.trace.outermost());
        let Some(count) = &outer.count else { return false };
        let runs = trace.given.clone().and(Cond::below(outer.iteration, count));
        let is_always = |access: &Access| {
            (access.location.object, &access.location.offset) == (location.object, &location.offset)
                && location.parts.starts_with(&access.location.parts)
                && trace.atoms.implies(&runs, &access.path)
        };
        let is_simple = |atom: AtomId| atom == outer.iteration || trace.atoms[atom].on_host;
        location.rows.is_empty()
            && location.subscripts().into_iter().flat_map(Poly::atoms).all(is_simple)
            && trace.accesses.iter().any(is_always)
    }

    fn loaded(&mut self, location: &Location) -> Option<Poly> {
        let mut own = self.is_always_read(location).then(|| location.clone())?;
        own.offset = self.poly(&own.offset);
        own.parts.iter_mut().flat_map(|part| &mut part.index).for_each(|it| *it = self.poly(it));
        let at = self.loads.iter().position(|known| *known == own).unwrap_or(self.loads.len());
        let value = self.trace.atoms.named(LOADED.get(at)?);
        self.loads.extend((at == self.loads.len()).then_some(own));
        Some(value)
    }

    fn atom(&mut self, atom: AtomId) -> Option<Poly> {
        let found = Some(self.trace.atoms[atom].clone()).filter(|found| !found.on_host)?;
        if let Some((test, yes, no)) = found.kind.choice() {
            let (test, yes, no) = (self.cond(&test), self.poly(yes), self.poly(no));
            return Some(self.trace.atoms.select(test, yes, no));
        }
        match &found.kind {
            _ if atom == self.trace.outermost().iteration => Some(self.trace.atoms.named(FROM)),
            AtomKind::Load(location) => self.loaded(location),
            AtomKind::Floor(dividend, divisor) => {
                let dividend = self.poly(dividend);
                Some(self.trace.atoms.floor(dividend, divisor.clone()))
            }
            AtomKind::Wrapped(_, ty, value) => {
                let value = Some(self.poly(value)).filter(|it| self.trace.atoms.on_host(it))?;
                self.assumes.extend(
                    (ty.bits < 64 || !ty.signed).then(|| Cond::at_least(&value, ty.lowest())),
                );
                self.assumes.extend((ty.bits < 64).then(|| Cond::at_least(ty.highest(), &value)));
                Some(value)
            }
            _ => None,
        }
    }
}

impl Trace<'_> {
    /// Those of `accesses`, if some lie in inner loops.
    pub fn spans(&mut self, accesses: &BTreeSet<usize>) -> Option<Spans> {
        let outer = self.outermost().clone();
        let all = accesses.iter().map(|&at| self.accesses[at].clone()).collect_vec();
        let is_inner = |access: &Access| access.innermost != Some(outer.id);
        let is_plain =
            |access: &Access| access.location.rows.is_empty() && access.innermost.is_some();
        (all.iter().any(is_inner) && all.iter().all(is_plain)).then_some(())?;
        let from = self.atoms.named(FROM);
        let given = self.given.clone().and(Cond::between(0, &from, outer.count? - 1));

        let mut rewriter = Rewriter { trace: self, loads: Vec::new(), assumes: Vec::new() };
        let (mut pieces, mut loose) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        // Subscripts get their variables before any test does.
        all.iter().for_each(|access| drop(rewriter.poly(&access.location.offset)));
        for Access { location, path, .. } in &all {
            let (path, offset) = (rewriter.cond(path), rewriter.poly(&location.offset));
            let hull = rewriter.trace.atoms.hull(&given, &path, &offset)?;
            loose.extend((!hull.exact).then_some(location.object));
            rewriter.assumes.extend(hull.assumes);
            pieces.entry(location.object).or_default().extend(hull.pieces);
        }
        let Rewriter { loads, assumes, .. } = rewriter;
        let assumes = self.atoms.simplified(&given, &Cond::all(assumes));
        let given = given.and(assumes.clone());
        pieces.values_mut().for_each(|all| *all = self.atoms.merged(&given, std::mem::take(all)));
        let is_short = pieces.values().all(|all| all.len() <= MOST_PIECES);
        is_short.then_some(Spans { loads, assumes, pieces, loose })
    }
}
