//! Which of the arrays of a block's steps are likely to be the same. Only choices rest on this, and no result.

use std::collections::{BTreeMap, BTreeSet};

use kernlift_analysis::{ObjectId, ObjectKind, Step, Trace};
use kernlift_ir::{Expr, ExprKind, RecordId, StmtKind, VarId};

use super::Block;

/// What holds an array, or a pointer that leads to it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Holder {
    Variable(VarId),
    Member(RecordId, usize),
}

fn holder(expr: &Expr) -> Option<Holder> {
    match &expr.kind {
        &ExprKind::Var(var) => Some(Holder::Variable(var)),
        ExprKind::Member(base, field) => Some(Holder::Member(base.ty.record()?, *field)),
        ExprKind::Call(..) => None,
        ExprKind::Choice(_, yes, _) => holder(yes),
        _ => holder(expr.operands().first()?),
    }
}

/// For each holder, those from which the block gives it a pointer.
pub(super) struct Origins(BTreeMap<Holder, Vec<Holder>>);

impl Origins {
    pub fn of(block: &Block) -> Origins {
        let mut sources = BTreeMap::<Holder, Vec<Holder>>::new();
        let mut flow = |target: Option<Holder>, value: &Expr| {
            if let Some(target) = target.filter(|_| value.ty.pointee().is_some()) {
                sources.entry(target).or_default().extend(holder(value));
            }
        };
        for (_, code) in block.code() {
            code.walk(&mut |stmt| {
                let StmtKind::Declare(all) = &stmt.kind else { return };
                for one in all {
                    let values = one.initializer.iter().flat_map(|given| given.values());
                    values.for_each(|value| flow(Some(Holder::Variable(one.var)), value));
                }
            });
            code.walk_exprs(&mut |node| match &node.kind {
                ExprKind::Assign(target, value) => flow(holder(target), value),
                ExprKind::Call(callee, arguments) => {
                    let definition = block.program[*callee].definition.iter();
                    for (&var, given) in
                        definition.flat_map(|found| &found.parameters).zip(arguments)
                    {
                        flow(Some(Holder::Variable(var)), given);
                    }
                }
                _ => {}
            });
        }
        Origins(sources)
    }

    /// All the holders that an array may have come through.
    pub fn behind(&self, trace: &Trace, object: ObjectId) -> BTreeSet<Holder> {
        let last = match &trace[object].kind {
            ObjectKind::Rows { table, fields } => match fields.last() {
                Some(&(record, field)) => Holder::Member(record, field),
                None => return self.behind(trace, *table),
            },
            ObjectKind::Allocated { .. } => return BTreeSet::new(),
            ObjectKind::Pointee(input)
            | ObjectKind::Declared(input)
            | ObjectKind::Scalar(input) => {
                let path = &trace[*input].path;
                let member = path.steps.iter().rev().find_map(|step| match *step {
                    Step::Field(record, field) => Some(Holder::Member(record, field)),
                    Step::Deref => None,
                });
                member.unwrap_or(Holder::Variable(path.root))
            }
        };
        let (mut found, mut waiting) = (BTreeSet::new(), vec![last]);
        while let Some(next) = waiting.pop() {
            if found.insert(next) {
                waiting.extend(self.0.get(&next).into_iter().flatten());
            }
        }
        found
    }
}
