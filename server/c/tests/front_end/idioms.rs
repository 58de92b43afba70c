//! What has no node of its own in the IR, and is lowered to others.

use kernlift_ir::{Dump, Pin};

use crate::lowering::{check, printed};
use crate::project::{Project, loops};

const MACROS: &str = "\
    #define max(a, b) ({ __typeof__(a) _a = (a); __typeof__(b) _b = (b); _a > _b ? _a : _b; })\n\
    #define swap(a, b) ({ __typeof__(a) _t = a; a = b; b = _t; })\n";

fn in_loop(definitions: &str, code: &str) -> Project {
    Project::new(format!(
        "typedef struct {{ int a, b; }} two; typedef struct {{ char c; int i; }} gappy;\n{definitions}\n\
         void f(int n, unsigned u, float *p, int *k, char *c, two *t, gappy *g, void *v) {{\n\
         for (;;) {{ {code} }}\n}}"
    ))
}

fn loop_body(code: &str) -> String {
    let text = printed(&in_loop("", code)).replace("long long", "L");
    text["For(||) { ".len()..text.len() - 2].into()
}

#[test]
fn whole_elements_are_cleared_filled_and_copied() {
    let rows = [
        ("memset(p, 0, n * sizeof(float));", "clear_floats(p, L(n));"),
        ("(void)memset((char *)p, 0, sizeof *p * n * u);", "clear_floats(p, (L(n) * L(u)));"),
        ("memcpy(k, k + n, 4 * n + 8);", "copy_ints(k, (k + n), (L(n) + L(2)));"),
        ("memset(k, 0xff, 12); memset(k, 1, 4);", "fill_ints(k, -1, L(3)); (*k) = 16843009;"),
        ("memset(c, n, n - 1);", "fill_bytes(c, char(n), L((n - 1)));"),
        ("memcpy(&t[n], t, sizeof(two)); memset(t, 0, 8);", "t[n] = (*t); (*t) = {};"),
        ("int m[2][3]; memset(&m, 0, sizeof m);", "m: [2][3]int; clear_ints(((*int)^m), L(6));"),
        ("memset(p, 0, u * 4);", "clear_floats(p, L(((u * unsigned int(4)) / unsigned int(4))));"),
        ("memset((float *)v, 0, 8);", "clear_floats(((*float)v), L(2));"),
    ];
    assert_eq!(rows.map(|row| loop_body(row.0)), rows.map(|row| row.1));
}

#[test]
fn other_uses_of_memset_and_memcpy_say_why_they_stay() {
    for (code, expected) in [
        ("memcpy(k, p, 4);", "copies p to k as another type"),
        ("memset(p, 1, 4);", "a byte other than 0"),
        ("memset(p, 0, n);", "is given n bytes"),
        ("memset(p, 0, 6);", "is given 6 bytes"),
        ("memset(p, 0, u * 6);", "is given u * 6 bytes"),
        ("memset(p, 0, (char)(n * 4));", "bytes"),
        ("memset(v, 0, 4);", "no plain type"),
        ("memset(g, 0, sizeof *g);", "padding"),
        ("v = memset(p, 0, 4);", "no counterpart"),
    ] {
        let program = in_loop("", code).lower().program;
        let why = program.functions[1].definition.as_ref().unwrap_err();
        assert!(why.to_string().contains(expected), "{code}: {why}");
    }
}

#[test]
fn the_projects_own_functions_are_not_replaced() {
    let project =
        in_loop("void memset(float *, int, int); int modf(int);", "memset(p, 0, 4); modf(n);")
            .with("own.c", "void memset(float *p, int v, int n) {} int modf(int n) { return n; }");
    assert_eq!(printed(&project), "For(||) { memset(p, 0, 4); modf(n); }");
}

#[test]
fn replacements_are_out_of_reach_of_macros_and_stand_at_their_call() {
    let project = in_loop("#define whole 1\n#define x y", "modff(n, p);");
    let program = project.lower().program;
    let body = &program.functions[1].definition.as_ref().unwrap().body;
    assert!(
        Dump(&program).stmts(std::slice::from_ref(body)).contains("(*whole) = trunc<float>(x)")
    );
    body.walk_exprs(&mut |expr| assert_eq!(program.excerpt(expr.span), "modff(n, p)"));
    assert!(!project.footprint().unwrap().pins.iter().any(crate::footprints::is_about_macros));
}

