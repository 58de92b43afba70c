//! Where a program reads `errno` or the floating-point flags, which a kernel does not set.
//!
//! A read is *shielded* from what came before the statement that last reset the state, or before
//! the call whose failure it reports. A call of a function with a read that nothing shields is a
//! read itself.

mod flow;
mod state;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use flow::Branch;
pub use state::State;

use crate::lower::Failing;
use crate::stream::{Text, Tokens};
use crate::syntax::outline::Global;
use crate::{Parsed, Sources, Unit, locked};

/// How many calls deep a wrapper of a library function is recognised.
const DEEPEST_WRAPPER: usize = 3;

#[derive(Clone)]
pub struct Read {
    at: usize,
    shield: Option<usize>,
    /// "fetestexcept at line 9 of main.c".
    pub origin: Arc<str>,
}

/// A function, by its unit and the position of its name.
type Key = (usize, usize);

fn key(unit: &Arc<Parsed>, function: &Global) -> Key {
    (Arc::as_ptr(unit) as usize, function.name)
}

/// The reads of one state in a whole program.
#[derive(Default)]
pub struct Readers {
    reads: HashMap<Key, Vec<Read>>,
    /// The first that nothing shields.
    unshielded: Option<Read>,
    /// One that may happen at any time, through a pointer to the state or to its function.
    untimely: Option<Read>,
}

/// What may see the state that the entry function leaves.
pub struct Observation {
    pub state: State,
    /// Those in the entry function.
    reads: Vec<Read>,
    afterwards: Option<Read>,
}

/// All of an [`Observation`] that decides a verdict, wherever its function stands.
#[derive(PartialEq)]
pub struct Exposure {
    reads: Vec<(usize, Option<usize>)>,
    is_read_afterwards: bool,
}

struct Search<'a> {
    root: &'a Unit,
    sources: &'a dyn Sources,
    state: State,
}

/// A use of a function's name.
struct Mention {
    unit: Arc<Parsed>,
    /// The caller and the end of the call, unless the function's address is taken.
    call: Option<(Global, usize)>,
}

fn body(function: &Global) -> Tokens {
    function.body.clone().unwrap_or_default()
}

/// Whether `read` may see what the code at `source` has left.
fn sees(unit: &Parsed, function: &Global, read: &Read, source: &Tokens) -> bool {
    let loops = unit.approach(&body(function), read.at).loops;
    let mut shared = loops.iter().filter(|around| around.contains(&source.start));
    match read.shield {
        None => {
            source.start < read.at || shared.next().is_some() || unit.jumps_back(&body(function))
        }
        Some(shield) => {
            shield < source.start && source.start < read.at
                || shared.any(|around| !around.contains(&shield))
        }
    }
}

/// Whether the function resets the state between `source` and each of its returns.
fn resets_after(unit: &Parsed, function: &Global, state: State, source: &Tokens) -> bool {
    let body = body(function);
    let is_reset = |statement: &Tokens| state.is_reset_by(unit, statement, None);
    let mut exits =
        (source.start..body.end).filter(|&at| unit.text(at) == "return" || at + 1 == body.end);
    exits.all(|exit| {
        let earlier = unit.approach(&body, exit).earlier;
        earlier.iter().any(|statement| source.end <= statement.start && is_reset(statement))
    })
}

impl Observation {
    pub fn exposure(&self, entry: &Global) -> Exposure {
        let relative = |at: usize| at.wrapping_sub(entry.name);
        let reads = self.reads.iter().map(|read| (relative(read.at), read.shield.map(relative)));
        Exposure { reads: reads.collect(), is_read_afterwards: self.afterwards.is_some() }
    }

    /// A read that may see what the `selected` tokens of the entry function leave.
    pub fn read_after(&self, main: &Parsed, selected: &Tokens) -> Option<&Read> {
        let function = main.function_at(selected.start)?;
        let is_exposed = |read: &&Read| match read.shield {
            // The selection is a block, and its own loops may lie between the two.
            Some(shield) if selected.contains(&shield) => {
                (shield..read.at).any(|at| matches!(main.text(at), "for" | "while"))
            }
            _ => sees(main, function, read, selected),
        };
        let later =
            self.afterwards.iter().filter(|_| !resets_after(main, function, self.state, selected));
        self.reads.iter().filter(is_exposed).chain(later).next()
    }
}

