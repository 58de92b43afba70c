//! Small made-up functions, through which code reads and writes the members that are no fields of their own.

use kernlift_ir::{
    Declaration, Definition, Expr, ExprKind, FloatType, Initializer, IntType, Rank, Span, Stmt,
    StmtKind, Storage, Type, TypeKind, VarId,
};

use super::functions::not_in_loop;
use super::{Lowerer, Outcome};

pub fn unsigned(bits: u64) -> Type {
    let rank = [Rank::Char, Rank::Short, Rank::Int, Rank::LongLong][(bits / 8).ilog2() as usize];
    IntType { rank, bits: bits as u8, signed: false }.into()
}

pub fn statement(expr: Expr) -> Stmt {
    let span = expr.span;
    Stmt::new(StmtKind::Expr(expr), span)
}

pub fn declaration(var: VarId, value: Expr) -> Stmt {
    let (span, initializer) = (value.span, Some(Initializer::Value(value)));
    Stmt::new(StmtKind::Declare(vec![Declaration { var, initializer }]), span)
}

/// What tells a type from the others that an accessor may take.
fn signature(ty: &Type) -> String {
    match ty.pointee() {
        Some(target) => format!("{} {}*", target.is_const, signature(target)),
        None => format!("{:?}", (ty.int(), ty.float(), ty.record())),
    }
}

/// An accessor as its caller describes it.
pub struct Accessor<'a> {
    pub name: String,
    /// What else its code depends on than its name and its types.
    pub detail: String,
    pub parameters: &'a [(&'a str, Type)],
    pub result: Type,
}

impl Lowerer<'_> {
    /// Calls an accessor. The first time, `code` gives its statements and its result, from its parameters.
    pub(super) fn access(
        &mut self,
        Accessor { name, detail, parameters, result }: Accessor,
        arguments: Vec<Expr>,
        span: Span,
        code: impl FnOnce(&mut Self, &[VarId]) -> Outcome<(Vec<Stmt>, Expr)>,
    ) -> Outcome<Expr> {
        let types = parameters.iter().map(|(_, ty)| ty).chain([&result]);
        let key = format!("{name} {detail} {:?}", Vec::from_iter(types.map(signature)));
        if !self.accessors.contains_key(&key) {
            let variables = parameters
                .iter()
                .map(|(name, ty)| self.new_variable(name, ty.clone(), Storage::Automatic, span));
            let parameters = Vec::from_iter(variables);
            let (mut body, value) = code(self, &parameters)?;
            body.push(Stmt::new(StmtKind::Return(Some(self.convert(value, &result)?)), span));
            let body = Stmt::new(StmtKind::Block(body), span);
            let function = self.new_function(&name, result.clone(), not_in_loop(), span);
            self.program.functions[function.0 as usize].definition =
                Ok(Definition { parameters, body, comments: Vec::new() });
            self.program.symbols.accessors.insert(function);
            self.accessors.insert(key.clone(), function);
        }
        let arguments =
            arguments.into_iter().zip(parameters).map(|(given, (_, ty))| self.convert(given, ty));
        let arguments = arguments.collect::<Outcome<_>>()?;
        Ok(self.make(ExprKind::Call(self.accessors[&key], arguments), result, span))
    }

    /// Like [`is_repeatable`](super::rewrite::is_repeatable), but it knows that the accessors of bit-fields only compute.
    pub(super) fn may_repeat(&self, expr: &Expr) -> bool {
        match &expr.kind {
            ExprKind::Call(callee, given) if self.program.symbols.accessors.contains(callee) => {
                given.iter().all(|argument| self.may_repeat(argument))
            }
            ExprKind::Call(..) | ExprKind::Literal(_) | ExprKind::Unsupported(_) => false,
            _ => {
                expr.target().is_none()
                    && !expr.ty.is_volatile
                    && expr.operands().into_iter().all(|operand| self.may_repeat(operand))
            }
        }
    }

    /// A type as a part of an accessor's name.
    pub(super) fn name_of(&self, ty: &Type) -> String {
        match *ty.kind {
            TypeKind::Int(IntType::BOOL) => "bool".into(),
            TypeKind::Int(int) => format!("{}int{}", if int.signed { "" } else { "u" }, int.bits),
            TypeKind::Float(FloatType::Single) => "float".into(),
            TypeKind::Float(FloatType::Double) => "double".into(),
            _ => self.type_word(ty),
        }
    }

    /// `pointer[index]`.
    pub(super) fn item_at(&mut self, pointer: Expr, index: Expr) -> Expr {
        let (ty, span) = (pointer.ty.pointee().unwrap_or(&pointer.ty).clone(), pointer.span);
        self.make(ExprKind::Index(pointer.into(), index.into()), ty, span)
    }

    /// A field of a struct, or an item of an array.
    pub(super) fn part_at(&mut self, whole: Expr, at: usize) -> Outcome<Expr> {
        let span = whole.span;
        let Some(record) = whole.ty.record() else {
            let (first, index) =
                (self.decay(whole)?, self.int(at as i128, IntType::INT.into(), span));
            return Ok(self.item_at(first, index));
        };
        let ty = super::types::qualified(
            self.program[record].fields[at].ty.clone(),
            whole.ty.is_const,
            whole.ty.is_volatile,
        );
        Ok(self.make(ExprKind::Member(whole.into(), at), ty, span))
    }
}
