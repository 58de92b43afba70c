//! Where Java differs from C, the IR says so.

use insta::assert_snapshot;
use kernlift_ir::{Dump, ExprKind};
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

/// The first reason for which the body of a loop over `i` cannot move.
fn objection(statement: &str) -> String {
    let program = java(&format!(
        "record Pair(int a, int b) {{}} class Inner {{}} \
         static class Dot {{ int x; Dot next; String name; int[] row; Pair pair; int size() {{ return x; }} }} \
         static final class Cell {{ int x; Cell self() {{ return this; }} Cell() {{}} \
         Cell(Cell[] all) {{ all[0] = this; x = 1; }} }} \
         static class Big extends Dot {{}} \
         static Cell leak() {{ Cell cell = new Cell(); cell.self().x = 1; return cell.self(); }} \
         void f(int n, int[] p, Dot[] dots, Big[] bigs, Cell[] cells, Pair best) {{ \
         for (int i = 0; i < n; i++) {{ {statement} }} }}"
    ));
    let mut reasons = Vec::new();
    for definition in program.functions.iter().flat_map(|function| &function.definition) {
        definition.body.walk_exprs(&mut |node| {
            if let ExprKind::Unsupported(found) = &node.kind {
                reasons.push(found.reason.clone());
            }
        });
    }
    reasons.into_iter().next().unwrap_or_default()
}

#[test]
fn objects_and_arrays_that_a_kernel_would_get_wrong_are_refused() {
    let cases = [
        "best = new Pair(i, i);",
        "p[i] = dots[i].next.x;",
        "p[i] = dots[i].name == null ? 0 : 1;",
        "dots[i].row = p;",
        "Dot dot = bigs[i];",
        "Inner inner = new Inner();",
        "cells[i].x++; cells[i] = new Cell();",
        "Cell cell = new Cell(); cells[i] = cell; cell.x = 1;",
        "Cell cell = new Cell(); for (int k = 0; k < n; k++) { cell.x = k; cells[k] = cell; }",
        "p[i] = new Cell(cells).x;",
        "Cell cell = null; cells[i].x++;",
        "p[i] = leak().x;",
        "Cell cell = new Cell(); Cell old = cell; cell = new Cell(); cell.x = old.x + 1;",
        "int[] row = new int[2]; for (int k = 0; k < 2; k++) { int[] next = new int[2]; row = next; }",
        "int[] row = new int[2]; row = p;",
        "int[] row = new int[2]; p = row;",
        "int[][] rows = new int[2][];",
        "java.util.Arrays.sort(p);",
        "p[i] = java.util.stream.IntStream.range(0, i).map(k -> k * 3).filter(x -> x-- > 9).sum();",
        "int k = i; p[i] = java.util.stream.IntStream.range(k++, 9).sum() + k;",
    ];
    assert_snapshot!(table(&cases, objection), @r"
    best = new Pair(i, i);
        best is set to another object, which a kernel cannot hand back; keep its numbers in variables
    p[i] = dots[i].next.x;
        dots[i].next leads from one Dot to another; keep them in an array, and link them by index
    p[i] = dots[i].name == null ? 0 : 1;
        dots[i].name is neither a number, an array of one dimension, nor an object of the project
    dots[i].row = p;
        dots[i].row = p gives an object another array, and a kernel can only change the numbers in one
    Dot dot = bigs[i];
        bigs[i] is a Big that is kept as a Dot, and a kernel has only objects whose class it knows
    Inner inner = new Inner();
        new Inner() makes an object of an inner class; make that class static
    cells[i].x++; cells[i] = new Cell();
        new Cell() is stored, and a kernel can only store a Cell if the code changes no object of that class
    Cell cell = new Cell(); cells[i] = cell; cell.x = 1;
        cell is stored, and a kernel can only store a Cell if the code changes no object of that class
    Cell cell = new Cell(); for (int k = 0; k < n; k++) { cell.x = k; cells[k] = cell; }
        cell is stored, and a kernel can only store a Cell if the code changes no object of that class
    p[i] = new Cell(cells).x;
        this is stored, and a kernel can only store a Cell if the code changes no object of that class
    Cell cell = null; cells[i].x++;
        null stands for no Cell, and the code changes objects of that class; keep an index instead
    p[i] = leak().x;
        cell.self() is kept in the result of leak, which may outlast what the code has allocated for it
    Cell cell = new Cell(); Cell old = cell; cell = new Cell(); cell.x = old.x + 1;
        cell is kept in old, which may outlast what the code has allocated for it
    int[] row = new int[2]; for (int k = 0; k < 2; k++) { int[] next = new int[2]; row = next; }
        next is kept in row, which may outlast what the code has allocated for it
    int[] row = new int[2]; row = p;
        row stands for an array that the iteration allocates, and for p; use two variables
    int[] row = new int[2]; p = row;
        row is allocated in the iteration, and is kept where other arrays are
    int[][] rows = new int[2][];
        new int[2][] has rows of several lengths, or none; give each dimension a length
    java.util.Arrays.sort(p);
        the code calls java.util.Arrays.sort, which a kernel has only for an array that the iteration allocates
    p[i] = java.util.stream.IntStream.range(0, i).map(k -> k * 3).filter(x -> x-- > 9).sum();
        the lambda changes its parameter x; copy it to a variable
    int k = i; p[i] = java.util.stream.IntStream.range(k++, 9).sum() + k;
        k++ stands in a stream's source; do that before the stream
    ");
}

#[test]
fn only_a_subscript_that_may_be_bad_is_tested() {
    let cases = [
        "for (int k = 0; k < 3; k++) row[k + 1] = row[k & 3];",
        "for (int k = 3; k >= 0; k--) row[k] = row[k - 1];",
        "for (int k = 0; k <= row.length; k++) row[k] = 1;",
        "for (int k = 0; k < 4; k++) row[k] = row[k++];",
    ];
    let count = |statement: &str| {
        let code = lowered(&format!("int[] row = new int[4]; {statement}"));
        code.matches("checkedIndex").count()
    };
    assert_eq!(cases.map(count), [0, 1, 1, 2]);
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
