//! A parsed file, as a flat tree that is cheap to walk in every direction.

use std::iter::successors;
use std::ops::Range;
use std::sync::LazyLock;

use kernlift_ir::SourceFile;
use tree_sitter::{Language, Parser};

static JAVA: LazyLock<Language> = LazyLock::new(|| tree_sitter_java::LANGUAGE.into());

struct Node {
    kind: &'static str,
    field: Option<&'static str>,
    is_named: bool,
    has_error: bool,
    /// Of the deepest node in it, above itself.
    height: usize,
    range: Range<usize>,
    parent: Option<usize>,
    /// The position of the first node that does not lie in it.
    end: usize,
}

pub struct File {
    pub source: SourceFile,
    text: String,
    /// Each before those in it, and without the comments.
    nodes: Vec<Node>,
    comments: Vec<Range<usize>>,
}

/// The grammar may read `(int) k++` as `((int) k)++`, and `-k++` as `(-k)++`. This turns such a
/// node inside out.
fn bind_postfix(nodes: &mut [Node], at: usize) {
    let is_prefixed =
        |candidate: &Node| matches!(candidate.kind, "cast_expression" | "unary_expression");
    if nodes[at].kind != "update_expression" || !nodes.get(at + 1).is_some_and(is_prefixed) {
        return;
    }
    let (sign, end) = (nodes[at + 1].end, nodes[at].end);
    let Some(operand) = (at..sign).rfind(|&position| nodes[position].parent == Some(at + 1)) else {
        return;
    };
    let update = operand - 1;
    nodes[at..operand].rotate_left(1);
    for node in &mut nodes[at + 1..update] {
        (node.end, node.parent) = (node.end - 1, node.parent.map(|parent| parent - 1));
    }
    (nodes[at].end, nodes[at].range.end) = (end, nodes[update].range.end);
    (nodes[at].parent, nodes[at].field) = (nodes[update].parent, nodes[update].field);
    (nodes[update].parent, nodes[update].field) = (Some(at), nodes[operand].field.take());
    nodes[update].range.start = nodes[operand].range.start;
    for child in [operand].into_iter().chain(sign..end) {
        nodes[child].parent = Some(update);
    }
}

/// The grammar may read `(n) - 1` as a cast, which only a primitive type can make of a signed operand.
fn is_false_cast(node: Syntax) -> bool {
    let is_signed = |operand: Syntax| {
        let first = operand.descendants().find(|node| node.descendants().nth(1).is_none());
        first.is_some_and(|first| matches!(first.kind(), "+" | "-"))
    };
    node.kind() == "cast_expression"
        && node.part("type").kind().ends_with("identifier")
        && is_signed(node.part("value"))
}

/// The nodes of a text, and its comments.
fn flattened(text: &[u8]) -> (Vec<Node>, Vec<Range<usize>>) {
    let mut parser = Parser::new();
    parser.set_language(&JAVA).expect("the grammar fits the parser");
    let tree = parser.parse(text, None).expect("nothing cancels the parser");
    let (mut nodes, mut comments) = (Vec::<Node>::new(), Vec::new());
    let (mut cursor, mut parent) = (tree.walk(), None);
    loop {
        let node = cursor.node();
        if node.kind().ends_with("_comment") {
            comments.push(node.byte_range());
        } else {
            nodes.push(Node {
                kind: JAVA.node_kind_for_id(node.kind_id()).unwrap_or("ERROR"),
                field: cursor.field_id().and_then(|id| JAVA.field_name_for_id(id.get())),
                is_named: node.is_named(),
                has_error: node.has_error(),
                height: 0,
                range: node.byte_range(),
                parent,
                end: nodes.len() + 1,
            });
            if cursor.goto_first_child() {
                parent = Some(nodes.len() - 1);
                continue;
            }
        }
        while !cursor.goto_next_sibling() {
            let Some(done) = parent else {
                (0..nodes.len()).for_each(|at| bind_postfix(&mut nodes, at));
                for at in (1..nodes.len()).rev() {
                    let (parent, below) = (nodes[at].parent.unwrap_or_default(), nodes[at].height);
                    nodes[parent].height = nodes[parent].height.max(below + 1);
                }
                return (nodes, comments);
            };
            cursor.goto_parent();
            (nodes[done].end, parent) = (nodes.len(), nodes[done].parent);
        }
    }
}

