//! What the server does around an extraction: lenses, hover, fixes, and keeping a kernel in step.

use serde_json::{Value, json};

use crate::client::{Client, modern, range};
use crate::folder::{Folder, PROGRAM};

/// The action whose title begins so, for a cursor at the start of a line, counted from 1.
fn titled(client: &mut Client, line: usize, title: &str) -> Value {
    let actions = client.actions("main.c", range(line - 1, 0, 0), Value::Null);
    let found = actions.iter().find(|action| action["title"].as_str().unwrap().starts_with(title));
    found.unwrap_or_else(|| panic!("no {title} in {actions:?}")).clone()
}

fn run(client: &mut Client, line: usize, title: &str) -> String {
    let action = titled(client, line, title);
    client.execute(&action["command"])
}

fn ask(client: &mut Client, method: &str, line: usize, character: usize) -> Value {
    let position = json!({ "line": line - 1, "character": character });
    let params = json!({ "textDocument": { "uri": client.uri("main.c") }, "position": position });
    client.request(&format!("textDocument/{method}"), params).unwrap()
}

fn editing<'f>(folder: &'f Folder) -> Client<'f> {
    let mut capabilities = modern();
    capabilities["workspace"]["workspaceEdit"]["resourceOperations"] = json!(["create", "delete"]);
    let mut client = Client::new(folder, capabilities);
    client.open("main.c", &folder.read("main.c"));
    client
}

/// The guard is on line 5, and the loop's statement on line 7.
fn extracted() -> Folder {
    let folder = Folder::with_program();
    folder.extract("main.c --lines 4 --target opencl");
    folder
}

#[test]
fn a_stale_kernel_is_reported_and_regenerated() {
    for is_open in [false, true] {
        let folder = extracted();
        let mut client = editing(&folder);
        if is_open {
            client.open("scale_kernel.c", &folder.read("scale_kernel.c"));
        }
        client.change("main.c", &range(6, 12, 12), "if (i != argc) ");
        client.change("main.c", &range(2, 0, 0), "int argc = 1;");
        assert!(client.diagnostics()[0]["message"].as_str().unwrap().contains("stale"));
        assert!(run(&mut client, 7, "Regenerate the kernel").starts_with("Regenerated"));
        while client.diagnostics() != json!([]) {}
        client.save_all();
        assert!(folder.read("main.c").lines().nth(4).unwrap().contains("argc"));
        folder.run("kernlift sync --check .").expect(0);
    }
}

#[test]
fn undo_restores_the_source_and_removes_what_only_it_used() {
    let awkward = [
        PROGRAM.to_owned(),
        format!(
            "\u{feff}{}",
            PROGRAM.replace("    ", "\t").replace(";\n", "; // é\n").replace('\n', "\r\n")
        ),
        PROGRAM.replace("y) {\n", "y) {\n#pragma GCC ivdep\n"),
        "void f(int *v)\n{\n\n  v[0] = 1; for (int i = 0; i < 9; i++)\n    v[i]++; v[1] = 2;\n}\n"
            .into(),
    ];
    for text in awkward {
        let folder = Folder::new().with("main.c", &text);
        let before = folder.files();
        folder.extract("main.c --lines 4 --target opencl");
        let line = folder.read("main.c").lines().position(|line| line.contains("if (!")).unwrap();
        let mut client = editing(&folder);
        run(&mut client, line + 1, "Undo extraction");
        client.save_all();
        assert_eq!(folder.read("main.c"), text);
        assert!(folder.files() == before && !folder.path("kernlift_runtime").exists());
    }

    let folder = extracted();
    folder.extract("main.c --lines 13 --target cuda");
    let mut client = editing(&folder);
    run(&mut client, 6, "Undo extraction");
    client.save_all();
    let expected = Folder::with_program();
    expected.extract("main.c --lines 10 --target cuda");
    assert!(folder.files() == expected.files(), "{:?}", folder.files().keys());
}

#[test]
fn a_kernel_with_edits_by_hand_goes_only_with_consent() {
    let folder = extracted();
    folder.write("scale_kernel.c", folder.read("scale_kernel.c") + "/* Tuned. */\n");
    let before = folder.files();
    let mut client = editing(&folder);
    for title in ["Undo extraction", "Switch kernel to CUDA"] {
        assert!(run(&mut client, 5, title).starts_with("Nothing was changed"));
        client.save_all();
        assert!(folder.files() == before);
    }
    client.choice = json!({ "title": "Discard my edits" });
    let said = run(&mut client, 5, "Switch kernel to CUDA");
    assert!(said.starts_with("Switched") && said.contains("with: nvcc "), "{said}");
    assert!(said.ends_with(" main.c scale_kernel.cu -lm -o main && ./main"), "{said}");
    assert!(folder.path("scale_kernel.cu").exists() && !folder.path("scale_kernel.c").exists());
    folder.run("kernlift sync --check .").expect(0);
}

#[test]
fn the_guard_leads_to_the_kernel() {
    let folder = extracted();
    let mut client = editing(&folder);
    let found = ask(&mut client, "definition", 5, 12);
    assert_eq!(found["uri"], client.uri("scale_kernel.c"));
    let line = found["range"]["start"]["line"].as_u64().unwrap() as usize;
    assert!(folder.read("scale_kernel.c").lines().nth(line).unwrap().contains("kernel void"));
    assert!(ask(&mut client, "definition", 5, 25).is_null());
    assert!(run(&mut client, 5, "Open kernel").ends_with("scale_kernel.c"));
}

