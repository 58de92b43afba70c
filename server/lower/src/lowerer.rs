//! The state of lowering one plan, and the names of what its code declares.

use std::collections::{BTreeMap, BTreeSet};

use kernlift_analysis::{FrameId, InputId, ObjectId, ObjectKind, Site, Slot, Step, Trace};
use kernlift_ir::{self as ir, FuncId, Program, StmtKind, Storage, VarId};
use kernlift_kir::{Function, Item, Stmt};
use kernlift_plan::Plan;
use kernlift_runtime::Target;

use crate::Options;
use crate::block::HostCode;
use crate::code::macros::Capture;
use crate::kernel::KernelState;
use crate::launcher::LauncherState;
use crate::names::{Key, Names, identifier};
use crate::unit::Unit;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    #[default]
    Device,
    Host,
}

/// Something that a function needs from its caller, beyond the user's own parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Use {
    Value(InputId),
    Array(ObjectId),
    Scalar(InputId),
    /// On the device, the range that checked accesses are held against.
    Bounds(ObjectId),
    /// On the device, how many bytes lie between an element of a work area and its marks.
    Marks(ObjectId),
    /// On the device, whether a checked access of this thread has missed.
    Missed,
    /// On the device, where a thread says that the original would throw, or take a rare path.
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

/// What all the kernels and launchers of one file add to.
#[derive(Default)]
pub struct Output {
    pub device: Unit,
    /// CUDA has one unit for both sides, so that this stays empty.
    pub host: Unit,
    /// The distinct forms of each helper, without their names.
    pub forms: BTreeMap<(FuncId, Side), Vec<Function>>,
}

/// The function that is being lowered.
pub struct Scope {
    pub side: Side,
    pub frame: FrameId,
    pub uses: BTreeSet<Use>,
    /// The variables that its code names so far.
    pub mentioned: BTreeSet<Slot>,
    /// The macros whose expansions are being lowered, outermost first.
    pub captures: Vec<Capture>,
    /// What a `continue` becomes here.
    pub next_iteration: Stmt,
    /// Whether an inner loop is being lowered.
    pub is_in_loop: bool,
}

impl Scope {
    pub fn new(side: Side, frame: FrameId) -> Scope {
        let (uses, mentioned, captures) = Default::default();
        Scope {
            side,
            frame,
            uses,
            mentioned,
            captures,
            next_iteration: Stmt::Continue,
            is_in_loop: false,
        }
    }
}

pub struct Lowerer<'a> {
    pub plan: &'a Plan<'a>,
    pub trace: &'a Trace<'a>,
    pub program: &'a Program,
    pub target: Target,
    pub options: Options,
    /// That of the extraction, or of a block's step.
    pub name: &'a str,
    pub names: Names,
    pub output: Output,
    /// The name of each frame's helper so far, and what it needs. Many calls may share a frame.
    pub helpers: BTreeMap<(FrameId, Side), (String, BTreeSet<Use>)>,
    pub scope: Scope,
    pub kernel: KernelState<'a>,
    pub launcher: LauncherState<'a>,
    /// Set while a block's own code is lowered, which no plan says anything of.
    pub host_code: Option<HostCode<'a>>,
}

/// The variables that the traced code declares.
fn locals(trace: &Trace) -> Vec<VarId> {
    let mut found = Vec::new();
    let helpers =
        trace.frames[1..].iter().flat_map(|frame| &trace.program[frame.function].definition);
    let helpers = helpers.map(|helper| (&helper.parameters[..], &helper.body));
    for (parameters, body) in helpers.chain([(&[][..], trace.selected)]) {
        found.extend(parameters);
        body.walk(&mut |stmt| {
            if let StmtKind::Declare(declarations) = &stmt.kind {
                found.extend(declarations.iter().map(|declaration| declaration.var));
            }
        });
    }
    found
}

