//! Which functions have to be analysed again after an edit.

use itertools::Itertools;

use crate::project::Project;

const MAIN: &str = "#include <math.h>
#include <stdio.h>
#include \"shared.h\"
#define GAIN 2
#define INNER 3
#define OUTER INNER
#define NONE
#define LOOSE 4
#define LENGTH 8
#define JOIN(a, b) a##b
#if FAST
#define SPARE 1
#else
#define SPARE 2
#endif
int table[LENGTH];
int far(int x);
static int twice(int x) { return GAIN * x; }
void direct(int *v) { for (int i = 0; i < 9; i++) v[i] = OUTER NONE; }
void calls(int *v) { for (int i = 0; i < 9; i++) v[i] = twice(i) + SPARE; }
void pastes(int *v) { for (int i = 0; i < 9; i++) v[i] = JOIN(1, 0); }
void reaches(int *v) { for (int i = 0; i < 9; i++) v[i] = far(i); }
void points(int *v, int (*f)(int)) { for (int i = 0; i < 9; i++) v[i] = f(i); }
void roots(double *v) { for (int i = 0; i < 9; i++) v[i] = sqrt(v[i]); }
void other(double *v) { /* here */ }
";

const OTHER: &str =
    "#include \"shared.h\"\n#define LOOSE 4\nint far(int x) { return x + SHARED; }\n";

/// The functions whose bases do not outlast an edit.
fn affected(file: &str, old: &str, new: &str) -> String {
    let shared = "#define SHARED LOOSE";
    let project = Project::new(MAIN).with("shared.h", shared).with("other.c", OTHER);
    let cache = Default::default();
    let before = project.reparse(&cache);
    let functions = 0..before.functions().len();
    let bases = functions.map(|at| before.lower_with_basis(at, &project).1).collect_vec();
    project.edit(file, old, new);
    let after = project.reparse(&cache);
    let lost = bases.iter().positions(|basis| !after.upholds(basis, &project));
    match lost.map(|at| &before.functions()[at].name).collect_vec() {
        names if names.len() == bases.len() => "all".to_owned(),
        names => names.iter().join(" "),
    }
}

#[test]
fn a_macro_affects_only_what_may_use_it() {
    for (old, new, expected) in [
        ("GAIN 2", "GAIN 25", "twice calls pastes points"),
        ("define NONE", "define NONE + 1", "direct pastes points"),
        // These two leave every function's tokens as they were.
        ("OUTER INNER", "OUTER 3", "direct pastes points"),
        ("SPARE 1", "SPARE 5", "calls pastes points"),
        ("LOOSE 4", "LOOSE 5", "pastes reaches points"),
        ("LENGTH 8", "LENGTH 9", "all"),
        ("define GAIN", "define GAINS", "all"),
    ] {
        assert_eq!(affected("main.c", old, new), expected, "{new}");
    }
}

#[test]
fn other_code_affects_what_has_searched_it() {
    for (new, expected) in [
        ("v[0] = 1;", "points other"),
        ("roots(v); perror(0);", "points roots other"),
        ("static int count;", "all"),
    ] {
        assert_eq!(affected("main.c", "/* here */", new), expected, "{new}");
    }
    assert_eq!(affected("other.c", "x +", "x -"), "all");
    assert_eq!(affected("other.c", "x +", "x +"), "");
}
