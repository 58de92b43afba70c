//! Requests that are cancelled or overtaken.

use serde_json::{Value, json};

use crate::client::{Client, modern, range};
use crate::folder::{Folder, PROGRAM};

const CANCELLED: i64 = -32800;
const CONTENT_MODIFIED: i64 = -32801;

/// Asks for actions and for lenses, and then sends what `next` gives for each request's id.
fn interrupted(client: &mut Client, next: impl Fn(&str) -> (&'static str, Value)) -> Vec<Value> {
    let params = json!({
        "textDocument": { "uri": client.uri("main.c") },
        "range": range(3, 0, 0),
        "context": { "diagnostics": [] },
    });
    let methods = ["textDocument/codeAction", "textDocument/codeLens"];
    let requests = methods.map(|id| (json!({ "id": id, "method": id }), params.clone()));
    let later = methods.map(next).map(|(method, params)| (json!({ "method": method }), params));
    client.send_together(requests.into_iter().chain(later));
    methods
        .map(|id| client.await_message(|message| message["id"] == id)["error"]["code"].take())
        .into()
}

#[test]
fn a_cancelled_request_says_so_and_spoils_no_later_one() {
    let folder = Folder::new();
    let mut client = Client::new(&folder, modern());
    client.open("main.c", PROGRAM);
    for _ in 0..3 {
        let codes = interrupted(&mut client, |id| ("$/cancelRequest", json!({ "id": id })));
        assert_eq!(codes, [CANCELLED; 2]);
        assert_eq!(client.lenses("main.c").len(), 4);
        assert_eq!(client.action("main.c", 4)["title"], "Extract OpenCL kernel");
    }
}

#[test]
fn a_request_that_an_edit_overtakes_gets_no_answer_about_the_old_text() {
    let folder = Folder::new();
    let mut client = Client::new(&folder, modern());
    client.open("main.c", PROGRAM);
    let change = json!({
        "textDocument": { "uri": client.uri("main.c"), "version": 2 },
        "contentChanges": [{ "text": PROGRAM.replace("y[i] * 3", "y[i + 1]") }],
    });
    let codes = interrupted(&mut client, |_| ("textDocument/didChange", change.clone()));
    assert_eq!(codes, [CONTENT_MODIFIED; 2]);
    assert_eq!(client.lenses("main.c").len(), 2);
    assert!(client.action("main.c", 4)["disabled"].is_object());
}

#[test]
fn commands_that_wait_for_the_editor_hold_nothing_up() {
    let folder = Folder::new();
    let mut client = Client::new(&folder, modern());
    client.open("main.c", PROGRAM);
    let command = client.lenses("main.c")[0]["command"].take();
    let ids = Vec::from_iter((0..8).map(|number| format!("command {number}")));
    for id in &ids {
        let request = json!({ "id": id, "method": "workspace/executeCommand" });
        client.send_together([(request, command.clone())]);
    }
    for id in &ids {
        let question = client.await_message(|message| message["method"] == "workspace/applyEdit");
        assert_eq!(client.action("main.c", 4)["title"], "Extract OpenCL kernel");
        let answer = json!({ "id": question["id"], "result": { "applied": false } });
        client.send_together([(answer, Value::Null)]);
        client.await_message(|message| message["id"] == *id);
    }
    assert!(folder.files().is_empty());
}
