//! What joins a Java method to a launcher: the guard, a class, and that class's native method.

mod class;
mod native;
mod objects;
mod origin;

use itertools::Itertools;
use kernlift_ir::{FloatType, Footprint, Pin, Program, Rank, Storage, Type, VarId};

pub use self::native::{jni_function, type_letter};
use self::objects::Held;
pub use self::origin::CHECK;
use crate::launcher::signature::Signature;
use crate::names::identifier;

/// `SaxpyKernel` for `saxpy`.
pub fn class_name(kernel: &str) -> String {
    format!("{}Kernel", capitalised(kernel))
}

/// One library holds the kernels of a package.
pub fn library_name(package: Option<&str>) -> String {
    let words = package.unwrap_or("kernels").split(|letter: char| !letter.is_ascii_alphanumeric());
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
    let words = package.into_iter().flat_map(|name| name.split('.')).chain([class, method]);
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
    /// What it leads to, unless that is numbers.
    held: Option<Held<'a>>,
    /// Whether the guard passes its value.
    is_given: bool,
    is_result: bool,
    /// Other threads may use a field that this run of the loop leaves alone.
    is_field: bool,
}

impl Variable<'_> {
    fn java_type(&self) -> String {
        let (name, _, dimensions) = java_type(self.ty);
        // The generated class may not be allowed to name the user's.
        self.held.map_or_else(|| format!("{name}{}", "[]".repeat(dimensions)), |_| "Object".into())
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

pub struct Bridge<'a> {
    program: &'a Program,
    signature: &'a Signature,
    footprint: &'a Footprint,
    variables: Vec<Variable<'a>>,
    kernel: &'a str,
    class: String,
}

impl<'a> Bridge<'a> {
    pub(crate) fn new(
        program: &'a Program,
        signature: &'a Signature,
        footprint: &'a Footprint,
        kernel: &'a str,
    ) -> Self {
        let owner = |var: VarId| program.length_of(var).map_or(var, |(array, _)| array);
        let mut variables = Vec::<Variable>::new();
        let outsiders = program.bindings().into_iter().flat_map(|all| &all.objects.outsiders);
        let roots = signature.roots.iter().map(|root| owner(root.var));
        for var in roots.chain(outsiders.copied()).unique() {
            let stem = match program[var].name.trim_start_matches("this.") {
                "this" => "self".to_owned(),
                name => identifier(name),
            };
            let mut names =
                [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}{number}")));
            let is_free = |name: &String| {
                variables.iter().all(|variable| capitalised(&variable.name) != capitalised(name))
            };
            variables.push(Variable {
                var,
                spelling: &program[var].name,
                name: names.find(is_free).unwrap_or_default(),
                ty: &program[var].ty,
                held: Held::of(program, var),
                is_given: !footprint
                    .pins
                    .iter()
                    .any(|pin| matches!(pin, Pin::Unset(unset) if *unset == var)),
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
        self.variables.iter().filter(|variable| variable.is_given)
    }

    fn results(&self, of_arrays: bool) -> Vec<&Variable<'a>> {
        self.variables
            .iter()
            .filter(|variable| variable.is_result && variable.is_array() == of_arrays)
            .collect()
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
        let call = format!(
            "{}.onDevice({})",
            self.class,
            self.given().map(|variable| variable.spelling).join(", ")
        );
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
        let results = self.variables.iter().filter(|variable| variable.is_result);
        let stores = results.map(|variable| {
            let store = format!("{} = {}.{}();", variable.spelling, self.class, variable.getter());
            match variable.is_field {
                true => format!("if ({}.{}()) {store}", self.class, variable.test()),
                false => store,
            }
        });
        stores.collect()
    }

    /// The arrays in which results come back: the name of each, the type of its items, and its size.
    fn holders(&self) -> Vec<(&'static str, &'static str, usize)> {
        let all = [
            ("NUMBERS", "long", self.results(false).len()),
            ("ARRAYS", "Object", self.results(true).len()),
        ];
        all.into_iter().filter(|(.., count)| *count > 0).collect()
    }

    /// The results with their places in those arrays.
    fn numbered_results(&self) -> impl Iterator<Item = (usize, &Variable<'a>)> {
        [false, true]
            .into_iter()
            .flat_map(|of_arrays| self.results(of_arrays).into_iter().enumerate())
    }
}

const LAUNCH: &str = "launch";
const IS_READY: &str = "isReady";

/// A native method ends like its launcher, so that a library with other parameters cannot be linked.
fn native_method_name(method: &str, symbol: &str) -> String {
    format!("{method}_{}", symbol.rsplit('_').next().unwrap_or_default())
}
