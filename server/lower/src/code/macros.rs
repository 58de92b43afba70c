//! Keeps the names of the user's macros and enumerators.
//!
//! A macro is defined anew from the lowered form of its expansion, so that it means on the device
//! what the expansion meant in C. Where two uses do not lower alike, the later one is expanded.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use itertools::Itertools;
use kernlift_ir::{self as ir, ExprKind, Origin};
use kernlift_kir::{Expr, Item, Macro};

use crate::lowerer::Lowerer;
use crate::reserved::is_reserved;

/// A macro whose expansion is being lowered, and the arguments met so far.
pub struct Expansion {
    parameters: Vec<Arc<str>>,
    arguments: BTreeMap<usize, Vec<Expr>>,
}

/// `None` for a macro that is expanded in full.
pub type Capture = Option<Expansion>;

/// Constants that every device defines as the C library does.
const STANDARD: [(&str, f64); 9] = [
    ("M_PI", std::f64::consts::PI),
    ("M_E", std::f64::consts::E),
    ("M_SQRT2", std::f64::consts::SQRT_2),
    ("INT_MAX", i32::MAX as f64),
    ("INT_MIN", i32::MIN as f64),
    ("FLT_MAX", f32::MAX as f64),
    ("FLT_EPSILON", f32::EPSILON as f64),
    ("DBL_MAX", f64::MAX),
    ("DBL_EPSILON", f64::EPSILON),
];

/// The commas between braces would end a macro's argument.
pub fn as_macro_argument(code: Expr) -> Expr {
    match code.any(&|node| matches!(node, Expr::Compound(..))) {
        true => Expr::Grouped(code.into()),
        false => code,
    }
}

impl Lowerer<'_> {
    /// `expr`, under the names that stand behind it from number `depth` on.
    pub fn named(&mut self, expr: &ir::Expr, depth: usize) -> Expr {
        match expr.origins.get(depth) {
            None => self.node(expr),
            Some(Origin::Constant(name)) => {
                let captures = take(&mut self.scope.captures);
                let value = self.named(expr, depth + 1);
                self.scope.captures = captures;
                self.constant(name, expr, &value).unwrap_or(value)
            }
            Some(Origin::Macro { name, parameters }) => {
                let is_candidate = self.is_on_device()
                    && expr.ty.is_arithmetic()
                    && !is_reserved(&format!("{name}_"));
                let kept = is_candidate.then(|| self.invocation(expr, depth, name, parameters));
                kept.flatten().unwrap_or_else(|| self.captured(None, expr, depth).0)
            }
            Some(Origin::Argument(at)) => {
                let Some(mut capture) = self.scope.captures.pop() else {
                    return self.named(expr, depth + 1);
                };
                let mut code = self.named(expr, depth + 1);
                if let Some(Expansion { parameters, arguments }) = &mut capture {
                    arguments.entry(*at).or_default().push(as_macro_argument(code));
                    code = Expr::Parameter(
                        parameters.get(*at).map(ToString::to_string).unwrap_or_default(),
                    );
                }
                self.scope.captures.push(capture);
                code
            }
        }
    }

    fn captured(&mut self, capture: Capture, expr: &ir::Expr, depth: usize) -> (Expr, Capture) {
        self.scope.captures.push(capture);
        (self.named(expr, depth + 1), self.scope.captures.pop().flatten())
    }

    fn constant(&mut self, name: &str, expr: &ir::Expr, value: &Expr) -> Option<Expr> {
        if is_reserved(name) {
            let number = match expr.kind {
                ExprKind::Float { value, .. } => value,
                _ => expr.constant()? as f64,
            };
            return (STANDARD.contains(&(name, number)) && self.is_on_device())
                .then(|| name.into());
        }
        let name = expr.ty.is_arithmetic().then(|| self.names.for_macro(name))?;
        self.define(&name, Item::define(&name, Some(value.clone()))).then(|| name.into())
    }

    fn invocation(
        &mut self,
        expr: &ir::Expr,
        depth: usize,
        name: &str,
        parameters: &[Arc<str>],
    ) -> Option<Expr> {
        let expansion = Expansion { parameters: parameters.to_vec(), arguments: BTreeMap::new() };
        let (body, expansion) = self.captured(Some(expansion), expr, depth);
        let arguments = expansion?.arguments;
        let is_uniform = arguments.keys().copied().eq(0..parameters.len())
            && arguments.values().all(|uses| uses.iter().all_equal());
        let is_usable = |parameter: &Arc<str>| !body.has_word(parameter) && !is_reserved(parameter);
        if !is_uniform || matches!(body, Expr::Parameter(_)) || !parameters.iter().all(is_usable) {
            return None;
        }
        let name = self.names.for_macro(name);
        let parameters = Some(parameters.iter().map(ToString::to_string).collect());
        let definition = Item::Define(Macro { name: name.clone(), parameters, body: Some(body) });
        let arguments = arguments.into_values().map(|mut uses| uses.remove(0));
        self.define(&name, definition).then(|| Expr::call(name, arguments))
    }

    /// Defines a macro or a type, unless the name has another definition already.
    pub fn define(&mut self, name: &str, definition: Item) -> bool {
        // The user's `-D` flags apply to generated files too.
        let meets_flags = !self.is_opencl();
        self.unit().define(name, definition, meets_flags)
    }
}
