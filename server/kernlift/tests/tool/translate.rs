//! `kernlift translate`, and directives in the editor.

use serde_json::{Value, json};

use crate::client::{Client, modern, range};
use crate::folder::{Folder, OUTPUT, PROGRAM};

const TRANSLATE: &str = "kernlift translate --target opencl --out-dir out";

/// The loop on line 5 is parallel, and that on line 15 is not.
fn annotated(first: &str, second: &str) -> String {
    let text = PROGRAM.replace(
        "    for (int i = 0; i < n",
        &format!("#pragma {first}\n    for (int i = 0; i < n"),
    );
    text.replace("    for (int i = 1", &format!("#pragma {second}\n    for (int i = 1"))
}

#[test]
fn the_copy_builds_as_printed_and_the_sources_stay() {
    let text = annotated("omp parallel for", "omp taskloop").replace("* 3", "* BY").replacen(
        "\n\n",
        "\n#include \"../by.h\"\n",
        1,
    );
    let folder =
        Folder::new().with("src/main.c", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    let folder = folder
        .with("by.h", "#include <three.h>\n#define BY THREE\n")
        .with("inc/three.h", "#define THREE 3\n");
    let before = folder.files();
    let said = folder.run(&format!("{TRANSLATE} . -- -Iinc")).expect(0).out;
    assert!(
        said.contains("main.c:4: `#pragma omp parallel for` is offloaded: a thread for each i"),
        "{said}"
    );
    assert!(said.contains("main.c:14: `#pragma omp taskloop` is left on the CPU: "), "{said}");

    let report = folder.run(&format!("{TRANSLATE} . --format json -- -Iinc")).expect(0).json();
    assert_eq!(report["directives"][1]["status"], "cpu");
    assert!(folder.files().into_iter().filter(|(path, _)| !path.starts_with("out")).eq(before));
    let build = report["build"].as_str().unwrap();
    let run = folder.run(&format!(
        "rm -r src inc by.h && {build} && KERNLIFT_MODE=device KERNLIFT_TRACE=1 out/program"
    ));
    assert!(run.out == OUTPUT && run.err.contains("scale: done"), "{run:?}");
}

#[test]
fn a_false_promise_writes_nothing() {
    let folder = Folder::new().with("main.c", annotated("omp parallel for", "acc parallel loop"));
    let run = folder.run(&format!("{TRANSLATE} main.c")).expect(1);
    assert!(
        run.err.starts_with("main.c:14: `#pragma acc parallel loop` is wrong: y[i - 1]"),
        "{}",
        run.err
    );
    assert_eq!(folder.files().len(), 1);
}

#[test]
fn only_earlier_output_is_replaced() {
    let folder = Folder::new().with("main.c", annotated("kernlift offload", "once"));
    folder.run(&format!("{TRANSLATE} main.c")).expect(0);
    folder.write("out/notes.txt", "mine");
    folder.run("kernlift translate main.c --target cuda --out-dir out").expect(0);
    let present = ["scale_kernel.c", "scale_kernel.cu", "notes.txt"]
        .map(|name| folder.path(&format!("out/{name}")).exists());
    assert_eq!(present, [false, true, true]);

    folder.edit("out/scale_kernel.h", "#ifndef", "/* mine */\n#ifndef");
    let before = folder.files();
    assert!(
        folder
            .run(&format!("{TRANSLATE} main.c"))
            .expect(2)
            .err
            .contains("scale_kernel.h is not as kernlift wrote it")
    );
    assert!(
        folder
            .run("kernlift translate main.c --target cuda --out-dir .")
            .expect(2)
            .err
            .contains("holds the sources")
    );
    assert!(folder.files() == before);
}

#[test]
fn the_editor_marks_a_wrong_directive_and_an_unsupported_one() {
    let folder = Folder::new();
    let mut client = Client::new(&folder, modern());
    client.open("main.c", &annotated("omp taskloop", "omp parallel for"));
    let found = client.diagnostics();
    let places =
        found.as_array().unwrap().iter().map(|diagnostic| {
            json!([diagnostic["range"]["start"]["line"], diagnostic["severity"]])
        });
    assert_eq!(Value::from_iter(places), json!([[13, 1], [3, 4]]));
    client.replace("main.c", "#pragma omp parallel for", "");
    assert_eq!(client.diagnostics().as_array().unwrap().len(), 1);
}

#[test]
fn the_editor_completes_and_explains_our_words() {
    let folder = Folder::new();
    let mut client = Client::new(&folder, modern());
    client
        .open("main.c", "#pragma kernlift offload \\\n  distribute(cyclic : a)\n#pragma omp for\n");
    let mut ask = |method: &str, line, character| {
        let position = json!({ "line": line, "character": character });
        let params =
            json!({ "textDocument": { "uri": client.uri("main.c") }, "position": position });
        client.request(&format!("textDocument/{method}"), params).unwrap()
    };
    for (line, character, label) in [(0, 19, "offload"), (1, 4, "distribute"), (1, 13, "cyclic")] {
        let items = ask("completion", line, character)["items"].take();
        assert!(items.as_array().unwrap().iter().any(|item| item["label"] == label), "{items}");
        let hover = ask("hover", line, character)["contents"]["value"].take();
        assert!(hover.as_str().unwrap().starts_with(&format!("**kernlift: {label}**")), "{hover}");
    }
    assert_eq!(ask("completion", 1, 22)["items"], json!([]));
    assert_eq!(ask("hover", 2, 13), Value::Null);
}

#[test]
fn an_action_marks_a_loop_or_a_block() {
    let folder = Folder::new();
    let block =
        json!({ "start": { "line": 9, "character": 0 }, "end": { "line": 12, "character": 0 } });
    for (selection, marked) in [
        (range(3, 5, 5), "offload\n    for (int i = 0; i < n"),
        (block, "offload\n    {\n        for"),
    ] {
        let mut client = Client::new(&folder, modern());
        client.open("main.c", PROGRAM);
        let action =
            client.actions("main.c", selection, json!(["refactor.rewrite.offload"])).pop().unwrap();
        for edit in action["edit"]["changes"][client.uri("main.c")].as_array().unwrap().iter().rev()
        {
            client.change("main.c", &edit["range"], edit["newText"].as_str().unwrap());
        }
        assert!(client.text("main.c").contains(marked), "{}", client.text("main.c"));
        client.save_all();
        assert!(
            folder
                .run(&format!("{TRANSLATE} main.c"))
                .expect(0)
                .out
                .contains("1 offloaded, 0 left")
        );
    }
}
