//! The macros that a compiler or a system header may define.
//!
//! The preprocessor only guesses at them, from the small built-in headers. To know which names are
//! in question, the machine's own headers are searched for a `#define`, under whatever condition.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::Sources;
use crate::preprocess::places;
use crate::stream::{Provider, Role, Stream, Text};

/// How the macros begin by which a compiler tells what it is, and what it compiles for.
const IDENTITIES: &str = "__GNUC __clang __llvm _MSC_ __INTEL __ICC __NVCC __NVCOMPILER __CUDA \
    __PGI __TINYC __MINGW __CYGWIN __STDC __STRICT_ANSI __cplusplus __has_ _WIN __APPLE __MACH \
    __linux __unix __ELF __FreeBSD __ANDROID __EMSCRIPTEN __x86_64 __amd64 __i386 __aarch64 __arm \
    __ARM __powerpc __riscv _M_ __LP64 _LP64 __SIZEOF_ __BYTE_ORDER__ __ORDER_";

/// The same for those that it defines because of a flag.
const FLAGGED: &str = "__OPTIMIZE _OPENMP _OPENACC __SSE __SSSE __AVX __FMA __FAST_MATH";

/// The same for those of the headers that come with a compiler, or with C itself.
const STANDARD: &str = "_ FLT_ DBL_ LDBL_ DECIMAL_DIG ATOMIC_ va_ M_ FP_ FE_";

fn starts_with_any(name: &str, prefixes: &str) -> bool {
    prefixes.split(' ').any(|prefix| name.starts_with(prefix))
}

pub fn is_identity(name: &str) -> bool {
    starts_with_any(name, IDENTITIES) || matches!(name, "linux" | "unix")
}

/// Whether the macro is there from the start of a file, if at all.
fn is_predefined(name: &str) -> bool {
    is_identity(name) || starts_with_any(name, FLAGGED) || name == "NDEBUG"
}

/// For each name that a unit's conditions test, which of its system headers may define it.
#[derive(Default)]
pub struct SystemMacros(HashMap<Text, BTreeSet<Text>>);

/// What one file on the machine says.
#[derive(Default)]
struct Header {
    defines: Vec<Text>,
    includes: Vec<PathBuf>,
}

fn read_header(path: &Path, tested: &HashSet<Text>, sources: &dyn Sources) -> Option<Header> {
    let (bytes, mut header) = (sources.read(path)?, Header::default());
    for at in memchr::memchr_iter(b'#', &bytes) {
        let rest = &bytes[at + 1..];
        let line = &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())];
        let line = String::from_utf8_lossy(line.trim_ascii_start());
        if let Some(definition) = line.strip_prefix("define") {
            let name = definition.trim_start().split([' ', '\t', '(', '\r', '\\']).next();
            header.defines.extend(name.and_then(|name| tested.get(name)).cloned());
        } else if line.starts_with("include")
            && let Some(name) = line.split(['<', '>', '"']).nth(1)
        {
            header.includes.extend(places(name));
            let is_beside = line.contains('"') && !name.contains("..");
            header.includes.extend(is_beside.then(|| path.with_file_name(name)));
        }
    }
    Some(header)
}

impl SystemMacros {
    pub fn of(stream: &Stream, sources: &dyn Sources) -> SystemMacros {
        let conditionals = stream
            .conditionals
            .iter()
            .filter(|found| found.role != Role::IncludeGuard && !stream.is_built_in(found));
        let tests = conditionals.flat_map(|found| &found.tests);
        let names = tests.flat_map(|test| stream.names_in(test));
        let tested: HashSet<Text> = names.filter(|name| !is_predefined(name)).collect();
        let (mut read, mut macros) = (HashMap::new(), SystemMacros::default());
        for (included, _) in stream.system_headers.iter().filter(|_| !tested.is_empty()) {
            let mut waiting: Vec<PathBuf> = places(included).collect();
            let (mut seen, mut defined, mut is_found) = (HashSet::new(), Vec::new(), false);
            while let Some(path) = waiting.pop() {
                if seen.insert(path.clone())
                    && let Some(header) =
                        read.entry(path).or_insert_with_key(|at| read_header(at, &tested, sources))
                {
                    is_found = true;
                    defined.extend(header.defines.iter().cloned());
                    waiting.extend(header.includes.iter().cloned());
                }
            }
            if !is_found {
                let is_likely = |name: &&Text| {
                    starts_with_any(name, STANDARD)
                        || name.ends_with("_MAX")
                        || name.ends_with("_MIN")
                };
                defined.extend(tested.iter().filter(is_likely).cloned());
            }
            for name in defined {
                macros.0.entry(name).or_default().insert(included.clone());
            }
        }
        macros
    }
}

impl crate::Parsed {
    /// The system headers, of those included before `time` events, that may define `name`.
    pub(super) fn definers(&self, name: &str, time: usize) -> BTreeSet<&Text> {
        let all = self.system_macros.get().and_then(|macros| macros.0.get(name));
        let definers =
            self.headers_at(time).filter(|header| all.is_some_and(|all| all.contains(*header)));
        definers.collect()
    }

    pub(super) fn headers_at(&self, time: usize) -> impl Iterator<Item = &Text> {
        self.system_headers.iter().filter(move |(_, at)| *at <= time).map(|(header, _)| header)
    }

    /// Whether, after `time` events, what `name` is depends on the compiler or on system headers.
    pub(super) fn is_system_macro(&self, name: &str, time: usize) -> bool {
        let latest = self.events_for(name, time).filter(|event| !event.skipped).last();
        match latest.map(|event| event.provider) {
            Some(Provider::Project) => false,
            Some(Provider::Library) => true,
            _ => {
                name.starts_with('_')
                    || is_predefined(name)
                    || !self.definers(name, time).is_empty()
            }
        }
    }

    /// The feature-test macros, such as `_GNU_SOURCE`, which change what system headers define.
    pub(super) fn features(&self) -> BTreeSet<&str> {
        let names =
            self.history.keys().filter(|name| name.starts_with('_') && name.ends_with("_SOURCE"));
        let defined = names.filter_map(|name| self.macro_at(name, usize::MAX));
        defined.map(|(_, definition)| definition.spelling.as_str()).collect()
    }
}
