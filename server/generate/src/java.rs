//! The record at the end of a generated Java class, by which `sync` names what has changed.

use itertools::Itertools;
use kernlift_ir::Footprint;
use kernlift_kir::{Comment, Item};
pub use kernlift_lower::java::{capitalised, class_name, library_name};
use kernlift_runtime::fingerprint;

/// Names in a class's record that no declaration can have.
const LOOP: &str = "the-loop";
const BYTECODE: &str = "its-bytecode";
const OPENING: &str = "Made from";

/// The names and fingerprints in the record at the end of a class, however that is laid out.
fn recorded(class: &str) -> Vec<(&str, &str)> {
    let record = class.rsplit_once(OPENING).map_or("", |(_, rest)| rest);
    let record = record.split("*/").next().unwrap_or_default();
    record.split_whitespace().filter_map(|word| word.split_once('=')).collect()
}

/// What has changed between a generated class and the one that would be generated now, as a message
/// names it. The launcher declines if there is anything. A class without a record tells nothing.
pub fn changes(old_class: &str, new_class: &str) -> Vec<String> {
    let (old, new) = (recorded(old_class), recorded(new_class));
    let differing =
        new.iter().filter(|entry| !old.is_empty() && !old.contains(entry)).collect_vec();
    // What an edit has brought in has not changed itself.
    let known = differing.iter().filter(|(name, _)| old.iter().any(|(known, _)| known == name));
    let names = known.filter(|(name, _)| *name != BYTECODE).map(|&&(name, _)| match name {
        LOOP => "the loop".to_owned(),
        _ => name.to_owned(),
    });
    match names.collect_vec() {
        names if names.is_empty() && !differing.is_empty() => {
            vec!["the declaration of a name that the loop uses".to_owned()]
        }
        names => names,
    }
}

/// `parts` are the rows of the launcher's table of bytecode.
pub(crate) fn record(footprint: &Footprint, parts: &[String]) -> Item {
    let declarations = footprint.bytecode.declarations.iter();
    let declarations = declarations
        .map(|(name, text)| (if name.is_empty() { LOOP } else { name }, fingerprint(text)));
    let hashes = parts.iter().filter_map(|row| Some(row.split_once(':')?.0)).join(" ");
    let entries = declarations.chain([(BYTECODE, fingerprint(hashes))]);
    let entries = entries.map(|(name, hash)| format!("{name}={}", &hash[..8])).join(" ");
    Item::Comment(Comment::Lines(vec![OPENING.to_owned(), entries]))
}
