//! How `scan` shows loops.

use std::fmt;

use console::{Alignment, Style, measure_text_width, pad_str, style};
use itertools::Itertools;
use kernlift_core::Verdict;
use serde::{Serialize, Serializer};

const GAP: &str = "  ";
const VERDICT_WIDTH: usize = "unsupported".len();
const WIDEST_FUNCTION: usize = 24;
/// Functions get no column where it would leave reasons less room than this.
const ROOM_FOR_REASONS: usize = 36;

#[derive(Serialize)]
pub struct Row {
    pub file: String,
    #[serde(skip)]
    pub function: String,
    pub line: usize,
    #[serde(serialize_with = "by_name")]
    pub verdict: Verdict,
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shortfalls: Vec<String>,
}

fn by_name<S: Serializer>(verdict: &Verdict, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(verdict.name())
}

/// The form for a pipe.
impl fmt::Display for Row {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}: {}: {}", self.file, self.line, self.verdict.name(), self.reason)?;
        self.advice.iter().try_for_each(|advice| write!(out, "; advice: {advice}"))?;
        self.shortfalls.iter().try_for_each(|shortfall| write!(out, "; {shortfall}"))
    }
}

/// `text` without anything that a terminal would obey.
pub fn printable(text: &str) -> String {
    text.replace('\t', " ").replace(char::is_control, "\u{fffd}")
}

fn colour(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Parallel => Style::new().green(),
        Verdict::Checked => Style::new().cyan(),
        Verdict::Dependent => Style::new().red(),
        Verdict::Unsupported => Style::new().yellow(),
    }
}

/// One file's loops under its name, for a terminal of `width` columns.
pub fn of_file(rows: &[Row], width: usize) -> String {
    let Some(first) = rows.first() else { return String::new() };
    let digits = rows.iter().map(|row| row.line.to_string().len()).fold(4, usize::max);
    let longest = rows.iter().map(|row| measure_text_width(&row.function)).fold(0, usize::max);
    let function_width = longest.min(WIDEST_FUNCTION);
    let mut margin = digits + VERDICT_WIDTH + 3 * GAP.len();
    let has_functions = margin + function_width + GAP.len() + ROOM_FOR_REASONS <= width;
    if has_functions {
        margin += function_width + GAP.len();
    }

    let mut table = format!("{}\n", style(printable(&first.file)).bold());
    for (function, loops) in &rows.iter().chunk_by(|row| row.function.as_str()) {
        for (position, Row { line, verdict, reason, advice, shortfalls, .. }) in loops.enumerate() {
            let name = if position == 0 { function } else { "" };
            let ellipsis = Some("…").filter(|_| measure_text_width(name) > function_width);
            let name = pad_str(name, function_width, Alignment::Left, ellipsis);
            let advice = advice.iter().map(|advice| format!("advice: {}", printable(advice)));
            let shortfalls = shortfalls.iter().map(|line| format!("- {}", printable(line)));
            let reason = [printable(reason)].into_iter().chain(advice).chain(shortfalls).join("\n");
            let reason = textwrap::wrap(&reason, width.saturating_sub(margin).max(10));
            let cells = [
                Some(format!("{:>digits$}", style(line).dim())),
                has_functions.then(|| name.into_owned()),
                Some(format!("{:VERDICT_WIDTH$}", colour(*verdict).apply_to(verdict.name()))),
                Some(reason.join(&format!("\n{:margin$}", ""))),
            ];
            table += &format!("{GAP}{}\n", cells.into_iter().flatten().join(GAP));
        }
    }
    table + "\n"
}

pub fn totals(rows: &[Row]) -> String {
    let counts = rows.iter().map(|row| row.verdict).counts().into_iter();
    let counts = counts.sorted_by_key(|(verdict, _)| verdict.name());
    let counts = counts
        .map(|(verdict, count)| format!("{count} {}", colour(verdict).apply_to(verdict.name())))
        .join(", ");
    match rows.len() {
        0 => "no for loops".to_owned(),
        1 => format!("1 loop: {counts}"),
        count => format!("{count} loops: {counts}"),
    }
}