impl File {
    /// Fails, with the cause, for a file that cannot be read as Java at all.
    pub fn read(source: SourceFile) -> Result<File, String> {
        source.check()?;
        let file = File::parse(source);
        // javac replaces escapes before it looks for the end of a comment.
        let ends_early = |comment: &&Range<usize>| {
            let ends = if file.text[comment.start..].starts_with("//") {
                ["000a", "000d"]
            } else {
                ["002a", "002f"]
            };
            let mut escapes = file.text[comment.start..comment.end].split("\\u").skip(1);
            escapes.any(|rest| {
                let digits = rest.trim_start_matches('u').get(..4).unwrap_or_default();
                ends.iter().any(|end| digits.eq_ignore_ascii_case(end))
            })
        };
        match file.comments.iter().find(ends_early) {
            Some(comment) => Err(format!(
                "the comment at line {} has a \\u escape that may end it; write the character itself",
                file.source.line(comment.start as u32)
            )),
            None => Ok(file),
        }
    }

    pub fn parse(source: SourceFile) -> File {
        let text = kernlift_ir::same_length_text(&source.bytes);
        let mut parsed = text.clone().into_bytes();
        let mut file = File { source, text, nodes: Vec::new(), comments: Vec::new() };
        loop {
            (file.nodes, file.comments) = flattened(&parsed);
            let casts = file.root().descendants().filter(|node| is_false_cast(*node));
            let brackets = casts.flat_map(|cast| [cast.child("("), cast.child(")")]).flatten();
            let places: Vec<_> =
                brackets.map(|bracket| bracket.range()).filter(|place| !place.is_empty()).collect();
            if places.is_empty() {
                return file;
            }
            // A name needs no parentheses.
            places.into_iter().for_each(|place| parsed[place].fill(b' '));
        }
    }

    pub fn root(&self) -> Syntax<'_> {
        Syntax { file: self, at: 0 }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The comments that begin in `range`.
    pub fn comments(&self, range: Range<usize>) -> &[Range<usize>] {
        let position = |offset| self.comments.partition_point(|comment| comment.start < offset);
        &self.comments[position(range.start)..position(range.end.max(range.start))]
    }

    /// The nodes that lie within `range`, each before those in it.
    pub fn within(&self, range: Range<usize>) -> impl Iterator<Item = Syntax<'_>> {
        let position = |offset| self.nodes.partition_point(|node| node.range.start < offset);
        let nodes = (position(range.start)..position(range.end)).map(|at| self.root().to(at));
        nodes.filter(move |node| node.range().end <= range.end)
    }

    /// The code within `range`, whatever its layout and comments.
    pub fn tokens(&self, range: Range<usize>) -> String {
        let leaves = self.within(range).filter(|node| node.all_children().next().is_none());
        leaves.map(Syntax::text).collect::<Vec<_>>().join(" ")
    }

    pub fn package(&self) -> Option<String> {
        let name = self.root().child("package_declaration")?.children().last()?;
        Some(name.words().join("."))
    }
}

#[derive(Clone, Copy)]
pub struct Syntax<'a> {
    pub file: &'a File,
    at: usize,
}

impl PartialEq for Syntax<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.file, other.file) && self.at == other.at
    }
}

impl Eq for Syntax<'_> {}

impl std::hash::Hash for Syntax<'_> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (std::ptr::from_ref(self.file), self.at).hash(state);
    }
}

