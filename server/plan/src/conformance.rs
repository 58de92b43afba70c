//! Where a compiler that obeys the directives does something else than the serial program.
//!
//! Generated code does what the first thread of a team would, and leaves private variables alone.

mod concurrency;
mod declared;
mod phases;
mod private_copies;
mod privatised;
mod teams;

pub(crate) use concurrency::synchronising;

use std::collections::BTreeSet;

use itertools::Itertools;
use kernlift_analysis::syntax::changed_in;
use kernlift_analysis::{Surroundings, false_promises};
use kernlift_ir::{
    Code, Construct, Dialect, Directive, FuncId, Ownership, Pin, Program, Refusal, Span, Stmt,
    Uncallable, VarId,
};

use self::private_copies::PrivateCopy;
use self::teams::Teams;
use crate::block::find_again;
use crate::{Block, Callee, Loss, Offload, Passing, Programs, Shortfall, offload, reaches};

/// Why some code has to be left to the compiler.
struct Objection {
    refusal: Box<Refusal>,
    /// A block may call this function as it is, unless it is the block's own.
    function: FuncId,
    /// What would do instead.
    cure: Option<PrivateCopy>,
}

impl Objection {
    fn new(refusal: Refusal, function: FuncId) -> Objection {
        Objection { refusal: refusal.into(), function, cure: None }
    }
}

/// The dialects that have to be obeyed, or not, for a plan to be right.
type Decisive = BTreeSet<(Dialect, bool)>;

/// The functions, other than the entry, with a directive that kernlift cannot follow.
fn unfollowed(program: &Program) -> Vec<Objection> {
    let functions = (0..program.functions.len() as u32).map(FuncId);
    let objections =
        functions.filter(|&function| function != program.entry).filter_map(|function| {
            let mut within = program.directives_within(program.body(function)?.span);
            let (span, problem) = within.find_map(|it| Some((it.span, it.problem.as_ref()?)))?;
            Some(Objection::new(Refusal::new(Code::Directive, span, problem), function))
        });
    objections.collect()
}

/// The program without the code of the functions that are left to the compiler.
fn withholding(program: &Program, objections: &[Objection]) -> Program {
    let mut without = program.clone();
    for Objection { function, refusal, .. } in objections {
        let why = format!("is left to the compiler, as {}", refusal.reason);
        let place = &mut without.functions[function.0 as usize].definition;
        let code = std::mem::replace(place, Err(Uncallable::new(Code::Directive, why)));
        without.symbols.withheld.extend(code.map(|code| (*function, code)));
    }
    without
}

#[derive(Clone, Copy)]
pub struct Terms<'a> {
    /// See [`offload`].
    pub is_directed: bool,
    /// Whether the compiler is made to give a loop its serial meaning where it lacks a clause.
    pub mends_clauses: bool,
    /// Whether the statements may also run without their guard's copy, whatever the plan is.
    pub may_be_bypassed: &'a dyn Fn() -> bool,
}

/// Plans `statements` as [`offload`] does, unless that would differ from what the compiler makes of
/// them. The pins hold the flags still where the plan depends on them.
pub fn conforming<'p>(
    programs: &'p Programs,
    original: &'p Program,
    statements: &[&'p Stmt],
    terms: Terms,
) -> Result<(Offload<'p>, Vec<Pin>), Refusal> {
    let (mut left, mut decisive) = (unfollowed(original), Decisive::new());
    let mut program = match left.is_empty() {
        true => original,
        false => programs.keep(withholding(original, &left)),
    };
    let declaring = declared::directives(program, statements);
    decisive.extend(declaring.iter().map(|directive| (directive.dialect, directive.is_in_force)));
    if declaring.iter().any(|directive| directive.is_in_force) {
        program = programs.keep(declared::spelled_out(program, &declaring));
    }
    loop {
        let attempt = Attempt { programs, original, program, decisive: decisive.clone() };
        let objections = match attempt.plan(statements, terms) {
            // A copy with static variables of its own has to run every time. No team calls `main`, and no block copies it.
            Ok((Offload::Block(block), pins))
                if block.variables.values().any(|how| *how == Passing::Kept)
                    && original[original.entry].name != "main"
                    && (pins.iter().any(|pin| matches!(pin, Pin::NoTeam))
                        || (terms.may_be_bypassed)()) =>
            {
                let mut without = program.clone();
                without.symbols.local_statics.clear();
                program = programs.keep(without);
                continue;
            }
            Ok((mut plan, pins)) => {
                if let Offload::Block(block) = &mut plan {
                    block.note_left(original, &left);
                }
                return Ok((plan, pins));
            }
            Err(objections) => objections,
        };
        let mut cures = objections.iter().flat_map(|found| &found.cure).dedup().peekable();
        if cures.peek().is_some() {
            let mut cured = program.clone();
            cures.for_each(|copy| decisive.extend([(copy.declare(&mut cured), true)]));
            program = programs.keep(cured);
            continue;
        }
        if let Some(own) = objections.iter().find(|found| found.function == program.entry) {
            let is_called = |found: &&Objection| {
                let body = original.body(found.function).map(|body| body.id);
                statements.iter().any(|stmt| reaches(original, stmt, |it| Some(it.id) == body))
            };
            let cause = left.iter().find(is_called).filter(|_| own.refusal.code == Code::Selection);
            return Err(*cause.unwrap_or(own).refusal.clone());
        }
        program = programs.keep(withholding(program, &objections));
        left.extend(objections);
    }
}

