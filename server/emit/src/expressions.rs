//! Expressions, with the parentheses that C needs and those that compilers ask for.

use kernlift_kir::{AXES, BinaryOp, Expr, FloatType, Intrinsic, Prefix, TypeKind};
use pretty::DocAllocator;

use crate::{Doc, INDENT, Printer};

/// How tightly an expression binds, loosest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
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

fn of_operator(op: BinaryOp) -> Precedence {
    match op {
        BinaryOp::Add | BinaryOp::Subtract => Precedence::Sum,
        BinaryOp::Multiply | BinaryOp::Divide | BinaryOp::Remainder => Precedence::Product,
        BinaryOp::ShiftLeft | BinaryOp::ShiftRight => Precedence::Shift,
        BinaryOp::BitAnd => Precedence::BitAnd,
        BinaryOp::BitOr => Precedence::BitOr,
        BinaryOp::BitXor => Precedence::BitXor,
        BinaryOp::Equal | BinaryOp::NotEqual => Precedence::Equality,
        BinaryOp::Less | BinaryOp::LessEqual | BinaryOp::Greater | BinaryOp::GreaterEqual => {
            Precedence::Order
        }
        BinaryOp::And => Precedence::And,
        BinaryOp::Or => Precedence::Or,
        BinaryOp::Comma => Precedence::Comma,
    }
}

fn precedence(expr: &Expr) -> Precedence {
    match expr {
        Expr::Binary(op, ..) => of_operator(*op),
        Expr::Assign(..) => Precedence::Assign,
        Expr::Choice(..) | Expr::Verbatim(_) => Precedence::Choice,
        Expr::Prefix(..) | Expr::Cast(..) | Expr::Step { is_prefix: true, .. } => {
            Precedence::Prefix
        }
        _ => Precedence::Postfix,
    }
}

fn begins_with_not(expr: &Expr) -> bool {
    match expr {
        Expr::Binary(op, left, _) => precedence(left) >= of_operator(*op) && begins_with_not(left),
        _ => matches!(expr, Expr::Prefix(Prefix::Not, _)),
    }
}

/// Whether compilers warn of this operand without parentheses.
fn is_confusing(operand: &Expr, within: Precedence) -> bool {
    let inner = precedence(operand);
    match within {
        Precedence::Or => inner == Precedence::And,
        Precedence::BitOr | Precedence::BitXor | Precedence::BitAnd | Precedence::Shift => {
            inner != within && inner < Precedence::Product
        }
        Precedence::Equality | Precedence::Order => {
            inner <= Precedence::Order || begins_with_not(operand)
        }
        _ => false,
    }
}

impl<'a> Printer<'a> {
    /// `doc` after a space, or on a new line if it does not fit this one.
    pub(crate) fn after_space(self, doc: Doc<'a>) -> Doc<'a> {
        self.arena.line().append(doc).group()
    }

    pub(crate) fn separated(
        self,
        docs: impl IntoIterator<Item = Doc<'a>>,
        sign: &'static str,
    ) -> Doc<'a> {
        let docs = docs.into_iter().enumerate();
        self.arena.concat(docs.map(|(at, doc)| match at {
            0 => doc,
            _ => self.text(sign).append(self.after_space(doc)),
        }))
    }

    /// `(a, b)`.
    pub(crate) fn parenthesised(self, docs: impl IntoIterator<Item = Doc<'a>>) -> Doc<'a> {
        self.arena.softline_().append(self.separated(docs, ",")).parens()
    }

    pub(crate) fn call(self, name: impl Into<String>, arguments: &[Expr]) -> Doc<'a> {
        self.text(name).append(self.parenthesised(arguments.iter().map(|item| self.argument(item))))
    }

