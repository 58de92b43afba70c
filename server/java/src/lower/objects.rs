//! Values that are objects: their fields, null, and what it takes to keep one in a variable.

use kernlift_ir::{
    BinaryOp, Definition, Expr, ExprKind, FuncId, Initializer, RecordId, StmtKind, Type, TypeKind,
};

use super::structs::{Fact, Member, record_of};
use super::{Lowerer, Outcome, Value, object_problem, problem};
use crate::classes::is_static;
use crate::locals::is_unshared;
use crate::syntax::Syntax;
use crate::types::{Primitive, Ty};

/// What a chain of commas ends with.
fn last(expr: &Expr) -> &Expr {
    if let ExprKind::Binary(BinaryOp::Comma, _, rest) = &expr.kind { last(rest) } else { expr }
}

pub(super) fn is_place(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Member(base, _) => is_place(base),
        kind => matches!(kind, ExprKind::Var(_) | ExprKind::Index(..) | ExprKind::Deref(_)),
    }
}

/// Whether it is a struct that nothing else leads to.
pub(super) fn is_new(expr: &Expr) -> bool {
    expr.ty.record().is_some() && !is_place(last(expr))
}

/// The item of an array that a place is, or is a member of.
fn item_around(place: &Expr) -> Option<&Expr> {
    match &place.kind {
        ExprKind::Member(base, _) => item_around(base),
        kind => matches!(kind, ExprKind::Index(..)).then_some(place),
    }
}

/// The shorter of two lifetimes.
pub(super) fn inner<'a>(a: Option<Syntax<'a>>, b: Option<Syntax<'a>>) -> Option<Syntax<'a>> {
    a.filter(|a| b.is_none_or(|b| b.contains(*a))).or(b)
}

/// The code for which a temporary of the statement around `at` lasts.
pub(super) fn temporary_scope(at: Syntax) -> Syntax {
    let is_statement = |node: &Syntax| {
        node.kind().ends_with("_statement") || node.kind() == "local_variable_declaration"
    };
    match at.ancestors().find(is_statement) {
        Some(found) if !found.kind().ends_with("_statement") => found.parent().unwrap_or(found),
        _ => at,
    }
}

impl<'a> Value<'a> {
    pub fn null() -> Value<'a> {
        Value { may_be_null: true, ..Value::new(Ty::Object("null".to_owned(), None), Vec::new()) }
    }

    pub fn is_null(&self) -> bool {
        self.may_be_null && self.parts.is_empty()
    }

    /// The struct of an object that a kernel has.
    pub fn record(&self) -> Option<RecordId> {
        record_of(&self.parts.first().filter(|_| matches!(self.ty, Ty::Object(..)))?.ty)
    }
}

