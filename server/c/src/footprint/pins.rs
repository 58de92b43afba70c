//! The assertions that keep other flags from changing what a statement means.
//!
//! A constant or a type is pinned by its value. Any other macro is pinned through the conditionals
//! that decide its definition, and by its text if a `-D` could replace it.

use std::collections::HashSet;

use itertools::Itertools;
use kernlift_ir::{Code, Pin, Refusal, Span};

use super::platform::{self, Moment};
use super::system::is_identity;
use super::{Used, branches};
use crate::flags::Record;
use crate::placement::stands_for_pragma;
use crate::preprocess::{spelling_under, value_under};
use crate::stream::{
    Conditional, Invocation, Macro, MacroEvent, MarkKind, Provider, Role, Text, Tokens, contains,
};
use crate::trail::{Candidate, MAIN};
use crate::{Build, Lowered, Parsed};

struct Finder<'a> {
    lowered: &'a Lowered,
    main: &'a Parsed,
    used: &'a Used,
    selected: Span,
    tokens: &'a Tokens,
    /// How many macro events of the main unit precede the statement, and the `#include`.
    loop_time: usize,
    include_time: usize,
    pins: Vec<Pin>,
    /// The unit and the index of each conditional that has been followed, and how.
    followed: HashSet<(usize, usize, Need)>,
    /// Those on the platform whose outcome no pin tests, as far as was known when they were met.
    untested: Vec<(usize, usize)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Need {
    /// A pin holds what the conditional decides, so it only has to be known.
    Known,
    /// It decides the definition of a macro.
    Macro,
    /// It decides tokens.
    Code,
}

pub fn find(
    lowered: &Lowered,
    selected: Span,
    tokens: &Tokens,
    used: &Used,
) -> Result<Vec<Pin>, Refusal> {
    let main = lowered.trail.main();
    let is_before_include =
        |event: &MacroEvent| event.main_offset < Some(lowered.include_offset as u32);
    let mut finder = Finder {
        lowered,
        main,
        used,
        selected,
        tokens,
        loop_time: main.time_at(tokens.start),
        include_time: main.events.partition_point(is_before_include),
        pins: Vec::new(),
        followed: HashSet::new(),
        untested: Vec::new(),
    };
    for unit in used.extents.iter().map(|extent| extent.unit).unique() {
        let pinned = finder.pin_values(unit);
        finder.follow_macros(unit, &pinned)?;
        for index in branches::deciding(lowered, selected, used, unit) {
            finder.follow_conditional(unit, index, Need::Code)?;
        }
    }
    for invocation in branches::hiding_reads(lowered, selected, tokens) {
        finder.follow_name(MAIN, &invocation.written[0], invocation.time, Need::Macro)?;
    }
    let is_tested = |&(unit, index): &(usize, usize)| {
        let is_default = finder.stream(unit).conditionals[index].role == Role::Default;
        let has = |need| finder.followed.contains(&(unit, index, need));
        has(Need::Code) || has(Need::Macro) && !is_default
    };
    if !finder.untested.iter().all(is_tested) {
        finder.push(Pin::Lenient);
    }
    Ok(finder.pins)
}

fn name_of(pin: &Pin) -> &str {
    match pin {
        Pin::Condition { name, .. }
        | Pin::Platform { name, .. }
        | Pin::Value { name, .. }
        | Pin::Type { name, .. }
        | Pin::Text { name, .. }
        | Pin::Linked(name)
        | Pin::Present(name) => name,
        Pin::Unset(_) | Pin::Lenient | Pin::Convention(_) | Pin::Functions(_) => "",
        Pin::NoTeam | Pin::NoTasks => "_OPENMP",
        Pin::NoDevice(dialect) => dialect.feature().unwrap_or_default(),
    }
}

/// Whether a `-D` or a system header can supply the macro instead.
fn is_replaceable(stream: &Parsed, name: &str, event: &MacroEvent, definition: &Macro) -> bool {
    let is_default = |&index: &usize| stream.conditionals[index].role == Role::Default;
    let has_default =
        event.provider == Provider::Project && event.conditionals.last().is_some_and(is_default);
    event.provider == Provider::CommandLine
        || has_default
            && (definition.parameters.is_none() || !stream.definers(name, usize::MAX).is_empty())
}

