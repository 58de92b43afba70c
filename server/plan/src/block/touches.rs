//! What the host's part of a block does to memory that may be on the device.
//!
//! A variable that is one number never stays there, and nor does a struct that the host's code
//! declares. For the rest, the types of the kernels' arrays decide.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use kernlift_analysis::{Access, AtomKind, ObjectId, ObjectKind, Path, Poly};
use kernlift_ir::{BinaryOp, Expr, ExprKind, FuncId, Program, Rank, RecordId, Stmt, Storage, Type};

use super::{Block, Callee, LibraryFunction};
use crate::Plan;
use crate::scalars::may_alias;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Touch {
    Read,
    /// It may be read as well.
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sync {
    /// The host gets all results, and the device's copies stay good.
    Fetch,
    /// The host takes all data back.
    Release,
}

/// An expression's operands, each with what happens to it if it is a place.
pub(super) fn operands(expr: &Expr) -> Vec<(&Expr, Option<Touch>)> {
    let touch = |at| match expr.kind {
        ExprKind::AddressOf(_) | ExprKind::Decay(_) | ExprKind::Member(..) => None,
        _ if at == 0 && expr.target().is_some() => Some(Touch::Write),
        _ => Some(Touch::Read),
    };
    expr.operands().into_iter().enumerate().map(|(at, operand)| (operand, touch(at))).collect()
}

fn is_bytes(ty: &Type) -> bool {
    ty.element().int().is_some_and(|int| int.bits == 8 && int.rank != Rank::Bool)
}

fn holds_record(program: &Program, ty: &Type, wanted: RecordId) -> bool {
    ty.element().record().is_some_and(|record| {
        record == wanted
            || program[record].fields.iter().any(|field| holds_record(program, &field.ty, wanted))
    })
}

impl<'p> Plan<'p> {
    /// The arrays of which the launcher itself reads elements.
    pub fn read_by_launcher(&self) -> BTreeSet<ObjectId> {
        &self.read_by_formulas() | &self.read_by_inspection()
    }

    /// Whether a block can keep what the inspection finds.
    pub fn may_recall(&self) -> bool {
        self.checked.is_empty()
    }

    /// Whether a step's inspection asks for each value that it reads.
    pub fn fetches_as_it_inspects(&self) -> bool {
        self.inspects_warily() || self.trace.program.language.throws()
    }

    pub(super) fn read_by_inspection(&self) -> BTreeSet<ObjectId> {
        let reads = self.inspection.iter().flat_map(|found| &found.slice.reads);
        let objects = reads.map(|&at| self.trace.accesses[at].location.object);
        objects.filter(|&object| self.trace[object].scalar().is_none()).collect()
    }

    fn read_by_formulas(&self) -> BTreeSet<ObjectId> {
        let trace = &self.trace;
        let counted = trace.loops.iter().flat_map(|found| {
            found.count.iter().chain(
                found.inductions.iter().flat_map(|induction| [&induction.start, &induction.delta]),
            )
        });
        let accessed = trace
            .accesses
            .iter()
            .flat_map(|access| [access.location.subscripts(), access.path.polys()].concat());
        let extents = trace.extents.values().flat_map(|extent| [&extent.first, &extent.end]);
        let checked = trace.checks.iter().flat_map(|check| check.cond.polys());
        let polys = counted.chain(accessed).chain(extents).chain(checked);
        let loads =
            trace.atoms.closure(polys.flat_map(Poly::atoms), |_| true).into_iter().filter_map(
                |atom| match &trace.atoms[atom].kind {
                    AtomKind::Load(location) if trace.atoms[atom].on_host => Some(location.object),
                    _ => None,
                },
            );
        let read = self.in_header().map(|access| access.location.object);
        let tables = self.buffers.keys().filter_map(|&object| trace[object].table());
        loads.chain(read).chain(tables).filter(|&object| trace[object].scalar().is_none()).collect()
    }

    fn in_header(&self) -> impl Iterator<Item = &Access<'p>> {
        let (trace, mut header) = (&self.trace, BTreeSet::new());
        for expr in trace.selected.expressions() {
            expr.walk(&mut |node| header.extend([node.id]));
        }
        let first_in_body = trace.outermost().accesses.start;
        let all = trace.accesses.iter().enumerate();
        all.filter(move |(at, access)| *at < first_in_body || header.contains(&access.expr.id))
            .map(|(_, access)| access)
    }

    /// The arrays that the loop's header reads, but for the elements that counting its iterations fetches.
    fn read_unasked(&self) -> BTreeSet<ObjectId> {
        let trace = &self.trace;
        let counted = trace.atoms.closure(self.levels[0].threads.atoms(), |_| true);
        let kinds = || counted.iter().map(|&atom| &trace.atoms[atom].kind);
        let is_counted = |access: &&Access| {
            kinds().any(
                |kind| matches!(kind, AtomKind::Load(location) if **location == access.location),
            ) && !kinds().any(|kind| matches!(kind, AtomKind::Select(..)))
        };
        let read = self
            .in_header()
            .filter(|access| !is_counted(access))
            .map(|access| access.location.object);
        read.filter(|&object| trace[object].scalar().is_none()).collect()
    }
}

