//! What an expression reads and writes, coarsely, in terms of its own function's variables.

use std::collections::{BTreeMap, BTreeSet};

use kernlift_ir::{
    BinaryOp, Definition, Expr, ExprKind, FuncId, RecordId, StmtKind, Type, TypeKind, VarId,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Object {
    Variable(VarId),
    /// All that the variable leads to when the function begins.
    Behind(VarId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// Just where the pointer points.
    Start,
    Any,
    Item(i128),
    Member(RecordId, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub object: Object,
    pub part: Part,
}

pub type Places = BTreeSet<Place>;

/// Scalars of different classes are never the same memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Integer(u8),
    Float,
    Pointer,
    Aggregate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Access {
    pub place: Place,
    pub class: Class,
    pub is_write: bool,
}

impl Class {
    pub fn of(ty: &Type) -> Class {
        match &*ty.kind {
            TypeKind::Int(int) => Class::Integer(int.bits),
            TypeKind::Float(_) => Class::Float,
            TypeKind::Pointer(_) => Class::Pointer,
            _ => Class::Aggregate,
        }
    }
}

impl Access {
    /// Whether their order would matter if both were in one object.
    pub fn may_conflict(&self, other: &Access) -> bool {
        let is_whole = self.class == Class::Aggregate || other.class == Class::Aggregate;
        let are_apart = match (self.place.part, other.place.part) {
            (a @ Part::Item(_), b @ Part::Item(_)) => a != b,
            (a @ Part::Member(..), b @ Part::Member(..)) => a != b && !is_whole,
            _ => false,
        };
        (self.is_write || other.is_write) && (is_whole || self.class == other.class) && !are_apart
    }
}

impl Place {
    fn moved(self) -> Place {
        match self.part {
            Part::Member(..) => self,
            _ => Place { part: Part::Any, ..self },
        }
    }
}

/// Where the pointers of one function may lead, anywhere in it.
pub struct Pointers<'a> {
    stored: BTreeMap<Object, Places>,
    /// What the functions that have been analysed return, with their parameters.
    results: &'a dyn Fn(FuncId) -> Option<(&'a [VarId], &'a Places)>,
}

fn may_hold_pointer(ty: &Type) -> bool {
    !ty.element().is_arithmetic()
}

impl<'a> Pointers<'a> {
    pub fn of(
        definition: &Definition,
        results: &'a dyn Fn(FuncId) -> Option<(&'a [VarId], &'a Places)>,
    ) -> Pointers<'a> {
        let (mut declared, mut assigned) = (Vec::new(), Vec::new());
        definition.body.walk(&mut |stmt| {
            let StmtKind::Declare(declarations) = &stmt.kind else { return };
            for found in declarations {
                let values = found.initializer.iter().flat_map(|initializer| initializer.values());
                declared.extend(
                    values
                        .filter(|value| may_hold_pointer(&value.ty))
                        .map(|value| (found.var, value)),
                );
            }
        });
        definition.body.walk_exprs(&mut |expr| {
            assigned.extend(
                expr.target()
                    .filter(|target| may_hold_pointer(&target.ty))
                    .map(|target| (target, expr)),
            );
        });
        let mut pointers = Pointers { stored: BTreeMap::new(), results };
        loop {
            let mut has_grown = false;
            for &(var, value) in &declared {
                has_grown |= pointers.store(Object::Variable(var), pointers.targets(value));
            }
            for &(target, expr) in &assigned {
                for place in pointers.places(target) {
                    has_grown |= pointers.store(place.object, pointers.targets(expr));
                }
            }
            if !has_grown {
                return pointers;
            }
        }
    }

    fn store(&mut self, object: Object, targets: Places) -> bool {
        let stored = self.stored.entry(object).or_default();
        let before = stored.len();
        stored.extend(targets);
        stored.len() > before
    }

    /// Where a pointer that lies at `place` may lead.
    fn load(&self, place: Place) -> impl Iterator<Item = Place> {
        let (Object::Variable(var) | Object::Behind(var)) = place.object;
        let part = match (place.object, place.part) {
            (_, Part::Member(..)) | (Object::Variable(_), Part::Start) => place.part,
            _ => Part::Any,
        };
        let stored = self.stored.get(&place.object).into_iter().flatten().copied();
        stored.chain([Place { object: Object::Behind(var), part }])
    }

    /// What an lvalue may denote.
    pub fn places(&self, expr: &Expr) -> Places {
        match &expr.kind {
            ExprKind::Var(var) => {
                [Place { object: Object::Variable(*var), part: Part::Start }].into()
            }
            ExprKind::Deref(pointer) => self.targets(pointer),
            ExprKind::Index(base, index) => match (&base.kind, index.constant()) {
                (ExprKind::Decay(array), Some(item))
                    if array.var().is_some() && expr.ty.is_arithmetic() =>
                {
                    self.places(array)
                        .into_iter()
                        .map(|place| Place { part: Part::Item(item), ..place })
                        .collect()
                }
                _ => self.targets(base).into_iter().map(Place::moved).collect(),
            },
            ExprKind::Member(base, field) => {
                let part =
                    base.ty.record().map_or(Part::Any, |record| Part::Member(record, *field));
                self.places(base).into_iter().map(|place| Place { part, ..place }).collect()
            }
            _ => Places::new(),
        }
    }

    /// Where the pointers in a value may lead.
    pub fn targets(&self, expr: &Expr) -> Places {
        if !may_hold_pointer(&expr.ty) {
            return Places::new();
        }
        let of_operands = || expr.operands().into_iter().flat_map(|operand| self.targets(operand));
        match &expr.kind {
            ExprKind::AddressOf(place) | ExprKind::Decay(place) => self.places(place),
            ExprKind::Member(base, _)
                if matches!(base.kind, ExprKind::Call(..) | ExprKind::Literal(_)) =>
            {
                self.targets(base)
            }
            ExprKind::Var(_) | ExprKind::Deref(_) | ExprKind::Index(..) | ExprKind::Member(..) => {
                self.places(expr).into_iter().flat_map(|place| self.load(place)).collect()
            }
            ExprKind::Assign(_, value) | ExprKind::Binary(BinaryOp::Comma, _, value) => {
                self.targets(value)
            }
            ExprKind::Binary(..) | ExprKind::Update { .. } | ExprKind::Step { .. } => {
                of_operands().map(Place::moved).collect()
            }
            ExprKind::Call(function, arguments) => {
                let Some((parameters, results)) = (self.results)(*function) else {
                    return Places::new();
                };
                let given = self.given(parameters, arguments);
                results.iter().flat_map(|&place| given.at_call(place)).collect()
            }
            _ => of_operands().collect(),
        }
    }

    pub fn given(&self, parameters: &[VarId], arguments: &[Expr]) -> Arguments {
        let reached = |argument: &Expr| {
            let mut reached = self.targets(argument);
            let is_flat = argument.ty.pointee().is_some_and(|target| !may_hold_pointer(target));
            let mut waiting: Vec<Place> = reached.iter().copied().filter(|_| !is_flat).collect();
            while let Some(place) = waiting.pop() {
                waiting.extend(
                    self.load(place).map(Place::moved).filter(|&inner| reached.insert(inner)),
                );
            }
            reached
        };
        Arguments(parameters.iter().copied().zip(arguments.iter().map(reached)).collect())
    }
}

/// All that each parameter of a call leads to.
pub struct Arguments(BTreeMap<VarId, Places>);

impl Arguments {
    /// A place of the callee's, as the caller knows it.
    pub fn at_call(&self, place: Place) -> Vec<Place> {
        let given = match place.object {
            Object::Behind(parameter) => self.0.get(&parameter),
            Object::Variable(_) => None,
        };
        let Some(given) = given else { return vec![place] };
        let within = |&outer: &Place| match place.part {
            Part::Start => outer,
            Part::Member(..) => Place { part: place.part, ..outer },
            Part::Any | Part::Item(_) => outer.moved(),
        };
        given.iter().map(within).collect()
    }
}
