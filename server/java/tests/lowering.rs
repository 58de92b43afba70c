//! Where Java differs from C, the IR says so.

use insta::assert_snapshot;
use kernlift_ir::Dump;
use kernlift_snippet::{first_loop, java, table};

/// The body of a loop over `i`.
fn lowered(statement: &str) -> String {
    let program = java(&format!(
        "int count; static final int SIZE = 3 * 4; \
         void f(int n, long w, float x, int[] p, byte[] b, int[][] t) {{ \
         for (int i = 0; i < n; i++) {{ {statement} }} }}"
    ));
    Dump(&program).lines(&first_loop(&program).as_loop().unwrap().body)
}

#[test]
fn operators_have_their_java_meaning() {
    let cases =
        ["p[i] = n << i;", "w = w >>> i;", "p[i] = (int) x;", "b[i] += n;", "p[i] = n / i;"];
    assert_snapshot!(table(&cases, lowered), @r"
    p[i] = n << i;
        p[i] = (n << (i & 31));
    w = w >>> i;
        w = ((long long)(((unsigned long long)w) >> (i & 63)));
    p[i] = (int) x;
        p[i] = toInt(x);
    b[i] += n;
        b[i] +=<int> n;
    p[i] = n / i;
        p[i] = (n / i);
    ");
}

#[test]
fn operands_are_evaluated_from_left_to_right() {
    let cases = ["p[n] = n++;", "p[n++] = n;"];
    assert_snapshot!(table(&cases, lowered), @r"
    p[n] = n++;
        operand.1: int;
        (operand.1 = n , p[operand.1] = (n++));
    p[n++] = n;
        operand.1: int;
        (operand.1 = (n++) , p[operand.1] = n);
    ");
}

#[test]
fn arrays_and_fields_become_variables() {
    let cases =
        ["p[i] = p.length + t[i].length;", "p[i] = this.count + SIZE;", "for (int v : p) n += v;"];
    assert_snapshot!(table(&cases, lowered), @r"
    p[i] = p.length + t[i].length;
        p[i] = (p.length + t.lengths[i]);
    p[i] = this.count + SIZE;
        p[i] = (count + SIZE:12);
    for (int v : p) n += v;
        For(v.index: int = 0;|(v.index < p.length)|(v.index++))
            v: int = p[v.index];
            n +=<int> v;
    ");
}

#[test]
fn what_has_no_meaning_on_a_device_is_marked() {
    let cases = ["System.out.println(n);", "synchronized (this) { p[i] = 1; }"];
    assert_snapshot!(table(&cases, lowered), @r"
    System.out.println(n);
        ?<n>;
    synchronized (this) { p[i] = 1; }
        ?<p p.length i>
        p[i] = 1;
    ");
}