impl<'p> Block<'p> {
    /// The elements of the arrays that may stay on the device: all, or those that kernels write.
    fn resident_types(&self, touch: Touch) -> impl Iterator<Item = &Type> {
        self.plans().flat_map(move |plan| {
            let stays =
                move |object: &&ObjectId| touch == Touch::Write || plan.trace.is_written(**object);
            plan.buffers.keys().filter(stays).map(|&object| &plan.trace[object].element)
        })
    }

    /// Whether the device may hold a place of this type. `owner` is the struct that it is a member of.
    fn may_be_resident(&self, ty: &Type, owner: Option<RecordId>, touch: Touch) -> bool {
        let program = self.program;
        self.resident_types(touch).any(|element| match owner {
            Some(record) if ty.record().is_none() => {
                is_bytes(element) || holds_record(program, element, record)
            }
            _ => {
                let inside =
                    ty.record().is_some_and(|record| holds_record(program, element, record));
                inside
                    || element.is_void()
                    || is_bytes(ty)
                    || may_alias(program, element, ty)
                    || may_alias(program, ty, element)
                    || element.record().is_some_and(|record| holds_record(program, ty, record))
                    || (ty.pointee().is_some() && element.pointee().is_some())
            }
        })
    }

    /// Whether the host's code has to mark a place. With a pointer on either side its type says
    /// nothing: a store gives allocated memory a new one, and -fno-strict-aliasing lifts the rule.
    pub(super) fn needs_mark(
        &self,
        ty: &Type,
        owner: Option<RecordId>,
        touch: Touch,
        is_indirect: bool,
    ) -> bool {
        let may_be_any = |plan: &Plan| {
            plan.buffers.keys().any(|&object| {
                let is_named = matches!(plan.trace[object].kind, ObjectKind::Declared(input)
                    if !plan.trace[input].path.is_indirect());
                (is_indirect || !is_named)
                    && (touch == Touch::Write || plan.trace.is_written(object))
            })
        };
        let may_be_punned = self.program.language.has_addresses()
            && (touch == Touch::Write || ty.pointee().is_none());
        self.may_be_resident(ty, owner, touch) || (may_be_punned && self.plans().any(may_be_any))
    }

    /// Whether the device may hold an array that this block's code declares.
    pub fn may_hold(&self, ty: &Type) -> bool {
        (ty.array().is_some() || ty.record().is_some())
            && self.needs_mark(ty.element(), None, Touch::Write, false)
    }

    /// Whether the host's code asks for each value of this type that it reads.
    pub fn may_be_result(&self, ty: &Type) -> bool {
        self.may_be_resident(ty.element(), None, Touch::Read)
    }

    /// Those of a plan's arrays that a kernel may have written.
    fn among_results(&self, plan: &Plan, mut objects: BTreeSet<ObjectId>) -> BTreeSet<ObjectId> {
        objects
            .retain(|&object| self.may_be_resident(&plan.trace[object].element, None, Touch::Read));
        objects
    }

    /// Whether all results have to be on the host before a launcher is called.
    pub fn needs_results(&self, plan: &Plan) -> bool {
        !self.among_results(plan, plan.read_unasked()).is_empty()
    }

