//! What the guard passes to the launcher.

use std::collections::BTreeSet;

use itertools::Itertools;
use kernlift_analysis::{InputId, ObjectId, Path, Step};
use kernlift_ir::{self as ir, BinaryOp, Program, Rank, VarId};
use kernlift_kir::{Expr, Prefix, Type, Variable};

use super::entry::entry_test;
use crate::code::types::{item_of, plain};
use crate::lowerer::{Lowerer, Use};

/// An input as a launcher gets it.
#[derive(Clone)]
pub struct Passed {
    pub path: Path,
    is_by_address: bool,
    /// That of the address.
    cast: Option<Type>,
    /// For a pointer to a function, the integer that the launcher takes.
    number: Option<Type>,
}

impl Passed {
    /// The argument, where `place` is the input.
    pub fn argument(&self, place: Expr) -> Expr {
        if self.is_by_address {
            self.cast.iter().cloned().fold(place.address(), Expr::cast)
        } else {
            self.number.iter().cloned().fold(place, Expr::cast)
        }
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
    /// The pointers that must not be null for the arguments to be evaluated.
    pub followed: Vec<Path>,
    /// The user's variables that the guard names.
    pub variables: Vec<String>,
    /// What the guard tests before it evaluates the arguments.
    pub tests: Vec<Expr>,
    pub arguments: Vec<Expr>,
    pub parameters: Vec<Variable>,
    /// Their types as the user's file spells them.
    pub types: Vec<Type>,
}

/// Whether a pointer to this is the same type on every platform where the pins hold.
pub fn is_portable(ty: &ir::Type) -> bool {
    ty.float().is_some()
        || ty.int().is_some_and(|int| matches!(int.rank, Rank::Char | Rank::Short | Rank::Int))
}

/// An input as the guard's macro spells it.
pub fn at_guard(program: &Program, path: &Path) -> Expr {
    let function = program.symbols.function_addresses.get(&path.root);
    let root = function.map_or(&program[path.root].name, |address| &program[address.function].name);
    path.steps.iter().fold(Expr::from(root), |place, step| match *step {
        // A launcher's name depends on the text of its arguments, and so on these parentheses.
        Step::Deref if matches!(place, Expr::Prefix(Prefix::Deref, _)) => {
            Expr::Grouped(place.into()).target()
        }
        Step::Deref => place.target(),
        Step::Field(record, field) if program[record].is_complex => {
            Expr::call(["KERNLIFT_REAL", "KERNLIFT_IMAGINARY"][field], [place])
        }
        Step::Field(record, field) => match &*program[record].fields[field].name {
            "" => place,
            name => place.member(name),
        },
    })
}

/// The pointers on the way to an input.
fn pointers_to(path: &Path) -> impl Iterator<Item = Path> {
    let derefs = path.steps.iter().positions(|step| *step == Step::Deref);
    derefs.map(|at| Path { root: path.root, steps: path.steps[..at].to_vec() })
}

impl<'a> Lowerer<'a> {
    pub fn input_of(&self, used: Use) -> Option<InputId> {
        match used {
            Use::Value(input) | Use::Scalar(input) => Some(input),
            Use::Array(object) => self.trace[object].input(),
            _ => None,
        }
    }

    /// In the order in which the user declared them, which is that of a function's parameters.
    pub fn in_declared_order(&self, mut uses: Vec<Use>) -> Vec<Use> {
        uses.sort_by_key(|&used| self.input_of(used).map(|input| self.position(input)).ok_or(used));
        uses
    }

    fn position(&self, input: InputId) -> (u32, &'a Path) {
        let path = &self.trace[input].path;
        (self.program[path.root].scope.map_or(u32::MAX, |scope| scope.start), path)
    }

    pub fn is_by_address(&self, input: InputId) -> bool {
        self.plan.is_result(input) || self.plan.watched.contains(&input)
    }

