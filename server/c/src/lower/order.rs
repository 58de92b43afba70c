//! Expressions whose value depends on an order of evaluation that C leaves to the compiler.
//!
//! The host's compiler and the device's may choose differently, so these become `Unsupported`.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use kernlift_ir::{
    BinaryOp, Code, Definition, Expr, ExprId, ExprKind, FuncId, Program, Span, StmtKind, Storage,
    Unsupported, VarId, edit_exprs,
};

use super::effects::{Access, Class, Object, Place, Places, Pointers};

type Accesses = BTreeSet<Access>;

/// Two operands that C does not order, each with one of its accesses.
type Hazard = [(Access, Span); 2];

/// What a call does, in terms of the function's parameters and of static variables.
#[derive(Default)]
struct Summary {
    parameters: Vec<VarId>,
    accesses: Accesses,
    results: Places,
    /// Those that conflict if the caller makes two objects one.
    hazards: BTreeSet<Hazard>,
}

struct Checker<'a> {
    program: &'a Program,
    summaries: &'a HashMap<FuncId, Summary>,
    pointers: Pointers<'a>,
    targets: &'a HashSet<VarId>,
    parameters: &'a [VarId],
    is_entry: bool,
    hazards: BTreeSet<Hazard>,
    conflicts: HashMap<ExprId, Hazard>,
}

/// The comma after a store to one of the `targets` orders nothing.
pub fn reject_conflicts(program: &mut Program, targets: &HashSet<VarId>) {
    let (mut summaries, mut conflicts) = (HashMap::new(), HashMap::new());
    for function in callees_first(program) {
        if let Ok(definition) = &program[function].definition {
            let summary =
                summarise(program, function, definition, targets, &summaries, &mut conflicts);
            summaries.insert(function, summary);
        }
    }
    let reasons: HashMap<ExprId, String> =
        conflicts.into_iter().map(|(id, hazard)| (id, reason(program, hazard))).collect();
    let definitions = program.functions.iter_mut().flat_map(|function| &mut function.definition);
    for definition in definitions.filter(|_| !reasons.is_empty()) {
        edit_exprs(&mut definition.body, &mut |expr| {
            let Some(reason) = reasons.get(&expr.id).cloned() else { return };
            let mut mentions = Vec::new();
            expr.walk(&mut |node| match &node.kind {
                ExprKind::Unsupported(inner) => mentions.extend(&inner.mentions),
                _ => mentions.extend(node.var()),
            });
            let mentions = mentions.into_iter().unique().collect();
            expr.kind = ExprKind::Unsupported(Box::new(Unsupported {
                code: Code::Construct,
                reason,
                mentions,
            }));
        });
    }
}

fn reason(program: &Program, [(access, first), (_, second)]: Hazard) -> String {
    let object = match access.place.object {
        Object::Variable(var) => program[var].name.clone(),
        Object::Behind(var) => format!("what {} points to", program[var].name),
    };
    format!(
        "{} and {} both use {object}, which changes, and C does not say which comes first: give each a statement of its own",
        program.excerpt(first),
        program.excerpt(second)
    )
}

/// The function whose code tells what a call of `callee` touches.
fn as_on_device(program: &Program, callee: FuncId) -> FuncId {
    program.symbols.device_forms.get(&callee).map_or(callee, |form| form.function)
}

fn callees_first(program: &Program) -> Vec<FuncId> {
    let (mut order, mut seen) = (Vec::new(), BTreeSet::new());
    let mut waiting = vec![(program.entry, false)];
    while let Some((function, is_ready)) = waiting.pop() {
        if is_ready {
            order.push(function);
        } else if let (Ok(definition), true) =
            (&program[function].definition, seen.insert(function))
        {
            waiting.push((function, true));
            definition.body.walk_exprs(&mut |expr| {
                if let ExprKind::Call(callee, _) = expr.kind {
                    waiting.push((as_on_device(program, callee), false));
                }
            });
        }
    }
    order
}

