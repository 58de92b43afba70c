//! What the trace knows of a value, and of the variables at one point.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::model::{Location, ObjectId, Path, PointsTo, Slot};
use crate::symbolic::{Atoms, Cond, Poly};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    Memory(Location),
    /// A thread's own variable. Nothing is tracked inside an array, where `index` is the position.
    Private {
        slot: Slot,
        fields: Vec<usize>,
        index: Option<Poly>,
    },
    /// A scalar from outside that is only read, or a struct whose members are inputs of their own.
    Outer(Path),
    Nowhere,
}

impl Place {
    pub fn whole(slot: Slot) -> Place {
        Place::Private { slot, fields: Vec::new(), index: None }
    }

    /// The subscripts, ending with the one that pointer arithmetic changes, if any does.
    pub fn subscripts(&mut self) -> Vec<&mut Poly> {
        match self {
            Place::Memory(Location { rows, offset, parts, .. }) => {
                let inner = parts.iter_mut().flat_map(|part| &mut part.index);
                rows.iter_mut().chain([offset]).chain(inner).collect()
            }
            Place::Private { index, .. } => index.iter_mut().collect(),
            Place::Outer(_) | Place::Nowhere => Vec::new(),
        }
    }

    /// The subscript that pointer arithmetic changes. A pointer to a lone variable or member has none.
    pub fn position(&mut self) -> Option<&mut Poly> {
        match self {
            Place::Memory(location)
                if location.parts.last().is_some_and(|part| part.index.is_none()) =>
            {
                None
            }
            _ => self.subscripts().pop(),
        }
    }

    /// This place with every subscript at zero.
    pub fn shape(&self) -> Place {
        let mut shape = self.clone();
        shape.subscripts().into_iter().for_each(|subscript| *subscript = Poly::default());
        shape
    }

    /// How far `self` lies beyond `other` in the same array.
    pub fn beyond(&self, other: &Place) -> Option<Poly> {
        let (mut moved, mut other) = (self.clone(), other.clone());
        let target = other.position()?.clone();
        let position = std::mem::replace(moved.position()?, target.clone());
        (moved == other).then(|| position - target)
    }
}

/// The places that an expression may denote, each with the condition under which it does.
pub type Places = Vec<(Cond, Place)>;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// Exact, but that an unsigned `int` or wider is only right modulo its width.
    Int(Poly),
    /// An uninitialised pointer has no places.
    Pointer(Places),
    /// A pointer in a struct that was copied from memory, where the device holds it as an offset.
    Offset(Places),
    /// The members of which something is known.
    Record(BTreeMap<usize, Value>),
    Unknown,
}

impl Value {
    pub fn pointer_to(place: Place) -> Value {
        Value::Pointer(vec![(Cond::TRUE, place)])
    }

    pub fn place(&self) -> Option<&Place> {
        match self {
            Value::Pointer(places) if places.len() == 1 => Some(&places[0].1),
            _ => None,
        }
    }

    pub fn may_point_into(&self, object: ObjectId) -> bool {
        match self {
            Value::Pointer(places) => places
                .iter()
                .any(|(_, place)| matches!(place, Place::Memory(it) if it.object == object)),
            Value::Record(members) => members.values().any(|member| member.may_point_into(object)),
            _ => false,
        }
    }

    pub fn member(&self, field: usize) -> Value {
        let Value::Record(members) = self else { return Value::Unknown };
        members.get(&field).cloned().unwrap_or(Value::Unknown)
    }

    pub fn set_member(&mut self, fields: &[usize], value: Value) {
        let Some((&field, rest)) = fields.split_first() else { return *self = value };
        let mut members = if let Value::Record(members) = self {
            std::mem::take(members)
        } else {
            BTreeMap::new()
        };
        members.entry(field).or_insert(Value::Unknown).set_member(rest, value);
        *self = Value::Record(members);
    }

    /// An integer, or a pointer's position.
    pub fn position(&self) -> Option<Poly> {
        match self {
            Value::Int(poly) => Some(poly.clone()),
            _ => self.place()?.clone().position().cloned(),
        }
    }

    pub fn advanced(&self, by: &Poly) -> Option<Value> {
        if let Value::Int(poly) = self {
            return Some(Value::Int(poly + by));
        }
        let mut place = self.place()?.clone();
        let position = place.position()?;
        *position = &*position + by;
        Some(Value::pointer_to(place))
    }

    /// How much was added to `earlier` to give this.
    pub fn since(&self, earlier: &Value) -> Option<Poly> {
        match (self, earlier) {
            (Value::Int(now), Value::Int(before)) => Some(now - before),
            _ => self.place()?.beyond(earlier.place()?),
        }
    }

