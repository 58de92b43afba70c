//! A checked kernel's accesses. The lanes' least and greatest address are tested, and all lanes share the flag for a miss.

use kernlift_kir::{Expr, Macro, Prefix, Stmt, TypeKind, expr, stmts};

use super::numbers::{Form, Lanes};
use super::places::{Place, Root};
use super::state::Vectoriser;
use super::types::{File, Number};
use super::variables::{Binding, Parts};

/// No range reaches this far, and no address overflows by it.
const FARTHEST: i128 = 1 << 40;

#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    bounds: Expr,
    missed: Expr,
}

/// Whether this is the macro that stands for a place behind a check.
pub fn is_check(file: File, name: &str) -> bool {
    let tests = |node: &Expr| matches!(node, Expr::Call(callee, _) if matches!(&**callee, "kernlift_within" | "KERNLIFT_WITHIN_OR_LEAVE"));
    matches!(file.definition(name), Some(Macro { body: Some(body), .. }) if body.any(&tests))
}

impl Vectoriser<'_> {
    /// A kernel's record of an array's range, which is handed on as it is.
    pub fn bounds(&mut self, expr: &Expr) -> Option<Place> {
        let Binding::Place(place) = self.binding(expr.name()?)? else { return None };
        matches!(&place.ty.kind, TypeKind::Named(name) if name == "kernlift_bounds")
            .then(|| place.clone())
    }

    /// `missed` is the address of the flag.
    pub fn checked_place(&mut self, place: &Expr, bounds: &Expr, missed: &Expr) -> Option<Place> {
        let (bounds, missed) = (self.bounds(bounds)?, self.value(missed)?.pointer()?);
        let Root::Own(Parts::One(id)) = missed.root else { return None };
        self.facts.assigned.insert(id);
        let check = Check { bounds: self.code_of(&bounds)?, missed: self.code_of(&missed)? };
        let place = self.place(place).filter(|_| !self.variables[id].is_varying)?;
        Some(Place { check: Some(check.into()), ..place })
    }

    /// `if (kernlift_has(&place, ...)) place = value;`, if that is the statement.
    pub fn store_if_within(&mut self, stmt: &Stmt) -> Option<Option<()>> {
        let Stmt::If { test: Expr::Call(name, given), yes, .. } = stmt else { return None };
        let (
            "kernlift_has",
            [Expr::Prefix(Prefix::AddressOf, place), bounds, missed],
            [Stmt::Expr(Expr::Assign(None, _, value))],
        ) = (&**name, &given[..], &yes[..])
        else {
            return None;
        };
        Some(self.value(value).and_then(|value| {
            let place = self.checked_place(place, bounds, &missed.clone().address())?;
            self.store(&place, value)
        }))
    }

    /// The first and the last of a vector's subscripts in memory, in either order.
    fn ends(&mut self, index: Lanes) -> [Lanes; 2] {
        let is_in_order = matches!(index.form, Form::Affine { step: Some(_), .. });
        let ty = if index.ty.bits() == 64 { Number::LONG } else { index.ty };
        let all = Lanes::varying(self.converted(index, ty).code, ty);
        let all = self.fixed(all, "index").code;
        let ends = match is_in_order {
            true => [0, self.width - 1].map(|lane| all.clone().item(lane)),
            false => ["KERNLIFT_LEAST", "KERNLIFT_MOST"]
                .map(|end| Expr::call(end, [self.width.into(), all.clone()])),
        };
        ends.map(|end| match ty.bits() {
            64 => Lanes::uniform(expr!("clamp($end, -$far, $far)", end, far = FARTHEST), ty),
            _ => Lanes::uniform(end, ty),
        })
    }

    /// Makes a place's check, if it has one. Gives the place, and the flag that keeps the lanes from going there.
    pub fn make_check(&mut self, place: &Place) -> Option<(Place, Option<Expr>)> {
        let Some(Check { bounds, missed }) = place.check.as_deref() else {
            return Some((place.clone(), None));
        };
        let mut place = self.settled(place.clone());
        let mut ends = vec![place.clone()];
        if !place.is_uniform() {
            let (at, index) = place.sole_index()?;
            let is_masked = !self.masks.is_empty();
            let all = if is_masked { self.filled(index.clone()) } else { index.clone() };
            ends = self.ends(all.clone()).map(|end| place.with_index(at, end)).into();
            if all.form == index.form {
                place = Place { is_filled: is_masked, ..place.with_index(at, all) };
            }
        }
        for end in ends {
            let end = self.code_of(&end)?;
            self.out.extend(stmts!(
                "$missed = !kernlift_has(&$end, $bounds, $missed);",
                missed,
                end,
                bounds
            ));
        }
        self.spend(3.0, 12.0);
        self.has_calls = true;
        Some((place, Some(missed.clone())))
    }

    /// Adds code that must not run after a miss.
    pub fn unless_missed(&mut self, missed: &Option<Expr>, code: Vec<Stmt>) {
        match missed {
            Some(missed) => self.out.push(Stmt::when(missed.clone().negation(), code)),
            None => self.out.extend(code),
        }
    }
}
