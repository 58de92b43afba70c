//! Parallel regions as serial code.
//!
//! Generated code is the first thread of each team. It takes all iterations, and all that a single
//! thread does. The other threads, its *followers*, only run the rest of the region. That mostly
//! leaves no trace. Where it does, a loop over the followers repeats the statement. A loop that may
//! show which thread has run an iteration is divided into the threads' shares.

mod flows;
mod followers;
mod numbers;
mod replay;
mod shares;
mod slots;
mod splits;
mod survey;
mod variables;

use kernlift_ir::{
    Allotment, Code, Construct, Dialect, Directive, FuncId, Program, Refusal, Span, Stmt, StmtId,
};

use super::Objection;
use followers::Followers;
use numbers::Numbered;
use survey::{Kind, Scope, Survey};

/// How the threads of a dialect take part in some statements.
pub(super) struct Teams {
    /// A program in which one thread does what the teams do. `None` if the statements do as they are.
    pub serial: Option<Program>,
    /// The functions that mean something else, or lose their threads, when one thread calls them as they are.
    pub functions: Vec<FuncId>,
    /// The loops that a team shares.
    pub loops: Vec<Span>,
    /// Those that its threads share by their numbers, each with what is wrong if the host runs it.
    pub by_hand: Vec<(Span, Objection)>,
    /// Whether they share out work to a team that a caller may have started.
    pub has_orphans: bool,
}

impl Teams {
    /// Objects where real threads are needed.
    pub fn of(
        program: &Program,
        statements: &[&Stmt],
        dialect: Dialect,
    ) -> Result<Teams, Objection> {
        let survey = Survey::of(program, statements, dialect)?;
        let numbered = Numbered::of(&survey);
        let dividing = |ways: &[Allotment]| {
            let followers = Followers::of(&survey, &numbered, ways)?;
            numbers::check(&numbered, &followers).map(|()| followers)
        };
        let followers = dividing(&[Allotment::Even, Allotment::Unstated])
            .or_else(|_| dividing(&[Allotment::Even]))?;
        let mut shared = survey.parts.iter().collect::<Vec<_>>();
        shared.retain(|part| survey.directive(part.stmt, Construct::Loop).is_some());
        let needs_team = |(id, scope): &(&StmtId, &Scope)| {
            !scope.is_region()
                && (followers.needs_size(**id, scope)
                    || shared.iter().any(|part| part.scope == **id))
        };
        let divided = followers.divided.values().map(|divided| &divided.part);
        let by_all = followers.repeated.values().chain(divided).filter(|it| it.kind == Kind::Plain);
        let by_hand = by_all.flat_map(|part| {
            numbered.shared_by_hand(part.stmt).into_iter().map(|found| {
                let place = program.place(found.span);
                let deed = format!(
                    "each have work of their own in the loop at {place}, which is no kernel"
                );
                (found.span, survey.scopes[&part.scope].team.object(deed))
            })
        });
        Ok(Teams {
            by_hand: by_hand.collect(),
            serial: replay::rewrite(&survey, &followers)?,
            functions: survey.scopes.iter().filter(needs_team).map(|(_, it)| it.function).collect(),
            loops: shared.iter().map(|part| part.stmt.span).collect(),
            has_orphans: survey.has_orphans,
        })
    }
}

/// A team, and the function that starts it.
#[derive(Clone, Copy)]
struct Team<'p> {
    directive: &'p Directive,
    function: FuncId,
}

impl Team<'_> {
    /// `deed` follows "the threads of ...".
    fn object(self, deed: impl std::fmt::Display) -> Objection {
        let reason = format!("the threads of {} {deed}", self.directive.quoted());
        let refusal = Refusal::new(Code::Directive, self.directive.span, reason);
        Objection::new(refusal, self.function)
    }
}
