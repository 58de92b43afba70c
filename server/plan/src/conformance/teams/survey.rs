//! Which threads run each statement of a block.

use std::collections::{BTreeMap, BTreeSet};

use kernlift_analysis::syntax::{continues, early_exit, has, settled_branch};
use kernlift_ir::{
    BinaryOp, Construct, Dialect, Directive, Expr, ExprId, ExprKind, FuncId, Initializer,
    Ownership, Program, Stmt, StmtId, StmtKind, Storage, TeamSize, UnaryOp, VarId,
};

use super::{Objection, Team};

pub const NUMBER: &str = "omp_get_thread_num";
pub const SIZE: &str = "omp_get_num_threads";

/// The functions of OpenMP that give any thread what they would give outside the team.
const NEUTRAL: [&str; 7] = [
    "omp_is_initial_device",
    "omp_get_wtime",
    "omp_get_wtick",
    "omp_get_num_procs",
    "omp_get_max_threads",
    "omp_get_default_device",
    "omp_get_initial_device",
];

/// The statement of a parallel region, or the body of a function that is called in one.
pub struct Scope<'p> {
    pub function: FuncId,
    pub stmt: &'p Stmt,
    pub team: Team<'p>,
    /// Whether generated code can tell the team's size here, whoever calls it.
    pub knows_size: bool,
    pub asks_size: bool,
}

impl Scope<'_> {
    pub fn is_region(&self) -> bool {
        self.team.directive.target == self.stmt.span
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The first thread alone runs it.
    Leader,
    /// All threads run it, each at its own pace.
    Plain,
    /// All threads run its own expressions. It has statements or callees in which they meet or part.
    Frame,
}

/// A statement that all threads come to.
pub struct Part<'p> {
    pub kind: Kind,
    pub stmt: &'p Stmt,
    pub scope: StmtId,
    /// The frames around it, and first its scope.
    pub around: Vec<StmtId>,
}

impl<'p> Part<'p> {
    /// Its statements. Those in a frame are parts of their own.
    pub fn statements(&self) -> Vec<&'p Stmt> {
        let mut found = Vec::new();
        match self.kind {
            Kind::Frame => found.push(self.stmt),
            _ => walk_live(self.stmt, &mut |inner| found.push(inner)),
        }
        found
    }

    pub fn nodes(&self) -> Vec<&'p Expr> {
        self.statements().into_iter().flat_map(nodes).collect()
    }
}

#[derive(Clone)]
struct Context<'p> {
    function: FuncId,
    scope: StmtId,
    team: Option<Team<'p>>,
    /// Whether a callee can tell the team's size.
    has_default_size: bool,
    /// While all threads run the code: the frames around it.
    around: Option<Vec<StmtId>>,
}

pub struct Survey<'p> {
    pub program: &'p Program,
    dialect: Dialect,
    pub scopes: BTreeMap<StmtId, Scope<'p>>,
    pub parts: Vec<Part<'p>>,
    /// The calls that ask for a thread's number.
    pub numbers: BTreeSet<ExprId>,
    /// Those that ask for the team's size, with their scopes.
    pub sizes: BTreeMap<ExprId, StmtId>,
    /// All statements that run within a team.
    pub inside: Vec<&'p Stmt>,
    /// The `threadprivate` variables, and whether what followers leave in them lasts.
    pub per_thread: BTreeMap<VarId, bool>,
    /// Whether work is shared out that no region of the block holds.
    pub has_orphans: bool,
    /// The bodies of the functions that are also called where the size is not known.
    unsized_bodies: BTreeSet<StmtId>,
    seen: BTreeSet<(FuncId, bool, bool, bool)>,
}

/// Visits a statement and those in it, but for the branches that constants rule out.
pub fn walk_live<'s>(stmt: &'s Stmt, visit: &mut impl FnMut(&'s Stmt)) {
    match settled_branch(stmt) {
        Some(branch) => branch.into_iter().for_each(|branch| walk_live(branch, visit)),
        None => {
            visit(stmt);
            stmt.children().into_iter().for_each(|child| walk_live(child, visit));
        }
    }
}

