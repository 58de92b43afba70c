//! The terms of an iteration's sum, and the ways in which each could be edited.

use super::Designer;

/// Conditions on what the compiler, its flags or the system define, with the header that they need.
const CONDITIONS: [(&str, &str); 28] = [
    ("defined __GLIBC__", "stdlib.h"),
    ("__GLIBC__ >= 2 && __GLIBC_MINOR__ >= 17", "stdio.h"),
    ("__BYTE_ORDER == __BIG_ENDIAN", "endian.h"),
    ("__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__", ""),
    ("defined __clang__", ""),
    ("__GNUC__ >= 5", ""),
    ("defined __OPTIMIZE__", ""),
    ("defined __OPTIMIZE_SIZE__", ""),
    ("defined NDEBUG", ""),
    ("!defined NDEBUG", "assert.h"),
    ("defined _OPENMP", ""),
    ("defined __AVX2__ || defined __FMA__", ""),
    ("defined __SSE2__", ""),
    ("defined __CHAR_UNSIGNED__", ""),
    ("CHAR_MIN < 0", "limits.h"),
    ("PATH_MAX > 1000", "limits.h"),
    ("__STDC_VERSION__ >= 201112L", ""),
    ("defined __STRICT_ANSI__", ""),
    ("defined __x86_64__", ""),
    ("defined __linux__ && !defined _WIN32", ""),
    ("defined __FAST_MATH__", ""),
    ("__SIZEOF_LONG__ == 8", ""),
    ("BUFSIZ > 1000", "stdio.h"),
    ("_POSIX_C_SOURCE >= 200112L", "stdio.h"),
    ("defined M_PI", "math.h"),
    ("defined EAGAIN", "errno.h"),
    ("__has_include(<sys/epoll.h>)", ""),
    ("defined __cplusplus || defined __CUDACC__", ""),
];

/// What a flag changes the value of: the declarations that it needs, and the term.
const SENSITIVE: [(&str, &str); 6] = [
    ("", "(char)(v * 37)"),
    ("", "'\\xf0' + v"),
    ("enum shade_@ { DARK_@, LIGHT_@ };\n", "v * sizeof(enum shade_@)"),
    ("struct pair_@ { char tag; double mass; };\n", "v * sizeof(struct pair_@)"),
    ("", "(unsigned)((v + 0.1) * 1000000)"),
    (
        "#include <assert.h>\nstatic inline int checked_@(int x) { assert(++x > 0); return x; }\n",
        "checked_@(v)",
    ),
];

/// Terms that set `errno` or raise a flag in some iterations.
const TROUBLESOME: [&str; 4] =
    ["sqrt(v - 9.0) > 1.5", "log(v - 9.0) > 1.5", "exp(v * 90.0) > 2", "1.0 / (v % 3) > 0.7"];

impl Designer {
    fn add(&mut self, term: &str) {
        self.parts.body += &format!("sum = sum * 31 + (unsigned)({term});\n");
    }

    /// In the header or in the loop's own file.
    fn declare(&mut self, text: &str) {
        let in_header = self.chance(50);
        *if in_header { &mut self.parts.header } else { &mut self.parts.top } += text;
    }

    /// The `#include` that a condition needs, and its `#if`.
    fn condition(&mut self) -> (String, String) {
        let (condition, header) = self.pick(&CONDITIONS);
        let include =
            if header.is_empty() { String::new() } else { format!("#include <{header}>\n") };
        (include, format!("#if {condition}\n"))
    }

