//! What joins a Java method to a launcher: the guard, a class, and that class's native method.

mod origin;

use itertools::Itertools;
use kernlift_ir::{FloatType, Footprint, Pin, Program, Rank, Storage, Type, VarId};

pub(crate) use self::origin::CHECK;
pub use self::origin::changes;
use crate::Target;
use crate::names::identifier;
use crate::printer::Signature;
use crate::text::{Lines, block, literal, paragraphs, wrapped};

/// `SaxpyKernel` for `saxpy`.
pub fn class_name(kernel: &str) -> String {
    format!("{}Kernel", capitalised(kernel))
}

/// One library holds the kernels of a package.
pub fn library_name(package: Option<&str>) -> String {
    let words = package.unwrap_or("kernels").split(|own: char| !own.is_ascii_alphanumeric());
    ["kernlift"].into_iter().chain(words.filter(|word| !word.is_empty())).join("_")
}

pub fn capitalised(word: &str) -> String {
    let mut letters = word.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// The C name of a native method.
pub fn native_name(package: Option<&str>, class: &str, method: &str) -> String {
    let escaped = |name: &str| -> String {
        let units = name.encode_utf16().map(|unit| match u8::try_from(unit).map(char::from) {
            Ok('_') => "_1".to_owned(),
            Ok(letter) if letter.is_ascii_alphanumeric() => letter.to_string(),
            _ => format!("_0{unit:04x}"),
        });
        units.collect()
    };
    let words = package.into_iter().flat_map(|own| own.split('.')).chain([class, method]);
    format!("Java_{}", words.map(escaped).join("_"))
}

/// The name of a type's numbers, its letter for the JVM, and the number of its dimensions.
pub fn java_type(ty: &Type) -> (&'static str, char, usize) {
    if let Some(item) = ty.pointee() {
        let (name, letter, dimensions) = java_type(item);
        return (name, letter, dimensions + 1);
    }
    let (name, letter) = match (ty.float(), ty.int().map(|int| (int.rank, int.bits, int.signed))) {
        (Some(FloatType::Single), _) => ("float", 'F'),
        (Some(FloatType::Double), _) => ("double", 'D'),
        (_, Some((Rank::Bool, ..))) => ("boolean", 'Z'),
        (_, Some((_, 8, _))) => ("byte", 'B'),
        (_, Some((_, 16, true))) => ("short", 'S'),
        (_, Some((_, 16, false))) => ("char", 'C'),
        (_, Some((_, 32, _))) => ("int", 'I'),
        _ => ("long", 'J'),
    };
    (name, letter, 0)
}

/// A variable or a field of the user's that the launcher gets, or gets the lengths of.
struct Variable<'a> {
    var: VarId,
    spelling: &'a str,
    /// In the class, and with a prefix in the native method.
    name: String,
    ty: &'a Type,
    /// Whether the guard passes its value.
    is_given: bool,
    is_result: bool,
    /// Other threads may use a field that this run of the loop leaves alone.
    is_field: bool,
}

impl Variable<'_> {
    fn java_type(&self) -> String {
        let (name, _, dimensions) = java_type(self.ty);
        format!("{name}{}", "[]".repeat(dimensions))
    }

    fn getter(&self) -> String {
        format!("new{}", capitalised(&self.name))
    }

    /// The method that says whether a field has a new value.
    fn test(&self) -> String {
        format!("hasNew{}", capitalised(&self.name))
    }

    fn is_array(&self) -> bool {
        self.ty.pointee().is_some()
    }
}

pub(crate) struct Bridge<'a> {
    program: &'a Program,
    signature: &'a Signature,
    footprint: &'a Footprint,
    variables: Vec<Variable<'a>>,
    kernel: &'a str,
    class: String,
}

impl<'a> Bridge<'a> {
    pub fn new(
        program: &'a Program,
        signature: &'a Signature,
        footprint: &'a Footprint,
        kernel: &'a str,
    ) -> Self {
        let own = |var: VarId| program.length_of(var).map_or(var, |(array, _)| array);
        let mut variables = Vec::<Variable>::new();
        for var in signature.roots.iter().map(|root| own(root.var)).unique() {
            let stem = identifier(program[var].name.trim_start_matches("this."));
            let mut names =
                [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}{number}")));
            let is_free = |name: &String| {
                variables.iter().all(|own| capitalised(&own.name) != capitalised(name))
            };
            variables.push(Variable {
                var,
                spelling: &program[var].name,
                name: names.find(is_free).unwrap_or_default(),
                ty: &program[var].ty,
                is_given: !footprint
                    .pins
                    .iter()
                    .any(|pin| matches!(pin, Pin::Unset(own) if *own == var)),
                is_field: program[var].storage == Storage::Static,
                is_result: signature.roots.iter().any(|root| root.var == var && root.is_by_address),
            });
        }
        Bridge { program, signature, footprint, variables, kernel, class: class_name(kernel) }
    }

