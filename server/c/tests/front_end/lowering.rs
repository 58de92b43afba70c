//! What statements and expressions become.

use std::collections::HashSet;

use kernlift_ir::{Dump, ExprKind, StmtKind};

use crate::project::{Project, body, loops};

const HEAD: &str = "
#include <assert.h>
#include <math.h>
#include <stdio.h>
typedef float T;
struct pair { int a; struct { float b, c; }; char name[4]; };
void f(int i, unsigned u, long l, char c, float x, double d, float *p, struct pair *s) {
";

pub fn printed(project: &Project) -> String {
    let lowered = project.lower();
    let mut ids = HashSet::new();
    body(&lowered).walk_exprs(&mut |expr| assert!(ids.insert(expr.id)));
    let StmtKind::Block(statements) = &body(&lowered).kind else { panic!("a body is a block") };
    Dump(&lowered.program).stmts(statements)
}

/// Each row is some statements and what they become.
pub fn check(definitions: &str, rows: &[(&str, &str)]) {
    let wrong = rows.iter().filter_map(|(code, expected)| {
        let found = printed(&Project::new(format!("{definitions}{HEAD}{code}\n}}\n")));
        (found != *expected).then(|| format!("{code}\n   gave {found}\n   not  {expected}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn scope_decides_the_ambiguous_forms() {
    check(
        "",
        &[
            ("(T)(i); (T)*p; (T)-x;", "((float)i); ((float)(*p)); ((float)(-x));"),
            ("(i)-(i); (i)*i; (p[i])-x; (i)&i;", "(i - i); (i * i); (p[i] - x); (i & i);"),
            (
                "{ int T; (T)-i; T * i; sizeof(T); } (T)-i;",
                "{ T: int; (T - i); (T * i); 4; } ((float)(-i));",
            ),
            ("T (*q)[3]; T *r, (y), *(z[2]);", "q: *[3]float; r: *float; y: float; z: [2]*float;"),
            ("T T = 1, y = (T)-x;", "T: float = float(1); y: float = (T - x);"),
            ("for (int T = 0;;) (T)-1; (T)-1;", "For(T: int = 0;||) (T - 1); ((float)(-1));"),
            ("enum { T = 3 }; (T)-1;", "(T:3 - 1);"),
            (
                "sizeof(T) * l; sizeof(T) - l; sizeof x * l;",
                "(4 * unsigned long(l)); (4 - unsigned long(l)); (4 * unsigned long(l));",
            ),
            (
                "-i++; !i--; (long)i++; (long)++i; *p++ = x; ++*p;",
                "(-(i++)); (!(i--)); ((long)(i++)); ((long)(++i)); (*(p++)) = x; (++(*p));",
            ),
            ("*(T *)s = x; i = i ? i : i, i;", "(*((*float)s)) = x; (i = (i ? i : i) , i);"),
            (
                "int size_t, bool, TRUE, offsetof = TRUE;",
                "size_t: int; bool: int; TRUE: int; offsetof: int = TRUE;",
            ),
            (
                "long unsigned const int v; typeof(x) w; __typeof__(T *) q;",
                "v: const unsigned long; w: float; q: *float;",
            ),
            (
                "T *restrict const q __attribute__((unused)) = p; register y = 2;",
                "q: const *float = p; y: int = 2;",
            ),
        ],
    );
}

#[test]
fn conversions_are_explicit() {
    check(
        "",
        &[
            (
                "c + c; i < u; u + l; x * 2; x * 0.5;",
                "(int(c) + int(c)); (unsigned int(i) < u); (long(u) + l); (x * float(2)); (double(x) * 0.5);",
            ),
            (
                "c <<= l; i += x; p += c; c = d;",
                "c <<=<int> l; i +=<float> x; p +=<*float> c; c = char(d);",
            ),
            (
                "i[p]; 1 + p; p - p; p == 0; i ? p : NULL;",
                "p[i]; (p + 1); (p - p); (p == null); (i ? p : null);",
            ),
            (
                "-c; +c; !x; x && p; i ? c : d;",
                "(-int(c)); ((int)c); (!x); (x && p); (i ? double(c) : d);",
            ),
            ("s->c; s[1].name[i]; _Bool b = p;", "(*s).1.1; ^s[1].2[i]; b: _Bool = _Bool(p);"),
            (
                "switch (c) { case 'a': case 2L: i++; default: break; }",
                "(switch int(c) [97|int(2)] (i++); [] break;)",
            ),
            ("_Generic(x, double: d, float: i, default: l);", "i;"),
        ],
    );
}

#[test]
fn library_calls() {
    check(
        "",
        &[
            (
                "sqrt(x); sqrtf(i); erf(d); erff(x);",
                "sqrt<double>(double(x)); sqrt<float>(float(i)); erf<double>(d); erf<float>(x);",
            ),
            (
                "scalbnf(x, l); lround(d); nearbyint(d);",
                "ldexp<float>(x, int(l)); ((long)round<double>(d)); rint<double>(d);",
            ),
            (
                "labs(i); __builtin_popcountll(u); __builtin_ceil(d);",
                "Abs(long(i)); Popcount(unsigned long long(u)); ceil<double>(d);",
            ),
            (
                "isnan(x); !isinf(d); signbit(x) != 0; i += isinf(d);",
                "IsNan(x); (!IsInfinite(d)); (SignBit(x) != 0); ?<i d>;",
            ),
            (
                "M_PI; INFINITY; NAN; __builtin_expect(i, 0);",
                "M_PI:3.141592653589793; inf; NaN; ((long)i);",
            ),
            (
                "printf(\"%d\", i++); assert(i);",
                "printf(^text, (i++)); (i ? ((void)0) : assert());",
            ),
        ],
    );
    check(
        "#include <tgmath.h>\n",
        &[("sqrt(x); pow(x, i);", "sqrt<float>(x); pow<double>(double(x), double(i));")],
    );
    check("#define NDEBUG\n", &[("assert(i++);", "((void)0);")]);
    check("static int round(int n) { return n; }", &[("round(x);", "round(int(x));")]);
}

#[test]
fn initialisers_are_fully_braced() {
    check(
        "",
        &[
            ("int a[][2] = {1, 2, 3};", "a: [2][2]int = {{1, 2}, {3}};"),
            ("int a[] = {[2] = 5, 6, [0] = 1};", "a: [4]int = {1, _, 5, 6};"),
            (
                "int a[2][2] = {[0][1] = 1, 2}, b[] = {[0 ... 1] = 7};",
                "a: [2][2]int = {{_, 1}, {2}}; b: [2]int = {7, 7};",
            ),
            ("struct pair v = {.c = x, \"ab\"};", "v: struct#0 = {_, {_, x}, {97, 98, 0}};"),
            ("struct pair v[] = {*s, 1, x};", "v: [2]struct#0 = {(*s), {1, {x}}};"),
            (
                "char t[] = \"a\" \"\\n\", w[1] = {\"a\"}; int n = {2};",
                "t: [3]char = {97, 10, 0}; w: [1]char = {97}; n: int = 2;",
            ),
            ("*s = (struct pair){i}; int a[1] = {i, u};", "(*s) = {i}; a: [1]int = ?<i u>;"),
        ],
    );
}

#[test]
fn origins_are_exact() {
    let macros = "#define ROWS 4\n#define COLS (ROWS + 1)\n#define LOOSE 1 + 2\n#define ALIAS i\n\
        #define MAX(a, b) ((a) > (b) ? (a) : (b))\n#define AT(r, c) r * COLS + c\n\
        #define LITERAL(v) v##f\n#define SET(a, b) a = b;\n";
    check(
        macros,
        &[
            ("x * COLS; 2 * LOOSE; ALIAS;", "(x * float(COLS:(ROWS:4 + 1))); ((2 * 1) + 2); i;"),
            ("MAX(ROWS, ROWS);", "MAX:(($0:ROWS:4 > $1:ROWS:4) ? $0:ROWS:4 : $1:ROWS:4);"),
            ("p[AT(i, 2)];", "p[AT:(($0:i * COLS:(ROWS:4 + 1)) + $1:2)];"),
            ("p[AT(i + 1, 2)];", "p[((i + (1 * COLS:(ROWS:4 + 1))) + 2)];"),
            ("SET(i, AT(1, 2)) LITERAL(0.5);", "i = AT:(($0:1 * COLS:(ROWS:4 + 1)) + $1:2); 0.5;"),
        ],
    );
}

#[test]
fn statements() {
    check(
        "",
        &[
            ("if (i) if (u) i++; else u++;", "(if i (if u (i++); else (u++);))"),
            (
                "do i++; while (u); while (i) ; goto end; end:",
                "DoWhile(|u|) (i++); While(|i|) ; goto end; end: ;",
            ),
            ("for (;;)\n#pragma omp simd\nwhile (i) u++;", "For(||) directed While(|i|) (u++);"),
            ("if (!f_on_device(&i, 1 +)) { i++; }", "f_on_device or { (i++); }"),
            (
                "#define N 9\n#pragma kernlift extent(p[0:N], s->name[i ? 1 : 2:u]) independent\nfor (;;);",
                "p[0:9] ^(*s).2[(i ? 1 : 2):u] independent For(||) ;",
            ),
            ("_Pragma(\"kernlift independent\") for (;;);", "independent For(||) ;"),
            (
                "#pragma kernlift extent(p[i])\n#pragma kernlift fast\nfor (;;);",
                "malformed malformed For(||) ;",
            ),
        ],
    );
}

#[test]
fn what_is_unsupported_is_small_and_lists_its_variables() {
    check(
        "",
        &[
            ("i++; x = = d; u++;", "(i++); ?<x d> (u++);"),
            ("i++ \n for (;;) u++;", "?<i> For(||) (u++);"),
            ("x = p[i; u++;", "?<x p i> (u++);"),
            ("x = ({ if (i) u++; 1; }); asm volatile(\"\" : \"+r\"(l));", "x = ?<i u>; ?<l>"),
            ("long double e; d = e * x; d = 0.1L;", "e: ?long double; d = ?<e x>; d = 0.1L();"),
            ("float t[i++];", "?<t i>"),
            ("EACH(i) { for (;;) u++; } l++;", "?<i u> (l++);"),
            (
                "switch (i) { case 0: do { case 1: u++; } while (l); }",
                "(switch i [0] DoWhile(|l|) { ?<u> })",
            ),
            (
                "{ mystery *x; x = 0; } int (*g)(int); g(i);",
                "{ x: *?mystery, which is not declared in any file that was read; x = null; } g: *?a function; ?<g i>;",
            ),
        ],
    );
}

#[test]
fn an_error_elsewhere_does_not_block() {
    for broken in [
        "void g() { if (1) {\n}",
        "int x = (1;",
        "DECLARE(thing)",
        "}",
        "struct s { int a b; };",
        "int y",
    ] {
        let project = Project::new(format!("{broken}\nvoid f(int n) {{\n  n++;\n}}\n"));
        assert_eq!(printed(&project), "(n++);", "{broken}");
    }
}

#[test]
fn old_style_definitions() {
    let project = Project::new(
        "double half();\nf(n, a, m) float a[]; register m; { return half(a[n], m); }\n\
         double half(v, k) float v; short k; { return v / k; }",
    );
    assert_eq!(printed(&project), "return int(half(a[n], short(m)));");
}

#[test]
fn parameters_keep_their_rows_and_names() {
    let text = "#define REAL double\ntypedef REAL real;\nvoid f(int n, REAL a[static 3][n], const real b[const]) {}";
    let program = Project::new(text).lower().program;
    let [_, a, b] = &program.vars[..] else { panic!("three parameters") };
    assert_eq!(
        [&a.ty, &b.ty].map(|ty| Dump(&program).ty(ty)),
        ["*[n]double", "const *const double"]
    );
    assert_eq!(
        [a, b].map(|var| var.ty.pointee().unwrap().element().alias.as_deref()),
        [Some("REAL"), Some("real")]
    );
}

#[test]
fn scopes_tell_what_a_name_means_at_a_loop() {
    let text = "int g, h; int late(void);\nvoid f(void) { h++; int h; { int gone; } for (;;) g = late(); }\n\
                int after; int late(void) { return after; }";
    let lowered = Project::new(text).lower();
    let program = &lowered.program;
    let visible =
        |index: usize| program.is_visible(kernlift_ir::VarId(index as u32), loops(&lowered)[0]);
    let found: Vec<_> =
        program.vars.iter().enumerate().map(|(index, var)| (&*var.name, visible(index))).collect();
    assert_eq!(found, [("h", false), ("h", true), ("gone", false), ("g", true), ("after", false)]);
}

#[test]
fn a_missing_header_is_named() {
    let lowered =
        Project::new("#include <sizes.h>\nvoid f(int n) { while (n < LIMIT) n++; }").lower();
    let ExprKind::Unsupported(found) = &body(&lowered).children()[0].expressions()[0].kind else {
        panic!("the condition is unknown")
    };
    assert_eq!(
        found.reason,
        "LIMIT is not declared in any file that was read (<sizes.h> was not found: run \
         `kernlift learn-build`, or add -I to compile_flags.txt)"
    );
}

#[test]
fn deep_nests_do_not_exhaust_the_stack() {
    let nest = |open: &str, middle: &str, close: &str| {
        format!("{}{middle}{}", open.repeat(3000), close.repeat(3000))
    };
    let chain =
        |line: fn(usize, usize) -> String| (0..3000).map(|n| line(n, n + 1)).collect::<String>();
    for (definitions, code) in [
        (String::new(), nest("(", "i", ")")),
        (String::new(), nest("i + ", "i", "")),
        (String::new(), nest("sqrt(", "i", ")")),
        (String::new(), nest("f(", "i", ")")),
        (String::new(), nest("i = ", "i", "")),
        (String::new(), nest("{", "i;", "}")),
        (String::new(), nest("({", "i", ";})")),
        (String::new(), nest("1 + ({", "i", ";})")),
        (String::new(), nest("for (;;) ", "i", "")),
        // The limit falls on the statement, its body or its label in turn.
        (String::new(), nest("switch (i) { case 1: ", "i;", "}")),
        (String::new(), format!("{{{}}}", nest("switch (i) { case 1: ", "i;", "}"))),
        (String::new(), format!("{{{{{}}}}}", nest("switch (i) { case 1: ", "i;", "}"))),
        (String::new(), nest("if (i) ; else ", "i", "")),
        (String::new(), format!("{} v; v++", nest("typeof(", "i", ")"))),
        (String::new(), format!("{} v; v++", nest("struct {", "int a;", "} a;"))),
        ("#define ID(x) x\n".into(), nest("ID(", "i", ")")),
        (
            format!("typedef int t0;{}", chain(|a, b| format!("typedef t{a} t{b};"))),
            "(t3000)i".into(),
        ),
        (
            format!("enum {{ e0 }};{}", chain(|a, b| format!("enum {{ e{b} = e{a} }};"))),
            "e3000".into(),
        ),
        (chain(|a, b| format!("struct s{b} {{ struct s{a} m; }};")), "sizeof(struct s3000)".into()),
    ] {
        let source = format!("{definitions}void f(int i) {{ {code}; }}");
        let thread = std::thread::Builder::new().stack_size(kernlift_ir::limits::STACK_BYTES);
        let text = thread.spawn(|| printed(&Project::new(source))).unwrap().join().unwrap();
        assert!(text.contains('?'), "{}", &code[..20.min(code.len())]);
    }
}

#[test]
fn comments_survive_any_line_ends_and_encodings() {
    let clean = "/* Scales. */\nvoid f(int n) {\n    n--; // first\n\n    /* one\n       two */\n    \
                 while (n) { // caf\u{e9}\n        n\\\n--;\n    }\n}\n";
    let latin: Vec<u8> = clean.chars().map(|letter| letter as u8).collect();
    for text in
        [clean.into(), format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(), latin]
    {
        let project = Project::new(text);
        assert_eq!(printed(&project), "(n--); While(|n|) { (n--); }");
        let lowered = project.lower();
        let [first, second] = body(&lowered).children()[..] else { panic!("two statements") };
        assert_eq!(lowered.program.excerpt(first.span), "n--;");
        assert_eq!(first.comments.beside.as_deref(), Some("// first"));
        assert!(second.comments.blank_line_before);
        assert_eq!(second.comments.before, ["/* one\n       two */"]);
        assert_eq!(second.comments.beside.as_deref(), Some("// caf\u{e9}"));
        assert_eq!(
            lowered.program.functions[0].definition.as_ref().unwrap().comments,
            ["/* Scales. */"]
        );
    }
}

#[test]
fn utf16_is_named() {
    let bytes: Vec<u8> = "\u{feff}int x;".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(Project::new(bytes).parse().is_err_and(|cause| cause.contains("UTF-16")));
}

#[test]
fn any_part_of_a_file_may_be_missing() {
    let text = format!(
        "#if A > 1 /* c */\n#define M(a, ...) a##1 #a\n#elif defined(B)\n#else\n#define M(a) (a)\n#endif\n\
         enum e {{ E = 'a' }}; int k(a) char a; {{ return a; }}{HEAD}\
         static const int t[][2] = {{[1] = {{1, E}}}}; _Pragma(\"kernlift extent(p[0:i])\")\n\
         for (T y = 0; y < M(x); y++) switch (i) {{ case 1: do s->b += k(t[i][0]); while (sizeof(T[2])); }}\n}}"
    );
    let mut footprints = 0;
    for at in 0..text.len() {
        for damaged in [text[..at].to_owned(), [&text[..at], &text[at + 1..]].concat()] {
            let project = Project::new(damaged);
            let unit = project.parse().unwrap();
            for lowered in (0..unit.functions().len()).map(|index| unit.lower(index, &project)) {
                footprints +=
                    loops(&lowered).into_iter().flat_map(|span| lowered.footprint(span)).count();
            }
        }
    }
    assert!(footprints > text.len());
}
