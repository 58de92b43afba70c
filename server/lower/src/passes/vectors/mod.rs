//! For a CPU: runs neighbouring iterations as the lanes of OpenCL's vectors.
//!
//! A driver vectorises only an innermost loop without calls. This pass takes the loop over the threads,
//! with all that is in it: helpers, branches, inner loops and math functions. Each lane does its
//! iteration's operations in their order. The iterations that fill no vector run as they are written,
//! and so do all if the body has anything that is not known here, such as a `goto`.

mod calls;
mod checks;
mod cost;
mod expressions;
mod numbers;
mod packing;
mod places;
mod rows;
mod short_arrays;
mod state;
mod statements;
mod tidy;
mod types;
mod variables;

use std::collections::BTreeSet;
use std::mem::take;

use kernlift_kir::{
    Device, Expr, Function, Item, Mapping, Parallel, Role, Shape, Stmt, Type, Variable, stmts,
};

use self::expressions::Value;
use self::packing::{Frame, STACK_BYTES};
use self::state::{Facts, Vectoriser, is_called};
use self::statements::Exit;
pub use self::types::File;
use self::variables::Binding;
use super::device_forms::forms;

/// A loop from 0 that the driver unrolls, so that the vectors which it indexes stay in registers.
fn unrolled(counter: &str, count: u32, body: Vec<Stmt>) -> Stmt {
    let code = stmts!(
        "for (int $counter = 0; $counter < $count; $counter++) { $body }",
        counter,
        count,
        body
    );
    Stmt::Unrolled(None, code)
}

/// The loop whose iterations become lanes.
struct Nest<'a> {
    lanes: &'a Parallel,
    /// The level of threads around it.
    level: Option<&'a Parallel>,
    outer: &'a [Variable],
    reduction: Option<&'a Reduction>,
}

/// The variables in which a thread keeps its partial results.
#[derive(Clone)]
struct Reduction {
    /// Whether they have to be combined in the order of the iterations.
    is_ordered: bool,
    part: Type,
    combine: String,
    /// Each with its field of `part`.
    variables: Vec<(String, Variable)>,
}

impl Reduction {
    fn of(file: File, kernel: &Function) -> Option<Reduction> {
        let arguments = kernel.body.iter().find_map(|stmt| match stmt {
            Stmt::Expr(Expr::Call(name, arguments)) if name == "KERNLIFT_COMBINE" => {
                Some(arguments)
            }
            _ => None,
        })?;
        let [Expr::Type(part), Expr::Name(combine), rest @ ..] = &arguments[..] else {
            return None;
        };
        let fields = file.fields(part)?;
        let values = rest[rest.len().checked_sub(fields.len())?..].iter().zip(fields);
        let variables =
            values.map(|(value, field)| Some((value.name()?.to_owned(), field.clone())));
        Some(Reduction {
            is_ordered: false,
            part: part.clone(),
            combine: combine.clone(),
            variables: variables.collect::<Option<_>>()?,
        })
    }
}