    fn package(&self) -> Option<&'a str> {
        self.program.bindings()?.package.as_deref()
    }

    fn given(&self) -> impl Iterator<Item = &Variable<'a>> {
        self.variables.iter().filter(|own| own.is_given)
    }

    fn results(&self, of_arrays: bool) -> Vec<&Variable<'a>> {
        self.variables.iter().filter(|own| own.is_result && own.is_array() == of_arrays).collect()
    }

    /// What the guard's `!` applies to.
    pub fn call(&self) -> String {
        let is_ready =
            self.footprint.bytecode.runs_code.then(|| format!("{}.isReady()", self.class));
        self.call_after(is_ready)
    }

    /// The same without `isReady`, which is no part of a launcher's name.
    pub fn identity(&self) -> String {
        self.call_after(None)
    }

    fn call_after(&self, first: Option<String>) -> String {
        let call =
            format!("{}.onDevice({})", self.class, self.given().map(|own| own.spelling).join(", "));
        let objects = self.footprint.pins.iter().filter_map(|pin| match pin {
            Pin::Present(object) => Some(format!("{object} != null")),
            _ => None,
        });
        match first.into_iter().chain(objects).join(" && ") {
            tests if tests.is_empty() => call,
            tests => format!("({tests} && {call})"),
        }
    }

    /// The statements of the guard's `else`.
    pub fn stores(&self) -> Vec<String> {
        let results = self.variables.iter().filter(|own| own.is_result);
        let stores = results.map(|variable| {
            let store = format!("{} = {}.{}();", variable.spelling, self.class, variable.getter());
            match variable.is_field {
                true => format!("if ({}.{}()) {store}", self.class, variable.test()),
                false => store,
            }
        });
        stores.collect()
    }

    fn changed_fields(&self) -> Vec<&Variable<'a>> {
        self.given().filter(|variable| variable.is_result && variable.is_field).collect()
    }

    /// The method that compares fields with what they were, and those that tell the guard.
    fn comparisons(&self) -> Vec<Lines> {
        let (class, fields) = (&self.class, self.changed_fields());
        let notes = fields.iter().enumerate().flat_map(|(at, field)| {
            let (name, new) = (&field.name, format!("{}()", field.getter()));
            let flag = format!("{class}.CHANGED.get()[{at}]");
            let held = self.results(true).iter().position(|array| array.var == field.var);
            match (held.map(|at| format!("{class}.ARRAYS.get()[{at}]")), field.ty.float()) {
                (Some(held), _) => {
                    vec![
                        format!("{flag} = {held} != {name};"),
                        format!("if (!{flag}) {held} = null;"),
                    ]
                }
                (None, Some(_)) => vec![format!("{flag} = Double.compare({new}, {name}) != 0;")],
                (None, None) => vec![format!("{flag} = {new} != {name};")],
            }
        });
        let parameters = fields.iter().map(|field| format!("{} {}", field.java_type(), field.name));
        let head = format!("private static boolean compare({})", parameters.format(", "));
        let compare = block(&head, notes.chain(["return true;".to_owned()]).collect());
        let tests = fields.iter().enumerate().map(|(at, field)| {
            let about = format!(
                "/** Whether that run changed {}. If not, another thread may own it. */",
                field.name
            );
            let body = vec![format!("return CHANGED.get()[{at}];")];
            [vec![about], block(&format!("static boolean {}()", field.test()), body)].concat()
        });
        tests.chain((!fields.is_empty()).then_some(compare)).collect()
    }

    /// The arrays in which results come back: the name of each, the type of its items, and its size.
    fn holders(&self) -> Vec<(&'static str, &'static str, usize)> {
        let all = [
            ("NUMBERS", "long", self.results(false).len()),
            ("ARRAYS", "Object", self.results(true).len()),
        ];
        all.into_iter().filter(|(.., count)| *count > 0).collect()
    }

    pub fn class(&self, symbol: &str, target: Target) -> Lines {
        let (class, holders) = (&self.class, self.holders());
        let parameters =
            self.given().map(|own| format!("{} {}", own.java_type(), own.name)).collect_vec();
        let changed = self.changed_fields();
        let flags = (!changed.is_empty()).then_some(("CHANGED", "boolean", changed.len()));
        let compare = flags.map(|_| {
            format!(" && compare({})", changed.iter().map(|field| &field.name).join(", "))
        });
        let fields = holders.iter().chain(&flags).map(|(name, item, count)| {
            format!("private static final ThreadLocal<{item}[]> {name} = ThreadLocal.withInitial(() -> new {item}[{count}]);")
        });
        let arguments = self.given().map(|own| own.name.clone());
        let arguments = arguments
            .chain(holders.iter().map(|(name, ..)| format!("{class}.{name}.get()")))
            .join(", ");
        let (launch, is_ready) = (native(LAUNCH, symbol), native(IS_READY, symbol));
        let entry = |about: &str, head: String, call: String| {
            let body = CALL.replace("CLASS", class).replace("NATIVE", &call);
            let body = body.lines().map(str::to_owned).collect();
            [vec![format!("/** {about} */")], block(&format!("static boolean {head}"), body)]
                .concat()
        };
        let waits = self.footprint.bytecode.runs_code;
        let getters = [false, true]
            .into_iter()
            .flat_map(|of_arrays| self.results(of_arrays).into_iter().enumerate());
        let getters = getters.map(|(at, own)| {
            let (ty, bits) = (own.java_type(), format!("NUMBERS.get()[{at}]"));
            let body = match &*ty {
                _ if own.is_array() => vec![
                    format!("{ty} array = ({ty}) ARRAYS.get()[{at}];"),
                    format!("ARRAYS.get()[{at}] = null;"),
                    "return array;".to_owned(),
                ],
                "boolean" => vec![format!("return {bits} != 0;")],
                "long" => vec![format!("return {bits};")],
                "double" => vec![format!("return Double.longBitsToDouble({bits});")],
                "float" => vec![format!("return (float) Double.longBitsToDouble({bits});")],
                _ => vec![format!("return ({ty}) {bits};")],
            };
            let about =
                format!("/** What this thread's last run on a device left in {}. */", own.name);
            [vec![about], block(&format!("static {ty} {}()", own.getter()), body)].concat()
        });
        let taken = holders.iter().map(|(name, item, _)| {
            format!("{item}[] kernlift{}", capitalised(&name.to_lowercase()))
        });
        let members = [
            fields.chain(["private static volatile boolean isLinked = load();".to_owned()]).collect(),
            vec![format!("private {class}() {{}}")],
            Vec::from_iter(waits.then(|| entry(
                "Whether the guard may read its arguments, which could initialise a class too early.",
                "isReady()".to_owned(),
                format!("{is_ready}()"),
            ))).concat(),
            entry(
                "Does the work on a device and gives true, or changes nothing and gives false.",
                format!("onDevice({})", parameters.join(", ")),
                format!("{launch}({arguments}){}", compare.unwrap_or_default()),
            ),
        ];
        let rest = [
            Vec::from_iter(waits.then(|| format!("private static native boolean {is_ready}();"))),
            vec![format!(
                "private static native boolean {launch}({});",
                parameters.iter().cloned().chain(taken).join(", ")
            )],
            loader(self.package(), self.kernel),
        ];
        let about = format!(
            "/** The way to {symbol} in {class}.{}, which the library {} holds. */",
            target.extension(),
            library_name(self.package())
        );
        let body = block(
            &format!("final class {class}"),
            paragraphs(members.into_iter().chain(getters).chain(self.comparisons()).chain(rest)),
        );
        wrapped(paragraphs([
            Vec::from_iter(self.package().map(|own| format!("package {own};"))),
            [vec![about], body].concat(),
            self.record(),
        ]))
    }

    /// The value of one of the launcher's variables, from the native method's parameters.
    fn value(&self, var: VarId, is_written: bool) -> Option<String> {
        let (array, depth) = self.program.length_of(var).unzip();
        let own = self.given().find(|own| own.var == array.unwrap_or(var))?;
        let (given, (_, letter, dimensions)) = (format!("java_{}", own.name), java_type(own.ty));
        let described = format!("{given}, {}, '{letter}', {dimensions}", literal(own.spelling));
        Some(match depth {
            None if !own.is_array() => given,
            None => format!(
                "kernlift_java_array({described}, KERNLIFT_{})",
                if is_written { "UPDATE" } else { "IN" }
            ),
            Some(0) => format!("kernlift_java_length({given}, {})", literal(own.spelling)),
            Some(depth) => format!("kernlift_java_lengths({described}, {depth})"),
        })
    }

    pub fn native_method(&self, symbol: &str, target: Target) -> Lines {
        let in_dialect =
            |ty: String| if target == Target::Cuda { ty.replace("_Bool", "bool") } else { ty };
        let (mut cells, mut before, mut attempt, mut arguments) = (vec![], vec![], vec![], vec![]);
        for (root, passed_as) in self.signature.roots.iter().zip(&self.signature.types) {
            let (own, value) = (&self.program[root.var], self.value(root.var, root.is_written));
            let cast = in_dialect(if passed_as.ends_with('*') {
                format!("({passed_as})")
            } else {
                String::new()
            });
            if !root.is_by_address {
                let value = value.unwrap_or("0".to_owned());
                arguments.push(match (root.is_first, &*cast) {
                    (false, _) => format!("{cast}{value}"),
                    (true, "") => format!("KERNLIFT_ITEM(({passed_as} *){value}, 0)"),
                    (true, _) => format!("&KERNLIFT_ITEM({cast}{value}, 0)"),
                });
                continue;
            }
            let (cell, ty) = (
                format!("new_{}", cells.len() + 1),
                in_dialect(crate::printer::pointer_name(&own.ty)),
            );
            let variable = self.variables.iter().find(|variable| variable.var == root.var);
            let cell = variable.map_or(cell, |own| format!("new_{}", own.name));
            cells.push(format!(
                "static KERNLIFT_THREAD_LOCAL {ty}{}{cell};",
                if ty.ends_with('*') { "" } else { " " }
            ));
            match value {
                Some(value) if own.ty.pointee().is_some() => {
                    attempt.push(format!("{cell} = ({ty}){value};"))
                }
                None if own.ty.pointee().is_some() => attempt.push(format!("{cell} = NULL;")),
                Some(value) if variable.is_none() => attempt.push(format!("{cell} = {value};")),
                value => before.extend(value.map(|value| format!("{cell} = {value};"))),
            }
            arguments.push(format!("{cast}&{cell}"));
        }
        attempt.push(format!("kernlift_java_launched({symbol}({}));", arguments.join(", ")));
        let results = [false, true]
            .into_iter()
            .flat_map(|of_arrays| self.results(of_arrays).into_iter().enumerate());
        let results = results.map(|(at, own)| {
            let (kind, holder) = match own.ty.float() {
                _ if own.is_array() => ("array", "arrays"),
                Some(_) => ("real", "numbers"),
                None => ("integer", "numbers"),
            };
            format!("kernlift_java_give_{kind}(kernlift_{holder}, {at}, new_{});", own.name)
        });
        let head = self.native_head(&native(LAUNCH, symbol), self.native_parameters());
        let attempt =
            block("KERNLIFT_JAVA_ATTEMPT(kernlift_env, kernlift_class, &kernlift_origin)", attempt);
        let body = [
            cells,
            before,
            attempt,
            results.collect(),
            vec!["return kernlift_java_leave();".to_owned()],
        ];
        let about =
            format!("/* {}.onDevice: runs the launcher on copies of the arrays. */", self.class);
        paragraphs([
            self.origin(symbol),
            [vec![about], wrapped(block(&head, body.concat()))].concat(),
        ])
    }

    /// The type and the name of each parameter of the native method that launches, after JNI's own.
    fn native_parameters(&self) -> Vec<(String, String)> {
        let given = self.given().map(|variable| match java_type(variable.ty) {
            (name, _, 0) => (format!("j{name}"), format!("java_{}", variable.name)),
            _ => ("jarray".to_owned(), format!("java_{}", variable.name)),
        });
        let holders = self.holders().into_iter().map(|(name, item, _)| {
            (format!("j{}Array", item.to_lowercase()), format!("kernlift_{}", name.to_lowercase()))
        });
        given.chain(holders).collect()
    }

    fn native_head(&self, method: &str, parameters: Vec<(String, String)>) -> String {
        format!(
            "KERNLIFT_JAVA_METHOD {}(JNIEnv *kernlift_env, jclass kernlift_class{})",
            native_name(self.package(), &self.class, method),
            parameters.iter().map(|(ty, name)| format!(", {ty} {name}")).join("")
        )
    }
}