    /// `yes` where `cond` holds, and else `no`.
    pub fn select(atoms: &mut Atoms, cond: &Cond, yes: &Value, no: &Value) -> Value {
        match (yes, no) {
            _ if yes == no => yes.clone(),
            (Value::Int(yes), Value::Int(no)) => {
                Value::Int(atoms.select(cond.clone(), yes.clone(), no.clone()))
            }
            (Value::Pointer(yes), Value::Pointer(no)) => {
                Value::Pointer(select_places(atoms, cond, yes, no))
            }
            (Value::Offset(yes), Value::Offset(no)) => {
                Value::Offset(select_places(atoms, cond, yes, no))
            }
            (Value::Record(yes), Value::Record(no)) => Value::Record(
                (yes.iter())
                    .filter_map(|(field, yes)| {
                        Some((*field, Value::select(atoms, cond, yes, no.get(field)?)))
                    })
                    .collect(),
            ),
            _ => Value::Unknown,
        }
    }

    /// Only where the pointers in this value lead, with their subscripts at zero.
    pub fn shape(&self) -> Value {
        let shapes = |places: &Places| {
            places.iter().map(|(_, place)| (Cond::TRUE, place.shape())).sorted().dedup().collect()
        };
        match self {
            Value::Pointer(places) => Value::Pointer(shapes(places)),
            Value::Offset(places) => Value::Offset(shapes(places)),
            Value::Record(members) => {
                Value::Record(members.iter().map(|(at, member)| (*at, member.shape())).collect())
            }
            Value::Int(_) | Value::Unknown => Value::Unknown,
        }
    }

    /// A shape that allows both.
    pub fn either_shape(&self, atoms: &mut Atoms, other: &Value) -> Value {
        let cond = atoms.unknown_condition(None);
        Value::select(atoms, &cond, &self.shape(), &other.shape()).shape()
    }
}

fn select_places(atoms: &mut Atoms, cond: &Cond, yes: &Places, no: &Places) -> Places {
    if yes.is_empty() || no.is_empty() {
        return [&yes[..], &no[..]].concat();
    }
    let mut places: Places = yes
        .iter()
        .map(|(chosen, place)| (chosen.clone().and(cond.clone()), place.clone()))
        .collect();
    for (chosen, place) in no {
        let (chosen, mut place) = (chosen.clone().and(cond.negated()), place.clone());
        match places.iter_mut().find(|(_, known)| known.shape() == place.shape()) {
            Some((when, known)) => {
                for (known, other) in known.subscripts().into_iter().zip(place.subscripts()) {
                    *known = atoms.select(cond.clone(), known.clone(), other.clone());
                }
                *when = when.clone().or(chosen);
            }
            None => places.push((chosen, place)),
        }
    }
    if let [(when, _)] = &mut places[..] {
        *when = Cond::TRUE;
    }
    places
}

impl Place {
    pub fn destination(&self, is_record: bool) -> Option<PointsTo> {
        match self {
            Place::Memory(location) => Some(PointsTo::Object(location.object)),
            Place::Outer(_) if is_record => Some(PointsTo::Scalarised),
            Place::Private { .. } | Place::Outer(_) => Some(PointsTo::Private),
            Place::Nowhere => None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct State {
    pub values: BTreeMap<Slot, Value>,
    /// Together these hold exactly when this point is reached.
    pub path: Vec<Cond>,
}

impl State {
    pub fn condition(&self) -> Cond {
        Cond::all(self.path.iter().cloned())
    }

    pub fn is_unreachable(&self) -> bool {
        self.path.contains(&Cond::FALSE)
    }

    pub fn assuming(mut self, cond: Cond) -> State {
        if cond != Cond::TRUE {
            self.path.push(cond);
        }
        self
    }

    /// The state where two exclusive ways meet.
    pub fn join(self, other: State, atoms: &mut Atoms) -> State {
        if self.is_unreachable() || other.is_unreachable() {
            return if self.is_unreachable() { other } else { self };
        }
        let shared = self.path.iter().zip(&other.path).take_while(|(a, b)| a == b).count();
        let [ours, others] =
            [&self, &other].map(|state| Cond::all(state.path[shared..].iter().cloned()));
        let mut values = other.values;
        for (slot, value) in self.values {
            let joined = values.get(&slot).map(|other| Value::select(atoms, &ours, &value, other));
            values.insert(slot, joined.unwrap_or(value));
        }
        let either = if ours.negated() == others || others.negated() == ours {
            Cond::TRUE
        } else {
            ours.or(others)
        };
        State { values, path: self.path[..shared].to_vec() }.assuming(either)
    }
}
