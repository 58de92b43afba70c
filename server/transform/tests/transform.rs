//! Each transformation on a few lines of C.

use insta::assert_snapshot;
use itertools::Itertools;
use kernlift_ir::{Dump, FuncId, Program, Stmt};
use kernlift_snippet::{body, c, c_body, first_loop, table};
use kernlift_transform::{
    Splitter, assignments, distribute, fission, fuse, inline, interchanges_at, sink,
};

/// What a transformation makes of the first loop. Each result is put in that loop's place.
fn shown(transform: impl Fn(&Program, &Stmt) -> Vec<Stmt>) -> impl Fn(&str) -> String {
    move |source| {
        let program = c_body(source);
        let old = first_loop(&program);
        let results = transform(&program, old).into_iter().map(|new| {
            let mut copy = program.clone();
            let id = copy.replace(copy.entry, old.id, new);
            let (mut statements, mut expressions) = (Vec::new(), Vec::new());
            body(&copy).walk(&mut |stmt| statements.push(stmt.id));
            body(&copy).walk_exprs(&mut |expr| expressions.push(expr.id));
            assert!(statements.iter().all_unique() && expressions.iter().all_unique());
            Dump(&copy).lines(body(&copy).find(id).unwrap())
        });
        results.reduce(|all, next| all + "--\n" + &next).unwrap_or("stays".to_owned())
    }
}

fn inside_out(program: &Program, nest: &Stmt) -> Vec<Stmt> {
    interchanges_at(program, nest, 0).map(|found| found.nest).collect()
}

fn within(program: &Program, nest: &Stmt) -> Vec<Stmt> {
    interchanges_at(program, nest, 1).map(|found| found.nest).collect()
}

fn one_nest_each(program: &Program, nest: &Stmt) -> Vec<Stmt> {
    let all = assignments(program, nest).unwrap_or_default();
    all.iter().filter_map(|assignment| distribute(nest, &[assignment.id].into())).collect()
}

fn at_each_pivot(program: &Program, nest: &Stmt) -> Vec<Stmt> {
    let Some(splitter) = Splitter::of(program, nest) else { return Vec::new() };
    splitter.pivots().into_iter().flat_map(|pivot| splitter.split_at(pivot)).collect()
}

fn sunk(program: &Program, nest: &Stmt) -> Vec<Stmt> {
    Vec::from_iter(sink(program, nest).map(|found| found.nest))
}

#[test]
fn an_inner_loop_moves_to_the_top() {
    let cases = [
        "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) a[j] = b[i];",
        "for (int i = 0; i < n; i++) { for (int j = 0; j < m; j++) a[j] = b[i]; for (int j = 0; j < m; j++) c[j] = a[j]; }",
    ];
    assert_snapshot!(table(&cases, shown(inside_out)), @r"
    for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) a[j] = b[i];
        For(j: int = 0;|(j < m)|(j++))
            For(i: int = 0;|(i < n)|(i++))
                a[j] = b[i];
    for (int i = 0; i < n; i++) { for (int j = 0; j < m; j++) a[j] = b[i]; for (int j = 0; j < m; j++) c[j] = a[j]; }
        For(j: int = 0;|(j < m)|(j++))
            For(i: int = 0;|(i < n)|(i++))
                a[j] = b[i];
                c[j] = a[j];
    ");
}

