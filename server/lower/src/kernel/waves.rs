//! A wavefront: one launch for each wave, with a thread for each row that has an iteration in it.

use kernlift_analysis::syntax::continues;
use kernlift_ir::BinaryOp;
use kernlift_kir::{Expr, Stmt, expr, stmts};

use crate::lowerer::Lowerer;

/// `wave op skew * rows`.
fn skewed(wave: Expr, op: BinaryOp, skew: i128, rows: Expr) -> Expr {
    match skew {
        0 => wave,
        1 => wave.binary(op, rows),
        _ => wave.binary(op, Expr::from(skew).times(rows)),
    }
}

impl Lowerer<'_> {
    /// The number of the wave, its first row, and how many rows it has.
    pub fn wave_names(&mut self) -> [String; 3] {
        ["wave", "first_row", "rows"].map(|name| self.names.made(name))
    }

    /// The kernel's code around one iteration.
    pub fn across_wave(&mut self, skew: i128, mut body: Vec<Stmt>) -> Vec<Stmt> {
        let ([wave, first, rows], at) = (self.wave_names(), self.names.made("row"));
        let [(row, row_type), (column, column_type)] =
            [0, 1].map(|level| self.index(level)).map(|index| (index.name, index.ty));
        let inner = self.plan.traced(&self.plan.levels[1]).stmt.as_loop();
        if inner.is_some_and(|code| continues(&code.body)) {
            body = vec![Stmt::once(body)];
        }
        if self.plan.has_partials() {
            let ((ty, combine), [own, partials]) =
                (self.partial_type(), ["own", "partials"].map(|name| self.names.made(name)));
            body = stmts!(
                "$accumulators $body
                const $ty $own = {$values};
                $partials[$row] = $column == 0 ? $own : $combine($partials[$row], $own);",
                values = self.member_values(),
                accumulators = self.accumulators(),
                body,
                ty,
                own,
                partials,
                row,
                column,
                combine
            );
        }
        let behind = skewed(wave.into(), BinaryOp::Subtract, skew, (&row).into());
        stmts!(
            "@each (long long $at < $rows, 0) {
                const $row_type $row = ($row_type)($first + $at);
                const $column_type $column = ($column_type)$behind;
                $body
            }",
            at,
            rows,
            row_type,
            row,
            first,
            column_type,
            column,
            behind,
            body
        )
    }

    /// What precedes the upload, and the loop around a launch, if the plan has waves.
    pub fn in_waves(&mut self, launch: Vec<Stmt>) -> (Vec<Stmt>, Vec<Stmt>) {
        let Some(skew) = self.plan.skew else { return (Vec::new(), launch) };
        let ([wave, first, rows], waves) = (self.wave_names(), self.names.made("waves"));
        let [row_count, column_count] = [0, 1].map(|level| self.count_name(level));
        let count =
            skewed((&column_count).into(), BinaryOp::Add, skew, expr!("$row_count - 1", row_count));
        let skip = if skew > 1 { stmts!("if ($rows == 0) continue;", rows) } else { Vec::new() };
        let before = stmts!(
            "const long long $waves = $count;",
            waves,
            count = self.runtime("waves", [count])
        );
        let each = stmts!(
            "for (long long $wave = 0; $wave < $waves && $is_ok; $wave++) {
                const long long $first = kernlift_first_row($wave, $skew, $column_count);
                const long long $rows = kernlift_end_row($wave, $skew, $row_count) - $first;
                $skip $launch
            }",
            wave,
            waves,
            first,
            rows,
            skew,
            column_count,
            row_count,
            skip,
            launch,
            is_ok = self.runtime("ok", [])
        );
        (before, each)
    }
}
