//! All that a wrapper does, from what the kernel shows and what the user says.

use itertools::Itertools;
use kernlift_analysis::{AtomKind, Check, INPUT_LIMIT};
use kernlift_generate::Target;

use crate::formula::{Formula, grid_member};
use crate::grid::Launch;
use crate::signature::{Parameter, Passing};
use crate::tokens::{self, Word, mentions};
use crate::usage::{Direction, Stretch};
use crate::view::{self, AXES, BARRIERS, EXCHANGES};
use crate::{Kernel, Section, Settings, Size, Sizes};

/// Something that cannot be derived, and has to be given.
#[derive(Clone, Debug)]
pub struct Question {
    pub reason: String,
    /// The flag that answers it, with a placeholder: `--extent 'x[0:COUNT]'`.
    pub flag: String,
    /// The answer that leaves it to the wrapper's caller.
    deferred: Settings,
}

#[derive(Clone, Debug)]
pub enum Unplanned {
    /// No wrapper can call this kernel.
    Refused(String),
    /// The settings do not fit the kernel.
    Misused(String),
    Open(Vec<Question>),
}

pub(crate) struct Argument {
    pub parameter: Parameter,
    /// For an array, or for shared memory.
    pub stretches: Vec<Stretch>,
    pub direction: Direction,
}

pub struct Plan<'f> {
    pub(crate) kernel: Kernel<'f>,
    pub(crate) settings: Settings,
    pub(crate) arguments: Vec<Argument>,
    /// The sizes that the caller passes after the kernel's own arguments.
    pub(crate) extras: Vec<String>,
    pub(crate) threads: Vec<Formula>,
    pub(crate) block: Vec<Formula>,
    /// Otherwise exactly `threads` run, in groups of the OpenCL driver's choice.
    pub(crate) in_groups: bool,
    /// The axes on which nothing stops the extra threads of a last group.
    pub(crate) unguarded: Vec<usize>,
    pub(crate) checks: Vec<Formula>,
    /// Why nothing could be derived, if so.
    pub(crate) unread: Option<String>,
}

/// `base`, with as many underscores as keep it apart from `taken`.
pub(crate) fn fresh<'a>(base: &str, taken: impl Iterator<Item = &'a String> + Clone) -> String {
    let mut name = base.to_owned();
    while taken.clone().contains(&name) {
        name.push('_');
    }
    name
}

impl<'f> Kernel<'f> {
    pub fn plan(&self, settings: &Settings) -> Result<Plan<'f>, Unplanned> {
        let parameters = self.parameters().map_err(Unplanned::Refused)?;
        let extras = extras(self, &parameters, settings).map_err(Unplanned::Misused)?;
        let words = self.words();
        let given = settings.threads.iter().chain(&settings.block).map(|sizes| sizes.0.len());
        let dimensions = given.fold(view::dimensions(&words), usize::max);
        let grid = fresh("grid", parameters.iter().map(|parameter| &parameter.name).chain(&extras));
        Planner { kernel: *self, settings, parameters, extras, words, dimensions, grid }.plan()
    }

    /// `settings` without those for arrays that the kernel no longer has.
    pub fn still_fitting(&self, mut settings: Settings) -> Settings {
        let parameters = self.parameters().unwrap_or_default();
        settings
            .sections
            .retain(|section| parameters.iter().any(|parameter| parameter.name == section.name));
        settings
    }

    /// A plan in which all that cannot be derived is a parameter of the wrapper.
    pub fn plan_asking_caller(&self, settings: &Settings) -> Result<Plan<'f>, Unplanned> {
        match self.plan(settings) {
            Err(Unplanned::Open(questions)) => {
                // One answer may settle the other questions.
                self.plan_asking_caller(&questions[0].deferred.clone().over(settings.clone()))
            }
            outcome => outcome,
        }
    }
}

/// The new names in `settings`, each of which becomes a parameter.
fn extras(kernel: &Kernel, all: &[Parameter], settings: &Settings) -> Result<Vec<String>, String> {
    let find = |name: &str| all.iter().find(|parameter| parameter.name == name);
    for Section { name, .. } in &settings.sections {
        if !find(name)
            .is_some_and(|parameter| matches!(parameter.passing, Passing::Array | Passing::Shared))
        {
            return Err(format!("{} has no array named {name}", kernel.name()));
        }
    }
    let counts = settings.sections.iter().map(|section| (&section.count, true));
    let sizes = settings.launch_sizes().map(|size| (size, false)).chain(counts).collect_vec();
    let is_grids = |name: &str| find(name).is_none() && grid_member(name, "").is_some();
    let alone =
        sizes.iter().filter(|(size, _)| size.0.len() == 1).flat_map(|(size, _)| size.names());
    let extras = alone.filter(|name| find(name).is_none() && !is_grids(name)).unique().cloned();
    let extras = extras.collect_vec();
    for (size, knows_grid) in sizes {
        let is_integer = |parameter: &Parameter| {
            parameter.passing == Passing::Number && parameter.ty.int().is_some()
        };
        let is_known = |name: &&Word| {
            find(name).is_some_and(is_integer)
                || extras.contains(name)
                || (knows_grid && is_grids(name))
        };
        if let Some(name) = size.names().find(|name| !is_known(name)) {
            return Err(format!(
                "{name}, in `{size}`, is no integer parameter of {}",
                kernel.name()
            ));
        }
    }
    match settings.block.iter().flat_map(|block| &block.0).any(|size| size.constant() == Some(0)) {
        true => Err("a block has at least one thread".to_owned()),
        false => Ok(extras),
    }
}

