//! What the guard passes to the launcher.

use std::collections::BTreeSet;

use itertools::Itertools;
use kernlift_analysis::{InputId, ObjectId, Path, Step};
use kernlift_ir::{Rank, Type, VarId};

use super::types::plain_name;
use super::{Printer, Use};
use crate::text::{Binding, Code};

/// An input as a launcher gets it.
#[derive(Clone)]
pub struct Passed {
    pub path: Path,
    /// For one that is passed by its address, the cast of that, which may be empty.
    cast: Option<String>,
}

impl Passed {
    /// The argument, where `place` is the input.
    pub fn argument(&self, place: &Code) -> String {
        self.cast
            .as_ref()
            .map_or(place.argument(), |cast| format!("{cast}{}", place.prefixed("&").text))
    }
}

/// The variable behind one of a launcher's parameters.
#[derive(Clone)]
pub struct Root {
    pub var: VarId,
    pub is_by_address: bool,
    /// Whether the parameter is the address of its first element, which serves as a variable.
    pub is_first: bool,
    /// Whether the numbers that it leads to may change.
    pub is_written: bool,
}

#[derive(Clone, Default)]
pub struct Signature {
    pub roots: Vec<Root>,
    pub inputs: Vec<Passed>,
    /// The paths of `pointers`.
    pub followed: Vec<Path>,
    /// The user's variables that the guard names.
    pub variables: Vec<String>,
    /// Pointers that must not be null for the arguments to be evaluated.
    pub pointers: Vec<String>,
    pub arguments: Vec<String>,
    /// The launcher's parameters, as types with names.
    pub parameters: Vec<String>,
    /// The same without names, which a macro of the user's could hit.
    pub types: Vec<String>,
}

/// Whether a pointer to this is the same type on every platform where the pins hold.
pub(super) fn is_portable(ty: &Type) -> bool {
    ty.float().is_some()
        || ty.int().is_some_and(|int| matches!(int.rank, Rank::Char | Rank::Short | Rank::Int))
}

impl<'a> Printer<'a> {
    pub(super) fn input_of(&self, used: Use) -> Option<InputId> {
        match used {
            Use::Value(input) | Use::Cell(input) => Some(input),
            Use::Array(object) => self.trace[object].input(),
            _ => None,
        }
    }

    /// In the order in which the user declared them, which is that of a function's parameters.
    pub(super) fn in_declared_order(&self, mut uses: Vec<Use>) -> Vec<Use> {
        uses.sort_by_key(|&used| self.input_of(used).map(|input| self.position(input)).ok_or(used));
        uses
    }

    fn position(&self, input: InputId) -> (u32, &'a Path) {
        let path = &self.trace[input].path;
        (self.program[path.root].scope.map_or(u32::MAX, |scope| scope.start), path)
    }

    pub(super) fn is_by_address(&self, input: InputId) -> bool {
        self.plan.is_result(input) || self.plan.watched.contains(&input)
    }

    /// Whether the launcher gets an array under its own type, and not as a `void` pointer.
    pub(super) fn is_typed(&self, object: ObjectId) -> bool {
        let declared = self.trace[object].input().map(|input| &self.trace[input].ty);
        declared
            .and_then(|ty| ty.pointee().or(ty.array().map(|(item, _)| item)))
            .is_some_and(is_portable)
    }

    pub(super) fn passed_array(&self, object: ObjectId, name: &str) -> String {
        let element = &self.trace[object].element;
        let is_const = element.is_const || self.item_type(object).element().is_const;
        format!(
            "{}{} *{name}",
            if is_const { "const " } else { "" },
            if self.is_typed(object) { plain_name(element) } else { "void".to_owned() }
        )
    }

    /// An input as the guard's macro spells it.
    pub(super) fn at_guard(&self, path: &Path) -> Code {
        let text = path.spelled(self.program, &self.program[path.root].name);
        Code::new(if text.starts_with('*') { Binding::Prefix } else { Binding::Postfix }, text)
    }

    pub(super) fn signature(&mut self) -> Signature {
        let addressed = self
            .plan
            .cells
            .keys()
            .chain(&self.plan.watched)
            .copied()
            .filter(|&input| self.is_by_address(input));
        let uses = self
            .in_declared_order(addressed.map(Use::Cell).chain(self.uses.iter().copied()).collect());
        let passed = uses.into_iter().filter_map(|used| {
            Some((self.input_of(used).filter(|&input| !self.trace[input].is_embedded)?, used))
        });
        let passed = passed.unique_by(|(input, _)| *input).collect_vec();
        let (mut pointers, mut inputs, mut parameters, mut types) =
            (BTreeSet::new(), Vec::new(), Vec::new(), Vec::new());
        for &(input, used) in &passed {
            let (found, is_by_address) = (&self.trace[input], self.is_by_address(input));
            let name =
                if is_by_address { self.input_part(input, "at") } else { self.value_name(input) };
            let is_written = self.plan.cells.contains_key(&input);
            let ty = match used {
                _ if is_by_address && found.ty.is_arithmetic() => {
                    let own = if self.is_cpp() {
                        self.arithmetic_name(&found.ty)
                    } else {
                        plain_name(&found.ty)
                    };
                    parameters
                        .push(format!("{}{own} *{name}", if is_written { "" } else { "const " }));
                    format!("{}{} *", if is_written { "" } else { "const " }, plain_name(&found.ty))
                }
                _ if is_by_address => "void *".to_owned(),
                Use::Array(object) => self.passed_array(object, ""),
                _ => {
                    parameters.push(format!("{} {name}", self.arithmetic_name(&found.ty)));
                    plain_name(&found.ty)
                }
            };
            if parameters.len() == types.len() {
                parameters.push(format!("{ty}{name}"));
            }
            let is_cast = found.ty.record().is_none() && !is_portable(&found.ty);
            let cast = match (is_cast, self.is_step && self.is_cpp()) {
                (false, _) => String::new(),
                (true, true) => format!("({})", ty.replace("_Bool", "bool")),
                (true, false) => format!("({ty})"),
            };
            let cast = (is_by_address || found.ty.record().is_some()).then_some(cast);
            inputs.push(Passed { path: found.path.clone(), cast });
            types.push(ty);
            let steps = &found.path.steps;
            pointers.extend(
                steps
                    .iter()
                    .positions(|step| *step == Step::Deref)
                    .map(|at| Path { root: found.path.root, steps: steps[..at].to_vec() }),
            );
        }
        let roots = passed.iter().map(|&(input, _)| {
            let var = self.trace[input].path.root;
            let mut objects = self.trace.object_ids().filter(|&own| self.trace.root(own) == var);
            let is_written = objects.any(|own| self.trace.is_written(own));
            let is_first = !self.trace[input].path.steps.is_empty();
            let is_by_address = self.is_by_address(input) && !is_first;
            Root { var, is_by_address, is_first, is_written: is_written || is_first }
        });
        Signature {
            roots: roots.collect(),
            variables: passed
                .iter()
                .map(|(input, _)| self.program[self.trace[*input].path.root].name.clone())
                .unique()
                .collect(),
            pointers: pointers.iter().map(|path| self.at_guard(path).text).collect(),
            arguments: inputs
                .iter()
                .map(|input| input.argument(&self.at_guard(&input.path)))
                .collect(),
            inputs,
            followed: pointers.into_iter().collect(),
            parameters,
            types,
        }
    }
}
