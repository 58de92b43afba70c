//! Whatever changes, and whether or not the server is told, it answers as a new server would.

use std::fs;

use serde_json::{Value, json};

use crate::client::{Client, modern};
use crate::folder::Folder;

/// Can move if `BACK` is 0, and not if it is 1.
const SHIFT: &str = "void shift(int *v) {
    for (int i = 1; i < 9; i++) v[i] /= v[i - BACK];
}
";

/// The lines of the lenses, and the texts of the extraction or else the refusal.
fn answers(client: &mut Client, line: usize) -> (Vec<Value>, Result<Vec<Value>, Value>) {
    let lenses = client.lenses("main.c").into_iter().map(|mut lens| lens["range"].take()).collect();
    let mut action = client.action("main.c", line + 1);
    if action["disabled"].is_object() {
        return (lenses, Err(action["disabled"].take()));
    }
    let resolved = client.request("codeAction/resolve", action).unwrap();
    let changes = resolved["edit"]["documentChanges"].as_array().unwrap();
    (lenses, Ok(changes.iter().map(|change| change["edits"].clone()).collect()))
}

/// Checks the loop of `shift`, and returns the text of its edit or refusal.
#[track_caller]
fn expect(client: &mut Client, can_move: bool) -> String {
    let line = client.text("main.c").lines().position(|line| line.contains("v[i] /=")).unwrap();
    let (lenses, outcome) = answers(client, line);
    assert_eq!(outcome.is_ok(), can_move, "{:?}", outcome.err());
    assert_eq!(lenses.iter().any(|range| range["start"]["line"] == line), can_move);
    let text = format!("{outcome:?}");
    assert_eq!((lenses, outcome), answers(&mut client.fresh(), line));
    text
}

fn editing<'f>(folder: &'f Folder, top: &str) -> Client<'f> {
    let mut client = Client::new(folder, modern());
    client.open("main.c", &format!("{top}\n{SHIFT}"));
    client
}

#[test]
fn a_header_changes_on_disk() {
    let folder =
        Folder::new().with("outer.h", "#include \"back.h\"").with("back.h", "#define BACK 0");
    let mut client = editing(&folder, "#include \"outer.h\"");
    expect(&mut client, true);

    let modified = fs::metadata(folder.path("back.h")).unwrap().modified().unwrap();
    folder.write("back.h", "#define BACK 1");
    let file = fs::File::options().write(true).open(folder.path("back.h")).unwrap();
    file.set_modified(modified).unwrap();
    expect(&mut client, false);

    folder.write("back.h", "#define BACK 0");
    client.replace("main.c", "i < 9", "i < 8");
    expect(&mut client, true);
    fs::remove_file(folder.path("back.h")).unwrap();
    assert!(expect(&mut client, false).contains("back.h"));
}

#[test]
fn a_header_changes_in_the_editor() {
    let folder = Folder::new().with("back.h", "#define BACK 0");
    let mut client = editing(&folder, "int first;\n#include \"back.h\"");
    client.open("back.h", "#define BACK 0");
    expect(&mut client, true);
    client.replace("back.h", "0", "1");
    expect(&mut client, false);
    client.close("back.h");
    expect(&mut client, true);
}

#[cfg(unix)]
#[test]
fn an_open_header_counts_under_the_name_of_a_link() {
    let folder = Folder::new().with("real.h", "#define BACK 0");
    std::os::unix::fs::symlink("real.h", folder.path("link.h")).unwrap();
    let mut client = editing(&folder, "#include \"link.h\"");
    expect(&mut client, true);
    client.open("real.h", "#define BACK 1");
    expect(&mut client, false);
}

#[test]
fn a_new_header_hides_another_or_answers_has_include() {
    let folder =
        Folder::new().with("compile_flags.txt", "-Ifar").with("far/back.h", "#define BACK 0");
    let top =
        "#include \"back.h\"\n#if __has_include(\"flag.h\")\n#undef BACK\n#define BACK 0\n#endif";
    let mut client = editing(&folder, top);
    expect(&mut client, true);
    folder.write("back.h", "#define BACK 1");
    expect(&mut client, false);
    folder.write("flag.h", "");
    expect(&mut client, true);
}

#[test]
fn flags_change() {
    let folder = Folder::new().with("compile_flags.txt", "-DBACK=0");
    let mut client = editing(&folder, "#include <math.h>");
    expect(&mut client, true);
    let database = |flag: &str| {
        let entry = json!({ "directory": ".", "file": "main.c", "arguments": ["cc", flag] });
        folder.write("compile_commands.json", json!([entry]).to_string());
    };
    for (flag, can_move) in [("-DBACK=1", false), ("-DBACK=0", true)] {
        database(flag);
        expect(&mut client, can_move);
    }
    database("@flags");
    for (flag, can_move) in [("-DBACK=0", true), ("-DBACK=1", false)] {
        folder.write("flags", flag);
        expect(&mut client, can_move);
    }
    fs::remove_file(folder.path("compile_commands.json")).unwrap();
    expect(&mut client, true);
}