impl Vectoriser<'_> {
    /// Gives each lane partial results of its own. Returns the statements that add them to the thread's.
    fn reduce(&mut self, reduction: &Reduction, outer: &[Variable]) -> Option<Vec<Stmt>> {
        let Reduction { is_ordered, part, combine, variables } = reduction;
        let (mut own, mut lanes, mut stores) = (Vec::new(), Vec::new(), Vec::new());
        let both = self.lasting_name("both");
        for (name, field) in variables {
            self.file.number(&field.ty)?;
            self.facts.assigned.insert(self.variables.len());
            self.facts.varying.insert(self.variables.len());
            self.facts.reads.insert((self.variables.len(), None));
            let neutral = outer.iter().find(|variable| variable.name == *name)?.value.as_ref()?;
            let start = self.value(neutral)?;
            let place = self.declare(&format!("{name}_lanes"), &field.ty, Some(start))?;
            own.push(Expr::from(name));
            lanes.push(self.code_of(&place)?.item(&self.lane));
            stores.push(Expr::from(name).assign(Expr::from(&both).member(&field.name)).into());
            self.scope.push((name.clone(), Binding::Place(place)));
        }
        let parts =
            [own, lanes].map(|values| Expr::Compound(part.clone(), Expr::List(values).into()));
        let both = Variable::new(part.clone().with_const(true), both)
            .with_value(Expr::call(combine, parts));
        let body = [vec![Stmt::from(both)], stores].concat();
        if *is_ordered {
            self.spend(0.0, 3.0 * f64::from(self.width));
        }
        Some(vec![unrolled(&self.lane, self.width, body)])
    }

    /// What takes the place of a nest's level, or of its lanes if it has none.
    fn nest(&mut self, nest: &Nest) -> Option<Vec<Stmt>> {
        let Parallel { index, mapping, body, .. } = nest.lanes;
        let mut ending = match nest.reduction {
            Some(reduction) => self.reduce(reduction, nest.outer)?,
            None => Vec::new(),
        };
        let mut start = take(&mut self.out);
        if let Some(level) = nest.level {
            self.origins.insert(level.index.name.clone(), Some(BTreeSet::from([0])));
            self.frames.push(Frame { is_level: true, ..Frame::default() });
        }
        let (id, numbers) = (
            self.variables.len(),
            self.ascending((&index.name).into(), self.file.number(&index.ty)?),
        );
        let place = self.declare(&index.name, &index.ty, Some(Value::Number(numbers.clone())))?;
        // The loop declares it, and a body that assigns to it keeps the copy.
        if let Some(value) = &mut self.variables[id].value {
            (*value, self.out) = (numbers, Vec::new());
        }
        self.scope.push((index.name.clone(), Binding::Place(place)));
        let scalar = tidy::tidied(self.file, body, None);
        self.region(Exit::Continue, |this| this.statements(&scalar))?;

        let rows = if let Mapping::Strided { rows, .. } = mapping { rows.clone() } else { None };
        let (width, mut vectors) = (self.width, take(&mut self.out));
        if nest.reduction.is_some_and(|reduction| reduction.is_ordered) {
            vectors = [take(&mut start), vectors, take(&mut ending)].concat();
        }
        let part = |is_rest, body| {
            let mapping = Mapping::Vectors { width, is_rest, rows: rows.clone() };
            Stmt::Parallel(Parallel { mapping, body, ..nest.lanes.clone() })
        };
        let rest = part(true, body.clone());
        let (Some(level), Some(frame)) = (nest.level, self.frames.pop()) else {
            return Some([start, vec![part(false, vectors)], ending, vec![rest]].concat());
        };
        let across = |body| Stmt::Parallel(Parallel { body, ..level.clone() });
        if !frame.goes_inside {
            return Some(vec![across(vec![part(false, vectors), rest])]);
        }
        let row = self.lasting_name("row");
        let jammed = rows::in_rows(self.file, &vectors, &level.index.name, &row, &frame.before)
            .filter(|_| !self.has_calls);
        self.cost.is_jammed = jammed.is_some();
        let inside = match (jammed, &level.mapping) {
            (Some(body), &Mapping::Axis(axis)) => {
                let mapping = Mapping::Rows { axis, size: rows::ROWS };
                Stmt::Parallel(Parallel { mapping, body, ..level.clone() })
            }
            _ => across(vectors),
        };
        Some(vec![part(false, [frame.before, vec![inside]].concat()), across(vec![rest])])
    }
}

/// Goes through the body until that teaches nothing new.
fn settled<'a>(file: File<'a>, nest: &Nest, width: u32) -> Option<(Vec<Stmt>, Vectoriser<'a>)> {
    let mut facts = Facts::default();
    loop {
        let mut vectoriser = Vectoriser::new(file, nest.outer, width, facts.clone());
        let code = vectoriser.nest(nest);
        if vectoriser.facts == facts {
            return Some((code?, vectoriser));
        }
        facts = vectoriser.facts;
    }
}

/// Loops in vectors, and whether it is in doubt that they are quicker.
type Vectors = (Vec<Stmt>, bool);

