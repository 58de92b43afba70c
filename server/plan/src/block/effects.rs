//! What a function that a block calls, but has no copy of, can do to memory that may be on the device.

use std::collections::{BTreeMap, BTreeSet};

use kernlift_analysis::syntax::{is_place, settled_branch};
use kernlift_ir::{
    BinaryOp, Definition, Expr, ExprKind, FuncId, Logger, Program, Span, StandIn, Stmt, StmtKind,
    Storage, VarId,
};

use super::assertions::is_host_only;
use super::library::Ending;
use super::{Argument, LibraryFunction, Sync, Touch, stream_name};

/// Why all the data has to be on the host.
#[derive(Clone, Debug)]
pub struct Unbounded {
    pub sync: Sync,
    /// A clause: "it sets `rows[i][j]` at line 9 of io.c".
    pub why: String,
}

#[derive(Clone, Debug, Default)]
pub struct Effects {
    pub unbounded: Option<Unbounded>,
    /// The static arrays and structs that it names.
    pub statics: BTreeMap<VarId, Touch>,
    pub parameters: BTreeMap<usize, Argument>,
    /// The standard streams.
    pub streams: BTreeSet<String>,
    /// The program's static variables that hold others.
    pub own_streams: BTreeSet<VarId>,
    pub may_exit: bool,
    /// It has an `assert`.
    pub may_abort: bool,
}

impl Effects {
    fn unbounded(sync: Sync, why: String) -> Effects {
        Effects { unbounded: Some(Unbounded { sync, why }), ..Effects::default() }
    }

    fn widen(&mut self, found: Option<Unbounded>) {
        if found.as_ref().map(|found| found.sync) > self.unbounded.as_ref().map(|known| known.sync)
        {
            self.unbounded = found;
        }
    }

    fn touch(&mut self, var: VarId, touch: Touch) {
        let known = self.statics.entry(var).or_insert(touch);
        *known = touch.max(*known);
    }

    /// Adds what a callee does, other than through its parameters.
    fn include(&mut self, other: &Effects) {
        self.widen(other.unbounded.clone());
        other.statics.iter().for_each(|(&var, &touch)| self.touch(var, touch));
        self.streams.extend(other.streams.iter().cloned());
        self.own_streams.extend(&other.own_streams);
        self.may_exit |= other.may_exit;
        self.may_abort |= other.may_abort;
    }
}

/// Where a pointer may lead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    /// Into the very object that a parameter points to.
    Item(usize),
    /// Anywhere that can be reached from that by arithmetic.
    Near(usize),
    Static(VarId),
    Stream(VarId),
    Unknown,
}

type Targets = BTreeSet<Target>;

fn moved(targets: Targets) -> Targets {
    let moved = |target| if let Target::Item(at) = target { Target::Near(at) } else { target };
    targets.into_iter().map(moved).collect()
}

/// Finds each function's effects once.
pub(super) struct Summaries<'p> {
    program: &'p Program,
    /// Where the guard stands.
    span: Span,
    known: BTreeMap<FuncId, Effects>,
}

