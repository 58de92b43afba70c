//! A loop that works on copies of all that it changes, so that a slice of it can run ahead of the user's.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::iter::successors;

use itertools::Itertools;
use kernlift_analysis::syntax::{declared, is_pure, same_expr};
use kernlift_analysis::{
    Access, FrameId, ObjectId, ObjectKind, Path, Role, Slot, Trace, explore, is_covered,
};
use kernlift_ir::{
    Assertion, Expr, ExprId, ExprKind, FuncId, Origin, StandIn, Stmt, StmtKind, Storage, VarId,
    edit_exprs, edit_stmt,
};
use kernlift_transform::{inline, slice};

use super::draft::{Draft, body_of, contents, duplicate, named, with_parts};
use crate::build::{assignment, copy, declaration};

pub(super) struct Shadow {
    /// The loop, with the helpers that change anything inlined.
    pub stmt: Stmt,
    /// The variable for each scalar from outside that the loop writes.
    pub copies: BTreeMap<Path, VarId>,
    /// The copies that each iteration sets before it reads them.
    private: BTreeSet<VarId>,
    /// Those that move in equal steps, each with what it starts as.
    inductions: BTreeMap<VarId, Expr>,
    /// Those that carry a value.
    pub carried: BTreeSet<VarId>,
    /// The variables that change in a way which a slice does not see.
    opaque: BTreeSet<VarId>,
    /// The places and calls that may read what the iteration has stored.
    stale: HashSet<ExprId>,
    /// The calls through pointers, and of `memcmp`, that change nothing on a device.
    quiet: HashSet<ExprId>,
}

/// The frames on the way from a frame to the loop's own, without that.
fn callers(trace: &Trace, frame: FrameId) -> Vec<FrameId> {
    let all = successors(Some(frame), |&inner| Some(trace[inner].caller?.0));
    all.filter(|&frame| frame != FrameId::ROOT).collect()
}

/// Each store in a frame to a variable of the loop's own.
fn stores_to_locals<'p>(trace: &Trace<'p>, frame: FrameId) -> Vec<(&'p Expr, VarId)> {
    let mut found = Vec::new();
    trace.code(frame).walk_exprs(&mut |node| {
        let Some(place) = node.target() else { return };
        for slot in trace.site(frame, place).into_iter().flat_map(|site| &site.slots) {
            if let Slot::Local(FrameId::ROOT, var) = slot {
                found.push((place, *var));
            }
        }
    });
    found
}

/// The helpers that use anything which the loop changes.
fn entangled(trace: &Trace) -> BTreeSet<FuncId> {
    let shared = trace.accesses.iter().filter(|access| trace.is_written(access.location.object));
    let own = trace.frame_ids().filter(|&frame| !stores_to_locals(trace, frame).is_empty());
    let frames = shared.map(|access| access.frame).chain(own);
    frames.flat_map(|frame| callers(trace, frame)).map(|frame| trace[frame].function).collect()
}

fn quiet_calls(trace: &Trace) -> HashSet<ExprId> {
    let stores = trace.accesses.iter().filter(|access| access.writes).map(|access| access.frame);
    let own = trace.frame_ids().filter(|&frame| !stores_to_locals(trace, frame).is_empty());
    let busy = BTreeSet::from_iter(stores.chain(own).flat_map(|frame| callers(trace, frame)));
    let is_quiet = |frame: FrameId| {
        let (program, function) = (trace.program, trace[frame].function);
        !busy.contains(&frame)
            && (program.stand_in(function) == Some(&StandIn::Dispatcher)
                || program.symbols.device_forms.values().any(|form| form.function == function))
    };
    let mut found = HashSet::new();
    trace.selected.walk_exprs(&mut |node| {
        let callee = trace.site(FrameId::ROOT, node).and_then(|site| site.callee);
        found.extend(callee.is_some_and(is_quiet).then_some(node.id));
    });
    found
}

/// Whether an iteration may have stored to an array by the time of a read.
fn may_follow_store(trace: &Trace, read: usize, access: &Access) -> bool {
    let outer = trace.outermost().id;
    trace.accesses_of(access.location.object).any(|(at, store)| {
        let shares_loop = trace
            .loops_around(store)
            .any(|around| around.id != outer && trace.atoms.is_within(access.innermost, around.id));
        store.writes && (at < read || shares_loop)
    })
}

