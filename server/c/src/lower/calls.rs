//! Calls, to the user's functions and to the library's.

use kernlift_ir::{
    Builtin, Code, Expr, ExprKind, FloatType, FuncId, IntType, MathFunction, Rank, Span, Type,
    TypeCause, TypeKind, Uncallable,
};

use super::conversions::is_scalar;
use super::functions::not_in_loop;
use super::scopes::Binding;
use super::{Lowerer, Outcome, fail, library};
use crate::literal;
use crate::stream::Text;
use crate::syntax::{Kind, Node};

/// A library function that a device has.
enum Known {
    /// Without a type it is one of `tgmath.h`. With a rank, its result is converted to that.
    Math(MathFunction, Option<FloatType>, Option<Rank>),
    Integer(Builtin, Rank),
    Test(Builtin),
    Constant(f64, FloatType),
    Expect,
}

fn math(name: &str, float: Option<FloatType>) -> Option<Known> {
    let (name, rank) = match name {
        "nearbyint" => ("rint", None),
        "scalbn" => ("ldexp", None),
        "lround" | "lrint" => (&name[1..], Some(Rank::Long)),
        "llround" | "llrint" => (&name[2..], Some(Rank::LongLong)),
        "inf" | "huge_val" => return Some(Known::Constant(f64::INFINITY, float?)),
        "nan" => return Some(Known::Constant(f64::NAN, float?)),
        _ => (name, None),
    };
    Some(Known::Math(MathFunction::named(name)?, float, rank))
}

fn known(written: &str) -> Option<Known> {
    if let Some(name) = written.strip_prefix("__generic_") {
        return math(name, None);
    }
    let name = written.strip_prefix("__builtin_").unwrap_or(written);
    let is_builtin = name != written;
    let stem = name.trim_end_matches('l');
    let rank = *[Rank::Int, Rank::Long, Rank::LongLong].get(name.len() - stem.len())?;
    Some(match (name, stem) {
        ("abs", _) => Known::Integer(Builtin::Abs, Rank::Int),
        ("labs", _) => Known::Integer(Builtin::Abs, Rank::Long),
        ("llabs", _) => Known::Integer(Builtin::Abs, Rank::LongLong),
        (_, "popcount") if is_builtin => Known::Integer(Builtin::Popcount, rank),
        (_, "clz") if is_builtin => Known::Integer(Builtin::LeadingZeros, rank),
        (_, "ctz") if is_builtin => Known::Integer(Builtin::TrailingZeros, rank),
        ("expect", _) if is_builtin => Known::Expect,
        ("inf" | "inff", _) if !is_builtin => return None,
        ("isnan", _) => Known::Test(Builtin::IsNan),
        ("isinf", _) => Known::Test(Builtin::IsInfinite),
        ("isfinite", _) => Known::Test(Builtin::IsFinite),
        ("signbit", _) => Known::Test(Builtin::SignBit),
        _ => math(name, Some(FloatType::Double))
            .or_else(|| math(name.strip_suffix('f')?, Some(FloatType::Single)))?,
    })
}

pub fn is_builtin(name: &str) -> bool {
    known(name).is_some()
}