impl<'p> Summaries<'p> {
    pub fn new(program: &'p Program, span: Span) -> Summaries<'p> {
        Summaries { program, span, known: BTreeMap::new() }
    }

    /// Those of a call of the program's own function, and not of a copy.
    pub fn of_call(&mut self, id: FuncId, arguments: &[Expr]) -> Effects {
        let (program, function) = (self.program, &self.program[id]);
        let unknown =
            |why: &str| Effects::unbounded(Sync::Release, format!("{} {why}", function.name));
        let library = library_function(program, id);
        let withheld = program.symbols.withheld.get(&id);
        let definition = function.definition.as_ref().or_else(|why| withheld.ok_or(why));
        match (definition, program.stand_in(id), library) {
            _ if is_host_only(program, self.span, id) => {
                Effects { may_exit: true, ..Effects::default() }
            }
            _ if program.symbols.loggers.contains_key(&id) => {
                let logger = &program.symbols.loggers[&id];
                match logger.streams.iter().find(|&&var| program.route_to(var, self.span).is_none())
                {
                    Some(&var) => unknown(&format!(
                        "prints to {}, which the block cannot see",
                        program[var].name
                    )),
                    None => of_logger(arguments, logger),
                }
            }
            (Ok(definition), ..) if arguments.len() == definition.parameters.len() => {
                self.of_function(id, definition)
            }
            (
                _,
                Some(
                    StandIn::Address(_)
                    | StandIn::Position { .. }
                    | StandIn::Extended(_)
                    | StandIn::Unsure,
                ),
                _,
            ) => Effects::default(),
            (_, Some(_), _) => unknown("may point to a function that is not known"),
            (.., Some(library)) => self.of_library(&function.name, library, arguments),
            (Err(why), ..) => unknown(&format!(
                "{why}; if it touches nothing that the loops use, say `#pragma kernlift host_only({})`",
                function.name
            )),
            (Ok(_), ..) => unknown("is given other arguments than it has"),
        }
    }

    /// Whether marks can say all that a function touches, whatever it is given.
    pub fn is_bounded(&mut self, id: FuncId) -> bool {
        self.program[id].definition.as_ref().is_ok_and(|definition| {
            let effects = self.of_function(id, definition);
            let is_loose = |how: &Argument| matches!(how, Argument::Read | Argument::Written);
            effects.unbounded.is_none() && !effects.parameters.values().any(is_loose)
        })
    }

    fn of_library(&mut self, name: &str, function: LibraryFunction, arguments: &[Expr]) -> Effects {
        let uses =
            (0..arguments.len()).map(|at| (at, function.declared_use(self.program, at, arguments)));
        let mut effects = Effects {
            parameters: uses.collect(),
            streams: function.stream.map(str::to_owned).into_iter().collect(),
            may_exit: function.ending == Ending::Exit,
            ..Effects::default()
        };
        let others = || Effects::unbounded(Sync::Release, format!("{name} may run other code"));
        if function.ending == Ending::Other {
            effects.include(&others());
        }
        if let Some(callback) = function.callback {
            let given = arguments.get(callback).and_then(|given| addressed(self.program, given));
            let definition =
                given.and_then(|id| Some((id, self.program[id].definition.as_ref().ok()?)));
            let called = definition.map_or_else(others, |(id, code)| self.of_function(id, code));
            effects.include(&called);
        }
        effects
    }

    fn of_function(&mut self, id: FuncId, definition: &'p Definition) -> Effects {
        if let Some(known) = self.known.get(&id) {
            return known.clone();
        }
        let why = format!("{} is recursive", self.program[id].name);
        self.known.insert(id, Effects::unbounded(Sync::Release, why));
        let pointers = Pointers::of(self.program, definition);
        let mut reader = Reader { summaries: self, pointers, effects: Effects::default() };
        reader.statement(&definition.body);
        let effects = reader.effects;
        self.known.insert(id, effects.clone());
        effects
    }
}

/// Its format may say `%n`, and so it may write wherever an argument points.
fn of_logger(arguments: &[Expr], logger: &Logger) -> Effects {
    let used = |given: &Expr| match given.ty.pointee() {
        Some(item) if item.is_stream() => Argument::Stream,
        _ => Argument::Written,
    };
    Effects {
        parameters: arguments.iter().map(used).enumerate().collect(),
        streams: ["stdout", "stderr"].map(str::to_owned).into(),
        own_streams: logger.streams.clone(),
        may_exit: logger.may_exit,
        ..Effects::default()
    }
}

/// The library's function of that name, unless the program has its own.
pub(super) fn library_function(program: &Program, id: FuncId) -> Option<LibraryFunction> {
    let function = &program[id];
    let is_c = program.language.has_addresses() && program.stand_in(id).is_none();
    let is_missing = function
        .definition
        .as_ref()
        .is_err_and(|why| why.code != kernlift_ir::Code::AmbiguousDefinition);
    // A name that ISO C does not reserve may be that of any function.
    let is_own = program.symbols.declared_by_project.contains(&id);
    LibraryFunction::named(&function.name)
        .filter(|found| is_c && is_missing && (found.is_declared || !is_own))
}

/// The function of which an expression is the address.
pub(super) fn addressed(program: &Program, expr: &Expr) -> Option<FuncId> {
    match &expr.kind {
        ExprKind::Convert { operand, .. } => addressed(program, operand),
        ExprKind::Call(function, _) => match program.stand_in(*function)? {
            StandIn::Address(target) => Some(*target),
            _ => None,
        },
        _ => None,
    }
}

/// Where the pointer variables of one function may lead, anywhere in it. Its own memory is left out.
struct Pointers<'p> {
    program: &'p Program,
    held: BTreeMap<VarId, Targets>,
}

