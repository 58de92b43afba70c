//! The launcher: its checks, the launch, and the results that it stores.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use kernlift_analysis::{AtomId, Check, InputId, Poly, Role, Slot};
use kernlift_ir::{BinaryOp, ExprKind, Footprint, Type};
use kernlift_plan::{Space, Work};

use super::block::Exits;
use super::expressions::apply;
use super::kernel::Argument;
use super::ranges::layout;
use super::signature::Signature;
use super::{Printer, Side, Use};
use crate::Target;
use crate::text::{Code, Lines, block, comment, guarded, indented, literal, paragraphs};

/// From this many bytes on, the private arrays of a whole group might not fit a stack.
const NOTABLE_PRIVATE_SIZE: u64 = 512;

pub struct Kernel {
    pub name: String,
    /// For OpenCL, the name of the runtime's record of it, and the runtime's flags.
    pub program: String,
    pub needs: BTreeSet<&'static str>,
}

/// All that is printed for one extraction.
pub struct Launcher {
    /// For OpenCL, the kernel's source. For CUDA, all that precedes the launcher.
    pub device: Lines,
    /// For OpenCL, the C that precedes the launcher.
    pub host: Lines,
    /// For OpenCL, the name of the source, and for a block that of what its kernels are built into.
    pub source: String,
    pub built: Option<String>,
    pub kernels: Vec<Kernel>,
    pub exits: Option<Exits>,
    pub signature: Signature,
    pub body: Lines,
    pub pins: Vec<String>,
}

impl<'a> Printer<'a> {
    pub fn print(mut self, footprint: &Footprint) -> Launcher {
        let (signature, body, kernel) = self.launcher(true);
        Launcher {
            pins: self.pins(footprint),
            source: self.own_name("source"),
            built: None,
            device: self.device.lines(),
            host: self.host.lines(),
            kernels: Vec::from_iter(kernel),
            exits: None,
            signature,
            body,
        }
    }

    /// Adds the kernel to the device's unit, and gives the launcher. Without one, that only checks.
    pub(super) fn launcher(&mut self, has_kernel: bool) -> (Signature, Lines, Option<Kernel>) {
        let arguments = if has_kernel { self.kernel() } else { Vec::new() };
        self.side = Side::Host;
        let (header_atoms, other_atoms) = self.atoms_in_use();
        let opening = self.opening(&header_atoms, has_kernel);
        let early = self.uses.clone();
        let on_device = arguments
            .iter()
            .filter_map(
                |found| if let Argument::Buffer(object) = found { Some(*object) } else { None },
            )
            .collect_vec();
        let thrown = arguments.iter().find(|own| matches!(own, Argument::Thrown));
        let thrown = thrown.map(|_| self.names.made("thrown"));
        let flag = thrown.iter().flat_map(|name| {
            let declare = self.runtime("declare_flag", [format!("&{name}")]);
            [format!("kernlift_java_flag {name};"), format!("{};", declare.text)]
        });
        let flag = flag.collect_vec();
        let limits = self.limits(&other_atoms);
        let mut steps = [
            [self.checks(), self.precision_checks()].concat(),
            [self.declare_memory(&on_device), flag].concat(),
            self.inspection(),
            if has_kernel { self.launch(&arguments) } else { Vec::new() },
            self.results(),
        ];
        let mut limits =
            limits.iter().flat_map(|test| self.require(test, &test.text)).collect_vec();
        if let Some(fits) =
            self.size_checks().into_iter().reduce(|a, b| apply(BinaryOp::And, &a, &b))
        {
            limits.extend(self.require(&fits, "the formulas fit a long long"));
        }
        steps[0].splice(..0, limits);
        let presets = self.presets();
        let mut signature = self.signature();
        signature.pointers.splice(..0, self.entry_tests());
        let (first, rest): (Vec<_>, Vec<_>) = self
            .in_declared_order(self.uses.iter().copied().collect())
            .into_iter()
            .partition(|used| early.contains(used));
        let existence = self.existence_checks(&rest);
        let [first, rest] = [first, rest]
            .map(|uses| uses.into_iter().flat_map(|used| self.local_copy(used)).collect_vec());
        let finish = match thrown {
            Some(name) => self.runtime("finish_unless", [format!("&{name}")]),
            None => self.runtime(if has_kernel { "finish" } else { "finish_checks" }, []),
        };
        let finish = vec![format!("return {};", finish.text)];
        let body = paragraphs(
            [[first, opening].concat(), [existence, rest, presets].concat()]
                .into_iter()
                .chain(steps)
                .chain([finish]),
        );
        self.add_float_needs();
        let kernel = has_kernel.then(|| Kernel {
            name: self.own_name("kernel"),
            program: self.own_name("program"),
            needs: self.needs.clone(),
        });
        (signature, body, kernel)
    }

