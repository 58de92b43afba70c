//! The directives that the code proves wrong. What is merely possible is not reported.

use std::collections::BTreeSet;

use itertools::Itertools;
use kernlift_ir::{
    BinaryOp, Code, Construct, Dialect, Directive, Expr, ExprKind, Note, Ownership, Program,
    Promise, Refusal, Schedule, Stmt, StmtKind, TeamSize, VarId,
};

use crate::coverage::is_covered;
use crate::dependence::{Encounter, Verdict, carried, is_bound_to_meet};
use crate::liveness::Surroundings;
use crate::model::{Access, ObjectId, ObjectKind, Purpose, Trace};
use crate::sharing::{Evidence, evidence, is_covered_throughout};
use crate::symbolic::{AtomKind, Cond, Poly};
use crate::syntax::has;
use crate::update::Fold;
use crate::{explain, roles, trace};

pub struct FalsePromise {
    /// At the directive.
    pub refusal: Refusal,
    /// It is only short of a `private` or a `reduction`.
    pub lacks_clause: bool,
}

impl From<Refusal> for FalsePromise {
    fn from(refusal: Refusal) -> FalsePromise {
        FalsePromise { refusal, lacks_clause: false }
    }
}

/// One for each false directive of the entry function.
pub fn false_promises(program: &Program) -> Vec<FalsePromise> {
    let mut found = Vec::new();
    for definition in program[program.entry].definition.iter() {
        definition.body.walk(&mut |stmt| found.extend(judge(program, stmt)));
    }
    found.into_iter().unique_by(|found| found.refusal.span).collect()
}

fn judge(program: &Program, stmt: &Stmt) -> Option<FalsePromise> {
    let code = stmt.as_loop()?;
    let around = program.directives_around(stmt.span).collect_vec();
    let has_sections = around.iter().any(|directive| !directive.sections.is_empty());
    let is_asked = around.iter().any(|directive| directive.asks_for_kernel());
    (is_asked && (has_sections || !code.assertions.is_empty())).then_some(())?;
    let mut trace =
        trace::trace(program, stmt, &Surroundings::of(program, stmt).with_sections()).ok()?;
    let objects = trace.object_ids().collect_vec();
    let may_be_alone = around.iter().any(|outer| {
        let mut tests = outer.conditions.iter().map(|(_, test)| test);
        outer.team_size != TeamSize::Several
            || tests.any(|test| test.any(&|node| node.var().is_some()))
    });
    let broken =
        trace.directive(trace.loops.len() - 1).filter(|_| !may_be_alone).and_then(|directive| {
            let cause = objects.iter().find_map(|&object| match trace[object].scalar() {
                Some(_) => {
                    // A read counts as coming before every write unless the prover shows otherwise.
                    let shortfalls = trace.atoms.shortfalls();
                    scalar(&mut trace, directive, object)
                        .filter(|_| trace.atoms.shortfalls() == shortfalls)
                }
                None => array(&mut trace, directive, object),
            });
            let cause = cause.or_else(|| Some(unset(&trace, directive)?.into()))?;
            Some(FalsePromise { refusal: blamed(directive, cause.refusal), ..cause })
        });
    broken.or_else(|| {
        objects.iter().find_map(|&object| Some(short_section(&mut trace, object)?.into()))
    })
}

fn blamed(directive: &Directive, cause: Refusal) -> Refusal {
    let reason = format!("{} is wrong: {}", directive.quoted(), cause.reason);
    let place = Note { span: cause.span, text: "it is used here".to_owned() };
    let is_noted = cause.notes.iter().any(|note| note.span == cause.span);
    let notes = (!is_noted).then_some(place).into_iter().chain(cause.notes).collect();
    Refusal { span: directive.span, reason, notes, pragma: None, ..cause }
}

fn missing_private(trace: &Trace, access: &Access) -> FalsePromise {
    let name = &trace[access.location.object].name;
    let reason = format!("all threads share {name}, and each iteration sets it");
    let refusal = Refusal::new(Code::WrongDirective, access.expr.span, reason)
        .help(format!("add `private({name})`, or declare {name} in the loop"));
    FalsePromise { refusal, lacks_clause: true }
}

