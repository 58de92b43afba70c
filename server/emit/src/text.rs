//! Laying out C text.

/// Generated lines are broken to about this width.
const WIDTH: usize = 100;
const INDENT: &str = "    ";

/// How tightly an expression binds, loosest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    Comma,
    Assign,
    Choice,
    Or,
    And,
    BitOr,
    BitXor,
    BitAnd,
    Equality,
    Order,
    Shift,
    Sum,
    Product,
    Prefix,
    Postfix,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Code {
    pub text: String,
    pub binding: Binding,
}

impl Code {
    pub fn new(binding: Binding, text: String) -> Code {
        Code { text, binding }
    }

    pub fn atom(text: impl Into<String>) -> Code {
        Code::new(Binding::Postfix, text.into())
    }

    /// The text, in parentheses unless it binds at least as tightly as `binding`.
    pub fn at(&self, binding: Binding) -> String {
        if self.binding < binding { format!("({})", self.text) } else { self.text.clone() }
    }

    pub fn argument(&self) -> String {
        self.at(Binding::Assign)
    }

    pub fn call(name: &str, arguments: impl IntoIterator<Item = String>) -> Code {
        Code::atom(format!("{name}({})", Vec::from_iter(arguments).join(", ")))
    }

    pub fn prefixed(&self, operator: &str) -> Code {
        let operand = self.at(Binding::Prefix);
        let is_inverse = self.binding == Binding::Prefix
            && matches!((operator, operand.chars().next()), ("&", Some('*')) | ("*", Some('&')));
        match operand.chars().next() {
            _ if is_inverse => {
                let rest = &operand[1..];
                Code::new(
                    if rest.starts_with(['(', '*', '&', '+', '-']) {
                        Binding::Prefix
                    } else {
                        Binding::Postfix
                    },
                    rest.to_owned(),
                )
            }
            Some('-') if operator == "-" => Code::new(Binding::Prefix, format!("-({operand})")),
            _ => Code::new(Binding::Prefix, format!("{operator}{operand}")),
        }
    }

    pub fn cast(&self, ty: &str) -> Code {
        self.prefixed(&format!("({ty})"))
    }

    /// `self operator right`, with the parentheses that compilers ask for as well as those that C needs.
    pub fn infix(&self, operator: &str, binding: Binding, right: &Code) -> Code {
        let side = |code: &Code, is_right: bool| {
            let is_confusing = match binding {
                Binding::Or => code.binding == Binding::And,
                Binding::BitOr | Binding::BitXor | Binding::BitAnd | Binding::Shift => {
                    code.binding != binding && code.binding < Binding::Product
                }
                Binding::Equality | Binding::Order => {
                    code.binding <= Binding::Order || code.text.starts_with('!')
                }
                _ => false,
            };
            if is_confusing || (is_right && code.binding == binding) {
                format!("({})", code.text)
            } else {
                code.at(binding)
            }
        };
        let gap = if binding == Binding::Comma { "" } else { " " };
        Code::new(binding, format!("{}{gap}{operator} {}", side(self, false), side(right, true)))
    }

    pub fn plus(&self, right: &Code) -> Code {
        self.infix("+", Binding::Sum, right)
    }

    pub fn times(&self, right: &Code) -> Code {
        self.infix("*", Binding::Product, right)
    }

    pub fn assigned(&self, operator: &str, value: &Code) -> Code {
        Code::new(
            Binding::Assign,
            format!("{} {operator} {}", self.at(Binding::Prefix), value.argument()),
        )
    }

    pub fn choice(&self, yes: &Code, no: &Code) -> Code {
        Code::new(
            Binding::Choice,
            format!(
                "{} ? {} : {}",
                self.at(Binding::Or),
                yes.at(Binding::Or),
                no.at(Binding::Choice)
            ),
        )
    }

    pub fn member(&self, name: &str) -> Code {
        match (self.binding, self.text.strip_prefix('*')) {
            (Binding::Prefix, Some(_)) => {
                Code::atom(format!("{}->{name}", self.prefixed("&").at(Binding::Postfix)))
            }
            _ => Code::atom(format!("{}.{name}", self.at(Binding::Postfix))),
        }
    }

    pub fn item(&self, index: &Code) -> Code {
        Code::atom(format!("{}[{}]", self.at(Binding::Postfix), index.argument()))
    }
}

pub type Lines = Vec<String>;

pub fn indented(lines: impl IntoIterator<Item = String>) -> Lines {
    lines
        .into_iter()
        .map(|line| if line.is_empty() { line } else { format!("{INDENT}{line}") })
        .collect()
}

/// A C function's parameter list.
pub fn or_void(parameters: &[String]) -> String {
    if parameters.is_empty() { "void".to_owned() } else { parameters.join(", ") }
}

