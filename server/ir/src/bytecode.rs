//! What a Java compiler makes of a selection, which its launcher compares with the running classes.
//!
//! Code is a list of words, two for each instruction. `runtime/java_fingerprint.h` has their meaning.

use std::collections::BTreeMap;

use crate::VarId;

#[derive(Clone, Debug, Default)]
pub struct Bytecode {
    /// Whether evaluating the guard's arguments could initialise a class, or calls a method.
    pub runs_code: bool,
    /// One, or two where `javac -g` makes a difference.
    pub forms: Vec<Compiled>,
    /// The name and the text of each method, constant and field that it uses, for messages.
    pub declarations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Compiled {
    /// The name and the fingerprint of the selection, and then of each method that it reaches.
    pub methods: Vec<(String, u64)>,
    pub accesses: BTreeMap<VarId, Access>,
    /// The fingerprint of the names of the instance fields, by which a launcher finds those of objects.
    pub field_names: u64,
}

/// The words with which a guard reads a variable, and those before and after a value that it stores.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Access {
    pub read: Vec<u64>,
    pub store: [Vec<u64>; 2],
}

impl Compiled {
    /// The words for a call of a method that is known by its name alone.
    pub fn call(name: &str) -> [u64; 2] {
        [185, Compiled::fingerprint(name.bytes().map(u64::from))]
    }

    /// The words for the test of a `boolean`.
    pub const TEST: [u64; 4] = [2, 0, 159, 0];

    /// FNV-1a over words, with a shift that brings their high bits down.
    pub fn fingerprint(words: impl IntoIterator<Item = u64>) -> u64 {
        words.into_iter().fold(0xcbf2_9ce4_8422_2325, |hash, word| {
            let mixed = (hash ^ word).wrapping_mul(0x100_0000_01b3);
            mixed ^ mixed >> 29
        })
    }
}
