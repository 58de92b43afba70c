//! The values that a loop's iterations hand on, and the order in which their tables can be filled.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use kernlift_analysis::{Access, Fold, InputId, ObjectKind, Path, Trace};
use kernlift_ir::{
    Builtin, Construct, Expr, ExprKind, Ownership, Program, Stmt, StmtKind, Storage, VarId,
};

use super::affine::dependents;
use super::laws::{Law, direction};
use crate::block::draft::{Draft, named, with_parts};
use crate::block::shadow::Shadow;

pub struct Value {
    pub path: Path,
    /// As the user knows it.
    pub name: String,
    /// What the host reads for its first value.
    pub start: Expr,
    pub may_not_exist: bool,
    /// Its variable in the shadow.
    pub copy: VarId,
    /// What an iteration does to that.
    pub slice: Stmt,
    pub law: Law,
    /// Its value at the start of each run, and after the last.
    pub table: VarId,
    /// The pass that fills that. Each needs the tables of earlier ones.
    pub pass: usize,
    /// For a sum that moves one way: whether it falls, and whether that has to be checked.
    pub direction: Option<(bool, bool)>,
}

impl Value {
    pub fn is_float_sum(&self) -> bool {
        self.law.is_sum() && self.start.ty.float().is_some()
    }
}

/// Whether a compiler that obeys the directives may give a scalar the values that the serial loop does.
fn is_serial(trace: &Trace, input: InputId, law: Law) -> bool {
    let (program, span, root) = (trace.program, trace.selected.span, trace[input].path.root);
    let all = program.directives_around(span).chain(program.directives_within(span)).collect_vec();
    let mut clauses = all.iter().flat_map(|directive| directive.ownerships(root)).peekable();
    if clauses.peek().is_some() && !trace[input].path.is_indirect() {
        let operator = match law {
            Law::Fold { fold: Some(Fold::Operator(op)), resets: false } => op.symbol(),
            Law::Fold { fold: Some(fold), resets: false } => &fold.noun()[..3],
            _ => return false,
        };
        return clauses.all(|how| matches!(how, Ownership::Scan(written) if written == operator));
    }
    let is_exclusive = |access: &Access| trace.is_exclusive(access);
    let object = trace.object_of(&ObjectKind::Scalar(input));
    let mut accesses = object.into_iter().flat_map(|object| trace.accesses_of(object));
    let is_shared_out = program
        .directives_on(trace.selected)
        .any(|directive| directive.is(Construct::Loop) || directive.is(Construct::Vector));
    !program.symbols.thread_locals.contains(&root)
        && (!is_shared_out || accesses.all(|(_, access)| is_exclusive(access)))
}

/// Whether a slice computes with anything that differs between iterations or lies in memory.
pub fn reads_data(program: &Program, slice: &Stmt) -> bool {
    let mut found = false;
    slice.walk_exprs(&mut |node| {
        found |= match &node.kind {
            ExprKind::Index(..) | ExprKind::Call(..) => true,
            ExprKind::Deref(_) => node.ty.record().is_none(),
            ExprKind::Builtin(builtin, _) => !builtin.is_exact(),
            ExprKind::Var(var) => program[*var].ty.array().is_some(),
            _ => false,
        }
    });
    found
}

/// The math functions whose results jump.
const STEPWISE: [&str; 10] =
    ["atan2", "ceil", "copysign", "floor", "fmod", "logb", "remainder", "rint", "round", "trunc"];

/// Whether a floating-point value has a say in a test or an integer, which its last digit could then change.
fn steers(program: &Program, shadow: &Shadow, var: VarId) -> bool {
    shadow.body_with_unknown_as(var).is_none_or(|body| {
        let derived = dependents(&body, var);
        jumps_with(program, &body, &|it| it.var().is_some_and(|it| derived.contains(&it)))
    })
}

