//! The launcher's loops over tables of pointers, which give each row its range.

use kernlift_analysis::{ObjectId, ObjectKind, Piece, ROWS};
use kernlift_kir::{Expr, Stmt, stmts};
use kernlift_plan::LONGEST;

use crate::lowerer::Lowerer;
use crate::names::field_name;

impl Lowerer<'_> {
    /// The launcher's variable for a position in a table.
    fn position_in(&mut self, table: ObjectId) -> String {
        let above =
            std::iter::successors(self.trace[table].table(), |&outer| self.trace[outer].table());
        self.names.made(ROWS[above.count()])
    }

    /// The pointer to the row at the current positions. For an object without rows, that to its elements.
    fn row_pointer(&mut self, object: ObjectId) -> Expr {
        let ObjectKind::Rows { table, fields } = &self.trace[object].kind else {
            return self.elements(object);
        };
        let mut entries = self.row_pointer(*table);
        if self.trace[*table].table().is_some() {
            entries = entries.cast(self.element_pointer(*table));
        }
        let position = self.position_in(*table);
        fields.iter().fold(self.host_item(entries, position.into()), |whole, &(record, field)| {
            whole.member(&field_name(self.program, record, field))
        })
    }

    /// Runs `body` for each position that is in use of a table.
    fn for_each_entry(&mut self, table: ObjectId, mut body: Vec<Stmt>) -> Vec<Stmt> {
        let outer = self.trace[table].table();
        let range = self.array_part(table, if outer.is_some() { "part" } else { "array" });
        body = stmts!(
            "for (long long $row = $range.first; $row < $range.end && $is_ok; $row++) { $body }",
            row = self.position_in(table),
            is_ok = self.runtime("ok", []),
            range,
            body
        );
        let Some(outer) = outer else { return body };
        let body = stmts!(
            "const kernlift_row $range = kernlift_row_in_use($rows, $slot); $body",
            rows = self.tracker(table),
            slot = self.row_pointer(table).address(),
            range,
            body
        );
        self.for_each_entry(outer, body)
    }

    /// Finds the longest of the rows that each level goes along.
    pub fn longest_rows(&mut self) -> Vec<Stmt> {
        let levels = self.plan.levels[1..].iter().zip(LONGEST);
        let code = levels.filter_map(|(level, name)| {
            let tables = std::iter::successors(level.lengths, |&inner| self.trace[inner].table());
            let lengths = self.elements(tables.last()?);
            Some(stmts!(
                "const long long $name = $longest;",
                name = self.names.made(name),
                longest = self.runtime("java_longest", [lengths])
            ))
        });
        code.flatten().collect()
    }

    pub fn cover_rows(&mut self, rows: ObjectId, pieces: &[Piece]) -> Vec<Stmt> {
        let Some(table) = self.trace[rows].table().filter(|_| !pieces.is_empty()) else {
            return Vec::new();
        };
        let leading = [self.tracker(rows), self.row_pointer(rows).address()];
        let body = self.cover_pieces(pieces, "kernlift_cover_row", &leading);
        self.for_each_entry(table, body)
    }
}
