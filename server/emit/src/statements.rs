//! Statements, and the braces around their bodies.

use kernlift_kir::{Case, Comment, Expr, For, Mapping, Parallel, Stmt, Storage, Variable};
use pretty::DocAllocator;

use crate::comments::comment;
use crate::{Doc, INDENT, Lines, Printer, indented};

fn is_simple(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Expr(_) | Stmt::Launch { .. }) || stmt.is_jump()
}

fn is_one_line(body: &[Stmt]) -> bool {
    matches!(body, [only] | [Stmt::Beside(_), only] if is_simple(only))
}

/// A variable that can share its declaration with others of its type.
fn bare_variable(stmt: &Stmt) -> Option<&Variable> {
    match stmt {
        Stmt::Declare(variable @ Variable { value: None, storage: Storage::Automatic, .. }) => {
            Some(variable)
        }
        _ => None,
    }
}

/// The runtime's macro for a parallel loop.
fn parallel_head(Parallel { index, count, mapping, .. }: &Parallel) -> Expr {
    let (ty, index, count) = (index.ty.clone().into(), Expr::from(&index.name), count.clone());
    match mapping.clone() {
        Mapping::Axis(axis) => Expr::call("KERNLIFT_EACH", [ty, index, count, axis.into()]),
        Mapping::Lanes(lane) => Expr::call("KERNLIFT_EACH_LANE", [ty, index, lane.into()]),
        Mapping::Rows { axis, size } => {
            Expr::call("KERNLIFT_EACH_ROWS", [size.into(), ty, index, count, axis.into()])
        }
        Mapping::Vectors { width, is_rest, rows } => {
            let part = if is_rest { "REST" } else { "VECTOR" };
            let name = format!("KERNLIFT_EACH_{part}{}", rows.as_ref().map_or("", |_| "_OF_ROWS"));
            let rows = rows.into_iter().flat_map(|(row, rows)| [row.into(), rows]);
            Expr::call(name, [width.into()].into_iter().chain(rows).chain([ty, index, count]))
        }
        Mapping::Strided { shape, rows: None } => {
            Expr::call("KERNLIFT_SHARE", [shape.constant(), ty, index, count])
        }
        Mapping::Strided { shape, rows: Some((row, rows)) } => Expr::call(
            "KERNLIFT_SHARE_ROWS",
            [shape.constant(), row.into(), rows, ty, index, count],
        ),
    }
}

impl<'a> Printer<'a> {
    pub(crate) fn statements(self, body: &[Stmt]) -> Lines {
        let (mut lines, mut beside) = (Vec::new(), None);
        let runs = body.chunk_by(|first, second| {
            bare_variable(first).zip(bare_variable(second)).is_some_and(|(a, b)| a.ty == b.ty)
        });
        for run in runs {
            let mut printed = match run {
                [Stmt::Beside(text)] => {
                    beside = Some(comment(&Comment::User(text.clone()), self.width));
                    continue;
                }
                [only] => self.statement(only),
                _ => {
                    let variables = Vec::from_iter(run.iter().filter_map(bare_variable));
                    self.lines(self.variables(&variables).append(";"))
                }
            };
            match (beside.take().unwrap_or_default(), printed.first_mut()) {
                (remark, Some(first))
                    if remark.len() == 1 && first.len() + 1 + remark[0].len() <= self.width =>
                {
                    *first = format!("{first} {}", remark[0])
                }
                (remark, _) => lines.extend(remark),
            }
            lines.extend(printed);
        }
        lines.extend(beside.into_iter().flatten());
        lines
    }

    fn inner(self, body: &[Stmt]) -> Lines {
        indented(self.narrower(INDENT).statements(body))
    }

    /// `head {`, the body, and the closing brace.
    pub(crate) fn braced(self, head: Doc<'a>, body: &[Stmt]) -> Lines {
        [self.lines(head.append(" {")), self.inner(body), vec!["}".to_owned()]].concat()
    }

    fn loop_body(self, head: Doc<'a>, body: &[Stmt]) -> Lines {
        let head_lines = self.lines(head.clone());
        match head_lines.len() == 1
            && (is_one_line(body) || matches!(body, [only] if only.is_loop()))
        {
            true => [head_lines, self.inner(body)].concat(),
            false => self.braced(head, body),
        }
    }

