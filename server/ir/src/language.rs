//! What differs between the languages that front ends read.

use std::collections::BTreeMap;

use crate::{Objects, Program, VarId};

#[derive(Clone, Debug)]
pub enum Language {
    C,
    Java(Box<Bindings>),
}

/// What generated Java has to know of the source.
#[derive(Clone, Debug)]
pub struct Bindings {
    pub package: Option<String>,
    /// The variables that hold the lengths of an array, each with that array and a depth: 0 for its
    /// own length, 1 for the table of its rows' lengths, and so on.
    pub lengths: BTreeMap<VarId, (VarId, usize)>,
    pub objects: Objects,
}

impl Language {
    /// Whether signed integers wrap.
    pub fn wraps(&self) -> bool {
        matches!(self, Language::Java(_))
    }

    /// Whether a bad index, a null array and a division by zero throw. Generated code then looks
    /// out for them, and leaves the work to the original.
    pub fn throws(&self) -> bool {
        matches!(self, Language::Java(_))
    }

    /// Whether a pointer may lead to a variable or a function.
    pub fn has_addresses(&self) -> bool {
        matches!(self, Language::C)
    }

    /// Whether a guard is a macro, which can jump, and test types while it is compiled.
    pub fn has_preprocessor(&self) -> bool {
        matches!(self, Language::C)
    }
}

impl Program {
    pub fn bindings(&self) -> Option<&Bindings> {
        if let Language::Java(bindings) = &self.language { Some(bindings) } else { None }
    }

    /// The array whose lengths a variable holds, and their depth.
    pub fn length_of(&self, var: VarId) -> Option<(VarId, usize)> {
        self.bindings()?.lengths.get(&var).copied()
    }

    /// Whether a variable of a language without addresses holds, or may lead to, what the selection allocates.
    pub fn is_allocated(&self, var: VarId) -> bool {
        self.bindings().is_some_and(|bindings| bindings.objects.allocated.contains(&var))
    }

    /// The variables that hold the lengths of an array.
    pub fn lengths(&self, array: VarId) -> impl Iterator<Item = VarId> {
        let all = self.bindings().into_iter().flat_map(|bindings| &bindings.lengths);
        all.filter(move |(_, (of, _))| *of == array).map(|(&length, _)| length)
    }
}
