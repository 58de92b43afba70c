//! A plan as a Java class, and the native method behind it.

use itertools::Itertools;
use kernlift_emit::call::{Lines, block, fingerprint, literal, paragraphs, wrapped};
use kernlift_emit::java::{java_type, library_name, native_name};

use crate::Plan;
use crate::plan::fresh;
use crate::print::REASON;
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
    argument: String,
}

impl Plan<'_> {
    fn given(&self) -> Vec<Given> {
        let names = self.names();
        let usable = |name: &String| match is_among(name, KEYWORDS) {
            true => fresh(name, names.iter()),
            false => name.clone(),
        };
        let passed = self.arguments.iter().filter(|own| own.parameter.passing != Passing::Shared);
        let own = passed.map(|argument| {
            let (own, name) = (&argument.parameter, usable(&argument.parameter.name));
            let (number, letter, _) = own.number.as_ref().map_or(("byte", 'B', 0), java_type);
            let (host_type, shown) = (&own.host_type, literal(&name));
            let way = if argument.direction == Direction::In { "IN" } else { "UPDATE" };
            let argument = match own.passing {
                Passing::Number => format!("({host_type})java_{name}"),
                Passing::Record => {
                    format!("kernlift_java_record(java_{name}, {shown}, '{letter}', {})", own.size)
                }
                _ => format!(
                    "({host_type} *)kernlift_java_array(java_{name}, {shown}, '{letter}', 1, KERNLIFT_{way})"
                ),
            };
            Given { name, number, is_array: own.passing != Passing::Number, argument }
        });
        let extras = self.extras.iter().map(usable).map(|name| Given {
            argument: format!("java_{name}"),
            name,
            number: "long",
            is_array: false,
        });
        own.chain(extras).collect()
    }

    pub(crate) fn java_names(&self) -> Vec<String> {
        self.given().into_iter().map(|own| own.name).collect()
    }

    pub(crate) fn java_prototype(&self, method: &str) -> String {
        let declared = |own: &Given| {
            format!("{}{} {}", own.number, if own.is_array { "[]" } else { "" }, own.name)
        };
        format!("void {method}({})", self.given().iter().map(declared).join(", "))
    }

    /// The class, and the native method, which calls the function in `source`. That method is named
    /// after the source, so that a library which was built from another cannot be linked.
    pub(crate) fn java(
        &self,
        class: &str,
        package: Option<&str>,
        source: &Lines,
    ) -> (Lines, Lines) {
        let (given, kernel) = (self.given(), self.kernel.name());
        let symbol = format!("launch_{}", &fingerprint(&source.concat())[..8]);
        let mut about = vec!["/**".to_owned()];
        about.push(format!(" * Runs the kernel {kernel} on a device and waits for it:"));
        about.extend(self.summary().iter().map(|line| format!(" *   {line}")));
        about.push(" * If that fails, it changes nothing and throws IllegalStateException.".into());
        about.push(" */".to_owned());
        let call = format!("{symbol}({});", given.iter().map(|own| &own.name).join(", "));
        let members = paragraphs([
            block("static", vec![format!("System.loadLibrary(\"{}\");", library_name(package))]),
            vec![format!("private {class}() {{}}")],
            [about, wrapped(block(&format!("static {}", self.java_prototype(METHOD)), vec![call]))]
                .concat(),
            wrapped(vec![format!("private static native {};", self.java_prototype(&symbol))]),
        ]);
        let declaring = paragraphs([
            Vec::from_iter(package.map(|own| format!("package {own};"))),
            block(&format!("final class {class}"), members),
        ]);

        let parameters = given.iter().map(|own| {
            format!(", j{} java_{}", if own.is_array { "array" } else { own.number }, own.name)
        });
        let head = format!(
            "KERNLIFT_JAVA_EXPORT(void) {}(JNIEnv *kernlift_env, jclass kernlift_class{})",
            native_name(package, class, &symbol),
            parameters.format("")
        );
        let arguments = given.iter().map(|own| &own.argument).join(", ");
        let attempt = block(
            &format!("KERNLIFT_JAVA_INSIST(kernlift_env, kernlift_class, {})", literal(kernel)),
            vec![format!("kernlift_java_launched({class}({arguments}) == 0);")],
        );
        let end = vec![format!("kernlift_java_leave_or_throw({REASON});")];
        (declaring, wrapped(block(&head, [attempt, end].concat())))
    }
}
