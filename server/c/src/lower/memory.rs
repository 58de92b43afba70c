//! `memset` and `memcpy` of whole elements, as assignments or as calls of a typed loop.

use kernlift_ir::{
    BinaryOp, Code, Declaration, Definition, Expr, ExprKind, FuncId, Initializer, IntType, Loop,
    LoopKind, Span, Stmt, StmtKind, Storage, Type, TypeKind, Uncallable, VarId, edit_expr,
};

use super::constant::integer_value;
use super::rewrite::forget_macros;
use super::types::qualified;
use super::{Lowerer, Outcome, bare_statement, fail};
use crate::syntax::{Kind, Node};

/// What the elements are set to.
enum Source {
    Zero,
    Value(Expr),
    /// What this pointer leads to.
    Elements(Expr),
}

/// A pointer as it was before any casts, but for one that gives a `void *` its type.
fn uncast(pointer: Expr) -> Expr {
    match pointer.kind {
        ExprKind::Convert { operand, .. } if operand.ty.pointee().is_some() => {
            let inner = uncast((*operand).clone());
            match inner.ty.pointee().is_some_and(Type::is_void) {
                true => Expr { kind: ExprKind::Convert { operand, implicit: false }, ..pointer },
                false => inner,
            }
        }
        _ => pointer,
    }
}