/// The expressions of a statement itself, with all their operands.
pub fn nodes(stmt: &Stmt) -> Vec<&Expr> {
    let mut found = Vec::new();
    stmt.expressions().into_iter().for_each(|expr| expr.walk(&mut |node| found.push(node)));
    found
}

pub fn bare(expr: &Expr) -> &Expr {
    if let ExprKind::Convert { operand, .. } = &expr.kind { bare(operand) } else { expr }
}

pub fn callee(node: &Expr) -> Option<FuncId> {
    if let ExprKind::Call(function, _) = node.kind { Some(function) } else { None }
}

/// A statement, those in it, and those of the functions that they call.
pub fn reached<'p>(program: &'p Program, stmt: &'p Stmt) -> Vec<&'p Stmt> {
    let (mut found, mut seen, mut next) = (Vec::new(), BTreeSet::new(), 0);
    walk_live(stmt, &mut |inner| found.push(inner));
    while let Some(&stmt) = found.get(next) {
        let called =
            nodes(stmt).into_iter().filter_map(callee).filter(|&called| seen.insert(called));
        for body in called.filter_map(|called| program.body(called)) {
            walk_live(body, &mut |inner| found.push(inner));
        }
        next += 1;
    }
    found
}

impl<'p> Survey<'p> {
    pub fn of(
        program: &'p Program,
        statements: &[&'p Stmt],
        dialect: Dialect,
    ) -> Result<Survey<'p>, Objection> {
        let owned = program.directives.iter().flat_map(|directive| &directive.owned);
        let per_thread = owned.filter_map(|(var, how)| match how {
            Ownership::PerThread { is_lasting } => Some((*var, *is_lasting)),
            _ => None,
        });
        let mut survey = Survey {
            program,
            dialect,
            scopes: BTreeMap::new(),
            parts: Vec::new(),
            numbers: BTreeSet::new(),
            sizes: BTreeMap::new(),
            inside: Vec::new(),
            per_thread: per_thread.collect(),
            has_orphans: false,
            unsized_bodies: BTreeSet::new(),
            seen: BTreeSet::new(),
        };
        let outside = Context {
            function: program.entry,
            scope: StmtId::NEW,
            team: None,
            has_default_size: false,
            around: None,
        };
        statements.iter().try_for_each(|stmt| survey.statement(stmt, &outside))?;
        for (id, scope) in &mut survey.scopes {
            scope.knows_size &= !survey.unsized_bodies.contains(id);
        }
        Ok(survey)
    }

