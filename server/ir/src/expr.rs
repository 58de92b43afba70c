//! Expressions.

use std::sync::Arc;

use crate::{Builtin, FloatType, FuncId, MathFunction, Span, Type, VarId};

/// Unique among the expressions of one program, so that later stages can attach facts to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ExprId(pub u32);

impl ExprId {
    /// For an expression that [`crate::Program::number`] has yet to see.
    pub const NEW: ExprId = ExprId(u32::MAX);
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub id: ExprId,
    pub kind: ExprKind,
    pub ty: Type,
    pub span: Span,
    /// The names behind this expression, outermost first. They never change its meaning.
    pub origins: Vec<Origin>,
}

/// A name through which the user wrote an expression, kept so that generated code can use it too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// An enumerator, or an object-like macro that expands to exactly this constant expression.
    Constant(Arc<str>),
    /// Exactly the expansion of an invocation of this function-like macro.
    Macro { name: Arc<str>, parameters: Vec<Arc<str>> },
    /// Exactly one use of this argument of the nearest enclosing [`Origin::Macro`].
    Argument(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    Negate,
    Not,
    Complement,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
    BitAnd,
    BitOr,
    BitXor,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    Equal,
    NotEqual,
    And,
    Or,
    Comma,
}

impl BinaryOp {
    pub fn symbol(self) -> &'static str {
        match self {
            BinaryOp::Add => "+",
            BinaryOp::Subtract => "-",
            BinaryOp::Multiply => "*",
            BinaryOp::Divide => "/",
            BinaryOp::Remainder => "%",
            BinaryOp::ShiftLeft => "<<",
            BinaryOp::ShiftRight => ">>",
            BinaryOp::BitAnd => "&",
            BinaryOp::BitOr => "|",
            BinaryOp::BitXor => "^",
            BinaryOp::Less => "<",
            BinaryOp::LessEqual => "<=",
            BinaryOp::Greater => ">",
            BinaryOp::GreaterEqual => ">=",
            BinaryOp::Equal => "==",
            BinaryOp::NotEqual => "!=",
            BinaryOp::And => "&&",
            BinaryOp::Or => "||",
            BinaryOp::Comma => ",",
        }
    }

    pub fn is_comparison(self) -> bool {
        (BinaryOp::Less..=BinaryOp::NotEqual).contains(&self)
    }

    /// The comparison that means the same with its operands exchanged.
    pub fn mirrored(self) -> BinaryOp {
        match self {
            BinaryOp::Less => BinaryOp::Greater,
            BinaryOp::LessEqual => BinaryOp::GreaterEqual,
            BinaryOp::Greater => BinaryOp::Less,
            BinaryOp::GreaterEqual => BinaryOp::LessEqual,
            other => other,
        }
    }
}

/// Code that cannot be analysed or cannot run on a device.
#[derive(Clone, Debug)]
pub struct Unsupported {
    pub code: crate::Code,
    /// A whole clause in the user's names: "table is not declared in any file that was read".
    pub reason: String,
    /// Every variable that it may read or write, or whose address it may take.
    pub mentions: Vec<VarId>,
}

