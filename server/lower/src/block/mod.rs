//! A block: each step's kernel and launcher, and the host's copy of the code around them.

mod assertions;
mod calls;
mod handover;
mod linkage;
mod statements;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use kernlift_analysis::{EntryTest, FrameId, Path};
use kernlift_ir::{ExprId, FloatType, Footprint, FuncId, RecordId, Span, StmtId, VarId};
use kernlift_kir::{Expr, Function, Role, Stmt, Type, Variable, expr, paragraphs, stmts, ty};
use kernlift_plan::{Amount, Block, Passing, Plan, Step, Touch};
use kernlift_runtime::Target;

pub use self::statements::Exits;
use crate::Options;
use crate::code::statements::sequence;
use crate::launcher::signature::Signature;
use crate::launcher::{Extraction, Kernel};
use crate::lowerer::{Lowerer, Output, Scope, Side};
use crate::names::{Key, Names, identifier};

/// No trace has anything on this frame, so that its code is lowered as it stands.
const UNTRACED: FrameId = FrameId(usize::MAX);

/// What a function of the host's code gets from its caller, beyond the user's own parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Import {
    Block,
    Variable(VarId),
    Function(FuncId),
    /// `__FILE__` or `__func__`, as it is at the guard.
    Position(&'static str),
    /// A string literal whose address matters.
    Text(VarId),
}

/// How the host's code calls a step's launcher.
#[derive(Clone)]
struct Entry {
    name: String,
    signature: Signature,
    needs_results: bool,
    touched: Vec<(Path, Touch)>,
    tests: Vec<EntryTest>,
    /// The variables that it is given, and that have to be looked up.
    located: BTreeSet<VarId>,
    is_exact: bool,
}

#[derive(Clone)]
struct StepEntries {
    separable: Option<Entry>,
    /// Each stage's launcher, and the one for a CPU.
    stages: Vec<(Entry, Option<Entry>)>,
}

/// The state of lowering the host's code.
pub struct HostCode<'a> {
    block: &'a Block<'a>,
    steps: Vec<StepEntries>,
    function: FuncId,
    /// Whether the host has all the data here, so that the code is the user's and no more.
    is_plain: bool,
    imports: BTreeSet<Import>,
    /// The copies lowered so far, plain or not, with their names.
    copies: BTreeMap<(FuncId, bool), (String, BTreeSet<Import>)>,
    /// The structs that the code relies on the layout of.
    pub records: BTreeSet<RecordId>,
    /// The static arrays and structs that only functions without a copy name.
    pub unnamed: BTreeSet<VarId>,
    /// What the file calls the symbols of the program that it refers to.
    linked: BTreeSet<String>,
    /// The statement and the expression that are being lowered behind what they need.
    prepared: (Option<StmtId>, Option<ExprId>),
}

impl HostCode<'_> {
    pub fn span(&self) -> Span {
        self.block.span
    }

    /// The variables from outside that the block uses.
    pub fn variables(&self) -> impl Iterator<Item = VarId> {
        self.imports
            .iter()
            .filter_map(|import| if let Import::Variable(var) = import { Some(*var) } else { None })
    }
}

/// Lowers the steps one after another, into one file.
struct Steps<'a> {
    block: &'a Block<'a>,
    target: Target,
    options: Options,
    names: Names,
    output: Output,
    kernels: Vec<Kernel>,
    /// How many each function has had.
    counts: BTreeMap<FuncId, usize>,
}

impl<'a> Steps<'a> {
    fn lowerer<'n>(&mut self, plan: &'a Plan<'a>, name: &'n str) -> Lowerer<'n>
    where
        'a: 'n,
    {
        let lowerer = Lowerer::with_names(
            plan,
            self.target,
            name,
            self.options,
            self.names.for_next_function(),
        );
        Lowerer { output: take(&mut self.output), ..lowerer }
    }

    /// Lowers a launcher. Without `has_kernel`, it only checks.
    fn entry(&mut self, plan: &'a Plan<'a>, wanted: &str, has_kernel: bool) -> Entry {
        let name = self.names.at_file_scope(Key::Made(format!("launcher {plan:p}")), wanted);
        let mut lowerer = self.lowerer(plan, &name);
        lowerer.launcher.step = Some(self.block.fetched_to_inspect(plan));
        lowerer.launcher.shares_inspection = self.block.shares_inspection(plan);
        let (signature, body, kernel) = lowerer.launcher(has_kernel);
        let is_exact = lowerer.is_exact();
        let block = Variable::new(ty!("kernlift_block *"), lowerer.names.made("block"));
        let parameters = [vec![block], signature.parameters.clone()].concat();
        lowerer
            .unit()
            .add(vec![Function::new(Role::Host, Type::int(), &name, parameters, body).into()]);
        (self.names, self.output) = (lowerer.names, lowerer.output);
        self.kernels.extend(kernel);
        let (needs_results, touched) =
            (self.block.needs_results(plan), self.block.touched_inputs(plan));
        let roots = plan.trace.inputs.iter().map(|input| input.path.root);
        let located =
            roots.filter(|var| self.block.variables.get(var) == Some(&Passing::Located)).collect();
        let tests = plan.trace.entry_tests.clone();
        Entry { name, signature, needs_results, touched, tests, located, is_exact }
    }

    fn step(&mut self, step: &'a Step<'a>, name: &str) -> StepEntries {
        let program = self.block.program;
        let owner = if step.function == program.entry {
            name.to_owned()
        } else {
            identifier(&program[step.function].name)
        };
        let separable = step
            .separable
            .as_ref()
            .map(|plan| self.entry(plan, &format!("{owner}_is_separable"), false));
        let stages = step.stages.iter().map(|stage| {
            let number =
                *self.counts.entry(step.function).and_modify(|count| *count += 1).or_insert(1);
            let entry = self.entry(&stage.plan, &format!("{owner}_step_{number}"), true);
            let on_cpu = stage.on_cpu.as_ref().filter(|_| self.target == Target::OpenCl);
            let on_cpu = on_cpu.map(|plan| {
                let how = if plan.checked.len() < stage.plan.checked.len() {
                    "inspected"
                } else {
                    "by_rows"
                };
                self.entry(plan, &format!("{}_{how}", entry.name), true)
            });
            (entry, on_cpu)
        });
        StepEntries { stages: stages.collect(), separable }
    }
}

