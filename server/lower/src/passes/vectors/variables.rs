//! An iteration's own variables. A struct is taken apart, and a pointer is an offset in a known array.

use std::collections::BTreeSet;

use kernlift_kir::{AddressSpace, Expr, Storage, Type, TypeKind, Variable, stmts};

use super::expressions::Value;
use super::numbers::Lanes;
use super::places::{Place, Root, Step};
use super::state::Vectoriser;
use super::types::Number;

/// A number, or an array of them.
pub struct Private {
    pub name: String,
    pub ty: Number,
    pub is_varying: bool,
    /// That of an array of one dimension.
    pub length: Option<i128>,
    /// What stands for it, if nothing assigns to it.
    pub value: Option<Lanes>,
    /// How many masks and loops there are around its declaration. A lane that is idle under no further
    /// mask never reads it again.
    pub masks: usize,
    pub loops: usize,
    pub regions: usize,
}

/// The variables that a struct consists of.
#[derive(Clone, Debug, PartialEq)]
pub enum Parts {
    One(usize),
    Fields(Vec<Parts>),
}

#[derive(Clone)]
pub enum Binding {
    Place(Place),
    /// A pointer that cannot be changed.
    Pointer(Place),
    /// One that is `offset` items into `array`, which the first value tells.
    Cursor {
        offset: Place,
        array: Option<Place>,
    },
}

