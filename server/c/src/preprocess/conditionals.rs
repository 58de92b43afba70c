//! `#if` and its relatives: which branch is taken, and what that rests on.

use kernlift_ir::Span;

use super::engine::{Raw, close, spell};
use super::{Reader, condition};
use crate::stream::{Conditional, Doubt, Outcome, Role, Test, TokenKind};

const ADD_FOLDER: &str = "run `kernlift learn-build`, or add -I with the header's folder to \
    compile_flags.txt";

const INSTRUCTION_SETS: [&str; 8] =
    ["__AVX", "__SSE3", "__SSSE3", "__SSE4", "__FMA", "__F16C", "__BMI", "__ARM_FEATURE"];

/// A conditional whose `#endif` has not come yet.
pub struct Open {
    /// `None` inside a branch that is skipped.
    pub index: Option<usize>,
    pub active: bool,
    taken: bool,
}

/// The name that a line such as `ifndef X` or `if !defined(X)` asks to be undefined.
fn absent_name(line: &[Raw]) -> Option<&str> {
    match line.iter().map(Raw::text).collect::<Vec<_>>()[..] {
        ["ifndef", name]
        | ["if", "!", "defined", name]
        | ["if", "!", "defined", "(", name, ")"] => Some(name),
        _ => None,
    }
}

/// The role of the conditional that begins `lines`, unless it turns out to have an `#else`.
pub fn role(lines: &[&[Raw]], starts_file: bool) -> Role {
    let words = |index: usize| -> Vec<&str> {
        lines.get(index).into_iter().copied().flatten().map(Raw::text).collect()
    };
    match words(1)[..] {
        ["#", "define", name, ref body @ ..] if Some(name) == absent_name(&lines[0][1..]) => {
            let is_flag = body.is_empty()
                || body == ["1"] && starts_file && words(2).get(1) != Some(&"define");
            if is_flag && words(2) != ["#", "endif"] { Role::IncludeGuard } else { Role::Default }
        }
        _ => Role::Choice,
    }
}

impl Reader<'_> {
    pub(super) fn is_active(&self) -> bool {
        self.open.last().is_none_or(|open| open.active)
    }

    /// The innermost conditional that was evaluated.
    pub(super) fn deciding(&mut self) -> Option<&mut Conditional> {
        let index = self.open.iter().rev().find_map(|open| open.index)?;
        Some(&mut self.stream.conditionals[index])
    }

    /// `line` begins after the `#`.
    pub(super) fn open_conditional(&mut self, line: &[Raw], role: Role, span: Span) {
        let index = self.is_active().then_some(self.stream.conditionals.len());
        if index.is_some() {
            let tokens = self.stream.tokens.len()..usize::MAX;
            self.stream.conditionals.push(Conditional { role, tokens, ..Conditional::default() });
        }
        self.open.push(Open { index, active: false, taken: false });
        self.branch(line, span);
    }

    /// Any of `#if`, `#elif` and `#else`.
    pub(super) fn branch(&mut self, line: &[Raw], span: Span) {
        let Some(&Open { index: Some(index), taken, .. }) = self.open.last() else { return };
        let active = !taken && (line[0].text() == "else" || self.decide(index, line));
        let conditional = &mut self.stream.conditionals[index];
        if !conditional.directives.is_empty() {
            conditional.role = Role::Choice;
        }
        conditional.directives.push(span);
        self.open.pop();
        self.open.push(Open { index: Some(index), active, taken: taken || active });
    }

    pub(super) fn close_conditional(&mut self, span: Span) {
        if let Some(Open { index: Some(index), .. }) = self.open.pop() {
            let conditional = &mut self.stream.conditionals[index];
            conditional.tokens.end = self.stream.tokens.len();
            conditional.directives.push(span);
        }
    }

    fn decide(&mut self, index: usize, line: &[Raw]) -> bool {
        let operand = line.get(1).map_or("", Raw::text);
        let mut doubt = None;
        let text = match line[0].text() {
            "ifdef" | "elifdef" => format!("defined({operand})"),
            "ifndef" | "elifndef" => format!("!defined({operand})"),
            _ => self.resolve_has_include(&line[1..], line[0].token.span, &mut doubt),
        };
        let raw = self.engine.lex(text.as_bytes(), line[0].token.span.file);
        let tokens = self.engine.expand_condition(&raw);
        let value = condition::evaluate(&tokens, self.flags.plain_char(), &mut |name| {
            let defined = self.engine.is_defined(name) || condition::QUERIES.contains(&name);
            if !defined && doubt.is_none() {
                doubt = self.doubt_about(name);
            }
            defined
        });
        let holds = value.is_some_and(|value| value != 0);
        let time = self.stream.events.len();
        let conditional = &mut self.stream.conditionals[index];
        if conditional.role != Role::IncludeGuard && conditional.doubt.is_none() {
            let help = "pass the flags that the file is compiled with";
            let unreadable = || Doubt { reason: "could not be evaluated".into(), help };
            conditional.doubt = doubt.or(value.is_none().then(unreadable));
        }
        conditional.outcomes.push(Outcome { condition: text, holds, time });
        for (at, name) in raw.iter().enumerate() {
            if name.token.kind == TokenKind::Name && name.text() != "defined" {
                let before = raw[..at].iter().map(Raw::text).rfind(|&text| text != "(");
                let by_value = before != Some("defined");
                conditional.tests.push(Test { name: name.token.text.clone(), by_value, time });
            }
        }
        holds
    }

    /// The condition as text, with an answer in place of each `__has_include(...)`.
    fn resolve_has_include(
        &mut self,
        line: &[Raw],
        span: Span,
        doubt: &mut Option<Doubt>,
    ) -> String {
        let asks = |pair: &[Raw]| pair[0].text() == "__has_include" && pair[1].text() == "(";
        let (mut rest, mut text) = (line, String::new());
        while let Some(at) = rest.windows(2).position(asks)
            && let Some(end) = close(rest, at + 1).filter(|&end| end > at + 3)
        {
            let written = spell(&rest[at + 2..end - 1]);
            let from = self.stream.files[span.file.0 as usize].path.clone();
            let found = self.find_header(&written, &from, false).is_some();
            if !found && written.starts_with('<') {
                let reason = format!("asks for {written}, a header that was not found");
                *doubt = Some(Doubt { reason, help: ADD_FOLDER });
            }
            text += &format!("{} {} ", spell(&rest[..at]), u8::from(found));
            rest = &rest[end..];
        }
        text + &spell(rest)
    }

    /// Why a compiler may know a macro of this name although none was seen. A system header is
    /// taken to define only names that begin like its own; a pin catches any other.
    fn doubt_about(&self, name: &str) -> Option<Doubt> {
        if let Some(flag) = &self.flags.machine
            && INSTRUCTION_SETS.iter().any(|set| name.starts_with(set))
        {
            let reason = format!("tests {name}, a macro that {flag} may define");
            return Some(Doubt { reason, help: "define the macro with -D if the compiler does" });
        }
        let header = self.stream.unread.iter().find(|header| {
            let mut words = header.split(|c: char| !c.is_ascii_alphanumeric());
            let prefix = name.split('_').next().unwrap_or_default();
            let is_project = header.starts_with('"') || header.contains("config");
            !name.starts_with('_') && (is_project || words.any(|w| w.eq_ignore_ascii_case(prefix)))
        })?;
        let reason = format!("tests {name}, and {header} may define that but was not found");
        Some(Doubt { reason, help: ADD_FOLDER })
    }
}
