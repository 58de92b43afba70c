//! An editor that talks to the real binary, and keeps its buffers until it is told to save.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tower_lsp_server::ls_types::Uri;

use crate::folder::{Folder, KERNLIFT};

pub struct Client<'f> {
    folder: &'f Folder,
    server: Child,
    output: BufReader<ChildStdout>,
    last_id: u64,
    /// Version and text, by file name.
    buffers: BTreeMap<String, (i64, String)>,
    pub capabilities: Value,
    pub notifications: Vec<Value>,
    /// The answer to the server's questions.
    pub choice: Value,
}

/// The capabilities of an editor that has everything.
pub fn modern() -> Value {
    json!({
        "workspace": { "workspaceEdit": { "resourceOperations": ["create"] } },
        "textDocument": { "publishDiagnostics": { "relatedInformation": true }, "codeAction": {
            "codeActionLiteralSupport": { "codeActionKind": { "valueSet": ["refactor"] } },
            "disabledSupport": true,
            "dataSupport": true,
            "resolveSupport": { "properties": ["edit"] },
        } },
    })
}

/// Those of VS Code with kernlift's extension.
pub fn with_extension() -> Value {
    let mut capabilities = modern();
    capabilities["workspace"]["workspaceEdit"] =
        json!({ "documentChanges": true, "resourceOperations": ["create", "delete"] });
    capabilities["experimental"] = json!({ "kernliftExtension": true });
    capabilities
}

pub fn range(line: usize, from: usize, to: usize) -> Value {
    json!({ "start": { "line": line, "character": from }, "end": { "line": line, "character": to } })
}

