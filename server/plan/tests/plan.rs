//! The plans for a few lines of C.

use insta::assert_snapshot;
use itertools::Itertools;
use kernlift_ir::{Program, StmtKind};
use kernlift_plan::{Amount, Direction, Offload, Pass, Plan, Programs, Work, offload, plan};
use kernlift_snippet::{body, c_body, first_loop, table};

/// Describes the plan of the first loop.
fn planned(describe: impl Fn(&Plan) -> String) -> impl Fn(&str) -> String {
    move |source| {
        let program = c_body(source);
        let planned = plan(&program, first_loop(&program));
        planned
            .map_or_else(|refusal| format!("refused: {}", refusal.reason), |plan| describe(&plan))
    }
}

fn threads(plan: &Plan) -> String {
    let levels = plan.levels.iter().map(|level| {
        let ragged = if level.is_ragged { ", ragged" } else { "" };
        format!("{} along {}{ragged}", plan.counter(level), ["x", "y", "z"][level.axis])
    });
    levels.format("; ").to_string()
}

fn buffers(plan: &Plan) -> String {
    let buffers = plan.buffers.iter().map(|(&object, buffer)| {
        let direction = match buffer.direction {
            Direction::In => "in",
            Direction::Update => "update",
            Direction::Overwrite { is_read: true, .. } => "in and out",
            Direction::Overwrite { .. } => "out",
            Direction::Scratch => "scratch",
        };
        let range = match (buffer.is_checked, buffer.is_dynamic) {
            (true, _) => ", checked",
            (_, true) => ", inspected",
            _ => "",
        };
        format!("{}: {direction}{range}", plan.trace[object].name)
    });
    let pass = plan.inspection.iter().map(|inspection| match inspection.pass {
        Pass::All => "inspects all".to_owned(),
        Pass::UntilCovered(_) => "inspects until covered".to_owned(),
        Pass::Sample => "inspects a sample".to_owned(),
    });
    buffers.chain(pass).join("; ")
}

fn precautions(plan: &Plan) -> String {
    let (rounds, polls) = (plan.steering.is_some(), plan.may_be_misled());
    format!("rounds as written: {rounds}; may be misled: {polls}")
}

fn schedule(plan: &Plan) -> String {
    let schedule = plan.schedule();
    let parts = [
        ("scalar replacement", !schedule.replaced.is_empty()),
        ("lanes", schedule.lanes.is_some()),
        ("tiles", schedule.tiles.is_some()),
        ("halos", schedule.halos.is_some()),
        ("runs", schedule.runs.as_ref().is_some_and(|runs| !runs.is_wide)),
        ("histogram", !schedule.histograms.is_empty()),
    ];
    format!("[{}]", parts.iter().filter(|(_, applies)| *applies).map(|(name, _)| name).join(", "))
}

fn cost(plan: &Plan) -> String {
    let Work { operations, counts } = plan.work();
    let copies =
        plan.costly_arrays().map_or("pays".to_owned(), |names| names.join(" ") + " cost more");
    format!("{operations} operations in {} open loops; {copies}", counts.len() + 1)
}

fn amount(program: &Program, shown: &Amount) -> String {
    match shown {
        Amount::Number(value) => value.to_string(),
        Amount::Variable(var) => program[*var].name.clone(),
        Amount::Operation(op, left, right) => {
            format!("({} {} {})", amount(program, left), op.symbol(), amount(program, right))
        }
    }
}

/// The kernels of the whole function, and its estimates.
fn steps(source: &str) -> String {
    let (program, programs) = (c_body(source), Programs::default());
    let StmtKind::Block(statements) = &body(&program).kind else { unreachable!() };
    let block = match offload(&programs, &program, statements.iter().collect(), false) {
        Ok(Offload::Block(block)) => block,
        Ok(Offload::Loop(plan)) => {
            return format!("one loop, skew {:?}: {}", plan.skew, threads(&plan));
        }
        Err(refusal) => return format!("refused: {}", refusal.reason),
    };
    let kernels = (block.steps.iter())
        .map(|step| step.stages.iter().map(|stage| threads(&stage.plan)).join(", then "));
    let estimates = block.estimates.iter().flatten().map(|estimate| {
        format!(
            "{} times {}",
            amount(&program, &estimate.repeats),
            amount(&program, &estimate.work)
        )
    });
    kernels.chain(estimates).join("\n")
}

