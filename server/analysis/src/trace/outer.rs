//! What the loop takes from outside: inputs, and the objects behind them.

use kernlift_ir::{Code, Expr, Span, Storage, Type, TypeKind};

use super::value::{Place, Value};
use super::{Outcome, Stop, Tracer};
use crate::model::{Input, InputId, Location, Object, ObjectId, ObjectKind, Path, Slot, Step};
use crate::symbolic::AtomKind;

/// Tables of tables of pointers go no deeper than this; a list or a tree would go on for ever.
const DEEPEST_ROWS: usize = 3;

impl<'p> Tracer<'p, '_> {
    pub(super) fn input(&mut self, path: &Path, at: Span) -> Outcome<InputId> {
        if let Some(known) = self.trace.inputs.iter().position(|input| input.path == *path) {
            return Ok(InputId(known));
        }
        let (root, ty) = (&self.program[path.root], path.ty(self.program));
        let name = path.spelled(self.program, &root.name);
        let is_embedded = !self.program.is_visible(path.root, self.trace.selected.span);
        if is_embedded
            && !self.program.symbols.function_addresses.contains_key(&path.root)
            && (root.constant.is_none() || path.is_indirect() || ty.element().pointee().is_some())
        {
            let state = if root.storage == Storage::Static {
                "keeps its value between calls, and "
            } else {
                "is hidden by another variable, and "
            };
            return self.refuse_with(
                Code::HiddenName,
                at,
                format!("{} {state}cannot be named at the loop", root.name),
                format!(
                    "pass {} as a parameter, declare it above this function, or make it const",
                    root.name
                ),
            );
        }
        let target = ty.element().pointee().map_or(ty, |target| target).element();
        if ty.element().is_volatile || target.is_volatile {
            return self.refuse(
                Code::Volatile,
                at,
                format!("{name} is volatile or atomic, so a device may not work on a copy"),
            );
        }
        self.check_type(ty, &name, at)?;
        self.trace.inputs.push(Input {
            path: path.clone(),
            ty: ty.clone(),
            name,
            is_embedded,
            first_use: at,
        });
        Ok(InputId(self.trace.inputs.len() - 1))
    }

    /// Refuses a type that a device cannot hold.
    pub(super) fn check_type(&self, ty: &Type, name: &str, at: Span) -> Outcome<()> {
        match &*ty.element().kind {
            TypeKind::Unsupported(what) => self.refuse(
                Code::Type,
                at,
                format!("{name} has a type that a kernel cannot use: {what}"),
            ),
            TypeKind::Pointer(target) => self.check_type(target, name, at),
            TypeKind::Record(record) => {
                if let Err(why) = &self.program[*record].layout {
                    return self.refuse(
                        Code::Type,
                        at,
                        format!("the struct of {name} cannot be laid out on a device: {why}"),
                    );
                }
                let fields = self.program[*record]
                    .fields
                    .iter()
                    .filter(|field| field.ty.element().pointee().is_none());
                fields.into_iter().try_for_each(|field| {
                    self.check_type(&field.ty, &format!("{name}.{}", field.users_name()), at)
                })
            }
            _ => Ok(()),
        }
    }

    pub(super) fn object(&mut self, kind: ObjectKind, element: &Type) -> ObjectId {
        self.trace.object_of(&kind).unwrap_or_else(|| {
            let name = match &kind {
                ObjectKind::Pointee(input)
                | ObjectKind::Declared(input)
                | ObjectKind::Scalar(input) => self.trace[*input].name.clone(),
                ObjectKind::Allocated { owner, .. } => self.program[*owner].name.clone(),
                ObjectKind::Rows { table, fields } => fields.iter().fold(
                    format!("{}[]", self.trace[*table].name),
                    |name, (record, field)| {
                        format!("{name}.{}", self.program[*record].fields[*field].name)
                    },
                ),
            };
            self.trace.objects.push(Object { kind, element: element.element().clone(), name });
            ObjectId(self.trace.objects.len() - 1)
        })
    }

    /// Where a pointer that lies at `slot` leads, unless it is too deep or in an array in a struct.
    pub(super) fn row(&mut self, slot: &Location, target: &Type) -> Option<Place> {
        if slot.rows.len() == DEEPEST_ROWS || slot.parts.iter().any(|part| part.index.is_some()) {
            return None;
        }
        let fields = slot.parts.iter().map(|part| (part.record, part.field)).collect();
        let object = self.object(ObjectKind::Rows { table: slot.object, fields }, target);
        let rows = slot.element().into_iter().cloned().collect();
        Some(Place::Memory(Location { rows, ..Location::start_of(object) }))
    }

    /// The place that a path names, and the input that it is, unless it is a struct in pieces.
    pub(super) fn outer(&mut self, path: Path, at: Span) -> Outcome<(Place, Option<InputId>)> {
        let ty = path.ty(self.program);
        let is_whole = || {
            self.decisions.whole.contains(&path)
                || !self.program.is_visible(path.root, self.trace.selected.span)
        };
        if ty.array().is_some() || (ty.record().is_some() && is_whole()) {
            let input = self.input(&path, at)?;
            let object = self.object(ObjectKind::Declared(input), ty);
            return Ok((Place::Memory(Location::start_of(object)), Some(input)));
        }
        if ty.record().is_some() || self.is_scalarised_pointer(&path) {
            return Ok((Place::Outer(path), None));
        }
        let input = self.input(&path, at)?;
        let is_scalar = self.decisions.scalars.contains(&path);
        Ok((
            if is_scalar { Place::whole(Slot::Scalar(input)) } else { Place::Outer(path) },
            Some(input),
        ))
    }

    /// Whether a pointer only serves to name what it points to.
    fn is_scalarised_pointer(&self, path: &Path) -> bool {
        let Some(target) = path.ty(self.program).pointee() else { return false };
        let pointee = path.then(Step::Deref);
        let has_members = target.record().is_some() && self.program.language.has_addresses();
        !self.decisions.scalars.contains(path)
            && (self.decisions.scalars.contains(&pointee)
                || (has_members && !self.decisions.whole.contains(&pointee)))
    }

    /// The value that a path has before the loop.
    pub(super) fn initial(&mut self, path: &Path, expr: Option<&Expr>, at: Span) -> Outcome<Value> {
        let ty = path.ty(self.program);
        if ty.record().is_some() {
            return Err(self.keep_whole(path));
        }
        if self.is_scalarised_pointer(path) {
            let (place, input) = self.outer(path.then(Step::Deref), at)?;
            if let Some(expr) = expr {
                self.site(expr).address_of = input;
            }
            return Ok(Value::pointer_to(place));
        }
        let input = self.input(path, at)?;
        Ok(match &*ty.kind {
            TypeKind::Int(int) => {
                let atom = self.trace.atoms.derived(AtomKind::Input(input), Some(*int), true);
                if self.program.length_of(path.root).is_some() {
                    self.trace.atoms.limit(atom, 0, int.highest());
                }
                Value::Int(atom.into())
            }
            TypeKind::Pointer(target) => Value::pointer_to(Place::Memory(Location::start_of(
                self.object(ObjectKind::Pointee(input), target),
            ))),
            _ => Value::Unknown,
        })
    }

    pub(super) fn keep_whole(&mut self, path: &Path) -> Stop {
        // An anonymous member has no name at the guard, so the struct around it goes.
        let is_anonymous = |step: &mut Step| matches!(*step, Step::Field(record, at) if self.program[record].fields[at].name.is_empty());
        let mut path = path.clone();
        while path.steps.pop_if(is_anonymous).is_some() {}
        self.decisions.whole.insert(path);
        Stop::Again
    }

    /// Decides that a scalar or a struct from outside is written.
    pub(super) fn keep_writable(&mut self, path: &Path, at: Span) -> Stop {
        if path.ty(self.program).record().is_some() {
            return self.keep_whole(path);
        }
        if let Err(stop) = self.input(path, at) {
            return stop;
        }
        self.decisions.scalars.insert(path.clone());
        Stop::Again
    }

    /// Makes sure that a pointer exists on the device, as it is about to be stored or compared.
    pub(super) fn materialise(&mut self, value: &Value) -> Outcome<()> {
        let Value::Pointer(places) = value else { return Ok(()) };
        for (_, place) in places {
            if let Place::Outer(path) = place
                && path.ty(self.program).record().is_some()
            {
                return Err(self.keep_whole(path));
            }
        }
        Ok(())
    }

    pub(super) fn enter_scalars(&mut self) -> Outcome<()> {
        for path in self.decisions.scalars.clone() {
            let at = self.trace.selected.span;
            let (slot, value) =
                (Slot::Scalar(self.input(&path, at)?), self.initial(&path, None, at)?);
            self.state.values.insert(slot, value);
        }
        Ok(())
    }
}
