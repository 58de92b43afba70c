//! Which elements of an array a launch uses, and which way they travel.

use itertools::Itertools;
use kernlift_analysis::{Cond, FrameId, ObjectKind, Piece, Poly, is_covered, overwrites};

use crate::formula::{Formula, Printer};
use crate::grid::Launch;
use crate::signature::Parameter;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Direction {
    In,
    /// Every element is written and none is read first, if the condition holds. Else in and out.
    Out(Option<Formula>),
    InOut,
}

/// The elements from `first` up to `end`, which is not among them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stretch {
    pub when: Option<Formula>,
    pub first: Formula,
    pub end: Formula,
}

impl Launch<'_> {
    pub fn printer<'a>(&'a self, grid: &'a str) -> Printer<'a> {
        Printer { trace: &self.trace, grid: Some(grid) }
    }

    /// `Some(None)` for a condition that always holds.
    fn condition(&self, cond: &Cond, grid: &str) -> Option<Option<Formula>> {
        if *cond == Cond::TRUE { Some(None) } else { self.printer(grid).condition(cond).map(Some) }
    }

    /// All that the kernel may touch, and whether that is independent of data. Fails with a reason.
    pub fn pieces(&mut self, array: &Parameter) -> Result<(Vec<Piece>, bool), String> {
        let (mut pieces, mut is_certain) = (Vec::new(), true);
        // The members of `*p` are inputs of their own.
        let trace = &self.trace;
        if trace.inputs.iter().any(|input| {
            input.path.is_indirect() && trace.program[input.path.root].name == array.name
        }) {
            pieces.push(Piece { when: Cond::TRUE, low: 0.into(), high: 0.into() });
            is_certain = false;
        }
        for object in self.objects_of(array) {
            let trace = &mut self.trace;
            let ObjectKind::Pointee(_) = trace[object].kind else { continue };
            if trace
                .program
                .layout(&trace[object].element)
                .is_none_or(|layout| layout.size != array.size)
            {
                return Err("it is used as an array of another type".to_owned());
            }
            let range = trace.range(object);
            pieces.extend(range.pieces);
            for at in range.uncertain {
                let access = &trace.accesses[at];
                let text = trace.program.excerpt(access.expr.span);
                let atoms = access.location.offset.atoms();
                let is_regular = atoms.into_iter().all(|atom| trace.atoms.is_regular(atom));
                let bounds = is_regular.then(|| trace.bounds(&[at], false)).flatten();
                pieces
                    .extend(bounds.ok_or(format!("the subscript of {text} has no known bounds"))?);
                is_certain = false;
            }
        }
        Ok((self.trace.atoms.merged(&self.trace.given, pieces), is_certain))
    }

    pub fn stretches(&self, pieces: &[Piece], grid: &str) -> Option<Vec<Stretch>> {
        let print = |poly: &Poly| self.printer(grid).formula(&self.tidied(poly));
        let stretches = pieces.iter().map(|piece| {
            let when = self.condition(&piece.when, grid)?;
            Some(Stretch { when, first: print(&piece.low)?, end: print(&(&piece.high + 1))? })
        });
        stretches.collect()
    }

    /// `poly` with threads for groups, where those are the same.
    fn tidied(&self, poly: &Poly) -> Poly {
        self.axes.iter().fold(poly.clone(), |poly, axis| {
            match (axis.groups.atom(), &axis.threads) {
                (Some(groups), Some(threads)) if axis.block.constant() == Some(1) => {
                    poly.with(groups, threads)
                }
                _ => poly,
            }
        })
    }

    /// `certain` is the array's whole range, where that is independent of data.
    pub fn direction(&self, array: &Parameter, certain: Option<&[Piece]>, grid: &str) -> Direction {
        let (trace, objects) = (&self.trace, self.objects_of(array));
        if !objects.iter().any(|&object| trace.is_written(object)) {
            return Direction::In;
        }
        let overwritten = certain.zip(objects.into_iter().exactly_one().ok());
        let when = overwritten.and_then(|(pieces, object)| {
            let thread = &trace.loops[self.axes[0].position];
            let is_read = trace.accesses_of(object).any(|(at, access)| {
                access.frame != FrameId::ROOT && !access.writes && !is_covered(trace, at, thread)
            });
            let from_zero = pieces.iter().map(|piece| Piece { low: 0.into(), ..piece.clone() });
            let when = overwrites(trace, object, &from_zero.collect_vec()).filter(|_| !is_read)?;
            self.condition(&when, grid)
        });
        when.map_or(Direction::InOut, Direction::Out)
    }
}