/// How a `reduction` clause spells a fold.
fn operator(fold: Fold) -> Option<&'static str> {
    match fold {
        Fold::Operator(op) => Some(op.symbol()),
        Fold::Extreme(extreme) => operator(Fold::Library { is_max: extreme.is_max() }),
        Fold::Library { is_max } | Fold::Strict { is_max } => {
            Some(if is_max { "max" } else { "min" })
        }
        Fold::Position { .. } => None,
    }
}

/// The fold that all these accesses are part of.
fn only_fold(trace: &Trace, accesses: &[(usize, &Access)]) -> Option<Fold> {
    let folds = accesses.iter().map(|(_, access)| match access.purpose {
        Purpose::Accumulator(at) => Some(trace.updates[at].fold),
        _ => None,
    });
    folds.into_iter().all_equal_value().ok()?
}

/// Whether a write stores a constant, as to a flag, so that it does not matter who is last.
fn sets_flag(trace: &Trace, write: &Access) -> bool {
    let mut found = false;
    trace.code(write.frame).walk_exprs(&mut |node| {
        found |= matches!(&node.kind, ExprKind::Assign(target, value)
            if target.id == write.expr.id && value.constant().is_some());
    });
    found
}

fn scalar(trace: &mut Trace, directive: &Directive, object: ObjectId) -> Option<FalsePromise> {
    let (outer, var) = (trace.loops.len() - 1, trace.root(object));
    let racing = trace.pairs(outer, object).into_iter().filter(|&(a, b)| {
        let (write, read) = (&trace.accesses[a], &trace.accesses[b]);
        write.writes && !read.writes && !trace.is_exclusive(write) && !sets_flag(trace, write)
    });
    let (write, read) = racing
        .collect_vec()
        .into_iter()
        .find(|&(a, b)| carried(trace, outer, a, b) == Verdict::Possible)?;

    let (trace, program) = (&*trace, trace.program);
    let inside = trace
        .accesses_of(object)
        .filter(|(at, _)| trace.outermost().accesses.contains(at))
        .collect_vec();
    let (name, at) = (&trace[object].name, trace.accesses[write].expr.span);
    let is_variable = trace[object].input().is_some_and(|input| trace[input].path.steps.is_empty());
    let fold = only_fold(trace, &inside);
    let uncovered = inside
        .iter()
        .find(|(at, access)| !access.writes && !is_covered(trace, *at, trace.outermost()));
    let is_first_access =
        |at: usize| inside.iter().all(|(other, access)| !access.writes || *other > at);
    match directive.ownerships(var).collect_vec()[..] {
        [Ownership::Reduction(written)] if is_variable => {
            let written = if written == "-" { BinaryOp::Add.symbol() } else { written };
            let is_arithmetic = |op: &str| matches!(op, "+" | "*" | "min" | "max");
            let actual = fold
                .and_then(operator)
                .filter(|actual| *actual != written && is_arithmetic(actual))?;
            let reason =
                format!("{name} is a {}, and not a reduction by `{written}`", fold?.noun());
            return Some(
                Refusal::new(Code::WrongDirective, at, reason)
                    .help(format!("write `reduction({actual} : {name})`"))
                    .into(),
            );
        }
        [Ownership::Private] if is_variable => {
            let (_, read) = uncovered.filter(|(at, access)| {
                is_first_access(*at)
                    && access.innermost == Some(trace.outermost().id)
                    && !may_follow_schedule(trace, directive, access)
            })?;
            let reason =
                format!("{name} is private, so that it has no value where the loop reads it");
            let clause = fold
                .and_then(operator)
                .map_or(format!("set {name} at the start of each iteration"), |actual| {
                    format!("write `reduction({actual} : {name})` instead")
                });
            return Some(
                Refusal::new(Code::WrongDirective, read.expr.span, reason).help(clause).into(),
            );
        }
        _ => {}
    }
    let is_inner = program.directives_within(directive.target).any(|inner| {
        inner
            .ownerships(var)
            .any(|how| !matches!(how, Ownership::Reduction(_) | Ownership::Unmapped))
    });
    let is_judged = directive.promise == Promise::Independent && directive.dialect != Dialect::Llc;
    if is_inner || !is_judged || !trace.is_shared(directive, object) {
        return None;
    }
    let is_found = program
        .directives_around(directive.target)
        .any(|inner| inner.is(Construct::Search) && inner.dialect == Dialect::OpenAcc);
    match (uncovered, fold.and_then(operator)) {
        // OpenACC's compilers make such a scalar private, and in `kernels` they find reductions.
        (None, _) => (directive.dialect == Dialect::OpenMp)
            .then(|| missing_private(trace, &trace.accesses[write])),
        (_, Some(_)) if is_found => None,
        (_, Some(actual)) => {
            let reason =
                format!("all threads update {name} at once, as it has no `reduction` clause");
            let refusal = Refusal::new(Code::WrongDirective, at, reason)
                .help(format!("add `reduction({actual} : {name})`"));
            Some(FalsePromise { refusal, lacks_clause: true })
        }
        (Some(&(at, _)), None) => (directive.dialect == Dialect::OpenMp || is_first_access(at))
            .then(|| roles::carried_value(trace, &inside, write, read).into()),
    }
}

