//! The body of an iteration as the plan schedules it, with variables standing in for elements.

use std::collections::{BTreeSet, HashMap};
use std::mem::take;
use std::ptr::from_ref;
use std::rc::Rc;

use itertools::Itertools;
use kernlift_analysis::{ObjectId, Slot};
use kernlift_ir::{Declaration, Expr, ExprKind, Initializer, Stmt, StmtKind, Type};
use kernlift_plan::Space;
use kernlift_plan::schedule::{Stage, Staged, Step};

use super::statements::Printed;
use super::{Printer, Side, Use};
use crate::names::{Key, field_name};
use crate::text::{Code, Lines, comment, guarded};

/// How the kernel's own code is being printed.
#[derive(Default)]
pub(super) struct Staging {
    /// What is printed in the place of some reads and writes.
    pub stand_ins: HashMap<*const Expr, Code>,
    /// The variables that are declared ahead of all stages. Held elements are too, if this is set.
    pub carried: Option<BTreeSet<Slot>>,
    /// The subscript that picks this iteration's from among those.
    pub lane: Option<Code>,
    /// By their names, the copies that stand for this iteration's for a while.
    pub copies: HashMap<String, String>,
    /// The flag that a `break` sets, since it only leaves one round of its loop.
    pub stop: Option<Code>,
}

impl<'a> Printer<'a> {
    fn is_staging(&self) -> bool {
        self.side == Side::Device && self.is_root()
    }

    pub(super) fn stand_in(&self, place: &Expr) -> Option<Code> {
        self.staging.stand_ins.get(&from_ref(place)).filter(|_| self.is_staging()).cloned()
    }

    fn is_carried(&self, slot: Slot) -> bool {
        self.is_staging() && self.staging.carried.as_ref().is_some_and(|all| all.contains(&slot))
    }

    pub(super) fn in_lane(&self, name: String) -> Code {
        if let Some(copy) = self.staging.copies.get(&name) {
            return Code::atom(copy);
        }
        let name = Code::atom(name);
        self.staging.lane.as_ref().map_or(name.clone(), |lane| name.item(lane))
    }

    /// This iteration's variable of that name.
    pub(super) fn own(&self, slot: Slot, name: String) -> Code {
        if self.is_carried(slot) { self.in_lane(name) } else { Code::atom(name) }
    }

    pub(super) fn slot_identifier(&mut self, slot: Slot) -> String {
        match slot {
            Slot::Local(_, var) => self.local_name(var),
            Slot::Cell(input) => self.cell_name(input),
            Slot::Result(_) => unreachable!("a helper's result is no variable of the kernel's"),
        }
    }

    /// What is left of a declaration whose variable has been declared ahead.
    pub(super) fn carried_variable(&mut self, slot: Slot, found: &Declaration) -> Option<Printed> {
        let name = self.is_carried(slot).then(|| self.local_name(found.var))?;
        let value = match &found.initializer {
            Some(Initializer::Value(value)) => self.expr(value),
            Some(list) => self.compound(list, &self.program[found.var].ty),
            None => return Some(Printed::default()),
        };
        Some(Printed::code(&self.in_lane(name).assigned("=", &value)))
    }

    /// A name such as `bodies_mass_tile` for what stands in for a place.
    pub(super) fn name_for(&mut self, object: ObjectId, place: &Expr, role: &str) -> String {
        let (mut words, mut part) = (vec![role.to_owned()], place);
        while let ExprKind::Member(base, field) = &part.kind
            && self.site(part).is_none_or(|site| site.input.is_none())
        {
            words.extend(base.ty.record().map(|record| field_name(self.program, record, *field)));
            part = base;
        }
        words.push(self.array_name(object));
        let wanted = words.iter().rev().map(|word| word.trim_end_matches('_')).join("_");
        self.names.fresh(Key::Made(format!("{} {role}", place.id.0)), &wanted)
    }

    /// The parameter that holds the number of iterations of an inner loop.
    pub(super) fn inner_count(&mut self, traced: usize) -> String {
        let inner = &self.trace.loops[traced];
        let counter = inner.inductions.first().map(|found| self.slot_identifier(found.slot));
        let count = inner.count.clone().unwrap_or_default();
        let wanted =
            format!("{}_count", counter.unwrap_or("inner".to_owned()).trim_end_matches('_'));
        let name = self.names.fresh(Key::Made(format!("count {count:?}")), &wanted);
        self.formulas.push((name.clone(), count));
        name
    }

    fn held_name(&mut self, at: usize) -> String {
        let held = &self.schedule.held[at];
        self.name_for(held.object, held.uses[0], "own")
    }

    /// Starts on a body in which the elements that `is_held` have their variables.
    fn hold(&mut self, is_held: impl Fn(bool) -> bool) {
        let schedule = Rc::clone(&self.schedule);
        for (at, held) in
            schedule.held.iter().enumerate().filter(|(_, held)| is_held(held.is_stored))
        {
            let name = self.held_name(at);
            let own = self.in_lane(name);
            self.staging
                .stand_ins
                .extend(held.uses.iter().map(|&place| (from_ref(place), own.clone())));
        }
    }

    /// A place as it lies in memory.
    pub(super) fn in_memory(&mut self, place: &Expr) -> Code {
        let stand_ins = take(&mut self.staging.stand_ins);
        let code = self.expr(place);
        self.staging.stand_ins = stand_ins;
        code
    }

