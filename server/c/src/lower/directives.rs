//! Directives, and the assertions of `#pragma kernlift`.

use std::collections::BTreeSet;

use kernlift_ir::{
    Allotment, Assertion, BinaryOp, BlockAssertion, Construct, Dialect, Directive, Distribution,
    Expr, ExprKind, IntType, LoopKind, Ownership, Promise, Schedule, Section, Span, Stmt, StmtKind,
    Storage, TeamSize, VarId,
};

use super::constant::integer_value;
use super::scopes::Binding;
use super::{Lowerer, Outcome, fail};
use crate::directive::{Meaning, Written};
use crate::literal;
use crate::stream::{Pragma, TokenKind, Tokens};
use crate::syntax::{Form, Kind, Node};

const EXTENT_FORM: &str = "#pragma kernlift takes `independent` or `extent(pointer[first:count])`";
const BLOCK_FORM: &str = "write `scratch(pointer[first:count])` or `host_only(function)`";
const DISTRIBUTE_FORM: &str = "write `distribute(block : a, b)`, `distribute(cyclic : a)` or \
    `distribute(cyclic(16) : a)`, with `, dim(2)` before the colon for the second dimension";
const OPERATORS: [&str; 10] = ["+", "-", "*", "&", "|", "^", "&&", "||", "min", "max"];

/// A directive whose statement is being lowered.
pub struct Open {
    /// Into the program's directives.
    index: usize,
    /// How many loops of a nest it governs.
    depth: usize,
}

/// The loops that begin at `stmt`, each the only loop in the body of the one before.
fn each_nested(stmt: &mut Stmt, depth: usize, visit: &mut impl FnMut(&mut kernlift_ir::Loop)) {
    match &mut stmt.kind {
        StmtKind::Loop(code) if depth > 0 => {
            visit(code);
            each_nested(&mut code.body, depth - 1, visit);
        }
        StmtKind::Block(body)
            if body.iter().filter(|inner| inner.as_loop().is_some()).count() == 1 =>
        {
            body.iter_mut().for_each(|inner| each_nested(inner, depth, visit));
        }
        _ => {}
    }
}

fn variables(expr: &Expr) -> Vec<VarId> {
    let mut found = Vec::new();
    expr.walk(&mut |node| found.extend(node.var()));
    found
}

/// What a directive says of its loop. `around` are those that govern the loop, with itself last.
fn promise(written: &Written, around: &[&Directive]) -> Promise {
    let with = |word| around.iter().filter(|outer| outer.combines(word)).count();
    let device = around.iter().rfind(|outer| outer.is(Construct::Device));
    let is_in = |construct| device.is_some_and(|device| device.is(construct));
    let directive = around[around.len() - 1];
    // An orphaned loop may be met by a single thread, and a nested team usually is one.
    let has_team = match written.dialect {
        Dialect::OpenAcc => device.is_some() && !is_in(Construct::Single),
        Dialect::OpenMp if directive.combines("for") => with("parallel") == 1,
        Dialect::OpenMp => with("parallel") == 1 || with("teams") == 1,
        Dialect::Llc | Dialect::Kernlift => true,
    };
    let is_shared_out = written.is(Construct::Loop)
        && has_team
        && around.iter().all(|outer| outer.team_size != TeamSize::One);
    match () {
        _ if !written.needs_loop() || written.has(Meaning::NoPromise) => Promise::Nothing,
        _ if written.has(Meaning::Sequential) => Promise::Sequential,
        _ if is_in(Construct::Search) && !written.has(Meaning::Independent) => Promise::Nothing,
        _ if is_shared_out => Promise::Independent,
        _ if written.is(Construct::Vector) => Promise::Lockstep,
        _ => Promise::Nothing,
    }
}

fn is_binding(directive: &Directive, around: &[&Directive]) -> bool {
    // A host runs `distribute` with one team unless it is told otherwise.
    let has_threads = !directive.combines("distribute") || directive.combines("for");
    (directive.is_in_force || directive.dialect == Dialect::Llc)
        && has_threads
        && directive.schedule == Schedule::Free
        && around.iter().all(|outer| outer.team_size == TeamSize::Several)
}

