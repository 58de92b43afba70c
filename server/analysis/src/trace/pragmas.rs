//! What the pragmas around the selected loop give a trace: extents, and conditions for a launch.

use kernlift_ir::{Assertion, Code, Directive, Expr, Loop, Promise, Refusal, Section, VarId};

use super::value::Place;
use super::{Outcome, Stop, Tracer};
use crate::model::{Check, Extent};
use crate::symbolic::{Cond, Poly};
use crate::syntax::{is_pure, same_expr};

fn root(pointer: &Expr) -> Option<VarId> {
    pointer.var().or_else(|| root(pointer.operands().first()?))
}

/// The sections that hold all of an array that a device has. That is the first to name it.
fn whole_sections<'p>(around: &[&'p Directive]) -> Vec<&'p Section> {
    let of_directive = |(at, directive): (usize, &&'p Directive)| {
        let all = &directive.sections;
        all.iter().filter(move |section| {
            let is_mapped = |var| around[..at].iter().any(|outer| outer.mapped.contains(&var));
            let alike = all.iter().filter(|other| same_expr(&other.pointer, &section.pointer));
            alike.count() == 1 && !root(&section.pointer).is_none_or(is_mapped)
        })
    };
    around.iter().enumerate().flat_map(of_directive).collect()
}

impl<'p> Tracer<'p, '_> {
    pub(super) fn read_pragmas(&mut self, code: &'p Loop) -> Outcome<()> {
        let selected = self.trace.selected;
        let around: Vec<_> = self.program.directives_around(selected.span).collect();
        for directive in &around {
            if directive.promise == Promise::Sequential && directive.target == selected.span {
                let reason = format!("{} has the clause `seq`", directive.quoted());
                return self.refuse(Code::Directive, directive.span, reason);
            }
            for (clause, test) in &directive.conditions {
                self.read_condition(directive, clause, test)?;
            }
        }
        if self.surroundings.has_sections {
            for section in whole_sections(&around) {
                let mut is_used = false;
                selected.walk_exprs(&mut |node| is_used |= same_expr(node, &section.pointer));
                // One that cannot be worked out is not judged.
                if is_used && let Err(Stop::Again) = self.read_extent(section) {
                    return Err(Stop::Again);
                }
            }
        }
        code.assertions.iter().try_for_each(|assertion| match assertion {
            Assertion::Independent(_) | Assertion::Directed(_) | Assertion::Ahead { .. } => Ok(()),
            Assertion::Runs(runs) => self.read_cursors(runs),
            Assertion::Malformed(reason, span) => {
                Err(Stop::Refused(Refusal::new(Code::Directive, *span, reason.clone())))
            }
            Assertion::Extent(section) => self.read_extent(section),
        })
    }

    fn read_condition(&mut self, directive: &Directive, name: &str, test: &'p Expr) -> Outcome<()> {
        let clause = format!("the clause `{name}` of {}", directive.quoted());
        let cond = is_pure(self.program, test).then(|| self.truth(test)).transpose()?;
        let is_known =
            |cond: &Cond| cond.polys().into_iter().all(|poly| self.trace.atoms.on_host(poly));
        match cond.filter(is_known) {
            None => self.refuse(
                Code::Directive,
                directive.span,
                format!("{clause} is not a test of integers"),
            ),
            Some(cond) if cond == Cond::FALSE => self.refuse(
                Code::Directive,
                directive.span,
                format!("{clause} leaves it to one thread"),
            ),
            Some(cond) => {
                let purpose = format!("{clause} allows several threads");
                let parts = cond.conjuncts().iter().cloned();
                self.trace
                    .checks
                    .extend(parts.map(|cond| Check { cond, purpose: purpose.clone() }));
                Ok(())
            }
        }
    }

    fn read_extent(&mut self, section: &'p Section) -> Outcome<()> {
        let Section { pointer, first, count, span } = section;
        let base = self.value(pointer)?;
        self.materialise(&base)?;
        let (first, count) = (self.exact(first)?, self.exact(count)?);
        let (size, name) = (self.stride_of(pointer)?, self.text(pointer));
        let location = match base.place() {
            Some(Place::Memory(location)) if location.rows.is_empty() => location.clone(),
            Some(Place::Private { .. }) => return Ok(()),
            _ => {
                return self.refuse(
                    Code::UnknownExtent,
                    *span,
                    format!("an extent needs one array, which {name} is not"),
                );
            }
        };
        let first: Poly = location.offset + first * &size;
        let extent = Extent { end: &first + count * size, first, section: Some(*span) };
        if !self.trace.atoms.on_host(&extent.end) || !self.trace.atoms.on_host(&extent.first) {
            let reason = format!("the extent of {name} cannot be computed before the loop");
            return self.refuse(Code::UnknownExtent, *span, reason);
        }
        self.trace.extents.insert(location.object, extent);
        Ok(())
    }
}
