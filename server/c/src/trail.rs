//! What lowering learned about the tokens, from which a footprint is worked out.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use kernlift_ir::{FileId, Pin, Provenance, Span};

use crate::Parsed;
use crate::stream::{Text, Tokens};

/// The index of the unit that is being edited.
pub const MAIN: usize = 0;

/// Some tokens of one unit.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Extent {
    pub unit: usize,
    pub tokens: Tokens,
}

/// Something that is declared. An index into [`Trail::entities`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EntityId(pub usize);

/// A constant or a type that the user named, and that a pin could hold still.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub tokens: Tokens,
    pub pin: Pin,
    /// For a macro, its mark.
    pub mark: Option<usize>,
}

pub struct UnitTrail {
    pub parsed: Arc<Parsed>,
    /// The program's index for the unit's own first file.
    pub first_file: u32,
    /// What the name at each token refers to.
    pub references: BTreeMap<usize, EntityId>,
    /// By their first token.
    pub candidates: BTreeMap<usize, Vec<Candidate>>,
    /// Tokens that mean nothing: the outermost lengths of array parameters.
    pub ignored: Vec<Tokens>,
    /// Each name that is declared in a function, and where it is in scope.
    pub locals: Vec<(Text, Tokens)>,
}

impl UnitTrail {
    /// A span of the unit as one of the program.
    pub fn rebase(&self, span: Span) -> Span {
        Span { file: FileId(span.file.0 + self.first_file), ..span }
    }
}

/// An external name at some `place`, and a file of the project that defines it.
pub struct Link {
    pub name: Text,
    pub file: PathBuf,
    pub provenance: Provenance,
    pub place: Extent,
}

pub struct Statement {
    pub span: Span,
    pub tokens: Tokens,
    pub is_loop: bool,
}

#[derive(Default)]
pub struct Trail {
    pub units: Vec<UnitTrail>,
    /// The text that declares each entity.
    pub entities: Vec<Vec<Extent>>,
    /// Those of the entry function, inner ones first.
    pub statements: Vec<Statement>,
    /// The entry function's arrays that have a fixed length in the IR, but not for a compiler,
    /// each with its declarator.
    pub fixed_arrays: Vec<(EntityId, Tokens)>,
    /// Structs that were taken for one type but differ between units, each with a reason.
    pub conflicts: Vec<(EntityId, String)>,
    /// The main unit's functions that were lowered, by the position of their name.
    pub functions: Vec<usize>,
    /// Whether the main unit's other functions were searched, too.
    pub reads_all_bodies: bool,
    pub links: Vec<Link>,
}

impl Trail {
    pub fn main(&self) -> &Parsed {
        &self.units[MAIN].parsed
    }

    /// The tokens of the statement, or of the run of statements, at `selected`.
    pub fn tokens_of(&self, selected: Span) -> Option<Tokens> {
        let inside = || self.statements.iter().filter(|found| selected.contains(found.span));
        if let Some(found) = inside().rfind(|found| found.is_loop && found.span == selected) {
            return Some(found.tokens.clone());
        }
        let start = inside().map(|found| found.tokens.start).min()?;
        Some(start..inside().map(|found| found.tokens.end).max()?)
    }
}
