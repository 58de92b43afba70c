//! Valid directives for the loop. Most promise nothing, as one thread runs all the iterations in order.

use super::Designer;
use crate::model::{Program, Stmt, Type, Value};

const SERIAL: [&str; 15] = [
    "omp for",
    "omp for schedule(dynamic) nowait",
    "omp parallel for num_threads(1)",
    "omp parallel for if(0)",
    "omp parallel for schedule(static, 5000)",
    "omp parallel num_threads(1)\n#pragma omp for",
    "omp parallel num_threads(2)\n#pragma omp single",
    "omp parallel num_threads(2)\n#pragma omp master",
    "omp teams distribute num_teams(1)",
    "omp simd safelen(1)",
    "omp critical",
    "acc kernels",
    "acc parallel loop seq",
    "acc parallel loop auto",
    "acc serial loop",
];

const PARALLEL: [&str; 5] = [
    "omp parallel for num_threads(2)",
    "omp parallel for num_threads(3) schedule(dynamic, 2)",
    "omp parallel for simd num_threads(2)",
    "acc parallel loop",
    "acc kernels loop independent",
];

/// Whether a statement has a jump, of the kind that `is_jump` tells, out of an iteration of the loop around it.
fn leaves(statement: &Stmt, is_jump: fn(&Stmt) -> bool) -> bool {
    let any = |body: &[Stmt]| body.iter().any(|inner| leaves(inner, is_jump));
    match statement {
        Stmt::If(_, yes, no) => any(yes) || any(no),
        Stmt::Switch(_, arms) => !is_jump(&Stmt::Break) && arms.iter().any(|arm| any(arm)),
        _ => is_jump(statement),
    }
}

impl Designer {
    /// Gives a second directive if the loop's whole body needs one.
    pub(super) fn directive(
        &mut self,
        program: &Program,
        is_disjoint: bool,
        is_reduction: bool,
    ) -> Option<&'static str> {
        let selected = &program.selected;
        let has = |is_jump| selected.body.iter().any(|statement| leaves(statement, is_jump));
        let counter = program.variable(selected.counter).initial;
        let is_canonical = selected.declares_counter
            && matches!(counter, Value::Number(Type::Int | Type::LongLong, _))
            && !has(|statement| matches!(statement, Stmt::Break));
        if !is_canonical || !self.chance(50) {
            return None;
        }
        // With host threads the globals are each thread's own, so no further thread may run the loop.
        let (directive, inner) = if self.case.has_threads {
            (self.pick(&SERIAL[..4]), None)
        } else if is_disjoint && self.has("a directive that promises independence", 50) {
            let clause = if is_reduction { " reduction(+ : checksum)" } else { "" };
            self.parts.directives = format!("#pragma {}{clause}\n", self.pick(&PARALLEL));
            return None;
        } else if !has(|statement| matches!(statement, Stmt::Continue)) && self.chance(10) {
            ("omp parallel for ordered num_threads(2)", Some("omp ordered"))
        } else {
            (self.pick(&SERIAL), None)
        };
        self.case.kinds.push("a directive that promises nothing");
        self.case.should_launch = false;
        self.parts.directives = format!("#pragma {directive}\n");
        inner
    }
}