struct Attempt<'p> {
    programs: &'p Programs,
    original: &'p Program,
    /// Without the code of the functions that are left to the compiler.
    program: &'p Program,
    decisive: Decisive,
}

impl<'p> Attempt<'p> {
    fn refuse(&self, refusal: Refusal) -> Vec<Objection> {
        vec![Objection::new(refusal, self.program.entry)]
    }

    /// The same statements in the current program, each with what has been put around it.
    fn find(&self, statements: &[&Stmt]) -> Vec<&'p Stmt> {
        find_again(self.original, self.program, statements)
    }

    fn plan(
        mut self,
        statements: &[&'p Stmt],
        terms: Terms,
    ) -> Result<(Offload<'p>, Vec<Pin>), Vec<Objection>> {
        let (mut in_teams, mut shared, mut needs_no_team) = (Vec::new(), Vec::new(), false);
        let mut by_hand = Vec::new();
        for dialect in [Dialect::OpenAcc, Dialect::OpenMp] {
            let Some(any) = self.program.directives.iter().find(|it| it.dialect == dialect) else {
                continue;
            };
            match (Teams::of(self.program, &self.find(statements), dialect), any.is_in_force) {
                (Ok(teams), true) => {
                    by_hand.extend(teams.by_hand);
                    if dialect == Dialect::OpenMp {
                        (in_teams, shared, needs_no_team) =
                            (teams.functions, teams.loops, teams.has_orphans);
                    }
                    if let Some(serial) = teams.serial {
                        (self.program, needs_no_team) = (self.programs.keep(serial), true);
                        self.decisive.insert((dialect, true));
                    }
                }
                (Ok(Teams { serial: None, .. }), false) => {}
                (Err(objection), true) => return Err(vec![objection]),
                (_, false) => _ = self.decisive.insert((dialect, false)),
            }
        }
        let statements = self.find(statements);
        let plan = offload(self.programs, self.program, statements.clone(), terms.is_directed)
            .map_err(|refusal| self.refuse(refusal))?;
        let kernels = plan.kernels();
        by_hand
            .retain(|(at, _)| !kernels.iter().any(|(it, _)| it.contains(*at) || at.contains(*it)));
        if !by_hand.is_empty() {
            return Err(by_hand.into_iter().map(|(_, objection)| objection).collect());
        }
        self.check_regions(&statements, &plan, &shared, terms)?;
        self.check_plans(&plan)?;
        if let Offload::Block(block) = &plan {
            self.check_callees(block, &in_teams)?;
        }
        let pin = |(dialect, is_in_force): (Dialect, bool)| {
            let (name, not) = (dialect.feature()?, if is_in_force { "" } else { "!" });
            Some(Pin::Condition { name: name.to_owned(), holds: format!("{not}defined({name})") })
        };
        let pins = self.decisive.into_iter().filter_map(pin);
        Ok((plan, pins.chain(needs_no_team.then_some(Pin::NoTeam)).collect()))
    }

    /// `shared` are the loops that the threads of an OpenMP team share.
    fn check_regions(
        &mut self,
        statements: &[&Stmt],
        plan: &Offload,
        shared: &[Span],
        terms: Terms,
    ) -> Result<(), Vec<Objection>> {
        let program = if let Offload::Block(block) = plan { block.program } else { self.program };
        let (block, code): (_, Vec<_>) = match plan {
            Offload::Block(block) => (Some(&**block), block.code().collect()),
            Offload::Loop(_) => {
                (None, statements.iter().map(|&stmt| (program.entry, stmt)).collect())
            }
        };
        let (mut governed, mut objections) = (Vec::new(), Vec::new());
        for (function, top) in code {
            top.walk(&mut |stmt| {
                let obeyed =
                    program.directives_on(stmt).filter(|on| on.dialect.feature().is_some());
                governed.extend(obeyed.map(|directive| Governed {
                    program,
                    directive,
                    function,
                    stmt,
                }));
            });
        }
        for region in governed {
            let Directive { dialect, is_in_force, .. } = *region.directive;
            let lost =
                region.lost_scalar().filter(|_| !(terms.mends_clauses && region.lacks_clause()));
            let objection =
                lost.or_else(|| region.mixed_phases()).or_else(|| region.in_host_code(block?));
            if objection.is_some() || region.live_privates().next().is_some() {
                self.decisive.insert((dialect, is_in_force));
            }
            let objection = objection.or_else(|| {
                region.loses_threads(block.filter(|_| shared.contains(&region.stmt.span))?)
            });
            objections.extend(objection.filter(|_| is_in_force));
        }
        if objections.is_empty() { Ok(()) } else { Err(objections) }
    }

    fn check_plans(&mut self, plan: &Offload) -> Result<(), Vec<Objection>> {
        let plans: Vec<_> = match plan {
            Offload::Block(block) => block.plans().collect(),
            Offload::Loop(plan) => vec![&**plan],
        };
        let mut objections = Vec::new();
        for plan in plans {
            match plan.depends_on_team() {
                Some((directive, refusal)) if directive.is_in_force => {
                    objections.push(Objection::new(refusal, plan.trace.program.entry))
                }
                Some((directive, _)) => _ = self.decisive.insert((directive.dialect, false)),
                None => {}
            }
            let believed = plan.trace.believed(&plan.sharing);
            self.decisive.extend(believed.into_iter().map(|dialect| (dialect, true)));
        }
        if objections.is_empty() { Ok(()) } else { Err(objections) }
    }

    /// Looks at the functions that the block calls as they are. Those `in_teams` must not be among them.
    fn check_callees(&mut self, block: &Block, in_teams: &[FuncId]) -> Result<(), Vec<Objection>> {
        let original = self.original;
        let is_called_as_it_is = |function: &FuncId| {
            !matches!(block.callees.get(function), Some(Callee::Copied))
                && *function != original.entry
        };
        if let Some(&function) = in_teams.iter().find(|function| is_called_as_it_is(function)) {
            let name = &original[function].name;
            let reason = format!("{name} needs its team, and the block has no copy of it");
            let refusal = Refusal::new(Code::Directive, original[function].span, reason);
            return Err(vec![Objection::new(refusal, function)]);
        }
        let Some((directive, refusal)) = block.outrun_by_callee(original) else { return Ok(()) };
        if directive.is_in_force {
            return Err(self.refuse(refusal));
        }
        self.decisive.insert((directive.dialect, false));
        Ok(())
    }
}

