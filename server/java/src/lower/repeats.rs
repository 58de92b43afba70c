//! Code may store one new object in two places, and each would get an object of its own.
//!
//! Where that may happen through a variable, the runtime looks out for equal objects. Where it may happen
//! through an array or a field, the kernel leaves the work to the loop if it finds a new object there.

use std::collections::{BTreeMap, BTreeSet};

use kernlift_ir::limits::PURE_CALLS;
use kernlift_ir::{
    BinaryOp, Expr, ExprId, ExprKind, FuncId, Initializer, Program, RecordId, Stmt, StmtKind, Type,
    VarId, edit_exprs,
};

use super::Lowerer;
use super::objects::is_place;
use crate::types::Primitive;

/// Positions of members, from the outside in.
type Path = Vec<usize>;
/// The calls that lead to some code.
type Context = Vec<ExprId>;

/// Follows stored values back to where they come from.
#[derive(Default)]
struct Search<'p> {
    /// What each variable, or a member of it, may be set to.
    sources: BTreeMap<VarId, Vec<(Path, &'p Expr)>>,
    /// What each parameter is given, at any call.
    arguments: BTreeMap<VarId, Vec<&'p Expr>>,
    /// The calls whose results are being followed.
    calls: Vec<&'p Expr>,
    /// The reads of variables that happen again and again for one declaration.
    repeated: BTreeSet<ExprId>,
    /// The variables that may be set through a pointer.
    allocated: BTreeSet<VarId>,
    seen: BTreeSet<(Context, ExprId, Path)>,
    uses: BTreeMap<(Context, VarId), Vec<(ExprId, Path)>>,
    made: BTreeSet<RecordId>,
    copied: BTreeSet<RecordId>,
    /// The reads of arrays and fields, each with the path to the object that is stored; its type, and that object's.
    loads: BTreeMap<(ExprId, Path), (Type, RecordId)>,
}

fn variable_path(place: &Expr) -> Option<(VarId, Path)> {
    let ExprKind::Member(whole, position) = &place.kind else {
        return Some((place.var()?, Vec::new()));
    };
    variable_path(whole).map(|(var, path)| (var, [path, vec![*position]].concat()))
}

/// A struct and all that lie in it.
fn records_in(program: &Program, record: RecordId) -> Vec<RecordId> {
    let inner = program[record].fields.iter().filter_map(|field| field.ty.record());
    inner.flat_map(|inner| records_in(program, inner)).chain([record]).collect()
}

impl<'p> Search<'p> {
    /// `local` are the variables that the innermost loop around `stmt` declares, or `None` outside any.
    fn survey(&mut self, program: &'p Program, stmt: &'p Stmt, local: Option<&BTreeSet<VarId>>) {
        let mut declared = BTreeSet::new();
        if let Some(code) = stmt.as_loop() {
            code.body.walk(&mut |inner| {
                if let StmtKind::Declare(all) = &inner.kind {
                    declared.extend(all.iter().map(|declaration| declaration.var));
                }
            });
        }
        let local = stmt.as_loop().map(|_| &declared).or(local);
        if let StmtKind::Declare(all) = &stmt.kind {
            for declaration in all {
                match (&declaration.initializer, program[declaration.var].ty.record()) {
                    (Some(Initializer::Value(value)), Some(_)) => {
                        self.note(declaration.var, Vec::new(), value)
                    }
                    (Some(Initializer::List(_)), Some(record)) => drop(self.made.insert(record)),
                    _ => {}
                }
            }
        }
        for expr in stmt.expressions() {
            expr.walk(&mut |node| match &node.kind {
                ExprKind::Var(var) if local.is_some_and(|local| !local.contains(var)) => {
                    self.repeated.insert(node.id);
                }
                ExprKind::Assign(target, value) => {
                    variable_path(target)
                        .into_iter()
                        .for_each(|(var, path)| self.note(var, path, value));
                }
                ExprKind::Call(function, arguments) => {
                    let parameters =
                        program[*function].definition.iter().flat_map(|found| &found.parameters);
                    parameters.zip(arguments).for_each(|(&var, value)| {
                        self.arguments.entry(var).or_default().push(value)
                    });
                }
                ExprKind::Literal(_) => self.made.extend(node.ty.record()),
                _ => {}
            });
        }
        stmt.children().into_iter().for_each(|child| self.survey(program, child, local));
    }

    fn note(&mut self, var: VarId, path: Path, value: &'p Expr) {
        if value.ty.record().is_some() {
            self.sources.entry(var).or_default().push((path, value));
        }
    }