/// Finds the variables that take the place of what the loop writes.
struct Replacer<'a, 'p> {
    draft: &'a mut Draft<'p>,
    trace: &'a Trace<'p>,
    shadow: Shadow,
    places: HashMap<ExprId, VarId>,
    /// The elements that are read before they are written, each with its variable.
    loads: Vec<(VarId, &'p Expr)>,
}

impl<'p> Replacer<'_, 'p> {
    /// Whether the loop's own code makes an access, which goes nowhere else.
    fn is_direct(&self, access: &Access) -> bool {
        let site = self.trace.site(access.frame, access.expr);
        let objects = site.iter().flat_map(|site| &site.accesses);
        access.frame == FrameId::ROOT
            && is_pure(self.trace.program, access.expr)
            && site.is_some_and(|site| site.slots.len() <= 1)
            && site.is_some_and(|site| site.slots.iter().all(|it| matches!(it, Slot::Scalar(_))))
            && objects.map(|&at| self.trace.accesses[at].location.object).all_equal()
    }

    /// Keeps any slice from making an access.
    fn forbid(&mut self, access: &Access) {
        let trace = self.trace;
        let Some(outermost) = callers(trace, access.frame).pop() else {
            return self.shadow.stale.extend([access.expr.id]);
        };
        trace.selected.walk_exprs(&mut |node| {
            if trace.site(FrameId::ROOT, node).is_some_and(|site| site.callee == Some(outermost)) {
                self.shadow.stale.insert(node.id);
            }
        });
    }

    fn new_copy(&mut self, name: &str, like: &Expr) -> VarId {
        let words = name.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let name = words.filter(|word| !word.is_empty()).join("_");
        self.draft.add(&format!("{name}_ahead"), like.ty.unqualified())
    }

    fn replace_scalar(&mut self, object: ObjectId, path: &Path, role: Option<&Role>) {
        let (trace, place) = (self.trace, self.draft.place(path));
        let var = self.new_copy(&trace[object].name, &place);
        for (_, access) in trace.accesses_of(object) {
            if self.is_direct(access) {
                self.places.insert(access.expr.id, var);
            } else {
                self.forbid(access);
                self.shadow.opaque.insert(var);
            }
        }
        match role {
            Some(Role::Private { .. }) => _ = self.shadow.private.insert(var),
            Some(Role::Induction | Role::Preset) => _ = self.shadow.inductions.insert(var, place),
            _ => _ = self.shadow.carried.insert(var),
        }
        self.shadow.copies.insert(path.clone(), var);
    }

    /// Gives the one element that an iteration uses of an array a variable.
    fn replace_element(&mut self, object: ObjectId, is_covered: bool) -> Option<()> {
        let (trace, outer) = (self.trace, self.trace.outermost());
        let all = trace.accesses_of(object).map(|(_, access)| access).collect_vec();
        let first = all[0];
        let is_steady = |poly: &&kernlift_analysis::Poly| {
            trace.loops.iter().all(|it| it.id == outer.id || trace.atoms.is_fixed_in(poly, it.id))
        };
        let is_one = all.iter().all(|access| {
            self.is_direct(access)
                && access.location == first.location
                && access.expr.ty.is_arithmetic()
        });
        (is_one && first.location.subscripts().iter().all(is_steady)).then_some(())?;
        if !is_covered {
            let runs = kernlift_analysis::Cond::below(outer.iteration, outer.count.as_ref()?);
            let is_sure = trace.atoms.implies(&trace.given.clone().and(runs), &first.path);
            let is_alike = all.iter().all(|access| same_expr(access.expr, first.expr));
            (is_sure && is_alike && first.innermost == Some(outer.id)).then_some(())?;
        }
        let var = self.new_copy(&trace[object].name, first.expr);
        self.places.extend(all.iter().map(|access| (access.expr.id, var)));
        self.loads.extend((!is_covered).then_some((var, first.expr)));
        self.shadow.private.insert(var);
        Some(())
    }

