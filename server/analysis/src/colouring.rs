//! Sweeps over the cells of one colour, as on a red-black grid. Their iterations are apart if the colour's number is
//! not negative, and on a periodic grid if its side is even. The launcher can check both.

use itertools::Itertools;

use crate::dependence::Encounter;
use crate::symbolic::{AtomId, AtomKind, Atoms, Cond, Poly};

/// More colours than this are not looked for.
const MOST_COLOURS: i128 = 4;
/// The most remainders by a size that are taken apart.
const MOST_WRAPS: usize = 3;

/// The quotients that vary in a condition, each with its dividend and its divisor.
fn quotients(atoms: &Atoms, cond: &Cond) -> Vec<(AtomId, Poly, Poly)> {
    let involved = atoms.closure(cond.atoms(), |atom| !atom.on_host).into_iter();
    let varying = involved.filter(|&atom| !atoms[atom].on_host);
    let all = varying.filter_map(|atom| match &atoms[atom].kind {
        AtomKind::Floor(dividend, divisor) => Some((atom, dividend.clone(), divisor.clone())),
        _ => None,
    });
    all.collect()
}

/// `cond` with the first value of each choice that `given` settles so.
fn without_settled_choices(atoms: &Atoms, given: &Cond, cond: Cond) -> Cond {
    cond.atoms().into_iter().rev().fold(cond, |cond, atom| match atoms[atom].kind.choice() {
        Some((test, yes, _)) if atoms.implies(given, &test) => cond.with(atom, yes),
        _ => cond,
    })
}

/// The two cases of each subscript that wraps round at most once, which the prover finds too hard together.
fn unwrapped(atoms: &Atoms, context: &Cond, meets: Cond) -> Vec<Cond> {
    let wraps = quotients(atoms, &meets).into_iter().filter(|(_, dividend, divisor)| {
        divisor.constant().is_none()
            && atoms.implies(context, &Cond::between(0, dividend, divisor * 2 - 1))
    });
    wraps.take(MOST_WRAPS).fold(vec![meets], |cases, (quotient, dividend, divisor)| {
        let split = cases.iter().cartesian_product(0..2).map(|(case, value)| {
            let within = Cond::between(&divisor * value, &dividend, &divisor * (value + 1) - 1);
            case.with(quotient, &value.into()).and(within)
        });
        split.collect()
    })
}

/// The number of colours, and the sums whose remainders by it give the colours that a condition speaks of.
fn colours(atoms: &Atoms, cond: &Cond) -> Option<(i128, Vec<Poly>)> {
    let is_remainder = |quotient: AtomId, dividend: &Poly, divisor: i128| {
        let uses = |atom: AtomId| {
            atom == quotient
                || atoms[atom].kind.choice().is_some_and(|it| it.1.atom() == Some(quotient))
        };
        cond.polys().into_iter().any(|poly| {
            let mut factors = poly.atoms().into_iter().filter(|&atom| uses(atom));
            dividend.atoms().iter().all(|&atom| poly.mentions(atom) || !atoms[atom].on_host)
                && factors.any(|atom| {
                    poly.split(atom)
                        .and_then(|it| it.0.constant())
                        .is_some_and(|factor| factor.abs() == divisor)
                })
        })
    };
    let found = quotients(atoms, cond).into_iter().filter_map(|(quotient, dividend, divisor)| {
        let divisor = divisor.constant().filter(|divisor| (2..=MOST_COLOURS).contains(divisor))?;
        let is_sum = dividend.terms().all(|(product, factor)| factor > 0 || product.is_empty());
        (is_sum && is_remainder(quotient, &dividend, divisor)).then_some((divisor, dividend))
    });
    let (counts, sums): (Vec<_>, Vec<_>) = found.unzip();
    Some((counts.into_iter().all_equal_value().ok()?, sums))
}

/// A check of that kind that keeps two accesses apart. `count` is that of the loop.
pub(crate) fn check(
    atoms: &mut Atoms,
    given: &Cond,
    encounter: &Encounter,
    count: Option<&Poly>,
) -> Option<Cond> {
    // Tests on the data only make the question harder.
    let [meets, both] = [&encounter.meets(), &encounter.both]
        .map(|cond| cond.relaxed(|atom| atoms.is_regular(atom)));
    let (colours, sums) = colours(atoms, &meets)?;
    let first = |sum: &Poly| {
        sum.substitute(&mut |atom| {
            matches!(atoms[atom].kind, AtomKind::Iteration(_)).then(Poly::default)
        })
    };
    let signs = sums.iter().map(first).filter(|least| atoms.on_host(least));
    let signs = Cond::all(signs.map(|least| Cond::at_least(least, 0)));

    let divisors = quotients(atoms, &meets).into_iter().map(|(.., divisor)| divisor);
    let sides = divisors
        .chain(count.cloned())
        .filter(|side| side.constant().is_none() && atoms.on_host(side));
    let sides = sides.unique().collect_vec();
    let is_even =
        |side: Poly| Cond::equal(atoms.floor(side.clone(), colours.into()) * colours, side);
    let evens = sides.into_iter().map(is_even).collect_vec();
    [Cond::TRUE].into_iter().chain(evens).map(|even| signs.clone().and(even)).find(|check| {
        let given = given.clone().and(check.clone());
        let context = given.clone().and(without_settled_choices(atoms, &given, both.clone()));
        let meets = without_settled_choices(atoms, &given, meets.clone());
        let cases = unwrapped(atoms, &context, meets);
        atoms.is_seen_possible(&context)
            && cases.into_iter().all(|case| !atoms.is_possible(&case.and(given.clone())))
    })
}
