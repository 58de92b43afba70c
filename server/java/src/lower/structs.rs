//! The structs that stand for objects. Each has the fields that the selection uses.
//!
//! An object whose fields only its constructor sets is copied like a number. Any other stays where it is,
//! and code has pointers to it. Which is which shows only once all is lowered, so lowering is repeated
//! until it has assumed each [`Fact`] that it finds.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use kernlift_ir::{
    Field, FuncId, Layout, ObjectClass, ObjectMember, Objects, Record, RecordId, Type, TypeKind,
    VarId,
};

use super::Lowerer;
use crate::classes::{enclosing, simple_name};
use crate::syntax::Syntax;
use crate::types::{Primitive, Ty};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Fact {
    /// Of a class: its objects stay where they are.
    InPlace,
    /// Of a class: the code tests its objects for null, or stores one where there may be none.
    Nullable,
    /// Of a class: its struct has an array.
    HasArray,
    /// Of a class: the code makes such objects.
    Made,
    /// Of a variable or a method: it leads to an object that lies elsewhere.
    Borrows,
    /// Of a field that holds an object: the code uses it.
    Used,
}

pub(super) type Facts<'a> = HashSet<(Fact, Syntax<'a>)>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Member<'a> {
    Field(Syntax<'a>),
    Length(Syntax<'a>),
    Identity,
}

/// What the selection does with one class.
pub(super) struct Struct<'a> {
    pub class: Syntax<'a>,
    pub members: Vec<Member<'a>>,
    pub is_stored: bool,
    pub is_exact: bool,
    /// The function that throws for null.
    pub check: Option<FuncId>,
}

/// All that one pass of lowering knows of objects.
#[derive(Default)]
pub(super) struct Heap<'a> {
    pub assumed: Facts<'a>,
    pub found: Facts<'a>,
    /// By [`RecordId`].
    pub structs: Vec<Struct<'a>>,
    /// By name, those that hold a short array. The entry stands for their class.
    pub wrappers: HashMap<String, RecordId>,
    /// The fields that the selection sets.
    pub written: HashSet<Syntax<'a>>,
    /// The fields that the guard reads itself, each with the variable for its object.
    pub guarded: Vec<(Syntax<'a>, VarId)>,
    /// Whether the selection does more with an atomic number than add to it.
    pub reads_atomics: bool,
    pub objects: Objects,
}

/// The struct that a value is, or that a pointer leads to.
pub(super) fn record_of(ty: &Type) -> Option<RecordId> {
    ty.pointee().unwrap_or(ty).record()
}

impl<'a> Lowerer<'a> {
    pub(super) fn assumes(&self, fact: Fact, subject: Syntax<'a>) -> bool {
        self.heap.assumed.contains(&(fact, subject))
    }

    pub(super) fn learn(&mut self, fact: Fact, subject: Syntax<'a>) {
        self.heap.found.insert((fact, subject));
    }

