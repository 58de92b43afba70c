//! Arrays that an iteration allocates. Each is a local array whose rows follow each other, and the
//! parts of its value are a pointer and a length for each dimension. The code tests its own subscripts.

use itertools::Itertools;
use kernlift_ir::{
    BinaryOp, Declaration, Expr, ExprKind, Initializer, IntType, Length, Stmt, StmtKind, Type,
    TypeKind,
};

use super::statements::declarations;
use super::{Lowerer, Outcome, Value, comments, problem};
use crate::library::is_library;
use crate::locals::is_reassigned;
use crate::stream::arguments;
use crate::syntax::Syntax;
use crate::types::{Primitive, Ty};

/// A larger array counts as one of variable length, which no thread of the JVM has to hold on its stack.
const MOST_FIXED_ITEMS: i128 = 4096;

/// The array that a call copies, and the ends of the range as far as they are written.
fn copy_of(call: Syntax) -> Option<(Syntax, Option<Syntax>, Option<Syntax>)> {
    let object = call.field("object").filter(|_| call.kind() == "method_invocation")?;
    let is_arrays = matches!(object.words()[..], ["Arrays"] | ["java", "util", "Arrays"]);
    match (call.name(), &arguments(call)[..]) {
        ("clone", []) => Some((object, None, None)),
        ("copyOf", &[original, end]) if is_arrays => Some((original, None, Some(end))),
        ("copyOfRange", &[original, first, end]) if is_arrays => {
            Some((original, Some(first), Some(end)))
        }
        _ => None,
    }
}

/// The lengths of braces that are nested `depth` deep, and their items, if all rows are alike.
fn rectangle(braces: Syntax, depth: usize) -> Option<(Vec<usize>, Vec<Syntax>)> {
    if depth == 0 {
        return Some((Vec::new(), vec![braces]));
    }
    let rows = braces.children().map(|row| rectangle(row, depth - 1));
    let rows: Vec<_> =
        rows.collect::<Option<_>>().filter(|_| braces.kind() == "array_initializer")?;
    let lengths = rows.iter().map(|(lengths, _)| lengths.clone()).all_equal_value().ok()?;
    Some((
        [vec![rows.len()], lengths].concat(),
        rows.into_iter().flat_map(|(_, items)| items).collect(),
    ))
}

/// The types of the parts of such an array.
pub(super) fn part_types(pointer: &Type, dimensions: usize) -> Vec<Type> {
    [vec![pointer.clone()], vec![Primitive::Int.ir(); dimensions]].concat()
}

