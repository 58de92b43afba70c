//! What the names of a unit may stand for, as far as its tokens tell. `source_names.h` in the
//! runtime does the same.

use std::collections::HashSet;

use super::tokens::{Directive, Kind, Role, Token, Unit, hash_text};

/// A statement that begins with one of these declares nothing in its block.
pub(super) const STATEMENTS: &str = "return goto if else for while do switch break continue sizeof";
pub(super) const TYPES: &str = "void char short int long float double signed unsigned";
pub(super) const QUALIFIERS: &str =
    "const volatile static extern register typedef struct union enum";

/// The index after a token, or after the brackets that it opens.
pub(super) fn past_group(tokens: &[Token], start: usize) -> usize {
    let mut depth = 0;
    let close = tokens[start..].iter().position(|token| {
        depth += i32::from(token.is_sign("([{")) - i32::from(token.is_sign(")]}"));
        depth <= 0
    });
    close.map_or(tokens.len(), |close| start + close + 1)
}

/// The indices of the tokens that could declare something: all but initialisers and what stands in
/// the `skipped` kinds of brackets.
pub(super) fn exposed<'t>(tokens: &'t [Token], skipped: &'t str) -> impl Iterator<Item = usize> {
    std::iter::successors((!tokens.is_empty()).then_some(0), move |&at| {
        let mut next = if tokens[at].is_sign(skipped) { past_group(tokens, at) } else { at + 1 };
        while tokens[at].sign == b'=' && next < tokens.len() && !tokens[next].is_sign(",;)]}") {
            next = past_group(tokens, next);
        }
        (next < tokens.len()).then_some(next)
    })
}

/// What no declaration at file scope looks into for the name of a function.
pub(super) const BODIES: &str = "[{";

/// Some names, and the macros that lead to them.
#[derive(Default)]
pub(super) struct Wanted {
    spellings: Vec<Vec<u8>>,
    pub names: HashSet<u32>,
    pub macros: HashSet<u32>,
}

impl Wanted {
    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }
}

pub(super) fn is_one_of(token: &Token, names: &HashSet<u32>) -> bool {
    token.kind == Kind::Word && names.contains(&token.hash)
}

/// Whether `##` could make a name of two or more fragments.
pub(super) fn is_pasted(name: &[u8], is_fragment: impl Fn(u32) -> bool) -> bool {
    let mut cuts = vec![0];
    for end in 1..=name.len() {
        let starts = &cuts[usize::from(end == name.len())..];
        if starts.iter().any(|&start| is_fragment(hash_text(&name[start..end]))) {
            cuts.push(end);
        }
    }
    cuts.last() == Some(&name.len())
}

/// How a statement begins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Opening {
    /// It is known to declare nothing in its block.
    Plain,
    /// So many tokens are a label or a harmless macro, and a statement may follow.
    Prefix(usize),
    Doubtful,
}

#[derive(Default)]
pub(super) struct Names {
    macros: HashSet<u32>,
    in_macros: HashSet<u32>,
    functions: HashSet<u32>,
    /// The macros that lead to `##`.
    pub pasting: HashSet<u32>,
    /// Those that end as a declaration or a function does.
    pub complete: HashSet<u32>,
    /// Those that may declare something where they begin a statement.
    declaring: HashSet<u32>,
}

impl Directive {
    /// What a macro is replaced by.
    fn replacement(&self) -> &[Token] {
        let has_parameters = matches!(&self.words[..], [_, name, open, ..] if open.sign == b'(' && open.start == name.end);
        &self.words[if has_parameters { past_group(&self.words, 2) } else { 2 }..]
    }
}

fn definitions(unit: &Unit) -> impl Iterator<Item = (u32, &[Token])> {
    let macros = unit.directives.iter().filter(|directive| directive.role == Role::Macro);
    macros.map(|directive| (directive.words[1].hash, directive.replacement()))
}

/// The macros that pass a test, which gets those that have passed so far.
fn closure(unit: &Unit, test: impl Fn(&[Token], &HashSet<u32>) -> bool) -> HashSet<u32> {
    let mut found = HashSet::new();
    loop {
        let count = found.len();
        for (name, replacement) in definitions(unit) {
            if !found.contains(&name) && test(replacement, &found) {
                found.insert(name);
            }
        }
        if found.len() == count {
            return found;
        }
    }
}

/// Whether the word at `at` has a list of parameters at file scope.
fn names_function(code: &[Token], at: usize) -> bool {
    let [before, word, open, ..] = &code[at - 1..] else { return false };
    (word.kind, word.depth, open.sign) == (Kind::Word, 0, b'(')
        && (before.kind == Kind::Word || before.sign == b'*')
        && !word.is_among(TYPES)
        && code.get(at + 2).is_some_and(|first| first.sign != b'*')
        && code.get(past_group(code, at + 1)).is_some_and(|after| after.is_sign(";{"))
}

