//! What a trace of the loop finds: its inputs, the objects behind them, and each access to those.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::{Index, Range};

use kernlift_ir::{
    Expr, ExprId, FuncId, Program, RecordId, Refusal, Span, Stmt, Storage, Type, VarId,
};

use crate::overflow::Operation;
use crate::rare::RarePath;
use crate::symbolic::{AtomId, Atoms, Cond, Poly};
use crate::update::Update;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InputId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LoopId(pub usize);

/// One call of a function, by the chain of calls that leads to it. In a loop with very many calls,
/// those of a function that only computes with numbers may share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FrameId(pub usize);

impl FrameId {
    /// The selected loop itself.
    pub const ROOT: FrameId = FrameId(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    Field(RecordId, usize),
    Deref,
}

/// A place that can be named from outside the loop: `n`, `settings.gain`, `image->pixels`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path {
    pub root: VarId,
    pub steps: Vec<Step>,
}

impl Path {
    pub fn then(&self, step: Step) -> Path {
        Path { root: self.root, steps: [&self.steps[..], &[step]].concat() }
    }

    pub fn ty<'p>(&self, program: &'p Program) -> &'p Type {
        self.steps.iter().fold(&program[self.root].ty, |ty, step| match step {
            Step::Field(record, field) => &program[*record].fields[*field].ty,
            Step::Deref => ty.pointee().unwrap_or(ty),
        })
    }

    /// The path as an expression, with `root` for its variable.
    pub fn spelled(&self, program: &Program, root: &str) -> String {
        let (mut text, mut arrow) = (root.to_owned(), false);
        for step in &self.steps {
            match step {
                Step::Deref if arrow => text = format!("(*{text})"),
                Step::Deref => arrow = true,
                Step::Field(record, field) => {
                    let name = program[*record].fields[*field].users_name();
                    if !name.is_empty() {
                        text = format!("{text}{}{name}", if arrow { "->" } else { "." });
                        arrow = false;
                    }
                }
            }
        }
        if arrow { format!("*{text}") } else { text }
    }

    /// The struct behind the last pointer on the way, if there is one.
    pub fn pointee(&self) -> Option<Path> {
        let last = self.steps.iter().rposition(|step| *step == Step::Deref)?;
        Some(Path { root: self.root, steps: self.steps[..=last].to_vec() })
    }

    /// The pointers on the way, outermost first.
    pub fn pointers(&self) -> Vec<Path> {
        let followed = (0..self.steps.len()).filter(|&at| self.steps[at] == Step::Deref);
        followed.map(|at| Path { root: self.root, steps: self.steps[..at].to_vec() }).collect()
    }

    pub fn is_indirect(&self) -> bool {
        self.steps.contains(&Step::Deref)
    }
}

#[derive(Clone, Debug)]
pub struct Input {
    pub path: Path,
    pub ty: Type,
    /// As the user would write it.
    pub name: String,
    /// A constant that cannot be named at the loop, so that generated code carries its value.
    pub is_embedded: bool,
    pub first_use: Span,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ObjectKind {
    /// What a pointer input points into.
    Pointee(InputId),
    /// An array, or a struct that is used whole. Its size is declared.
    Declared(InputId),
    /// A scalar input that the loop writes.
    Scalar(InputId),
    /// All that the pointers in one field of another object's elements point into.
    Rows { table: ObjectId, fields: Vec<(RecordId, usize)> },
    /// What a `call` of `malloc` or the like gives, which ends up in the `owner`. Without a call, that local array itself.
    Allocated { frame: FrameId, owner: VarId, call: Option<ExprId> },
}

#[derive(Clone, Debug)]
pub struct Object {
    pub kind: ObjectKind,
    /// Never an array: offsets count these through all dimensions.
    pub element: Type,
    pub name: String,
}

impl Object {
    pub fn scalar(&self) -> Option<InputId> {
        if let ObjectKind::Scalar(input) = self.kind { Some(input) } else { None }
    }

    pub fn table(&self) -> Option<ObjectId> {
        if let ObjectKind::Rows { table, .. } = self.kind { Some(table) } else { None }
    }

    pub fn input(&self) -> Option<InputId> {
        match self.kind {
            ObjectKind::Pointee(input)
            | ObjectKind::Declared(input)
            | ObjectKind::Scalar(input) => Some(input),
            ObjectKind::Rows { .. } | ObjectKind::Allocated { .. } => None,
        }
    }

