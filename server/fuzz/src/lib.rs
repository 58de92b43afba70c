//! What must hold for any input: nothing panics, and undoing an extraction restores every byte.
//!
//! `scripts/fuzz` gives these targets to libFuzzer. The tests run them on damaged fixtures.

mod memory;

use std::sync::LazyLock;

use kernlift_core::call::{Kernels, Settings, Wrapped};
use kernlift_core::{Source, Target};
pub use memory::{Memory, doubling, path};

/// Analysing more loops of one input would only slow the search.
const MOST_LOOPS: usize = 3;

pub type Check = fn(&[u8]);

pub const TARGETS: [(&str, Check); 5] = [
    ("c", |bytes| source("a.c", bytes)),
    ("java", |bytes| source("A.java", bytes)),
    ("directives", directives),
    ("kernels", kernels),
    ("stamps", stamps),
];

fn target(bytes: &[u8]) -> Target {
    if bytes.len().is_multiple_of(2) { Target::Cuda } else { Target::OpenCl }
}

fn source(name: &str, bytes: &[u8]) {
    let project = Memory::default().with(name, bytes);
    let Ok(source) = Source::open(&path(name), &project) else { return };
    let is_extracted = !source.stray_calls(&[]).is_empty();
    for start in source.text().for_keywords(0..bytes.len()).take(MOST_LOOPS) {
        let mut edited = project.clone();
        if let Ok(Some(_)) = edited.extract_at(name, start..start, target(bytes))
            && !is_extracted
        {
            // Next to a syntax error a guard may be unreadable, which `sync` then has to report.
            let after = Source::open(&path(name), &edited).unwrap();
            if after.guards().is_empty() {
                assert_eq!(after.stray_calls(&[]).len(), 1);
                continue;
            }
            drop(after);
            edited.undo(name, 0);
            assert!(edited == project, "undoing has left\n{}", edited.text(name));
        }
    }
}

fn directives(bytes: &[u8]) {
    let project = Memory::default().with("a.c", bytes);
    if Source::open(&path("a.c"), &project).is_ok() {
        project.translate("a.c");
    }
}

/// Creates the wrapper of each kernel in `file` for `caller`.
fn wrap(project: &Memory, file: &str, caller: &str) -> Memory {
    let mut wrapped = project.clone();
    let Ok(kernels) = Kernels::read(&path(file), &path(caller), project) else { return wrapped };
    for (name, _) in kernels.list().into_iter().take(MOST_LOOPS) {
        for file in kernels.wrap(&name, Settings::default(), true).into_iter().flat_map(|w| w.files)
        {
            wrapped = wrapped.with(&file.path.to_string_lossy(), file.text);
        }
    }
    wrapped
}

fn kernels(bytes: &[u8]) {
    let is_cuda = bytes.windows(10).any(|word| word == b"__global__");
    let file = if is_cuda { "k.cu" } else { "k.cl" };
    let caller = if bytes.len().is_multiple_of(2) { "a.c" } else { "A.java" };
    wrap(&Memory::default().with(file, bytes).with(caller, ""), file, caller);
}

/// The generated files that `stamps` damages.
const STAMPED: [&str; 4] = ["f_kernel.h", "f_kernel.c", "k_call.h", "k_call.c"];

static EXTRACTED: LazyLock<Memory> = LazyLock::new(|| {
    let kernel = "kernel void k(global int *v) { v[get_global_id(0)] = 1; }";
    let mut project = Memory::default().with("a.c", doubling("f")).with("k.cl", kernel);
    project.extracted("a.c", Target::OpenCl);
    wrap(&project, "k.cl", "a.c")
});

fn stamps(bytes: &[u8]) {
    let project = EXTRACTED.clone().with(STAMPED[bytes.len() % STAMPED.len()], bytes);
    let Ok(source) = Source::open(&path("a.c"), &project) else { return };
    let guards = source.guards();
    source.stray_calls(&guards);
    for guard in guards {
        drop((guard.status(), guard.regenerate(None), guard.undo()));
    }
    drop(Wrapped::at(&path("k_call.h"), &project).map(|wrapper| wrapper.staleness()));
}