impl Lowerer<'_> {
    /// Reads the directives before a statement that is about to be lowered.
    pub(super) fn open_directives(&mut self, node: &Node) -> Vec<Open> {
        let parsed = self.parsed();
        let governing = parsed.directives_at(node.tokens.start);
        let live = governing.filter(|(pragma, _)| !pragma.skipped && !node.tokens.is_empty());
        live.map(|(pragma, written)| self.open_directive(pragma, &written, node)).collect()
    }

    fn open_directive(&mut self, pragma: &Pragma, written: &Written, node: &Node) -> Open {
        let (parsed, target) = (self.parsed(), self.span(node.tokens.clone()));
        let span = self.unit().rebase(pragma.span);
        let mut directive = Directive {
            constructs: written.constructs.clone(),
            is_in_force: parsed.flags.obeys(written.dialect),
            problem: written.problem.clone(),
            is_deferred: written.name.contains("task")
                || (written.is(Construct::Device) && written.has(Meaning::NoWait)),
            ..Directive::bare(written.dialect, &written.name, span, target)
        };
        if directive.is_in_force
            && written.constructs == [Construct::Threads]
            && parsed.shares_by_hand(node.tokens.clone())
        {
            directive.constructs.push(Construct::Search);
        }
        let mut depth = usize::from(written.needs_loop());
        let is_assertion = written.dialect == Dialect::Kernlift
            && (written.has(Meaning::Independent) || written.has(Meaning::Extent));
        if (written.needs_loop() || is_assertion) && node.kind != Kind::For {
            let problem = format!("{} does not stand before a `for` loop", directive.quoted());
            directive.problem.get_or_insert(problem);
        }
        for clause in &written.clauses {
            let offset = pragma.tokens.start;
            let arguments = offset + clause.arguments.start..offset + clause.arguments.end;
            let read = match clause.meaning {
                Meaning::Collapse => self.count(arguments).map(|count| depth = count as usize),
                meaning => self.read_clause(&mut directive, meaning, arguments),
            };
            if let Err(failure) = read {
                let problem = format!("in {}, {}", directive.quoted(), failure.reason);
                directive.problem.get_or_insert(problem);
            }
        }
        let around: Vec<_> = self.program.directives_around(target).chain([&directive]).collect();
        let promise = promise(written, &around);
        directive.is_binding = is_binding(&directive, &around);
        directive.promise = promise;
        self.program.directives.push(directive);
        Open { index: self.program.directives.len() - 1, depth }
    }

    fn read_clause(&mut self, to: &mut Directive, meaning: Meaning, all: Tokens) -> Outcome<()> {
        let parsed = self.parsed();
        let colon = parsed.find_colon(all.clone());
        let list = colon.map_or(all.clone(), |colon| colon + 1..all.end);
        match meaning {
            Meaning::Private => self.privatise(to, list, Ownership::Private)?,
            Meaning::FirstPrivate => self.privatise(to, list, Ownership::First)?,
            Meaning::LastPrivate => self.privatise(to, list, Ownership::Last)?,
            Meaning::CopyIn => self.privatise(to, list, Ownership::CopiedIn)?,
            Meaning::Linear => {
                let step = if colon.is_some() { self.constant_in(list) } else { Some(1) };
                self.privatise(to, all.start..colon.unwrap_or(all.end), Ownership::Linear(step))?
            }
            Meaning::Schedule => {
                let kind = parsed.split(list, ",");
                to.allotment = match (kind.first().map(|word| parsed.text(word.start)), kind.len())
                {
                    (Some("static"), 1) => Allotment::Even,
                    (Some("dynamic" | "guided"), _) => Allotment::OnRequest,
                    (Some("auto"), _) => Allotment::Unstated,
                    _ => Allotment::Other,
                };
                to.schedule = to.schedule.max(match &kind[..] {
                    [only] => match parsed.text(only.start) {
                        "dynamic" | "auto" => Schedule::Free,
                        "static" | "guided" => Schedule::Blocks,
                        _ => Schedule::Chunks,
                    },
                    _ => Schedule::Chunks,
                });
            }
            Meaning::TeamSize => {
                to.team_size = to.team_size.min(match self.constant_in(list) {
                    Some(2..) => TeamSize::Several,
                    Some(_) => TeamSize::One,
                    None => TeamSize::Unknown,
                });
            }
            Meaning::Reduction => {
                let operator = parsed.spell(all.start..colon.unwrap_or(all.end));
                let scanned =
                    operator.strip_prefix("inscan").map(|rest| rest.trim_start_matches([',', ' ']));
                if let Some(operator) = scanned.filter(|operator| OPERATORS.contains(operator)) {
                    return self.privatise(to, list, Ownership::Scan(operator.to_owned()));
                }
                if !OPERATORS.contains(&&*operator)
                    && self.read_declared_reduction(to, all.start, list.clone())?
                {
                    return Ok(());
                }
                if !OPERATORS.contains(&&*operator) {
                    return fail(format!("the reduction `{operator}` is not supported"));
                }
                self.privatise(to, list, Ownership::Reduction(operator))?
            }
            Meaning::Mapping | Meaning::Present => {
                for item in parsed.split(list, ",").into_iter().filter(|item| !item.is_empty()) {
                    if let Some(Binding::Variable(var)) = self.resolve(item.start) {
                        to.mapped.push(var);
                    }
                    // An item of another form says nothing of an array's size.
                    to.sections
                        .extend(self.section(item).ok().filter(|_| meaning == Meaning::Mapping));
                }
            }
            Meaning::If if !to.is(Construct::Data) => {
                let node = self.parse(list, Form::Expression);
                to.conditions.push(("if", self.scalar(&node)?));
            }
            Meaning::Threads => {
                let node = self.parse(list, Form::Expression);
                let is_plain =
                    |operand: &Expr| !operand.any(&|node| matches!(node.kind, ExprKind::Call(..)));
                if let Some(size) = self.integer(&node).ok().filter(is_plain) {
                    to.threads = Some(size.clone());
                    let (span, one) = (size.span, self.int(1, IntType::INT.into(), size.span));
                    let several = self.combine(BinaryOp::Greater, size, one, span)?;
                    to.conditions.push(("num_threads", several));
                } else {
                    to.team_size = to.team_size.min(TeamSize::Unknown);
                }
            }
            Meaning::Name => {
                let is_text = all.len() == 1 && parsed.is(all.start, TokenKind::String);
                let bytes = is_text.then(|| literal::bytes(parsed.text(all.start))).flatten();
                let Some(bytes) = bytes else { return fail("write `name(\"relax\")`") };
                to.kernel_name = Some(String::from_utf8_lossy(&bytes).into_owned());
            }
            Meaning::Distribute => {
                let Some(colon) = colon else { return fail(DISTRIBUTE_FORM) };
                to.distributions.extend(self.distributions(all.start..colon, list)?);
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn privatise(
        &mut self,
        to: &mut Directive,
        list: Tokens,
        how: Ownership,
    ) -> Outcome<()> {
        for item in self.parsed().split(list, ",") {
            if item.is_empty() {
                return fail("a list of variables has a gap");
            }
            let Some(Binding::Variable(var)) = self.resolve(item.start) else {
                return fail(format!("{} is not a variable", self.parsed().text(item.start)));
            };
            to.owned.push((var, how.clone()));
        }
        Ok(())
    }

    fn constant_in(&mut self, tokens: Tokens) -> Option<i128> {
        let node = self.parse(tokens, Form::Expression);
        self.integer(&node).ok().and_then(|value| integer_value(&value))
    }

    /// A constant from 1 up.
    fn count(&mut self, tokens: Tokens) -> Outcome<u64> {
        match self.constant_in(tokens.clone()).filter(|value| (1..1 << 31).contains(value)) {
            Some(count) => Ok(count as u64),
            None => fail(format!("`{}` is not a constant from 1 up", self.parsed().spell(tokens))),
        }
    }

    fn distributions(&mut self, manner: Tokens, arrays: Tokens) -> Outcome<Vec<Distribution>> {
        let parsed = self.parsed();
        let (mut cycle, mut dimension) = (None, 0);
        for (position, part) in parsed.split(manner, ",").into_iter().enumerate() {
            let has_number =
                parsed.text(part.start + 1) == "(" && parsed.skip(part.start + 1) == part.end;
            let number =
                has_number.then(|| self.count(parsed.inside(part.start + 1))).transpose()?;
            match (position, parsed.text(part.start), number) {
                (0, "block", None) if part.len() == 1 => {}
                (0, "cyclic", _) if has_number || part.len() == 1 => cycle = number.or(Some(1)),
                (1, "dim", Some(number)) => dimension = number as usize - 1,
                _ => return fail(DISTRIBUTE_FORM),
            }
        }
        let distribution = |item: Tokens| {
            let node = self.parse(item, Form::Expression);
            if node.kind == Kind::Error {
                return fail(DISTRIBUTE_FORM);
            }
            let array = self.value(&node)?;
            match array.ty.pointee() {
                Some(_) => Ok(Distribution { array, cycle, dimension }),
                None => fail(format!("{} is not an array", self.quote(array.span))),
            }
        };
        parsed.split(arrays, ",").into_iter().map(distribution).collect()
    }

    /// Ties the directives to their statement, now that it has been lowered.
    pub(super) fn close_directives(&mut self, open: Vec<Open>, stmt: &mut Stmt) {
        let copies_scalars = |index: &usize| {
            let found = &self.program.directives[*index];
            found.is(Construct::Device)
                && !found.is(Construct::Search)
                && found.dialect != Dialect::Llc
        };
        let on_device: Vec<_> =
            open.iter().map(|directive| directive.index).filter(copies_scalars).collect();
        for Open { index, depth } in open {
            let mut counters = Vec::new();
            each_nested(stmt, depth, &mut |code| {
                code.assertions.push(Assertion::Directed(index));
                let init = code.init.iter().filter(|_| code.kind == LoopKind::For);
                let stores = init.flat_map(Stmt::expressions).filter_map(Expr::target);
                counters.extend(stores.filter_map(Expr::var));
            });
            let mut sections = std::mem::take(&mut self.program.directives[index].sections);
            sections.retain(|section| self.is_steady(section, stmt));
            let directive = &mut self.program.directives[index];
            let is_simd = directive.constructs == [Construct::Vector];
            let how = if is_simd { Ownership::Last } else { Ownership::Counter };
            directive.owned.extend(counters.into_iter().map(|var| (var, how.clone())));
            directive.sections = sections;
        }
        for index in on_device {
            let unmapped = self.unmapped(&self.program.directives[index], stmt);
            let owned = unmapped.into_iter().map(|var| (var, Ownership::Unmapped));
            self.program.directives[index].owned.extend(owned);
        }
    }

    /// Adds what the directives that stand alone say, once all else has been lowered.
    pub(super) fn complete_directives(&mut self) {
        let per_thread =
            if self.program.directives.is_empty() { Vec::new() } else { self.thread_private() };
        for directive in &mut self.program.directives {
            if directive.dialect == Dialect::OpenMp {
                directive.owned.splice(0..0, per_thread.iter().cloned());
            }
        }
        for unit in &self.trail.units {
            let parsed = &unit.parsed;
            for (pragma, written) in parsed.all_directives() {
                let is_wanted = matches!(&*written.name, "omp barrier" | "omp scan")
                    || (written.problem.is_some() && !written.governs_statement());
                if !is_wanted
                    || pragma.skipped
                    || pragma.position == 0
                    || parsed.function_at(pragma.position).is_none()
                {
                    continue;
                }
                let between = unit.rebase(parsed.span(pragma.position - 1..pragma.position + 1));
                let bare = Directive::bare(
                    written.dialect,
                    &written.name,
                    unit.rebase(pragma.span),
                    between,
                );
                self.program.directives.push(Directive {
                    is_in_force: parsed.flags.obeys(written.dialect),
                    constructs: written.constructs.clone(),
                    problem: written.problem.clone(),
                    ..bare
                });
            }
        }
    }

    /// The static variables that `omp threadprivate` names.
    fn thread_private(&self) -> Vec<(VarId, Ownership)> {
        let units = self.trail.units.iter().map(|unit| &unit.parsed);
        let names: BTreeSet<&str> = units.flat_map(|unit| unit.thread_private()).collect();
        let vars = self.program.vars.iter().zip(0..);
        vars.filter(|(var, _)| var.storage == Storage::Static && names.contains(&*var.name))
            .map(|(var, at)| {
                let is_lasting = self.root.outlasts_teams(&var.name, self.sources);
                (VarId(at), Ownership::PerThread { is_lasting })
            })
            .collect()
    }

    /// The scalars from outside that `stmt` sets on a device, and that no clause speaks of.
    fn unmapped(&self, directive: &Directive, stmt: &Stmt) -> BTreeSet<VarId> {
        let (program, mut found) = (&self.program, BTreeSet::new());
        stmt.walk_exprs(&mut |node| found.extend(node.target().and_then(Expr::var)));
        found.retain(|&var| {
            let is_named = program
                .directives_around(stmt.span)
                .any(|directive| directive.mapped.contains(&var))
                || directive.ownerships(var).next().is_some();
            program[var].ty.record().is_none()
                && !stmt.span.contains(program[var].span)
                && !is_named
        });
        found
    }

    /// Whether a section means the same wherever in `stmt` it is worked out.
    fn is_steady(&self, section: &Section, stmt: &Stmt) -> bool {
        let parts = [&section.pointer, &section.first, &section.count];
        let used: Vec<VarId> = parts.into_iter().flat_map(variables).collect();
        let is_fixed = |var: &VarId| {
            let found = &self.program[*var];
            found.storage != Storage::Static || found.ty.is_const || found.ty.array().is_some()
        };
        let loads = |node: &Expr| matches!(node.kind, ExprKind::Index(..) | ExprKind::Deref(_));
        let acts = |node: &Expr| node.target().is_some() || matches!(node.kind, ExprKind::Call(..));
        let is_local = used.iter().all(is_fixed);
        let mut is_steady = !parts.iter().any(|part| part.any(&loads) || part.any(&acts));
        stmt.walk_exprs(&mut |node| {
            let changed = match &node.kind {
                ExprKind::AddressOf(place) => Some(&**place),
                _ => node.target(),
            };
            let members = std::iter::successors(changed, |place| match &place.kind {
                ExprKind::Member(base, _) => Some(base),
                _ => None,
            });
            is_steady &= !members.filter_map(Expr::var).any(|var| used.contains(&var))
                && (is_local || !matches!(node.kind, ExprKind::Call(..)));
        });
        is_steady && section.count.constant() != Some(0)
    }

    /// What a `#pragma kernlift` asserts of the loop after it.
    pub(super) fn assertions(&mut self, pragma: &Pragma) -> Vec<Assertion> {
        let span = self.unit().rebase(pragma.span);
        self.asserted(pragma, span)
            .unwrap_or_else(|failure| vec![Assertion::Malformed(failure.reason, span)])
    }

    fn asserted(&mut self, pragma: &Pragma, span: Span) -> Outcome<Vec<Assertion>> {
        let parsed = self.parsed();
        let is_directive =
            Written::read(&parsed, pragma).is_some_and(|written| written.is(Construct::Search));
        let mut assertions = Vec::new();
        let mut words = parsed.outer(pragma.tokens.clone());
        while let Some(at) = words.next() {
            match parsed.text(at) {
                "," => {}
                "independent" => assertions.push(Assertion::Independent(span)),
                "extent" if words.next().is_some_and(|open| parsed.text(open) == "(") => {
                    for part in parsed.split(parsed.inside(at + 1), ",") {
                        assertions.push(Assertion::Extent(Box::new(self.section(part)?)));
                    }
                }
                "scratch" | "host_only" => drop(words.next()),
                _ if is_directive => {}
                _ => return fail(EXTENT_FORM),
            }
        }
        Ok(assertions)
    }

    /// Notes what the pragmas before a statement assert of a block that holds it.
    pub(super) fn note_block_assertions(&mut self, statement: Tokens) {
        let (parsed, before) = (self.parsed(), self.span(statement.clone()));
        let pragmas = parsed.pragmas_at(statement.start).iter();
        for pragma in pragmas.filter(|pragma| &*pragma.words[0] == "kernlift" && !pragma.skipped) {
            let span = self.unit().rebase(pragma.span);
            let words = parsed.outer(pragma.tokens.clone());
            for at in words.filter(|&at| matches!(parsed.text(at), "scratch" | "host_only")) {
                let is_listed = at + 1 < pragma.tokens.end && parsed.text(at + 1) == "(";
                let listed = if is_listed { parsed.inside(at + 1) } else { at..at };
                for part in parsed.split(listed, ",") {
                    let found = match parsed.text(at) {
                        "scratch" => {
                            self.section(part).ok().map(Box::new).map(BlockAssertion::Scratch)
                        }
                        _ => (part.len() == 1 && parsed.is_identifier(part.start))
                            .then(|| BlockAssertion::HostOnly(parsed.text(part.start).to_owned())),
                    };
                    let malformed = || BlockAssertion::Malformed(BLOCK_FORM.to_owned(), span);
                    self.program.block_assertions.push((before, found.unwrap_or_else(malformed)));
                }
            }
        }
    }

    /// The outermost dimension of `pointer[first:count]...`.
    fn section(&mut self, tokens: Tokens) -> Outcome<Section> {
        let (parsed, span) = (self.parsed(), self.span(tokens.clone()));
        let mut brackets = parsed.outer(tokens.clone()).filter(|&at| parsed.text(at) == "[");
        let found = brackets.find_map(|open| Some((open, parsed.find_colon(parsed.inside(open))?)));
        let Some((open, colon)) = found else { return fail(EXTENT_FORM) };
        let [pointer, first, count] =
            [tokens.start..open, open + 1..colon, colon + 1..parsed.inside(open).end]
                .map(|part| self.parse(part, Form::Expression));
        if pointer.kind == Kind::Error || count.kind == Kind::Error {
            return fail(EXTENT_FORM);
        }
        let pointer = self.value(&pointer)?;
        if pointer.ty.pointee().is_none() {
            return fail(format!("{} is not a pointer", self.quote(pointer.span)));
        }
        let first = match first.tokens.is_empty() {
            true => self.int(0, IntType::INT.into(), span),
            false => self.integer(&first)?,
        };
        Ok(Section { pointer, first, count: self.integer(&count)?, span })
    }
}
