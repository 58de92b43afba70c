//! The user's comments, which generated code keeps.

use std::ops::Range;

use kernlift_ir::Comments;

use crate::syntax::Syntax;

fn text(node: Syntax, comment: &Range<usize>) -> String {
    node.file.text()[comment.clone()].trim_end().replace("\r\n", "\n")
}

/// The comments between the line of the code before a node, and the node.
pub fn above(node: Syntax) -> Vec<String> {
    let (source, previous) = (node.file.text(), node.end_of_previous());
    let all = node.file.comments(previous..node.range().start).iter();
    let comments =
        all.filter(|comment| previous == 0 || source[previous..comment.start].contains('\n'));
    comments.map(|comment| text(node, comment)).collect()
}

pub fn around(statement: Syntax) -> Comments {
    let (source, range) = (statement.file.text(), statement.range());
    let mut gap = source[statement.end_of_previous()..range.start].lines().skip(1);
    // That of a compound statement follows the brace on its first line.
    let body = statement.field("body").or(statement.field("consequence"));
    let end =
        body.filter(|body| body.kind() == "block").map_or(range.end, |body| body.range().start + 1);
    let next = statement.file.comments(end..source.len()).first();
    let beside = next
        .filter(|comment| source[end..comment.start].trim_start_matches([' ', '\t']).is_empty());
    let is_own = body.is_none() && statement.kind() != "block" || end != range.end;
    Comments {
        blank_line_before: gap.next().is_some_and(|line| line.trim().is_empty())
            && gap.next().is_some(),
        before: above(statement),
        beside: beside.filter(|_| is_own).map(|comment| text(statement, comment)),
    }
}
