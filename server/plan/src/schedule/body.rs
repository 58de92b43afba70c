//! The body of the innermost level: which variables its parts name and change, and what they touch.

use std::collections::BTreeSet;

use kernlift_analysis::syntax::{declared, has, statements};
use kernlift_analysis::{Access, Cond, FROM, FrameId, Piece, Poly, Slot, TO, Trace, TracedLoop};
use kernlift_ir::BinaryOp::{Divide, Remainder};
use kernlift_ir::{Expr, ExprKind, Initializer, Stmt, StmtKind, Type, VarId};

use crate::{Buffer, Plan, Space};

pub(super) type Slots = BTreeSet<Slot>;

pub(super) struct Body<'a, 'p> {
    pub plan: &'a Plan<'p>,
    pub trace: &'a Trace<'p>,
    pub stmt: &'p Stmt,
    /// For each level, the variables that its header and the statements before it set.
    pub heads: Vec<Slots>,
    locals: BTreeSet<VarId>,
}

pub(super) fn contains(stmt: &Stmt, expr: &Expr) -> bool {
    let mut found = false;
    stmt.walk_exprs(&mut |node| found |= node.id == expr.id);
    found
}

pub(crate) fn may_divide_by_zero(node: &Expr) -> bool {
    matches!(&node.kind,
        ExprKind::Binary(Divide | Remainder, _, by) | ExprKind::Update { op: Divide | Remainder, value: by, .. }
            if by.ty.int().is_some() && by.constant().is_none())
}

/// The value that a loop's start gives to its one variable.
pub fn start_of(init: &Stmt) -> Option<&Expr> {
    match &init.kind {
        StmtKind::Declare(found) if found.len() == 1 => match found[0].initializer.as_ref()? {
            Initializer::Value(value) => Some(value),
            Initializer::List(_) => None,
        },
        StmtKind::Expr(Expr { kind: ExprKind::Assign(_, value), .. }) => Some(value),
        _ => None,
    }
}

/// Whether a type's size, or that of what it points to, is only known at run time.
fn is_variable(ty: &Type) -> bool {
    ty.element_count().is_none() || ty.element().pointee().is_some_and(is_variable)
}

impl<'a, 'p> Body<'a, 'p> {
    /// `None` where the text does not show all that happens to the variables, or in which order.
    pub fn of(plan: &'a Plan<'p>) -> Option<Self> {
        let trace = &plan.trace;
        let stmt = &plan.traced(plan.levels.last()?).stmt.as_loop()?.body;
        let locals: BTreeSet<VarId> = declared(trace.selected).into_iter().collect();
        let is_hidden = |access: &Access| {
            trace[access.location.object].scalar().is_some() && !plan.is_direct(access)
        };
        let is_plain = !plan.may_stray()
            && plan.sharing.temporaries.is_empty()
            && !plan.has_arenas()
            && plan.steps_in_condition().is_empty()
            && !trace.accesses.iter().any(is_hidden)
            && !locals.iter().any(|&var| is_variable(&trace.program[var].ty))
            && !has(stmt, |inner| matches!(inner.kind, StmtKind::Goto(_) | StmtKind::Labeled(..)));
        let mut body = Body { plan, trace, stmt, heads: Vec::new(), locals };
        for level in &plan.levels {
            let (traced, code) = (plan.traced(level), plan.traced(level).stmt.as_loop()?);
            let before = level.prefix.iter().copied().chain(&code.init);
            let mut head: Slots = before.flat_map(|stmt| body.changed(stmt)).collect();
            head.extend(
                traced.stmt.expressions().into_iter().flat_map(|expr| body.changed_by(expr)),
            );
            head.extend(traced.inductions.iter().map(|found| found.slot));
            body.heads.push(head);
        }
        is_plain.then_some(body)
    }

