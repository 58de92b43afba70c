//! Branches, loops and jumps. Code that could do harm runs only while some lane is active.

use std::collections::BTreeSet;
use std::mem::{replace, take};

use kernlift_kir::{BinaryOp, Expr, For, Prefix, Stmt, Variable, expr, stmts};

use super::cost::{Cycles, TYPICAL_TRIPS};
use super::numbers::Lanes;
use super::packing::Frame;
use super::state::Vectoriser;
use super::types::Number;

/// A loop with no more rounds than this is unrolled, so that the arrays which it indexes become registers.
const MOST_UNROLLED: i128 = 9;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Break,
    Continue,
    Return,
}

/// What a jump leaves: a loop, its body, or a function. If lanes may leave it apart, it has a mask.
pub struct Region {
    id: usize,
    exit: Exit,
    /// How many masks there are with that one.
    masks: usize,
}

/// Whether code is cheap, and can run for no lane at all.
pub fn is_harmless(code: &Expr) -> bool {
    !code.any(&|node| match node {
        Expr::Call(name, _) => {
            !(name == "fabs" || name.starts_with("convert_") || name.starts_with("KERNLIFT_LANES"))
        }
        Expr::Math(name, ..) => *name != "fabs",
        Expr::Binary(op, ..) | Expr::Assign(Some(op), ..) => {
            matches!(op, BinaryOp::Divide | BinaryOp::Remainder)
        }
        Expr::Index(..) => true,
        _ => false,
    })
}

fn is_any(mask: &Expr) -> Expr {
    expr!("KERNLIFT_ANY($mask)", mask)
}

/// `body`, which is skipped while a mask is empty unless that is not worth a test.
fn guarded(mask: &Expr, body: Vec<Stmt>) -> Vec<Stmt> {
    let is_plain = |stmt: &Stmt| {
        matches!(stmt, Stmt::Expr(_) | Stmt::Declare(_))
            && stmt.children().0.into_iter().all(is_harmless)
    };
    if body.len() <= 8 && body.iter().all(is_plain) {
        body
    } else {
        vec![Stmt::when(is_any(mask), body)]
    }
}

