//! The upload and the launch, in as many parts and rounds as they take.

use itertools::Itertools;
use kernlift_analysis::{Cond, FROM, TO};
use kernlift_kir::{Expr, Stmt, expr, stmts};
use kernlift_plan::{Owner, Spread};

use crate::kernel::{Argument, Interface};
use crate::lowerer::{Lowerer, Side};

/// From this many bytes on, the private arrays of a whole group might not fit a stack.
const NOTABLE_PRIVATE_SIZE: u64 = 512;

pub struct Launch {
    pub code: Vec<Stmt>,
    /// Whether that is a table and its launch, which could stand before the call has begun.
    pub is_whole_call: bool,
}

impl Lowerer<'_> {
    /// The number of the first of a launch's iterations, as the kernel and the launcher name it.
    pub fn part_start(&mut self) -> String {
        self.names.made(FROM)
    }

    /// The launcher's name for the number of a level's iterations in one launch.
    fn launched_count(&mut self, level: usize) -> String {
        match level == self.plan.cut_level() && self.plan.is_divisible() {
            true => self.names.made("part"),
            false => self.count_name(level),
        }
    }

    /// The threads along each axis, where `count` names a level's iterations.
    pub fn thread_counts(&mut self, count: fn(&mut Self, usize) -> String) -> Vec<Expr> {
        let mut axes = vec![Expr::from(1); 3];
        let counts =
            (0..self.plan.levels.len()).map(|level| Expr::from(count(self, level))).collect_vec();
        if self.plan.skew.is_some() {
            let middle = counts[1..counts.len() - 1].iter().cloned();
            axes.splice(..counts.len() - 1, middle.chain([self.names.made("rows").into()]));
        } else if self.trace.long_runs().is_some() {
            axes[0] = self.runs_in(counts[0].clone());
        } else if self.is_strided() {
            axes.splice(..1, counts.into_iter().reduce(Expr::times));
        } else {
            self.plan.levels.iter().zip(counts).for_each(|(level, count)| axes[level.axis] = count);
        }
        axes
    }

    /// The tests that the numbers of iterations fit their types, where that is not known.
    fn index_checks(&mut self) -> Vec<Stmt> {
        let is_open = |&level: &usize| {
            let fits = Cond::at_least(i128::from(i32::MAX), &self.plan.levels[level].threads);
            self.fits_int(level) && !self.trace.atoms.implies(&self.trace.given, &fits)
        };
        let open = (0..self.plan.levels.len()).filter(is_open).collect_vec();
        let checks = open.into_iter().flat_map(|level| {
            stmts!(
                "KERNLIFT_REQUIRE(&$call, $count <= INT_MAX);",
                call = self.names.made("call"),
                count = self.count_name(level)
            )
        });
        checks.collect()
    }

    /// What the runtime has to know of the kernel before the upload.
    fn notices(&mut self) -> Vec<Stmt> {
        let may_roll_back =
            self.plan.combined.iter().any(|&input| self.plan.may_be_unordered(input));
        let size = Some(self.plan.private_size())
            .filter(|&size| !self.is_cuda() && size >= NOTABLE_PRIVATE_SIZE);
        let roll_back = may_roll_back.then(|| self.runtime("may_roll_back", []));
        roll_back
            .into_iter()
            .chain(size.map(|size| self.runtime("has_private", [size.into()])))
            .map(Stmt::Expr)
            .collect()
    }

    pub fn launch(&mut self, Interface { arguments, table }: &Interface) -> Launch {
        let mut formulas = Vec::new();
        for argument in arguments {
            if let Argument::Formula(name, poly) = argument {
                formulas.extend(stmts!(
                    "const long long $name = $value;",
                    name,
                    value = self.formula(poly)
                ));
            }
        }
        let (checks, notices) = (self.index_checks(), self.notices());
        if let Some(table) = table {
            return self.launch_by_table(arguments, table, [checks, notices, formulas].concat());
        }
        let launch = [formulas, self.kernel_call(arguments)].concat();
        let (waves, launch) = self.in_waves(launch);
        let is_ready = [self.runtime("upload", [])]
            .into_iter()
            .chain(self.backup_calls("back_up"))
            .reduce(Expr::and);
        let upload = Stmt::when(is_ready.expect("there is an upload"), launch);
        let existence =
            self.plan.buffers.keys().filter_map(|&object| self.existence_check(object, true));
        let mut code =
            [existence.collect(), checks, waves, notices, self.in_parts(upload)].concat();
        if !self.plan.checked.is_empty() {
            let roaming = (!self.is_cuda() && self.plan.may_roam_in_rounds()).then(|| {
                self.runtime("let_roam", [i32::from(self.plan.may_be_misled()).into()]).into()
            });
            let rounds = Stmt::DoWhile(code, self.runtime("widen", []));
            code = roaming.into_iter().chain([rounds]).collect();
        }
        Launch { code: [self.declare_backups(), code].concat(), is_whole_call: false }
    }

    fn kernel_call(&mut self, arguments: &[Argument]) -> Vec<Stmt> {
        let counts = self.thread_counts(Self::launched_count);
        let passed = arguments.iter().map(|argument| self.kernel_argument(argument)).collect_vec();
        let call = self.names.made("call");
        if !self.is_cuda() {
            return stmts!(
                "const kernlift_argument $list[] = {$passed};
                kernlift_launch(&$call, &$program, $list, $count, $counts);",
                list = self.names.made("arguments"),
                program = self.global_name("program"),
                count = passed.len(),
                passed,
                call,
                counts
            );
        }
        let shape = self.names.made("shape");
        let configuration = ["grid", "block"].map(|part| Expr::from(&shape).member(part)).into();
        stmts!(
            "const kernlift_shape $shape = kernlift_shape_for(&$call, $by, $counts);
            $launch
            kernlift_launched(&$call);",
            launch = vec![Stmt::Launch {
                kernel: self.global_name("kernel"),
                configuration,
                arguments: passed
            }],
            by = self.shape().constant(),
            shape,
            call,
            counts
        )
    }

    fn kernel_argument(&mut self, argument: &Argument) -> Expr {
        let (word, name): (_, Expr) = match argument {
            Argument::Value(input) => ("VALUE", self.value(*input)),
            Argument::PartStart => ("VALUE", self.part_start().into()),
            Argument::Count(level) => ("VALUE", self.launched_count(*level).into()),
            Argument::Formula(name, _) | Argument::Named(name) => ("VALUE", name.into()),
            Argument::Buffer(object) => ("BUFFER", self.array_part(*object, "array").into()),
            Argument::First(object) => ("FIRST", self.array_part(*object, "array").into()),
            Argument::Start(object) => {
                ("VALUE", Expr::from(self.array_part(*object, "array")).member("first"))
            }
            Argument::Lowest(object) | Argument::Limit(object) => {
                let end = if matches!(argument, Argument::Lowest(_)) { "first" } else { "end" };
                (
                    "VALUE",
                    Expr::from(self.array_part(*object, "array")).member("device").member(end),
                )
            }
            Argument::End(object) => ("END", self.array_part(*object, "array").into()),
            Argument::Misses(object) => ("MISSES", self.array_part(*object, "array").into()),
            Argument::Partials => ("BUFFER", self.names.made("partials").into()),
            Argument::Thrown => ("BUFFER", Expr::from(self.flag_name()).member("array")),
        };
        let pointer = expr!("kernlift_pointer(&$name)", name);
        match argument {
            _ if !self.is_cuda() => Expr::call(format!("KERNLIFT_{word}"), [name]),
            Argument::Buffer(object) => {
                self.scope.side = Side::Device;
                let ty = self.array_type(*object);
                self.scope.side = Side::Host;
                pointer.cast(ty)
            }
            Argument::Partials => pointer.cast(self.partial_type().0.pointer()),
            Argument::Thrown => expr!("(int *)$pointer", pointer),
            Argument::First(_) => name.member("first"),
            Argument::End(_) => name.member("end"),
            Argument::Misses(_) => expr!("kernlift_misses(&$name)", name),
            _ => name,
        }
    }

    fn ownership(&mut self, spread: &Spread) -> Vec<Stmt> {
        let about = Stmt::note(
            "Each device runs the iterations that go with its part of a distributed array.",
        );
        let mut code = vec![about, self.runtime("may_spread", []).into()];
        for Owner { object, first, stride, period } in &spread.owners {
            let numbers = [first, stride, period].map(|number| self.formula(number));
            code.push(
                Expr::call(
                    "kernlift_goes_with",
                    [self.tracker(*object)].into_iter().chain(numbers),
                )
                .into(),
            );
        }
        code
    }

    /// The loop over parts of the iterations, which runs once if all the data is on one device.
    fn in_parts(&mut self, upload: Stmt) -> Vec<Stmt> {
        let plan = self.plan;
        if !plan.is_divisible() {
            return vec![upload];
        }
        let ([from, to], mut ranges) = ([FROM, TO].map(|name| self.names.made(name)), Vec::new());
        let used = plan
            .buffers
            .iter()
            .filter(|(object, _)| plan.trace.accesses_of(**object).next().is_some());
        for (&object, buffer) in used {
            let tracker = [self.tracker(object)];
            ranges.extend(self.cover_pieces(&buffer.of_part, "kernlift_narrow", &tracker));
            if let Some(pieces) =
                plan.spread.as_ref().and_then(|spread| spread.written.get(&object))
            {
                ranges.extend(self.cover_pieces(pieces, "kernlift_narrow_writes", &tracker));
            }
            if let Some((pitch, pieces)) =
                plan.spread.as_ref().and_then(|spread| spread.columns.get(&object))
            {
                let leading = [self.tracker(object), self.formula(pitch)];
                ranges.extend(self.cover_pieces(pieces, "kernlift_narrow_columns", &leading));
            }
        }
        let about = match &plan.spread {
            Some(spread) => self.ownership(spread),
            None => vec![Stmt::note("There is one part, unless the arrays do not fit the device.")],
        };
        stmts!(
            "$about
            for (long long $from, $to; kernlift_next_part(&$call, $count, &$from, &$to);) {
                const long long $part = $to - $from + 1;
                $ranges $upload
            }",
            call = self.names.made("call"),
            count = self.count_name(plan.cut_level()),
            part = self.launched_count(plan.cut_level()),
            upload = vec![upload],
            about,
            from,
            to,
            ranges
        )
    }
}