#[test]
fn a_loop_stays_below_what_it_depends_on() {
    let cases = [
        "for (int i = 0; i < n; i++) for (int j = 0; j < i; j++) a[j] = b[i];",
        "for (int i = 0; i < n; i++) for (int j = 0; j < p[0]; j++) a[j] = b[i];",
        "for (int i = 0; i < n; i++) { for (int j = 0; j < m; j++) a[j] = b[i]; c[i] = a[0]; }",
        "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) { if (p[j]) break; a[j] = b[i]; }",
        "for (int i = 0; i < n; i++) { for (int j = 0; j < m; j++) a[j] = b[i]; for (int j = 1; j < m; j++) c[j] = b[i]; }",
    ];
    assert_snapshot!(table(&cases, shown(inside_out)), @r"
    for (int i = 0; i < n; i++) for (int j = 0; j < i; j++) a[j] = b[i];
        stays
    for (int i = 0; i < n; i++) for (int j = 0; j < p[0]; j++) a[j] = b[i];
        stays
    for (int i = 0; i < n; i++) { for (int j = 0; j < m; j++) a[j] = b[i]; c[i] = a[0]; }
        stays
    for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) { if (p[j]) break; a[j] = b[i]; }
        stays
    for (int i = 0; i < n; i++) { for (int j = 0; j < m; j++) a[j] = b[i]; for (int j = 1; j < m; j++) c[j] = b[i]; }
        stays
    ");
}

#[test]
fn loops_are_fused_below_one_that_stays() {
    let cases = [
        "for (int i = 0; i < n; i++) { for (int j = 0; j < m; j++) a[j] = b[i]; for (int l = 0; l < k; l++) for (int j = 0; j < m; j++) c[j] = b[l]; }",
        "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) a[j] = b[i];",
    ];
    assert_snapshot!(table(&cases, shown(within)), @r"
    for (int i = 0; i < n; i++) { for (int j = 0; j < m; j++) a[j] = b[i]; for (int l = 0; l < k; l++) for (int j = 0; j < m; j++) c[j] = b[l]; }
        For(i: int = 0;|(i < n)|(i++))
            For(j: int = 0;|(j < m)|(j++))
                a[j] = b[i];
                For(l: int = 0;|(l < k)|(l++))
                    c[j] = b[l];
    for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) a[j] = b[i];
        stays
    ");
}