    pub fn statements(&self) -> Vec<&'p Stmt> {
        statements(self.stmt)
    }

    /// The variables that the first `depth` levels set.
    pub fn head(&self, depth: usize) -> Slots {
        self.heads[..depth].iter().flatten().copied().collect()
    }

    /// The thread's own variable that this very node is.
    pub fn slot(&self, expr: &Expr) -> Option<Slot> {
        match self.trace.site(FrameId::ROOT, expr).and_then(|site| site.input) {
            Some(input) => self.plan.scalars.contains_key(&input).then_some(Slot::Scalar(input)),
            None => self.local(expr.var().filter(|var| self.locals.contains(var))?),
        }
    }

    pub fn local(&self, var: VarId) -> Option<Slot> {
        Some(Slot::Local(FrameId::ROOT, var))
            .filter(|&slot| self.plan.slot_space(slot) != Space::Scalarised)
    }

    /// The variable of which a place is a part.
    fn root(&self, place: &Expr) -> Option<Slot> {
        self.slot(place).or_else(|| match &place.kind {
            ExprKind::Member(base, _) => self.root(base),
            _ => None,
        })
    }

    pub fn named_by(&self, expr: &Expr) -> Slots {
        let mut found = Slots::new();
        expr.walk(&mut |node| found.extend(self.slot(node)));
        found
    }

    pub fn named(&self, stmt: &Stmt) -> Slots {
        let mut found = self.changed(stmt);
        stmt.walk_exprs(&mut |node| found.extend(self.slot(node)));
        found
    }

    /// The variables that an expression stores to, or makes a pointer to.
    pub fn changed_by(&self, expr: &Expr) -> Slots {
        let mut found = Slots::new();
        expr.walk(&mut |node| {
            let place = match &node.kind {
                ExprKind::AddressOf(place) | ExprKind::Decay(place) => Some(&**place),
                _ => node.target(),
            };
            found.extend(place.and_then(|place| self.root(place)));
        });
        found
    }

    pub fn changed(&self, stmt: &Stmt) -> Slots {
        let mut found: Slots = declared(stmt).into_iter().flat_map(|var| self.local(var)).collect();
        stmt.walk(&mut |inner| {
            found.extend(inner.expressions().into_iter().flat_map(|expr| self.changed_by(expr)));
        });
        found
    }

    /// The accesses to arrays that this very node makes.
    pub fn accesses(&self, expr: &Expr) -> Vec<&'a Access<'p>> {
        let positions =
            self.trace.site(FrameId::ROOT, expr).into_iter().flat_map(|site| &site.accesses);
        positions
            .map(|&at| &self.trace.accesses[at])
            .filter(|access| self.is_array(access))
            .collect()
    }

    pub fn is_array(&self, access: &Access) -> bool {
        self.trace[access.location.object].scalar().is_none()
    }

    /// Whether nothing in the loop writes what an access may touch.
    pub fn is_constant(&self, access: &Access) -> bool {
        let mut others = self.trace.accesses_of(access.location.object);
        others.all(|(_, other)| !other.writes || !other.location.may_meet(&access.location))
    }

    /// Whether an expression has one value for as long as `fixed` have theirs, and changes nothing.
    pub fn depends_only_on(&self, expr: &Expr, fixed: &Slots) -> bool {
        self.named_by(expr).is_subset(fixed)
            && !expr.any(&|node| {
                let is_private = self.slot(node).is_none()
                    && self
                        .trace
                        .site(FrameId::ROOT, node)
                        .is_some_and(|site| !site.slots.is_empty())
                    && matches!(
                        node.kind,
                        ExprKind::Index(..) | ExprKind::Deref(_) | ExprKind::Member(..)
                    );
                is_private
                    || node.target().is_some()
                    || matches!(node.kind, ExprKind::Call(..))
                    || self.accesses(node).iter().any(|access| !self.is_constant(access))
            })
    }

    /// Whether an expression can be evaluated for any values, even those of no iteration.
    pub fn is_harmless(&self, expr: &Expr) -> bool {
        !expr.any(&|node| {
            matches!(node.kind, ExprKind::Call(..))
                || may_divide_by_zero(node)
                || !self.accesses(node).is_empty()
        })
    }

    pub fn traced(&self, stmt: &Stmt) -> Option<usize> {
        let is_it = |found: &TracedLoop| found.stmt.id == stmt.id && found.frame == FrameId::ROOT;
        self.trace.loops.iter().position(is_it)
    }

    /// What is known in each iteration of the levels, and of an inner loop if one is given.
    pub fn within(&self, inner: Option<&TracedLoop>) -> Cond {
        let levels = self.plan.levels.iter().map(|level| self.plan.traced(level));
        let ranges = levels.chain(inner).filter_map(|traced| {
            Some(Cond::between(0, &traced.iteration.into(), traced.count.as_ref()? - 1))
        });
        Cond::all(ranges.chain([self.trace.given.clone()]))
    }

    /// Whether an access happens whenever `context` holds.
    pub fn surely_happens(&self, access: &Access, context: &Cond) -> bool {
        self.trace.atoms.implies(context, &access.path)
    }

    /// Whether an access may be made early, and even where the loop would not make it.
    pub fn is_on_device(&self, access: &Access, context: &Cond) -> bool {
        let (location, buffers) = (&access.location, &self.plan.buffers);
        let is_simple = location.subscripts().len() == 1
            && access.expr.operands().into_iter().all(|operand| self.is_harmless(operand));
        let is_in = |pieces: &[Piece], context: &Cond| {
            pieces.iter().any(|piece| {
                self.trace
                    .atoms
                    .implies(context, &piece.when.clone().and(piece.holds(&location.offset)))
            })
        };
        let is_covered = |buffer: &Buffer| {
            is_in(&buffer.pieces, context)
                && (buffer.of_part.is_empty()
                    || self
                        .in_part()
                        .is_some_and(|part| is_in(&buffer.of_part, &part.and(context.clone()))))
        };
        self.surely_happens(access, context)
            || (is_simple && buffers.get(&location.object).is_some_and(is_covered))
    }

    /// What is known of the iterations of one launch, where the loop may be split.
    fn in_part(&self) -> Option<Cond> {
        let (atoms, outer) = (&self.trace.atoms, self.trace.outermost());
        let (from, to) = (atoms.find_named(FROM)?, atoms.find_named(TO)?);
        Some(Cond::all([
            Cond::between(0, &from, Poly::from(outer.iteration)),
            Cond::between(Poly::from(outer.iteration), &to, outer.count.as_ref()? - 1),
        ]))
    }

    /// The access, if a place is always the same part of one array.
    pub fn sole_access(&self, place: &Expr) -> Option<&'a Access<'p>> {
        let site = self.trace.site(FrameId::ROOT, place)?;
        let accesses = self.accesses(place);
        let first = *accesses.first()?;
        let is_sole = site.slots.is_empty()
            && accesses.len() == site.accesses.len()
            && accesses.iter().all(|access| access.location == first.location);
        (is_sole && !place.ty.is_volatile).then_some(first)
    }
}
