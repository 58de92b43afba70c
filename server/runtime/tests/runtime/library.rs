//! One compiled library for the kernel files of a program.

use std::fs;

use kernlift_testkit::Target;

use crate::{assert_calls, build, project};

/// Each copy of `calls.c` offers the case `once`, which launches a small loop.
#[test]
fn each_file_keeps_its_own_settings_and_release() {
    let project = project(&[Target::OpenCl], &["calls"]);
    let folder = project.path().join("opencl");
    let text = fs::read_to_string(folder.join("calls.c")).unwrap();
    let eager = "#define KERNLIFT_MIN_WORK 0\n";
    fs::write(folder.join("narrow.c"), format!("{eager}#define KERNLIFT_GROUP 8\n{text}")).unwrap();

    // If this one called the library, it would not say that it is the other.
    let header = kernlift_runtime::file("opencl.h").text;
    let release = header.split("#define KERNLIFT_RELEASE ").nth(1).unwrap().lines().next().unwrap();
    let other =
        header.replace(release, "0x2").replace("(call, \"done\")", "(call, \"done by the other\")");
    fs::create_dir_all(folder.join("other/kernlift_runtime")).unwrap();
    fs::write(folder.join("other/kernlift_runtime/opencl.h"), other).unwrap();
    fs::write(folder.join("other/calls.c"), eager.to_owned() + &text.replace("\"../", "\"../../"))
        .unwrap();

    let program = build(&project).on_device(Target::OpenCl).unwrap();
    let outcome = program.run().as_gpu().arg("once").env("KERNLIFT_MODE", "auto").output().unwrap();
    assert_calls(&outcome, 2, &["too little work"]);
    let groups: Vec<_> =
        outcome.traced("launch").filter_map(|line| line.split(" of ").nth(1)).collect();
    assert_eq!(groups, ["8 x 1 x 1", "128 x 1 x 1"]);
    assert!(outcome.traced("done").eq(["", "by the other"]), "{}", outcome.stderr);
    assert_eq!(outcome.traced("device").count(), 1);
}

/// A macro of one kernel's file would otherwise hold for all that share the library.
#[test]
fn the_library_takes_no_setting_from_a_macro() {
    for header in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/library")).unwrap() {
        let path = header.unwrap().path();
        let text = fs::read_to_string(&path).unwrap();
        let code = text
            .split('"')
            .step_by(2)
            .flat_map(|part| part.split(|sign: char| !sign.is_alphanumeric() && sign != '_'));
        for word in code {
            let settings = [
                "KERNLIFT_GROUP",
                "KERNLIFT_SQUARE",
                "KERNLIFT_MIN_WORK",
                "KERNLIFT_UNIT",
                "__FAST_MATH__",
                "kernlift_is_fast_math_program",
            ];
            assert!(!settings.contains(&word), "{} has {word}", path.display());
        }
    }
}