    pub(super) fn struct_of(&mut self, record: RecordId) -> &mut Struct<'a> {
        &mut self.heap.structs[record.0 as usize]
    }

    pub(super) fn class_of(&self, record: RecordId) -> Syntax<'a> {
        self.heap.structs[record.0 as usize].class
    }

    pub(super) fn is_in_place(&self, record: RecordId) -> bool {
        self.assumes(Fact::InPlace, self.class_of(record))
    }

    pub(super) fn record(&mut self, class: Syntax<'a>) -> RecordId {
        match self.heap.structs.iter().position(|found| found.class == class) {
            Some(known) => RecordId(known as u32),
            None => self.add_record(
                class,
                class.field("name").map_or("Anonymous", Syntax::text).to_owned(),
            ),
        }
    }

    /// A struct without fields.
    pub(super) fn add_record(&mut self, class: Syntax<'a>, name: String) -> RecordId {
        let record = Record {
            tag: None,
            typedef: Some(name),
            fields: Vec::new(),
            layout: Ok(Layout { size: 0, align: 1 }),
            is_complex: false,
            has_own_alignment: false,
            span: self.span(class),
        };
        self.program.records.push(record);
        let members = Vec::new();
        self.heap.structs.push(Struct {
            class,
            members,
            is_stored: false,
            is_exact: false,
            check: None,
        });
        RecordId(self.heap.structs.len() as u32 - 1)
    }

    pub(super) fn struct_type(&mut self, class: Syntax<'a>) -> Type {
        TypeKind::Record(self.record(class)).into()
    }

    /// The type in which a variable or a method's result, `holder`, has an object of this class.
    pub(super) fn holder_type(&mut self, holder: Syntax<'a>, class: Syntax<'a>) -> Type {
        let ty = self.struct_type(class);
        if self.assumes(Fact::Borrows, holder) { ty.pointer_to() } else { ty }
    }

    /// The position of a member in its struct, which gets it when it is first used.
    pub(super) fn position(&mut self, record: RecordId, member: Member<'a>, ty: Type) -> usize {
        let members = &mut self.struct_of(record).members;
        if let Some(known) = members.iter().position(|other| *other == member) {
            return known;
        }
        members.push(member);
        let wanted = match member {
            Member::Field(field) => field.name().to_owned(),
            Member::Length(field) => format!("{}_length", field.name()),
            Member::Identity => "identity".to_owned(),
        };
        let fields = &mut self.program.records[record.0 as usize].fields;
        let numbered = (2..).map(|number| format!("{wanted}_{number}"));
        let mut names = [wanted.clone()].into_iter().chain(numbered);
        let name = names.find(|name| fields.iter().all(|field| field.name != *name));
        fields.push(Field {
            name: name.unwrap_or_default(),
            ty,
            offset: 0,
            shared: Default::default(),
        });
        fields.len() - 1
    }

    pub(super) fn identity_position(&mut self, record: RecordId) -> usize {
        self.position(record, Member::Identity, Primitive::Int.ir())
    }

    fn inner_records(&self, record: RecordId) -> Vec<RecordId> {
        self.program[record].fields.iter().filter_map(|field| field.ty.record()).collect()
    }

    /// Whether one struct is another, or lies in it.
    pub(super) fn lies_in(&self, inner: RecordId, outer: RecordId) -> bool {
        inner == outer
            || self.inner_records(outer).into_iter().any(|next| self.lies_in(inner, next))
    }

    /// The types of the [`super::Value`]'s parts. An array is a pointer, followed by its length, the
    /// table of its rows' lengths, and so on.
    pub(super) fn part_types(&mut self, ty: &Ty<'a>) -> Vec<Type> {
        let pointer = |item: Type, depth| (0..depth).fold(item, |ty, _| ty.pointer_to());
        let (item, dimensions) = match *ty {
            Ty::Array(item, dimensions) => (item.ir(), dimensions),
            Ty::Objects(class, dimensions) => (self.struct_type(class), dimensions),
            Ty::Atomic(class, is_array) => {
                let (item, has_length) = super::atomics::contents(class);
                if !(is_array || has_length) {
                    return vec![item.ir().pointer_to()];
                }
                (item.ir(), 1)
            }
            _ => return vec![ty.ir()],
        };
        let lengths = (0..dimensions).map(|depth| pointer(Primitive::Int.ir(), depth));
        [pointer(item, dimensions)].into_iter().chain(lengths).collect()
    }

    fn lay_out(&mut self, record: RecordId) {
        if self.program[record].layout.as_ref().is_ok_and(|layout| layout.size > 0) {
            return;
        }
        self.inner_records(record).into_iter().for_each(|inner| self.lay_out(inner));
        let mut whole = Layout { size: 0, align: 1 };
        for at in 0..self.program[record].fields.len() {
            let Layout { size, align } =
                self.program.layout(&self.program[record].fields[at].ty).expect("it has a size");
            let offset = whole.size.next_multiple_of(align);
            self.program.records[record.0 as usize].fields[at].offset = offset;
            whole = Layout { size: offset + size, align: whole.align.max(align) };
        }
        whole.size = whole.size.next_multiple_of(whole.align);
        self.program.records[record.0 as usize].layout = Ok(whole);
    }

    fn describe(&self, record: RecordId, may_repeat: bool) -> ObjectClass {
        let found = &self.heap.structs[record.0 as usize];
        let members = found.members.iter().map(|member| match *member {
            Member::Field(field) => ObjectMember::Field {
                owner: enclosing(field).next().map_or("", simple_name).to_owned(),
                name: field.name().to_owned(),
            },
            Member::Length(_) => ObjectMember::Length,
            Member::Identity => ObjectMember::Identity,
        });
        let is_written = |&field: &Syntax<'a>| found.members.contains(&Member::Field(field));
        ObjectClass {
            name: simple_name(found.class).to_owned(),
            members: members.collect(),
            is_in_place: self.is_in_place(record),
            is_changed: self.heap.written.iter().any(is_written),
            is_nullable: self.assumes(Fact::Nullable, found.class),
            is_exact: found.is_exact,
            may_repeat,
        }
    }

    /// Completes the structs, and says what they stand for.
    pub(super) fn finish_structs(&mut self) -> Objects {
        let records = (0..self.heap.structs.len() as u32).map(RecordId).collect_vec();
        let stored = records.iter().filter(|record| self.heap.structs[record.0 as usize].is_stored);
        let stored: BTreeSet<_> = (stored.cartesian_product(&records))
            .filter(|(outer, inner)| self.lies_in(**inner, **outer))
            .map(|(_, inner)| *inner)
            .collect();
        for &record in &records {
            let is_nullable = self.assumes(Fact::Nullable, self.class_of(record));
            if is_nullable || stored.contains(&record) || self.program[record].fields.is_empty() {
                self.identity_position(record);
            }
        }
        let repeated = self.look_out_for_repeats();
        records.iter().for_each(|&record| self.lay_out(record));
        let mut objects = std::mem::take(&mut self.heap.objects);
        for &record in &records {
            objects.classes.insert(record, self.describe(record, repeated.contains(&record)));
        }
        let is_shared = |field: Syntax<'a>| {
            self.heap.written.contains(&field)
                && self
                    .heap
                    .structs
                    .iter()
                    .any(|found| found.members.contains(&Member::Field(field)))
        };
        let outsiders = self.heap.guarded.iter().filter(|(field, _)| is_shared(*field));
        objects.outsiders = outsiders.map(|(_, var)| *var).unique().collect();
        objects.only_adds = !self.heap.reads_atomics;
        objects
    }
}
