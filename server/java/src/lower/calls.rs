//! Calls: which method is meant, and its code for the objects that it is given.

use itertools::Itertools;
use kernlift_ir::limits::{CALL_DEPTH, CALLS};
use kernlift_ir::{Code, Expr, ExprKind, FuncId};

use super::bindings::returns_null;
use super::fields::{Qualifier, is_name};
use super::operators::{Number, unsigned};
use super::structs::record_of;
use super::{Frame, Lowerer, Outcome, Problem, Value, problem};
use crate::classes::{enclosing, is_accessible, is_static, members};
use crate::library::{self, is_library};
use crate::shapes::{Guard, is_loop, parameters};
use crate::stream::Stream;
use crate::syntax::Syntax;
use crate::types::{Primitive, Ty};

/// The methods that a call may mean.
struct Candidates<'a> {
    /// As messages name them.
    name: String,
    methods: Vec<Syntax<'a>>,
    class: Syntax<'a>,
    /// What stands before the dot, unless that is a class.
    object: Option<Value<'a>>,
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
        let (classes, value) = match object.map(|object| self.qualifier(object)) {
            None => (enclosing(at).chain(self.classes.importing(name, at.file)).collect(), None),
            Some(Ok(Qualifier::Class(class))) => (vec![class], None),
            Some(Ok(Qualifier::Value(value))) => match value.ty {
                Ty::Object(_, Some(class)) | Ty::Atomic(class, false) => (vec![class], Some(value)),
                _ => return unknown(),
            },
            Some(Err(problem)) if object.is_some_and(|object| !is_name(object)) => {
                return Err(problem);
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
                Ok(Candidates { name: shown, methods, class, object: value })
            }
            None => unknown(),
        }
    }

    pub(super) fn parameter_types(&self, method: Syntax<'a>) -> Vec<Ty<'a>> {
        parameters(method).into_iter().map(|parameter| self.declared_type(parameter)).collect()
    }

    /// The most specific of the methods that take these arguments as they are.
    pub(super) fn choose(
        &self,
        methods: &[Syntax<'a>],
        class: Syntax<'a>,
        arguments: &[Ty<'a>],
    ) -> Option<Syntax<'a>> {
        let fit = |given: &[Ty<'a>], wanted: &[Ty<'a>]| {
            given.len() == wanted.len()
                && given.iter().zip(wanted).all(|(a, b)| a.fits(b, self.classes))
        };
        let all = methods.iter().filter(|method| !method.has_error());
        let all = all.map(|&method| (method, self.parameter_types(method)));
        let fitting = all.filter(|(_, types)| fit(arguments, types)).collect_vec();
        if let Some((exact, _)) = fitting.iter().find(|(_, types)| types == arguments) {
            return Some(*exact);
        }
        let (best, types) =
            fitting.iter().find(|(_, types)| fitting.iter().all(|(_, other)| fit(types, other)))?;
        // Which class an object fits is not known, nor which methods a class of another project has.
        let is_sole = fitting.iter().all(|(_, other)| other == types || !fit(other, types));
        let is_complete = self.classes.lineage(class).iter().all(Result::is_ok);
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
        if let Some(atomic @ Value { ty: Ty::Atomic(..), .. }) = candidates.object {
            return self.atomic_call(atomic, candidates.class, node);
        }
        let arguments: Vec<_> =
            node.part("arguments").children().map(|argument| self.value(argument)).try_collect()?;
        match arguments.is_empty().then(|| self.gotten(&candidates, node.name())).flatten() {
            Some((field, getter, may_call)) => {
                let Candidates { class, object, .. } = candidates;
                self.resolved.callees.insert(node, (getter, class));
                self.resolved.bodies.insert(getter);
                let object = object.map_or_else(|| self.this(class, node), Ok)?;
                match object.owner {
                    Some(owner) => {
                        self.field(field, class, Some(owner), may_call.then_some(getter), node)
                    }
                    None => self.member(object, field, node),
                }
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
        let method = self.choose(&candidates.methods, candidates.class, &[])?;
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
        arguments: Vec<Value<'a>>,
    ) -> Outcome<'a, Value<'a>> {
        let name = node.all_children().last().map_or("", Syntax::text);
        let candidates = self.candidates(node.children().next(), name, node)?;
        if candidates.object.as_ref().is_some_and(|object| object.owner.is_none()) {
            return problem(
                node,
                format!(
                    "{} is a method of an object that the loop finds; write a lambda",
                    node.excerpt()
                ),
            );
        }
        self.written_call(candidates, arguments, node)
    }

    /// A call that stands in the source.
    fn written_call(
        &mut self,
        candidates: Candidates<'a>,
        arguments: Vec<Value<'a>>,
        node: Syntax<'a>,
    ) -> Outcome<'a, Value<'a>> {
        let types = arguments.iter().map(|argument| argument.ty.clone()).collect_vec();
        let method = self.choose(&candidates.methods, candidates.class, &types);
        self.resolved.callees.extend(method.map(|method| (node, (method, candidates.class))));
        self.call(candidates, arguments, node)
    }

    /// A call of one of the methods that the language itself needs.
    pub(super) fn support(&mut self, name: &str, arguments: Vec<Number>, at: Syntax<'a>) -> Expr {
        self.library_call("Java", name, arguments, at)
    }

    pub(super) fn library_call(
        &mut self,
        class: &str,
        name: &str,
        arguments: Vec<Number>,
        at: Syntax<'a>,
    ) -> Expr {
        let arguments = arguments.into_iter().map(|(primitive, expr)| Value::of(primitive, expr));
        self.library_call_with(class, name, arguments.collect(), at)
            .ok()
            .expect("the library can be lowered")
    }

    pub(super) fn library_call_with(
        &mut self,
        class: &str,
        name: &str,
        arguments: Vec<Value<'a>>,
        at: Syntax<'a>,
    ) -> Outcome<'a, Expr> {
        let class = self.classes.named(&[class], library::file().root());
        let class = class.expect("the library has it");
        let candidates = Candidates {
            name: name.to_owned(),
            methods: self.classes.methods(class, name),
            class,
            object: None,
        };
        Ok(self.call(candidates, arguments, at)?.parts.remove(0))
    }

    pub(super) fn has_too_many_calls(&self) -> bool {
        self.open.len() > CALL_DEPTH || self.functions.len() > CALLS
    }

    /// The struct for an object, if the launcher can make sure that it is of this very class.
    fn exactly(
        &mut self,
        object: Value<'a>,
        class: Syntax<'a>,
        at: Syntax<'a>,
    ) -> Option<Value<'a>> {
        let is_open = class.kind() == "class_declaration"
            && !class.has_modifier("abstract")
            && !class.has_modifier("final");
        let is_passed = object.owner.as_ref().is_none_or(|owner| self.is_plain_data(owner));
        (is_open && is_passed && at.kind() == "method_invocation").then_some(())?;
        let (record, object) = self.as_struct(object, at).ok()?;
        (self.class_of(record) == class).then_some(())?;
        self.struct_of(record).is_exact = true;
        self.resolved.exact_calls.insert(at);
        Some(object)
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
        let Some(method) = self.choose(&candidates.methods, candidates.class, &types) else {
            return refuse(
                Code::HostFunction,
                "has no form that takes just these arguments in a kernel",
            );
        };
        let (result, is_own) = (self.declared_type(method), !is_library(method.file));
        let mut object = match (candidates.object, is_static(method)) {
            (Some(object), true) if object.owner.is_none() => {
                return refuse(Code::Construct, "is static; call it through its class");
            }
            (_, true) => None,
            (None, false) if at.kind() == "method_reference" => {
                return refuse(Code::Construct, "takes its object from the stream; write a lambda");
            }
            (object, false) => Some(object.map_or_else(|| self.this(candidates.class, at), Ok)?),
        };
        let is_open = can_be_overridden(method, candidates.class);
        if is_open {
            object = object.and_then(|object| self.exactly(object, candidates.class, at));
        }
        match result {
            _ if is_open && object.is_none() => {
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
            _ if is_own && self.has_too_many_calls() => {
                return refuse(
                    Code::TooLarge,
                    &format!(
                        "is reached through more than {CALL_DEPTH} nested calls, or {CALLS} in all"
                    ),
                );
            }
            // A kernel's own sort is for a few items.
            _ if !is_own && method.name() == "sort" && arguments[0].scope.is_none() => {
                return refuse(
                    Code::HostFunction,
                    "a kernel has only for an array that the iteration allocates",
                );
            }
            Ty::Void | Ty::Primitive(_) => {}
            Ty::Object(_, Some(_)) if self.holds_objects(at) => {}
            Ty::Array(_, 1) if is_own && self.may_allocate(at) => {}
            _ => {
                return refuse(
                    Code::Type,
                    "returns an array, or an object that a kernel cannot hold",
                );
            }
        }
        if !is_own && method.name() == "pow" && is_two(&arguments[1].parts[0]) {
            let base = self.stored(arguments.remove(0), &result, at)?.remove(0);
            return Ok(Value::of(
                Primitive::Double,
                self.support("square", vec![(Primitive::Double, base)], at),
            ));
        }

        let result_type = match result {
            Ty::Object(_, Some(class)) => self.holder_type(method, class),
            Ty::Array(..) => Ty::Void.ir(),
            _ => result.ir(),
        };
        let mut frame = Frame::new(FuncId(0), method, result.clone(), result_type);
        if let Some(owner) =
            object.take_if(|object| object.owner.is_some()).and_then(|object| object.owner)
        {
            self.look_into(&owner, at);
            frame.receiver = Some(owner);
        }
        let (mut passed, scope) = self.pass(&mut frame, object, arguments, at)?;
        let first = self.ordered(passed.iter_mut().collect(), at);
        let builtin = passed.first().filter(|_| method.has_modifier("native"));
        let (kind, ty) =
            match builtin.and_then(|argument| library::builtin(method.name(), &argument.ty)) {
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
                None => {
                    let function = self.function(frame, at);
                    (ExprKind::Call(function, passed), self.program[function].result.clone())
                }
            };
        let (scope, may_be_null) = (
            scope.filter(|_| ty.pointee().is_some()),
            record_of(&ty).is_some() && returns_null(method),
        );
        let call = self.expr(kind, ty, at);
        if let Ty::Array(..) = result {
            let whole = self.after(first, call, at);
            return match whole.ty.record() {
                Some(_) => Ok(self.unwrapped(whole, result, at)),
                None => refuse(
                    Code::Type,
                    "returns an array that is not a new one of a short, constant length",
                ),
            };
        }
        Ok(Value { scope, may_be_null, ..Value::new(result, vec![self.after(first, call, at)]) })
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

    pub(super) fn function(&mut self, frame: Frame<'a>, at: Syntax<'a>) -> FuncId {
        let (method, frame) =
            (frame.node, Frame { holds_objects: self.holds_objects(at), ..frame });
        if !self.may_move(at) {
            return self.add_function(method, frame.result_type);
        }
        let given = [method].into_iter().chain(parameters(method)).map(|parameter| {
            let owner = if parameter == method {
                frame.receiver.as_ref()
            } else {
                frame.objects.get(&parameter)
            };
            let record = frame.shapes.get(&parameter).map(|types| record_of(&types[0]));
            format!(
                "{:?}",
                (owner.map(|owner| &owner.spelling), record, frame.scopes.contains_key(&parameter))
            )
        });
        let form = format!(
            "{:?}",
            (frame.result_type.record(), frame.holds_objects && !is_library(method.file))
        );
        let key = (method, given.chain([form]).collect_vec());
        if let Some(&known) = self.functions.get(&key) {
            return known;
        }
        let id = self.add_function(method, frame.result_type.clone());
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