#[test]
fn settings_change() {
    let folder = Folder::new();
    let mut client = editing(&folder, "#define BACK 0");
    assert!(expect(&mut client, true).contains("shift_on_device"));
    for name in ["one", "two"] {
        folder.write("kernlift.toml", format!("version = 1\nkernel-name = \"{name}\""));
        assert!(expect(&mut client, true).contains(&format!("{name}_on_device")));
    }
}

#[test]
fn a_helper_in_another_file_appears_and_changes() {
    let folder = Folder::new().with("own.h", "#define VALUE 0");
    let top = "int back(void);\n#define BACK back()\nint inner(void) { return 0; }";
    let mut client = editing(&folder, top);
    expect(&mut client, false);
    folder
        .write("other.c", "#include \"own.h\"\nint inner(void);\nint back(void) { return VALUE; }");
    expect(&mut client, true);
    folder.write("own.h", "#define VALUE 1");
    expect(&mut client, false);
    folder.edit("other.c", "VALUE", "inner()");
    expect(&mut client, true);
    client.replace("main.c", "return 0", "return 1");
    expect(&mut client, false);
}

#[test]
fn a_macro_changes_before_between_and_after_the_includes() {
    let folder = Folder::new().with("back.h", "#define BACK (A + B)");
    let top = "#define A 0\n#include <math.h>\n#define B 0\n#include \"back.h\"\n// here";
    let mut client = editing(&folder, top);
    expect(&mut client, true);
    for (old, new) in [
        ("A 0", "A 1"),
        ("B 0", "B 1"),
        ("// here", "#undef BACK"),
        ("// here", "#define A 1"),
        ("#include \"back.h\"", "#include \"back.hpp\""),
    ] {
        client.replace("main.c", old, new);
        expect(&mut client, false);
        client.replace("main.c", new, old);
        expect(&mut client, true);
    }
}

#[test]
fn an_edit_in_one_function_reaches_another() {
    let folder = Folder::new();
    let top = "#define STEP 0\ntypedef int number;\nstatic int back(void) { return STEP; }\n\
        void other(int *w) {\n    for (int k = 0; k < 9; k++) w[k] = 0;\n    // here\n}\n\
        #ifndef BACK\n#define BACK (number)back()\n#endif";
    let mut client = editing(&folder, top);
    expect(&mut client, true);
    for (old, new, can_move) in [
        ("return STEP", "return 1", false),
        ("int number", "long double number", false),
        ("// here", "#define BACK 1", false),
        ("v[i - BACK]", "v[i - 1]", false),
        ("w[k] = 0", "w[k] = w[k + 1]", true),
        ("// here", "} void third(void) {", true),
    ] {
        client.replace("main.c", old, new);
        expect(&mut client, can_move);
        client.replace("main.c", new, old);
        expect(&mut client, true);
    }
    client.replace("main.c", "// here", "\n\n");
    expect(&mut client, true);
}

#[test]
fn a_caller_in_another_file_comes_to_read_errno() {
    let caller = "#include <stdio.h>\nvoid shift(int *v);\nvoid run(int *v) { shift(v); puts(0); }";
    let folder = Folder::new().with("other.c", caller);
    let mut client = Client::new(&folder, modern());
    client
        .open("main.c", &format!("#include <math.h>\n{}", SHIFT.replace("v[i - BACK]", "sqrt(i)")));
    expect(&mut client, true);
    folder.edit("other.c", "puts", "perror");
    assert!(expect(&mut client, false).contains("errno"));
    client.replace("main.c", "sqrt", "fabs");
    expect(&mut client, true);
}

#[test]
fn a_macro_makes_a_directive_wrong() {
    let folder = Folder::new();
    let marked = SHIFT.replace("    for", "#pragma kernlift offload\n    for");
    let mut client = Client::new(&folder, modern());
    client.open("main.c", &format!("#define BACK 1\n{marked}"));
    let lines = |client: &mut Client| {
        let all = client.diagnostics();
        Vec::from_iter(
            all.as_array().unwrap().iter().map(|it| it["range"]["start"]["line"].clone()),
        )
    };
    assert_eq!(lines(&mut client), [2]);
    for (old, new, expected) in
        [("void", "\nvoid", &[3][..]), ("BACK 1", "BACK 0", &[]), ("BACK 0", "BACK 1", &[3])]
    {
        client.replace("main.c", old, new);
        assert_eq!(lines(&mut client), expected);
    }
}

#[test]
fn a_changed_header_renews_lenses_and_warnings() {
    let source = format!("#include \"back.h\"\n{SHIFT}");
    let folder = Folder::new().with("back.h", "#define BACK 0").with("main.c", source);
    folder.extract("main.c --lines 3 --target opencl");
    let mut capabilities = modern();
    capabilities["workspace"]["codeLens"] = json!({ "refreshSupport": true });
    let mut client = Client::new(&folder, capabilities);
    client.open("main.c", &folder.read("main.c"));
    assert_eq!(client.lenses("main.c").len(), 3);

    folder.write("back.h", "#define BACK 1");
    let changes = json!([{ "uri": client.uri("back.h"), "type": 2 }]);
    client.notify("workspace/didChangeWatchedFiles", json!({ "changes": changes }));
    assert!(client.diagnostics()[0]["message"].as_str().unwrap().contains("stale"));
    client.await_message(|message| message["method"] == "workspace/codeLens/refresh");
}