/// Whether two accesses that can meet do so whatever the program's other variables are, once the
/// loops are long enough.
fn is_inevitable(trace: &mut Trace, earlier: usize, later: usize) -> bool {
    let (a, b, outer) =
        (&trace.accesses[earlier], &trace.accesses[later], &trace.loops[trace.loops.len() - 1]);
    let gaps = Encounter::new(&mut trace.atoms, outer.id, outer.iteration, a, b).gaps;
    let inputs = |atoms: Vec<_>| -> BTreeSet<_> {
        trace
            .atoms
            .closure(atoms, |_| true)
            .into_iter()
            .filter(|&atom| {
                trace.atoms[atom].on_host && trace.atoms[atom].kind.operands().is_empty()
            })
            .collect()
    };
    let sizes =
        inputs(trace.loops.iter().flat_map(|traced| &traced.count).flat_map(Poly::atoms).collect());
    let used = gaps.iter().flat_map(Poly::atoms).chain(a.path.atoms()).chain(b.path.atoms());
    evidence(trace, a, b) == Evidence::Certain && inputs(used.collect()).is_subset(&sizes)
}

/// Whether an access may meet only those of the iterations that the schedule gives to the same thread.
fn may_follow_schedule(trace: &Trace, directive: &Directive, access: &Access) -> bool {
    let used = access.location.subscripts().into_iter().flat_map(Poly::atoms);
    let used = trace.atoms.closure(used, |atom| !atom.on_host);
    let picks = |expr: &&Expr| expr.any(&|node| matches!(node.kind, ExprKind::Choice(..)));
    let has_branches = trace.frame_ids().any(|frame| {
        has(trace.code(frame), |stmt| {
            matches!(stmt.kind, StmtKind::If { .. } | StmtKind::Switch { .. })
                || stmt.expressions().iter().any(picks)
        })
    });
    match directive.schedule {
        Schedule::Free => false,
        _ if has_branches => true,
        Schedule::Blocks => {
            used.iter().any(|&atom| matches!(trace.atoms[atom].kind, AtomKind::Floor(..)))
        }
        Schedule::Chunks => used.contains(&trace.outermost().iteration),
    }
}

/// Whether a variable counts the iterations of a loop around the selected one.
fn is_outer_counter(trace: &Trace, var: VarId) -> bool {
    let steps = |step: &Expr| step.any(&|node| node.target().and_then(Expr::var) == Some(var));
    let mut found = false;
    for definition in trace.program[trace.program.entry].definition.iter() {
        definition.body.walk(&mut |stmt| {
            found |= stmt.span.contains(trace.selected.span)
                && stmt.as_loop().is_some_and(|code| code.step.as_ref().is_some_and(steps));
        });
    }
    found
}

