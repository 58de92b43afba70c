//! Launchers that are a table and a call.

use crate::{assert_calls, expect, on_both, programs};

/// One test has all the cases, so that the programs are built once.
#[test]
fn a_table_is_launched_whole_or_in_parts_or_declined() {
    let programs = programs();
    expect("tables", 3, &[]);
    for program in programs.iter() {
        let run = program.run().arg("tables").env("KERNLIFT_MEMORY", "3000");
        let outcome = run.output().unwrap();
        assert_calls(&outcome, 3, &[]);
        assert_eq!(outcome.traced("split").count(), 3, "{}", outcome.stderr);
    }
    let mismatches = ["clSetKernelArg failed", "does not match the kernel's parameter 3"];
    for (outcome, mismatch) in on_both("declined_tables").iter().zip(mismatches) {
        let reasons =
            ["no iterations", "overlap", "the check `rows * 40 <= 2000` failed", mismatch];
        assert_calls(outcome, 0, &reasons);
    }
}