impl Lowerer<'_> {
    pub(super) fn call(&mut self, callee: &Node, arguments: &[Node], span: Span) -> Outcome<Expr> {
        let Some(at) = self.callee_name(callee)? else {
            return self.indirect_call(callee, arguments, span);
        };
        if self.parsed().quotes_test(at + 2) {
            return Ok(self.failed_assertion(at + 3, span));
        }
        if let Some(call) = self.complex_function(at, arguments, span) {
            return call;
        }
        if let Some(function) = self.replacement(at, span) {
            return self.defined_call(at, function, arguments, span);
        }
        let parsed = self.parsed();
        let name = &parsed.tokens[at].text;
        let is_declared = match self.resolve(at) {
            // By its capitals it is a macro, which may do anything to its arguments.
            None if !parsed.unread.is_empty() && **name == name.to_uppercase() => {
                return fail(self.undeclared(at));
            }
            None => false,
            Some(Binding::Function) => true,
            Some(_) => return self.indirect_call(callee, arguments, span),
        };
        let is_renamed = parsed.is_renamed(name);
        let builtin = known(name).filter(|_| !is_renamed);
        let host_only = library::host_only(name.trim_start_matches("__builtin_"));
        let is_users = is_declared || builtin.is_none() && host_only.is_none();
        let definition = match parsed.definition(name).filter(|global| global.body.is_some()) {
            _ if is_renamed && self.frame.in_loop => {
                return fail(format!("{name} is an alias, or has another name for the linker"));
            }
            Some(global) => Ok((self.frame.unit, global.clone())),
            None if is_users && self.frame.in_loop && !parsed.is_static(name) => {
                self.definition_elsewhere(name)
            }
            None if is_declared && !self.frame.in_loop => Err(not_in_loop()),
            None => Err(parsed.undefined()),
        };
        match (definition, builtin) {
            (Ok((unit, global)), _) if global.body.is_some() => {
                let function = self.defined_function(unit, &global);
                self.defined_call(at, function, arguments, span)
            }
            (_, Some(builtin)) => {
                if self.frame.in_loop {
                    self.note_library_call(at);
                }
                self.builtin_call(name, builtin, arguments, span)
            }
            (definition, None) => {
                let why = definition
                    .err()
                    .unwrap_or(Uncallable::new(Code::HostFunction, "is not a function"));
                let function = self.undefined_function(name, host_only, why, span);
                self.note_ending(function);
                if self.frame.in_loop
                    && let Some(global) = parsed.outline.declarations(name).first()
                {
                    let (prototype, entity) = self.at_file_scope(self.frame.unit, |this| {
                        (this.prototype(global), this.entity(Some(global.extent())))
                    });
                    self.program.functions[function.0 as usize].prototype = prototype;
                    self.unit().references.insert(at, entity);
                    if !parsed.is_library(global.name) {
                        self.program.symbols.declared_by_project.insert(function);
                    }
                    // The library's own headers may give its functions other symbols.
                    if parsed.is_linkable(name)
                        && (host_only.is_none() || parsed.is_library(global.name))
                    {
                        self.program.symbols.external_functions.insert(function);
                    }
                }
                let call = self.call_of(function, &[], arguments, span);
                Ok(self.with_device_form(at, call))
            }
        }
    }

    /// What the library's `assert` calls if the test that is quoted at `test` is false.
    fn failed_assertion(&mut self, test: usize, span: Span) -> Expr {
        let why = Uncallable::new(Code::HostFunction, library::ENDING);
        let function = self.new_function("assert", TypeKind::Void.into(), why, span);
        let test = literal::bytes(self.parsed().text(test)).unwrap_or_default();
        self.program.symbols.asserted_tests.insert(function, test);
        self.note_ending(function);
        self.call_of(function, &[], &[], span)
    }

    /// The position of the name that is called, if it is one.
    fn callee_name(&mut self, mut callee: &Node) -> Outcome<Option<usize>> {
        loop {
            callee = match (callee.kind, &callee.children[..]) {
                (Kind::Parentheses, [inner]) => inner,
                (Kind::Generic, [selector, choices @ ..]) => {
                    self.generic_choice(selector, choices)?
                }
                (Kind::Leaf, _) => return Ok(Some(callee.tokens.start)),
                _ => return Ok(None),
            };
        }
    }

    fn defined_call(
        &mut self,
        name: usize,
        function: FuncId,
        arguments: &[Node],
        span: Span,
    ) -> Outcome<Expr> {
        let Some(head) = self.heads.get(&function) else {
            return fail(format!(
                "{} is called in its own declaration",
                self.program[function].name
            ));
        };
        let types: Vec<Type> =
            head.parameters.iter().map(|&var| self.program[var].ty.clone()).collect();
        let entity = head.entity;
        self.check_count(
            &self.program[function].name,
            types.len(),
            arguments.len(),
            head.is_variadic,
        )?;
        self.unit().references.insert(name, entity);
        self.note_ending(function);
        if self.frame.in_loop {
            self.want(function);
        }
        Ok(self.call_of(function, &types, arguments, span))
    }

    fn note_ending(&mut self, function: FuncId) {
        if self.parsed().never_returns(&self.program[function].name) {
            self.program.never_return.insert(function);
        }
    }

    pub(super) fn check_count(
        &self,
        name: &str,
        needed: usize,
        given: usize,
        is_variadic: bool,
    ) -> Outcome<()> {
        match given == needed || is_variadic && given > needed {
            true => Ok(()),
            false => {
                let plural = if needed == 1 { "" } else { "s" };
                fail(format!("{name} has {needed} parameter{plural}, but is given {given}"))
            }
        }
    }

    fn call_of(
        &mut self,
        function: FuncId,
        types: &[Type],
        arguments: &[Node],
        span: Span,
    ) -> Expr {
        let argument = |(index, node)| match types.get(index) {
            Some(ty) => self.value_as(node, ty),
            None => self.or_unsupported(node, Self::value),
        };
        let arguments = arguments.iter().enumerate().map(argument).collect();
        self.make(ExprKind::Call(function, arguments), self.program[function].result.clone(), span)
    }

    fn undefined_function(
        &mut self,
        name: &Text,
        host_only: Option<(&str, &str)>,
        why: Uncallable,
        span: Span,
    ) -> FuncId {
        let parsed = self.parsed();
        let why = host_only.map_or(why, |(reason, _)| Uncallable::new(Code::HostFunction, reason));
        if let Some(&known) = self.file().undefined.get(name) {
            if self.frame.in_loop {
                self.program.functions[known.0 as usize].definition = Err(why);
            }
            return known;
        }
        let result =
            match (parsed.outline.declarations(name).first(), host_only.map(|found| found.1)) {
                (Some(global), _) => self.at_file_scope(self.frame.unit, |this| {
                    let base = this.base_type(global.specifiers.clone());
                    this.result_type(base, global.entry.declarator.clone())
                }),
                (None, Some("int")) => IntType::INT.into(),
                (None, Some("long")) => parsed.flags.int(Rank::Long, true).into(),
                (None, Some("size")) => parsed.flags.pointer_sized(false).into(),
                (None, Some("float")) => TypeKind::Float(FloatType::Single).into(),
                (None, Some("double")) => TypeKind::Float(FloatType::Double).into(),
                (None, Some("text")) => Type::from(parsed.flags.plain_char()).pointer_to(),
                (None, Some("pointer")) => Type::from(TypeKind::Void).pointer_to(),
                (None, Some(_)) => TypeKind::Void.into(),
                (None, None) => TypeCause::Undeclared
                    .named(format!("unknown, as {name} is not declared {}", parsed.nowhere())),
            };
        let function = self.new_function(name, result, why, span);
        self.file().undefined.insert(name.clone(), function);
        function
    }

    fn builtin_call(
        &mut self,
        name: &str,
        known: Known,
        nodes: &[Node],
        span: Span,
    ) -> Outcome<Expr> {
        let flags = &self.parsed().flags;
        let needed = match known {
            Known::Math(function, ..) => function.arity,
            Known::Constant(value, float) => {
                return Ok(self.make(
                    ExprKind::Float { value, spelling: None },
                    TypeKind::Float(float).into(),
                    span,
                ));
            }
            Known::Expect => 2,
            Known::Integer(..) | Known::Test(_) => 1,
        };
        self.check_count(name, needed, nodes.len(), false)?;
        let mut values = nodes.iter().map(|node| self.value(node)).collect::<Outcome<Vec<_>>>()?;
        if let Some(real) = name.strip_prefix("__generic_")
            && values.iter().any(|value| self.is_complex(value))
        {
            return self.generic_complex_function(real, values, span);
        }
        if let Some(odd) = values.iter().find(|value| !is_scalar(&value.ty)) {
            let expected =
                if self.is_complex(odd) { "a real number" } else { "a number or a pointer" };
            return self.mismatch(odd, expected);
        }
        let int = Type::from(IntType::INT);
        let (builtin, parameter, result, rank) = match known {
            Known::Math(function, float, rank) => {
                let generic = &values[..if function.name == "ldexp" { 1 } else { needed }];
                let widest =
                    generic.iter().map(|value| value.ty.float().unwrap_or(FloatType::Double)).max();
                let float = float.or(widest).unwrap_or(FloatType::Double);
                let ty = Type::from(TypeKind::Float(float));
                (Builtin::Math(function, float), ty.clone(), ty, rank)
            }
            Known::Integer(Builtin::Abs, rank) => {
                let ty = Type::from(flags.int(rank, true));
                (Builtin::Abs, ty.clone(), ty, None)
            }
            Known::Integer(builtin, rank) => {
                (builtin, flags.int(rank, false).into(), int.clone(), None)
            }
            Known::Test(builtin) => {
                let float = values[0].ty.float().unwrap_or(FloatType::Double);
                (builtin, TypeKind::Float(float).into(), int.clone(), None)
            }
            Known::Expect | Known::Constant(..) => {
                return self.cast(
                    values.swap_remove(0),
                    &flags.int(Rank::Long, true).into(),
                    false,
                );
            }
        };
        let takes_exponent =
            matches!(builtin, Builtin::Math(MathFunction { name: "ldexp", .. }, _));
        let converted = values.into_iter().enumerate().map(|(index, value)| {
            self.convert(value, if takes_exponent && index == 1 { &int } else { &parameter })
        });
        let kind = ExprKind::Builtin(builtin, converted.collect::<Outcome<_>>()?);
        let call = self.make(kind, result, span);
        match rank {
            Some(rank) => self.cast(call, &flags.int(rank, true).into(), false),
            None => Ok(call),
        }
    }
}
