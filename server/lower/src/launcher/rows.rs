//! The launcher's loops over tables of pointers, which give each row its range.

use std::collections::BTreeSet;

use kernlift_analysis::{AtomId, AtomKind, ObjectId, ObjectKind, Piece, ROWS};
use kernlift_kir::{Expr, Stmt, Storage, Type, Variable, expr, stmts, ty};
use kernlift_plan::{LONGEST, LONGEST_ROWS};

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

    /// Finds the longest of the rows that each level goes along, and of those that bound an allocation.
    pub fn longest_rows(&mut self) -> Vec<Stmt> {
        let levels = self.plan.levels[1..].iter().map(|level| level.lengths).zip(LONGEST);
        let measured = self.plan.measured.iter().copied().map(Some).zip(LONGEST_ROWS);
        let code = levels.chain(measured).filter_map(|(lengths, name)| {
            let tables = std::iter::successors(lengths, |&inner| self.trace[inner].table());
            let lengths = self.elements(tables.last()?);
            Some(stmts!(
                "const long long $name = $longest;",
                name = self.names.made(name),
                longest = self.runtime("java_longest", [lengths])
            ))
        });
        code.flatten().collect()
    }

    /// The values that settle all rows together with their tables' contents, if a CPU device may recall them by that.
    pub fn what_rows_rest_on(&self) -> Option<BTreeSet<AtomId>> {
        let (plan, atoms) = (self.plan, &self.trace.atoms);
        let is_settled = !self.is_cuda()
            && !self.program.language.throws()
            && !self.trace.has_flag()
            && plan.buffers.values().all(|buffer| !buffer.is_dynamic && !buffer.may_not_exist)
            && plan.inspection.is_none()
            && plan.checked.is_empty();
        let rows = plan.buffers.iter().filter(|&(&object, _)| self.trace[object].table().is_some());
        let mut pieces = rows.flat_map(|(_, buffer)| &buffer.pieces).peekable();
        (is_settled && pieces.peek().is_some()).then_some(())?;
        let used =
            pieces.flat_map(|piece| [piece.when.atoms(), piece.low.atoms(), piece.high.atoms()]);
        let mut given = atoms.closure(used.flatten(), |_| true);
        given.retain(|&atom| {
            use AtomKind::{Distance, Input, IsSet, Load};
            matches!(atoms[atom].kind, Input(_) | IsSet(_) | Distance(..) | Load(_))
        });
        let is_named = |atom: &AtomId| matches!(atoms[*atom].kind, AtomKind::Named(_));
        (!atoms.closure(given.clone(), |_| true).iter().any(is_named)).then_some(given)
    }

    pub fn unless_rows_are_recalled(
        &mut self,
        given: &BTreeSet<AtomId>,
        covers: Vec<Stmt>,
    ) -> Vec<Stmt> {
        let (memos, name) = (self.names.made("known_rows"), self.names.made("given"));
        let mut values = Vec::from_iter(given.iter().map(|&atom| self.formula(&atom.into())));
        values.extend(given.is_empty().then(|| Expr::from(0)));
        let list = ty!("const $wide", wide = Type::wide()).array(values.len() as u64);
        let arguments =
            [Expr::from(&memos).address(), (&name).into(), expr!("sizeof($name)", name)];
        vec![
            Variable { storage: Storage::Static, ..Variable::new(ty!("void *"), memos) }.into(),
            Variable::new(list, name).with_value(Expr::List(values)).into(),
            Stmt::when(self.runtime("recall_rows", arguments).negation(), covers),
        ]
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
