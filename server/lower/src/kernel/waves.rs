//! A wavefront: one launch for each wave, with a thread for each row that has an iteration in it.
//! With three levels the rows are planes, and there is a thread for each of their lines.

use kernlift_analysis::syntax::continues;
use kernlift_ir::BinaryOp;
use kernlift_kir::{Expr, Mapping, Stmt, Variable, expr, stmts};

use super::Argument;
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
    fn wave_names(&mut self) -> [String; 3] {
        ["wave", "first_row", "rows"].map(|name| self.names.made(name))
    }

    /// What a thread needs to find its iteration.
    pub fn wave_arguments(&mut self) -> Vec<Argument> {
        let counts = (1..3).filter(|_| self.plan.levels.len() == 3).map(Argument::Count);
        self.wave_names().map(Argument::Named).into_iter().chain(counts).collect()
    }

    /// The kernel's code around one iteration.
    pub fn across_wave(&mut self, skew: i128, mut body: Vec<Stmt>) -> Vec<Stmt> {
        let ([wave, first, rows], at) = (self.wave_names(), self.names.made("row"));
        let last = self.plan.levels.len() - 1;
        let Variable { name: row, ty: row_type, .. } = self.index(0);
        let Variable { name: column, ty: column_type, .. } = self.index(last);
        let inner = self.plan.traced(&self.plan.levels[last]).stmt.as_loop();
        if inner.is_some_and(|code| continues(&code.body)) {
            body = vec![Stmt::once(body)];
        }
        if self.plan.has_partials() {
            let ((ty, combine), [own, partials]) =
                (self.partial_type(), ["own", "partials"].map(|name| self.names.made(name)));
            let line = match last {
                1 => Expr::from(&row),
                _ => Expr::from(&row).times(self.count_name(1)).plus(self.index_name(1)),
            };
            body = stmts!(
                "$accumulators $body
                const $ty $own = {$values};
                $partials[$line] = $column == 0 ? $own : $combine($partials[$line], $own);",
                values = self.member_values(),
                accumulators = self.accumulators(),
                body,
                ty,
                own,
                partials,
                line,
                column,
                combine
            );
        }
        let behind = skewed(wave.into(), BinaryOp::Subtract, skew, (&row).into());
        let in_column = |number: Expr| {
            stmts!(
                "const $column_type $column = ($column_type)$number; $body",
                column_type,
                column,
                number,
                body
            )
        };
        let row =
            stmts!("const $row_type $row = ($row_type)($first + $at);", row_type, row, first, at);
        if last == 1 {
            return stmts!(
                "@each (long long $at < $rows, 0) { $row $body }",
                at,
                rows,
                row,
                body = in_column(behind)
            );
        }
        let (number, line) = (self.names.made("column"), self.index_name(1));
        let line = Expr::from(line).cast(kernlift_kir::Type::wide());
        let inside = stmts!(
            "$row const long long $number = $behind; if ($number >= 0 && $number < $count) { $body }",
            behind = skewed(behind, BinaryOp::Subtract, self.plan.middle_skew, line),
            count = self.count_name(2),
            body = in_column((&number).into()),
            row,
            number
        );
        let lines = vec![self.parallel(1, Mapping::Axis(0), inside)];
        stmts!("@each (long long $at < $rows, 1) { $lines }", at, rows, lines)
    }

    /// What precedes the upload, and the loop around a launch, if the plan has waves.
    pub fn in_waves(&mut self, launch: Vec<Stmt>) -> (Vec<Stmt>, Vec<Stmt>) {
        let Some(skew) = self.plan.skew else { return (Vec::new(), launch) };
        let ([wave, first, rows], waves) = (self.wave_names(), self.names.made("waves"));
        let [row_count, middle_count] = [0, 1].map(|level| self.count_name(level));
        let column_count = match self.plan.levels.len() {
            2 => middle_count.into(),
            _ => {
                let lines = expr!("$middle_count - 1", middle_count);
                skewed(self.count_name(2).into(), BinaryOp::Add, self.plan.middle_skew, lines)
            }
        };
        let count =
            skewed(column_count.clone(), BinaryOp::Add, skew, expr!("$row_count - 1", row_count));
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
