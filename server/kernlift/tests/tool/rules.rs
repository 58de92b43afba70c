//! `kernlift build-rules`, by building with what it prints.

use crate::folder::{Folder, PROGRAM};

/// The loop that is extracted needs a macro and a folder that only the build knows of.
const FLAGS: &str = "-DBY=3 -Iinclude";
const MAKEFILE: &str = "CFLAGS = -Wall -std=c99 -DBY=3 -Iinclude
include kernlift.mk
CFLAGS += $(KERNLIFT_CFLAGS)
main: src/main.o $(KERNLIFT_OBJECTS)
\t$(CC) $(LDFLAGS) $^ $(KERNLIFT_LIBS) $(LDLIBS) -o $@
";
const CMAKE_LISTS: &str = "cmake_minimum_required(VERSION 3.18)
project(example C)
add_compile_options(-Wall -std=c99)
add_executable(main src/main.c)
target_compile_definitions(main PRIVATE BY=3)
target_include_directories(main PRIVATE include)
target_link_libraries(main m)
include(kernlift.cmake)
kernlift_add_kernels(main)
";
/// The kernels go into a library, and the program's own folder knows nothing of CUDA.
const CMAKE_TOP: &str = "cmake_minimum_required(VERSION 3.18)
project(example C)
add_compile_options(-Wall -std=c99)
add_subdirectory(src)
add_executable(main empty.c)
target_link_libraries(main work)
";
const CMAKE_LIBRARY: &str = "add_library(work STATIC main.c)
target_compile_definitions(work PRIVATE BY=3)
target_include_directories(work PRIVATE ../include)
include(../kernlift.cmake)
kernlift_add_kernels(work)
";
const ADD: &str = "#include <real.h>
__global__ void add(int n, real *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += BY;
}
";
const MAKE: &str = "make KERNLIFT=\"$0\"";
const CMAKE: &str = "CUDACXX=$NVCC cmake -S . -B . -DKERNLIFT=\"$0\"";

/// With the rules for `system`, once `commands` have made the kernels.
fn project(system: &str, commands: &[&str]) -> Folder {
    let source = PROGRAM.replace("* 3", "* (real)BY").replacen("\n\n", "\n#include <real.h>\n", 1);
    let folder = Folder::new().with("src/main.c", source).with("gpu/add.cu", ADD);
    folder.write("include/real.h", "typedef float real;\n");
    for command in commands {
        folder.run(&format!("kernlift {command} -- {FLAGS}")).expect(0);
    }
    let (build, text, rules) = match system {
        "make" => ("Makefile", MAKEFILE, "kernlift.mk"),
        _ => ("CMakeLists.txt", CMAKE_LISTS, "kernlift.cmake"),
    };
    folder.run(&format!("kernlift build-rules --for {system} -- {FLAGS} >{rules}")).expect(0);
    folder.with(build, text)
}

/// What the program prints, and its trace.
fn traced(folder: &Folder) -> (String, String) {
    // The rules have checked the sources, so the program does not need them.
    let away = Folder::new();
    std::fs::copy(folder.path("main"), away.path("main")).unwrap();
    let run = away.run("CUDA_VISIBLE_DEVICES= KERNLIFT_MODE=device KERNLIFT_TRACE=1 ./main");
    (run.out, run.err)
}

fn an_opencl_kernel_runs_and_stops_the_build_while_stale(system: &str, build: &str, cpu: &str) {
    let folder = project(system, &["extract src/main.c --lines 4 --target opencl"]);
    for sum in ["14850\n", "14950\n"] {
        folder.run(build).expect(0);
        let symbols = folder.run("nm $(find . -name 'scale_kernel*.o')").expect(0).out;
        assert!(symbols.contains(" U kernlift_"), "the kernel has its own runtime:\n{symbols}");
        let (out, trace) = traced(&folder);
        assert!(out == sum && trace.contains("scale: done"), "{out}{trace}");
        folder.edit("src/main.c", "(real)BY", "(real)BY + 1");
        let said = folder.run(build).expect(2).err;
        assert!(said.contains("the kernel scale is stale"), "{said}");
        folder.run(&format!("kernlift sync src -- {FLAGS}")).expect(0);
    }
    folder.run(&format!("rm -r src/scale_kernel.c && {cpu}")).expect(0);
    assert_eq!(traced(&folder), ("15050\n".to_owned(), String::new()));
}

#[test]
fn make_builds_opencl_checks_it_and_does_without() {
    let cpu = "make -B KERNLIFT_CPU_ONLY=1 OPENCL_LIBS=-labsent";
    an_opencl_kernel_runs_and_stops_the_build_while_stale("make", MAKE, cpu);
}

#[test]
fn make_without_the_check_leaves_it_to_the_program() {
    let folder = project("make", &["extract src/main.c --lines 4 --target opencl"]);
    folder.run(MAKE).expect(0);
    folder.edit("src/main.c", "(real)BY", "(real)BY + 1");
    let run = folder.run("make -s KERNLIFT=true && KERNLIFT_MODE=device ./main").expect(0);
    assert!(run.out == "14950\n" && run.err.contains("the loop has changed"), "{run:?}");
}

