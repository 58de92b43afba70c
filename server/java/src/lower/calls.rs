//! Calls: which method is meant, and its code for the objects that it is given.

use itertools::Itertools;
use kernlift_ir::limits::{CALL_DEPTH, CALLS};
use kernlift_ir::{Code, Expr, ExprKind, FuncId};

use super::fields::{Owner, Qualifier};
use super::operators::{Number, unsigned};
use super::{Frame, Lowerer, Outcome, Problem, Value, problem};
use crate::classes::{enclosing, is_accessible, is_static, members};
use crate::library::{self, is_library};
use crate::shapes::{Guard, Stream, is_loop, parameters};
use crate::syntax::Syntax;
use crate::types::{Primitive, Ty};

/// The methods that a call may mean.
struct Candidates<'a> {
    /// As messages name them.
    name: String,
    methods: Vec<Syntax<'a>>,
    class: Syntax<'a>,
    owner: Option<Owner<'a>>,
}

/// Of a method that is called on an object of `class`.
fn can_be_overridden(method: Syntax, class: Syntax) -> bool {
    let is_last = |class: Syntax| {
        class.has_modifier("final")
            || matches!(class.kind(), "record_declaration" | "object_creation_expression")
    };
    !["static", "private", "final"].iter().any(|word| method.has_modifier(word))
        && !enclosing(method).next().is_some_and(|outer| {
            is_last(outer) || (is_last(class) && outer.kind() == "class_declaration")
        })
}

/// The component of a record whose accessor of this name is not written out.
fn component<'a>(class: Syntax<'a>, name: &str) -> Option<Syntax<'a>> {
    let is_written = members(class).any(|member| {
        member.kind() == "method_declaration"
            && member.name() == name
            && parameters(member).is_empty()
    });
    class.field("parameters")?.children().find(|component| component.name() == name && !is_written)
}

impl<'a> Lowerer<'a> {
    fn candidates(
        &mut self,
        object: Option<Syntax<'a>>,
        name: &str,
        at: Syntax<'a>,
    ) -> Outcome<'a, Candidates<'a>> {
        let shown = object.map_or(name.to_owned(), |object| format!("{}.{name}", object.excerpt()));
        let unknown = || {
            let why = match object.map(Syntax::words).as_deref() {
                Some(["System", "out" | "err" | "in", ..]) => "does input or output",
                _ => "is neither in the project's sources nor a function that a kernel has",
            };
            problem(at, format!("the code calls {shown}, which {why}"))
        };
        let (classes, owner) = match object.map(|object| self.qualifier(object)) {
            None => (enclosing(at).chain(self.classes.importing(name, at.file)).collect(), None),
            Some(Ok(Qualifier::Class(class))) => (vec![class], None),
            Some(Ok(Qualifier::Value(Value { owner: Some(owner), .. }))) => {
                (vec![owner.class], Some(owner))
            }
            Some(Err(problem)) if problem.code == Code::Type => return Err(problem),
            Some(_) => return unknown(),
        };
        let mut found = classes.into_iter().map(|class| (class, self.classes.methods(class, name)));
        match found
            .find(|(class, methods)| !methods.is_empty() || component(*class, name).is_some())
        {
            Some((class, mut methods)) => {
                if object.is_none() {
                    self.check_not_hidden(name, at, Some(class))?;
                }
                methods
                    .retain(|&method| is_library(method.file) || is_accessible(method, at, true));
                Ok(Candidates { name: shown, methods, class, owner })
            }
            None => unknown(),
        }
    }