impl<'a> Lowerer<'a> {
    /// The `new`, the braces or the copy that a declarator's value is.
    fn allocation(&self, declarator: Syntax<'a>) -> Option<Syntax<'a>> {
        let value = declarator.field("value")?.without_parentheses();
        let is_new = matches!(value.kind(), "array_creation_expression" | "array_initializer");
        let is_copy =
            copy_of(value).is_some() && !matches!(self.declared_type(declarator), Ty::Object(..));
        (is_new || is_copy).then_some(value)
    }

    /// The statements for a declaration that allocates arrays.
    pub(super) fn allocating(&mut self, node: Syntax<'a>) -> Option<Vec<Stmt>> {
        let declarators =
            node.fields("declarator").filter(|_| node.kind() == "local_variable_declaration");
        let declarators = declarators.collect_vec();
        (declarators.iter().any(|&one| self.allocation(one).is_some()) && self.may_allocate(node))
            .then_some(())?;
        let mut all = Vec::new();
        for declarator in declarators {
            let mut later = Vec::new();
            all.push(self.with_temporaries(node, |lowerer| {
                StmtKind::Declare(match lowerer.allocation(declarator) {
                    Some(value) => (lowerer.allocate(declarator, value, &mut later))
                        .unwrap_or_else(|problem| {
                            lowerer.initialise(declarator, Err(problem), value)
                        }),
                    None => lowerer.declarator(declarator),
                })
            }));
            all.extend(later);
        }
        all.retain(
            |stmt| !matches!(&stmt.kind, StmtKind::Declare(declared) if declared.is_empty()),
        );
        all[0].comments = comments::around(node);
        Some(all)
    }

    /// Gives the declarations of an array's lengths, and leaves the other statements in `later`.
    fn allocate(
        &mut self,
        declarator: Syntax<'a>,
        node: Syntax<'a>,
        later: &mut Vec<Stmt>,
    ) -> Outcome<'a, Vec<Declaration>> {
        let (ty, name) = (self.local_type(declarator), declarator.name());
        let refuse = |why: &str| problem(node, format!("{} {why}", node.excerpt()));
        let copied = copy_of(node).map(|range| self.copied_range(node, range)).transpose()?;
        let is_as_declared = match &copied {
            Some((original, ..)) => original.ty == ty,
            None => node.kind() == "array_initializer" || self.created_type(node) == ty,
        };
        let (item, depth) = match ty {
            Ty::Array(item, depth) if is_as_declared => (Ty::Primitive(item), depth),
            Ty::Objects(class, depth) if is_as_declared => (Ty::of_class(class), depth),
            _ => return refuse("allocates an array that a kernel cannot hold"),
        };
        let braces =
            node.field("value").or(Some(node).filter(|_| node.kind() == "array_initializer"));
        let sizes = node.fields("dimensions").filter(|size| size.kind() == "dimensions_expr");
        let sizes = sizes.filter_map(|size| size.children().last()).collect_vec();
        let written = braces.and_then(|braces| rectangle(braces, depth));
        if written.is_none() && copied.is_none() && sizes.len() != depth {
            return refuse("has rows of several lengths, or none; give each dimension a length");
        }
        let blank = self.blank(&item, node)?;
        let (mut declared, mut lengths) = (Vec::new(), Vec::new());
        for &length in written.iter().flat_map(|(lengths, _)| lengths) {
            lengths.push(self.int(length as i128, node));
        }
        for (&size, word) in sizes.iter().zip(["size", "width", "depth", "count"]) {
            let length = self.length_given(size)?;
            lengths.push(self.scratch_length(
                length,
                depth,
                format!("{name}.{word}"),
                &mut declared,
                size,
            ));
        }
        if let Some((.., length)) = &copied {
            lengths.push(self.scratch_length(
                length.clone(),
                depth,
                format!("{name}.size"),
                &mut declared,
                node,
            ));
        }
        let items = written.iter().flat_map(|(_, items)| items);
        let mut items: Vec<_> =
            items.map(|&value| self.scratch_item(value, &item, &blank.ty)).try_collect()?;
        let first = self.ordered(items.iter_mut().collect(), node);
        later.extend(first.into_iter().map(|store| self.stmt(StmtKind::Expr(store), node)));

        let fixed = lengths
            .iter()
            .map(Expr::constant)
            .try_fold(1_i128, |all, length| all.checked_mul(length?));
        let fixed = fixed.filter(|&count| count <= MOST_FIXED_ITEMS);
        let length = match fixed {
            Some(count) => Length::Fixed {
                count: count as u64,
                written: lengths.iter().exactly_one().ok().cloned(),
            },
            None => Length::Variable(self.room(&lengths, node)),
        };
        let is_moved = is_reassigned(declarator);
        let storage_name = if is_moved { format!("{name}.items") } else { name.to_owned() };
        let array = Type::from(TypeKind::Array(blank.ty.clone(), length));
        let storage = self.add_variable(storage_name, array, declarator.part("name"));
        self.heap.objects.allocated.insert(storage);
        let is_set = written.is_some() || (fixed.is_some() && blank.ty.is_arithmetic());
        let items = items.into_iter().map(|item| Some(Initializer::Value(item)));
        let initializer = is_set.then(|| Initializer::List(items.collect()));
        later.push(
            self.stmt(StmtKind::Declare(vec![Declaration { var: storage, initializer }]), node),
        );

        let whole = Box::new(self.read(storage, node));
        let pointer = self.expr(ExprKind::Decay(whole), blank.ty.clone().pointer_to(), node);
        let scope = declarator.declaration().parent();
        let value = Value { scope, ..Value::new(ty.clone(), [vec![pointer], lengths].concat()) };
        later.extend((!is_set).then(|| self.fill(&value, blank, name, node)));
        if let Some((original, first, _)) = copied {
            let given = vec![original, Value::of(Primitive::Int, first), self.copied(&value, node)];
            let call = self.library_call_with("Java", "copyRange", given, node)?;
            later.push(self.stmt(StmtKind::Expr(call), node));
        }
        self.resolved.types.extend([(declarator, ty.clone()), (node, ty)]);
        if is_moved {
            let variables = self.initialise(declarator, Ok(value), node);
            later.push(self.stmt(StmtKind::Declare(variables), node));
        } else {
            self.note_extents(declarator, &value, &sizes);
            self.frame.aliases.insert(declarator, value);
        }
        Ok(declared)
    }