    /// The atoms that counting the iterations relies on, and the others that anything relies on.
    fn atoms_in_use(&self) -> (BTreeSet<AtomId>, BTreeSet<AtomId>) {
        let trace = self.trace;
        let of_checks =
            |checks: &[Check]| checks.iter().flat_map(|check| check.cond.atoms()).collect_vec();
        let counted = self.plan.levels[0]
            .threads
            .atoms()
            .into_iter()
            .chain(of_checks(&trace.checks[..trace.header_checks]));
        let header = trace.atoms.closure(counted, |_| true);
        let accessed = trace.accesses.iter().flat_map(|access| {
            access
                .location
                .subscripts()
                .into_iter()
                .flat_map(Poly::atoms)
                .chain(access.path.atoms())
        });
        let extents = trace.extents.values().flat_map(|extent| [&extent.first, &extent.end]);
        let others = self
            .plan
            .levels
            .iter()
            .map(|level| &level.threads)
            .chain(extents)
            .flat_map(Poly::atoms);
        let all =
            trace.atoms.closure(accessed.chain(others).chain(of_checks(&trace.checks)), |_| true);
        (header.clone(), &all - &header)
    }

    /// Counts the iterations and starts the call.
    fn opening(&mut self, atoms: &BTreeSet<AtomId>, has_kernel: bool) -> Lines {
        let limits = self.limits(atoms);
        let checks = self.trace.checks[..self.trace.header_checks].iter();
        let checks = checks.map(|check| self.condition(&check.cond)).collect_vec();
        let (mut lines, mut count) = (Vec::new(), self.formula(&self.plan.levels[0].threads));
        let tests = [limits, self.size_checks(), checks].concat();
        let test = tests.into_iter().reduce(|a, b| apply(BinaryOp::And, &a, &b));
        let countable = test.as_ref().map(|_| Code::atom(self.names.made("is_countable")));
        if let Some((countable, test)) = countable.as_ref().zip(test.as_ref()) {
            lines.push(format!("const int {} = {};", countable.text, test.argument()));
            count = countable.choice(&count, &Code::atom("1"));
        }
        let name = self.count_name(0);
        lines.extend([
            format!("const long long {name} = {};", count.argument()),
            format!("kernlift_call {};", self.names.made("call")),
        ]);
        let arguments = [literal(self.name), name, self.work(), self.exactness().to_owned()];
        let block = self.is_step.then(|| self.names.made("block"));
        let begin = self.runtime(
            if self.is_step { "begin_step" } else { "begin" },
            block.into_iter().chain(arguments),
        );
        lines.extend(guarded(&format!("if (!{})", begin.text), vec!["return 0;".to_owned()]));
        if has_kernel && self.target == Target::OpenCl {
            let program = format!("&{}", self.own_name("program"));
            let can_run = self.runtime("can_run", [program]);
            let finish = format!("return {};", self.runtime("finish", []).text);
            lines.extend(guarded(&format!("if (!{})", can_run.text), vec![finish]));
        }
        lines.extend(
            countable
                .zip(test)
                .into_iter()
                .flat_map(|(countable, test)| self.require(&countable, &test.text)),
        );
        for (test, meaning) in self.thread_tests() {
            lines.extend(self.require(&test, meaning));
        }
        lines
    }

