//! Expressions. Parentheses leave no node, and conversions are C's.

use crate::{AXES, BinaryOp, FloatType, IntType, Stmt, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prefix {
    Negate,
    Not,
    Complement,
    Deref,
    AddressOf,
    SizeOf,
}

/// What each kind of device spells in its own way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intrinsic {
    /// These five take an axis.
    LocalId,
    GroupId,
    GroupSize,
    GroupCount,
    GlobalId,
    Barrier,
    /// Whether the device is a CPU. It is decided before printing.
    OnCpu,
    /// These seven take the address of a 32-bit integer, or in CUDA of a 64-bit one, and an operand.
    AtomicAdd,
    AtomicSub,
    AtomicAnd,
    AtomicOr,
    AtomicXor,
    AtomicMin,
    AtomicMax,
    CompareExchange32,
    CompareExchange64,
    Popcount32,
    Popcount64,
    LeadingZeros32,
    LeadingZeros64,
    Abs32,
    Abs64,
}

impl Intrinsic {
    /// Each with its name in the text form, where an `@` precedes that.
    pub const ALL: [(Intrinsic, &str); 22] = [
        (Intrinsic::LocalId, "local_id"),
        (Intrinsic::GroupId, "group_id"),
        (Intrinsic::GroupSize, "group_size"),
        (Intrinsic::GroupCount, "group_count"),
        (Intrinsic::GlobalId, "global_id"),
        (Intrinsic::Barrier, "barrier"),
        (Intrinsic::OnCpu, "on_cpu"),
        (Intrinsic::AtomicAdd, "atomic_add"),
        (Intrinsic::AtomicSub, "atomic_sub"),
        (Intrinsic::AtomicAnd, "atomic_and"),
        (Intrinsic::AtomicOr, "atomic_or"),
        (Intrinsic::AtomicXor, "atomic_xor"),
        (Intrinsic::AtomicMin, "atomic_min"),
        (Intrinsic::AtomicMax, "atomic_max"),
        (Intrinsic::CompareExchange32, "compare_exchange32"),
        (Intrinsic::CompareExchange64, "compare_exchange64"),
        (Intrinsic::Popcount32, "popcount32"),
        (Intrinsic::Popcount64, "popcount64"),
        (Intrinsic::LeadingZeros32, "leading_zeros32"),
        (Intrinsic::LeadingZeros64, "leading_zeros64"),
        (Intrinsic::Abs32, "abs32"),
        (Intrinsic::Abs64, "abs64"),
    ];