impl Unit {
    pub(crate) fn observation(
        &self,
        entry: &Global,
        state: State,
        sources: &dyn Sources,
    ) -> Observation {
        let search = Search { root: self, sources, state };
        let readers = locked(&self.readers)
            .entry(state)
            .or_insert_with(|| Arc::new(search.readers()))
            .clone();
        let reads = readers.reads.get(&key(&self.main, entry)).cloned().unwrap_or_default();
        let afterwards = readers.untimely.clone().or_else(|| search.after_return(&readers, entry));
        Observation { state, reads, afterwards }
    }
}

impl Search<'_> {
    fn readers(&self) -> Readers {
        let mut waiting = Vec::new();
        for unit in self.root.project_mentioning(self.state.words(), self.sources) {
            for function in &unit.outline.definitions {
                for at in body(function).filter(|&at| self.state.is_read_at(&unit, at)) {
                    waiting.push((unit.clone(), function.clone(), at, describe(&unit, at)));
                }
            }
        }
        let (mut readers, mut open) = (Readers::default(), HashSet::new());
        waiting.reverse();
        while let Some((unit, function, at, origin)) = waiting.pop() {
            let read = Read { at, shield: self.shield(&unit, &body(&function), at), origin };
            if unit.before(at) == "&" || unit.text(at) == "__errno_location" {
                readers.untimely = Some(read.clone());
            }
            readers.reads.entry(key(&unit, &function)).or_default().push(read.clone());
            if read.shield.is_some() || !open.insert(key(&unit, &function)) {
                continue;
            }
            readers.unshielded.get_or_insert_with(|| read.clone());
            if unit.has_attribute(function.head(), &["destructor"]) {
                readers.untimely = Some(read.clone());
            }
            for Mention { unit, call } in self.mentions(&unit, &function) {
                match call {
                    Some((caller, end)) => waiting.push((unit, caller, end, read.origin.clone())),
                    None => readers.untimely = Some(read.clone()),
                }
            }
        }
        readers
    }

    /// A read that may see what `entry` leaves to its callers.
    fn after_return(&self, readers: &Readers, entry: &Global) -> Option<Read> {
        let mut waiting = vec![(self.root.main.clone(), entry.clone())];
        let mut seen = HashSet::new();
        while let Some((unit, function)) = waiting.pop().filter(|_| !readers.reads.is_empty()) {
            for Mention { unit, call } in self.mentions(&unit, &function) {
                let Some((caller, end)) = call else {
                    match &readers.unshielded {
                        Some(read) => return Some(read.clone()),
                        None => continue,
                    }
                };
                let (source, reads) = (end..end + 1, readers.reads.get(&key(&unit, &caller)));
                if let Some(read) =
                    reads.into_iter().flatten().find(|read| sees(&unit, &caller, read, &source))
                {
                    return Some(read.clone());
                }
                if !resets_after(&unit, &caller, self.state, &source)
                    && seen.insert(key(&unit, &caller))
                {
                    waiting.push((unit, caller));
                }
            }
        }
        None
    }

    fn mentions(&self, defining: &Arc<Parsed>, function: &Global) -> Vec<Mention> {
        let name = defining.text(function.name);
        let mut units = vec![defining.clone()];
        if name != "main" && !defining.is_static(name) {
            let others = self.root.project_mentioning(&[name], self.sources).into_iter();
            units.extend(others.filter(|unit| unit.definition(name).is_none()));
        }
        let mut mentions = Vec::new();
        for unit in units {
            let is_use = |&at: &usize| {
                !matches!(unit.before(at), "." | "->")
                    && unit.outline.declarations(name).iter().all(|global| global.name != at)
            };
            for at in unit.positions_of(name).into_iter().filter(is_use) {
                let caller = unit.function_at(at).filter(|_| unit.text(at + 1) == "(");
                let call = caller.map(|caller| (caller.clone(), unit.skip(at + 1) - 1));
                mentions.push(Mention { unit: unit.clone(), call });
            }
        }
        mentions
    }

    /// The position of what sets the state anew on every way to the read at `at`.
    fn shield(&self, unit: &Parsed, body: &Tokens, at: usize) -> Option<usize> {
        let way = unit.approach(body, at);
        let resets = way
            .earlier
            .iter()
            .filter(|statement| self.state.is_reset_by(unit, statement, Some(at)));
        let failures = way.branches.iter().filter(|_| self.state == State::Errno);
        let failures = failures.filter_map(|branch| self.failure(unit, branch, &way.earlier));
        resets.map(|statement| statement.start).chain(failures).max().or_else(|| {
            let label = way.label?;
            let gotos = body
                .clone()
                .filter(|&at| unit.text(at) == "goto" && unit.text(at + 1) == unit.text(label));
            let shields =
                gotos.map(|goto| (goto < label).then(|| self.shield(unit, body, goto))?);
            shields.min()?
        })
    }

    /// The end of the earliest call, if the branch is only taken when some call has failed.
    fn failure(&self, unit: &Parsed, branch: &Branch, earlier: &[Tokens]) -> Option<usize> {
        let [any, all] = if branch.holds == Some(false) { ["&&", "||"] } else { ["||", "&&"] };
        let agrees = |says: Option<bool>| branch.holds.zip(says).is_none_or(|(a, b)| a == b);
        let failed = |test: Tokens| {
            let negations = test.clone().filter(|&at| matches!(unit.text(at), "!" | "==")).count();
            let names = test.clone().filter(|&at| unit.is_identifier(at));
            let calls = names.filter_map(|at| match unit.text(at + 1) {
                "(" => Some(at),
                _ => assigned_call(unit, at, earlier),
            });
            let failed =
                calls.filter(|&call| match self.failing(unit, &unit.tokens[call].text, 0) {
                    Failing::Never => false,
                    Failing::WithNull => agrees(Some(negations % 2 == 1)),
                    Failing::Somehow => agrees(says_negative(unit, test.clone())),
                });
            failed.map(|call| unit.skip(call + 1) - 1).max()
        };
        let ways = unit.split(branch.condition.clone(), any).into_iter();
        ways.map(|way| unit.split(way, all).into_iter().filter_map(failed).max()).min()?
    }

    fn failing(&self, unit: &Parsed, name: &Text, depth: usize) -> Failing {
        if let Some(known) = Failing::of(name) {
            return known;
        }
        let others = match unit.definition(name) {
            Some(_) => Vec::new(),
            None => self.root.project_defining(name, self.sources),
        };
        let mut units =
            [unit, &self.root.main].into_iter().chain(others.iter().map(|other| &**other));
        let Some((unit, function)) = units.find_map(|unit| Some((unit, unit.definition(name)?)))
        else {
            return Failing::Somehow;
        };
        let calls = body(function).filter(|&at| unit.is_identifier(at) && unit.text(at + 1) == "(");
        let mut callees =
            calls.map(|at| &unit.tokens[at].text).filter(|callee| !callee.ends_with("printf"));
        match depth < DEEPEST_WRAPPER
            && callees.any(|callee| self.failing(unit, callee, depth + 1) != Failing::Never)
        {
            true => Failing::Somehow,
            false => Failing::Never,
        }
    }
}

