//! The body of an iteration as the plan schedules it, with variables standing in for elements.

use std::collections::{BTreeSet, HashMap};
use std::mem::take;
use std::rc::Rc;

use itertools::Itertools;
use kernlift_analysis::{ObjectId, Slot};
use kernlift_ir::{self as ir, Declaration, ExprId, ExprKind, Initializer, StmtKind};
use kernlift_kir::{Expr, Stmt, Variable, expr};
use kernlift_plan::Space;
use kernlift_plan::schedule::{Stage, Staged, Step, Unused};

use crate::code::statements::{comments, sequence};
use crate::lowerer::{Lowerer, Use};
use crate::names::{Key, field_name};

/// How the kernel's own code is being lowered.
#[derive(Default)]
pub struct Staging {
    /// What takes the place of some reads and writes.
    pub stand_ins: HashMap<ExprId, Expr>,
    /// The variables that are declared ahead of all stages. Replaced elements are too, if this is set.
    pub carried: Option<BTreeSet<Slot>>,
    /// The subscript that picks this iteration's from among those.
    pub lane: Option<String>,
    /// Whether a stage repeats only what it needs of the statements between levels.
    pub is_sparing: bool,
    pub unused: Unused,
}

/// A variable that is declared ahead of all stages, with its type in the source.
pub struct Ahead {
    pub variable: Variable,
    pub ty: ir::Type,
}

impl<'a> Lowerer<'a> {
    fn is_staging(&self) -> bool {
        self.is_on_device() && self.is_root()
    }

    pub fn stand_in(&self, place: &ir::Expr) -> Option<Expr> {
        self.kernel.staging.stand_ins.get(&place.id).filter(|_| self.is_staging()).cloned()
    }

    pub fn replace_uses(&mut self, uses: &[&ir::Expr], stand_in: &Expr) {
        self.kernel.staging.stand_ins.extend(uses.iter().map(|place| (place.id, stand_in.clone())));
    }

    /// Whether a statement only served the subscripts of reads that have stand-ins.
    pub fn is_unused(&self, stmt: &ir::Stmt) -> bool {
        self.is_staging() && self.kernel.staging.unused.statements.contains(&stmt.id)
    }

    pub fn is_carried(&self, slot: Slot) -> bool {
        self.is_staging()
            && self.kernel.staging.carried.as_ref().is_some_and(|all| all.contains(&slot))
    }

    /// This iteration's variable of that name, which has been declared ahead.
    pub fn in_lane(&self, name: String) -> Expr {
        self.kernel.staging.lane.iter().fold(name.into(), Expr::item)
    }

    /// What is left of a declaration whose variable has been declared ahead, or is of no use.
    pub fn carried_variable(&mut self, slot: Slot, declaration: &Declaration) -> Option<Vec<Stmt>> {
        if self.is_staging() && self.kernel.staging.unused.variables.contains(&slot) {
            return Some(Vec::new());
        }
        let name = self.is_carried(slot).then(|| self.local_name(declaration.var))?;
        let (variable, ty) = (self.in_lane(name), &self.program[declaration.var].ty);
        Some(
            declaration
                .initializer
                .as_ref()
                .map(|given| self.initialise(variable, given, ty))
                .unwrap_or_default(),
        )
    }

    /// Assigns what an initializer gives. An array that has been declared ahead is all zeros.
    fn initialise(&mut self, place: Expr, given: &Initializer, ty: &ir::Type) -> Vec<Stmt> {
        match (given, ty.array()) {
            (Initializer::Value(value), _) => vec![place.assign(self.expr(value)).into()],
            (list, None) => vec![place.assign(self.compound(list, ty)).into()],
            (Initializer::List(items), Some((item, _))) => {
                let is_zero = |value: &&ir::Expr| value.as_written().constant() == Some(0);
                let items =
                    items.iter().enumerate().filter_map(|(at, given)| Some((at, given.as_ref()?)));
                let items = items.filter(|(_, given)| !given.values().iter().all(is_zero));
                items
                    .flat_map(|(at, given)| self.initialise(place.clone().item(at), given, item))
                    .collect()
            }
        }
    }

