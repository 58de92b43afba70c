//! What a user chooses in the editor: settings, a name after a preview, and which loops.

use serde_json::{Value, json};

use crate::client::{Client, modern, range};
use crate::folder::{Folder, PROGRAM};

fn editing<'f>(folder: &'f Folder, capabilities: Value, settings: Value) -> Client<'f> {
    let greeting = json!({ "capabilities": capabilities, "initializationOptions": settings });
    let mut client = Client::greeted_with(&["lsp"], folder, greeting);
    client.open("main.c", PROGRAM);
    client
}

fn configure(client: &mut Client, settings: Value) {
    client.notify("workspace/didChangeConfiguration", json!({ "settings": settings }));
}

fn run(client: &mut Client, command: &str, argument: &Value) -> Result<Value, i64> {
    let params = json!({ "command": format!("kernlift.{command}"), "arguments": [argument] });
    client.request("workspace/executeCommand", params)
}

/// For the loop on a line, counted from 1.
fn order(client: &Client, line: usize) -> Value {
    json!({ "uri": client.uri("main.c"), "range": range(line - 1, 4, 4), "target": "opencl" })
}

#[test]
fn a_typed_name_overrides_the_file_which_overrides_the_editor() {
    let folder = Folder::new();
    let first = json!({ "kernelName": "mine", "outputFolder": "gpu", "blockSize": 32 });
    let mut client = editing(&folder, modern(), first);
    let mut order = order(&client, 4);
    let kernel = |client: &mut Client, order: &Value, name: &str, words: &str| {
        let file = run(client, "preview", order).unwrap()["files"][1].take();
        assert_eq!(file["uri"], client.uri(name));
        assert!(file["text"].as_str().unwrap().replace("\n *", "").contains(words), "{file}");
    };
    kernel(&mut client, &order, "gpu/mine_kernel.c", ", block 32,");

    let later = json!({ "blockSize": null, "fusedMultiplyAdd": true, "fastMath": true });
    configure(&mut client, json!({ "kernlift": later }));
    configure(&mut client, Value::Null);
    kernel(&mut client, &order, "gpu/mine_kernel.c", ", fma, fast-math,");

    folder.write("kernlift.toml", "version = 1\nkernel-name = 'ours'\nfast-math = false");
    kernel(&mut client, &order, "gpu/ours_kernel.c", ", fma, plan");
    order["name"] = "typed".into();
    kernel(&mut client, &order, "gpu/typed_kernel.c", ", fma, plan");
    assert_eq!(client.notifications, Vec::<Value>::new());
}

#[test]
fn a_wrong_setting_is_reported_and_a_wrong_value_stops_extraction() {
    let folder = Folder::new();
    let mut client = editing(&folder, modern(), json!({ "blocksize": 64 }));
    assert!(client.message().ends_with("unknown key `blocksize`; the nearest is `blockSize`"));
    assert!(client.action("main.c", 4)["disabled"].is_null());
    for (value, cause) in [(json!(100), "power of two"), (json!("big"), "blockSize")] {
        configure(&mut client, json!({ "blockSize": value }));
        assert!(client.message().contains(cause));
        assert!(client.action("main.c", 4)["disabled"]["reason"].to_string().contains(cause));
    }
}

#[test]
fn lenses_can_be_switched_off() {
    let folder = Folder::new();
    let mut client = editing(&folder, modern(), Value::Null);
    let params = json!({ "textDocument": { "uri": client.uri("main.c") } });
    for is_on in [false, true] {
        configure(&mut client, json!({ "codeLens": is_on }));
        let lenses = client.request("textDocument/codeLens", params.clone()).unwrap();
        assert_eq!(lenses.as_array().is_some_and(|all| !all.is_empty()), is_on);
    }
}

