//! The kernel of a stencil for a GPU, where a group has a box of iterations, and tiles of their elements with a halo.

use itertools::Itertools;
use kernlift_analysis::{Cond, Poly};
use kernlift_ir::{BinaryOp, IntType};
use kernlift_kir::{Expr, Prefix, Stmt, Type, Variable, expr, items, paragraphs, stmts, ty};
use kernlift_plan::schedule::{Halo, Halos, Neighbour, Sum, Term, Test};

use super::fetches::signed;
use super::iteration::constant_steps;
use super::tiles::shared_out;
use crate::lowerer::Lowerer;
use crate::names::Key;

/// The terms of a subscript that have their variables, and the declarations of those.
#[derive(Default)]
struct Terms<'s> {
    known: Vec<(&'s Term, String)>,
    code: Vec<Stmt>,
}

/// Where item `number` of a box with these lengths lies along each axis.
fn coordinates(number: &str, lengths: &[Expr]) -> Vec<Expr> {
    let along = |axis: usize| {
        let line = lengths[..axis]
            .iter()
            .fold(Expr::from(number), |it, length| it.binary(BinaryOp::Divide, length.clone()));
        if axis + 1 < lengths.len() {
            line.binary(BinaryOp::Remainder, lengths[axis].clone())
        } else {
            line
        }
    };
    (0..lengths.len()).map(along).collect()
}

/// A variable that is quicker to divide than an `int`.
fn unsigned(name: &str) -> Variable {
    Variable::new(ty!("unsigned"), name)
}