    pub fn is_allocated(&self) -> bool {
        matches!(self.kind, ObjectKind::Allocated { .. })
    }
}

/// A member of an element, and the position in it if it is an array.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Part {
    pub record: RecordId,
    pub field: usize,
    pub index: Option<Poly>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    pub object: ObjectId,
    /// For rows, the offset in each table on the way, outermost first.
    pub rows: Vec<Poly>,
    pub offset: Poly,
    pub parts: Vec<Part>,
}

impl Location {
    pub fn start_of(object: ObjectId) -> Location {
        Location { object, rows: Vec::new(), offset: Poly::default(), parts: Vec::new() }
    }

    /// The subscripts that pick the element.
    pub fn element(&self) -> Vec<&Poly> {
        self.rows.iter().chain([&self.offset]).collect()
    }

    pub fn subscripts(&self) -> Vec<&Poly> {
        let inner = self.parts.iter().flat_map(|part| &part.index);
        self.element().into_iter().chain(inner).collect()
    }

    /// Whether the two share a byte when all their subscripts agree.
    pub fn may_meet(&self, other: &Location) -> bool {
        self.object == other.object
            && self.parts.iter().zip(&other.parts).all(|(a, b)| a.field == b.field)
    }
}

/// What an access has to do with an [`Update`], by its index in [`Trace::updates`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Plain,
    Accumulator(usize),
    Companion(usize),
}

#[derive(Clone, Debug)]
pub struct Access<'p> {
    pub location: Location,
    pub writes: bool,
    /// Holds exactly when the access happens.
    pub path: Cond,
    pub innermost: Option<LoopId>,
    pub frame: FrameId,
    pub expr: &'p Expr,
    pub purpose: Purpose,
}

/// A position that data decide, in a thread's own array or in a member. No range that is copied bounds it.
/// Where threads look out for a rare path, any position that varies.
#[derive(Clone, Debug)]
pub struct InnerSubscript<'p> {
    pub frame: FrameId,
    pub place: &'p Expr,
    pub index: Poly,
    /// The member that the array is, if it lies in shared memory.
    pub member: Option<(RecordId, usize)>,
    /// The array's, where it is known.
    pub length: Option<u64>,
    /// Holds when the place is read or written.
    pub path: Cond,
}

/// Storage that is private to one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Slot {
    Local(FrameId, VarId),
    Scalar(InputId),
    Result(FrameId),
}

/// Where a pointer may point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PointsTo {
    Object(ObjectId),
    Private,
    /// To a struct whose members are inputs of their own, so that the pointer is not needed.
    Scalarised,
}

/// What one expression means in one frame.
#[derive(Clone, Debug, Default)]
pub struct Site {
    /// The place is this input.
    pub input: Option<InputId>,
    /// The pointer read here is the address of this scalar input.
    pub address_of: Option<InputId>,
    /// The pointer read here comes from a table, and leads into these rows.
    pub rows: Option<ObjectId>,
    /// The call gives this memory, or the variable is it.
    pub allocates: Option<ObjectId>,
    pub slots: BTreeSet<Slot>,
    /// The value is a subscript that depends on data.
    pub is_irregular: bool,
    /// Indices into [`Trace::accesses`].
    pub accesses: Vec<usize>,
    pub points_to: BTreeSet<PointsTo>,
    pub callee: Option<FrameId>,
}

#[derive(Clone, Debug)]
pub struct Frame {
    pub function: FuncId,
    pub caller: Option<(FrameId, Span)>,
}

/// A variable that grows by the same amount in each iteration.
#[derive(Clone, Debug)]
pub struct Induction {
    pub slot: Slot,
    /// In elements, for a pointer.
    pub delta: Poly,
    /// The value before the first iteration, or for a pointer its offset in `object`.
    pub start: Poly,
    pub object: Option<ObjectId>,
}

/// Where an iteration gets memory of its own.
#[derive(Clone, Debug)]
pub struct Allocation<'p> {
    /// An expression to blame.
    pub at: &'p Expr,
    pub frame: FrameId,
    pub elements: Poly,
    pub path: Cond,
    pub innermost: Option<LoopId>,
}

