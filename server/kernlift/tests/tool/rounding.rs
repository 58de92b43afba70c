//! Subscripts that floating-point arithmetic decides, where either side may fuse or regroup it.

use kernlift_testkit::{Build, Target};

use crate::folder::Folder;

/// `0.7f * 10 - 6` is 1 as it is written, and just below 1 if it is fused.
const HISTOGRAM: &str = r#"#include <stdio.h>

void count(int n, const float *x, float scale, float shift, int *counts) {
    for (int i = 0; i < n; i++) counts[(int)(x[i] * scale + shift)]++;
}

int main(void) {
    static float x[1000];
    static int counts[4];
    volatile float scale = 10, shift = -6;
    for (int i = 0; i < 1000; i++) x[i] = i % 2 ? 0.7f : 0.95f;
    count(1000, x, scale, shift, counts);
    printf("%d %d %d %d\n", counts[0], counts[1], counts[2], counts[3]);
}
"#;

/// The same subscript, into a thread's own array.
fn with_local_array() -> String {
    let body = "{ int t[4] = {1, 2, 3, 4}; counts[i % 4] += t[(int)(x[i] * scale + shift) - 1]; }";
    HISTOGRAM.replace("counts[(int)(x[i] * scale + shift)]++;", body)
}

/// Whether the kernel ran, in a build that prints what it does on the CPU.
#[track_caller]
fn launches(source: &str, target: Target, option: &str, flags: &[&str]) -> bool {
    let folder = Folder::new().with("main.c", source);
    folder.extract(&format!("main.c --lines 4 --target {} {option}", target.name()));
    let program = Build::new(&folder.path("")).flags(flags.to_vec()).on_device(target).unwrap();
    let on_cpu = program.run().env("KERNLIFT_MODE", "cpu").output().unwrap();
    let outcome = program.run().output().unwrap();
    assert_eq!(outcome.stdout, on_cpu.stdout, "{}", outcome.stderr);
    outcome.traced("fallback").count() == 0
}

#[test]
fn a_kernel_that_may_fuse_finds_the_loops_subscripts() {
    assert!(launches(HISTOGRAM, Target::OpenCl, "--fma --fast-math", &[]));
    assert!(launches(HISTOGRAM, Target::Cuda, "--fma --fast-math", &[]));
}

#[test]
fn a_kernel_that_may_fuse_stays_within_its_local_arrays() {
    assert!(launches(&with_local_array(), Target::OpenCl, "--fma", &[]));
}

#[test]
fn a_host_that_fuses_gets_its_own_subscripts() {
    // Only a CPU that has the instruction declines.
    launches(HISTOGRAM, Target::OpenCl, "", &["-O2", "-march=native", "-ffp-contract=fast"]);
}
