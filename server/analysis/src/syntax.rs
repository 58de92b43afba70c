//! Questions that the shape of the code answers.

use std::collections::{BTreeSet, HashMap};

use kernlift_ir::{
    Code, Expr, ExprKind, FuncId, Length, Program, Stmt, StmtKind, Storage, Type, VarId,
};

/// The statements of a block, or the one statement, without those that do nothing.
pub fn statements(stmt: &Stmt) -> Vec<&Stmt> {
    match &stmt.kind {
        StmtKind::Block(body) => {
            match &body.iter().filter(|s| !matches!(s.kind, StmtKind::Empty)).collect::<Vec<_>>()[..]
            {
                [only] => statements(only),
                several => several.to_vec(),
            }
        }
        _ => vec![stmt],
    }
}

/// Whether a statement, or one in it, passes a test.
pub fn has(stmt: &Stmt, test: impl Fn(&Stmt) -> bool) -> bool {
    let mut found = false;
    stmt.walk(&mut |inner| found |= test(inner));
    found
}

/// The variables that a statement declares, at any depth.
pub fn declared(stmt: &Stmt) -> Vec<VarId> {
    let mut found = Vec::new();
    stmt.walk(&mut |inner| {
        if let StmtKind::Declare(declarations) = &inner.kind {
            found.extend(declarations.iter().map(|declaration| declaration.var));
        }
    });
    found
}

/// The variables that a statement declares, assigns or takes the address of.
pub fn changed_in(stmt: &Stmt) -> BTreeSet<VarId> {
    let mut changed = BTreeSet::from_iter(declared(stmt));
    stmt.walk_exprs(&mut |node| match &node.kind {
        ExprKind::AddressOf(place) => changed.extend(place.root_variable()),
        _ => changed.extend(node.target().and_then(Expr::root_variable)),
    });
    changed
}

/// Adds the variables that the lengths in a type read.
pub fn add_lengths(ty: &Type, found: &mut BTreeSet<VarId>) {
    if let Some((_, Length::Variable(length))) = ty.array() {
        length.walk(&mut |node| found.extend(node.var()));
    }
    if let Some(inner) = ty.pointee().or(ty.array().map(|(item, _)| item)) {
        add_lengths(inner, found);
    }
}

/// The branch that an `if` with a constant condition takes. The other is never looked at, so that
/// `if (DEBUG) printf(...)` does no harm.
pub fn settled_branch(stmt: &Stmt) -> Option<Option<&Stmt>> {
    let StmtKind::If { condition, yes, no } = &stmt.kind else { return None };
    Some(if condition.constant()? != 0 { Some(yes) } else { no.as_deref() })
}

/// Whether the two are written alike, and so mean the same where nothing changes between them.
pub fn same_expr(a: &Expr, b: &Expr) -> bool {
    same_node(a, b) && a.operands().into_iter().zip(b.operands()).all(|(a, b)| same_expr(a, b))
}

/// The same, but for their operands.
pub fn same_node(a: &Expr, b: &Expr) -> bool {
    let same_kind = match (&a.kind, &b.kind) {
        (ExprKind::Int { value: a, .. }, ExprKind::Int { value: b, .. }) => a == b,
        (ExprKind::Float { value: a, .. }, ExprKind::Float { value: b, .. }) => {
            a.to_bits() == b.to_bits()
        }
        (ExprKind::Var(a), ExprKind::Var(b)) => a == b,
        (ExprKind::Member(_, a), ExprKind::Member(_, b)) => a == b,
        (ExprKind::Unary(a, _), ExprKind::Unary(b, _)) => a == b,
        (ExprKind::Binary(a, ..), ExprKind::Binary(b, ..)) => a == b,
        (ExprKind::Call(a, _), ExprKind::Call(b, _)) => a == b,
        (ExprKind::Builtin(a, _), ExprKind::Builtin(b, _)) => a == b,
        (ExprKind::Index(..), ExprKind::Index(..))
        | (ExprKind::Deref(_), ExprKind::Deref(_))
        | (ExprKind::AddressOf(_), ExprKind::AddressOf(_))
        | (ExprKind::Decay(_), ExprKind::Decay(_))
        | (ExprKind::Convert { .. }, ExprKind::Convert { .. })
        | (ExprKind::Choice(..), ExprKind::Choice(..)) => true,
        _ => false,
    };
    let same_type = !a.ty.is_arithmetic() || a.ty.same_as(&b.ty);
    same_kind && same_type
}

/// Whether evaluating `expr` changes nothing.
pub fn is_pure(program: &Program, expr: &Expr) -> bool {
    let (mut known, mut found) = (HashMap::new(), false);
    expr.walk(&mut |node| {
        found = found || node.target().is_some() || has_effects(program, node, &mut known);
    });
    !found
}