impl Names {
    pub fn of(unit: &Unit) -> Names {
        let code = &unit.code;
        let functions = (1..code.len()).filter(|&at| names_function(code, at));
        let is_complete = |tokens: &[Token]| tokens.last().is_some_and(|last| last.is_sign(";}"));
        let mut names = Names {
            macros: definitions(unit).map(|(name, _)| name).collect(),
            in_macros: definitions(unit).flat_map(|found| found.1).map(|word| word.hash).collect(),
            functions: functions.map(|at| code[at].hash).collect(),
            pasting: closure(unit, |tokens, pasting| {
                tokens.windows(2).any(|pair| (pair[0].sign, pair[1].sign) == (b'#', b'#'))
                    || tokens.iter().any(|token| is_one_of(token, pasting))
            }),
            complete: closure(unit, |tokens, _| is_complete(tokens)),
            declaring: HashSet::new(),
        };
        names.declaring = closure(unit, |tokens, declaring| {
            let (mut at, mut first) = (0, 0);
            while at < tokens.len() {
                match (at == first).then(|| names.opening_with(&tokens[at..], declaring)) {
                    Some(Opening::Doubtful) => return true,
                    Some(Opening::Prefix(length)) => first = at + length,
                    _ => {}
                }
                let next = past_group(tokens, at);
                first = if tokens[at].is_sign(";{") { next } else { first };
                at = next;
            }
            false
        });
        names
    }

    /// For the statement with which `tokens` begin.
    pub fn opening(&self, tokens: &[Token]) -> Opening {
        self.opening_with(tokens, &self.declaring)
    }

    fn opening_with(&self, tokens: &[Token], declaring: &HashSet<u32>) -> Opening {
        let sign = |at: usize| tokens.get(at).map_or(b';', |token| token.sign);
        let plain_if = |is_plain| if is_plain { Opening::Plain } else { Opening::Doubtful };
        let Some(first) = tokens.first().filter(|first| first.kind == Kind::Word) else {
            return plain_if(sign(0) != b'[');
        };
        let after = if sign(1) == b'(' { past_group(tokens, 1) } else { 1 };
        if self.macros.contains(&first.hash) {
            let is_declaring = declaring.contains(&first.hash);
            return if is_declaring { Opening::Doubtful } else { Opening::Prefix(after) };
        }
        if first.is_among(STATEMENTS) {
            return Opening::Plain;
        }
        if sign(1) == b':' || first.is_among("case") {
            let colon = tokens.iter().position(|token| token.sign == b':');
            return colon.map_or(Opening::Doubtful, |colon| Opening::Prefix(colon + 1));
        }
        plain_if(match sign(1) {
            b'(' => sign(after) == b';' && self.is_call(&tokens[..after]),
            b'*' => sign(2) == b'=',
            b'[' => sign(2) != b'[',
            b';' | b'{' | b'#' => false,
            _ => tokens[1].kind == Kind::Sign,
        })
    }

    /// Whether a word and its parentheses are neither `type (name)` nor a macro from elsewhere.
    fn is_call(&self, tokens: &[Token]) -> bool {
        let (name, arguments) = (&tokens[0], &tokens[1..]);
        let is_no_declarator = exposed(arguments, "[")
            .any(|at| arguments[at].kind != Kind::Word && !arguments[at].is_sign("()*["));
        self.functions.contains(&name.hash)
            || name.is_among("assert free")
            || (name.has_lower_case && is_no_declarator)
    }

    /// Macros lead to the names through their [`exposed`] tokens, or without `skipped` through any.
    pub fn wanted<'n>(
        &self,
        unit: &Unit,
        spellings: impl Iterator<Item = &'n [u8]>,
        skipped: Option<&str>,
    ) -> Wanted {
        let mut names = HashSet::new();
        let spellings = spellings.filter(|name| names.insert(hash_text(name)));
        let spellings = spellings.map(<[u8]>::to_vec).collect();
        let macros = closure(unit, |tokens, macros| {
            let leads = |token: &Token| is_one_of(token, &names) || is_one_of(token, macros);
            match skipped {
                Some(skipped) => exposed(tokens, skipped).any(|at| leads(&tokens[at])),
                None => tokens.iter().any(leads),
            }
        });
        Wanted { spellings, names, macros }
    }

    /// Whether a token is a macro that leads to a wanted name, or may paste one from those `around` it.
    pub fn leads_to(&self, token: &Token, around: &[Token], wanted: &Wanted) -> bool {
        let is_fragment =
            |hash| self.in_macros.contains(&hash) || around.iter().any(|word| word.hash == hash);
        is_one_of(token, &wanted.macros)
            || (is_one_of(token, &self.pasting)
                && wanted.spellings.iter().any(|name| is_pasted(name, is_fragment)))
    }

    /// The words of some tokens, and of the macros that they lead to.
    pub fn with_replacements(&self, unit: &Unit, tokens: &[Token]) -> HashSet<u32> {
        let (mut words, mut count): (HashSet<u32>, _) =
            (tokens.iter().map(|word| word.hash).collect(), 0);
        while count < words.len() {
            count = words.len();
            for (name, replacement) in definitions(unit) {
                if words.contains(&name) {
                    words.extend(replacement.iter().map(|word| word.hash));
                }
            }
        }
        words
    }

    /// The sum of the hashes of a macro's definitions.
    pub fn definitions_of(&self, unit: &Unit, name: &Token) -> u32 {
        let macros = unit.directives.iter().filter(|directive| directive.role == Role::Macro);
        let named = macros.filter(|directive| directive.words[1].hash == name.hash);
        named.fold(0, |sum, directive| sum.wrapping_add(directive.hash))
    }
}
