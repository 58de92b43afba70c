//! The command that builds the result.

use kernlift_core::{Advice, Target};

use kernlift_fuzz::{Memory, doubling};

const MAIN: &str = "int main(void) { return 0; }\n";

fn advice(project: Memory, name: &str, rest: &str, target: Target) -> Advice {
    project.with(name, &(doubling("f") + rest)).extracted(name, target).advice
}

#[test]
fn flags_are_kept_moved_and_quoted() {
    let flags = ["-DA=$(b c)", "-I", "inc", "-std=c99", "-O3", "-Wall", "-c", "-o", "-Dx.o", "-lz"];
    let project = Memory::default().listing("src/-my prog.c", &flags);
    let advice = advice(project, "src/-my prog.c", MAIN, Target::OpenCl);
    assert_eq!(
        advice.command,
        "cc '-DA=$(b c)' -I../inc -std=c99 -O3 -ffp-contract=off './-my prog.c' f_kernel.c -lz \
         -lOpenCL -lm -o './-my prog'"
    );
    assert!(advice.text.contains("-DKERNLIFT_CPU_ONLY -ffp-contract=off './-my prog.c' -lz -lm"));
    assert!(advice.text.contains("KERNLIFT_MODE=device"));
}

#[test]
fn earlier_kernels_of_either_target_are_included() {
    let mut project = Memory::default().with("main.c", &(doubling("g") + MAIN));
    project.extracted("main.c", Target::Cuda);
    let earlier = project.text("main.c").to_owned();
    assert_eq!(
        advice(project, "main.c", &earlier, Target::OpenCl).command,
        "nvcc --fmad=false -arch=all-major -O2 -Xcompiler -ffp-contract=off main.c g_kernel.cu \
         f_kernel.c -lOpenCL -lm -o main"
    );
}

#[test]
fn a_database_supplies_the_rest_of_one_program() {
    let project = || {
        let files = Memory::default().with("app.c", MAIN).with("util/u.c", "").with("test.c", MAIN);
        files.listing("lib.c", &[]).listing("app.c", &["-Iutil"]).listing("util/u.c", &["-DU"])
    };
    let one = advice(project(), "lib.c", "", Target::OpenCl);
    assert_eq!(
        one.command,
        "cc -O2 -DU -ffp-contract=off util/u.c -c -o app-1.o && \
         cc -O2 -Iutil -ffp-contract=off lib.c app.c app-1.o f_kernel.c -lOpenCL -lm -o app"
    );
    assert!(one.text.contains("-DU -DKERNLIFT_CPU_ONLY"), "{}", one.text);

    let single = advice(project(), "lib.c", MAIN, Target::OpenCl);
    assert!(single.command.contains(" lib.c lib-1.o f_kernel.c"));

    let several = advice(project().listing("test.c", &[]), "lib.c", "", Target::OpenCl);
    assert!(several.command.contains(" lib.c f_kernel.c"));
    assert!(several.text.contains("lib.c has no main: add"));
}

#[test]
fn without_a_database_headers_lead_to_sources() {
    let project = Memory::default().with("u.h", "").with("u.c", "").with("unrelated.c", "");
    let rest = format!("#include \"u.h\"\n{MAIN}");
    let advice = advice(project, "main.c", &rest, Target::OpenCl);
    assert!(advice.command.contains(" main.c u.c f_"));
    assert_eq!(advice.warning(), None);
}

#[test]
fn a_kernel_that_is_not_saved_yet_is_included() {
    let project = Memory::default().with("g_kernel.h", "").with("g_kernel.c", "");
    let rest = format!("#include \"g_kernel.h\"\n{MAIN}");
    let command = advice(project, "main.c", &rest, Target::OpenCl).command;
    assert!(command.contains(" main.c g_kernel.c f_kernel.c "), "{command}");
}
