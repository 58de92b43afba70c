//! Shows from the headers of loops that a subscript lies within an array that the iteration has allocated.

use super::{Lowerer, Value};
use crate::locals::{self, is_reassigned, is_set_in};
use crate::syntax::Syntax;
use crate::types::{Primitive, Ty};

/// A constant, plus perhaps a number that never changes: a variable, or a length of an array by its depth.
pub(super) type Linear<'a> = (Option<(Syntax<'a>, usize)>, i128);

/// A subscript with a larger constant in it keeps its test, so that no sum here wraps.
const LARGEST_OFFSET: i128 = 1 << 16;

fn operator(node: Syntax) -> &'static str {
    node.field("operator").filter(|_| node.kind() == "binary_expression").map_or("", Syntax::kind)
}

fn declarator_of(name: Syntax) -> Option<Syntax> {
    let mut scopes = name.ancestors().take_while(|scope| !crate::shapes::is_class_body(*scope));
    scopes
        .find_map(|scope| locals::in_parent(scope, name.text()))
        .filter(|_| name.kind() == "identifier")
}

impl<'a> Lowerer<'a> {
    /// Remembers the lengths of an array whose variable never changes.
    pub(super) fn note_extents(
        &mut self,
        declarator: Syntax<'a>,
        array: &Value<'a>,
        sizes: &[Syntax<'a>],
    ) {
        let lengths = array.parts[1..].iter().enumerate().map(|(depth, length)| {
            let known = length.constant().map(|count| (None, count));
            known
                .or_else(|| self.linear(*sizes.get(depth)?))
                .unwrap_or((Some((declarator, depth)), 0))
        });
        let lengths = lengths.collect();
        self.frame.extents.insert(declarator, lengths);
    }

    /// The length of what `array` gives after `depth` more subscripts.
    fn extent(&self, array: Syntax<'a>, depth: usize) -> Option<Linear<'a>> {
        let array = array.without_parentheses();
        if array.kind() == "array_access" {
            let is_rectangle = |root| {
                self.frame.extents.contains_key(&root) || self.frame.scopes.contains_key(&root)
            };
            let root = array
                .descendants()
                .find(|node| node.kind() == "identifier")
                .and_then(declarator_of);
            return self
                .extent(array.part("array"), depth + 1)
                .filter(|_| root.is_some_and(is_rectangle));
        }
        let declarator = declarator_of(array).filter(|&found| !is_reassigned(found))?;
        match self.frame.extents.get(&declarator) {
            Some(known) => known.get(depth).copied(),
            None => matches!(self.declared_type(declarator), Ty::Array(..))
                .then_some((Some((declarator, depth)), 0)),
        }
    }

    /// The operand and the constant of a sum or a difference.
    fn shifted(&mut self, node: Syntax<'a>) -> Option<(Syntax<'a>, i128)> {
        let sign = [("+", 1), ("-", -1)].iter().find(|(symbol, _)| *symbol == operator(node))?.1;
        let offset = self.constant_integer(node.part("right"))?;
        (offset.abs() <= LARGEST_OFFSET).then_some((node.part("left"), sign * offset))
    }

    fn linear(&mut self, node: Syntax<'a>) -> Option<Linear<'a>> {
        let node = node.without_parentheses();
        if let Some(value) = self.constant_integer(node) {
            return Some((None, value));
        }
        if let Some((operand, offset)) = self.shifted(node) {
            return self.linear(operand).map(|(symbol, value)| (symbol, value + offset));
        }
        if node.kind() == "field_access" && node.part("field").text() == "length" {
            return self.extent(node.part("object"), 0);
        }
        let is_int = |found| self.declared_type(found) == Ty::Primitive(Primitive::Int);
        declarator_of(node)
            .filter(|&found| is_int(found) && !is_reassigned(found))
            .map(|found| (Some((found, 0)), 0))
    }

    /// A value that an expression never falls below, or with `is_upper` never exceeds.
    fn bound(&mut self, node: Syntax<'a>, is_upper: bool) -> Option<Linear<'a>> {
        let node = node.without_parentheses();
        if let Some(exact) = self.linear(node) {
            return Some(exact);
        }
        if let Some((operand, offset)) = self.shifted(node) {
            return self.bound(operand, is_upper).map(|(symbol, value)| (symbol, value + offset));
        }
        if operator(node) == "&" {
            let mask = self.constant_integer(node.part("right")).filter(|mask| *mask >= 0)?;
            return Some((None, if is_upper { mask } else { 0 }));
        }
        let counter = declarator_of(node)
            .filter(|&found| self.declared_type(found) == Ty::Primitive(Primitive::Int))?;
        let header =
            counter.declaration().parent().filter(|parent| parent.kind() == "for_statement")?;
        let (test, body) = (header.field("condition")?.without_parentheses(), header.part("body"));
        let mut steps = header.fields("update").filter(|&step| is_set_in(step, node.text()));
        let step = steps
            .next()
            .filter(|step| step.kind() == "update_expression" && steps.next().is_none())?;
        let is_plain = body.contains(node)
            && step.children().next()?.text() == node.text()
            && test.field("left")?.text() == node.text()
            && !is_set_in(counter.declaration(), node.text())
            && !is_set_in(test, node.text())
            && !is_set_in(body, node.text());
        let (is_rising, margin) = match (step.child("++").is_some(), operator(test)) {
            _ if !is_plain => return None,
            (true, "<") => (true, -1),
            (true, "<=") => (true, 0),
            (false, ">") => (false, 1),
            (false, ">=") => (false, 0),
            _ => return None,
        };
        match is_rising == is_upper {
            true => self
                .bound(test.part("right"), is_upper)
                .map(|(symbol, value)| (symbol, value + margin)),
            false => self.bound(counter.field("value")?, is_upper),
        }
    }

    /// Whether the subscript of an access is sure to be a good one.
    pub(super) fn is_within(&mut self, access: Syntax<'a>) -> bool {
        let (index, length) = (access.part("index"), self.extent(access.part("array"), 0));
        let highest = self.bound(index, true).zip(length);
        matches!(self.bound(index, false), Some((None, 0..)))
            && highest
                .is_some_and(|((symbol, high), (other, length))| symbol == other && high < length)
    }
}