/// `Var`, `Index`, `Deref` and `Member` denote a place, which is read wherever a value is needed.
/// Parentheses leave no node.
#[derive(Clone, Debug)]
pub enum ExprKind {
    /// Also characters, enumerators and `sizeof`. `spelling` is the literal without its suffix
    /// (`0xff`, `'a'`), where that spells this value on every device.
    Int {
        value: i128,
        spelling: Option<String>,
    },
    /// `spelling` is the literal without its suffix. Infinity and NaN have none.
    Float {
        value: f64,
        spelling: Option<String>,
    },
    /// The null pointer of this expression's type.
    Null,
    Var(VarId),
    /// The base is a pointer, never an array, and the index is any integer.
    Index(Box<Expr>, Box<Expr>),
    Deref(Box<Expr>),
    /// By index into the record's fields. `p->x` is a member of `*p`.
    Member(Box<Expr>, usize),
    AddressOf(Box<Expr>),
    /// An array as a pointer to its first item.
    Decay(Box<Expr>),
    /// To this expression's type, which may be void.
    Convert {
        operand: Box<Expr>,
        implicit: bool,
    },
    /// The operand of `Not` is any scalar; the others have this expression's type.
    Unary(UnaryOp, Box<Expr>),
    /// Arithmetic and comparisons have operands of one type, but that a pointer (always on the
    /// left) takes any integer. Shifts promote each side alone. `And` and `Or` take any scalars.
    Binary(BinaryOp, Box<Expr>, Box<Expr>),
    /// The condition is any scalar, and both branches have this expression's type.
    Choice(Box<Expr>, Box<Expr>, Box<Expr>),
    /// The value has the target's type.
    Assign(Box<Expr>, Box<Expr>),
    /// `target op= value`, computed in the type `working` and converted back. The value has been
    /// converted as the right operand of the same `Binary` would be.
    Update {
        op: BinaryOp,
        target: Box<Expr>,
        value: Box<Expr>,
        working: Type,
    },
    /// `++` and `--`: `op` is `Add` or `Subtract`.
    Step {
        op: BinaryOp,
        target: Box<Expr>,
        prefix: bool,
    },
    /// The arguments have the parameters' types.
    Call(FuncId, Vec<Expr>),
    Builtin(Builtin, Vec<Expr>),
    /// A compound literal.
    Literal(Box<Initializer>),
    Unsupported(Box<Unsupported>),
}

#[derive(Clone, Debug)]
pub enum Initializer {
    /// Has the type of what it initialises.
    Value(Expr),
    /// One entry for each field or item, in order and fully braced, with designators resolved.
    /// What is `None`, or lies past the end, is zero.
    List(Vec<Option<Initializer>>),
}

impl Initializer {
    pub fn values(&self) -> Vec<&Expr> {
        match self {
            Initializer::Value(value) => vec![value],
            Initializer::List(items) => items.iter().flatten().flat_map(Self::values).collect(),
        }
    }
}

impl Expr {
    pub fn operands(&self) -> Vec<&Expr> {
        match &self.kind {
            ExprKind::Int { .. }
            | ExprKind::Float { .. }
            | ExprKind::Null
            | ExprKind::Var(_)
            | ExprKind::Unsupported(_) => Vec::new(),
            ExprKind::Deref(operand)
            | ExprKind::Member(operand, _)
            | ExprKind::AddressOf(operand)
            | ExprKind::Decay(operand)
            | ExprKind::Convert { operand, .. }
            | ExprKind::Unary(_, operand)
            | ExprKind::Step { target: operand, .. } => vec![operand],
            ExprKind::Index(left, right)
            | ExprKind::Binary(_, left, right)
            | ExprKind::Assign(left, right)
            | ExprKind::Update { target: left, value: right, .. } => vec![left, right],
            ExprKind::Choice(condition, yes, no) => vec![condition, yes, no],
            ExprKind::Call(_, arguments) | ExprKind::Builtin(_, arguments) => {
                arguments.iter().collect()
            }
            ExprKind::Literal(initializer) => initializer.values(),
        }
    }

