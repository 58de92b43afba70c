//! What the host's code has that a kernel's has not: steps, marked places and ways out.

use std::mem::replace;

use itertools::Itertools;
use kernlift_analysis::syntax::is_pure;
use kernlift_analysis::{Path, Step};
use kernlift_ir::{Declaration, Expr, ExprKind, Stmt, StmtKind, VarId};
use kernlift_plan::{Space, Sync, Touch};

use super::super::Printer;
use super::super::entry::entry_test;
use super::super::statements::Printed;
use super::super::types::plain_name;
use super::{Entry, StepEntries};
use crate::names::field_name;
use crate::text::{Binding, Code, Lines, block, indented};

/// The ways out of a block, which the guard takes once the launcher has returned.
#[derive(Clone)]
pub struct Exits {
    /// Statements, numbered from 2. One of them may return `kernlift_value`.
    pub jumps: Vec<String>,
    /// The declaration of that value, without its name.
    pub value: Option<String>,
}

fn jump(stmt: &Stmt) -> String {
    match &stmt.kind {
        StmtKind::Return(Some(value)) if !value.ty.is_void() => "return kernlift_value".to_owned(),
        StmtKind::Return(_) => "return".to_owned(),
        StmtKind::Goto(label) => format!("goto {label}"),
        StmtKind::Break => "break".to_owned(),
        _ => "continue".to_owned(),
    }
}

impl<'a> Printer<'a> {
    pub(super) fn plainly<T>(&mut self, print: impl FnOnce(&mut Self) -> T) -> T {
        let outer = replace(&mut self.code().is_plain, true);
        let printed = print(self);
        self.code().is_plain = outer;
        printed
    }

    pub(super) fn exits(&mut self) -> Option<Exits> {
        let jumps = self.code().block.exits.iter().map(|stmt| jump(stmt)).unique().collect_vec();
        let result = &self.program[self.program.entry].result;
        let ty =
            if result.is_arithmetic() { plain_name(result) + " " } else { "void *".to_owned() };
        let value = jumps.iter().any(|own| own.starts_with("return ")).then_some(ty);
        (!jumps.is_empty()).then_some(Exits { jumps, value })
    }

