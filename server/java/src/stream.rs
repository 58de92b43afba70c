//! Pipelines of streams that are loops: a range or an array, stages, and an operation that ends them.

use itertools::Itertools;

use crate::syntax::Syntax;

/// Each part is a call.
pub struct Stream<'a> {
    /// `IntStream.range(first, end)`, the same of `LongStream` or with `rangeClosed`, or `Arrays.stream(array)`.
    pub source: Syntax<'a>,
    pub stages: Vec<Syntax<'a>>,
    pub terminal: Syntax<'a>,
    /// What takes the number out of an optional result.
    pub finisher: Option<Syntax<'a>>,
}

pub fn arguments(call: Syntax) -> Vec<Syntax> {
    call.field("arguments").into_iter().flat_map(Syntax::children).collect()
}

pub fn is_function(node: Syntax) -> bool {
    matches!(node.kind(), "lambda_expression" | "method_reference")
}

/// The lambda or the method reference that a call ends with.
pub fn function_of(call: Syntax) -> Option<Syntax> {
    arguments(call).pop().filter(|last| is_function(*last))
}

/// A call's name, the number of its arguments, and whether the last is a function.
fn shape(call: Syntax<'_>) -> (&str, usize, bool) {
    (call.name(), arguments(call).len(), function_of(call).is_some())
}

fn is_source(call: Syntax) -> bool {
    let class = call.field("object").map(Syntax::words).unwrap_or_default();
    match (&class[..], shape(call)) {
        (["java", "util", "stream", class] | [class], ("range" | "rangeClosed", 2, false)) => {
            matches!(*class, "IntStream" | "LongStream")
        }
        (["java", "util", "Arrays"] | ["Arrays"], ("stream", 1, false)) => true,
        _ => false,
    }
}

fn is_stage(call: Syntax) -> bool {
    matches!(
        shape(call),
        ("parallel" | "sequential" | "unordered" | "asLongStream" | "asDoubleStream", 0, _)
            | ("filter" | "map" | "mapToInt" | "mapToLong" | "mapToDouble", 1, true)
    )
}

impl<'a> Stream<'a> {
    /// The pipeline of which `last` is the last call.
    pub fn ending(last: Syntax<'a>) -> Option<Stream<'a>> {
        let is_call = |node: &Syntax| node.kind() == "method_invocation";
        let mut calls = std::iter::successors(Some(last), |call| call.field("object"))
            .take_while(is_call)
            .peekable();
        let finisher = calls.next_if(|&call| {
            matches!(
                shape(call),
                ("getAsInt" | "getAsLong" | "getAsDouble", 0, _) | ("orElse", 1, false)
            )
        });
        let terminal = calls.next().filter(|&call| match shape(call) {
            ("min" | "max" | "average", 0, _) => finisher.is_some(),
            ("forEach" | "forEachOrdered" | "anyMatch" | "allMatch" | "noneMatch", 1, true)
            | ("sum" | "count", 0, _)
            | ("reduce", 2, true) => finisher.is_none(),
            _ => false,
        })?;
        let mut stages = calls.peeking_take_while(|&call| is_stage(call)).collect_vec();
        stages.reverse();
        let source = calls.next().filter(|&call| is_source(call))?;
        Some(Stream { source, stages, terminal, finisher })
    }

    /// The pipeline with `forEach` that is a whole statement, or the whole body of another's lambda.
    pub fn of(statement: Syntax<'a>) -> Option<Stream<'a>> {
        let parent = statement.parent()?;
        let last = match statement.kind() {
            "expression_statement" if parent.kind() != "switch_rule" => {
                statement.children().next()?
            }
            "method_invocation" if parent.kind() == "lambda_expression" && Stream::runs(parent) => {
                statement
            }
            _ => return None,
        };
        Stream::ending(last).filter(Stream::is_loop)
    }

    /// Whether it gives no value.
    pub fn is_loop(&self) -> bool {
        self.terminal.name().starts_with("forEach")
    }

    /// The loop whose body a lambda is.
    pub fn statement_of(lambda: Syntax<'a>) -> Option<Syntax<'a>> {
        let call = lambda.ancestors().nth(2).filter(|&call| function_of(call) == Some(lambda))?;
        let statement = call.parent().filter(|parent| parent.kind() == "expression_statement");
        Some(statement.unwrap_or(call)).filter(|&statement| Stream::of(statement).is_some())
    }

    pub fn runs(lambda: Syntax) -> bool {
        Stream::statement_of(lambda).is_some()
    }

    /// The pipeline that has this lambda, and the number of stages before it.
    pub fn around(lambda: Syntax<'a>) -> Option<(Stream<'a>, usize)> {
        let call = lambda.ancestors().nth(2).filter(|&call| function_of(call) == Some(lambda))?;
        let outer = |call: &Syntax<'a>| call.parent().filter(|_| call.role() == Some("object"));
        let stream = std::iter::successors(Some(call), outer).find_map(Stream::ending)?;
        let position = stream.calls().skip(1).position(|other| other == call)?;
        Some((stream, position))
    }

    /// In the order in which they are written.
    pub fn calls(&self) -> impl Iterator<Item = Syntax<'a>> + '_ {
        let last = [self.terminal].into_iter().chain(self.finisher);
        [self.source].into_iter().chain(self.stages.iter().copied()).chain(last)
    }

    /// The array of its source, unless that is a range.
    pub fn array(&self) -> Option<Syntax<'a>> {
        arguments(self.source).into_iter().exactly_one().ok()
    }

    pub fn is_parallel(&self) -> bool {
        let modes = self.stages.iter().rev().map(|stage| stage.name());
        modes.into_iter().find(|name| matches!(*name, "parallel" | "sequential"))
            == Some("parallel")
    }
}
