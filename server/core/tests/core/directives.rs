//! What becomes of directives: which are wrong, and why the others stay on the CPU.

use kernlift_core::{Fate, Report};

use kernlift_fuzz::Memory;

fn reports(body: &str, flags: &[&str]) -> Vec<Report> {
    let text = format!(
        "int puts(const char *);\ndouble g[100];\n\
         double f(int n, double *a, double *b, int *at) {{\nint j; double t, sum = 0, w[4];\n{body}\nreturn sum;\n}}\n"
    );
    Memory::default().with("a.c", &text).listing("a.c", flags).translate("a.c").reports
}

const EACH: &str = "for (int i = 1; i < n; i++)";

#[test]
fn a_false_promise_is_reported_at_its_directive() {
    for (directive, body, words) in [
        ("omp parallel for", "a[i] = a[i - 1];", "a[i] reads a[i - 1]"),
        ("omp simd", "a[i] = a[i - 1];", "a[i] reads a[i - 1]"),
        ("acc kernels loop independent", "a[i] = a[i + 1];", "a[i + 1]"),
        ("omp parallel for", "{ t = a[i]; b[i] = t * t; }", "add `private(t)`"),
        ("omp parallel for", "for (j = 0; j < 9; j++) a[9 * i + j] = 0;", "add `private(j)`"),
        ("omp parallel for", "{ w[0] = a[i]; b[i] = w[0]; }", "add `private(w)`"),
        ("omp parallel for", "sum += a[i];", "add `reduction(+ : sum)`"),
        ("acc parallel loop", "sum += a[i];", "add `reduction(+ : sum)`"),
        ("omp parallel for reduction(* : sum)", "sum += a[i];", "write `reduction(+ : sum)`"),
        ("omp parallel for private(sum)", "a[i] = sum;", "firstprivate(sum)"),
        ("acc parallel loop copy(a[0:n - 1])", "a[i] = 0;", "a[0:n - 1] is too short"),
        ("omp target teams loop map(to : b[1:n])", "a[i] = b[i - 1];", "before its start"),
        ("kernlift offload", "a[i] = a[i - 1];", "a[i] reads a[i - 1]"),
        ("kernlift offload distribute(blok : a)", "a[i] = 0;", "write `distribute(block"),
        ("kernlift offload distribute(block : n)", "a[i] = 0;", "n is not an array"),
        ("kernlift offload private(t)", "a[i] = 0;", "the clause `private`"),
    ] {
        let [report] = &reports(&format!("#pragma {directive}\n{EACH} {body}"), &[])[..] else {
            panic!()
        };
        let is_wrong = matches!(report.fate, Fate::Wrong(_)) && report.line == 5;
        assert!(is_wrong && report.reason.contains(words), "{directive}: {:?}", report.reason);
    }
}

#[test]
fn what_is_merely_possible_is_not_wrong() {
    for (directive, body) in [
        ("omp parallel for", "a[at[i]] = b[i];"),
        ("omp parallel for", "a[i] = a[i + at[0]];"),
        ("omp parallel for", "if (a[i] < 0) sum = 1;"),
        ("omp simd", "a[i] = b[i];"),
        ("acc kernels loop", "sum += a[i];"),
        ("acc parallel loop", "{ t = a[i]; b[i] = t * t; }"),
        ("omp parallel for", "{\n#pragma omp critical\nsum += a[i];\n}"),
    ] {
        let report = &reports(&format!("#pragma {directive}\n{EACH} {body}"), &[])[0];
        assert!(matches!(report.fate, Fate::Offloaded), "{directive} {body}: {}", report.reason);
    }
}

#[test]
fn a_directive_that_promises_nothing_is_not_wrong() {
    for (directive, body) in [
        ("omp for", "a[i] = a[i - 1];"),
        ("omp target teams distribute num_teams(1)", "a[i] = a[i - 1];"),
        ("omp parallel for num_threads(j)", "a[i] = a[i - 1];"),
        ("omp parallel for if(0)", "a[i] = a[i - 1];"),
        ("omp parallel for schedule(static, 1) num_threads(4)", "a[i + 4] = a[i];"),
        ("omp parallel for schedule(dynamic, 4)", "a[(i - 1) / 4] = i;"),
        ("omp parallel for schedule(static)", "if (i != 50) a[i] = a[i - 1];"),
        ("omp simd safelen(4)", "a[i + 4] = a[i];"),
        ("acc loop", "a[i] = a[i - 1];"),
        ("acc serial loop independent", "a[i] = a[i - 1];"),
        ("acc parallel loop num_gangs(1)", "a[i] = a[i - 1];"),
        ("acc parallel loop auto", "a[i] = a[i - 1];"),
    ] {
        let report = &reports(&format!("#pragma {directive}\n{EACH} {body}"), &[])[0];
        assert!(matches!(report.fate, Fate::Left), "{directive} {body}: {}", report.reason);
    }
}