impl<'a> Lowerer<'a> {
    pub fn new(
        plan: &'a Plan<'a>,
        target: Target,
        name: &'a str,
        options: Options,
        avoided: &BTreeSet<String>,
    ) -> Lowerer<'a> {
        let roots = plan.trace.inputs.iter().map(|input| input.path.root);
        let names =
            Names::new(plan.trace.program, locals(&plan.trace).into_iter().chain(roots), avoided);
        Lowerer::with_names(plan, target, name, options, names)
    }

    pub fn with_names(
        plan: &'a Plan<'a>,
        target: Target,
        name: &'a str,
        options: Options,
        mut names: Names,
    ) -> Lowerer<'a> {
        let (trace, program, locals) = (&plan.trace, plan.trace.program, locals(&plan.trace));
        for (id, input) in trace.inputs.iter().enumerate().map(|(at, input)| (InputId(at), input)) {
            let (root, wanted) = (&program[input.path.root], identifier(&input.name));
            // A global is handed to helpers, in whose callers a local variable may hide it.
            let may_be_hidden = root.storage == Storage::Static
                && locals.iter().any(|&var| program[var].name == root.name);
            let key = if plan.scalars.contains_key(&id) { Key::Scalar(id) } else { Key::Value(id) };
            if matches!(input.path.steps[..], [] | [Step::Deref])
                && !may_be_hidden
                && trace.is_used(id)
            {
                names.as_written(key, if root.name.contains('.') { &root.name } else { &wanted });
            }
        }
        Lowerer {
            plan,
            trace,
            program,
            target,
            options,
            name,
            names,
            output: Output::default(),
            helpers: BTreeMap::new(),
            scope: Scope::new(Side::Device, FrameId::ROOT),
            kernel: KernelState::default(),
            launcher: LauncherState::default(),
            host_code: None,
        }
    }

    pub fn is_on_device(&self) -> bool {
        self.scope.side == Side::Device
    }

    /// Whether the code is OpenCL C, as opposed to that of its launcher.
    pub fn is_opencl(&self) -> bool {
        self.is_on_device() && self.target == Target::OpenCl
    }

    pub fn is_cuda(&self) -> bool {
        self.target == Target::Cuda
    }

    /// Whether the function being lowered declares what others get a pointer to.
    pub fn is_root(&self) -> bool {
        self.scope.frame == FrameId::ROOT
    }

    pub fn unit(&mut self) -> &mut Unit {
        match self.is_on_device() || self.is_cuda() {
            true => &mut self.output.device,
            false => &mut self.output.host,
        }
    }

    /// Adds what `make` gives to the unit, unless `name` is there. Gives that name.
    pub fn provide(&mut self, name: &str, make: impl FnOnce(&mut Self) -> Vec<Item>) -> String {
        if self.unit().reserve(name) {
            let items = make(self);
            self.unit().add(items);
        }
        name.to_owned()
    }

    pub fn site(&self, expr: &ir::Expr) -> Option<&'a Site> {
        self.trace.site(self.scope.frame, expr)
    }

    pub fn scalar_name(&mut self, input: InputId) -> String {
        self.names.fresh(Key::Scalar(input), &identifier(&self.trace[input].name))
    }

    /// The name of an input's value before the loop.
    pub fn value_name(&mut self, input: InputId) -> String {
        if self.launcher.is_describing {
            return self.trace[input].name.clone();
        }
        let wanted = match self.plan.scalars.contains_key(&input) {
            true => format!("{}_start", self.scalar_name(input)),
            false => identifier(&self.trace[input].name),
        };
        self.names.fresh(Key::Value(input), &wanted)
    }

    pub fn array_name(&mut self, object: ObjectId) -> String {
        match &self.trace[object].kind {
            ObjectKind::Rows { fields, .. } => {
                let suffix = if fields.is_empty() { "_rows" } else { "" };
                let wanted = format!("{}{suffix}", identifier(&self.trace[object].name));
                self.names.fresh(Key::Rows(object), &wanted)
            }
            ObjectKind::Allocated { .. } => {
                let wanted = format!("{}_slice", identifier(&self.trace[object].name));
                self.names.fresh(Key::Rows(object), &wanted)
            }
            ObjectKind::Pointee(input)
            | ObjectKind::Declared(input)
            | ObjectKind::Scalar(input) => self.value_name(*input),
        }
    }

    /// The name of something that belongs to an array, such as `x_first`.
    pub fn array_part(&mut self, object: ObjectId, part: &str) -> String {
        let array = self.array_name(object);
        self.names.part_of(&array, part)
    }

    /// The name of something that belongs to a scalar that the loop writes, such as `last_set`.
    pub fn scalar_part(&mut self, input: InputId, part: &str) -> String {
        let scalar = self.scalar_name(input);
        self.names.part_of(&scalar, part)
    }

    /// The same for any input, such as `sum_at`.
    pub fn input_part(&mut self, input: InputId, part: &str) -> String {
        if self.plan.scalars.contains_key(&input) {
            return self.scalar_part(input, part);
        }
        let value = self.value_name(input);
        self.names.part_of(&value, part)
    }

    /// The name of something that belongs to one of the parallel loops, such as `i_count`.
    pub fn level_part(&mut self, level: usize, part: &str) -> String {
        let counter = identifier(&self.plan.counter(&self.plan.levels[level]));
        self.names.fresh(Key::Made(format!("{level} {part}")), &format!("{counter}_{part}"))
    }

    pub fn index_name(&mut self, level: usize) -> String {
        self.level_part(level, "index")
    }

    pub fn count_name(&mut self, level: usize) -> String {
        self.level_part(level, "count")
    }

    /// The name of the flag for [`Use::Thrown`].
    pub fn flag_name(&mut self) -> String {
        self.names.made(if self.program.language.throws() { "thrown" } else { "flag" })
    }

    pub fn local_name(&mut self, var: VarId) -> String {
        let hoisted = self.names.get(&Key::Hoisted(var));
        hoisted.unwrap_or_else(|| self.names.local(&self.program[var].name))
    }

    pub fn variable_name(&mut self, slot: Slot) -> String {
        match slot {
            Slot::Local(_, var) => self.local_name(var),
            Slot::Scalar(input) => self.scalar_name(input),
            Slot::Result(_) => unreachable!("a helper's result is no variable"),
        }
    }

    /// A name at file scope that begins with the extraction's, such as `saxpy_kernel`.
    pub fn global_name(&mut self, part: &str) -> String {
        let wanted = format!("{}_{part}", self.name);
        self.names.at_file_scope(Key::Made(wanted.clone()), &wanted)
    }
}
