//! The C library that generated code calls. `include/` has its interface and what has to be inlined,
//! and `library/` the rest. They are joined, so that a project gets a few files and not the folders.

pub mod layout;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use itertools::Itertools;
use kernlift_ir::split_preface;
use sha2::{Digest, Sha256};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Cuda,
    OpenCl,
}

impl Target {
    /// That of a kernel's file.
    pub fn extension(self) -> &'static str {
        match self {
            Target::Cuda => "cu",
            Target::OpenCl => "c",
        }
    }
}

/// A file to write, with `\n` line ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub name: String,
    pub text: String,
}

pub fn fingerprint(text: impl AsRef<[u8]>) -> String {
    Sha256::digest(text)[..8].iter().map(|byte| format!("{byte:02x}")).join("")
}

/// Other line ends, or a formatter's layout, are no edit.
pub fn text_fingerprint(text: &str) -> String {
    fingerprint(layout::essence(text))
}

/// The name and the text of each file in those folders.
const HEADERS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/headers.rs"));

/// What the user's own file includes, through the generated header.
pub const GUARD: &str = "guard.h";

/// What a generated kernel file includes.
pub fn entry(target: Target, is_java: bool) -> &'static str {
    match (target, is_java) {
        (Target::Cuda, false) => "cuda.h",
        (Target::OpenCl, false) => "opencl.h",
        (Target::Cuda, true) => "java_cuda.h",
        (Target::OpenCl, true) => "java_opencl.h",
    }
}

const OPENING: &str = "/* kernlift runtime, text ";

/// Of the headers that went with format 1, which have no such first line.
const UNSTAMPED: &str = "bd324d3e4b18bced 25bd928e0c0fcf71 099be5e982a21fdc \
    7ad9da361c01eb3b fce5b37790466712 3c33abe19ed4b00e";

/// A header with a first line by which any release can tell whether it has been edited.
fn runtime_file(name: &str, text: &str) -> File {
    File { name: name.to_owned(), text: format!("{OPENING}{}. */\n{text}", text_fingerprint(text)) }
}

/// The fingerprint of a header as it was written, and as it is.
fn fingerprints(bytes: &[u8]) -> (Option<String>, String) {
    let text = String::from_utf8_lossy(split_preface(bytes).1);
    match text.strip_prefix(OPENING).and_then(|rest| rest.split_once(". */")) {
        Some((stamp, body)) => (Some(stamp.to_owned()), text_fingerprint(body)),
        None => (None, text_fingerprint(&text)),
    }
}

/// Whether a header is as some release wrote it, but for its layout.
pub fn is_unedited_runtime(bytes: &[u8]) -> bool {
    if joined_files().values().any(|file| file.text.as_bytes() == bytes) {
        return true;
    }
    let (written, now) = fingerprints(bytes);
    written.map_or_else(|| UNSTAMPED.split(' ').any(|known| known == now), |written| written == now)
}

/// Whether a header can stand for `file`.
pub fn is_same_runtime(bytes: &[u8], file: &File) -> bool {
    bytes == file.text.as_bytes() || file.text[OPENING.len()..].starts_with(&fingerprints(bytes).1)
}

/// `text` with the number that tells its library from every other (`include/export.h`).
fn with_release(text: &str) -> String {
    let release = format!("0x{}", fingerprint(text));
    format!(
        "#if defined(KERNLIFT_RELEASE) && KERNLIFT_RELEASE != {release}\n\
         #error \"kernlift: two runtimes meet in one file; print the rules of `kernlift build-rules` again\"\n\
         #endif\n#define KERNLIFT_RELEASE {release}\n\n{text}"
    )
}

/// An `#include` of the CUDA kernel at `path`, whose macros do not reach the kernels after it.
pub fn included_alone(path: &str, text: &str) -> String {
    let defined = text.lines().filter_map(|line| {
        let directive = line.trim_start().strip_prefix('#')?;
        match directive.split([' ', '\t', '(']).filter(|word| !word.is_empty()).next_tuple()? {
            ("define" | "undef", name) => Some(name),
            _ => None,
        }
    });
    let names = defined.chain(["KERNLIFT_GROUP"]).unique().collect_vec();
    let pragmas =
        |way| names.iter().map(|name| format!("#pragma {way}_macro(\"{name}\")\n")).join("");
    format!("{}#include \"{path}\"\n{}", pragmas("push"), pragmas("pop"))
}

