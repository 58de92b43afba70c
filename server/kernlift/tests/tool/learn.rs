//! Learning flags and sources from a project's own build.

use serde_json::json;

use crate::folder::Folder;

const MAIN: &str = r#"#include <stdio.h>
#include "field.h"
int main(void) {
    static cell y[SIZE];
    fill(y);
    scale(y);
    printf("%s %g\n", NAME, y[SIZE - 1]);
    return 0;
}
"#;
/// Has its loop on line 3.
pub const SCALE: &str = "#include \"field.h\"
void scale(cell *y) {
    for (int i = 0; i < SIZE; i++)
        y[i] *= 3;
}
";
const FILL: &str = "#include \"field.h\"
void fill(cell *y) { y[SIZE - 1] = START; }
";
const HEADER: &str = "typedef float cell;\nvoid fill(cell *y);\nvoid scale(cell *y);\n";
pub const OUTPUT: &str = "a b; c 21\n";

/// With dependency files, which even `make -n` writes, and a library from a Makefile of its own.
const MAKEFILE: &str = r#"CFLAGS = -O1 -Wall -Iinclude -DSIZE=`echo 100` -DNAME='"a b; c"'
OBJECTS = app/main.o core/scale.o
simulate: $(OBJECTS) util/libfill.a
	@echo "linking with cc" && $(CC) $(OBJECTS) \
	    -Lutil -lfill -lm -o $@ 2>&1
util/libfill.a:
	cd util; make
%.d: %.c
	$(CC) $(CFLAGS) -MM $< > $@
-include $(OBJECTS:.o=.d)
"#;
const LIBRARY: &str =
    "libfill.a: fill.o\n\tar rcs $@ $^\nCFLAGS = -I../include -DSIZE=100 -DSTART=7\n";

fn sources() -> Folder {
    let folder = Folder::new().with("app/main.c", MAIN).with("core/scale.c", SCALE);
    folder.with("util/fill.c", FILL).with("include/field.h", HEADER)
}

pub fn project() -> Folder {
    sources().with("Makefile", MAKEFILE).with("util/Makefile", LIBRARY)
}

fn extract_and_run(folder: &Folder) {
    let run = folder.run("kernlift extract core/scale.c --lines 3 --target opencl --format json");
    let report = run.expect(0).json();
    assert_eq!((&report["gaps"], &report["run"]), (&json!([]), &json!("./simulate")));
    let build = report["build"].as_str().unwrap();
    let run = folder.run(&format!("{build} && KERNLIFT_MODE=device KERNLIFT_TRACE=1 ./simulate"));
    assert!(run.err.contains("scale: launch"), "{}", run.err);
    assert_eq!(run.out, OUTPUT);
}

#[test]
fn a_makefile_gives_the_whole_command_and_nothing_else_is_written() {
    let folder = project();
    let refused = folder.run("kernlift extract core/scale.c --lines 3 --target opencl").expect(1);
    assert!(refused.err.contains("run `kernlift learn-build`"), "{}", refused.err);

    let mut files = folder.files();
    let said = folder.run("kernlift learn-build core/scale.c").expect(0).out;
    assert!(said.contains("simulate: app/main.c core/scale.c util/fill.c -Lutil -lm\n"), "{said}");
    files.insert("kernlift-build.json".into(), folder.read("kernlift-build.json").into());
    assert_eq!(folder.files(), files);

    // It learns the same of a project that is up to date.
    let learnt = folder.read("kernlift-build.json");
    folder.run("make && kernlift learn-build").expect(0);
    assert_eq!(folder.read("kernlift-build.json"), learnt);
    extract_and_run(&folder);

    folder.run("kernlift undo core/scale.c").expect(0);
    folder.edit("util/Makefile", "7", "8");
    let said = folder.run("kernlift extract core/scale.c --lines 3 --target cuda").expect(0).out;
    assert!(said.contains("incomplete: util/Makefile has changed since it was learnt"), "{said}");
}

