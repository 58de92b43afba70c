//! A block: each step's kernel and launcher, and the host's copy of the code around them.

mod calls;
mod pins;
mod statements;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use itertools::Itertools;
use kernlift_analysis::{EntryTest, FrameId, Path};
use kernlift_ir::{BinaryOp, Footprint, FuncId, RecordId, VarId};
use kernlift_plan::{Amount, Block, Plan, Touch};

use super::expressions::apply;
use super::launcher::{Kernel, Launcher};
use super::signature::Signature;
use super::{Printer, Side, Unit};
use crate::names::{Key, Names, identifier};
use crate::text::{Code, Lines, block, guarded, literal, paragraphs};
use crate::{Options, Target};

pub use self::statements::Exits;

/// No trace has anything on this frame, so that its code is printed as it stands.
const UNTRACED: FrameId = FrameId(usize::MAX);

/// What a function of the host's code gets from its caller, beyond the user's own parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Block,
    Variable(VarId),
    Function(FuncId),
}

/// How the host's code calls a step's launcher.
#[derive(Clone)]
struct Entry {
    name: String,
    signature: Signature,
    needs_results: bool,
    touched: Vec<(Path, Touch)>,
    tests: Vec<EntryTest>,
}

#[derive(Clone)]
struct StepEntries {
    separable: Option<Entry>,
    /// Each stage's launcher, and the one for a CPU.
    stages: Vec<(Entry, Option<Entry>)>,
}

/// The state of printing the host's code.
pub(super) struct HostCode<'a> {
    block: &'a Block<'a>,
    steps: Vec<StepEntries>,
    function: FuncId,
    /// Whether the host has all the data here, so that the code is the user's and no more.
    is_plain: bool,
    needs: BTreeSet<Need>,
    /// The copies printed so far, plain or not, with their names.
    copies: BTreeMap<(FuncId, bool), (String, BTreeSet<Need>)>,
    /// The structs that the code relies on the layout of.
    pub records: BTreeSet<RecordId>,
}

/// What the printers of one file hand on to each other.
struct Shared {
    names: Names,
    device: Unit,
    host: Unit,
    helpers: BTreeMap<(FuncId, Side), Vec<Lines>>,
    kernels: Vec<Kernel>,
}

struct BlockPrinter<'a> {
    block: &'a Block<'a>,
    target: Target,
    options: Options,
    shared: Shared,
}

impl<'a> BlockPrinter<'a> {
    fn printer<'n>(&mut self, plan: &'a Plan<'a>, name: &'n str, names: Names) -> Printer<'n>
    where
        'a: 'n,
    {
        let Shared { device, host, helpers, .. } = &mut self.shared;
        let printer = Printer::with_names(plan, self.target, name, self.options, names);
        Printer { device: take(device), host: take(host), helpers: take(helpers), ..printer }
    }

    /// Prints a launcher. Without `has_kernel`, it only checks.
    fn entry(&mut self, plan: &'a Plan<'a>, wanted: &str, has_kernel: bool) -> Entry {
        let key = Key::Made(format!("launcher {:p}", std::ptr::from_ref(plan)));
        let name = self.shared.names.at_file_scope(key, wanted);
        let names = self.shared.names.for_next_function();
        let fetched = self.block.fetched_to_inspect(plan);
        let mut printer = Printer { is_step: true, fetched, ..self.printer(plan, &name, names) };
        let (signature, body, kernel) = printer.launcher(has_kernel);
        let own = format!("kernlift_block *{}", printer.names.made("block"));
        let parameters = [own].iter().chain(&signature.parameters).join(", ");
        printer.unit().functions.push(block(&format!("static int {name}({parameters})"), body));
        let Printer { names, device, host, helpers, .. } = printer;
        let kernels = take(&mut self.shared.kernels).into_iter().chain(kernel).collect();
        self.shared = Shared { names, device, host, helpers, kernels };
        let (needs_results, touched) =
            (self.block.needs_results(plan), self.block.touched_inputs(plan));
        Entry { name, signature, needs_results, touched, tests: plan.trace.entry_tests.clone() }
    }

    fn steps(&mut self, name: &str) -> Vec<StepEntries> {
        let (block, mut numbers) = (self.block, BTreeMap::new());
        let steps = block.steps.iter().map(|step| {
            let owner = match step.function == block.program.entry {
                true => name.to_owned(),
                false => identifier(&block.program[step.function].name),
            };
            let mut next = || {
                format!(
                    "{owner}_step_{}",
                    numbers.entry(step.function).and_modify(|number| *number += 1).or_insert(1)
                )
            };
            let separable = step
                .separable
                .as_ref()
                .map(|plan| self.entry(plan, &format!("{owner}_is_separable"), false));
            let stages = step.stages.iter().map(|stage| {
                let own = self.entry(&stage.plan, &next(), true);
                let on_cpu = stage.on_cpu.as_ref().filter(|_| self.target == Target::OpenCl);
                let on_cpu =
                    on_cpu.map(|plan| self.entry(plan, &format!("{}_by_rows", own.name), true));
                (own, on_cpu)
            });
            StepEntries { stages: stages.collect(), separable }
        });
        steps.collect()
    }
}

