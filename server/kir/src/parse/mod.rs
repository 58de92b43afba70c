//! Builds trees from the text form, in which `$name` stands for a tree that is given beside it.
//!
//! The text is C, with `@global`, `@local` and `@shared` for memories, `@local_id(0)` and so on for
//! intrinsics, `@each (int i < n, 0)` for a parallel loop, and `@kernel`, `@device` or `@portable` for a
//! function's role. It is always a literal of kernlift's own, so a mistake in it is a panic.

mod declarations;
mod expressions;
mod statements;
mod tokens;

use self::tokens::{Token, tokenize};
use crate::{BinaryOp, Expr, Item, Stmt, Type, Variable};

/// What a `$name` stands for.
#[derive(Clone, Debug, PartialEq)]
pub enum Fragment {
    Name(String),
    Operator(BinaryOp),
    Expr(Expr),
    /// Arguments, or the items of a list.
    Exprs(Vec<Expr>),
    Type(Type),
    Stmts(Vec<Stmt>),
    Parameters(Vec<Variable>),
}

pub trait ToFragment {
    fn to_fragment(&self) -> Fragment;
}

impl<T: ToFragment + ?Sized> ToFragment for &T {
    fn to_fragment(&self) -> Fragment {
        (**self).to_fragment()
    }
}

macro_rules! fragments {
    ($($variant:ident: $($source:ty),+;)*) => {$($(
        impl ToFragment for $source {
            fn to_fragment(&self) -> Fragment {
                Fragment::$variant(self.to_owned().into())
            }
        }
    )+)*};
}
fragments! {
    Name: str, String;
    Operator: BinaryOp;
    Expr: Expr, i32, u32, u64, usize, i128;
    Exprs: Vec<Expr>;
    Type: Type;
    Stmts: Vec<Stmt>;
    Parameters: Vec<Variable>;
}

pub struct Template {
    text: &'static str,
    tokens: Vec<Token>,
    at: usize,
}

impl Template {
    pub fn new(text: &'static str, fragments: &[(&str, Fragment)]) -> Template {
        let tokens = tokenize(text, |name| {
            let given = fragments.iter().find(|(key, _)| *key == name);
            given.unwrap_or_else(|| panic!("nothing is given for ${name} in `{text}`")).1.clone()
        });
        Template { text, tokens, at: 0 }
    }

    fn whole<T>(mut self, parse: fn(&mut Template) -> T) -> T {
        let tree = parse(&mut self);
        if *self.peek(0) != Token::End {
            self.fail("the end");
        }
        tree
    }

    pub fn into_expr(self) -> Expr {
        self.whole(Template::expr)
    }

    pub fn into_type(self) -> Type {
        self.whole(Template::type_name)
    }

    pub fn into_stmts(self) -> Vec<Stmt> {
        self.whole(Template::statements)
    }

    pub fn into_items(self) -> Vec<Item> {
        self.whole(Template::items)
    }

    fn fail(&self, wanted: &str) -> ! {
        panic!("expected {wanted} in place of {:?} in `{}`", self.peek(0), self.text)
    }

    fn peek(&self, ahead: usize) -> &Token {
        self.tokens.get(self.at + ahead).unwrap_or(&Token::End)
    }

    fn advance(&mut self) -> Token {
        self.at += 1;
        let taken = self.tokens.get_mut(self.at - 1);
        taken.map_or(Token::End, |token| std::mem::replace(token, Token::End))
    }

    /// The word or the sign that comes so far ahead.
    fn spelling(&self, ahead: usize) -> &str {
        match self.peek(ahead) {
            Token::Word(word) => word,
            Token::Sign(sign) => sign,
            _ => "",
        }
    }

    fn accept(&mut self, spelling: &str) -> bool {
        let is_next = self.spelling(0) == spelling;
        self.at += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, spelling: &str) {
        if !self.accept(spelling) {
            self.fail(spelling);
        }
    }

    fn word(&mut self) -> String {
        match self.advance() {
            Token::Word(word) | Token::Fragment(Fragment::Expr(Expr::Name(word))) => word,
            _ => self.fail("a name before that"),
        }
    }
}

#[doc(hidden)]
#[macro_export]
macro_rules! template {
    (@value $name:ident) => { $name };
    (@value $name:ident $value:expr) => { $value };
    ($text:expr $(, $name:ident $(= $value:expr)?)* $(,)?) => {{
        let fragments = [$((
            stringify!($name),
            $crate::ToFragment::to_fragment(&$crate::template!(@value $name $($value)?)),
        )),*];
        $crate::Template::new($text, &fragments)
    }};
}

/// `expr!("$array[$index + 1]", array, index = last)`.
#[macro_export]
macro_rules! expr {
    ($($template:tt)*) => { $crate::template!($($template)*).into_expr() };
}

/// `ty!("@global const $item *", item)`.
#[macro_export]
macro_rules! ty {
    ($($template:tt)*) => { $crate::template!($($template)*).into_type() };
}

/// `stmts!("if (!$test) return 0;", test)`.
#[macro_export]
macro_rules! stmts {
    ($($template:tt)*) => { $crate::template!($($template)*).into_stmts() };
}

/// `items!("@device int $name(void) { return 1; }", name)`.
#[macro_export]
macro_rules! items {
    ($($template:tt)*) => { $crate::template!($($template)*).into_items() };
}
