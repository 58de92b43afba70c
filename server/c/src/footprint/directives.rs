//! What the directives in and around a statement mean for a guard.

use itertools::Itertools;
use kernlift_ir::{Code, Construct, Dialect, Pin, Refusal, Span, Storage, VarId};

use super::Used;
use crate::directive::Written;
use crate::stream::{Pragma, Stream, Tokens};
use crate::trail::{Extent, MAIN};
use crate::{Build, Lowered};

use Construct::*;

struct Checker<'a> {
    lowered: &'a Lowered,
    selected: Span,
    tokens: &'a Tokens,
    /// The dialects that the compiler must not obey.
    ignored: Vec<Dialect>,
    /// Those that have directives for a device.
    for_devices: Vec<Dialect>,
    /// An OpenMP directive would involve the threads of a caller's team.
    is_orphaned: bool,
    awaits_tasks: bool,
}

fn is_any(written: &Written, constructs: &[Construct]) -> bool {
    constructs.iter().any(|&construct| written.is(construct))
}

fn starts_threads(stream: &Stream, pragma: &Pragma) -> bool {
    Written::read(stream, pragma).is_some_and(|written| is_any(&written, &[Threads, Device]))
}

/// Refuses what a guard would break, and gives the pins that keep it so.
pub fn check(
    lowered: &Lowered,
    selected: Span,
    tokens: &Tokens,
    used: &Used,
) -> Result<Vec<Pin>, Refusal> {
    let (ignored, for_devices) = (Vec::new(), Vec::new());
    let (is_orphaned, awaits_tasks) = (false, false);
    let mut checker =
        Checker { lowered, selected, tokens, ignored, for_devices, is_orphaned, awaits_tasks };
    checker.check_around()?;
    used.extents.iter().try_for_each(|extent| checker.check_within(extent))?;
    let ignored = checker.ignored.into_iter().sorted().dedup().filter_map(Dialect::feature);
    let ignored = ignored
        .map(|name| Pin::Condition { name: name.into(), holds: format!("!defined({name})") });
    let for_devices = checker.for_devices.into_iter().sorted().dedup();
    Ok(ignored
        .chain(for_devices.filter(|dialect| dialect.feature().is_some()).map(Pin::NoDevice))
        .chain(checker.is_orphaned.then_some(Pin::NoTeam))
        .chain(checker.awaits_tasks.then_some(Pin::NoTasks))
        .collect())
}