impl Lowerer<'_> {
    pub fn in_boxes(&mut self, halos: &Halos) -> Vec<Stmt> {
        let (mut shared, mut fetches, mut tiles) = (Vec::new(), Vec::new(), Vec::new());
        for halo in &halos.tiles {
            let lengths = halo
                .lengths(halos.sides, halos.room)
                .into_iter()
                .rev()
                .map(Expr::from)
                .collect_vec();
            let tile = self.tile(halo.location.object, halo.reads[0].place, &lengths, &mut shared);
            fetches.extend(self.fill(halos, halo, &tile));
            tiles.push(tile);
        }
        let mut work = self.whole_iteration(|lowerer| {
            for (halo, tile) in halos.tiles.iter().zip(tiles) {
                for read in &halo.reads {
                    let cell =
                        (0..halo.ranges.len()).rev().map(|axis| lowerer.in_tile(halo, read, axis));
                    let cell = cell.collect_vec();
                    let channel = read.channel.map(|channel| {
                        let counter = lowerer.variable_name(channel.slot).into();
                        lowerer.offset_by(counter, &(-channel.first).into())
                    });
                    let cell = channel.into_iter().chain(cell).fold(tile.clone(), Expr::item);
                    lowerer.replace_uses(&[read.place], &cell);
                }
            }
            lowerer.kernel.staging.unused = halos.unused.clone();
            Vec::new()
        });
        if halos.when != Cond::TRUE {
            let (fits, test) = (
                self.names.made("halo_fits"),
                self.with_iterations([], |it| it.condition(&halos.when)),
            );
            shared.extend(stmts!("const bool $fits = $test;", fits, test));
            fetches = vec![Stmt::when((&fits).into(), fetches)];
            work = vec![Stmt::If {
                test: fits.into(),
                yes: work,
                no: self.whole_iteration(|_| Vec::new()),
            }];
        }
        let axes = 0..self.plan.levels.len();
        let mut body =
            stmts!("$fetches @barrier(); $work", fetches, work = self.each_in_box(halos, work));
        body.extend(stmts!("@barrier();").into_iter().filter(|_| self.is_cuda() && axes.len() > 1));
        let body =
            axes.fold(body, |body, axis| self.in_spans(axis, halos.sides[axis].into(), body));
        paragraphs(Stmt::Blank, [shared, body])
    }

    /// `work` for each of this thread's iterations in the box.
    fn each_in_box(&mut self, halos: &Halos, work: Vec<Stmt>) -> Vec<Stmt> {
        let ([run, point], length) =
            (["run", "point"].map(|name| self.names.made(name)), halos.run);
        let mut runs = halos.sides[..self.plan.levels.len()].to_vec();
        runs.iter_mut().skip(1).take(1).for_each(|side| *side /= length);
        let number = if length > 1 { &run } else { &point };
        let values = coordinates(number, &runs.iter().copied().map(Expr::from).collect_vec());
        let mut body = Vec::new();
        for (axis, value) in values.into_iter().enumerate() {
            let value =
                if axis == 1 && length > 1 { value.times(length).plus(&point) } else { value };
            body.extend(stmts!(
                "const int $line = $value;",
                line = self.axis_part(axis, "line"),
                value
            ));
        }
        let (work, inside) = (self.at_point(work), self.is_inside());
        if length == 1 {
            body.push(Stmt::when(inside, work));
        } else {
            // Each point then follows all those before it, and the compiler keeps what they have read.
            let each = stmts!(
                "for (int $point = 0; $point < $length; $point++) { $body if (!$inside) break; $work }",
                point,
                length,
                body,
                inside,
                work
            );
            body = vec![Stmt::Unrolled(None, each)];
        }
        shared_out(unsigned(number), runs.iter().product::<u64>().into(), body)
    }

    fn axis_part(&mut self, axis: usize, part: &str) -> String {
        self.level_part(self.level_along(axis), part)
    }

    /// Where a neighbour lies in its tile along an axis.
    fn in_tile(&mut self, halo: &Halo, read: &Neighbour, axis: usize) -> Expr {
        let (mut position, mut rest) =
            (Expr::from(self.axis_part(axis, "line")), &read.shifts[axis] - &halo.ranges[axis][0]);
        for counter in &read.counters {
            let step = rest.split(counter.distance).map_or(0, |(step, _)| step.constant_term());
            if step == 0 {
                continue;
            }
            rest = rest.with(counter.distance, &Poly::default());
            let mut distance = Expr::from(self.variable_name(counter.slot));
            if let Some(level) = counter.axis.map(|axis| self.level_along(axis)) {
                let index = self.index_name(level).into();
                distance = distance.binary(BinaryOp::Subtract, self.in_whole_loop(level, index));
            }
            if counter.axis.is_some()
                || self.trace.slot_type(counter.slot).int() != Some(IntType::INT)
            {
                distance = distance.cast(Type::int());
            }
            let (op, steps) = constant_steps(step, distance);
            position = position.binary(op, steps);
        }
        self.offset_by(position, &rest)
    }

    /// Fetches a tile, with neighbouring threads along its rows.
    fn fill(&mut self, halos: &Halos, halo: &Halo, tile: &Expr) -> Vec<Stmt> {
        let (mut lengths, mut code, cell) = (Vec::new(), Vec::new(), self.names.made("cell"));
        for axis in 0..halo.ranges.len() {
            let (side, width) = (halos.sides[axis], halo.width(axis));
            lengths.push(match width.constant() {
                Some(width) => Expr::from(i128::from(side) + width),
                None => {
                    let name = self.names.part_of(
                        tile.name().unwrap_or_default(),
                        ["columns", "rows", "planes"][axis],
                    );
                    let length = self.offset_by(side.into(), &width);
                    code.extend(stmts!("const unsigned $name = $length;", name, length));
                    name.into()
                }
            });
        }
        let (mut body, mut iterations, mut lines) = (Vec::new(), Vec::new(), Vec::new());
        lengths.splice(..0, halo.channel().map(|channel| channel.count.into()));
        let mut values = coordinates(&cell, &lengths);
        let channel = halo.channel().map(|channel| {
            let name = self.names.made("channel");
            body.extend(stmts!("const int $name = $value;", name, value = values.remove(0)));
            iterations.push((
                channel.atom,
                self.offset_by(Expr::from(&name).cast(Type::wide()), &channel.first.into()),
            ));
            name
        });
        for (axis, value) in values.into_iter().enumerate() {
            let level = self.level_along(axis);
            let [line, first, near] =
                ["line", "first", "near"].map(|part| self.level_part(level, part));
            let (mut number, low) =
                (self.in_whole_loop(level, first.into()).plus(&line), &halo.ranges[axis][0]);
            if !low.is_zero() {
                let (op, size) = signed(low);
                number = number.binary(op, self.with_iterations([], |it| it.formula(&size)));
            }
            body.extend(stmts!(
                "const int $line = $value; const long long $near = $number;",
                line,
                value,
                near,
                number
            ));
            iterations.push((self.plan.traced(&self.plan.levels[level]).iteration, near.into()));
            lines.push(line);
        }
        let target = lines.into_iter().chain(channel).rev().fold(tile.clone(), Expr::item);
        body.extend(self.with_iterations(iterations, |lowerer| {
            let mut terms = Terms::default();
            let offset = lowerer.subscript(&halo.source, &mut terms);
            [terms.code, lowerer.fetch_to(target, &halo.reads[0].place.ty, &halo.location, offset)]
                .concat()
        }));
        let cells = lengths.into_iter().reduce(Expr::times).expect("there is an axis");
        [code, shared_out(unsigned(&cell), cells, body)].concat()
    }

    fn subscript<'s>(&mut self, sum: &'s Sum, terms: &mut Terms<'s>) -> Expr {
        let mut parts = Vec::new();
        for (term, factor) in &sum.terms {
            let (name, (op, size)) = (Expr::from(self.term(term, terms)), signed(factor));
            parts.push((
                op,
                if size.constant() == Some(1) { name } else { name.times(self.formula(&size)) },
            ));
        }
        if parts.is_empty() {
            return self.formula(&sum.plain);
        }
        let (op, size) = signed(&sum.plain);
        parts.extend((!size.is_zero()).then(|| (op, self.formula(&size))));
        parts.sort_by_key(|(op, _)| *op);
        let (op, first) = parts.remove(0);
        let first = if op == BinaryOp::Add { first } else { first.prefixed(Prefix::Negate) };
        parts.into_iter().fold(first, |total, (op, part)| total.binary(op, part))
    }

    /// The variable that has a term's value.
    fn term<'s>(&mut self, term: &'s Term, terms: &mut Terms<'s>) -> String {
        if let Some((_, name)) = terms.known.iter().find(|(known, _)| *known == term) {
            return name.clone();
        }
        let value = match term {
            Term::Choice(test, yes, no) => {
                self.test(test, terms).choice(self.subscript(yes, terms), self.subscript(no, terms))
            }
            Term::Remainder(sum, by) => {
                self.subscript(sum, terms).binary(BinaryOp::Remainder, self.formula(by))
            }
            Term::Modulo(sum, by) => {
                Expr::call(self.modulo(), [self.subscript(sum, terms), self.formula(by)])
            }
        };
        let level = self.plan.levels.iter().position(|level| {
            term.polys().iter().any(|(_, poly)| poly.mentions(self.plan.traced(level).iteration))
        });
        let wanted = self.level_part(level.unwrap_or_default(), "source");
        let earlier = terms.known.iter().filter(|(_, name)| name.starts_with(&wanted)).count();
        let name = match earlier {
            0 => wanted,
            _ => self.names.fresh(Key::Made(format!("{wanted} {}", terms.known.len())), &wanted),
        };
        terms.code.extend(stmts!("const long long $name = $value;", name, value));
        terms.known.push((term, name.clone()));
        name
    }

    fn test<'s>(&mut self, test: &'s Test, terms: &mut Terms<'s>) -> Expr {
        let (parts, op) = match test {
            Test::NonNegative(sum) if sum.terms.is_empty() => {
                return self.condition(&Cond::at_least(&sum.plain, 0));
            }
            Test::NonNegative(sum) => return expr!("$sum >= 0", sum = self.subscript(sum, terms)),
            Test::Zero(sum) => return expr!("$sum == 0", sum = self.subscript(sum, terms)),
            Test::All(parts) => (parts, BinaryOp::And),
            Test::Any(parts) => (parts, BinaryOp::Or),
        };
        let tests = parts.iter().map(|part| self.test(part, terms));
        tests.reduce(|a, b| a.binary(op, b)).unwrap_or(i32::from(op == BinaryOp::And).into())
    }

    fn modulo(&mut self) -> String {
        self.provide("kernlift_modulo", |_| {
            items!(
                "@device long long kernlift_modulo(long long at, long long period) {
                    if (at >= 0 && at < period) return at;
                    at %= period;
                    return at < 0 ? at + period : at;
                }"
            )
        })
    }
}
