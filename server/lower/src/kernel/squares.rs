//! The tiles of two levels. A group has a square of iterations, and each of its threads a register
//! tile of them, whose points lie a row of threads apart.

use kernlift_analysis::{FrameId, Slot};
use kernlift_ir::{self as ir, StmtKind};
use kernlift_kir::{Expr, Stmt, Variable, expr, stmts};
use kernlift_plan::schedule::{SharedRead, Stage, Step, TiledLoop, Tiles};

use super::stages::Ahead;
use super::tiles::{Stepping, thread};
use crate::code::literals::zero;
use crate::lowerer::Lowerer;

/// What the rows or the columns of a tile stand for.
#[derive(Clone, Copy)]
enum Dimension<'s> {
    Level(usize),
    Steps(&'s Stepping),
}

/// The iterations along a side of a group's square.
fn span(tiles: &Tiles) -> Expr {
    match tiles.points {
        1 => "KERNLIFT_SQUARE".into(),
        points => Expr::from(points).times("KERNLIFT_SQUARE"),
    }
}

impl Lowerer<'_> {
    pub fn level_along(&self, axis: usize) -> usize {
        self.plan.levels.iter().position(|level| level.axis == axis).unwrap_or_default()
    }

    pub fn in_squares(&mut self, tiles: &Tiles, shared: &mut Vec<Stmt>) -> Vec<Stmt> {
        let (staged, points) = (&tiles.staged, tiles.points);
        let point = (points > 1).then(|| self.names.made("point"));
        let mut body = if points > 1 { Vec::new() } else { self.lines(tiles) };
        for Ahead { variable, ty } in self.begin_stages(staged, point) {
            body.push(Stmt::Declare(match points {
                1 => variable.with_value(zero(&ty)),
                _ => Variable::new(variable.ty.array(points * points), variable.name)
                    .with_value(Expr::Zeros),
            }));
        }
        self.kernel.staging.is_sparing = true;
        let across = [0, 1].map(|axis| Dimension::Level(self.level_along(axis)));
        for read in &tiles.transposed {
            body.push(self.fetch(tiles, read, across, shared));
        }
        body.extend(stmts!("@barrier();").into_iter().filter(|_| !tiles.transposed.is_empty()));
        for stage in &staged.stages {
            body.extend(self.loop_of(stage).into_iter().flat_map(|(_, notes)| notes));
            body.extend(match stage {
                Stage::Apart(steps) => {
                    let work = match points {
                        1 => self.lone_stage(staged, steps),
                        _ => self.stage(staged, |lowerer| lowerer.run(steps)),
                    };
                    let work = self.at_point(work);
                    let work = self.if_inside(work);
                    self.each_point(tiles, work, &[])
                }
                _ => self.tiled_stage(tiles, stage, |lowerer, stepping, tiled, steps| {
                    lowerer.loop_in_square(tiles, (stepping, tiled), steps, shared)
                }),
            });
        }
        body.extend(
            stmts!("@barrier();")
                .into_iter()
                .filter(|_| self.is_cuda() && !tiles.transposed.is_empty()),
        );
        let body = self.end_stages(staged, body);
        [0, 1].into_iter().fold(body, |body, axis| self.in_spans(axis, span(tiles), body))
    }

    /// What a stage has to repeat of a statement between two levels.
    pub fn repeated(&mut self, stmt: &ir::Stmt) -> Vec<Stmt> {
        if !self.kernel.staging.is_sparing {
            return self.statement(stmt);
        }
        let is_used = |lowerer: &Self, slot| lowerer.scope.mentioned.contains(&slot);
        let mut sets_more = false;
        stmt.walk_exprs(&mut |node| {
            sets_more |= node.target().is_some_and(|target| {
                self.variable_of(target).is_none_or(|slot| is_used(self, slot))
            });
        });
        match &stmt.kind {
            StmtKind::Declare(all) if !sets_more => {
                let mut code = Vec::new();
                for one in all.iter().rev() {
                    if is_used(self, Slot::Local(FrameId::ROOT, one.var)) {
                        code.splice(..0, self.variable(one));
                    }
                }
                code
            }
            StmtKind::Expr(_) if !sets_more => Vec::new(),
            _ => self.statement(stmt),
        }
    }

    /// `body` for each of the group's spans of iterations along an axis.
    pub fn in_spans(&mut self, axis: usize, span: Expr, body: Vec<Stmt>) -> Vec<Stmt> {
        let level = self.level_along(axis);
        let [first, lines, count] =
            ["first", "lines", "count"].map(|part| self.level_part(level, part));
        let start = expr!("(long long)@group_id($axis) * $span", axis, span);
        let body = stmts!(
            "const int $lines = (int)min($count - $first, (long long)$span); $body",
            lines,
            count,
            first,
            span,
            body
        );
        match self.is_cuda() && axis > 0 {
            // A grid has at most 65,535 blocks along this axis.
            true => stmts!(
                "for (long long $first = $start; $first < $count; $first += @group_count($axis) * $span) { $body }",
                axis,
                first,
                start,
                count,
                span,
                body
            ),
            false => stmts!("const long long $first = $start; $body", first, start, body),
        }
    }

    /// Declares where in the group's square the current point lies.
    fn lines(&mut self, tiles: &Tiles) -> Vec<Stmt> {
        let lines = (0..2).flat_map(|level| {
            let (axis, points) = (self.plan.levels[level].axis, tiles.points);
            let value = match (points, axis) {
                (1, _) => thread(axis),
                (_, 0) => expr!(
                    "$point % $points * KERNLIFT_SQUARE + $thread",
                    point = self.names.made("point"),
                    points,
                    thread = thread(0)
                ),
                _ => expr!(
                    "$point / $points * KERNLIFT_SQUARE + $thread",
                    point = self.names.made("point"),
                    points,
                    thread = thread(1)
                ),
            };
            stmts!("const int $line = $value;", line = self.level_part(level, "line"), value)
        });
        lines.collect()
    }

    /// `body` for each point. It reads tiles along `axes`, which a macro may hide.
    fn each_point(&mut self, tiles: &Tiles, body: Vec<Stmt>, axes: &[usize]) -> Vec<Stmt> {
        if tiles.points == 1 || body.is_empty() {
            return body;
        }
        let lines = self.lines(tiles).into_iter().zip(&self.plan.levels).filter(|(line, level)| {
            axes.contains(&level.axis) || body.iter().any(|stmt| stmt.mentions(line.declared()[0]))
        });
        let lines = Vec::from_iter(lines.map(|(line, _)| line));
        let (point, count) = (self.names.made("point"), tiles.points * tiles.points);
        vec![Stmt::Unrolled(
            None,
            stmts!(
                "for (int $point = 0; $point < $count; $point++) { $lines $body }",
                point,
                count,
                lines,
                body
            ),
        )]
    }

    /// Whether the current point is an iteration.
    pub fn is_inside(&mut self) -> Expr {
        let tests = (0..self.plan.levels.len()).map(|level| {
            expr!(
                "$line < $lines",
                line = self.level_part(level, "line"),
                lines = self.level_part(level, "lines")
            )
        });
        Expr::all(tests).expect("there is a level")
    }

    fn if_inside(&mut self, body: Vec<Stmt>) -> Vec<Stmt> {
        Vec::from_iter((!body.is_empty()).then(|| Stmt::when(self.is_inside(), body)))
    }

    /// `body`, after the number of a level's iteration if it names that.
    fn at_line(&mut self, level: usize, line: Expr, body: Vec<Stmt>) -> Vec<Stmt> {
        let (Variable { name, ty, .. }, first) =
            (self.index(level), self.level_part(level, "first"));
        if !body.iter().any(|stmt| stmt.mentions(&name)) {
            return body;
        }
        let value = Expr::from(first).plus(line);
        let value = if self.is_narrow(level) { value.cast(ty.clone()) } else { value };
        stmts!("const $ty $name = $value; $body", ty, name, value, body)
    }

    pub fn at_point(&mut self, body: Vec<Stmt>) -> Vec<Stmt> {
        (0..self.plan.levels.len()).rev().fold(body, |body, level| {
            let line = self.level_part(level, "line").into();
            self.at_line(level, line, body)
        })
    }

    /// Fills a read's tile, with neighbouring threads along its columns, and lets the body read from there.
    /// Beyond the last iteration or step they fetch that one again, so that no load needs a test.
    fn fetch(
        &mut self,
        tiles: &Tiles,
        read: &SharedRead,
        dimensions: [Dimension; 2],
        shared: &mut Vec<Stmt>,
    ) -> Stmt {
        let [(rows, own_row), (columns, own_column)] =
            dimensions.map(|dimension| match dimension {
                Dimension::Level(level) => {
                    (span(tiles), Expr::from(self.level_part(level, "line")))
                }
                Dimension::Steps(stepping) => {
                    ("KERNLIFT_SQUARE".into(), Expr::from(&stepping.step))
                }
            });
        // Threads along x then read down a column, which must not lie in one bank.
        let is_padded =
            matches!(dimensions[0], Dimension::Level(level) if level == self.level_along(0));
        let pitch = if is_padded { columns.clone().plus(1) } else { columns.clone() };
        let tile = self.tile(read.object, read.uses[0], &[rows.clone(), pitch], shared);
        let [round, at, row, column] =
            ["round", "at", "row", "column"].map(|name| self.names.made(&format!("tile_{name}")));
        let mut body = self.stage(&tiles.staged, |lowerer| {
            stmts!(
                "$tile[$row][$column] = $value;",
                tile,
                row,
                column,
                value = lowerer.in_memory(read.uses[0])
            )
        });
        for (dimension, place) in dimensions.into_iter().zip([&row, &column]).rev() {
            let clamped = |count: String| expr!("min($place, $count - 1)", place, count);
            body = match dimension {
                Dimension::Level(level) => {
                    let line = clamped(self.level_part(level, "lines"));
                    self.at_line(level, line, body)
                }
                Dimension::Steps(stepping) => {
                    self.at_step(stepping, clamped(stepping.steps.clone()), body)
                }
            };
        }
        // What a statement between the levels sets besides has no bearing on this read.
        for level in 0..2 {
            if !dimensions
                .iter()
                .any(|dimension| matches!(dimension, Dimension::Level(own) if *own == level))
            {
                body = self.at_line(level, 0.into(), body);
            }
        }
        self.replace_uses(&read.uses, &tile.item(own_row).item(own_column));
        let rounds: u64 = dimensions
            .iter()
            .map(|dimension| if let Dimension::Level(_) = dimension { tiles.points } else { 1 })
            .product();
        let each = stmts!(
            "for (int $round = 0; $round < $rounds; $round++) {
                const int $at = ($round * KERNLIFT_SQUARE + $y) * KERNLIFT_SQUARE + $x;
                const int $row = $at / $columns;
                const int $column = $at % $columns;
                $body
            }",
            x = thread(0),
            y = thread(1),
            round,
            rounds,
            at,
            row,
            column,
            columns,
            body
        );
        Stmt::Unrolled(None, each)
    }

    fn loop_in_square(
        &mut self,
        tiles: &Tiles,
        (stepping, tiled): (&Stepping, &TiledLoop),
        steps: &[Step],
        shared: &mut Vec<Stmt>,
    ) -> Vec<Stmt> {
        let mut fetches = Vec::new();
        for tiled in &tiled.shared {
            let level = Dimension::Level(self.level_along(tiled.read.axis.unwrap_or_default()));
            let along = Dimension::Steps(stepping);
            let dimensions = if tiled.is_along_steps { [level, along] } else { [along, level] };
            fetches.push(self.fetch(tiles, &tiled.read, dimensions, shared));
        }
        let work = self.stage(&tiles.staged, |lowerer| lowerer.run(steps));
        let work = self.at_point(work);
        let axes = Vec::from_iter(tiled.shared.iter().filter_map(|tiled| tiled.read.axis));
        let work = self.each_point(tiles, work, &axes);
        let work = stmts!(
            "for (int $step = 0; $step < $steps; $step++) { $work }",
            work = self.at_step(stepping, (&stepping.step).into(), work),
            step = &stepping.step,
            steps = &stepping.steps
        );
        // The points of a register tile need no test, as the plan has found their steps harmless.
        let work = if tiles.points == 1 {
            self.if_inside(work)
        } else {
            vec![Stmt::Unrolled(Some(4), work)]
        };
        let count = self.inner_count(stepping.traced).into();
        self.over_tiles(stepping, [count, "KERNLIFT_SQUARE".into()], [fetches, work])
    }
}
