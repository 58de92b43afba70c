//! Extremes by a test of any shape, as in `d < best || (d == best && i < at)` or `!(best <= d)`.
//!
//! The test is tried on each way in which the candidate's numbers can compare with the best one's.
//! It is a ranking if it then agrees with comparing them one after the other.

use std::cmp::Ordering;

use itertools::Itertools;
use kernlift_ir::{BinaryOp, Expr, ExprKind, Stmt, UnaryOp};

use crate::syntax::same_expr;
use crate::update::{Extreme, Fold, Update, is_lossless, occurrence, unconverted, unwidened};

const MOST_KEYS: usize = 3;

/// A store of a number that the test compares.
struct Key<'p> {
    store: &'p Expr,
    place: &'p Expr,
    candidate: &'p Expr,
}

/// How each candidate compares with its place. `None` is for a NaN.
type Outcomes<'a> = &'a [Option<Ordering>];

fn holds(op: BinaryOp, outcome: Option<Ordering>) -> bool {
    outcome.map_or(op == BinaryOp::NotEqual, |it| op.apply(it as i128, 0) == Some(1))
}

/// `None` if the test asks anything else. Adds each occurrence of a key's place to its `reads`.
fn passes<'p>(
    test: &'p Expr,
    keys: &[Key],
    given: Outcomes,
    reads: &mut [Vec<&'p Expr>],
) -> Option<bool> {
    let mut part = |part: &'p Expr| passes(part, keys, given, reads);
    match &test.kind {
        ExprKind::Int { value, .. } => Some(*value != 0),
        ExprKind::Convert { operand, .. } => part(operand),
        ExprKind::Unary(UnaryOp::Not, operand) => part(operand).map(|it| !it),
        ExprKind::Binary(BinaryOp::And, left, right) => Some(part(left)? & part(right)?),
        ExprKind::Binary(BinaryOp::Or, left, right) => Some(part(left)? | part(right)?),
        ExprKind::Choice(first, yes, no) => {
            let all = [part(first)?, part(yes)?, part(no)?];
            Some(if all[0] { all[1] } else { all[2] })
        }
        ExprKind::Binary(op, left, right) if op.is_comparison() => {
            let ways = [(*op, left, right), (op.mirrored(), right, left)];
            keys.iter().enumerate().cartesian_product(ways).find_map(
                |((at, key), (op, side, other))| {
                    occurrence(side, unwidened(key.candidate))?;
                    reads[at].push(occurrence(other, key.place)?);
                    Some(holds(op, given[at]))
                },
            )
        }
        _ => None,
    }
}

/// What comparing the keys in this `order` gives. All its operators but the last are strict.
fn outranks(order: &[(usize, BinaryOp)], given: Outcomes) -> bool {
    let (at, op) = order
        .iter()
        .find(|(at, _)| given[*at] != Some(Ordering::Equal))
        .or(order.last())
        .expect("there is a key");
    holds(*op, given[*at])
}

/// Each order of `count` keys, with each choice of operators.
fn orders(count: usize) -> impl Iterator<Item = Vec<(usize, BinaryOp)>> {
    use BinaryOp::{Greater, GreaterEqual, Less, LessEqual};
    let operators = (0..count).map(move |at| {
        [Less, Greater, LessEqual, GreaterEqual].into_iter().take(if at + 1 == count {
            4
        } else {
            2
        })
    });
    let all = (0..count).permutations(count).cartesian_product(operators.multi_cartesian_product());
    all.map(|(keys, operators)| keys.into_iter().zip(operators).collect())
}

/// Recognises the assignments and the tests of an `if`.
pub(crate) fn ranking<'p>(
    guard: &'p Stmt,
    stores: &[&'p Expr],
    tests: &[&'p Expr],
) -> Option<Update<'p>> {
    let reads = |test: &Expr, place: &Expr| test.any(&|node| same_expr(node, place));
    let is_ranking =
        |test: &&Expr| stores.iter().flat_map(|it| it.target()).any(|it| reads(test, it));
    let tests = tests.iter().copied().skip_while(|test| !is_ranking(test)).collect_vec();
    let keys = stores.iter().filter_map(|&store| {
        let ExprKind::Assign(place, value) = &store.kind else { return None };
        let key = Key { store, place, candidate: unconverted(value, &place.ty) };
        tests.iter().any(|test| reads(test, place)).then_some(key)
    });
    let keys = keys.collect_vec();
    let is_exact = keys.iter().all(|key| is_lossless(key.candidate, &key.place.ty));
    (is_exact && (1..=MOST_KEYS).contains(&keys.len())).then_some(())?;
    let outcome = |given: Outcomes, found: &mut [Vec<&'p Expr>]| {
        tests.iter().try_fold(true, |all, test| Some(all & passes(test, &keys, given, found)?))
    };
    let mut found = vec![Vec::new(); keys.len()];
    outcome(&vec![None; keys.len()], &mut found)?;
    let is_taken =
        |given: Outcomes| outcome(given, &mut vec![Vec::new(); keys.len()]) == Some(true);
    let ordered = [Ordering::Less, Ordering::Equal, Ordering::Greater].map(Some);
    let all = keys.iter().map(|_| ordered).multi_cartesian_product().collect_vec();
    let order = orders(keys.len())
        .find(|order| all.iter().all(|it| outranks(order, it) == is_taken(it)))?;
    let (&(first, replaces), later) = order.split_first()?;
    // A NaN that has won a tie would win all later ones in its thread.
    later.iter().all(|(at, _)| keys[*at].place.ty.int().is_some()).then_some(())?;
    let mut unordered = all.iter().map(|given| {
        let mut given = given.clone();
        given[first] = None;
        is_taken(&given) && keys[first].place.ty.float().is_some()
    });
    let takes_nan = unordered.all_equal_value().ok()?;
    let others = stores.iter().filter(|store| store.id != keys[first].store.id);
    let tie_reads = later.iter().flat_map(|(at, _)| found[*at].clone());
    Some(Update {
        fold: Fold::Extreme(Extreme { replaces, takes_nan }),
        store: keys[first].store,
        guard: Some(guard),
        occurrences: [keys[first].place].into_iter().chain(found[first].clone()).collect(),
        companions: others.filter_map(|store| store.target()).chain(tie_reads).collect(),
        single: None,
        keys: None,
        sentinel: None,
        is_captured: false,
        ties: later.iter().map(|&(at, op)| (keys[at].place, op)).collect(),
    })
}
