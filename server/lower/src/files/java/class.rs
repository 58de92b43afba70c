//! The generated class, which the guard calls.

use itertools::Itertools;
use kernlift_kir::java::{Class, Member};
use kernlift_runtime::Target;

use super::{Bridge, IS_READY, LAUNCH, Variable, capitalised, library_name, native_method_name};

fn lines(text: &str) -> Vec<String> {
    text.lines().map(str::to_owned).collect()
}

fn declared(variable: &Variable) -> String {
    format!("{} {}", variable.java_type(), variable.name)
}

impl<'a> Bridge<'a> {
    fn changed_fields(&self) -> Vec<&Variable<'a>> {
        self.given().filter(|variable| variable.is_result && variable.is_field).collect()
    }

    /// The method that compares fields with what they were, and those that tell the guard.
    fn comparisons(&self) -> Vec<Member> {
        let (class, fields) = (&self.class, self.changed_fields());
        let notes = fields.iter().enumerate().flat_map(|(at, field)| {
            let (name, new) = (&field.name, format!("{}()", field.getter()));
            let flag = format!("{class}.CHANGED.get()[{at}]");
            let holder = self.results(true).iter().position(|array| array.var == field.var);
            match (holder.map(|at| format!("{class}.ARRAYS.get()[{at}]")), field.ty.float()) {
                (Some(holder), _) => {
                    vec![
                        format!("{flag} = {holder} != {name};"),
                        format!("if (!{flag}) {holder} = null;"),
                    ]
                }
                (None, Some(_)) => vec![format!("{flag} = Double.compare({new}, {name}) != 0;")],
                (None, None) => vec![format!("{flag} = {new} != {name};")],
            }
        });
        let head = format!(
            "private static boolean compare({})",
            fields.iter().map(|field| declared(field)).join(", ")
        );
        let compare = Member::method(head, notes.chain(["return true;".to_owned()]).collect());
        let tests = fields.iter().enumerate().map(|(at, field)| {
            Member::method(
                format!("static boolean {}()", field.test()),
                vec![format!("return CHANGED.get()[{at}];")],
            )
            .about(format!(
                "Whether that run changed {}. If not, another thread may own it.",
                field.name
            ))
        });
        tests.chain((!fields.is_empty()).then_some(compare)).collect()
    }

    /// A method that gives what the native `call` does, or false without the library.
    fn entry(&self, head: &str, call: &str) -> Member {
        let class = &self.class;
        let body = format!(
            "try {{\n    return {class}.isLinked && {call};\n}} catch (UnsatisfiedLinkError kernliftError) {{\n    \
             return {class}.unlink();\n}}"
        );
        Member::method(format!("static boolean {head}"), lines(&body))
    }

    fn getter(at: usize, variable: &Variable) -> Member {
        let (mut ty, bits) = (variable.java_type(), format!("NUMBERS.get()[{at}]"));
        let mut modifiers = "static";
        if variable.held.is_some() {
            (ty, modifiers) = ("T".to_owned(), r#"@SuppressWarnings("unchecked") static <T>"#);
        }
        let body = match &*ty {
            _ if variable.is_array() => {
                format!(
                    "{ty} array = ({ty}) ARRAYS.get()[{at}];\nARRAYS.get()[{at}] = null;\nreturn array;"
                )
            }
            "boolean" => format!("return {bits} != 0;"),
            "long" => format!("return {bits};"),
            "double" => format!("return Double.longBitsToDouble({bits});"),
            "float" => format!("return (float) Double.longBitsToDouble({bits});"),
            _ => format!("return ({ty}) {bits};"),
        };
        Member::method(format!("{modifiers} {ty} {}()", variable.getter()), lines(&body))
            .about(format!("What this thread's last run on a device left in {}.", variable.name))
    }

    fn loader(&self) -> [Member; 2] {
        let (library, kernel) = (library_name(self.package()), self.kernel);
        let load = format!(
            r#"try {{
    System.loadLibrary("{library}");
    return true;
}} catch (UnsatisfiedLinkError | SecurityException error) {{
    String trace = System.getenv().getOrDefault("KERNLIFT_TRACE", "");
    if (!trace.isEmpty() && !trace.equals("0"))
        System.err.println("kernlift: {kernel}: fallback: " + "the library is missing or stale: " + error.getMessage());
    return false;
}}"#
        );
        let unlink = format!(
            r#"if (isLinked)
    System.err.println("kernlift: {kernel} runs on the CPU: " + "its library is stale; build the classes and " + "{library} again");
return isLinked = false;"#
        );
        [
            Member::method("private static boolean load()", lines(&load)),
            Member::method("private static synchronized boolean unlink()", lines(&unlink)),
        ]
    }

    pub fn class(&self, symbol: &str, target: Target) -> Class {
        let (class, holders, changed) = (&self.class, self.holders(), self.changed_fields());
        let [launch, is_ready] =
            [LAUNCH, IS_READY].map(|method| native_method_name(method, symbol));
        let (parameters, waits) =
            (self.given().map(declared).collect_vec(), self.footprint.bytecode.runs_code);
        let flags = (!changed.is_empty()).then_some(("CHANGED", "boolean", changed.len()));
        let fields = holders.iter().chain(&flags).map(|(name, item, count)| {
            Member::declared(format!(
                "private static final ThreadLocal<{item}[]> {name} = ThreadLocal.withInitial(() -> new {item}[{count}])"
            ))
        });
        let mut members = fields.collect_vec();
        members.push(Member::declared("private static volatile boolean isLinked = load()"));
        members.push(Member::method(format!("private {class}()"), Vec::new()));
        members.extend(waits.then(|| {
            self.entry("isReady()", &format!("{is_ready}()"))
                .about("Whether the guard may read its arguments, which could initialise a class too early.")
        }));

        let given = self.given().map(|variable| variable.name.clone());
        let arguments = given
            .chain(holders.iter().map(|(name, ..)| format!("{class}.{name}.get()")))
            .join(", ");
        let compare = flags.map(|_| {
            format!(" && compare({})", changed.iter().map(|field| &field.name).join(", "))
        });
        let call = format!("{launch}({arguments}){}", compare.unwrap_or_default());
        members.push(self.entry(&format!("onDevice({})", parameters.join(", ")), &call).about(
            "Does the work on a device and gives true, or changes nothing and gives false.",
        ));
        members.extend(self.numbered_results().map(|(at, variable)| Bridge::getter(at, variable)));
        members.extend(self.comparisons());

        let taken = holders.iter().map(|(name, item, _)| {
            format!("{item}[] kernlift{}", capitalised(&name.to_lowercase()))
        });
        let all = parameters.into_iter().chain(taken).join(", ");
        members.extend(
            waits.then(|| Member::declared(format!("private static native boolean {is_ready}()"))),
        );
        members.push(Member::declared(format!("private static native boolean {launch}({all})")));
        members.extend(self.loader());
        let (extension, library) = (target.extension(), library_name(self.package()));
        Class {
            package: self.package().map(str::to_owned),
            about: vec![format!(
                "The way to {symbol} in {class}.{extension}, which the library {library} holds."
            )],
            name: class.clone(),
            members,
        }
    }
}
