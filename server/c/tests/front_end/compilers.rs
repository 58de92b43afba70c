//! Preprocessing, constants, types and layouts, compared with gcc's.

use itertools::Itertools;
use kernlift_ir::{Dump, Pin};

use crate::project::Project;

const MACROS: &str = r#"
#include "sub/outer.h"
#include "sub/../sub/outer.h"
#define HEADER <found.h>
#include HEADER
#define STR(x) #x
#define XSTR(x) STR(x)
#define CAT(a, b) a##b
#define SELF SELF + 1
#define CALL PICK
#define PICK(a, ...) a | __VA_ARGS__
#define LOG(f, args...) log(f, ##args)
#define NOTHING
XSTR(CAT(1, 2)) STR("a\n" 'b') SELF CALL(1, 2, 3) NOTHING LOG(x) LOG(x, y) CAT(SE, LF) PICK
#if -1 < 0u || 1 ? 0 : 1 / 0
wrong
#elif GIVEN == 3 && !defined GONE && 'a' == 97 && (1 << 40) > 0x7fffffff && UNKNOWN == 0
right
#else
don't
#endif
#if __has_include("sub/outer.h") && !__has_include("absent.h") && __STDC_VERSION__ == 199901L
found
#endif
PICK(first,
#ifdef _OPENMP
     threads
#endif
)
#pragma push_macro("GIVEN")
#undef GIVEN
GIVEN
#pragma pop_macro("GIVEN")
GIVEN FORCED lo\
ng
"#;

#[test]
fn preprocessing_matches_gcc() {
    let project = Project::new(MACROS)
        .with("sub/outer.h", "#pragma once\nouter\n#include \"inner.h\"\n#include \"inner.h\"")
        .with("sub/inner.h", "#ifndef INNER\n#define INNER\ninner\n#endif")
        .with("include/found.h", "angled")
        .with("forced.h", "#define FORCED forced")
        .flagged("-Iinclude -D GIVEN=3 -DGONE -UGONE -include forced.h -std=c99 -fopenmp");
    let expected = String::from_utf8(project.compile("gcc", "-E -P", "main.c").stdout).unwrap();
    let found = project.parse().unwrap().preprocessed().join(" ");
    assert!(found.contains("right"));
    assert_eq!(found.split_whitespace().join(""), expected.split_whitespace().join(""));
}

#[test]
fn long_code_is_not_cut_within_a_macros_arguments() {
    let top = "#define TWICE(code) code code\n#define ALIAS TWICE\n";
    for (definition, opening) in [("", "ALIAS("), ("#define OPEN TWICE(\n", "OPEN")] {
        let code = format!("{opening} a;\nb;\nc;\n);\n").repeat(2000);
        let project = Project::new(format!("{top}{definition}{code}"));
        assert_eq!(project.parse().unwrap().preprocessed().concat(), "a;b;c;a;b;c;;".repeat(2000));
    }
}

const DECLARATIONS: &str = "
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/types.h>
#include <time.h>
enum plain { A, B = A + 5, C }; enum negative { D = -1 }; enum wide { W = 0x100000000 };
typedef struct node node;
struct inner { char c; double d; short s[3]; };
struct node { char tag; node *next; struct inner in[2]; struct { bool b; long l; }; enum plain e; };
static float table[] = {1, 2, [9] = 3}, grid[C][sizeof(node)];
";

