//! Generated code, for other standards and platforms than the one that runs it here.

use kernlift_testkit::{Fixture, Target, jni_flags};

use crate::folder::{Folder, KERNLIFT};

const STRICT: &str = "-pedantic -Wall -Wextra -Wno-unknown-pragmas -Werror -fsyntax-only";

/// Kernels of each kind, so that all of the runtime is included.
fn generated() -> Folder {
    let folder = Folder::new();
    for name in ["ordinary/several_reductions", "ordinary/sparse_matvec", "blocks/swapped_buffers"]
    {
        let text = std::fs::read_to_string(Fixture::root().join(name).with_extension("c")).unwrap();
        let fixture =
            Fixture::parse(&text).unwrap().named(&format!("{}.c", name.replace('/', "_")));
        fixture.write(&folder.path("")).unwrap();
        assert_eq!(
            fixture.extract(KERNLIFT.as_ref(), &folder.path(""), Target::OpenCl).unwrap(),
            None
        );
    }
    folder.write("k.cl", "kernel void k(long n, global int *v) { v[get_global_id(0)] = n; }");
    folder.write("A.java", "class A { void f(long[][] v) {\nfor (long[] row : v) row[0]++; } }");
    folder
        .run("kernlift call k.cl --threads n && kernlift extract A.java --lines 2 --target opencl")
        .expect(0);
    folder
}

#[test]
fn generated_code_is_standard_c_for_each_platform() {
    let (folder, jni) = (generated(), jni_flags().unwrap().join(" "));
    // Only these headers of the host are OpenCL's, and a Mac has them under another name.
    folder.run("mkdir -p cl/OpenCL && ln -s /usr/include/CL cl/CL && echo '#include <CL/cl.h>' >cl/OpenCL/opencl.h").expect(0);
    let compilers = [
        "gcc -std=c99",
        "clang -std=c11",
        "gcc -std=c17 -DKERNLIFT_VERIFY",
        "gcc -std=c99 -m32",
        "x86_64-w64-mingw32-gcc -std=c11",
    ];
    for compiler in compilers {
        folder
            .run(&format!("{compiler} {STRICT} -isystem cl {jni} *_kernel.c *_call.c *Kernel.c"))
            .expect(0);
    }
    let mac = folder.run("gcc -D__APPLE__ -Icl -MM k_call.c").expect(0).out;
    assert!(mac.contains("cl/OpenCL/opencl.h"), "{mac}");
}
