//! Launches that a table describes, so that splitting and verifying are the runtime's business.

use std::collections::{BTreeMap, BTreeSet};

use kernlift_analysis::{AtomKind, Cond, FROM, ObjectId, Piece, Poly, TO};
use kernlift_ir::BinaryOp;
use kernlift_kir::{Expr, Shape, Stmt, Variable, expr, stmts, ty};
use kernlift_plan::{Buffer, Direction};

use super::launch::Launch;
use super::ranges::Declaration;
use crate::kernel::Argument;
use crate::lowerer::{Lowerer, Use};

/// What the loop touches of an array, and how far that slides from one iteration to the next.
pub struct Window {
    range: Piece,
    stride: Poly,
}

pub type Table = BTreeMap<ObjectId, Window>;

impl Lowerer<'_> {
    /// Whether a formula can be evaluated even where the loop does not come to it.
    fn is_total(&self, poly: &Poly) -> bool {
        let atoms = &self.trace.atoms;
        atoms.closure(poly.atoms(), |_| true).into_iter().all(|atom| match &atoms[atom].kind {
            AtomKind::Floor(_, divisor)
            | AtomKind::Operation(BinaryOp::Divide | BinaryOp::Remainder, _, divisor) => {
                divisor.constant().is_some_and(|divisor| divisor > 0)
            }
            kind => matches!(
                kind,
                AtomKind::Input(_) | AtomKind::Min(..) | AtomKind::Max(..) | AtomKind::Select(..)
            ),
        })
    }

    /// The stride by which the runtime would come to the bounds of a `part` from those of the `whole`.
    fn stride(&self, whole: &Piece, part: &Piece) -> Option<Poly> {
        let atoms = &self.trace.atoms;
        let (from, to) = (atoms.find_named(FROM)?, atoms.find_named(TO)?);
        let left = &self.plan.levels[0].threads - 1 - &to;
        let slides_by = |size: &Poly, before: &Poly, after: &Poly| {
            part.low == &whole.low + size * before
                && part.high == &whole.high - size * after
                && atoms.implies(
                    &self.trace.given.clone().and(whole.when.clone()),
                    &Cond::at_least(size, 0),
                )
        };
        let (upwards, downwards) = (part.low.split(from.atom()?)?.0, part.low.split(to.atom()?)?.0);
        let is_fixed = |size: &Poly| part.when == whole.when && self.is_total(size);
        match slides_by(&upwards, &from, &left) {
            true => Some(upwards),
            false => slides_by(&(Poly::default() - &downwards), &left, &from).then_some(downwards),
        }
        .filter(is_fixed)
    }

    fn window(&self, object: ObjectId, buffer: &Buffer) -> Option<Window> {
        let is_plain =
            !(buffer.is_dynamic || buffer.may_not_exist || buffer.direction == Direction::Scratch)
                && buffer.possible.is_empty()
                && self.trace[object].table().is_none();
        let (range, stride) = match (&buffer.pieces[..], &buffer.of_part[..]) {
            _ if !is_plain => return None,
            ([], []) => {
                (Piece { when: Cond::TRUE, low: 0.into(), high: (-1).into() }, Poly::default())
            }
            ([whole], []) => (whole.clone(), Poly::default()),
            ([whole], [part]) => (whole.clone(), self.stride(whole, part)?),
            _ => return None,
        };
        let is_evaluable = range.when == Cond::TRUE
            || [&range.low, &range.high].iter().all(|end| self.is_total(end));
        is_evaluable.then_some(Window { range, stride })
    }

    /// The arrays of a kernel that has these `uses`, if the launcher has nothing to do between them.
    pub fn table(&self, uses: &BTreeSet<Use>) -> Option<Table> {
        let plan = self.plan;
        let is_plain = plan.inspection.is_none()
            && plan.checked.is_empty()
            && plan.skew.is_none()
            && plan.spread.is_none()
            && plan.arrays_to_back_up().is_empty()
            && self.kernel.schedule.histograms.is_empty();
        let is_passed = |object: ObjectId| uses.contains(&Use::Array(object));
        let buffers = plan.buffers.iter();
        let needed = buffers.filter(|(object, _)| {
            is_passed(**object) || self.trace.accesses_of(**object).next().is_some()
        });
        let windows = needed.map(|(&object, buffer)| {
            is_passed(object).then(|| Some((object, self.window(object, buffer)?)))?
        });
        is_plain.then(|| windows.collect())?
    }

    fn array_rows(&mut self, object: ObjectId, Window { range, stride }: &Window) -> Vec<Expr> {
        let (first, mut end) = (self.formula(&range.low), self.formula(&(&range.high + 1)));
        let unless = self.trace.given.clone().and(range.when.negated());
        if range.when != Cond::TRUE
            && !self.trace.atoms.implies(&unless, &Cond::below(&range.high, &range.low))
        {
            end = self.condition(&range.when).choice(end, first.clone());
        }
        let range = [first, end, self.formula(stride)];
        let Declaration { name, size, direction, layout, columns } = self.declaration(object, true);
        let base = self.array(object);
        let is_evident = base.name() == Some(&self.trace[object].name) && self.is_typed(object);
        let row = match direction.name().filter(|_| is_evident) {
            Some(word @ "KERNLIFT_IN") => Expr::call(word, [base].into_iter().chain(range)),
            Some(word) => Expr::call(word, [base, layout].into_iter().chain(range)),
            None => Expr::call(
                "KERNLIFT_ARRAY",
                [name, base, size, direction, layout].into_iter().chain(range),
            ),
        };
        [row]
            .into_iter()
            .chain(columns.into_iter().map(|count| Expr::call("KERNLIFT_COLUMNS", [count])))
            .collect()
    }

    fn rows(&mut self, argument: &Argument, table: &Table) -> Vec<Expr> {
        let row = |word: &str, operand: Expr| vec![Expr::call(word, [operand])];
        match argument {
            Argument::Buffer(object) => self.array_rows(*object, &table[object]),
            Argument::Partials => row("KERNLIFT_DECLARED", self.names.made("partials").into()),
            Argument::Thrown => {
                row("KERNLIFT_DECLARED", Expr::from(self.flag_name()).member("array"))
            }
            Argument::PartStart => {
                let axis = if self.is_strided() { 0 } else { self.plan.levels[0].axis };
                vec![expr!("KERNLIFT_PART($count, $axis)", count = self.count_name(0), axis)]
            }
            // The rows beside them pass these too.
            Argument::First(_) | Argument::Start(_) => Vec::new(),
            Argument::Count(0) if self.plan.is_divisible() => Vec::new(),
            Argument::Count(level) => row("KERNLIFT_SCALAR", self.count_name(*level).into()),
            Argument::Value(input) => row("KERNLIFT_SCALAR", self.value(*input)),
            Argument::Formula(name, _) => row("KERNLIFT_SCALAR", name.into()),
            Argument::End(_) => vec!["KERNLIFT_EXTENT".into()],
            Argument::Lowest(_) | Argument::Limit(_) | Argument::Misses(_) | Argument::Named(_) => {
                unreachable!("a kernel with such a parameter has no table")
            }
        }
    }

    /// What the runtime knows the kernel by.
    pub fn kernel_handle(&mut self) -> String {
        self.global_name(if self.is_cuda() { "kernel" } else { "program" })
    }

    /// The table, after `before`, and its launch.
    pub fn launch_by_table(
        &mut self,
        arguments: &[Argument],
        table: &Table,
        before: Vec<Stmt>,
    ) -> Launch {
        let rows =
            Expr::Table(arguments.iter().flat_map(|argument| self.rows(argument, table)).collect());
        let (name, ty) = (self.names.made("parameters"), ty!("const kernlift_parameter"));
        let ty = kernlift_kir::TypeKind::Array(ty.into(), None).into();
        let formulas = table.iter().flat_map(|(object, Window { range, .. })| {
            let overwrites = match &self.plan.buffers[object].direction {
                Direction::Overwrite { when, .. } => when.polys(),
                _ => Vec::new(),
            };
            [vec![&range.low, &range.high], range.when.polys(), overwrites].concat()
        });
        let is_whole_call = before.is_empty()
            && self.plan.levels.len() == 1
            && self.trace.long_runs().is_none()
            && self.shape() == Shape::Axes
            && formulas.into_iter().all(|formula| self.is_total(formula));
        let launch = stmts!(
            "KERNLIFT_LAUNCH(&$call, $kernel, $name, $shape, $counts);",
            call = self.names.made("call"),
            kernel = self.kernel_handle(),
            shape = self.shape().constant(),
            counts = self.thread_counts(Self::count_name),
            name
        );
        let table = Variable::new(ty, name).with_value(rows).into();
        Launch { code: [before, vec![table], launch].concat(), is_whole_call }
    }

    /// A launcher that is no more than its table, for `count` iterations.
    pub fn whole_call(
        &mut self,
        Launch { mut code, .. }: Launch,
        count: Expr,
        work: Expr,
    ) -> Vec<Stmt> {
        let (name, block) = (self.count_name(0), self.enclosing_block());
        let function = if block.is_some() { "KERNLIFT_RUN_STEP" } else { "KERNLIFT_RUN" };
        let (kernel, table) = (self.kernel_handle().into(), self.names.made("parameters").into());
        let arguments =
            [Expr::text(self.name), kernel, table, (&name).into(), work, self.exactness().into()];
        code.pop();
        code.push(Stmt::Return(Some(Expr::call(function, block.into_iter().chain(arguments)))));
        // A scalar of the table has to be a variable of the parameter's type.
        if count.name().is_none() || !self.plan.is_divisible() {
            return stmts!("const long long $name = $count; $code", name, count, code);
        }
        for stmt in &mut code {
            stmt.rewrite_exprs(&mut |node| {
                if node.name() == Some(&name) {
                    *node = count.clone();
                }
            });
        }
        code
    }
}