impl<'a> Syntax<'a> {
    fn node(self) -> &'a Node {
        &self.file.nodes[self.at]
    }

    fn to(self, at: usize) -> Syntax<'a> {
        Syntax { at, ..self }
    }

    pub fn kind(self) -> &'static str {
        self.node().kind
    }

    /// The name of the field of its parent that it is.
    pub fn role(self) -> Option<&'static str> {
        self.node().field
    }

    pub fn range(self) -> Range<usize> {
        self.node().range.clone()
    }

    pub fn text(self) -> &'a str {
        &self.file.text[self.range()]
    }

    /// Its text on one short line, for messages.
    pub fn excerpt(self) -> String {
        let words = self.text().split_whitespace().collect::<Vec<_>>().join(" ");
        match words.char_indices().nth(60) {
            Some((cut, _)) => format!("{}...", &words[..cut]),
            None => words,
        }
    }

    pub fn height(self) -> usize {
        self.node().height
    }

    pub fn has_error(self) -> bool {
        self.node().has_error
    }

    pub fn parent(self) -> Option<Syntax<'a>> {
        self.node().parent.map(|at| self.to(at))
    }

    /// Itself, and then all around it.
    pub fn ancestors(self) -> impl Iterator<Item = Syntax<'a>> {
        successors(Some(self), |node| node.parent())
    }

    /// Itself, and then all in it.
    pub fn descendants(self) -> impl Iterator<Item = Syntax<'a>> {
        (self.at..self.node().end).map(move |at| self.to(at))
    }

    pub fn contains(self, other: Syntax) -> bool {
        std::ptr::eq(self.file, other.file) && (self.at..self.node().end).contains(&other.at)
    }

    /// With keywords and punctuation.
    pub fn all_children(self) -> impl Iterator<Item = Syntax<'a>> {
        let inside = move |at: usize| (at < self.node().end).then(|| self.to(at));
        successors(inside(self.at + 1), move |node| inside(node.node().end))
    }

    pub fn children(self) -> impl Iterator<Item = Syntax<'a>> {
        self.all_children().filter(|child| child.node().is_named)
    }

    pub fn child(self, kind: &str) -> Option<Syntax<'a>> {
        self.all_children().find(|child| child.kind() == kind)
    }

    pub fn fields(self, name: &str) -> impl Iterator<Item = Syntax<'a>> {
        self.all_children().filter(move |child| child.role() == Some(name) && child.kind() != ",")
    }

    pub fn field(self, name: &str) -> Option<Syntax<'a>> {
        self.fields(name).next()
    }

    /// A field that the grammar demands, in code without a syntax error.
    pub fn part(self, name: &str) -> Syntax<'a> {
        self.field(name).unwrap_or_else(|| panic!("a {} has a {name}", self.kind()))
    }

    /// The name that it declares, or that it is.
    pub fn name(self) -> &'a str {
        self.field("name").unwrap_or(self).text()
    }

    /// The parts of a qualified name.
    pub fn words(self) -> Vec<&'a str> {
        let words = self
            .descendants()
            .filter(|node| matches!(node.kind(), "identifier" | "type_identifier"));
        words.map(Syntax::text).collect()
    }

    pub fn without_parentheses(self) -> Syntax<'a> {
        match (self.kind(), self.children().next()) {
            ("parenthesized_expression", Some(inner)) => inner.without_parentheses(),
            _ => self,
        }
    }

    /// The end of the token before it.
    pub fn end_of_previous(self) -> usize {
        let mut before = self.file.nodes[..self.at].iter().rev().map(|node| node.range.end);
        before.find(|&end| end <= self.range().start).unwrap_or(0)
    }

    /// The declaration that has the type and the modifiers of this declarator.
    pub fn declaration(self) -> Syntax<'a> {
        self.parent().filter(|_| self.kind() == "variable_declarator").unwrap_or(self)
    }

    pub fn has_modifier(self, word: &str) -> bool {
        self.declaration().child("modifiers").is_some_and(|all| all.child(word).is_some())
    }
}
