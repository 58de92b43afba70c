//! Undoing an extraction gives back the very bytes.

use itertools::Itertools;
use kernlift_core::Target;

use kernlift_fuzz::Memory;

const LOOP: &str = "for (int i = 0; i < n; i++)";

const BODIES: [&str; 20] = [
    "  LOOP\n    v[i] = 1;",
    "LOOP\nv[i] = 1;",
    "  LOOP\n    v[i] = 1 +\n           i;",
    "  LOOP {\n\n  \n#if 1\n    v[i] = 1\\\n0;\n#endif\n  }",
    "  LOOP {\n    /* a\n * b */\n// c\n    v[i] = 1;\n  }  ",
    "  // Fill.\n#pragma omp parallel for\n  LOOP v[i] = 1;",
    "  _Pragma(\"GCC ivdep\")\n  LOOP v[i] = 1;",
    "  /* é */ LOOP v[i] = 1; // b ",
    "  LOOP v[i] = 1; /* a\n  b */",
    "  LOOP v[i] = 1; // a \\\n  b",
    "  if (n > 2) // Why.\n    LOOP v[i] = 1;\n  else\n    v[0] = 0;",
    "  if (n > 2) {\n    LOOP v[i] = 1;\n  }",
    "  if (n > 2) { LOOP v[i] = 1; }",
    "  do\n    LOOP v[i] += 1;\n  while (v[0] < 9);",
    "#if 1\n  if (n > 2)\n#endif\n    LOOP v[i] = 1;",
    "  v[0] = 0; LOOP v[i] += 1; n++;",
    "  if (n) LOOP {\n    v[i] = 1;\n  } else n++;",
    "  if (n)\n    v[0] = 0;\n  else\n    LOOP\n      if (v[i]) v[i] = 1;",
    "  if (n)\n    LOOP\n      if (v[i]) v[i] = 1; else v[i] = 2;\n  else n++;",
    "  while (v[0] < 9)\n#pragma omp parallel for\n    LOOP\n      v[i]++;",
];

const TOPS: [&str; 6] = [
    "",
    "\n",
    "/* Mine. */\n\n",
    "#include <math.h>\n",
    "#include <math.h>\n\n",
    "#include <math.h>\n#define A 1\n",
];

fn as_saved_on_windows(text: &str) -> String {
    format!("\u{feff}{}", text.trim_end().replace("  ", "\t").replace('\n', "\r\n"))
}

/// Extracts every loop, and then undoes the extractions in this order.
#[track_caller]
fn check(text: &str, order: &[usize]) {
    for text in [text.to_owned(), as_saved_on_windows(text)] {
        let text = text.replace("LOOP", LOOP);
        let mut project = Memory::default().with("main.c", &text);
        for index in 0..order.len() {
            let mut marked = project.text("main.c").to_owned();
            marked.insert_str(marked.match_indices(LOOP).nth(index).unwrap().0, "$0");
            project = project.with("main.c", &marked);
            project.extracted("main.c", Target::OpenCl);
        }
        let extracted = project.text("main.c").to_owned();
        order.iter().for_each(|&guard| project.undo("main.c", guard));
        assert_eq!(project.text("main.c"), text, "\n{extracted}");
        assert_eq!(project.file_count(), 1);
    }
}

#[test]
fn every_layout_of_a_loop_comes_back() {
    for body in BODIES {
        check(&format!("void f(int n, int *v) {{\n{body}\n}}\n"), &[0]);
    }
    check("void f(int n, int *v) { LOOP v[i] = 1; }", &[0]);
}

#[test]
fn the_includes_go_in_either_order() {
    let function = "void f(int n, int *v) {\n  LOOP v[i] = 1;\n  LOOP v[i] += 2;\n}\n";
    for (top, first) in TOPS.into_iter().cartesian_product([0, 1]) {
        check(&format!("{top}{function}"), &[first, 0]);
    }
}

#[test]
fn added_braces_stay_once_they_hold_more() {
    let source = format!("void f(int n, int *v) {{\n  if (n)\n    $0{LOOP} v[i] = 1;\n}}\n");
    let mut project = Memory::default().with("main.c", &source);
    project.extracted("main.c", Target::OpenCl);
    let edited = project.text("main.c").replace("    }\n", "    }\n    v[0] = 2;\n");
    project = project.with("main.c", &edited);
    project.undo("main.c", 0);
    let body = format!("  if (n) {{\n    {LOOP} v[i] = 1;\n    v[0] = 2;\n  }}");
    assert_eq!(project.text("main.c"), format!("void f(int n, int *v) {{\n{body}\n}}\n"));
}

#[test]
fn comments_in_the_guard_and_on_the_include_stay() {
    let source = format!("void f(int n, int *v) {{\n  $0{LOOP} v[i] = 1;\n}}\n");
    let mut project = Memory::default().with("main.c", &source);
    project.extracted("main.c", Target::OpenCl);
    let edited = project.text("main.c").replace("(n, v)", "(n, /* out */ v)");
    project = project.with("main.c", edited.replace(".h\"", ".h\" // \"Fast\"."));
    project.undo("main.c", 0);
    let body = format!("  /* out */ {{\n    {LOOP} v[i] = 1;\n  }}");
    assert_eq!(
        project.text("main.c"),
        format!("// \"Fast\".\n\nvoid f(int n, int *v) {{\n{body}\n}}\n")
    );
}