struct Planner<'f, 's> {
    kernel: Kernel<'f>,
    settings: &'s Settings,
    parameters: Vec<Parameter>,
    extras: Vec<String>,
    /// Of the kernel and all that it uses.
    words: Vec<Word>,
    dimensions: usize,
    grid: String,
}

impl<'f> Planner<'f, '_> {
    fn plan(&self) -> Result<Plan<'f>, Unplanned> {
        let stated = self.settings.block.clone().or_else(|| self.required_block());
        let usual = [&["128"][..], &["16", "8"], &["8", "4", "4"]][self.dimensions - 1];
        let usual = Sizes(usual.iter().map(Size::word).collect());
        let plan = self.plan_with(stated.as_ref().unwrap_or(&usual), stated.is_some(), true);
        let is_free = stated.is_none() && self.is_opencl() && !self.names_groups();
        match plan {
            // Without a guard, only the very threads that were asked for may run.
            Ok(plan)
                if is_free
                    && (plan.unread.is_some()
                        || !plan.unguarded.is_empty()
                        || self.counts_threads()) =>
            {
                self.plan_with(&Sizes(Vec::new()), true, false)
            }
            plan => plan,
        }
    }

    fn is_opencl(&self) -> bool {
        self.kernel.file.target == Target::OpenCl
    }

    fn cooperates(&self) -> bool {
        let memory = if self.is_opencl() { "local __local" } else { "__shared__ warpSize" };
        [memory, BARRIERS, EXCHANGES].iter().any(|list| mentions(&self.words, list))
    }

    fn names_groups(&self) -> bool {
        self.cooperates()
            || mentions(&self.words, "get_local_id get_group_id get_local_size get_num_groups")
    }

    /// Whether the number of threads is used for more than a loop's step.
    fn counts_threads(&self) -> bool {
        self.words
            .iter()
            .tuple_windows()
            .any(|(before, word)| word == "get_global_size" && before != "+=")
    }

    fn required_block(&self) -> Option<Sizes> {
        let head = self.kernel.head();
        let at = head.iter().position(|word| word == "reqd_work_group_size")?;
        let mut sizes: Sizes = tokens::inside(head, at + 1).concat().parse().ok()?;
        while sizes.0.len() > self.dimensions && sizes.0.last()?.constant() == Some(1) {
            sizes.0.pop();
        }
        let is_usable = sizes.0.iter().all(|size| size.names().next().is_none());
        Some(sizes).filter(|sizes| is_usable && sizes.0.len() <= self.dimensions)
    }

    fn padded(&self, sizes: &Sizes) -> Vec<Size> {
        sizes.0.iter().cloned().pad_using(self.dimensions, |_| Size::word(1)).collect()
    }

    fn formula(&self, size: &Size) -> Formula {
        let code = size.spelled(|name| {
            let is_own = self.parameters.iter().any(|parameter| parameter.name == name);
            match grid_member(name, &self.grid).filter(|_| !is_own) {
                Some(member) => member,
                None if size.0.len() > 1 && is_own => format!("(long long){name}"),
                None => name.to_owned(),
            }
        });
        Formula { code, text: size.to_string() }
    }

    /// Why the text that was read may not be what a device's compiler sees.
    fn doubt(&self) -> Option<String> {
        let file = self.kernel.file;
        if let Some(header) = file.unread_header() {
            return Some(format!("{header} was not read"));
        }
        let is_devices = |name: &String| {
            let prefixes = ["__CUDA", "__OPENCL_V", "__NV", "__IMAGE", "cl_", "CL_", "FP_FAST"];
            prefixes.iter().any(|prefix| name.starts_with(prefix))
        };
        if let Some(name) = file.tested_macros().into_iter().find(is_devices) {
            return Some(format!("it tests {name}, which depends on the device"));
        }
        let functions = self.kernel.items().into_iter().filter(|item| item.function.is_some());
        let overloaded = functions.flat_map(|item| item.names()).duplicates().next();
        overloaded.map(|name| format!("{name} is overloaded"))
    }

    fn plan_with(
        &self,
        block: &Sizes,
        is_stated: bool,
        in_groups: bool,
    ) -> Result<Plan<'f>, Unplanned> {
        let block = self.padded(block);
        let threads = self.settings.threads.as_ref().map(|sizes| self.padded(sizes));
        let program = self.doubt().map_or(Ok(()), Err).and_then(|()| {
            view::of_launch(
                &self.kernel,
                &self.parameters,
                &self.extras,
                &block,
                threads.as_deref(),
            )
        });
        let launch = program.as_ref().map_err(String::clone);
        let launch = launch.and_then(|program| Launch::of(program, &self.parameters));
        let plan = |mut launch: Result<Launch, String>| {
            let mut plan = Plan {
                kernel: self.kernel,
                settings: self.settings.clone(),
                arguments: Vec::new(),
                extras: self.extras.clone(),
                threads: threads.iter().flatten().map(|size| self.formula(size)).collect(),
                block: block.iter().map(|size| self.formula(size)).collect(),
                in_groups,
                unguarded: Vec::new(),
                checks: Vec::new(),
                unread: launch.as_ref().err().cloned(),
            };
            let mut questions = Vec::from_iter(self.ask_for_block(&launch).filter(|_| !is_stated));
            // The rest would be derived for a block that is only a guess.
            if !questions.is_empty() && launch.is_ok() {
                return Some(Err(Unplanned::Open(questions)));
            }
            questions.extend(self.count_threads(&mut launch, &mut plan));
            for parameter in &self.parameters {
                match self.argument(parameter, &mut launch) {
                    Ok(argument) => plan.arguments.push(argument),
                    Err(why) => questions.push(self.ask_for_extent(parameter, &why)),
                }
            }
            let reaches = launch.as_mut().map(|launch| self.reaches(launch)).unwrap_or_default();
            plan.checks = launch.map_or(Some(Vec::new()), |launch| self.checks(&launch))?;
            plan.checks.extend(reaches);
            Some(if questions.is_empty() { Ok(plan) } else { Err(Unplanned::Open(questions)) })
        };
        let unchecked = "its subscripts depend on values that the wrapper cannot check";
        plan(launch).or_else(|| plan(Err(unchecked.to_owned()))).expect("nothing needs no checks")
    }

    fn fresh(&self, base: &str) -> String {
        fresh(base, self.parameters.iter().map(|parameter| &parameter.name).chain(&self.extras))
    }

    /// A placeholder for each axis, and new parameters that stand for them.
    fn open_sizes(&self, placeholder: &str, name: &str) -> (String, Option<Sizes>) {
        if self.dimensions == 1 {
            return (placeholder.to_owned(), Some(Sizes(vec![Size::word(self.fresh(name))])));
        }
        let axes = &AXES[..self.dimensions];
        let names = axes.iter().map(|axis| Size::word(self.fresh(&format!("{name}_{axis}"))));
        (axes.join(",").to_uppercase(), Some(Sizes(names.collect())))
    }

    fn ask_for_block(&self, launch: &Result<Launch, String>) -> Option<Question> {
        let matters = match launch {
            Ok(launch) => {
                launch.depends_on_groups()
                    || !self.is_opencl() && !mentions(&self.words, "blockDim")
            }
            Err(_) => !self.is_opencl() || self.names_groups(),
        };
        let (placeholder, block) = self.open_sizes("SIZE", "block_size");
        (matters || self.cooperates()).then(|| Question {
            reason: format!(
                "{} may rely on the size of a block, which it does not state",
                self.kernel.name()
            ),
            flag: format!("--block {placeholder}"),
            deferred: Settings { block, ..Settings::default() },
        })
    }

    /// Fills in the plan's threads, and lets the analysis rely on their number.
    fn count_threads(
        &self,
        launch: &mut Result<Launch, String>,
        plan: &mut Plan,
    ) -> Option<Question> {
        let is_given = self.settings.threads.is_some();
        let why = match launch {
            Err(why) => Some(why.clone()),
            Ok(launch) => {
                for (at, axis) in launch.axes.clone().into_iter().enumerate() {
                    if plan.in_groups && launch.guards(&axis).is_empty() {
                        plan.unguarded.push(at);
                    }
                    if !is_given {
                        let guard = launch.guard(&axis);
                        let formula = guard
                            .as_ref()
                            .and_then(|condition| launch.printer(&self.grid).formula(condition));
                        let grid = format!("{}.", self.grid);
                        let formula = formula.filter(|formula| !formula.code.contains(&grid));
                        launch.axes[at].threads = guard.filter(|_| formula.is_some());
                        plan.threads.extend(formula);
                    }
                }
                launch.settle();
                if plan.threads.len() < self.dimensions {
                    Some("no test such as `i < n` guards all that it does".to_owned())
                } else {
                    launch.depends_on_grid().then(|| "its subscripts depend on that number".into())
                }
            }
        };
        let (placeholder, threads) = self.open_sizes("COUNT", "thread_count");
        why.filter(|_| !is_given).map(|why| Question {
            reason: format!("the number of threads cannot be derived, because {why}"),
            flag: format!("--threads {placeholder}"),
            deferred: Settings { threads, ..Settings::default() },
        })
    }

    fn argument(
        &self,
        parameter: &Parameter,
        launch: &mut Result<Launch, String>,
    ) -> Result<Argument, String> {
        let argument =
            |stretches, direction| Argument { parameter: parameter.clone(), stretches, direction };
        if matches!(parameter.passing, Passing::Number | Passing::Record) {
            return Ok(argument(Vec::new(), Direction::In));
        }
        if let Some(section) = self.settings.section(&parameter.name) {
            let direction = match launch {
                Ok(launch) => launch.direction(parameter, None, &self.grid),
                Err(_) if parameter.ty.is_const => Direction::In,
                Err(_) => Direction::InOut,
            };
            let whole =
                Stretch { when: None, first: Formula::plain(0), end: self.formula(&section.count) };
            return Ok(argument(vec![whole], direction));
        }
        let launch = launch.as_mut().map_err(|why| why.clone())?;
        let (pieces, is_certain) = launch.pieces(parameter)?;
        let stretches = launch.stretches(&pieces, &self.grid);
        let stretches = stretches.ok_or("it depends on values that the wrapper is not given")?;
        Ok(argument(
            stretches,
            launch.direction(parameter, is_certain.then_some(&pieces), &self.grid),
        ))
    }

    /// Tests that the sizes which the user gave hold what the kernel surely uses.
    fn reaches(&self, launch: &mut Launch) -> Vec<Formula> {
        let mut tests = Vec::new();
        for array in &self.parameters {
            let Some(section) = self.settings.section(&array.name) else { continue };
            let Ok((pieces, true)) = launch.pieces(array) else { continue };
            let count = self.formula(&section.count);
            for Stretch { when, end, .. } in
                launch.stretches(&pieces, &self.grid).unwrap_or_default()
            {
                let unless = when.map(|when| format!("!({}) || ", when.code)).unwrap_or_default();
                let text = format!("{0}[0:{1}] holds {0}[0:{2}]", array.name, count.text, end.text);
                let test =
                    Formula { code: format!("{unless}{} <= {}", end.code, count.code), text };
                tests.extend((end.text != count.text).then_some(test));
            }
        }
        tests
    }

    fn ask_for_extent(&self, array: &Parameter, why: &str) -> Question {
        let name = &array.name;
        let count = Size::word(self.fresh(&format!("{name}_count")));
        Question {
            reason: format!("the range of {name} cannot be derived, because {why}"),
            flag: match array.passing {
                Passing::Shared if self.is_opencl() => format!("--local '{name}[COUNT]'"),
                Passing::Shared => format!("--shared '{name}[COUNT]'"),
                _ => format!("--extent '{name}[0:COUNT]'"),
            },
            deferred: Settings {
                sections: vec![Section { name: name.clone(), count }],
                ..Settings::default()
            },
        }
    }

    /// What the analysis has relied on, if the wrapper can test all of it.
    fn checks(&self, launch: &Launch) -> Option<Vec<Formula>> {
        let (trace, printer) = (&launch.trace, launch.printer(&self.grid));
        let atoms = trace.atoms.closure(trace.given.atoms(), |_| true).into_iter();
        let large = atoms.filter(|&atom| {
            matches!(trace.atoms[atom].kind, AtomKind::Input(_))
                && trace.atoms[atom].high == Some(INPUT_LIMIT)
        });
        let limits = large.map(|atom| {
            let Formula { code, text } = printer.formula(&atom.into())?;
            let lowest = if trace.atoms[atom].low == Some(0) { "0" } else { "-KERNLIFT_HUGE" };
            let code = format!("{code} >= {lowest} && {code} <= KERNLIFT_HUGE");
            Some(Formula { code, text: format!("{text} is at most 2^60") })
        });
        let is_plain = |check: &&Check| {
            check
                .cond
                .atoms()
                .into_iter()
                .all(|atom| matches!(trace.atoms[atom].kind, AtomKind::Input(_)))
        };
        let needed = trace.checks.iter().enumerate().filter(|(at, check)| {
            let mut later = trace.checks[at + 1..].iter().take_while(is_plain);
            !later.any(|other| trace.atoms.implies(&other.cond, &check.cond))
        });
        limits.chain(needed.map(|(_, check)| printer.condition(&check.cond))).collect()
    }
}