fn vectorised(file: File, nest: &Nest) -> Option<Vectors> {
    if nest.outer.iter().any(|variable| is_called(&variable.name)) {
        return None;
    }
    let (mut code, mut vectoriser) = settled(file, nest, 16)?;
    if vectoriser.is_too_wide() {
        (code, vectoriser) = settled(file, nest, 8)?;
    }
    (vectoriser.pays() && vectoriser.cost.stack_bytes <= STACK_BYTES)
        .then(|| (code, vectoriser.is_doubtful()))
}

/// The body with its loop along x in vectors.
fn in_vectors(
    file: File,
    body: &[Stmt],
    mut outer: Vec<Variable>,
    reduction: Option<&Reduction>,
) -> Option<Vectors> {
    let at = body.iter().position(|stmt| matches!(stmt, Stmt::Parallel(_)))?;
    let Stmt::Parallel(code) = &body[at] else { return None };
    outer.extend(body[..at].iter().filter_map(|stmt| match stmt {
        Stmt::Declare(variable) => Some(variable.clone()),
        _ => None,
    }));
    outer.push(code.index.clone());
    let (loops, is_doubtful) = match (&code.mapping, &code.body[..]) {
        (Mapping::Axis(0), _) => {
            vectorised(file, &Nest { lanes: code, level: None, outer: &outer, reduction: None })?
        }
        (Mapping::Strided { shape: shape @ (Shape::Shares | Shape::Runs), rows }, _) => {
            let is_ordered = *shape == Shape::Runs;
            let reduction = reduction.map(|found| Reduction { is_ordered, ..found.clone() });
            let reduction = reduction.as_ref();
            outer.extend(rows.iter().map(|(row, _)| Variable::new(Type::wide(), row)));
            vectorised(file, &Nest { lanes: code, level: None, outer: &outer, reduction })?
        }
        (
            Mapping::Axis(_),
            [Stmt::Parallel(lanes @ Parallel { mapping: Mapping::Axis(0), .. })],
        ) => {
            outer.push(lanes.index.clone());
            vectorised(file, &Nest { lanes, level: Some(code), outer: &outer, reduction: None })?
        }
        (Mapping::Axis(_), inner) => {
            let (body, is_doubtful) = in_vectors(file, inner, outer, None)?;
            (vec![Stmt::Parallel(Parallel { body, ..code.clone() })], is_doubtful)
        }
        _ => return None,
    };
    Some(([&body[..at], &loops, &body[at + 1..]].concat(), is_doubtful))
}

/// Has the runtime time a kernel's loops with vectors and without.
fn add_race(body: &mut Vec<Stmt>) {
    let is_loop = |stmt: &Stmt| matches!(stmt, Stmt::Parallel(_));
    if let (Some(first), Some(last)) =
        (body.iter().position(is_loop), body.iter().rposition(is_loop))
    {
        body.splice(last + 1..last + 1, stmts!("KERNLIFT_END_RACE();"));
        body.splice(first..first, stmts!("KERNLIFT_START_RACE();"));
    }
}

pub fn run(items: &mut Vec<Item>) {
    let file = File(items);
    let all = items.iter().flat_map(|item| {
        let Item::Function(kernel @ Function { role: Role::Kernel(_), .. }) = item else {
            return vec![item.clone()];
        };
        let (outer, reduction) = (kernel.parameters.clone(), Reduction::of(file, kernel));
        let is_for_cpu = kernel.only_for != Some(Device::Gpu) && !kernel.stays_scalar;
        match is_for_cpu
            .then(|| in_vectors(file, &kernel.body, outer, reduction.as_ref()))
            .flatten()
            .map(|(mut body, is_doubtful)| {
                if is_doubtful && kernel.may_race {
                    add_race(&mut body);
                }
                body
            }) {
            None => vec![item.clone()],
            Some(body) if kernel.only_for.is_some() => {
                vec![Function { body, ..kernel.clone() }.into()]
            }
            Some(body) => forms(kernel, kernel.body.clone(), body),
        }
    });
    *items = all.collect();
}
