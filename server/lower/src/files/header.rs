//! The header that the user's source includes, with the macro behind its guard.

use kernlift_ir::{Dialect, Pin};
use kernlift_kir::{
    Branch, Expr, Function, Item, Macro, Role, Stmt, Storage, Type, Variable, expr, paragraphs,
    stmts, ty,
};
use kernlift_plan::Offload;
use kernlift_runtime::GUARD;

use super::{Lowered, is_defined};
use crate::Request;
use crate::block::Exits;

/// The name of the macro that holds a kernel's manifest.
pub fn manifest_macro(kernel: &str) -> String {
    format!("{kernel}_manifest")
}

/// The opposite of a condition of the preprocessor's.
fn fails(holds: &str) -> Expr {
    let name = |text: &'_ str| {
        let name = text.strip_prefix("defined(")?.strip_suffix(')')?;
        name.chars()
            .all(|letter| letter.is_alphanumeric() || letter == '_')
            .then(|| is_defined(name))
    };
    let opposite = holds.strip_prefix('!').and_then(name);
    opposite.unwrap_or_else(|| name(holds).unwrap_or(Expr::Verbatim(holds.to_owned())).negation())
}

/// The macro that tells whether a compiler which obeys the directives has no device of its own.
fn no_device(dialect: Dialect) -> Vec<Item> {
    let feature = dialect.feature().unwrap_or_default();
    let (declaration, count) = match dialect {
        Dialect::OpenAcc => (
            Item::SystemInclude("openacc.h".into()),
            expr!("acc_get_num_devices(acc_device_not_host)"),
        ),
        _ => {
            let function = Function::new(
                Role::Public,
                Type::int(),
                "omp_get_num_devices",
                Vec::new(),
                Vec::new(),
            );
            (Item::Prototype(function), expr!("omp_get_num_devices()"))
        }
    };
    let define = |value| Item::define(format!("KERNLIFT_NO{feature}_DEVICE"), Some(value));
    vec![
        Item::note(
            "If the compiler has a device of its own, the data may be there, and the work is left to it.",
        ),
        Item::either(
            is_defined(feature),
            vec![declaration, define(expr!("$count == 0", count))],
            vec![define(1.into())],
        ),
    ]
}

/// A macro that is `test` where OpenMP is obeyed, given a `declaration`, and else 1.
fn under_openmp(name: &str, about: &str, declaration: &str, test: Expr) -> Vec<Item> {
    let obeyed = vec![Item::Verbatim(declaration.to_owned()), Item::define(name, Some(test))];
    let either =
        Item::either(is_defined("_OPENMP"), obeyed, vec![Item::define(name, Some(1.into()))]);
    vec![Item::note(about), Item::when(is_defined(name).negation(), vec![either])]
}

/// What a pin needs before the guard's macro.
fn above_macro(pin: &Pin) -> Vec<Item> {
    match pin {
        Pin::Condition { name, holds } => {
            vec![Item::when(
                fails(holds),
                vec![Item::Error(format!(
                    "kernlift: {name} has changed since the kernel was generated"
                ))],
            )]
        }
        Pin::NoDevice(dialect) => no_device(*dialect),
        Pin::NoTeam => under_openmp(
            "KERNLIFT_NO_TEAM",
            "The threads of a team that has been started already share the work themselves.",
            "int omp_in_parallel(void);",
            expr!("!omp_in_parallel()"),
        ),
        Pin::NoTasks => under_openmp(
            "KERNLIFT_NO_TASKS",
            "Waits for the tasks on which the work may depend.",
            "static __inline__ int kernlift_taskwait(void) {\n#pragma omp taskwait\n    return 1;\n}",
            expr!("kernlift_taskwait()"),
        ),
        Pin::Linked(symbol) => vec![Item::Variable(Variable {
            storage: Storage::Weak,
            ..Variable::new(ty!("const char"), symbol)
        })],
        _ => Vec::new(),
    }
}

/// The launch, and then the way out of the block that it has come to.
fn with_exits(launch: Expr, Exits { jumps, value, .. }: &Exits) -> Expr {
    let value =
        value.iter().map(|ty| Variable::new(ty.clone(), "kernlift_value").with_value(0).into());
    let jumps = jumps.iter().zip(2..).map(|(jump, way): (_, i32)| {
        Stmt::when(expr!("kernlift_way == $way", way), vec![jump.clone()])
    });
    Expr::Statements(stmts!(
        "$value const int kernlift_way = $launch; $jumps kernlift_way;",
        value = Vec::<Stmt>::from_iter(value),
        jumps = Vec::from_iter(jumps),
        launch
    ))
}