    /// The directive of this kind before a statement.
    pub fn directive(&self, stmt: &Stmt, construct: Construct) -> Option<&'p Directive> {
        let mut on = self.program.directives_on(stmt);
        on.find(|directive| directive.dialect == self.dialect && directive.is(construct))
    }

    pub fn is_call_of(&self, node: &Expr, name: &str) -> bool {
        callee(node)
            .map(|called| &self.program[called])
            .is_some_and(|called| called.name == name && called.definition.is_err())
    }

    pub fn shows_iterations(&self, part: &Part) -> Objection {
        let place = self.program.place(part.stmt.span);
        let team = self.scopes[&part.scope].team;
        team.object(format!("show which iterations of the loop at {place} each has run"))
    }

    /// Whether a value is the thread's number, at a statement of `scope`.
    fn is_number(&self, value: &Expr, scope: &Stmt) -> bool {
        let Some(var) = bare(value).var() else { return self.is_call_of(bare(value), NUMBER) };
        let stored = |stmt: &Stmt| {
            let mut values = Vec::new();
            if let StmtKind::Declare(all) = &stmt.kind {
                let given =
                    all.iter().filter(|one| one.var == var).flat_map(|one| &one.initializer);
                let given = given.flat_map(Initializer::values);
                values.extend(given.map(|value| self.is_call_of(bare(value), NUMBER)));
            }
            for node in nodes(stmt) {
                match &node.kind {
                    ExprKind::Assign(place, value) if place.var() == Some(var) => {
                        values.push(self.is_call_of(bare(value), NUMBER))
                    }
                    ExprKind::AddressOf(place) if place.var() == Some(var) => values.push(false),
                    _ => values
                        .extend(node.target().filter(|it| it.var() == Some(var)).map(|_| false)),
                }
            }
            values
        };
        let mut before = scope.children().into_iter().filter(|it| it.span.end <= value.span.start);
        self.program[var].storage != Storage::Static
            && before.any(|stmt| !stored(stmt).is_empty())
            && !has(scope, |stmt| stored(stmt).contains(&false))
    }

    /// Whether a statement is `if (omp_get_thread_num() == 0) ...`, which means `master`.
    fn picks_first_thread(&self, stmt: &Stmt, scope: StmtId) -> bool {
        let StmtKind::If { condition, no: None, .. } = &stmt.kind else { return false };
        let number = match &bare(condition).kind {
            ExprKind::Unary(UnaryOp::Not, number) => number,
            ExprKind::Binary(BinaryOp::Equal, number, zero) if zero.constant() == Some(0) => number,
            ExprKind::Binary(BinaryOp::Equal, zero, number) if zero.constant() == Some(0) => number,
            _ => return false,
        };
        self.is_number(number, self.scopes[&scope].stmt)
            && early_exit(stmt).is_none()
            && !continues(stmt)
    }

    fn is_for_leader(&self, stmt: &Stmt) -> bool {
        [Construct::Loop, Construct::Single]
            .iter()
            .any(|&kind| self.directive(stmt, kind).is_some())
    }

    /// Whether threads meet or part in a statement, or in what it calls.
    fn is_collective(&self, stmt: &'p Stmt) -> bool {
        let has_barrier = |inner: &Stmt| {
            let mut within = self.program.directives_within(inner.span);
            within.any(|directive| directive.is(Construct::Barrier))
        };
        reached(self.program, stmt).into_iter().any(|inner| {
            self.is_for_leader(inner)
                || self.directive(inner, Construct::Threads).is_some()
                || (matches!(inner.kind, StmtKind::Block(_)) && has_barrier(inner))
        })
    }

    /// Whether a function has to be looked at statement by statement when all threads call it.
    pub fn is_scope(&self, function: FuncId) -> bool {
        let is_own = |node: &Expr| {
            self.is_call_of(node, NUMBER)
                || node.var().is_some_and(|var| self.per_thread.contains_key(&var))
        };
        self.program.body(function).is_some_and(|body| {
            self.is_collective(body)
                || reached(self.program, body).into_iter().flat_map(nodes).any(is_own)
        })
    }

    fn statement(&mut self, stmt: &'p Stmt, outer: &Context<'p>) -> Result<(), Objection> {
        if let Some(branch) =
            settled_branch(stmt).filter(|_| self.program.directives_on(stmt).next().is_none())
        {
            return branch.map_or(Ok(()), |branch| self.statement(branch, outer));
        }
        let mut context = match self.directive(stmt, Construct::Threads) {
            Some(directive) => self.region(stmt, directive, outer)?,
            None => outer.clone(),
        };
        self.has_orphans |= context.team.is_none() && self.is_for_leader(stmt);
        let mut is_frame = false;
        if let Some(around) = &mut context.around {
            let is_exclusive = self.directive(stmt, Construct::Exclusive).is_some();
            let parent = self.parts.last().and_then(|part| part.stmt.as_loop());
            let starts_loop =
                parent.is_some_and(|code| code.init.iter().any(|it| it.id == stmt.id));
            let kind = match (self.calls_scope(stmt), context.team) {
                _ if self.is_for_leader(stmt) => Kind::Leader,
                _ if self.picks_first_thread(stmt, context.scope) => Kind::Leader,
                (true, Some(team)) if is_exclusive => {
                    let place = self.program.place(stmt.span);
                    return Err(team.object(format!("take turns at {place}")));
                }
                _ if is_exclusive => Kind::Plain,
                (true, _) => Kind::Frame,
                _ if starts_loop || matches!(stmt.kind, StmtKind::Block(_)) => Kind::Frame,
                _ if self.is_collective(stmt) => Kind::Frame,
                _ => Kind::Plain,
            };
            self.parts.push(Part { kind, stmt, scope: context.scope, around: around.clone() });
            around.push(stmt.id);
            is_frame = kind == Kind::Frame;
        }
        if !is_frame {
            context.around = None;
        }
        self.inside.extend(context.team.map(|_| stmt));
        nodes(stmt).into_iter().try_for_each(|node| self.call(node, &context))?;
        stmt.children().into_iter().try_for_each(|child| self.statement(child, &context))
    }

    fn calls_scope(&self, stmt: &'p Stmt) -> bool {
        let mut found = false;
        walk_live(stmt, &mut |inner| {
            found = found
                || nodes(inner).into_iter().filter_map(callee).any(|called| self.is_scope(called));
        });
        found
    }

    fn region(
        &mut self,
        stmt: &'p Stmt,
        directive: &'p Directive,
        outer: &Context<'p>,
    ) -> Result<Context<'p>, Objection> {
        let team = Team { directive, function: outer.function };
        let is_repeated = |outer: &Team| outer.directive.combines("parallel");
        if let Some(all) = outer.team.filter(is_repeated).filter(|_| outer.around.is_some()) {
            return Err(
                all.object(format!("each start a team at {}", self.program.place(stmt.span)))
            );
        }
        let mut around = self.program.directives_around(stmt.span);
        let knows_size = outer.team.is_none()
            && directive.dialect == Dialect::OpenMp
            && directive.team_size == TeamSize::Several
            && !around.any(|found| found.is(Construct::Device) || found.combines("teams"));
        let function = outer.function;
        let scope = Scope { function, stmt, team, knows_size, asks_size: false };
        self.scopes.entry(stmt.id).or_insert(scope).knows_size &= knows_size;
        Ok(Context {
            function,
            scope: stmt.id,
            team: Some(team),
            has_default_size: knows_size && directive.conditions.is_empty(),
            around: Some(vec![stmt.id]),
        })
    }

    fn call(&mut self, node: &'p Expr, context: &Context<'p>) -> Result<(), Objection> {
        let Some(function) = callee(node) else { return Ok(()) };
        let name = &*self.program[function].name;
        let Some(body) = self.program.body(function) else {
            let Some(team) = context.team else { return Ok(()) };
            match name {
                NUMBER => _ = self.numbers.insert(node.id),
                SIZE => {
                    self.sizes.insert(node.id, context.scope);
                    self.scopes.entry(context.scope).and_modify(|scope| scope.asks_size = true);
                }
                _ if NEUTRAL.contains(&name)
                    || !(name.starts_with("omp_") || name.starts_with("acc_")) => {}
                _ => return Err(team.object(format!("call {name}"))),
            }
            return Ok(());
        };
        let by_all = context.around.is_some() && self.is_scope(function);
        if !self.seen.insert((function, context.team.is_some(), context.has_default_size, by_all)) {
            return Ok(());
        }
        if !context.has_default_size {
            self.unsized_bodies.insert(body.id);
        }
        if let Some(team) = context.team {
            let scope = Scope { function, stmt: body, team, knows_size: true, asks_size: false };
            self.scopes.entry(body.id).or_insert(scope);
        }
        let around = by_all.then(|| vec![body.id]);
        self.statement(body, &Context { function, scope: body.id, around, ..context.clone() })
    }
}
