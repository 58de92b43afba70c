//! The text that goes into the user's file.

use kernlift_core::Target;

use kernlift_fuzz::Memory;

const LOOP: &str = "for (int i = 0; i < n; i++)";

/// The file after extraction, with `LOOP` for the loop's header and `GUARD` for the guard's.
fn edited(source: &str) -> String {
    let marked = source.replace("LOOP", &format!("$0{LOOP}"));
    let mut project = Memory::default().with("main.c", &marked);
    project.extracted("main.c", Target::OpenCl);
    project.text("main.c").replace(LOOP, "LOOP").replace("if (!f_on_device(n, v))", "GUARD")
}

#[track_caller]
fn check(body: &str, expected: &str) {
    let function = |body| format!("void f(int n, int *v) {{\n{body}\n}}\n");
    assert_eq!(
        edited(&function(body)),
        format!("#include \"f_kernel.h\"\n\n{}", function(expected))
    );
}

#[test]
fn indentation_follows_the_file() {
    check("  LOOP\n    v[i] = 1;", "  GUARD {\n    LOOP\n      v[i] = 1;\n  }");
    check(
        "\tLOOP\n\t\tv[i] = 1 +\n\t\t       i;",
        "\tGUARD {\n\t\tLOOP\n\t\t\tv[i] = 1 +\n\t\t\t       i;\n\t}",
    );
}

#[test]
fn blank_lines_directives_and_continuations_stay_as_they_are() {
    check(
        "  LOOP {\n\n#if 1\n    v[i] = 1\\\n0;\n#endif\n  }",
        "  GUARD {\n    LOOP {\n\n#if 1\n      v[i] = 1\\\n0;\n#endif\n    }\n  }",
    );
}

#[test]
fn a_pragma_stays_with_its_loop() {
    check(
        "  // Fill.\n#pragma omp parallel for\n  LOOP v[i] = 1;",
        "  // Fill.\n  GUARD {\n#pragma omp parallel for\n    LOOP v[i] = 1;\n  }",
    );
}

#[test]
fn comments_stay_with_their_lines() {
    check("  /* a */ LOOP v[i] = 1; // b ", "  GUARD {\n    /* a */ LOOP v[i] = 1; // b \n  }");
    check("  LOOP v[i] = 1; /* a\n  b */", "  GUARD {\n    LOOP v[i] = 1; /* a\n  b */\n  }");
    check("  LOOP v[i] = 1; // a \\\n  b", "  GUARD {\n    LOOP v[i] = 1; // a \\\n  b\n  }");
}

#[test]
fn an_unbraced_body_gains_braces() {
    check(
        "  if (n > 2) // Why.\n    LOOP v[i] = 1;\n  else\n    v[0] = 0;",
        "  if (n > 2) { // Why.\n    GUARD {\n      LOOP v[i] = 1;\n    }\n  }\n  else\n    v[0] = 0;",
    );
    check(
        "  do\n    LOOP v[i] += 1;\n  while (v[0] < 9);",
        "  do {\n    GUARD {\n      LOOP v[i] += 1;\n    }\n  }\n  while (v[0] < 9);",
    );
}

#[test]
fn a_brace_does_not_go_into_one_branch_of_a_directive() {
    check(
        "#if 1\n  if (n > 2)\n#endif\n    LOOP v[i] = 1;",
        "#if 1\n  if (n > 2)\n#endif\n  {\n    GUARD {\n      LOOP v[i] = 1;\n    }\n  }",
    );
}

#[test]
fn a_loop_may_share_its_line() {
    check("  v[0] = 0; LOOP v[i] += 1; n++;", "  v[0] = 0; GUARD {\n    LOOP v[i] += 1;\n  } n++;");
    check(
        "  if (n) LOOP {\n    v[i] = 1;\n  } else n++;",
        "  if (n) {\n    GUARD {\n      LOOP {\n        v[i] = 1;\n      }\n    }\n  } else n++;",
    );
}

#[test]
fn a_mark_and_line_endings_are_respected() {
    assert_eq!(
        edited("\u{feff}void f(int n, int *v) {\r\n  LOOP v[i] = 1; // 🚀\r\n}"),
        "\u{feff}#include \"f_kernel.h\"\r\n\r\nvoid f(int n, int *v) {\r\n  GUARD {\r\n    \
         LOOP v[i] = 1; // 🚀\r\n  }\r\n}"
    );
}