/// Whether one of the runtime's macros expands to this name, which is not one of its own.
pub fn is_in_a_macro(name: &str) -> bool {
    fn words(text: &str) -> impl Iterator<Item = &str> {
        text.split(|sign: char| !sign.is_alphanumeric() && sign != '_')
    }
    static WORDS: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
        let mut found = BTreeSet::new();
        for text in HEADERS.iter().map(|(_, text)| text.replace("\\\n", " ")) {
            for definition in text.lines().filter_map(|line| line.strip_prefix("#define KERNLIFT_"))
            {
                let rest = &definition[words(definition).next().map_or(0, str::len)..];
                let split = rest.strip_prefix('(').and_then(|list| list.split_once(')'));
                let (parameters, body) = split.unwrap_or(("", rest));
                let code = body.split("/*").take(1).flat_map(|code| code.split('"').step_by(2));
                let free = code.flat_map(words).filter(|word| !words(parameters).contains(word));
                found.extend(free.map(str::to_owned));
            }
        }
        found
    });
    !name.starts_with("KERNLIFT_") && WORDS.contains(name)
}

/// The headers that have been asked for so far.
fn joined_files() -> MutexGuard<'static, BTreeMap<String, File>> {
    static FILES: Mutex<BTreeMap<String, File>> = Mutex::new(BTreeMap::new());
    FILES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A header as a project gets it.
pub fn file(name: &str) -> File {
    let join = || {
        let text = joined(name, &mut BTreeSet::new());
        let entries = [Target::Cuda, Target::OpenCl].into_iter().cartesian_product([false, true]);
        match entries.map(|(target, is_java)| entry(target, is_java)).contains(&name) {
            true => runtime_file(name, &with_release(&text)),
            false => runtime_file(name, &text),
        }
    };
    joined_files().entry(name.to_owned()).or_insert_with(join).clone()
}

/// The headers that generated code for `target` includes.
pub fn runtime_files(target: Target) -> Vec<File> {
    vec![file(GUARD), file(entry(target, false))]
}

/// The one of them that a kernel's file includes, which is all that Java needs.
pub fn entry_file(target: Target, is_java: bool) -> File {
    file(entry(target, is_java))
}

/// A header with each of ours that it includes in place of its first `#include`. Those at its
/// start go before it instead, as a formatter's time multiplies with each level of `#if`.
fn joined(name: &str, seen: &mut BTreeSet<&'static str>) -> String {
    let &(name, text) = HEADERS
        .iter()
        .find(|(header, _)| *header == name)
        .expect("the runtime includes only its own headers");
    if !seen.insert(name) {
        return String::new();
    }
    let (mut before, mut body, mut is_at_start) = (String::new(), String::new(), true);
    let guard = format!("#ifndef KERNLIFT_{}", name.to_uppercase().replace('.', "_"));
    for line in text.lines() {
        is_at_start &= line == guard || !(line.starts_with("#if") || line.ends_with([';', '{']));
        match line.strip_prefix("#include \"").and_then(|rest| rest.strip_suffix('"')) {
            Some(path) => {
                let included = joined(path.rsplit('/').next().unwrap_or(path), seen);
                if is_at_start { &mut before } else { &mut body }.push_str(&included);
            }
            None if line.is_empty() && body.ends_with("\n\n") => {}
            None => body.extend([line, "\n"]),
        }
    }
    before + &body + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_gives_back_each_macro_that_it_changes() {
        let included =
            included_alone("a/k.cu", "#undef N\r\n # define N(x) x\n#define M\t1\n#if X\n");
        let names = included.lines().map(|line| line.split('"').nth(1).unwrap()).join(" ");
        assert_eq!(names, "N M KERNLIFT_GROUP a/k.cu N M KERNLIFT_GROUP");
    }
}
