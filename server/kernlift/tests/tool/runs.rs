//! Learning a build, profiling, accelerating, verifying and running, in an editor without the extension.

use std::fs;

use serde_json::{Value, json};

use crate::client::{Client, modern, range};
use crate::folder::Folder;
use crate::learn;

const CANCELLED: i64 = -32800;

/// Nearly all its time goes into the nest on line 5, which its time loop on line 12 calls.
const SLOW: &str = r#"#include <stdio.h>
#include <stdlib.h>
static float cells[4096];
static void relax(int rounds) {
    for (int i = 0; i < 4096; i++)
        for (int k = 0; k < rounds; k++)
            cells[i] = (cells[i] + i) / 3;
}
int main(int argc, char **argv) {
    for (int i = 0; i < 4; i++) cells[i] = i;
    int step = 0;
    while (step++ < 4)
        relax(atoi(argv[1]));
    printf("%s %g\n", argv[2], cells[4095]);
}
"#;
const NAME: &str = "<i>'a' $b é.c";

fn command(name: &str, argument: Value) -> Value {
    json!({ "command": format!("kernlift.{name}"), "arguments": [argument] })
}

fn ask(client: &mut Client, name: &str, argument: Value) -> Value {
    client.request("workspace/executeCommand", command(name, argument)).unwrap()
}

fn shown_file(message: &str) -> String {
    fs::read_to_string(message.rsplit_once(" is in ").expect(message).1).unwrap()
}

#[test]
fn a_quick_fix_learns_the_build_and_nothing_else_runs_it() {
    let folder = learn::project();
    folder.edit(
        "Makefile",
        "OBJECTS =",
        &format!("$(shell touch '{}')\nOBJECTS =", folder.path("ran").display()),
    );
    let mut client = Client::in_workspace(&folder, modern());
    client.open("core/scale.c", learn::SCALE);
    assert_eq!(client.diagnostics()[0]["range"], range(0, 0, 18));
    let fixes = [0, 2].map(|line| {
        client.actions("core/scale.c", range(line, 4, 4), json!(["quickfix"])).pop().unwrap()
    });
    assert!(fixes.iter().all(|fix| fix["title"] == "Learn flags and sources from ../Makefile"));
    assert!(client.lenses("core/scale.c").is_empty() && !folder.path("ran").exists());

    assert!(client.execute(&fixes[0]["command"]).starts_with("Learnt the flags of 3 sources"));
    assert_eq!(client.diagnostics(), json!([]));
    assert_eq!(client.lenses("core/scale.c").len(), 2);
    let said = client.execute(&command("run", json!({})));
    assert!(shown_file(&said).ends_with(learn::OUTPUT), "{said}");
}

