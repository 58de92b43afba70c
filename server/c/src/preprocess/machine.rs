//! What the machine's own headers say of the names that a unit's conditions test.
//!
//! The built-in headers are small, so that `#ifdef EAGAIN` would come out false. Where a system
//! header defines such a name as a plain constant, under no condition, the unit is read again with
//! that definition. It is still a guess, which the generated header checks.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use crate::Sources;
use crate::stream::{Role, Stream, Text};

/// For each system header, the constants that have been learnt from it.
pub type Learnt = BTreeMap<Text, Constants>;
/// Each name with its macro's body.
type Constants = BTreeMap<Text, String>;

/// The places where a header of this name may lie.
pub fn places(name: &str) -> impl Iterator<Item = PathBuf> {
    let multiarch = format!("/usr/include/{}-linux-gnu", std::env::consts::ARCH);
    ["/usr/local/include".into(), multiarch, "/usr/include".into()]
        .into_iter()
        .map(move |folder| Path::new(&folder).join(name))
}

/// The words of each directive that stands under no condition but a guard against repetition.
fn unconditional(text: &str) -> Vec<Vec<&str>> {
    let directives = text.lines().filter_map(|line| line.trim_start().strip_prefix('#'));
    let mut directives = directives
        .map(|line| line.split("/*").next().unwrap_or(line).split_whitespace().collect::<Vec<_>>())
        .peekable();
    let (mut are_guards, mut found) = (Vec::new(), Vec::new());
    while let Some(words) = directives.next() {
        match words[..] {
            ["ifndef", name] => are_guards
                .push(directives.peek().is_some_and(|next| next.starts_with(&["define", name]))),
            [first, ..] if first.starts_with("if") => are_guards.push(false),
            [first, ..] if first.starts_with("el") => {
                are_guards.last_mut().into_iter().for_each(|is_guard| *is_guard = false)
            }
            ["endif", ..] => drop(are_guards.pop()),
            _ if are_guards.iter().all(|&is_guard| is_guard) => found.push(words),
            _ => {}
        }
    }
    found
}

/// Whether a macro's body is a number, or the name of another constant.
fn is_constant(body: &str) -> bool {
    let is_number = body.starts_with(|first: char| first.is_ascii_digit());
    body.chars().all(|letter| {
        letter == '_' || letter.is_ascii_alphanumeric() && (is_number || !letter.is_lowercase())
    })
}

fn definitions(header: &str, wanted: &BTreeSet<Text>, sources: &dyn Sources) -> Constants {
    let (mut waiting, mut seen, mut found) =
        (vec![header.to_owned()], HashSet::new(), Constants::new());
    while let Some(header) = waiting.pop() {
        let Some(bytes) = places(&header).find_map(|path| sources.read(&path)) else { continue };
        for words in unconditional(&String::from_utf8_lossy(&bytes)) {
            match words[..] {
                ["define", name, body] if wanted.contains(name) && is_constant(body) => {
                    found.insert(name.into(), body.to_owned());
                }
                ["include", written] if written.starts_with('<') => {
                    let name = written.trim_matches(['<', '>']).to_owned();
                    waiting.extend(seen.insert(name.clone()).then_some(name));
                }
                _ => {}
            }
        }
    }
    found
}

pub fn learn(stream: &Stream, sources: &dyn Sources) -> Learnt {
    let conditionals = (stream.conditionals.iter())
        .filter(|found| found.role != Role::IncludeGuard && !stream.is_built_in(found));
    let unknown: Vec<_> = (conditionals.flat_map(|found| &found.tests))
        .filter(|test| !test.name.starts_with('_'))
        .filter(|test| stream.events_for(&test.name, test.time).next().is_none())
        .collect();
    let learnt = stream.system_headers.iter().filter_map(|(header, time)| {
        let later = unknown.iter().filter(|test| *time <= test.time);
        let wanted: BTreeSet<Text> = later.map(|test| test.name.clone()).collect();
        let found = (!wanted.is_empty()).then(|| definitions(header, &wanted, sources))?;
        (!found.is_empty()).then(|| (header.clone(), found))
    });
    learnt.collect()
}