#[test]
fn what_a_makefile_runs_changes_nothing_and_ends_with_ctrl_c() {
    let makefile = "X := $(shell echo new > ../other/version)
main:\n\tcc -DBUILD=`echo 1 | tee count` main.c -o main
waiting:\n\t+echo $$$$ > ../pipe; exec sleep 999\n";
    let folder = Folder::new().with("code/Makefile", makefile).with("code/main.c", MAIN);
    let (folder, scratch) = (folder.with("other/version", "old"), tempfile::tempdir().unwrap());
    let before = folder.files();
    let script = format!(
        "export TMPDIR='{}'; kernlift learn-build code --dry-run --format json
         mkfifo pipe; \"$0\" learn-build code -- waiting & shell=$(cat pipe); rm pipe
         kill -INT $!; wait $!; status=$?; kill -0 $shell 2> /dev/null || exit $status",
        scratch.path().display()
    );
    let run = folder.run(&script).expect(130);
    assert!(run.out.contains("-DBUILD=1"), "{}", run.out);
    assert_eq!((folder.files(), scratch.path().read_dir().unwrap().count()), (before, 0));
}

#[test]
fn cmake_gives_its_targets_and_the_headers_that_it_configures() {
    let lists = r##"cmake_minimum_required(VERSION 3.18)
project(example C)
file(WRITE ${CMAKE_BINARY_DIR}/size.h "#define SIZE 100\n")
add_compile_options(-include ${CMAKE_BINARY_DIR}/size.h)
include_directories(include)
add_library(fill util/fill.c)
target_compile_definitions(fill PRIVATE START=${START})
add_executable(simulate app/main.c core/scale.c)
target_compile_definitions(simulate PRIVATE "NAME=\"a b\\073 c\"")
target_link_libraries(simulate fill m)
"##;
    let folder = sources().with("CMakeLists.txt", lists);
    let folder = folder.with("build/CMakeCache.txt", "START:STRING=7\r\n");
    let before = folder.files().len();
    folder.run("KERNLIFT_CACHE=$PWD/.cache kernlift learn-build").expect(0);
    let outside = folder.files().into_keys().filter(|path| !path.starts_with(".cache"));
    assert_eq!(outside.count(), before + 1);
    extract_and_run(&folder);
}

#[test]
fn the_settings_of_vs_code_give_flags_and_a_users_database_stays_first() {
    let properties = "\u{feff}{ // mine\r\n \"env\": { \"sizes\": [\"SIZE=100\"] }, \"configurations\": [
        { \"name\": \"mine\", \"includePath\": [\"${workspaceFolder}/**\"], \"defines\": [\"${sizes}\", \"${default}\"], },
    ] }";
    let folder = sources().with(".vscode/c_cpp_properties.json", properties);
    let folder =
        folder.with(".vscode/settings.json", r#"{ "C_Cpp.default.defines": ["START=7"] }"#);
    let learnt = folder.run("kernlift learn-build --format json").expect(0).json();
    assert_eq!(learnt["flags"], json!(["-Iinclude", "-DSIZE=100", "-DSTART=7"]));
    let run =
        folder.run("kernlift extract core/scale.c --lines 3 --target cuda --diff --format json");
    let gaps = run.expect(0).json()["gaps"].take();
    assert_eq!(gaps, json!(["scale.c has no main: add the file that has, and any other sources"]));

    folder.write("compile_commands.json", "[]");
    let said = folder.run("kernlift learn-build").expect(0).out;
    assert!(said.contains("Flags still come from compile_commands.json"), "{said}");
    assert_eq!(folder.read("compile_commands.json"), "[]");
}

#[test]
fn a_command_says_what_it_lacks_and_a_build_that_teaches_nothing_says_why() {
    let main = "#include \"field.h\"\nint main(void) {\n    static float y[9];\n    \
                for (int i = 0; i < 9; i++) y[i] = i;\n    fill(y);\n}\n";
    let folder = project().with("main.c", main).with("Makefile", "all: absent.o\n");
    let said = folder.run("kernlift extract main.c --lines 4 --target opencl").expect(0).out;
    let gaps = "This command is incomplete: \"field.h\" needs -Iinclude; fill is defined in \
                util/fill.c; `kernlift learn-build` takes the flags and sources from Makefile.";
    assert!(said.contains(gaps), "{said}");
    let said = folder.run("kernlift learn-build").expect(1).err;
    assert!(said.contains("No rule to make target 'absent.o'"), "{said}");
    assert!(!folder.path("kernlift-build.json").exists());
}
