//! The rows of a band: each iteration says where its own start, and all of the group's threads fetch them.

use std::collections::HashMap;
use std::mem::replace;

use kernlift_analysis::ObjectId;
use kernlift_ir as ir;
use kernlift_kir::{Expr, Stmt, expr, stmts};
use kernlift_plan::Space;
use kernlift_plan::schedule::{Bound, RowRead, TiledLoop, Walk};

use super::iteration::constant_steps;
use super::tiles::Stepping;
use crate::lowerer::Lowerer;
use crate::names::Key;

/// The loads that a thread has under way at once.
const LOADS: u32 = 8;

impl Lowerer<'_> {
    /// The name of something that belongs to one inner loop.
    fn loop_part(&mut self, stepping: &Stepping, part: &str) -> String {
        let wanted =
            format!("{}_{part}", self.variable_name(stepping.counter).trim_end_matches('_'));
        self.names.fresh(Key::Made(format!("{} band {part}", stepping.traced)), &wanted)
    }

    fn walked_array(&mut self, walk: &Walk) -> Expr {
        let array = self.array(walk.object);
        self.flat(walk.object, array)
    }

    /// Gives what lets the group know its rows, and the steps of the longest. Where those differ, also
    /// this iteration's start and steps.
    pub fn post_rows(
        &mut self,
        stepping: &Stepping,
        tiled: &TiledLoop,
        shared: &mut Vec<Stmt>,
    ) -> (Vec<Stmt>, Expr, Option<[Expr; 2]>) {
        let (inside, mut posts) = (self.names.made("is_inside"), Vec::new());
        for walk in tiled.rows.iter().flat_map(|row| &row.walks) {
            let starts = self.name_for(walk.object, walk.place, "starts");
            shared.extend(stmts!("@shared long long $starts[KERNLIFT_BAND];", starts));
            let (place, array) = (self.in_memory(walk.place), self.walked_array(walk));
            posts.extend(stmts!("$starts[@local_id(0)] = &$place - $array;", starts, place, array));
        }
        let Some(Bound { start, counter, end, is_inclusive }) = tiled.bound else {
            let count = Expr::from(self.inner_count(stepping.traced));
            if posts.is_empty() {
                return (posts, count, None);
            }
            let code = self.trace.loops[stepping.traced]
                .stmt
                .as_loop()
                .and_then(|code| code.init.as_ref());
            let start =
                code.and_then(kernlift_plan::schedule::start_of).expect("the loop has a start");
            let posts = self.with_counter(stepping.counter, |lowerer| lowerer.expr(start), posts);
            return (
                stmts!("if ($inside && $count > 0) { $posts } @barrier();", inside, count, posts),
                count,
                None,
            );
        };
        let [first, own, counts, most] =
            ["start", "count", "counts", "most"].map(|part| self.loop_part(stepping, part));
        shared.extend(stmts!(
            "@shared long long $counts[KERNLIFT_BAND]; @shared long long $most;",
            counts,
            most
        ));
        let (counter, limit) = (self.exactly(counter), self.names.made("end"));
        let mut count = expr!("(long long)((unsigned long long)$limit - $counter)", limit, counter);
        let mut test = expr!("$counter < $limit", counter, limit);
        if is_inclusive {
            (count, test) = (count.plus(1), expr!("$counter <= $limit", counter, limit));
        }
        let header = stmts!(
            "const $ty $limit = $end;
            if ($test) { $own = $count; $posts }",
            ty = self.arithmetic(&end.ty),
            end = self.expr(end),
            limit,
            test,
            own,
            count,
            posts
        );
        let ty = self.unqualified(self.trace.slot_type(stepping.counter), Space::Private);
        let header = self.with_counter(stepping.counter, |_| Expr::from(&first), header);
        let code = stmts!(
            "$ty $first = 0;
            long long $own = 0;
            if ($inside) { $first = $start; $header }
            if (@local_id(0) < KERNLIFT_BAND) $counts[@local_id(0)] = $own;
            @barrier();
            if (@local_id(0) == 0) {
                $most = 0;
                for (int $line = 0; $line < KERNLIFT_BAND; $line++) $most = max($most, $counts[$line]);
            }
            @barrier();",
            start = self.expr(start),
            line = self.level_part(0, "line"),
            ty, first, own, most, inside, header, counts
        );
        (code, most.into(), Some([first.into(), own.into()]))
    }

    /// Fetches a tile of each row, and lets the loop's body read from those. A row gets the fewest
    /// threads that cover it, as a power of two. Each loads from several rows before it waits for any.
    pub fn fetch_rows(
        &mut self,
        stepping: &Stepping,
        tiled: &TiledLoop,
        shared: &mut Vec<Stmt>,
    ) -> Vec<Stmt> {
        if tiled.rows.is_empty() {
            return Vec::new();
        }
        let Stepping { first, step, steps, .. } = stepping;
        let [line, top] = ["line", "top"].map(|part| self.level_part(0, part));
        let (round, shift) = (self.names.made("tile_round"), self.loop_part(stepping, "shift"));
        let exists = match tiled.bound {
            Some(_) => expr!(
                "$first + $step < $counts[$line]",
                first,
                step,
                counts = self.loop_part(stepping, "counts"),
                line
            ),
            None => expr!(
                "(long long)@group_id(0) * KERNLIFT_BAND + $line < $count",
                line,
                count = self.count_name(0)
            ),
        };
        let [mut batches, mut walks, mut gathers, mut stores] = [const { Vec::new() }; 4];
        let mut load = |lowerer: &mut Self,
                        (object, place): (ObjectId, &ir::Expr),
                        value: Expr,
                        loads: &mut Vec<Stmt>| {
            let batch = lowerer.name_for(object, place, "batch");
            batches.extend(stmts!(
                "$ty $batch[$LOADS];",
                ty = lowerer.arithmetic(&place.ty),
                batch,
                LOADS
            ));
            loads.extend(stmts!(
                "$batch[$round] = $line < KERNLIFT_BAND && $exists ? $value : 0;",
                batch,
                round,
                line,
                exists,
                value
            ));
            Expr::from(batch).item(&round)
        };
        for RowRead { read, walks: own } in &tiled.rows {
            let (place, mut loaded) = (read.uses[0], HashMap::new());
            for walk in own {
                let (op, moved) = constant_steps(walk.stride, Expr::from(first).plus(step));
                let start =
                    Expr::from(self.name_for(walk.object, walk.place, "starts")).item(&line);
                let value = self.walked_array(walk).item(start.binary(op, moved));
                loaded.insert(
                    walk.place.id,
                    load(self, (walk.object, walk.place), value, &mut walks),
                );
            }
            let is_gather = !loaded.contains_key(&place.id);
            let others = replace(&mut self.kernel.staging.stand_ins, loaded);
            let mut value = self.read(place);
            self.kernel.staging.stand_ins = others;
            if is_gather {
                value = load(self, (read.object, place), value, &mut gathers);
            }
            let tile = self.tile(
                read.object,
                read.uses[0],
                &["KERNLIFT_BAND".into(), (tiled.row_steps + 1).into()],
                shared,
            );
            stores.extend(stmts!("$tile[$line][$step] = $value;", tile, line, step, value));
            self.replace_uses(&read.uses, &expr!("$tile[@local_id(0)][$step]", tile, step));
        }
        let stores = stmts!("if ($line < KERNLIFT_BAND) { $stores }", line, stores);
        let rounds =
            [walks, gathers, stores].into_iter().filter(|body| !body.is_empty()).map(|body| {
                Stmt::Unrolled(
                    None,
                    stmts!(
                        "for (int $round = 0; $round < $LOADS; $round++) {
                    const int $line = $top + $round * (KERNLIFT_GROUP >> $shift);
                    $body
                }",
                        round,
                        line,
                        top,
                        shift,
                        body,
                        LOADS
                    ),
                )
            });
        stmts!(
            "const int $shift = 32 - @leading_zeros32($steps - 1);
            const int $step = @local_id(0) & ((1 << $shift) - 1);
            for (int $top = @local_id(0) >> $shift; $top < KERNLIFT_BAND && $step < $steps; $top += $LOADS * KERNLIFT_GROUP >> $shift) {
                $batches $rounds
            }",
            rounds = Vec::from_iter(rounds),
            shift, steps, step, top, batches, LOADS
        )
    }
}