    /// Roughly how many operations the loop takes, from its deepest nest.
    fn work(&mut self) -> String {
        let Work { operations, counts: open } = self.plan.work();
        let counts = [Code::atom(self.count_name(0))]
            .into_iter()
            .chain(open.iter().map(|count| self.formula(count)).collect_vec());
        counts
            .fold(Code::atom(format!("{operations}.0")), |product, count| product.times(&count))
            .text
    }

    fn require(&mut self, test: &Code, text: &str) -> Lines {
        let holds =
            self.runtime("require", [test.argument(), literal(&text.replace("(long long)", ""))]);
        guarded(
            &format!("if (!{})", holds.text),
            vec![format!("return {};", self.runtime("finish", []).text)],
        )
    }

    fn checks(&mut self) -> Lines {
        let mut lines = Vec::new();
        for (purpose, checks) in
            &self.trace.checks[self.trace.header_checks..].iter().chunk_by(|check| &check.purpose)
        {
            lines.extend(comment(&format!("/* Makes sure that {purpose}. */")));
            for check in checks {
                let test = self.condition(&check.cond);
                lines.extend(self.require(&test, &test.text));
            }
        }
        for (at, level) in self.plan.levels.iter().enumerate().skip(1) {
            let name = self.count_name(at);
            lines.push(format!(
                "const long long {name} = {};",
                self.formula(&level.threads).argument()
            ));
        }
        lines
    }

    fn launch(&mut self, arguments: &[Argument]) -> Lines {
        let mut counts = ["1".to_owned(), "1".to_owned(), "1".to_owned()];
        let names = (0..self.plan.levels.len()).map(|at| self.launched_count(at)).collect_vec();
        for (level, name) in self.plan.levels.iter().zip(&names) {
            counts[level.axis] = name.clone();
        }
        if self.is_shared_out() {
            counts = [names.join(" * "), "1".to_owned(), "1".to_owned()];
        }
        if self.plan.skew.is_some() {
            counts = [self.names.made("rows"), "1".to_owned(), "1".to_owned()];
        }
        let mut body = Vec::new();
        for argument in arguments {
            if let Argument::Formula(name, poly) = argument {
                body.push(format!("const long long {name} = {};", self.formula(poly).argument()));
            }
        }
        let passed = arguments.iter().map(|argument| self.kernel_argument(argument)).join(", ");
        if self.is_cpp() {
            let shape = self.names.made("shape");
            body.push(format!(
                "const kernlift_shape {shape} = {};",
                self.runtime("shape_for", [self.shape().to_owned()].into_iter().chain(counts)).text
            ));
            body.push(format!(
                "{}<<<{shape}.grid, {shape}.block>>>({passed});",
                self.own_name("kernel")
            ));
            body.push(format!("{};", self.runtime("launched", []).text));
        } else {
            let (list, program) = (self.names.made("arguments"), self.own_name("program"));
            body.push(format!("const kernlift_argument {list}[] = {{{passed}}};"));
            let launch = self.runtime(
                "launch",
                [format!("&{program}"), list, arguments.len().to_string()]
                    .into_iter()
                    .chain(counts),
            );
            body.push(format!("{};", launch.text));
        }
        let (mut before, body) = self.in_waves(body);
        if self.plan.combined.iter().any(|&input| self.may_be_unordered(input)) {
            before.push(format!("{};", self.runtime("may_retract", []).text));
        }
        let private_size = self.plan.private_size();
        if !self.is_cpp() && private_size >= NOTABLE_PRIVATE_SIZE {
            before
                .push(format!("{};", self.runtime("has_private", [private_size.to_string()]).text));
        }
        let ready = [vec![self.runtime("upload", []).text], self.backup_calls("back_up")].concat();
        let upload = block(&format!("if ({})", ready.join(" && ")), body);
        let found =
            self.plan.buffers.keys().filter_map(|&object| self.existence_check(object, true));
        let lines = [found.collect(), self.index_checks(), before, self.in_parts(upload)].concat();
        let backups = self.declare_backups();
        match self.plan.checked.is_empty() {
            true => [backups, lines].concat(),
            false => [
                backups,
                vec!["do {".to_owned()],
                indented(lines),
                vec![format!("}} while ({});", self.runtime("widen", []).text)],
            ]
            .concat(),
        }
    }

