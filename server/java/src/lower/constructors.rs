//! `new` for an object. A constructor is a function that gives the struct.

use itertools::Itertools;
use kernlift_ir::{
    Declaration, Expr, ExprKind, FuncId, Initializer, RecordId, Stmt, StmtKind, Type, TypeKind,
    VarId,
};

use super::initialisation::stands_alone;
use super::structs::{Fact, Member};
use super::{Frame, Lowerer, Outcome, Value, object_problem, problem};
use crate::classes::{enclosing, instance_fields, instance_initialisers, members};
use crate::shapes::{delegation, parameters};
use crate::stream::arguments;
use crate::syntax::Syntax;
use crate::types::Ty;

/// Whether the statements set a member of `own` before anything can read it.
fn sets_first(body: &[Stmt], own: &Expr, position: usize) -> bool {
    fn may_read(node: &Expr, own: &Expr, position: usize) -> bool {
        match &node.kind {
            ExprKind::Member(whole, other) if whole.var() == own.var() => *other == position,
            _ if node.var() == own.var() => true,
            _ => node.operands().into_iter().any(|operand| may_read(operand, own, position)),
        }
    }
    for stmt in body {
        if let StmtKind::Expr(Expr { kind: ExprKind::Assign(target, value), .. }) = &stmt.kind
            && matches!(&target.kind, ExprKind::Member(whole, at) if *at == position && whole.var() == own.var())
        {
            return !may_read(value, own, position);
        }
        let mut is_read = false;
        stmt.walk(&mut |inner| {
            is_read |= inner.expressions().into_iter().any(|expr| may_read(expr, own, position));
        });
        if is_read {
            return false;
        }
    }
    false
}

impl<'a> Lowerer<'a> {
    pub(super) fn creation(&mut self, node: Syntax<'a>) -> Outcome<'a, Value<'a>> {
        let ty = self.written_type(node.part("type"));
        let refuse = |why: &str| object_problem(node, format!("{} {why}", node.excerpt()));
        let Ty::Object(_, Some(class)) = ty else {
            return refuse(
                "allocates, and a kernel can only make objects of the project's own classes",
            );
        };
        if node.child("class_body").is_some()
            || !(stands_alone(&class) || enclosing(class).next().is_none())
        {
            return refuse("makes an object of an inner class; make that class static");
        }
        if self.assumes(Fact::HasArray, class) {
            return refuse("makes an object that has an array; allocate it before the selection");
        }
        let record = self.record(class);
        self.learn(Fact::Made, class);
        Ok(Value::new(ty, vec![self.construct(class, record, arguments(node), node)?]))
    }

    /// The class that one extends, unless that is `Object` or `Record`.
    fn superclass(&self, class: Syntax<'a>, at: Syntax<'a>) -> Outcome<'a, Option<Syntax<'a>>> {
        let Some(written) = class.field("superclass").and_then(|clause| clause.children().next())
        else {
            return Ok(None);
        };
        match self.written_type(written) {
            Ty::Object(_, Some(parent)) => Ok(Some(parent)),
            _ => problem(
                at,
                format!(
                    "{} extends {}, whose source is not in the project",
                    class.name(),
                    written.excerpt()
                ),
            ),
        }
    }

    /// The class itself stands for the one that is not written out.
    fn constructors(&self, class: Syntax<'a>) -> Vec<Syntax<'a>> {
        let mut all = members(class)
            .filter(|member| member.kind().ends_with("constructor_declaration"))
            .collect_vec();
        let implicit = self.parameter_types(class);
        let is_written = match class.kind() {
            "record_declaration" => {
                all.iter().any(|&other| self.parameter_types(other) == implicit)
            }
            _ => !all.is_empty(),
        };
        all.extend((!is_written).then_some(class));
        all
    }

    /// A call of a constructor of `class`, for a struct of that class or of a subclass.
    fn construct(
        &mut self,
        class: Syntax<'a>,
        record: RecordId,
        given: Vec<Syntax<'a>>,
        at: Syntax<'a>,
    ) -> Outcome<'a, Expr> {
        let values: Vec<_> =
            given.into_iter().map(|argument| self.value(argument)).try_collect()?;
        let types = values.iter().map(|value| value.ty.clone()).collect_vec();
        let refuse = |why: &str| problem(at, format!("the constructor of {} {why}", class.name()));
        let Some(constructor) = self.choose(&self.constructors(class), class, &types) else {
            return refuse("has no form that takes just these arguments in a kernel");
        };
        if self.open.contains(&constructor) || self.has_too_many_calls() {
            return refuse("is recursive, or is reached through too many calls");
        }
        self.resolved.callees.insert(at, (constructor, class));
        self.resolved.bodies.insert(constructor);
        let code =
            instance_initialisers(class).chain(instance_fields(class).map(Syntax::declaration));
        let code = code.chain((constructor != class).then_some(constructor));
        self.trail.constructors.extend(code.map(|node| node.file.tokens(node.range())));

        let ty = Type::from(TypeKind::Record(record));
        if let Some(fields) = self.fields_set_by(constructor, class) {
            return self.literal(record, fields.into_iter().zip(values).collect(), at);
        }
        let result = Ty::of_class(class);
        let mut frame = Frame {
            is_constructor: true,
            ..Frame::new(FuncId(0), constructor, result, ty.clone())
        };
        let (mut passed, _) = self.pass(&mut frame, None, values, at)?;
        let first = self.ordered(passed.iter_mut().collect(), at);
        let function = self.function(frame, at);
        self.program.functions[function.0 as usize].name = format!("new_{}", class.name());
        let call = self.expr(ExprKind::Call(function, passed), ty, at);
        Ok(self.after(first, call, at))
    }

