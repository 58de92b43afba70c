//! The launcher's own run over one iteration, which only reports where the accesses go.

use std::collections::BTreeSet;
use std::mem::{replace, take};

use kernlift_analysis::{FROM, FrameId, PointsTo, Slice, Slot, TO, Update};
use kernlift_ir::{self as ir, BinaryOp, Declaration, ExprKind, Initializer, StmtKind};
use kernlift_kir::{
    Expr, For, Function, Item, Role, Stmt, Struct, Type, Variable, expr, stmts, ty,
};
use kernlift_plan::Space;
use kernlift_plan::schedule::QuickInspection;

use crate::lowerer::{Lowerer, Scope, Side, Use};

impl<'a> Lowerer<'a> {
    /// What is to be lowered of the user's code, where that is not all of it.
    pub fn slice(&self) -> Option<&'a Slice> {
        let inspection = self.plan.inspection.as_ref();
        inspection
            .filter(|_| !self.is_on_device() && self.host_code.is_none())
            .map(|inspection| &inspection.slice)
    }

    /// Adds the function that inspects one iteration. Gives its name and its parameters.
    pub fn inspector(&mut self) -> (String, BTreeSet<Use>) {
        let inner =
            Scope { next_iteration: Stmt::Return(None), ..Scope::new(Side::Host, FrameId::ROOT) };
        let outer = replace(&mut self.scope, inner);
        (self.launcher.quick_inspection, self.launcher.is_wary) =
            (self.plan.quick_inspection(), self.plan.inspects_warily());
        // It has no block to ask for current values, and the launcher has done that.
        let step = self.launcher.step.take();
        self.launcher.fetches = step.is_some() && self.program.language.throws();
        let body = self.iteration(1);
        let body = [self.private_variables(|_, _| true), body].concat();
        (self.launcher.step, self.launcher.fetches) = (step, false);

        let (mut name, uses) = (self.global_name("inspect"), self.scope.uses.clone());
        let mut parameters = Vec::from_iter(uses.iter().map(|&used| self.parameter(used)));
        parameters.extend(self.run_name().map(|run| Variable::new(ty!("kernlift_joined *"), run)));
        let function = |name: &str, body| {
            Function::new(Role::Host, Type::void(), name, parameters.clone(), body)
        };
        let about = "Follows one iteration just far enough to see which elements it touches.";
        self.unit().add(vec![function(&name, body).noted(about).into()]);
        if take(&mut self.launcher.is_wary) && uses.contains(&Use::Inspection) {
            let call = Expr::call(&name, uses.iter().map(|&used| self.hand_on(used)));
            name = self.global_name("inspect_warily");
            let body = stmts!(
                "if (!setjmp($record->escape)) $call;",
                record = self.names.made("inspection"),
                call
            );
            self.unit().add(vec![function(&name, body).into()]);
        }
        self.scope = outer;
        (name, uses)
    }

    /// Adds a function that runs a quick `inspector` over some iterations, on any thread. Gives its name, and the
    /// type of what it is given: all that the inspector `uses` but the iteration.
    pub fn range_inspector(
        &mut self,
        inspector: &str,
        uses: &BTreeSet<Use>,
    ) -> Option<(String, Type)> {
        let is_shared = |used: &Use| {
            matches!(used, Use::Value(_) | Use::Array(_) | Use::Tracker(_) | Use::Iteration)
        };
        // A thread's own tracker has no call to which it could report a rare path.
        let is_quick = self.launcher.quick_inspection.is_some()
            && !self.program.language.throws()
            && !self.trace.has_flag();
        (is_quick && uses.iter().all(is_shared) && uses.iter().any(|&used| used != Use::Iteration))
            .then_some(())?;
        let [name, record] = ["inspect_range", "given"].map(|name| self.global_name(name));
        let [context, given, from, to] =
            ["context", "given", FROM, TO].map(|name| self.names.made(name));
        let (mut fields, mut arguments, mut opening, mut ending) = (vec![], vec![], vec![], vec![]);
        for &used in uses {
            let field = self.parameter(used);
            let (own, shared) =
                (field.name.clone(), Expr::from(&given).target().member(&field.name));
            arguments.push(match used {
                Use::Iteration => Expr::from(&from),
                Use::Tracker(_) => {
                    opening
                        .extend(stmts!("kernlift_array $own; kernlift_begin_noting(&$own);", own));
                    ending.extend(stmts!("kernlift_end_noting($shared, &$own);", shared, own));
                    Expr::from(own).address()
                }
                _ => shared,
            });
            fields.extend((used != Use::Iteration).then_some(field));
        }
        // Where all iterations touch the same elements, one stands for the rest.
        let varies = uses.contains(&Use::Iteration);
        if let Some(run) = self.run_name() {
            let count = if varies { expr!("$to - $from + 1", to, from) } else { 1.into() };
            opening.extend(stmts!("kernlift_joined $run = {$count, 0, 0, 0, 0};", run, count));
            arguments.push(Expr::from(run).address());
        }
        let call = Expr::call(inspector, arguments);
        let pass = match varies {
            true => stmts!("for (; $from <= $to; $from++) $call;", from, to, call),
            false => stmts!("if ($from <= $to) $call;", from, to, call),
        };
        let ty = Type::named(&record).with_const(true);
        let body = stmts!(
            "$pointer $given = ($pointer)$context; $opening $pass $ending",
            pointer = ty.clone().pointer(),
            given,
            context,
            opening,
            pass,
            ending
        );
        let parameters = [(ty!("const void *"), context), (Type::wide(), from), (Type::wide(), to)];
        let parameters = parameters.map(|(ty, name)| Variable::new(ty, name)).to_vec();
        let function = Function::new(Role::Host, Type::void(), &name, parameters, body);
        self.unit().add(vec![Item::Struct(Struct { tag: None, typedef: Some(record), fields })]);
        self.unit()
            .add(vec![function.noted("The same for some iterations, on any thread.").into()]);
        Some((name, ty))
    }

    /// The record of the inner loop's ranges, if the inspection joins them.
    pub fn run_name(&mut self) -> Option<String> {
        matches!(self.launcher.quick_inspection, Some(QuickInspection::Runs { .. }))
            .then(|| self.names.made("run"))
    }

    /// The inspection of that loop, if this is it.
    pub fn joined_loop(&mut self, inner: &ir::Stmt) -> Option<Vec<Stmt>> {
        let &QuickInspection::Runs { stmt, counter, first, end, ref in_step } =
            self.slice().and(self.launcher.quick_inspection.as_ref())?
        else {
            return None;
        };
        let in_step = in_step.clone();
        let (code, run) = (inner.as_loop().filter(|_| stmt.id == inner.id)?, self.run_name()?);
        let (ty, from, mut to) =
            (self.trace.slot_type(counter), self.exactly(first), self.exactly(end));
        if ty.int().is_some_and(|int| !int.signed && int.bits == 64) {
            // The runtime would take a huge start for a negative one.
            to = expr!("$from < $to ? $to : $from", from, to);
        }
        let (ty, name) = (self.unqualified(ty, Space::Private), self.variable_name(counter));
        let start = match code.init.as_ref()?.kind {
            StmtKind::Declare(_) => stmts!("$ty $name = ($ty)$run->first;", ty, name, run),
            _ => stmts!("$name = ($ty)$run->first;", ty, name, run),
        };
        let at_ends = in_step.into_iter().filter_map(|expr| {
            let place = self.place(expr);
            self.report(expr, &place).map(Stmt::Expr)
        });
        let passes = [
            (
                expr!("$name = ($ty)kernlift_next_end($run, $name)", name, ty, run),
                at_ends.collect(),
            ),
            (expr!("$name++", name), self.contents(&code.body)),
        ];
        let test = Some(expr!("$name < ($ty)$run->end", name, ty, run));
        let loops = passes.into_iter().filter(|(_, body)| !body.is_empty());
        let loops = loops.map(|(step, body)| {
            Stmt::For(For { start: start.clone(), test: test.clone(), step: Some(step), body })
        });
        Some(stmts!(
            "for (kernlift_join($run, $from, $to); kernlift_is_complete($run); kernlift_next_run($run)) { $loops }",
            loops = Vec::from_iter(loops),
            run,
            from,
            to
        ))
    }

    /// What the slice keeps of an expression whose value is not used.
    pub fn inspected(&mut self, expr: &ir::Expr) -> Vec<Stmt> {
        let Some(slice) = self.slice().filter(|slice| slice.is_active(self.scope.frame, expr))
        else {
            return Vec::new();
        };
        if slice.is_whole(self.scope.frame, expr) {
            return vec![self.unused(expr).into()];
        }
        if self.is_reported(expr) {
            if let Some(note) = self.noted_index(expr) {
                return vec![note.into()];
            }
            let place = self.place(expr);
            let address = self
                .report(expr, &place)
                .map(|address| self.warily(expr, &address).unwrap_or(address));
            return Vec::from_iter(address.map(Stmt::Expr));
        }
        let (test, yes, no) = match &expr.kind {
            ExprKind::Choice(test, yes, no) => (test, self.inspected(yes), self.inspected(no)),
            ExprKind::Binary(BinaryOp::And, test, rest) => (test, self.inspected(rest), Vec::new()),
            ExprKind::Binary(BinaryOp::Or, test, rest) => {
                let key = self.spared_key(test).map(|key| self.inspected(key));
                (test, key.unwrap_or_default(), self.inspected(rest))
            }
            _ => {
                return expr
                    .operands()
                    .into_iter()
                    .flat_map(|operand| self.inspected(operand))
                    .collect();
            }
        };
        match (&yes[..], &no[..]) {
            ([], []) => self.inspected(test),
            ([], _) => vec![Stmt::when(self.expr(test).negation(), no)],
            _ => vec![Stmt::If { test: self.expr(test), yes, no }],
        }
    }

    /// The candidate's value that a thread reads even where this sentinel spares it the comparison.
    pub fn spared_key(&self, test: &ir::Expr) -> Option<&'a ir::Expr> {
        let has_it =
            |update: &&Update| update.sentinel.is_some_and(|[sentinel, _]| sentinel.id == test.id);
        self.slice().and(self.trace.updates.iter().find(has_it)?.keys).map(|[key, _]| key)
    }

    fn is_reported(&self, place: &ir::Expr) -> bool {
        let is_in_step = matches!(&self.launcher.quick_inspection, Some(QuickInspection::Runs { in_step, .. })
            if in_step.iter().any(|other| other.id == place.id));
        let site = self.site(place).zip(self.slice());
        !is_in_step
            && site.is_some_and(|(site, slice)| {
                site.accesses.iter().any(|at| slice.touched.contains(at))
            })
    }

    /// The call that reports `place`, which `expr` denotes, and gives back its address.
    fn report(&mut self, expr: &ir::Expr, place: &Expr) -> Option<Expr> {
        let accesses = &self.site(expr)?.accesses;
        let object = self.trace.accesses[accesses[0]].location.object;
        let is_row = self.trace[object].table().is_some();
        let mut arguments = vec![self.hand_on(Use::Tracker(object))];
        arguments.extend(is_row.then(|| self.entry_of(expr.operands()[0])));
        arguments.push(place.clone().address());
        let mut function =
            if self.launcher.quick_inspection.is_some() { "note_address" } else { "touch" };
        if accesses.iter().any(|at| self.plan.sharing.conflict_checked.contains(at)) {
            let writes = accesses.iter().any(|&at| self.trace.accesses[at].writes);
            arguments.extend([
                self.hand_on(Use::Iteration),
                if writes { "KERNLIFT_OUT" } else { "KERNLIFT_IN" }.into(),
            ]);
            function = "record";
        }
        Some(Expr::call(
            format!("kernlift_{function}{}", if is_row { "_row" } else { "" }),
            arguments,
        ))
    }

    /// The report of a place by its subscript, if that is one of the loop's arrays with a subscript of up to 32 bits.
    fn noted_index(&mut self, place: &ir::Expr) -> Option<Expr> {
        let object = self.trace.accesses[*self.site(place)?.accesses.first()?].location.object;
        let mut element = place;
        while let ExprKind::Member(whole, _) = &element.kind {
            element = whole;
        }
        let ExprKind::Index(pointer, index) = &element.kind else { return None };
        let (found, ty) = (&self.trace[object], index.ty.int().filter(|int| int.bits <= 32)?);
        let input = self.site(pointer)?.input.filter(|&input| found.input() == Some(input))?;
        let is_plain = self.launcher.quick_inspection.is_some()
            && !self.program.language.throws()
            && !self.plan.scalars.contains_key(&input)
            && element.ty.array().is_none()
            && self.program.layout(&element.ty)?.size == self.program.layout(&found.element)?.size;
        let is_wide = !ty.signed && ty.bits == 32;
        let function = if is_wide { "kernlift_note_unsigned" } else { "kernlift_note_index" };
        is_plain
            .then(|| Expr::call(function, [self.hand_on(Use::Tracker(object)), self.expr(index)]))
    }

    /// The `address` of a place, tested on the way, if the inspection reads that or the loop writes it.
    fn warily(&mut self, place: &ir::Expr, address: &Expr) -> Option<Expr> {
        let (slice, site) = self.slice().zip(self.site(place))?;
        if self.launcher.fetches {
            let &at = site.accesses.iter().find(|at| slice.reads.contains(at))?;
            let array = self.hand_on(Use::Tracker(self.trace.accesses[at].location.object));
            let size = Expr::size_of(self.unqualified(&place.ty, Space::Global));
            return Some(Expr::call("kernlift_current", [array, address.clone(), size]));
        }
        self.launcher.is_wary.then_some(())?;
        let is_store = |&at: &usize| self.trace.accesses[at].writes && slice.touched.contains(&at);
        let writes = site.accesses.iter().any(is_store);
        let &at = site.accesses.iter().find(|at| writes || slice.reads.contains(at))?;
        let is_wild = |&at: &usize| slice.reads.contains(&at) && self.plan.may_be_wild(at);
        let function = match site.accesses.iter().any(is_wild) {
            _ if writes => "kernlift_will_write",
            true => "kernlift_may_read",
            false => "kernlift_will_read",
        };
        let arguments = [
            self.hand_on(Use::Inspection),
            self.hand_on(Use::Tracker(self.trace.accesses[at].location.object)),
            address.clone(),
            Expr::size_of(self.unqualified(&place.ty, Space::Global)),
        ];
        Some(Expr::call(function, arguments))
    }

    /// `place`, reported and tested on the way, if it is to be.
    pub fn inspected_place(&mut self, expr: &ir::Expr, place: &Expr) -> Option<Expr> {
        let reported = self.is_reported(expr).then(|| self.report(expr, place)).flatten();
        let address = reported.clone().unwrap_or_else(|| place.clone().address());
        let address = self.warily(expr, &address).or(reported)?;
        Some(address.cast(self.ty(&expr.ty.clone().pointer_to(), Space::Global)).target())
    }

    /// Whether a pointer variable leads into inspected rows, and so has a companion with the
    /// address of its row's entry in their table.
    pub fn has_entry(&self, slot: Slot) -> bool {
        let Some((slice, points_to)) = self.slice().zip(self.trace.pointers.get(&slot)) else {
            return false;
        };
        let mut objects = slice.touched.iter().map(|&at| self.trace.accesses[at].location.object);
        objects.any(|object| {
            self.trace[object].table().is_some() && points_to.contains(&PointsTo::Object(object))
        })
    }

    /// That companion, for a variable that has one.
    pub fn entry_variable(&mut self, slot: Slot) -> Option<Variable> {
        let name = match self.has_entry(slot).then_some(slot)? {
            Slot::Scalar(input) => self.scalar_part(input, "slot"),
            Slot::Local(_, var) => self.names.made(&format!("{}_slot", self.program[var].name)),
            Slot::Result(_) => unreachable!("the plan inspects no rows that a function returns"),
        };
        Some(Variable::new(ty!("const void *"), name))
    }

    /// The companion of the variable that `expr` is.
    fn companion(&mut self, expr: &ir::Expr) -> Option<Expr> {
        let slots = &self.site(expr).filter(|_| expr.var().is_some())?.slots;
        slots.iter().find_map(|&slot| self.entry_variable(slot)).map(|entry| entry.name.into())
    }

    /// The address of the table entry from which a pointer, or the pointer to a place, was taken.
    pub fn entry_of(&mut self, expr: &ir::Expr) -> Expr {
        if self.site(expr).is_some_and(|site| site.rows.is_some()) {
            return self.place(expr).address();
        }
        self.companion(expr).unwrap_or_else(|| match &expr.kind {
            ExprKind::Assign(_, source) | ExprKind::Binary(BinaryOp::Comma, _, source) => {
                self.entry_of(source)
            }
            _ => expr.operands().first().map_or("NULL".into(), |operand| self.entry_of(operand)),
        })
    }

    pub fn entry_declaration(&mut self, declaration: &Declaration) -> Option<Variable> {
        let entry = self.entry_variable(Slot::Local(self.scope.frame, declaration.var))?;
        Some(entry.with_value(match &declaration.initializer {
            Some(Initializer::Value(value)) => self.entry_of(value),
            _ => "NULL".into(),
        }))
    }

    pub fn entry_assignment(&mut self, target: &ir::Expr, value: &ir::Expr) -> Option<Expr> {
        Some(self.companion(target)?.assign(self.entry_of(value)))
    }
}
