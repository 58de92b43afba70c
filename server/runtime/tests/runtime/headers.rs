//! The headers compile cleanly, and pins stop a build with a clear message.

use std::process::Command;

use kernlift_testkit::{Target, execute};

use crate::{build, project};

const COMPILERS: [&str; 2] = ["gcc", "clang"];

#[test]
fn the_opencl_runtime_is_clean_in_every_dialect() {
    let project = project(&[Target::OpenCl], &["guarded", "indirect", "rows", "tables"]);
    for compiler in COMPILERS {
        for flags in [
            &["-std=c99", "-Wshadow"][..],
            &["-std=c99", "-DKERNLIFT_LINKED"],
            &["-std=c99", "-DKERNLIFT_LIBRARY"],
            &["-std=c99", "-D_POSIX_C_SOURCE=1", "-DKERNLIFT_VERIFY"],
            &["-std=c11", "-D_XOPEN_SOURCE=700", "-DCL_TARGET_OPENCL_VERSION=300"],
            &["-std=gnu17", "-D_GNU_SOURCE", "-DKERNLIFT_VERIFY"],
        ] {
            let build = build(&project).plain().flags(["-pedantic"]).flags(flags.iter().copied());
            build.check_syntax(compiler).unwrap();
        }
    }
}

#[test]
fn the_cuda_runtime_compiles_with_nvcc() {
    for (program, flag) in [("verified", "-DKERNLIFT_VERIFY"), ("tables", "-DKERNLIFT_LINKED")] {
        build(&project(&[Target::Cuda], &[program]))
            .flags([flag, "-O2"])
            .check_with_nvcc()
            .unwrap();
    }
}

#[test]
fn a_broken_pin_names_what_changed() {
    let project = project(&[Target::OpenCl], &["guarded"]);
    for (change, what) in [
        ("-DSCALE=0.1", "SCALE"),
        ("-DREAL=double", "the type of x"),
        ("-DREAL=int", "the type of x"),
        ("-DCOUNT=unsigned long", "the type of count"),
        ("-DCOUNT=char *", "the type of count"),
        ("-DFIRST=int", "the layout of item"),
        ("-DOPERATOR", "MIX"),
    ] {
        for compiler in COMPILERS {
            let mut command = Command::new(compiler);
            command.args(["-std=c99", "-fsyntax-only", change]);
            let outcome = execute(command.arg(project.path().join("opencl/guarded.c"))).unwrap();
            let errors: Vec<_> = outcome.stderr.lines().filter(|l| l.contains("error:")).collect();
            let message = format!("kernlift: {what} has changed since the kernel was generated");
            assert!(matches!(errors[..], [error] if error.contains(&message)), "{errors:#?}");
        }
    }
}
