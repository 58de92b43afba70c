//! Constant expressions, which javac works out itself: section 15.29 of the language's specification.

use std::cmp::Ordering;

use kernlift_ir::ExprKind;
use kernlift_ir::limits::NESTING;

use super::{Compiler, offset};
use crate::bytecode::{Instruction, opcode};
use crate::literal;
use crate::lower::fields::Meaning;
use crate::syntax::Syntax;
use crate::types::{Primitive, Ty};

#[derive(Clone, Copy)]
pub(super) enum Constant {
    Integer(Primitive, i64),
    Real(Primitive, f64),
}

use Constant::{Integer, Real};

impl Constant {
    pub fn int(value: i64) -> Constant {
        Integer(Primitive::Int, value)
    }

    pub fn truth(holds: bool) -> Constant {
        Integer(Primitive::Boolean, holds.into())
    }

    pub fn ty(self) -> Primitive {
        let (Integer(ty, _) | Real(ty, _)) = self;
        ty
    }

    pub fn integer(self) -> Option<i64> {
        if let Integer(_, value) = self { Some(value) } else { None }
    }

    pub fn cast(self, to: Primitive) -> Constant {
        match (self, to) {
            (Integer(_, value), Primitive::Float) => Real(to, (value as f32).into()),
            (Integer(_, value), Primitive::Double) => Real(to, value as f64),
            (Integer(_, value), _) => {
                Integer(to, to.ir().int().map_or(value, |int| int.wrap(value.into()) as i64))
            }
            (Real(_, value), Primitive::Float) => Real(to, (value as f32).into()),
            (Real(_, value), Primitive::Double) => Real(to, value),
            (Real(_, value), Primitive::Long) => Integer(to, value as i64),
            (Real(_, value), _) => Constant::int((value as i32).into()).cast(to),
        }
    }

    pub fn instruction(self) -> Instruction {
        let bits = match self {
            Integer(_, value) => value as u64,
            Real(Primitive::Float, value) if value.is_nan() => 0x7fc0_0000,
            Real(Primitive::Float, value) => (value as f32).to_bits().into(),
            Real(_, value) if value.is_nan() => 0x7ff8 << 48,
            Real(_, value) => value.to_bits(),
        };
        Instruction::Plain(opcode::CONSTANT + offset(&Ty::Primitive(self.ty())), bits)
    }

    fn unary(self, symbol: &str) -> Option<Constant> {
        let ty = self.ty().promoted();
        let result = match (symbol, self) {
            ("!", Integer(_, value)) => return Some(Constant::truth(value == 0)),
            ("-", Integer(_, value)) => Integer(ty, value.wrapping_neg()),
            ("-", Real(_, value)) => Real(ty, -value),
            ("~", Integer(_, value)) => Integer(ty, !value),
            ("+", _) => self,
            _ => return None,
        };
        Some(result.cast(ty))
    }

    fn binary(self, symbol: &str, other: Constant) -> Option<Constant> {
        if let ("<<" | ">>" | ">>>", Integer(ty, value), Integer(_, distance)) =
            (symbol, self, other)
        {
            let is_long = ty == Primitive::Long;
            let distance = distance & if is_long { 63 } else { 31 };
            let shifted = match symbol {
                "<<" => value << distance,
                ">>" => value >> distance,
                _ if is_long => (value as u64 >> distance) as i64,
                _ => (value as u32 >> distance).into(),
            };
            return Some(Integer(ty, shifted).cast(ty.promoted()));
        }
        let ty = self.ty().max(other.ty());
        let ty = if ty == Primitive::Boolean { ty } else { ty.promoted() };
        let (left, right) = (self.cast(ty), other.cast(ty));
        let result = match (symbol, left, right) {
            ("/" | "%", _, Integer(_, 0)) => return None,
            ("+", Integer(_, a), Integer(_, b)) => Integer(ty, a.wrapping_add(b)),
            ("-", Integer(_, a), Integer(_, b)) => Integer(ty, a.wrapping_sub(b)),
            ("*", Integer(_, a), Integer(_, b)) => Integer(ty, a.wrapping_mul(b)),
            ("/", Integer(_, a), Integer(_, b)) => Integer(ty, a.wrapping_div(b)),
            ("%", Integer(_, a), Integer(_, b)) => Integer(ty, a.wrapping_rem(b)),
            ("&" | "&&", Integer(_, a), Integer(_, b)) => Integer(ty, a & b),
            ("|" | "||", Integer(_, a), Integer(_, b)) => Integer(ty, a | b),
            ("^", Integer(_, a), Integer(_, b)) => Integer(ty, a ^ b),
            // A double has digits enough that rounding it again gives the float's own result.
            ("+", Real(_, a), Real(_, b)) => Real(ty, a + b),
            ("-", Real(_, a), Real(_, b)) => Real(ty, a - b),
            ("*", Real(_, a), Real(_, b)) => Real(ty, a * b),
            ("/", Real(_, a), Real(_, b)) => Real(ty, a / b),
            ("%", Real(_, a), Real(_, b)) => Real(ty, a % b),
            (_, Integer(_, a), Integer(_, b)) => return Some(compared(symbol, a.partial_cmp(&b))),
            (_, Real(_, a), Real(_, b)) => return Some(compared(symbol, a.partial_cmp(&b))),
            _ => return None,
        };
        Some(result.cast(ty))
    }

