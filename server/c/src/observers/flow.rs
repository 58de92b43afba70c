//! What surely comes before a token in a function, found from the tokens alone.
//!
//! The code that reads `errno` is seldom code that can be lowered.

use crate::stream::{Stream, Tokens};

/// A condition that has this value wherever some code is reached. `None` stands for either.
pub struct Branch {
    pub condition: Tokens,
    pub holds: Option<bool>,
}

/// The way from the start of a function's body to one of its tokens.
#[derive(Default)]
pub struct Approach {
    /// The simple statements and the conditions that every such way passes, in order.
    pub earlier: Vec<Tokens>,
    pub branches: Vec<Branch>,
    /// The loops around the token.
    pub loops: Vec<Tokens>,
    /// The last label on the way, if only a `goto` leads to it.
    pub label: Option<usize>,
}

impl Stream {
    fn label_end(&self, at: usize) -> Option<usize> {
        match (self.text(at), self.text(at + 1)) {
            ("case", _) => self.find_colon(at..self.code_end).map(|colon| colon + 1),
            (word, ":") if word == "default" || self.is_identifier(at) => Some(at + 2),
            _ => None,
        }
    }

    /// Where the statement at `at` ends. A label counts as one.
    pub(crate) fn statement_end(&self, mut at: usize, limit: usize) -> usize {
        let mut open = Vec::new();
        while at < limit {
            let word = self.text(at);
            if matches!(word, "if" | "for" | "while" | "switch" | "do") {
                open.push(word);
                at = if word == "do" { at + 1 } else { self.skip(at + 1) };
                continue;
            }
            let simple_end = |at| self.find(at..limit, ";").map_or(limit, |end| end + 1);
            at = match self.label_end(at) {
                Some(end) => end,
                None if word == "{" => self.skip(at),
                None => simple_end(at),
            };
            loop {
                match open.pop() {
                    None => return at,
                    Some("if") if self.text(at) == "else" => break at += 1,
                    Some("do") => at = simple_end(at),
                    Some(_) => {}
                }
            }
        }
        limit
    }

    /// Whether a statement never goes on to the next one.
    fn jumps(&self, statement: Tokens) -> bool {
        let is_block = self.text(statement.start) == "{";
        let all = if is_block { self.inside(statement.start) } else { statement };
        let starts =
            std::iter::successors(Some(all.start), |&at| Some(self.statement_end(at, all.end)));
        let jumps = ["return", "goto", "break", "continue", "exit", "abort"];
        starts
            .take_while(|&at| at < all.end)
            .last()
            .is_some_and(|at| jumps.contains(&self.text(at)))
    }

    pub(super) fn approach(&self, body: &Tokens, target: usize) -> Approach {
        let (mut way, mut at) = (Approach::default(), body.start);
        while at < target {
            let word = self.text(at);
            if word == "{" {
                at = self.pass_statements(self.inside(at), target, &mut way);
                continue;
            }
            if matches!(word, "for" | "while" | "do") {
                way.loops.push(at..self.statement_end(at, body.end));
            }
            if word == "do" {
                let end = self.statement_end(at + 1, body.end);
                if end <= target {
                    way.earlier.extend(self.approach(&(at + 1..end), end - 1).earlier);
                    way.earlier.extend(self.is_identifier(at + 1).then_some(at + 1..end));
                }
                at = if target < end { at + 1 } else { end };
                continue;
            }
            if !matches!(word, "if" | "for" | "while" | "switch") {
                break;
            }
            let (condition, inner) = (self.inside(at + 1), self.skip(at + 1));
            if target < inner {
                at = condition.start;
                break;
            }
            let end = self.statement_end(inner, body.end);
            let holds = (word != "switch").then_some(target < end);
            way.earlier.push(condition.clone());
            way.branches.push(Branch { condition, holds });
            at = if target < end { inner } else { end + 1 };
        }
        let operator = (at..target).rfind(|&at| matches!(self.text(at), "&&" | "||" | "?"));
        way.branches.extend(operator.map(|end| {
            let holds = self.text(end) != "||" && !self.has_word(end..target, ":");
            Branch { condition: at..end, holds: Some(holds) }
        }));
        way
    }

    /// Goes through the statements of a block, and gives the start of the one that holds `target`.
    fn pass_statements(&self, block: Tokens, target: usize, way: &mut Approach) -> usize {
        let outer = (way.earlier.len(), way.branches.len());
        let (mut at, mut previous) = (block.start, None);
        while at < block.end {
            let end = self.statement_end(at, block.end);
            if target < end {
                return at;
            }
            match self.text(at) {
                "case" | "default" => {
                    way.earlier.truncate(outer.0);
                    way.branches.truncate(outer.1);
                }
                _ if self.label_end(at).is_some() => {
                    (way.earlier, way.branches) = Default::default();
                    way.label = previous.is_some_and(|before| self.jumps(before)).then_some(at);
                }
                "if" => {
                    let (condition, inner) = (self.inside(at + 1), self.skip(at + 1));
                    way.earlier.push(condition.clone());
                    if self.jumps(inner..self.statement_end(inner, block.end)) {
                        way.branches.push(Branch { condition, holds: Some(false) });
                    }
                }
                "for" | "while" | "switch" | "do" | "{" => {}
                _ => way.earlier.push(at..end),
            }
            (previous, at) = (Some(at..end), end);
        }
        target
    }

    /// Whether a `goto` in the body leads to an earlier label.
    pub(super) fn jumps_back(&self, body: &Tokens) -> bool {
        let mut gotos = body.clone().filter(|&at| self.text(at) == "goto");
        gotos.any(|goto| {
            (body.start..goto)
                .any(|at| self.text(at) == self.text(goto + 1) && self.text(at + 1) == ":")
        })
    }
}
