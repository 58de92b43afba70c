//! OpenMP's `declare reduction`, as what a team of one thread does before and after its loop.

use kernlift_ir::{
    Declaration, Directive, Expr, ExprKind, Initializer, Ownership, Stmt, StmtKind, Storage, VarId,
    edit_exprs,
};

use super::scopes::{Binding, Named};
use super::{Lowerer, Outcome, fail};
use crate::stream::Tokens;
use crate::syntax::Form;
use crate::trail::{EntityId, Extent};

/// The parts of `declare reduction(name : type : combiner) initializer(start)`.
#[derive(Clone)]
struct Declared {
    whole: Tokens,
    combiner: Tokens,
    start: Option<Tokens>,
}

impl Lowerer<'_> {
    /// Those with the name that the token `name` has.
    fn declared_reductions(&self, name: usize) -> Vec<Declared> {
        let parsed = self.parsed();
        let all = parsed.pragmas.iter().filter(|pragma| !pragma.skipped).filter_map(|pragma| {
            let whole = pragma.tokens.clone();
            let open = whole.clone().find(|&at| parsed.text(at) == "(")?;
            let is_it = parsed.spell(whole.start..open) == "declare reduction"
                && parsed.text(open + 1) == parsed.text(name);
            let (inside, after) = (parsed.inside(open), parsed.skip(open));
            let combiner =
                parsed.split(inside.clone(), ":").get(2).filter(|_| is_it)?.start..inside.end;
            let start = (after < whole.end).then(|| parsed.inside(after + 1));
            Some(Declared { whole, combiner, start })
        });
        all.collect()
    }

    /// Lowers some tokens in which the `names` of OpenMP stand for variables.
    fn with_names<T>(
        &mut self,
        names: [(&str, VarId); 2],
        tokens: Tokens,
        lower: impl FnOnce(&mut Self, Tokens) -> Outcome<T>,
    ) -> Outcome<T> {
        let parsed = self.parsed();
        let is_hidden = |&at: &usize| {
            !matches!(parsed.before(at), "." | "->")
                && self.frame.scopes.iter().any(|scope| scope.names.contains_key(parsed.text(at)))
        };
        if let Some(at) = tokens.clone().find(is_hidden) {
            return fail(format!(
                "a local {} hides the one that the reduction uses",
                parsed.text(at)
            ));
        }
        let entity = EntityId(self.trail.entities.len());
        self.trail.entities.push(Vec::new());
        self.scoped(tokens.end, |lowerer| {
            let named = names.map(|(name, var)| {
                (name.into(), Named { binding: Binding::Variable(var), entity })
            });
            lowerer
                .frame
                .scopes
                .last_mut()
                .into_iter()
                .for_each(|scope| scope.names.extend(named.clone()));
            lower(lowerer, tokens)
        })
    }

    fn evaluated(&mut self, tokens: Tokens) -> Outcome<Expr> {
        let node = self.parse(tokens, Form::Expression);
        self.value(&node)
    }

    /// The statements around the loop for one variable. It serves as the thread's copy meanwhile.
    fn around_loop(
        &mut self,
        declared: &Declared,
        var: VarId,
        to: &Directive,
    ) -> Outcome<[Vec<StmtKind>; 2]> {
        let (parsed, span) = (self.parsed(), to.span);
        let (name, ty) = (self.program[var].name.clone(), self.program[var].ty.unqualified());
        if ty.array().is_some() || self.program[var].storage == Storage::Register {
            return fail(format!("a declared reduction of {name} is not supported"));
        }
        let [before, own] = ["before", "own"]
            .map(|word| self.temporary(&format!("{name}_{word}"), ty.clone(), span));
        let declare = |var: VarId, initializer: Initializer| {
            StmtKind::Declare(vec![Declaration { var, initializer: Some(initializer) }])
        };
        let mut copy = |to: VarId, from: VarId| {
            let [to, from] = [to, from].map(|var| self.variable_at(var, span));
            StmtKind::Expr(self.assign(to, from, span))
        };
        let [start, keep, restore] = [copy(var, own), copy(own, var), copy(var, before)];
        let zeros = match ty.record() {
            Some(_) => Initializer::List(Vec::new()),
            None => Initializer::Value(self.int(0, kernlift_ir::IntType::INT.into(), span)),
        };
        let mut opening = vec![declare(before, Initializer::Value(self.variable_at(var, span)))];
        let names = [("omp_priv", own), ("omp_orig", before)];
        match declared.start.clone() {
            None => opening.push(declare(own, zeros)),
            Some(tokens) if parsed.text(tokens.start + 1) == "=" => {
                let given =
                    self.with_names(names, tokens.start + 2..tokens.end, |lowerer, tokens| {
                        let node = lowerer.parse(tokens, Form::Initializer);
                        lowerer.initializer(&mut ty.clone(), &node)
                    })?;
                opening.push(declare(own, given));
            }
            Some(tokens) => {
                let call = self.with_names(names, tokens, Self::evaluated)?;
                opening.extend([declare(own, zeros), StmtKind::Expr(call)]);
            }
        }
        opening.push(start);
        let names = [("omp_out", var), ("omp_in", own)];
        let combiner = self.with_names(names, declared.combiner.clone(), Self::evaluated)?;
        if combiner.any(&|node| matches!(node.kind, ExprKind::Unsupported(_))) {
            return fail(format!("the combiner of {name} cannot be read"));
        }
        Ok([opening, vec![keep, restore, StmtKind::Expr(combiner)]])
    }

    /// Reads a clause whose operator is the token `name`. Says whether a reduction of that name is declared.
    pub(super) fn read_declared_reduction(
        &mut self,
        to: &mut Directive,
        name: usize,
        list: Tokens,
    ) -> Outcome<bool> {
        let declared = match &self.declared_reductions(name)[..] {
            [] => return Ok(false),
            [only] if to.is(kernlift_ir::Construct::Loop) => only.clone(),
            [_] => return fail("a declared reduction is supported only on a loop"),
            _ => {
                return fail(format!(
                    "the reduction `{}` is declared more than once",
                    self.parsed().text(name)
                ));
            }
        };
        let entity = EntityId(self.trail.entities.len());
        self.trail
            .entities
            .push(vec![Extent { unit: self.frame.unit, tokens: declared.whole.clone() }]);
        self.unit().references.insert(name, entity);
        let known = to.owned.len();
        self.privatise(to, list, Ownership::Declared)?;
        for at in known..to.owned.len() {
            let parts = self.around_loop(&declared, to.owned[at].0, to)?;
            for (all, kinds) in to.around.iter_mut().zip(parts) {
                for kind in kinds {
                    let mut stmt = Stmt::new(kind, to.span);
                    edit_exprs(&mut stmt, &mut |node| node.span = to.span);
                    all.push(stmt);
                }
            }
        }
        Ok(true)
    }
}
