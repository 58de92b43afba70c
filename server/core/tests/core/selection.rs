//! Which loop a selection means.

use kernlift_core::Target;

use kernlift_fuzz::Memory;

const SOURCE: &str = "\
void f(int n, int (*m)[8], int *v) {
    v[0] = 1;

    int i;
    // Clear it.
    #pragma GCC ivdep
    for (i = 0; i < n; i++) {
        for (int j = 0; j < 8; j++)
            m[i][j] = 0;
    }
    /* Done. */
    for (int k = 0; k < n; k++) v[k] = k;
}
void g(void) {}
";

/// The counter of the loop that gets the guard.
fn chosen(marked: &str) -> Result<Option<char>, String> {
    let mut project = Memory::default().with("main.c", marked);
    Ok(project.extract("main.c", Target::OpenCl)?.map(|_| {
        let guarded = project.text("main.c").split_once("if (!f_on_device").unwrap().1;
        guarded.split_once(" = 0;").unwrap().0.chars().last().unwrap()
    }))
}

fn cursor_before(words: &str) -> Result<Option<char>, String> {
    chosen(&SOURCE.replacen(words, &format!("$0{words}"), 1))
}

/// Selects from the start of `first` to the end of `last`.
fn between(first: &str, last: &str) -> Result<Option<char>, String> {
    let start = SOURCE.find(first).unwrap();
    let end = start + SOURCE[start..].find(last).unwrap() + last.len();
    chosen(&[&SOURCE[..start], &SOURCE[start..end], &SOURCE[end..]].join("$0"))
}

#[test]
fn a_cursor_on_the_line_of_a_header_finds_its_loop() {
    for words in ["    for (i", "or (i", "< n; i++", "\n        for (int j", "ivdep"] {
        assert_eq!(cursor_before(words), Ok(Some('i')), "before {words:?}");
    }
    assert_eq!(cursor_before("j < 8"), Ok(Some('j')));
    assert_eq!(cursor_before("v[k]"), Ok(Some('k')));
}

#[test]
fn a_cursor_in_a_body_finds_the_innermost_loop() {
    assert_eq!(cursor_before("m[i][j]"), Ok(Some('j')));
    assert_eq!(cursor_before("}\n    /* Done"), Ok(Some('i')));
}

#[test]
fn a_cursor_elsewhere_finds_nothing() {
    for words in ["void f", "v[0]", "Clear", "/* Done", "void g"] {
        assert_eq!(cursor_before(words), Ok(None), "before {words:?}");
    }
}

#[test]
fn comments_pragmas_and_declarations_may_be_selected_too() {
    assert_eq!(between("\n    int i;", "/* Done. */\n"), Ok(Some('i')));
    assert_eq!(between("/* Done", "= k;\n}"), Ok(Some('k')));
}

#[test]
fn a_selection_may_end_inside_the_body() {
    assert_eq!(between("for (i", "m[i]"), Ok(Some('i')));
    assert_eq!(between("        for (int j", "0;\n    }\n"), Ok(Some('j')));
}

#[test]
fn parts_of_several_statements_are_refused() {
    for (first, last) in [("v[0]", "i++"), ("m[i]", "k++"), ("for (int k", "{}")] {
        assert!(between(first, last).unwrap_err().ends_with("whole statements"), "{first}..{last}");
    }
}

#[test]
fn on_one_line_the_cursor_chooses_among_loops() {
    let line = "void f(int (*m)[8]) { for (int i = 0; i < 8; i++) for (int j = 0; j < 8; j++) m[i][j] = 1; }";
    assert_eq!(chosen(&line.replace("j < 8", "$0j < 8")), Ok(Some('j')));
    assert_eq!(chosen(&format!("$0{line}$0")), Ok(Some('i')));
}

#[test]
fn a_while_loop_gets_a_reason() {
    let reason = chosen("void f(int *v) {\n    $0while (*v) *v++ = 1;\n}\n").unwrap_err();
    assert!(reason.contains("while") || reason.contains("*v"), "{reason}");
}

#[test]
fn a_loop_is_not_extracted_twice() {
    let mut project = Memory::default().with("main.c", SOURCE.replace("for (i =", "$0for (i ="));
    project.extracted("main.c", Target::Cuda);
    let extracted = project.text("main.c").to_owned();
    for header in ["for (i =", "for (int j"] {
        project = project.with("main.c", extracted.replace(header, &format!("$0{header}")));
        let reason = project.extract("main.c", Target::OpenCl).unwrap_err();
        assert_eq!(reason, "this loop has already been extracted, as f_on_device");
    }
}
