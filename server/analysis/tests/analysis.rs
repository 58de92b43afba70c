//! What the analysis finds in a few lines of C.

use insta::assert_snapshot;
use itertools::Itertools;
use kernlift_analysis::{Analysis, Role, analyse, reliance};
use kernlift_ir::Program;
use kernlift_snippet::{c, c_body, first_loop, table};

/// All that it takes for the iterations of the first loop to run in any order.
fn findings(program: &Program) -> String {
    let Analysis { trace, scalars, sharing, .. } = match analyse(program, first_loop(program)) {
        Ok(found) => found,
        Err(refusal) if refusal.code.is_dependence() => return "dependent".to_owned(),
        Err(refusal) => return format!("unsupported: {}", refusal.reason),
    };
    let scalars = scalars.iter().map(|(&input, scalar)| {
        let role = match &scalar.role {
            Role::Reduction { fold, .. } => fold.noun().to_owned(),
            Role::Companion(of) => format!("goes with {}", trace[*of].name),
            other => format!("{other:?}"),
        };
        format!("{}: {role}{}", trace[input].name, if scalar.is_live { ", live" } else { "" })
    });
    let name = |at: usize| &trace[trace.accesses[at].location.object].name;
    let atomic = trace.accesses.iter().positions(|access| sharing.is_atomic(access));
    let copied = sharing.temporaries.iter().chain(&sharing.scratch);
    let lines = scalars
        .chain(atomic.map(|at| format!("{}: atomic", name(at))))
        .chain(copied.map(|&object| format!("{}: privatised", trace[object].name)))
        .chain(sharing.conflict_checked.iter().map(|&at| format!("{}: inspected", name(at))))
        .chain(trace.checks.iter().map(|check| format!("checked: {}", check.purpose)));
    lines.unique().reduce(|all, next| all + "\n" + &next).unwrap_or("independent".to_owned())
}

fn of_body(statements: &str) -> String {
    findings(&c_body(statements))
}

fn around(statements: &str) -> String {
    let program = c_body(statements);
    let found = reliance(&program, &[first_loop(&program)]);
    let sets = [("dead", found.dead), ("results", found.results), ("exposed", found.exposed)];
    let filled = sets.into_iter().filter(|(_, vars)| !vars.is_empty());
    let lines = filled.map(|(word, vars)| {
        format!("{word}: {}", vars.iter().map(|&var| &program[var].name).join(" "))
    });
    lines.format("\n").to_string()
}

#[test]
fn subscripts_are_proved_apart_or_checked() {
    let cases = [
        "for (int i = 0; i < n; i++) a[2 * i] = a[2 * i + 1];",
        "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) a[i * m + j] += 1;",
        "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) a[i * k + j] += 1;",
        "for (int i = 0; i < n; i++) a[i + k] = a[i];",
        "for (int i = 0; i < n; i++) a[i + 1] = a[i];",
        "for (int i = 0; i < n; i++) a[i / 2] = b[i];",
    ];
    assert_snapshot!(table(&cases, of_body), @r"
    for (int i = 0; i < n; i++) a[2 * i] = a[2 * i + 1];
        independent
    for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) a[i * m + j] += 1;
        independent
    for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) a[i * k + j] += 1;
        checked: no two iterations share an element of a
    for (int i = 0; i < n; i++) a[i + k] = a[i];
        checked: no two iterations share an element of a
    for (int i = 0; i < n; i++) a[i + 1] = a[i];
        dependent
    for (int i = 0; i < n; i++) a[i / 2] = b[i];
        dependent
    ");
}

