//! Reads that are fetched by the formulas of their subscripts, and only within the range that was copied.

use kernlift_analysis::{AtomId, AtomKind, Location, ObjectId, Poly};
use kernlift_ir::{self as ir, BinaryOp};
use kernlift_kir::{Expr, Stmt, Type, Variable, expr, stmts};
use kernlift_plan::Space;
use kernlift_plan::schedule::{Fetch, TiledLoop};

use super::tiles::{Stepping, shared_out};
use crate::code::literals::zero;
use crate::lowerer::Lowerer;
use crate::names::Key;

impl Lowerer<'_> {
    /// Whether the kernel has to know the ends of an array's range for that.
    pub fn is_fetched(&self, object: ObjectId) -> bool {
        let schedule = &self.kernel.schedule;
        let loops = schedule.tiles.iter().flat_map(|tiles| tiles.loops.values());
        let fetches = loops.flat_map(|tiled| tiled.fetched.iter().chain(&tiled.own));
        let halos = schedule.halos.iter().flat_map(|halos| &halos.tiles);
        let mut all = fetches.map(|fetch| &fetch.location).chain(halos.map(|halo| &halo.location));
        all.any(|location| location.object == object)
    }

    /// What `lower` gives while formulas are the kernel's, with these `long long` values for iterations.
    pub fn with_iterations<T>(
        &mut self,
        values: impl IntoIterator<Item = (AtomId, Expr)>,
        lower: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.kernel.iterations = Some(values.into_iter().collect());
        let code = lower(self);
        self.kernel.iterations = None;
        code
    }

    /// An iteration's number, or else a value that the launcher works out and passes.
    pub fn in_kernel(&mut self, atom: AtomId) -> Expr {
        let number = self.kernel.iterations.as_ref().and_then(|all| all.get(&atom)).cloned();
        number.unwrap_or_else(|| {
            let name = self.names.fresh(Key::Made(format!("{atom:?}")), "fixed");
            self.kernel.formulas.push((name.clone(), atom.into()));
            name.into()
        })
    }

    /// The number of a level's iteration in the whole loop, from that in the launch.
    pub fn in_whole_loop(&mut self, level: usize, index: Expr) -> Expr {
        let is_cut = level == self.plan.cut_level() && self.plan.is_divisible();
        self.kernel.needs_part_start |= is_cut;
        if is_cut { Expr::from(self.part_start()).plus(index) } else { index }
    }

    /// Copies a location, whose element is number `offset`, to `target`. The loop reads none outside the range.
    pub fn fetch_to(
        &mut self,
        target: Expr,
        ty: &ir::Type,
        location: &Location,
        offset: Expr,
    ) -> Vec<Stmt> {
        let (object, element) = (location.object, self.names.made("element"));
        let [first, end] = [if self.is_opencl() { "start" } else { "first" }, "end"]
            .map(|part| self.array_part(object, part));
        let array = self.array(object);
        let whole = match self.is_opencl() && self.item_type(object).array().is_some() {
            true => self
                .moved_by_bytes(object, BinaryOp::Add, (&element).into())
                .cast(self.element_pointer(object))
                .target(),
            false => self.flat(object, array).item(&element),
        };
        let value = self.part_of(whole, &location.parts);
        let test = expr!("$element >= $first && $element < $end", element, first, end);
        let copy = match ty.is_arithmetic() {
            true => target.assign(test.choice(value, 0)).into(),
            false => Stmt::when(test, vec![target.assign(value).into()]),
        };
        stmts!("const long long $element = $offset; $copy", element, offset, copy = vec![copy])
    }

    /// Copies one item of a read to `value`, at an iteration of the loop that it depends on.
    fn fetch_item(
        &mut self,
        fetch: &Fetch,
        value: Expr,
        at: (AtomId, Expr),
        item: Expr,
    ) -> Vec<Stmt> {
        let item = fetch.items.map(|(iteration, _)| (iteration, item));
        let target = item.iter().fold(value, |value, (_, item)| value.item(item.clone()));
        self.with_iterations(item.into_iter().chain([at]), |lowerer| {
            let offset = lowerer.formula(&fetch.location.offset);
            lowerer.fetch_to(target, &fetch.uses[0].0.ty, &fetch.location, offset)
        })
    }

    /// Lets the body read from `value`, which has all the items of a read.
    fn read_from(&mut self, fetch: &Fetch, value: &Expr) {
        for &(place, counter) in &fetch.uses {
            let item =
                counter.map(|(slot, start)| offset_by(self.variable_name(slot).into(), -start));
            self.replace_uses(&[place], &item.into_iter().fold(value.clone(), Expr::item));
        }
    }

    /// Fills the tile of each read that all iterations make in a step.
    pub fn fetch_steps(
        &mut self,
        (stepping, tiled): (&Stepping, &TiledLoop),
        length: &Expr,
        shared: &mut Vec<Stmt>,
    ) -> Vec<Stmt> {
        let (at, iteration) = (self.names.made("at"), self.trace.loops[stepping.traced].iteration);
        let mut code = Vec::new();
        for fetch in &tiled.fetched {
            let items = fetch.items.map(|(_, count)| count);
            let lengths = Vec::from_iter([length.clone()].into_iter().chain(items.map(Expr::from)));
            let tile = self.tile(fetch.location.object, fetch.uses[0].0, &lengths, shared);
            let by_items = |number: &String, op| {
                items.into_iter().fold(number.into(), |it: Expr, count| it.binary(op, count))
            };
            let step = by_items(&at, BinaryOp::Divide);
            let number = Expr::from(&stepping.first).plus(step.clone());
            let body = self.fetch_item(
                fetch,
                tile.clone().item(step),
                (iteration, number),
                by_items(&at, BinaryOp::Remainder),
            );
            code.extend(shared_out(
                Variable::new(Type::int(), &at),
                by_items(&stepping.steps, BinaryOp::Multiply),
                body,
            ));
            self.read_from(fetch, &tile.item(&stepping.step));
        }
        code
    }

    /// Declares and loads what stays the same for a thread in all steps.
    pub fn fetch_own(&mut self, tiled: &TiledLoop) -> Vec<Stmt> {
        let (at, iteration) =
            (self.names.made("at"), self.plan.traced(&self.plan.levels[0]).iteration);
        let mut code = Vec::new();
        for fetch in &tiled.own {
            let place = fetch.uses[0].0;
            let name = self.name_for(fetch.location.object, place, "own");
            let (ty, index) = (self.unqualified(&place.ty, Space::Private), self.index_name(0));
            let number = self.in_whole_loop(0, index.into());
            let load = self.fetch_item(fetch, (&name).into(), (iteration, number), (&at).into());
            code.extend(match fetch.items {
                Some((_, count)) => stmts!(
                    "$declared for (int $at = 0; $at < $count; $at++) { $load }",
                    declared = vec![Stmt::from(
                        Variable::new(ty.array(count), &name).with_value(Expr::Zeros)
                    )],
                    at,
                    count,
                    load
                ),
                None => vec![
                    Variable::new(ty, &name).with_value(zero(&place.ty)).into(),
                    Stmt::Block(load),
                ],
            });
            self.read_from(fetch, &name.into());
        }
        code
    }

    /// `number` plus one of the launcher's values, in `int`.
    pub fn offset_by(&mut self, number: Expr, offset: &Poly) -> Expr {
        if let Some(small) = offset.constant().filter(|&value| i32::try_from(value).is_ok()) {
            return offset_by(number, small);
        }
        let (op, size) = signed(offset);
        let is_int = size.atom().is_some_and(|atom| match self.trace.atoms[atom].kind {
            AtomKind::Input(input) => self.trace[input].ty.int() == Some(ir::IntType::INT),
            _ => false,
        });
        let size = self.with_iterations([], |lowerer| lowerer.formula(&size));
        number.binary(op, if is_int { size } else { size.cast(Type::int()) })
    }
}

/// How to add a polynomial: as it is, or by taking its negation away.
pub fn signed(poly: &Poly) -> (BinaryOp, Poly) {
    match poly.terms().last().is_some_and(|(_, factor)| factor < 0) {
        true => (BinaryOp::Subtract, -poly),
        false => (BinaryOp::Add, poly.clone()),
    }
}

fn offset_by(number: Expr, offset: i128) -> Expr {
    match offset {
        0 => number,
        1.. => number.plus(offset),
        _ => number.binary(BinaryOp::Subtract, -offset),
    }
}
