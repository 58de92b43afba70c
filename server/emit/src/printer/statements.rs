//! Statements, with the user's comments. On the host, only those of the inspection's slice.

use kernlift_analysis::syntax::settled_branch;
use kernlift_analysis::{Slot, operands_of};
use kernlift_ir::{BinaryOp, Declaration, Expr, Loop, LoopKind, Stmt, StmtKind, SwitchCase};
use kernlift_plan::Space;

use super::expressions::apply;
use super::{Printer, Side};
use crate::text::{Code, Lines, block, comment, indented};

/// Printed statements, and how many they are.
#[derive(Default)]
pub(super) struct Printed {
    pub lines: Lines,
    pub count: usize,
}

impl Printed {
    pub fn one(lines: Lines) -> Printed {
        Printed { lines, count: 1 }
    }

    pub fn code(code: &Code) -> Printed {
        Printed::one(vec![format!("{};", code.text)])
    }
}

impl FromIterator<Printed> for Printed {
    fn from_iter<T: IntoIterator<Item = Printed>>(parts: T) -> Printed {
        let mut all = parts.into_iter().fold(Printed::default(), |all, part| Printed {
            lines: [all.lines, part.lines].concat(),
            count: all.count + part.count,
        });
        let blank = all.lines.iter().take_while(|line| line.is_empty()).count();
        all.lines.drain(..blank);
        all
    }
}

impl<'a> Printer<'a> {
    /// The statements of a block without its braces, or the one statement.
    pub(super) fn contents(&mut self, stmt: &Stmt) -> Printed {
        match &stmt.kind {
            StmtKind::Block(body) => body.iter().map(|child| self.statement(child)).collect(),
            _ => [self.statement(stmt)].into_iter().collect(),
        }
    }

    pub(super) fn statement(&mut self, stmt: &Stmt) -> Printed {
        if self.slice().is_some_and(|slice| !slice.keeps(self.frame, stmt)) {
            return Printed::default();
        }
        let mut printed = self.bare(stmt);
        if self.side == Side::Device || self.host_code.is_some() {
            let mut above: Lines =
                stmt.comments.before.iter().flat_map(|text| comment(text)).collect();
            match (stmt.comments.beside.as_deref().map(comment), printed.lines.first_mut()) {
                (Some(beside), Some(first))
                    if beside.len() == 1 && !first.contains("/*") && !first.contains("//") =>
                {
                    *first = format!("{first} {}", beside[0])
                }
                (beside, _) => above.extend(beside.into_iter().flatten()),
            }
            let gap = if stmt.comments.blank_line_before && printed.count > 0 {
                vec![String::new()]
            } else {
                Vec::new()
            };
            printed.lines = [gap, above, printed.lines].concat();
        }
        printed
    }

    pub(super) fn bare(&mut self, stmt: &Stmt) -> Printed {
        if let Some(printed) = self.host_statement(stmt).or_else(|| self.joined_loop(stmt)) {
            return printed;
        }
        let word = |text: &str| Printed::code(&Code::atom(text));
        match &stmt.kind {
            StmtKind::Empty => Printed::default(),
            StmtKind::Expr(expr) => self.effect(expr),
            StmtKind::Declare(declarations) => {
                declarations.iter().map(|found| self.variable(found)).collect()
            }
            StmtKind::Block(_) => Printed::one(block("", self.contents(stmt).lines)),
            StmtKind::Extracted(_, body) => self.statement(body),
            StmtKind::Labeled(label, body) if self.is_jumped_to(label) => {
                let label = Printed::one(vec![format!("{}:;", self.names.local(label))]);
                [label, self.statement(body)].into_iter().collect()
            }
            StmtKind::Labeled(_, body) => self.statement(body),
            StmtKind::Goto(label) => word(&format!("goto {}", self.names.local(label))),
            StmtKind::If { condition, yes, no } => {
                match (settled_branch(stmt), self.atomic_guard(stmt)) {
                    (Some(branch), _) => {
                        branch.map(|branch| self.statement(branch)).unwrap_or_default()
                    }
                    (_, Some(atomic)) => Printed::code(&atomic),
                    _ if !self.keeps_any(&stmt.children()) => self.effect(condition),
                    _ => Printed::one(self.branches(condition, yes, no.as_deref())),
                }
            }
            StmtKind::Loop(code) if !self.keeps_any(&[&code.body]) => {
                code.init.iter().map(|init| self.lone_init(init)).collect()
            }
            StmtKind::Loop(code) => {
                let outer = self.next_iteration.take();
                let lines = self.repetition(code);
                self.next_iteration = outer;
                Printed::one(lines)
            }
            StmtKind::Switch { selector, .. } if !self.keeps_any(&stmt.children()) => {
                self.effect(selector)
            }
            StmtKind::Switch { selector, cases } => Printed::one(self.switch(selector, cases)),
            StmtKind::Break => match &self.staging.stop {
                Some(stop) => {
                    [word(&format!("{} = 1", stop.text)), word("break")].into_iter().collect()
                }
                None => word("break"),
            },
            StmtKind::Continue => word(self.next_iteration.unwrap_or("continue")),
            StmtKind::Return(Some(value)) if self.host_code.is_none() && self.returns_value() => {
                word(&format!("return {}", self.expr(value).text))
            }
            StmtKind::Return(value) => {
                value.iter().map(|value| self.effect(value)).chain([word("return")]).collect()
            }
            StmtKind::Unsupported(found) => {
                unreachable!("the trace refuses this: {}", found.reason)
            }
        }
    }

