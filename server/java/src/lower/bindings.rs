//! Puts values into variables, parameters and results, where nothing may outlast what it leads to.

use itertools::Itertools;
use kernlift_ir::{Declaration, Expr, Type};

use super::objects::inner;
use super::statements::declarations;
use super::structs::record_of;
use super::{Frame, Lowerer, Outcome, Value, problem, scratch};
use crate::locals::{is_reassigned, meets_null};
use crate::shapes::parameters;
use crate::syntax::Syntax;
use crate::types::Ty;

pub(super) fn returns_null(method: Syntax) -> bool {
    let returns = method.descendants().filter(|node| node.kind() == "return_statement");
    returns.flat_map(Syntax::descendants).any(|node| node.kind() == "null_literal")
}

fn outlasts<T>(at: Syntax<'_>, holder: String) -> Outcome<'_, T> {
    let reason = format!(
        "{} is kept in {holder}, which may outlast what the code has allocated for it",
        at.excerpt()
    );
    problem(at, reason)
}

/// For an array that the iteration has allocated, the types of its parts.
pub(super) fn scratch_types(value: &Value) -> Option<Vec<Type>> {
    let (Ty::Array(_, dimensions) | Ty::Objects(_, dimensions)) = value.ty else { return None };
    value.scope.map(|_| scratch::part_types(&value.parts[0].ty, dimensions))
}

impl<'a> Lowerer<'a> {
    /// The declarations of a variable with its first value.
    pub(super) fn initialise(
        &mut self,
        declarator: Syntax<'a>,
        value: Outcome<'a, Value<'a>>,
        at: Syntax<'a>,
    ) -> Vec<Declaration> {
        if let Ok(Value { owner: Some(owner), .. }) = &value
            && self.may_allocate(declarator)
            && !is_reassigned(declarator)
            && let ty @ Ty::Object(_, Some(class)) = self.local_type(declarator)
        {
            self.resolved.types.insert(declarator, ty);
            self.frame.objects.insert(declarator, owner.clone().seen_as(class));
            return Vec::new();
        }
        let types = value
            .as_ref()
            .ok()
            .filter(|value| value.scope.is_some() && value.ty == self.local_type(declarator));
        self.frame.shapes.extend(types.and_then(scratch_types).map(|types| (declarator, types)));
        let (_, vars) = self.local(declarator);
        let parts = value.and_then(|value| self.kept(declarator, value, true, at)).unwrap_or_else(
            |problem| {
                let types = vars.iter().map(|&var| self.program[var].ty.clone()).collect_vec();
                types.into_iter().map(|ty| self.refused(at, &problem, ty)).collect()
            },
        );
        declarations(vars, parts)
    }

    /// The parts that a variable gets for a value.
    pub(super) fn kept(
        &mut self,
        declarator: Syntax<'a>,
        value: Value<'a>,
        is_first: bool,
        at: Syntax<'a>,
    ) -> Outcome<'a, Vec<Expr>> {
        let (ty, vars) = self.local(declarator);
        let own = self.program[vars[0]].ty.clone();
        let value = match ty {
            Ty::Object(..) if record_of(&own).is_some() => {
                self.held(declarator, value, (&own, meets_null(declarator)), at)?
            }
            _ if !self.frame.shapes.contains_key(&declarator) => {
                return self.stored(value, &ty, at);
            }
            _ if value.ty == ty && value.scope.is_some() => value,
            _ => {
                let reason = format!(
                    "{} stands for an array that the iteration allocates, and for {}; use two variables",
                    declarator.name(),
                    at.excerpt()
                );
                return problem(at, reason);
            }
        };
        if let Some(scope) = value.scope {
            let needed = if is_first {
                Some(declarator)
            } else {
                self.frame.scopes.get(&declarator).copied()
            };
            if !needed.is_some_and(|needed| scope.contains(needed)) {
                return outlasts(at, declarator.name().to_owned());
            }
            if is_first {
                self.frame.scopes.insert(declarator, scope);
            }
            self.heap.objects.allocated.insert(vars[0]);
        }
        Ok(value.parts)
    }

    /// What a `return` gives.
    pub(super) fn returned(&mut self, node: Syntax<'a>) -> Expr {
        let (method, ty) = (self.frame.node, self.frame.result_type.clone());
        if matches!(self.frame.result, Ty::Array(..)) && method != self.entry {
            let whole = self.returned_array(node);
            return whole.unwrap_or_else(|problem| self.refused(node, &problem, ty));
        }
        if !matches!(self.frame.result, Ty::Object(..)) || record_of(&ty).is_none() {
            return self.whole(node, &self.frame.result.clone()).remove(0);
        }
        let value = self
            .value(node)
            .and_then(|value| self.held(method, value, (&ty, returns_null(method)), node));
        let value = value.and_then(|mut value| match value.scope {
            Some(scope) if scope != method => {
                outlasts(node, format!("the result of {}", method.name()))
            }
            _ => Ok(value.parts.remove(0)),
        });
        value.unwrap_or_else(|problem| self.refused(node, &problem, ty))
    }

    /// The arguments of a call, for which `frame` is prepared, and how long all that they lead to lasts.
    pub(super) fn pass(
        &mut self,
        frame: &mut Frame<'a>,
        receiver: Option<Value<'a>>,
        arguments: Vec<Value<'a>>,
        at: Syntax<'a>,
    ) -> Outcome<'a, (Vec<Expr>, Option<Syntax<'a>>)> {
        let (method, holds_objects) = (frame.node, self.holds_objects(at));
        let (mut passed, mut scope) = (Vec::new(), None);
        let receiver = receiver.map(|object| (method, object));
        for (parameter, argument) in
            receiver.into_iter().chain(parameters(method).into_iter().zip(arguments))
        {
            let ty = if parameter == method {
                argument.ty.clone()
            } else {
                self.declared_type(parameter)
            };
            let takes_null = || parameter != method && meets_null(parameter);
            let value = match (&argument.owner, &ty) {
                (Some(owner), &Ty::Object(_, Some(class)))
                    if self.classes.lineage(owner.class).contains(&Ok(class))
                        && !(holds_objects && is_reassigned(parameter)) =>
                {
                    frame.objects.insert(parameter, owner.clone().seen_as(class));
                    continue;
                }
                (_, &Ty::Object(_, Some(class))) if holds_objects && argument.is_null() => {
                    let wanted = self.struct_type(class);
                    self.object_as(argument, &wanted, takes_null(), at)?
                }
                (_, Ty::Object(_, Some(_))) if holds_objects => {
                    self.lent(argument, takes_null(), at)?
                }
                _ if argument.scope.is_some() && argument.ty == ty => argument,
                _ => {
                    passed.extend(self.stored(argument, &ty, at)?);
                    continue;
                }
            };
            let types = scratch_types(&value).unwrap_or_else(|| vec![value.parts[0].ty.clone()]);
            frame.shapes.insert(parameter, types);
            frame.scopes.extend(value.scope.map(|_| (parameter, method)));
            scope = inner(scope, value.scope);
            passed.extend(value.parts);
        }
        Ok((passed, scope))
    }
}
