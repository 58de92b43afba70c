//! Loops. The body is traced once, for an arbitrary iteration.
//!
//! A variable that the loop changes starts that iteration either as `start + delta * iteration`,
//! or as unknown. Which it is gets guessed, checked at the end of the body, and corrected by
//! tracing again.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::{replace, take};

use itertools::Itertools;
use kernlift_ir::{Code, Expr, Loop, LoopKind, Refusal, Stmt, StmtKind};

use super::value::{Place, State, Value};
use super::{Jumps, Outcome, Stop, Tracer};
use crate::model::{Induction, LoopId, Slot, TracedLoop};
use crate::symbolic::{AtomId, Cond, Poly};
use crate::syntax::{early_exit, is_pure, steps_in};

/// How many alternatives of a variable's value are looked through.
const MOST_CHOICES: usize = 16;

/// What is assumed of the variables at the start of an iteration.
#[derive(Clone, Default, PartialEq)]
struct Guess {
    /// Each variable that changes, with where the pointers in it may lead.
    shapes: BTreeMap<Slot, Value>,
    deltas: BTreeMap<Slot, Poly>,
    /// A delta is corrected once, and given up the second time.
    corrected: BTreeSet<Slot>,
    irregular: BTreeSet<Slot>,
    counter_may_wrap: bool,
}

/// One trace of the body.
struct Round {
    id: LoopId,
    iteration: AtomId,
    head: State,
    /// The loop's condition in this iteration.
    runs: Cond,
    count: Option<Poly>,
    jumps: Jumps,
}