impl<'p> Pointers<'p> {
    fn of(program: &'p Program, definition: &Definition) -> Pointers<'p> {
        let given = definition.parameters.iter().enumerate();
        let held = given.map(|(at, &var)| (var, Targets::from([Target::Item(at)]))).collect();
        let (mut pointers, mut stores) = (Pointers { program, held }, Vec::new());
        definition.body.walk(&mut |stmt| {
            let StmtKind::Declare(all) = &stmt.kind else { return };
            for found in all {
                let values = found.initializer.iter().flat_map(|value| value.values());
                stores.extend(values.map(|value| (found.var, value)));
            }
        });
        definition.body.walk_exprs(&mut |node| match &node.kind {
            ExprKind::AddressOf(place) => {
                for var in place.var().into_iter() {
                    pointers.held.entry(var).or_default().insert(Target::Unknown);
                }
            }
            _ => stores.extend(node.target().and_then(Expr::var).map(|var| (var, node))),
        });
        stores.retain(|(var, _)| program[*var].ty.pointee().is_some());
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for &(var, value) in &stores {
                let targets = pointers.targets(value);
                let held = pointers.held.entry(var).or_default();
                has_grown |= !targets.is_subset(held);
                held.extend(targets);
            }
        }
        pointers
    }

    fn targets(&self, pointer: &Expr) -> Targets {
        let program = self.program;
        match &pointer.kind {
            ExprKind::Null => Targets::new(),
            ExprKind::AddressOf(place) | ExprKind::Decay(place) => self.holders(place),
            &ExprKind::Var(var) if stream_name(program, var).is_some() => {
                [Target::Stream(var)].into()
            }
            ExprKind::Var(var) if program[*var].storage != Storage::Static => {
                self.held.get(var).cloned().unwrap_or_default()
            }
            ExprKind::Convert { operand, .. } => match (operand.ty.pointee(), pointer.ty.pointee())
            {
                (Some(from), Some(to)) if from.same_as(to) || to.is_void() => self.targets(operand),
                (Some(_), _) => moved(self.targets(operand)),
                _ => [Target::Unknown].into(),
            },
            ExprKind::Binary(BinaryOp::Comma, _, value) | ExprKind::Assign(_, value) => {
                self.targets(value)
            }
            ExprKind::Binary(_, start, _)
            | ExprKind::Update { target: start, .. }
            | ExprKind::Step { target: start, .. } => moved(self.targets(start)),
            ExprKind::Choice(_, yes, no) => &self.targets(yes) | &self.targets(no),
            &ExprKind::Call(id, _)
                if library_function(program, id).is_some_and(|found| found.is_fresh)
                    || matches!(
                        program.stand_in(id),
                        Some(StandIn::Position { .. } | StandIn::Address(_))
                    ) =>
            {
                Targets::new()
            }
            _ => [Target::Unknown].into(),
        }
    }

    /// What a place lies in.
    fn holders(&self, place: &Expr) -> Targets {
        match &place.kind {
            &ExprKind::Var(var) if self.program[var].storage == Storage::Static => {
                [Target::Static(var)].into()
            }
            ExprKind::Member(base, _)
                if place
                    .ty
                    .element_count()
                    .is_some_and(|count| count > 1 || place.ty.array().is_none()) =>
            {
                self.holders(base)
            }
            // A struct may end in an array that is longer than it says.
            ExprKind::Member(base, _) => moved(self.holders(base)),
            ExprKind::Deref(pointer) if place.ty.array().is_some() => moved(self.targets(pointer)),
            ExprKind::Deref(pointer) => self.targets(pointer),
            ExprKind::Index(pointer, _) if matches!(pointer.kind, ExprKind::Decay(_)) => {
                self.targets(pointer)
            }
            ExprKind::Index(pointer, _) => moved(self.targets(pointer)),
            _ => Targets::new(),
        }
    }
}

