//! The language server.

use serde_json::{Value, json};
use tower_lsp_server::ls_types::Uri;

use crate::client::{Client, modern, range};
use crate::folder::{Folder, OUTPUT, PROGRAM};

const CONTENT_MODIFIED: i64 = -32801;
const INVALID_PARAMS: i64 = -32602;

fn editing<'f>(folder: &'f Folder, capabilities: Value) -> Client<'f> {
    let mut client = Client::new(folder, capabilities);
    client.open("main.c", PROGRAM);
    client
}

fn without(capability: &str) -> Value {
    let mut capabilities = modern();
    capabilities["textDocument"]["codeAction"].as_object_mut().unwrap().remove(capability);
    capabilities
}

#[test]
fn every_kind_of_client_gets_the_edit_of_the_command_line() {
    let awkward = format!("\u{feff}{}", PROGRAM.replace('\n', " /* é🚀 */\r\n"))
        .replace("    for (int i = 0; i < n", "    /* 🚀 */ (void)n; for (int i = 0; i < n");
    let mut utf8 = modern();
    utf8["general"] = json!({ "positionEncodings": ["utf-8", "utf-16"] });
    for text in [PROGRAM, &awkward] {
        let expected = Folder::new().with("main.c", text);
        let build = expected.extract("main.c --lines 4 --target opencl");
        for (capabilities, encoding, eager) in [
            (modern(), "utf-16", false),
            (utf8.clone(), "utf-8", false),
            (without("resolveSupport"), "utf-16", true),
        ] {
            let folder = Folder::new();
            let mut client = Client::new(&folder, capabilities);
            assert_eq!(client.capabilities["positionEncoding"], encoding);
            client.open("main.c", text);
            let action = client.action("main.c", 4);
            assert_eq!(action["edit"].is_object(), eager);
            assert_eq!(client.apply(action)["command"]["arguments"][0]["build"], build);
            client.save_all();
            assert!(folder.files() == expected.files(), "{}", folder.read("main.c"));
        }
    }
}

#[test]
fn a_second_extraction_sees_the_unsaved_files_of_the_first() {
    let folder = Folder::new();
    let mut client = editing(&folder, modern());
    client.change("main.c", &range(4, 24, 24), "\n    for (int i = 0; i < n; i++) y[i] += 0;");
    let second = client.action("main.c", 6);
    client.apply(second);
    let first = client.action("main.c", 5);
    let command = client.apply(first)["command"].take();

    let shown = &command["arguments"][0];
    let files = ["main.c", "scale_2_kernel.h", "scale_2_kernel.c"].map(|name| client.uri(name));
    assert_eq!(command["command"], "kernlift.showExtraction");
    assert_eq!([&shown["source"], &shown["kernel"]], [&files[0], &files[2]]);
    assert_eq!(shown["files"], json!(files));
    let build = shown["build"].as_str().unwrap();
    assert!(shown["advice"].as_str().unwrap().contains(build));
    assert!(client.execute(&command).ends_with(&format!("{build} && ./main")));

    client.save_all();
    let run = folder.run(&format!("{build} && KERNLIFT_MODE=device ./main")).expect(0);
    assert_eq!(run.out, OUTPUT);
}

#[test]
fn an_unsaved_header_counts_until_it_is_closed() {
    let folder = Folder::new().with("back.h", "#define BACK 1\n");
    let mut client = Client::new(&folder, modern());
    let source = "#include \"back.h\"\nvoid f(int *v) {\nfor (int i = 1; i < 9; i++) v[i] /= v[i - BACK];\n}";
    client.open("f.c", source);
    client.open("back.h", "#define BACK 0\n");
    assert!(client.action("f.c", 3)["disabled"].is_null());
    client.close("back.h");
    assert!(client.action("f.c", 3)["disabled"].is_object());
}

#[test]
fn a_changed_database_is_read_again() {
    let folder = Folder::new().with("compile_commands.json", "[{");
    let mut client = editing(&folder, modern());
    let reason = client.action("main.c", 4)["disabled"]["reason"].to_string();
    assert!(reason.contains("compile_commands.json"), "{reason}");
    for flag in ["-DA", "-DLONGER"] {
        let entry = json!({ "directory": ".", "file": "main.c", "arguments": ["cc", flag] });
        folder.write("compile_commands.json", json!([entry]).to_string());
        let action = client.action("main.c", 4);
        let resolved = client.request("codeAction/resolve", action).unwrap();
        assert!(resolved["command"]["arguments"][0]["build"].to_string().contains(flag));
    }
}

#[test]
fn titles_say_on_what_grounds_a_loop_is_parallel() {
    let folder = Folder::new();
    let mut client = Client::new(&folder, modern());
    let loops = ["a[i] = i;", "a[i] = b[i];\n#pragma kernlift independent", "a[b[i]] = i;"]
        .map(|body| format!("for (int i = 0; i < 99; i++) {body}\n"));
    client.open("f.c", &format!("void f(int *a, int *b) {{\n{}}}\n", loops.concat()));
    for (line, suffix) in [(1, ""), (2, " (checked at run time)"), (4, " (as you assert)")] {
        let actions = client.actions("f.c", range(line, 6, 6), json!(["refactor.extract"]));
        let titles: Vec<_> =
            actions.iter().map(|action| action["title"].as_str().unwrap()).collect();
        assert_eq!(titles, ["CUDA", "OpenCL"].map(|name| format!("Extract {name} kernel{suffix}")));
    }
}