impl<'a> Lowerer<'a> {
    /// An object as a struct, or a pointer to one. The guard passes one that it can name.
    pub(super) fn as_struct(
        &mut self,
        value: Value<'a>,
        at: Syntax<'a>,
    ) -> Outcome<'a, (RecordId, Value<'a>)> {
        if let Some(record) = value.record() {
            return Ok((record, value));
        }
        let Some(owner) = value.owner.as_ref().filter(|_| self.holds_objects(at)) else {
            let reason =
                format!("{} is kept as an object, which a kernel cannot hold", at.excerpt());
            return object_problem(at, reason);
        };
        let (var, record) = self.owner_variable(owner, at);
        let pointer = self.read(var, at);
        let expr = if self.is_in_place(record) { pointer } else { self.target(pointer, at) };
        Ok((record, Value::new(value.ty, vec![expr])))
    }

    fn target(&mut self, pointer: Expr, at: Syntax<'a>) -> Expr {
        match pointer.ty.pointee().cloned() {
            Some(ty) => self.expr(ExprKind::Deref(Box::new(pointer)), ty, at),
            None => pointer,
        }
    }

    /// A pointer to an object that stays where it is. A new one gets a temporary.
    fn pointer(&mut self, mut value: Value<'a>, at: Syntax<'a>) -> Value<'a> {
        let (mut first, mut place) = (Vec::new(), value.parts.remove(0));
        if place.ty.pointee().is_some() {
            return Value { parts: vec![place], ..value };
        }
        if is_new(&place) {
            first.push(self.set_aside(&mut place, at));
            self.heap.objects.allocated.extend(place.var());
            value.scope = Some(temporary_scope(at));
        }
        while let ExprKind::Binary(BinaryOp::Comma, before, rest) = place.kind {
            first.push(*before);
            place = *rest;
        }
        if item_around(&place).is_some() && !self.effects_of(&place).is_pure() {
            first.extend(self.settle(&mut place, at));
        }
        // An address alone would not show a bad index. See `touches`.
        if let Some(item) = item_around(&place) {
            let operand = Box::new(self.copy(item));
            first.push(self.expr(
                ExprKind::Convert { operand, implicit: false },
                TypeKind::Void.into(),
                at,
            ));
        }
        let address = match place.kind {
            ExprKind::Deref(pointer) => *pointer,
            _ => {
                let ty = place.ty.clone().pointer_to();
                self.expr(ExprKind::AddressOf(Box::new(place)), ty, at)
            }
        };
        Value { parts: vec![self.after(first, address, at)], ..value }
    }

    pub(super) fn select(
        &mut self,
        whole: Expr,
        record: RecordId,
        position: usize,
        at: Syntax<'a>,
    ) -> Expr {
        let (whole, ty) =
            (self.target(whole, at), self.program[record].fields[position].ty.clone());
        self.expr(ExprKind::Member(Box::new(whole), position), ty, at)
    }

    pub(super) fn identity(&mut self, object: Expr, record: RecordId, at: Syntax<'a>) -> Expr {
        let position = self.identity_position(record);
        self.select(object, record, position, at)
    }

    fn is_missing(&mut self, object: Expr, record: RecordId, at: Syntax<'a>) -> Expr {
        let (identity, zero) = (self.identity(object, record, at), self.int(0, at));
        self.binary(BinaryOp::Less, (Primitive::Int, identity), (Primitive::Int, zero), at).1
    }

    /// A function that gives its argument, an object, and throws if that fails a test.
    pub(super) fn object_check(
        &mut self,
        word: &str,
        ty: &Type,
        fails: impl FnOnce(&mut Self, Expr) -> Expr,
    ) -> FuncId {
        let at = self.class_of(record_of(ty).expect("it is the type of an object"));
        let id = self.add_function(at, ty.clone());
        let parameter = self.add_variable("object".to_owned(), ty.clone(), at);
        let [tested, result] = [(); 2].map(|()| self.read(parameter, at));
        let throw = self.throw(at);
        let test = StmtKind::If {
            condition: fails(self, tested),
            yes: Box::new(self.stmt(throw, at)),
            no: None,
        };
        let body = [test, StmtKind::Return(Some(result))].map(|kind| self.stmt(kind, at));
        let body = self.stmt(StmtKind::Block(body.into()), at);
        let function = &mut self.program.functions[id.0 as usize];
        function.name = format!("{word}_{}", at.name());
        function.definition =
            Ok(Definition { parameters: vec![parameter], body, comments: Vec::new() });
        id
    }

    fn null_check(&mut self, record: RecordId, ty: &Type) -> FuncId {
        let (known, at) = (self.struct_of(record).check, self.class_of(record));
        let id = known.unwrap_or_else(|| {
            self.object_check("non_null", ty, |lowerer, object| {
                lowerer.is_missing(object, record, at)
            })
        });
        *self.struct_of(record).check.insert(id)
    }

    /// An object where null would throw. For a class that the code never tests, the launcher declines instead.
    fn present(&mut self, mut value: Value<'a>, record: RecordId, at: Syntax<'a>) -> Value<'a> {
        if !std::mem::take(&mut value.may_be_null)
            || !self.assumes(Fact::Nullable, self.class_of(record))
        {
            return value;
        }
        if self.is_in_place(record) {
            value = self.pointer(value, at);
        }
        let ty = value.parts[0].ty.clone();
        let call = ExprKind::Call(self.null_check(record, &ty), std::mem::take(&mut value.parts));
        Value { parts: vec![self.expr(call, ty, at)], ..value }
    }

    pub(super) fn null(&mut self, record: RecordId, at: Syntax<'a>) -> Outcome<'a, Expr> {
        let class = self.class_of(record);
        if self.is_in_place(record) {
            let reason = format!(
                "{} stands for no {}, and the code changes objects of that class; keep an index instead",
                at.excerpt(),
                class.name()
            );
            return object_problem(at, reason);
        }
        self.learn(Fact::Nullable, class);
        let mut values = vec![None; self.identity_position(record)];
        values.push(Some(Initializer::Value(self.int(-1, at))));
        let ty = TypeKind::Record(record).into();
        Ok(self.expr(ExprKind::Literal(Box::new(Initializer::List(values))), ty, at))
    }

    /// An object as a struct of this type, or as a pointer to one. It may not be null, unless `takes_null`.
    pub(super) fn object_as(
        &mut self,
        value: Value<'a>,
        wanted: &Type,
        takes_null: bool,
        at: Syntax<'a>,
    ) -> Outcome<'a, Value<'a>> {
        let record = record_of(wanted).expect("it is the type of an object");
        let class = self.class_of(record);
        let (found, mut value) = match value.is_null() {
            true => {
                let ty = Ty::of_class(class);
                (
                    record,
                    Value { may_be_null: true, ..Value::new(ty, vec![self.null(record, at)?]) },
                )
            }
            false => self.as_struct(value, at)?,
        };
        if found != record {
            let (found, class) = (self.class_of(found).name(), class.name());
            let reason = format!(
                "{} is a {found} that is kept as a {class}, and a kernel has only objects whose class it knows",
                at.excerpt()
            );
            return object_problem(at, reason);
        }
        if !takes_null {
            value = self.present(value, record, at);
        }
        Ok(if wanted.pointee().is_some() { self.pointer(value, at) } else { value })
    }

    /// An object as a method gets it.
    pub(super) fn lent(
        &mut self,
        value: Value<'a>,
        takes_null: bool,
        at: Syntax<'a>,
    ) -> Outcome<'a, Value<'a>> {
        let (record, value) = self.as_struct(value, at)?;
        let ty = Type::from(TypeKind::Record(record));
        let ty = if self.is_in_place(record) { ty.pointer_to() } else { ty };
        self.object_as(value, &ty, takes_null, at)
    }

    /// An object as a variable or a method's result, `holder`, has it in this type.
    pub(super) fn held(
        &mut self,
        holder: Syntax<'a>,
        value: Value<'a>,
        (ty, takes_null): (&Type, bool),
        at: Syntax<'a>,
    ) -> Outcome<'a, Value<'a>> {
        let value = self.object_as(value, ty, takes_null, at)?;
        let is_own = ty.record().is_some_and(|record| self.is_in_place(record));
        // A method hands on the object in one of its own variables.
        let is_given_up = holder == self.frame.node && value.parts[0].var().is_some();
        if is_own
            && !(is_new(&value.parts[0]) || is_given_up && value.parts[0].ty.record().is_some())
        {
            self.learn(Fact::Borrows, holder);
        }
        Ok(if ty.record().is_some() { Value { scope: None, ..value } } else { value })
    }

    /// A field of an object that a kernel has.
    pub(super) fn member(
        &mut self,
        object: Value<'a>,
        field: Syntax<'a>,
        at: Syntax<'a>,
    ) -> Outcome<'a, Value<'a>> {
        let (record, object) = self.as_struct(object, at)?;
        let (text, class, ty) = (at.excerpt(), self.class_of(record), self.declared_type(field));
        if is_static(field) {
            return problem(at, format!("{text} is static; name it with its class"));
        }
        if field.has_modifier("volatile") {
            return problem(at, format!("{text} is volatile, so a device may not work on a copy"));
        }
        let mut object = self.present(object, record, at);
        if self.is_in_place(record) && !is_place(&object.parts[0]) {
            object = self.pointer(object, at);
        }
        let (whole, mut scope) = (object.parts.remove(0), None);
        let types = match ty {
            Ty::Primitive(primitive) => vec![primitive.ir()],
            Ty::Array(_, 1) => {
                [Fact::InPlace, Fact::HasArray]
                    .into_iter()
                    .for_each(|fact| self.learn(fact, class));
                self.part_types(&ty)
            }
            Ty::Object(_, Some(of)) => {
                let inner = self.record(of);
                if self.lies_in(record, inner) {
                    let reason = format!(
                        "{text} leads from one {} to another; keep them in an array, and link them by index",
                        class.name()
                    );
                    return object_problem(at, reason);
                }
                if self.is_in_place(inner) {
                    self.learn(Fact::InPlace, class);
                    scope = object.scope;
                }
                self.learn(Fact::Used, field);
                vec![TypeKind::Record(inner).into()]
            }
            _ => {
                let reason = format!(
                    "{text} is neither a number, an array of one dimension, nor an object of the project"
                );
                return object_problem(at, reason);
            }
        };
        let is_pure = self.effects_of(&whole).is_pure();
        let members = [Member::Field(field), Member::Length(field)].into_iter().zip(types);
        let mut parts = Vec::new();
        for (member, ty) in members {
            let (position, whole) = (self.position(record, member, ty.clone()), self.copy(&whole));
            parts.push(match parts.is_empty() || is_pure {
                true => self.select(whole, record, position, at),
                false => self.unknown_length(ty, at),
            });
        }
        let may_be_null = matches!(ty, Ty::Object(..));
        Ok(Value { scope, may_be_null, ..Value::new(ty, parts) })
    }

    /// Whether a place is a field of the object that the current constructor makes.
    pub(super) fn is_under_construction(&self, place: &Expr) -> bool {
        let own = self.frame.instance.as_ref().filter(|_| self.frame.is_constructor);
        matches!(&place.kind, ExprKind::Member(whole, _)
            if own.is_some_and(|own| own.parts[0].var() == whole.var()))
    }

    /// Notes that the code sets a place, which may be a field.
    pub(super) fn note_store(&mut self, place: &Expr, at: Syntax<'a>) {
        match &place.kind {
            _ if !self.holds_objects(at) || self.is_under_construction(place) => {}
            ExprKind::Member(whole, _) if whole.var().is_some() && is_unshared(at) => {}
            ExprKind::Member(whole, position) => {
                let record = whole.ty.record().expect("it has members");
                self.learn(Fact::InPlace, self.class_of(record));
                if let Member::Field(field) = self.struct_of(record).members[*position]
                    && place.root_variable().is_none()
                {
                    self.heap.written.insert(field);
                }
            }
            ExprKind::Var(var) => {
                let found = self.fields.iter().find(|(_, parts)| parts.contains(var));
                self.heap.written.extend(found.map(|((field, _), _)| *field));
            }
            _ => {}
        }
    }

    /// What an item or a field gets when an object is stored in it.
    pub(super) fn stored_object(
        &mut self,
        place: &Expr,
        value: Value<'a>,
        at: Syntax<'a>,
    ) -> Outcome<'a, Expr> {
        let record = place.ty.record().expect("it is the place of an object");
        let (class, value) =
            (self.class_of(record), self.object_as(value, &place.ty, true, at)?.parts.remove(0));
        if self.is_in_place(record) && !(self.is_under_construction(place) && is_new(&value)) {
            let reason = format!(
                "{} is stored, and a kernel can only store a {} if the code changes no object of that class",
                at.excerpt(),
                class.name()
            );
            return object_problem(at, reason);
        }
        if place.root_variable().is_none() {
            self.learn(Fact::Nullable, class);
            self.struct_of(record).is_stored = true;
        }
        Ok(value)
    }

    /// `object == null`.
    pub(super) fn null_test(&mut self, mut object: Value<'a>, at: Syntax<'a>) -> Outcome<'a, Expr> {
        if let Some(owner) = object.owner.take().filter(|_| self.holds_objects(at)) {
            self.look_into(&owner, at);
            return Ok(self.int(0, at));
        }
        let Some(record) = object.record() else {
            let reason = format!("{} tests an object, which a kernel cannot hold", at.excerpt());
            return object_problem(at, reason);
        };
        self.learn(Fact::Nullable, self.class_of(record));
        Ok(self.is_missing(object.parts.remove(0), record, at))
    }

    /// `left == right`. Two objects that the code has made have no numbers, so the loop itself tells those apart.
    pub(super) fn same_object(
        &mut self,
        sides: [Value<'a>; 2],
        at: Syntax<'a>,
    ) -> Outcome<'a, Expr> {
        let (mut numbers, mut may_be_new) = (Vec::new(), true);
        for side in sides {
            let is_passed = side.owner.is_some();
            let (record, mut object) = self.as_struct(side, at)?;
            may_be_new &= !is_passed && self.assumes(Fact::Made, self.class_of(record));
            numbers.push((Primitive::Int, self.identity(object.parts.remove(0), record, at)));
        }
        if may_be_new {
            return Ok(self.support("isSame", numbers, at));
        }
        let (right, left) = (numbers.remove(1), numbers.remove(0));
        Ok(self.binary(BinaryOp::Equal, left, right, at).1)
    }

    /// `test ? yes : no`.
    pub(super) fn object_choice(
        &mut self,
        test: Expr,
        [yes, no]: [Value<'a>; 2],
        at: Syntax<'a>,
    ) -> Outcome<'a, Value<'a>> {
        let sample = if yes.is_null() { no.clone() } else { yes.clone() };
        let (record, sample) = self.as_struct(sample, at)?;
        let are_new = [&yes, &no].iter().all(|value| value.parts.first().is_some_and(is_new));
        let ty = Type::from(TypeKind::Record(record));
        let ty = if self.is_in_place(record) && !are_new { ty.pointer_to() } else { ty };
        let (mut yes, mut no) =
            (self.object_as(yes, &ty, true, at)?, self.object_as(no, &ty, true, at)?);
        let [test, first, second] = [test, yes.parts.remove(0), no.parts.remove(0)].map(Box::new);
        Ok(Value {
            scope: inner(yes.scope, no.scope),
            may_be_null: yes.may_be_null || no.may_be_null,
            ..Value::new(sample.ty, vec![self.expr(ExprKind::Choice(test, first, second), ty, at)])
        })
    }
}