struct Reader<'s, 'p> {
    summaries: &'s mut Summaries<'p>,
    pointers: Pointers<'p>,
    effects: Effects,
}

impl Reader<'_, '_> {
    fn give_up(&mut self, sync: Sync, what: &str, span: Span) {
        let program = self.summaries.program;
        let why = format!("it {what} {} at {}", program.excerpt(span), program.place(span));
        self.effects.widen(Some(Unbounded { sync, why }));
    }

    fn statement(&mut self, stmt: &Stmt) {
        if let Some(branch) = settled_branch(stmt) {
            return branch.into_iter().for_each(|branch| self.statement(branch));
        }
        if let StmtKind::Unsupported(found) = &stmt.kind {
            self.effects.widen(Some(Unbounded { sync: Sync::Release, why: found.reason.clone() }));
        }
        stmt.expressions().into_iter().for_each(|expr| self.expr(expr, Some(Touch::Read)));
        stmt.children().into_iter().for_each(|child| self.statement(child));
    }

    /// `touch` is what happens to `expr` if it is a place.
    fn expr(&mut self, expr: &Expr, touch: Option<Touch>) {
        if let Some(touch) = touch.filter(|_| is_place(expr) && expr.ty.array().is_none()) {
            let how = Argument::Item { is_written: touch == Touch::Write };
            self.access(self.pointers.holders(expr), how, expr.span);
        }
        match &expr.kind {
            ExprKind::Unsupported(found) => self
                .effects
                .widen(Some(Unbounded { sync: Sync::Release, why: found.reason.clone() })),
            ExprKind::Call(id, _) if self.summaries.program[*id].name == "assert" => {
                self.effects.may_abort = true
            }
            ExprKind::Call(id, arguments) => {
                let called = self.summaries.of_call(*id, arguments);
                self.effects.include(&called);
                for (&at, &how) in &called.parameters {
                    let given = &arguments[at];
                    if given.ty.pointee().is_some() || given.ty.record().is_some() {
                        let is_stream =
                            matches!(given.kind, ExprKind::Null) && how == Argument::Stream;
                        let targets = if is_stream {
                            [Target::Unknown].into()
                        } else {
                            self.pointers.targets(given)
                        };
                        self.access(targets, how, given.span);
                    }
                }
            }
            _ => {}
        }
        for (operand, touch) in super::touches::operands(expr) {
            self.expr(operand, touch);
        }
    }

    fn access(&mut self, targets: Targets, how: Argument, span: Span) {
        let program = self.summaries.program;
        let (touch, sync, verb) = match how {
            Argument::Value => return,
            _ if how.is_written() => (Touch::Write, Sync::Release, "may change"),
            _ => (Touch::Read, Sync::Fetch, "reads"),
        };
        for target in targets {
            match target {
                Target::Item(at) | Target::Near(at) => {
                    let how = if target == Target::Item(at) { how } else { how.anywhere() };
                    let known = self.effects.parameters.entry(at).or_insert(how);
                    *known = known.and(how);
                }
                Target::Stream(var) => drop(self.effects.streams.insert(program[var].name.clone())),
                Target::Static(var) if !may_be_resident(program, var) => {}
                Target::Static(var) if can_be_found(program, var, self.summaries.span) => {
                    self.effects.touch(var, touch)
                }
                Target::Static(_) | Target::Unknown => self.give_up(sync, verb, span),
            }
        }
    }
}

fn may_be_resident(program: &Program, var: VarId) -> bool {
    let found = &program[var];
    !(found.ty.is_arithmetic() || found.ty.pointee().is_some() || found.ty.element().is_const)
}

/// Whether a variable lies in static storage, and an edit that changes this would be noticed. The
/// manifest has the declaration of one that the guard cannot name, and a pin the size of another.
fn can_be_found(program: &Program, var: VarId, guard: Span) -> bool {
    let found = &program[var];
    let is_in_scope = found.scope.is_some_and(|scope| scope.contains(guard));
    !program.symbols.thread_locals.contains(&var)
        && program.layout(&found.ty).is_some()
        && (!is_in_scope || program.has_name_at(var, guard))
}
