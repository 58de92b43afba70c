//! Fingerprints, pins and what they refuse.

use itertools::Itertools;
use kernlift_ir::{Dump, Pin};

use crate::project::{Project, loops};

pub fn source(definitions: &str, body: &str) -> String {
    format!(
        "{definitions}\nvoid f(int n, float *a) {{\nint i;\nfor (i = 0; i < n; i++) {{\n{body}\n}}\n}}\n"
    )
}

pub fn is_about_macros(pin: &Pin) -> bool {
    !matches!(pin, Pin::Convention(_) | Pin::Functions(_))
}

pub fn pins(project: &Project) -> String {
    let lowered = project.lower();
    let pin = |pin| match pin {
        Pin::Condition { holds, .. } => holds,
        Pin::Platform { holds, .. } => format!("where {holds}"),
        Pin::Value { name, value, .. } => format!("{name} is {value}"),
        Pin::Type { name, ty } => format!("{name} is {}", Dump(&lowered.program).ty(&ty)),
        Pin::Text { name, text } => format!("{name} reads {text}"),
        other => format!("{other:?}"),
    };
    project.footprint().unwrap().pins.into_iter().filter(is_about_macros).map(pin).join("; ")
}

/// Each row has definitions, a loop's body, flags, and the pins that these must give.
pub fn check_pins(rows: &[(&str, &str, &str, &str)]) {
    let wrong = rows.iter().filter_map(|&(definitions, body, flags, expected)| {
        let found = pins(&Project::new(source(definitions, body)).flagged(flags));
        (found != expected)
            .then(|| format!("{definitions}\n{body}\n   gave {found}\n   not  {expected}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn pins_cover_what_flags_can_change() {
    let rows = [
        ("#include <limits.h>\n#define UNUSED 1", "a[i] = INT_MAX;", "", ""),
        ("#define ROWS 4\n#define COLS (ROWS + 1)", "a[i] = COLS;", "", "COLS is 5"),
        ("#ifdef BIG\n#define N 9\n#else\n#define N 0.5f\n#endif", "a[i] = N;", "", "N is 0.5f"),
        (
            "enum { K = 2 }; typedef short t; t g[7];",
            "a[i] = K + sizeof g;",
            "",
            "K is 2; sizeof g is 14UL; t is short",
        ),
        ("#define R 2\n#define C 3\nfloat h(float m[R][C]) { return **m; }", "h(0);", "", "C is 3"),
        ("", "#ifdef DEBUG\na[i]++;\n#endif", "", "!defined(DEBUG)"),
        ("", "#if ORDER == 2\na[i]++;\n#endif", "-DORDER=2", "(ORDER) == 2"),
        (
            "#ifndef USE_HALF\n#define USE_HALF 1\n#endif",
            "#if USE_HALF\na[i]++;\n#endif",
            "",
            "!defined(USE_HALF) || (USE_HALF) == 1",
        ),
        ("#ifdef __SINGLE__\n#define F sqrtf\n#endif", "F(2);", "", "where !defined(__SINGLE__)"),
        ("#define ALWAYS 1", "#if ALWAYS\na[i]++;\n#endif", "", ""),
        (
            "#ifdef A\n#define B\n#endif",
            "#ifdef B\na[i]++;\n#endif",
            "",
            "!defined(B); !defined(A)",
        ),
        ("#ifdef FAST\n#define sqrt cbrt\n#endif", "a[i] = sqrt(2);", "", "!defined(FAST)"),
        (
            "#ifdef OWN\nstatic double sqrt(double x) { return x; }\n#endif",
            "a[i] = sqrt(2);",
            "",
            "!defined(OWN)",
        ),
        (
            "#ifdef LOUD\n#define LOG(x) x++\n#else\n#define LOG(x)\n#endif",
            "LOG(a[i]);",
            "",
            "!defined(LOUD)",
        ),
        ("#ifndef OP\n#define OP +\n#endif", "a[i] = n OP 1;", "", "OP reads +"),
        ("#ifndef N\n#define N 1 + 2\n#endif", "a[i] = 2 * N;", "", "N reads 1 + 2"),
        ("", "a[i] = F(n);", "-DF(x)=x*x", "F(x) reads x*x"),
        (
            "#define CAT(a, b) a##b\n#ifdef X\n#define AB n\n#else\n#define AB i\n#endif",
            "CAT(A, B);",
            "",
            "!defined(X)",
        ),
        ("#ifdef GPU\n#define R restrict\n#else\n#define R\n#endif", "float *R p = a;", "", ""),
        (
            "struct s { int a;\n#ifdef WIDE\nint b;\n#endif\n} *g;",
            "g[i].a++;",
            "",
            "!defined(WIDE)",
        ),
        (
            "#ifdef __GNUC__\n#define LIKELY(x) __builtin_expect(x, 1)\n#endif",
            "LIKELY(n);",
            "",
            "where defined(__GNUC__)",
        ),
        ("", "#ifdef _OPENMP\n#pragma omp simd\n#endif\nwhile (0);", "", ""),
        ("", "#ifdef _OPENMP\na[i]++;\n#endif", "-fopenmp", "where defined(_OPENMP)"),
        ("#include <mpi.h>", "#ifdef DEBUG\na[i]++;\n#endif", "", "!defined(DEBUG)"),
        ("#define N 1\nint h(void) { return N; }\n#undef N\n#define N 2", "h();", "", ""),
        (
            "enum { K }; int h(void) { enum { K = 1 }; return K; }",
            "h(); float t[2]; sizeof t;",
            "",
            "",
        ),
    ];
    check_pins(&rows);
}

#[test]
fn code_around_the_loop_is_pinned_only_where_it_matters() {
    let around = |before: &str, after: &str| {
        let text = format!(
            "float g;\n#if 1\nvoid f(int i) {{\n{before}\nfor (i = 0; i < 9; i++) g++;\n{after}\n}}\n#endif"
        );
        pins(&Project::new(text))
    };
    assert_eq!(around("#ifndef OFF", "#endif"), "");
    assert_eq!(around("#ifdef A\nputs(\"\");\n#endif", "#ifdef B\nfor (i = 0;;);\n#endif"), "");
    assert_eq!(
        around("#ifdef A\ndouble g;\n#endif", "#ifdef B\nshow(i);\n#endif"),
        "!defined(A); !defined(B)"
    );
}

#[test]
fn conditions_hold_under_both_compilers_until_a_flag_changes() {
    let header = "#ifndef CONFIG_H\n#define CONFIG_H\n#include <stdlib.h>\n#ifndef LEVEL\n#define LEVEL 0\n#endif\n\
        #if __STDC_VERSION__ >= 199901L || defined(_STDLIB_H)\n#define ONCE(x) x\n#endif\n\
        #if !defined(SMALL) && !defined(LARGE)\n#define LARGE\n#endif\n\
        #if LEVEL > 1 || defined SMALL\n#define STEP(x) x--\n#elif __GNUC__ > 2\n#define STEP(x) x++\n#endif\n#endif\n";
    let project = Project::new(source(
        "#include \"config.h\"",
        "#if __GNUC__ > 2\nSTEP(ONCE(a[i]));\n#endif",
    ))
    .with("config.h", header);
    let checks = project.footprint().unwrap().pins.into_iter().filter(is_about_macros).map(|pin| {
        let (Pin::Condition { holds, .. } | Pin::Platform { holds, .. }) = pin else {
            panic!("{pin:?}")
        };
        format!("#if !({holds})\n#error\n#endif\n")
    });
    let project = project.with("check.c", format!("#include \"config.h\"\n{}", checks.format("")));
    for compiler in ["gcc", "clang"] {
        let builds =
            |flag| project.compile(compiler, &format!("-E {flag}"), "check.c").status.success();
        assert_eq!(
            ["", "-DLARGE", "-DLEVEL=0", "-DLEVEL=2", "-DSMALL"].map(builds),
            [true, true, true, false, false]
        );
    }
}

#[test]
fn tokens_follow_what_is_used_and_nothing_else() {
    let parts = [
        "typedef float t;",
        "static const t w[] = {1, 2};",
        "t h(int k) { return w[k]; }",
        "int other = 1;",
    ];
    let tokens = |definitions: &str| {
        Project::new(source(definitions, "a[i] = h(i);")).footprint().unwrap().tokens
    };
    let original = parts.join(" ");
    assert_eq!(
        tokens(&original),
        tokens(&format!("{} /* moved */ {}", parts[3], parts[..3].join("\r\n\t")))
    );
    assert_eq!(tokens(&original), tokens(&original.replace("other = 1", "other = 2")));
    for (from, to) in [("float", "double"), ("1, 2", "1, 3"), ("w[k]", "-w[k]")] {
        assert_ne!(tokens(&original), tokens(&original.replace(from, to)));
    }
    let asserting = |pragma| {
        Project::new(format!("void f(int *p) {{\n{pragma}\nfor (;;); }}"))
            .footprint()
            .unwrap()
            .tokens
    };
    assert_ne!(
        asserting("#pragma kernlift extent(p[0:1])"),
        asserting("#pragma kernlift extent(p[0:2])")
    );
}

#[test]
fn refusals_name_their_cause() {
    for (definitions, code, flags, cause) in [
        (
            "#include \"sizes.h\"\n#ifndef N\n#define N 4\n#endif",
            "for (;;) n = N;",
            "",
            "\"sizes.h\" may define",
        ),
        (
            "#include <mpi.h>",
            "for (;;) {\n#if MPI_VERSION > 2\nn++;\n#endif\n}",
            "",
            "<mpi.h> may define",
        ),
        ("", "for (;;) {\n#ifdef __AVX2__\nn++;\n#endif\n}", "-march=native", "-march=native"),
        ("", "for (;;) n++;", "-fwrapv", "-fwrapv"),
        ("#define RUN n = 0; for (;;)", "RUN n++;", "", "the macro RUN"),
        ("#define BOTH for (;;) for (;;)", "BOTH n++;", "", "the macro BOTH"),
        ("#define TWO n++; n++;", "for (;;) TWO", "", "the macro TWO"),
        ("", "#ifdef A\nwhile (0)\n#else\nfor (;;)\n#endif\nn++;", "", "partly inside"),
        (
            "",
            "#ifdef _OPENMP\n#pragma omp parallel\n#endif\n{ for (;;) n++; }",
            "",
            "inside `#pragma omp parallel`",
        ),
        ("", "#pragma acc parallel\n{ for (;;) n++; }", "", "inside `#pragma acc parallel`"),
        ("", "#pragma omp parallel for ordered\nfor (;;) n++;", "", "the clause `ordered`"),
    ] {
        let project =
            Project::new(format!("{definitions}\nvoid f(int n) {{\n{code}\n}}")).flagged(flags);
        let reason = project.footprint().err().map(|refusal| refusal.reason);
        assert!(reason.as_ref().is_some_and(|reason| reason.contains(cause)), "{code}: {reason:?}");
    }
}

#[test]
fn only_the_outer_loop_of_a_parallel_nest_can_be_guarded() {
    let text = "#define FOR(i, n) for (int i = 0; i < n; i++)\nvoid f(int n) {\n\
                #pragma omp parallel for collapse(2)\nFOR(i, n) FOR(j, n) {\n#pragma omp atomic\nn++; }\n}";
    let lowered = Project::new(text).lower();
    let accepted = loops(&lowered).into_iter().map(|span| lowered.footprint(span).is_ok());
    assert_eq!(accepted.collect_vec(), [true, false]);
}
