//! `kernlift doctor`, on a machine with PoCL and nvcc from which parts are taken away.

use crate::folder::Folder;

#[test]
fn it_lists_compilers_and_devices_and_runs_a_kernel() {
    let setting = "POCL_DEVICES='pthread pthread' KERNLIFT_DEVICE=pthread CUDA_VISIBLE_DEVICES=";
    let run = Folder::new().run(&format!("export {setting}; kernlift doctor")).expect(0);
    let (opencl, cuda) = run.out.split_once("\nCUDA: ").unwrap();
    assert!(opencl.starts_with("OpenCL: ready") && opencl.contains("compiler  "), "{opencl}");
    assert_eq!(opencl.matches(": pthread").count(), 2, "{opencl}");
    assert_eq!(opencl.split_whitespace().collect::<String>().matches(",inuse").count(), 1);
    assert!(cuda.starts_with("a test kernel builds, but no device"), "{cuda}");
    assert!(cuda.contains("\nJava: ready\n  compiler  javac "), "{cuda}");
    assert!(cuda.ends_with("\nKernels run here with --target opencl.\n"), "{cuda}");
}

#[test]
fn it_says_what_to_install_or_set() {
    let folder = Folder::new().with("bare/CL/cl.h", "#error no OpenCL headers\n");
    for (setting, state, problem, advice) in [
        ("CC=absent", "no-compiler", "cannot run absent", "install gcc"),
        ("CC='cc -Ibare'", "cannot-build", "no OpenCL headers", "ocl-icd-opencl-dev"),
        ("OCL_ICD_VENDORS=\"$PWD/bare\"", "no-device", "no OpenCL device", "pocl-opencl-icd"),
        ("KERNLIFT_DEVICE=abacus", "cannot-run", "no device matches", "KERNLIFT_DEVICE"),
    ] {
        let run =
            folder.run(&format!("export NVCC=absent {setting}; kernlift doctor --format json"));
        let report = run.expect(1).json();
        let has =
            |target: &str, key: &str, part| report[target][key].as_str().unwrap().contains(part);
        assert_eq!(report["opencl"]["state"], state, "{report}");
        assert!(has("opencl", "problem", problem) && has("opencl", "advice", advice), "{report}");
        assert!(has("cuda", "state", "no-compiler") && has("cuda", "advice", "CUDA Toolkit"));
    }
}

#[test]
fn it_says_that_a_jdk_is_missing() {
    let report =
        Folder::new().run("export PATH=absent NVCC=absent; kernlift doctor --format json").json();
    assert!(report["java"]["problem"].as_str().unwrap().contains("cannot run javac"), "{report}");
    assert!(report["java"]["advice"].as_str().unwrap().contains("Install a JDK"), "{report}");
}
