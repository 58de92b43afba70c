//! The native method, which runs the launcher on copies of Java's arrays.

use kernlift_ir::{IntType, VarId};
use kernlift_kir::{
    Expr, Function, Item, Role, Stmt, Storage, Type, Variable, expr, paragraphs, stmts, ty,
};

use super::{Bridge, LAUNCH, java_type, native_method_name, native_name};
use crate::code::types::plain;
use crate::launcher::signature::Root;

/// The letter by which the JVM knows a type of numbers.
pub fn type_letter(letter: char) -> Expr {
    Expr::int(&format!("'{letter}'"), IntType::INT)
}

/// A function that the JVM calls, with JNI's own parameters before the others.
pub fn jni_function(
    result: Type,
    name: String,
    parameters: Vec<Variable>,
    body: Vec<Stmt>,
) -> Function {
    let first = vec![
        Variable::new(ty!("JNIEnv *"), "kernlift_env"),
        Variable::new(ty!("jclass"), "kernlift_class"),
    ];
    Function::new(Role::Public, result, name, [first, parameters].concat(), body)
}

/// The parts of the native method's body.
#[derive(Default)]
struct Body {
    /// The variables that results come back in, and their first values.
    before: Vec<Stmt>,
    /// What may leave at an exception.
    attempt: Vec<Stmt>,
    arguments: Vec<Expr>,
}

impl Bridge<'_> {
    /// The value of one of the launcher's variables, from the native method's parameters.
    fn value(&self, var: VarId, is_written: bool) -> Option<Expr> {
        let (array, depth) = self.program.length_of(var).unzip();
        let variable = self.given().find(|variable| variable.var == array.unwrap_or(var))?;
        let (given, name) =
            (Expr::from(format!("java_{}", variable.name)), Expr::text(variable.spelling));
        let direction = if is_written { "KERNLIFT_UPDATE" } else { "KERNLIFT_IN" };
        if let Some(held) = variable.held {
            return Some(self.held_value(held, [given, name], depth, direction));
        }
        let (_, letter, dimensions) = java_type(variable.ty);
        let described = vec![given.clone(), name.clone(), type_letter(letter), dimensions.into()];
        Some(match depth {
            None if !variable.is_array() => given,
            None => expr!("kernlift_java_array($described, $direction)", described, direction),
            Some(0) => Expr::call("kernlift_java_length", [given, name]),
            Some(depth) => expr!("kernlift_java_lengths($described, $depth)", described, depth),
        })
    }

    fn pass(&self, root: &Root, passed_as: &Type, body: &mut Body) {
        let (source, value) = (&self.program[root.var], self.value(root.var, root.is_written));
        let is_pointer = passed_as.target().is_some();
        let cast = |value: Expr| if is_pointer { value.cast(passed_as.clone()) } else { value };
        if !root.is_by_address {
            let value = value.unwrap_or(0.into());
            return body.arguments.push(match (root.is_first, is_pointer) {
                (false, _) => cast(value),
                (true, false) => expr!("KERNLIFT_ITEM(($passed_as *)$value, 0)", passed_as, value),
                (true, true) => expr!("&KERNLIFT_ITEM($value, 0)", value = cast(value)),
            });
        }
        let variable = self.variables.iter().find(|variable| variable.var == root.var);
        let name = format!(
            "new_{}",
            variable
                .map_or((body.arguments.len() + 1).to_string(), |variable| variable.name.clone())
        );
        let is_held = variable.is_some_and(|variable| variable.held.is_some());
        let (result, ty) =
            (Expr::from(&name), if is_held { Type::void().pointer() } else { plain(&source.ty) });
        body.before.push(
            Variable { storage: Storage::ThreadLocal, ..Variable::new(ty.clone(), name) }.into(),
        );
        match value {
            value if source.ty.pointee().is_some() => body.attempt.push(
                result.clone().assign(value.map_or("NULL".into(), |value| value.cast(ty))).into(),
            ),
            Some(value) if variable.is_none() => {
                body.attempt.push(result.clone().assign(value).into())
            }
            value => body.before.extend(value.map(|value| result.clone().assign(value).into())),
        }
        body.arguments.push(cast(result.address()));
    }

    pub(in crate::files) fn native_method(&self, symbol: &str) -> Vec<Item> {
        let mut body = Body { attempt: self.outsiders(), ..Body::default() };
        for (root, passed_as) in self.signature.roots.iter().zip(&self.signature.types) {
            self.pass(root, passed_as, &mut body);
        }
        let Body { before, mut attempt, arguments } = body;
        attempt.extend(stmts!("kernlift_java_launched($symbol($arguments));", symbol, arguments));
        let attempt = Stmt::Governed(
            expr!("KERNLIFT_JAVA_ATTEMPT(kernlift_env, kernlift_class, &kernlift_origin)"),
            attempt,
        );
        let results = self.numbered_results().map(|(at, variable)| {
            let (kind, holder) = match variable.ty.float() {
                _ if variable.is_array() => ("array", "kernlift_arrays"),
                Some(_) => ("real", "kernlift_numbers"),
                None => ("integer", "kernlift_numbers"),
            };
            Expr::call(
                format!("kernlift_java_give_{kind}"),
                [holder.into(), at.into(), format!("new_{}", variable.name).into()],
            )
            .into()
        });
        let body =
            [before, vec![attempt], results.collect(), stmts!("return kernlift_java_leave();")]
                .concat();
        let method =
            self.method(&native_method_name(LAUNCH, symbol), self.native_parameters(), body);
        let about = format!("{}.onDevice: runs the launcher on copies of the arrays.", self.class);
        paragraphs(
            Item::Blank,
            [self.origin(symbol), self.class_tables(), vec![method.noted(about).into()]],
        )
    }

    /// The parameters of the native method that launches, after JNI's own.
    pub(super) fn native_parameters(&self) -> Vec<Variable> {
        let given = self.given().map(|variable| match java_type(variable.ty) {
            _ if variable.held.is_some() => {
                ("jobject".to_owned(), format!("java_{}", variable.name))
            }
            (name, _, 0) => (format!("j{name}"), format!("java_{}", variable.name)),
            _ => ("jarray".to_owned(), format!("java_{}", variable.name)),
        });
        let holders = self.holders().into_iter().map(|(name, item, _)| {
            (format!("j{}Array", item.to_lowercase()), format!("kernlift_{}", name.to_lowercase()))
        });
        given.chain(holders).map(|(ty, name)| Variable::new(Type::named(ty), name)).collect()
    }

    pub(super) fn method(
        &self,
        name: &str,
        parameters: Vec<Variable>,
        body: Vec<Stmt>,
    ) -> Function {
        jni_function(
            ty!("KERNLIFT_JAVA_METHOD"),
            native_name(self.package(), &self.class, name),
            parameters,
            body,
        )
    }
}