/// Whether each thread may choose an element of its own, as by `part[id]`.
fn is_thread_slot(trace: &Trace, directive: &Directive, access: &Access) -> bool {
    let subscripts = access.location.subscripts().into_iter().flat_map(Poly::atoms);
    trace.atoms.closure(subscripts, |_| true).into_iter().any(|atom| {
        matches!(trace.atoms[atom].kind, AtomKind::Input(input)
            if !trace.is_shared_variable(directive, trace[input].path.root)
                && !is_outer_counter(trace, trace[input].path.root))
    })
}

fn array(trace: &mut Trace, directive: &Directive, object: ObjectId) -> Option<FalsePromise> {
    let outer = trace.loops.len() - 1;
    let is_inner = trace.program.directives_within(directive.target).any(|directive| {
        directive.ownerships(trace.root(object)).any(|how| *how == Ownership::Private)
    });
    (!is_inner && trace.is_shared(directive, object)).then_some(())?;
    let (earlier, later) = trace.pairs(outer, object).into_iter().find(|&(a, b)| {
        // In lockstep, what stands first in the text still happens first.
        (directive.promise == Promise::Independent || a > b)
            && ![a, b].iter().any(|&at| trace.is_exclusive(&trace.accesses[at]))
            && !is_thread_slot(trace, directive, &trace.accesses[a])
            && ![a, b].iter().any(|&at| may_follow_schedule(trace, directive, &trace.accesses[at]))
            && is_inevitable(trace, a, b)
            && is_bound_to_meet(trace, outer, a, b)
            && carried(trace, outer, a, b) == Verdict::Possible
    })?;
    let is_work_area = matches!(trace[object].kind, ObjectKind::Declared(_))
        && trace.accesses_of(object).any(|(_, access)| !access.writes)
        && is_covered_throughout(trace, object);
    if is_work_area {
        return Some(missing_private(trace, &trace.accesses[earlier]));
    }
    let is_update = |at: usize| trace.accesses[at].purpose != Purpose::Plain;
    let help = match is_update(earlier) && is_update(later) {
        true => "mark the update as `atomic`, or move the directive to another loop",
        false => "move the directive to a loop whose iterations do not need each other",
    };
    Some(explain::conflict(trace, earlier, later).help(help).into())
}

/// A scalar that is private, and that the loop reads and never sets.
fn unset(trace: &Trace, directive: &Directive) -> Option<Refusal> {
    let input = trace.input_ids().find(|&input| {
        let found = &trace[input];
        found.path.steps.is_empty()
            && found.ty.array().is_none()
            && found.ty.record().is_none()
            && trace.selected.span.contains(found.first_use)
            && trace.selected.span == directive.target
            && trace.object_of(&ObjectKind::Scalar(input)).is_none()
            && directive.ownerships(found.path.root).eq([&Ownership::Private])
    })?;
    let name = &trace[input].name;
    let reason = format!("{name} is private, so that it has no value where the loop reads it");
    Some(
        Refusal::new(Code::WrongDirective, trace[input].first_use, reason)
            .help(format!("write `firstprivate({name})` instead")),
    )
}

fn short_section(trace: &mut Trace, object: ObjectId) -> Option<Refusal> {
    let extent = trace.extents.get(&object)?.clone();
    let pieces = trace.range(object).pieces;
    let side = pieces.iter().find_map(|piece| {
        let given = trace.given.clone().and(piece.when.clone());
        let sides = [
            ("past its end", Cond::at_least(&piece.high, &extent.end)),
            ("before its start", Cond::below(&piece.low, &extent.first)),
        ];
        let beyond = sides.into_iter().find(|(_, beyond)| trace.atoms.implies(&given, beyond));
        beyond.filter(|_| trace.atoms.is_seen_possible(&given))
    })?;
    let (program, section) = (trace.program, extent.section?);
    let reason = format!(
        "the section {} is too short: the loop at {} uses {} {}",
        program.excerpt(section),
        program.place(trace.selected.span),
        trace[object].name,
        side.0
    );
    let help = "a section is `[first : count]`, and has to hold all that the loop uses";
    Some(
        Refusal::new(Code::WrongDirective, section, reason)
            .note(trace.selected.span, "this loop")
            .help(help),
    )
}
