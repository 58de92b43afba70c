//! What a unit declares at file scope, found without parsing any declarator or body.

use rustc_hash::FxHashMap;

use super::Meaning;
use super::declaration::{Entry, Keyword};
use crate::stream::{Stream, Text, Tokens};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GlobalKind {
    Typedef,
    Variable,
    Function,
    /// Its specifiers begin with the keyword `enum`.
    Enumerator,
}

/// One declaration of one name.
#[derive(Clone, Debug)]
pub struct Global {
    pub kind: GlobalKind,
    pub name: usize,
    pub specifiers: Tokens,
    pub entry: Entry,
    /// With its braces. Between the declarator and the body lie any old-style declarations.
    pub body: Option<Tokens>,
}

impl Global {
    /// Its specifiers and its declarator. The former may have other declarators after them.
    pub fn head(&self) -> Tokens {
        self.specifiers.start..self.entry.declarator.end
    }

    /// From its specifiers to the end of its declarator, or of its body.
    pub fn extent(&self) -> Tokens {
        self.specifiers.start..self.body.as_ref().unwrap_or(&self.entry.declarator).end
    }
}

#[derive(Debug, Default)]
pub struct Outline {
    pub names: FxHashMap<Text, Vec<Global>>,
    /// The keyword of each tag's definition.
    pub tags: FxHashMap<Text, usize>,
    /// For each plain name that a typedef gives a struct or a union: its keyword, and the name.
    pub struct_typedefs: Vec<(usize, usize)>,
    pub definitions: Vec<Global>,
    /// The extent of every declaration and definition.
    pub items: Vec<Tokens>,
}

impl Outline {
    pub fn of(stream: &Stream) -> Outline {
        let mut outline = Outline::default();
        let (mut start, mut at) = (0, 0);
        while at < stream.code_end {
            let next = stream.skip(at).min(stream.code_end);
            match stream.text(at) {
                ";" => outline.declaration(stream, start..at),
                "}" => {}
                "{" if at == start => outline.old_style_definition(stream, at..next),
                "{" if starts_body(stream, start..at) => {
                    outline.definition(stream, start..at, at..next);
                }
                _ => {
                    at = next;
                    continue;
                }
            }
            outline.items.push(start..next);
            (start, at) = (next, next);
        }
        outline
    }