impl Checker<'_> {
    fn may_be_obeyed(&self, unit: usize, dialect: Dialect) -> bool {
        let flags = &self.lowered.trail.units[unit].parsed.flags;
        dialect.feature().is_some()
            && (self.lowered.build == Build::Unknown || flags.obeys(dialect))
    }

    /// Refuses for a directive, unless the compiler is known to ignore it.
    fn object(&mut self, unit: usize, to: &Written, place: &str, why: &str) -> Result<(), Refusal> {
        let read = &self.lowered.trail.units[unit];
        if !self.may_be_obeyed(unit, to.dialect) {
            self.ignored.push(to.dialect);
            return Ok(());
        }
        let reason = format!("the loop {place} `#pragma {}`, {why}", to.name);
        Err(Refusal::new(Code::Directive, self.selected, reason)
            .note(read.rebase(to.span), "the pragma is here"))
    }

    fn check_around(&mut self) -> Result<(), Refusal> {
        const WHY: &str = "which a guard would break; select all that the pragma governs";
        let (trail, tokens) = (&self.lowered.trail, self.tokens);
        let around = trail.statements.iter().map(|found| &found.tokens);
        for outer in around.filter(|outer| outer.start < tokens.start && tokens.end <= outer.end) {
            for (_, written) in trail.main().directives_at(outer.start) {
                if is_any(&written, &[Threads, Device, Loop, Vector, Remark, Unknown]) {
                    self.object(MAIN, &written, "lies inside", WHY)?;
                }
            }
        }
        Ok(())
    }

    /// Whether the threads that meet a pragma are started within the selection.
    fn has_own_threads(&self, extent: &Extent, pragma: &Pragma) -> bool {
        let (trail, tokens) = (&self.lowered.trail, self.tokens);
        let (main, stream) = (trail.main(), &trail.units[extent.unit].parsed);
        let any_in = |stream: &Stream, positions: Tokens| {
            stream.pragmas_in(positions).iter().any(|pragma| starts_threads(stream, pragma))
        };
        if extent.unit != MAIN || !tokens.contains(&pragma.position) {
            return any_in(main, tokens.clone()) || any_in(stream, extent.tokens.clone());
        }
        let mut statements = trail.statements.iter().map(|found| &found.tokens);
        statements.any(|statement| {
            tokens.contains(&statement.start)
                && statement.contains(&pragma.position)
                && any_in(main, statement.start..statement.start + 1)
        })
    }

    /// Whether an extent lies in another function with a directive that kernlift cannot follow.
    /// Generated code has no copy of such a function.
    fn is_left(&self, Extent { unit, tokens }: &Extent) -> bool {
        let read = &self.lowered.trail.units[*unit];
        read.parsed.function_at(tokens.start).is_some_and(|function| {
            let span = read.rebase(read.parsed.span(function.extent()));
            let mut within = self.lowered.program.directives_within(span);
            !span.contains(self.selected) && within.any(|directive| directive.problem.is_some())
        })
    }

    fn check_within(&mut self, extent: &Extent) -> Result<(), Refusal> {
        let (lowered, Extent { unit, tokens }) = (self.lowered, extent);
        let read = &lowered.trail.units[*unit];
        for pragma in read.parsed.pragmas_in(tokens.clone()) {
            let Some(written) = Written::read(&read.parsed, pragma) else { continue };
            let is_first = pragma.position == tokens.start;
            if is_first && !written.governs_statement() {
                continue;
            }
            if is_any(&written, &[Device, Data, Transfer]) {
                self.for_devices.push(written.dialect);
            }
            if self.is_left(extent) {
                continue;
            }
            let span = read.rebase(pragma.span);
            let resolved = lowered.program.directives.iter().filter(|found| found.span == span);
            let mut problems =
                written.problem.iter().chain(resolved.flat_map(|clause| &clause.problem));
            if let Some(problem) = problems.next().filter(|_| !pragma.skipped) {
                return Err(Refusal::new(Code::Directive, span, problem));
            }
            let is_openmp = written.dialect == Dialect::OpenMp;
            let words = pragma.tokens.clone().map(|at| read.parsed.text(at));
            self.awaits_tasks |=
                is_openmp && words.into_iter().any(|word| matches!(word, "depend" | "taskwait"));
            if is_any(&written, &[Loop, Barrier, Single, Exclusive, Unknown])
                && !self.has_own_threads(extent, pragma)
            {
                if is_openmp && !written.is(Unknown) && self.may_be_obeyed(*unit, written.dialect) {
                    self.is_orphaned = true;
                    continue;
                }
                let place = if is_first { "is under" } else { "reaches" };
                self.object(*unit, &written, place, "which involves threads outside it")?;
            }
        }
        self.check_thread_private(extent)
    }

    /// Only the guard can name the copy of a variable that belongs to its thread.
    fn check_thread_private(&mut self, Extent { unit, tokens }: &Extent) -> Result<(), Refusal> {
        let (lowered, selected) = (self.lowered, self.selected);
        let (program, parsed) = (&lowered.program, &lowered.trail.units[*unit].parsed);
        let is_hidden = |name: &str| {
            let mut vars = program.vars.iter().zip(0..);
            vars.any(|(var, at)| {
                var.name == name
                    && var.storage == Storage::Static
                    && !program.is_visible(VarId(at), selected)
            })
        };
        for pragma in parsed.pragmas.iter().filter(|_| tokens.start < parsed.code_end) {
            let mut listed = parsed.made_thread_private(pragma);
            if listed
                .any(|name| is_hidden(name) && tokens.clone().any(|at| parsed.text(at) == name))
                && let Some(written) = Written::read(parsed, pragma)
            {
                let why = "which cannot be named there";
                self.object(*unit, &written, "uses a variable of", why)?;
            }
        }
        Ok(())
    }
}