#[test]
fn const_variables_fix_the_lengths_of_temporaries() {
    let rows = [
        ("const int m = 3; int a[m][m + 1];", "m: const int = 3; a: [3][4]int;"),
        ("const char m = 258; int a[m];", "m: const char = char(258); a: [2]int;"),
        ("int m = 3; int a[m];", "m: int = 3; a: [m]int;"),
        ("const int m = n; int a[m];", "m: const int = n; a: [m]int;"),
    ];
    assert_eq!(rows.map(|row| loop_body(row.0)), rows.map(|row| row.1));
    check("", &[("const int m = 3; int a[m];", "m: const int = 3; a: [m]int;")]);
}

#[test]
fn a_fixed_length_is_pinned_and_fingerprinted() {
    let footprint = |value: &str| {
        let text = format!(
            "#define N 2\nstatic const int base = N;\n\
             void f(void) {{ const int m = base + {value}; for (;;) {{ int a[m]; }} }}"
        );
        Project::new(text).footprint().unwrap()
    };
    assert_ne!(footprint("1").tokens, footprint("2").tokens);
    let value = |pin| {
        if let Pin::Value { name, value, .. } = pin {
            format!("{name} is {value}")
        } else {
            String::new()
        }
    };
    assert_eq!(
        footprint("1").pins.into_iter().map(value).collect::<Vec<_>>(),
        [
            "__builtin_constant_p(m) ? m : 3 is 3",
            "__builtin_constant_p(base) ? base : 2 is 2",
            "N is 2"
        ]
    );
}

#[test]
fn a_guard_never_asserts_the_size_of_a_variable_length_array() {
    let lowered = in_loop("const int m = 3;", "int a[m]; for (;;) a[n] = 0; for (;;) n++;").lower();
    let accepted = loops(&lowered).into_iter().map(|span| lowered.footprint(span).is_ok());
    assert_eq!(accepted.collect::<Vec<_>>(), [true, false, true]);
}

#[test]
fn lengths_read_their_variables() {
    check(
        "",
        &[
            ("i++; float t[i + l];", "(i++); ((void)i); t: [(long(i) + l)]float;"),
            ("i++; typedef float row[i];", "(i++); ((void)i);"),
            ("i++; if (u) (T (*)[i])p;", "(i++); (if u { ((void)i); ((*[i]float)p); })"),
            ("int m = 1, t[m]; m++;", "m: int = 1; t: [m]int; (m++);"),
        ],
    );
}

#[test]
fn statement_expressions() {
    check(
        MACROS,
        &[
            ("x = max(x, p[i]);", "x = ((x > p[i]) ? x : p[i]);"),
            ("i = ({ char t = l; t + t; });", "i = (int(char(l)) + int(char(l)));"),
            ("swap(x, *p);", "{ _t: float = x; x = (*p); (*p) = _t; }"),
            (
                "int a_1 = max(i++, 2);",
                "a_2: int; b_1: int; a_1: int = ((a_2 = (i++) , b_1 = 2) , ((a_2 > b_1) ? a_2 : b_1));",
            ),
            (
                "while (u) i = ({ const int t = i; i++; t; });",
                "While(|u|) { t_1: int; i = ((t_1 = i , (i++)) , t_1); }",
            ),
            ("sizeof(max(i++, l));", "8;"),
            ("i = ({ if (u) return; 1; });", "i = ?<u>;"),
        ],
    );
}

#[test]
fn omitted_operands_and_ranges() {
    check(
        "",
        &[
            ("i ?: l; p ?: 0;", "(i ? long(i) : l); (p ? p : null);"),
            ("i++ ?: 2;", "first_1: int; (first_1 = (i++) ? first_1 : 2);"),
            (
                "switch (c) { case 'a' ... 'c': case 1: i++; }",
                "(switch int(c) [97|98|99|1] (i++);)",
            ),
            ("switch (l) { case 0 ... 99999: i++; }", "?<l i>"),
        ],
    );
}
