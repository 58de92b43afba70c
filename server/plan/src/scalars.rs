//! How the scalars from outside get in and out.

use std::collections::BTreeSet;

use kernlift_analysis::syntax::{is_place, steps_in};
use kernlift_analysis::{
    Access, FrameId, InputId, ObjectId, ObjectKind, Path, Role, Slot, Surroundings, operands_of,
};
use kernlift_ir::{
    BinaryOp, Code, Expr, ExprKind, Program, Refusal, Span, StmtKind, Storage, Type,
};

use crate::Plan;

/// Whether C lets a store through a pointer to `memory` change a scalar of type `scalar`.
pub(crate) fn may_alias(program: &Program, memory: &Type, scalar: &Type) -> bool {
    match (memory.element().record(), memory.element().int(), scalar.int()) {
        (Some(record), ..) => {
            program[record].fields.iter().any(|field| may_alias(program, &field.ty, scalar))
        }
        (_, Some(item), other) => {
            item.bits == 8 || other.is_some_and(|other| other.bits == item.bits)
        }
        _ => memory.element().same_as(scalar),
    }
}

pub(crate) fn declared_register(name: &str, declaration: Span) -> Refusal {
    let reason =
        format!("{name} is declared register, so that the launcher cannot be given its address");
    Refusal::new(Code::Variable, declaration, reason)
        .help("remove the word register; compilers ignore it")
}

impl<'p> Plan<'p> {
    /// Whether the kernel's own code names the scalar that this access stores to.
    pub(crate) fn is_direct(&self, access: &Access) -> bool {
        access.frame == FrameId::ROOT
            && self.trace.site(access.frame, access.expr).is_some_and(|site| site.input.is_some())
    }

    /// The same, or that it has a pointer which leads nowhere else.
    fn is_sure_store(&self, access: &Access) -> bool {
        let is_alike = |&at: &usize| self.trace.accesses[at].location == access.location;
        let site =
            self.trace.site(access.frame, access.expr).filter(|_| access.frame == FrameId::ROOT);
        site.is_some_and(|site| site.slots.len() == 1 && site.accesses.iter().all(is_alike))
    }

    /// Whether the launcher stores a new value in this scalar.
    pub fn is_result(&self, input: InputId) -> bool {
        self.scalars.get(&input).is_some_and(|scalar| {
            scalar.is_live || matches!(scalar.role, Role::Reduction { .. } | Role::Companion(_))
        })
    }

