//! The printer's state: which side it is writing for, and what the code written so far uses.

mod atomics;
mod block;
mod description;
mod entry;
mod expressions;
mod floats;
mod formulas;
mod functions;
mod inspector;
mod iteration;
mod kernel;
mod lanes;
mod launcher;
mod literals;
mod macros;
mod monitors;
mod parts;
mod pins;
mod places;
mod ranges;
mod reductions;
mod rounding;
mod shapes;
mod signature;
mod sizes;
mod speculation;
mod stages;
mod statements;
mod support;
mod tallies;
mod threads;
mod tiles;
mod types;
mod waves;
mod wrapping;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use kernlift_analysis::{
    AtomId, FrameId, InputId, ObjectId, ObjectKind, Poly, Site, Slot, Step, Trace,
};
use kernlift_ir::{Expr, FuncId, Program, StmtKind, Storage, VarId};
use kernlift_plan::Plan;
use kernlift_plan::schedule::{Schedule, Skim};

use self::block::HostCode;
pub use self::block::print_block;
pub use self::launcher::Launcher;
use self::macros::Capture;
pub use self::signature::Signature;
use self::stages::Staging;
pub use self::types::pointer_name;
use crate::names::{Key, Names, identifier};
use crate::text::{Lines, paragraphs};
use crate::{Options, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Device,
    Host,
}

/// Something that a function needs from its caller, beyond the user's own parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Use {
    Value(InputId),
    Array(ObjectId),
    Cell(InputId),
    /// On the device, the range that checked accesses are held against.
    Bounds(ObjectId),
    /// On the device, whether a checked access of this thread has missed.
    Missed,
    /// On the device, where a thread says that the original would throw.
    Thrown,
    /// On the device, one of the numbers of one of the plan's monitors, by their positions.
    Monitor(usize, usize),
    /// On the host, the runtime's record of a wary inspection.
    Inspection,
    /// On the host, the runtime's record of an array.
    Tracker(ObjectId),
    /// On the host, the number of the iteration being inspected.
    Iteration,
}

/// What stands at file scope in one translation unit, each thing after what it needs.
#[derive(Default)]
struct Unit {
    /// Macros and typedefs by name, with their definitions.
    defined: BTreeMap<String, String>,
    macros: Lines,
    types: Vec<Lines>,
    functions: Vec<Lines>,
}

impl Unit {
    fn lines(&self) -> Lines {
        let mut types: Vec<Lines> = Vec::new();
        for item in &self.types {
            match types.last_mut() {
                Some(last)
                    if item.len() == 1
                        && last
                            .iter()
                            .all(|line| line.starts_with("typedef") && line.ends_with(';')) =>
                {
                    last.extend(item.clone())
                }
                _ => types.push(item.clone()),
            }
        }
        paragraphs(
            [self.macros.clone()].into_iter().chain(types).chain(self.functions.iter().cloned()),
        )
    }
}

pub struct Printer<'a> {
    plan: &'a Plan<'a>,
    trace: &'a Trace<'a>,
    program: &'a Program,
    target: Target,
    options: Options,
    /// Whether formulas are printed for people, who know an input as `image->width`.
    is_describing: bool,
    name: &'a str,
    names: Names,
    side: Side,
    frame: FrameId,
    device: Unit,
    /// CUDA has one unit for both sides, so that this stays empty.
    host: Unit,
    uses: BTreeSet<Use>,
    /// The variables that the code written so far names.
    mentioned: BTreeSet<Slot>,
    /// The macros whose expansions are being printed, outermost first.
    captures: Vec<Capture>,
    /// The distinct forms of each helper, without their names.
    helpers: BTreeMap<(FuncId, Side), Vec<Lines>>,
    /// What the device has to offer, as the runtime's flags.
    needs: BTreeSet<&'static str>,
    /// Values that the launcher works out for the kernel, by name.
    formulas: Vec<(String, Poly)>,
    /// The formulas printed so far that may not fit a `long long`.
    unbounded: Vec<Poly>,
    /// The largest magnitudes of their atoms, as far as they have been worked out.
    bounds: BTreeMap<AtomId, f64>,
    /// Whether the inspection tests what it reads against what the loop writes.
    is_wary: bool,
    /// What a `continue` of the innermost parallel loop becomes.
    next_iteration: Option<&'static str>,
    /// Whether the kernel has to know at which iteration its launch starts.
    needs_part_start: bool,
    /// Whether the launcher is one of a block's.
    is_step: bool,
    /// The arrays that a step brings back from the device before it inspects them.
    fetched: BTreeSet<ObjectId>,
    /// Set while a block's own code is printed, which no plan says anything of.
    host_code: Option<HostCode<'a>>,
    schedule: Rc<Schedule<'a>>,
    staging: Staging,
    skim: Option<Skim<'a>>,
}

/// The variables that the traced code declares.
fn locals(trace: &Trace) -> Vec<VarId> {
    let mut found = Vec::new();
    let helpers =
        trace.frames[1..].iter().flat_map(|frame| &trace.program[frame.function].definition);
    for (parameters, body) in
        helpers.map(|own| (&own.parameters[..], &own.body)).chain([(&[][..], trace.selected)])
    {
        found.extend(parameters);
        body.walk(&mut |stmt| {
            if let StmtKind::Declare(declarations) = &stmt.kind {
                found.extend(declarations.iter().map(|declaration| declaration.var));
            }
        });
    }
    found
}