/// Asks gcc whether each constant has the type and the value that the front end pinned.
fn check_constants(flags: &str, constants: &[String]) {
    let definitions =
        constants.iter().enumerate().map(|(n, text)| format!("#define K{n} ({text})\n"));
    let uses = (0..constants.len()).map(|n| format!("K{n};")).join("");
    let text = format!(
        "{DECLARATIONS}{}void f(void) {{ for (;;) {{ {uses} }} }}\n",
        definitions.format("")
    );
    let project = Project::new(&text).flagged(flags);
    let (lowered, pins) = (project.lower(), project.footprint().unwrap().pins);
    let assertions = constants.iter().enumerate().map(|(n, constant)| {
        let found = pins.iter().find_map(|pin| match pin {
            Pin::Value { name, value, ty } if *name == format!("K{n}") => Some((value, ty)),
            _ => None,
        });
        let (value, ty) = found.unwrap_or_else(|| panic!("{constant} is not folded"));
        let ty = Dump(&lowered.program).ty(ty);
        format!("_Static_assert(K{n} == {value} && _Generic(K{n}, {ty}: 1, default: 0), \"\");\n")
    });
    let checked = text + &assertions.collect::<String>();
    let output = project.with("check.c", checked).compile("gcc", "-fsyntax-only", "check.c");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn literals_sizes_and_layouts_match_gcc() {
    let constants = r"2147483648; 0x80000000; 0xffffffffffffffff; 017; 0b101; 1u; 1lu; 1LL; 'a';
        '\377'; '\x80'; '\0'; 'ab'; 0.1f; 1e-3; .5; 1.f; 0x1.8p3; 0x1p-1074; 16777217.0f;
        (float)16777217; 0.1f * 3; 1 / 3.0; (int)(2.9 * 3); (bool)0.5; 1.5 < 2; C; W;
        (enum plain)1; (enum negative)1; (enum wide)1; (char)200; 1u + 1L; 1ul + 1LL; true;
        sizeof(node); sizeof(struct inner); _Alignof(node); offsetof(node, in[1].s[2]);
        offsetof(struct node, l); sizeof table; sizeof grid; sizeof *grid; sizeof(int (*)[3]);
        sizeof(char *[3]); sizeof 'a'; sizeof(table + 1); sizeof((node *)0)->in";
    let constants: Vec<String> = constants.split(';').map(|text| text.trim().into()).collect();
    for flags in ["", "-funsigned-char -fshort-enums"] {
        check_constants(flags, &constants);
    }
}

#[test]
fn built_in_headers_match_the_system() {
    let macros = [
        include_str!("../../headers/float.h"),
        include_str!("../../headers/limits.h"),
        include_str!("../../headers/math.h"),
        include_str!("../../headers/stdint.h"),
        include_str!("../../headers/stdlib.h"),
    ];
    let lines = macros.into_iter().flat_map(str::lines).filter(|line| !line.contains("__builtin"));
    let names = lines.filter_map(|line| line.strip_prefix("#define ")?.split(' ').next());
    let typedefs = include_str!("../../headers/common.h").lines().filter(|line| {
        line.starts_with("typedef") && !line.contains("__opaque") && !line.contains("_Atomic")
    });
    let types = typedefs
        .flat_map(|line| line.split([',', ';']).filter_map(|part| part.split_whitespace().last()));
    let constants = names
        .filter(|name| !name.contains('('))
        .map(str::to_owned)
        .chain(types.map(|name| format!("({name})1")));
    check_constants("", &constants.collect_vec());
}

/// An expression without needless parentheses, and so a test of precedence too.
fn random_expression(state: &mut u64, depth: u32) -> String {
    let mut pick = |choices: &'static str| {
        *state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let choices = choices.split(';').collect_vec();
        choices[(*state >> 33) as usize % choices.len()]
    };
    if depth == 0 {
        return pick("1;7;3u;200;5L;0xfffffff0;9ull;'c';sizeof(short);sizeof 1;C;(D)").into();
    }
    let shape = pick(
        "@ + @;@ - @;@ * @;@ & @;@ | @;@ ^ @;@ < @;@ == @;@ && @;@ || @;@ ? @ : @;- @;~@;!@;+ @;(@);\
         (@) / 3;(@) % 7u;(@ >> (2L));(uint8_t)@;(short)@;(size_t)@;(unsigned)@;(int)(@)",
    );
    shape
        .chars()
        .map(|c| if c == '@' { random_expression(state, depth - 1) } else { c.into() })
        .collect()
}

#[test]
fn random_constants_match_gcc() {
    let mut state = 1;
    check_constants("", &(0..600).map(|n| random_expression(&mut state, 1 + n % 4)).collect_vec());
}

#[test]
fn unusual_layouts_are_not_claimed() {
    for (definition, flags, why) in [
        ("struct __attribute__((packed)) s { char c, *p; int n; };", "", "packed"),
        ("struct __attribute__((packed)) s { int n; short rest[1]; };", "", "longer"),
        ("struct __attribute__((packed)) s { int n; _Alignas(8) int m; };", "", "aligned"),
        ("struct __attribute__((packed)) s { int n; unsigned a : 7, b : 30; };", "", "32 bits"),
        ("#pragma pack(2)\nstruct s { unsigned c : 3; int n; };\n", "", "bit-field"),
        ("struct s { char c; int n; } __attribute__((aligned));", "", "alignment"),
        (
            "#pragma pack(push, ONE)\nstruct s { char c; int n; };\n#pragma pack(pop)\n",
            "",
            "packed",
        ),
        ("struct s { char c; int n; };", "-fpack-struct", "packed"),
        ("typedef int w __attribute__((aligned(16))); struct s { w c; int n; };", "", "aligned"),
        ("struct s { unsigned c : 3, : 0; int n; };", "", "bit-field"),
        ("struct s { unsigned long c : 40; int n; };", "", "bit-field"),
        ("struct s { char b; unsigned c : 3; int n; };", "", "shares a word"),
        ("struct s { unsigned c : 3; char b; int n; };", "", "shares a word"),
        ("struct s { union { int a; double *b; }; int n; };", "", "pointer"),
        ("struct s { int n; float rest[]; };", "", "rest"),
    ] {
        let project =
            Project::new(format!("{definition} void f(struct s *p) {{ p->n++; }}")).flagged(flags);
        let layout = project.lower().program.records[0].layout.clone();
        assert!(
            layout.as_ref().is_err_and(|reason| reason.contains(why)),
            "{definition}: {layout:?}"
        );
        assert!(!crate::lowering::printed(&project).contains('?'), "{definition}");
    }
}