    fn kernel_argument(&mut self, argument: &Argument) -> String {
        let (wrapper, name) = match argument {
            Argument::Value(input) => ("VALUE", self.value(*input).text),
            Argument::Count(level) => ("VALUE", self.launched_count(*level)),
            Argument::Formula(name, _) | Argument::Named(name) => ("VALUE", name.clone()),
            Argument::Buffer(object) => ("BUFFER", self.array_part(*object, "array")),
            Argument::First(object) => ("FIRST", self.array_part(*object, "array")),
            Argument::End(object) => ("END", self.array_part(*object, "array")),
            Argument::Misses(object) => ("MISSES", self.array_part(*object, "array")),
            Argument::Partials => ("BUFFER", self.names.made("partials")),
            Argument::Thrown => ("BUFFER", format!("{}.array", self.names.made("thrown"))),
        };
        match argument {
            _ if !self.is_cpp() => format!("KERNLIFT_{wrapper}({name})"),
            Argument::Buffer(object) => {
                self.side = Side::Device;
                let ty = self.array_declaration(*object, "");
                self.side = Side::Host;
                format!("({ty})kernlift_pointer(&{name})")
            }
            Argument::Partials => format!("({} *)kernlift_pointer(&{name})", self.partial_type().0),
            Argument::Thrown => format!("(int *)kernlift_pointer(&{name})"),
            Argument::First(_) => format!("{name}.first"),
            Argument::End(_) => format!("{name}.end"),
            Argument::Misses(_) => format!("kernlift_misses(&{name})"),
            _ => name,
        }
    }

    fn result(&mut self, input: InputId, value: &str) -> String {
        let found = &self.trace[input];
        let arguments = [
            literal(&found.name),
            self.input_part(input, "at"),
            format!("&{value}"),
            format!("sizeof {value}"),
            literal(&layout(self.program, &found.ty)),
        ];
        format!("{};", self.runtime("result", arguments).text)
    }

    /// Whether the launcher, not the caller, gives this scalar its value before the first iteration.
    pub(super) fn is_preset(&self, input: InputId) -> bool {
        self.plan.is_result(input)
            && self.plan.cells[&input].role != Role::Induction
            && self.plan.preset(input).is_some()
    }

    fn presets(&mut self) -> Lines {
        let inputs =
            self.plan.cells.keys().copied().filter(|&input| self.is_preset(input)).collect_vec();
        let lines = inputs.into_iter().filter_map(|input| {
            let (name, value) = (self.value_name(input), self.expr(self.plan.preset(input)?));
            Some(format!(
                "const {} = {};",
                self.declaration(&self.trace[input].ty.unqualified(), &name, Space::Private),
                value.argument()
            ))
        });
        lines.collect()
    }

    /// Stores what the loop would have left in the scalars that may be read after it.
    fn results(&mut self) -> Lines {
        let mut lines = Vec::new();
        for (&input, cell) in
            self.plan.cells.iter().filter(|(input, _)| self.plan.is_result(**input))
        {
            if cell.role == Role::Preset {
                let value = self.value(input).text;
                lines.push(self.result(input, &value));
            }
            let Some(induction) = self
                .trace
                .outermost()
                .inductions
                .iter()
                .find(|found| found.slot == Slot::Cell(input) && cell.role == Role::Induction)
            else {
                continue;
            };
            let extra =
                self.plan.steps_in_condition().into_iter().filter_map(|step| match &step.kind {
                    ExprKind::Step { op, target, .. }
                        if self.variable_of(target) == Some(induction.slot) =>
                    {
                        op.apply(0, 1)
                    }
                    _ => None,
                });
            let item = self.trace[input].ty.pointee().and_then(Type::element_count).unwrap_or(1);
            let last = &induction.start
                + &induction.delta * &self.plan.levels[0].threads
                + extra.sum::<i128>() * i128::from(item);
            let (name, last) = (self.cell_name(input), self.formula(&last));
            lines.push(match induction.object {
                Some(object) => format!(
                    "const void *const {name} = {};",
                    self.elements(object).plus(&last).text
                ),
                None => {
                    let ty = self.type_name(&self.trace[input].ty, Space::Private);
                    format!("const {ty} {name} = {};", last.cast(&ty).text)
                }
            });
            lines.push(self.result(input, &name));
        }
        if self.plan.has_partials() {
            let body = self.combined_results();
            lines.extend(block(&format!("if ({})", self.runtime("download", []).text), body));
            lines.extend(self.for_each_backup("end_backup"));
        }
        lines
    }

