//! A plan as a Java class, and the native method behind it.

use itertools::Itertools;
use kernlift_generate::text_fingerprint;
use kernlift_kir::java::{Class, Member};
use kernlift_kir::{Expr, Item, Stmt, Type, Variable, expr, stmts};
use kernlift_lower::java::{java_type, jni_function, library_name, native_name, type_letter};

use crate::Plan;
use crate::launch::REASON;
use crate::plan::fresh;
use crate::signature::Passing;
use crate::tokens::is_among;
use crate::usage::Direction;

/// The method of the class that runs the kernel.
pub const METHOD: &str = "run";

/// Those that a kernel may have used as names.
const KEYWORDS: &str = "_ abstract assert boolean byte catch class extends false final finally \
    implements import instanceof interface native new null package private protected public \
    strictfp super synchronized this throw throws transient true try";

/// A parameter of the method.
struct Given {
    name: String,
    /// Of the value, or of an array's elements.
    number: &'static str,
    is_array: bool,
    /// What the native method hands to the wrapper for it.
    argument: Expr,
}

impl Plan<'_> {
    fn given(&self) -> Vec<Given> {
        let names = self.names();
        let usable = |name: &String| match is_among(name, KEYWORDS) {
            true => fresh(name, names.iter()),
            false => name.clone(),
        };
        let passed =
            self.arguments.iter().filter(|argument| argument.parameter.passing != Passing::Shared);
        let listed = passed.map(|argument| {
            let (parameter, name) = (&argument.parameter, usable(&argument.parameter.name));
            let (number, letter, _) = parameter.number.as_ref().map_or(("byte", 'B', 0), java_type);
            let (ty, shown, letter) =
                (Type::named(&parameter.host_type), Expr::text(&name), type_letter(letter));
            let given = format!("java_{name}");
            let argument = match parameter.passing {
                Passing::Number => Expr::from(given).cast(ty),
                Passing::Record => expr!(
                    "kernlift_java_record($given, $shown, $letter, $size)",
                    given,
                    shown,
                    letter,
                    size = parameter.size
                ),
                _ => expr!(
                    "($ty *)kernlift_java_array($given, $shown, $letter, 1, $way)",
                    way = if argument.direction == Direction::In {
                        "KERNLIFT_IN"
                    } else {
                        "KERNLIFT_UPDATE"
                    },
                    ty,
                    given,
                    shown,
                    letter
                ),
            };
            Given { name, number, is_array: parameter.passing != Passing::Number, argument }
        });
        let extras = self.extras.iter().map(usable).map(|name| Given {
            argument: format!("java_{name}").into(),
            name,
            number: "long",
            is_array: false,
        });
        listed.chain(extras).collect()
    }

    pub(crate) fn java_names(&self) -> Vec<String> {
        self.given().into_iter().map(|parameter| parameter.name).collect()
    }

    pub(crate) fn java_prototype(&self, method: &str) -> String {
        let declared = |parameter: &Given| {
            format!(
                "{}{} {}",
                parameter.number,
                if parameter.is_array { "[]" } else { "" },
                parameter.name
            )
        };
        format!("void {method}({})", self.given().iter().map(declared).join(", "))
    }

    /// The class, and the native method, which calls the function in `source`. That method is named
    /// after the source, so that a library which was built from another cannot be linked.
    pub(crate) fn java(&self, name: &str, package: Option<&str>, source: &str) -> (Class, Item) {
        let (given, kernel) = (self.given(), self.kernel.name());
        let symbol = format!("launch_{}", &text_fingerprint(source)[..8]);
        let mut about = vec![format!("Runs the kernel {kernel} on a device and waits for it:")];
        about.extend(self.summary().iter().map(|line| format!("  {line}")));
        about
            .push("If that fails, it changes nothing and throws IllegalStateException.".to_owned());
        let call =
            format!("{symbol}({});", given.iter().map(|parameter| &parameter.name).join(", "));
        let members = vec![
            Member::method(
                "static",
                vec![format!("System.loadLibrary(\"{}\");", library_name(package))],
            ),
            Member::method(format!("private {name}()"), Vec::new()),
            Member {
                about,
                ..Member::method(format!("static {}", self.java_prototype(METHOD)), vec![call])
            },
            Member::declared(format!("private static native {}", self.java_prototype(&symbol))),
        ];
        let class = Class {
            package: package.map(str::to_owned),
            about: Vec::new(),
            name: name.to_owned(),
            members,
        };

        let parameters = given.iter().map(|Given { name, number, is_array, .. }| {
            Variable::new(
                Type::named(format!("j{}", if *is_array { "array" } else { number })),
                format!("java_{name}"),
            )
        });
        let arguments = given.iter().map(|parameter| parameter.argument.clone()).collect_vec();
        let attempt = Stmt::Governed(
            expr!(
                "KERNLIFT_JAVA_INSIST(kernlift_env, kernlift_class, $kernel)",
                kernel = Expr::text(kernel)
            ),
            stmts!("kernlift_java_launched($name($arguments) == 0);", name, arguments),
        );
        let body =
            [vec![attempt], stmts!("kernlift_java_leave_or_throw($reason);", reason = REASON)]
                .concat();
        let result = Type::named("KERNLIFT_JAVA_EXPORT(void)");
        (
            class,
            jni_function(result, native_name(package, name, &symbol), parameters.collect(), body)
                .into(),
        )
    }
}