#[test]
fn neighbouring_threads_touch_neighbouring_elements() {
    let cases = [
        "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) a[i * m + j] = 0;",
        "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) a[j * n + i] = 0;",
        "for (int i = 0; i < n; i++) for (int j = 0; j < i; j++) a[i * n + j] = 0;",
        "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) a[i] += b[j] * a[i];",
    ];
    assert_snapshot!(table(&cases, planned(threads)), @r"
    for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) a[i * m + j] = 0;
        i along y; j along x
    for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) a[j * n + i] = 0;
        i along x; j along y
    for (int i = 0; i < n; i++) for (int j = 0; j < i; j++) a[i * n + j] = 0;
        i along y; j along x, ragged
    for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) a[i] += b[j] * a[i];
        i along x
    ");
}

#[test]
fn only_what_is_needed_travels() {
    let cases = [
        "for (int i = 0; i < n; i++) a[i] = b[i], c[i] += 1;",
        "for (int i = 0; i < n; i++) a[2 * i] = 0;",
        "for (int i = 0; i < n; i++) a[i] = b[p[i]];",
        "for (int i = 0; i < n; i++) if (p[i]) a[i] = 0;",
        "for (int i = 0; i < n; i++) a[i] = b[(int)expf(c[i])];",
    ];
    assert_snapshot!(table(&cases, planned(buffers)), @r"
    for (int i = 0; i < n; i++) a[i] = b[i], c[i] += 1;
        b: in; a: out; c: in and out
    for (int i = 0; i < n; i++) a[2 * i] = 0;
        a: update
    for (int i = 0; i < n; i++) a[i] = b[p[i]];
        b: in, inspected; p: in; a: out; inspects all
    for (int i = 0; i < n; i++) if (p[i]) a[i] = 0;
        p: in; a: update, inspected; inspects until covered
    for (int i = 0; i < n; i++) a[i] = b[(int)expf(c[i])];
        b: in, checked; c: in; a: out; inspects all
    ");
}

#[test]
fn a_check_is_made_by_the_launcher_or_by_threads_or_is_no_rare_path() {
    let cases = [
        "for (int i = 0; i < n; i++) { if (i >= 1000) abort(); a[i] = 0; }",
        "for (int i = 0; i < n; i++) { if (b[i] < 0) abort(); a[i] = 0; }",
        "for (int i = 0; i < n; i++) a[i] = b[i] < 0 ? (abort(), 0) : b[i];",
        "int bad = 0; for (int i = 0; i < n; i++) if (b[i] < 0) { if (bad < 9) putchar(1); bad++; }",
        "int k = 0; for (int i = 0; i < n; i++) if (b[i] < 0) { if (k > 9) putchar(1); a[k++] = 0; }",
        "for (int i = 0; i < n; i++) { if (i % 100 == 0) putchar(1); a[i] = 0; }",
        "for (int i = 0; i < n; i++) { a[i] = 0; putchar(1); }",
    ];
    let describe = |plan: &Plan| format!("has a flag: {}", plan.trace.has_flag());
    assert_snapshot!(table(&cases, planned(describe)), @r"
    for (int i = 0; i < n; i++) { if (i >= 1000) abort(); a[i] = 0; }
        has a flag: false
    for (int i = 0; i < n; i++) { if (b[i] < 0) abort(); a[i] = 0; }
        has a flag: true
    for (int i = 0; i < n; i++) a[i] = b[i] < 0 ? (abort(), 0) : b[i];
        has a flag: true
    int bad = 0; for (int i = 0; i < n; i++) if (b[i] < 0) { if (bad < 9) putchar(1); bad++; }
        has a flag: true
    int k = 0; for (int i = 0; i < n; i++) if (b[i] < 0) { if (k > 9) putchar(1); a[k++] = 0; }
        refused: k is read at line 2 with the value that an earlier iteration left in it (line 2)
    for (int i = 0; i < n; i++) { if (i % 100 == 0) putchar(1); a[i] = 0; }
        refused: the loop calls putchar, which does input or output
    for (int i = 0; i < n; i++) { a[i] = 0; putchar(1); }
        refused: the loop calls putchar, which does input or output
    ");
}

#[test]
fn subscripts_that_may_stray_get_precautions() {
    let cases = [
        "for (int i = 0; i < n; i++) { int t[4] = {0}; p[i] = t[(int)(a[i] * b[i] + 1)]; }",
        "for (int i = 0; i < n; i++) { int t[4] = {0}; p[i] = t[(int)(a[i] * b[i] + 1) & 3]; }",
        "for (int i = 0; i < n; i++) { float t[4] = {0}; t[p[i]] = a[i] * b[i] + 1; c[i] = t[0]; }",
        "for (int i = 0; i < n; i++) if (expf(a[i]) > 2) p[i] = 0;",
        "for (int i = 0; i < n; i++) { int t[4] = {0}, *u = t; u[q[i]]++; if (expf(a[i]) > 2) p[i] = t[0]; }",
        "for (int i = 0; i < n; i++) { int t[4] = {0}, *u = t; u[(int)b[i]]++; if (expf(a[i]) > 2) p[i] = t[0]; }",
    ];
    assert_snapshot!(table(&cases, planned(precautions)), @r"
    for (int i = 0; i < n; i++) { int t[4] = {0}; p[i] = t[(int)(a[i] * b[i] + 1)]; }
        rounds as written: true; may be misled: false
    for (int i = 0; i < n; i++) { int t[4] = {0}; p[i] = t[(int)(a[i] * b[i] + 1) & 3]; }
        rounds as written: false; may be misled: false
    for (int i = 0; i < n; i++) { float t[4] = {0}; t[p[i]] = a[i] * b[i] + 1; c[i] = t[0]; }
        rounds as written: false; may be misled: false
    for (int i = 0; i < n; i++) if (expf(a[i]) > 2) p[i] = 0;
        rounds as written: false; may be misled: true
    for (int i = 0; i < n; i++) { int t[4] = {0}, *u = t; u[q[i]]++; if (expf(a[i]) > 2) p[i] = t[0]; }
        refused: the part of p that p[i] touches cannot be found before the loop, because only the kernel finds it, and until then it may overlap what decides u[q[i]]
    for (int i = 0; i < n; i++) { int t[4] = {0}, *u = t; u[(int)b[i]]++; if (expf(a[i]) > 2) p[i] = t[0]; }
        refused: the part of p that p[i] touches cannot be found before the loop, because only the kernel finds it, and until then it may overlap what decides u[(int)b[i]]
    ");
}

#[test]
fn a_schedule_follows_the_shape_of_a_nest() {
    let cases = [
        "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) for (int l = 0; l < k; l++) c[i * m + j] += a[i * k + l] * b[l * m + j];",
        "for (int j = 0; j < m; j++) for (int i = 0; i < n; i++) a[j] = a[j] * 2 + b[i * m + j];",
        "for (int i = 0; i < n; i++) q[p[i]]++;",
        "for (int i = 0; i < n; i++) a[i] = b[i];",
    ];
    assert_snapshot!(table(&cases, planned(schedule)), @r"
    for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) for (int l = 0; l < k; l++) c[i * m + j] += a[i * k + l] * b[l * m + j];
        [scalar replacement, tiles]
    for (int j = 0; j < m; j++) for (int i = 0; i < n; i++) a[j] = a[j] * 2 + b[i * m + j];
        [scalar replacement, lanes]
    for (int i = 0; i < n; i++) q[p[i]]++;
        [histogram]
    for (int i = 0; i < n; i++) a[i] = b[i];
        []
    ");
}

#[test]
fn a_stencil_gets_a_halo_where_it_reads_each_element_often() {
    let cases = [
        "for (int i = 1; i < n; i++) for (int j = 1; j < m; j++) a[i * m + j] = b[i * m + j] + b[(i - 1) * m + j];",
        "for (int i = 0; i < n; i++) { float s = 0; for (int l = 0; l < k; l++) s += b[(i + l) % n]; a[i] = s; }",
        "for (int i = k; i < n; i++) { float s = 0; for (int l = 1; l <= k; l++) s += b[i + l] - b[i - l]; a[i] = s; }",
        "for (int i = 0; i < n; i++) { float s = 0; for (int l = 0; l < 3; l++) s += b[i + l]; a[i] = s; }",
        "for (int i = 0; i < n; i++) { float s = 0; for (int l = 0; l < n; l++) s += b[i + l]; a[i] = s; }",
        "for (int i = 0; i < n; i++) { float s = 0; for (int l = 0; l < k; l++) s += b[i + l * m]; a[i] = s; }",
        "for (int i = 0; i < n; i++) { float s = 0; for (int l = 0; l < k; l++) s += b[p[i] + l]; a[i] = s; }",
    ];
    assert_snapshot!(table(&cases, planned(schedule)), @r"
    for (int i = 1; i < n; i++) for (int j = 1; j < m; j++) a[i * m + j] = b[i * m + j] + b[(i - 1) * m + j];
        [runs]
    for (int i = 0; i < n; i++) { float s = 0; for (int l = 0; l < k; l++) s += b[(i + l) % n]; a[i] = s; }
        [halos]
    for (int i = k; i < n; i++) { float s = 0; for (int l = 1; l <= k; l++) s += b[i + l] - b[i - l]; a[i] = s; }
        [halos]
    for (int i = 0; i < n; i++) { float s = 0; for (int l = 0; l < 3; l++) s += b[i + l]; a[i] = s; }
        []
    for (int i = 0; i < n; i++) { float s = 0; for (int l = 0; l < n; l++) s += b[i + l]; a[i] = s; }
        []
    for (int i = 0; i < n; i++) { float s = 0; for (int l = 0; l < k; l++) s += b[i + l * m]; a[i] = s; }
        [lanes]
    for (int i = 0; i < n; i++) { float s = 0; for (int l = 0; l < k; l++) s += b[p[i] + l]; a[i] = s; }
        [tiles]
    ");
}

#[test]
fn work_is_that_of_the_heaviest_nest() {
    let cases = [
        "for (int i = 0; i < n; i++) a[i] += 2 * b[i];",
        "for (int i = 0; i < n; i++) { float s = 0; for (int j = 0; j < m; j++) s += b[j] * c[i]; a[i] = s; }",
        "for (int i = 0; i < n; i++) { float s = 0; for (int j = 0; j < i; j++) s += b[j] * c[i]; a[i] = s; }",
        "for (int i = 0; i < n; i++) { float s = 0; for (int j = 0; j < 100; j++) s += b[j] * c[i]; a[i] = s; }",
        "for (int i = 0; i < n; i++) a[p[i]] = b[i];",
        "for (int i = 0; i < n; i++) { float s = b[i]; for (int j = 0; j < 3; j++) { s = s * s + 1; if (s > 9) break; } a[i] = s; }",
    ];
    assert_snapshot!(table(&cases, planned(cost)), @r"
    for (int i = 0; i < n; i++) a[i] += 2 * b[i];
        1 operations in 1 open loops; a b cost more
    for (int i = 0; i < n; i++) { float s = 0; for (int j = 0; j < m; j++) s += b[j] * c[i]; a[i] = s; }
        5 operations in 2 open loops; pays
    for (int i = 0; i < n; i++) { float s = 0; for (int j = 0; j < i; j++) s += b[j] * c[i]; a[i] = s; }
        3 operations in 2 open loops; pays
    for (int i = 0; i < n; i++) { float s = 0; for (int j = 0; j < 100; j++) s += b[j] * c[i]; a[i] = s; }
        500 operations in 1 open loops; pays
    for (int i = 0; i < n; i++) a[p[i]] = b[i];
        0 operations in 1 open loops; b a p cost more
    for (int i = 0; i < n; i++) { float s = b[i]; for (int j = 0; j < 3; j++) { s = s * s + 1; if (s > 9) break; } a[i] = s; }
        15 operations in 1 open loops; pays
    ");
}

#[test]
fn a_block_finds_its_steps() {
    let cases = [
        "for (int t = 0; t < k; t++) { for (int i = 0; i < n; i++) a[i] = b[n - i]; for (int i = 0; i < n; i++) b[i] = a[n - i]; }",
        "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) a[j] += b[i * m + j];",
        "for (int i = 0; i < n; i++) { c[i] = 0; for (int j = 0; j < m; j++) { c[i] += b[i * m + j]; a[j] = a[j] * 2 + b[i * m + j]; } }",
        "for (int i = 0; i < n; i++) a[i] = a[i] + a[k];",
        "for (int i = 1; i < n; i++) for (int j = 1; j < m; j++) p[i * m + j] = p[i * m + j - 1] + p[i * m + j - m];",
        "for (int i = 0; i < n; i++) a[i + 1] = a[i];",
    ];
    assert_snapshot!(table(&cases, steps), @r"
    for (int t = 0; t < k; t++) { for (int i = 0; i < n; i++) a[i] = b[n - i]; for (int i = 0; i < n; i++) b[i] = a[n - i]; }
        i along x
        i along x
        (k * 2) times n
    for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) a[j] += b[i * m + j];
        j along x
        1 times ((6 * n) * m)
    for (int i = 0; i < n; i++) { c[i] = 0; for (int j = 0; j < m; j++) { c[i] += b[i * m + j]; a[j] = a[j] * 2 + b[i * m + j]; } }
        i along x, then j along x
        1 times ((14 * m) * n)
    for (int i = 0; i < n; i++) a[i] = a[i] + a[k];
        i along x, then i along x, then i along x
        1 times n
    for (int i = 1; i < n; i++) for (int j = 1; j < m; j++) p[i * m + j] = p[i * m + j - 1] + p[i * m + j - m];
        one loop, skew Some(1): i along x; j along x
    for (int i = 0; i < n; i++) a[i + 1] = a[i];
        refused: a[i + 1] reads a[i], which the previous iteration wrote (line 2)
    ");
}
