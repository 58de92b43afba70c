//! The launcher: the host's function that checks, copies, launches and stores the results.

pub mod entry;
mod formulas;
mod functions;
mod inspection;
mod inspector;
mod launch;
mod ranges;
mod results;
mod rows;
pub mod signature;
mod sizes;
mod spans;
mod table;

use std::collections::BTreeSet;

use itertools::Itertools;
use kernlift_analysis::{AtomId, Check, ObjectId, Poly};
use kernlift_ir::{FloatType, Footprint};
use kernlift_kir::{Expr, Item, Shape, Stmt, Storage, Type, Variable, expr, paragraphs, stmts};
use kernlift_plan::schedule::QuickInspection;
use kernlift_plan::{Space, Work};

use self::signature::Signature;
use self::sizes::Sizes;
pub use self::table::Table;
use crate::block::Exits;
use crate::files::Pin;
use crate::kernel::{Argument, Interface, Need};
use crate::lowerer::{Lowerer, Side, Use};

/// What lowering a launcher has found out so far.
#[derive(Default)]
pub struct LauncherState<'a> {
    /// Whether formulas are for people, who know an input as `image->width`.
    pub is_describing: bool,
    /// For one of a block's steps, the arrays that it brings back from the device before it inspects them.
    pub step: Option<BTreeSet<ObjectId>>,
    pub shares_inspection: bool,
    pub sizes: Sizes,
    /// Whether the inspection tests what it reads against what the loop writes.
    pub is_wary: bool,
    /// Whether it only asks the block for each value.
    pub fetches: bool,
    pub quick_inspection: Option<QuickInspection<'a>>,
}

/// What OpenCL's runtime has to be told of a kernel.
pub struct Kernel {
    pub name: String,
    /// The name of the runtime's record of it.
    pub program: String,
    pub shape: Shape,
    pub needs: BTreeSet<Need>,
}

/// All that is lowered for one extraction.
pub struct Extraction {
    /// For OpenCL, the kernels' program. For CUDA, all that precedes the launcher.
    pub device: Vec<Item>,
    /// For OpenCL, the C that precedes the launcher.
    pub host: Vec<Item>,
    /// For OpenCL, the name of the source, and for a block that of what its kernels are built into.
    pub source: String,
    pub built: Option<String>,
    pub kernels: Vec<Kernel>,
    pub exits: Option<Exits>,
    pub signature: Signature,
    pub body: Vec<Stmt>,
    pub pins: Vec<Pin>,
}

/// What a launcher works out before it starts its call.
struct Preamble {
    /// The number of the outermost iterations.
    count: Expr,
    /// What has to hold for that number to be right.
    is_countable: Option<Expr>,
    /// The checks of the program's threads.
    threads: Vec<Stmt>,
}

