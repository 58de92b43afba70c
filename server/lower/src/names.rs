//! Names for generated code: the user's own wherever they are free, and near ones elsewhere.

use std::collections::{BTreeMap, BTreeSet};

use kernlift_analysis::{InputId, ObjectId};
use kernlift_ir::{Field, FuncId, Program, RecordId, VarId};

use crate::reserved::{has_reserved_prefix, is_reserved, is_reserved_at_file_scope};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    /// An input's value before the loop.
    Value(InputId),
    /// A thread's own copy of an input.
    Scalar(InputId),
    Rows(ObjectId),
    /// A local variable that the kernel declares in its outermost scope.
    Hoisted(VarId),
    /// A struct, and which of its pointers are kept in which way.
    Record(RecordId, String),
    /// One of the distinct forms of a helper.
    Function(FuncId, usize),
    /// What stands for a local variable, typedef or macro of this name.
    User(String),
    /// Something of the generator's own.
    Made(String),
}

#[derive(Clone)]
pub struct Names {
    variables: BTreeSet<String>,
    /// What no macro may be called.
    avoided: BTreeSet<String>,
    given: BTreeMap<Key, String>,
    taken: BTreeSet<String>,
    /// What is named at file scope.
    lasting: BTreeSet<Key>,
    /// The names within earlier functions of the file, which nothing at file scope may take.
    retired: BTreeSet<String>,
}

impl Names {
    /// `variables` are the ones that generated code may declare. No macro gets a name that is `avoided`.
    pub fn new(
        program: &Program,
        variables: impl IntoIterator<Item = VarId>,
        avoided: &BTreeSet<String>,
    ) -> Names {
        let fields = program
            .records
            .iter()
            .flat_map(|record| &record.fields)
            .map(|field| field.name.clone());
        Names {
            variables: variables.into_iter().map(|var| program[var].name.clone()).collect(),
            avoided: fields.chain(avoided.iter().cloned()).collect(),
            given: BTreeMap::new(),
            taken: BTreeSet::new(),
            lasting: BTreeSet::new(),
            retired: BTreeSet::new(),
        }
    }

    /// Makes room for the variables that a rewritten program has gained.
    pub fn add_variables(&mut self, program: &Program) {
        self.variables.extend(program.vars.iter().map(|var| var.name.clone()));
    }

    /// The same, with only the names at file scope still given.
    pub fn for_next_function(&self) -> Names {
        let (given, ended): (BTreeMap<_, _>, BTreeMap<_, _>) =
            self.given.clone().into_iter().partition(|(key, _)| self.lasting.contains(key));
        let retired = self.retired.iter().cloned().chain(ended.into_values()).collect();
        Names { taken: given.values().cloned().collect(), given, retired, ..self.clone() }
    }

    pub fn get(&self, key: &Key) -> Option<String> {
        self.given.get(key).cloned()
    }

    pub fn is_taken(&self, name: &str) -> bool {
        self.taken.contains(name)
    }

    /// `wanted`, or the first name after it, that `is_free` and that nothing else has been given.
    fn give(&mut self, key: Key, wanted: &str, is_free: impl Fn(&Names, &str) -> bool) -> String {
        self.get(&key).unwrap_or_else(|| {
            let wanted =
                &if is_identifier(wanted) { wanted.to_owned() } else { identifier(wanted) };
            let stem = if has_reserved_prefix(wanted) {
                format!("my_{}", wanted.trim_start_matches('_'))
            } else {
                wanted.to_owned()
            };
            let underscored = is_reserved_at_file_scope(wanted).then(|| format!("{stem}_"));
            let others = [stem.clone()]
                .into_iter()
                .chain(underscored)
                .chain((2..).map(|number| format!("{stem}_{number}")));
            let is_usable = |name: &String| {
                !self.taken.contains(name) && !is_reserved(name) && is_free(self, name)
            };
            let name = [wanted.to_owned()]
                .into_iter()
                .chain(others)
                .find(is_usable)
                .expect("the numbers do not run out");
            self.taken.insert(name.clone());
            self.given.insert(key, name.clone());
            name
        })
    }

