//! Takes the sine and the cosine of one angle with CUDA's `sincos`, which reduces the angle once.

use kernlift_kir::{Expr, FloatType, Function, Item, Prefix, Role, Stmt, Type, TypeKind, stmts};

use super::root;

struct Pairing<'a> {
    /// The function as it was, and the file around it.
    function: &'a Function,
    file: &'a [Item],
    pairs: usize,
}

impl Pairing<'_> {
    /// Whether only an assignment to one of its variables can change a value.
    fn is_plain(&self, value: &Expr) -> bool {
        let is_constant = |array: &Expr| {
            let mut parameters =
                self.function.parameters.iter().filter(|it| Some(&*it.name) == array.name());
            parameters.any(|it| matches!(&it.ty.kind, TypeKind::Pointer { target, is_restrict: true } if target.is_const))
        };
        let is_lent = |name: &str| {
            let lends = |node: &Expr| matches!(node, Expr::Prefix(Prefix::AddressOf, place) if root(place).name() == Some(name));
            self.function.body.iter().any(|stmt| stmt.any_expr(&lends))
        };
        !value.any(&|node| match node {
            Expr::Name(name) => is_lent(name),
            Expr::Index(array, _) => !is_constant(array),
            Expr::Prefix(prefix, _) => *prefix != Prefix::Negate,
            Expr::Int { .. }
            | Expr::Float { .. }
            | Expr::Binary(..)
            | Expr::Cast(..)
            | Expr::Member(..) => false,
            _ => true,
        })
    }

    /// The type and the angle of a call in the first statement, and how many statements it takes to come to its partner.
    fn pair(&self, body: &[Stmt]) -> Option<(FloatType, Expr, usize)> {
        let mut calls = Vec::new();
        body[0].children().0.into_iter().for_each(|expr| unconditional_calls(expr, &mut calls));
        calls.into_iter().filter(|(.., angle)| self.is_plain(angle)).find_map(
            |(name, float, angle)| {
                let changes = |node: &Expr| {
                    node.exposed()
                        .and_then(|place| root(place).name())
                        .is_some_and(|it| angle.mentions(it))
                };
                let mut straight = body.iter().take_while(|stmt| {
                    (matches!(stmt, Stmt::Expr(_) | Stmt::Declare(_)) || !stmt.is_code())
                        && !stmt.any_expr(&changes)
                        && !stmt.declared().into_iter().any(|it| angle.mentions(it))
                });
                let partner = Expr::Math(
                    if name == "sin" { "cos" } else { "sin" },
                    float,
                    vec![angle.clone()],
                );
                Some((
                    float,
                    angle.clone(),
                    straight.position(|stmt| stmt.any_expr(&|node| *node == partner))? + 1,
                ))
            },
        )
    }

    /// Names for the next pair that nothing in the file has.
    fn names(&mut self) -> [String; 2] {
        let is_taken = |name: &String| {
            let has_it = |stmt: &Stmt| {
                stmt.declared().contains(&&**name) || stmt.any_expr(&|node| node.has_word(name))
            };
            self.function.body.iter().any(|stmt| stmt.any(&has_it))
                || self.function.parameters.iter().any(|parameter| parameter.name == *name)
                || self.file.iter().any(|item| match item {
                    Item::Define(it) => {
                        it.name == *name || it.body.as_ref().is_some_and(|body| body.has_word(name))
                    }
                    Item::Typedef(_, other) => other == name,
                    Item::Struct(it) => it.typedef.as_ref().or(it.tag.as_ref()) == Some(name),
                    _ => false,
                })
        };
        loop {
            self.pairs += 1;
            let suffix = if self.pairs > 1 { format!("_{}", self.pairs) } else { String::new() };
            let names = ["sine", "cosine"].map(|name| format!("{name}{suffix}"));
            if !names.iter().any(is_taken) {
                return names;
            }
        }
    }

    fn visit(&mut self, body: &mut Vec<Stmt>) {
        let mut at = 0;
        while at < body.len() {
            let Some((float, angle, length)) = self.pair(&body[at..]) else {
                // Nothing can be declared in the start of a `for`, or after a label of a `switch`.
                let others = usize::from(matches!(body[at], Stmt::For(_)));
                if !matches!(body[at], Stmt::Switch(..)) {
                    body[at]
                        .children_mut()
                        .1
                        .into_iter()
                        .skip(others)
                        .for_each(|inner| self.visit(inner));
                }
                at += 1;
                continue;
            };
            let [sine, cosine] = self.names();
            for stmt in &mut body[at..at + length] {
                stmt.rewrite_exprs(&mut |node| match node {
                    Expr::Math(name @ ("sin" | "cos"), ty, given)
                        if *ty == float && given[0] == angle =>
                    {
                        *node = if *name == "sin" { &sine } else { &cosine }.into();
                    }
                    _ => {}
                });
            }
            let both = Expr::Math(
                "sincos",
                float,
                vec![angle, Expr::from(&sine).address(), Expr::from(&cosine).address()],
            );
            let ty = Type::from(TypeKind::Float(float));
            let first = at - usize::from(at > 0 && matches!(body[at - 1], Stmt::Beside(_)));
            body.splice(
                first..first,
                stmts!("$ty $sine; $ty $cosine; $both;", ty, sine, cosine, both),
            );
        }
    }
}