    /// The `++` and `--` in the selected loop's condition, which run once more than its body.
    pub fn steps_in_condition(&self) -> Vec<&'p Expr> {
        let condition = self.trace.selected.as_loop().and_then(|code| code.condition.as_ref());
        condition.and_then(|condition| steps_in(self.trace.program, condition)).unwrap_or_default()
    }

    /// The value that the selected loop's header gives a scalar from outside.
    pub fn preset(&self, input: InputId) -> Option<&'p Expr> {
        let StmtKind::Expr(init) = &self.trace.selected.as_loop()?.init.as_ref()?.kind else {
            return None;
        };
        operands_of(BinaryOp::Comma, init).into_iter().rev().find_map(|item| match &item.kind {
            ExprKind::Assign(target, value)
                if self.trace.site(FrameId::ROOT, target)?.input == Some(input) =>
            {
                Some(&**value)
            }
            _ => None,
        })
    }

    pub(crate) fn place_scalars(&mut self, surroundings: &Surroundings) -> Result<(), Refusal> {
        self.check_init()?;
        for (&input, scalar) in &self.scalars {
            let (found, outer) = (&self.trace[input], self.trace.outermost());
            let refuse = |why: &str, help: String| {
                Err(Refusal::new(Code::Variable, found.first_use, format!("{} {why}", found.name))
                    .help(help))
            };
            let mut stores = self
                .trace
                .accesses_of(scalar.object)
                .filter(|(at, access)| access.writes && outer.accesses.contains(at));
            let is_direct = stores.all(|(_, access)| self.is_sure_store(access));
            if !self.is_result(input) {
                continue;
            }
            if let Some(induction) = outer
                .inductions
                .iter()
                .find(|found| found.slot == Slot::Scalar(input) && scalar.role == Role::Induction)
            {
                let is_named = |object: ObjectId| {
                    self.trace[object].input().is_some()
                        && self.trace[object]
                            .element
                            .same_as(found.ty.pointee().unwrap_or(&found.ty).element())
                };
                if !self.trace.atoms.on_host(&induction.start)
                    || (found.ty.pointee().is_some() && !induction.object.is_some_and(is_named))
                {
                    return refuse(
                        "is used after the loop, and where it starts cannot be worked out beforehand",
                        format!("set {} before the loop", found.name),
                    );
                }
                continue;
            }
            if found.ty.pointee().is_some() {
                return refuse(
                    "is a pointer that the loop sets and that may be used after it",
                    format!("declare {} in the loop, or keep an index instead", found.name),
                );
            }
            let is_flagged = match scalar.role {
                Role::Private { always } => !always || self.levels.len() > 1,
                Role::Companion(_) => true,
                Role::Reduction { fold, .. } => fold.is_noted(),
                _ => false,
            };
            if is_flagged && !is_direct {
                return refuse(
                    "is set through a pointer in only some iterations, and may be used after the loop",
                    format!("declare {} in the loop", found.name),
                );
            }
            self.flagged.extend(is_flagged.then_some(input));
            self.combined.extend((scalar.role != Role::Preset).then_some(input));
        }
        self.watched = self.watched_scalars(surroundings);
        let is_register = |input: &InputId| {
            self.trace.program[self.trace[*input].path.root].storage == Storage::Register
                && !self.trace[*input].path.is_indirect()
        };
        let structs = (0..self.trace.inputs.len())
            .map(InputId)
            .filter(|&input| self.trace[input].ty.record().is_some());
        let results = self.scalars.keys().copied().filter(|&input| self.is_result(input));
        match results.chain(structs).find(is_register) {
            Some(input) => {
                let found = &self.trace[input];
                Err(declared_register(&found.name, self.trace.program[found.path.root].span))
            }
            None => Ok(()),
        }
    }

    /// The launcher repeats the header's assignments to results, so these must be simple.
    fn check_init(&self) -> Result<(), Refusal> {
        for access in self.trace.accesses[..self.trace.outermost().accesses.start]
            .iter()
            .filter(|access| access.writes)
        {
            let Some(input) = self.trace[access.location.object].scalar() else { continue };
            let is_simple = |value: &Expr| {
                !value.any(&|node| {
                    let named = self.trace.site(FrameId::ROOT, node).and_then(|site| site.input);
                    let is_scalar = named.is_some_and(|named| {
                        self.trace[named].ty.is_arithmetic() && !self.scalars.contains_key(&named)
                    });
                    node.target().is_some()
                        || matches!(node.kind, ExprKind::Call(..) | ExprKind::Index(..))
                        || (node.ty.is_arithmetic() && is_place(node) && !is_scalar)
                })
            };
            let is_on_host = self.is_result(input) && self.scalars[&input].role != Role::Induction;
            let is_once = self.trace.accesses[..self.trace.outermost().accesses.start]
                .iter()
                .filter(|other| other.location == access.location && other.writes)
                .count()
                == 1;
            let is_update = (self.trace.site(access.frame, access.expr)).is_some_and(|site| {
                site.accesses.iter().any(|&at| !self.trace.accesses[at].writes)
            });
            if !is_once || is_update || (is_on_host && !self.preset(input).is_some_and(is_simple)) {
                let name = &self.trace[input].name;
                let refusal = Refusal::new(
                    Code::Variable,
                    access.expr.span,
                    format!(
                        "the loop's header sets {name} in a way that the launcher cannot repeat"
                    ),
                );
                return Err(refusal.help(format!("set {name} before the loop")));
            }
        }
        Ok(())
    }

    /// The numbers and pointers from outside that the loop uses, and that a pointer may lead to.
    fn reachable_scalars(&self, surroundings: &Surroundings) -> Vec<InputId> {
        let (trace, program) = (&self.trace, self.trace.program);
        let used =
            trace.input_ids().filter(|&input| trace.is_used(input)).map(|input| &trace[input].path);
        let paths: BTreeSet<Path> =
            used.flat_map(|path| [path.pointers(), vec![path.clone()]].concat()).collect();
        let is_reachable = |&input: &InputId| {
            let (found, root) = (&trace[input], &program[trace[input].path.root]);
            let is_variable = || {
                program.language.has_addresses()
                    && !root.ty.is_const
                    && root.storage != Storage::Register
                    && surroundings.is_exposed(found.path.root)
            };
            (found.ty.is_arithmetic() || found.ty.pointee().is_some())
                && !found.is_embedded
                && paths.contains(&found.path)
                && (found.path.is_indirect() || is_variable())
        };
        trace.input_ids().filter(is_reachable).collect()
    }

    /// Those that may be the same memory as something else that the loop uses, with one written.
    /// Types have no say in that, as any build may be given `-fno-strict-aliasing`.
    fn watched_scalars(&self, surroundings: &Surroundings) -> BTreeSet<InputId> {
        let (trace, reachable) = (&self.trace, self.reachable_scalars(surroundings));
        let is_watched = |&input: &InputId| {
            let (owner, is_written) =
                (trace[input].path.pointee(), self.scalars.contains_key(&input));
            let meets_array = |&object: &ObjectId| {
                let is_apart = matches!(trace[object].kind, ObjectKind::Declared(array) if trace[array].path.pointee() == owner);
                !is_apart
                    && !trace[object].is_allocated()
                    && (is_written || trace.is_written(object))
            };
            let meets_scalar = |other: &InputId| {
                trace[*other].path.pointee() != owner
                    && (is_written || self.scalars.contains_key(other))
            };
            trace.may_not_exist(input)
                || self.buffers.keys().any(meets_array)
                || reachable.iter().any(meets_scalar)
        };
        reachable.iter().copied().filter(is_watched).collect()
    }
}
