//! The report of a program built with `-DKERNLIFT_VERIFY`.

use std::process::Command;

use kernlift_testkit::{Run, Target, succeed};
use serde_json::{Value, json};

use crate::{build, project};

/// The lines that a run reports. Each call must have run its loop once.
fn report(run: Run) -> Vec<Value> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let run = run.env("KERNLIFT_MODE", "auto").env("KERNLIFT_VERIFY_REPORT", file.path());
    let loops = run.output().unwrap().stdout;
    let text = std::fs::read_to_string(file.path()).unwrap();
    assert_eq!(loops, "1".repeat(text.lines().count()));
    text.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

fn differing(run: Run) -> Vec<Value> {
    report(run).into_iter().map(|line| line["differing"].clone()).collect()
}

fn check_agreement(run: &Run) {
    assert_eq!(run.clone().arg("agreeing").output().unwrap().stdout, "0");
    let mut line = report(run.clone().arg("agreeing")).remove(0);
    for time in ["device_seconds", "loop_seconds"] {
        assert!(line.as_object_mut().unwrap().remove(time).unwrap().is_number());
    }
    let expected = json!({
        "kernel": "fill", "declined": null, "exact": true, "compared": 33, "differing": 0,
        "largest_error": 0, "largest_at": null, "first": null,
    });
    assert_eq!(line, expected);

    let reasons = ["the check `name != \"13\"` failed", "the loop has no iterations"];
    let expected = reasons.map(|reason| json!({ "kernel": "fill", "declined": reason }));
    assert_eq!(report(run.clone().arg("declined")), expected);
}

fn check_differences(run: &Run) {
    let lines = report(run.clone().arg("wrong"));
    let first =
        |element, device, on_cpu| json!({ "element": element, "device": device, "loop": on_cpu });
    assert_eq!(lines[0]["first"], first("bodies[1][2].v[1]", "6.5", "nan"));
    assert_eq!(lines[0]["largest_error"], 1e308);
    assert_eq!(lines[1]["first"], first("bodies[1][1].count", "0", "-2"));
    assert_eq!(lines[1]["differing"], 2);
    assert_eq!(lines[1]["largest_at"], "bodies[1][1].count");
    assert_eq!(lines[2]["first"], first("i", "8", "9"));
}

fn check_tolerances(run: &Run) {
    let rounded = run.clone().arg("rounded");
    assert_eq!(differing(rounded.clone()), [1, 0]);
    assert_eq!(differing(rounded.clone().env("KERNLIFT_VERIFY_RELATIVE", "1e-3")), [0, 0]);
    assert_eq!(differing(rounded.clone().env("KERNLIFT_VERIFY_RELATIVE", "0")), [1, 1]);
    assert_eq!(differing(rounded.env("KERNLIFT_VERIFY_ABSOLUTE", "0.001")), [0, 0]);
}

fn check_decimal_comma(run: &Run) {
    let locales = tempfile::tempdir().unwrap();
    let mut localedef = Command::new("localedef");
    succeed(localedef.args(["-i", "de_DE", "-f", "ISO-8859-1"]).arg(locales.path().join("de_DE")))
        .expect("scripts/setup installs the locales");
    let run = run.clone().arg("decimal_comma").env("LOCPATH", locales.path());
    let lines = report(run.env("KERNLIFT_VERIFY_ABSOLUTE", "0.5"));
    assert_eq!(lines[0]["differing"], 0);
    assert_eq!(lines[1]["first"]["loop"], "8.25");
}

#[test]
fn each_call_is_compared_with_its_loop() {
    for target in Target::ALL {
        let project = project(&[target], &["verified"]);
        let program = build(&project).flags(["-DKERNLIFT_VERIFY"]).on_device(target).unwrap();
        check_agreement(&program.run());
        check_differences(&program.run());
        check_tolerances(&program.run());
        check_decimal_comma(&program.run());
    }
}
