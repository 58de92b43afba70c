//! Conditions on the macros of the compiler and of system headers.
//!
//! The branch that was taken here is a guess. The generated header repeats the condition, as a
//! whole since versions differ, and its guard leaves the work to the loop if the guess was wrong.

use kernlift_ir::Pin;

use super::pins::value_of;
use crate::Parsed;
use crate::preprocess::expansion_under;
use crate::stream::{Conditional, Macro, Provider, Text, TokenKind};

/// A unit after a number of macro events.
#[derive(Clone, Copy)]
pub struct Moment<'a> {
    pub unit: &'a Parsed,
    pub time: usize,
}

/// What a pin can say of a name in a condition.
enum Reading {
    /// It is the same at the pin as in the condition.
    Alike,
    /// It is what the preprocessor took it for.
    Known,
    Unknown,
}

impl Moment<'_> {
    /// Whether `other` has all the system headers that may have defined `name` by now.
    pub fn shares_definers(self, other: Moment, name: &str) -> bool {
        let definers = self.unit.definers(name, self.time);
        let is_shared = |header: &&Text| other.unit.headers_at(other.time).any(|at| at == *header);
        definers.is_empty()
            || definers.iter().all(is_shared) && self.unit.features() == other.unit.features()
    }

    fn reading(self, pin: Moment, name: &str) -> Reading {
        if name == "__cplusplus" || !self.unit.is_system_macro(name, self.time) {
            return Reading::Known;
        }
        let [here, there] = [self, pin].map(|at| at.unit.macro_at(name, at.time));
        let provider = there.map(|(event, _)| event.provider);
        let is_alike = here.map(|found| found.1) == there.map(|found| found.1);
        let has_definers = !self.unit.definers(name, self.time).is_empty();
        match (is_alike, here) {
            _ if provider == Some(Provider::Project) => Reading::Unknown,
            (true, Some(_)) if self.unit.features() == pin.unit.features() => Reading::Alike,
            (true, _) if self.shares_definers(pin, name) => Reading::Alike,
            // It comes from a header that is included later, or from flags that are this file's alone.
            (false, _) if !has_definers => Reading::Known,
            _ => Reading::Unknown,
        }
    }

    /// The condition with only the names that the platform decides, and the first of them. Fails
    /// with a name that cannot be tested at the `pin`.
    fn restated(self, pin: Moment, condition: &str) -> Result<(String, Option<Text>), Text> {
        let Moment { unit, time } = self;
        let words: Vec<Text> =
            expansion_under(&[], condition).into_iter().map(|token| token.text).collect();
        let is_system = |name: &str| unit.is_system_macro(name, time);
        let reached = unit.reach(&words, time, &is_system);
        let macros: Vec<&Macro> =
            reached.iter().filter_map(|name| Some(unit.macro_at(name, time)?.1)).collect();
        let (mut text, mut first) = (String::new(), None);
        let mut tokens = expansion_under(&macros, condition).into_iter().peekable();
        while let Some(token) = tokens.next() {
            if token.kind != TokenKind::Name {
                let is_binary =
                    token.kind == TokenKind::Punctuator && !"()!~".contains(&*token.text);
                let space = if is_binary { " " } else { "" };
                text.extend([space, &token.text, space]);
                continue;
            }
            let (mut name, asks_definition) = (token.text.clone(), &*token.text == "defined");
            if asks_definition {
                let is_enclosed = tokens.next_if(|next| &*next.text == "(").is_some();
                name = tokens.next().map_or(name, |operand| operand.text);
                tokens.next_if(|_| is_enclosed);
            }
            let known = match (self.reading(pin, &name), unit.macro_at(&name, time)) {
                (Reading::Alike, _) => None,
                (Reading::Known, None) => Some(0),
                (Reading::Known, Some(_)) if asks_definition => Some(1),
                (Reading::Known, Some(_)) => Some(value_of(unit, &name, time).ok_or(name.clone())?),
                (Reading::Unknown, _) => return Err(name),
            };
            match known {
                Some(value) => text += &value.to_string(),
                None if asks_definition => text += &format!("defined({name})"),
                None => text += &name,
            }
            if !asks_definition && name.starts_with("__has_") {
                text.extend(
                    tokens
                        .by_ref()
                        .map_while(|next| (&*next.text != ")").then(|| next.text.to_string())),
                );
                text.push(')');
            }
            first = first.or(known.is_none().then_some(name));
        }
        Ok((text, first))
    }
}

/// The pins for the outcomes of a conditional in `unit`, or a name that no pin can test.
pub fn pins(unit: &Parsed, conditional: &Conditional, pin: Moment) -> Result<Vec<Pin>, Text> {
    let mut pins = Vec::new();
    for outcome in &conditional.outcomes {
        let (text, name) = Moment { unit, time: outcome.time }.restated(pin, &outcome.condition)?;
        let is_simple = !text.contains(' ');
        let holds = match text.strip_prefix('!') {
            _ if outcome.holds => text,
            Some(negated) if is_simple => negated.to_owned(),
            _ if is_simple => format!("!{text}"),
            _ => format!("!({text})"),
        };
        pins.extend(name.map(|name| Pin::Platform { name: name.to_string(), holds }));
    }
    Ok(pins)
}