    pub(super) fn parameter_types(&self, method: Syntax<'a>) -> Vec<Ty<'a>> {
        parameters(method).into_iter().map(|parameter| self.declared_type(parameter)).collect()
    }

    /// The most specific of the methods that take these arguments as they are.
    fn choose(&self, candidates: &Candidates<'a>, arguments: &[Ty<'a>]) -> Option<Syntax<'a>> {
        let fit = |given: &[Ty<'a>], wanted: &[Ty<'a>]| {
            given.len() == wanted.len() && given.iter().zip(wanted).all(|(a, b)| a.fits(b))
        };
        let all = candidates.methods.iter().filter(|method| !method.has_error());
        let all = all.map(|&method| (method, self.parameter_types(method)));
        let fitting = all.filter(|(_, types)| fit(arguments, types)).collect_vec();
        if let Some((exact, _)) = fitting.iter().find(|(_, types)| types == arguments) {
            return Some(*exact);
        }
        let (best, types) =
            fitting.iter().find(|(_, types)| fitting.iter().all(|(_, other)| fit(types, other)))?;
        // Which class an object fits is not known, nor which methods a class of another project has.
        let is_sole = fitting.iter().all(|(_, other)| other == types || !fit(other, types));
        let is_complete = self.classes.lineage(candidates.class).iter().all(Result::is_ok);
        (is_sole && is_complete).then_some(*best)
    }

    /// The type that a call gives, even where it cannot be lowered.
    pub(super) fn result_type(&mut self, call: Syntax<'a>) -> Option<Ty<'a>> {
        let name = call.field("name").filter(|_| call.kind() == "method_invocation")?.text();
        let methods = self.candidates(call.field("object"), name, call).ok()?.methods;
        methods.into_iter().map(|method| self.declared_type(method)).all_equal_value().ok()
    }

    pub(super) fn invocation(&mut self, node: Syntax<'a>) -> Outcome<'a, Value<'a>> {
        let candidates = self.candidates(node.field("object"), node.name(), node)?;
        let arguments: Vec<_> =
            node.part("arguments").children().map(|argument| self.value(argument)).try_collect()?;
        match arguments.is_empty().then(|| self.gotten(&candidates, node.name())).flatten() {
            Some((field, getter, may_call)) => {
                let Candidates { class, owner, .. } = candidates;
                self.resolved.callees.insert(node, (getter, class));
                self.resolved.bodies.insert(getter);
                self.field(field, class, owner, may_call.then_some(getter), node)
            }
            None => self.written_call(candidates, arguments, node),
        }
    }

    /// The field of its object that a method only returns, that method, and whether the guard may call it.
    fn gotten(
        &self,
        candidates: &Candidates<'a>,
        name: &str,
    ) -> Option<(Syntax<'a>, Syntax<'a>, bool)> {
        if let Some(component) = component(candidates.class, name) {
            return Some((
                component,
                component,
                is_accessible(candidates.class, self.entry, false),
            ));
        }
        let method = self.choose(candidates, &[])?;
        let only = method.field("body")?.children().exactly_one().ok()?;
        let value = only.children().next().filter(|_| only.kind() == "return_statement")?;
        let declaring = enclosing(method).next()?;
        let is_own = value.field("object").is_some_and(|object| object.kind() == "this");
        let name = if is_own { value.field("field")? } else { value }.text();
        let field = self.classes.field(declaring, name).ok()??;
        let is_plain = !can_be_overridden(method, candidates.class)
            && !method.has_modifier("synchronized")
            && method.child("throws").is_none()
            && !is_static(field)
            && enclosing(field).next() == Some(declaring)
            && self.declared_type(field) == self.declared_type(method);
        is_plain.then(|| (field, method, is_accessible(method, self.entry, false)))
    }

    /// A call of `Class::method` or `object::method`.
    pub(super) fn call_reference(
        &mut self,
        node: Syntax<'a>,
        argument: Value<'a>,
    ) -> Outcome<'a, Value<'a>> {
        let name = node.all_children().last().map_or("", Syntax::text);
        let candidates = self.candidates(node.children().next(), name, node)?;
        self.written_call(candidates, vec![argument], node)
    }

    /// A call that stands in the source.
    fn written_call(
        &mut self,
        candidates: Candidates<'a>,
        arguments: Vec<Value<'a>>,
        node: Syntax<'a>,
    ) -> Outcome<'a, Value<'a>> {
        let types = arguments.iter().map(|argument| argument.ty.clone()).collect_vec();
        let method = self.choose(&candidates, &types);
        self.resolved.callees.extend(method.map(|method| (node, (method, candidates.class))));
        self.call(candidates, arguments, node)
    }

    /// A call of one of the methods that the language itself needs.
    pub(super) fn support(
        &mut self,
        name: &str,
        (primitive, expr): Number,
        at: Syntax<'a>,
    ) -> Expr {
        let class = self.classes.named(&["Java"], library::file().root());
        let class = class.expect("the library has it");
        let candidates = Candidates {
            name: name.to_owned(),
            methods: self.classes.methods(class, name),
            class,
            owner: None,
        };
        let call = self.call(candidates, vec![Value::of(primitive, expr)], at);
        call.ok().expect("the library can be lowered").parts.remove(0)
    }

    fn call(
        &mut self,
        candidates: Candidates<'a>,
        mut arguments: Vec<Value<'a>>,
        at: Syntax<'a>,
    ) -> Outcome<'a, Value<'a>> {
        let refuse = |code: Code, why: &str| {
            let reason = format!("the code calls {}, which {why}", candidates.name);
            Err(Problem { code, ..Problem::new(at, reason) })
        };
        let types = arguments.iter().map(|argument| argument.ty.clone()).collect_vec();
        let Some(method) = self.choose(&candidates, &types) else {
            return refuse(
                Code::HostFunction,
                "has no form that takes just these arguments in a kernel",
            );
        };
        let (result, is_own) = (self.declared_type(method), !is_library(method.file));
        match result {
            _ if can_be_overridden(method, candidates.class) => {
                return refuse(
                    Code::HostFunction,
                    "a subclass may override; make it static, private or final",
                );
            }
            _ if is_own && method.field("body").is_none() => {
                return refuse(Code::UndefinedFunction, "has no code in the project");
            }
            _ if method.has_modifier("synchronized") => {
                return refuse(Code::HostFunction, "is synchronized");
            }
            _ if self.open.contains(&method) => return refuse(Code::Recursion, "is recursive"),
            _ if is_own && (self.open.len() > CALL_DEPTH || self.functions.len() > CALLS) => {
                return refuse(
                    Code::TooLarge,
                    &format!(
                        "is reached through more than {CALL_DEPTH} nested calls, or {CALLS} in all"
                    ),
                );
            }
            Ty::Array(..) | Ty::Object(..) | Ty::Unknown => {
                return refuse(Code::Type, "returns an array or an object");
            }
            Ty::Void | Ty::Primitive(_) => {}
        }
        if !is_own && method.name() == "pow" && is_two(&arguments[1].parts[0]) {
            let base = self.stored(arguments.remove(0), &result, at)?.remove(0);
            return Ok(Value::of(
                Primitive::Double,
                self.support("square", (Primitive::Double, base), at),
            ));
        }

        let mut frame = Frame::new(FuncId(0), method, result.clone());
        if !is_static(method) {
            let owner =
                candidates.owner.clone().map_or_else(|| self.this(candidates.class, at), Ok)?;
            self.look_into(&owner, at);
            frame.receiver = Some(owner);
        }
        let mut passed = Vec::new();
        for (parameter, argument) in parameters(method).into_iter().zip(arguments) {
            match (argument.owner.clone(), self.declared_type(parameter)) {
                (Some(owner), Ty::Object(_, Some(class)))
                    if self.classes.lineage(owner.class).contains(&Ok(class)) =>
                {
                    frame.objects.insert(parameter, owner.seen_as(class));
                }
                (_, ty) => passed.extend(self.stored(argument, &ty, at)?),
            }
        }
        let first = self.ordered(passed.iter_mut().collect(), at);
        let builtin = passed.first().filter(|_| method.has_modifier("native"));
        let (kind, ty) = match builtin
            .and_then(|argument| library::builtin(method.name(), &argument.ty))
        {
            Some(builtin) => {
                let passed = passed.into_iter().map(|argument| {
                    self.retype(argument.clone(), unsigned(&argument.ty), false, at)
                });
                let ty = if let Ty::Primitive(primitive) = result {
                    primitive.promoted()
                } else {
                    Primitive::Int
                };
                (ExprKind::Builtin(builtin, passed.collect()), ty.ir())
            }
            None => (ExprKind::Call(self.function(frame, at), passed), result.parts().remove(0)),
        };
        let call = self.expr(kind, ty, at);
        Ok(Value { ty: result, parts: vec![self.after(first, call, at)], owner: None })
    }

    /// Whether a loop or the selected block holds this code, so that what it calls may move.
    fn may_move(&mut self, at: Syntax<'a>) -> bool {
        let moves =
            |node: Syntax| is_loop(node) || Stream::of(node).is_some() || Guard::of(node).is_some();
        let span = self.span(at);
        self.frame.node != self.entry
            || self.block.is_some_and(|block| block.contains(span))
            || at.ancestors().take_while(|ancestor| *ancestor != self.entry).any(moves)
    }

    fn function(&mut self, frame: Frame<'a>, at: Syntax<'a>) -> FuncId {
        let method = frame.node;
        if !self.may_move(at) {
            return self.add_function(method, &frame.result);
        }
        let objects =
            parameters(method).into_iter().filter_map(|parameter| frame.objects.get(&parameter));
        let key = (
            method,
            frame
                .receiver
                .iter()
                .chain(objects)
                .map(|object| object.spelling.clone())
                .collect_vec(),
        );
        if let Some(&known) = self.functions.get(&key) {
            return known;
        }
        let id = self.add_function(method, &frame.result);
        let caller = std::mem::replace(&mut self.frame, Frame { id, ..frame });
        self.open.push(method);
        self.define();
        self.open.pop();
        self.frame = caller;
        if let Ok(definition) = &self.program[id].definition {
            self.effects.insert(id, self.effects_outside(&definition.body));
        }
        self.functions.insert(key, id);
        id
    }
}

/// The JVM squares exactly.
fn is_two(exponent: &Expr) -> bool {
    exponent.constant() == Some(2) || matches!(exponent.kind, ExprKind::Float { value: 2.0, .. })
}
