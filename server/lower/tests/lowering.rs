//! Lowers a few lines of C in process. The snapshots have the dump of each kernel's file.

use kernlift_emit::Dialect;
use kernlift_ir::{Footprint, StmtKind};
use kernlift_kir::Item;
use kernlift_lower::{Options, Request, lower};
use kernlift_plan::{Programs, offload};
use kernlift_runtime::Target;
use kernlift_snippet::{body, c_body, table};

fn lowered(statements: &str, target: Target) -> Vec<Item> {
    let (program, programs) = (c_body(statements), Programs::default());
    let StmtKind::Block(all) = &body(&program).kind else { panic!("a body is a block") };
    let first = all.iter().find(|stmt| stmt.as_loop().is_some()).unwrap();
    let mut plan = offload(&programs, &program, vec![first], false).unwrap();
    plan.complete();
    let request = Request {
        plan: &plan,
        footprint: &Footprint::default(),
        target,
        options: Options::default(),
        name: "f",
        runtime_folder: "runtime",
        has_manifest: false,
    };
    lower(&request).kernel_file("f_launch")
}

fn dump(statements: &str) -> String {
    kernlift_emit::file(&lowered(statements, Target::Cuda), &Dialect::KIR)
}

#[test]
fn kernels() {
    let cases = [
        "for (int i = 0; i < n; i++) { if (p[i]) continue; a[i] = sqrtf(b[i]); }",
        "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) a[i * m + j] = b[j * n + i];",
        "int s = 0; for (int i = 0; i < n; i++) s += p[i]; return s;",
        "for (int i = 0; i < n; i++) a[i] = b[p[i]];",
    ];
    insta::assert_snapshot!(table(&cases, dump));
}

/// The rows for the arrays, or else that there is no table.
fn rows(statements: &str) -> String {
    let text = kernlift_emit::file(&lowered(statements, Target::OpenCl), &Dialect::C);
    let table = text.split_once("parameters[] = {\n").and_then(|(_, rest)| rest.split_once("};"));
    let Some((rows, rest)) = table else { return "no table".to_owned() };
    let rows = rows.lines().map(str::trim).filter(|row| !row.is_empty() && !row.contains("SCALAR"));
    let call = if rest.contains("KERNLIFT_RUN") { "the whole call" } else { "after its checks" };
    Vec::from_iter(rows.chain([call])).join("\n")
}

#[test]
fn tables() {
    let cases = [
        "for (int i = 1; i < n; i++) a[i] = b[i - 1] + b[i + 1];",
        "for (int i = n - 1; i >= 0; i--) a[2 * i] = b[n - 1 - i];",
        "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) a[i * m + j] += b[j];",
        "for (int i = 0; i < n; i++) a[i] = b[i / 2];",
        "for (int i = 0; i < n; i++) a[i] = b[i + m / k];",
        "for (int i = 0; i < n; i++) if (k > 0) a[i] = b[i];",
        "for (int i = 0; i < n; i++) a[i] = b[p[i]];",
    ];
    insta::assert_snapshot!(table(&cases, rows));
}
