//! A plan for people, with its formulas in the user's own names.

use itertools::Itertools;
use kernlift_analysis::{Cond, Piece, Role};
use kernlift_kir::{AXES, Expr};
use kernlift_plan::{Buffer, Direction, Plan};
use kernlift_runtime::Target;

use crate::Options;
use crate::lowerer::{Lowerer, Side};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArrayUse {
    pub name: String,
    /// In elements, both ends included: "0 to n - 1".
    pub range: String,
    pub direction: String,
}

/// What a plan does, as plain text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub threads: Vec<String>,
    pub arrays: Vec<ArrayUse>,
    pub reductions: Vec<String>,
    pub checks: Vec<String>,
}

/// `spell` gives the text of a formula.
pub fn describe(plan: &Plan, spell: fn(&Expr) -> String) -> Description {
    let mut lowerer =
        Lowerer::new(plan, Target::OpenCl, "", Options::default(), &Default::default());
    (lowerer.scope.side, lowerer.launcher.is_describing) = (Side::Host, true);
    lowerer.describe(&|formula| spell(formula).replace("kernlift_", ""))
}

impl Lowerer<'_> {
    fn describe(mut self, plain: &dyn Fn(&Expr) -> String) -> Description {
        let (plan, trace) = (self.plan, self.trace);
        let threads = plan.levels.iter().map(|level| {
            let axis = if plan.skew.is_some() {
                " in waves".to_owned()
            } else if !plan.has_partials() {
                format!(" along {}", AXES[level.axis])
            } else {
                String::new()
            };
            format!(
                "{}: {} threads{axis}",
                plan.counter(level),
                plain(&self.formula(&level.threads))
            )
        });
        let threads = threads.collect();
        let used =
            plan.buffers.iter().filter(|(object, _)| trace.accesses_of(**object).next().is_some());
        let arrays = used.map(|(&object, buffer)| ArrayUse {
            name: trace[object].name.clone(),
            range: self.range(buffer, trace[object].table().is_some(), plain),
            direction: match &buffer.direction {
                Direction::In => "in".to_owned(),
                Direction::Scratch => "a copy for each thread; the last comes back".to_owned(),
                Direction::Overwrite { when, is_read: false } if *when == Cond::TRUE => {
                    "out".to_owned()
                }
                Direction::Overwrite { when, is_read: false } => {
                    format!("out, and in unless {}", plain(&self.condition(when)))
                }
                Direction::Update | Direction::Overwrite { .. } => "in and out".to_owned(),
            },
        });
        let arrays = arrays.collect();
        let reductions = plan.scalars.iter().filter_map(|(&input, scalar)| match scalar.role {
            Role::Reduction { fold, .. } => Some(format!("{}: {}", trace[input].name, fold.noun())),
            Role::Companion(of) => {
                Some(format!("{}: set along with {}", trace[input].name, trace[of].name))
            }
            Role::Private { .. } if scalar.is_live => {
                Some(format!("{}: its last value", trace[input].name))
            }
            _ => None,
        });
        let atomic =
            plan.atomic_arrays().into_iter().map(|name| format!("{name}: updated atomically"));
        let tested = plan.conditions().map(|check| {
            format!("{}, so that {}", plain(&self.condition(&check.cond)), check.purpose)
        });
        Description {
            threads,
            arrays,
            reductions: reductions.chain(atomic).collect(),
            checks: tested.chain(plan.memory_checks()).collect(),
        }
    }

    fn range(&mut self, buffer: &Buffer, is_rows: bool, plain: &dyn Fn(&Expr) -> String) -> String {
        let mut piece = |piece: &Piece| {
            let ends = [&piece.low, &piece.high].map(|end| plain(&self.formula(end)));
            let when = (piece.when != Cond::TRUE)
                .then(|| format!(" if {}", plain(&self.condition(&piece.when))));
            ends.into_iter().dedup().join(" to ") + &when.unwrap_or_default()
        };
        match buffer.possible.iter().chain(&buffer.pieces).map(&mut piece).unique().join("; ") {
            _ if buffer.is_dynamic => "depends on the data, and is found at run time".to_owned(),
            text if text.is_empty() => "nothing".to_owned(),
            text if is_rows => format!("in each row, {text}"),
            text => text,
        }
    }
}