    /// A name such as `bodies_mass_tile` for what stands in for a place.
    pub fn name_for(&mut self, object: ObjectId, place: &ir::Expr, role: &str) -> String {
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
    pub fn inner_count(&mut self, traced: usize) -> String {
        let inner = &self.trace.loops[traced];
        let counter = inner.inductions.first().map(|found| self.variable_name(found.slot));
        let count = inner.count.clone().unwrap_or_default();
        let wanted =
            format!("{}_count", counter.unwrap_or("inner".to_owned()).trim_end_matches('_'));
        let name = self.names.fresh(Key::Made(format!("count {count:?}")), &wanted);
        self.kernel.formulas.push((name.clone(), count));
        name
    }

    fn replaced_name(&mut self, at: usize) -> String {
        let replaced = &self.kernel.schedule.replaced[at];
        self.name_for(replaced.object, replaced.uses[0], "own")
    }

    /// Starts on a body in which held elements have their variables: all, or only those that are stored.
    fn replace_scalars(&mut self, takes_all: bool) {
        let schedule = Rc::clone(&self.kernel.schedule);
        for (at, replaced) in schedule
            .replaced
            .iter()
            .enumerate()
            .filter(|(_, replaced)| takes_all || replaced.is_stored)
        {
            let name = self.replaced_name(at);
            self.replace_uses(&replaced.uses, &self.in_lane(name));
        }
    }

    /// A place as it lies in memory.
    pub fn in_memory(&mut self, place: &ir::Expr) -> Expr {
        let stand_ins = take(&mut self.kernel.staging.stand_ins);
        let code = self.named(place, 0);
        self.kernel.staging.stand_ins = stand_ins;
        code
    }

    fn scheduled(&mut self, step: Step) -> Vec<Stmt> {
        let at = match step {
            Step::Run(stmt) => return self.statement(stmt),
            Step::Load(at) | Step::Store(at) => at,
        };
        let (schedule, name) = (Rc::clone(&self.kernel.schedule), self.replaced_name(at));
        let replaced = &schedule.replaced[at];
        let (variable, place) = (self.in_lane(name.clone()), self.in_memory(replaced.uses[0]));
        let test =
            replaced.only_with.map(|traced| expr!("$count > 0", count = self.inner_count(traced)));
        if let Step::Store(_) = step {
            let store = vec![place.assign(variable).into()];
            return test.into_iter().fold(store, |store, test| vec![Stmt::when(test, store)]);
        }
        let value = replaced
            .is_loaded
            .then(|| test.into_iter().fold(place, |place, test| test.choice(place, 0)));
        match self.kernel.staging.carried {
            Some(_) => Vec::from_iter(value.map(|value| variable.assign(value).into())),
            None => vec![Variable { value, ..self.temporary(&replaced.uses[0].ty, name) }.into()],
        }
    }

    pub fn run(&mut self, steps: &[Step]) -> Vec<Stmt> {
        sequence(steps.iter().map(|&step| self.scheduled(step)))
    }

    /// One iteration on its own, with all its variables. What `first` gives comes before its body.
    pub fn whole_iteration(&mut self, first: impl FnOnce(&mut Self) -> Vec<Stmt>) -> Vec<Stmt> {
        let (depth, schedule) = (self.plan.levels.len(), Rc::clone(&self.kernel.schedule));
        self.scope.mentioned.clear();
        self.replace_scalars(false);
        let first = first(self);
        let body = match &schedule.steps {
            Some(steps) => self.run(steps),
            None => self.body_of(depth),
        };
        let body = self.headed(0..depth, [first, body].concat());
        // A thread that gives up leaves its whole run.
        let body = if self.trace.long_runs().is_some() { body } else { self.with_way_out(body) };
        self.kernel.staging = Staging::default();
        let private = self.private_variables(|lowerer, input| {
            !lowerer.plan.combined.contains(&input)
                && !lowerer.trace.is_handed_on(Slot::Scalar(input))
        });
        [self.unconditional_flags(), self.restart_rounds(), private, body].concat()
    }

    /// Gives distinct names to variables whose scopes change, or that might hide what a stand-in names.
    pub fn name_carried(&mut self) {
        let schedule = Rc::clone(&self.kernel.schedule);
        let staged = schedule
            .lanes
            .iter()
            .chain(schedule.tiles.iter().map(|tiles| &tiles.staged))
            .collect_vec();
        for &slot in staged.iter().flat_map(|staged| &staged.carried) {
            if let Slot::Local(_, var) = slot {
                self.names.as_written(Key::Hoisted(var), &self.program[var].name);
            }
        }
        let (mut declared, has_stand_ins) =
            (Vec::new(), !staged.is_empty() || schedule.halos.is_some());
        self.trace.selected.walk(&mut |stmt| {
            if let StmtKind::Declare(all) = &stmt.kind {
                declared.extend(all.iter().map(|one| one.var).filter(|_| has_stand_ins));
            }
        });
        for var in declared {
            let name = self.local_name(var);
            if self.names.is_taken(&name) {
                self.names.fresh(Key::Hoisted(var), &name);
            }
        }
    }

    /// Starts on a body in stages.
    pub fn begin_stages(&mut self, staged: &Staged, lane: Option<String>) -> Vec<Ahead> {
        self.kernel.staging =
            Staging { carried: Some(staged.carried.clone()), lane, ..Staging::default() };
        self.scope.mentioned.clear();
        self.replace_scalars(true);
        let mut ahead = Vec::new();
        for &slot in &staged.carried {
            ahead.push((
                self.variable_name(slot),
                self.trace.slot_type(slot).clone(),
                self.plan.slot_space(slot),
            ));
        }
        for at in 0..self.kernel.schedule.replaced.len() {
            let ty = self.kernel.schedule.replaced[at].uses[0].ty.clone();
            ahead.push((self.replaced_name(at), ty, Space::Private));
        }
        let declared = |(name, ty, space)| Ahead {
            variable: Variable::new(self.unqualified(&ty, space), name),
            ty,
        };
        ahead.into_iter().map(declared).collect()
    }

    /// Puts stages into the levels outside them, and declares the variables that remain.
    pub fn end_stages(&mut self, staged: &Staged, body: Vec<Stmt>) -> Vec<Stmt> {
        self.kernel.staging = Staging::default();
        let body = self.headed(0..staged.depth, body);
        [self.private_variables(|_, input| !staged.carried.contains(&Slot::Scalar(input))), body]
            .concat()
    }

    /// What `lower` gives, after the variables that only this stage has.
    pub fn stage(
        &mut self,
        staged: &Staged,
        lower: impl FnOnce(&mut Self) -> Vec<Stmt>,
    ) -> Vec<Stmt> {
        let is_common = |used: &Use| matches!(used, Use::Scalar(input) if staged.common.contains(&Slot::Scalar(*input)));
        let mut outer = take(&mut self.scope.mentioned);
        let mut body = lower(self);
        if !body.is_empty() {
            body = self.headed(staged.depth..self.plan.levels.len(), body);
        }
        let common = self.scope.uses.iter().copied().filter(is_common).collect_vec();
        self.scope.uses.retain(|used| !is_common(used));
        let private =
            self.private_variables(|_, input| !staged.carried.contains(&Slot::Scalar(input)));
        self.scope.uses.extend(common);
        outer.extend(self.scope.mentioned.intersection(&staged.common));
        self.scope.mentioned = outer;
        [private, body].concat()
    }

    /// The loop that a stage stands for, and the comments on it.
    pub fn loop_of(&self, stage: &Stage) -> Option<(&'a ir::Loop, Vec<Stmt>)> {
        let Stage::Lockstep { traced, .. } = stage else {
            return None;
        };
        let stmt = self.trace.loops[*traced].stmt;
        Some((stmt.as_loop()?, comments(stmt.comments.before.iter().chain(&stmt.comments.beside))))
    }
}
