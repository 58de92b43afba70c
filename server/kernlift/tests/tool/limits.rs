//! Input beyond each limit gets a refusal that names it, in bounded memory.

use serde_json::Value;

use crate::client::{Client, modern, range};
use crate::folder::{Folder, PROGRAM};

/// A source whose loop is on line 2.
fn source(name: &str, before: &str, body: &str) -> String {
    let code = format!("\nfor (int i = 0; i < 9; i++) {{ {body} }} }}");
    match name {
        "a.c" => {
            format!("#include \"a.h\"{}", code.replacen('\n', "\nvoid f(int *a, int *b) { ", 1))
        }
        _ => format!("class A {{ {before} void f(int[] a, int[] b) {{{code} }}"),
    }
}

fn project(name: &str, before: &str, body: &str) -> Folder {
    Folder::new().with("a.h", before).with(name, source(name, before, body))
}

fn extract(folder: &Folder, name: &str) -> crate::folder::Run {
    folder
        .run(&format!("ulimit -v 4000000; kernlift extract {name} --lines 2 --target cuda --diff"))
}

fn numbered(count: usize, item: impl Fn(usize) -> String) -> String {
    (1..=count).map(item).collect()
}

fn doubling_macros() -> String {
    numbered(40, |at| format!("#define M{at} (M{0} + M{0})\n", at - 1))
}

#[test]
fn code_beyond_a_limit_is_refused() {
    let calls = |count, body: &str| {
        let helper = |at: usize| {
            format!(
                "static int g{at}(int x) {{ return {}; }}",
                body.replace('G', &format!("g{}", at - 1))
            )
        };
        format!("static int g0(int x) {{ return x; }} {}", numbered(count, helper))
    };
    let cases = [
        (String::new(), format!("a[i] = {}1;", "~".repeat(20_000)), "nested too deeply"),
        (
            String::new(),
            format!("{}{}", "{".repeat(20_000), "}".repeat(20_000)),
            "nested too deeply",
        ),
        (String::new(), "a[i] += b[i];".repeat(1000), "more than 2500 places"),
        (
            String::new(),
            format!("switch (i) {{ {} a[i]++; }}", numbered(600, |at| format!("case {at}:"))),
            "512 cases",
        ),
        (String::new(), numbered(400, |at| format!("a[i + {at}] = 1;")), "uses a in 400 ways"),
        (calls(40, "G(x) ^ G(x)"), "a[i] = g40(i);".into(), "more than 100000 calls"),
        (calls(100, "G(x)"), "a[i] = g100(i);".into(), "calls"),
        (" ".repeat(17 << 20), String::new(), "16 MiB"),
    ];
    for name in ["a.c", "A.java"] {
        for (before, body, cause) in &cases {
            let run = extract(&project(name, before, body), name);
            assert!(
                run.status <= 2 && run.err.lines().next().unwrap_or("").contains(cause),
                "{name}, {cause}: {run:?}"
            );
        }
    }
}

#[test]
fn macros_headers_and_types_beyond_a_limit_are_refused() {
    let nest = format!("a[i] = {}x{};", "D(".repeat(40), ")".repeat(40));
    let structs = numbered(40, |at| format!("struct s{at} {{ struct s{} a, b; }};", at - 1));
    let cases = [
        (doubling_macros(), "a[i] = M40;".into(), "the macro M40 grows beyond"),
        (doubling_macros() + "#if M40\n#endif", String::new(), "the macro M40 grows beyond"),
        (doubling_macros(), "a[i] = M15;".repeat(100), "3000000 tokens"),
        ("#define P(x) x##x\n#define D(x) P(x)".into(), nest, "the macro D grows beyond"),
        (
            numbered(2000, |at| format!("#define M{at} M{}\n", at + 1)),
            "a[i] = M1;".into(),
            "1000 others",
        ),
        ("#include \"a.h\"".into(), String::new(), "200 files deep"),
        (
            format!("struct s0 {{ int a; }}; {structs}"),
            "struct s40 x; a[i] = 1;".into(),
            "10000 members",
        ),
    ];
    for (before, body, cause) in cases {
        let run = extract(&project("a.c", &before, &body), "a.c");
        assert!(run.status <= 2 && run.err.contains(cause), "{cause}: {run:?}");
    }
}

#[test]
fn long_code_within_the_limits_is_accepted() {
    let sum = format!("a[i] = 0 {};", numbered(400, |at| format!("+ b[i] * {at}")));
    let chain = numbered(200, |at| format!("if (b[i] == {at}) a[i] = {at}; else "));
    for name in ["a.c", "A.java"] {
        for body in [&sum, &format!("{chain} a[i] = 0;")] {
            extract(&project(name, "", body), name).expect(0);
        }
    }
}

#[test]
fn the_server_goes_on_serving() {
    let folder = project("a.c", &doubling_macros(), "a[i] = M40;");
    let mut client = Client::new(&folder, modern());
    client.open("a.c", &folder.read("a.c"));
    let actions = client.actions("a.c", range(1, 26, 26), Value::Null);
    assert!(actions[0].to_string().contains("the macro M40 grows beyond"), "{actions:?}");
    client.open("main.c", PROGRAM);
    assert!(client.action("main.c", 4)["disabled"].is_null());
}
