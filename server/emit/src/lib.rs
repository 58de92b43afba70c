//! Prints the kernel IR. It decides nothing but the layout, and a [`Dialect`] is a table.

mod comments;
mod dialect;
mod expressions;
mod items;
mod java;
mod literals;
mod statements;
mod types;

use kernlift_kir::{Expr, Function, Item, Type};
use pretty::{Arena, DocAllocator, DocBuilder};

pub use dialect::Dialect;
pub use java::class;
pub use literals::literal;

/// No line is longer, unless one of its words is.
pub const WIDTH: usize = 100;
const INDENT: usize = 4;

type Doc<'a> = DocBuilder<'a, Arena<'a>>;
type Lines = Vec<String>;

#[derive(Clone, Copy)]
struct Printer<'a> {
    arena: &'a Arena<'a>,
    dialect: &'a Dialect,
    /// The columns that are left for a line, within its indentation.
    width: usize,
}

impl<'a> Printer<'a> {
    fn text(self, text: impl Into<String>) -> Doc<'a> {
        self.arena.text(text.into())
    }

    /// The lines of one statement or head. Those that continue it are indented twice.
    fn lines(self, doc: Doc<'a>) -> Lines {
        let doc = doc.nest(2 * INDENT as isize);
        let laid_out = |width| -> Lines {
            doc.pretty(width).to_string().lines().map(|line| line.trim_end().to_owned()).collect()
        };
        // The quote that ends a cut literal is not counted in advance.
        Some(laid_out(self.width))
            .filter(|lines| lines.iter().all(|line| line.len() <= self.width))
            .unwrap_or_else(|| laid_out(self.width.saturating_sub(1)))
    }

    fn narrower(self, columns: usize) -> Printer<'a> {
        Printer { width: self.width.saturating_sub(columns), ..self }
    }

    fn on_one_line(self, doc: Doc<'a>) -> String {
        doc.pretty(usize::MAX / 2).to_string()
    }
}

fn indented(lines: Lines) -> Lines {
    let indent = |line: String| if line.is_empty() { line } else { " ".repeat(INDENT) + &line };
    lines.into_iter().map(indent).collect()
}

fn joined(lines: Lines) -> String {
    lines.into_iter().map(|line| line + "\n").collect()
}

fn print<T>(dialect: &Dialect, work: impl FnOnce(Printer) -> T) -> T {
    let arena = Arena::new();
    work(Printer { arena: &arena, dialect, width: WIDTH })
}

/// A file, with `\n` line ends. In [`Dialect::KIR`], this is the IR's dump.
pub fn file(items: &[Item], dialect: &Dialect) -> String {
    print(dialect, |printer| joined(printer.items(items)))
}

/// An expression, on one line.
pub fn expr(expr: &Expr, dialect: &Dialect) -> String {
    print(dialect, |printer| printer.on_one_line(printer.argument(expr)))
}

/// An expression as a message or a hover shows it, without its widening casts.
pub fn for_people(expr: &Expr) -> String {
    let mut plain = expr.clone();
    plain.rewrite(&mut |node| {
        if let Expr::Cast(ty, operand) = node
            && *ty == Type::wide()
        {
            *node = (**operand).clone();
        }
    });
    self::expr(&plain, &Dialect::C)
}

/// The head of a function, on one line.
pub fn head(function: &Function, dialect: &Dialect) -> String {
    print(dialect, |printer| printer.on_one_line(printer.head(function).1))
}