    /// Notes that the object at `path` in the value of `expr` is stored, with all in it.
    fn follow(&mut self, program: &'p Program, expr: &'p Expr, path: &[usize]) {
        let wanted =
            path.iter().try_fold(&expr.ty, |ty, &at| Some(&program[ty.record()?].fields[at].ty));
        let Some(record) = wanted.and_then(|ty| ty.record()) else { return };
        let context: Vec<_> = self.calls.iter().map(|call| call.id).collect();
        if !self.seen.insert((context.clone(), expr.id, path.to_vec())) {
            return;
        }
        let is_allocated =
            |node: &Expr| node.var().is_some_and(|var| self.allocated.contains(&var));
        match &expr.kind {
            _ if self.seen.len() > PURE_CALLS => self.copied.extend(self.made.iter()),
            // One that the guard has passed, and that never changes.
            ExprKind::Deref(_) if path.is_empty() => {}
            _ if is_place(expr) && expr.root_variable().is_none() && !expr.any(&is_allocated) => {
                self.loads.insert((expr.id, path.to_vec()), (expr.ty.clone(), record));
            }
            ExprKind::Literal(initializer) => {
                let Initializer::List(items) = &**initializer else { return };
                for (at, item) in items.iter().enumerate() {
                    if let Some(Initializer::Value(value)) = item
                        && path.first().is_none_or(|&first| first == at)
                    {
                        self.follow(program, value, path.get(1..).unwrap_or_default());
                    }
                }
            }
            ExprKind::Member(whole, at) => self.follow(program, whole, &[&[*at], path].concat()),
            ExprKind::Choice(_, yes, no) => {
                [yes, no].into_iter().for_each(|branch| self.follow(program, branch, path))
            }
            ExprKind::Binary(BinaryOp::Comma, _, last) => self.follow(program, last, path),
            ExprKind::Call(function, _) => {
                if let Ok(definition) = &program[*function].definition {
                    self.calls.push(expr);
                    definition.body.walk(&mut |stmt| {
                        if let StmtKind::Return(Some(value)) = &stmt.kind {
                            self.follow(program, value, path);
                        }
                    });
                    self.calls.pop();
                }
            }
            ExprKind::Var(var) => {
                let uses = self.uses.entry((context, *var)).or_default();
                let overlaps = |other: &[usize]| other.starts_with(path) || path.starts_with(other);
                let others = uses.iter().filter(|(id, other)| *id != expr.id && overlaps(other));
                if others.count() > 0
                    || self.repeated.contains(&expr.id)
                    || self.allocated.contains(var)
                {
                    self.copied.extend(records_in(program, record));
                }
                uses.push((expr.id, path.to_vec()));
                for (set, value) in self.sources.get(var).cloned().unwrap_or_default() {
                    if overlaps(&set) {
                        self.follow(program, value, path.get(set.len()..).unwrap_or_default());
                    }
                }
                let (call, given) =
                    (self.calls.pop(), self.arguments.get(var).cloned().unwrap_or_default());
                let is_here = |value: &&Expr| {
                    call.is_none_or(|call| call.operands().iter().any(|it| it.id == value.id))
                };
                given
                    .into_iter()
                    .filter(is_here)
                    .for_each(|value| self.follow(program, value, path));
                self.calls.extend(call);
            }
            _ => self.copied.extend(records_in(program, record)),
        }
    }
}

impl Lowerer<'_> {
    /// Adds the kernel's tests, and gives the classes that the runtime has to look out for.
    pub(super) fn look_out_for_repeats(&mut self) -> BTreeSet<RecordId> {
        let (program, allocated) = (&self.program, self.heap.objects.allocated.clone());
        let (mut search, mut stored) = (Search { allocated, ..Search::default() }, Vec::new());
        let bodies = program.functions.iter().flat_map(|function| &function.definition);
        for definition in bodies.filter(|_| self.heap.structs.iter().any(|found| found.is_stored)) {
            search.survey(program, &definition.body, None);
            definition.body.walk_exprs(&mut |node| {
                if let ExprKind::Assign(target, value) = &node.kind
                    && target.root_variable().is_none()
                {
                    stored.push(&**value);
                }
            });
        }
        stored.into_iter().for_each(|value| search.follow(program, value, &[]));
        let Search { made, copied, loads, .. } = search;
        for ((id, path), (ty, _)) in
            loads.into_iter().filter(|(_, (_, record))| made.contains(record))
        {
            let check = self.novelty_check(&ty, &path);
            let mut functions = std::mem::take(&mut self.program.functions);
            for definition in functions.iter_mut().flat_map(|function| &mut function.definition) {
                edit_exprs(&mut definition.body, &mut |node| {
                    if node.id == id {
                        *node = Expr {
                            id: self.next_id(),
                            kind: ExprKind::Call(check, vec![node.clone()]),
                            ..node.clone()
                        };
                    }
                });
            }
            self.program.functions = functions;
        }
        &made & &copied
    }

    /// The function that throws if the object at `path` in its argument is new, as all around it then are.
    fn novelty_check(&mut self, ty: &Type, path: &[usize]) -> FuncId {
        let at = self.entry;
        self.object_check("existing", ty, |lowerer, mut object| {
            let mut tests = Vec::new();
            for position in path.iter().map(Some).chain([None]) {
                let (record, copy) =
                    (object.ty.record().expect("it is a struct"), lowerer.copy(&object));
                let [identity, zero] = [lowerer.identity(copy, record, at), lowerer.int(0, at)]
                    .map(|side| (Primitive::Int, side));
                tests.push(lowerer.binary(BinaryOp::Equal, identity, zero, at));
                if let Some(&position) = position {
                    object = lowerer.select(object, record, position, at);
                }
            }
            let all = tests
                .into_iter()
                .reduce(|before, next| lowerer.binary(BinaryOp::And, before, next, at));
            all.expect("there is a last one").1
        })
    }
}