    fn at(self, expr: &Expr, least: Precedence) -> Doc<'a> {
        if precedence(expr) < least { self.expr(expr).parens() } else { self.expr(expr) }
    }

    pub(crate) fn argument(self, expr: &Expr) -> Doc<'a> {
        self.at(expr, Precedence::Assign)
    }

    /// An expression in the place of a test, where an assignment gets parentheses.
    pub(crate) fn test(self, expr: &Expr) -> Doc<'a> {
        if matches!(expr, Expr::Assign(..)) { self.expr(expr).parens() } else { self.expr(expr) }
    }

    /// The body of a macro, which has to be one operand wherever it is used.
    pub(crate) fn operand(self, expr: &Expr) -> Doc<'a> {
        self.at(expr, Precedence::Postfix)
    }

    pub(crate) fn assignment(self, target: Doc<'a>, sign: &str, value: &Expr) -> Doc<'a> {
        target.append(format!(" {sign}")).append(self.arena.softline()).append(self.argument(value))
    }

    /// A chain of operators of one precedence.
    fn chain(self, whole: &Expr) -> Doc<'a> {
        let (level, mut first, mut rest) = (precedence(whole), whole, Vec::new());
        let side =
            |operand: &Expr| match precedence(operand) <= level || is_confusing(operand, level) {
                true => self.expr(operand).parens(),
                false => self.expr(operand),
            };
        while let Expr::Binary(op, left, right) = first
            && (rest.is_empty() || (of_operator(*op) == level && !is_confusing(first, level)))
        {
            let gap = if level == Precedence::Comma { "" } else { " " };
            rest.push(
                self.text(format!("{gap}{}", op.symbol())).append(self.after_space(side(right))),
            );
            first = left;
        }
        side(first).append(self.arena.concat(rest.into_iter().rev()))
    }

    fn prefixed(self, prefix: Prefix, operand: &Expr) -> Doc<'a> {
        let sign = match prefix {
            Prefix::Negate => "-",
            Prefix::Not => "!",
            Prefix::Complement => "~",
            Prefix::Deref => "*",
            Prefix::AddressOf => "&",
            Prefix::SizeOf
                if matches!(operand, Expr::Type(_) | Expr::Cast(..) | Expr::Grouped(_)) =>
            {
                let inner = if let Expr::Grouped(inner) = operand { inner } else { operand };
                return self.text("sizeof").append(self.expr(inner).parens());
            }
            Prefix::SizeOf => "sizeof ",
        };
        let begins_with_minus = matches!(
            operand,
            Expr::Prefix(Prefix::Negate, _)
                | Expr::Step { op: BinaryOp::Subtract, is_prefix: true, .. }
        );
        let least = match prefix == Prefix::Negate && begins_with_minus {
            true => Precedence::Postfix,
            false => Precedence::Prefix,
        };
        self.text(sign).append(self.at(operand, least))
    }

    fn intrinsic(self, intrinsic: Intrinsic, arguments: &[Expr]) -> Doc<'a> {
        let name = self.dialect.intrinsic(intrinsic);
        match arguments {
            [Expr::Int { digits, .. }]
                if intrinsic.takes_axis() && self.dialect.has_axis_members =>
            {
                self.text(format!("{name}.{}", AXES[digits.parse::<usize>().unwrap_or_default()]))
            }
            _ if intrinsic == Intrinsic::Barrier => {
                self.text(format!("{name}({})", self.dialect.barrier_argument))
            }
            _ => self.call(name, arguments),
        }
    }

    /// Braces around lines. The closing one stands `outdent` columns left of a line that continues.
    fn block_of(self, lines: impl IntoIterator<Item = Doc<'a>>, outdent: usize) -> Doc<'a> {
        let start = |text: String| self.arena.hardline().append(text).nest(-(outdent as isize));
        let lines = lines.into_iter().map(|line| start(" ".repeat(INDENT)).append(line));
        self.text("{").append(self.arena.concat(lines)).append(start("}".to_owned()))
    }

    pub(crate) fn expr(self, expr: &Expr) -> Doc<'a> {
        match expr {
            Expr::Name(text) => self.text(text),
            Expr::Verbatim(text) => self.verbatim(text),
            Expr::Parameter(name) => self.text(name).parens(),
            Expr::Int { digits, ty } => self.text(format!("{digits}{}", self.dialect.suffix(*ty))),
            Expr::Float { digits, ty: FloatType::Single } => self.text(format!("{digits}f")),
            Expr::Float { digits, .. } => self.text(digits),
            Expr::Text(bytes) => self.string(bytes),
            Expr::Quoted(inner) => self.string(crate::for_people(inner).as_bytes()),
            Expr::Null => self.text(self.dialect.null),
            Expr::Zeros => self.text(self.dialect.zeros),
            Expr::Prefix(prefix, operand) => self.prefixed(*prefix, operand),
            Expr::Step { op, target, is_prefix: true } => {
                self.text(op.symbol().repeat(2)).append(self.at(target, Precedence::Prefix))
            }
            Expr::Step { op, target, .. } => self.operand(target).append(op.symbol().repeat(2)),
            Expr::Binary(..) => self.chain(expr),
            Expr::Assign(op, target, value) => {
                let sign = format!("{}=", op.map_or("", BinaryOp::symbol));
                self.assignment(self.at(target, Precedence::Prefix), &sign, value)
            }
            Expr::Choice(test, yes, no) => (self.at(test, Precedence::Or))
                .append(" ?")
                .append(self.after_space(self.at(yes, Precedence::Or)))
                .append(" :")
                .append(self.after_space(self.at(no, Precedence::Choice))),
            Expr::Index(array, index) => {
                self.operand(array).append(self.argument(index).brackets())
            }
            Expr::Member(whole, name) => match &**whole {
                Expr::Prefix(Prefix::Deref, pointer) => {
                    self.operand(pointer).append(format!("->{name}"))
                }
                _ => self.operand(whole).append(format!(".{name}")),
            },
            Expr::Cast(ty, operand) => {
                self.declaration(ty, "").parens().append(self.at(operand, Precedence::Prefix))
            }
            Expr::Call(name, arguments) => self.call(name, arguments),
            Expr::Math(name, FloatType::Single, arguments) => {
                self.call(format!("{name}{}", self.dialect.float_suffix), arguments)
            }
            Expr::Math(name, _, arguments) => self.call(*name, arguments),
            Expr::Intrinsic(intrinsic, arguments) => self.intrinsic(*intrinsic, arguments),
            Expr::Type(ty) => self.declaration(ty, ""),
            Expr::List(items) => {
                self.separated(items.iter().map(|item| self.argument(item)), ",").braces()
            }
            Expr::Table(rows) => {
                self.block_of(rows.iter().map(|row| self.argument(row).append(",")), 2 * INDENT)
            }
            Expr::Compound(ty, values) => match (&ty.kind, self.dialect.has_constructors) {
                (TypeKind::Struct(name) | TypeKind::Named(name), true) => self.text(name),
                _ => self.declaration(ty, "").parens(),
            }
            .append(self.expr(values)),
            Expr::Grouped(inner) => self.expr(inner).parens(),
            Expr::Statements(body) => {
                let lines = self
                    .narrower(2 * INDENT)
                    .statements(body)
                    .into_iter()
                    .map(|line| self.text(line));
                self.text("__extension__").append(self.block_of(lines, 0).parens())
            }
        }
    }

    /// Code that is given as text. It may be broken at its spaces, but for those in a literal.
    pub(crate) fn verbatim(self, text: &str) -> Doc<'a> {
        let (mut pieces, mut quote, mut is_escaped) = (vec![String::new()], None, false);
        for letter in text.chars() {
            let last = pieces.last_mut().expect("there is a piece");
            match (quote, letter) {
                (None, ' ') if last.ends_with([',', ';', '=', '&', '|', '+', '>', '{', '}']) => {
                    pieces.push(String::new())
                }
                _ => last.push(letter),
            }
            quote = match quote {
                None => Some(letter).filter(|letter| matches!(letter, '"' | '\'')),
                Some(open) => quote.filter(|_| letter != open || is_escaped),
            };
            is_escaped = letter == '\\' && !is_escaped;
        }
        let pieces = pieces.into_iter().map(|piece| match piece.split_once('(') {
            Some((head, rest)) if !head.contains(['"', '\'']) => {
                self.text(format!("{head}(")).append(self.arena.softline_()).append(rest.to_owned())
            }
            _ => self.text(piece),
        });
        self.separated(pieces, "")
    }
}