    fn is_jumped_to(&self, label: &str) -> bool {
        let mut is_target = false;
        for code in self.host_scope().unwrap_or_else(|| vec![self.trace.code(self.frame)]) {
            code.walk(&mut |stmt| {
                is_target |= matches!(&stmt.kind, StmtKind::Goto(own) if own == label)
            });
        }
        is_target
    }

    fn keeps_any(&self, body: &[&Stmt]) -> bool {
        self.slice().is_none_or(|slice| body.iter().any(|stmt| slice.keeps(self.frame, stmt)))
    }

    /// What remains of a loop of which the inspection needs only the start.
    fn lone_init(&mut self, init: &Stmt) -> Printed {
        let printed = self.statement(init);
        if matches!(init.kind, StmtKind::Declare(_)) && printed.count > 0 {
            Printed::one(block("", printed.lines))
        } else {
            printed
        }
    }

    /// An expression whose value is not used, as statements.
    pub(super) fn effect(&mut self, expr: &Expr) -> Printed {
        if self.side == Side::Host && self.host_code.is_none() {
            return self.inspected(expr);
        }
        let parts = operands_of(BinaryOp::Comma, expr).into_iter().map(|part| {
            if let Some(atomic) = self.atomic_update(part) {
                return Printed::code(&atomic);
            }
            let (before, after) = (self.flags_before(part), self.flags_after(part));
            let own = self.store_if_within(part).unwrap_or_else(|| {
                Printed::code(&if before.is_empty() { self.unused(part) } else { self.store(part) })
            });
            before
                .iter()
                .map(Printed::code)
                .chain([own])
                .chain(after.iter().map(Printed::code))
                .collect()
        });
        parts.collect()
    }

    pub(super) fn variable(&mut self, declaration: &Declaration) -> Printed {
        let (slot, ty) =
            (Slot::Local(self.frame, declaration.var), &self.program[declaration.var].ty);
        if let Some(rest) = self.carried_variable(slot, declaration) {
            return rest;
        }
        let space = self.plan.slot_space(slot);
        if space == Space::Dissolved || self.slice().is_some_and(|slice| !slice.needs(slot)) {
            let values =
                declaration.initializer.iter().flat_map(|initializer| initializer.values());
            return values
                .filter(|_| self.side == Side::Host)
                .collect::<Vec<_>>()
                .into_iter()
                .map(|value| self.inspected(value))
                .collect();
        }
        let name = self.local_name(declaration.var);
        let declared = self.declaration(ty, &name, space);
        let value = declaration
            .initializer
            .as_ref()
            .map(|initializer| format!(" = {}", self.initializer(initializer, ty)));
        let own = Printed::code(&Code::atom(declared + &value.unwrap_or_default()));
        [self.slot_declaration(declaration), own].into_iter().collect()
    }

    /// `head` and the statement that it governs.
    fn governed(&mut self, head: &str, body: &Stmt, must_brace: bool) -> Lines {
        let printed = self.contents(body);
        let is_bare = !must_brace && printed.count == 1 && !matches!(body.kind, StmtKind::Block(_));
        if is_bare {
            [vec![head.to_owned()], indented(printed.lines)].concat()
        } else {
            block(head, printed.lines)
        }
    }

    fn branches(&mut self, condition: &Expr, yes: &Stmt, no: Option<&Stmt>) -> Lines {
        let head = format!("if ({})", self.test(condition).text);
        let is_compound = !yes.children().is_empty()
            || matches!(yes.kind, StmtKind::Expr(_))
                && (self.slice().is_some() || !self.plan.checked.is_empty());
        let mut lines = self.governed(&head, yes, is_compound);
        let Some(no) = no.filter(|no| self.keeps_any(&[no])) else { return lines };
        let head = if lines.last().is_some_and(|last| last == "}") {
            lines.pop().map_or("else", |_| "} else")
        } else {
            "else"
        };
        let mut rest =
            self.governed(head, no, head != "else" && !matches!(no.kind, StmtKind::If { .. }));
        if rest[0] == head && rest[1].trim_start().starts_with("if (") {
            rest = rest[1..]
                .iter()
                .map(|line| line.strip_prefix("    ").unwrap_or(line).to_owned())
                .collect();
            rest[0] = format!("{head} {}", rest[0]);
        }
        [lines, rest].concat()
    }

