//! Java classes.

use kernlift_kir::java::{Class, Member};

use crate::comments::{block, starred};
use crate::{Dialect, INDENT, Lines, Printer, indented, joined, print};

impl Printer<'_> {
    fn javadoc(self, about: &[String]) -> Lines {
        if about.is_empty() { Vec::new() } else { block("/**", &starred(about), self.width) }
    }

    /// A line of code with its own indentation.
    fn java_line(self, line: &str) -> Lines {
        let (margin, code) = line.split_at(line.len() - line.trim_start().len());
        let lines = self.narrower(margin.len()).lines(self.verbatim(code));
        lines.into_iter().map(|line| format!("{margin}{line}")).collect()
    }

    fn member(self, Member { about, head, body }: &Member) -> Lines {
        let Some(body) = body else {
            return [self.javadoc(about), self.java_line(&format!("{head};"))].concat();
        };
        let body = body.iter().flat_map(|line| self.narrower(INDENT).java_line(line));
        let head = self.java_line(&format!("{head} {{"));
        [self.javadoc(about), head, indented(body.collect()), vec!["}".to_owned()]].concat()
    }
}

/// The file of a class.
pub fn class(Class { package, about, name, members }: &Class) -> String {
    print(&Dialect::C, |printer| {
        let mut lines = Vec::from_iter(package.iter().map(|name| format!("package {name};\n")));
        lines.extend(printer.javadoc(about));
        lines.push(format!("final class {name} {{"));
        let runs = members.chunk_by(|first, second| first.body.is_none() && second.body.is_none());
        let inner = printer.narrower(INDENT);
        let runs =
            runs.map(|run| Vec::from_iter(run.iter().flat_map(|member| inner.member(member))));
        lines.extend(indented(Vec::from_iter(runs).join(&String::new())));
        lines.push("}".to_owned());
        joined(lines)
    })
}