/// `head { body }`.
pub fn block(head: &str, body: Lines) -> Lines {
    [vec![format!("{head} {{").trim_start().to_owned()], indented(body), vec!["}".to_owned()]]
        .concat()
}

/// Lines that a `break` or a `continue` among them leaves.
pub fn do_once(body: Lines) -> Lines {
    let mut lines = block("do", body);
    lines.last_mut().into_iter().for_each(|end| end.push_str(" while (0);"));
    lines
}

/// `head body`, with braces only around several lines.
pub fn guarded(head: &str, body: Lines) -> Lines {
    if body.len() == 1 {
        [vec![head.to_owned()], indented(body)].concat()
    } else {
        block(head, body)
    }
}

/// The groups that are not empty, with a blank line between each two.
pub fn paragraphs(groups: impl IntoIterator<Item = Lines>) -> Lines {
    let groups: Vec<Lines> = groups.into_iter().filter(|group| !group.is_empty()).collect();
    groups.join(&String::new())
}

/// A user's comment as lines that are a comment wherever they are put.
pub fn comment(text: &str) -> Lines {
    let mut text = text.replace(|found: char| found.is_control() && found != '\n', " ");
    while text.contains("??") {
        text = text.replace("??", "? ?");
    }
    let lines = |text: &str| -> Lines {
        text.lines()
            .map(|line| line.trim_start().trim_end_matches(['\\', ' ']).to_owned())
            .collect()
    };
    match text.strip_prefix("/*") {
        Some(rest) => {
            let inner =
                rest.strip_suffix("*/").unwrap_or(rest).replace("/*", "/ *").replace("*/", "* /");
            let aligned = |(at, line): (usize, String)| {
                format!(
                    "{}{line}",
                    if at == 0 {
                        ""
                    } else if line.starts_with('*') {
                        " "
                    } else {
                        "   "
                    }
                )
            };
            let gap = if inner.ends_with('/') { " " } else { "" };
            lines(&format!("/*{inner}{gap}*/"))
                .into_iter()
                .enumerate()
                .map(aligned)
                .map(|line| line.trim_end().to_owned())
                .collect()
        }
        None => lines(&text)
            .into_iter()
            .map(|line| if line.starts_with("//") { line } else { format!("// {line}") })
            .collect(),
    }
}

/// `text` as a C string literal.
pub fn literal(text: &str) -> String {
    let escaped = text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    format!("\"{}\"", without_trigraphs(&escaped))
}

/// For the inside of a literal. In `???`, the pairs overlap.
pub fn without_trigraphs(text: &str) -> String {
    text.replace("??", "?\\?").replace("??", "?\\?")
}

/// Breaks long lines of code at commas and operators. Comments and directives stay as they are.
pub fn wrapped(lines: Lines) -> Lines {
    let mut in_comment = false;
    let mut result = Vec::new();
    for mut line in lines {
        let is_code =
            !in_comment && !line.contains("/*") && !line.contains("//") && !line.starts_with('#');
        in_comment = (in_comment || line.contains("/*")) && !line.contains("*/");
        let margin = format!("{}{INDENT}{INDENT}", &line[..line.len() - line.trim_start().len()]);
        let mut depth = 0;
        while is_code
            && line.len() > WIDTH
            && let Some((at, inner)) = break_point(&line, margin.len() + 16, depth)
        {
            let rest = format!("{margin}{}", &line[at + 1..]);
            line.truncate(at);
            result.push(std::mem::replace(&mut line, rest));
            depth = inner;
        }
        result.push(line);
    }
    result
}

/// The space after the last of the outermost, loosest operators that fit, and its depth.
fn break_point(line: &str, earliest: usize, mut depth: i32) -> Option<(usize, i32)> {
    const OPERATORS: [&str; 12] =
        [";", ",", " ||", " &&", " ?", " :", " |", " +", " -", " *", " /", " ="];
    let (mut in_string, mut is_escaped, mut best) = (None, false, None);
    for (at, found) in line.char_indices().take_while(|(at, _)| *at <= WIDTH) {
        match (in_string, found) {
            (Some(quote), _) if found == quote && !is_escaped => in_string = None,
            (Some(_), _) => {}
            (None, '"' | '\'') => in_string = Some(found),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth -= 1,
            (None, ' ') if at >= earliest && line.find(">>>").is_none_or(|launch| at > launch) => {
                let rank = OPERATORS.iter().position(|operator| line[..at].ends_with(operator));
                let candidate = rank.map(|rank| (at * 2 > WIDTH, -depth, -(rank as i32), at));
                best = best.max(candidate);
            }
            _ => {}
        }
        is_escaped = found == '\\' && !is_escaped;
    }
    best.map(|(_, depth, _, at)| (at, -depth))
}
