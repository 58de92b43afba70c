//! Changes come one at a time, and generated files follow the editor's undo and redo.

use serde_json::{Value, json};

use crate::client::{Client, modern, range, with_extension};
use crate::folder::{Folder, PROGRAM};

const CONTENT_MODIFIED: i64 = -32801;

/// Has a parallel loop on line 4.
const JAVA: &str = "public class Main {
    static void scale(int by, int[] y) {

        for (int i = 0; i < y.length; i++) y[i] *= by;
    }
}
";
const KERNEL: &str = "__kernel void fill(__global float *y) { y[get_global_id(0)] = 1; }";
const SOURCES: [(&str, &str); 2] = [("main.c", PROGRAM), ("Main.java", JAVA)];

fn editing<'f>(folder: &'f Folder, name: &str, capabilities: Value) -> Client<'f> {
    let mut client = Client::new(folder, capabilities);
    client.open(name, &folder.read(name));
    client
}

fn lens(client: &mut Client, name: &str, title: &str) -> Value {
    let mut commands = client.lenses(name).into_iter().map(|mut lens| lens["command"].take());
    commands.find(|command| command["title"] == title).expect(title)
}

fn run(client: &mut Client, command: &Value) -> Value {
    client.request("workspace/executeCommand", command.clone()).unwrap()
}

/// Runs the action with this title, on the first line that has `text`.
fn act(client: &mut Client, name: &str, text: &str, title: &str) {
    let line = client.text(name).lines().position(|line| line.contains(text)).unwrap();
    let mut actions = client.actions(name, range(line, 0, 0), Value::Null).into_iter();
    let found = actions.find(|action| action["title"].as_str().unwrap().starts_with(title));
    let mut action = found.expect(title);
    if action["data"].is_object() {
        action = client.apply(action);
    }
    let done = run(client, &action["command"]);
    for open in client.open_names() {
        if done["files"].as_array().unwrap().contains(&client.uri(&open).into()) {
            client.save(&open);
        }
    }
}

/// As an undo or a redo does, and then the extension.
fn step_to(client: &mut Client, name: &str, text: &str) {
    client.set_text(name, text);
    client.save(name);
}

#[test]
fn a_double_click_changes_the_files_once() {
    let project = || Folder::with_program().with("k.cl", KERNEL);
    let extract = |client: &mut Client| lens(client, "main.c", "Extract OpenCL kernel");
    let unversioned = |client: &mut Client| {
        let mut command = extract(client);
        command["arguments"][0]["version"].take();
        command
    };
    let undo = |client: &mut Client| {
        act(client, "main.c", "for (", "Extract OpenCL");
        lens(client, "main.c", "Undo extraction")
    };
    let call = |client: &mut Client| {
        client.change("main.c", &range(11, 0, 0), "\n");
        let only = json!(["refactor.rewrite.kernel.call"]);
        client.actions("main.c", range(11, 0, 0), only)[0]["command"].take()
    };
    let ways: [&dyn Fn(&mut Client) -> Value; 4] = [&extract, &unversioned, &undo, &call];
    for way in ways {
        let (single, double) = (project(), project());
        let mut client = editing(&single, "main.c", modern());
        let command = way(&mut client);
        run(&mut client, &command);
        client.save_all();

        let mut client = editing(&double, "main.c", modern());
        let command = way(&mut client);
        let click =
            |id| (json!({ "id": id, "method": "workspace/executeCommand" }), command.clone());
        client.send_together([click("first"), click("second")]);
        // This editor confirms an edit before it reports the new text.
        let edit = client.await_message(|message| message["method"] == "workspace/applyEdit");
        let applied = json!({ "id": edit["id"], "result": { "applied": true } });
        client.send_together([(applied, Value::Null)]);
        let second = client.await_message(|message| {
            message["id"] == "second" || message["method"] == "workspace/applyEdit"
        });
        assert_eq!(second["error"]["code"], CONTENT_MODIFIED, "{second}");
        client.apply(edit["params"].clone());
        client.save_all();
        assert!(double.files() == single.files(), "{:?}", double.files().keys());
    }
}

#[test]
fn a_pragma_is_added_to_one_version() {
    let folder = Folder::with_program();
    let mut client = editing(&folder, "main.c", with_extension());
    let actions = client.actions("main.c", range(3, 0, 0), json!(["refactor.rewrite.offload"]));
    assert_eq!(actions[0]["edit"]["documentChanges"][0]["textDocument"]["version"], 1);
}