/// Whether `node` is a call that may change more than the callee's own variables.
fn has_effects(program: &Program, node: &Expr, known: &mut HashMap<FuncId, bool>) -> bool {
    let ExprKind::Call(function, _) = node.kind else { return false };
    let Some(body) = program.body(function) else { return true };
    if let Some(&found) = known.get(&function) {
        return found;
    }
    // This is what a recursive call finds.
    known.insert(function, true);
    let is_local = |place: &Expr| {
        place.root_variable().is_some_and(|var| program[var].storage != Storage::Static)
    };
    let mut found = false;
    body.walk_exprs(&mut |inner| {
        found = found
            || inner.target().is_some_and(|place| !is_local(place))
            || has_effects(program, inner, known);
    });
    known.insert(function, found);
    found
}

/// The first `break`, `return` or `goto` that leaves the loop whose body is `body`.
pub fn early_exit(body: &Stmt) -> Option<&Stmt> {
    fn search<'s>(stmt: &'s Stmt, body: &Stmt, breaks_out: bool) -> Option<&'s Stmt> {
        match &stmt.kind {
            StmtKind::Return(_) => Some(stmt),
            StmtKind::Break if breaks_out => Some(stmt),
            StmtKind::Goto(label) => {
                let is_inside = has(body, |found| labels(found).contains(&&**label));
                (!is_inside).then_some(stmt)
            }
            kind => {
                let breaks_out =
                    breaks_out && !matches!(kind, StmtKind::Loop(_) | StmtKind::Switch { .. });
                stmt.children().into_iter().find_map(|child| search(child, body, breaks_out))
            }
        }
    }
    search(body, body, true)
}

/// The labels that stand directly before a statement.
pub fn labels(stmt: &Stmt) -> Vec<&str> {
    let StmtKind::Labeled(label, rest) = &stmt.kind else { return Vec::new() };
    [vec![&**label], labels(rest)].concat()
}

/// Whether the loop whose body is `body` has a `continue` of its own.
pub fn continues(body: &Stmt) -> bool {
    match body.kind {
        StmtKind::Continue => true,
        StmtKind::Loop(_) => false,
        _ => body.children().into_iter().any(continues),
    }
}

/// Whether `expr` denotes storage, rather than only a value.
pub fn is_place(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Var(_) | ExprKind::Index(..) | ExprKind::Deref(_) => true,
        ExprKind::Member(base, _) => is_place(base),
        _ => false,
    }
}

/// The `++` and `--` in a test such as `n-- > 0`, if they are all that it does, and always happen.
pub fn steps_in<'e>(program: &Program, test: &'e Expr) -> Option<Vec<&'e Expr>> {
    match &test.kind {
        _ if is_pure(program, test) => Some(Vec::new()),
        ExprKind::Step { target, .. } if target.var().is_some() => Some(vec![test]),
        ExprKind::Convert { operand, .. } => steps_in(program, operand),
        ExprKind::Binary(op, left, right) if op.is_comparison() => {
            Some([steps_in(program, left)?, steps_in(program, right)?].concat())
        }
        _ => None,
    }
}

/// How many items a thread makes room for in a local array of variable length.
pub fn capacity(array: &Type) -> Option<u64> {
    const ELEMENTS: u64 = 256;
    ELEMENTS.checked_div(array.array()?.0.element_count()?).filter(|&items| items > 0)
}

/// A function of the C library that a slice of an arena can stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allocator {
    Plain,
    Zeros,
    /// Its first argument is an alignment, which only the host's instructions care about.
    Aligned,
    Free,
}

impl Allocator {
    /// The arguments whose product is the size.
    pub fn sizes(self, arguments: &[Expr]) -> &[Expr] {
        &arguments[usize::from(self == Allocator::Aligned)..]
    }
}

pub fn allocator(program: &Program, call: &Expr) -> Option<Allocator> {
    let ExprKind::Call(function, arguments) = &call.kind else { return None };
    let is_library =
        program[*function].definition.as_ref().is_err_and(|why| why.code == Code::HostFunction);
    let how = match (&*program[*function].name, arguments.len()) {
        ("malloc" | "alloca", 1) => Allocator::Plain,
        ("calloc", 2) => Allocator::Zeros,
        ("aligned_alloc", 2) => Allocator::Aligned,
        ("free", 1) => Allocator::Free,
        _ => return None,
    };
    let is_typed = arguments.iter().all(|given| {
        given.ty.pointee().is_some() == (how == Allocator::Free) && given.ty.float().is_none()
    });
    (is_library && is_typed).then_some(how)
}