    /// The type of `test ? self : other`.
    fn common_type(self, other: Constant) -> Primitive {
        let fits = |value: Constant, small: Primitive| {
            value.ty().widens_to(small)
                || (value.ty() == Primitive::Int
                    && small < Primitive::Int
                    && value.cast(small).integer() == value.integer())
        };
        let both = [self.ty().min(other.ty()), self.ty().max(other.ty())];
        both.into_iter().find(|&ty| fits(self, ty) && fits(other, ty)).unwrap_or(both[1].promoted())
    }
}

fn compared(symbol: &str, order: Option<Ordering>) -> Constant {
    Constant::truth(match order {
        _ if symbol == "!=" => order != Some(Ordering::Equal),
        Some(Ordering::Less) => symbol.contains('<'),
        Some(Ordering::Equal) => symbol.contains('='),
        Some(Ordering::Greater) => symbol.contains('>'),
        None => false,
    })
}

impl<'a> Compiler<'_, 'a> {
    /// The value of a final variable or field whose initialiser is constant.
    pub(super) fn declared_constant(&mut self, declarator: Syntax<'a>) -> Option<Constant> {
        let is_final = declarator.has_modifier("final")
            || declarator.declaration().kind() == "constant_declaration";
        let is_plain = declarator.kind() == "variable_declarator";
        let value = self.constant(declarator.field("value").filter(|_| is_final && is_plain)?)?;
        match self.lowerer.declared_type(declarator) {
            Ty::Primitive(ty) => Some(value.cast(ty)),
            Ty::Unknown => Some(value),
            _ => None,
        }
    }

    pub(super) fn constant(&mut self, node: Syntax<'a>) -> Option<Constant> {
        if !self.constants.contains_key(&node) && self.depth < NESTING {
            // One that depends on itself is not constant.
            self.constants.insert(node, None);
            self.depth += 1;
            let value = self.evaluate(node);
            self.depth -= 1;
            self.constants.insert(node, value);
        }
        *self.constants.get(&node)?
    }

    fn evaluate(&mut self, node: Syntax<'a>) -> Option<Constant> {
        let symbol = node.field("operator").map_or("", Syntax::kind);
        match node.kind() {
            "parenthesized_expression" => self.constant(node.children().next()?),
            "identifier" => match self.lowerer.meaning(node.text(), node).ok()?? {
                Meaning::Field(field, _) => self.declared_constant(field),
                Meaning::Local(declarator) => {
                    let value = self.declared_constant(declarator)?;
                    if self.frame.root == 0 {
                        self.listing.locals.insert(declarator.range(), value.instruction());
                    }
                    Some(value)
                }
            },
            "field_access" => {
                let class = self.lowerer.named_class(node.field("object")?)?;
                let field =
                    self.lowerer.classes.field(class, node.field("field")?.text()).ok()??;
                self.declared_constant(field)
            }
            "cast_expression" => {
                let to = Primitive::named(node.field("type")?.text())?;
                Some(self.constant(node.field("value")?)?.cast(to))
            }
            "unary_expression" => self.constant(node.field("operand")?)?.unary(symbol),
            "binary_expression" => self
                .constant(node.field("left")?)?
                .binary(symbol, self.constant(node.field("right")?)?),
            "ternary_expression" => {
                let [test, yes, no] = ["condition", "consequence", "alternative"]
                    .map(|part| self.constant(node.field(part)?));
                let chosen = if test?.integer()? != 0 { yes } else { no };
                Some(chosen?.cast(yes?.common_type(no?)))
            }
            _ => match literal::read(node)? {
                (ty, ExprKind::Int { value, .. }) => Some(Integer(ty, value as i64)),
                (ty, ExprKind::Float { value, .. }) => Some(Real(ty, value)),
                _ => None,
            },
        }
    }
}
