//! New files and names never collide with what is there.

use std::path::Path;

use kernlift_core::Target;

use kernlift_fuzz::{Memory, doubling};

fn kernel(project: Memory, before: &str) -> String {
    let mut project = project.with("main.c", &(before.to_owned() + &doubling("f")));
    project.extracted("main.c", Target::OpenCl).kernel.display().to_string()
}

#[test]
fn a_name_avoids_files_of_either_target() {
    assert_eq!(kernel(Memory::default(), ""), "f_kernel.c");
    let project = Memory::default().with("f_kernel.cu", "").with("f_2_kernel.h", "");
    assert_eq!(kernel(project, ""), "f_3_kernel.c");
}

#[test]
fn a_name_avoids_identifiers_macros_and_included_headers() {
    for before in ["int f_on_device;\n", "#define f_kernel 1\n", "#include \"f_kernel.h\"\n"] {
        let project = Memory::default().with("inc/f_kernel.h", "").listing("main.c", &["-Iinc"]);
        assert_eq!(kernel(project, before), "f_2_kernel.c", "{before}");
    }
}

#[test]
fn a_name_is_unique_across_the_folders_of_a_program() {
    let project = Memory::default().with("lib/a.c", "").with("lib/f_kernel.h", "");
    assert_eq!(kernel(project.listing("lib/a.c", &[]), ""), "f_2_kernel.c");
}

#[test]
fn the_runtime_is_shared_until_it_differs() {
    let mut project = Memory::default().with("a.c", doubling("a"));
    let runtime = project.extracted("a.c", Target::OpenCl).files.pop().unwrap();
    let name = runtime.path.to_str().unwrap();

    project = project.with(name, runtime.text.replace('\n', "\r\n")).with("b.c", doubling("b"));
    assert_eq!(project.extracted("b.c", Target::OpenCl).files.len(), 2);

    project = project.with(name, "/* Mine. */").with("kernlift_runtime_2", "a file");
    project = project.with("c.c", doubling("c"));
    let last = project.extracted("c.c", Target::OpenCl).files.pop().unwrap();
    assert_eq!(last.path.parent(), Some(Path::new("kernlift_runtime_3")));
    assert!(project.text("c_kernel.c").contains("\"kernlift_runtime_3/"));
}