impl Block<'_> {
    /// Reports the functions that are left to the compiler, and forgets the loops over threads.
    fn note_left(&mut self, original: &Program, left: &[Objection]) {
        self.refusals.retain(|(span, _)| !span.range().is_empty());
        for &Objection { ref refusal, function, .. } in left {
            if !self.callees.contains_key(&function) {
                continue;
            }
            let (name, reason) = (&original[function].name, &refusal.reason);
            let marked = original.directives.iter().filter(|found| found.is(Construct::Loop));
            for span in marked.map(|directive| directive.target) {
                let body = original.body(function);
                if body.is_some_and(|body| reaches(original, body, |stmt| stmt.span == span)) {
                    let functions = (0..original.functions.len() as u32).map(FuncId);
                    let mut around = functions
                        .filter(|&id| original.body(id).is_some_and(|it| it.span.contains(span)));
                    let what = format!("the block calls {name} as it is, because {reason}");
                    let function = around.next().unwrap_or(function);
                    self.shortfalls.push(Shortfall { loss: Loss::Loop, span, function, what });
                }
            }
        }
    }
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
        let is_copy = |var: VarId| {
            self.program.directives_on(self.stmt).any(|on| on.span == self.program[var].span)
        };
        self.live().filter(move |&var| self.directive.discards(var) && !is_copy(var))
    }

    fn objection(&self, reason: String, help: String) -> Objection {
        let refusal = Refusal::new(Code::Directive, self.directive.span, reason).help(help);
        Objection::new(refusal, self.function)
    }

    fn lost_scalar(&self) -> Option<Objection> {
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
        Some(self.objection(reason, format!("add `{clause}{name})`, or `private({name})`")))
    }

    fn lacks_clause(&self) -> bool {
        let view = Program { entry: self.function, ..self.program.clone() };
        let mut within = self.program.directives_within(self.stmt.span);
        let found = false_promises(&view);
        within.any(|inner| found.iter().any(|it| it.lacks_clause && it.refusal.span == inner.span))
    }

    fn in_host_code(&self, block: &Block) -> Option<Objection> {
        let (program, quoted) = (self.program, self.directive.quoted());
        let is_mixed = |&var: &VarId| match program[var].ty.array() {
            Some(_) => block.variables.get(&var) != Some(&Passing::Own),
            // The copy has one variable for all directives, and one of them may start from its old value.
            None => !block.is_discarded(var) || block.variables.get(&var) == Some(&Passing::In),
        };
        let mixed: Vec<_> = self.live_privates().filter(is_mixed).collect();
        let name = &program[*mixed.first()?].name;
        let reason =
            format!("{name} is private in {quoted}, and other code may read its old value");
        let help = format!("declare {name} inside the directive's statement");
        Some(Objection { cure: PrivateCopy::of(self, &mixed), ..self.objection(reason, help) })
    }

    /// A block's host code is serial, which a loop that the CPU's threads share is better without.
    fn loses_threads(&self, block: &Block) -> Option<Objection> {
        let span = self.stmt.span;
        let mut steps = block.steps.iter().map(|step| step.stmt.span);
        (!steps.any(|step| step.contains(span) || span.contains(step))).then_some(())?;
        let (_, why) = block.refusals.iter().find(|(refused, _)| *refused == span)?;
        let place = self.program.place(span);
        let reason = format!("the loop at {place} needs the CPU's threads: {}", why.reason);
        Some(Objection::new(Refusal::new(Code::Directive, why.span, reason), self.function))
    }
}