    /// Gives each iteration its own of an array or a struct that it fills before it reads it.
    fn replace_whole(&mut self, object: ObjectId) -> Option<()> {
        let trace = self.trace;
        let ObjectKind::Declared(input) = trace[object].kind else { return None };
        let root = Some(trace[input].path.root).filter(|_| trace[input].path.steps.is_empty())?;
        let is_named = |access: &Access| {
            access.frame == FrameId::ROOT && access.expr.root_variable() == Some(root)
        };
        trace.accesses_of(object).all(|(_, access)| is_named(access)).then_some(())?;
        trace.program.layout(&trace[input].ty)?;
        let var = self.new_copy(&trace[object].name, &self.draft.var(root));
        trace.selected.walk_exprs(&mut |node| {
            self.places.extend((node.var() == Some(root)).then_some((node.id, var)));
        });
        self.shadow.private.insert(var);
        Some(())
    }

    fn replace_array(&mut self, object: ObjectId) {
        let trace = self.trace;
        let reads = || trace.accesses_of(object).filter(|(_, access)| !access.writes);
        let late =
            reads().filter(|(at, access)| may_follow_store(trace, *at, access)).collect_vec();
        if late.is_empty() {
            return;
        }
        let is_covered = reads().all(|(at, _)| is_covered(trace, at, trace.outermost()));
        let replaced = self.replace_element(object, is_covered);
        if replaced.or_else(|| is_covered.then(|| self.replace_whole(object))?).is_none() {
            late.into_iter().for_each(|(_, access)| self.forbid(access));
        }
    }

    fn finish(mut self) -> Shadow {
        // The loop starts from the values that there are before it.
        let start = self.shadow.stmt.as_loop().and_then(|code| code.init.as_ref());
        for expr in start.iter().flat_map(|start| start.expressions()) {
            let value = if let ExprKind::Assign(_, value) = &expr.kind { value } else { expr };
            value.walk(&mut |node| _ = self.places.remove(&node.id));
        }
        let (mut parts, draft) = (Vec::new(), &*self.draft);
        for part in contents(body_of(&self.shadow.stmt).clone()) {
            let mut first = Vec::new();
            part.walk_exprs(&mut |node| {
                first.extend(self.loads.iter().filter(|(_, place)| place.id == node.id));
            });
            for &(var, place) in first {
                let changed = kernlift_analysis::syntax::changed_in(&part);
                if place.any(&|node| node.var().is_some_and(|var| changed.contains(&var))) {
                    self.shadow.opaque.insert(var);
                }
                let mut place = place.clone();
                place.id = ExprId::NEW;
                parts.push(assignment(draft.var(var), place));
            }
            parts.push(part);
        }
        let mut stmt = with_parts(&self.shadow.stmt, |code| code.body = draft.block(parts));
        edit_exprs(&mut stmt, &mut |node| {
            node.origins.retain(|origin| matches!(origin, Origin::Constant(_)));
            if let Some(&var) = self.places.get(&node.id) {
                node.kind = ExprKind::Var(var);
            }
        });
        edit_stmt(&mut stmt, &mut |inner| inner.comments = Default::default());
        Shadow { stmt, ..self.shadow }
    }
}

impl Shadow {
    /// `kept` is a variable that needs no copy.
    pub fn of(draft: &mut Draft, stmt: &Stmt, kept: Option<VarId>) -> Option<Shadow> {
        let (view, seen) = draft.view(stmt.clone());
        let (mut found, mut stmt) = (explore(view, seen)?, seen.clone());
        if let Some(flat) = inline(&mut draft.program, &stmt, &entangled(&found.0)) {
            let (view, seen) = draft.view(flat);
            (found, stmt) = (explore(view, seen)?, seen.clone());
        }
        let (trace, roles) = &found;
        let (copies, private, inductions, carried, mut opaque, stale) =
            <(_, _, _, _, BTreeSet<VarId>, _)>::default();
        for frame in trace.frame_ids() {
            let stores = stores_to_locals(trace, frame).into_iter();
            let hidden = stores.filter(|(place, var)| place.root_variable() != Some(*var));
            opaque.extend(hidden.map(|(_, var)| var));
        }
        let quiet = quiet_calls(trace);
        let shadow = Shadow { stmt, copies, private, inductions, carried, opaque, stale, quiet };
        let (places, loads) = Default::default();
        let mut replacer = Replacer { draft, trace, shadow, places, loads };
        for object in trace.object_ids().filter(|&object| trace.is_written(object)) {
            match trace[object].scalar() {
                Some(input) if Some(trace[input].path.root) == kept => {}
                Some(input) => {
                    replacer.replace_scalar(object, &trace[input].path, roles[&input].as_ref())
                }
                None => replacer.replace_array(object),
            }
        }
        Some(replacer.finish())
    }