    /// Whether the launcher gets an array under its own type, and not as a `void` pointer.
    pub fn is_typed(&self, object: ObjectId) -> bool {
        self.trace[object]
            .input()
            .and_then(|input| item_of(&self.trace[input].ty))
            .is_some_and(is_portable)
    }

    pub fn passed_array(&self, object: ObjectId) -> Type {
        let element = &self.trace[object].element;
        let is_const = element.is_const || self.item_type(object).element().is_const;
        if self.is_typed(object) { plain(element) } else { Type::void() }
            .with_const(is_const)
            .pointer()
    }

    fn passed_type(&self, input: InputId, used: Use) -> Type {
        let ty = &self.trace[input].ty;
        match (self.is_by_address(input), used) {
            (true, _) if ty.is_arithmetic() => {
                plain(ty).with_const(!self.plan.scalars.contains_key(&input)).pointer()
            }
            (true, _) => Type::void().pointer(),
            (false, Use::Array(object)) => self.passed_array(object),
            (false, _) => plain(ty),
        }
    }

    fn root(&self, input: InputId) -> Root {
        let Path { root: var, steps } = &self.trace[input].path;
        let mut objects = self.trace.object_ids().filter(|&object| self.trace.root(object) == *var);
        let is_first = !steps.is_empty();
        let is_written = is_first || objects.any(|object| self.trace.is_written(object));
        Root {
            var: *var,
            is_by_address: self.is_by_address(input) && !is_first,
            is_first,
            is_written,
        }
    }

    /// The loop's own first tests, and then that no other of the `followed` pointers is null.
    fn guard_tests(&self, followed: &BTreeSet<Path>) -> Vec<Expr> {
        let (program, first) = (self.program, &self.trace.entry_tests);
        let known = BTreeSet::from_iter(
            first.iter().flat_map(|test| &test.terms).flat_map(|(_, path)| pointers_to(path)),
        );
        let pointers = followed
            .difference(&known)
            .map(|path| at_guard(program, path).binary(BinaryOp::NotEqual, 0));
        first
            .iter()
            .map(|test| entry_test(test, |path| at_guard(program, path)))
            .chain(pointers)
            .collect()
    }

    pub fn signature(&mut self) -> Signature {
        let addressed = self
            .plan
            .scalars
            .keys()
            .chain(&self.plan.watched)
            .copied()
            .filter(|&input| self.is_by_address(input));
        let uses = self.in_declared_order(
            addressed.map(Use::Scalar).chain(self.scope.uses.iter().copied()).collect(),
        );
        let passed = uses.into_iter().filter_map(|used| {
            Some((self.input_of(used).filter(|&input| !self.trace[input].is_embedded)?, used))
        });
        let (mut signature, mut followed) = (Signature::default(), BTreeSet::new());
        for (input, used) in passed.unique_by(|(input, _)| *input).collect_vec() {
            let (found, ty, is_by_address) =
                (&self.trace[input], self.passed_type(input, used), self.is_by_address(input));
            let name =
                if is_by_address { self.input_part(input, "at") } else { self.value_name(input) };
            let is_struct = found.ty.record().is_some();
            let cast = (!is_struct && !is_portable(&found.ty)).then(|| ty.clone());
            let passed = Passed {
                path: found.path.clone(),
                is_by_address: is_by_address || is_struct,
                cast,
                number: found.ty.is_function_address().then(|| ty.clone()),
            };
            signature.arguments.push(passed.argument(at_guard(self.program, &found.path)));
            signature.inputs.push(passed);
            signature.parameters.push(Variable::new(ty.clone(), name));
            signature.types.push(ty);
            signature.roots.push(self.root(input));
            followed.extend(pointers_to(&found.path));
        }
        let variables = signature
            .roots
            .iter()
            .filter(|root| !self.program.symbols.function_addresses.contains_key(&root.var))
            .map(|root| self.program[root.var].name.clone())
            .unique()
            .collect();
        Signature {
            variables,
            tests: self.guard_tests(&followed),
            followed: Vec::from_iter(followed),
            ..signature
        }
    }
}
