//! The fuzzer's targets on fixtures with a few seeded faults.

use std::fs;
use std::path::Path;

use kernlift_core::limits::STACK_BYTES;
use kernlift_fuzz::TARGETS;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};

const WORDS: [&str; 14] = [
    "", "\r\n", "\t", "\n\n", "/* é */", "// x\n", "\\\n", "{", "}", ";", "(", "else ", "#if 0\n",
    "\"",
];

fn files(folder: &str) -> Vec<Vec<u8>> {
    let walk = walkdir::WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder));
    let files =
        walk.sort_by_file_name().into_iter().flatten().filter(|entry| entry.path().is_file());
    files.map(|entry| fs::read(entry.path()).unwrap()).collect()
}

fn on_large_stack(work: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work).unwrap().join().unwrap();
}

#[test]
fn damaged_fixtures_break_nothing_and_undo_restores_their_bytes() {
    let folders = [
        "fixtures/loops",
        "fixtures/java",
        "fixtures/annotated",
        "server/kernlift/tests/call",
        "fixtures/released",
    ];
    on_large_stack(move || {
        for ((_, check), folder) in TARGETS.into_iter().zip(folders) {
            let config = ProptestConfig {
                cases: 24,
                rng_seed: RngSeed::Fixed(1),
                failure_persistence: None,
                ..Default::default()
            };
            let faults =
                prop::collection::vec((any::<Index>(), 0..3usize, select(&WORDS[..])), 0..4);
            let (files, mut runner) = (files(&format!("../../{folder}")), TestRunner::new(config));
            let result = runner.run(&(any::<Index>(), faults), |(file, faults)| {
                let mut bytes = file.get(&files).clone();
                for (place, length, word) in faults {
                    let start = place.index(bytes.len());
                    bytes.splice(start..bytes.len().min(start + length), word.bytes());
                }
                check(&bytes);
                Ok(())
            });
            result.unwrap();
        }
    });
}