    fn scheduled(&mut self, step: Step) -> Printed {
        let at = match step {
            Step::Run(stmt) => return self.statement(stmt),
            Step::Load(at) | Step::Store(at) => at,
        };
        let (schedule, name) = (Rc::clone(&self.schedule), self.held_name(at));
        let held = &schedule.held[at];
        let (own, place) = (self.in_lane(name.clone()), self.in_memory(held.uses[0]));
        let test = held.only_with.map(|traced| format!("{} > 0", self.inner_count(traced)));
        if let Step::Store(_) = step {
            let store = Printed::code(&place.assigned("=", &own)).lines;
            return Printed::one(
                test.map_or(store.clone(), |test| guarded(&format!("if ({test})"), store)),
            );
        }
        let value =
            test.map_or(place.argument(), |test| format!("{test} ? {} : 0", place.argument()));
        let declared = self.declaration(&held.uses[0].ty.unqualified(), &name, Space::Private);
        match (self.staging.carried.is_some(), held.is_loaded) {
            (true, true) => Printed::one(vec![format!("{} = {value};", own.text)]),
            (true, false) => Printed::default(),
            (false, true) => Printed::one(vec![format!("{declared} = {value};")]),
            (false, false) => Printed::one(vec![format!("{declared};")]),
        }
    }

    pub(super) fn run(&mut self, steps: &[Step]) -> Lines {
        steps.iter().map(|&step| self.scheduled(step)).collect::<Printed>().lines
    }

    /// One iteration on its own, with all its variables.
    pub(super) fn whole_iteration(&mut self) -> Lines {
        let (depth, schedule) = (self.plan.levels.len(), Rc::clone(&self.schedule));
        self.mentioned.clear();
        self.hold(|is_stored| is_stored);
        let body = match &schedule.steps {
            Some(steps) => {
                let lines = self.run(steps);
                self.headed(0..depth, lines)
            }
            None => self.iteration(depth),
        };
        self.staging = Staging::default();
        let own = self.own_variables(|printer, input| !printer.plan.combined.contains(&input));
        [self.standing_flags(), self.restart_rounds(), own, body].concat()
    }

    /// Gives distinct names to variables whose scopes change.
    pub(super) fn name_carried(&mut self) {
        let schedule = Rc::clone(&self.schedule);
        let staged = schedule.lanes.iter().chain(&schedule.tiles).collect_vec();
        for &slot in staged.iter().flat_map(|staged| &staged.carried) {
            if let Slot::Local(_, var) = slot {
                self.names.own(Key::Hoisted(var), &self.program[var].name);
            }
        }
        let mut declared = Vec::new();
        self.trace.selected.walk(&mut |stmt| {
            if let StmtKind::Declare(found) = &stmt.kind {
                declared.extend(found.iter().map(|own| own.var).filter(|_| !staged.is_empty()));
            }
        });
        for var in declared {
            let name = self.local_name(var);
            if self.names.is_taken(&name) {
                self.names.fresh(Key::Hoisted(var), &name);
            }
        }
    }

    /// Starts on a body in stages. Gives the names, types and memories of what has to be declared ahead.
    pub(super) fn begin_stages(
        &mut self,
        staged: &Staged,
        lane: Option<Code>,
    ) -> Vec<(String, Type, Space)> {
        self.staging =
            Staging { carried: Some(staged.carried.clone()), lane, ..Staging::default() };
        self.mentioned.clear();
        self.hold(|_| true);
        let mut ahead = Vec::new();
        for &slot in &staged.carried {
            let ty = self.trace.slot_type(slot).unqualified();
            ahead.push((self.slot_identifier(slot), ty, self.plan.slot_space(slot)));
        }
        for at in 0..self.schedule.held.len() {
            let ty = self.schedule.held[at].uses[0].ty.unqualified();
            ahead.push((self.held_name(at), ty, Space::Private));
        }
        ahead
    }

    /// Puts stages into the levels outside them, and declares the variables that remain.
    pub(super) fn end_stages(&mut self, staged: &Staged, lines: Lines) -> Lines {
        self.staging = Staging::default();
        let lines = self.headed(0..staged.depth, lines);
        [self.own_variables(|_, input| !staged.carried.contains(&Slot::Cell(input))), lines]
            .concat()
    }

    /// What `print` gives, after the variables that only this stage has.
    pub(super) fn stage(
        &mut self,
        staged: &Staged,
        print: impl FnOnce(&mut Self) -> Lines,
    ) -> Lines {
        let is_common = |used: &Use| matches!(used, Use::Cell(input) if staged.common.contains(&Slot::Cell(*input)));
        let mut outer = take(&mut self.mentioned);
        let mut lines = print(self);
        if !lines.is_empty() {
            lines = self.headed(staged.depth..self.plan.levels.len(), lines);
        }
        let common = self.uses.iter().copied().filter(is_common).collect_vec();
        self.uses.retain(|used| !is_common(used));
        let own = self.own_variables(|_, input| !staged.carried.contains(&Slot::Cell(input)));
        self.uses.extend(common);
        outer.extend(self.mentioned.intersection(&staged.common));
        self.mentioned = outer;
        [own, lines].concat()
    }

    /// The loop that a stage stands for, and the comments on it.
    pub(super) fn loop_of(&self, stage: &Stage) -> Option<(&'a Stmt, Lines)> {
        let (Stage::Lockstep { traced, .. } | Stage::Masked { traced, .. }) = stage else {
            return None;
        };
        let stmt = self.trace.loops[*traced].stmt;
        let notes = stmt.comments.before.iter().chain(&stmt.comments.beside);
        Some((stmt, notes.flat_map(|text| comment(text)).collect()))
    }
}