    /// What an item is at first.
    fn blank(&mut self, item: &Ty<'a>, at: Syntax<'a>) -> Outcome<'a, Expr> {
        if let Ty::Object(_, Some(class)) = *item {
            let record = self.record(class);
            return self.null(record, at);
        }
        let zero = self.int(0, at);
        Ok(self.retype(zero, item.ir(), true, at))
    }

    pub(super) fn scratch_item(
        &mut self,
        node: Syntax<'a>,
        item: &Ty<'a>,
        ty: &Type,
    ) -> Outcome<'a, Expr> {
        let value = self.value(node)?;
        Ok(match item {
            Ty::Primitive(_) => self.stored(value, item, node)?.remove(0),
            _ => self.object_as(value, ty, true, node)?.parts.remove(0),
        })
    }

    /// The array that a call copies, where the copy begins, and its length. None has a side effect.
    fn copied_range(
        &mut self,
        call: Syntax<'a>,
        (original, first, end): (Syntax<'a>, Option<Syntax<'a>>, Option<Syntax<'a>>),
    ) -> Outcome<'a, (Value<'a>, Expr, Expr)> {
        let original = self.value(original)?;
        let class = end
            .and_then(|_| self.named_class(call.part("object")))
            .filter(|class| is_library(class.file));
        let methods = class.into_iter().flat_map(|class| self.classes.methods(class, call.name()));
        let method = methods.into_iter().find(|&method| self.declared_type(method) == original.ty);
        if !matches!(original.ty, Ty::Array(_, 1)) || end.is_some() != method.is_some() {
            return problem(
                call,
                format!("{} copies something other than an array of numbers", call.excerpt()),
            );
        }
        self.resolved.callees.extend(method.zip(class).map(|callee| (call, callee)));
        let start = match first {
            Some(first) => self.length_given(first)?,
            None => self.int(0, call),
        };
        let mut length = match end {
            Some(end) => self.length_given(end)?,
            None => self.copy(&original.parts[1]),
        };
        if original
            .parts
            .iter()
            .chain([&start, &length])
            .any(|part| !self.effects_of(part).is_pure())
        {
            return problem(
                call,
                format!("{} has a side effect; make two statements of it", call.excerpt()),
            );
        }
        if first.is_some() {
            let start = (Primitive::Int, self.copy(&start));
            length = self.binary(BinaryOp::Subtract, (Primitive::Int, length), start, call).1;
        }
        Ok((original, start, length))
    }

    fn length_given(&mut self, size: Syntax<'a>) -> Outcome<'a, Expr> {
        let (primitive, length) = self.number(size)?;
        Ok(match (length.constant(), self.constant_integer(size)) {
            (None, Some(known)) => self.int(known, size),
            _ => self.convert(length, primitive, Primitive::Int, size),
        })
    }

    /// A constant or a variable. With several dimensions, it is a factor of subscripts, and never negative.
    fn scratch_length(
        &mut self,
        length: Expr,
        depth: usize,
        name: String,
        declared: &mut Vec<Declaration>,
        at: Syntax<'a>,
    ) -> Expr {
        if length.constant().is_some_and(|count| count > 0) {
            return length;
        }
        let var = self.add_variable(name, Primitive::Int.ir(), at);
        let checked = self.support(
            if depth == 1 { "checkedLength" } else { "checkedWidth" },
            vec![(Primitive::Int, length)],
            at,
        );
        declared.extend(declarations(vec![var], vec![checked]));
        self.read(var, at)
    }

    /// How many items the array has room for. A thread that has met a bad subscript uses 0 for it.
    fn room(&mut self, lengths: &[Expr], at: Syntax<'a>) -> Expr {
        if let [only] = lengths {
            return self.copy(only);
        }
        let ty = Type::from(IntType::LONG_LONG);
        let factors = lengths.iter().map(|length| {
            let [tested, kept] = [(); 2].map(|()| Box::new(self.copy(length)));
            let [zero, one] = [0, 1].map(|value| Box::new(self.int(value, at)));
            let test = Box::new(self.expr(
                ExprKind::Binary(BinaryOp::Greater, tested, zero),
                Primitive::Int.ir(),
                at,
            ));
            let factor = match length.constant() {
                Some(_) => *kept,
                None => self.expr(ExprKind::Choice(test, kept, one), Primitive::Int.ir(), at),
            };
            self.retype(factor, ty.clone(), false, at)
        });
        let factors = factors.collect_vec();
        self.product(factors, at)
    }

    fn product(&mut self, factors: Vec<Expr>, at: Syntax<'a>) -> Expr {
        let product = factors.into_iter().reduce(|left, right| {
            let ty = left.ty.clone();
            self.expr(ExprKind::Binary(BinaryOp::Multiply, Box::new(left), Box::new(right)), ty, at)
        });
        product.expect("there is a factor")
    }

    /// The loop that sets each item.
    fn fill(&mut self, array: &Value<'a>, blank: Expr, name: &str, at: Syntax<'a>) -> Stmt {
        let mut parts = self.copied(array, at).parts;
        let (pointer, counter) =
            (parts.remove(0), self.add_variable(format!("{name}.index"), Primitive::Int.ir(), at));
        let (end, index, zero) = (self.product(parts, at), self.read(counter, at), self.int(0, at));
        let item = self.index(pointer, index, at);
        let store = self.assign(item, blank, at);
        let body = self.stmt(StmtKind::Expr(store), at);
        let code = self.counted(
            declarations(vec![counter], vec![zero]),
            counter,
            (BinaryOp::Less, end),
            body,
            at,
        );
        self.stmt(StmtKind::Loop(Box::new(code)), at)
    }

    /// A subscript that is within the array even where Java would throw.
    pub(super) fn checked_index(
        &mut self,
        array: &Value<'a>,
        index: Expr,
        access: Syntax<'a>,
    ) -> Outcome<'a, Expr> {
        if array.parts.iter().any(|part| {
            !self.effects_of(part).is_pure()
                || self.effects_of(&index).disturbs(&self.effects_of(part))
        }) {
            return problem(
                access,
                format!(
                    "{} changes what it also reads; make two statements of it",
                    access.excerpt()
                ),
            );
        }
        if self.is_within(access) {
            return Ok(index);
        }
        let length = self.copy(&array.parts[1]);
        Ok(self.support(
            "checkedIndex",
            vec![(Primitive::Int, index), (Primitive::Int, length)],
            access,
        ))
    }

    /// A row of an array of several dimensions.
    pub(super) fn scratch_row(
        &mut self,
        array: Value<'a>,
        index: Expr,
        at: Syntax<'a>,
    ) -> Value<'a> {
        let ty = array.ty.item().unwrap_or(Ty::Unknown);
        let mut parts = array.parts;
        let lengths = parts.split_off(2);
        let factors =
            [index].into_iter().chain(lengths.iter().map(|length| self.copy(length))).collect_vec();
        let offset = self.product(factors, at);
        let pointer = self.moved(parts.remove(0), offset, at);
        Value { scope: array.scope, ..Value::new(ty, [vec![pointer], lengths].concat()) }
    }

    /// `pointer + offset`, with one sum of offsets.
    pub(super) fn moved(&mut self, pointer: Expr, mut offset: Expr, at: Syntax<'a>) -> Expr {
        let (ty, mut base) = (pointer.ty.clone(), pointer);
        if let ExprKind::Binary(BinaryOp::Add, start, before) = base.kind {
            offset = self
                .binary(BinaryOp::Add, (Primitive::Int, *before), (Primitive::Int, offset), at)
                .1;
            base = *start;
        }
        self.expr(ExprKind::Binary(BinaryOp::Add, Box::new(base), Box::new(offset)), ty, at)
    }
}
