//! The launcher's own run over one iteration, which only reports where the accesses go.

use std::collections::BTreeSet;
use std::mem::take;

use kernlift_analysis::{Home, Slice, Slot, Update};
use kernlift_ir::{BinaryOp, Declaration, Expr, ExprKind, Initializer, Stmt, StmtKind};
use kernlift_plan::Space;
use kernlift_plan::schedule::Skim;

use super::expressions::apply;
use super::shapes::nested;
use super::statements::Printed;
use super::{Printer, Side, Use};
use crate::text::{Code, block, guarded};

impl<'a> Printer<'a> {
    /// What is to be printed of the user's code, where that is not all of it.
    pub(super) fn slice(&self) -> Option<&'a Slice> {
        self.plan
            .inspection
            .as_ref()
            .filter(|_| self.side == Side::Host && self.host_code.is_none())
            .map(|inspection| &inspection.slice)
    }

    /// Adds the function that inspects one iteration. Gives its name and its parameters.
    pub(super) fn inspector(&mut self) -> (String, BTreeSet<Use>) {
        let outer = take(&mut self.uses);
        self.mentioned.clear();
        self.next_iteration = Some("return");
        self.skim = self.plan.skim();
        self.is_wary = self.plan.inspects_warily();
        // It has no block to ask for current values, and the launcher has done that.
        let is_step = take(&mut self.is_step);
        let body = self.iteration(1);
        let declarations = self.own_variables(|_, _| true);
        self.is_step = is_step;
        let (name, uses) = (self.own_name("inspect"), std::mem::replace(&mut self.uses, outer));
        let mut parameters: Vec<String> = uses.iter().map(|&used| self.parameter(used)).collect();
        parameters.extend(self.run_name().map(|run| format!("kernlift_joined *{run}")));
        let about = "/* Follows one iteration just far enough to see which elements it touches. */"
            .to_owned();
        let lines = block(
            &format!("static void {name}({})", parameters.join(", ")),
            [declarations, body].concat(),
        );
        self.unit().functions.push([vec![about], lines].concat());
        if !take(&mut self.is_wary) || !uses.contains(&Use::Inspection) {
            return (name, uses);
        }
        let (wary, known) = (self.own_name("inspect_warily"), self.uses.clone());
        let call = Code::call(&name, uses.iter().map(|&used| self.hand_on(used)));
        self.uses = known;
        let head = format!("if (!setjmp({}->escape))", self.names.made("inspection"));
        let body = guarded(&head, vec![format!("{};", call.text)]);
        self.unit()
            .functions
            .push(block(&format!("static void {wary}({})", parameters.join(", ")), body));
        (wary, uses)
    }

    /// The record of the inner loop's ranges, if the inspection joins them.
    pub(super) fn run_name(&mut self) -> Option<String> {
        matches!(self.skim, Some(Skim::Runs { .. })).then(|| self.names.made("run"))
    }

    /// The inspection of that loop, if this is it.
    pub(super) fn joined_loop(&mut self, own: &Stmt) -> Option<Printed> {
        let &Skim::Runs { stmt, counter, first, end, ref in_step } =
            self.slice().and(self.skim.as_ref())?
        else {
            return None;
        };
        let in_step = in_step.clone();
        let (code, run) = (own.as_loop().filter(|_| std::ptr::eq(stmt, own))?, self.run_name()?);
        let (ty, from, mut to) =
            (self.trace.slot_type(counter), self.exactly(first), self.exactly(end));
        if ty.int().is_some_and(|int| !int.signed && int.bits == 64) {
            // The runtime would take a huge start for a negative one.
            to = apply(BinaryOp::Less, &from, &to).choice(&to, &from);
        }
        let join = Code::call("kernlift_join", [run.clone(), from.argument(), to.argument()]).text;
        let (ty, name) =
            (self.type_name(&ty.unqualified(), Space::Private), self.slot_identifier(counter));
        let declared = if matches!(code.init.as_ref()?.kind, StmtKind::Declare(_)) {
            format!("{ty} {name}")
        } else {
            name.clone()
        };
        let mut loops = Vec::new();
        let at_ends = in_step.into_iter().filter_map(|expr| {
            let place = self.place(expr);
            self.report(expr, &place).map(|call| format!("{};", call.text))
        });
        let to_end = format!("{name} = ({ty})kernlift_next_end({run}, {name})");
        for (step, body) in
            [(to_end, at_ends.collect()), (format!("{name}++"), self.contents(&code.body).lines)]
        {
            if !body.is_empty() {
                let head = format!(
                    "for ({declared} = ({ty}){run}->first; {name} < ({ty}){run}->end; {step})"
                );
                loops.extend(nested(vec![head], body));
            }
        }
        let head = format!("for ({join}; kernlift_is_complete({run}); kernlift_next_run({run}))");
        Some(Printed::one(block(&head, loops)))
    }

    /// What the slice keeps of an expression whose value is not used.
    pub(super) fn inspected(&mut self, expr: &Expr) -> Printed {
        let Some(slice) = self.slice().filter(|slice| slice.is_active(self.frame, expr)) else {
            return Printed::default();
        };
        if slice.is_whole(self.frame, expr) {
            return Printed::code(&self.unused(expr));
        }
        if self.is_reported(expr) {
            let place = self.place(expr);
            let address = self
                .report(expr, &place)
                .map(|address| self.warily(expr, &address).unwrap_or(address));
            return address.iter().map(Printed::code).collect();
        }
        let (test, yes, no) = match &expr.kind {
            ExprKind::Choice(test, yes, no) => (test, self.inspected(yes), self.inspected(no)),
            ExprKind::Binary(BinaryOp::And, test, rest) => {
                (test, self.inspected(rest), Printed::default())
            }
            ExprKind::Binary(BinaryOp::Or, test, rest) => {
                let key = self.spared_key(test).map(|key| self.inspected(key));
                (test, key.unwrap_or_default(), self.inspected(rest))
            }
            _ => {
                return expr
                    .operands()
                    .into_iter()
                    .map(|operand| self.inspected(operand))
                    .collect();
            }
        };
        Printed::one(match (yes.count, no.count) {
            (0, 0) => return self.inspected(test),
            (_, 0) => guarded(&format!("if ({})", self.test(test).text), yes.lines),
            (0, _) => guarded(&format!("if ({})", self.expr(test).prefixed("!").text), no.lines),
            _ => [
                guarded(&format!("if ({})", self.test(test).text), yes.lines),
                guarded("else", no.lines),
            ]
            .concat(),
        })
    }

    /// The candidate's value that a thread reads even where this sentinel spares it the comparison.
    pub(super) fn spared_key(&self, test: &Expr) -> Option<&'a Expr> {
        let is_own = |update: &&Update| update.sentinel.is_some_and(|[own, _]| own.id == test.id);
        self.trace
            .updates
            .iter()
            .find(is_own)?
            .keys
            .filter(|_| self.slice().is_some())
            .map(|[key, _]| key)
    }

    fn is_reported(&self, place: &Expr) -> bool {
        let is_in_step = matches!(&self.skim, Some(Skim::Runs { in_step, .. })
            if in_step.iter().any(|&own| std::ptr::eq(own, place)));
        !is_in_step
            && self.site(place).zip(self.slice()).is_some_and(|(site, slice)| {
                site.accesses.iter().any(|at| slice.touched.contains(at))
            })
    }

    /// The call that reports `place`, which `expr` denotes, and gives back its address.
    fn report(&mut self, expr: &Expr, place: &Code) -> Option<Code> {
        let accesses = &self.site(expr)?.accesses;
        let object = self.trace.accesses[accesses[0]].location.object;
        let is_row = self.trace[object].table().is_some();
        let mut arguments = vec![self.hand_on(Use::Tracker(object))];
        arguments.extend(is_row.then(|| self.slot_of(expr.operands()[0]).argument()));
        arguments.push(place.prefixed("&").argument());
        let is_claimed = accesses.iter().any(|at| self.plan.sharing.claimed.contains(at));
        if is_claimed {
            let writes = accesses.iter().any(|&at| self.trace.accesses[at].writes);
            arguments.extend([
                self.hand_on(Use::Iteration),
                if writes { "KERNLIFT_OUT" } else { "KERNLIFT_IN" }.to_owned(),
            ]);
        }
        let noted = if self.skim.is_some() { "skim" } else { "touch" };
        Some(Code::call(
            &format!(
                "kernlift_{}{}",
                if is_claimed { "claim" } else { noted },
                if is_row { "_row" } else { "" }
            ),
            arguments,
        ))
    }

    /// The `address` of a place, tested on the way, if the inspection reads that or the loop writes it.
    fn warily(&mut self, place: &Expr, address: &Code) -> Option<Code> {
        let (slice, site) = self.slice().filter(|_| self.is_wary).zip(self.site(place))?;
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
            address.argument(),
            format!("sizeof({})", self.type_name(&place.ty, Space::Global)),
        ];
        Some(Code::call(function, arguments))
    }

    /// `place`, reported and tested on the way, if it is to be.
    pub(super) fn inspected_place(&mut self, expr: &Expr, place: &Code) -> Option<Code> {
        let reported = self.is_reported(expr).then(|| self.report(expr, place)).flatten();
        let address = reported.clone().unwrap_or_else(|| place.prefixed("&"));
        let address = self.warily(expr, &address).or(reported)?;
        Some(
            address
                .cast(&self.type_name(&expr.ty.clone().pointer_to(), Space::Global))
                .prefixed("*"),
        )
    }

    /// Whether a pointer variable leads into inspected rows, and so has a companion that says which.
    pub(super) fn has_slot(&self, slot: Slot) -> bool {
        let Some(slice) = self.slice() else { return false };
        let rows = slice
            .touched
            .iter()
            .map(|&at| self.trace.accesses[at].location.object)
            .filter(|&object| self.trace[object].table().is_some());
        rows.map(Home::Object)
            .any(|home| self.trace.pointers.get(&slot).is_some_and(|homes| homes.contains(&home)))
    }

    pub(super) fn slot_name(&mut self, slot: Slot) -> String {
        match slot {
            Slot::Cell(input) => self.cell_part(input, "slot"),
            Slot::Local(_, var) => self.names.made(&format!("{}_slot", self.program[var].name)),
            Slot::Result(_) => unreachable!("the plan inspects no rows that a function returns"),
        }
    }

    fn variable_slot(&self, expr: &Expr) -> Option<Slot> {
        self.site(expr)?
            .slots
            .iter()
            .copied()
            .find(|&slot| expr.var().is_some() && self.has_slot(slot))
    }

    /// The address of the table entry from which a pointer, or the pointer to a place, was taken.
    pub(super) fn slot_of(&mut self, expr: &Expr) -> Code {
        if self.site(expr).is_some_and(|site| site.rows.is_some()) {
            return self.place(expr).prefixed("&");
        }
        match (self.variable_slot(expr), &expr.kind) {
            (Some(slot), _) => Code::atom(self.slot_name(slot)),
            (_, ExprKind::Assign(_, source) | ExprKind::Binary(BinaryOp::Comma, _, source)) => {
                self.slot_of(source)
            }
            _ => {
                expr.operands().first().map_or(Code::atom("NULL"), |operand| self.slot_of(operand))
            }
        }
    }

    /// The companion's declaration, for a variable that has one.
    pub(super) fn slot_declaration(&mut self, declaration: &Declaration) -> Printed {
        let slot = Slot::Local(self.frame, declaration.var);
        if !self.has_slot(slot) {
            return Printed::default();
        }
        let value = if let Some(Initializer::Value(value)) = &declaration.initializer {
            self.slot_of(value).argument()
        } else {
            "NULL".to_owned()
        };
        Printed::one(vec![format!("const void *{} = {value};", self.slot_name(slot))])
    }

    /// The companion's assignment, for a variable that has one.
    pub(super) fn slot_assignment(&mut self, target: &Expr, value: &Expr) -> Option<Code> {
        let slot = self.variable_slot(target)?;
        Some(Code::atom(self.slot_name(slot)).assigned("=", &self.slot_of(value)))
    }
}
