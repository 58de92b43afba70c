//! Where a compiler that obeys the directives does something else than the serial program.
//!
//! Generated code does what a team of one thread would, and leaves private variables alone.

mod concurrency;
mod privatised;

pub(crate) use concurrency::synchronising;

use std::collections::BTreeSet;

use kernlift_analysis::Surroundings;
use kernlift_analysis::syntax::changed_in;
use kernlift_ir::{
    Code, Construct, Dialect, Directive, ExprKind, FuncId, Ownership, Pin, Program, Refusal, Stmt,
    VarId,
};

use crate::{Block, Callee, Offload, Passing};

/// Functions of which it cannot be told how many threads have called them.
const HARMLESS: [&str; 9] =
    ["malloc", "calloc", "realloc", "free", "assert", "exit", "abort", "memcmp", "omp_get_wtime"];

/// Refuses `statements` if their plan would differ from what the compiler makes of them. The pins
/// hold the flags still where the plan depends on them.
pub fn reconcile(
    program: &Program,
    statements: &[&Stmt],
    plan: &Offload,
) -> Result<Vec<Pin>, Refusal> {
    let (block, code): (_, Vec<_>) = match plan {
        Offload::Block(block) => (Some(&**block), block.code().collect()),
        Offload::Loop(_) => (None, statements.iter().map(|&stmt| (program.entry, stmt)).collect()),
    };
    let mut governed = Vec::new();
    for (function, top) in code {
        top.walk(&mut |stmt| {
            let obeyed = program
                .directives_on(stmt)
                .filter(|directive| directive.dialect.feature().is_some());
            governed.extend(obeyed.map(|directive| Governed {
                program,
                directive,
                function,
                stmt,
            }));
        });
    }
    let mut decisive = BTreeSet::new();
    for region in governed {
        let Directive { dialect, is_in_force, .. } = *region.directive;
        let objection = region.lost_scalar().or_else(|| region.in_host_code(block?));
        if objection.is_some() || region.live_privates().next().is_some() {
            decisive.insert((dialect, is_in_force));
        }
        if let Some(refusal) =
            objection.or_else(|| region.loses_threads(block?)).filter(|_| is_in_force)
        {
            return Err(refusal);
        }
    }
    let plans: Vec<_> = match plan {
        Offload::Block(block) => block.plans().collect(),
        Offload::Loop(plan) => vec![&**plan],
    };
    let of_plans = plans.iter().filter_map(|plan| plan.depends_on_team());
    for (directive, refusal) in of_plans.chain(block.and_then(may_start_threads)) {
        if directive.is_in_force {
            return Err(refusal);
        }
        decisive.insert((directive.dialect, false));
    }
    let believed = plans.iter().flat_map(|plan| plan.trace.believed(&plan.sharing));
    decisive.extend(believed.map(|dialect| (dialect, true)));
    let pin = |(dialect, is_in_force): (Dialect, bool)| {
        let (name, not) = (dialect.feature()?, if is_in_force { "" } else { "!" });
        Some(Pin::Condition { name: name.to_owned(), holds: format!("{not}defined({name})") })
    };
    Ok(decisive.into_iter().filter_map(pin).collect())
}

/// A block looks for other threads once, at its start.
fn may_start_threads<'p>(block: &Block<'p>) -> Option<(&'p Directive, Refusal)> {
    let opaque = block.callees.iter().filter(|(_, how)| **how == Callee::Opaque);
    let mut names = opaque.map(|(&function, _)| &*block.program[function].name);
    let name = names.find(|name| !HARMLESS.contains(name))?;
    let directive = block.synchronises()?;
    let reason = format!(
        "the block calls {name}, which may start a thread that uses what {} protects",
        directive.quoted()
    );
    Some((directive, Refusal::new(Code::Directive, directive.span, reason)))
}

/// A directive and its statement.
struct Governed<'a> {
    program: &'a Program,
    directive: &'a Directive,
    function: FuncId,
    stmt: &'a Stmt,
}