#[test]
fn cmake_builds_opencl_checks_it_and_does_without() {
    let [build, cpu] =
        ["", "-DKERNLIFT_CPU_ONLY=ON"].map(|option| format!("{CMAKE} {option} && make"));
    an_opencl_kernel_runs_and_stops_the_build_while_stale("cmake", &build, &cpu);
}

/// Builds an OpenCL kernel, a CUDA kernel and a hand-written one into one program.
fn cuda_is_built_with_each_files_arithmetic(
    system: &str,
    build: &str,
    files: &[(&str, &str)],
) -> Folder {
    let kernels = [
        "call gpu/add.cu --into src/main.c --line 17 --arguments '0, y'",
        "extract src/main.c --lines $(grep -n 'i = 0; i < 100' src/main.c | cut -d: -f1) --target opencl",
        "extract src/main.c --lines $(grep -n 'i < n' src/main.c | cut -d: -f1) --target cuda --fma",
    ];
    let folder = project(system, &kernels);
    files.iter().for_each(|(name, text)| folder.write(name, text));
    let log = folder.run(build).expect(0).out;
    for (file, flag) in [("fmad_true.cu", "--fmad=true"), ("add.cu", "--fmad=false")] {
        let words = [file, flag, "-arch=all-major", "-ffp-contract=off"];
        assert!(log.lines().any(|line| words.iter().all(|word| line.contains(word))), "{log}");
    }
    let (out, trace) = traced(&folder);
    assert_eq!(out, "14850\n", "{trace}");
    assert!(trace.contains("main: done") && trace.contains("scale: fallback: cuda"), "{trace}");
    folder
}

#[test]
fn make_builds_cuda() {
    let folder = cuda_is_built_with_each_files_arithmetic("make", MAKE, &[]);
    let log = folder.run(&format!("{MAKE} -nB NVCCFLAGS=-arch=sm_90")).expect(0).out;
    assert!(log.contains("-arch=sm_90") && !log.contains("all-major"), "{log}");
}

#[test]
fn cmake_builds_cuda() {
    let files =
        [("CMakeLists.txt", CMAKE_TOP), ("src/CMakeLists.txt", CMAKE_LIBRARY), ("empty.c", "")];
    // Make's test compiles for every GPU. The last of such options counts.
    let build =
        format!("{CMAKE} && NVCC_APPEND_FLAGS=\"$NVCC_APPEND_FLAGS -arch=sm_80\" make VERBOSE=1");
    let folder = cuda_is_built_with_each_files_arithmetic("cmake", &build, &files);
    let flags = "cat src/CMakeFiles/work_kernlift_cuda.dir/flags.make";
    let log =
        folder.run(&format!("{CMAKE} -DCMAKE_CUDA_ARCHITECTURES=90 && {flags}")).expect(0).out;
    assert!(log.contains("sm_90") && !log.contains("all-major"), "{log}");
}

#[test]
fn generated_cuda_kernels_are_one_file_in_which_each_has_its_own_macros() {
    let folder = Folder::new().with("src/main.c", PROGRAM).with("Makefile", MAKEFILE);
    folder.extract("src/main.c --lines 10 --target cuda --block-size 64");
    folder.extract("src/main.c --function scale --target cuda");
    folder.run("kernlift build-rules --for make >kernlift.mk").expect(0);
    folder.edit("src/main_kernel.cu", "\nnamespace", "\n#define LEAK\nnamespace");
    let check = "\n#if defined(LEAK) || KERNLIFT_GROUP != 128\n#error\n#endif\nnamespace";
    folder.edit("src/scale_kernel.cu", "\nnamespace", check);
    let log = folder.run("make KERNLIFT=true NVCCFLAGS=-arch=sm_80 && ./main").expect(0).out;
    assert!(log.matches("--fmad=false").count() == 1 && log.ends_with("14850\n"), "{log}");
}

#[test]
fn what_has_no_rules_is_refused() {
    let folder = Folder::new().with("a b/main.c", PROGRAM).with("c;d/main.c", PROGRAM);
    let refusal = |arguments: &str, status| {
        let run = folder.run(&format!("kernlift build-rules --for {arguments}")).expect(status);
        assert_eq!(run.out, "");
        run.err
    };
    assert!(refusal("make", 1).starts_with(".: no source calls a kernel"));
    assert!(refusal("make absent.c", 2).contains("cannot read absent.c"));
    let advice = folder.run("kernlift extract 'a b/main.c' --lines 4 --target cuda").expect(0).out;
    assert!(advice.contains("kernlift build-rules --for make"), "{advice}");
    folder.extract("'c;d/main.c' --lines 4 --target cuda");
    assert!(refusal("make 'a b'", 1).starts_with("Make cannot take the ' ' in \"a b/main.c\""));
    assert!(refusal("cmake", 1).starts_with("CMake cannot take the ';' in"));
    folder.run("kernlift build-rules --for cmake 'a b'").expect(0);
}
