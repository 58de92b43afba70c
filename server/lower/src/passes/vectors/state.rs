//! What the vectoriser keeps while it goes through a body.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::mem::replace;

use kernlift_kir::{Expr, Stmt, Type, Variable};

use super::cost::Cost;
use super::numbers::Lanes;
use super::packing::Frame;
use super::statements::Region;
use super::types::{File, Number};
use super::variables::{Binding, Private};
use crate::reserved::{has_reserved_prefix, is_reserved};

/// What a pass over the body has learnt, so that the next can declare things accordingly. Variables
/// and regions are numbered in the order in which they are met, which does not depend on these.
#[derive(Clone, Default, PartialEq)]
pub struct Facts {
    pub assigned: BTreeSet<usize>,
    /// The assigned variables whose lanes may differ.
    pub varying: BTreeSet<usize>,
    /// The regions that some lanes leave before others.
    pub divergent: BTreeSet<usize>,
    /// Each read of a variable, by the outermost loop that it is in and the declaration is not.
    pub reads: BTreeSet<(usize, Option<usize>)>,
}

/// Whether vector code may call a function of this name, which a variable would hide.
pub fn is_called(name: &str) -> bool {
    matches!(name, "any" | "all")
        || ["convert_", "vload", "vstore"].iter().any(|it| name.starts_with(it))
}

/// The loops on whose counters a value depends. `None` for one that may change otherwise.
pub type Origins = Option<BTreeSet<usize>>;

pub struct Vectoriser<'a> {
    pub file: File<'a>,
    pub width: u32,
    pub facts: Facts,
    pub out: Vec<Stmt>,
    /// The scalar code's names, innermost last.
    pub scope: Vec<(String, Binding)>,
    pub variables: Vec<Private>,
    /// The variables that tell which lanes are active, innermost last. With none, all are.
    pub masks: Vec<String>,
    /// How many masks there were at the outermost region that a jump has just left.
    pub shrunk: usize,
    pub regions: Vec<Region>,
    pub region_count: usize,
    pub frames: Vec<Frame>,
    /// The vector code's names that are in use, and all that ever were.
    pub live: Vec<String>,
    pub used: HashSet<String>,
    /// Those that no variable may take anywhere.
    pub reserved: HashSet<String>,
    pub origins: HashMap<String, Origins>,
    /// What the current statement has gathered from memory that does not change.
    pub gathered: Vec<(Expr, Lanes)>,
    /// The counter of loops over the lanes.
    pub lane: String,
    /// Whether a constant that is declared now may stand for a variable, which keeps its value meanwhile.
    pub may_alias: bool,
    /// How many stores there have been.
    pub stores: usize,
    /// Whether the vector code calls functions with effects, such as atomics.
    pub has_calls: bool,
    pub cost: Cost,
}

impl<'a> Vectoriser<'a> {
    pub fn new(file: File<'a>, outer: &[Variable], width: u32, facts: Facts) -> Vectoriser<'a> {
        let mut vectoriser = Vectoriser {
            file,
            width,
            facts,
            out: Vec::new(),
            scope: Vec::new(),
            variables: Vec::new(),
            masks: Vec::new(),
            shrunk: usize::MAX,
            regions: Vec::new(),
            region_count: 0,
            frames: Vec::new(),
            live: Vec::new(),
            used: HashSet::new(),
            reserved: file.names().chain(outer.iter().map(|it| &it.name)).cloned().collect(),
            origins: HashMap::new(),
            gathered: Vec::new(),
            lane: String::new(),
            may_alias: false,
            stores: 0,
            has_calls: false,
            cost: Cost::default(),
        };
        vectoriser.lane = vectoriser.lasting_name("lane");
        vectoriser.origins.insert(vectoriser.lane.clone(), Some(BTreeSet::new()));
        outer.iter().for_each(|variable| vectoriser.bind_outer(variable));
        vectoriser
    }

    fn name_unless(&mut self, wanted: &str, is_taken: impl Fn(&Self, &String) -> bool) -> String {
        let stem = wanted.trim_start_matches("kernlift_");
        let stem = match stem.is_empty() || has_reserved_prefix(&format!("{stem}_")) {
            true => format!("own_{stem}"),
            false => stem.to_owned(),
        };
        let name = (1..)
            .map(|count| {
                if count == 1 {
                    stem.clone()
                } else {
                    format!("{}_{count}", stem.trim_end_matches('_'))
                }
            })
            .find(|name| {
                !(is_reserved(name)
                    || is_called(name)
                    || self.reserved.contains(name)
                    || is_taken(self, name))
            })
            .expect("some number is free");
        self.used.insert(name.clone());
        self.origins.insert(name.clone(), None);
        name
    }

    /// A name that is free until the end of the current loop.
    pub fn name(&mut self, wanted: &str) -> String {
        let name = self.name_unless(wanted, |this, name| this.live.contains(name));
        self.live.push(name.clone());
        name
    }

    /// A name that nothing else has anywhere.
    pub fn lasting_name(&mut self, wanted: &str) -> String {
        let name = self.name_unless(wanted, |this, name| this.used.contains(name));
        self.reserved.insert(name.clone());
        name
    }

    pub fn vector_type(&self, ty: Number) -> Type {
        Type::named(ty.vector_name(self.width))
    }

    pub fn mask(&self) -> Option<Expr> {
        self.masks.last().map(Expr::from)
    }

    /// The statements that `work` gives, kept apart, and its result.
    pub fn nested<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<(Vec<Stmt>, T)> {
        let (outer, known) = (std::mem::take(&mut self.out), self.scope.len());
        self.gathered.clear();
        let result = work(self);
        self.gathered.clear();
        self.scope.truncate(known);
        Some((replace(&mut self.out, outer), result?))
    }

    pub fn origins_of(&self, expr: &Expr) -> Origins {
        match expr {
            Expr::Name(name) => self.origins.get(name).cloned().unwrap_or_else(|| {
                let is_constant =
                    self.file.definition(name).is_some() || Number::of_constant(name).is_some();
                is_constant.then(BTreeSet::new)
            }),
            _ => expr
                .operands()
                .into_iter()
                .try_fold(BTreeSet::new(), |all, operand| Some(&all | &self.origins_of(operand)?)),
        }
    }
}