impl<'p> Tracer<'p, '_> {
    pub(super) fn run_loop(&mut self, stmt: &'p Stmt, code: &'p Loop) -> Outcome<()> {
        let is_selected = stmt.id == self.trace.selected.id;
        if is_selected {
            self.check_selected(code)?;
            self.insists = true;
            self.read_pragmas(code)?;
        }
        code.init.iter().try_for_each(|init| self.statement(init))?;
        self.insists = false;
        if is_selected {
            self.before_loop = self.state.values.clone();
        }
        if code.kind == LoopKind::DoWhile
            && code.condition.as_ref().and_then(Expr::constant) == Some(0)
        {
            return self.run_once(&code.body);
        }

        let (entry, outer_level, outer_jumps) =
            (self.state.clone(), self.level, take(&mut self.jumps));
        let (accesses, loops, stores) =
            (self.trace.accesses.len(), self.trace.loops.len(), self.stores.len());
        let (checks, certain_depth) = (self.trace.checkpoint(), self.certain_depth);
        let (operations, shared) = (self.trace.operations.len(), self.shared.traced.len());
        let (follows, subscripts) = (self.follows.len(), self.trace.inner_subscripts.len());
        let (is_behind_check, advances) = (self.is_behind_check, self.trace.advances.len());
        let mut guess = self.first_guess(stmt, code, &entry)?;
        let round = loop {
            self.is_behind_check = is_behind_check;
            self.follows.truncate(follows);
            self.shared.traced.truncate(shared);
            self.trace.inner_subscripts.truncate(subscripts);
            self.trace.operations.truncate(operations);
            self.trace.accesses.truncate(accesses);
            self.trace.loops.truncate(loops);
            self.trace.advances.truncate(advances);
            self.trace.roll_back(&checks);
            (self.level, self.certain_depth) = (outer_level, certain_depth);
            let before = guess.clone();
            let round = self.round(code, &entry, &mut guess, is_selected)?;
            self.correct(&mut guess, &entry, &round, stores);
            if guess == before {
                break round;
            }
        };
        self.decisions
            .carried
            .insert((self.frame, stmt.id), guess.shapes.keys().copied().collect());
        if is_selected && !round.count.as_ref().is_some_and(|count| self.trace.atoms.on_host(count))
        {
            return Err(self.uncountable(code));
        }

        let inductions = guess.deltas.iter().filter_map(|(&slot, delta)| {
            let start = &entry.values[&slot];
            let object = if let Some(Place::Memory(location)) = start.place() {
                Some(location.object)
            } else {
                None
            };
            Some(Induction { slot, delta: delta.clone(), start: start.position()?, object })
        });
        self.trace.loops.push(TracedLoop {
            id: round.id,
            stmt,
            frame: self.frame,
            iteration: round.iteration,
            count: round.count.clone(),
            path: entry.condition(),
            inductions: inductions.collect(),
            written: guess.shapes.keys().copied().collect(),
            accesses: accesses..self.trace.accesses.len(),
        });
        (self.level, self.jumps) = (outer_level, outer_jumps);
        if is_selected { Ok(()) } else { self.exit(code, entry, &guess, round) }
    }

    fn check_selected(&self, code: &Loop) -> Outcome<()> {
        if let Some(exit) = early_exit(&code.body) {
            let word = match exit.kind {
                StmtKind::Break => "break",
                StmtKind::Goto(_) if self.program.bindings().is_some() => "jump",
                StmtKind::Goto(_) => "goto",
                _ => "return",
            };
            let reason = format!(
                "the {word} at {} ends the loop early, so each iteration depends on all before it",
                self.program.place(exit.span)
            );
            let refusal = Refusal::new(Code::EarlyExit, exit.span, reason);
            return Err(self.stop(refusal.help("let every iteration run, and keep the first hit with `if (hit && i < first) first = i;`")));
        }
        match &code.condition {
            Some(condition)
                if code.kind != LoopKind::DoWhile
                    && steps_in(self.program, condition).is_some() =>
            {
                Ok(())
            }
            _ => Err(self.uncountable(code)),
        }
    }

    fn uncountable(&self, code: &Loop) -> Stop {
        let (span, what) = match &code.condition {
            Some(condition) => {
                (condition.span, format!("how many iterations {} allows", self.text(condition)))
            }
            None => (self.trace.selected.span, "how many iterations run".to_owned()),
        };
        let refusal = Refusal::new(
            Code::UnknownTripCount,
            span,
            format!("it cannot be known before the loop {what}"),
        );
        self.stop(refusal.help("use a for loop whose counter moves in equal steps to a bound that the loop does not change"))
    }

    /// `do { ... } while (0)`.
    fn run_once(&mut self, body: &'p Stmt) -> Outcome<()> {
        let outer = (take(&mut self.jumps.breaks), take(&mut self.jumps.continues));
        self.statement(body)?;
        let exits =
            [replace(&mut self.jumps.breaks, outer.0), replace(&mut self.jumps.continues, outer.1)]
                .concat();
        self.rejoin(exits);
        Ok(())
    }

    /// Guesses from an earlier trace of this loop and from its step, to save rounds.
    fn first_guess(&mut self, stmt: &Stmt, code: &'p Loop, entry: &State) -> Outcome<Guess> {
        let mut slots =
            self.decisions.carried.get(&(self.frame, stmt.id)).cloned().unwrap_or_default();
        code.body.walk_exprs(&mut |node| {
            slots.extend(node.target().and_then(Expr::var).map(|var| Slot::Local(self.frame, var)))
        });
        let stores = self.stores.len();
        let shapes =
            slots.into_iter().filter_map(|slot| Some((slot, entry.values.get(&slot)?.shape())));
        let mut guess = Guess { shapes: shapes.collect(), ..Guess::default() };
        if let Some(step) = &code.step {
            let before = self.trace.checkpoint();
            // A step that this point cannot take, such as one that needs the body, gives no guess.
            self.insists = true;
            let stepped = self.value(step);
            self.insists = false;
            if let Err(Stop::Again) = stepped {
                return Err(Stop::Again);
            }
            for slot in self.stores.split_off(stores) {
                let Some(start) = entry.values.get(&slot) else { continue };
                guess.shapes.insert(slot, start.shape());
                let delta = self.state.values[&slot]
                    .since(start)
                    .filter(|delta| self.trace.atoms.on_host(delta));
                guess.deltas.extend(delta.map(|delta| (slot, delta)));
            }
            self.trace.roll_back(&before);
        }
        Ok(guess)
    }

    fn round(
        &mut self,
        code: &'p Loop,
        entry: &State,
        guess: &mut Guess,
        is_selected: bool,
    ) -> Outcome<Round> {
        let id = self.trace.atoms.new_loop(self.level);
        let iteration = self.trace.atoms.iteration(id);
        (self.level, self.state) = (Some(id), entry.clone());
        for (slot, shape) in &guess.shapes {
            let value = guess
                .deltas
                .get(slot)
                .and_then(|delta| entry.values[slot].advanced(&(delta * iteration)));
            let value = value.unwrap_or_else(|| self.anything(*slot, shape));
            self.state.values.insert(*slot, value);
        }
        let head = self.state.clone();
        if is_selected {
            self.first_test = Some((id, Cond::TRUE));
        }

        let first_access = self.trace.accesses.len();
        let (mut runs, mut count) = (Cond::TRUE, None);
        if let (Some(condition), false) = (&code.condition, code.kind == LoopKind::DoWhile) {
            self.postponed = (!guess.counter_may_wrap).then(|| (id, Vec::new()));
            (self.insists, self.is_in_selected_condition) = (is_selected, is_selected);
            let tested = self.truth(condition);
            (self.insists, self.is_in_selected_condition) = (false, false);
            let margins = self.postponed.take().unwrap_or((id, Vec::new())).1;
            (runs, count) = self.count(tested?, id, iteration, condition);
            guess.counter_may_wrap |= !self.never_wraps(margins, &runs, id, iteration);
        }
        count = count.filter(|_| early_exit(&code.body).is_none());
        let is_reached = if count.is_some() { Cond::TRUE } else { self.unknown_condition() };
        // What the condition reads in later iterations, it reads only if the loop gets that far.
        let is_tested = self.unknown_condition();
        for access in &mut self.trace.accesses[first_access..] {
            let atoms = access
                .location
                .subscripts()
                .into_iter()
                .flat_map(Poly::atoms)
                .chain(access.path.atoms());
            if atoms.into_iter().any(|atom| self.trace.atoms.varies_in(atom, id)) {
                access.path = access.path.clone().and(is_tested.clone());
            }
        }
        self.loop_tests.extend(runs.conjuncts().iter().cloned());
        self.state = take(&mut self.state).assuming(runs.clone().and(is_reached));
        if is_selected
            && let Some(count) = count.as_ref().filter(|count| self.trace.atoms.on_host(count))
        {
            self.trace.header_checks = self.trace.checks.len();
            let first_test = runs.with(iteration, &0.into());
            self.first_test = Some((id, first_test.clone()));
            let is_entered = first_test.and(Cond::at_least(count, 1));
            self.trace.given = self.trace.given.clone().and(is_entered);
            self.certain_depth = self.state.path.len();
            self.enter_run(iteration, count)?;
        }

        let path = self.state.path.clone();
        self.statement(&code.body)?;
        let mut jumps = take(&mut self.jumps);
        self.rejoin(take(&mut jumps.continues));
        if jumps.exits().next().is_none() {
            self.state.path = path;
        }
        self.insists = true;
        code.step.iter().try_for_each(|step| self.value(step).map(drop))?;
        self.insists = false;
        if let (Some(condition), LoopKind::DoWhile) = (&code.condition, code.kind) {
            self.truth(condition)?;
        }
        Ok(Round { id, iteration, head, runs, count, jumps })
    }

    /// Any value that a variable of this shape may have.
    pub(super) fn anything(&mut self, slot: Slot, shape: &Value) -> Value {
        let ty = self.trace.slot_type(slot).clone();
        if ty.int().is_none() {
            return self.scrambled(shape.clone());
        }
        let value = self.unknown(&ty);
        self.advance(slot, None, &Value::Unknown, &value);
        value
    }

    fn scrambled(&mut self, mut shape: Value) -> Value {
        match &mut shape {
            Value::Pointer(places) | Value::Offset(places) => {
                let (which, last) =
                    (self.trace.atoms.unknown(self.level, None), places.len().saturating_sub(1));
                for (at, (when, place)) in places.iter_mut().enumerate() {
                    let above =
                        if at == 0 { Cond::TRUE } else { Cond::at_least(which, at as i128) };
                    *when = above.and(if at == last {
                        Cond::TRUE
                    } else {
                        Cond::at_least(at as i128, which)
                    });
                    for subscript in place.subscripts() {
                        *subscript = self.trace.atoms.unknown(self.level, None).into();
                    }
                }
            }
            Value::Record(members) => {
                members.values_mut().for_each(|member| *member = self.scrambled(member.clone()))
            }
            Value::Int(_) | Value::Unknown => {}
        }
        shape
    }

    /// From the condition in one iteration: a condition that is false in all iterations after the
    /// last, and the number of iterations, where the condition settles it.
    fn count(
        &mut self,
        tested: Cond,
        id: LoopId,
        iteration: AtomId,
        condition: &Expr,
    ) -> (Cond, Option<Poly>) {
        let purpose = format!("the counter moves towards the bound of {}", self.text(condition));
        let path = self.state.condition();
        let (mut runs, mut entered, mut counts, mut is_settled) =
            (Vec::new(), Vec::new(), Vec::new(), true);
        for part in tested.conjuncts() {
            let linear = |tracer: &Self, poly: &Poly| {
                let is_fixed = |poly: &Poly| tracer.trace.atoms.is_fixed_in(poly, id);
                poly.split(iteration).filter(|(factor, rest)| is_fixed(factor) && is_fixed(rest))
            };
            let mut part = part.clone();
            if let Some((factor, rest)) = part.non_zero().and_then(|poly| linear(self, &poly))
                && let Some(sign @ (1 | -1)) = factor.constant()
                && self.trace.establish(&path, &[&rest * -sign], true, &purpose)
            {
                part = Cond::below(iteration, rest * -sign);
            }
            runs.push(part.clone());
            let slope = if let Cond::NonNegative(poly) = &part { linear(self, poly) } else { None };
            match slope {
                _ if part.polys().iter().all(|poly| self.trace.atoms.is_fixed_in(poly, id)) => {
                    entered.push(part)
                }
                Some((factor, rest)) if factor.constant().is_some_and(|rise| rise > 0) => {
                    entered.push(Cond::at_least(rest, 0))
                }
                Some((factor, rest))
                    if self.trace.establish(&Cond::TRUE, &[-&factor - 1], true, &purpose) =>
                {
                    counts.push(self.trace.atoms.floor(rest - &factor, -&factor));
                }
                _ => is_settled = false,
            }
        }
        let (context, entered, atoms) = (self.context(), Cond::all(entered), &mut self.trace.atoms);
        let count = counts
            .into_iter()
            .reduce(|a, b| atoms.min(&context, a, b))
            .or((entered == Cond::FALSE).then(Poly::default));
        let count = count
            .filter(|_| is_settled)
            .map(|count| atoms.select(entered.clone(), count, 0.into()));
        (Cond::all(runs).and(entered), count)
    }

    /// By induction: each margin holds at first, and after every iteration that ran.
    fn never_wraps(
        &mut self,
        margins: Vec<(Poly, &Expr)>,
        runs: &Cond,
        id: LoopId,
        iteration: AtomId,
    ) -> bool {
        let path = self.state.condition();
        let ran = path
            .clone()
            .and(runs.relaxed(|atom| atom == iteration || !self.trace.atoms.varies_in(atom, id)));
        margins.into_iter().all(|(margin, expr)| {
            let purpose = format!("{} does not wrap", self.text(expr));
            self.trace.establish(&path, &[margin.with(iteration, &0.into())], true, &purpose)
                && self.trace.establish(
                    &ran,
                    &[margin.with(iteration, &(Poly::from(iteration) + 1))],
                    true,
                    &purpose,
                )
        })
    }

    /// Holds the guess against the state at the end of the iteration.
    fn correct(&mut self, guess: &mut Guess, entry: &State, round: &Round, stores: usize) {
        let written: BTreeSet<Slot> = self.stores[stores..]
            .iter()
            .copied()
            .filter(|slot| entry.values.contains_key(slot))
            .collect();
        let is_complete = written.iter().all(|slot| guess.shapes.contains_key(slot));
        let (deltas, atoms) = (guess.deltas.clone(), &mut self.trace.atoms);
        for slot in written {
            let ends = [&self.state].into_iter().chain(round.jumps.exits());
            let shape = guess.shapes.entry(slot).or_insert_with(|| entry.values[&slot].shape());
            *shape = ends
                .filter_map(|end| end.values.get(&slot))
                .fold(shape.clone(), |shape, end| shape.either_shape(atoms, end));
            if !is_complete || guess.irregular.contains(&slot) {
                continue;
            }
            let delta = self.state.values[&slot].since(&round.head.values[&slot]);
            let delta = delta.filter(|delta| {
                atoms.is_fixed_in(delta, round.id) && entry.values[&slot].position().is_some()
            });
            match (deltas.get(&slot), delta) {
                (Some(assumed), Some(delta)) if *assumed == delta => {}
                (_, Some(delta)) if guess.corrected.insert(slot) => {
                    drop(guess.deltas.insert(slot, delta))
                }
                (None, None) => {}
                _ => {
                    guess.deltas.remove(&slot);
                    guess.irregular.insert(slot);
                }
            }
        }
    }

    /// Leaves the state as it is after the loop.
    fn exit(&mut self, code: &'p Loop, entry: State, guess: &Guess, round: Round) -> Outcome<()> {
        let end = replace(&mut self.state, entry.clone());
        let ends: Vec<&State> = [&end].into_iter().chain(round.jumps.exits()).collect();
        let last = round.count.clone().map(|count| {
            let context = self.context();
            self.trace.atoms.max(&context, count, 0.into())
        });
        let tests_with_effects =
            code.condition.as_ref().filter(|condition| !is_pure(self.program, condition));
        for (&slot, shape) in &guess.shapes {
            let start = &entry.values[&slot];
            let known = match (guess.deltas.get(&slot), &last) {
                (Some(delta), Some(last)) => start.advanced(&(delta * last)),
                (None, _) if tests_with_effects.is_none() => {
                    self.chosen(slot, start, &ends, &round)
                }
                _ => None,
            };
            let value = known.unwrap_or_else(|| self.anything(slot, shape));
            self.state.values.insert(slot, value);
        }
        if let (Some(condition), Some(_)) = (tests_with_effects, last) {
            self.truth(condition)?;
        }
        for label in round.jumps.gotos.iter().map(|(label, _)| label).unique() {
            let has_jumped = self.unknown_condition();
            self.jumps.gotos.push((label.clone(), self.state.clone().assuming(has_jumped.clone())));
            self.state = take(&mut self.state).assuming(has_jumped.negated());
        }
        if let Some(first) = round.jumps.returns.first() {
            let (slot, has_returned) = (Slot::Result(self.frame), self.unknown_condition());
            let mut returned = self.state.clone().assuming(has_returned.clone());
            if let Some(value) = first.values.get(&slot) {
                let results =
                    round.jumps.returns.iter().filter_map(|state| state.values.get(&slot));
                let shape = results.fold(value.shape(), |shape, result| {
                    shape.either_shape(&mut self.trace.atoms, result)
                });
                returned.values.insert(slot, self.anything(slot, &shape));
            }
            self.jumps.returns.push(returned);
            self.state = take(&mut self.state).assuming(has_returned.negated());
        }
        Ok(())
    }

    /// The value of an integer such as `best` after a loop that only ever sets it to its counter,
    /// or the like: that of some iteration, or the one from before.
    fn chosen(
        &mut self,
        slot: Slot,
        start: &Value,
        ends: &[&State],
        round: &Round,
    ) -> Option<Value> {
        let (Value::Int(start), Value::Int(kept)) = (start, &round.head.values[&slot]) else {
            return None;
        };
        let mut pending: Vec<Poly> =
            ends.iter().map(|end| end.values.get(&slot)?.position()).collect::<Option<_>>()?;
        let mut leaves = BTreeSet::new();
        let is_plain =
            |atom: AtomId| atom == round.iteration || !self.trace.atoms.varies_in(atom, round.id);
        for _ in 0..MOST_CHOICES {
            let Some(poly) = pending.pop() else { break };
            match poly.atom().and_then(|atom| self.trace.atoms[atom].kind.choice()) {
                _ if poly == *kept => {}
                _ if poly.atoms().into_iter().all(is_plain) => drop(leaves.insert(poly)),
                Some((_, yes, no)) => pending.extend([yes.clone(), no.clone()]),
                None => return None,
            }
        }
        let runs = round.runs.relaxed(is_plain);
        pending.is_empty().then(|| {
            Value::Int(leaves.into_iter().fold(start.clone(), |other, leaf| {
                let when = Poly::from(self.trace.atoms.unknown(self.level, None));
                let happened = Cond::all([
                    self.unknown_condition(),
                    Cond::at_least(&when, 0),
                    runs.with(round.iteration, &when),
                ]);
                self.trace.atoms.select(happened, leaf.with(round.iteration, &when), other)
            }))
        })
    }
}
