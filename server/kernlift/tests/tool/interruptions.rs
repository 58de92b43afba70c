//! A command that meets a full disk, or is killed, at each of its steps in turn.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::client::{Client, modern, range};
use crate::folder::{Folder, PROGRAM};

/// The call of the file system that `STOP_AT` counts to kills the process, or fails if `IS_FULL` is set.
const SHIM: &str = r#"
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
int raise(int);
static int stops(int may_fail) {
    static int calls;
    if (getenv("IS_FULL") && !may_fail) return 0;
    if (++calls != atoi(getenv("STOP_AT"))) return 0;
    if (!getenv("IS_FULL")) raise(9);
    return errno = ENOSPC;
}
#define WRAP(name, counts, may_fail) long name(long a, long b, long c) { \
    return counts && stops(may_fail) ? -1 : ((long (*)(long, long, long))dlsym(RTLD_NEXT, #name))(a, b, c); }
WRAP(write, (int)a > 2, 1) WRAP(mkdir, 1, 1) WRAP(rename, 1, 1) WRAP(unlink, 1, 0)
"#;

const KERNEL: &str = "kernel void add(global float *y) { y[get_global_id(0)]++; }";

fn interrupt(prepare: impl Fn() -> Folder, command: &str) {
    let shim = Folder::new().with("shim.c", SHIM);
    let library = tempfile::NamedTempFile::new().unwrap();
    let path = library.path().display();
    shim.run(&format!("gcc -w -shared -fPIC shim.c -o {path}")).expect(0);
    let (start, whole) = (prepare(), prepare());
    whole.run(&format!("kernlift {command}")).expect(0);
    let (before, after) = (start.files(), whole.files());

    for how in ["IS_FULL=1", ""] {
        let stopped = (1..).take_while(|step| {
            let folder = Folder::new();
            before.iter().for_each(|(name, bytes)| folder.write(name.to_str().unwrap(), bytes));
            let run = folder
                .run(&format!("{how} STOP_AT={step} LD_PRELOAD={path} \"$0\" {command}; exit $?"));
            let source = folder.read("main.c");
            match run.status {
                0 => assert!(folder.files() == after),
                2 => assert!(folder.files() == before && run.err.contains("No space"), "{run:?}"),
                _ => {
                    assert!([start.read("main.c"), whole.read("main.c")].contains(&source));
                    let again = if source == start.read("main.c") { command } else { "sync ." };
                    folder.run(&format!("kernlift {again}")).expect(0);
                    assert!(folder.files() == after, "step {step}: {:?}", folder.files().keys());
                }
            }
            run.status != 0
        });
        assert!(stopped.count() > 3);
    }
}

#[test]
fn an_extraction_completes_or_leaves_no_trace() {
    interrupt(Folder::with_program, "extract main.c --lines 4 --target opencl --output-folder gpu");
}

#[test]
fn a_switch_of_target_completes_or_leaves_no_trace() {
    let stale = || {
        let folder = Folder::with_program();
        folder.extract("main.c --lines 4 --target opencl");
        folder.edit("main.c", "float *y) {", "float *y) { float by = n;");
        folder.edit("main.c", "* 3", "* by");
        folder
    };
    interrupt(stale, "sync main.c --target cuda");
}

#[test]
fn a_call_completes_or_leaves_no_trace() {
    let calling = || Folder::with_program().with("k.cl", KERNEL);
    interrupt(calling, "call k.cl --into main.c --line 16 --threads 100");
}

#[test]
fn a_translation_completes_or_leaves_no_trace() {
    let marked = PROGRAM.replacen("    for", "#pragma kernlift offload\n    for", 1);
    interrupt(
        || Folder::new().with("main.c", &marked),
        "translate main.c --target opencl --out-dir out",
    );
}

#[test]
fn permissions_and_links_survive() {
    let folder = Folder::new().with("real/main.c", PROGRAM);
    symlink("real/main.c", folder.path("main.c")).unwrap();
    let mode = |name: &str| fs::metadata(folder.path(name)).unwrap().permissions().mode() & 0o777;
    let note = || xattr::get(folder.path("real/main.c"), "user.note").ok().flatten();
    // Some file systems have no such attributes.
    let noted = xattr::set(folder.path("real/main.c"), "user.note", b"x").map(|()| b"x".to_vec());
    folder.run("chmod 750 main.c && kernlift extract main.c --lines 4 --target opencl").expect(0);
    folder.edit("main.c", "* 3", "* 4");
    folder.run("chmod 600 scale_kernel.c && kernlift sync main.c").expect(0);
    assert_eq!(note(), noted.ok());
    assert_eq!([mode("real/main.c"), mode("scale_kernel.c")], [0o750, 0o600]);
    assert!(
        folder.path("main.c").is_symlink() && folder.read("real/main.c").contains("_on_device")
    );

    folder.edit("main.c", "* 4", "* n");
    let before = folder.files();
    let said = folder.run("chmod 444 scale_kernel.h && kernlift sync main.c").expect(2).err;
    assert!(said.contains("scale_kernel.h") && folder.files() == before, "{said}");
}

#[test]
fn commands_in_one_folder_take_turns() {
    let folder =
        ["a.c", "b.c", "c.c"].iter().fold(Folder::new(), |all, name| all.with(name, PROGRAM));
    let all = "for x in a b c; do kernlift extract $x.c --lines 4 --target opencl & done; wait";
    assert_eq!(folder.run(all).err, "");
    assert!(folder.run("kernlift sync --check .").expect(0).out.contains("3 up to date"));
}

#[test]
fn neither_an_include_nor_a_link_leads_a_change_out_of_the_project() {
    let ways = ["sed -i 's|\"gpu/|\"../out/|' main.c", "ln -s ../out gpu"];
    for way in ways {
        let folder = Folder::new().with("project/main.c", PROGRAM);
        folder.extract("project/main.c --lines 4 --target opencl --output-folder gpu");
        folder.run(&format!("mv project/gpu out && cd project && {way}")).expect(0);
        folder.edit("project/main.c", "* 3", "* 4");
        let before = folder.files();
        let said = folder.run("cd project && kernlift sync --force .").expect(2).err;
        let mut client = Client::new(&folder, modern());
        client.open("project/main.c", &folder.read("project/main.c"));
        let order = json!({ "uri": client.uri("project/main.c"), "range": range(4, 0, 0) });
        let told =
            client.execute(&json!({ "command": "kernlift.regenerate", "arguments": [order] }));
        assert!([said, told].iter().all(|text| text.contains("outside the project")));
        assert!(folder.files() == before);
    }
}