#[test]
fn shared_elements_are_settled_in_the_cheapest_way() {
    let cases = [
        "for (int i = 0; i < n; i++) q[p[i]]++;",
        "for (int i = 0; i < n; i++) a[p[i]] = b[i];",
        "float t[2]; for (int i = 0; i < n; i++) { t[0] = a[i]; t[1] = b[i]; c[i] = t[0] * t[1]; }",
        "for (int i = 0; i < n; i++) if (p[i]) a[0] = a[0] * 2 + b[i];",
    ];
    assert_snapshot!(table(&cases, of_body), @r"
    for (int i = 0; i < n; i++) q[p[i]]++;
        q: atomic
    for (int i = 0; i < n; i++) a[p[i]] = b[i];
        a: inspected
    float t[2]; for (int i = 0; i < n; i++) { t[0] = a[i]; t[1] = b[i]; c[i] = t[0] * t[1]; }
        t: privatised
    for (int i = 0; i < n; i++) if (p[i]) a[0] = a[0] * 2 + b[i];
        dependent
    ");
}

#[test]
fn scalars_get_their_roles() {
    let cases = [
        "float s = 0; for (int i = 0; i < n; i++) s += a[i]; return s;",
        "float t; for (int i = 0; i < n; i++) { t = a[i]; b[i] = t * t; }",
        "float t = 0; for (int i = 0; i < n; i++) if (p[i]) t = a[i]; return t;",
        "for (int i = 0; i < n; i++) { a[k] = b[i]; k += 2; }",
        "float s = 0; for (int i = 0; i < n; i++) if (a[i] > s) s = a[i], k = i; return k;",
        "float s = 0; for (int i = 0; i < n; i++) { s += a[i]; b[i] = s; }",
    ];
    assert_snapshot!(table(&cases, of_body), @r"
    float s = 0; for (int i = 0; i < n; i++) s += a[i]; return s;
        s: sum, live
    float t; for (int i = 0; i < n; i++) { t = a[i]; b[i] = t * t; }
        t: Private { always: true }
    float t = 0; for (int i = 0; i < n; i++) if (p[i]) t = a[i]; return t;
        t: Private { always: false }, live
    for (int i = 0; i < n; i++) { a[k] = b[i]; k += 2; }
        k: Induction
    float s = 0; for (int i = 0; i < n; i++) if (a[i] > s) s = a[i], k = i; return k;
        s: maximum
        k: goes with s, live
    float s = 0; for (int i = 0; i < n; i++) { s += a[i]; b[i] = s; }
        dependent
    ");
}

#[test]
fn a_value_lives_if_anything_may_read_it() {
    let cases = [
        "for (int i = 0; i < n; i++) k = i; k = 0; return k;",
        "for (int i = 0; i < n; i++) k = i; if (m) k = 0; return k;",
        "int *at = &k; for (int i = 0; i < n; i++) k = i; return *at;",
        "again: m = k; for (int i = 0; i < n; i++) k = i; if (m) goto again;",
        "for (int i = 0; i < n; i++) { int *at = &k; *at = i; if (m) goto next; next:; }",
    ];
    assert_snapshot!(table(&cases, around), @r"
    for (int i = 0; i < n; i++) k = i; k = 0; return k;
        dead: k
    for (int i = 0; i < n; i++) k = i; if (m) k = 0; return k;
        results: k
    int *at = &k; for (int i = 0; i < n; i++) k = i; return *at;
        results: k
        exposed: k
    again: m = k; for (int i = 0; i < n; i++) k = i; if (m) goto again;
        results: k
    for (int i = 0; i < n; i++) { int *at = &k; *at = i; if (m) goto next; next:; }
        dead: k
    ");
}

/// Functions that each call the one before twice, of which the first has this value.
fn call_tree(leaf: &str) -> Program {
    let level = |at| format!("int g{at}(int x) {{ return g{0}(x) ^ g{0}(x + 1); }}", at - 1);
    c(&format!(
        "int t[4]; int g0(int x) {{ return {leaf}; }} {} \
         int f(int n) {{ int s = 0; for (int i = 0; i < n; i++) s += g14(i); return s; }}",
        (1..=14).map(level).join(" ")
    ))
}

#[test]
fn a_pure_function_is_traced_once_however_often_it_is_called() {
    let program = call_tree("x * 3");
    let found = analyse(&program, first_loop(&program)).unwrap();
    assert!(found.trace.frames.len() < 50, "{}", found.trace.frames.len());
    assert_eq!(findings(&program), "s: sum, live");
}

#[test]
fn a_function_that_touches_memory_is_followed_at_each_call() {
    assert!(findings(&call_tree("t[x & 3]")).ends_with("more than 2000 calls"));
}

#[test]
fn refusals_name_what_the_user_has_written_and_not_what_stands_for_it() {
    let top = "typedef struct __attribute__((packed)) { char tag; int value; } Item; \
               typedef union { float real; unsigned bits; } Pun; \
               int (*unknown)(float); void bump(int *at) { ++*at; }";
    for (body, expected) in [
        ("items[i].value = items[i - 1].value;", "items[i].value reads items[i - 1].value"),
        ("bump(&items[i].value);", "items[i].value lies in a packed struct"),
        ("out[i] = pun.real, pun.real = out[i] * pun.real;", "pun.real is read"),
        ("out[i] = unknown(i);", "the loop calls unknown, which is a pointer"),
        ("out[i] = memcmp(items + i, items, 5);", "the loop calls memcmp, which gives a number"),
        (
            "out[i] = !memcmp(items, out, 20);",
            "the loop calls memcmp, which is given items and out",
        ),
    ] {
        let program = c(&format!(
            "{top} void f(int n, Item *items, Pun pun, int *out) {{ for (int i = 1; i < n; i++) {body} }}"
        ));
        let reason = analyse(&program, first_loop(&program)).err().expect(body).reason;
        assert!(reason.starts_with(expected), "{body}: {reason}");
    }
}