/// A new value of a whole variable that is an integer or a pointer.
#[derive(Clone, Debug)]
pub(crate) struct Advance {
    pub slot: Slot,
    /// What is stored to. Without that, the value is one that a loop may have left.
    pub place: Option<ExprId>,
    /// How many of the trace's accesses precede it.
    pub position: usize,
    /// Its values, or a pointer's positions, where they are known.
    pub before: Option<Poly>,
    pub after: Option<Poly>,
    pub path: Cond,
    pub innermost: Option<LoopId>,
}

#[derive(Clone, Debug)]
pub struct TracedLoop<'p> {
    pub id: LoopId,
    pub stmt: &'p Stmt,
    pub frame: FrameId,
    pub iteration: AtomId,
    /// The number of iterations (none, if below 1), where it is settled before the first.
    pub count: Option<Poly>,
    /// Holds exactly when the loop is reached.
    pub path: Cond,
    pub inductions: Vec<Induction>,
    /// What it changes that outlives an iteration.
    pub written: BTreeSet<Slot>,
    /// The accesses of its condition, body and step.
    pub accesses: Range<usize>,
}

/// A condition that the launcher tests, because the analysis has relied on it.
#[derive(Clone, Debug)]
pub struct Check {
    pub cond: Cond,
    /// What it guards against, in the user's words.
    pub purpose: String,
}

/// A test that the guard makes before it follows a pointer: that a sum is not negative.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EntryTest {
    /// Integer inputs, each with its factor.
    pub terms: Vec<(i128, Path)>,
    pub constant: i128,
    /// Whether the loop has no iteration if it fails.
    pub is_first_test: bool,
}

/// The checks of a trace at one time, and what was known from them.
pub struct Checkpoint {
    checks: usize,
    given: Cond,
}

/// The elements that an array has.
#[derive(Clone, Debug)]
pub struct Extent {
    pub first: Poly,
    pub end: Poly,
    /// The section that says so, unless the array's type does.
    pub section: Option<Span>,
}

#[derive(Clone, Debug)]
pub struct Trace<'p> {
    pub program: &'p Program,
    pub selected: &'p Stmt,
    pub atoms: Atoms,
    pub inputs: Vec<Input>,
    pub objects: Vec<Object>,
    pub frames: Vec<Frame>,
    /// In the order of the program's text, with calls inlined.
    pub accesses: Vec<Access<'p>>,
    pub inner_subscripts: Vec<InnerSubscript<'p>>,
    pub updates: Vec<Update<'p>>,
    /// Each loop after those inside it, so that the selected one is last.
    pub loops: Vec<TracedLoop<'p>>,
    pub sites: HashMap<(FrameId, ExprId), Site>,
    /// Where each pointer variable may point.
    pub pointers: BTreeMap<Slot, BTreeSet<PointsTo>>,
    /// Where the pointers that the loop itself puts into a struct's field may point.
    pub pointer_fields: BTreeMap<(RecordId, usize), BTreeSet<PointsTo>>,
    pub extents: BTreeMap<ObjectId, Extent>,
    pub allocations: BTreeMap<ObjectId, Allocation<'p>>,
    pub(crate) advances: Vec<Advance>,
    /// The lowest and the highest value of each of the runs' cursors.
    pub(crate) cursor_ends: Vec<[Poly; 2]>,
    /// The cursors on which it rests that iterations are apart, by their positions.
    pub followed_cursors: BTreeSet<usize>,
    /// The arrays of which each run has elements of its own, or that it only reads at a cursor.
    pub apart: BTreeSet<ObjectId>,
    /// Those among them of whose extent the loop writes all, and reads nothing.
    pub filled: BTreeSet<ObjectId>,
    /// Constant tables with their least and greatest value, which the launcher checks.
    pub limited_tables: BTreeMap<ObjectId, (i128, i128)>,
    pub checks: Vec<Check>,
    /// How many of the checks have to hold before the iterations can be counted.
    pub header_checks: usize,
    /// All that is known by the time of the launch: the checks, and that the loop runs.
    pub given: Cond,
    /// In a language whose integers wrap, those that are still to be settled.
    pub(crate) operations: Vec<Operation<'p>>,
    /// Those of them for which C's operator gives the same.
    pub plain: HashSet<(FrameId, ExprId)>,
    /// Whether a thread may come to where the original throws, other than for a bad index.
    pub may_throw: bool,
    /// Whether a thread may find that it reads what another iteration has left, and give up as on a rare path.
    pub(crate) is_wary: bool,
    /// By the nodes that stand for them.
    pub rare_paths: BTreeMap<(FrameId, ExprId), RarePath>,
    /// Where these hold, the loop follows each pointer that the guard does.
    pub entry_tests: Vec<EntryTest>,
    /// What lies behind the other pointers, which need not be valid.
    pub doubtful: BTreeSet<Path>,
}

