//! Initialisers, with designators resolved and omitted braces restored.

use kernlift_ir::limits::{INITIALIZER_TOKENS, MEMBERS};
use kernlift_ir::{Builtin, Expr, ExprKind, Initializer, IntType, Length, Type, TypeKind, VarId};

use super::conversions::is_scalar;
use super::{Lowerer, Outcome, fail};
use crate::stream::{TokenKind, Tokens};
use crate::syntax::{Form, Kind, Node};

/// The highest index that a designator may name, as the items before it take room.
const HIGHEST_INDEX: usize = 1 << 20;

/// Puts `value` at `path` in a list, `in_union` in place of any other member.
fn store(
    mut items: &mut Vec<Option<Initializer>>,
    path: &[usize],
    value: Initializer,
    in_union: bool,
) -> Outcome<()> {
    for (depth, &index) in path.iter().enumerate() {
        if in_union && depth + 1 == path.len() {
            items.clear();
        }
        if items.len() <= index {
            items.resize(index + 1, None);
        }
        if depth + 1 == path.len() {
            items[index] = Some(value);
            break;
        }
        match items[index].get_or_insert(Initializer::List(Vec::new())) {
            Initializer::List(inner) => items = inner,
            Initializer::Value(_) => {
                return fail("an initialiser overrides part of an earlier one");
            }
        }
    }
    Ok(())
}

