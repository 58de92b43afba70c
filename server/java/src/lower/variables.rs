//! Types as they are written, and local variables.

use itertools::Itertools;
use kernlift_ir::{Atomic, Code, Expr, ExprKind, Storage, Type, Unsupported, Var, VarId};

use super::fields::{Owner, Step, is_constant_syntax};
use super::structs::record_of;
use super::{Lowerer, Outcome, Value, object_problem, problem};
use crate::classes::enclosing;
use crate::library::{is_atomic, is_library};
use crate::locals::{self, is_reassigned, meets_null};
use crate::shapes::parameters;
use crate::stream::{Stream, function_of};
use crate::syntax::Syntax;
use crate::types::{Primitive, Ty};

fn dimensions(node: Syntax) -> usize {
    node.fields("dimensions")
        .flat_map(Syntax::all_children)
        .filter(|child| child.kind() == "[")
        .count()
}

/// Whether a lambda's parameter is called like that of an earlier stage, whose scope it joins.
fn repeats_name(parameter: Syntax) -> bool {
    let lambda = parameter.ancestors().skip(1).take(2).find_map(Stream::around);
    lambda.is_some_and(|(stream, stages)| {
        let earlier = stream.stages.iter().take(stages).filter_map(|&stage| function_of(stage));
        earlier.flat_map(parameters).any(|other| other.name() == parameter.name())
    })
}

