//! Types as they are written, and local variables.

use itertools::Itertools;
use kernlift_ir::{Code, Expr, ExprKind, Storage, Type, Unsupported, Var, VarId};

use super::fields::{Owner, Step, is_constant_syntax};
use super::{Lowerer, Outcome, Value, object_problem, problem};
use crate::locals;
use crate::shapes::{Stream, parameters};
use crate::syntax::Syntax;
use crate::types::{Primitive, Ty};

fn dimensions(node: Syntax) -> usize {
    node.fields("dimensions")
        .flat_map(Syntax::all_children)
        .filter(|child| child.kind() == "[")
        .count()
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
            _ => {
                let class = self.classes.named(&crate::classes::type_words(node), node);
                Ty::Object(
                    node.excerpt(),
                    class.filter(|class| !crate::library::is_library(class.file)),
                )
            }
        }
    }

    /// The type of a variable, a parameter or a method's result, unless it is left to be inferred.
    pub(super) fn declared_type(&self, declarator: Syntax<'a>) -> Ty<'a> {
        let declaration = declarator.declaration();
        let is_variadic = declaration.kind() == "spread_parameter";
        let mut unnamed =
            declaration.children().filter(|child| is_variadic && child.kind() != "modifiers");
        let written = declaration.field("type").or_else(|| unnamed.next());
        let ty = written.map_or(Ty::Unknown, |written| self.written_type(written));
        ty.with_dimensions(dimensions(declarator) + usize::from(is_variadic))
    }

    /// The type of an expression, even where it allocates.
    fn inferred_type(&mut self, value: Syntax<'a>) -> Ty<'a> {
        let value = value.without_parentheses();
        let copied = match (value.kind(), value.field("object")) {
            ("array_creation_expression" | "object_creation_expression" | "cast_expression", _) => {
                return self.written_type(value.part("type")).with_dimensions(dimensions(value));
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

    fn local_type(&mut self, declarator: Syntax<'a>) -> Ty<'a> {
        let mut lambda = declarator.ancestors().skip(1).take(2);
        match (self.declared_type(declarator), declarator.field("value")) {
            (Ty::Unknown, Some(value)) if declarator.kind() == "enhanced_for_statement" => {
                self.inferred_type(value).item().unwrap_or(Ty::Unknown)
            }
            (Ty::Unknown, Some(value)) => self.inferred_type(value),
            (Ty::Unknown, None) if lambda.any(Stream::runs) => Ty::Primitive(Primitive::Int),
            (ty, _) => ty,
        }
    }

    pub(super) fn add_variable(&mut self, name: String, ty: Type, at: Syntax<'a>) -> VarId {
        let span = self.span(at);
        let storage = Storage::Automatic;
        self.program.vars.push(Var { name, ty, storage, constant: None, scope: Some(span), span });
        VarId(self.program.vars.len() as u32 - 1)
    }

    /// A variable for each part of a value.
    pub(super) fn add_parts(&mut self, name: &str, ty: &Ty<'a>, at: Syntax<'a>) -> Vec<VarId> {
        let parts = ty.parts().into_iter().enumerate().map(|(number, part)| {
            let name = match number {
                0 => name.to_owned(),
                1 => format!("{name}.length"),
                2 => format!("{name}.lengths"),
                _ => format!("{name}.lengths{}", number - 1),
            };
            self.add_variable(name, part, at)
        });
        let parts = parts.collect_vec();
        self.lengths
            .extend(parts[1..].iter().zip(0..).map(|(&part, depth)| (part, (parts[0], depth))));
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
        self.resolved.types.insert(declarator, ty.clone());
        let parts = self.add_parts(name.text(), &ty, name);
        if !self.frame.node.contains(declarator) {
            self.frame.parameters.extend(&parts);
            self.frame.captured = Some(name.text());
        }
        self.frame.variables.insert(declarator, (ty.clone(), parts.clone()));
        (ty, parts)
    }

    pub(super) fn declare_parameters(&mut self) {
        for parameter in parameters(self.frame.node) {
            if !self.frame.objects.contains_key(&parameter) {
                let (_, parts) = self.local(parameter);
                self.frame.parameters.extend(parts);
            }
        }
    }

    pub(super) fn read(&mut self, var: VarId, at: Syntax<'a>) -> Expr {
        self.expr(ExprKind::Var(var), self.program[var].ty.clone(), at)
    }

    pub(super) fn read_parts(&mut self, ty: Ty<'a>, parts: &[VarId], at: Syntax<'a>) -> Value<'a> {
        Value { ty, parts: parts.iter().map(|&var| self.read(var, at)).collect(), owner: None }
    }

    pub(super) fn local_value(
        &mut self,
        declarator: Syntax<'a>,
        at: Syntax<'a>,
    ) -> Outcome<'a, Value<'a>> {
        let name = at.text();
        if let Some(owner) = self.frame.objects.get(&declarator) {
            return Ok(owner.clone().into());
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
            (Ty::Object(_, Some(class)), _) if self.frame.node == self.entry => {
                Ok(Owner::new(name.to_owned(), class, vec![Step::Local(name)]).into())
            }
            (Ty::Object(class, _), _) => object_problem(
                at,
                format!(
                    "{name} is an object, of type {class}, and a kernel has only numbers and arrays of them"
                ),
            ),
            (ty, parts) => Ok(self.read_parts(ty, &parts, at)),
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
            .filter(|declarator| !self.frame.objects.contains_key(declarator))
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
