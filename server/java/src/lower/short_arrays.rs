//! Arrays of a few numbers that a method returns, or that have no variable. Each lies in a struct.

use itertools::Itertools;
use kernlift_ir::{
    BinaryOp, Declaration, Expr, ExprKind, Field, Initializer, Length, Type, TypeKind, VarId,
};

use super::objects::temporary_scope;
use super::statements::declarations;
use super::{Lowerer, Outcome, Value, problem};
use crate::locals::is_reassigned;
use crate::syntax::Syntax;
use crate::types::{Primitive, Ty};

const MOST_ITEMS: i128 = 64;

/// The temporary, its value and the pointer to its items, of what [`Lowerer::unwrapped`] gives.
fn pieces<'v>(array: &'v Value) -> Option<(VarId, &'v Expr, &'v Expr)> {
    let ExprKind::Binary(BinaryOp::Comma, store, pointer) = &array.parts.first()?.kind else {
        return None;
    };
    let (ExprKind::Assign(target, whole), ExprKind::Decay(items)) = (&store.kind, &pointer.kind)
    else {
        return None;
    };
    Some((target.var().filter(|&var| items.root_variable() == Some(var))?, whole, pointer))
}

impl<'a> Lowerer<'a> {
    fn wrapped(&mut self, item: Primitive, count: i128, items: Vec<Expr>, at: Syntax<'a>) -> Expr {
        let name = format!("{item:?}Array{count}");
        let known = self.heap.wrappers.get(&name).copied();
        let record = known.unwrap_or_else(|| {
            let (record, length) = (
                self.add_record(self.entry, name.clone()),
                Length::Fixed { count: count as u64, written: None },
            );
            let field = Field {
                name: "items".to_owned(),
                ty: TypeKind::Array(item.ir(), length).into(),
                offset: 0,
                shared: Default::default(),
            };
            self.program.records[record.0 as usize].fields.push(field);
            record
        });
        self.heap.wrappers.insert(name, record);
        let items = Initializer::List(
            items.into_iter().map(|item| Some(Initializer::Value(item))).collect(),
        );
        self.expr(
            ExprKind::Literal(Box::new(Initializer::List(vec![Some(items)]))),
            TypeKind::Record(record).into(),
            at,
        )
    }

    /// The array in a struct, which gets a temporary.
    pub(super) fn unwrapped(&mut self, mut whole: Expr, ty: Ty<'a>, at: Syntax<'a>) -> Value<'a> {
        let (record, store) =
            (whole.ty.record().expect("it is a struct"), self.set_aside(&mut whole, at));
        self.heap.objects.allocated.extend(whole.var());
        let items = self.select(whole, record, 0, at);
        let (count, pointer): (_, Type) =
            (items.ty.element_count().unwrap_or_default(), items.ty.element().clone().pointer_to());
        let pointer = self.expr(ExprKind::Decay(Box::new(items)), pointer, at);
        let parts = vec![self.after(vec![store], pointer, at), self.int(count.into(), at)];
        Value { scope: Some(temporary_scope(at)), ..Value::new(ty, parts) }
    }

    /// A `new` for an array that is not the first value of a variable.
    pub(super) fn short_array(&mut self, node: Syntax<'a>) -> Outcome<'a, Value<'a>> {
        let written = node.field("value").map(|braces| braces.children().collect_vec());
        let count = match &written {
            Some(items) => Some(items.len() as i128),
            None => node
                .field("dimensions")
                .and_then(|size| self.constant_integer(size.children().last()?)),
        };
        let (ty @ Ty::Array(item, 1), Some(count @ 1..=MOST_ITEMS)) =
            (self.created_type(node), count)
        else {
            let reason = format!(
                "{} allocates an array that is not the first value of a variable; declare one for it, or allocate it before the selection",
                node.excerpt()
            );
            return problem(node, reason);
        };
        let items = written
            .into_iter()
            .flatten()
            .map(|value| self.scratch_item(value, &Ty::Primitive(item), &item.ir()));
        let mut items: Vec<_> = items.try_collect()?;
        let first = self.ordered(items.iter_mut().collect(), node);
        let whole = self.wrapped(item, count, items, node);
        let whole = self.after(first, whole, node);
        Ok(self.unwrapped(whole, ty, node))
    }

    /// Makes the temporary of such an array the variable that it is the first value of, if that never changes.
    pub(super) fn named_array(
        &mut self,
        declarator: Syntax<'a>,
        array: &Value<'a>,
    ) -> Option<Vec<Declaration>> {
        let (var, whole, pointer) = pieces(array)?;
        (!is_reassigned(declarator) && self.local_type(declarator) == array.ty).then_some(())?;
        self.frame.temporaries.retain(|&other| other != var);
        declarator.name().clone_into(&mut self.program.vars[var.0 as usize].name);
        let alias = Value { parts: vec![pointer.clone(), array.parts[1].clone()], ..array.clone() };
        self.resolved.types.insert(declarator, array.ty.clone());
        self.note_extents(declarator, &alias, &[]);
        self.frame.aliases.insert(declarator, alias);
        Some(declarations(vec![var], vec![whole.clone()]))
    }

    /// The struct for a `return`. The first one settles the type of its function.
    pub(super) fn returned_array(&mut self, node: Syntax<'a>) -> Outcome<'a, Expr> {
        let (array, method) = (self.value(node)?, self.frame.node);
        let refuse = || {
            let reason = format!(
                "{} returns {}, and a kernel's methods can only return new arrays of one constant length, up to {MOST_ITEMS}",
                method.name(),
                node.excerpt()
            );
            problem(node, reason)
        };
        let count = array
            .parts
            .get(1)
            .and_then(Expr::constant)
            .filter(|_| array.scope.is_some_and(|scope| scope != method));
        let whole = match (pieces(&array), &array.ty, count) {
            (Some((var, whole, _)), ..) => {
                self.frame.temporaries.retain(|&other| other != var);
                whole.clone()
            }
            (None, &Ty::Array(item, 1), Some(count @ 1..=MOST_ITEMS))
                if self.effects_of(&array.parts[0]).is_pure() =>
            {
                let items = (0..count).map(|position| {
                    let (pointer, index) = (self.copy(&array.parts[0]), self.int(position, node));
                    self.index(pointer, index, node)
                });
                let items = items.collect();
                self.wrapped(item, count, items, node)
            }
            _ => return refuse(),
        };
        if self.frame.result_type.record().is_some_and(|known| whole.ty.record() != Some(known)) {
            return refuse();
        }
        self.frame.result_type = whole.ty.clone();
        self.program.functions[self.frame.id.0 as usize].result = whole.ty.clone();
        Ok(whole)
    }
}
