//! The front end's tokens, cut into their declarations at file scope.
//!
//! A kernel's file may hold any C++, so only brackets are relied on.

use itertools::Itertools;

pub type Word = String;

const KEYWORDS: &str = "void bool char short int long float double signed unsigned const volatile \
    static extern inline typedef struct union enum constexpr using template typename class size_t \
    __global__ __device__ __host__ __constant__ __shared__ kernel __kernel constant __constant \
    __attribute__ uchar ushort uint ulong";

/// A declaration or a definition at file scope.
#[derive(Clone, Debug)]
pub struct Item {
    pub words: Vec<Word>,
    /// Outermost first. An anonymous one is empty.
    pub namespaces: Vec<Word>,
    pub is_extern_c: bool,
    pub function: Option<Function>,
}

/// Where the parts of a function's definition begin among its words.
#[derive(Clone, Copy, Debug)]
pub struct Function {
    pub name: usize,
    pub body: usize,
}

pub fn is_name(word: &str) -> bool {
    word.starts_with(|letter: char| letter.is_alphabetic() || letter == '_')
        && word.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
}

pub fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().contains(word)
}

pub fn mentions(words: &[Word], list: &str) -> bool {
    words.iter().any(|word| is_among(word, list))
}

/// The position after the word at `at`, or after the bracket that closes it.
pub fn after(words: &[Word], at: usize) -> usize {
    let mut depth = 0;
    let end = words[at..].iter().position(|word| {
        depth += i32::from(is_among(word, "( [ {")) - i32::from(is_among(word, ") ] }"));
        depth <= 0
    });
    end.map_or(words.len(), |end| at + end + 1)
}

/// The positions of the words that no brackets enclose, with each opening bracket.
pub fn outer(words: &[Word]) -> impl Iterator<Item = usize> {
    let first = (!words.is_empty()).then_some(0);
    std::iter::successors(first, |&at| Some(after(words, at)).filter(|&next| next < words.len()))
}

/// The parts of a list with commas.
pub fn split(words: &[Word]) -> Vec<&[Word]> {
    let ends = outer(words).filter(|&at| words[at] == ",").chain([words.len()]);
    let parts = ends.scan(0, |start, end| Some(&words[std::mem::replace(start, end + 1)..end]));
    parts.filter(|part| !part.is_empty()).collect()
}

/// What stands between the bracket at `at` and its partner.
pub fn inside(words: &[Word], at: usize) -> &[Word] {
    words.get(at + 1..after(words, at) - 1).unwrap_or_default()
}

pub fn without_attributes(words: &[Word]) -> Vec<Word> {
    let (mut kept, mut at) = (Vec::new(), 0);
    while let Some(word) = words.get(at) {
        if is_attribute(word) && at + 1 < words.len() {
            at = after(words, at + 1);
        } else {
            kept.push(word.clone());
            at += 1;
        }
    }
    kept
}

fn is_attribute(word: &str) -> bool {
    is_among(word, "__attribute__ __launch_bounds__ __align__ alignas __declspec")
}

/// Words with the spaces that a person would put between them.
pub fn spelled(words: &[Word]) -> String {
    let mut text = words.first().cloned().unwrap_or_default();
    for (before, word) in words.iter().tuple_windows() {
        let is_tight = is_among(word, ", ; ) [ ] . ->")
            || is_among(before, "( [ . ->")
            || (word == "(" && is_name(before))
            || (before == "*" && (is_name(word) || word == "*"));
        text += if is_tight { "" } else { " " };
        text += word;
    }
    text
}

pub fn items(words: &[Word]) -> Vec<Item> {
    let mut found = Vec::new();
    collect(words, &[], false, &mut found);
    found
}

fn collect(mut words: &[Word], namespaces: &[Word], is_extern_c: bool, found: &mut Vec<Item>) {
    while !words.is_empty() {
        let has_linkage = words.starts_with(&["extern".into(), "\"C\"".into()]);
        words = &words[if has_linkage { 2 } else { 0 }..];
        if words.is_empty() {
            break;
        }
        let is_extern_c = is_extern_c || has_linkage;
        let stop = outer(words).find(|&at| is_among(&words[at], "; { ="));
        let brace = stop.filter(|&at| words[at] == "{");
        if let Some(brace) = brace.filter(|&at| at == 0 || words[0] == "namespace") {
            let mut inner = namespaces.to_vec();
            inner.extend((brace > 0).then(|| words[1..brace].concat()));
            collect(inside(words, brace), &inner, is_extern_c, found);
            words = &words[after(words, brace)..];
            continue;
        }
        let function = brace.and_then(|body| {
            let opens = |&at: &usize| words[at] == "(" && at > 0 && !is_attribute(&words[at - 1]);
            Some(Function { name: outer(&words[..body]).find(opens)? - 1, body })
        });
        let end = match function {
            Some(function) => after(words, function.body),
            None => outer(words).find(|&at| words[at] == ";").map_or(words.len(), |at| at + 1),
        };
        let (taken, rest) = words.split_at(end);
        let namespaces = namespaces.to_vec();
        found.push(Item { words: taken.to_vec(), namespaces, is_extern_c, function });
        words = rest;
    }
}

impl Item {
    /// The names that it declares, and perhaps those of types that it uses.
    pub fn names(&self) -> Vec<&Word> {
        let words = &self.words;
        let all: Vec<_> = match self.function {
            Some(function) => vec![&words[function.name]],
            None if mentions(words, "enum") => words.iter().collect(),
            None => outer(words).map(|at| &words[at]).collect(),
        };
        all.into_iter().filter(|word| is_name(word) && !is_among(word, KEYWORDS)).collect()
    }
}

/// The items that `roots` name, directly or through one another, in their order.
pub fn used_by<'a>(roots: &[Word], items: impl IntoIterator<Item = &'a Item>) -> Vec<&'a Item> {
    let mut items = items.into_iter().map(|item| (item, item.names(), false)).collect_vec();
    let mut pending = vec![roots];
    while let Some(words) = pending.pop() {
        for (item, names, is_used) in &mut items {
            if !*is_used && names.iter().any(|name| words.contains(name)) {
                *is_used = true;
                pending.push(&item.words);
            }
        }
    }
    items.into_iter().filter_map(|(item, _, is_used)| is_used.then_some(item)).collect()
}

/// Whether the front end's tokens declare `name` at file scope.
pub fn declares(preprocessed: &[Word], name: &str) -> bool {
    items(preprocessed).iter().flat_map(Item::names).any(|declared| declared == name)
}