#[test]
fn the_preview_is_what_the_extraction_then_writes_and_undo_removes() {
    let folder = Folder::with_program();
    let mut client = editing(&folder, modern(), json!({ "outputFolder": "gen/gpu" }));
    let mut order = order(&client, 4);
    order["name"] = "no good".into();
    assert_eq!(run(&mut client, "preview", &order), Err(-32803));
    order["name"] = "triple".into();
    let preview = run(&mut client, "preview", &order).unwrap();
    assert!(preview["name"] == "triple" && folder.files().len() == 1);

    let done = run(&mut client, "extract", &order).unwrap();
    client.save_all();
    let files = preview["files"].as_array().unwrap();
    assert_eq!(done["files"].as_array().unwrap().len(), files.len());
    for file in files {
        let name = file["uri"].as_str().unwrap().strip_prefix(&client.uri("")).unwrap();
        assert_eq!(folder.read(name), file["text"]);
    }

    drop(client);
    let mut client = Client::new(&folder, modern());
    client.open("main.c", &folder.read("main.c"));
    let guard = json!({ "uri": client.uri("main.c"), "range": range(4, 4, 4) });
    run(&mut client, "undo", &guard).unwrap();
    client.save_all();
    assert!(folder.read("main.c") == PROGRAM && !folder.path("gen").exists());
}

#[test]
fn the_listed_command_finds_the_extraction_that_was_applied() {
    let folder = Folder::new();
    let mut client = editing(&folder, modern(), Value::Null);
    let [chosen, other] = [4, 10].map(|line| client.action("main.c", line));
    let resolved = client.request("codeAction/resolve", chosen.clone()).unwrap();
    client.request("codeAction/resolve", other).unwrap();
    client.apply(resolved);
    assert!(client.execute(&chosen["command"]).contains(" scale_kernel.c "));
}

#[test]
fn several_loops_move_in_one_action() {
    let expected = Folder::with_program();
    expected.extract("main.c --lines 1-18 --each --target opencl");
    let all =
        json!({ "start": { "line": 0, "character": 0 }, "end": { "line": 18, "character": 0 } });
    let mut eager = modern();
    eager["textDocument"]["codeAction"]["resolveSupport"] = Value::Null;
    for capabilities in [modern(), eager] {
        let folder = Folder::new();
        let mut client = editing(&folder, capabilities, Value::Null);
        let actions = client.actions("main.c", all.clone(), Value::Null);
        let action =
            actions.into_iter().find(|action| action["kind"] == "refactor.extract.loops.opencl");
        let action = client.apply(action.unwrap());
        assert_eq!(action["title"], "Extract 2 loops in the selection to OpenCL, a kernel each");
        assert!(client.execute(&action["command"]).starts_with("Left on the CPU, line 13: "));
        client.save_all();
        assert!(folder.files() == expected.files());
    }
}

#[test]
fn a_function_offers_its_loops_on_its_heading_or_when_asked() {
    let folder = Folder::new();
    let mut client = editing(&folder, modern(), Value::Null);
    client.change("main.c", &range(4, 24, 24), " for (int i = 0; i < n; i++) y[i]++;");
    for (line, only, expected) in [
        (2, Value::Null, json!("Extract 2 loops in scale to CUDA, a kernel each")),
        (7, Value::Null, Value::Null),
        (11, json!(["refactor.extract.loops"]), json!("Extract 1 loop in main to CUDA")),
    ] {
        let actions = Value::from(client.actions("main.c", range(line, 0, 0), only));
        assert_eq!(actions[0]["title"], expected);
    }
}

#[test]
fn a_scan_sees_unsaved_text_and_goes_on_after_a_bad_file() {
    let folder = Folder::new().with("main.c", "").with(".ignore", "old.c").with("old.c", PROGRAM);
    let folder = folder.with("bad/a.c", PROGRAM).with("bad/compile_commands.json", "[{");
    let mut client = editing(&folder, modern(), Value::Null);
    let paths = json!({ "paths": [client.uri("")] });
    let report = run(&mut client, "scan", &paths).unwrap();
    let loops = report["loops"].as_array().unwrap().iter();
    let loops = loops.map(|found| json!([found["function"], found["line"], found["verdict"]]));
    let expected =
        json!([["scale", 4, "parallel"], ["main", 13, "dependent"], ["main", 10, "parallel"]]);
    assert_eq!(Value::from_iter(loops), expected);
    assert_eq!(report["loops"][0]["uri"], client.uri("main.c"));
    assert!(report["errors"][0].as_str().unwrap().contains("compile_commands.json"));
}
