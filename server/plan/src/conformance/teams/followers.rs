//! What the followers of a team do that has to be repeated for them.

use std::collections::{BTreeMap, BTreeSet};

use kernlift_analysis::Surroundings;
use kernlift_ir::{Allotment, Construct, Span, StmtId, VarId};

use super::Objection;
use super::flows::{Flow, Value, varying};
use super::numbers::Numbered;
use super::shares::Counted;
use super::survey::{Kind, Part, Scope, Survey};
use super::variables::{Constant, Variables};

/// A loop that is run one thread's share at a time, or a statement in which each thread finds its own.
pub struct Divided<'s, 'p> {
    pub part: &'s Part<'p>,
    /// For a loop that a directive shares out.
    pub counted: Option<Counted<'p>>,
    /// The variables of a thread that it uses, and whether it changes them.
    pub variables: BTreeMap<VarId, bool>,
}

#[derive(Default)]
pub struct Followers<'s, 'p> {
    pub constants: BTreeMap<VarId, Constant<'p>>,
    /// The parts that are repeated.
    pub repeated: BTreeMap<StmtId, &'s Part<'p>>,
    pub divided: BTreeMap<StmtId, Divided<'s, 'p>>,
    /// The variables of which each follower needs its own, with their scopes.
    pub stored: BTreeSet<(StmtId, VarId)>,
    /// The loops that may show which thread has run an iteration, each with the variables of a thread that it uses.
    pub telling: BTreeMap<StmtId, BTreeSet<VarId>>,
    /// Of those, the ones whose results depend on it.
    pub split: BTreeSet<StmtId>,
}

impl<'s, 'p> Followers<'s, 'p> {
    /// Divides the telling loops whose iterations are shared out in one of these `ways`.
    pub fn of(
        survey: &'s Survey<'p>,
        numbered: &Numbered<'s, 'p>,
        ways: &[Allotment],
    ) -> Result<Followers<'s, 'p>, Objection> {
        let mut divided = BTreeMap::new();
        loop {
            let followers = Followers::dividing(survey, numbered, &divided)?;
            let (known, parts) = (divided.len(), survey.parts.iter());
            divided.extend(parts.filter_map(|part| {
                let directive = survey.directive(part.stmt, Construct::Loop);
                let way = directive.map_or(Allotment::Unstated, |found| found.allotment);
                let named = followers.telling.get(&part.stmt.id)?;
                ways.contains(&way).then(|| (part.stmt.id, named.clone()))
            }));
            if divided.len() == known {
                return Ok(followers);
            }
        }
    }

    pub fn needs_size(&self, id: StmtId, scope: &Scope) -> bool {
        let divided = self.divided.values().map(|divided| &divided.part);
        scope.asks_size || self.repeated.values().chain(divided).any(|part| part.scope == id)
    }

    fn dividing(
        survey: &'s Survey<'p>,
        numbered: &Numbered<'s, 'p>,
        divided: &BTreeMap<StmtId, BTreeSet<VarId>>,
    ) -> Result<Followers<'s, 'p>, Objection> {
        let mut unsteady: BTreeSet<_> = divided.values().flatten().copied().collect();
        unsteady.retain(|&var| survey.program[var].ty.array().is_none());
        let variables = Variables::of(survey, &unsteady);
        let flows = variables.all_flows()?;
        let varying = varying(survey, &flows);
        let shows = |flow: &&Flow| match flow.part.kind {
            Kind::Leader => divided.contains_key(&flow.part.stmt.id),
            _ => {
                flow.is_counted
                    || (flow.has_effects && (flow.is_source || !flow.inputs.is_disjoint(&varying)))
            }
        };
        let shows_split = |flow: &&Flow<'s, 'p>| {
            let directive = survey.directive(flow.part.stmt, Construct::Loop);
            directive.is_some_and(|found| found.allotment != Allotment::OnRequest)
                && variables.shows_split(flow, &flows, &varying)
        };
        let split = flows.iter().filter(shows_split).map(|flow| flow.part.stmt.id).collect();
        let mut search = Search {
            survey,
            flows: &flows,
            varying: &varying,
            waiting: flows.iter().filter(shows).map(|flow| (flow, flow.part.stmt.span)).collect(),
            used: BTreeSet::new(),
            followers: Followers { constants: variables.constants, split, ..Followers::default() },
        };
        while let Some((flow, cause)) = search.waiting.pop() {
            match divided.contains_key(&flow.part.stmt.id) {
                true => search.divide(flow, numbered)?,
                false => search.repeat(flow, cause)?,
            }
        }
        let Search { used, mut followers, .. } = search;
        for Flow { part, inputs, outputs, .. } in &flows {
            let (id, results) = (part.stmt.id, outputs.iter().filter_map(Value::variable));
            let results: Vec<_> = results.filter(|var| used.contains(var)).collect();
            let is_telling = match survey.directive(part.stmt, Construct::Loop) {
                Some(_) => {
                    followers.split.contains(&id)
                        || !results.is_empty()
                        || numbered.is_used_in(part.stmt)
                }
                None => {
                    let mut loops = numbered.shared_by_hand(part.stmt).into_iter();
                    followers.repeated.contains_key(&id)
                        && loops.any(|it| part.stmt.span.contains(it.span))
                }
            };
            let is_array = |var: VarId| survey.program[var].ty.array().is_some();
            let has_array = results.iter().copied().any(is_array)
                || followers.split.contains(&id)
                    && outputs.iter().filter_map(Value::variable).any(is_array);
            if divided.contains_key(&id) && has_array {
                return Err(survey.shows_iterations(part));
            }
            if is_telling {
                let named = inputs.union(outputs).filter_map(Value::variable);
                followers.telling.insert(id, named.collect());
            }
        }
        Ok(followers)
    }
}