impl<'a> Finder<'a> {
    fn stream(&self, unit: usize) -> &'a Parsed {
        &self.lowered.trail.units[unit].parsed
    }

    fn push(&mut self, pin: Pin) {
        let is_same = |known: &Pin| match (known, &pin) {
            (Pin::Condition { holds: a, .. }, Pin::Condition { holds: b, .. })
            | (Pin::Platform { holds: a, .. }, Pin::Platform { holds: b, .. }) => a == b,
            _ => {
                std::mem::discriminant(known) == std::mem::discriminant(&pin)
                    && name_of(known) == name_of(&pin)
            }
        };
        if !self.pins.iter().any(is_same) {
            self.pins.push(pin);
        }
    }

    /// Pins the outermost constants and types that are valid at the loop, and gives their tokens.
    fn pin_values(&mut self, unit: usize) -> Vec<Tokens> {
        let all = &self.lowered.trail.units[unit].candidates;
        let mut pinned: Vec<Tokens> = Vec::new();
        for tokens in self.used.in_unit(unit) {
            // Inner candidates were noted first.
            for candidate in all.range(tokens.clone()).flat_map(|(_, found)| found.iter().rev()) {
                let is_covered =
                    pinned.last().is_some_and(|outer| contains(outer, &candidate.tokens));
                if !is_covered && self.is_valid(unit, candidate) {
                    self.push(candidate.pin.clone());
                    if self.is_guessed(unit, candidate) {
                        self.push(Pin::Lenient);
                    }
                    pinned.push(candidate.tokens.clone());
                }
            }
        }
        pinned
    }

    /// Whether the candidate's value is only a guess at what a system header says.
    fn is_guessed(&self, unit: usize, candidate: &Candidate) -> bool {
        let (stream, time) = (self.stream(unit), self.stream(unit).time_at(candidate.tokens.start));
        stream.reach(&[name_of(&candidate.pin).into()], time, &|_| false).iter().any(|name| {
            let found = stream.macro_at(name, time);
            found.is_some_and(|(event, _)| event.provider == Provider::Library)
                && stream.is_guessed(name)
        })
    }

    /// Whether the macro expands at the loop as it does in `unit` after `time` events.
    fn expands_alike(&self, unit: usize, name: &str, time: usize) -> bool {
        let spellings = |stream: &'a Parsed, time| {
            stream.definitions(name, time).into_iter().map(|found| found.1)
        };
        spellings(self.stream(unit), time).eq(spellings(self.main, self.loop_time))
    }

    /// Whether the candidate, written at the loop, would mean what it does where it stands.
    fn is_valid(&self, unit: usize, candidate: &Candidate) -> bool {
        let stream = self.stream(unit);
        let start = candidate.tokens.start;
        let time = if start < stream.code_end { stream.time_at(start) } else { self.loop_time };
        let is_macro = candidate.mark.is_some();
        let mut names = candidate.tokens.clone().filter(|&at| stream.is_identifier(at));
        (!is_macro || self.expands_alike(unit, name_of(&candidate.pin), time))
            && names.all(|at| {
                let is_member = matches!(stream.before(at), "." | "->");
                let is_plain =
                    is_macro || self.main.macro_at(stream.text(at), self.loop_time).is_none();
                is_plain && (is_member || self.names_alike(unit, at))
            })
    }

    fn names_alike(&self, unit: usize, at: usize) -> bool {
        let stream = self.stream(unit);
        let name = stream.text(at);
        let local = |unit: usize, position: usize| {
            let locals = self.lowered.trail.units[unit].locals.iter();
            let visible =
                locals.filter(|(declared, scope)| &**declared == name && scope.contains(&position));
            visible.map(|(_, scope)| (unit, scope.start)).max()
        };
        let position = if at < stream.code_end { at } else { self.tokens.start };
        let declaration = |stream: &Parsed| match stream.outline.tags.get(name) {
            Some(&keyword)
                if self.stream(unit).keyword(at - 1).is_some()
                    && self.stream(unit).before(at) != "sizeof" =>
            {
                Some(keyword..stream.tagged(keyword).end)
            }
            _ => stream.outline.declarations(name).first().map(|global| global.extent()),
        };
        match (local(unit, position), local(MAIN, self.tokens.start)) {
            // A member, one of the compiler's own names, or one from a header that only `unit` has.
            (None, None) if declaration(stream).is_none() => {
                unit == MAIN || name.starts_with("__") || stream.before(at) == ","
            }
            // The main unit need not include the standard header that declares it.
            (None, None)
                if unit != MAIN
                    && declaration(self.main)
                        .is_some_and(|found| self.main.is_library(found.start))
                    && !(0..self.tokens.start)
                        .any(|at| self.main.text(at) == name && !self.main.is_library(at)) =>
            {
                false
            }
            (None, None) => {
                declaration(stream).zip(declaration(self.main)).is_some_and(|(local, main)| {
                    main.end <= self.tokens.start
                        && (unit == MAIN || stream.spell(local) == self.main.spell(main))
                })
            }
            (left, main) => left == main,
        }
    }

    fn is_used(&self, unit: usize, invocation: &Invocation) -> bool {
        let start = invocation.tokens.start;
        self.used.touches(unit, &(start..invocation.tokens.end.max(start + 1)))
            && !stands_for_pragma(self.stream(unit), invocation)
    }

    /// Follows every name in the used text that is a macro, or is one under other flags.
    fn follow_macros(&mut self, unit: usize, pinned: &[Tokens]) -> Result<(), Refusal> {
        let stream = self.stream(unit);
        let used = self.used;
        let near = used.in_unit(unit).flat_map(|tokens| stream.invocations_near(tokens));
        for invocation in near.sorted().dedup().map(|index| &stream.invocations[index]) {
            if !self.is_used(unit, invocation) {
                continue;
            }
            let all = stream.reach(&invocation.written, invocation.time, &|_| false);
            let pastes = all.iter().any(|word| &**word == "##");
            let marks = stream.marks_in(&invocation.tokens);
            // `None` where the macro is nowhere whole, and `Some(false)` where it is only in unused text.
            let shows = |name: &str, matters: &dyn Fn(&Tokens) -> bool| {
                let named = marks.iter().filter(
                    |mark| matches!(&mark.kind, MarkKind::Object(named) if &**named == name),
                );
                named.map(|mark| matters(&mark.tokens)).reduce(|a, b| a || b)
            };
            let is_needed = |tokens: &Tokens| used.touches(unit, tokens);
            let is_open = |tokens: &Tokens| {
                is_needed(tokens) && !pinned.iter().any(|outer| contains(outer, tokens))
            };
            for (need, matters) in
                [(Need::Known, &is_needed as &dyn Fn(&Tokens) -> bool), (Need::Macro, &is_open)]
            {
                let stop = |name: &str| {
                    !pastes
                        && shows(name, matters)
                            .map_or_else(|| stream.drops(invocation, name), |shown| !shown)
                };
                for name in stream.reach(&invocation.written, invocation.time, &stop) {
                    self.follow_name(unit, &name, invocation.time, need)?;
                }
            }
        }
        for at in used.in_unit(unit).cloned().flatten() {
            if stream.history.contains_key(stream.text(at)) {
                self.follow_name(unit, &stream.tokens[at].text, stream.time_at(at), Need::Macro)?;
            }
        }
        Ok(())
    }

    fn follow_name(
        &mut self,
        unit: usize,
        name: &Text,
        time: usize,
        need: Need,
    ) -> Result<(), Refusal> {
        let stream = self.stream(unit);
        if need != Need::Known
            && let Some((event, definition)) = stream.macro_at(name, time)
            && is_replaceable(stream, name, event, definition)
        {
            self.pin_text(unit, name, definition, time);
        }
        if let Some(body) = stream.learnt.get(name) {
            self.push(Pin::Platform { name: name.to_string(), holds: format!("{name} == {body}") });
        }
        if stream.is_hint(name, time) {
            return Ok(());
        }
        stream
            .deciders(name, time)
            .into_iter()
            .try_for_each(|index| self.follow_conditional(unit, index, need))
    }

    fn pin_text(&mut self, unit: usize, name: &Text, definition: &Macro, time: usize) {
        let (events, macros): (Vec<_>, Vec<_>) =
            self.main.definitions(name, self.loop_time).into_iter().unzip();
        let varies = |event: &&MacroEvent| event.provider == Provider::Library;
        let written = match &definition.parameters {
            Some(parameters) => format!(
                "{name}({})",
                parameters.iter().map(|name| name.replace("__VA_ARGS__", "rest")).join(", ")
            ),
            None => name.to_string(),
        };
        let is_stable = self.expands_alike(unit, name, time) && !events.iter().any(varies);
        match spelling_under(&macros, &written).filter(|_| is_stable) {
            Some(text) => self.push(Pin::Text { name: written, text }),
            None => self.pin_state(name, true, None),
        }
    }

    fn follow_conditional(&mut self, unit: usize, index: usize, need: Need) -> Result<(), Refusal> {
        let mut waiting = vec![(index, need)];
        let stream = self.stream(unit);
        while let Some((index, need)) = waiting.pop() {
            let conditional = &stream.conditionals[index];
            // Where the other branch is taken, the statement is not compiled at all.
            let holds_selection = unit == MAIN && contains(&conditional.tokens, self.tokens);
            if holds_selection
                || conditional.role == Role::IncludeGuard
                || !self.followed.insert((unit, index, need))
            {
                continue;
            }
            if let Some(doubt) = &conditional.doubt {
                return Err(self.refusal(unit, conditional, &doubt.reason, doubt.help));
            }
            self.check_flags_are_known(unit, conditional)?;
            self.pin_platform(unit, index, need)?;
            if conditional.role == Role::Default && need != Need::Code {
                continue;
            }
            for test in &conditional.tests {
                for name in stream.names_in(test) {
                    // A default is covered by the pin on its macro.
                    let is_default =
                        |inner: usize| stream.conditionals[inner].role == Role::Default;
                    let deciders = stream.deciders(&name, test.time).into_iter();
                    waiting.extend(
                        deciders.map(|inner| {
                            (inner, if is_default(inner) { Need::Known } else { need })
                        }),
                    );
                    if need != Need::Known && !stream.is_system_macro(&name, test.time) {
                        self.pin_test(stream, &name, test.by_value, test.time);
                    }
                }
            }
        }
        Ok(())
    }

    /// `reason` has words that follow "which".
    fn refusal(&self, unit: usize, conditional: &Conditional, reason: &str, help: &str) -> Refusal {
        let trail = &self.lowered.trail.units[unit];
        let line = trail.rebase(conditional.directives[0]);
        match trail.parsed.is_built_in(conditional) {
            true => {
                let file = trail.parsed.files[0].path.file_name().unwrap_or_default().display();
                let reason =
                    format!("the loop depends on a standard header of {file}, which {reason}");
                Refusal::new(Code::Preprocessor, self.selected, reason)
            }
            false => {
                let place = self.lowered.program.place(line);
                let reason = format!("the loop depends on the #if at {place}, which {reason}");
                Refusal::new(Code::Preprocessor, self.selected, reason).note(line, "this #if")
            }
        }
        .help(help)
    }

    /// A guard sees only its own file's flags. That another file has the same is evident where both
    /// read the conditional, and otherwise only where the project says how it is compiled.
    fn check_flags_are_known(&self, unit: usize, conditional: &Conditional) -> Result<(), Refusal> {
        let stream = self.stream(unit);
        let file = &stream.files[conditional.directives[0].file.0 as usize];
        if self.lowered.build != Build::Unknown
            || stream.flags.record != Record::Nothing
            || stream.is_built_in(conditional)
            || self.main.files.iter().any(|read| read.path == file.path)
        {
            return Ok(());
        }
        let is_open = |name: &Text, time: usize| {
            let mut later = stream.events_for(name, usize::MAX).flat_map(|event| &event.definition);
            !is_identity(name)
                && stream.macro_at(name, time).is_none()
                && stream.definers(name, time).is_empty()
                && !later.any(|definition| definition.parameters.is_some())
        };
        let mut tests = conditional.tests.iter();
        let Some(test) = tests.find(|test| is_open(&test.name, test.time)) else { return Ok(()) };
        let file = stream.files[0].path.file_name().unwrap_or_default().display();
        let reason =
            format!("tests {}, and nothing says which flags {file} is compiled with", test.name);
        let help = "list the sources in compile_commands.json, put their common flags in \
                    compile_flags.txt, or move the #if into a header that the loop's file includes too";
        Err(self.refusal(unit, conditional, &reason, help))
    }

    /// Pins what a conditional owes to the compiler and to system headers.
    fn pin_platform(&mut self, unit: usize, index: usize, need: Need) -> Result<(), Refusal> {
        let stream = self.stream(unit);
        let conditional = &stream.conditionals[index];
        let names = conditional
            .tests
            .iter()
            .flat_map(|test| stream.names_in(test).into_iter().map(|name| (name, test.time)));
        let names = names
            .filter(|(name, time)| &**name != "__cplusplus" && stream.is_system_macro(name, *time));
        let (names, pin) =
            (names.collect_vec(), Moment { unit: self.main, time: self.include_time });
        let is_default = conditional.role == Role::Default && need != Need::Code;
        let pins = match names.is_empty() {
            true => Ok(Vec::new()),
            false if need == Need::Known || is_default => {
                self.untested.push((unit, index));
                // What it decides is pinned at the loop, which has to see the same headers.
                let is_alike = |(name, time): &&(Text, usize)| {
                    let at_loop = Moment { time: self.loop_time, ..pin };
                    let is_guessed = stream.macro_at(name, *time).is_some();
                    is_guessed
                        || Moment { unit: stream, time: *time }.shares_definers(at_loop, name)
                            && (stream.definers(name, *time).is_empty()
                                || self.expands_alike(unit, name, usize::MAX))
                };
                let other = names.iter().find(|found| unit != MAIN && !is_alike(found));
                other.map_or(Ok(Vec::new()), |(name, _)| Err(name.clone()))
            }
            false => platform::pins(stream, conditional, pin),
        };
        let pins = pins.map_err(|name| {
            let reason = format!("tests {name}, a macro of the system that the loop's guard cannot test in the same way");
            let help = "include the same system headers above the #if and in the loop's file, or test a macro of your own";
            self.refusal(unit, conditional, &reason, help)
        })?;
        pins.into_iter().for_each(|pin| self.push(pin));
        Ok(())
    }

    fn pin_test(&mut self, stream: &Parsed, name: &Text, by_value: bool, time: usize) {
        if !stream.events_for(name, time).any(|event| stream.is_settled(event)) {
            self.pin_state(name, by_value, value_of(stream, name, time).filter(|_| by_value));
        }
    }

    /// Pins a macro as it stands at the `#include`. If it is not defined there yet, it may also
    /// have the value that it gets `later`.
    fn pin_state(&mut self, name: &Text, by_value: bool, later: Option<i128>) {
        let is_defined = self.main.macro_at(name, self.include_time).is_some();
        let value = value_of(self.main, name, self.include_time).filter(|_| by_value);
        let holds = match (is_defined, value, later) {
            (true, Some(0), _) => format!("defined({name}) && ({name}) == 0"),
            (true, Some(value), _) => format!("({name}) == {value}"),
            (true, None, _) => format!("defined({name})"),
            (false, _, Some(value)) => format!("!defined({name}) || ({name}) == {value}"),
            (false, _, None) => format!("!defined({name})"),
        };
        self.push(Pin::Condition { name: name.to_string(), holds });
    }
}

pub fn value_of(stream: &Parsed, name: &str, time: usize) -> Option<i128> {
    let macros: Vec<&Macro> =
        stream.definitions(name, time).into_iter().map(|found| found.1).collect();
    value_under(&macros, name, stream.flags.plain_char())
}
