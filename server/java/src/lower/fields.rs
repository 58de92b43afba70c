//! Names that are not local: fields, constants, and the objects and classes that have them.

use kernlift_ir::{Expr, ExprKind, Origin, RecordId, Storage, VarId};

use super::{Lowerer, Outcome, Value, object_problem, problem};
use crate::classes::{enclosing, instance_fields, is_accessible, is_static};
use crate::library::is_library;
use crate::locals;
use crate::shapes::is_class_body;
use crate::syntax::Syntax;
use crate::types::Ty;

/// An object that a guard can name. No selection that is accepted changes which one that is.
#[derive(Clone, PartialEq)]
pub(super) struct Owner<'a> {
    /// `this`, `Outer.this`, `grid` or `grid.border`.
    pub spelling: String,
    /// The class that the code at hand takes it for, and the one that the guard does.
    pub class: Syntax<'a>,
    named: Syntax<'a>,
    path: Vec<Step<'a>>,
}

/// A part of the way by which a guard gets to an object or a field.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Step<'a> {
    Local(&'a str),
    /// That of a class around the guard.
    Instance(Syntax<'a>),
    Field {
        field: Syntax<'a>,
        is_qualified: bool,
    },
    Getter(Syntax<'a>),
}

/// A constant with more nodes is read by the guard, like any other field.
const LARGEST_CONSTANT: usize = 100;

pub(super) fn is_constant_syntax(node: Syntax) -> bool {
    let others = [
        "method_invocation",
        "array_access",
        "this",
        "assignment_expression",
        "update_expression",
        "switch_expression",
    ];
    !others.contains(&node.kind())
}

impl<'a> Owner<'a> {
    pub fn new(spelling: String, class: Syntax<'a>, path: Vec<Step<'a>>) -> Owner<'a> {
        Owner { spelling, class, named: class, path }
    }

    /// The same object as one of a class that it inherits from.
    pub fn seen_as(self, class: Syntax<'a>) -> Owner<'a> {
        Owner { class, ..self }
    }

    fn is_this(&self) -> bool {
        self.spelling.rsplit('.').next() == Some("this")
    }
}

impl<'a> From<Owner<'a>> for Value<'a> {
    fn from(owner: Owner<'a>) -> Value<'a> {
        let ty = Ty::of_class(owner.class);
        Value { owner: Some(owner), ..Value::new(ty, Vec::new()) }
    }
}

/// What stands before a dot.
pub(super) enum Qualifier<'a> {
    Class(Syntax<'a>),
    Value(Value<'a>),
}

pub(super) enum Meaning<'a> {
    Local(Syntax<'a>),
    /// With the class in whose scope it was found.
    Field(Syntax<'a>, Syntax<'a>),
}

pub(super) fn not_in_project<'a, T>(at: Syntax<'a>, name: &str, parent: &str) -> Outcome<'a, T> {
    problem(
        at,
        format!("{name} may be inherited from {parent}, whose source is not in the project"),
    )
}

impl<'a> Lowerer<'a> {
    pub(super) fn meaning(&self, name: &str, at: Syntax<'a>) -> Outcome<'a, Option<Meaning<'a>>> {
        for node in at.ancestors() {
            if let Some(local) = locals::in_parent(node, name) {
                return Ok(Some(Meaning::Local(local)));
            }
            let Some(class) =
                node.parent().filter(|parent| is_class_body(*parent)).and_then(Syntax::parent)
            else {
                continue;
            };
            if locals::is_bound_by_pattern(node, name) {
                return problem(
                    at,
                    format!("{name} is bound by a pattern; copy it to a variable of its own"),
                );
            }
            match self.classes.field(class, name) {
                // A private field is not inherited.
                Ok(Some(field))
                    if !field.has_modifier("private") || enclosing(field).next() == Some(class) =>
                {
                    return Ok(Some(Meaning::Field(field, class)));
                }
                Err(_) if self.classes.named(&[name], at).is_some() => return Ok(None),
                Err(parent) => return not_in_project(at, name, parent),
                Ok(_) => {}
            }
        }
        let mut imported = self.classes.importing(name, at.file).into_iter();
        Ok(imported
            .find_map(|class| Some(Meaning::Field(self.classes.field(class, name).ok()??, class))))
    }

    pub(super) fn name(&mut self, node: Syntax<'a>) -> Outcome<'a, Value<'a>> {
        match self.meaning(node.text(), node)? {
            Some(Meaning::Local(declarator)) => {
                self.check_not_hidden(node.text(), node, enclosing(declarator).next())?;
                self.local_value(declarator, node)
            }
            Some(Meaning::Field(field, class)) => {
                self.check_not_hidden(node.text(), node, Some(class))?;
                let ty = self.declared_type(field);
                match self.frame.instance.is_some()
                    && !is_static(field)
                    && self.constant(field, &ty, node).is_none()
                {
                    true => {
                        self.this(class, node).and_then(|object| self.member(object, field, node))
                    }
                    false => self.field(field, class, None, None, node),
                }
            }
            None => problem(
                node,
                format!("{} is not declared in any source of the project", node.text()),
            ),
        }
    }

    /// Fails where a class between `at` and the `scope` in which a name was found may inherit that name.
    pub(super) fn check_not_hidden(
        &self,
        name: &str,
        at: Syntax<'a>,
        scope: Option<Syntax<'a>>,
    ) -> Outcome<'a, ()> {
        let mut passed = enclosing(at).take_while(|class| Some(*class) != scope);
        let parent = passed.find_map(|class| self.classes.unread_parent(class, name));
        match parent.filter(|_| !scope.is_some_and(|scope| is_library(scope.file))) {
            Some(parent) => not_in_project(at, name, parent),
            None => Ok(()),
        }
    }

    /// The class that what stands before a dot names, unless that is a value.
    pub(super) fn named_class(&self, node: Syntax<'a>) -> Option<Syntax<'a>> {
        let words = Some(node.words()).filter(|_| is_name(node))?;
        let is_free = matches!(self.meaning(words.first()?, node), Ok(None));
        is_free.then(|| self.classes.named(&words, node))?
    }

    /// The instance of a class around `at`.
    pub(super) fn this(&mut self, class: Syntax<'a>, at: Syntax<'a>) -> Outcome<'a, Value<'a>> {
        match self.frame.instance.clone() {
            None => Ok(self.named_instance(class, at)?.into()),
            Some(own) if own.ty == Ty::of_class(class) => Ok(self.copied(&own, at)),
            Some(_) => problem(
                at,
                format!("{} belongs to an outer object; make the inner class static", at.excerpt()),
            ),
        }
    }

    /// The variable in which the guard passes an object itself, and the struct for it.
    pub(super) fn owner_variable(
        &mut self,
        owner: &Owner<'a>,
        at: Syntax<'a>,
    ) -> (VarId, RecordId) {
        let (record, key) = (self.record(owner.named), (owner.named, owner.spelling.clone()));
        if !self.fields.contains_key(&key) {
            let ty = self.struct_type(owner.named).pointer_to();
            let var = self.add_variable(owner.spelling.clone(), ty, at);
            self.heap.objects.singles.insert(var);
            self.add_field(key.clone(), vec![var], owner.path.clone());
        }
        (self.fields[&key][0], record)
    }

    /// Whether the guard can pass an object whole, so that the launcher sees its class.
    pub(super) fn is_plain_data(&self, owner: &Owner<'a>) -> bool {
        let mut fields =
            self.classes.lineage(owner.class).into_iter().flatten().flat_map(instance_fields);
        !owner.is_this()
            && fields
                .all(|field| matches!(self.declared_type(field), Ty::Primitive(_) | Ty::Object(..)))
    }

    fn add_field(&mut self, key: (Syntax<'a>, String), parts: Vec<VarId>, path: Vec<Step<'a>>) {
        for &var in &parts {
            let variable = &mut self.program.vars[var.0 as usize];
            (variable.storage, variable.scope) = (Storage::Static, None);
        }
        self.trail.fields.push(parts[0]);
        self.resolved.paths.insert(parts[0], path);
        self.fields.insert(key, parts);
    }

    /// [`Lowerer::this`], where the guard can name it.
    fn named_instance(&self, class: Syntax<'a>, at: Syntax<'a>) -> Outcome<'a, Owner<'a>> {
        let receiver = self.frame.receiver.as_ref();
        if let Some(receiver) =
            receiver.filter(|_| enclosing(self.frame.node).next() == Some(class))
        {
            return Ok(receiver.clone().seen_as(class));
        }
        let depth = enclosing(self.entry).position(|outer| outer == class);
        let spelling =
            match (depth.filter(|_| receiver.is_none_or(Owner::is_this)), class.field("name")) {
                (Some(0), _) => "this".to_owned(),
                (Some(_), Some(name)) => format!("{}.this", name.text()),
                _ => {
                    return problem(
                        at,
                        format!(
                            "{} belongs to an outer object that the guard cannot name",
                            at.excerpt()
                        ),
                    );
                }
            };
        Ok(Owner::new(spelling, class, vec![Step::Instance(class)]))
    }

    /// Notes that the code throws if an object is null.
    pub(super) fn look_into(&mut self, owner: &Owner<'a>, at: Syntax<'a>) {
        if !owner.is_this() {
            let span = self.span(at);
            self.trail.owners.push((self.frame.id, span, owner.spelling.clone()));
        }
    }

    pub(super) fn qualifier(&mut self, node: Syntax<'a>) -> Outcome<'a, Qualifier<'a>> {
        let words = node.words();
        if is_name(node) && self.meaning(words[0], node)?.is_none() {
            if let Some(class) = self.classes.named(&words, node) {
                return Ok(Qualifier::Class(class));
            }
            if words.len() == 1 {
                let whole = node.parent().unwrap_or(node).excerpt();
                return problem(
                    node,
                    format!("{whole} is not declared in any source of the project"),
                );
            }
        }
        self.value(node).map(Qualifier::Value)
    }

    pub(super) fn field_access(&mut self, node: Syntax<'a>) -> Outcome<'a, Value<'a>> {
        let name = node.part("field").text();
        let (class, owner) = match self.qualifier(node.part("object"))? {
            Qualifier::Class(class) if name == "this" => return self.this(class, node),
            Qualifier::Class(class) => (class, None),
            Qualifier::Value(Value { owner: Some(owner), .. }) => (owner.class, Some(owner)),
            Qualifier::Value(object @ Value { ty: Ty::Object(_, Some(class)), .. }) => {
                return match self.classes.field(class, name) {
                    Ok(Some(field)) => self.member(object, field, node),
                    Err(parent) => not_in_project(node, name, parent),
                    Ok(None) => problem(
                        node,
                        format!("{} is not something that a kernel has", node.excerpt()),
                    ),
                };
            }
            Qualifier::Value(array) => return self.length(array, node),
        };
        match self.classes.field(class, name) {
            Ok(Some(field)) => self.field(field, class, owner, None, node),
            Err(parent) => not_in_project(node, name, parent),
            Ok(None) => {
                problem(node, format!("{} is not something that a kernel has", node.excerpt()))
            }
        }
    }

    /// The value of a field that is final and has a constant for its initializer.
    pub(super) fn constant(
        &mut self,
        field: Syntax<'a>,
        ty: &Ty<'a>,
        at: Syntax<'a>,
    ) -> Option<Value<'a>> {
        let is_final =
            field.has_modifier("final") || field.declaration().kind() == "constant_declaration";
        let (&Ty::Primitive(primitive), Some(value)) = (ty, field.field("value")) else {
            return None;
        };
        if !is_final || self.open.contains(&field) || !value.descendants().all(is_constant_syntax) {
            return None;
        }
        if !self.constants.contains_key(&field) {
            self.open.push(field);
            let lowered = (!self.is_too_deep()).then(|| self.number(value).ok()).flatten();
            let lowered = lowered.map(|other| self.narrow(other, primitive, value));
            self.open.pop();
            let size = std::cell::Cell::new(0);
            let is_open = |node: &Expr| {
                matches!(node.kind, ExprKind::Var(_) | ExprKind::Call(..))
                    || size.replace(size.get() + 1) > LARGEST_CONSTANT
            };
            self.constants.insert(field, lowered.filter(|value| !value.any(&is_open)));
        }
        let known = self.constants[&field].clone()?;
        let mut expr = self.copy(&known);
        if let Some(value) = expr.constant().filter(|_| !matches!(expr.kind, ExprKind::Int { .. }))
        {
            expr = self.expr(ExprKind::Int { value, spelling: None }, primitive.ir(), at);
        }
        if field.name() == "NaN" && is_library(field.file) {
            expr.kind = ExprKind::Float { value: f64::NAN, spelling: None };
        }
        let span = self.span(at);
        kernlift_ir::edit_expr(&mut expr, &mut |node| node.span = span);
        if !is_library(field.file) || matches!(field.name(), "PI" | "TAU") {
            expr.origins.insert(0, Origin::Constant(field.name().into()));
        }
        Some(Value::of(primitive, expr))
    }

    /// How the guard names a field of `owner`, or a static one of `class`.
    fn spelling(
        &self,
        field: Syntax<'a>,
        class: Syntax<'a>,
        owner: Option<&Owner<'a>>,
    ) -> Option<String> {
        let (name, is_own) = (field.name(), owner.is_none_or(Owner::is_this));
        let is_hidden = || {
            let member = self
                .entry
                .ancestors()
                .filter(|ancestor| ancestor.parent().is_some_and(is_class_body))
                .last();
            let mut nodes = member.unwrap_or(self.entry).descendants();
            nodes.any(|node| {
                node.text() == name
                    && node != field.field("name").unwrap_or(field)
                    && is_declared(node)
            })
        };
        let is_in_scope = matches!(self.meaning(name, self.entry), Ok(Some(Meaning::Field(found, scope)))
            if found == field && owner.is_none_or(|owner| owner.named == scope));
        // An initialiser may only name a later field with its class or its object.
        let is_later =
            !matches!(self.entry.kind(), "method_declaration" | "constructor_declaration")
                && field.range().start > self.entry.range().start;
        let is_enums = enclosing(field).next().is_some_and(|outer| {
            outer.kind() == "enum_declaration" && enclosing(self.entry).next() == Some(outer)
        });
        if is_enums
            && is_static(field)
            && matches!(self.entry.kind(), "constructor_declaration" | "block")
        {
            return None;
        }
        if is_own && is_in_scope && !is_later && !is_hidden() {
            return Some(name.to_owned());
        }
        let declaring = enclosing(field).next()?;
        let before = match owner {
            Some(owner) => {
                let is_inherited = !field.has_modifier("private") || owner.named == declaring;
                (is_inherited && self.classes.field(owner.named, name) == Ok(Some(field)))
                    .then(|| owner.spelling.clone())
            }
            None => self
                .classes
                .spelling(declaring, self.entry)
                .or_else(|| self.classes.spelling(class, self.entry)),
        };
        let inherits = is_own
            && enclosing(self.entry)
                .any(|outer| self.classes.field(outer, name) == Ok(Some(field)));
        before
            .filter(|_| is_accessible(field, self.entry, inherits))
            .map(|qualifier| format!("{qualifier}.{name}"))
    }

    /// A field of `owner`, or else of `class` or its instance around `at`. Where the guard may not name
    /// it, it calls the `getter`.
    pub(super) fn field(
        &mut self,
        field: Syntax<'a>,
        class: Syntax<'a>,
        owner: Option<Owner<'a>>,
        getter: Option<Syntax<'a>>,
        at: Syntax<'a>,
    ) -> Outcome<'a, Value<'a>> {
        let (text, ty) = (at.excerpt(), self.declared_type(field));
        let owner = owner.filter(|_| !is_static(field));
        owner.iter().for_each(|owner| self.look_into(owner, at));
        if let Some(constant) = self.constant(field, &ty, at) {
            return Ok(constant);
        }
        if matches!(ty, Ty::Object(_, None) | Ty::Unknown)
            || (ty.leads_to_objects() && !self.holds_objects(at))
        {
            return object_problem(
                at,
                format!(
                    "{text} is an object, and a kernel has only those of the project's classes"
                ),
            );
        }
        if field.has_modifier("volatile") {
            return problem(at, format!("{text} is volatile, so a device may not work on a copy"));
        }
        let owner = match owner {
            None if !is_static(field) => Some(self.named_instance(class, at)?),
            given => given,
        };
        let called = getter.zip(owner.as_ref()).filter(|(_, owner)| owner.class == owner.named);
        let called = called.map(|(getter, owner)| {
            (format!("{}.{}()", owner.spelling, getter.name()), Step::Getter(getter))
        });
        let named = self.spelling(field, class, owner.as_ref()).map(|spelling| {
            let is_qualified = spelling != field.name();
            (spelling, Step::Field { field, is_qualified })
        });
        let Some((spelling, step)) = named.or(called) else {
            let declaring = enclosing(field).next().unwrap_or(field).name();
            return problem(
                at,
                format!(
                    "the guard may not read the field {} of {declaring}; make it accessible",
                    field.name()
                ),
            );
        };
        if matches!(step, Step::Getter(_)) || self.may_initialise(field) {
            let span = self.span(at);
            self.trail.early_code.push((self.frame.id, span));
        }
        if let Some(owner) = owner.as_ref().filter(|_| self.holds_objects(at)) {
            let (var, _) = self.owner_variable(owner, at);
            self.heap.guarded.push((field, var));
        }
        let path = owner.into_iter().flat_map(|owner| owner.path).chain([step]).collect();
        if let Ty::Object(_, Some(class)) = ty {
            return Ok(Owner::new(spelling, class, path).into());
        }
        let key = (field, spelling);
        if !self.fields.contains_key(&key) {
            let parts = self.add_parts(&key.1, &ty, field);
            self.add_field(key.clone(), parts, path);
        }
        Ok(self.read_parts(ty, &self.fields[&key].clone(), at))
    }
}

pub(super) fn is_name(node: Syntax) -> bool {
    node.descendants().all(|part| matches!(part.kind(), "identifier" | "field_access" | "."))
}

/// Whether an identifier is the name that some variable is given.
fn is_declared(name: Syntax) -> bool {
    let parent = name.parent().map_or("", Syntax::kind);
    match name.role() {
        Some("name") => !matches!(parent, "method_invocation" | "method_declaration"),
        Some("parameters") => true,
        _ => parent == "inferred_parameters",
    }
}