/// Whether a comparison holds for a result of -1, if its form tells.
fn says_negative(unit: &Parsed, test: Tokens) -> Option<bool> {
    let is_comparison =
        |&at: &usize| matches!(unit.text(at), "<" | "<=" | ">" | ">=" | "==" | "!=");
    let at = unit.outer(test.clone()).find(is_comparison)?;
    match (unit.text(at), &*unit.spell(at + 1..test.end)) {
        ("<" | "<=", "0") | ("==", "- 1" | "( - 1 )") => Some(true),
        (">" | ">=", "0") | ("!=", "- 1" | "( - 1 )") => Some(false),
        _ => None,
    }
}

/// The call whose result the variable or member at `at` was last given.
fn assigned_call(unit: &Parsed, at: usize, earlier: &[Tokens]) -> Option<usize> {
    let mut before = earlier.iter().rev().flat_map(|statement| statement.clone().rev());
    let value = before.find_map(|name| {
        let after = (name < at && unit.text(name) == unit.text(at))
            .then(|| unit.outer(name + 1..at).find(|&next| unit.text(next) != "["))??;
        (unit.text(after) == "=").then_some(after + 1)
    })?;
    let call = unit.outer(value..at).find(|&next| unit.text(next) != "(")?;
    (unit.is_identifier(call) && unit.text(call + 1) == "(").then_some(call)
}

fn describe(unit: &Parsed, at: usize) -> Arc<str> {
    let span = unit.written(at);
    let file = &unit.files[span.file.0 as usize];
    let word = if unit.is_identifier(at) { unit.text(at) } else { "%m" };
    let name = file.path.file_name().unwrap_or_default().display();
    format!("{word} at line {} of {name}", file.line(span.start)).into()
}