    fn keyword(self, word: &str, test: &Expr) -> Doc<'a> {
        self.text(format!("{word} ")).append(self.test(test).parens())
    }

    /// An `if` with its `else if` and `else`. Either all have braces, or none.
    fn branches(self, mut stmt: &Stmt) -> Lines {
        let mut arms = Vec::new();
        while let Stmt::If { test, yes, no } = stmt {
            arms.push((self.keyword(if arms.is_empty() { "if" } else { "else if" }, test), yes));
            match &no[..] {
                [next @ Stmt::If { .. }] => stmt = next,
                rest => {
                    arms.extend((!rest.is_empty()).then(|| (self.text("else"), no)));
                    break;
                }
            }
        }
        let are_bare = arms.iter().all(|(_, body)| is_one_line(body));
        let mut lines = Vec::new();
        for (head, body) in arms {
            if are_bare {
                lines.extend([self.lines(head), self.inner(body)].concat());
            } else {
                let closing = lines.pop().map_or("", |_| "} ");
                lines.extend(self.braced(self.text(closing).append(head), body));
            }
        }
        lines
    }

    fn for_head(self, For { start, test, step, .. }: &For) -> Doc<'a> {
        let variables = start.iter().filter_map(|stmt| match stmt {
            Stmt::Declare(variable) => Some(variable),
            _ => None,
        });
        let start = match Vec::from_iter(variables) {
            variables if !variables.is_empty() => self.variables(&variables),
            _ => {
                let exprs = start.iter().flat_map(|stmt| stmt.children().0);
                self.separated(exprs.map(|expr| self.expr(expr)), ",")
            }
        };
        let parts =
            [test.as_ref().map(|test| self.test(test)), step.as_ref().map(|step| self.expr(step))];
        let parts =
            parts.map(|part| self.text(";").append(part.map(|part| self.after_space(part))));
        self.text("for ").append(start.append(self.arena.concat(parts)).parens())
    }

    fn case(self, Case { labels, body }: &Case) -> Lines {
        let labels = labels.iter().flat_map(|label| match label {
            Some(value) => self.lines(self.text("case ").append(self.argument(value)).append(":")),
            None => vec!["default:".to_owned()],
        });
        labels.chain(self.inner(body)).collect()
    }

    fn statement(self, stmt: &Stmt) -> Lines {
        let simple = match stmt {
            Stmt::Expr(expr) => self.expr(expr),
            Stmt::Declare(variable) => self.variable(variable),
            Stmt::Break => self.text("break"),
            Stmt::Continue => self.text("continue"),
            Stmt::Return(None) => self.text("return"),
            Stmt::Return(Some(value)) => self.text("return ").append(self.expr(value)),
            Stmt::Goto(label) => self.text(format!("goto {label}")),
            Stmt::Label(label) => self.text(format!("{label}:")),
            Stmt::Launch { kernel, configuration, arguments } => {
                let configuration =
                    configuration.iter().map(|part| self.on_one_line(self.argument(part)));
                self.call(
                    format!("{kernel}<<<{}>>>", Vec::from_iter(configuration).join(", ")),
                    arguments,
                )
            }
            Stmt::Block(body) => {
                return [vec!["{".to_owned()], self.inner(body), vec!["}".to_owned()]].concat();
            }
            Stmt::If { .. } => return self.branches(stmt),
            Stmt::For(code) => return self.loop_body(self.for_head(code), &code.body),
            Stmt::While(test, body) => return self.loop_body(self.keyword("while", test), body),
            Stmt::Governed(head, body) => return self.loop_body(self.expr(head), body),
            Stmt::Unrolled(rounds, body) => {
                let hint = rounds.map_or("KERNLIFT_UNROLL".into(), |rounds| {
                    Expr::call("KERNLIFT_UNROLL_BY", [rounds.into()])
                });
                return [self.lines(self.expr(&hint)), self.statements(body)].concat();
            }
            Stmt::Parallel(code) => {
                return self.loop_body(self.expr(&parallel_head(code)), &code.body);
            }
            Stmt::DoWhile(body, test) => {
                let end = self.lines(self.keyword("} while", test).append(";"));
                return [vec!["do {".to_owned()], self.inner(body), end].concat();
            }
            Stmt::Switch(selector, cases) => {
                let head = self.lines(self.keyword("switch", selector).append(" {"));
                let cases = cases.iter().flat_map(|case| self.case(case));
                return head.into_iter().chain(cases).chain(["}".to_owned()]).collect();
            }
            Stmt::Comment(text) => return comment(text, self.width),
            Stmt::Beside(text) => return comment(&Comment::User(text.clone()), self.width),
            Stmt::Blank => return vec![String::new()],
        };
        self.lines(simple.append(";"))
    }
}