    pub(super) fn terms(&mut self) {
        self.add("v + 11000");
        self.parts.edits.extend([
            ("an edit to the loop", "v + 11000", "v + 12000"),
            ("an edit to the loop", "unsigned sum = 1;", "unsigned sum = 1; sum += v;"),
        ]);
        if self.has("a macro", 40) {
            self.declare("#ifndef SCALE\n#define SCALE 13000\n#endif\n");
            self.declare("#define MIX_@(x) ((x) * SCALE)\n");
            self.add("MIX_@(v)");
            self.parts.edits.extend([
                ("an edit to a macro", "SCALE 13000", "SCALE 14000"),
                ("an edit to a macro", "(x) * SCALE", "(x) + SCALE"),
                ("an edit to a macro", "/* The loop. */", "#undef SCALE\n#define SCALE 5"),
            ]);
        }
        if self.has("a helper", 40) {
            self.helper();
        }
        if self.has("a declaration", 25) {
            let (text, term, old, new) = self.pick(&[
                ("enum { BIAS_@ = 15000 };\n", "BIAS_@", "= 15000", "= 16000"),
                (
                    "static const int table_@[2] = {17000, 3};\n",
                    "table_@[v & 1]",
                    "{17000",
                    "{18000",
                ),
                ("typedef short word_@;\n", "(word_@)(v * 999)", "short word", "signed char word"),
                ("static const int step_@ = 21000;\n", "step_@ * v", "= 21000", "= 22000"),
            ]);
            self.declare(text);
            self.add(term);
            self.parts.edits.push(("an edit to a declaration", old, new));
        }
        if self.has("a system macro", 35) {
            let (include, test) = self.condition();
            if self.chance(50) {
                self.declare(&format!(
                    "{include}{test}#define WAY_@ 3\n#else\n#define WAY_@ 4\n#endif\n"
                ));
                self.add("WAY_@ * v");
            } else {
                self.declare(&include);
                self.parts.body += &format!("{test}sum += 7;\n#else\nsum ^= v;\n#endif\n");
            }
        }
        if self.has("a term that flags change", 30) {
            let (text, term) = self.pick(&SENSITIVE);
            self.declare(text);
            self.add(term);
        }
    }

    fn helper(&mut self) {
        let (include, extra) = match self.has("a system macro in a helper", 35) {
            true => {
                let (include, test) = self.condition();
                (include, format!("{test}    x += 5;\n#endif\n"))
            }
            false => Default::default(),
        };
        let function = format!("int helper_@(int x) {{\n{extra}    return x * 19000;\n}}\n");
        if self.has("a helper in another file", 35) {
            self.parts.header += "int helper_@(int x);\n";
            self.parts.other += &format!("{include}{function}");
        } else {
            self.declare(&format!("{include}static inline {function}"));
        }
        self.add("helper_@(v)");
        self.parts.edits.extend([
            ("an edit to a helper", "x * 19000", "x * 20000"),
            (
                "an edit to a helper",
                "return x * 19000",
                "if (x & 1) return 0;\n    return x * 19000",
            ),
        ]);
    }

    /// Reads `errno` or the floating-point flags after the loop, in its function or in another.
    pub(super) fn observer(&mut self) {
        // These make no promise about either.
        let is_lax = self.case.compiler == "clang"
            || ["-ffast-math", "-fno-math-errno"].iter().any(|flag| self.builds_with(flag));
        if is_lax || !self.has("a reader of errno or FP flags", 15) {
            return;
        }
        let (header, reset, read) = self.pick(&[
            ("errno.h", "errno = 0", "errno"),
            ("fenv.h", "feclearexcept(FE_ALL_EXCEPT)", "fetestexcept(FE_ALL_EXCEPT & ~FE_INEXACT)"),
        ]);
        let term = self.pick(&TROUBLESOME);
        self.parts.top += "#include <math.h>\n";
        self.add(term);
        self.case.should_launch = false;
        if self.chance(50) {
            self.parts.top += &format!("#include <{header}>\n");
            self.parts.before += &format!("{reset};\n");
            self.parts.after += &format!("absorb({read});\n");
            return;
        }
        let functions = format!(
            "#include <{header}>\nvoid forget_@(void) {{ {reset}; }}\nint trouble_@(void) {{ return {read}; }}\n"
        );
        let is_elsewhere = self.chance(50);
        *if is_elsewhere { &mut self.parts.other } else { &mut self.parts.top } += &functions;
        self.parts.header += "void forget_@(void);\nint trouble_@(void);\n";
        self.parts.before += "forget_@();\n";
        self.parts.after += "absorb(trouble_@());\n";
    }
}