pub fn lower(
    block: &Block,
    target: Target,
    name: &str,
    options: Options,
    footprint: &Footprint,
    avoided: &BTreeSet<String>,
) -> Extraction {
    let mut names = Names::new(
        block.program,
        (0..block.program.vars.len()).map(|at| VarId(at as u32)),
        avoided,
    );
    block.plans().for_each(|plan| names.add_variables(plan.trace.program));
    linkage::reserve_symbols(block, &mut names);
    let (output, kernels, counts) = Default::default();
    let mut steps = Steps { block, target, options, names, output, kernels, counts };
    let code = HostCode {
        block,
        steps: block.steps.iter().map(|step| steps.step(step, name)).collect(),
        function: block.program.entry,
        is_plain: false,
        imports: BTreeSet::new(),
        copies: BTreeMap::new(),
        records: BTreeSet::new(),
        unnamed: BTreeSet::new(),
        linked: BTreeSet::new(),
        prepared: (None, None),
    };
    let lowerer = Lowerer {
        names: steps.names.for_next_function(),
        program: block.program,
        scope: Scope::new(Side::Host, UNTRACED),
        host_code: Some(code),
        // No plan says anything of the host's code, so any will do.
        ..steps.lowerer(&block.steps[0].stages[0].plan, name)
    };
    lowerer.block_launcher(footprint, steps.kernels)
}

impl<'a> Lowerer<'a> {
    fn code(&mut self) -> &mut HostCode<'a> {
        self.host_code.as_mut().expect("only a block's host code asks")
    }

    /// The runtime's record of the block.
    fn block_record(&mut self) -> Expr {
        self.import(Import::Block).into()
    }

    fn amount(&mut self, amount: &Amount) -> Expr {
        match amount {
            Amount::Number(value) => Expr::float(&format!("{value}.0"), FloatType::Double),
            Amount::Variable(var) => self.host_variable(*var).cast(ty!("double")),
            Amount::Operation(op, left, right) => self.amount(left).binary(*op, self.amount(right)),
        }
    }

    fn expected_work(&mut self) -> Expr {
        let parts = self.code().block.estimates.iter().flatten().map(|found| {
            Expr::call(
                "kernlift_worth",
                [&found.repeats, &found.work].map(|amount| self.amount(amount)),
            )
        });
        parts.reduce(Expr::plus).unwrap_or("KERNLIFT_UNKNOWN_WORK".into())
    }

    fn block_launcher(mut self, footprint: &Footprint, kernels: Vec<Kernel>) -> Extraction {
        self.name_variables();
        let (whole, block) = (self.code().block, self.block_record());
        let work = self.expected_work();
        let mut opening = stmts!(
            "kernlift_block $block[1]; if (!$start) return 0;",
            block,
            start = self.start(work)
        );
        if whole.synchronises().is_some() {
            opening.extend(stmts!(
                "if (!kernlift_block_is_alone($block)) return !kernlift_close($block);",
                block
            ));
        }
        for distribution in &whole.distributions {
            opening.extend(stmts!(
                "kernlift_distribute($block, $array, $cycle, $dimension);",
                array = self.plainly(|lowerer| lowerer.expr(&distribution.array)),
                cycle = distribution.cycle.unwrap_or(0),
                dimension = distribution.dimension + 1,
                block
            ));
        }
        let mut body = sequence(whole.statements.iter().map(|stmt| self.statement(stmt)));
        opening.extend(self.named_statics());
        for var in Vec::from_iter(self.code().variables().filter(|&var| whole.stays_on_host(var))) {
            let place = self.host_variable(var);
            opening.extend(stmts!("KERNLIFT_LOCAL($block, $place);", block, place));
        }
        let (exits, discarded) = (self.exits(), self.discarded());
        let mut passed = self.passed_variables(exits.as_ref());
        let close = expr!("kernlift_close($block)", block);
        let mut closing = vec![Stmt::Return(Some(close.clone()))];
        if exits.is_some() {
            let [way, label] = ["way", "leave"].map(|name| self.names.made(name));
            passed.locals.extend(stmts!("int $way = 1;", way));
            body = vec![Stmt::Block(body), Stmt::Label(label)];
            closing = stmts!("$close; return $way;", close, way);
        }
        let opening = [
            crate::files::char_check(footprint, self.name),
            self.link_checks(),
            passed.locals,
            opening,
        ]
        .concat();
        Extraction {
            pins: self.block_pins(footprint),
            source: self.global_name("source"),
            built: Some(self.global_name("built")),
            device: self.output.device.into_items(),
            host: self.output.host.into_items(),
            kernels,
            signature: passed.signature,
            body: paragraphs(
                Stmt::Blank,
                [opening, body, [discarded, passed.stores, closing].concat()],
            ),
            exits,
        }
    }
}