pub fn print_block(
    block: &Block,
    target: Target,
    name: &str,
    options: Options,
    footprint: &Footprint,
) -> Launcher {
    let variables = (0..block.program.vars.len()).map(|at| VarId(at as u32));
    let names = Names::new(block.program, variables);
    let shared = Shared {
        names,
        device: Unit::default(),
        host: Unit::default(),
        helpers: BTreeMap::new(),
        kernels: Vec::new(),
    };
    let mut printers = BlockPrinter { block, target, options, shared };
    let code = HostCode {
        block,
        steps: printers.steps(name),
        function: block.program.entry,
        is_plain: false,
        needs: BTreeSet::new(),
        copies: BTreeMap::new(),
        records: BTreeSet::new(),
    };
    let names = printers.shared.names.for_next_function();
    // The plan only lends the printer its program.
    let printer = printers.printer(&block.steps[0].stages[0].plan, name, names.clone());
    let printer = Printer {
        names,
        program: block.program,
        side: Side::Host,
        frame: UNTRACED,
        host_code: Some(code),
        ..printer
    };
    printer.block_launcher(footprint, printers.shared.kernels)
}

impl<'a> Printer<'a> {
    fn code(&mut self) -> &mut HostCode<'a> {
        self.host_code.as_mut().expect("only a block's host code asks")
    }

    /// The name of the runtime's record of the block.
    fn block_name(&mut self) -> String {
        self.code().needs.insert(Need::Block);
        self.names.made("block")
    }

    fn amount(&mut self, amount: &Amount) -> Code {
        match amount {
            Amount::Number(value) if *value < 0 => Code::atom(format!("({value}.0)")),
            Amount::Number(value) => Code::atom(format!("{value}.0")),
            Amount::Variable(var) => self.host_variable(*var).cast("double"),
            Amount::Operation(op, left, right) => {
                apply(*op, &self.amount(left), &self.amount(right))
            }
        }
    }

    fn expected_work(&mut self) -> String {
        let parts = self.code().block.estimates.iter().flatten().map(|found| {
            Code::call(
                "kernlift_worth",
                [&found.repeats, &found.work].map(|amount| self.amount(amount).argument()),
            )
        });
        let total = parts.reduce(|all, part| apply(BinaryOp::Add, &all, &part));
        total.map_or("KERNLIFT_UNKNOWN_WORK".to_owned(), |total| total.text)
    }

    fn block_launcher(mut self, footprint: &Footprint, kernels: Vec<Kernel>) -> Launcher {
        self.name_variables();
        let (whole, name) = (self.code().block, self.block_name());
        let open =
            Code::call("kernlift_open", [name.clone(), literal(self.name), self.expected_work()]);
        let distributed = whole.distributions.iter().map(|own| {
            let array = self.plainly(|this| this.expr(&own.array)).argument();
            let numbers =
                [own.cycle.unwrap_or(0), own.dimension as u64 + 1].map(|own| own.to_string());
            format!(
                "{};",
                Code::call("kernlift_distribute", [name.clone(), array].into_iter().chain(numbers))
                    .text
            )
        });
        let distributed = distributed.collect_vec();
        let body = whole.statements.iter().map(|stmt| self.statement(stmt));
        let body = body.collect::<super::statements::Printed>().lines;
        let exits = self.exits();
        let passed = self.passed_variables(exits.as_ref());
        let close = format!("kernlift_close({name})");
        let mut opening = vec![format!("kernlift_block {name}[1];")];
        let (body, closing) = match exits {
            None => (body, vec![format!("return {close};")]),
            Some(_) => {
                let [way, label] = ["way", "leave"].map(|name| self.names.made(name));
                opening.push(format!("int {way} = 1;"));
                (
                    [block("", body), vec![format!("{label}:")]].concat(),
                    vec![format!("{close};"), format!("return {way};")],
                )
            }
        };
        opening.extend(guarded(&format!("if (!{})", open.text), vec!["return 0;".to_owned()]));
        if whole.synchronises().is_some() {
            let test = format!("if (!kernlift_block_is_alone({name}))");
            opening.extend(guarded(&test, vec![format!("return !kernlift_close({name});")]));
        }
        let body = paragraphs([
            [passed.locals, opening, distributed].concat(),
            body,
            [passed.stores, closing].concat(),
        ]);
        Launcher {
            pins: self.block_pins(footprint),
            source: self.own_name("source"),
            built: Some(self.own_name("built")),
            device: self.device.lines(),
            host: self.host.lines(),
            kernels,
            signature: passed.signature,
            body,
            exits,
        }
    }
}
