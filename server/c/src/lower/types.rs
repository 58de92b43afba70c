//! Specifiers and declarators.

use kernlift_ir::{
    Expr, ExprKind, FloatType, IntType, Layout, Length, Pin, Rank, Span, Type, TypeCause, TypeKind,
};

use super::constant::integer_value;
use super::scopes::Binding;
use super::{Lowerer, Outcome, fail};
use crate::stream::{Stream, Tokens};
use crate::syntax::declaration::Keyword;
use crate::syntax::{Form, Kind, Node};

pub fn unsupported_type(phrase: impl Into<String>) -> Type {
    TypeCause::Other.named(phrase)
}

pub fn is_function(ty: &Type) -> bool {
    matches!(&*ty.kind, TypeKind::Unsupported(what) if what.cause == TypeCause::Function)
}

/// Adds qualifiers, which an array passes on to its element.
pub fn qualified(ty: Type, is_const: bool, is_volatile: bool) -> Type {
    match ty.array() {
        Some((item, length)) if is_const || is_volatile => {
            let item = qualified(item.clone(), is_const, is_volatile);
            Type { kind: TypeKind::Array(item, length.clone()).into(), ..ty }
        }
        _ => Type {
            is_const: ty.is_const || is_const,
            is_volatile: ty.is_volatile || is_volatile,
            ..ty
        },
    }
}

fn with_qualifiers(ty: Type, stream: &Stream, words: impl Iterator<Item = usize>) -> Type {
    words.filter(|&at| stream.keyword(at) == Some(Keyword::Qualifier)).fold(ty, |ty, at| {
        let word = stream.text(at).trim_matches('_');
        qualified(ty, word == "const", matches!(word, "volatile" | "Atomic"))
    })
}

/// The type, unless an attribute in `tokens` changes what it or its variable is.
pub fn unless_altered(ty: Type, stream: &Stream, tokens: Tokens) -> Type {
    let altering = "vector_size ext_vector_type neon_vector_type matrix_type mode cleanup alias weakref \
        scalar_storage_order hardbool address_space";
    match altering.split(' ').find(|name| stream.has_attribute(tokens.clone(), &[name])) {
        Some(name) => unsupported_type(format!("a type with the attribute {name}")),
        None => ty,
    }
}