    /// Visits this expression, then all that it contains.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Expr)) {
        visit(self);
        for operand in self.operands() {
            operand.walk(visit);
        }
    }

    /// Whether this expression, or one in it, passes the test.
    pub fn any(&self, test: &impl Fn(&Expr) -> bool) -> bool {
        test(self) || self.operands().into_iter().any(|operand| operand.any(test))
    }

    /// The place that this very node stores to.
    pub fn target(&self) -> Option<&Expr> {
        match &self.kind {
            ExprKind::Assign(target, _)
            | ExprKind::Update { target, .. }
            | ExprKind::Step { target, .. } => Some(target),
            _ => None,
        }
    }

    pub fn var(&self) -> Option<VarId> {
        if let ExprKind::Var(var) = self.kind { Some(var) } else { None }
    }

    /// The variable of which this place is a part, where no pointer leads to it.
    pub fn root_variable(&self) -> Option<VarId> {
        match &self.kind {
            ExprKind::Var(var) => Some(*var),
            ExprKind::Member(base, _) => base.root_variable(),
            ExprKind::Index(base, _) | ExprKind::Deref(base) => match &base.kind {
                ExprKind::Decay(array) => array.root_variable(),
                _ => None,
            },
            _ => None,
        }
    }

    /// This expression without the conversions that the language put around it.
    pub fn as_written(&self) -> &Expr {
        match &self.kind {
            ExprKind::Convert { operand, implicit: true } => operand.as_written(),
            _ => self,
        }
    }

    /// The value of `pow` of two literals, if its type holds that exactly. Any host gives it, but a device need not.
    pub fn exact_power(&self) -> Option<f64> {
        let ExprKind::Builtin(Builtin::Math(MathFunction { name: "pow", .. }, float), operands) =
            &self.kind
        else {
            return None;
        };
        let [base, exponent] = [0, 1].map(|at| operands[at].number());
        let exponent = exponent.filter(|count| count.fract() == 0.0 && count.abs() <= 1000.0)?;
        let is_held = |value: f64| match float {
            FloatType::Single => f64::from(value as f32) == value && (value as f32).is_normal(),
            FloatType::Double => (1e-280..1e280).contains(&value.abs()),
        };
        let base = base.filter(|&base| is_held(base))?;
        let times = |power: f64, _| {
            Some(power * base).filter(|&it| is_held(it) && power.mul_add(base, -it) == 0.0)
        };
        let power = (0..exponent.abs() as u32).try_fold(1.0, times)?;
        match exponent < 0.0 {
            true => Some(1.0 / power).filter(|&it| is_held(it) && it.mul_add(power, -1.0) == 0.0),
            false => Some(power),
        }
    }

    /// The value of a literal, perhaps with a sign.
    pub fn number(&self) -> Option<f64> {
        match &self.as_written().kind {
            ExprKind::Float { value, .. } => Some(*value),
            ExprKind::Unary(UnaryOp::Negate, operand) if operand.ty.float().is_some() => {
                operand.number().map(|value| -value)
            }
            _ => i16::try_from(self.as_written().constant()?).ok().map(f64::from),
        }
    }

    /// The value of an integer constant expression.
    pub fn constant(&self) -> Option<i128> {
        let value = match &self.kind {
            ExprKind::Int { value, .. } => *value,
            ExprKind::Convert { operand, .. } => match operand.kind {
                ExprKind::Float { value, .. } if self.ty.int()?.highest() == 1 => {
                    i128::from(value != 0.0)
                }
                ExprKind::Float { value, .. } => value as i128,
                _ => operand.constant()?,
            },
            ExprKind::Unary(UnaryOp::Negate, operand) => -operand.constant()?,
            ExprKind::Unary(UnaryOp::Not, operand) => i128::from(operand.constant()? == 0),
            ExprKind::Unary(UnaryOp::Complement, operand) => !operand.constant()?,
            ExprKind::Binary(op, left, right) => op.apply(left.constant()?, right.constant()?)?,
            ExprKind::Choice(condition, yes, no) => {
                if condition.constant()? != 0 { yes } else { no }.constant()?
            }
            _ => return None,
        };
        Some(self.ty.int()?.wrap(value))
    }
}

impl BinaryOp {
    /// The result on integers, before it is wrapped to a type. `None` where it is undefined.
    pub fn apply(self, left: i128, right: i128) -> Option<i128> {
        let shift = || u32::try_from(right).ok().filter(|&bits| bits < 64);
        Some(match self {
            BinaryOp::Add => left + right,
            BinaryOp::Subtract => left - right,
            BinaryOp::Multiply => left.wrapping_mul(right),
            BinaryOp::Divide => left.checked_div(right)?,
            BinaryOp::Remainder => left.checked_rem(right)?,
            BinaryOp::ShiftLeft => left << shift()?,
            BinaryOp::ShiftRight => left >> shift()?,
            BinaryOp::BitAnd => left & right,
            BinaryOp::BitOr => left | right,
            BinaryOp::BitXor => left ^ right,
            BinaryOp::Less => i128::from(left < right),
            BinaryOp::LessEqual => i128::from(left <= right),
            BinaryOp::Greater => i128::from(left > right),
            BinaryOp::GreaterEqual => i128::from(left >= right),
            BinaryOp::Equal => i128::from(left == right),
            BinaryOp::NotEqual => i128::from(left != right),
            BinaryOp::And => i128::from(left != 0 && right != 0),
            BinaryOp::Or => i128::from(left != 0 || right != 0),
            BinaryOp::Comma => right,
        })
    }
}