fn summarise(
    program: &Program,
    function: FuncId,
    definition: &Definition,
    targets: &HashSet<VarId>,
    summaries: &HashMap<FuncId, Summary>,
    conflicts: &mut HashMap<ExprId, Hazard>,
) -> Summary {
    let results =
        |callee| summaries.get(&callee).map(|found| (&found.parameters[..], &found.results));
    let mut checker = Checker {
        program,
        summaries,
        targets,
        pointers: Pointers::of(definition, &results),
        parameters: &definition.parameters,
        is_entry: function == program.entry,
        hazards: BTreeSet::new(),
        conflicts: HashMap::new(),
    };
    let mut summary = Summary { parameters: definition.parameters.clone(), ..Summary::default() };
    definition.body.walk(&mut |stmt| {
        let groups = match &stmt.kind {
            StmtKind::Declare(declarations) => {
                let initializers = declarations.iter().flat_map(|found| &found.initializer);
                initializers.map(|initializer| initializer.values()).collect_vec()
            }
            _ => stmt.expressions().into_iter().map(|expr| vec![expr]).collect(),
        };
        for group in groups {
            let operands = group.iter().map(|expr| (checker.value(expr), expr.span)).collect();
            summary.accesses.extend(
                group.last().map(|last| checker.unordered(last, operands)).unwrap_or_default(),
            );
        }
        if let StmtKind::Return(Some(value)) = &stmt.kind {
            summary.results.extend(checker.pointers.targets(value));
        }
    });
    summary.accesses.retain(|access| checker.outlives(access.place));
    summary.results.retain(|&place| checker.outlives(place));
    conflicts.extend(checker.conflicts);
    Summary { hazards: checker.hazards, ..summary }
}

/// Whether two expressions are written alike.
pub fn is_same(a: &Expr, b: &Expr) -> bool {
    let is_same_node = match (&a.kind, &b.kind) {
        (ExprKind::Int { value: a, .. }, ExprKind::Int { value: b, .. }) => a == b,
        (ExprKind::Float { value: a, .. }, ExprKind::Float { value: b, .. }) => a == b,
        (ExprKind::Var(a), ExprKind::Var(b)) => a == b,
        (ExprKind::Call(a, _), ExprKind::Call(b, _)) => a == b,
        (ExprKind::Member(_, a), ExprKind::Member(_, b)) => a == b,
        (ExprKind::Binary(a, ..), ExprKind::Binary(b, ..)) => a == b,
        (ExprKind::Index(..), ExprKind::Index(..))
        | (ExprKind::Deref(_), ExprKind::Deref(_))
        | (ExprKind::AddressOf(_), ExprKind::AddressOf(_))
        | (ExprKind::Decay(_), ExprKind::Decay(_))
        | (ExprKind::Convert { .. }, ExprKind::Convert { .. }) => a.ty.same_as(&b.ty),
        _ => false,
    };
    let (left, right) = (a.operands(), b.operands());
    is_same_node
        && left.len() == right.len()
        && left.into_iter().zip(right).all(|(a, b)| is_same(a, b))
}

/// Whether `left op right` repeats one call, as `next(&s) + next(&s)` does, to the same effect in any order.
fn is_symmetric(op: BinaryOp, left: &Expr, right: &Expr) -> bool {
    use BinaryOp::*;
    let mut calls = 0;
    right.walk(&mut |node| calls += usize::from(matches!(node.kind, ExprKind::Call(..))));
    let continues = match &left.kind {
        ExprKind::Binary(inner, _, last) => {
            *inner == op
                && left.ty.int().is_some()
                && is_same(last, right)
                && left.operands().first().is_some_and(|first| is_symmetric(op, first, right))
        }
        _ => false,
    };
    matches!(op, Add | Multiply | BitAnd | BitOr | BitXor)
        && calls == 1
        && (continues || is_same(left, right))
}