impl Lowerer<'_> {
    /// An expression whose value is not used.
    pub(super) fn effect(&mut self, node: &Node) -> Outcome<Expr> {
        let parsed = self.parsed();
        match (node.kind, &node.children[..]) {
            (Kind::Parentheses, [inner]) if self.is_memory_call(inner) => self.effect(inner),
            (Kind::Cast, [ty, inner])
                if parsed.spell(ty.tokens.clone()) == "void" && self.is_memory_call(inner) =>
            {
                self.effect(inner)
            }
            (Kind::Call, [callee, arguments]) if self.is_memory_call(node) => {
                let span = self.span(node.tokens.clone());
                self.memory_call(parsed.text(callee.tokens.start), &arguments.children, span)
            }
            _ if self.frame.is_in_expression => self.value(node),
            _ => {
                self.frame.unused = node.tokens.clone();
                self.value(node)
            }
        }
    }

    fn is_memory_call(&mut self, node: &Node) -> bool {
        let (Kind::Call, [callee, arguments]) = (node.kind, &node.children[..]) else {
            return false;
        };
        let name = self.parsed().tokens[callee.tokens.start].text.clone();
        callee.kind == Kind::Leaf
            && matches!(name.trim_start_matches("__builtin_"), "memset" | "memcpy")
            && arguments.children.len() == 3
            && self.is_library_call(callee.tokens.start)
    }

    fn memory_call(&mut self, name: &str, nodes: &[Node], span: Span) -> Outcome<Expr> {
        let mut given =
            [self.scalar(&nodes[0])?, self.scalar(&nodes[1])?, self.integer(&nodes[2])?];
        for argument in &mut given {
            edit_expr(argument, &mut forget_macros);
        }
        Ok(self.typed_call(name.ends_with("memcpy"), given.clone(), span).unwrap_or_else(|why| {
            let void = Type::from(TypeKind::Void);
            let function = self.new_function(
                name,
                void.clone(),
                Uncallable::new(Code::HostFunction, why.reason),
                span,
            );
            self.make(ExprKind::Call(function, given.into()), void, span)
        }))
    }

    /// Fails with words that follow "which".
    fn typed_call(&mut self, copies: bool, given: [Expr; 3], span: Span) -> Outcome<Expr> {
        let [to, second, bytes] = given;
        let (to, element) = self.elements(to)?;
        let size =
            self.layout(&element).or_else(|why| fail(format!("cannot be typed, as {why}")))?.size;
        let place = self.quote(to.span);
        let is_local = matches!(&to.kind, ExprKind::AddressOf(whole)
            if whole.var().is_some_and(|var| self.program[var].storage != Storage::Static));
        if self.used_bytes(&element) != Some(size) && !is_local {
            return fail(format!("also writes the padding in {place}; assign the struct instead"));
        }
        let source = if copies {
            let (from, other) = self.elements(second)?;
            if !other.same_as(&element) {
                return fail(format!(
                    "copies {} to {place} as another type",
                    self.quote(from.span)
                ));
            }
            Source::Elements(from)
        } else {
            self.pattern(second, &element, &place)?
        };
        let count = (size > 0).then(|| self.quotient(&bytes, size.into())).flatten();
        let Some(count) = count else {
            let bytes = self.quote(bytes.span);
            return fail(format!(
                "is given {bytes} bytes, where a count times the size of an element of {place} is needed"
            ));
        };
        if integer_value(&count) == Some(1) {
            let target = self.pointed_at(to)?;
            let value = self.element_value(source, &element, span, Self::pointed_at)?;
            return Ok(self.assign(target, value, span));
        }
        let function = self.loop_helper(&source, &element, span)?;
        let second = match source {
            Source::Zero => None,
            Source::Value(given) | Source::Elements(given) => Some(given),
        };
        let arguments = [to].into_iter().chain(second).chain([count]).collect();
        Ok(self.make(ExprKind::Call(function, arguments), TypeKind::Void.into(), span))
    }

    /// A pointer to the first element that `pointer` leads to, and the type of one.
    pub(super) fn elements(&mut self, pointer: Expr) -> Outcome<(Expr, Type)> {
        let mut pointer = uncast(pointer);
        let element = pointer.ty.pointee().map(|pointee| pointee.element().clone());
        let Some(element) = element.filter(|ty| !ty.is_void() && !ty.is_volatile) else {
            return fail(format!(
                "is given {}, whose elements have no plain type",
                self.quote(pointer.span)
            ));
        };
        if let ExprKind::AddressOf(whole) = &pointer.kind
            && whole.ty.array().is_some()
        {
            pointer = self.decay((**whole).clone())?;
        }
        if pointer.ty.pointee().is_some_and(|row| row.array().is_some()) {
            pointer = self.cast(pointer, &element.clone().pointer_to(), false)?;
        }
        Ok((pointer, element.unqualified()))
    }

    /// The size of a type without its padding.
    pub(super) fn used_bytes(&self, ty: &Type) -> Option<u64> {
        let one = match ty.element().record() {
            Some(record) => {
                self.program[record].fields.iter().map(|field| self.used_bytes(&field.ty)).sum()
            }
            None => self.program.layout(ty.element()).map(|layout| layout.size),
        };
        one?.checked_mul(ty.element_count()?)
    }

    /// The element that consists of this byte throughout.
    fn pattern(&mut self, byte: Expr, element: &Type, place: &str) -> Outcome<Source> {
        let known = integer_value(&byte).map(|value| value & 0xff);
        match (known, element.int()) {
            (Some(0), _) => Ok(Source::Zero),
            (Some(1), Some(IntType::BOOL)) => self.convert(byte, element).map(Source::Value),
            (_, Some(int)) if int.bits == 8 && int != IntType::BOOL && byte.ty.int().is_some() => {
                self.convert(byte, element).map(Source::Value)
            }
            (Some(known), Some(int)) if int != IntType::BOOL => {
                let value =
                    self.int(known * (i128::from(u64::MAX) / 0xff), element.clone(), byte.span);
                Ok(Source::Value(value))
            }
            _ => fail(format!("fills {place} with a byte other than 0")),
        }
    }

    /// `bytes / size` as a `long long`, where the way `bytes` is written shows that it divides.
    pub(super) fn quotient(&mut self, bytes: &Expr, size: i128) -> Option<Expr> {
        let wide = Type::from(IntType::LONG_LONG);
        let address_bits = self.parsed().flags.pointer_sized(false).bits;
        // What wraps at the width of an address is too large for any array.
        let is_exact = |int: IntType| int.signed || int.bits >= address_bits;
        let factored = match &bytes.kind {
            ExprKind::Convert { operand, .. } => {
                let (from, to) = (operand.ty.int(), bytes.ty.int()?);
                let keeps = from.is_some_and(|from| to.holds(from) || to.bits >= address_bits);
                keeps.then(|| self.quotient(operand, size)).flatten()
            }
            ExprKind::Binary(BinaryOp::Multiply, left, right) if is_exact(bytes.ty.int()?) => {
                [(right, left), (left, right)].into_iter().find_map(|(sized, other)| {
                    let (part, other) = (self.quotient(sized, size)?, self.quotient(other, 1)?);
                    match integer_value(&part) {
                        Some(1) => Some(other),
                        _ => self.combine(BinaryOp::Multiply, part, other, bytes.span).ok(),
                    }
                })
            }
            // A product that wraps stays a multiple of a power of two.
            ExprKind::Binary(BinaryOp::Multiply, left, right)
                if size > 1
                    && size.count_ones() == 1
                    && [left, right]
                        .iter()
                        .any(|it| integer_value(it).is_some_and(|it| it % size == 0)) =>
            {
                let size = self.int(size, IntType::INT.into(), bytes.span);
                let count = self.combine(BinaryOp::Divide, bytes.clone(), size, bytes.span).ok()?;
                self.convert(count, &wide).ok()
            }
            &ExprKind::Binary(op @ (BinaryOp::Add | BinaryOp::Subtract), ref left, ref right)
                if size > 1 && is_exact(bytes.ty.int()?) =>
            {
                let parts = self.quotient(left, size).zip(self.quotient(right, size));
                parts.and_then(|(left, right)| self.combine(op, left, right, bytes.span).ok())
            }
            _ => None,
        };
        let is_plain = size == 1 && bytes.ty.int()?.signed;
        match (factored.filter(|_| !is_plain), integer_value(bytes)) {
            (Some(count), _) => Some(count),
            (None, Some(value)) if value % size == 0 && !is_plain => {
                let int = if value / size <= IntType::INT.highest() {
                    IntType::INT.into()
                } else {
                    wide.clone()
                };
                let count = self.int(value / size, int, bytes.span);
                self.convert(count, &wide).ok()
            }
            _ if size == 1 => self.convert(bytes.clone(), &wide).ok(),
            _ => None,
        }
    }

    /// `*pointer`, which for `&x` is `x`.
    fn pointed_at(&mut self, pointer: Expr) -> Outcome<Expr> {
        let span = pointer.span;
        match pointer.kind {
            ExprKind::AddressOf(place) => Ok(*place),
            _ => self.dereference(pointer, span),
        }
    }

    /// The value of one element. `select` finds it from the pointer to those that are copied.
    fn element_value(
        &mut self,
        source: Source,
        element: &Type,
        span: Span,
        select: impl FnOnce(&mut Self, Expr) -> Outcome<Expr>,
    ) -> Outcome<Expr> {
        match source {
            Source::Zero if element.record().is_some() => {
                let zero = ExprKind::Literal(Box::new(Initializer::List(Vec::new())));
                Ok(self.make(zero, element.clone(), span))
            }
            Source::Zero => {
                let zero = self.int(0, IntType::INT.into(), span);
                self.convert(zero, element)
            }
            Source::Value(value) => Ok(value),
            Source::Elements(from) => select(self, from),
        }
    }

    /// A word for the type in the name of a helper.
    pub(super) fn type_word(&self, ty: &Type) -> String {
        match &*ty.kind {
            TypeKind::Float(kernlift_ir::FloatType::Single) => "floats".into(),
            TypeKind::Float(_) => "doubles".into(),
            TypeKind::Int(int) if int.bits == 8 => "bytes".into(),
            TypeKind::Int(int) => {
                format!("{}{:?}s", if int.signed { "" } else { "unsigned_" }, int.rank)
                    .to_lowercase()
            }
            &TypeKind::Record(record) => {
                let record = &self.program[record];
                record.typedef.as_deref().or(record.tag.as_deref()).unwrap_or("structs").into()
            }
            _ => "pointers".into(),
        }
    }

    /// `clear_floats(to, count)`, `fill_ints(to, value, count)` or `copy_floats(to, from, count)`.
    fn loop_helper(&mut self, source: &Source, element: &Type, span: Span) -> Outcome<FuncId> {
        let (verb, second) = match source {
            Source::Zero => ("clear", None),
            Source::Value(_) => ("fill", Some(("value", element.clone()))),
            Source::Elements(_) => {
                ("copy", Some(("from", qualified(element.clone(), true, false).pointer_to())))
            }
        };
        let name = format!("{verb}_{}", self.type_word(element));
        let is_it = |(helper, ty): &&(FuncId, Type)| {
            self.program[*helper].name == name && ty.same_as(element)
        };
        if let Some(&(known, _)) = self.frame.loop_helpers.iter().find(is_it) {
            return Ok(known);
        }
        let wide = Type::from(IntType::LONG_LONG);
        let mut local = |name, ty| self.new_variable(name, ty, Storage::Automatic, span);
        let to = local("to", element.clone().pointer_to());
        let second = second.map(|(name, ty)| local(name, ty));
        let (count, at) = (local("count", wide.clone()), local("at", wide.clone()));
        let item = |this: &mut Self, pointer: Expr| {
            let kind = ExprKind::Index(pointer.into(), this.variable_at(at, span).into());
            Ok(this.make(kind, element.clone(), span))
        };
        let source = match (source, second.map(|var| self.variable_at(var, span))) {
            (Source::Elements(_), Some(from)) => Source::Elements(from),
            (_, Some(value)) => Source::Value(value),
            (_, None) => Source::Zero,
        };
        let value = self.element_value(source, element, span, item)?;
        let pointer = self.variable_at(to, span);
        let target = item(self, pointer)?;
        let store = self.assign(target, value, span);
        let store = bare_statement(span, StmtKind::Expr(store));
        let repetition = bare_statement(span, self.counted_loop(at, count, store)?);
        let function =
            self.new_function(&name, TypeKind::Void.into(), super::functions::not_in_loop(), span);
        self.program.functions[function.0 as usize].definition = Ok(Definition {
            parameters: [to].into_iter().chain(second).chain([count]).collect(),
            body: bare_statement(span, StmtKind::Block(vec![repetition])),
            comments: Vec::new(),
        });
        self.frame.loop_helpers.push((function, element.clone()));
        Ok(function)
    }

    /// `for (long long at = 0; at < count; at++) body;`
    pub(super) fn counted_loop(
        &mut self,
        at: VarId,
        count: VarId,
        body: Stmt,
    ) -> Outcome<StmtKind> {
        let (span, wide) = (body.span, Type::from(IntType::LONG_LONG));
        let zero = self.element_value(Source::Zero, &wide, span, Self::pointed_at)?;
        let start = Declaration { var: at, initializer: Some(Initializer::Value(zero)) };
        let [tested, limit, target] = [at, count, at].map(|var| self.variable_at(var, span));
        let step = ExprKind::Step { op: BinaryOp::Add, target: target.into(), prefix: false };
        Ok(StmtKind::Loop(Box::new(Loop {
            kind: LoopKind::For,
            init: Some(bare_statement(span, StmtKind::Declare(vec![start]))),
            condition: Some(self.combine(BinaryOp::Less, tested, limit, span)?),
            step: Some(self.make(step, wide, span)),
            body,
            assertions: Vec::new(),
        })))
    }
}