#[test]
fn undo_and_redo_take_the_generated_files_along() {
    for (name, text) in SOURCES {
        for capabilities in [modern(), with_extension()] {
            let folder = Folder::new().with(name, text);
            let mut client = editing(&folder, name, capabilities);
            let original = folder.files();
            act(&mut client, name, "for (", "Extract OpenCL kernel");
            let guarded = folder.read(name);
            for switch in [None, Some("Switch kernel to CUDA")] {
                switch.inspect(|title| act(&mut client, name, "if (!", title));
                let extracted = folder.files();
                client.set_text(name, text);
                client.lenses(name);
                assert!(folder.files() == extracted, "the saved source still needs them");
                client.save(name);
                assert!(folder.files() == original, "{:?}", folder.files().keys());
                step_to(&mut client, name, &guarded);
                assert!(folder.files() == extracted, "{:?}", folder.files().keys());
            }
            folder.run("kernlift sync --check .").expect(0);

            let extracted = folder.files();
            act(&mut client, name, "if (!", "Undo extraction");
            assert!(folder.files() == original, "{:?}", folder.files().keys());
            step_to(&mut client, name, &guarded);
            assert!(folder.files() == extracted, "{:?}", folder.files().keys());
            step_to(&mut client, name, text);
            assert!(folder.files() == original, "{:?}", folder.files().keys());
        }
    }
}

#[test]
fn the_extension_gets_one_step_to_undo_and_is_asked_to_save_after_it() {
    let folder = Folder::with_program();
    let mut client = editing(&folder, "main.c", with_extension());
    act(&mut client, "main.c", "for (", "Extract OpenCL kernel");
    assert_eq!(client.open_names(), ["main.c"]);
    // VS Code keeps a document for some minutes after its tab has closed.
    client.open("scale_kernel.c", &folder.read("scale_kernel.c"));
    client.notifications.clear();
    step_to(&mut client, "main.c", PROGRAM);
    for (action, name) in [("saveIfUndone", "main.c"), ("close", "scale_kernel.c")] {
        let chore = json!({ "action": action, "uri": client.uri(name) });
        client.await_message(|message| message["params"] == chore);
    }
    act(&mut client, "main.c", "for (", "Extract OpenCL kernel");
    assert!(folder.read("main.c").contains("scale_on_device"));
}

#[test]
fn a_redo_brings_back_the_runtime_that_went_with_another_kernel() {
    let blank = "void f(float *y) {\n\n}\n";
    let folder = Folder::with_program().with("k.cl", KERNEL).with("f.c", blank);
    let mut client = editing(&folder, "main.c", with_extension());
    client.open("f.c", blank);
    let only = json!(["refactor.rewrite.kernel.call"]);
    let call = client.actions("f.c", range(1, 0, 0), only)[0]["command"].take();
    run(&mut client, &call);
    client.save("f.c");
    let (calling, files) = (folder.read("f.c"), folder.files());
    act(&mut client, "main.c", "for (", "Extract OpenCL kernel");
    step_to(&mut client, "f.c", blank);
    step_to(&mut client, "main.c", PROGRAM);
    assert!(!folder.path("kernlift_runtime").exists());
    step_to(&mut client, "f.c", &calling);
    assert!(folder.files() == files, "{:?}", folder.files().keys());
}

#[test]
fn an_undo_leaves_files_that_were_edited_or_that_something_names() {
    for (name, addition) in [("scale_kernel.c", "int tuned;\n"), ("Makefile", "a: scale_kernel.o")]
    {
        let folder = Folder::with_program().with("Makefile", "");
        let mut client = editing(&folder, "main.c", with_extension());
        act(&mut client, "main.c", "for (", "Extract OpenCL kernel");
        folder.write(name, folder.read(name) + addition);
        let mut expected = folder.files();
        expected.insert("main.c".into(), PROGRAM.into());
        step_to(&mut client, "main.c", PROGRAM);
        assert!(folder.files() == expected, "{:?}", folder.files().keys());
    }
}

#[test]
fn a_completed_call_is_saved_and_its_wrapper_follows_undo_and_redo() {
    let typed = PROGRAM.replace("    scale(100, y);", "    fil\n    scale(100, y);");
    let folder = Folder::new().with("main.c", &typed).with("k.cl", KERNEL);
    let mut client = editing(&folder, "main.c", with_extension());
    let original = folder.files();
    let position = json!({ "line": 11, "character": 7 });
    let params = json!({ "textDocument": { "uri": client.uri("main.c") }, "position": position });
    let item = client.request("textDocument/completion", params).unwrap()["items"][0].take();
    for edit in [&item["textEdit"], &item["additionalTextEdits"][0]] {
        client.change("main.c", &edit["range"], edit["newText"].as_str().unwrap());
    }
    let done = run(&mut client, &item["command"]);
    assert!(done["files"].as_array().unwrap().contains(&client.uri("main.c").into()), "{done}");
    client.save("main.c");
    let (calling, files) = (folder.read("main.c"), folder.files());
    assert!(folder.path("fill_call.c").exists());
    step_to(&mut client, "main.c", &typed);
    assert!(folder.files() == original, "{:?}", folder.files().keys());
    step_to(&mut client, "main.c", &calling);
    assert!(folder.files() == files);
}
