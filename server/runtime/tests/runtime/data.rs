//! Ranges, rows, scratch copies and reductions. The cases check their own results.

use kernlift_testkit::Run;

use crate::{assert_calls, expect, on_both, programs};

#[test]
fn ranges_are_covered_and_clipped() {
    expect("arithmetic", 0, &["is too large"]);
}

#[test]
fn ranges_may_be_offset_empty_or_null() {
    expect("offset_ranges", 1, &[]);
}

#[test]
fn a_written_range_may_not_overlap_another() {
    let reasons =
        ["in and copy overlap", "total and odd overlap", "in and i overlap", "in is a null"];
    expect("overlaps", 1, &reasons);
}

#[test]
fn an_update_keeps_what_others_wrote_meanwhile() {
    expect("gaps_survive", 1, &[]);
}

#[test]
fn every_shape_of_launch_covers_its_box() {
    expect("shapes", 6, &[]);
    expect("impossible_shapes", 0, &["too many", "empty"]);
}

#[test]
fn scratch_copies_and_partial_results_work() {
    expect("reduction", 1, &[]);
}

#[test]
fn too_much_memory_falls_back() {
    expect("too_large", 0, &["do not fit"; 2]);
}

#[test]
fn an_element_may_not_be_written_by_one_iteration_and_used_by_another() {
    expect("scattering", 1, &["out[-17] is used by iterations 3 and 9"]);
    let conflict = "cells[1][2] is used by iterations -1 and 0";
    expect("claims", 0, &[conflict, "iterations 0 and 1", "no kernel", "no kernel"]);
    expect("claimed_rows", 0, &["table[2].cells[7] is used by iterations 2 and 5"]);
}

#[test]
fn a_checked_range_widens_to_exactly_what_was_missed() {
    for outcome in on_both("widening") {
        assert_calls(&outcome, 1, &[]);
        assert!(outcome.traced("widen").eq(["next to [0, 4)", "next to [0, 7)"]));
    }
    expect("widening_gives_up", 0, &["after 64 launches", "overlap", "too far"]);
}

#[test]
fn rows_are_packed_into_one_copy_each() {
    for program in programs().iter() {
        let outcome = program.run().arg("many_rows").as_gpu().output().unwrap();
        assert_calls(&outcome, 1, &[]);
        assert_eq!(outcome.traced("copy").count(), 5 + 2);
    }
    expect("many_rows", 1, &[]);
}

#[test]
fn only_rows_that_are_read_may_overlap() {
    let reasons = [
        "two rows of to[].cells overlap",
        "from[][] and to[].cells overlap",
        "to[].cells is a null pointer",
        "part of an element",
    ];
    expect("overlapping_rows", 1, &reasons);
}

#[test]
fn no_kernel_races_or_leaves_its_buffers() {
    let [opencl, cuda] = &*programs();
    for case in ["once", "offset_ranges", "reduction", "widening", "few_rows"] {
        assert_calls(&opencl.run().arg(case).under_oclgrind().output().unwrap(), 1, &[]);
        assert_calls(&cuda.run().arg(case).reversed().output().unwrap(), 1, &[]);
    }
}

#[test]
fn the_test_devices_expose_faulty_kernels() {
    let [opencl, cuda] = &*programs();
    let complaint = |run: Run| run.output().unwrap_err().to_string();
    assert!(complaint(opencl.run().arg("racing").under_oclgrind()).contains("data race"));
    assert!(complaint(opencl.run().arg("off_by_one").under_oclgrind()).contains("Invalid write"));
    assert!(complaint(cuda.run().arg("off_by_one")).contains("heap-buffer-overflow"));
    assert_eq!(cuda.run().arg("racing").output().unwrap().stdout, "299");
    assert_eq!(cuda.run().arg("racing").reversed().output().unwrap().stdout, "0");
}
