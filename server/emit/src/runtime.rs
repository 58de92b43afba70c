//! The runtime's headers, joined so that a project gets two files and not the whole folder.

use std::collections::BTreeSet;

use crate::{File, Target};

/// The name and the text of each file in `runtime/`.
const HEADERS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/headers.rs"));

/// What the user's own file includes, through the generated header.
pub(crate) const GUARD: &str = "guard.h";

/// What a generated kernel file includes.
pub fn entry(target: Target, is_java: bool) -> &'static str {
    match (target, is_java) {
        (Target::Cuda, false) => "cuda.h",
        (Target::OpenCl, false) => "opencl.h",
        (Target::Cuda, true) => "java_cuda.h",
        (Target::OpenCl, true) => "java_opencl.h",
    }
}

fn file(name: &str) -> File {
    File { name: name.to_owned(), text: joined(name, &mut BTreeSet::new()) }
}

/// The headers that generated code for `target` includes.
pub fn runtime_files(target: Target) -> Vec<File> {
    vec![file(GUARD), file(entry(target, false))]
}

/// The one of them that a kernel's file includes, which is all that Java needs.
pub fn entry_file(target: Target, is_java: bool) -> File {
    file(entry(target, is_java))
}

/// A header with each of ours that it includes in place of its first `#include`.
fn joined(name: &str, seen: &mut BTreeSet<&'static str>) -> String {
    let &(name, text) = HEADERS
        .iter()
        .find(|(header, _)| *header == name)
        .expect("the runtime includes only its own headers");
    let lines = text.lines().filter({
        let is_new = seen.insert(name);
        move |_| is_new
    });
    lines
        .map(|line| {
            match line.strip_prefix("#include \"").and_then(|rest| rest.strip_suffix('"')) {
                Some(included) => joined(included, seen),
                None => format!("{line}\n"),
            }
        })
        .collect()
}