    pub fn declarations(&self, name: &str) -> &[Global] {
        self.names.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn meaning(&self, name: &str) -> Meaning {
        match self.declarations(name).first() {
            Some(Global { kind: GlobalKind::Typedef, .. }) => Meaning::Type,
            Some(_) => Meaning::Value,
            None => Meaning::Undeclared,
        }
    }

    fn specifiers(&self, stream: &Stream, tokens: Tokens) -> Tokens {
        stream.specifiers(tokens, &|name| self.meaning(name))
    }

    fn add(&mut self, stream: &Stream, global: Global) {
        let known = self.names.entry(stream.tokens[global.name].text.clone()).or_default();
        known.retain(|earlier| !stream.is_library(earlier.name));
        if known.is_empty() || !stream.is_library(global.name) {
            known.push(global);
        }
    }

    /// Notes the tags and enumerators that are defined anywhere in `tokens`.
    fn tags(&mut self, stream: &Stream, tokens: Tokens) {
        for at in tokens.filter(|&at| stream.keyword(at) == Some(Keyword::Tag)) {
            let tagged = stream.tagged(at);
            let Some(open) = tagged.body else { continue };
            if let Some(tag) = tagged.tag {
                let known = self.tags.entry(stream.tokens[tag].text.clone()).or_insert(at);
                if stream.is_library(*known) {
                    *known = at;
                }
            }
            if stream.text(at) == "enum" {
                self.entries(stream, at..tagged.end, stream.inside(open), GlobalKind::Enumerator);
            }
        }
    }

    fn entries(&mut self, stream: &Stream, specifiers: Tokens, list: Tokens, kind: GlobalKind) {
        for entry in stream.entries(list) {
            let Some(name) = entry.name else { continue };
            let is_function = kind == GlobalKind::Variable && stream.parameter_list(name).is_some();
            let kind = if is_function { GlobalKind::Function } else { kind };
            if kind == GlobalKind::Typedef && entry.declarator.len() == 1 {
                let keyword = ["struct", "union"]
                    .into_iter()
                    .find_map(|word| stream.find(specifiers.clone(), word));
                self.struct_typedefs.extend(keyword.map(|keyword| (keyword, name)));
            }
            self.add(
                stream,
                Global { kind, name, specifiers: specifiers.clone(), entry, body: None },
            );
        }
    }

    fn declaration(&mut self, stream: &Stream, tokens: Tokens) {
        if stream.is_static_assertion(tokens.start)
            || old_style_head(stream, tokens.clone()).is_some()
            || self.is_old_style_parameter(stream, &tokens)
        {
            return;
        }
        let specifiers = self.specifiers(stream, tokens.clone());
        self.tags(stream, specifiers.clone());
        let is_typedef = stream.has_word(specifiers.clone(), "typedef");
        let kind = if is_typedef { GlobalKind::Typedef } else { GlobalKind::Variable };
        self.entries(stream, specifiers.clone(), specifiers.end..tokens.end, kind);
    }

    /// The head of an old-style definition among the latest items, and its list of names.
    fn latest_old_style(&self, stream: &Stream) -> Option<(usize, usize)> {
        let declarations =
            self.items.iter().rev().take_while(|item| stream.before(item.end) == ";");
        declarations
            .take(32)
            .find_map(|item| Some((item.start, old_style_head(stream, item.clone())?)))
    }

    fn is_old_style_parameter(&self, stream: &Stream, tokens: &Tokens) -> bool {
        self.latest_old_style(stream).is_some_and(|(_, list)| {
            let specifiers = self.specifiers(stream, tokens.clone());
            let name = stream.declared_name(specifiers.end..tokens.end);
            name.is_some_and(|name| stream.has_word(stream.inside(list), stream.text(name)))
        })
    }

    fn old_style_definition(&mut self, stream: &Stream, body: Tokens) {
        if let Some((start, list)) = self.latest_old_style(stream) {
            self.items.push(start..body.end);
            self.define(stream, start..stream.skip(list), body);
        }
    }

    /// Starts at the last specifiers in `head`, as what precedes them lacks its semicolon or is
    /// a macro from a header that was not read.
    fn definition(&mut self, stream: &Stream, mut head: Tokens, body: Tokens) {
        loop {
            let specifiers = self.specifiers(stream, head.clone());
            let later = stream.outer(specifiers.end..head.end).skip(1).find(|&at| {
                matches!(stream.keyword(at), Some(Keyword::Type | Keyword::Storage | Keyword::Tag))
                    || self.meaning(stream.text(at)) == Meaning::Type
            });
            let Some(later) = later else { return self.define(stream, head, body) };
            self.declaration(stream, head.start..later);
            head.start = later;
        }
    }

    fn define(&mut self, stream: &Stream, head: Tokens, body: Tokens) {
        let specifiers = self.specifiers(stream, head.clone());
        self.tags(stream, specifiers.clone());
        let declarator = specifiers.end..head.end;
        let Some(name) = stream.declared_name(declarator.clone()) else { return };
        let entry = Entry { declarator, name: Some(name), initializer: None };
        let global =
            Global { kind: GlobalKind::Function, name, specifiers, entry, body: Some(body) };
        self.definitions.push(global.clone());
        self.add(stream, global);
    }
}

/// Whether the brace after `head` opens a function's body, and no struct or initialiser.
fn starts_body(stream: &Stream, head: Tokens) -> bool {
    let opens_type =
        |at| stream.keyword(at) == Some(Keyword::Tag) && stream.tagged(at).body == Some(head.end);
    let list = stream.partners[head.end - 1];
    let initializes =
        stream.has_word(head.clone(), "=") && !stream.is_identifier(list.wrapping_sub(1));
    matches!(stream.before(head.end), ")" | "]")
        && !initializes
        && !stream.outer(head.clone()).any(opens_type)
}

/// The parenthesis in `f(a, b) int a`.
fn old_style_head(stream: &Stream, tokens: Tokens) -> Option<usize> {
    let list = stream
        .outer(tokens.clone())
        .find(|&at| stream.text(at) == "(" && stream.is_identifier(at.wrapping_sub(1)))?;
    let is_name = |part: &Tokens| part.len() == 1 && stream.is_identifier(part.start);
    let names = stream.split(stream.inside(list), ",");
    let declares = |at| names.iter().any(|name| stream.text(name.start) == stream.text(at));
    let after = stream.skip(list);
    (stream.is(after, crate::stream::TokenKind::Name)
        && stream.skip_attributes(after) == after
        && names.iter().all(is_name)
        && (after..tokens.end).any(declares))
    .then_some(list)
}