    fn repetition(&mut self, code: &Loop) -> Lines {
        if self.side == Side::Host || !self.plan.may_be_misled() || self.is_counted(code) {
            return self.repetition_while(code, None);
        }
        let laps = self.names.made("laps");
        let is_wanted = self.is_still_wanted(&laps);
        let lines = self.repetition_while(code, Some(is_wanted));
        block("", [vec![format!("unsigned {laps} = 0;")], lines].concat())
    }

    fn repetition_while(&mut self, code: &Loop, is_wanted: Option<Code>) -> Lines {
        let mut test = code.condition.as_ref().map(|condition| self.test(condition));
        if self.side == Side::Device && !self.is_counted(code) {
            let is_sane = self.plan.may_stray().then(|| self.missed().prefixed("!"));
            let tests = [is_sane, is_wanted, self.has_rounds_left(), test].into_iter().flatten();
            test = tests.reduce(|first, rest| apply(BinaryOp::And, &first, &rest));
        }
        let test = test.map(|test| test.text).unwrap_or_default();
        match code.kind {
            LoopKind::While => self.governed(&format!("while ({test})"), &code.body, false),
            LoopKind::DoWhile => {
                let mut lines = self.governed("do", &code.body, true);
                lines.pop();
                [lines, vec![format!("}} while ({test});")]].concat()
            }
            LoopKind::For => {
                let (before, start) =
                    code.init.as_ref().map(|init| self.for_start(init)).unwrap_or_default();
                let is_run = |step: &&Expr| {
                    self.slice().is_none_or(|slice| slice.is_active(self.frame, step))
                };
                let step = code.step.as_ref().filter(is_run).map(|step| self.for_step(step));
                let head = format!("for ({start}; {test}; {})", step.unwrap_or_default())
                    .replace("; ; )", ";;)")
                    .replace("; )", ";)");
                let lines = self.governed(&head, &code.body, false);
                if before.is_empty() { lines } else { block("", [before, lines].concat()) }
            }
        }
    }

    /// Whether a loop's number of iterations does not depend on data.
    fn is_counted(&self, code: &Loop) -> bool {
        let traced = self.trace.loops.iter().find(|found| {
            found.frame == self.frame
                && found.stmt.as_loop().is_some_and(|own| std::ptr::eq(own, code))
        });
        traced.is_some_and(|found| self.trace.is_counted(found))
    }

    /// What has to stand before a `for`, and what fits into its header.
    pub(super) fn for_start(&mut self, init: &Stmt) -> (Lines, String) {
        let lines = if self.keeps_any(&[init]) { self.bare(init).lines } else { Vec::new() };
        match (&init.kind, as_expression(&lines)) {
            (StmtKind::Declare(_), _) if lines.len() > 1 => (lines, String::new()),
            (_, Some(text)) => (Vec::new(), text),
            (_, None) => (lines, String::new()),
        }
    }

    fn for_step(&mut self, step: &Expr) -> String {
        let sliced = self.slice().is_some().then(|| self.inspected(step).lines);
        sliced.as_ref().and_then(as_expression).unwrap_or_else(|| self.unused(step).text)
    }

    fn switch(&mut self, selector: &Expr, cases: &[SwitchCase]) -> Lines {
        let mut lines = vec![format!("switch ({}) {{", self.expr(selector).text)];
        for (at, case) in cases.iter().enumerate() {
            for label in &case.labels {
                lines.push(label.as_ref().map_or("default:".to_owned(), |value| {
                    format!("case {}:", self.exactly(value).text)
                }));
            }
            let statements = if let [Stmt { kind: StmtKind::Block(inner), .. }] = &case.body[..] {
                inner
            } else {
                &case.body
            };
            let mut body =
                statements.iter().map(|stmt| self.statement(stmt)).collect::<Printed>().lines;
            let leaves = body.last().is_some_and(|last| {
                ["break;", "continue;", "return", "goto "].iter().any(|word| last.starts_with(word))
            });
            let is_last = at + 1 == cases.len();
            if is_last && !leaves {
                body.push("break;".to_owned());
            }
            // C++ may not jump past a declaration.
            if statements.iter().any(|stmt| matches!(stmt.kind, StmtKind::Declare(_))) {
                body = block("", body);
            }
            if !(leaves || is_last || body.is_empty()) {
                // nvcc drops comments before the host's compiler looks for this one.
                body.push(
                    if self.side == Side::Host {
                        "KERNLIFT_FALL_THROUGH;"
                    } else {
                        "/* fall through */"
                    }
                    .to_owned(),
                );
            }
            lines.extend(indented(body));
        }
        [lines, vec!["}".to_owned()]].concat()
    }
}

/// Expression statements as one expression.
fn as_expression(lines: &Lines) -> Option<String> {
    let parts =
        lines.iter().map(|line| line.strip_suffix(';').filter(|text| !text.starts_with(' ')));
    Some(parts.collect::<Option<Vec<_>>>()?.join(", "))
}
