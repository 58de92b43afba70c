//! What the structs and pointers of a Java selection stand for.

use std::collections::{BTreeMap, BTreeSet};

use crate::{RecordId, VarId};

#[derive(Clone, Debug, Default)]
pub struct Objects {
    pub classes: BTreeMap<RecordId, ObjectClass>,
    /// The pointers that lead to one object, and not to an array.
    pub singles: BTreeSet<VarId>,
    /// The objects whose fields the guard reads itself, and that no struct which changes may stand for.
    pub outsiders: Vec<VarId>,
    pub atomics: BTreeMap<VarId, Atomic>,
    /// Whether the selection only adds to those, so that other threads may use them meanwhile.
    pub only_adds: bool,
    /// The variables that hold, or may lead to, what the selection allocates.
    pub allocated: BTreeSet<VarId>,
}

/// A class of `java.util.concurrent.atomic`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Atomic {
    pub class: String,
    /// Whether the variable is an array of such objects.
    pub is_array: bool,
}

/// The class of a struct, which has those of its fields that the selection uses.
#[derive(Clone, Debug, Default)]
pub struct ObjectClass {
    pub name: String,
    /// One for each field of the struct.
    pub members: Vec<ObjectMember>,
    /// Code works on such an object where it lies, and not on a copy.
    pub is_in_place: bool,
    /// The selection sets one of these fields, so that no object may have two structs.
    pub is_changed: bool,
    /// The code tests for null itself. Otherwise the launcher declines where it could meet one.
    pub is_nullable: bool,
    /// The code calls a method that a subclass may override.
    pub is_exact: bool,
    /// An object that the selection makes may be stored in two places.
    pub may_repeat: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ObjectMember {
    /// With the simple name of the class that declares it.
    Field { owner: String, name: String },
    /// Of the array in the member before it.
    Length,
    /// The launcher's number for the object: -1 for null, and 0 for one that the selection has made.
    Identity,
}
