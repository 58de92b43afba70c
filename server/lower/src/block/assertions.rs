//! An `assert` in the host's code, which fails in the words of the original.

use kernlift_ir::{self as ir, ExprKind, FileId};
use kernlift_kir::Expr;
use kernlift_runtime::layout::leading_piece;

use super::Import;
use crate::code::macros::as_macro_argument;
use crate::lowerer::Lowerer;

/// The words of some code, outside its comments and literals.
fn words(mut code: &str) -> Vec<&str> {
    let mut found = Vec::new();
    while let Some(first) = code.chars().next() {
        let is_letter = |sign: char| sign.is_alphanumeric() || "_$".contains(sign);
        let word = code.split(|sign| !is_letter(sign)).next().filter(|word| !word.is_empty());
        found.extend(word);
        code = &code[word.or_else(|| leading_piece(code)).map_or(first.len_utf8(), str::len)..];
    }
    found
}

impl Lowerer<'_> {
    /// The front end knows `assert` as a choice, of which one branch calls it.
    pub fn assertion(&mut self, expr: &ir::Expr) -> Option<Expr> {
        let (ExprKind::Choice(test, _, no), Some(_)) = (&expr.kind, &self.host_code) else {
            return None;
        };
        let ExprKind::Call(failure, _) = no.kind else { return None };
        let text = Expr::text(self.program.symbols.asserted_tests.get(&failure)?);
        let mut test = self.expr(test);
        if !self.code().is_plain {
            // A handler of the signal may look at the data.
            test = test.or(Expr::call("kernlift_release", [self.block_record()]));
        }
        let is_store = matches!(test, Expr::Assign(..));
        let test = if is_store { Expr::Grouped(test.into()) } else { as_macro_argument(test) };
        Some(Expr::call(
            "KERNLIFT_ASSERT",
            [test, text].into_iter().chain(self.whereabouts(no.span)),
        ))
    }

    /// Where the assertion at `span` says that it stands, and how the program finds its line after that has moved.
    fn whereabouts(&mut self, span: ir::Span) -> [Expr; 5] {
        let program = self.program;
        let (block, function) = (self.code().block, self.code().function);
        let written =
            String::from_utf8_lossy(program[span.file].bytes.get(span.range()).unwrap_or_default());
        let folder = program[FileId::MAIN].path.parent().filter(|_| span.file != FileId::MAIN);
        let path = folder.and_then(|folder| pathdiff::diff_paths(&program[span.file].path, folder));
        let (anchor, scope) = match function == program.entry {
            true => (format!("{}_on_device", self.name), block.span),
            false => (program[function].name.clone(), program[function].span),
        };
        let before = program[span.file].bytes.get(scope.start as usize..span.start as usize);
        let before =
            String::from_utf8_lossy(before.filter(|_| scope.contains(span)).unwrap_or_default());
        let word = words(&written).first().copied().unwrap_or_default();
        let count = words(&before).into_iter().filter(|found| *found == word).count();
        [
            self.import(Import::Position("__FILE__")).into(),
            Expr::text(path.unwrap_or_default().to_string_lossy().into_owned()),
            block.line(span).into(),
            Expr::text(&program[function].name),
            Expr::text(format!("{word} {} of {anchor}", count + 1)),
        ]
    }
}