    /// The body with `var` for each value that no variable shows the origin of. `None` if a helper reads such a one.
    pub fn body_with_unknown_as(&self, var: VarId) -> Option<Stmt> {
        let (mut body, mut is_seen) = (body_of(&self.stmt).clone(), true);
        edit_exprs(&mut body, &mut |node| {
            let is_stale = self.stale.contains(&node.id);
            is_seen &= !(is_stale && matches!(node.kind, ExprKind::Call(..)));
            if is_stale || node.var().is_some_and(|it| self.opaque.contains(&it)) {
                node.kind = ExprKind::Var(var);
            }
        });
        is_seen.then_some(body)
    }

    /// What an iteration does to the `wanted` variables, with its own copies declared. `None` if
    /// that cannot be done apart from the rest.
    pub fn slice(&self, draft: &mut Draft, wanted: &BTreeSet<VarId>) -> Option<Stmt> {
        let (mut wanted, program) = (wanted.clone(), &draft.program);
        let header = with_parts(&self.stmt, |code| code.body = draft.block(Vec::new()));
        // What the iteration leaves in these counts in the next.
        let body = loop {
            let body = slice(program, body_of(&self.stmt), &wanted);
            let names = &named(&body) | &named(&header);
            let lasting = names
                .into_iter()
                .filter(|var| self.carried.contains(var) || self.inductions.contains_key(var));
            let count = wanted.len();
            wanted.extend(lasting);
            if wanted.len() == count {
                break body;
            }
        };
        let whole = with_parts(&self.stmt, |code| code.body = body.clone());
        let own: BTreeSet<VarId> = declared(&whole).into_iter().chain(wanted).collect();
        let is_own = |var: VarId| {
            program[var].storage != Storage::Static
                && (own.contains(&var) || self.private.contains(&var))
        };
        let mut is_apart = named(&whole).is_disjoint(&self.opaque);
        whole.walk_exprs(&mut |node| {
            is_apart &= !self.stale.contains(&node.id)
                && node.target().is_none_or(|place| place.root_variable().is_some_and(is_own));
            if let ExprKind::Call(callee, _) = node.kind {
                let bare = Expr { kind: ExprKind::Call(callee, Vec::new()), ..node.clone() };
                is_apart &= self.quiet.contains(&node.id) || is_pure(program, &bare);
            }
        });
        let own = &named(&body) & &self.private;
        let declarations = own.into_iter().map(|var| declaration(var, None, draft.span));
        let body = draft.block(declarations.chain(contents(duplicate(&body))).collect());
        is_apart.then(|| draft.numbered(body))
    }

    /// The loop around another `body`, and what the host has to declare for it.
    pub fn around(
        &self,
        draft: &mut Draft,
        body: Stmt,
        assertions: Vec<Assertion>,
    ) -> (Vec<Stmt>, Stmt) {
        let header = with_parts(&self.stmt, |code| code.body = draft.block(Vec::new()));
        let mut nest = with_parts(&duplicate(&header), |code| {
            (code.body, code.assertions) = (body, assertions)
        });
        let StmtKind::Loop(code) = &mut nest.kind else { unreachable!("it is a loop") };
        let preset = code.init.as_ref().and_then(|init| match &init.kind {
            StmtKind::Expr(Expr { kind: ExprKind::Assign(target, start), .. }) => {
                Some((target.var()?, (**start).clone()))
            }
            _ => None,
        });
        if let Some((var, start)) = &preset {
            code.init = Some(draft.declare(*var, start.clone()));
            // As it is declared here, the counter can have the user's name.
            for (path, _) in
                self.copies.iter().filter(|(path, copy)| *copy == var && path.steps.is_empty())
            {
                draft.program.vars[var.0 as usize].name = draft.program[path.root].name.clone();
            }
        }
        let is_needed = |var: VarId| {
            named(&nest).contains(&var) && preset.as_ref().is_none_or(|(set, _)| *set != var)
        };
        let starts = self.inductions.iter().filter(|(var, _)| is_needed(**var));
        (starts.map(|(&var, start)| draft.declare(var, copy(start))).collect(), nest)
    }
}