    /// For a constructor that only copies each parameter into a field, those fields.
    fn fields_set_by(&self, constructor: Syntax<'a>, class: Syntax<'a>) -> Option<Vec<Syntax<'a>>> {
        let is_plain = class.field("superclass").is_none()
            && instance_initialisers(class).next().is_none()
            && constructor.kind() != "compact_constructor_declaration";
        let (given, mut fields) = (is_plain.then(|| parameters(constructor))?, Vec::new());
        match constructor.field("body").filter(|_| constructor != class) {
            None => fields.clone_from(&given),
            Some(body) if body.children().count() != given.len() => return None,
            Some(body) => {
                for parameter in &given {
                    let stores = body
                        .children()
                        .filter_map(|statement| statement.child("assignment_expression"));
                    let mut stores = stores.filter(|store| store.child("=").is_some());
                    let left = stores
                        .find(|store| store.part("right").text() == parameter.name())?
                        .part("left");
                    let name = match left.field("object") {
                        Some(object) => left.field("field").filter(|_| object.kind() == "this")?,
                        None => Some(left)
                            .filter(|_| given.iter().all(|other| other.name() != left.text()))?,
                    };
                    let field = instance_fields(class).find(|field| field.name() == name.text())?;
                    fields.push(
                        Some(field).filter(|_| {
                            self.declared_type(field) == self.declared_type(*parameter)
                        })?,
                    );
                }
            }
        }
        let is_left_null = |field| self.assumes(Fact::Used, field) && !fields.contains(&field);
        (fields.iter().all_unique() && !instance_fields(class).any(is_left_null)).then_some(fields)
    }

    fn literal(
        &mut self,
        record: RecordId,
        values: Vec<(Syntax<'a>, Value<'a>)>,
        at: Syntax<'a>,
    ) -> Outcome<'a, Expr> {
        let mut parts = Vec::new();
        for (field, value) in values {
            let ty = self.declared_type(field);
            let expr = match ty {
                Ty::Primitive(_) => self.stored(value, &ty, at)?.remove(0),
                Ty::Object(_, Some(class)) => {
                    self.learn(Fact::Used, field);
                    self.embedded(record, class, value, at)?
                }
                _ => return self.unsettable(field, at),
            };
            parts.push((self.position(record, Member::Field(field), expr.ty.clone()), expr));
        }
        let first = self.ordered(parts.iter_mut().map(|(_, expr)| expr).collect(), at);
        let mut list = vec![None; self.program[record].fields.len()];
        for (position, expr) in parts {
            list[position] = Some(Initializer::Value(expr));
        }
        let literal = ExprKind::Literal(Box::new(Initializer::List(list)));
        let literal = self.expr(literal, TypeKind::Record(record).into(), at);
        Ok(self.after(first, literal, at))
    }

    pub(super) fn unsettable<T>(&self, field: Syntax<'a>, at: Syntax<'a>) -> Outcome<'a, T> {
        let class = enclosing(field).next().unwrap_or(field).name();
        let reason = format!(
            "the field {} of {class} is set, and a kernel can only set numbers and objects of the project",
            field.name()
        );
        object_problem(at, reason)
    }

    /// An object of `class` that goes into a field of a new struct.
    fn embedded(
        &mut self,
        outer: RecordId,
        class: Syntax<'a>,
        value: Value<'a>,
        at: Syntax<'a>,
    ) -> Outcome<'a, Expr> {
        let (inner, holder) = (self.record(class), self.class_of(outer));
        let refuse = |why: &str| {
            object_problem(at, format!("{} holds a {}, {why}", at.excerpt(), class.name()))
        };
        if self.lies_in(outer, inner) {
            return refuse("which leads to another; keep them in an array, and link them by index");
        }
        let expr =
            self.object_as(value, &TypeKind::Record(inner).into(), true, at)?.parts.remove(0);
        if self.is_in_place(inner) {
            self.learn(Fact::InPlace, holder);
            if !super::objects::is_new(&expr) {
                return refuse("which the code changes, and may also reach in another way");
            }
        }
        Ok(expr)
    }

    /// `this.field = value;`
    fn set_own(
        &mut self,
        field: Syntax<'a>,
        value: impl FnOnce(&mut Self) -> Outcome<'a, Value<'a>>,
    ) -> Stmt {
        self.with_temporaries(field, |lowerer| {
            let own = lowerer.frame.instance.clone().expect("a constructor has one");
            let store = lowerer.member(own, field, field).and_then(|place| {
                let value = value(lowerer)?;
                lowerer.store_value(place, value, field, field)
            });
            StmtKind::Expr(
                store.unwrap_or_else(|problem| {
                    lowerer.refused(field, &problem, TypeKind::Void.into())
                }),
            )
        })
    }

    /// Whether an expression may keep a copy of the unfinished object in `own`, which would miss what is set later.
    fn may_keep(&self, expr: &Expr, own: VarId) -> bool {
        let is_passing = match expr.kind {
            ExprKind::Member(..) => true,
            ExprKind::Call(..) => expr.ty.record().is_none() && self.effects_of(expr).is_pure(),
            _ => false,
        };
        let mut operands =
            expr.operands().into_iter().filter(|operand| !is_passing || operand.var().is_none());
        expr.var() == Some(own) || operands.any(|operand| self.may_keep(operand, own))
    }

    /// The code of the current frame's constructor.
    pub(super) fn constructor_body(&mut self) -> Stmt {
        let (node, ty) = (self.frame.node, self.frame.result_type.clone());
        let (Ty::Object(_, Some(class)), Some(record)) = (self.frame.result.clone(), ty.record())
        else {
            unreachable!("a constructor gives a struct")
        };
        let (written, explicit) = (node.field("body").filter(|_| node != class), delegation(node));
        let is_delegated = explicit.is_some_and(|call| call.part("constructor").kind() == "this");
        let name = self.new_name("self");
        let (own, at) = (self.add_variable(name, ty.clone(), node), explicit.unwrap_or(node));
        let mut start = self.with_temporaries(at, |lowerer| {
            let parent =
                if is_delegated { Ok(Some(class)) } else { lowerer.superclass(class, node) };
            let given = explicit.map(arguments).unwrap_or_default();
            let value = parent.and_then(|parent| {
                parent.map(|parent| lowerer.construct(parent, record, given, at)).transpose()
            });
            let value =
                value.unwrap_or_else(|problem| Some(lowerer.refused(at, &problem, ty.clone())));
            let initializer = Some(value.map_or(Initializer::List(Vec::new()), Initializer::Value));
            StmtKind::Declare(vec![Declaration { var: own, initializer }])
        });
        start.comments = Default::default();
        let instance = self.read_parts(self.frame.result.clone(), &[own], node);
        let scope = self.is_in_place(record).then_some(written.unwrap_or(node));
        self.heap.objects.allocated.extend(scope.map(|_| own));
        self.frame.instance = Some(Value { scope, ..instance });

        let mut body = Vec::new();
        for part in instance_initialisers(class).filter(|_| !is_delegated) {
            body.push(match part.field("value") {
                Some(value) => self.set_own(part, |lowerer| lowerer.value(value)),
                None => self.statement(part),
            });
        }
        body.extend(written.map(|written| self.statements(written)).unwrap_or_default());
        if class.kind() == "record_declaration" && node.kind() != "constructor_declaration" {
            for component in parameters(class) {
                body.push(
                    self.set_own(component, |lowerer| lowerer.local_value(component, component)),
                );
            }
        }
        let result = self.read(own, node);
        for field in instance_fields(class).filter(|_| !is_delegated) {
            let position = self
                .struct_of(record)
                .members
                .iter()
                .position(|member| *member == Member::Field(field));
            if self.assumes(Fact::Used, field)
                && !position.is_some_and(|at| sets_first(&body, &result, at))
            {
                body.insert(0, self.set_own(field, |_| Ok(Value::null())));
            }
        }
        let mut is_shared = false;
        for stmt in &body {
            stmt.walk(&mut |inner| {
                let mut code = inner
                    .expressions()
                    .into_iter()
                    .filter(|_| !matches!(inner.kind, StmtKind::Return(_)));
                is_shared |= code.any(|expr| self.may_keep(expr, own));
            });
        }
        if is_shared {
            self.learn(Fact::InPlace, self.class_of(record));
        }
        let end = self.stmt(StmtKind::Return(Some(result)), node);
        self.stmt(StmtKind::Block([vec![start], body, vec![end]].concat()), node)
    }
}