    /// For the variable that the user calls `wanted`.
    pub fn as_written(&mut self, key: Key, wanted: &str) -> String {
        self.give(key, wanted, |names, name| name == wanted || !names.variables.contains(name))
    }

    /// For a new variable, which none of the user's may hide.
    pub fn fresh(&mut self, key: Key, wanted: &str) -> String {
        self.give(key, wanted, |names, name| !names.variables.contains(name))
    }

    pub fn made(&mut self, wanted: &str) -> String {
        self.fresh(Key::Made(wanted.to_owned()), wanted)
    }

    /// For something that belongs to the variable `owner`, such as `x_first`.
    pub fn part_of(&mut self, owner: &str, part: &str) -> String {
        self.made(&format!("{}_{part}", owner.trim_end_matches('_')))
    }

    /// For a function or a type.
    pub fn at_file_scope(&mut self, key: Key, wanted: &str) -> String {
        self.lasting.insert(key.clone());
        self.give(key, wanted, |names, name| {
            !names.variables.contains(name)
                && !names.retired.contains(name)
                && !is_reserved_at_file_scope(name)
        })
    }

    pub fn for_macro(&mut self, wanted: &str) -> String {
        let key = Key::User(format!("#{wanted}"));
        self.lasting.insert(key.clone());
        self.give(key, wanted, |names, name| {
            !names.variables.contains(name)
                && !names.retired.contains(name)
                && !names.avoided.contains(name)
                && !is_reserved_at_file_scope(name)
        })
    }

    /// For a variable that keeps its place among the user's scopes.
    pub fn local(&mut self, name: &str) -> String {
        if is_reserved(name) || !is_identifier(name) {
            self.fresh(Key::User(name.to_owned()), name)
        } else {
            name.to_owned()
        }
    }
}

/// Java's front end has names such as `grid.cells` and `row.length`.
fn is_identifier(name: &str) -> bool {
    !name.contains('.')
}

pub fn field_name(program: &Program, record: RecordId, field: usize) -> String {
    fn wanted(field: &Field) -> &str {
        let shared = field.shared.as_ref().filter(|_| field.name.is_empty());
        shared.map_or(&field.name, |shared| &shared.label)
    }
    let fields = &program[record].fields;
    let mut name = match wanted(&fields[field]) {
        "" if fields[field].is_padding() => format!("padding_{field}"),
        "" => format!("part_{field}"),
        name if is_reserved(name) && has_reserved_prefix(name) => format!("my_{name}"),
        name => name.to_owned(),
    };
    let is_like = |other: &&Field| other.is_made_up() && wanted(other) == wanted(&fields[field]);
    let earlier = fields[..field].iter().filter(is_like).count();
    if fields[field].is_made_up() && earlier > 0 {
        name = format!("{name}_{}", earlier + 1);
    }
    let is_taken = |name: &str| {
        let mut others = fields.iter().enumerate().filter(|(at, _)| *at != field);
        others.any(|(at, other)| {
            other.name == name
                || at < field
                    && other.is_made_up()
                    && wanted(other) == name
                    && fields[field].is_made_up()
        })
    };
    while is_reserved(&name) || is_taken(&name) {
        name.push('_');
    }
    name
}

/// `image_pixels` for `image->pixels`.
pub fn identifier(text: &str) -> String {
    let words: Vec<&str> = text
        .split(|found: char| !found.is_alphanumeric() && found != '_')
        .filter(|word| !word.is_empty())
        .collect();
    match words.join("_") {
        name if name.starts_with(|first: char| !first.is_numeric()) && !text.starts_with('"') => {
            name
        }
        _ => "text".to_owned(),
    }
}