#[test]
fn a_program_is_profiled_accelerated_verified_and_run() {
    let folder = Folder::new().with(NAME, SLOW);
    let mut client = Client::in_workspace(&folder, modern());
    client.notify(
        "workspace/didChangeConfiguration",
        json!({ "settings": { "programArguments": "4000 'x $y'" } }),
    );
    client.open(NAME, SLOW);
    let (uri, files) = (json!({ "uri": client.uri(NAME) }), folder.files());
    let loops = |client: &mut Client| ask(client, "scan", json!({ "reuse": true }))["loops"].take();
    let estimated = loops(&mut client);
    assert!(estimated[0]["line"] == 12 && estimated[0]["block"].is_string(), "{estimated}");
    assert!(estimated[3]["line"] == 10 && estimated[3]["isTrivial"] == true, "{estimated}");

    let mut profile = command("profile", uri.clone());
    profile["workDoneToken"] = 7.into();
    assert!(client.execute(&profile).contains(" ran for "));
    let steps = client.notifications.iter().filter(|message| message["params"]["token"] == 7);
    let kinds: Vec<_> =
        steps.map(|step| step["params"]["value"]["kind"].as_str().unwrap()).collect();
    assert!(matches!(kinds[..], ["begin", "report", .., "end"]), "{kinds:?}");
    assert!(loops(&mut client)[0]["share"].as_f64().unwrap() > 0.0);
    client.change(NAME, &range(0, 0, 0), "\n");
    let is_share =
        |lens: &&Value| lens["command"]["title"].as_str().unwrap().contains("% of the time");
    assert!(
        client
            .all_lenses(NAME)
            .iter()
            .filter(is_share)
            .any(|lens| lens["range"] == range(12, 4, 4))
    );
    client.change(NAME, &range(0, 0, 0), "//");
    assert_eq!(client.execute(&profile), format!("save {NAME} first"));
    client.set_text(NAME, SLOW);

    let accelerate = json!({ "uri": client.uri(NAME), "target": "opencl", "forGpu": true });
    client.choice = json!({ "title": "Cancel" });
    assert!(ask(&mut client, "accelerate", accelerate).is_null());
    assert!(client.text(NAME) == SLOW && folder.files() == files);
    let page = shown_file(&client.execute(&command("showReport", json!({}))));
    assert!(page.contains("&#60;i&#62;&#39;a&#39; $b é.c:") && !page.contains("<i>'"), "{page}");
    assert!(
        ["kernels", "copies", "host"].iter().all(|part| page.contains(&format!("</i>{part} ")))
    );

    assert!(client.execute(&command("applyAcceleration", json!({}))).starts_with("Accelerated"));
    assert!(client.text(NAME).contains("_on_device("));
    client.save(NAME);
    let rows = loops(&mut client);
    assert!(rows.as_array().unwrap().iter().all(|row| row["uri"] == uri["uri"]), "{rows}");
    let short = json!({ "uri": client.uri(NAME), "settings": { "programArguments": "9 'x $y'" } });
    assert!(client.execute(&command("verify", short.clone())).starts_with("Verified"));
    assert!(shown_file(&client.execute(&command("run", short))).ends_with("\nx $y 2047.5\n"));
}

#[test]
fn a_run_ends_when_it_is_cancelled_in_either_way_or_the_editor_goes() {
    let folder = Folder::new();
    let mut capabilities = modern();
    capabilities["window"] = json!({ "workDoneProgress": true });
    let mut client = Client::in_workspace(&folder, capabilities.clone());
    folder.run("mkfifo alive").expect(0);
    let settings = json!({ "buildCommand": "true", "runCommand": "exec sleep 999 > alive" });
    let run = command("run", json!({ "settings": settings }));
    // Opening the pipe waits for the program's start, and reading it for its end.
    let start = |client: &mut Client, id: u64| {
        client.send_together([(
            json!({ "id": id, "method": "workspace/executeCommand" }),
            run.clone(),
        )]);
        let asked =
            client.await_message(|message| message["method"] == "window/workDoneProgress/create");
        client.send_together([(json!({ "id": asked["id"], "result": null }), Value::Null)]);
        (asked["params"].clone(), fs::File::open(folder.path("alive")).unwrap())
    };
    let answer = |client: &mut Client, id| {
        client.await_message(|it| it["id"] == id && it["method"].is_null())
    };

    let (token, pipe) = start(&mut client, 100);
    assert!(client.execute(&run).contains("still at work"));
    client.notify("window/workDoneProgress/cancel", token);
    std::io::read_to_string(pipe).unwrap();
    assert!(answer(&mut client, 100)["result"].is_null());

    let (_, pipe) = start(&mut client, 101);
    client.notify("$/cancelRequest", json!({ "id": 101 }));
    std::io::read_to_string(pipe).unwrap();
    assert_eq!(answer(&mut client, 101)["error"]["code"], CANCELLED);

    let (_, pipe) = start(&mut client, 102);
    drop(client);
    std::io::read_to_string(pipe).unwrap();

    // The server ends also while it waits for an answer.
    let mut client = Client::in_workspace(&folder, capabilities);
    client.send_together([(json!({ "id": 103, "method": "workspace/executeCommand" }), run)]);
    client.await_message(|message| message["method"] == "window/workDoneProgress/create");
}