impl Checker<'_> {
    /// Whether a caller can reach the place too.
    fn outlives(&self, place: Place) -> bool {
        match place.object {
            Object::Behind(var) if self.parameters.contains(&var) => true,
            Object::Variable(var) | Object::Behind(var) => {
                self.program[var].storage == Storage::Static
            }
        }
    }

    fn weigh(&mut self, whole: &Expr, hazard: Hazard) {
        let [(a, _), (b, _)] = hazard;
        let is_given = |place: Place| matches!(place.object, Object::Behind(var) if self.parameters.contains(&var));
        if !a.may_conflict(&b) {
            return;
        }
        if a.place.object == b.place.object {
            self.conflicts.entry(whole.id).or_insert(hazard);
        } else if !self.is_entry
            && [a.place, b.place].into_iter().all(|place| self.outlives(place))
            && [a.place, b.place].into_iter().any(is_given)
        {
            // In the entry function, the launcher makes sure that such objects do not overlap.
            self.hazards.insert(hazard);
        }
    }

    /// All the accesses of the operands of `whole`, which may be evaluated in any order.
    fn unordered(&mut self, whole: &Expr, operands: Vec<(Accesses, Span)>) -> Accesses {
        let writes = operands.iter().enumerate().flat_map(|(at, (accesses, span))| {
            accesses.iter().filter(|access| access.is_write).map(move |&write| (at, (write, *span)))
        });
        for (writer, write) in writes {
            for (at, (accesses, span)) in
                operands.iter().enumerate().filter(|(at, _)| *at != writer)
            {
                for &access in accesses {
                    let other = (access, *span);
                    self.weigh(whole, if writer < at { [write, other] } else { [other, write] });
                }
            }
        }
        merged(operands.into_iter().map(|(accesses, _)| accesses))
    }

    fn touches(&self, place: &Expr, is_write: bool) -> Accesses {
        let class = Class::of(&place.ty);
        self.pointers
            .places(place)
            .into_iter()
            .map(|place| Access { place, class, is_write })
            .collect()
    }

    fn operands(&mut self, expr: &Expr) -> Vec<(Accesses, Span)> {
        expr.operands().into_iter().map(|operand| (self.value(operand), operand.span)).collect()
    }

    /// What finding an lvalue takes.
    fn address(&mut self, expr: &Expr) -> Accesses {
        match &expr.kind {
            ExprKind::Member(base, _) => self.address(base),
            ExprKind::Var(_) | ExprKind::Deref(_) | ExprKind::Index(..) => {
                let operands = self.operands(expr);
                self.unordered(expr, operands)
            }
            _ => self.value(expr),
        }
    }

    fn value(&mut self, expr: &Expr) -> Accesses {
        let accesses = match &expr.kind {
            ExprKind::Var(_) | ExprKind::Deref(_) | ExprKind::Index(..) | ExprKind::Member(..) => {
                return merged([self.address(expr), self.touches(expr, false)]);
            }
            ExprKind::AddressOf(place) | ExprKind::Decay(place) => return self.address(place),
            ExprKind::Binary(BinaryOp::Comma, first, rest)
                if let ExprKind::Assign(pointer, address) = &first.kind
                    && pointer.var().is_some_and(|var| self.targets.contains(&var)) =>
            {
                vec![(self.value(address), address.span), (self.value(rest), rest.span)]
            }
            ExprKind::Binary(op, left, right)
                if matches!(op, BinaryOp::And | BinaryOp::Or | BinaryOp::Comma)
                    || right.any(&|node| matches!(node.kind, ExprKind::Call(..)))
                        && is_symmetric(*op, left, right) =>
            {
                return merged([self.value(left), self.value(right)]);
            }
            ExprKind::Choice(..) => {
                return merged(self.operands(expr).into_iter().map(|found| found.0));
            }
            ExprKind::Assign(target, value) => {
                vec![(self.address(target), target.span), (self.value(value), value.span)]
            }
            _ => self.operands(expr),
        };
        let stores = expr.target().map(|target| self.touches(target, true)).unwrap_or_default();
        merged([self.unordered(expr, accesses), stores, self.callee(expr)])
    }

    /// What the body of a function does that `expr` calls.
    fn callee(&mut self, expr: &Expr) -> Accesses {
        let ExprKind::Call(function, arguments) = &expr.kind else { return Accesses::new() };
        let function = as_on_device(self.program, *function);
        let Some(summary) = self.summaries.get(&function) else { return Accesses::new() };
        let given = self.pointers.given(&summary.parameters, arguments);
        let here = |access: Access| {
            given.at_call(access.place).into_iter().map(move |place| Access { place, ..access })
        };
        for &[(a, first), (b, second)] in &summary.hazards {
            for (a, b) in here(a).cartesian_product(here(b)) {
                self.weigh(expr, [(a, first), (b, second)]);
            }
        }
        summary.accesses.iter().flat_map(|&access| here(access)).collect()
    }
}

/// The union, in time that depends on the smaller sets.
fn merged(sets: impl IntoIterator<Item = Accesses>) -> Accesses {
    let union = |a: Accesses, b: Accesses| {
        let (mut larger, smaller) = if a.len() < b.len() { (b, a) } else { (a, b) };
        larger.extend(smaller);
        larger
    };
    sets.into_iter().fold(Accesses::new(), union)
}