/// The same for any of the nodes that pass a test. In a helper that is given one, all floating-point values count.
fn jumps_with(program: &Program, body: &Stmt, is_source: &dyn Fn(&Expr) -> bool) -> bool {
    let (is_derived, mut found) = (|expr: &Expr| expr.any(&is_source), false);
    body.walk_exprs(&mut |node| {
        let tested = match &node.kind {
            ExprKind::Choice(test, ..) => vec![&**test],
            _ if node.ty.int().is_some() => node.operands(),
            ExprKind::Builtin(Builtin::Math(function, _), _)
                if STEPWISE.contains(&function.name) =>
            {
                node.operands()
            }
            ExprKind::Call(callee, _) if is_derived(node) => {
                let is_float = |it: &Expr| it.ty.float().is_some();
                let is_smooth =
                    program.body(*callee).is_some_and(|it| !jumps_with(program, it, &is_float));
                if is_smooth { Vec::new() } else { node.operands() }
            }
            _ => Vec::new(),
        };
        found |= tested.into_iter().any(is_derived);
    });
    body.walk(&mut |stmt| {
        let is_test = matches!(stmt.kind, StmtKind::If { .. } | StmtKind::Loop(_));
        found |= is_test && stmt.expressions().into_iter().any(is_derived);
    });
    found
}

/// `elements` are the variables that stand for elements of arrays, each with its name and its start.
pub fn values_of(
    draft: &mut Draft,
    trace: &Trace,
    carried: &[InputId],
    shadow: &Shadow,
    elements: &[(VarId, String, Expr)],
) -> Option<Vec<Value>> {
    let counters = named(&with_parts(&shadow.stmt, |code| code.body = draft.block(Vec::new())));
    let counters = &counters & &kernlift_analysis::syntax::changed_in(&shadow.stmt);
    let mut values = Vec::new();
    for &input in carried {
        let (path, copy) = (trace[input].path.clone(), *shadow.copies.get(&trace[input].path)?);
        let slice = shadow.slice(draft, &BTreeSet::from([copy]))?;
        // The other values are known by then, so that only this one's own statements count.
        let law =
            Law::of(&draft.program, &slice, copy).filter(|&law| is_serial(trace, input, law))?;
        let element = elements.iter().find(|(var, ..)| *var == path.root);
        let (name, start) = element.map_or_else(
            || (trace[input].name.clone(), draft.place(&path)),
            |(_, name, start)| (name.clone(), start.clone()),
        );
        let (ty, may_not_exist) = (&trace[input].ty, trace.may_not_exist(input));
        let is_own_pointer =
            path.steps.is_empty() && draft.program[path.root].storage != Storage::Static;
        let is_reached = !may_not_exist || path.pointers().len() == 1;
        (is_reached && (ty.is_arithmetic() || (is_own_pointer && law.is_sum()))).then_some(())?;
        let stem = draft.program[copy].name.replace("_ahead", "");
        let table = draft.add(&format!("{stem}_at"), law.held_as(ty).pointer_to());
        let is_wide = ty
            .int()
            .map_or(ty.pointee().is_some_and(|it| it.array().is_none()), |it| it.bits >= 32);
        let direction = direction(&draft.program, &slice, copy).filter(|_| is_wide);
        let value =
            Value { path, name, start, may_not_exist, copy, slice, law, table, pass: 0, direction };
        // Adding up steps that are all alike would only lose the loop's own rounding.
        let is_ramp =
            !reads_data(&draft.program, &value.slice) && named(&value.slice).is_disjoint(&counters);
        if value.is_float_sum() && (is_ramp || steers(&draft.program, shadow, copy)) {
            return None;
        }
        values.push(value);
    }
    let mut passes = BTreeMap::new();
    for pass in 0..values.len() {
        let is_due = |value: &&Value| {
            let needed = &named(&value.slice) & &shadow.carried;
            !passes.contains_key(&value.copy)
                && needed.iter().all(|var| *var == value.copy || passes.contains_key(var))
        };
        let due = values.iter().filter(is_due).map(|value| (value.copy, pass)).collect_vec();
        passes.extend(due);
    }
    values
        .into_iter()
        .map(|value| Some(Value { pass: *passes.get(&value.copy)?, ..value }))
        .collect()
}
