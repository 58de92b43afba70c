//! How the variables around a block get into its copy, and back.

use std::collections::BTreeSet;

use kernlift_analysis::syntax::{add_lengths, changed_in, declared, is_pure};
use kernlift_analysis::{Surroundings, reads_first};
use kernlift_ir::{
    Code, Expr, ExprKind, Ownership, Refusal, Route, Section, Span, Stmt, Storage, Type, VarId,
};

use super::{Block, is_text, stream_name};
use crate::scalars::declared_register;
use crate::spread::{distributions, variables};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    /// By value. An array is a pointer to its first item.
    In,
    /// The copy declares its own: no value goes in or out.
    Own,
    /// The copy works on its own, which it takes at the start and stores at the end.
    InOut,
    /// The copy works on the user's variable, which other code may use meanwhile.
    Shared,
    /// A constant that the guard cannot name, so that generated code carries its value.
    Embedded,
    /// A variable that the guard cannot name, and that generated code is linked with.
    Linked,
    /// A function's static variable, of which the copy has its own.
    Kept,
    /// One that the running program looks up in its symbols.
    Located,
}

impl<'p> Block<'p> {
    /// Whether an automatic variable belongs to the function around the block.
    pub(super) fn is_from_outside(&self, var: VarId) -> bool {
        let entry = self.program[self.program.entry].definition.iter();
        let declares = |stmt: &Stmt| declared(stmt).contains(&var);
        entry
            .into_iter()
            .any(|definition| definition.parameters.contains(&var) || declares(&definition.body))
            && !self.statements.iter().any(|stmt| declares(stmt))
    }

    /// Whether the block itself names a variable, but only under directives by which the compiler
    /// gives each thread its own.
    pub(crate) fn is_discarded(&self, var: VarId) -> bool {
        let (program, mut places) = (self.program, Vec::new());
        if !program.directives.iter().any(|directive| directive.is_in_force) {
            return false;
        }
        for (_, stmt) in self.code() {
            stmt.walk_exprs(&mut |node| {
                places.extend((node.var() == Some(var)).then_some(node.span))
            });
        }
        let is_private = |place: Span| {
            let mut around = program.directives_around(place);
            around.any(|directive| {
                self.span.contains(directive.target)
                    && directive.is_in_force
                    && directive.discards(var)
            })
        };
        !places.is_empty() && places.into_iter().all(is_private)
    }

    /// Whether the copy can declare an array of its own, as each of the directive's threads does.
    fn is_private_array(&self, var: VarId) -> bool {
        let (ty, directives) = (&self.program[var].ty, self.program.directives_within(self.span));
        let mut clauses = directives.flat_map(|directive| directive.ownerships(var));
        ty.array().is_some()
            && ty.element_count().is_some()
            && clauses.all(|how| *how == Ownership::Private)
            && self.is_discarded(var)
    }

    /// Whether the block may store a number of the kind that a variable of this type leads to, as a struct leads to any.
    pub fn may_store_in(&self, ty: &Type) -> bool {
        let item =
            std::iter::successors(Some(ty), |pointer| pointer.pointee()).last().unwrap_or(ty);
        let mut found = false;
        for definition in self.program.functions.iter().flat_map(|function| &function.definition) {
            definition.body.walk_exprs(&mut |node| {
                found |= node.target().is_some_and(|place| {
                    place.var().is_none() && (place.ty.same_as(item) || item.record().is_some())
                });
            });
        }
        found
    }

