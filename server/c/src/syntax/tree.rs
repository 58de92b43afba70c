//! Runs tree-sitter, and copies its tree into one that refers to tokens.

use std::collections::HashMap;

use kernlift_ir::limits::NESTING;

use super::Names;
use super::clean::{Cleaned, Form};
use crate::stream::{Stream, Tokens};

/// A parser lives as long as its file is open, and forgets its shapes when it has this many.
const MOST_SHAPES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// One word: a name, a literal, specifiers, a condition or a simple statement.
    Leaf,
    Parentheses,
    Binary,
    Assignment,
    Choice,
    Prefix,
    /// Also `++` and `--` after their operand.
    Member,
    Subscript,
    Call,
    Cast,
    Sizeof,
    Generic,
    CompoundLiteral,
    List,
    Designated,
    IndexDesignator,
    FieldDesignator,
    /// Specifiers and perhaps a declarator: a type name or a parameter.
    Typed,
    Pointer,
    Array,
    Function,
    /// Parameters or arguments.
    Group,
    Block,
    If,
    Else,
    For,
    While,
    Do,
    Switch,
    Case,
    Labeled,
    TooDeep,
    Error,
}

#[derive(Debug)]
pub struct Node {
    pub kind: Kind,
    pub tokens: Tokens,
    pub children: Vec<Node>,
}

impl Node {
    /// This tree over the words of a cleaned text, as one over their tokens.
    fn placed(&self, cleaned: &Cleaned) -> Node {
        let (first, last) = (self.tokens.start, self.tokens.end - 1);
        Node {
            kind: self.kind,
            tokens: cleaned.words[first].1.start..cleaned.words[last].1.end,
            children: self.children.iter().map(|child| child.placed(cleaned)).collect(),
        }
    }
}

pub struct Parser {
    parser: tree_sitter::Parser,
    /// The tree over the words of each cleaned text. Most fragments clean to a text seen before.
    shapes: HashMap<(String, Vec<usize>), Option<Node>>,
}

impl Default for Parser {
    fn default() -> Parser {
        let mut parser = tree_sitter::Parser::new();
        parser
            .set_language(&tree_sitter_c::LANGUAGE.into())
            .expect("the grammar suits the library");
        Parser { parser, shapes: HashMap::new() }
    }
}

impl Parser {
    /// A body with errors has `Error` nodes; any other fragment with one is a single such node.
    pub fn parse(&mut self, stream: &Stream, tokens: Tokens, form: Form, names: Names) -> Node {
        let cleaned = Cleaned::new(stream, tokens.clone(), form, names);
        let error = Node { kind: Kind::Error, tokens, children: Vec::new() };
        match (&cleaned.words[..], &cleaned.text[cleaned.fragment.start..]) {
            ([], _) => return error,
            ([(_, word)], text) if text.starts_with(['x', '0']) => {
                return Node { kind: Kind::Leaf, tokens: word.clone(), ..error };
            }
            _ => {}
        }
        if self.shapes.len() == MOST_SHAPES {
            self.shapes.clear();
        }
        let key = (cleaned.text.clone(), cleaned.words.iter().map(|word| word.0).collect());
        let shape =
            self.shapes.entry(key).or_insert_with(|| shape(&mut self.parser, &cleaned, form));
        shape.as_ref().map_or(error, |shape| shape.placed(&cleaned))
    }
}

fn shape(parser: &mut tree_sitter::Parser, cleaned: &Cleaned, form: Form) -> Option<Node> {
    let tree = parser.parse(&cleaned.text, None)?;
    let root = tree.root_node();
    let mut node =
        root.named_descendant_for_byte_range(cleaned.fragment.start, cleaned.fragment.end)?;
    while form == Form::TypeName && node.kind() == "primitive_type" {
        node = node.parent()?;
    }
    let is_sound =
        node.byte_range() == cleaned.fragment && (form == Form::Body || !root.has_error());
    is_sound.then(|| copy(node, cleaned, 0))
}

/// The tree over the words of `cleaned`.
fn copy(node: tree_sitter::Node, cleaned: &Cleaned, depth: usize) -> Node {
    let word = |offset| cleaned.words.partition_point(|word| word.0 <= offset).saturating_sub(1);
    let (first, last) = (word(node.start_byte()), word(node.end_byte().saturating_sub(1)));
    let tokens = first..last.max(first) + 1;
    let mut cursor = node.walk();
    let broken = node.has_error()
        && node.children(&mut cursor).any(|child| {
            child.is_missing() || child.is_error() && node.kind() != "compound_statement"
        });
    let kind = match kind(node.kind()) {
        _ if broken => Kind::Error,
        _ if depth > NESTING => Kind::TooDeep,
        Kind::Member | Kind::Parentheses if first == last => Kind::Leaf,
        kind => kind,
    };
    let children = match kind {
        Kind::Leaf | Kind::Error | Kind::TooDeep => Vec::new(),
        _ => node
            .named_children(&mut cursor)
            .map(|child| copy(child, cleaned, depth + usize::from(kind != Kind::Else)))
            .collect(),
    };
    Node { kind, tokens, children }
}

fn kind(name: &str) -> Kind {
    match name.trim_start_matches("abstract_") {
        "identifier"
        | "field_identifier"
        | "statement_identifier"
        | "number_literal"
        | "primitive_type"
        | "expression_statement"
        | "variadic_parameter" => Kind::Leaf,
        "parenthesized_expression" | "parenthesized_declarator" => Kind::Parentheses,
        "binary_expression" | "comma_expression" => Kind::Binary,
        "assignment_expression" => Kind::Assignment,
        "conditional_expression" => Kind::Choice,
        "unary_expression" | "pointer_expression" | "update_expression" => Kind::Prefix,
        "field_expression" => Kind::Member,
        "subscript_expression" => Kind::Subscript,
        "call_expression" => Kind::Call,
        "cast_expression" => Kind::Cast,
        "sizeof_expression" => Kind::Sizeof,
        "generic_expression" => Kind::Generic,
        "compound_literal_expression" => Kind::CompoundLiteral,
        "initializer_list" => Kind::List,
        "initializer_pair" => Kind::Designated,
        "subscript_designator" | "subscript_range_designator" => Kind::IndexDesignator,
        "field_designator" => Kind::FieldDesignator,
        "type_descriptor" | "parameter_declaration" => Kind::Typed,
        "pointer_declarator" => Kind::Pointer,
        "array_declarator" => Kind::Array,
        "function_declarator" => Kind::Function,
        "parameter_list" | "argument_list" => Kind::Group,
        "compound_statement" => Kind::Block,
        "if_statement" => Kind::If,
        "else_clause" => Kind::Else,
        "for_statement" => Kind::For,
        "while_statement" => Kind::While,
        "do_statement" => Kind::Do,
        "switch_statement" => Kind::Switch,
        "case_statement" => Kind::Case,
        "labeled_statement" => Kind::Labeled,
        _ => Kind::Error,
    }
}
