//! Recurrences through an array, as in `start[i + 1] = start[i] + length[i]`: a variable hands the element on.

use itertools::Itertools;
use kernlift_analysis::syntax::{changed_in, continues, has, is_pure};
use kernlift_analysis::{Access, Cond, FrameId, ObjectId, Poly, Trace};
use kernlift_ir::{Expr, ExprId, ExprKind, Stmt, StmtKind, VarId, edit_expr, edit_exprs};
use kernlift_transform::Counted;

use crate::block::draft::{Draft, body_of, cast};
use crate::build::{binary, converted, copy, node};

/// The accesses by which each iteration gets an element from the one before.
struct Recurrence<'t, 'p> {
    reads: Vec<&'t Access<'p>>,
    /// Those after which the element has its last value.
    stores: Vec<&'t Access<'p>>,
}

fn recurrence<'t, 'p>(trace: &'t Trace<'p>, object: ObjectId) -> Option<Recurrence<'t, 'p>> {
    let (outer, atoms) = (trace.outermost(), &trace.atoms);
    let all = trace.accesses_of(object).collect_vec();
    let (_, last) = all.iter().rfind(|(_, access)| access.writes)?;
    let written = &last.location;
    let (stride, rest) = written.offset.split(outer.iteration)?;
    let is_regular = atoms.on_host(&rest) && stride.constant().is_some_and(|it| it != 0);
    (is_regular && written.subscripts().len() == 1).then_some(())?;
    let before = written.offset.with(outer.iteration, &(Poly::from(outer.iteration) - 1));
    let is_carried = |access: &Access| {
        access.location.offset == before && access.location.parts == written.parts
    };
    let (reads, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|(_, it)| is_carried(it));
    let (first, final_read) = (reads.first()?.0, reads.last()?.0);
    let stores = others.iter().filter(|(at, it)| it.writes && *at > first).collect_vec();
    let runs = trace.given.clone().and(Cond::below(outer.iteration, outer.count.as_ref()?));
    let excludes = |a: &Access, b: &Access| !atoms.is_possible(&a.path.clone().and(b.path.clone()));
    let is_plain = |access: &Access| {
        let site = trace.site(access.frame, access.expr);
        access.frame == FrameId::ROOT
            && access.innermost == Some(outer.id)
            && access.expr.ty.is_arithmetic()
            && is_pure(trace.program, access.expr)
            && site.is_some_and(|site| {
                site.slots.is_empty()
                    && site
                        .accesses
                        .iter()
                        .all(|&at| trace.accesses[at].location == access.location)
            })
    };
    // The host reads the first element before the loop, which nothing else must have changed by then.
    let is_changed_first = trace.accesses[outer.accesses.start..final_read].iter().any(|access| {
        let other = access.location.object;
        access.writes
            && other != object
            && trace[other].scalar().is_none_or(|it| !trace.is_local(it))
    });
    let is_sound = !is_changed_first
        && trace.rare_paths.is_empty()
        && reads.iter().all(|(_, read)| !read.writes && is_plain(read))
        && others.iter().all(|(_, it)| it.location == *written || !it.location.may_meet(written))
        && stores.iter().all(|(at, store)| {
            is_plain(store) && reads.iter().all(|(read, it)| read < at || excludes(it, store))
        })
        && atoms.implies(&runs, &Cond::any(reads.iter().map(|(_, read)| read.path.clone())))
        && atoms.implies(&runs, &Cond::any(stores.iter().map(|(_, store)| store.path.clone())));
    is_sound.then(|| Recurrence {
        reads: reads.iter().map(|(_, read)| *read).collect(),
        stores: stores
            .iter()
            .filter(|(_, it)| it.location == *written)
            .map(|(_, it)| *it)
            .collect(),
    })
}

/// The value that a store leaves in its place.
fn stored_value(store: &Expr) -> Option<Expr> {
    match &store.kind {
        ExprKind::Assign(_, value) => Some((**value).clone()),
        ExprKind::Update { op, target, value, working } => {
            let old = converted(copy(target), working);
            Some(converted(binary(*op, old, (**value).clone()), &target.ty))
        }
        _ => None,
    }
}

/// Gives each such element of `nest`, which has this trace, a variable. Gives those, each with the
/// element that it starts as.
pub fn hand_on_elements(
    draft: &mut Draft,
    trace: &Trace,
    counted: &Counted,
    nest: &mut Stmt,
) -> Option<Vec<(VarId, String, Expr)>> {
    let (body, mut found) = (body_of(nest).clone(), Vec::new());
    let jumps = continues(&body) || has(&body, |stmt| matches!(stmt.kind, StmtKind::Goto(_)));
    let mut changed = changed_in(nest);
    changed.remove(&counted.counter);
    for object in trace.object_ids().filter(|&object| trace[object].scalar().is_none() && !jumps) {
        let Some(Recurrence { reads, stores }) = recurrence(trace, object) else { continue };
        let mut start = copy(reads[0].expr);
        let is_changed = |node: &Expr| {
            node.ty.array().is_none() && node.var().is_some_and(|var| changed.contains(&var))
        };
        (!start.any(&is_changed)).then_some(())?;
        edit_expr(&mut start, &mut |part| {
            part.origins.clear();
            if let Some(first) =
                counted.start.as_ref().filter(|_| part.var() == Some(counted.counter))
            {
                *part = cast(copy(first), &part.ty);
            }
        });
        let name = &draft.program[trace.root(object)].name.clone();
        let var = draft.add(&format!("{name}_last"), start.ty.unqualified());
        let is_among = |all: &[&Access], id: ExprId| all.iter().any(|access| access.expr.id == id);
        let mut is_whole = true;
        edit_exprs(nest, &mut |part| {
            part.origins.retain(|origin| matches!(origin, kernlift_ir::Origin::Constant(_)));
            if is_among(&reads, part.id) {
                part.kind = ExprKind::Var(var);
            }
            let Some(place) = part.target().filter(|place| is_among(&stores, place.id)) else {
                return;
            };
            let Some(value) = stored_value(part) else { return is_whole = false };
            let kept = ExprKind::Assign(draft.var(var).into(), value.into());
            part.kind = ExprKind::Assign(
                place.clone().into(),
                node(kept, part.ty.clone(), part.span).into(),
            );
        });
        is_whole.then_some(())?;
        found.push((var, trace[object].name.clone(), start));
    }
    draft.program.number(nest);
    Some(found)
}