impl Vectoriser<'_> {
    /// Makes a variable from outside the loop known.
    pub fn bind_outer(&mut self, Variable { name, ty, storage, .. }: &Variable) {
        let binding = match &ty.kind {
            _ if *storage != Storage::Automatic => return,
            TypeKind::Pointer { target, is_restrict } => {
                let element = target.element();
                let is_writable = element.space == AddressSpace::Global;
                let is_constant = *is_restrict && element.is_const;
                self.origins.insert(name.clone(), is_constant.then(BTreeSet::new));
                let root = Root::Outer { code: name.into(), is_writable };
                let path = vec![Step::Item(Lanes::int(0))];
                Binding::Pointer(Place::new(root, path, target))
            }
            _ => {
                self.origins.insert(name.clone(), Some(BTreeSet::new()));
                let root = Root::Outer { code: name.into(), is_writable: false };
                Binding::Place(Place::new(root, Vec::new(), ty))
            }
        };
        self.scope.push((name.clone(), binding));
    }

    pub fn binding(&mut self, name: &str) -> Option<&mut Binding> {
        self.scope.iter_mut().rev().find(|(known, _)| known == name).map(|(_, binding)| binding)
    }

    /// Whether a name means the same to the vector code, as it is from outside the loop.
    pub fn is_outer(&mut self, name: &str) -> bool {
        self.binding(name).is_none_or(|binding| {
            matches!(binding, Binding::Place(Place { root: Root::Outer { code, .. }, .. }) if code.name() == Some(name))
        })
    }

    /// Whether a variable of the vector code may be assigned to.
    pub fn is_changed(&self, name: &str) -> bool {
        self.variables.iter().any(|variable| variable.name == name && variable.value.is_none())
    }

    pub fn declaration(&mut self, variable: &Variable) -> Option<()> {
        let Variable { name, ty, value, storage: Storage::Automatic } = variable else {
            return None;
        };
        if let (TypeKind::Array(..), Some(list)) = (&ty.kind, value) {
            let place = self.declare(name, ty, None)?;
            self.fill(&place, list)?;
            self.scope.push((name.clone(), Binding::Place(place)));
            return Some(());
        }
        let value = match value {
            Some(value) => Some(self.initial(value, ty)?),
            None => None,
        };
        let binding = self.bound(name, ty, value)?;
        self.scope.push((name.clone(), binding));
        Some(())
    }

    /// Gives each element of an array its first value.
    fn fill(&mut self, place: &Place, given: &Expr) -> Option<()> {
        let TypeKind::Array(_, Some(length)) = &place.ty.kind else {
            let value = self.initial(given, &place.ty)?;
            return self.store(place, value);
        };
        let items = match given {
            Expr::List(items) => &items[..],
            Expr::Zeros => &[],
            _ => return None,
        };
        let length = self.file.constant(length)?;
        if length > 64 {
            return self.clear(place, length, items);
        }
        (0..length as usize).try_for_each(|at| {
            let item = place.clone().item(Lanes::int(at as i32))?;
            self.fill(&item, items.get(at).unwrap_or(&Expr::Zeros))
        })
    }

    /// The same in a loop, for a long array of which only the first items are given.
    fn clear(&mut self, place: &Place, length: i128, given: &[Expr]) -> Option<()> {
        let at = self.name("at");
        let item = place.clone().item(Lanes::uniform(&at, Number::INT))?;
        let (body, ()) = self.nested(|this| this.fill(&item, &Expr::Zeros))?;
        self.out.extend(stmts!(
            "for (int $at = 0; $at < $length; $at++) { $body }",
            at,
            length,
            body
        ));
        (given.len() <= 64).then_some(())?;
        given.iter().enumerate().try_for_each(|(at, value)| {
            self.fill(&place.clone().item(Lanes::int(at as i32))?, value)
        })
    }

    /// Declares a variable or a parameter.
    pub fn bound(&mut self, name: &str, ty: &Type, value: Option<Value>) -> Option<Binding> {
        if ty.target().is_none() {
            return self.declare(name, ty, value).map(Binding::Place);
        }
        let (mut array, mut first) = (None, None);
        if let Some(value) = value {
            let mut place = value.pointer()?;
            let last = place.path.pop_if(|step| matches!(step, Step::Item(_)));
            let place = self.settled(place);
            let Some(Step::Item(index)) = last else { return Some(Binding::Pointer(place)) };
            (array, first) = (Some(place), Some(index));
        }
        let is_assigned = self.facts.assigned.contains(&self.variables.len());
        let ty = first.as_ref().filter(|_| !is_assigned).map_or(Number::LONG, |first| first.ty);
        let offset = self.declare(&format!("{name}_at"), &ty.scalar(), first.map(Value::Number))?;
        Some(Binding::Cursor { offset, array })
    }

    /// `name = pointer`.
    pub fn point(&mut self, name: &str, mut pointer: Place) -> Option<()> {
        let Some(Step::Item(index)) = pointer.path.pop() else { return None };
        let Binding::Cursor { offset, array } = self.binding(name)? else { return None };
        let is_named =
            matches!(pointer.root, Root::Own(_) | Root::Outer { code: Expr::Name(_), .. });
        if array.is_none() && is_named && pointer.path.is_empty() {
            *array = Some(pointer.clone());
        }
        let offset = (array.as_ref() == Some(&pointer)).then(|| offset.clone())?;
        self.store(&offset, Value::Number(index))
    }

    pub fn declare(&mut self, name: &str, ty: &Type, value: Option<Value>) -> Option<Place> {
        let parts = self.parts(name, ty, &[], value)?;
        Some(Place::new(Root::Own(parts), Vec::new(), ty))
    }

    /// `lengths` are those of the arrays that this lies in.
    fn parts(
        &mut self,
        name: &str,
        ty: &Type,
        lengths: &[Expr],
        value: Option<Value>,
    ) -> Option<Parts> {
        if let TypeKind::Array(item, length) = &ty.kind {
            let lengths = [lengths, &[*length.clone()?]].concat();
            return value.is_none().then(|| self.parts(name, item, &lengths, None))?;
        }
        let Some(fields) = self.file.fields(ty) else {
            let value = match value {
                Some(value) => Some(value.number()?),
                None => None,
            };
            return self.number(name, self.file.number(ty)?, lengths, value).map(Parts::One);
        };
        let mut values = match value {
            Some(Value::Record(values)) => values,
            Some(_) => return None,
            None => Vec::new(),
        }
        .into_iter();
        let parts = fields.iter().map(|field| {
            self.parts(&format!("{name}_{}", field.name), &field.ty, lengths, values.next())
        });
        parts.collect::<Option<_>>().map(Parts::Fields)
    }

    fn number(
        &mut self,
        wanted: &str,
        ty: Number,
        lengths: &[Expr],
        value: Option<Lanes>,
    ) -> Option<usize> {
        let (id, masks, loops) = (self.variables.len(), self.masks.len(), self.frames.len());
        let mut variable = Private {
            name: String::new(),
            ty,
            is_varying: false,
            length: if let [only] = lengths { self.file.constant(only) } else { None },
            value: None,
            masks,
            loops,
            regions: self.regions.len(),
        };
        if let Some(value) = value.clone().filter(|_| !self.facts.assigned.contains(&id)) {
            let value = self.converted(value, ty);
            let is_alias = self.may_alias && value.code.name().is_some();
            variable.value = Some(if is_alias { value } else { self.fixed(value, wanted) });
            self.variables.push(variable);
            return Some(id);
        }
        if value.as_ref().is_some_and(|value| !value.is_uniform()) {
            self.facts.varying.insert(id);
        }
        (variable.name, variable.is_varying) =
            (self.name(wanted), self.facts.varying.contains(&id));
        let value = value.or(lengths.is_empty().then(|| Lanes::int(0)));
        let (item, value) = match variable.is_varying {
            true => (self.vector_type(ty), value.map(|value| self.operand(value, ty))),
            false => (ty.scalar(), value.map(|value| value.code)),
        };
        if variable.is_varying {
            let bytes = i128::from(self.width) * i128::from(ty.bits() / 8);
            let mut counts = lengths.iter().map(|length| self.file.constant(length));
            self.cost.stack_bytes +=
                counts.try_fold(bytes, |all, count| all.checked_mul(count?))?;
        }
        let declared = lengths.iter().rev().cloned().fold(item, Type::array);
        self.out.push(Variable { value, ..Variable::new(declared, &variable.name) }.into());
        self.variables.push(variable);
        Some(id)
    }
}
