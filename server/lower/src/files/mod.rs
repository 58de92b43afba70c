//! The generated files as wholes, around what has been lowered.

mod header;
pub mod java;
mod pins;

use kernlift_kir::{
    Expr, Function, Item, Role, Stmt, Storage, Type, Variable, expr, items, paragraphs,
};
use kernlift_plan::Offload;
use kernlift_runtime::{Target, entry};

pub use self::header::manifest_macro;
use self::java::Bridge;
pub use self::pins::{Pin, char_check};
use crate::launcher::Extraction;
use crate::{Request, passes};

/// An extraction whose launcher has yet to get its symbol.
pub struct Lowered<'a> {
    request: Request<'a>,
    extraction: Extraction,
}

pub fn is_defined(name: &str) -> Expr {
    Expr::call("defined", [name.into()])
}

/// What a kernel's file holds unless it is built for the CPU alone.
pub fn unless_cpu_only(items: Vec<Item>) -> Item {
    Item::when(is_defined("KERNLIFT_CPU_ONLY").negation(), items)
}

/// Takes the comments out, and empties the literals.
fn remove_prose(body: &mut Vec<Stmt>) {
    body.retain(Stmt::is_code);
    for stmt in body {
        let (exprs, bodies) = stmt.children_mut();
        bodies.into_iter().for_each(remove_prose);
        for expr in exprs {
            expr.rewrite(&mut |node| {
                if let Expr::Text(text) = node {
                    text.clear();
                }
            });
        }
    }
}

impl<'a> Lowered<'a> {
    pub(crate) fn new(request: Request<'a>, extraction: Extraction) -> Lowered<'a> {
        Lowered { request, extraction }
    }

    /// What the guard passes, and as which types.
    pub fn arguments(&self) -> (&[Expr], &[Type]) {
        (&self.extraction.signature.arguments, &self.extraction.signature.types)
    }

    pub fn pins(&self) -> &[Pin] {
        &self.extraction.pins
    }

    /// The call for a guard in C: `saxpy_on_device(n, a, x, y)`.
    pub fn guard_call(&self) -> Expr {
        let variables = self.extraction.signature.variables.iter().map(Expr::from);
        Expr::call(format!("{}_on_device", self.request.name), variables)
    }

    /// For Java, what joins the user's method to the launcher.
    pub fn bridge(&self) -> Option<Bridge<'_>> {
        let (program, Request { footprint, name, .. }) = (self.request.program(), self.request);
        program
            .bindings()
            .map(|_| Bridge::new(program, &self.extraction.signature, footprint, name))
    }

    /// The host's functions, which decide what is checked and copied. Their messages and comments
    /// are left out, since those quote the source as it is laid out.
    pub fn decisions(&self) -> Vec<Item> {
        let (Extraction { device, host, .. }, launcher) =
            (&self.extraction, self.launcher("launcher"));
        let functions =
            device.iter().chain(host).chain([&launcher]).filter_map(|item| match item {
                Item::Function(function @ Function { role: Role::Host | Role::Launcher, .. }) => {
                    let mut function = Function { comments: Vec::new(), ..function.clone() };
                    remove_prose(&mut function.body);
                    Some(function.into())
                }
                _ => None,
            });
        functions.collect()
    }

    fn launcher(&self, symbol: &str) -> Item {
        let Extraction { signature, body, .. } = &self.extraction;
        Function::new(
            Role::Launcher,
            Type::int(),
            symbol,
            signature.parameters.clone(),
            body.clone(),
        )
        .into()
    }

    /// The OpenCL source, and the runtime's record of each of its kernels.
    fn opencl_program(&self) -> Vec<Item> {
        let Extraction { device, source, built, kernels, .. } = &self.extraction;
        // The kernels are built together, so that each has the needs of all, but its own shape.
        let needs =
            std::collections::BTreeSet::from_iter(kernels.iter().flat_map(|kernel| &kernel.needs));
        let fusing = if self.request.effective_options().is_exact() {
            "KERNLIFT_UNFUSED"
        } else {
            "KERNLIFT_FUSED"
        };
        let programs = kernels.iter().map(|kernel| {
            let flags = needs.iter().map(|need| need.constant()).chain([fusing.into()]);
            let flags =
                flags.fold(kernel.shape.constant(), |all, flag| expr!("$all | $flag", all, flag));
            let arguments = built.iter().map(Expr::from).chain([
                Expr::text(&kernel.name),
                source.into(),
                flags,
            ]);
            let value = Expr::call(
                if built.is_some() { "KERNLIFT_PART_OF" } else { "KERNLIFT_PROGRAM" },
                arguments,
            );
            let variable =
                Variable::new(Type::named("kernlift_program"), &kernel.program).with_value(value);
            Item::Variable(Variable { storage: Storage::Static, ..variable })
        });
        let built = built
            .iter()
            .flat_map(|built| items!("static cl_program $built[KERNLIFT_MAX_CHOSEN];", built));
        [Item::Program(source.clone(), device.clone())]
            .into_iter()
            .chain(built)
            .chain(programs)
            .collect()
    }

    /// The file with the kernel and its launcher.
    pub fn kernel_file(&self, symbol: &str) -> Vec<Item> {
        let Request { plan, target, options, runtime_folder, has_manifest, .. } = self.request;
        let (bridge, is_loop) = (self.bridge(), matches!(plan, Offload::Loop(_)));
        let ending = [
            vec![self.launcher(symbol)],
            bridge.iter().flat_map(|bridge| bridge.native_method(symbol)).collect(),
        ];
        let mut code = match target {
            // The namespace lets a helper keep a name that CUDA's library has too.
            Target::Cuda => {
                let parts = [self.extraction.device.clone()].into_iter().chain(ending);
                vec![Item::Namespace(
                    format!("{symbol}_code"),
                    [vec![Item::Blank], paragraphs(Item::Blank, parts)].concat(),
                )]
            }
            Target::OpenCl => paragraphs(
                Item::Blank,
                [self.opencl_program(), self.extraction.host.clone()].into_iter().chain(ending),
            ),
        };
        let hooks = match (has_manifest || self.link_test().is_some(), is_loop && bridge.is_none())
        {
            (true, true) => Some("KERNLIFT_HOOKS"),
            (true, false) => Some("KERNLIFT_GUARD_HOOK"),
            (false, has_trial) => has_trial.then_some("KERNLIFT_VERIFY_HOOK"),
        };
        code.extend(hooks.map(|hooks| Item::Invocation(Expr::call(hooks, [symbol.into()]))));
        if !is_loop && bridge.is_none() {
            code.splice(
                ..0,
                [
                    Item::SystemInclude("assert.h".into()),
                    Item::SystemInclude("time.h".into()),
                    Item::Blank,
                ],
            );
        }
        let group =
            options.block_size.map(|size| Item::define("KERNLIFT_GROUP", Some(size.into())));
        let runtime =
            Item::Include(format!("{runtime_folder}/{}", entry(target, bridge.is_some())));
        let file = Vec::from_iter(group.into_iter().chain([runtime, unless_cpu_only(code)]));
        passes::check(&file, "making the file");
        file
    }
}