    /// The arrays that a launcher has to fetch itself, if it comes to an inspection.
    pub fn fetched_to_inspect(&self, plan: &Plan) -> BTreeSet<ObjectId> {
        let inspected = match () {
            _ if self.needs_results(plan) => return BTreeSet::new(),
            _ if plan.fetches_as_it_inspects() => BTreeSet::new(),
            // The runtime tells the other inspections of results that were written as another type.
            _ if !plan.may_recall() => plan.read_by_inspection(),
            _ => self.among_results(plan, plan.read_by_inspection()),
        };
        &inspected | &self.among_results(plan, plan.read_by_formulas())
    }

    /// The scalars on the way to a launcher's inputs that may be on the device, outermost first.
    pub fn touched_inputs(&self, plan: &Plan) -> Vec<(Path, Touch)> {
        let inputs = plan.trace.input_ids().filter(|&input| !plan.trace[input].is_embedded);
        let all = inputs.flat_map(|input| {
            let Path { root, steps } = &plan.trace[input].path;
            (1..=steps.len()).map(move |length| {
                let is_written = length == steps.len() && plan.scalars.contains_key(&input);
                (
                    Path { root: *root, steps: steps[..length].to_vec() },
                    if is_written { Touch::Write } else { Touch::Read },
                )
            })
        });
        let is_touched = |(path, touch): &(Path, Touch)| {
            let (ty, last) = (path.ty(self.program), path.steps.last());
            let owner = if let Some(kernlift_analysis::Step::Field(record, _)) = last {
                Some(*record)
            } else {
                None
            };
            let (root, is_direct) = (&self.program[path.root], !path.is_indirect());
            let is_own = root.storage != Storage::Static && !self.is_from_outside(path.root);
            let is_on_host = is_direct
                && root.ty.record().is_some()
                && (is_own || self.stays_on_host(path.root));
            (ty.is_arithmetic() || ty.pointee().is_some())
                && !is_on_host
                && self.needs_mark(ty, owner, *touch, path.is_indirect())
        };
        all.filter(is_touched)
            .unique_by(|(path, touch)| (path.clone(), *touch == Touch::Write))
            .sorted_by_key(|(path, _)| path.steps.len())
            .collect()
    }

    /// Whether running a statement may launch a kernel.
    pub(super) fn has_launches(&self, stmt: &Stmt) -> bool {
        self.step_at(stmt).is_some()
            || stmt.expressions().into_iter().any(|expr| self.launches(expr))
            || stmt.children().into_iter().any(|child| self.has_launches(child))
    }

    /// Whether evaluating `expr` may launch a kernel.
    pub fn launches(&self, expr: &Expr) -> bool {
        expr.any(&|node| matches!(node.kind, ExprKind::Call(function, _) if self.launching.contains(&function)))
    }

    /// Whether C lets a launch elsewhere in `whole` fall within the evaluation of `part`.
    pub(super) fn launches_beside(&self, whole: &Expr, part: &Expr) -> bool {
        whole.any(&|node| {
            let is_ordered = matches!(
                node.kind,
                ExprKind::Choice(..)
                    | ExprKind::Binary(BinaryOp::And | BinaryOp::Or | BinaryOp::Comma, ..)
            );
            let (own, others): (Vec<_>, Vec<_>) = node
                .operands()
                .into_iter()
                .partition(|operand| operand.any(&|inner| inner.id == part.id));
            !is_ordered && !own.is_empty() && others.into_iter().any(|other| self.launches(other))
        })
    }

    pub(super) fn find_launching(&mut self) {
        let mut callers = BTreeMap::<FuncId, Vec<FuncId>>::new();
        for (caller, code) in self.code() {
            code.walk_exprs(&mut |node| {
                if let ExprKind::Call(callee, _) = node.kind {
                    callers.entry(callee).or_default().push(caller);
                }
            });
        }
        let mut waiting = self.steps.iter().map(|step| step.function).collect_vec();
        while let Some(function) = waiting.pop() {
            if self.launching.insert(function) {
                waiting.extend(callers.remove(&function).into_iter().flatten());
            }
        }
    }

    /// How generated code calls a function of the C library, if this is one.
    pub fn library_function(&self, function: FuncId) -> Option<LibraryFunction> {
        let is_library = self.callees.get(&function) == Some(&Callee::Library);
        LibraryFunction::named(&self.program[function].name).filter(|_| is_library)
    }
}
