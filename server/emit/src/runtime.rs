//! The runtime's headers, joined so that a project gets two files and not the whole folder.

use std::collections::BTreeSet;

use crate::{File, Target};

macro_rules! headers {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../runtime/", $name)))),*] };
}

const HEADERS: &[(&str, &str)] = headers![
    "block.h",
    "call.h",
    "choice.h",
    "clock.h",
    "compare.h",
    "conflicts.h",
    "cuda.h",
    "cuda_groups.h",
    "device.h",
    "guard.h",
    "intervals.h",
    "java.h",
    "java_arrays.h",
    "java_cuda.h",
    "java_opencl.h",
    "java_signals.h",
    "launcher.h",
    "memos.h",
    "names.h",
    "opencl.h",
    "opencl_device.h",
    "opencl_prelude.h",
    "opencl_signals.h",
    "owners.h",
    "parts.h",
    "platform.h",
    "policy.h",
    "residence.h",
    "room.h",
    "rows.h",
    "shapes.h",
    "skim.h",
    "sparse.h",
    "split.h",
    "spread.h",
    "transfer.h",
    "tuning.h",
    "verify.h",
    "windows.h"
];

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
        .find(|(own, _)| *own == name)
        .expect("every header of the runtime is listed");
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