    fn combined_results(&mut self) -> Lines {
        let (ty, combine) = self.partial_type();
        let [parts, total, group, partials] =
            ["parts", "total", "group", "partials"].map(|name| self.names.made(name));
        let mut starts = BTreeMap::from_iter(self.monitor_starts());
        let mut stores = self.judge_monitors(&Code::atom(&total));
        for &input in &self.plan.combined {
            let (name, is_started) =
                (self.cell_name(input), self.fold(input).is_some() || self.is_preset(input));
            starts.extend(is_started.then(|| (name.clone(), self.value(input).text)));
            let store = vec![self.result(input, &format!("{total}.{name}"))];
            if self.may_be_unordered(input) {
                let mut test =
                    Code::atom(format!("!{total}.{}", self.cell_part(input, "unordered")));
                if self.sentinel(input).is_none() {
                    test.text += &format!(" && !isnan({})", self.value(input).text);
                }
                let text = literal(&format!(
                    "{} does not depend on the order, as it would with a NaN",
                    self.trace[input].name
                ));
                stores.push(format!("{};", self.runtime("require", [test.text, text]).text));
            }
            stores.extend(if is_started && self.trace.may_not_exist(input) {
                // Memory that the loop never gets to may be read-only, or another thread's.
                let start = self.value(input).text;
                guarded(
                    &format!("if (memcmp(&{total}.{name}, &{start}, sizeof {start}) != 0)"),
                    store,
                )
            } else if is_started {
                store
            } else {
                guarded(&format!("if ({total}.{})", self.cell_part(input, "set")), store)
            });
        }
        let values = self
            .members()
            .into_iter()
            .map(|(name, _)| starts.remove(&name).unwrap_or("0".to_owned()))
            .join(", ");
        let lines = vec![
            format!("const {ty} *{parts} = (const {ty} *)kernlift_results(&{partials});"),
            format!("{ty} {total} = {{{values}}};"),
            format!("for (long long {group} = 0; {group} < {partials}.end; {group}++)"),
            format!("    {total} = {combine}({total}, {parts}[{group}]);"),
        ];
        [lines, stores].concat()
    }

    /// Declares a value that the launcher uses but does not get as a parameter.
    fn local_copy(&mut self, used: Use) -> Option<String> {
        let input = self.input_of(used).filter(|&input| !self.is_preset(input))?;
        let (found, name) = (&self.trace[input], self.value_name(input));
        if found.is_embedded {
            let root = &self.program[found.path.root];
            let value = self.initializer(root.constant.as_ref()?, &root.ty);
            let declarator = if found.ty.record().is_some() { format!("{name}[1]") } else { name };
            let value = if found.ty.record().is_some() { format!("{{{value}}}") } else { value };
            return Some(format!(
                "static {} = {value};",
                self.declaration(&found.ty, &declarator, Space::Private)
            ));
        }
        let address = self.is_by_address(input).then(|| self.input_part(input, "at"))?;
        Some(match used {
            Use::Array(object) => {
                let declared = self.passed_array(object, &name);
                format!(
                    "{declared} = *({}const *){address};",
                    declared.strip_suffix(&name).unwrap_or(&declared)
                )
            }
            _ => format!(
                "const {} = *{address};",
                self.declaration(&found.ty.unqualified(), &name, Space::Private)
            ),
        })
    }
}