#[test]
fn only_a_binding_promise_stands_in_for_a_check() {
    let chase = "{ at[i] += n; at[at[i]] += 2; }";
    let pick = "{ if (a[i] > 0) t = a[i]; b[i] = t; }";
    for (directive, body, flags, is_believed) in [
        ("omp parallel for", chase, &["-fopenmp"][..], true),
        ("omp parallel for", "a[at[i]] = b[i];", &["-fopenmp"], false),
        ("omp parallel for", chase, &[], false),
        ("omp parallel for schedule(static)", chase, &["-fopenmp"], false),
        ("omp parallel for schedule(dynamic)", chase, &["-fopenmp"], true),
        ("omp target teams distribute", chase, &["-fopenmp"], false),
        ("acc parallel loop", chase, &["-fopenacc"], true),
        ("acc parallel loop num_gangs(n)", chase, &["-fopenacc"], false),
        ("acc kernels loop", chase, &["-fopenacc"], false),
    ] {
        let report = &reports(&format!("#pragma {directive}\n{EACH} {body}"), flags)[0];
        let relies = report.reason.contains("relies on your pragma");
        assert_eq!(relies, is_believed, "{directive} {flags:?}: {}", report.reason);
    }
    let text = format!("#pragma omp parallel for private(t)\n{EACH} {pick}");
    assert!(matches!(reports(&text, &["-fopenmp"])[0].fate, Fate::Offloaded));
    assert!(matches!(reports(&text, &[])[0].fate, Fate::Left));
}

#[test]
fn a_reduction_clause_on_plain_stores_only_moves_for_a_flag() {
    for (body, moves) in [("if (a[i] > 0) j = 1;", true), ("j = at[i];", false)] {
        let text = format!("j = 0;\n#pragma omp parallel for reduction(max : j)\n{EACH} {body}");
        let report = &reports(&text, &["-fopenmp"])[0];
        assert_eq!(matches!(report.fate, Fate::Offloaded), moves, "{body}: {}", report.reason);
    }
}

#[test]
fn a_block_grows_with_its_functions_and_not_with_their_calls() {
    let size = |depth: usize| {
        let each = "_Pragma(\"omp parallel for\") for (int i = 0; i < n; i++) a[i] += 1;";
        let callers = (1..=depth).map(|at| {
            format!(
                "static void g{at}(int n, float *a) {{ g{0}(n, a); {each} g{0}(n / 2, a); }}\n",
                at - 1
            )
        });
        let text = format!(
            "static void g0(int n, float *a) {{ {each} }}\n{}\
             void f(int n, float *a) {{ for (int t = 0; t < n; t++) g{depth}(n, a); }}\n",
            callers.collect::<String>()
        );
        let files = Memory::default().with("a.c", &text).translate("a.c").files;
        let block = files.iter().filter(|file| file.text.contains("kernlift_block block[1]"));
        block.map(|file| file.text.len()).max().expect("the time loop is a block")
    };
    let (small, large) = (size(15), size(30));
    assert!(large < 5 * small / 2, "{small} and {large} bytes");
}

#[test]
fn a_directive_that_is_not_followed_is_named() {
    for (text, words) in [
        (
            format!("#pragma omp taskloop\n{EACH} a[i] = 0;"),
            "`#pragma omp taskloop` is not supported",
        ),
        (format!("#pragma omp parallel for ordered\n{EACH} a[i] = 0;"), "the clause `ordered`"),
        (format!("#pragma acc parallel loop attach(a)\n{EACH} a[i] = 0;"), "the clause `attach`"),
        (format!("#pragma omp parallel for\n{EACH} puts(\"\");"), "puts"),
        (format!("#pragma acc parallel loop seq\n{EACH} a[i] = a[i - 1];"), "`seq`"),
        (format!("#ifdef FAST\n#pragma omp parallel for\n#endif\n{EACH} a[i] = 0;"), "#if"),
        ("#pragma omp parallel for\nwhile (n--) a[n] = 0;".to_owned(), "a `for` loop"),
    ] {
        let [report] = &reports(&text, &[])[..] else { panic!() };
        assert!(
            matches!(report.fate, Fate::Left) && report.reason.contains(words),
            "{text}: {}",
            report.reason
        );
    }
}

/// The generated files of a whole source, and the lines about its blocks.
fn blocks(text: &str) -> (String, String) {
    let translation =
        Memory::default().with("a.c", text).listing("a.c", &["-fopenmp"]).translate("a.c");
    let own =
        translation.files.iter().filter(|file| file.path.to_string_lossy().contains("_kernel"));
    let lines = translation.blocks.iter().flat_map(|block| {
        [&block.summary].into_iter().chain(block.shortfalls.iter().map(|(line, _)| line))
    });
    (own.map(|file| &*file.text).collect(), lines.cloned().collect::<Vec<_>>().join("\n"))
}

const ADD: &str = "for (int i = 0; i < n; i++) a[i] += 1;";

#[test]
fn a_loop_that_shares_its_callers_threads_moves_only_if_there_are_none() {
    let (files, _) = blocks(&format!("void f(int n, float *a) {{\n#pragma omp for\n{ADD}\n}}"));
    assert!(files.contains("omp_in_parallel"), "{files}");
}