impl Lowerer<'_> {
    /// The initialiser of a variable, which may also give an array its length.
    pub(super) fn initialize(&mut self, var: VarId, tokens: Tokens) -> Initializer {
        let mut ty = self.program[var].ty.clone();
        let initializer = if tokens.len() > INITIALIZER_TOKENS {
            fail(format!(
                "this initialiser is longer than the limit of {INITIALIZER_TOKENS} tokens"
            ))
        } else {
            let node = self.parse(tokens.clone(), Form::Initializer);
            self.initializer(&mut ty, &node)
        };
        let initializer = initializer.unwrap_or_else(|failure| {
            Initializer::Value(Expr { ty: ty.clone(), ..self.failed(failure, tokens) })
        });
        self.variable(var).ty = ty;
        initializer
    }

    pub(super) fn initializer(&mut self, ty: &mut Type, node: &Node) -> Outcome<Initializer> {
        let initializer = self.nested(2, |this| this.whole(ty, node))?;
        let initializer = self.by_fields(ty, initializer)?;
        if let (Some((item, Length::Unknown)), Initializer::List(items)) =
            (ty.array(), &initializer)
        {
            let length = Length::Fixed { count: items.len() as u64, written: None };
            *ty = TypeKind::Array(item.clone(), length).into();
        }
        Ok(initializer)
    }

    /// Whether an initialiser has become code that no device can run before its kernel.
    pub(super) fn takes_code(&self, initializer: &Initializer) -> bool {
        let is_code = |node: &Expr| match &node.kind {
            ExprKind::Call(callee, given) => {
                self.program.symbols.accessors.contains(callee)
                    || given.iter().any(|it| self.is_complex(it))
            }
            kind => matches!(kind, ExprKind::Builtin(Builtin::Reinterpret, _)),
        };
        initializer.values().iter().any(|value| value.any(&is_code))
    }

    fn is_string_for(&self, ty: &Type, node: &Node) -> bool {
        let holds_characters =
            ty.array().and_then(|(item, _)| item.int()).is_some_and(|int| int.bits == 8);
        holds_characters
            && node.kind == Kind::Leaf
            && self.parsed().is(node.tokens.start, TokenKind::String)
    }

    fn whole(&mut self, ty: &Type, node: &Node) -> Outcome<Initializer> {
        // Compilers differ on a second item for a complex number.
        let is_complex = self.program.complex_part(ty).is_some();
        match (node.kind, &node.children[..], ty.array()) {
            (Kind::List, [only], _) if is_complex => self.whole(ty, only),
            (Kind::List, [_, _, ..], _) if is_complex => fail(format!(
                "{} lists the parts of a complex number; use CMPLX",
                self.quote(self.span(node.tokens.clone()))
            )),
            (_, _, Some((item, _))) if self.is_string_for(ty, node) => {
                let mut items = self.characters(node.tokens.clone(), item)?;
                items.truncate(ty.element_count().map_or(usize::MAX, |count| count as usize));
                Ok(Initializer::List(items))
            }
            (Kind::List, [only], _) if is_scalar(ty) || self.is_string_for(ty, only) => {
                self.whole(ty, only)
            }
            (Kind::List, [], _) if is_scalar(ty) => {
                let zero = self.int(0, IntType::INT.into(), self.span(node.tokens.clone()));
                Ok(Initializer::Value(self.convert(zero, ty)?))
            }
            (Kind::List, items, _) => self.list(ty, items),
            _ => {
                let value = self.value_as(node, ty);
                Ok(self.initializing(value))
            }
        }
    }

    /// A complex number that is written as two gives a list, which may be a static variable's.
    fn initializing(&self, value: Expr) -> Initializer {
        match value.kind {
            ExprKind::Literal(parts) if self.is_complex(&value) => *parts,
            _ => Initializer::Value(value),
        }
    }

    /// The type of the item or member at `path`, if there is one.
    fn part(&mut self, ty: &Type, path: &[usize]) -> Option<Type> {
        path.iter().try_fold(ty.clone(), |ty, &index| match &*ty.kind {
            TypeKind::Array(_, Length::Fixed { count, .. }) if index as u64 >= *count => None,
            TypeKind::Array(item, _) => Some(item.clone()),
            &TypeKind::Record(record) => Some(self.members_of(record).get(index)?.ty.clone()),
            _ => None,
        })
    }

    fn ends_in_union(&mut self, ty: &Type, path: &[usize]) -> bool {
        self.part(ty, &path[..path.len() - 1]).is_some_and(|whole| self.is_union(&whole))
    }

    fn list(&mut self, ty: &Type, nodes: &[Node]) -> Outcome<Initializer> {
        if let Some(reason) = self.unusable("an initialiser", ty) {
            return fail(reason);
        }
        let mut items = Vec::new();
        let mut path = vec![0];
        for node in nodes {
            let (paths, value) = match (node.kind, &node.children[..]) {
                (Kind::Designated, [designators @ .., value]) => {
                    (self.designate(ty, designators)?, value)
                }
                _ => (vec![std::mem::take(&mut path)], node),
            };
            for designated in paths {
                path = designated;
                let initializer = self.item(ty, &mut path, value)?;
                let in_union = self.ends_in_union(ty, &path);
                store(&mut items, &path, initializer, in_union)?;
            }
            while let Some(last) = path.len().checked_sub(1) {
                // A union has room for one member.
                path[last] += if self.ends_in_union(ty, &path) { MEMBERS } else { 1 };
                if path.len() == 1 || self.part(ty, &path).is_some() {
                    break;
                }
                path.pop();
            }
        }
        Ok(Initializer::List(items))
    }

    /// One item of a list. Where its braces are omitted, `path` is extended to what it fills.
    fn item(&mut self, whole: &Type, path: &mut Vec<usize>, node: &Node) -> Outcome<Initializer> {
        let mut value = None;
        loop {
            let Some(ty) = self.part(whole, path).filter(|_| path.len() < super::DEEPEST) else {
                return fail(format!(
                    "{} has no place to initialise",
                    self.quote(self.span(node.tokens.clone()))
                ));
            };
            if node.kind == Kind::List || self.is_string_for(&ty, node) {
                return self.nested(2, |this| this.whole(&ty, node));
            }
            if ty.array().is_none() {
                let expr = value.take().map_or_else(|| self.value(node), Ok)?;
                let is_number = ty.record().is_none_or(|record| self.program[record].is_complex);
                if is_number || ty.same_as(&expr.ty) {
                    let value = self.convert(expr, &ty)?;
                    return Ok(self.initializing(value));
                }
                value = Some(expr);
            }
            path.push(0);
        }
    }

    /// The paths that designators name: one, or several for a range.
    fn designate(&mut self, whole: &Type, designators: &[Node]) -> Outcome<Vec<Vec<usize>>> {
        let mut paths = vec![Vec::new()];
        for designator in designators {
            let span = self.span(designator.tokens.clone());
            let steps = match (designator.kind, self.part(whole, &paths[0])) {
                (Kind::IndexDesignator, Some(ty)) if ty.array().is_some() => {
                    let bounds =
                        designator.children.iter().map(|bound| self.integer_constant(bound));
                    let bounds = bounds.collect::<Outcome<Vec<_>>>()?;
                    let (first, last) = (bounds[0], bounds[bounds.len() - 1]);
                    if first < 0 || last < first || last >= (HIGHEST_INDEX / paths.len()) as i128 {
                        return fail(format!("{} is out of range", self.quote(span)));
                    }
                    (first..=last).map(|index| vec![index as usize]).collect()
                }
                (_, Some(ty)) => vec![self.find_member(&ty, designator.tokens.end - 1, span)?],
                (_, None) => return fail(format!("{} is out of range", self.quote(span))),
            };
            paths = itertools::iproduct!(&paths, &steps)
                .map(|(path, step)| [&path[..], step].concat())
                .collect();
        }
        Ok(paths)
    }
}