    /// The statements to search for a `goto`.
    pub(in super::super) fn host_scope(&self) -> Option<Vec<&'a Stmt>> {
        let code = self.host_code.as_ref()?;
        Some(match &self.program[code.function].definition {
            Ok(own) if code.function != self.program.entry => vec![&own.body],
            _ => code.block.statements.clone(),
        })
    }

    /// `None` for a statement that is printed as in a kernel.
    pub(in super::super) fn host_statement(&mut self, stmt: &Stmt) -> Option<Printed> {
        let (whole, is_plain) = self.host_code.as_ref().map(|code| (code.block, code.is_plain))?;
        if whole.exits.iter().any(|&exit| std::ptr::eq(exit, stmt)) {
            return Some(self.exit(stmt));
        }
        match (&stmt.kind, whole.step_at(stmt)) {
            (_, Some(at)) if !is_plain => Some(Printed::one(self.step(at))),
            (StmtKind::Return(Some(value)), _) if !value.ty.is_void() => {
                Some(Printed::code(&Code::atom(format!("return {}", self.expr(value).text))))
            }
            (StmtKind::Declare(all), _) if !is_plain => {
                Some(all.iter().map(|one| self.host_declaration(one)).collect())
            }
            (StmtKind::Expr(expr), _)
                if is_pure(self.program, expr)
                    && !expr.ty.is_void()
                    && !self.program.language.throws() =>
            {
                Some(Printed::default())
            }
            (StmtKind::Expr(expr), _) if !is_plain => match self.sync_before(expr) {
                Some(sync) => Some(
                    [Printed::code(&sync), self.plainly(|this| this.effect(expr))]
                        .into_iter()
                        .collect(),
                ),
                None => self.late_store(expr),
            },
            _ => None,
        }
    }

    fn host_declaration(&mut self, declaration: &Declaration) -> Printed {
        [self.variable(declaration), self.local(declaration.var)].into_iter().collect()
    }

    /// Tells the runtime of a variable that a kernel may get.
    pub(super) fn local(&mut self, var: VarId) -> Printed {
        match self.code().block.may_hold(&self.program[var].ty) {
            true => Printed::code(&Code::call(
                "KERNLIFT_LOCAL",
                [self.block_name(), self.local_name(var)],
            )),
            false => Printed::default(),
        }
    }

    fn exit(&mut self, stmt: &Stmt) -> Printed {
        let ways = self.exits().into_iter().flat_map(|exits| exits.jumps);
        let number = 2 + ways.take_while(|own| *own != jump(stmt)).count();
        let [way, label, value] = ["way", "leave", "value_at"].map(|name| self.names.made(name));
        let stored = match &stmt.kind {
            StmtKind::Return(Some(result)) if result.ty.is_void() => self.effect(result),
            StmtKind::Return(Some(result)) => {
                let place = Code::atom(value)
                    .cast(&self.type_name(&result.ty.unqualified().pointer_to(), Space::Private));
                Printed::code(&place.prefixed("*").assigned("=", &self.expr(result)))
            }
            _ => Printed::default(),
        };
        let rest = [format!("{way} = {number}"), format!("goto {label}")];
        [stored].into_iter().chain(rest.map(|text| Printed::code(&Code::atom(text)))).collect()
    }

    /// A store whose value launches kernels, which must not come between the mark and the store.
    fn late_store(&mut self, store: &Expr) -> Option<Printed> {
        let whole = self.code().block;
        let (target, op, value) = match &store.kind {
            ExprKind::Assign(target, value) => (target, "", value),
            ExprKind::Update { op, target, value, .. } => (target, op.symbol(), value),
            _ => return None,
        };
        (whole.touches.contains_key(&target.id) && whole.launches(value)).then(|| {
            let name = self.names.made("value");
            let declared = self.declaration(&value.ty.unqualified(), &name, Space::Private);
            let first = format!("{declared} = {};", self.expr(value).argument());
            let second = self.expr(target).assigned(&format!("{op}="), &Code::atom(name));
            Printed::one(block("", vec![first, format!("{};", second.text)]))
        })
    }

    fn sync_before(&mut self, expr: &Expr) -> Option<Code> {
        let code = self.host_code.as_ref().filter(|code| !code.is_plain)?;
        let name = match code.block.syncs.get(&expr.id)? {
            Sync::Fetch => "kernlift_fetch",
            Sync::Release => "kernlift_release",
        };
        Some(Code::call(name, [self.block_name()]))
    }

    /// A whole expression after the transfer that it needs, if it needs one.
    pub(in super::super) fn synced(
        &mut self,
        expr: &Expr,
        print: fn(&mut Self, &Expr) -> Code,
    ) -> Option<Code> {
        let sync = self.sync_before(expr)?;
        Some(sync.infix(",", Binding::Comma, &self.plainly(|this| print(this, expr))))
    }

    /// `place`, which `expr` denotes, with its mark, if it needs one.
    pub(in super::super) fn marked(&mut self, expr: &Expr, place: &Code) -> Option<Code> {
        let code = self.host_code.as_ref().filter(|code| !code.is_plain)?;
        let name = match code.block.touches.get(&expr.id)? {
            Touch::Read => "KERNLIFT_READ",
            Touch::Write => "KERNLIFT_WRITE",
        };
        Some(Code::call(name, [self.block_name(), place.argument()]))
    }

    fn path(&mut self, path: &Path) -> Code {
        path.steps.iter().fold(self.host_variable(path.root), |place, step| match *step {
            Step::Deref if self.program.language.throws() => {
                Code::call("KERNLIFT_ITEM", [place.argument(), "0".to_owned()])
            }
            Step::Deref => place.prefixed("*"),
            Step::Field(record, field) => {
                self.record_name(record);
                place.member(&field_name(self.program, record, field))
            }
        })
    }

    /// The call of a launcher, after all that its arguments need.
    fn enter(&mut self, entry: &Entry) -> String {
        let name = self.block_name();
        let touched = entry
            .touched
            .iter()
            .map(|(path, touch)| (path, if *touch == Touch::Read { "READS" } else { "WRITES" }));
        let followed = entry.signature.followed.iter().map(|path| (path, "FOLLOWS"));
        let before = touched.chain(followed).sorted_by_key(|(path, _)| path.steps.len());
        // Only an address can be taken behind a pointer that is not yet known to be valid.
        let (near, far): (Vec<_>, Vec<_>) = before
            .partition(|(path, word)| path.pointers().len() <= usize::from(*word != "FOLLOWS"));
        let is_header_current = far.is_empty() && !entry.needs_results;
        let [near, far] = [near, far].map(|marks| {
            let mark =
                |(path, word)| format!("KERNLIFT_{word}({name}, {})", self.path(path).argument());
            marks.into_iter().map(mark).collect_vec()
        });
        let entered = entry.tests.iter().map(|test| {
            let holds = entry_test(test, |path| match path.pointers().len() {
                ..=1 => self.path(path),
                _ => Code::call("KERNLIFT_READ", [name.clone(), self.path(path).argument()]),
            });
            match test.is_first_test && is_header_current {
                true => holds.text,
                false => format!("({} || kernlift_release({name}))", holds.text),
            }
        });
        let mut tests = near.into_iter().chain(entered).chain(far).collect_vec();
        tests.extend(entry.needs_results.then(|| format!("kernlift_fetch({name})")));
        let arguments =
            entry.signature.inputs.iter().map(|input| input.argument(&self.path(&input.path)));
        tests.push(Code::call(&entry.name, [name.clone()].into_iter().chain(arguments)).text);
        tests.join(" && ")
    }

    /// A loop as the host runs it, without the comments that its step has.
    fn fallback(&mut self, stmt: &Stmt) -> Lines {
        self.plainly(|this| this.bare(stmt)).lines
    }

    fn step(&mut self, at: usize) -> Lines {
        let (step, StepEntries { separable, stages }) =
            (&self.code().block.steps[at], self.code().steps[at].clone());
        let mut lines = Vec::new();
        for (stage, (entry, on_cpu)) in step.stages.iter().zip(stages) {
            let mut launch = self.enter(&entry);
            if let Some(on_cpu) = on_cpu {
                launch = format!(
                    "kernlift_on_cpu({}) ? {} : {launch}",
                    self.block_name(),
                    self.enter(&on_cpu)
                );
            }
            lines.extend(block(
                &format!("if (!KERNLIFT_STEP({launch}))"),
                self.fallback(stage.stmt),
            ));
        }
        let Some(separable) = separable else { return lines };
        let head = format!("if ({}) {{", self.enter(&separable));
        [vec![head], indented(lines), block("} else", self.fallback(step.stmt))].concat()
    }
}