#[test]
fn only_assignments_to_scalars_are_repeated() {
    let cases = [
        "for (int i = 0; i < n; i++) { float f = b[i]; for (int j = 0; j < m; j++) a[j] = f; }",
        "for (int i = 0; i < n; i++) { float t[4]; for (int j = 0; j < m; j++) t[j] = b[i]; }",
        "for (int i = 0; i < n; i++) { float f = 0, *g = &f; for (int j = 0; j < m; j++) *g += a[j]; }",
    ];
    assert_snapshot!(table(&cases, shown(inside_out)), @r"
    for (int i = 0; i < n; i++) { float f = b[i]; for (int j = 0; j < m; j++) a[j] = f; }
        For(j: int = 0;|(j < m)|(j++))
            For(i: int = 0;|(i < n)|(i++))
                f: float = b[i];
                a[j] = f;
    for (int i = 0; i < n; i++) { float t[4]; for (int j = 0; j < m; j++) t[j] = b[i]; }
        stays
    for (int i = 0; i < n; i++) { float f = 0, *g = &f; for (int j = 0; j < m; j++) *g += a[j]; }
        stays
    ");
}

#[test]
fn fission_gives_each_part_the_variables_that_it_needs() {
    let cases = [
        "for (int i = 0; i < n; i++) { int l = i + 1, r = l * m; for (int j = 0; j < m; j++) a[r + j] = 0; c[l] = b[i]; }",
        "for (int i = 0; i < n; i++) { float f = a[i]; for (int j = 0; j < m; j++) a[j] = 0; c[i] = f; }",
    ];
    let parts = |program: &Program, nest: &Stmt| fission(program, nest, 0).unwrap_or_default();
    assert_snapshot!(table(&cases, shown(parts)), @r"
    for (int i = 0; i < n; i++) { int l = i + 1, r = l * m; for (int j = 0; j < m; j++) a[r + j] = 0; c[l] = b[i]; }
        For(i: int = 0;|(i < n)|(i++))
            l: int = (i + 1); r: int = (l * m);
            For(j: int = 0;|(j < m)|(j++))
                a[(r + j)] = float(0);
        --
        For(i: int = 0;|(i < n)|(i++))
            l: int = (i + 1);
            c[l] = b[i];
    for (int i = 0; i < n; i++) { float f = a[i]; for (int j = 0; j < m; j++) a[j] = 0; c[i] = f; }
        stays
    ");
}

#[test]
fn a_nest_is_distributed_over_its_assignments() {
    let cases = [
        "for (int i = 0; i < n; i++) { c[i] = b[i]; for (int j = 0; j < m; j++) a[j] = c[i]; }",
        "for (int i = 0; i < n; i++) { if (p[i]) c[i] = b[i]; a[i] = c[i]; }",
    ];
    assert_snapshot!(table(&cases, shown(one_nest_each)), @r"
    for (int i = 0; i < n; i++) { c[i] = b[i]; for (int j = 0; j < m; j++) a[j] = c[i]; }
        For(i: int = 0;|(i < n)|(i++))
            c[i] = b[i];
        --
        For(i: int = 0;|(i < n)|(i++))
            For(j: int = 0;|(j < m)|(j++))
                a[j] = c[i];
    for (int i = 0; i < n; i++) { if (p[i]) c[i] = b[i]; a[i] = c[i]; }
        stays
    ");
}

#[test]
fn a_loop_is_split_at_a_pivot() {
    let cases = [
        "for (int i = 0; i < n; i++) a[i] = a[k];",
        "for (int i = 0; i < n; i += 2) a[i] = a[k];",
        "for (int i = 0; i < n; i++) a[i] = a[k++];",
    ];
    assert_snapshot!(table(&cases, shown(at_each_pivot)), @r"
    for (int i = 0; i < n; i++) a[i] = a[k];
        For(i: int = 0;|(i < n)|(i++))
            if (i < k)
                a[i] = a[k];
        --
        For(i: int = 0;|(i < n)|(i++))
            if (i == k)
                a[i] = a[k];
        --
        For(i: int = 0;|(i < n)|(i++))
            if (i > k)
                a[i] = a[k];
    for (int i = 0; i < n; i += 2) a[i] = a[k];
        stays
    for (int i = 0; i < n; i++) a[i] = a[k++];
        stays
    ");
}

#[test]
fn a_border_sinks_into_its_row() {
    let cases = [
        "for (int i = 0; i < n; i++) { int at = i * m; p[at] = i; for (int j = 1; j < m; j++) p[at + j] = p[at + j - 1]; }",
        "for (int i = 0; i < n; i++) { int j = 3; p[j] = i; for (int j = 0; j < m; j++) q[j] = p[j]; }",
    ];
    assert_snapshot!(table(&cases, shown(sunk)), @r"
    for (int i = 0; i < n; i++) { int at = i * m; p[at] = i; for (int j = 1; j < m; j++) p[at + j] = p[at + j - 1]; }
        For(i: int = 0;|(i < n)|(i++))
            at: int = (i * m);
            For(j: int = 1;|(j < m)|(j++))
                if (j == 1)
                    p[at] = i;
                p[(at + j)] = p[((at + j) - 1)];
    for (int i = 0; i < n; i++) { int j = 3; p[j] = i; for (int j = 0; j < m; j++) q[j] = p[j]; }
        stays
    ");
}

#[test]
fn the_loops_of_one_macro_are_told_apart() {
    let source = "\n#define TWICE(s) for (int j = 0; j < m; j++) s; for (int j = 0; j < m; j++) s\n\
                  for (int i = 0; i < n; i++) { TWICE(a[j] += b[i]); }";
    let program = c_body(source);
    let found = interchanges_at(&program, first_loop(&program), 0).next().unwrap();
    assert_eq!(found.fused.iter().unique().count(), 2);
}

/// The first loop of `f` with all the `helpers` inlined, if its body is `source`.
fn inlined(helpers: &str) -> impl Fn(&str) -> String {
    move |source| {
        let code = format!(
            "{helpers} void f(int n, float *a, int s) {{ for (int i = 0; i < n; i++) {{ {source} }} }}"
        );
        let mut program = c(&code);
        let (old, all) = (
            first_loop(&program).clone(),
            (0..program.functions.len() as u32).map(FuncId).collect(),
        );
        let Some(new) = inline(&mut program, &old, &all) else { return "stays".to_owned() };
        let id = program.replace(program.entry, old.id, new);
        Dump(&program).lines(body(&program).find(id).unwrap())
    }
}

#[test]
fn a_helper_is_inlined_where_that_means_the_same() {
    let helpers = "float half(float x) { return x / 2; }
        float at(const float *p, int s) { if (s < 0) return 0; s++; return p[s]; }
        void add(float *to, float x) { *to += x; *to += x; }
        int next(int *p) { return ++*p; }
        int find(float *p) { for (int k = 0;; k++) if (p[k]) return k; }";
    let cases = [
        "a[i] = s ? half(i) : 0;",
        "a[i] = s + at(a + n, i);",
        "float t = 1; add(&t, t);",
        "a[i] = s ? at(a, i) : 0;",
        "a[i] = at(a, s++);",
        "a[i] = s + next(&s);",
        "a[i] = find(a);",
    ];
    assert_snapshot!(table(&cases, inlined(helpers)), @r"
    a[i] = s ? half(i) : 0;
        For(i: int = 0;|(i < n)|(i++))
            a[i] = (s ? (((float)i) / float(2)) : float(0));
    a[i] = s + at(a + n, i);
        For(i: int = 0;|(i < n)|(i++))
            s_2: int = i;
            at_value: float;
            if (s_2 < 0)
                at_value = float(0);
            else
                (s_2++);
                at_value = (a + n)[s_2];
            a[i] = (float(s) + at_value);
    float t = 1; add(&t, t);
        For(i: int = 0;|(i < n)|(i++))
            t: float = float(1);
            x: float = t;
            t +=<float> x;
            t +=<float> x;
    a[i] = s ? at(a, i) : 0;
        stays
    a[i] = at(a, s++);
        stays
    a[i] = s + next(&s);
        stays
    a[i] = find(a);
        stays
    ");
}

/// The first two statements as one nest.
fn fused(source: &str) -> String {
    let program = c_body(source);
    let [first, second, ..] = body(&program).children()[..] else { unreachable!() };
    fuse(&program, first, second, 1).map_or("stay".to_owned(), |nest| Dump(&program).lines(&nest))
}

#[test]
fn neighbours_that_count_alike_are_fused() {
    let cases = [
        "for (int i = 0; i < n; i++) a[i] = b[i]; for (int i = 0; i < n; i++) c[i] = a[i];",
        "for (int i = 0; i < n; i++) a[i] = b[i]; for (int i = 1; i < n; i++) c[i] = a[i];",
        "for (int i = 0; i < n; i++) { if (p[i]) continue; a[i] = 0; } for (int i = 0; i < n; i++) c[i] = 0;",
        "for (int i = k; i < n; i++) k = p[i]; for (int i = k; i < n; i++) c[i] = 0;",
    ];
    assert_snapshot!(table(&cases, fused), @r"
    for (int i = 0; i < n; i++) a[i] = b[i]; for (int i = 0; i < n; i++) c[i] = a[i];
        For(i: int = 0;|(i < n)|(i++))
            a[i] = b[i];
            c[i] = a[i];
    for (int i = 0; i < n; i++) a[i] = b[i]; for (int i = 1; i < n; i++) c[i] = a[i];
        stay
    for (int i = 0; i < n; i++) { if (p[i]) continue; a[i] = 0; } for (int i = 0; i < n; i++) c[i] = 0;
        stay
    for (int i = k; i < n; i++) k = p[i]; for (int i = k; i < n; i++) c[i] = 0;
        stay
    ");
}