impl<'a> Lowerer<'a> {
    pub(super) fn written_type(&self, node: Syntax<'a>) -> Ty<'a> {
        match (node.kind(), Primitive::named(node.text())) {
            (_, Some(primitive)) => Ty::Primitive(primitive),
            ("void_type", _) => Ty::Void,
            ("array_type", _) => {
                self.written_type(node.part("element")).with_dimensions(dimensions(node))
            }
            ("annotated_type", _) => {
                node.children().last().map_or(Ty::Unknown, |child| self.written_type(child))
            }
            _ if node.text() == "var" => Ty::Unknown,
            _ => match self.classes.named(&crate::classes::type_words(node), node) {
                Some(class) if !is_library(class.file) => Ty::of_class(class),
                Some(class) if is_atomic(class.name()) => Ty::Atomic(class, false),
                _ => Ty::Object(node.excerpt(), None),
            },
        }
    }

    /// The type of a `new` or a cast.
    pub(super) fn created_type(&self, node: Syntax<'a>) -> Ty<'a> {
        self.written_type(node.part("type")).with_dimensions(dimensions(node))
    }

    /// The type of a variable, a parameter or a method's result, unless it is left to be inferred.
    pub(super) fn declared_type(&self, declarator: Syntax<'a>) -> Ty<'a> {
        if let Some(class) =
            enclosing(declarator).next().filter(|_| declarator.kind() == "enum_constant")
        {
            return Ty::of_class(class);
        }
        let declaration = declarator.declaration();
        let is_variadic = declaration.kind() == "spread_parameter";
        let mut unnamed =
            declaration.children().filter(|child| is_variadic && child.kind() != "modifiers");
        let written = declaration.field("type").or_else(|| unnamed.next());
        let ty = written.map_or(Ty::Unknown, |written| self.written_type(written));
        ty.with_dimensions(dimensions(declarator) + usize::from(is_variadic))
    }

    /// The type of an expression, even where it allocates.
    pub(super) fn inferred_type(&mut self, value: Syntax<'a>) -> Ty<'a> {
        let value = value.without_parentheses();
        let copied = match (value.kind(), value.field("object")) {
            ("array_creation_expression" | "object_creation_expression" | "cast_expression", _) => {
                return self.created_type(value);
            }
            ("method_invocation", Some(array)) if value.name() == "clone" => Some(array),
            ("method_invocation", Some(class)) if class.text() == "Arrays" => value
                .part("arguments")
                .children()
                .next()
                .filter(|_| value.name().starts_with("copyOf")),
            _ => None,
        };
        let known = self.frame.temporaries.len();
        let ty = match (copied, self.value(value)) {
            (Some(array), _) => self.inferred_type(array),
            (_, Ok(value)) => value.ty,
            (_, Err(_)) => self.result_type(value).unwrap_or(Ty::Unknown),
        };
        self.frame.temporaries.truncate(known);
        ty
    }

    pub(super) fn local_type(&mut self, declarator: Syntax<'a>) -> Ty<'a> {
        let mut lambda = declarator.ancestors().skip(1).take(2);
        match (self.declared_type(declarator), declarator.field("value")) {
            (Ty::Unknown, Some(value)) if declarator.kind() == "enhanced_for_statement" => {
                self.inferred_type(value).item().unwrap_or(Ty::Unknown)
            }
            (Ty::Unknown, Some(value)) => self.inferred_type(value),
            (Ty::Unknown, None) => match lambda.find_map(Stream::around) {
                Some((stream, stages)) => self.element_type(&stream, stages),
                None => Ty::Unknown,
            },
            (ty, _) => ty,
        }
    }

    pub(super) fn add_variable(&mut self, name: String, ty: Type, at: Syntax<'a>) -> VarId {
        let span = self.span(at);
        let storage = Storage::Automatic;
        self.program.vars.push(Var { name, ty, storage, constant: None, scope: Some(span), span });
        VarId(self.program.vars.len() as u32 - 1)
    }

    /// A name for a variable of the front end's own, which hides none.
    pub(super) fn new_name(&mut self, word: &str) -> String {
        let is_written = self.frame.node.descendants().any(|node| {
            node.text() == word
                && !(node.role() == Some("name")
                    && node.parent().is_some_and(|parent| parent.kind().starts_with("method_")))
        });
        let is_declared =
            parameters(self.frame.node).iter().any(|parameter| parameter.name() == word);
        let numbered = (2..).map(|number| format!("{word}.{number}"));
        let mut names =
            (!is_written && !is_declared).then(|| word.to_owned()).into_iter().chain(numbered);
        names.find(|name| self.frame.names.insert(name.clone())).unwrap_or_default()
    }

    /// A variable for each part of a value.
    pub(super) fn add_parts(&mut self, name: &str, ty: &Ty<'a>, at: Syntax<'a>) -> Vec<VarId> {
        let types = self.part_types(ty);
        let parts = self.add_variables(name, types, true, at);
        if let Ty::Atomic(class, is_array) = *ty {
            self.heap
                .objects
                .atomics
                .insert(parts[0], Atomic { class: class.name().to_owned(), is_array });
        }
        parts
    }

    /// The same for parts of these types. Unless it `has_tables`, each length is a number.
    pub(super) fn add_variables(
        &mut self,
        name: &str,
        types: Vec<Type>,
        has_tables: bool,
        at: Syntax<'a>,
    ) -> Vec<VarId> {
        let parts = types.into_iter().enumerate().map(|(number, part)| {
            let name = match number {
                0 => name.to_owned(),
                1 => format!("{name}.length"),
                2 => format!("{name}.lengths"),
                _ => format!("{name}.lengths{}", number - 1),
            };
            self.add_variable(name, part, at)
        });
        let parts = parts.collect_vec();
        let depths = (0..).map(|depth| if has_tables { depth } else { 0 });
        self.lengths
            .extend(parts[1..].iter().zip(depths).map(|(&part, depth)| (part, (parts[0], depth))));
        parts
    }

    /// The variables of a local one or a parameter, which are made when it is first met.
    pub(super) fn local(&mut self, declarator: Syntax<'a>) -> (Ty<'a>, Vec<VarId>) {
        if let Some(known) = self.frame.variables.get(&declarator) {
            return known.clone();
        }
        // `var x = x` is a mistake, but must not go on for ever.
        self.frame.variables.insert(declarator, (Ty::Unknown, Vec::new()));
        let (ty, name) =
            (self.local_type(declarator), declarator.field("name").unwrap_or(declarator));
        if ty != Ty::Unknown {
            self.resolved.types.insert(declarator, ty.clone());
        }
        let spelling = match repeats_name(declarator) {
            true => self.new_name(name.text()),
            false => name.text().to_owned(),
        };
        let is_own = self.frame.node.contains(declarator)
            || parameters(self.frame.node).contains(&declarator);
        let parts = match (self.frame.shapes.get(&declarator).cloned(), &ty) {
            (Some(types), _) => self.add_variables(&spelling, types, false, name),
            (_, &Ty::Object(_, Some(class))) if is_own && self.may_allocate(declarator) => {
                let types = vec![self.holder_type(declarator, class)];
                self.add_variables(&spelling, types, false, name)
            }
            _ => self.add_parts(&spelling, &ty, name),
        };
        if !is_own {
            self.frame.parameters.extend(&parts);
            self.frame.captured = Some(name.text());
        }
        self.frame.variables.insert(declarator, (ty.clone(), parts.clone()));
        (ty, parts)
    }

    pub(super) fn declare_parameters(&mut self) {
        let method = self.frame.node;
        if let (Some(types), Some(class)) =
            (self.frame.shapes.get(&method).cloned(), enclosing(method).next())
        {
            let name = self.new_name("self");
            let parts = self.add_variables(&name, types, false, method);
            let scope = self.frame.scopes.get(&method).copied();
            self.heap.objects.allocated.extend(scope.map(|_| parts[0]));
            self.frame.instance =
                Some(Value { scope, ..self.read_parts(Ty::of_class(class), &parts, method) });
            self.frame.parameters.extend(parts);
        }
        for parameter in parameters(method) {
            if !self.frame.objects.contains_key(&parameter) {
                let (_, parts) = self.local(parameter);
                self.heap
                    .objects
                    .allocated
                    .extend(self.frame.scopes.get(&parameter).map(|_| parts[0]));
                self.frame.parameters.extend(parts);
            }
        }
    }

    pub(super) fn read(&mut self, var: VarId, at: Syntax<'a>) -> Expr {
        self.expr(ExprKind::Var(var), self.program[var].ty.clone(), at)
    }

    pub(super) fn read_parts(&mut self, ty: Ty<'a>, parts: &[VarId], at: Syntax<'a>) -> Value<'a> {
        Value::new(ty, parts.iter().map(|&var| self.read(var, at)).collect())
    }

    pub(super) fn local_value(
        &mut self,
        declarator: Syntax<'a>,
        at: Syntax<'a>,
    ) -> Outcome<'a, Value<'a>> {
        let name = declarator.name();
        if let Some(owner) = self.frame.objects.get(&declarator) {
            return Ok(owner.clone().into());
        }
        if let Some(known) = self.frame.aliases.get(&declarator).cloned() {
            return Ok(self.copied(&known, at));
        }
        let ty = self.declared_type(declarator);
        if let Some(constant) =
            self.folds_locals.then(|| self.constant(declarator, &ty, at)).flatten()
        {
            return Ok(constant);
        }
        match self.local(declarator) {
            (Ty::Unknown, _) => {
                problem(at, format!("the type of {name} is not known; write it out"))
            }
            (ty @ Ty::Object(..), parts) if record_of(&self.program[parts[0]].ty).is_some() => {
                let mut scope = self.frame.scopes.get(&declarator).copied();
                // The variable is the object, and the next one takes its place.
                if self.program[parts[0]].ty.record().is_some_and(|record| self.is_in_place(record))
                {
                    scope = if is_reassigned(declarator) {
                        Some(at)
                    } else {
                        declarator.declaration().parent()
                    };
                    self.heap.objects.allocated.insert(parts[0]);
                }
                Ok(Value {
                    scope,
                    may_be_null: meets_null(declarator),
                    ..self.read_parts(ty, &parts, at)
                })
            }
            (ty, _) if ty.leads_to_objects() && !self.holds_objects(at) => {
                object_problem(at, format!("{name} leads to objects, outside the selection"))
            }
            (Ty::Object(_, Some(class)), _) if self.frame.node == self.entry => {
                Ok(Owner::new(name.to_owned(), class, vec![Step::Local(name)]).into())
            }
            (Ty::Object(class, _), _) => object_problem(
                at,
                format!(
                    "{name} is an object, of type {class}, and a kernel has only those of the project's classes"
                ),
            ),
            (ty, parts) => Ok(Value {
                scope: self.frame.scopes.get(&declarator).copied(),
                ..self.read_parts(ty, &parts, at)
            }),
        }
    }

    /// The value of an integer expression that the language counts as a constant.
    pub(super) fn constant_integer(&mut self, node: Syntax<'a>) -> Option<i128> {
        if node.descendants().any(|part| !is_constant_syntax(part)) {
            return None;
        }
        let before = std::mem::replace(&mut self.folds_locals, true);
        let value = self.number(node).ok().and_then(|(_, expr)| expr.constant());
        self.folds_locals = before;
        value
    }

    /// Stands for code that cannot be lowered, and may use any variable that it names.
    pub(super) fn unsupported(&mut self, node: Syntax<'a>, reason: String) -> Unsupported {
        let is_variable = |part: &Syntax| {
            part.kind() == "identifier" && !matches!(part.role(), Some("name" | "field"))
        };
        let names = node.descendants().filter(is_variable).map(Syntax::text).unique();
        let declarators = names.filter_map(|name| {
            node.ancestors().find_map(|ancestor| locals::in_parent(ancestor, name))
        });
        let declarators = declarators
            .filter(|found| {
                !self.frame.objects.contains_key(found) && !self.frame.aliases.contains_key(found)
            })
            .collect_vec();
        Unsupported {
            code: Code::Construct,
            reason,
            mentions: declarators
                .into_iter()
                .flat_map(|declarator| self.local(declarator).1)
                .collect(),
        }
    }
}
