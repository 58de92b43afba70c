//! Why a loop stays where it is.

use std::fmt;

use crate::{Code, Span};

/// A further place that explains a refusal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub span: Span,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub code: Code,
    /// One line, in the user's own names.
    pub reason: String,
    /// How many bytes at the end of the reason follow the chain of calls that leads to its place.
    pub after_calls: Option<u32>,
    pub span: Span,
    pub notes: Vec<Note>,
    /// What the user can do about it.
    pub help: Option<String>,
    /// What may follow `#pragma kernlift` before the loop to lift it. The count of an extent is
    /// the word `COUNT`, for the user to replace.
    pub pragma: Option<String>,
}

impl Refusal {
    pub fn new(code: Code, span: Span, reason: impl Into<String>) -> Refusal {
        let reason = reason.into();
        Refusal {
            code,
            reason,
            after_calls: None,
            span,
            notes: Vec::new(),
            help: None,
            pragma: None,
        }
    }

    /// The reason without that chain of calls.
    pub fn reason_in_callee(&self) -> &str {
        let start =
            self.after_calls.and_then(|length| self.reason.len().checked_sub(length as usize));
        start.and_then(|start| self.reason.get(start..)).unwrap_or(&self.reason)
    }

    pub fn note(mut self, span: Span, text: impl Into<String>) -> Refusal {
        self.notes.push(Note { span, text: text.into() });
        self
    }

    /// Says that `#pragma kernlift {pragma}` lifts the refusal, `provided` that something holds.
    pub fn lifted_by(mut self, pragma: String, provided: &str) -> Refusal {
        self.help = Some(format!("put `#pragma kernlift {pragma}` before the loop, {provided}"));
        self.pragma = Some(pragma);
        self
    }

    pub fn needs_extent(self, array: &str) -> Refusal {
        self.lifted_by(format!("extent({array}[0:COUNT])"), "with its number of elements for COUNT")
    }

    pub fn help(mut self, help: impl Into<String>) -> Refusal {
        self.help = Some(help.into());
        self
    }
}

/// Why a device cannot call a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Uncallable {
    pub code: Code,
    /// Words that follow the function's name and "which": "does input or output".
    pub why: String,
}

impl Uncallable {
    pub fn new(code: Code, why: impl Into<String>) -> Uncallable {
        Uncallable { code, why: why.into() }
    }
}

impl fmt::Display for Uncallable {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.why)
    }
}
