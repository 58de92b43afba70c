//! What the rest of a program, its compiler and its system headers mean for a loop.

use kernlift_ir::ExprKind;

use crate::footprints::{check_pins, source};
use crate::project::Project;

/// Why the first loop of `f` is refused by the front end, or nothing.
fn objection(project: &Project) -> String {
    let program = project.lower().program;
    let mut reasons = Vec::from_iter(project.footprint().err().map(|refusal| refusal.reason));
    for function in &program.functions[1..] {
        reasons.extend(
            function
                .definition
                .as_ref()
                .err()
                .map(ToString::to_string)
                .filter(|why| why.contains("weak")),
        );
    }
    crate::project::body(&project.lower()).walk(&mut |stmt| {
        let Some(found) = stmt.as_loop() else { return };
        found.body.walk_exprs(&mut |expr| {
            if let ExprKind::Unsupported(unsupported) = &expr.kind {
                reasons.push(unsupported.reason.clone());
            }
        });
    });
    reasons.join("; ")
}

/// Each row has a project, and a part of its objection, which is empty if it has none.
#[track_caller]
fn check(rows: impl IntoIterator<Item = (String, Project, &'static str)>) {
    let wrong = rows.into_iter().filter_map(|(text, project, expected)| {
        let found = objection(&project);
        let is_right = found.contains(expected) && found.is_empty() == expected.is_empty();
        (!is_right).then(|| format!("{text}\n   gave {found:?}\n   not  {expected:?}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

fn row(text: String, flags: &str, expected: &'static str) -> (String, Project, &'static str) {
    (text.clone(), Project::new(text).flagged(flags), expected)
}

#[test]
fn macros_of_the_system_are_tested_where_the_program_is_built() {
    let rows = [
        ("#include <stdio.h>", "#ifdef __GLIBC__\na[i]++;\n#endif", "", "where defined(__GLIBC__)"),
        (
            "#include <stdint.h>",
            "#ifndef _STDINT_H\na[i]++;\n#endif",
            "",
            "where defined(_STDINT_H)",
        ),
        (
            "#include <endian.h>",
            "#if __BYTE_ORDER == __BIG_ENDIAN\na[i]++;\n#endif",
            "",
            "where !(__BYTE_ORDER == __BIG_ENDIAN)",
        ),
        ("#include <unistd.h>", "#ifdef R_OK\na[i]++;\n#endif", "", "where defined(R_OK)"),
        (
            "#ifdef __clang__\n#define OP -\n#else\n#define OP +\n#endif",
            "n OP 1;",
            "",
            "where !defined(__clang__)",
        ),
        ("#ifdef __clang__\n#define N 1\n#else\n#define N 2\n#endif", "N;", "", "N is 2; Lenient"),
        (
            "#include <limits.h>\n#ifndef PATH_MAX\n#define PATH_MAX 9\n#endif",
            "PATH_MAX;",
            "",
            "PATH_MAX is 9; Lenient",
        ),
        (
            "#include <math.h>\n#ifndef M_E\n#define M_E 2.7\n#endif",
            "M_E;",
            "",
            "M_E is 2.718281828459045; Lenient",
        ),
        (
            "#include <math.h>\n#ifdef M_E\n#undef M_E\n#endif\n#define M_E 2.7",
            "M_E;",
            "",
            "M_E is 2.7",
        ),
        ("", "a[i] = __GNUC__;", "", "__GNUC__ is 12; Lenient"),
        (
            "#define LEAST 3",
            "#if __GNUC__ > LEAST && !defined OFF\na[i]++;\n#endif",
            "",
            "where __GNUC__ > 3 && !0; !defined(OFF)",
        ),
        (
            "#if __has_builtin(__builtin_expect)\n#define L(x) __builtin_expect(x, 1)\n#endif",
            "L(n);",
            "",
            "where __has_builtin(__builtin_expect)",
        ),
        (
            "#ifdef __GLIBC__\n#define OP -\n#else\n#define OP +\n#endif\n#include <stdio.h>",
            "n OP 1;",
            "",
            "",
        ),
        (
            "#ifdef __clang__\n#define H __attribute__((hot))\n#else\n#define H\n#endif\nH int h(void) { return 1; }",
            "h();",
            "",
            "",
        ),
        ("#include <assert.h>", "assert(i < 5);", "-DNDEBUG", "where defined(NDEBUG)"),
        ("#define NDEBUG\n#include <assert.h>", "assert(i < 5);", "", ""),
        ("#include <assert.h>", "} assert(i == n); {", "-DNDEBUG", "where defined(NDEBUG)"),
        (
            "#ifdef LOUD\n#define LOG(x) puts(x)\n#else\n#define LOG(x)\n#endif",
            "} LOG(i); {",
            "",
            "!defined(LOUD)",
        ),
        (
            "#ifdef LOUD\n#define LOG(x) puts(x)\n#else\n#define LOG(x)\n#endif",
            "} for (i = 0;;) { LOG(i);",
            "",
            "",
        ),
    ];
    check_pins(&rows);
}

#[test]
fn a_helper_is_copied_only_under_macros_that_the_guard_can_vouch_for() {
    let choice = |name| format!("int h(void) {{\n#ifdef {name}\nreturn 1;\n#endif\nreturn 2; }}");
    let rows = [
        ("", format!("#include <unistd.h>\n{}", choice("_POSIX_VERSION")), "main.c", "_POSIX_VERSION"),
        ("", format!("#include <unistd.h>\n{}", choice("R_OK")), "compile_flags.txt", "R_OK"),
        ("#include <unistd.h>", format!("#include <unistd.h>\n{}", choice("_POSIX_VERSION")), "main.c", ""),
        ("", "#include <limits.h>\n#ifndef PATH_MAX\n#define PATH_MAX 9\n#endif\nint h(void) { return PATH_MAX; }".into(), "main.c", "PATH_MAX"),
        ("", choice("__clang__"), "main.c", ""),
        ("", choice("FAST"), "main.c", "which flags h.c"),
        ("", choice("FAST"), "compile_flags.txt", ""),
        ("#include \"real.h\"", "#include \"real.h\"\nint h(void) { return (real)1; }".into(), "main.c", ""),
    ];
    check(rows.map(|(includes, helper, extra, expected)| {
        let main = source(&format!("{includes}\nint h(void);"), "a[i] = h();");
        let real = "#ifdef WIDE\ntypedef double real;\n#else\ntypedef float real;\n#endif\n";
        let project =
            Project::new(&main).with("h.c", &helper).with("real.h", real).with(extra, &main);
        (helper, project, expected)
    }));
}

#[test]
fn errno_is_an_obstacle_only_where_a_read_may_see_the_loop() {
    const HEAD: &str = "#include <errno.h>\n#include <math.h>\n#include <stdio.h>\n#include <err.h>\n\
        static void die(const char *why) { perror(why); exit(1); }\n\
        static int has_nan(void) { return isnan(1.0); }\n\
        static int save(void) { return fopen(\"a\", \"w\") ? 0 : -1; }\n";
    let rows = [
        ("LOOP if (errno == EDOM) puts(\"\");", "errno at line 9"),
        ("errno = 0; LOOP return errno;", "errno"),
        ("LOOP perror(\"\");", "perror"),
        ("LOOP printf(\"%m\");", "%m"),
        ("LOOP warn(\"\");", "warn"),
        ("LOOP if (has_nan()) die(\"\");", "perror at line 5"),
        ("for (;;) { if (errno) break; LOOP }", "errno"),
        ("again: if (errno) return 1; LOOP goto again;", "errno"),
        ("FILE *p = fopen(\"a\", \"r\"); LOOP if (!p) perror(\"\");", "perror"),
        ("LOOP FILE *p = fopen(\"a\", \"r\"); if (p) perror(\"\");", "perror"),
        ("LOOP if (!fopen(\"a\", \"r\") || n) perror(\"\");", "perror"),
        ("LOOP if (n) errno = 0; return errno;", "errno"),
        ("atexit(die); LOOP", "perror"),
        ("int *error = &errno; LOOP return *error;", "errno"),
        ("LOOP return puts(\"\") >= 0 && errno == EDOM;", "errno"),
        ("LOOP FILE *p = fopen(\"a\", \"w\"); puts(p ? \"\" : strerror(errno));", ""),
        ("if (errno) die(\"\"); LOOP", ""),
        ("LOOP errno = 0; strtol(\"\", 0, 0); return errno;", ""),
        ("LOOP strftime(0, 0, \"%Y-%m\", 0);", ""),
        ("LOOP FILE *p = fopen(\"a\", \"w\"); if (p == NULL) { perror(\"\"); return 1; }", ""),
        (
            "LOOP FILE *p; if (!(p = fopen(\"a\", \"w\"))) die(\"\"); if (fclose(p) != 0) die(\"\");",
            "",
        ),
        ("LOOP char *p = (char *)malloc(1), *q = malloc(1); if (!p || !q) err(1, \"\");", ""),
        ("LOOP FILE *p = fopen(\"a\", \"w\"); if (p) return 0; puts(strerror(errno));", ""),
        ("LOOP if (save() < 0) goto fail; return 0; fail: perror(\"\");", ""),
        ("while (read(0, a, 1) < 0 && errno == EINTR) { LOOP }", ""),
        ("for (;;) { if (!fopen(\"a\", \"r\")) die(\"\"); LOOP }", ""),
    ];
    let wrong = rows.into_iter().filter(|(code, expected)| {
        let code = code.replace("LOOP", "for (int i = 0; i < n; i++) a[i] = sqrt(a[i]);");
        let lowered = Project::new(format!("{HEAD}int f(int n, double *a) {{\n{code}\n}}")).lower();
        let innermost = *crate::project::loops(&lowered).last().unwrap();
        let reason = lowered.footprint(innermost).err().map(|refusal| refusal.reason);
        reason.is_some() == expected.is_empty() || !reason.unwrap_or_default().contains(expected)
    });
    assert_eq!(wrong.collect::<Vec<_>>(), []);
}

#[test]
fn reads_are_found_in_callers_and_in_other_files() {
    let rows = [
        ("sqrt(a[i])", "g(); return errno;", "errno at line 3 of app.c"),
        ("sqrt(a[i])", "g(); report();", "of report.c"),
        ("sqrt(a[i])", "g(); CHECK;", "errno"),
        ("sqrt(a[i])", "report(); g();", ""),
        ("sqrt(a[i])", "g(); errno = 0; report();", ""),
        ("fabs(a[i]) / 2", "g(); return errno;", ""),
        ("lgamma(a[i])", "g(); return signgam;", "signgam"),
        ("a[i] / 2", "g(); return fetestexcept(FE_OVERFLOW);", "exception flags"),
        (
            "a[i] / 2",
            "g(); feclearexcept(FE_INVALID); return fetestexcept(FE_OVERFLOW);",
            "exception flags",
        ),
        ("a[i] / 2", "g(); feclearexcept(FE_ALL_EXCEPT); return fetestexcept(FE_OVERFLOW);", ""),
        ("a[n]", "g(); return fetestexcept(FE_OVERFLOW);", ""),
    ];
    check(rows.map(|(value, code, expected)| {
        let project = Project::new(source("#include <math.h>", &format!("a[i] = {value};")))
            .with("g.c", "void g(void) { f(0, 0); }")
            .with("report.c", "void report(void) { perror(0); }")
            .with(
                "app.c",
                format!("#define CHECK if (errno) abort()\nint main(void) {{\n{code} }}"),
            );
        (format!("{value}, {code}"), project, expected)
    }));
}

#[test]
fn operands_whose_order_matters_are_refused() {
    const HEAD: &str = "unsigned state, table[9]; struct rng { unsigned seed, scale; };\n\
        int next(unsigned *s) { return *s = *s * 5 + 1; }\n\
        int mix(int a, int b) { return a * 256 + b; }\n\
        int shared(void) { return next(&state); }\n\
        int both(unsigned *p, unsigned *q) { return next(p) - next(q); }\n\
        int draw(struct rng *r) { return next(&r->seed); }\n\
        unsigned *same(unsigned *p) { return p; }";
    let rows = [
        ("mix(next(&s), next(&s));", "both use s"),
        ("next(&s) - next(&s);", "both use s"),
        ("s + next(&s);", "both use s"),
        ("s += next(&s);", "both use s"),
        ("v[s & 1] = next(&s);", "both use s"),
        ("int w[] = {next(&s), next(&s)};", "both use s"),
        ("r = (struct rng){s++, s++};", "both use s"),
        ("unsigned *p = same(&s); mix(next(p), s);", "both use s"),
        ("both(&s, &s);", "both use s"),
        ("mix(shared(), state);", "both use state"),
        ("mix(draw(&r), r.seed);", "both use r"),
        ("mix(next(&v[i & 1]), v[0]);", "both use v"),
        ("a[i] = pow(next(&s), next(&s));", "both use s"),
        ("a[0] * next(&s) + a[1] * next(&s);", "both use s"),
        ("s = next(&s);", ""),
        ("next(&s) + next(&s) + next(&s);", ""),
        ("next(&s) && next(&s) ? next(&s) : (next(&s), s);", ""),
        ("mix(next(&s), next(&t)) + table[i];", ""),
        ("both(&s, &t) + both(&v[0], &v[1]);", ""),
        ("draw(&r) * r.scale;", ""),
        ("a[i] = next(&table[i]) * a[i];", ""),
        ("int x = next(&s), y = next(&s); v[t++] = v[s++];", ""),
    ];
    check(rows.map(|(code, expected)| {
        row(
            source(HEAD, &format!("unsigned s = i, t = 0, v[2]; struct rng r; {code}")),
            "",
            expected,
        )
    }));
}

#[test]
fn what_changes_the_meaning_of_code_is_refused() {
    let rows = [
        (
            "#pragma scalar_storage_order big-endian\nstruct s { int x; } g;",
            "g.x++;",
            "",
            "byte order",
        ),
        (
            "struct __attribute__((scalar_storage_order(\"big-endian\"))) s { int x; }; struct s g;",
            "g.x++;",
            "",
            "byte order",
        ),
        (
            "#pragma scalar_storage_order big-endian\n#pragma scalar_storage_order default\nstruct s { int x; } g;",
            "g.x++;",
            "",
            "",
        ),
        ("", "n++;", "-fsso-struct=big-endian", "-fsso-struct"),
        ("", "n++;", "-fwrapv -fno-wrapv", ""),
        ("", "n = 'a';", "-fexec-charset=IBM1047", "-fexec-charset"),
        ("", "n++;", "-fexec-charset=IBM1047", ""),
        ("", "n++;", "-x c++", "C++"),
        ("#pragma GCC optimize(\"O3,wrapv\")", "n++;", "", "GCC optimize"),
        ("#pragma GCC optimize(\"O3\", \"fast-math\")", "n++;", "", ""),
        (
            "#pragma GCC push_options\n#pragma GCC optimize \"-fwrapv\"\n#pragma GCC pop_options",
            "n++;",
            "",
            "",
        ),
        (
            "int h(void) __attribute__((target(\"fpmath=387\"))); int h(void) { return 1; }",
            "h();",
            "",
            "fpmath",
        ),
        ("int h(void) __attribute__((weak)); int h(void) { return 1; }", "h();", "", "weak"),
        ("#pragma weak h\nint h(void) { return 1; }", "h();", "", "weak"),
        ("double sqrt(double) __asm__(\"cbrt\");", "sqrt(2);", "", "alias"),
        ("int g; extern int k __asm__(\"g\");", "k++;", "", "alias"),
        ("enum __attribute__((mode(byte))) e { A }; enum e g;", "g++;", "", "mode"),
    ];
    check(rows.map(|(definitions, body, flags, expected)| {
        row(source(definitions, body), flags, expected)
    }));
}