#[test]
fn only_a_block_that_nothing_bypasses_keeps_a_static_variable() {
    for (name, is_kept) in [("main", true), ("run", false)] {
        let (files, _) = blocks(&format!(
            "static int step(int n, float *a) {{\nstatic int calls;\n#pragma omp for\n{ADD}\n\
             return ++calls;\n}}\nint n;\nfloat *a;\nint {name}(void) {{\nwhile (step(n, a) % 9)\n\
             #pragma omp for\n{ADD}\n}}"
        ));
        assert_eq!(files.contains("kernlift_open_keeping"), is_kept, "{name}: {files}");
    }
}

#[test]
fn a_block_names_the_loops_that_it_leaves_and_the_lines_that_fetch_data() {
    let (_, lines) = blocks(&format!(
        "void save(float *);\nint rand(void);\n\
         static void stir(int n, float *a) {{\n#pragma omp parallel for\n\
         for (int i = 0; i < n; i++) a[i] = rand();\n}}\n\
         void f(int n, float *a) {{\nfor (int t = 0; t < n; t++) {{\n\
         #pragma omp parallel for\n{ADD}\nstir(n, a);\nsave(a);\n}}\n}}"
    ));
    let has = |words: &[&str]| lines.lines().any(|line| words.iter().all(|it| line.contains(it)));
    assert!(has(&["line 5, in stir", "needs the CPU's threads", "rand"]), "{lines}");
    assert!(has(&["line 12, in f", "all data leaves the device for save"]), "{lines}");
}

#[test]
fn only_a_sum_of_every_time_step_may_change_its_rounding() {
    for (when, moves) in [("", true), ("if (t % 8 == 0)", false)] {
        let (_, lines) = blocks(&format!(
            "float f(int n, float *a) {{\nfloat sum = 0;\nfor (int t = 0; t < n; t++) {{\n\
             #pragma omp parallel for\n{ADD}\n{when}\nfor (int i = 0; i < n; i++) sum += a[i];\n}}\nreturn sum;\n}}"
        ));
        assert_eq!(!lines.contains("line 7, in f"), moves, "{lines}");
    }
}

#[test]
fn a_plane_of_loops_around_marked_ones_is_one_kernel() {
    for (clause, value, is_whole) in [("", "i", true), ("firstprivate(seen)", "seen++", false)] {
        let text = format!(
            "static float u[40][40][40], line[40];\nvoid f(void) {{\n\
             for (int j = 0; j < 40; j++) for (int k = 0; k < 40; k++) {{\nint seen = 0;\n\
             #pragma omp parallel for {clause}\nfor (int i = 0; i < 40; i++) line[i] = u[i][j][k] + {value};\n\
             #pragma omp parallel for\nfor (int i = 1; i < 40; i++) u[i][j][k] = line[i - 1];\n}}\n}}"
        );
        let project = Memory::default().with("a.c", &text).listing("a.c", &["-fopenmp"]);
        let reason = &project.translate("a.c").reports[1].reason;
        assert_eq!(reason == "it lies in a kernel", is_whole, "{clause}: {reason}");
    }
}

#[test]
fn a_region_that_needs_real_threads_is_left_to_them() {
    for (body, words) in [
        ("#pragma omp for schedule(static, 2)\nLOOP at[id] += i;", "show which iterations"),
        (
            "#pragma omp for\nLOOP a[i] = 0;\nfor (int k = id + 1; k < n; k++) b[k] = b[k - 1];",
            "work of their own",
        ),
        ("#pragma omp for\nLOOP a[i] = 0;\nf(id, a, b, at);", "each"),
        (
            "#pragma omp for\nLOOP a[i] = 0;\nwhile (!id) {\n#pragma omp atomic read\nid = *at;\n}",
            "wait for each other",
        ),
        ("#pragma omp for\nLOOP a[i] = 0;\nomp_set_lock(0);", "call omp_set_lock"),
    ] {
        let body = body.replace("LOOP", EACH);
        let text = format!("#pragma omp parallel\n{{\nint id = omp_get_thread_num();\n{body}\n}}");
        let report = &reports(&text, &["-fopenmp"])[0];
        let is_left = matches!(report.fate, Fate::Left);
        assert!(is_left && report.reason.contains(words), "{body}: {}", report.reason);
    }
}

#[test]
fn a_distributed_step_that_needs_one_device_says_so() {
    let text =
        format!("#pragma kernlift offload distribute(block : a)\n{EACH} g[at[i] % 9] += a[i];");
    let reason = &reports(&text, &[])[0].reason;
    assert!(
        reason.contains("on one device, as its iterations update the same elements"),
        "{reason}"
    );
}

#[test]
fn an_element_that_an_outer_counter_picks_is_shared() {
    let nest = format!(
        "#pragma acc parallel loop\n{EACH}\n#pragma acc loop\nfor (j = 0; j < n; j++) a[i] += b[j];"
    );
    let inner = &reports(&nest, &[])[1];
    assert!(matches!(inner.fate, Fate::Wrong(_)), "{}", inner.reason);
}