impl Lowerer<'_> {
    pub(super) fn base_type(&mut self, specifiers: Tokens) -> Type {
        let parsed = self.parsed();
        let named = self.nested(2, |this| Ok(this.named_type(specifiers.clone())));
        let ty = named.unwrap_or_else(|_| unsupported_type("a type that is nested too deeply"));
        let ty = with_qualifiers(ty, &parsed, parsed.outer(specifiers.clone()));
        unless_altered(ty, &parsed, specifiers)
    }

    /// The type that specifiers name, without their qualifiers.
    fn named_type(&mut self, specifiers: Tokens) -> Type {
        let parsed = self.parsed();
        let (mut words, mut named) = (Vec::new(), Vec::new());
        let mut typed: Option<Tokens> = None;
        let mut at = parsed.skip_attributes(specifiers.start);
        while at < specifiers.end {
            let mut end = at + 1;
            let encloses = parsed.text(end) == "(" && end < specifiers.end;
            match parsed.keyword(at) {
                Some(Keyword::Type) => words.push(parsed.text(at).trim_matches('_')),
                Some(Keyword::Tag) => {
                    end = parsed.tagged(at).end;
                    named.push(self.tagged_type(at));
                }
                Some(_) if encloses => {
                    named.push(self.type_of(parsed.inside(end), parsed.text(at)));
                    end = parsed.skip(end);
                }
                Some(_) => {
                    at = parsed.skip_attributes(end);
                    continue;
                }
                None => named.push(self.typedef_type(at)),
            }
            typed = Some(typed.map_or(at, |earlier| earlier.start)..end);
            at = parsed.skip_attributes(end);
        }
        let unknown = named.iter().find(|ty| matches!(*ty.kind, TypeKind::Unsupported(_)));
        let ty = match (unknown, &named[..], &words[..]) {
            (Some(ty), ..) | (_, [ty], []) => ty.clone(),
            (_, [], []) if parsed.has_word(specifiers.clone(), "auto") => unsupported_type("auto"),
            (_, [], _) => self.keyword_type(&words, self.span(specifiers.clone())),
            _ => unsupported_type(parsed.spell(specifiers.clone())),
        };
        match typed.filter(|_| ty.is_arithmetic()) {
            Some(typed) => self.with_macro_alias(ty, typed),
            None => ty,
        }
    }

    fn typedef_type(&mut self, at: usize) -> Type {
        let parsed = self.parsed();
        let name = &parsed.tokens[at].text;
        let Some(Binding::Typedef(ty)) = self.resolve(at) else {
            return TypeCause::Undeclared
                .named(format!("{name}, which is not declared {}", parsed.nowhere()));
        };
        if ty.is_arithmetic() && !self.is_from_library(at) && !self.is_enumeration(at) {
            let pin = Pin::Type { name: name.to_string(), ty: ty.unqualified() };
            self.candidate(at..at + 1, pin, None);
        }
        match &*ty.kind {
            TypeKind::Unsupported(what)
                if what.cause == TypeCause::Opaque && what.phrase.is_empty() =>
            {
                TypeCause::Opaque.named(&**name)
            }
            _ => Type { alias: Some(name.clone()), ..ty },
        }
    }

    /// Whether what the name at `at` refers to is declared by a standard header.
    fn is_from_library(&mut self, at: usize) -> bool {
        let declaration = self.first_declaration(at);
        declaration.is_some_and(|tokens| self.parsed().is_library(tokens.start))
    }

    fn is_enumeration(&mut self, at: usize) -> bool {
        self.first_declaration(at).is_some_and(|tokens| self.parsed().has_word(tokens, "enum"))
    }

    fn first_declaration(&mut self, at: usize) -> Option<Tokens> {
        let entity = *self.unit().references.get(&at)?;
        Some(self.trail.entities[entity.0].first()?.tokens.clone())
    }

    fn keyword_type(&mut self, words: &[&str], span: Span) -> Type {
        let flags = &self.parsed().flags;
        let has = |word| words.contains(&word);
        let mut size: Vec<&str> = words.to_vec();
        size.retain(|word| !matches!(*word, "signed" | "unsigned" | "int"));
        let rank = match size[..] {
            // The typedef gives it its name.
            ["opaque"] => return TypeCause::Opaque.named(""),
            ["void"] => return TypeKind::Void.into(),
            ["float"] => return TypeKind::Float(FloatType::Single).into(),
            ["double"] => return TypeKind::Float(FloatType::Double).into(),
            ["float", "Complex" | "complex"] | ["Complex" | "complex", "float"] => {
                return self.complex_type(FloatType::Single, span);
            }
            ["double", "Complex" | "complex"] | ["Complex" | "complex", "double"] => {
                return self.complex_type(FloatType::Double, span);
            }
            ["Complex" | "complex"] if words.len() == 1 => {
                return self.complex_type(FloatType::Double, span);
            }
            ["Bool"] => return IntType::BOOL.into(),
            ["char"] if words.len() == 1 => return flags.plain_char().into(),
            ["char"] => Rank::Char,
            ["short"] => Rank::Short,
            [] => Rank::Int,
            ["long"] => Rank::Long,
            ["long", "long"] => Rank::LongLong,
            _ => return unsupported_type(words.join(" ").replace("Complex", "complex")),
        };
        flags.int(rank, !has("unsigned")).into()
    }

    /// The operand of `typeof` or `_Atomic`.
    fn type_of(&mut self, tokens: Tokens, keyword: &str) -> Type {
        let is_type = self.parsed().starts_specifiers(tokens.start, &|name| self.meaning(name));
        let node = self.parse(tokens, if is_type { Form::TypeName } else { Form::Expression });
        let ty = if is_type { self.type_name(&node) } else { self.unevaluated(&node) };
        match ty {
            Ok(ty) if keyword == "typeof_unqual" => ty.unqualified(),
            Ok(ty) => ty,
            Err(failure) => unsupported_type(format!("unknown, as {}", failure.reason)),
        }
    }

    pub(super) fn type_name(&mut self, node: &Node) -> Outcome<Type> {
        let (Kind::Typed, [specifiers, rest @ ..]) = (node.kind, &node.children[..]) else {
            return fail(self.syntax_error(node.tokens.clone()));
        };
        let base = self.base_type(specifiers.tokens.clone());
        self.derive(base, rest.first(), false)
    }

    /// The type that a declarator gives its name.
    pub(super) fn declared_type(
        &mut self,
        base: &Type,
        declarator: Tokens,
        is_parameter: bool,
    ) -> Outcome<Type> {
        let node = self.parse(declarator.clone(), Form::Declarator);
        let ty = self.derive(base.clone(), Some(&node), is_parameter)?;
        Ok(unless_altered(ty, &self.parsed(), declarator))
    }

    /// For the declarator of a function, the type that it returns.
    pub(super) fn result_type(&mut self, base: Type, declarator: Tokens) -> Type {
        let parsed = self.parsed();
        let name = parsed.declared_name(declarator.clone()).unwrap_or(declarator.start);
        let stars = (declarator.start..name).filter(|&at| parsed.text(at) == "*").count();
        let after = parsed.parameter_list(name).map_or(declarator.end, |list| parsed.skip(list));
        if after < declarator.end && parsed.text(after) == ")" {
            return unsupported_type("a pointer to a function or an array");
        }
        (0..stars).fold(base, |ty, _| ty.pointer_to()).unqualified()
    }

    /// Applies a declarator from the outside in.
    fn derive(
        &mut self,
        mut ty: Type,
        mut node: Option<&Node>,
        is_parameter: bool,
    ) -> Outcome<Type> {
        let parsed = self.parsed();
        while let Some(current) = node {
            node = current.children.first();
            let after = |at: usize| (at + 1..).take_while(|&next| parsed.keyword(next).is_some());
            match current.kind {
                Kind::Leaf | Kind::Parentheses => {}
                Kind::Pointer => {
                    ty = with_qualifiers(ty.pointer_to(), &parsed, after(current.tokens.start));
                }
                Kind::Function => {
                    let result =
                        std::mem::replace(&mut ty, TypeCause::Function.named("a function"));
                    let list = parsed.inside(parsed.partners[current.tokens.end - 1]);
                    if parsed.text(current.tokens.end - 1) == ")" {
                        self.note_signature(&ty, result, list);
                    }
                    node = node.filter(|inner| inner.kind != Kind::Group);
                }
                Kind::Array => {
                    let open = parsed.partners[current.tokens.end - 1];
                    node = node.filter(|inner| inner.tokens.start < open);
                    if is_parameter && node.is_none_or(|inner| inner.kind == Kind::Leaf) {
                        self.unit().ignored.push(parsed.inside(open));
                        return Ok(with_qualifiers(ty.pointer_to(), &parsed, after(open)));
                    }
                    let size = current.children.last().filter(|size| size.tokens.start > open);
                    ty = self.array_type(ty, size);
                }
                _ => return fail(self.syntax_error(current.tokens.clone())),
            }
        }
        Ok(match ty.array() {
            Some((item, _)) if is_parameter => item.clone().pointer_to(),
            _ => ty,
        })
    }

    fn array_type(&mut self, item: Type, size: Option<&Node>) -> Type {
        let may_change = |part: &Expr| {
            part.target().is_some()
                || matches!(&part.kind, ExprKind::AddressOf(place) if place.var().is_some())
        };
        let has_statements = size.is_some_and(|size| self.has_statements(size.tokens.clone()));
        let length = match size.map(|size| self.integer(size)) {
            None => Length::Unknown,
            Some(Ok(written)) => {
                match integer_value(&written).filter(|_| !has_statements).map(u64::try_from) {
                    Some(Ok(count)) => Length::Fixed { count, written: Some(written) },
                    Some(Err(_)) => return unsupported_type("an array of negative length"),
                    None if self.frame.scopes.is_empty() => {
                        return unsupported_type("an array whose length is not a known constant");
                    }
                    None if written.any(&may_change) => {
                        return unsupported_type("an array whose length has a side effect");
                    }
                    None => {
                        self.note_length(&written);
                        Length::Variable(written)
                    }
                }
            }
            Some(Err(failure)) => {
                return unsupported_type(format!(
                    "an array of unknown length, as {}",
                    failure.reason
                ));
            }
        };
        TypeKind::Array(item, length).into()
    }

    /// The layout of a type, or why it has none.
    pub(super) fn layout(&mut self, ty: &Type) -> Result<Layout, String> {
        match &*ty.element().kind {
            TypeKind::Unsupported(phrase) => return Err(format!("its type is {phrase}")),
            &TypeKind::Record(record) => {
                self.complete_record(record);
                self.program[record].layout.clone()?;
            }
            _ => {}
        }
        self.program.layout(ty).ok_or_else(|| "its size is not a constant".into())
    }

    /// Whether the compiler may align the type otherwise than its layout says.
    pub(super) fn has_own_alignment(&mut self, ty: &Type) -> bool {
        let is_wide = self.layout(ty).is_ok_and(|layout| layout.align > 4);
        let mut levels = std::iter::successors(Some(ty), |ty| Some(ty.array()?.0));
        is_wide && self.parsed().flags.is_i386()
            || levels.any(|ty| ty.alias.as_ref().is_some_and(|name| self.aligned.contains(name)))
    }
}
