//! Helpers and tables in other files.

use crate::project::Project;

const SHARED: &str = "typedef struct { real x; } point;\nextern int count;\nextern const int table[];\nint helper(point *p);\n";
const MAIN: &str = "typedef float real;\n#include \"shared.h\"\nstatic int own;\n\
    void f(point *p) { for (;;) own = helper(p) + count + table[1]; }";

fn project(real: &str) -> Project {
    let other = format!(
        "typedef {real} real;\n#include \"shared.h\"\nstatic int own;\nint count;\nconst int table[] = {{4, 5}};\n\
         int helper(point *p) {{ return p->x + own + count; }}"
    );
    Project::new(MAIN).with("shared.h", SHARED).with("other.c", other)
}

#[test]
fn units_share_structs_and_external_variables() {
    let program =
        project("float").with("private.c", "static int helper(void) { return 0; }").lower().program;
    assert!(program.functions.iter().all(|function| function.definition.is_ok()));
    assert_eq!(program.place(program.functions[1].span), "line 6 of other.c");
    assert_eq!(program.records.len(), 1);
    assert_eq!(program.records[0].typedef.as_deref(), Some("point"));
    let named = |name: &'static str| program.vars.iter().filter(move |var| var.name == name);
    assert_eq!((named("count").count(), named("own").count()), (1, 2));
    let table = named("table").next().unwrap();
    assert_eq!(table.ty.element_count(), Some(2));
    assert_eq!(kernlift_ir::Dump(&program).initializer(table.constant.as_ref().unwrap()), "{4, 5}");
}

#[test]
fn a_struct_that_differs_between_units_is_refused() {
    assert!(project("float").footprint().is_ok());
    assert!(project("double").footprint().is_err_and(|refusal| refusal.reason.contains("point")));
}

#[test]
fn two_definitions_are_not_chosen_between() {
    let program =
        project("float").with("third.c", "int helper(void *p) { return 1; }").lower().program;
    assert!(
        program.functions[1]
            .definition
            .as_ref()
            .is_err_and(|why| why.to_string().contains("third.c"))
    );
}

#[test]
fn library_functions_say_why_they_stay() {
    let program =
        Project::new("void f(void) { for (;;) { puts(0); rand(); malloc(1); exit(0); } }")
            .lower()
            .program;
    let reasons: Vec<_> =
        program.functions.iter().filter_map(|found| found.definition.as_ref().err()).collect();
    assert_eq!(
        Vec::from_iter(reasons.into_iter().map(|cause| cause.to_string())),
        [
            "does input or output",
            "keeps hidden state between calls",
            "allocates memory",
            "ends the program"
        ]
    );
}