impl Vectoriser<'_> {
    pub fn statements(&mut self, body: &[Stmt]) -> Option<()> {
        for (at, stmt) in body.iter().enumerate() {
            if self.shrinks(|this| this.statement(stmt))? {
                let (rest, ()) = self.nested(|this| this.statements(&body[at + 1..]))?;
                self.out.extend(guarded(&self.mask().unwrap_or(0.into()), rest));
                break;
            }
        }
        Some(())
    }

    /// Whether `work` may take lanes out of the current mask.
    fn shrinks(&mut self, work: impl FnOnce(&mut Self) -> Option<()>) -> Option<bool> {
        let earlier = replace(&mut self.shrunk, usize::MAX);
        work(self)?;
        let has_shrunk = self.shrunk <= self.masks.len();
        self.shrunk = self.shrunk.min(earlier);
        Some(has_shrunk)
    }

    fn statement(&mut self, stmt: &Stmt) -> Option<()> {
        self.gathered.clear();
        if let Some(outcome) = self.store_if_within(stmt) {
            return outcome;
        }
        match stmt {
            Stmt::Expr(expr) => self.effect(expr),
            Stmt::Declare(variable) => self.declaration(variable),
            Stmt::Block(body) => {
                let (body, ()) = self.nested(|this| this.statements(body))?;
                self.out.extend(body);
                Some(())
            }
            Stmt::If { test, yes, no } => self.branches(test, yes, no),
            Stmt::For(code) => self.repeat(code, None),
            Stmt::While(test, body) => self.repeat(
                &For { test: Some(test.clone()), body: body.clone(), ..For::default() },
                None,
            ),
            Stmt::DoWhile(body, test) => {
                self.repeat(&For { body: body.clone(), ..For::default() }, Some(test))
            }
            Stmt::Break => self.jump(Exit::Break),
            Stmt::Continue => self.jump(Exit::Continue),
            Stmt::Return(None) => self.jump(Exit::Return),
            // Any `goto` ends the attempt.
            Stmt::Label(_) => Some(()),
            _ => None,
        }
    }

    /// Adds `body` for the active lanes that pass a test. It has been made under `mask`.
    pub fn branch(&mut self, test: Lanes, mask: Option<String>, body: Vec<Stmt>) {
        match mask {
            _ if body.is_empty() => {}
            None => self.out.push(Stmt::when(test.code, body)),
            Some(mask) => {
                let value = match self.mask() {
                    Some(active) => active.binary(BinaryOp::BitAnd, test.code),
                    None => test.code,
                };
                self.spend(1.0, 4.0);
                self.out.push(
                    Variable::new(self.vector_type(Number::INT), &mask).with_value(value).into(),
                );
                self.out.extend(guarded(&mask.into(), body));
            }
        }
    }

    fn branches(&mut self, test: &Expr, yes: &[Stmt], no: &[Stmt]) -> Option<()> {
        let mut test = self.test(test)?;
        if test.is_uniform() {
            let (yes, ()) = self.nested(|this| this.statements(yes))?;
            let (no, ()) = self.nested(|this| this.statements(no))?;
            self.out.push(match yes.is_empty() {
                true => Stmt::when(test.code.negation(), no),
                false => Stmt::If { test: test.code, yes, no },
            });
            return Some(());
        }
        if !yes.is_empty() && !no.is_empty() {
            test = self.fixed(test, "test");
        }
        for (taken, body) in [(test.clone(), yes), (Self::negated(test), no)] {
            if body.is_empty() {
                continue;
            }
            let mask = self.name("active");
            self.masks.push(mask.clone());
            let (mut body, ()) = self.nested(|this| this.statements(body))?;
            self.masks.pop();
            body.pop_if(|last| *last == Expr::from(&mask).assign(0).into());
            self.branch(taken, Some(mask), body);
        }
        Some(())
    }

    /// Runs `work` as what a jump of this kind leaves.
    pub fn region(&mut self, exit: Exit, work: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        let (id, outer) = (self.region_count, self.masks.len());
        self.region_count += 1;
        if self.facts.divergent.contains(&id) {
            let (name, active) = (self.name("going"), self.mask().unwrap_or((-1).into()));
            self.out.push(
                Variable::new(self.vector_type(Number::INT), &name).with_value(active).into(),
            );
            self.masks.push(name);
        }
        self.regions.push(Region { id, exit, masks: self.masks.len() });
        work(self)?;
        self.regions.pop();
        self.masks.truncate(outer);
        Some(())
    }

    fn jump(&mut self, exit: Exit) -> Option<()> {
        let at = self.regions.iter().rposition(|region| region.exit == exit)?;
        let masks = self.regions[at].masks;
        if exit == Exit::Break && masks == self.masks.len() {
            self.out.push(Stmt::Break);
            return Some(());
        }
        // A loop on the way has to end once it has no lanes left.
        let crossed = self.regions[at + 1..].iter().filter(|region| region.exit == Exit::Break);
        self.facts.divergent.extend(crossed.chain([&self.regions[at]]).map(|region| region.id));
        self.shrunk = self.shrunk.min(masks);
        if let Some((leaving, outer)) = self.masks[masks.saturating_sub(1)..].split_last() {
            self.out
                .extend(outer.iter().flat_map(|mask| stmts!("$mask &= ~$leaving;", mask, leaving)));
            self.out.push(Expr::from(leaving).assign(0).into());
        }
        Some(())
    }

    /// The outermost loop around the code at hand that a variable is declared outside of.
    pub fn loop_within(&self, variable: usize) -> Option<usize> {
        let mut inner = self.regions.iter().skip(self.variables[variable].regions);
        inner.find(|region| region.exit == Exit::Break).map(|region| region.id)
    }

    /// Whether the idle lanes have all left a loop, outside which nothing reads a variable.
    pub fn ends_with_loop(&self, variable: usize) -> bool {
        let Some(id) = self.loop_within(variable) else { return false };
        let mut reads = self.facts.reads.range((variable, None)..(variable + 1, None));
        self.regions.iter().any(|region| region.id == id && region.masks == self.masks.len())
            && reads.all(|(_, within)| *within == Some(id))
    }

    fn break_if_idle(&mut self) {
        self.out.extend(
            self.mask().map(|mask| Stmt::when(is_any(&mask).negation(), vec![Stmt::Break])),
        );
    }

    /// Takes the lanes that fail a test out of the innermost loop, which is the innermost region.
    fn break_unless(&mut self, test: Lanes) {
        if test.is_uniform() {
            return self.out.push(Stmt::when(test.code.negation(), vec![Stmt::Break]));
        }
        self.facts.divergent.extend(self.regions.last().map(|region| region.id));
        self.out.extend(self.mask().map(|mask| mask.update(BinaryOp::BitAnd, test.code).into()));
        self.break_if_idle();
    }

    /// What packing needs to know of a loop that starts with these statements.
    fn frame(&mut self, code: &For, start: &[Stmt]) -> Option<Frame> {
        let (
            [Stmt::Declare(written)],
            [Stmt::Declare(Variable { name, ty, value: Some(first), .. })],
        ) = (&code.start[..], start)
        else {
            return None;
        };
        let is_counter = |place: &Expr| place.name() == Some(&written.name);
        let is_set = |node: &Expr| node.exposed().is_some_and(is_counter);
        let ty = self.file.number(ty).filter(|_| {
            !code.test.iter().any(|test| test.any(&is_set))
                && !code.body.iter().any(|stmt| stmt.any_expr(&is_set))
        })?;
        let Some(Expr::Step { op, target, .. }) = &code.step else { return None };
        let origins = &self.origins_of(first)? | &BTreeSet::from([self.frames.len()]);
        self.origins.insert(name.clone(), is_counter(target).then_some(origins));
        let first = match first {
            Expr::Cast(_, first) => self.file.constant(first),
            Expr::Prefix(Prefix::Negate, size) => self.file.constant(size).map(|size| -size),
            _ => self.file.constant(first),
        }
        .filter(|first| first.abs() < 1 << 16 && *op == BinaryOp::Add && is_counter(target))?;
        let trips = match &code.test {
            Some(Expr::Binary(op @ (BinaryOp::Less | BinaryOp::LessEqual), counter, end))
                if is_counter(counter) =>
            {
                self.file
                    .constant(end)
                    .map(|end| end - first + i128::from(*op == BinaryOp::LessEqual))
            }
            _ => None,
        };
        // Packed vectors are numbered by a counter that neither wraps nor overflows as it is shifted.
        let round = match first {
            0 if ty.bits() >= 32 && !ty.is_float() => Some(name.into()),
            _ if ty == Number::INT => Some(expr!("(long long)$name - $first", name, first)),
            _ => None,
        };
        Some(Frame { round, trips, ..Frame::default() })
    }

    /// A loop, with the test that follows its body if it has one.
    fn repeat(&mut self, code: &For, last_test: Option<&Expr>) -> Option<()> {
        self.cost.is_beyond_driver = true;
        self.frames.iter_mut().for_each(|frame| frame.has_loop = true);
        self.region(Exit::Break, |this| {
            let (names, known, outer) = (this.live.len(), this.scope.len(), take(&mut this.out));
            this.statements(&code.start)?;
            let start = replace(&mut this.out, outer);
            let (frame, before) =
                (this.frame(code, &start).unwrap_or_default(), take(&mut this.cost.cycles));
            this.frames.push(frame);
            let (body, (test, step)) = this.nested(|this| this.round(code, last_test))?;
            let frame = this.frames.pop()?;
            this.add_rounds(before, &frame);
            this.out.extend(frame.before);
            let is_short =
                frame.trips.is_some_and(|trips| trips <= MOST_UNROLLED) && !frame.has_loop;
            let repeated = |start| {
                let code = Stmt::For(For { start, test, step, body });
                if is_short { Stmt::Unrolled(None, vec![code]) } else { code }
            };
            this.out.push(match &start[..] {
                [] | [Stmt::Declare(_) | Stmt::Expr(_)] => repeated(start),
                _ => Stmt::Block([start, vec![repeated(Vec::new())]].concat()),
            });
            this.scope.truncate(known);
            this.live.truncate(names);
            Some(())
        })
    }

    /// Adds a loop's body. Gives the test and the step that can stay in its head.
    fn round(
        &mut self,
        code: &For,
        last_test: Option<&Expr>,
    ) -> Option<(Option<Expr>, Option<Expr>)> {
        let mut head = None;
        if let Some(test) = &code.test {
            match self.test(test)? {
                test if test.is_uniform() && self.out.is_empty() => head = Some(test.code),
                test => self.break_unless(test),
            }
        }
        let known = self.scope.len();
        if self.shrinks(|this| this.region(Exit::Continue, |this| this.statements(&code.body)))? {
            self.break_if_idle();
        }
        self.scope.truncate(known);
        self.gathered.clear();
        if let Some(test) = last_test {
            let test = self.test(test)?;
            self.break_unless(test);
        }
        let (step, ()) =
            self.nested(|this| code.step.iter().try_for_each(|step| this.effect(step)))?;
        if let [Stmt::Expr(step)] = &step[..] {
            return Some((head, Some(step.clone())));
        }
        self.out.extend(step);
        Some((head, None))
    }

    /// Counts what the loop's one round has cost for all of them.
    fn add_rounds(&mut self, before: Cycles, frame: &Frame) {
        let Cycles { mut scalar, mut vector } = replace(&mut self.cost.cycles, before);
        let trips = frame.trips.map_or(TYPICAL_TRIPS, |trips| trips.clamp(1, 64) as f64);
        let is_divergent =
            self.regions.last().is_some_and(|region| self.facts.divergent.contains(&region.id));
        self.cost.is_irregular |= is_divergent;
        if is_divergent {
            // Lanes wait for the last. Neighbours tend to leave together, but not if random numbers decide.
            vector *= if frame.carries_bits { 3.5 } else { 1.7 };
        }
        if frame.carries_float {
            // The scalar loop waits for its sum, or longer for a quotient.
            scalar += if frame.divides_floats { 20.0 } else { 3.0 };
        } else if !is_divergent && frame.gathers && !frame.has_loop && trips >= TYPICAL_TRIPS {
            // The driver vectorises this loop itself, and along the rows.
            scalar /= 4.0;
        }
        self.spend(scalar * trips, vector * trips);
    }
}