impl Lowered<'_> {
    fn guard_macro(&self, body: Expr) -> Item {
        let (name, parameters) = (
            format!("{}_on_device", self.request.name),
            self.extraction.signature.variables.clone(),
        );
        Item::Define(Macro { name, parameters: Some(parameters), body: Some(body) })
    }

    /// The branch in which the guard declines, as the platform is not the kernel's.
    fn other_platform(&self, pin: &Pin) -> Option<Branch> {
        let (name, test) = match pin {
            Pin::Platform { name, holds } => (name.clone(), fails(holds)),
            Pin::Functions(names) => {
                (names.join(" or "), names.iter().map(|name| is_defined(name)).reduce(Expr::or)?)
            }
            _ => return None,
        };
        let message = format!(
            "kernlift: {} stays on the CPU, as {name} is not what its kernel was made for",
            self.request.name
        );
        Some(Branch {
            test: Some(test),
            items: vec![Item::Message(message), self.guard_macro(0.into())],
        })
    }

    /// Whether the program has the objects that the kernel has copied from, where their symbols tell.
    pub(super) fn link_test(&self) -> Option<Expr> {
        Expr::all(self.request.footprint.pins.iter().filter_map(|pin| match pin {
            Pin::Linked(symbol) => Some(expr!("&$symbol != 0", symbol)),
            _ => None,
        }))
    }

    /// The launcher's declaration, the manifest and the guard's macro.
    fn interface(&self, symbol: &str) -> Vec<Item> {
        let (Request { name, plan, has_manifest, .. }, extraction) =
            (self.request, &self.extraction);
        let (signature, is_loop) = (&extraction.signature, matches!(plan, Offload::Loop(_)));
        let types =
            signature.types.iter().cloned().chain(signature.types.is_empty().then(Type::void));
        let declaration = Expr::call(
            "KERNLIFT_DECLARE",
            [symbol.into()].into_iter().chain(types.map(Expr::Type)),
        );
        let manifest = has_manifest.then(|| manifest_macro(name));
        let sources = if is_loop { "KERNLIFT_SOURCES" } else { "KERNLIFT_BARE_SOURCES" };
        let handover =
            manifest.iter().map(|name| Expr::call(sources, [symbol.into(), name.as_str().into()]));
        let handover = Vec::from_iter(handover);
        let manifest = manifest.map(|manifest| Item::define(manifest, Some(Expr::text(""))));

        let launch = extraction
            .exits
            .iter()
            .fold(Expr::call(symbol, signature.arguments.clone()), with_exits);
        let [declining, stopping] = [false, true].map(|stops| {
            extraction
                .pins
                .iter()
                .filter(move |pin| pin.subject.is_some() == stops)
                .map(|pin| pin.test.clone())
        });
        let conditions = Expr::all(declining).map(|all| match has_manifest {
            true => Expr::call("KERNLIFT_GIVEN_THAT", [symbol.into(), Expr::text(name), all]),
            false => all,
        });
        let linked = self.link_test().map(|all| {
            all.or(Expr::call(format!("kernlift_guard_{symbol}"), [Expr::text(name), 0.into()]))
        });
        let pins = conditions.into_iter().chain(linked).chain(stopping);
        let all = Expr::all(pins.chain(signature.tests.clone()).chain(handover).chain([launch]))
            .expect("there is the launch");
        // Without this, a compiler warns that the function may end without a value.
        let never = extraction.exits.iter().filter(|exits| exits.is_certain);
        let all = never.fold(all, |all, _| all.and(0.into()));
        let body = if is_loop { expr!("KERNLIFT_GUARD($symbol, $all)", symbol, all) } else { all };
        let what = if is_loop { "loop" } else { "block" };
        let about = format!(
            "Gives 1 if a device has run the {what}, or else changes nothing. The pins catch edits."
        );
        let parts = [
            Some(Item::Invocation(declaration)),
            Some(Item::note(about)),
            Some(self.guard_macro(body)),
            manifest,
        ];
        parts.into_iter().flatten().collect()
    }

    pub fn header(&self, symbol: &str) -> Vec<Item> {
        let Request { footprint, runtime_folder, .. } = self.request;
        let mut is_lacking = is_defined("KERNLIFT_CPU_ONLY");
        if self.extraction.exits.is_some() {
            is_lacking = is_lacking.or(expr!("!(defined(__GNUC__) || defined(__clang__))"));
        }
        let (include, conditions) = (
            Item::Include(format!("{runtime_folder}/{GUARD}")),
            footprint.pins.iter().flat_map(above_macro),
        );
        let items = match Vec::from_iter(conditions) {
            conditions if conditions.is_empty() => [vec![include], self.interface(symbol)].concat(),
            conditions => {
                paragraphs(Item::Blank, [vec![include], conditions, self.interface(symbol)])
            }
        };
        let mut branches =
            vec![Branch { test: Some(is_lacking), items: vec![self.guard_macro(0.into())] }];
        branches.extend(footprint.pins.iter().filter_map(|pin| self.other_platform(pin)));
        branches.push(Branch { test: None, items });
        vec![Item::once(
            &format!("KERNLIFT_{}", symbol.to_uppercase()),
            vec![Item::Conditional(branches)],
        )]
    }
}
