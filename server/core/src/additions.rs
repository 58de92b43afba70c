//! What an extraction adds that could as well be the user's own text. The header's stamp records
//! it, so that an undo takes away just that.

use std::ops::Range;
use std::path::Path;

use kernlift_generate::Stamp;
use kernlift_ir::{Stmt, StmtKind};

use crate::insert::Guard;
use crate::project::folder_of;
use crate::text::Kind;
use crate::{Insertion, Source};

const BRACES: &str = "braces";
const LINE_BREAK: &str = "line-break";
const BLANK_LINE: &str = "blank-line";

#[derive(Clone, Copy, Default)]
pub(crate) struct Additions {
    /// Around the guard, as the body of an `if` or a loop.
    pub braces: bool,
    /// After the first of those braces, since the loop began on that line.
    pub line_break: bool,
    /// After the `#include`, or after the run of generated ones that it is part of.
    pub blank_line: bool,
}

impl Additions {
    pub fn new(source: &Source, include: Option<&Insertion>, guard: &Guard) -> Additions {
        let braces = guard.unbraced_parent.is_some();
        Additions {
            braces,
            line_break: braces && !guard.begins_line(&source.text),
            blank_line: include.is_some_and(|line| {
                line.text.lines().count() > 1 || Additions::above(source, line.offset).blank_line
            }),
        }
    }

    pub fn read(source: &Source, header: &Path) -> Additions {
        let bytes = source.project.read(header).unwrap_or_default();
        let added = Stamp::read(&String::from_utf8_lossy(&bytes)).map(|stamp| stamp.additions);
        let has = |word: &str| added.iter().flatten().any(|recorded| recorded == word);
        Additions { braces: has(BRACES), line_break: has(LINE_BREAK), blank_line: has(BLANK_LINE) }
    }

    /// Those of the header that the line above `offset` includes.
    pub fn above(source: &Source, offset: usize) -> Additions {
        let text = &source.text;
        let mut includes = text.include_lines();
        let found = includes.find(|(piece, _)| text.line(piece.end) + 1 == text.line(offset));
        let read = |(_, name)| Additions::read(source, &folder_of(&source.path).join::<&str>(name));
        found.map(read).unwrap_or_default()
    }

    /// A generated `header` with this record.
    pub fn recorded_in(self, header: &str) -> String {
        let all =
            [(self.braces, BRACES), (self.line_break, LINE_BREAK), (self.blank_line, BLANK_LINE)];
        Stamp::with_additions(header, all.into_iter().filter_map(|(has, word)| has.then_some(word)))
    }
}

/// The braces around the `guard` in `function`, if the code means the same without them once only
/// the statement `inner` is left of the guard.
pub(crate) fn spare_braces(
    source: &Source,
    function: &Stmt,
    guard: &Range<usize>,
    inner: &Stmt,
) -> Option<Range<usize>> {
    let mut blocks = Vec::new();
    function.walk(&mut |stmt| {
        if matches!(stmt.kind, StmtKind::If { .. } | StmtKind::Loop(_)) {
            blocks.extend(stmt.children().into_iter().map(|child| unlabeled(child).span.range()));
        }
    });
    let text = &source.text;
    let mut before = text.pieces(0..guard.start).iter().filter(|piece| piece.kind != Kind::Comment);
    let open = before.next_back().filter(|piece| text.spelling(piece) == b"{")?;
    let after = text.pieces(guard.end..text.bytes().len());
    let close = after.first().filter(|piece| text.spelling(piece) == b"}")?;
    let next = after[1..].iter().find(|piece| piece.kind == Kind::Code);
    let captures_else = ends_in_open_if(inner) && next.is_some_and(|n| text.spelling(n) == b"else");
    Some(open.start..close.end).filter(|braces| blocks.contains(braces) && !captures_else)
}

fn unlabeled(stmt: &Stmt) -> &Stmt {
    match &stmt.kind {
        StmtKind::Labeled(_, inner) => unlabeled(inner),
        _ => stmt,
    }
}

fn ends_in_open_if(stmt: &Stmt) -> bool {
    match &stmt.kind {
        StmtKind::Block(_) => false,
        StmtKind::If { no: None, .. } | StmtKind::Extracted(..) | StmtKind::Unsupported(_) => true,
        StmtKind::Loop(found) => ends_in_open_if(&found.body),
        _ => stmt.children().last().is_some_and(|last| ends_in_open_if(last)),
    }
}