#[test]
fn a_refusal_is_explained_at_both_places_until_the_next_edit() {
    let folder = Folder::with_program();
    let mut client = editing(&folder);
    assert!(run(&mut client, 15, "Why can't this loop run on the GPU?").contains("y[i - 1]"));
    let published = client.diagnostics();
    let places = published[0]["relatedInformation"].as_array().unwrap().iter();
    let lines: Vec<_> =
        places.map(|place| place["location"]["range"]["start"]["line"].clone()).collect();
    assert!(lines.contains(&json!(13)) && lines.contains(&json!(14)), "{published}");
    client.change("main.c", &range(0, 0, 0), " ");
    assert_eq!(client.diagnostics(), json!([]));
}

#[test]
fn fixes_add_a_pragma_or_move_the_inner_loop() {
    let source = "void f(int n, int *a, int *b, int (*m)[99]) {\n  \
                  for (int i = 0; i < n; i++) { int *p = i % 3 ? a : b; m[0][i] = p[m[1][i]]; }\n  \
                  for (int t = 1; t < n; t++)\n    \
                  for (int j = 0; j < 99; j++) m[t][j] = m[t - 1][98 - j];\n  \
                  for (int i = 0; i < n; i++) { a[i]++; b[a[i]] = b[i] + 2; }\n}\n";
    let folder = Folder::new().with("main.c", source);
    let mut client = editing(&folder);
    for (line, words) in [(2, "extent(a[0:COUNT])"), (5, "independent")] {
        let fix = titled(&mut client, line, "Add #pragma kernlift");
        let edit = &fix["edit"]["changes"][client.uri("main.c")][0];
        assert_eq!(edit["range"], range(line - 1, 0, 0));
        assert_eq!(edit["newText"], format!("  #pragma kernlift {words}\n"));
    }

    // Each lens has its action's title, and no quick fix comes before the extraction of a block.
    let actions = client.actions("main.c", range(2, 2, 2), Value::Null);
    assert!(actions[0]["title"].as_str().unwrap().starts_with("Extract block to CUDA"));
    assert!(actions.iter().all(|action| action["kind"] != "quickfix"));
    for lens in client.lenses("main.c") {
        let actions = client.actions("main.c", lens["range"].clone(), Value::Null);
        assert!(actions.iter().any(|action| action["title"] == lens["command"]["title"]), "{lens}");
    }
    let message = run(&mut client, 3, "Extract the inner loop on line 4 to OpenCL");
    assert!(message.contains("café ") && message.contains("f_kernel.c"), "{message}");
    client.save_all();
    assert!(folder.read("main.c").split_once("t++)").unwrap().1.contains("if (!f_on_device("));
}

#[test]
fn a_placeholder_in_a_pragma_is_an_error_unless_the_program_has_that_name() {
    let source = "\nvoid f(int n, int *k, int *x) {\n#pragma kernlift extent(x[0:COUNT])\n\
                  for (int i = 0; i < n; i++) k[i] = x[k[i]]; // COUNT\n}\n";
    let folder = Folder::new().with("main.c", source);
    let mut client = editing(&folder);
    let found = client.diagnostics()[0].take();
    assert_eq!((&found["range"], &found["severity"]), (&range(2, 28, 33), &json!(1)));
    client.change("main.c", &range(0, 0, 0), "#define COUNT 9");
    assert_eq!(client.diagnostics(), json!([]));
}

#[test]
fn lenses_stand_on_extracted_loops_and_on_those_that_can_be() {
    let folder = extracted();
    let mut client = editing(&folder);
    let lenses = ask(&mut client, "codeLens", 1, 0);
    let shown = lenses.as_array().unwrap().iter();
    let shown = shown.map(|lens| json!([lens["range"]["start"]["line"], lens["command"]["title"]]));
    let expected = json!([
        [10, "Profile"],
        [10, "Accelerate"],
        [10, "Verify"],
        [10, "Build and Run"],
        [4, "Open kernel"],
        [4, "Regenerate the kernel"],
        [4, "Undo extraction"],
        [12, "Extract CUDA kernel"],
        [12, "Extract OpenCL kernel"],
    ]);
    assert_eq!(Value::from_iter(shown), expected);
    assert_eq!(client.execute(&lenses[5]["command"]), "The kernel is up to date.");
    assert!(client.execute(&lenses[7]["command"]).contains("main_kernel.cu"));
    assert!(client.request("workspace/executeCommand", lenses[6]["command"].clone()).is_err());
}

#[test]
fn hover_on_for_describes_the_loop() {
    let folder = Folder::with_program();
    let mut client = editing(&folder);
    let [parallel, dependent] = [4, 13].map(|line| {
        ask(&mut client, "hover", line, 5)["contents"]["value"].as_str().unwrap().to_owned()
    });
    assert!(parallel.starts_with("**kernlift: parallel**"), "{parallel}");
    assert!(parallel.contains("| y | 0 to n - 1 | in and out |"), "{parallel}");
    assert!(dependent.contains("dependent") && dependent.contains(r"y\[i - 1\]"), "{dependent}");
    assert!(ask(&mut client, "hover", 4, 13).is_null());
}
