//! What has become of the code around marked loops, which may lie in other files.

use itertools::Itertools;
use kernlift_ir::{Directive, ExprKind, Program, Span, Stmt};
use kernlift_plan::{Block, Loss, Offload, Shortfall, reaches};

use crate::Refused;

#[derive(Clone, Debug)]
pub struct BlockReport {
    /// In the source, counted from 1.
    pub line: usize,
    /// If not, it is a loop that stays as it is.
    pub is_formed: bool,
    pub summary: String,
    /// A line for each loop that stays on the host and each place that takes data back, and whether
    /// it is worth telling unasked: not for a loop without a directive.
    pub shortfalls: Vec<(String, bool)>,
}

fn line(program: &Program, span: Span) -> usize {
    program[span.file].line(span.start)
}

impl BlockReport {
    /// `None` if the reports on the block's directive say it all.
    pub(super) fn of(program: &Program, plan: &Offload, block: &Block) -> Option<BlockReport> {
        let is_marked = |stmt: &Stmt| program.directives_on(stmt).any(Directive::asks_for_kernel);
        let is_news = |Shortfall { loss, span, function, .. }: &Shortfall| {
            let mut is_asked = program.directives_within(*span).any(Directive::asks_for_kernel);
            for body in program.body(*function).into_iter() {
                body.walk_exprs(&mut |node| {
                    if let ExprKind::Call(callee, _) = node.kind
                        && span.contains(node.span)
                    {
                        is_asked |=
                            program.body(callee).is_some_and(|it| reaches(program, it, is_marked));
                    }
                });
            }
            *loss == Loss::Data || is_asked
        };
        let shortfalls = block.shortfalls.iter().map(|it| (block.describe(it), is_news(it)));
        let shortfalls = shortfalls.unique().collect_vec();
        (block.steps.len() > 1 || block.steps[0].stmt.span != block.span || !shortfalls.is_empty())
            .then(|| BlockReport {
                line: line(program, block.span),
                is_formed: true,
                summary: format!(
                    "a block starts here: {}",
                    program.in_users_names(&plan.summary())
                ),
                shortfalls,
            })
    }

    pub(super) fn refused(program: &Program, stmt: &Stmt, why: &Refused) -> BlockReport {
        let place = program.place(why.refusal.span);
        let summary = format!(
            "this loop is no block, so the data of its marked loops travels in each iteration: {} ({place})",
            why.refusal.reason
        );
        BlockReport {
            line: line(program, stmt.span),
            is_formed: false,
            summary,
            shortfalls: Vec::new(),
        }
    }

    /// Whether all its marked loops are kernels of one block, whose data stays on the device.
    pub fn is_whole(&self) -> bool {
        self.is_formed && !self.shortfalls.iter().any(|(_, is_news)| *is_news)
    }
}