struct Search<'a, 's, 'p> {
    survey: &'s Survey<'p>,
    flows: &'a [Flow<'s, 'p>],
    varying: &'a BTreeSet<Value>,
    /// Each with the statement for whose sake it is needed.
    waiting: Vec<(&'a Flow<'s, 'p>, Span)>,
    /// The variables whose values in the followers matter.
    used: BTreeSet<VarId>,
    followers: Followers<'s, 'p>,
}

impl<'a, 's, 'p> Search<'a, 's, 'p> {
    fn values(&self, flow: &'a Flow) -> impl Iterator<Item = Value> + use<'a> {
        let varying = self.varying;
        flow.inputs.union(&flow.outputs).filter(|value| varying.contains(value)).copied()
    }

    /// The parts in which followers set a variable.
    fn setting(&self, var: VarId) -> impl Iterator<Item = &'a Flow<'s, 'p>> + use<'a, 's, 'p> {
        self.flows.iter().filter(move |flow| {
            flow.part.kind != Kind::Leader && flow.outputs.contains(&Value::Variable(var))
        })
    }

    /// Gives each follower its own of a variable, if that can be done.
    fn store(&mut self, part: &Part, var: VarId, cause: Span) -> bool {
        if !can_store(self.survey, &self.survey.scopes[&part.scope], var) {
            return false;
        }
        if self.followers.stored.insert((part.scope, var)) {
            self.waiting.extend(self.setting(var).map(|flow| (flow, cause)));
        }
        true
    }

    fn repeat(&mut self, flow: &'a Flow<'s, 'p>, cause: Span) -> Result<(), Objection> {
        let (part, program) = (flow.part, self.survey.program);
        let scope = &self.survey.scopes[&part.scope];
        let object = || {
            let place = program.place(cause);
            scope.team.object(format!("each run {place}, so that their number matters"))
        };
        if part.kind == Kind::Frame || !scope.knows_size {
            return Err(object());
        }
        self.followers.repeated.insert(part.stmt.id, part);
        for value in self.values(flow) {
            let var = value.variable().ok_or_else(object)?;
            self.used.insert(var);
            if !self.followers.constants.contains_key(&var) && !self.store(part, var, cause) {
                return Err(object());
            }
        }
        Ok(())
    }

    /// The shares have the first thread's arrays in common, so these must start alike.
    fn divide(&mut self, flow: &'a Flow<'s, 'p>, numbered: &Numbered) -> Result<(), Objection> {
        let (part, survey, program) = (flow.part, self.survey, self.survey.program);
        let (scope, object) = (&survey.scopes[&part.scope], || survey.shows_iterations(part));
        let counted = match part.kind {
            Kind::Leader => Some(Counted::of(program, part.stmt).ok_or_else(object)?),
            _ => None,
        };
        if !scope.knows_size || numbered.is_asked_by_callee(part.stmt) {
            return Err(object());
        }
        let surroundings = Surroundings::within(program, scope.function, part.stmt);
        let mut variables = BTreeMap::new();
        for value in self.values(flow) {
            let var = value.variable().ok_or_else(object)?;
            let is_alike = self.followers.constants.contains_key(&var)
                || (self.setting(var).next().is_none() && program[var].ty.array().is_some());
            let is_left_by = |other: &Flow| {
                other.part.kind == Kind::Leader
                    && other.part.stmt.id != part.stmt.id
                    && other.outputs.contains(&value)
            };
            if is_alike
                && self.followers.split.contains(&part.stmt.id)
                && self.flows.iter().any(is_left_by)
            {
                return Err(object());
            }
            if is_alike {
                continue;
            }
            let is_lent = surroundings.is_exposed(var) && !survey.per_thread.contains_key(&var);
            if is_lent || !self.store(part, var, part.stmt.span) {
                return Err(object());
            }
            self.used.insert(var);
            variables.insert(var, flow.outputs.contains(&value));
        }
        self.followers.divided.insert(part.stmt.id, Divided { part, counted, variables });
        Ok(())
    }
}

/// Whether followers can keep a variable in an array with an item for each.
fn can_store(survey: &Survey, scope: &Scope, var: VarId) -> bool {
    let (program, definition) = (survey.program, &survey.program[scope.function].definition);
    let is_parameter = definition.iter().any(|definition| definition.parameters.contains(&var));
    let ty = &program[var].ty;
    ty.array().is_none()
        && program.layout(ty).is_some_and(|layout| layout.size <= 64)
        && ty
            .pointee()
            .is_none_or(|target| target.array().is_none() || target.element_count().is_some())
        && match survey.per_thread.get(&var) {
            Some(is_lasting) => !is_lasting && scope.is_region(),
            None => scope.is_region() || !is_parameter,
        }
}