impl<'p> Trace<'p> {
    pub fn outermost(&self) -> &TracedLoop<'p> {
        self.loops.last().expect("a trace ends with the selected loop")
    }

    /// The selected loop, or the body of the function that a frame runs.
    pub fn code(&self, frame: FrameId) -> &'p Stmt {
        let callee = self.program[self[frame].function]
            .definition
            .as_ref()
            .ok()
            .filter(|_| frame != FrameId::ROOT);
        callee.map_or(self.selected, |definition| &definition.body)
    }

    pub fn frame_ids(&self) -> impl Iterator<Item = FrameId> + use<> {
        (0..self.frames.len()).map(FrameId)
    }

    pub fn object_ids(&self) -> impl Iterator<Item = ObjectId> + use<> {
        (0..self.objects.len()).map(ObjectId)
    }

    pub fn input_ids(&self) -> impl Iterator<Item = InputId> + use<> {
        (0..self.inputs.len()).map(InputId)
    }

    /// The object that a pointer input points into, or that an array or struct input is.
    pub fn object_behind(&self, input: InputId) -> Option<ObjectId> {
        [ObjectKind::Pointee(input), ObjectKind::Declared(input)]
            .iter()
            .find_map(|kind| self.object_of(kind))
    }

    /// Whether the loop still names an input. One that a later decision replaced stays listed.
    pub fn is_used(&self, input: InputId) -> bool {
        self.sites.values().any(|site| [site.input, site.address_of].contains(&Some(input)))
    }

    /// Whether an input lies behind a pointer that the loop may never follow.
    pub fn may_not_exist(&self, input: InputId) -> bool {
        self[input].path.pointee().is_some_and(|target| self.doubtful.contains(&target))
    }

    /// Whether the data have no say in how often a loop runs.
    pub fn is_counted(&self, traced: &TracedLoop) -> bool {
        let is_regular =
            |count: &Poly| count.atoms().into_iter().all(|atom| self.atoms.is_regular(atom));
        traced.count.as_ref().is_some_and(is_regular)
    }

    /// The loops around an access, innermost first.
    pub fn loops_around(&self, access: &Access) -> impl Iterator<Item = &TracedLoop<'p>> {
        self.loops.iter().filter(|found| self.atoms.is_within(access.innermost, found.id))
    }

    /// Whether a loop has another in it, itself or in a function that it calls.
    pub fn has_inner_loop(&self, outer: LoopId) -> bool {
        self.loops
            .iter()
            .any(|inner| inner.id != outer && self.atoms.is_within(Some(inner.id), outer))
    }

    /// Whether the data decide where an access goes, or if it happens.
    pub fn depends_on_data(&self, access: &Access) -> bool {
        let subscripts = access.location.subscripts().into_iter().flat_map(Poly::atoms);
        !subscripts.chain(access.path.atoms()).all(|atom| self.atoms.is_regular(atom))
    }

    pub fn site(&self, frame: FrameId, expr: &Expr) -> Option<&Site> {
        self.sites.get(&(frame, expr.id))
    }

    pub fn accesses_of(&self, object: ObjectId) -> impl Iterator<Item = (usize, &Access<'p>)> {
        self.accesses.iter().enumerate().filter(move |(_, access)| access.location.object == object)
    }

    pub fn is_written(&self, object: ObjectId) -> bool {
        self.accesses_of(object).any(|(_, access)| access.writes)
    }

    pub fn object_of(&self, kind: &ObjectKind) -> Option<ObjectId> {
        self.objects.iter().position(|object| object.kind == *kind).map(ObjectId)
    }

    /// The number of elements that an object is declared to have.
    pub fn declared_length(&self, object: ObjectId) -> Option<u64> {
        let ObjectKind::Declared(input) = self[object].kind else { return None };
        // An array at the end of a struct is often longer than it says.
        let is_stub = |count: &u64| *count <= 1 && self[input].ty.array().is_some();
        self[input]
            .ty
            .element_count()
            .filter(|count| !(self[input].path.is_indirect() && is_stub(count)))
    }

    /// Makes the launcher test `cond`, unless it is known already.
    pub fn require(&mut self, cond: &Cond, purpose: &str) {
        for part in self.atoms.simplified(&self.given, cond).conjuncts() {
            self.given = self.given.clone().and(part.clone());
            self.checks.push(Check { cond: part.clone(), purpose: purpose.to_owned() });
        }
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint { checks: self.checks.len(), given: self.given.clone() }
    }

    pub fn has_checks_since(&self, before: &Checkpoint) -> bool {
        self.checks.len() > before.checks
    }

    /// Takes back the checks since `before`, and all that was known from them.
    pub fn roll_back(&mut self, before: &Checkpoint) {
        self.checks.truncate(before.checks);
        self.given = before.given.clone();
    }

    /// The object that a local array is, if it lies in an arena.
    pub fn arena_of(&self, frame: FrameId, owner: VarId) -> Option<ObjectId> {
        let object = self.object_of(&ObjectKind::Allocated { frame, owner, call: None });
        object.filter(|object| self.allocations.contains_key(object))
    }

    pub fn slot_name(&self, slot: Slot) -> &str {
        match slot {
            Slot::Local(_, var) => &self.program[var].name,
            Slot::Scalar(input) => &self[input].name,
            Slot::Result(frame) => &self.program[self[frame].function].name,
        }
    }

    pub fn slot_type(&self, slot: Slot) -> &Type {
        match slot {
            Slot::Local(_, var) => &self.program[var].ty,
            Slot::Scalar(input) => &self[input].ty,
            Slot::Result(frame) => &self.program[self[frame].function].result,
        }
    }

    /// Whether an input is a variable that only the function around the loop can name.
    pub fn is_local(&self, input: InputId) -> bool {
        let path = &self[input].path;
        self.program[path.root].storage != Storage::Static && !path.is_indirect()
    }

    /// The functions from the loop down to `frame`, each with the place of its call.
    pub fn calls(&self, frame: FrameId) -> Vec<(&'p str, Span)> {
        let Some((caller, span)) = self[frame].caller else { return Vec::new() };
        let (function, mut calls) = (self[frame].function, self.calls(caller));
        calls.extend(
            (!self.program.is_internal(function)).then(|| (&*self.program[function].name, span)),
        );
        calls
    }

    /// Where the user has written an access, which an accessor may make.
    pub fn span_of(&self, access: &Access) -> Span {
        let (mut frame, mut span) = (access.frame, access.expr.span);
        while self.program.symbols.accessors.contains(&self[frame].function)
            && let Some(call) = self[frame].caller
        {
            (frame, span) = call;
        }
        span
    }

    /// Whether the two pointers that a form of `memmove` compares lead into different objects. These
    /// do not overlap in a launch, so the comparison counts as false.
    pub fn are_apart(&self, frame: FrameId, pointers: [&Expr; 2]) -> bool {
        let mut forms = self.program.symbols.device_forms.values();
        let [first, second] = pointers.map(|it| self.site(frame, it).map(|site| &site.points_to));
        forms.any(|form| form.function == self[frame].function)
            && pointers[0].ty.pointee().is_some()
            && first.zip(second).is_some_and(|(first, second)| first.is_disjoint(second))
    }

    /// Adds to a refusal that arose in `frame` the chain of calls that leads there.
    pub fn with_calls(&self, frame: FrameId, mut refusal: Refusal) -> Refusal {
        let calls = self.calls(frame);
        if !calls.is_empty() {
            let chain =
                calls.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", which calls ");
            refusal.after_calls = Some(refusal.reason.len() as u32);
            refusal.reason = format!("the loop calls {chain}, where {}", refusal.reason);
        }
        calls.into_iter().fold(refusal, |refusal, (name, span)| {
            refusal.note(span, format!("{name} is called here"))
        })
    }
}

macro_rules! index_by {
    ($($id:ty => $table:ident: $item:ty),*) => {$(
        impl Index<$id> for Trace<'_> {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$table[id.0]
            }
        }
    )*};
}

index_by!(InputId => inputs: Input, ObjectId => objects: Object, FrameId => frames: Frame);
