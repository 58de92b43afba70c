//! A refusal's code, and the advice that goes with it.

use std::path::Path;

use kernlift_core::{Code, Refused, Source};
use kernlift_fuzz::{Memory, path};

fn refused(project: &Memory, name: &str) -> Refused {
    obstacle(project, name).unwrap()
}

fn obstacle(project: &Memory, name: &str) -> Option<Refused> {
    let source = Source::open(&path(name), project).unwrap();
    let start = source.text().for_keywords(0..source.text().bytes().len()).next().unwrap();
    source.select(start..start + 1).unwrap().unwrap().obstacle()
}

fn with_body(body: &str) -> Memory {
    let head = "#include <stdio.h>\nint far(int);\nvolatile int flag;\nint deep(int n) { return n ? deep(n - 1) / 2 : 9; }";
    let source = format!(
        "{head}\nvoid f(int n, int *a, int s) {{ for (int i = 1; i < n; i++) {{ {body} }} }}\n"
    );
    Memory::default().with("main.c", source)
}

#[test]
fn each_cause_has_its_code() {
    for (body, code) in [
        ("a[i] = a[i - 1] / 2;", Code::Dependence),
        ("a[i] = s; s = s / 2 + a[i];", Code::CarriedValue),
        ("if (a[i]) break; a[i + 1] = 1;", Code::EarlyExit),
        ("a[i] = flag;", Code::Volatile),
        ("long double x = i; a[i] = x;", Code::Type),
        ("a[i] = far(i);", Code::UndefinedFunction),
        ("a[i] = deep(i);", Code::Recursion),
        ("a[i] = getchar();", Code::HostFunction),
    ] {
        assert_eq!(refused(&with_body(body), "main.c").refusal.code, code, "{body}");
    }
}

#[test]
fn a_running_sum_of_floats_may_not_decide_a_jump() {
    let head = "#include <math.h>\nstatic float level(float s) { return s > 9 ? 1000.f : 0.f; }\n\
                static float half(float s) { return s / 2; }";
    for (rest, is_refused) in [
        ("o[i] = level(s);", true),
        ("o[i] = floorf(s);", true),
        ("o[2 * i] = s; o[2 * i + 1] = 1; k[i] = (int)o[2 * i];", true),
        ("float t = 0, *p = &t; *p = s; k[i] = t;", true),
        ("o[i] = half(s); k[i] = x[i] > 0;", false),
    ] {
        let source = format!(
            "{head}\nvoid f(int n, float *x, float *o, int *k, float s) {{ for (int i = 0; i < n; i++) {{ s += x[i]; {rest} }} }}\n"
        );
        let project = Memory::default().with("main.c", source);
        assert_eq!(obstacle(&project, "main.c").is_some(), is_refused, "{rest}");
    }
}

#[test]
fn a_function_with_two_definitions_is_not_taken_for_one_with_none() {
    let project = with_body("a[i] = far(i);")
        .with("p.c", "int far(int i) { return 1; }")
        .with("q.c", "int far(int i) { return 2; }")
        .listing("p.c", &[])
        .listing("q.c", &[]);
    let refusal = refused(&project, "main.c").refusal;
    assert_eq!(refusal.code, Code::AmbiguousDefinition);
    assert!(refusal.help.unwrap().starts_with("keep one definition of far"));
}

#[test]
fn java_has_the_same_codes_and_shows_no_made_up_name() {
    let class = |body: &str| {
        let deep = "static int deep(int n) { return deep(n - 1); }";
        let method = format!(
            "static void f(int[][] m, int[][] o) {{ for (int i = 0; i < 9; i++) {{ {body} }} }}"
        );
        refused(
            &Memory::default().with("M.java", format!("class M {{ {deep} {method} }}")),
            "M.java",
        )
    };
    assert_eq!(class("o[i][0] = deep(i);").refusal.code, Code::Recursion);
    let said = class("o[i][0] = m[i].length; m = o;").explanation();
    assert!(said.starts_with("m[].length is read") && !said.contains("lengths"), "{said}");
}

/// `UPDATE_DOCS=1` writes the list anew.
#[test]
fn the_docs_list_every_code() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/refusals.md");
    let page = std::fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    let head = "| code | meaning |\n| --- | --- |\n";
    let rows = Code::ALL.iter().map(|code| format!("| `{}` | {} |\n", code.name(), code.meaning()));
    let expected = [page.split(head).next().unwrap(), head, &rows.collect::<String>()].concat();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, expected).unwrap();
    }
    assert_eq!(page, expected, "run this test with UPDATE_DOCS=1");
}