impl<'f> Client<'f> {
    pub fn new(folder: &'f Folder, capabilities: Value) -> Client<'f> {
        Client::started_with(&["lsp"], folder, capabilities)
    }

    /// With the folder as its workspace.
    pub fn in_workspace(folder: &'f Folder, capabilities: Value) -> Client<'f> {
        let opened = json!([{ "uri": Uri::from_file_path(folder.path("")), "name": "project" }]);
        let params = json!({ "capabilities": capabilities, "workspaceFolders": opened });
        Client::greeted_with(&["lsp"], folder, params)
    }

    pub fn started_with(arguments: &[&str], folder: &'f Folder, capabilities: Value) -> Client<'f> {
        Client::greeted_with(arguments, folder, json!({ "capabilities": capabilities }))
    }

    pub fn greeted_with(arguments: &[&str], folder: &'f Folder, params: Value) -> Client<'f> {
        let mut command = Command::new(KERNLIFT);
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.spawn().unwrap();
        let mut client = Client {
            folder,
            output: BufReader::new(server.stdout.take().unwrap()),
            server,
            last_id: 0,
            buffers: BTreeMap::new(),
            capabilities: Value::Null,
            notifications: Vec::new(),
            choice: Value::Null,
        };
        let greeting = client.request("initialize", params);
        client.capabilities = greeting.unwrap()["capabilities"].take();
        client.notify("initialized", json!({}));
        client
    }

    fn send(&mut self, message: Value, params: Value) {
        self.send_together([(message, params)]);
    }

    /// In one write, so that the server has read the last before it has started on the first.
    pub fn send_together(&mut self, messages: impl IntoIterator<Item = (Value, Value)>) {
        let framed = messages.into_iter().map(|(mut message, params)| {
            message["jsonrpc"] = "2.0".into();
            if !params.is_null() {
                message["params"] = params;
            }
            let body = message.to_string();
            format!("Content-Length: {}\r\n\r\n{body}", body.len())
        });
        let input = self.server.stdin.as_mut().unwrap();
        input.write_all(framed.collect::<String>().as_bytes()).unwrap();
    }

    /// The oldest message that `is_wanted`, once there is one. The server's requests stay unanswered.
    pub fn await_message(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(at) = self.notifications.iter().position(&is_wanted) {
                return self.notifications.remove(at);
            }
            let message = self.receive();
            self.notifications.push(message);
        }
    }

    fn receive(&mut self) -> Value {
        let header = (&mut self.output).lines().map(Result::unwrap).take_while(|l| !l.is_empty());
        let lengths = header.filter_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
        let length = lengths.last().expect("the server has ended");
        serde_json::from_reader((&mut self.output).take(length)).unwrap()
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({ "method": method }), params);
    }

    /// The result, or the error's code.
    pub fn request(&mut self, method: &str, params: Value) -> Result<Value, i64> {
        self.last_id += 1;
        self.send(json!({ "id": self.last_id, "method": method }), params);
        loop {
            let mut message = self.receive();
            if message["id"].is_number() && message["method"].is_string() {
                self.answer(&message);
                continue;
            }
            if message["id"] == self.last_id {
                return message["error"]["code"].as_i64().map_or(Ok(message["result"].take()), Err);
            }
            self.notifications.push(message);
        }
    }

    /// Answers the server's next message if it is a request, and else keeps it.
    pub fn attend(&mut self) {
        let message = self.receive();
        match message["id"].is_number() && message["method"].is_string() {
            true => self.answer(&message),
            false => self.notifications.push(message),
        }
    }

    fn answer(&mut self, request: &Value) {
        let result = match request["method"].as_str().unwrap() {
            "workspace/applyEdit" => {
                self.apply(request["params"].clone());
                json!({ "applied": true })
            }
            "window/showMessageRequest" => self.choice.clone(),
            _ => json!({ "success": false }),
        };
        self.send(json!({ "id": request["id"], "result": result }), Value::Null);
    }

    /// The parameters of the oldest notification of this kind, once there is one.
    fn notified(&mut self, method: &str) -> Value {
        self.await_message(|message| message["method"] == method)["params"].take()
    }

    pub fn diagnostics(&mut self) -> Value {
        self.notified("textDocument/publishDiagnostics")["diagnostics"].take()
    }

    /// Runs an action's command, and returns the message that it shows.
    pub fn execute(&mut self, command: &Value) -> String {
        let offered = self.capabilities["executeCommandProvider"]["commands"].as_array().unwrap();
        assert!(offered.contains(&command["command"]));
        self.request("workspace/executeCommand", command.clone()).unwrap();
        self.message()
    }

    pub fn message(&mut self) -> String {
        self.notified("window/showMessage")["message"].as_str().unwrap().to_owned()
    }

    /// Says `exit`, and returns the server's status.
    pub fn exit(mut self) -> Option<i32> {
        self.notify("exit", Value::Null);
        let _still_open = self.server.stdin.take();
        self.server.wait().unwrap().code()
    }

    pub fn uri(&self, name: &str) -> String {
        Uri::from_file_path(self.folder.path(name)).unwrap().to_string()
    }

    pub fn open(&mut self, name: &str, text: &str) {
        self.buffers.insert(name.to_owned(), (1, text.to_owned()));
        let language = name.rsplit('.').next().unwrap().replace('h', "c");
        let item =
            json!({ "uri": self.uri(name), "languageId": language, "version": 1, "text": text });
        self.notify("textDocument/didOpen", json!({ "textDocument": item }));
    }

    pub fn close(&mut self, name: &str) {
        self.buffers.remove(name);
        self.notify("textDocument/didClose", json!({ "textDocument": { "uri": self.uri(name) } }));
    }

    pub fn change(&mut self, name: &str, range: &Value, new: &str) {
        let utf8 = self.capabilities["positionEncoding"] == "utf-8";
        let (version, text) = self.buffers.get_mut(name).unwrap();
        let [start, end] = ["start", "end"].map(|end| offset(text, &range[end], utf8));
        text.replace_range(start..end, new);
        *version += 1;
        let document = json!({ "version": *version, "uri": self.uri(name) });
        let changes = json!([{ "range": range, "text": new }]);
        self.notify(
            "textDocument/didChange",
            json!({ "textDocument": document, "contentChanges": changes }),
        );
    }

    pub fn set_text(&mut self, name: &str, text: &str) {
        let lines: Vec<_> = self.text(name).split('\n').collect();
        let end = json!({ "line": lines.len() - 1, "character": lines[lines.len() - 1].len() });
        self.change(name, &json!({ "start": { "line": 0, "character": 0 }, "end": end }), text);
    }

    pub fn open_names(&self) -> Vec<String> {
        self.buffers.keys().cloned().collect()
    }

    pub fn actions(&mut self, name: &str, range: Value, only: Value) -> Vec<Value> {
        let context = json!({ "diagnostics": [], "only": only });
        let params = json!({ "textDocument": { "uri": self.uri(name) }, "range": range, "context": context });
        let listed = self.request("textDocument/codeAction", params).unwrap();
        listed.as_array().cloned().unwrap_or_default()
    }

    /// Without those that are about the whole program.
    pub fn lenses(&mut self, name: &str) -> Vec<Value> {
        let is_about_loop = |lens: &Value| {
            lens["command"].is_null() || lens["command"]["arguments"][0]["range"].is_object()
        };
        self.all_lenses(name).into_iter().filter(is_about_loop).collect()
    }

    pub fn all_lenses(&mut self, name: &str) -> Vec<Value> {
        let params = json!({ "textDocument": { "uri": self.uri(name) } });
        serde_json::from_value(self.request("textDocument/codeLens", params).unwrap()).unwrap()
    }

    /// Replaces the first `old` in a buffer, where it must lie on one line of ASCII.
    pub fn replace(&mut self, name: &str, old: &str, new: &str) {
        let mut lines = self.buffers[name].1.lines().enumerate();
        let (line, at) = lines.find_map(|(line, text)| Some((line, text.find(old)?))).expect(old);
        self.change(name, &range(line, at, at + old.len()), new);
    }

    /// Another server, which has seen nothing but the buffers as they are now.
    pub fn fresh(&self) -> Client<'f> {
        let mut client = Client::new(self.folder, modern());
        self.buffers.iter().for_each(|(name, (_, text))| client.open(name, text));
        client
    }

    pub fn text(&self, name: &str) -> &str {
        &self.buffers[name].1
    }

    /// The OpenCL action for a cursor at the start of a line, counted from 1.
    pub fn action(&mut self, name: &str, line: usize) -> Value {
        let only = json!(["refactor.extract.kernel.opencl"]);
        self.actions(name, range(line - 1, 0, 0), only).pop().expect("no action")
    }

    /// Resolves an action if it needs that, and applies it to the buffers.
    pub fn apply(&mut self, mut action: Value) -> Value {
        if action["edit"].is_null() {
            action = self.request("codeAction/resolve", action).unwrap();
        }
        let root = self.uri("");
        let name = |uri: &Value| {
            percent_decode_str(uri.as_str().unwrap().strip_prefix(&root).unwrap())
                .decode_utf8_lossy()
                .into_owned()
        };
        for change in action["edit"]["documentChanges"].as_array().unwrap() {
            if change["kind"] == "create" {
                let name = name(&change["uri"]);
                assert!(!self.buffers.contains_key(&name) && !self.folder.path(&name).exists());
                self.open(&name, "");
                continue;
            }
            if change["kind"] == "delete" {
                std::fs::remove_file(self.folder.path(&name(&change["uri"]))).unwrap();
                continue;
            }
            let name = name(&change["textDocument"]["uri"]);
            let (version, text) = &self.buffers[&name];
            assert!(text.is_empty() || change["textDocument"]["version"] == *version);
            for edit in change["edits"].as_array().unwrap().iter().rev() {
                self.change(&name, &edit["range"], edit["newText"].as_str().unwrap());
            }
        }
        action
    }

    /// Tells the server, and returns what it logs once it has followed that up.
    pub fn save(&mut self, name: &str) -> String {
        self.folder.write(name, self.text(name));
        self.notify("textDocument/didSave", json!({ "textDocument": { "uri": self.uri(name) } }));
        while !self.notifications.iter().any(|message| message["method"] == "window/logMessage") {
            self.attend();
        }
        self.notified("window/logMessage")["message"].as_str().unwrap().to_owned()
    }

    /// Does not tell the server.
    pub fn save_all(&self) {
        self.buffers.iter().for_each(|(name, (_, text))| self.folder.write(name, text));
    }
}

impl Drop for Client<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            // It may be waiting for an answer.
            let _ = self.server.kill();
        }
        // Waiting closes the server's input, which ends it.
        self.server.wait().unwrap();
    }
}

fn offset(text: &str, position: &Value, utf8: bool) -> usize {
    let [line, column] = ["line", "character"].map(|key| position[key].as_u64().unwrap() as usize);
    let start = text.split_inclusive('\n').take(line).map(str::len).sum();
    let width = |end| if utf8 { end - start } else { text[start..end].encode_utf16().count() };
    (start..=text.len()).find(|&end| text.is_char_boundary(end) && width(end) == column).unwrap()
}
