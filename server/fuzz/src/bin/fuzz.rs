//! Gives libFuzzer the target that `KERNLIFT_FUZZ` names.
#![no_main]

use std::sync::LazyLock;

use kernlift_fuzz::{Check, TARGETS};

static CHECK: LazyLock<Check> = LazyLock::new(|| {
    let name = std::env::var("KERNLIFT_FUZZ").unwrap_or_default();
    TARGETS.iter().find(|(listed, _)| *listed == name).expect("KERNLIFT_FUZZ names a target").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| CHECK(bytes));