    pub(super) fn pass_variables(&mut self) -> Result<(), Refusal> {
        let program = self.program;
        let mut used = BTreeSet::new();
        for (_, stmt) in self.code() {
            stmt.walk_exprs(&mut |node: &Expr| {
                used.extend(node.var());
                add_lengths(&node.ty, &mut used);
            });
        }
        used.extend(self.marks.calls.values().flat_map(|effects| &effects.own_streams));
        used.extend(self.plans().flat_map(|plan| &plan.trace.inputs).map(|input| input.path.root));
        let changed: BTreeSet<VarId> =
            self.statements.iter().flat_map(|stmt| changed_in(stmt)).collect();
        let changed_anywhere: BTreeSet<VarId> =
            self.code().flat_map(|(_, stmt)| changed_in(stmt)).collect();
        let is_settled = |var: VarId| {
            let is_set = !changed.contains(&var) || reads_first(&self.statements, var);
            program.is_visible(var, self.span) && !self.span.contains(program[var].span) && is_set
        };
        let mut clauses = distributions(program, self.span);
        clauses.retain(|clause| {
            is_pure(program, &clause.array) && variables(&clause.array).into_iter().all(is_settled)
        });
        used.extend(clauses.iter().flat_map(|clause| variables(&clause.array)));
        let mut scratch = self.asserted_scratch()?;
        let parts = |section: &&'p Section| [&section.pointer, &section.first, &section.count];
        scratch.retain(|section| {
            let is_known =
                |part| is_pure(program, part) && variables(part).into_iter().all(is_settled);
            parts(section).into_iter().all(is_known)
        });
        used.extend(scratch.iter().flat_map(parts).flat_map(variables));
        (self.distributions, self.scratch) = (clauses, scratch);
        let [first, last] =
            [0, self.statements.len() - 1].map(|at| Surroundings::of(program, self.statements[at]));
        for var in used {
            let (found, is_changed) = (&program[var], changed.contains(&var));
            let is_static = found.storage == Storage::Static;
            let mut is_lent = false;
            for stmt in &self.statements {
                stmt.walk_exprs(&mut |node| {
                    is_lent |=
                        matches!(&node.kind, ExprKind::AddressOf(place) if place.var() == Some(var))
                });
            }
            if !is_static && self.is_from_outside(var) && !program.is_visible(var, self.span) {
                let reason = format!(
                    "{} is hidden by another variable, and cannot be named at the block",
                    found.name
                );
                return Err(Refusal::new(Code::HiddenName, found.span, reason)
                    .help("rename one of the two"));
            }
            let passing = match () {
                _ if is_text(program, var) || stream_name(program, var).is_some() => continue,
                _ if program.symbols.function_addresses.contains_key(&var) => continue,
                _ if !is_static && !self.is_from_outside(var) => continue,
                _ if is_static && !program.has_name_at(var, self.span) => {
                    match program.route_to(var, self.span) {
                        Some(Route::Linker) => Passing::Linked,
                        Some(Route::Kept) => Passing::Kept,
                        Some(Route::Symbols) => Passing::Located,
                        _ => Passing::Embedded,
                    }
                }
                _ if self.is_private_array(var) => Passing::Own,
                _ if found.ty.array().is_some() => Passing::In,
                _ if found.ty.record().is_some() || is_lent => Passing::Shared,
                _ if found.ty.is_const => Passing::In,
                _ if self.is_discarded(var) && reads_first(&self.statements, var) => Passing::In,
                _ if self.is_discarded(var) => Passing::Own,
                _ if is_static
                    && !program.language.has_addresses()
                    && !changed_anywhere.contains(&var) =>
                {
                    Passing::In
                }
                _ if is_static => Passing::Shared,
                _ if program.language.has_addresses()
                    && (first.is_exposed(var) || last.is_exposed(var)) =>
                {
                    Passing::Shared
                }
                _ if !is_changed => Passing::In,
                _ if !self.exits.is_empty()
                    || last.is_live(var)
                    || reads_first(&self.statements, var) =>
                {
                    Passing::InOut
                }
                _ => Passing::Own,
            };
            if found.storage == Storage::Register
                && matches!(passing, Passing::InOut | Passing::Shared)
            {
                return Err(declared_register(&found.name, found.span));
            }
            self.variables.insert(var, passing);
        }
        Ok(())
    }
}
