//! Runs a program, and records the locations that each iteration touches.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::arithmetic::{Checked, Unusable, apply, convert};
use crate::history::{Access, History, Truth};
use crate::model::{Expr, For, Name, Operator, Place, Program, Stmt, Storage, Type, Value};

const MOST_STEPS: usize = 20_000;

pub struct Outcome {
    pub truth: Truth,
    /// Whether the iterations could run at the same time as they stand, with no clause.
    pub is_disjoint: bool,
    pub iterations: usize,
    /// For each object, from the first element touched to the last.
    pub ranges: Vec<Range<i128>>,
    pub digest: u64,
}

pub fn run(program: &Program) -> Checked<Outcome> {
    let context = &program.context;
    let mut machine = Machine {
        program,
        variables: context.variables.iter().map(|v| Cell::holding(v.initial)).collect(),
        objects: vec![BTreeMap::new(); context.objects.len()],
        iteration: None,
        steps: 0,
    };
    machine.block(&context.before)?;
    let mut iterations = 0;
    machine.repeat(&program.selected, |machine| {
        machine.iteration = Some(iterations);
        iterations += 1;
    })?;
    machine.iteration = None;

    let (truth, is_disjoint, ranges) = (machine.truth(), machine.is_disjoint(), machine.ranges());
    let digest = machine.digest(&ranges)?;
    Ok(Outcome { truth, is_disjoint, iterations, ranges, digest })
}

#[derive(Clone, Copy)]
struct Cell {
    value: Value,
    history: History,
}

impl Cell {
    fn holding(value: Value) -> Cell {
        Cell { value, history: History::default() }
    }
}

#[derive(Clone, Copy)]
enum Location {
    Variable(Name),
    Element { object: usize, at: i128, field: usize },
}

enum Flow {
    Next,
    Break,
    Continue,
    Return(Value),
}

struct Machine<'a> {
    program: &'a Program,
    variables: Vec<Cell>,
    /// The cells that have been touched, by element and field.
    objects: Vec<BTreeMap<(i128, usize), Cell>>,
    iteration: Option<usize>,
    steps: usize,
}