#[test]
fn actions_come_only_for_loops_in_c_and_for_the_kinds_asked() {
    let folder = Folder::new();
    let mut client = editing(&folder, modern());
    client.open("main.cpp", PROGRAM);
    for (name, line, only, count) in [
        ("main.c", 3, json!(["quickfix", "refactor"]), 3),
        ("main.c", 3, json!(["refactor.extract.kernel.cuda"]), 1),
        ("main.c", 3, json!(["refactor.ext", "source"]), 0),
        ("main.c", 11, json!(["refactor.extract"]), 2),
        ("main.c", 15, Value::Null, 0),
        ("main.c", 999, Value::Null, 0),
        ("main.cpp", 3, Value::Null, 0),
        ("closed.c", 3, Value::Null, 0),
    ] {
        assert_eq!(client.actions(name, range(line, 0, 0), only).len(), count, "{name}:{line}");
    }
}

#[test]
fn a_refusal_reaches_every_kind_of_client() {
    let folder = Folder::new();
    let action = editing(&folder, modern()).action("main.c", 13);
    let reason = action["disabled"]["reason"].as_str().unwrap();
    assert!(reason.contains("y[i - 1]") && action["data"].is_null());

    let mut client = editing(&folder, without("disabledSupport"));
    let action = client.action("main.c", 13);
    assert!(action["disabled"].is_null() && action["edit"].is_null());
    assert_eq!(client.execute(&action["command"]), reason);

    let mut client = editing(&folder, json!({}));
    let [refused, parallel] = [13, 4].map(|line| client.action("main.c", line));
    assert_eq!(client.execute(&refused), reason);
    assert!(client.execute(&parallel).contains("kernlift extract"));
}

#[test]
fn an_action_for_another_text_is_rejected() {
    let folder = Folder::new();
    let mut client = editing(&folder, modern());
    let action = client.action("main.c", 4);
    client.change("main.c", &range(17, 0, 0), " ");
    assert_eq!(client.request("codeAction/resolve", action.clone()), Err(CONTENT_MODIFIED));
    client.close("main.c");
    assert_eq!(client.request("codeAction/resolve", action.clone()), Err(CONTENT_MODIFIED));
    client.open("main.c", &PROGRAM.replace('3', "4"));
    assert_eq!(client.request("codeAction/resolve", action), Err(CONTENT_MODIFIED));
}

#[test]
fn bad_requests_get_errors_and_the_server_goes_on() {
    let folder = Folder::new();
    let mut client = editing(&folder, modern());
    for (method, params) in [
        ("codeAction/resolve", json!({ "title": "", "data": 7 })),
        ("workspace/executeCommand", json!({ "command": "kernlift.showExtraction" })),
        ("workspace/executeCommand", json!({ "command": "other" })),
        ("textDocument/codeAction", json!({})),
    ] {
        assert_eq!(client.request(method, params), Err(INVALID_PARAMS), "{method}");
    }
    assert_eq!(client.action("main.c", 4)["title"], "Extract OpenCL kernel");
}

#[test]
fn the_exit_status_says_whether_shutdown_came_first() {
    let folder = Folder::new();
    for arguments in [&["lsp"][..], &["lsp", "--stdio"], &["--stdio"]] {
        let mut client = Client::started_with(arguments, &folder, modern());
        assert_eq!(client.request("shutdown", Value::Null), Ok(Value::Null));
        assert_eq!(client.exit(), Some(0));
    }
    assert_eq!(Client::new(&folder, modern()).exit(), Some(1));
}

#[test]
fn a_client_gets_only_what_it_has_announced() {
    let folder = Folder::with_program();
    let mut client = editing(&folder, json!({}));
    let order = |line| json!([{ "uri": client.uri("main.c"), "range": range(line, 4, 4), "target": "cuda" }]);
    let [extract, explain] = [("extract", 3), ("explain", 12)].map(
        |(name, line)| json!({ "command": format!("kernlift.{name}"), "arguments": order(line) }),
    );
    assert!(client.execute(&extract).contains("does not let a language server edit files"));
    assert_eq!(folder.files().len(), 1);
    client.execute(&explain);
    assert!(client.diagnostics()[0]["relatedInformation"].is_null());
}

#[test]
fn the_workspace_is_the_root_until_its_folders_change_and_its_settings_are_watched() {
    let folder = Folder::new().with("a/main.c", PROGRAM).with("b/other.c", PROGRAM);
    let uri = |name| Uri::from_file_path(folder.path(name)).unwrap();
    let watching =
        json!({ "workspace": { "didChangeWatchedFiles": { "dynamicRegistration": true } } });
    let params = json!({ "capabilities": watching, "rootUri": uri("a") });
    let mut client = Client::greeted_with(&["lsp"], &folder, params);
    let watchers = client.await_message(|message| message["method"] == "client/registerCapability");
    assert!(watchers.to_string().contains("**/kernlift.toml"));
    client.send_together([(json!({ "id": watchers["id"], "result": null }), Value::Null)]);
    let scanned = |client: &mut Client| {
        let found =
            client.request("workspace/executeCommand", json!({ "command": "kernlift.scan" }));
        let loops = found.unwrap()["loops"].take();
        assert_eq!(loops.as_array().unwrap().len(), 3);
        loops[0]["uri"].clone()
    };
    assert_eq!(scanned(&mut client), json!(uri("a/main.c")));
    let [added, removed] = ["b", "a"].map(|name| json!([{ "uri": uri(name), "name": name }]));
    let event = json!({ "event": { "added": added, "removed": removed } });
    client.notify("workspace/didChangeWorkspaceFolders", event);
    assert_eq!(scanned(&mut client), json!(uri("b/other.c")));

    folder.write("b/kernlift.toml", "version = 1\nblock-size = 7\n");
    let changes = json!({ "changes": [{ "uri": uri("b/kernlift.toml"), "type": 1 }] });
    client.notify("workspace/didChangeWatchedFiles", changes);
    assert!(client.message().contains("kernlift.toml: the block size must be"));
}