impl<'a> Printer<'a> {
    pub fn new(plan: &'a Plan<'a>, target: Target, name: &'a str, options: Options) -> Printer<'a> {
        let roots = plan.trace.inputs.iter().map(|input| input.path.root);
        let names = Names::new(plan.trace.program, locals(&plan.trace).into_iter().chain(roots));
        Printer::with_names(plan, target, name, options, names)
    }

    fn with_names(
        plan: &'a Plan<'a>,
        target: Target,
        name: &'a str,
        options: Options,
        mut names: Names,
    ) -> Printer<'a> {
        let (trace, program, locals) = (&plan.trace, plan.trace.program, locals(&plan.trace));
        for (id, input) in trace.inputs.iter().enumerate().map(|(at, input)| (InputId(at), input)) {
            let (root, wanted) = (&program[input.path.root], identifier(&input.name));
            // A global is handed to helpers, in whose callers a local variable may hide it.
            let may_be_hidden = root.storage == Storage::Static
                && locals.iter().any(|&var| program[var].name == root.name);
            let key = if plan.cells.contains_key(&id) { Key::Cell(id) } else { Key::Value(id) };
            if matches!(input.path.steps[..], [] | [Step::Deref])
                && !may_be_hidden
                && trace.is_used(id)
            {
                names.own(key, if root.name.contains('.') { &root.name } else { &wanted });
            }
        }
        Printer {
            plan,
            trace,
            program,
            target,
            options,
            is_describing: false,
            name,
            names,
            side: Side::Device,
            frame: FrameId::ROOT,
            device: Unit::default(),
            host: Unit::default(),
            uses: BTreeSet::new(),
            mentioned: BTreeSet::new(),
            captures: Vec::new(),
            helpers: BTreeMap::new(),
            needs: BTreeSet::new(),
            formulas: Vec::new(),
            unbounded: Vec::new(),
            bounds: BTreeMap::new(),
            is_wary: false,
            next_iteration: None,
            needs_part_start: false,
            is_step: false,
            fetched: BTreeSet::new(),
            host_code: None,
            schedule: Rc::default(),
            staging: Staging::default(),
            skim: None,
        }
    }

    fn is_opencl(&self) -> bool {
        self.side == Side::Device && self.target == Target::OpenCl
    }

    fn is_cpp(&self) -> bool {
        self.target == Target::Cuda
    }

    fn unit(&mut self) -> &mut Unit {
        if self.side == Side::Device || self.is_cpp() { &mut self.device } else { &mut self.host }
    }

    /// What precedes a function that only generated code calls.
    fn linkage(&self) -> &'static str {
        if self.side == Side::Device && self.is_cpp() { "static __device__" } else { "static" }
    }

    fn site(&self, expr: &Expr) -> Option<&'a Site> {
        self.trace.site(self.frame, expr)
    }

    fn cell_name(&mut self, input: InputId) -> String {
        self.names.fresh(Key::Cell(input), &identifier(&self.trace[input].name))
    }

    /// The name of an input's value before the loop.
    fn value_name(&mut self, input: InputId) -> String {
        if self.is_describing {
            return self.trace[input].name.clone();
        }
        let wanted = match self.plan.cells.contains_key(&input) {
            true => format!("{}_start", self.cell_name(input)),
            false => identifier(&self.trace[input].name),
        };
        self.names.fresh(Key::Value(input), &wanted)
    }

    fn array_name(&mut self, object: ObjectId) -> String {
        match &self.trace[object].kind {
            ObjectKind::Rows { fields, .. } => {
                let suffix = if fields.is_empty() { "_rows" } else { "" };
                self.names.fresh(
                    Key::Rows(object),
                    &format!("{}{suffix}", identifier(&self.trace[object].name)),
                )
            }
            ObjectKind::Pointee(input) | ObjectKind::Declared(input) | ObjectKind::Cell(input) => {
                self.value_name(*input)
            }
        }
    }

    /// The name of something that belongs to an array, such as `x_first`.
    fn array_part(&mut self, object: ObjectId, part: &str) -> String {
        let array = self.array_name(object);
        self.names.made(&format!("{}_{part}", array.trim_end_matches('_')))
    }

    /// The name of something that belongs to a scalar that the loop writes, such as `last_set`.
    fn cell_part(&mut self, input: InputId, part: &str) -> String {
        let cell = self.cell_name(input);
        self.names.made(&format!("{}_{part}", cell.trim_end_matches('_')))
    }

    fn local_name(&mut self, var: VarId) -> String {
        self.names
            .get(&Key::Hoisted(var))
            .unwrap_or_else(|| self.names.local(&self.program[var].name))
    }

    /// A name of the extraction's own, such as `saxpy_kernel`.
    fn own_name(&mut self, part: &str) -> String {
        let wanted = format!("{}_{part}", self.name);
        self.names.at_file_scope(Key::Made(wanted.clone()), &wanted)
    }
}