impl Machine<'_> {
    fn truth(&self) -> Truth {
        let context = &self.program.context;
        let variables = self.variables.iter().zip(&context.variables);
        let variables = variables.filter(|(_, variable)| !variable.induction);
        let elements = self.objects.iter().zip(&context.objects).flat_map(|(cells, object)| {
            cells.values().map(|cell| cell.history.truth(object.scratch))
        });
        let truths = variables.map(|(cell, _)| cell.history.truth(true)).chain(elements);
        truths.fold(Truth::Independent, Truth::max)
    }

    fn is_disjoint(&self) -> bool {
        let context = &self.program.context;
        let declares =
            |statement: &Stmt, at| matches!(statement, Stmt::Declare(name, _) if name.0 == at);
        let outside = self.variables.iter().enumerate().filter(|&(at, _)| {
            context.variables[at].storage != Storage::Local
                || context.before.iter().any(|statement| declares(statement, at))
        });
        let elements = self.objects.iter().flat_map(BTreeMap::values);
        !outside.map(|(_, cell)| cell).chain(elements).any(|cell| cell.history.is_shared())
    }

    fn ranges(&self) -> Vec<Range<i128>> {
        let ends =
            self.objects.iter().map(|cells| cells.keys().next().zip(cells.keys().next_back()));
        ends.map(|ends| ends.map_or(0..0, |(first, last)| first.0..last.0 + 1)).collect()
    }

    /// Mirrors `absorb` in the C driver.
    fn digest(&mut self, ranges: &[Range<i128>]) -> Checked<u64> {
        let context = &self.program.context;
        let mut digest = 0u64;
        let mut absorb =
            |value: i128| digest = digest.wrapping_mul(1_000_003).wrapping_add(value as u64);
        for value in &context.after {
            absorb(self.number(value)?);
        }
        for (object, description) in context.objects.iter().enumerate().filter(|o| !o.1.scratch) {
            let fields = description.element.fields().len();
            for (at, field) in itertools::iproduct!(ranges[object].clone(), 0..fields) {
                absorb(as_number(self.cell(Location::Element { object, at, field }).value)?);
            }
        }
        Ok(digest)
    }

    fn cell(&mut self, location: Location) -> &mut Cell {
        match location {
            Location::Variable(name) => &mut self.variables[name.0],
            Location::Element { object, at, field } => {
                let data = &self.program.context.objects[object];
                self.objects[object].entry((at, field)).or_insert_with(|| {
                    let value = (at * data.factor + data.shift).rem_euclid(data.modulus) + data.low;
                    Cell::holding(Value::Number(
                        data.element.fields()[field],
                        value + field as i128,
                    ))
                })
            }
        }
    }

    fn touch(&mut self, location: Location, access: Access) -> Value {
        let iteration = self.iteration;
        let cell = self.cell(location);
        if let Some(iteration) = iteration {
            cell.history.record(iteration, access);
        }
        cell.value
    }

    fn store(&mut self, location: Location, access: Access, value: Value) -> Checked<()> {
        self.cell(location).value = match (self.touch(location, access), value) {
            (Value::Number(ty, _), Value::Number(_, number)) => {
                Value::Number(ty, convert(number, ty)?)
            }
            _ => value,
        };
        Ok(())
    }

    fn assign(&mut self, name: Name, value: &Expr) -> Checked<()> {
        let value = self.evaluate(value)?;
        self.store(Location::Variable(name), Access::Write, value)
    }

    fn accumulate(&mut self, location: Location, operator: Operator, value: &Expr) -> Checked<()> {
        let value = self.evaluate(value)?;
        let result = apply(operator, self.cell(location).value, value)?;
        let kind = if operator == Operator::Subtract { Operator::Add } else { operator };
        self.store(location, Access::Fold(kind), result)
    }

    fn locate(&mut self, place: &Place) -> Checked<Location> {
        match *place {
            Place::Variable(name) => Ok(Location::Variable(name)),
            Place::Element { ref pointer, ref index, field } => {
                match apply(Operator::Add, self.evaluate(pointer)?, self.evaluate(index)?)? {
                    Value::Pointer { object, offset } => {
                        Ok(Location::Element { object, at: offset, field })
                    }
                    Value::Number(..) => Err(Unusable),
                }
            }
        }
    }

    fn number(&mut self, expr: &Expr) -> Checked<i128> {
        as_number(self.evaluate(expr)?)
    }

    fn evaluate(&mut self, expr: &Expr) -> Checked<Value> {
        Ok(match expr {
            Expr::Int(value) => Value::Number(Type::Int, *value),
            Expr::Read(place) => {
                let location = self.locate(place)?;
                self.touch(location, Access::Read)
            }
            Expr::PostIncrement(name) => {
                let old = self.touch(Location::Variable(*name), Access::Read);
                self.accumulate(Location::Variable(*name), Operator::Add, &Expr::Int(1))?;
                old
            }
            Expr::Binary(operator, left, right) => match (operator, self.evaluate(left)?) {
                (Operator::And, Value::Number(_, 0)) => Value::Number(Type::Int, 0),
                (Operator::Or, Value::Number(_, left)) if left != 0 => Value::Number(Type::Int, 1),
                (_, left) => apply(*operator, left, self.evaluate(right)?)?,
            },
            Expr::Cast(ty, value) => Value::Number(*ty, convert(self.number(value)?, *ty)?),
            Expr::Conditional(test, yes, no) => {
                let chosen = if self.number(test)? != 0 { yes } else { no };
                Value::Number(Type::Int, self.number(chosen)?)
            }
            Expr::Call(helper, arguments) => {
                let helper = &self.program.context.helpers[*helper];
                for (parameter, argument) in helper.parameters.iter().zip(arguments) {
                    self.assign(*parameter, argument)?;
                }
                let Flow::Return(result) = self.block(&helper.body)? else { return Err(Unusable) };
                Value::Number(Type::Int, convert(as_number(result)?, Type::Int)?)
            }
        })
    }

    fn block(&mut self, statements: &[Stmt]) -> Checked<Flow> {
        self.steps += 1;
        if self.steps > MOST_STEPS {
            return Err(Unusable);
        }
        for statement in statements {
            match self.execute(statement)? {
                Flow::Next => {}
                flow => return Ok(flow),
            }
        }
        Ok(Flow::Next)
    }

    fn repeat(&mut self, nest: &For, mut on_iteration: impl FnMut(&mut Self)) -> Checked<()> {
        self.assign(nest.counter, &nest.start)?;
        while self.number(&nest.condition)? != 0 {
            on_iteration(self);
            if let Flow::Break = self.block(&nest.body)? {
                break;
            }
            self.accumulate(Location::Variable(nest.counter), nest.direction, &nest.step)?;
        }
        Ok(())
    }

    fn execute(&mut self, statement: &Stmt) -> Checked<Flow> {
        match statement {
            Stmt::Declare(name, value) => self.assign(*name, value)?,
            Stmt::DeclareScratch(_) => {}
            Stmt::Assign(place, value) => {
                let (value, location) = (self.evaluate(value)?, self.locate(place)?);
                self.store(location, Access::Write, value)?;
            }
            Stmt::Accumulate(place, operator, value, _) => {
                let location = self.locate(place)?;
                self.accumulate(location, *operator, value)?;
            }
            Stmt::Extreme { best, comparison, value, position, .. } => {
                let (best, fold) = (Location::Variable(*best), Access::Fold(*comparison));
                let value = self.evaluate(value)?;
                if as_number(apply(*comparison, value, self.touch(best, fold))?)? != 0 {
                    self.store(best, fold, value)?;
                    if let Some((name, position)) = position {
                        self.assign(*name, position)?;
                    }
                }
            }
            Stmt::If(test, yes, no) => {
                let chosen = if self.number(test)? != 0 { yes } else { no };
                return self.block(chosen);
            }
            Stmt::For(nest) => self.repeat(nest, |_| {})?,
            Stmt::While(test, body) => {
                while self.number(test)? != 0 && !matches!(self.block(body)?, Flow::Break) {}
            }
            Stmt::Switch(value, arms) => {
                let case = usize::try_from(self.number(value)?).unwrap_or(usize::MAX);
                for arm in &arms[case.min(arms.len() - 1)..] {
                    match self.block(arm)? {
                        Flow::Next => {}
                        Flow::Break => break,
                        flow => return Ok(flow),
                    }
                }
            }
            Stmt::Break => return Ok(Flow::Break),
            Stmt::Continue => return Ok(Flow::Continue),
            Stmt::Return(value) => return Ok(Flow::Return(self.evaluate(value)?)),
            Stmt::Evaluate(value) => _ = self.evaluate(value)?,
        }
        Ok(Flow::Next)
    }
}

fn as_number(value: Value) -> Checked<i128> {
    match value {
        Value::Number(_, number) => Ok(number),
        Value::Pointer { .. } => Err(Unusable),
    }
}
