//! Has one thread run a loop whose directive lacks a clause, so that the CPU agrees with the kernel.

use itertools::Itertools;
use kernlift_ir::{Construct, Dialect, Directive, FileId, Ownership, Program, Span};

use crate::{Insertion, Source};

fn at_end(directive: &Directive, text: String) -> Insertion {
    Insertion { offset: directive.span.range().end, text }
}

/// Brings back the scalars that a device's region sets.
fn mapped(program: &Program, region: &Directive) -> Option<Insertion> {
    let unmapped = region.owned.iter().filter(|(var, how)| {
        *how == Ownership::Unmapped
            && !program.directives_within(region.target).any(|inner| {
                inner.target == region.target && inner.ownerships(*var).any(|it| it != how)
            })
    });
    let names = unmapped.map(|(var, _)| &program[*var].name).join(", ");
    let clause = if region.dialect == Dialect::OpenMp { "map(tofrom : " } else { "copy(" };
    (!names.is_empty()).then(|| at_end(region, format!(" {clause}{names})")))
}

impl Source<'_> {
    /// The text of a `#pragma` line of the source.
    fn pragma_line(&self, directive: &Directive) -> Option<String> {
        (directive.is_in_force && directive.span.file == FileId::MAIN).then_some(())?;
        let written = &self.text.bytes()[directive.span.range()];
        written.starts_with(b"#").then(|| String::from_utf8_lossy(written).into_owned())
    }

    /// For the directive at `span`.
    pub(super) fn serialised(&self, program: &Program, span: Span) -> Vec<Insertion> {
        let Some(wrong) = program.directives.iter().find(|found| found.span == span) else {
            return Vec::new();
        };
        let mut insertions = Vec::new();
        for directive in program.directives_around(wrong.target) {
            let Some(line) = self.pragma_line(directive) else { continue };
            if directive.is(Construct::Device) {
                insertions.extend(mapped(program, directive));
            }
            if directive.combines("teams") && !line.contains("num_teams") {
                insertions.push(at_end(directive, " num_teams(1)".to_owned()));
            }
        }
        insertions.extend(self.for_one_thread(program, wrong).into_iter().flatten());
        insertions
    }

    fn for_one_thread(&self, program: &Program, directive: &Directive) -> Option<Vec<Insertion>> {
        let line = self.pragma_line(directive).filter(|_| directive.dialect == Dialect::OpenMp)?;
        let has = |clause| directive.conditions.iter().any(|(name, _)| *name == clause);
        if directive.combines("parallel") {
            let clause = match line.contains("num_threads") {
                false => " num_threads(1)",
                true => (!has("if")).then_some(" if (parallel : 0)")?,
            };
            return Some(vec![at_end(directive, clause.to_owned())]);
        }
        let offset = directive.span.range().start + line.find("omp")?;
        let disarmed = Insertion { offset, text: "not ".to_owned() };
        let mut around = program.directives_around(directive.target);
        if !directive.is(Construct::Loop) {
            return Some(vec![disarmed]);
        }
        (directive.combines("for") || around.any(|outer| outer.combines("parallel")))
            .then_some(())?;
        let own = directive.owned.iter().filter(|(var, how)| {
            *how != Ownership::First
                && directive.discards(*var)
                && !directive.target.contains(program[*var].span)
        });
        let names = own.map(|(var, _)| &program[*var].name).unique();
        let private = names.map(|name| format!(" private({name})")).join("");
        Some(vec![disarmed, at_end(directive, format!("\n#pragma omp single{private}"))])
    }
}