impl Lowerer<'_> {
    pub fn single_loop(mut self, footprint: &Footprint) -> Extraction {
        let (signature, body, kernel) = self.launcher(true);
        Extraction {
            pins: self.pins(footprint),
            source: self.global_name("source"),
            built: None,
            device: self.output.device.into_items(),
            host: self.output.host.into_items(),
            kernels: Vec::from_iter(kernel),
            exits: None,
            signature,
            body,
        }
    }

    /// A call of the runtime that takes the launcher's `call` first.
    pub fn runtime(&mut self, function: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
        let call = Expr::from(self.names.made("call")).address();
        Expr::call(format!("kernlift_{function}"), [call].into_iter().chain(arguments))
    }

    /// Ends the call unless a function of the runtime says that it is still good.
    pub fn go_on_if(&mut self, is_good: Expr) -> Stmt {
        Stmt::when(is_good.negation(), vec![Stmt::Return(Some(self.runtime("finish", [])))])
    }

    fn require(&mut self, test: Expr) -> Stmt {
        let call = self.names.made("call");
        self.go_on_if(expr!("KERNLIFT_REQUIRE(&$call, $test)", call, test))
    }

    /// The same for a test that does not speak for itself.
    fn require_that(&mut self, test: Expr, meaning: Expr) -> Stmt {
        let holds = self.runtime("require", [test, meaning]);
        self.go_on_if(holds)
    }

    /// Adds the kernel to the device's unit, and gives the launcher. Without one, that only checks.
    pub fn launcher(&mut self, has_kernel: bool) -> (Signature, Vec<Stmt>, Option<Kernel>) {
        let interface = if has_kernel { self.add_kernel() } else { Interface::default() };
        self.scope.side = Side::Host;
        let (header_atoms, other_atoms) = self.atoms_in_use();
        let preamble = self.preamble(&header_atoms);
        let work = self.work();
        let early = self.scope.uses.clone();
        let throws =
            interface.arguments.iter().any(|argument| matches!(argument, Argument::Thrown));
        let thrown = (throws && !self.trace.has_flag()).then(|| self.flag_name());
        let flag = thrown.iter().flat_map(|flag| {
            stmts!(
                "kernlift_java_flag $flag; $declare;",
                flag,
                declare = self.runtime("declare_flag", [Expr::from(flag).address()])
            )
        });
        let flag = flag.collect_vec();

        let longest = self.longest_rows();
        let limits = self.limits(&other_atoms);
        let checks = [self.address_checks(), self.checks(), self.precision_checks()].concat();
        let memory = [self.declare_rare_flag(), self.declare_memory(&interface), flag].concat();
        let is_busy = has_kernel && !self.is_cuda() && self.plan.is_busy_with_atomics();
        let weighing = is_busy.then(|| self.runtime("weigh_atomics", []).into());
        let inspection = weighing.into_iter().chain(self.inspection()).collect_vec();
        let launch = has_kernel.then(|| self.launch(&interface));
        let results = self.results();
        let mut limits = limits.into_iter().map(|test| self.require(test)).collect_vec();
        let fit = Expr::all(self.size_checks());
        limits.extend(
            fit.map(|fit| self.require_that(fit, Expr::text("the formulas fit a long long"))),
        );
        let presets = self.presets();
        let signature = self.signature();
        let uses = self.in_declared_order(self.scope.uses.iter().copied().collect());
        let (first, rest): (Vec<_>, Vec<_>) =
            uses.into_iter().partition(|used| early.contains(used));
        let existence = self.existence_checks(&rest);
        let [first, rest] = [first, rest]
            .map(|uses| uses.into_iter().flat_map(|used| self.local_copy(used)).collect_vec());
        let steps = [
            [existence, rest, presets, longest].concat(),
            [limits, checks].concat(),
            memory,
            inspection,
        ];

        let is_plain = steps.iter().chain([&results, &preamble.threads]).all(Vec::is_empty)
            && preamble.is_countable.is_none();
        let body = match launch {
            Some(launch) if is_plain && launch.is_whole_call => {
                [first, self.whole_call(launch, preamble.count, work)].concat()
            }
            _ => {
                let finish = match thrown {
                    Some(flag) => self.runtime("finish_unless", [Expr::from(flag).address()]),
                    None => self.runtime(if has_kernel { "finish" } else { "finish_checks" }, []),
                };
                let opening = [first, self.opening(preamble, work, has_kernel)].concat();
                let ending = [
                    launch.map(|launch| launch.code).unwrap_or_default(),
                    results,
                    vec![Stmt::Return(Some(finish))],
                ];
                paragraphs(Stmt::Blank, [opening].into_iter().chain(steps).chain(ending))
            }
        };
        self.add_float_needs();
        let kernel = has_kernel.then(|| Kernel {
            name: self.global_name("kernel"),
            program: self.global_name("program"),
            shape: self.shape(),
            needs: self.kernel.needs.clone(),
        });
        (signature, body, kernel)
    }

    /// The atoms that counting the iterations relies on, and the others that anything relies on.
    fn atoms_in_use(&self) -> (BTreeSet<AtomId>, BTreeSet<AtomId>) {
        let (trace, levels) = (self.trace, &self.plan.levels);
        let of_checks =
            |checks: &[Check]| checks.iter().flat_map(|check| check.cond.atoms()).collect_vec();
        let counted = levels[0]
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
        let others = levels.iter().map(|level| &level.threads).chain(extents).flat_map(Poly::atoms);
        let all =
            trace.atoms.closure(accessed.chain(others).chain(of_checks(&trace.checks)), |_| true);
        (header.clone(), &all - &header)
    }

    fn preamble(&mut self, atoms: &BTreeSet<AtomId>) -> Preamble {
        let limits = self.limits(atoms);
        let checks = self.trace.checks[..self.trace.header_checks].iter();
        let checks = checks.map(|check| self.condition(&check.cond)).collect_vec();
        let count = self.formula(&self.plan.levels[0].threads);
        let is_countable = Expr::all([limits, self.size_checks(), checks].concat());

        let synchronises = self.launcher.step.is_none() && self.plan.synchronises().is_some();
        let tests = [
            (synchronises, "kernlift_is_alone", "no other thread can update the shared data"),
            (self.plan.needs_team(), "kernlift_has_team", "OpenMP would use several threads"),
        ];
        let due = tests.into_iter().filter(|(is_due, ..)| *is_due);
        let threads = due
            .map(|(_, test, meaning)| self.require_that(Expr::call(test, []), Expr::text(meaning)));
        Preamble { count, is_countable, threads: threads.collect() }
    }

    /// The runtime's record of the block that the launcher is a step of.
    fn enclosing_block(&mut self) -> Option<Expr> {
        self.launcher.step.is_some().then(|| self.names.made("block").into())
    }

    /// Counts the iterations and starts the call.
    fn opening(
        &mut self,
        Preamble { mut count, is_countable, threads }: Preamble,
        work: Expr,
        has_kernel: bool,
    ) -> Vec<Stmt> {
        let (mut code, mut checks) = (Vec::new(), Vec::new());
        if let Some(test) = is_countable {
            let flag = self.names.made("is_countable");
            code = stmts!("const int $flag = $test;", flag, test);
            count = Expr::from(&flag).choice(count, 1);
            checks.push(self.require_that(flag.into(), Expr::Quoted(test.into())));
        }
        let (name, block) = (self.count_name(0), self.enclosing_block());
        let function = if block.is_some() { "begin_step" } else { "begin" };
        let arguments = [Expr::text(self.name), (&name).into(), work, self.exactness().into()];
        code.extend(stmts!(
            "const long long $name = $count; kernlift_call $call; if (!$begin) return 0;",
            name,
            count,
            call = self.names.made("call"),
            begin = self.runtime(function, block.into_iter().chain(arguments))
        ));
        if has_kernel && !self.is_cuda() {
            let program = Expr::from(self.global_name("program")).address();
            let can_run = self.runtime("can_run", [program]);
            code.push(self.go_on_if(can_run));
        }
        [code, checks, threads].concat()
    }

    /// Roughly how many operations the loop takes.
    fn work(&mut self) -> Expr {
        let Work { operations, counts } = match self.launcher.shares_inspection {
            true => self.plan.work_with_recalls(),
            false => self.plan.work(),
        };
        let outermost =
            Expr::float(&format!("{operations}.0"), FloatType::Double).times(self.count_name(0));
        counts.iter().map(|count| self.formula(count)).fold(outermost, Expr::times)
    }

    fn checks(&mut self) -> Vec<Stmt> {
        let (mut code, checks) = (Vec::new(), &self.trace.checks[self.trace.header_checks..]);
        for group in checks.chunk_by(|first, second| first.purpose == second.purpose) {
            code.push(Stmt::note(format!("Makes sure that {}.", group[0].purpose)));
            for check in group {
                let test = self.condition(&check.cond);
                code.push(self.require(test));
            }
        }
        for (&object, &(least, most)) in &self.trace.limited_tables {
            let (at, count) = (self.names.made("at"), self.trace.declared_length(object));
            let value = self.elements(object).item(&at);
            let value = if least < 0 { value } else { value.cast(Type::wide()) };
            let test =
                self.require(expr!("$value >= $least && $value <= $most", value, least, most));
            code.extend(stmts!(
                "for (int $at = 0; $at < $count; $at++) $test",
                count = count.unwrap_or_default(),
                test = vec![test],
                at
            ));
        }
        for (at, level) in self.plan.levels.iter().enumerate().skip(1) {
            code.extend(stmts!(
                "const long long $name = $count;",
                name = self.count_name(at),
                count = self.formula(&level.threads)
            ));
        }
        code
    }

    /// Declares a value that the launcher uses but does not get as a parameter.
    fn local_copy(&mut self, used: Use) -> Option<Stmt> {
        let input = self.input_of(used).filter(|&input| !self.is_preset(input))?;
        let (found, name) = (&self.trace[input], self.value_name(input));
        if found.is_embedded && found.ty.is_function_address() {
            return self.looked_up(input);
        }
        if found.is_embedded {
            let root = &self.program[found.path.root];
            let (mut value, mut ty) = (
                self.initializer(root.constant.as_ref()?, &root.ty),
                self.ty(&found.ty, Space::Private),
            );
            if found.ty.record().is_some() {
                (value, ty) = (Expr::List(vec![value]), ty.array(1));
            }
            return Some(
                Variable { storage: Storage::Static, ..Variable::new(ty, name).with_value(value) }
                    .into(),
            );
        }
        let address = self.is_by_address(input).then(|| self.input_part(input, "at"))?;
        let code = match used {
            Use::Array(object) => stmts!(
                "$ty $name = *(const $ty *)$address;",
                ty = self.passed_array(object),
                name,
                address
            ),
            _ => stmts!(
                "const $ty $name = *$address;",
                ty = self.unqualified(&found.ty, Space::Private),
                name,
                address
            ),
        };
        code.into_iter().next()
    }
}
