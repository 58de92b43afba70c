//! What the directives in and around a statement mean for a guard.

use itertools::Itertools;
use kernlift_ir::{Code, Construct, Dialect, Pin, Refusal, Span};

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
    let mut checker = Checker { lowered, selected, tokens, ignored, for_devices };
    checker.check_around()?;
    used.extents.iter().try_for_each(|extent| checker.check_within(extent))?;
    let ignored = checker.ignored.into_iter().sorted().dedup().filter_map(Dialect::feature);
    let ignored = ignored
        .map(|name| Pin::Condition { name: name.into(), holds: format!("!defined({name})") });
    let for_devices = checker.for_devices.into_iter().sorted().dedup();
    Ok(ignored
        .chain(for_devices.filter(|dialect| dialect.feature().is_some()).map(Pin::NoDevice))
        .collect())
}

impl Checker<'_> {
    /// Refuses for a directive, unless the compiler is known to ignore it.
    fn object(&mut self, unit: usize, to: &Written, place: &str, why: &str) -> Result<(), Refusal> {
        let read = &self.lowered.trail.units[unit];
        let is_known = self.lowered.build != Build::Unknown;
        if to.dialect.feature().is_none() || (is_known && !read.parsed.flags.obeys(to.dialect)) {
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

    fn check_within(&mut self, extent: &Extent) -> Result<(), Refusal> {
        let (lowered, Extent { unit, tokens }) = (self.lowered, extent);
        let read = &lowered.trail.units[*unit];
        for pragma in read.parsed.pragmas_in(tokens.clone()) {
            let Some(written) = Written::read(&read.parsed, pragma) else { continue };
            let is_first = pragma.position == tokens.start;
            if is_first && !written.governs_statement() {
                continue;
            }
            let span = read.rebase(pragma.span);
            let resolved = lowered.program.directives.iter().filter(|found| found.span == span);
            let mut problems =
                written.problem.iter().chain(resolved.flat_map(|clause| &clause.problem));
            if let Some(problem) = problems.next().filter(|_| !pragma.skipped) {
                return Err(Refusal::new(Code::Directive, span, problem));
            }
            if is_any(&written, &[Device, Data, Transfer]) {
                self.for_devices.push(written.dialect);
            }
            if is_any(&written, &[Loop, Barrier, Single, Exclusive, Unknown])
                && !self.has_own_threads(extent, pragma)
            {
                let place = if is_first { "is under" } else { "reaches" };
                self.object(*unit, &written, place, "which involves threads outside it")?;
            }
        }
        let is_threadprivate =
            |pragma: &&Pragma| pragma.words.get(1).is_some_and(|word| &**word == "threadprivate");
        for pragma in read.parsed.pragmas.iter().filter(is_threadprivate) {
            let is_listed = |at: usize| {
                read.parsed.is_identifier(at)
                    && pragma.words[2..].contains(&read.parsed.tokens[at].text)
            };
            if let Some(written) = Written::read(&read.parsed, pragma)
                && tokens.start < read.parsed.code_end
                && tokens.clone().any(is_listed)
            {
                self.object(
                    *unit,
                    &written,
                    "uses a variable of",
                    "of which each thread has its own",
                )?;
            }
        }
        Ok(())
    }
}