impl Governed<'_> {
    /// The variables with a clause that the statement sets, and that may be read after it.
    fn live(&self) -> impl Iterator<Item = VarId> {
        let surroundings = Surroundings::within(self.program, self.function, self.stmt);
        let changed = changed_in(self.stmt).into_iter();
        changed.filter(move |&var| {
            self.directive.ownerships(var).next().is_some() && surroundings.is_live(var)
        })
    }

    fn live_privates(&self) -> impl Iterator<Item = VarId> {
        self.live().filter(|&var| self.directive.discards(var))
    }

    fn refusal(&self, reason: String) -> Refusal {
        Refusal::new(Code::Directive, self.directive.span, reason)
    }

    fn lost_scalar(&self) -> Option<Refusal> {
        let is_private = |var| {
            self.program.directives_within(self.stmt.span).any(|directive| directive.discards(var))
        };
        let is_lost = |&var: &VarId| {
            self.directive.ownerships(var).eq([&Ownership::Unmapped]) && !is_private(var)
        };
        let name = &self.program[self.live().find(is_lost)?].name;
        let clause =
            if self.directive.dialect == Dialect::OpenMp { "map(tofrom: " } else { "copy(" };
        let reason = format!(
            "{} sets {name}, which may be read after it, but is not copied back",
            self.directive.quoted()
        );
        Some(self.refusal(reason).help(format!("add `{clause}{name})`, or `private({name})`")))
    }

    fn in_host_code(&self, block: &Block) -> Option<Refusal> {
        let (program, quoted) = (self.program, self.directive.quoted());
        let is_mixed = |&var: &VarId| match program[var].ty.array() {
            Some(_) => block.variables.get(&var) != Some(&Passing::Own),
            None => !block.is_discarded(var),
        };
        if let Some(var) = self.live_privates().find(is_mixed) {
            let name = &program[var].name;
            let reason =
                format!("{name} is private in {quoted}, and other code may read its old value");
            return Some(
                self.refusal(reason)
                    .help(format!("declare {name} inside the directive's statement")),
            );
        }
        let deed = self
            .directive
            .is(Construct::Threads)
            .then(|| self.telling_deed(self.stmt, true, &mut BTreeSet::new()))??;
        Some(self.refusal(format!("the threads of {quoted} {deed}, so that their number matters")))
    }

    /// A block's host code is serial, which a loop that the CPU's threads share is better without.
    fn loses_threads(&self, block: &Block) -> Option<Refusal> {
        let (directive, span) = (self.directive, self.stmt.span);
        let has_kernel = block
            .steps
            .iter()
            .any(|step| step.stmt.span.contains(span) || span.contains(step.stmt.span));
        (directive.dialect == Dialect::OpenMp && directive.is(Construct::Loop) && !has_kernel)
            .then_some(())?;
        let (_, why) = block.refusals.iter().find(|(refused, _)| *refused == span)?;
        let reason = format!(
            "the loop at {} needs the CPU's threads, as {}",
            self.program.place(span),
            why.reason
        );
        Some(Refusal::new(Code::Directive, why.span, reason))
    }

    /// Something that `stmt` does, by which the program could tell how many threads run it.
    fn telling_deed(
        &self,
        stmt: &Stmt,
        by_all: bool,
        seen: &mut BTreeSet<(FuncId, bool)>,
    ) -> Option<String> {
        let program = self.program;
        let has = |construct| program.directives_on(stmt).any(|directive| directive.is(construct));
        let is_reduced = |&var: &VarId| {
            self.directive.ownerships(var).any(|how| matches!(how, Ownership::Reduction(_)))
        };
        let (mut called, mut reduced) = (Vec::new(), None);
        if has(Construct::Single) {
            stmt.walk_exprs(&mut |node| reduced = reduced.or(node.var().filter(is_reduced)));
        }
        let by_all = by_all && !has(Construct::Single) && !has(Construct::Loop);
        if by_all && has(Construct::Exclusive) {
            return Some(format!("each run {}", program.place(stmt.span)));
        }
        for expr in stmt.expressions() {
            expr.walk(&mut |node| match node.kind {
                ExprKind::Call(function, _) => called.push(function),
                _ => reduced = reduced.or(node.var().filter(|var| by_all && is_reduced(var))),
            });
        }
        if let Some(var) = reduced {
            return Some(format!("each have their own {}", program[var].name));
        }
        let in_callee = called.into_iter().find_map(|function| {
            let name = &*program[function].name;
            match &program[function].definition {
                _ if HARMLESS.contains(&name) || !seen.insert((function, by_all)) => None,
                Ok(definition) => self.telling_deed(&definition.body, by_all, seen),
                Err(_) => (by_all || name.starts_with("omp_") || name.starts_with("acc_"))
                    .then(|| format!("call {name}")),
            }
        });
        let mut children = stmt.children().into_iter();
        in_callee.or_else(|| children.find_map(|child| self.telling_deed(child, by_all, seen)))
    }
}