    pub fn name(self) -> &'static str {
        Intrinsic::ALL[self as usize].1
    }

    pub fn takes_axis(self) -> bool {
        self as usize <= Intrinsic::GlobalId as usize
    }

    pub fn is_device_only(self) -> bool {
        !matches!(self, Intrinsic::Abs32 | Intrinsic::Abs64)
    }

    pub fn of(self, arguments: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::Intrinsic(self, arguments.into_iter().collect())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    /// A variable, a constant or a macro.
    Name(String),
    /// In the body of a macro, one of its parameters.
    Parameter(String),
    /// The digits have no sign and no suffix.
    Int {
        digits: String,
        ty: IntType,
    },
    Float {
        digits: String,
        ty: FloatType,
    },
    /// A string literal.
    Text(Vec<u8>),
    Null,
    /// The user's own text.
    Verbatim(String),
    Prefix(Prefix, Box<Expr>),
    /// `++` and `--`: `op` is `Add` or `Subtract`.
    Step {
        op: BinaryOp,
        target: Box<Expr>,
        is_prefix: bool,
    },
    Binary(BinaryOp, Box<Expr>, Box<Expr>),
    Assign(Option<BinaryOp>, Box<Expr>, Box<Expr>),
    Choice(Box<Expr>, Box<Expr>, Box<Expr>),
    Index(Box<Expr>, Box<Expr>),
    /// `p->x` is a member of `*p`.
    Member(Box<Expr>, String),
    Cast(Type, Box<Expr>),
    /// Of a function or a macro.
    Call(String, Vec<Expr>),
    /// A function of the math library, by the name of its double-precision form.
    Math(&'static str, FloatType, Vec<Expr>),
    Intrinsic(Intrinsic, Vec<Expr>),
    /// As the operand of `sizeof`, or as the argument of a macro.
    Type(Type),
    /// An initialiser.
    List(Vec<Expr>),
    /// One whose items get a line each.
    Table(Vec<Expr>),
    /// The initialiser that zeroes a struct or an array.
    Zeros,
    /// A struct, from its initialiser.
    Compound(Type, Box<Expr>),
    /// Parentheses that a macro needs around its argument.
    Grouped(Box<Expr>),
    /// A string literal that tells people of an expression.
    Quoted(Box<Expr>),
    /// Statements, of which the last gives the value.
    Statements(Vec<Stmt>),
}

impl From<String> for Expr {
    fn from(name: String) -> Expr {
        Expr::Name(name)
    }
}

impl From<&String> for Expr {
    fn from(name: &String) -> Expr {
        Expr::Name(name.clone())
    }
}

impl From<&str> for Expr {
    fn from(name: &str) -> Expr {
        Expr::Name(name.to_owned())
    }
}

impl From<Type> for Expr {
    fn from(ty: Type) -> Expr {
        Expr::Type(ty)
    }
}

macro_rules! plain_numbers {
    ($($number:ty)*) => {$(
        impl From<$number> for Expr {
            fn from(value: $number) -> Expr {
                Expr::int(&value.to_string(), IntType::INT)
            }
        }
    )*};
}
plain_numbers!(i32 u32 u64 usize i128);

/// One list of children, for both kinds of reference.
macro_rules! operands {
    ($expr:expr, $borrow:ident, $iter:ident) => {
        match $expr {
            Expr::Name(_)
            | Expr::Parameter(_)
            | Expr::Int { .. }
            | Expr::Float { .. }
            | Expr::Text(_)
            | Expr::Null
            | Expr::Verbatim(_)
            | Expr::Type(_)
            | Expr::Zeros
            | Expr::Quoted(_)
            | Expr::Statements(_) => Vec::new(),
            Expr::Prefix(_, operand)
            | Expr::Step { target: operand, .. }
            | Expr::Member(operand, _)
            | Expr::Cast(_, operand)
            | Expr::Compound(_, operand)
            | Expr::Grouped(operand) => vec![operand.$borrow()],
            Expr::Binary(_, left, right)
            | Expr::Assign(_, left, right)
            | Expr::Index(left, right) => {
                vec![left.$borrow(), right.$borrow()]
            }
            Expr::Choice(test, yes, no) => vec![test.$borrow(), yes.$borrow(), no.$borrow()],
            Expr::Call(_, items)
            | Expr::Math(_, _, items)
            | Expr::Intrinsic(_, items)
            | Expr::List(items)
            | Expr::Table(items) => items.$iter().collect(),
        }
    };
}

impl Expr {
    fn signed(digits: &str, literal: impl Fn(String) -> Expr) -> Expr {
        match digits.strip_prefix('-') {
            Some(magnitude) => literal(magnitude.to_owned()).prefixed(Prefix::Negate),
            None => literal(digits.to_owned()),
        }
    }

    /// The digits may have a minus sign.
    pub fn int(digits: &str, ty: IntType) -> Expr {
        Expr::signed(digits, |digits| Expr::Int { digits, ty })
    }

    pub fn float(digits: &str, ty: FloatType) -> Expr {
        Expr::signed(digits, |digits| Expr::Float { digits, ty })
    }

    pub fn text(text: impl AsRef<[u8]>) -> Expr {
        Expr::Text(text.as_ref().to_owned())
    }

    pub fn call(name: impl Into<String>, arguments: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::Call(name.into(), arguments.into_iter().collect())
    }

    /// `&` and `*` cancel each other.
    pub fn prefixed(self, prefix: Prefix) -> Expr {
        match (prefix, self) {
            (Prefix::AddressOf, Expr::Prefix(Prefix::Deref, operand))
            | (Prefix::Deref, Expr::Prefix(Prefix::AddressOf, operand)) => *operand,
            (_, operand) => Expr::Prefix(prefix, operand.into()),
        }
    }

    pub fn address(self) -> Expr {
        self.prefixed(Prefix::AddressOf)
    }

    pub fn target(self) -> Expr {
        self.prefixed(Prefix::Deref)
    }

    pub fn negation(self) -> Expr {
        self.prefixed(Prefix::Not)
    }

    pub fn size_of(operand: impl Into<Expr>) -> Expr {
        operand.into().prefixed(Prefix::SizeOf)
    }

    pub fn cast(self, ty: Type) -> Expr {
        Expr::Cast(ty, self.into())
    }

    pub fn binary(self, op: BinaryOp, right: impl Into<Expr>) -> Expr {
        Expr::Binary(op, self.into(), Box::new(right.into()))
    }

    pub fn plus(self, right: impl Into<Expr>) -> Expr {
        self.binary(BinaryOp::Add, right)
    }

    pub fn times(self, right: impl Into<Expr>) -> Expr {
        self.binary(BinaryOp::Multiply, right)
    }

    pub fn and(self, right: Expr) -> Expr {
        self.binary(BinaryOp::And, right)
    }

    pub fn or(self, right: Expr) -> Expr {
        self.binary(BinaryOp::Or, right)
    }

    /// This one for its effect, and `value` after it.
    pub fn then(self, value: Expr) -> Expr {
        self.binary(BinaryOp::Comma, value)
    }

    /// `None` if there are no tests.
    pub fn all(tests: impl IntoIterator<Item = Expr>) -> Option<Expr> {
        tests.into_iter().reduce(Expr::and)
    }

    pub fn assign(self, value: impl Into<Expr>) -> Expr {
        Expr::Assign(None, self.into(), Box::new(value.into()))
    }

    pub fn update(self, op: BinaryOp, value: impl Into<Expr>) -> Expr {
        Expr::Assign(Some(op), self.into(), Box::new(value.into()))
    }

    pub fn choice(self, yes: impl Into<Expr>, no: impl Into<Expr>) -> Expr {
        Expr::Choice(self.into(), Box::new(yes.into()), Box::new(no.into()))
    }

    pub fn member(self, name: &str) -> Expr {
        Expr::Member(self.into(), name.to_owned())
    }

    pub fn item(self, index: impl Into<Expr>) -> Expr {
        Expr::Index(self.into(), Box::new(index.into()))
    }

    pub fn name(&self) -> Option<&str> {
        if let Expr::Name(name) = self { Some(name) } else { None }
    }

    /// The place that this very node may change, or lets others change.
    pub fn exposed(&self) -> Option<&Expr> {
        match self {
            Expr::Assign(_, place, _)
            | Expr::Step { target: place, .. }
            | Expr::Prefix(Prefix::AddressOf, place) => Some(place),
            _ => None,
        }
    }

    pub fn operands(&self) -> Vec<&Expr> {
        operands!(self, as_ref, iter)
    }

    pub fn operands_mut(&mut self) -> Vec<&mut Expr> {
        operands!(self, as_mut, iter_mut)
    }

    /// Whether this expression, or one in it, passes the test.
    pub fn any(&self, test: &impl Fn(&Expr) -> bool) -> bool {
        test(self) || self.operands().into_iter().any(|operand| operand.any(test))
    }

    /// Visits all that this expression contains, and then itself.
    pub fn rewrite(&mut self, change: &mut impl FnMut(&mut Expr)) {
        self.operands_mut().into_iter().for_each(|operand| operand.rewrite(change));
        change(self);
    }

    pub fn mentions(&self, variable: &str) -> bool {
        self.any(&|node| node.name() == Some(variable))
    }

    /// Whether its text has this identifier, as a name of any kind.
    pub fn has_word(&self, word: &str) -> bool {
        self.any(&|node| match node {
            Expr::Name(name) | Expr::Member(_, name) | Expr::Call(name, _) => name == word,
            Expr::Cast(ty, _) | Expr::Type(ty) | Expr::Compound(ty, _) => ty.has_word(word),
            Expr::Intrinsic(intrinsic, _) => intrinsic.takes_axis() && AXES.contains(&word),
            _ => false,
        })
    }
}