const LAUNCH: &str = "launch";
const IS_READY: &str = "isReady";

/// A native method ends like its launcher, so that a library with other parameters cannot be linked.
fn native(method: &str, symbol: &str) -> String {
    format!("{method}_{}", symbol.rsplit('_').next().unwrap_or_default())
}

const CALL: &str = "\
try {
    return CLASS.isLinked && NATIVE;
} catch (UnsatisfiedLinkError kernliftError) {
    return CLASS.unlink();
}";

const LOADER: &str = r#"private static boolean load() {
    try {
        System.loadLibrary("LIBRARY");
        return true;
    } catch (UnsatisfiedLinkError | SecurityException error) {
        String trace = System.getenv().getOrDefault("KERNLIFT_TRACE", "");
        if (!trace.isEmpty() && !trace.equals("0"))
            System.err.println("kernlift: KERNEL: fallback: the library is missing or stale: "
                    + error.getMessage());
        return false;
    }
}

private static synchronized boolean unlink() {
    if (isLinked)
        System.err.println("kernlift: KERNEL runs on the CPU: its library is stale; "
                + "build the classes and LIBRARY again");
    return isLinked = false;
}"#;

fn loader(package: Option<&str>, kernel: &str) -> Lines {
    let line = |line: &str| match line.contains("LIBRARY") {
        true => line.replace("LIBRARY", &library_name(package)),
        false => line.replace("KERNEL", kernel),
    };
    LOADER.lines().map(line).collect()
}