/// The sines and cosines that are taken whenever an expression is evaluated.
fn unconditional_calls<'e>(expr: &'e Expr, found: &mut Vec<(&'static str, FloatType, &'e Expr)>) {
    use kernlift_kir::BinaryOp::{And, Or};
    match expr {
        Expr::Math(name @ ("sin" | "cos"), float, given) => found.push((name, *float, &given[0])),
        Expr::Choice(first, ..) | Expr::Binary(And | Or, first, _) => {
            unconditional_calls(first, found)
        }
        // A macro may leave its argument out.
        Expr::Call(name, _) if !name.starts_with("kernlift_") => {}
        _ => expr.operands().into_iter().for_each(|operand| unconditional_calls(operand, found)),
    }
}

pub fn run(items: &mut [Item]) {
    if super::has_storing_macro(items) {
        return;
    }
    for at in 0..items.len() {
        let Item::Function(function) = &items[at] else { continue };
        let jumps =
            function.body.iter().any(|stmt| stmt.any(&|inner| matches!(inner, Stmt::Goto(_))));
        if jumps || !matches!(function.role, Role::Kernel(_) | Role::Device) {
            continue;
        }
        let mut body = function.body.clone();
        Pairing { function, file: items, pairs: 0 }.visit(&mut body);
        items[at] = Function { body, ..function.clone() }.into();
    }
}

#[cfg(test)]
mod tests {
    use kernlift_kir::{Expr, FloatType, Item, items};

    use super::super::assert_gives;
    use super::run;

    /// The text form has only calls.
    fn with_math(mut file: Vec<Item>) -> Vec<Item> {
        let bodies = file.iter_mut().filter_map(|item| {
            if let Item::Function(it) = item { Some(&mut it.body) } else { None }
        });
        for stmt in bodies.flatten() {
            stmt.rewrite_exprs(&mut |node| {
                if let Expr::Call(name, given) = node
                    && let Some(name) = ["sin", "cos"].into_iter().find(|known| known == name)
                {
                    *node = Expr::Math(name, FloatType::Double, given.clone());
                }
            });
        }
        file
    }

    #[test]
    fn one_angle_is_reduced_once() {
        assert_gives(
            |items| run(items),
            with_math(items!(
                "@device void f(double *x, double a, double sine) { x[0] = cos(2 * a); x[1] = sine * sin(2 * a); }"
            )),
            items!(
                "@device void f(double *x, double a, double sine) {
                    double sine_2; double cosine_2; sincos(2 * a, &sine_2, &cosine_2);
                    x[0] = cosine_2; x[1] = sine * sine_2;
                }"
            ),
        );
    }

    #[test]
    fn an_angle_that_may_change_stays() {
        let file = with_math(items!(
            "@device void assigned(double *x, double a) { x[0] = cos(a); a += 1; x[1] = sin(a); }
             @device void stored(double *x) { x[0] = cos(x[0]); x[1] = sin(x[0]); }
             @device void lent(double a) { double *p = &a; *p = cos(a); *p = sin(a); }
             @device void hidden(double *x, double a) { { x[0] = cos(a); double a = 1; x[1] = sin(a); } }
             @device void either(double *x, double a) { x[0] = a > 0 ? cos(a) : sin(a); }"
        ));
        assert_gives(|items| run(items), file.clone(), file);
    }
}
