//! The generated files as wholes: the header for the user's source, and the kernel with its launcher.

use std::collections::BTreeSet;

use itertools::Itertools;
use kernlift_ir::Program;
use kernlift_plan::Offload;

use crate::java::{Bridge, class_name};
use crate::manifest::Manifest;
use crate::pins::{above_macro, other_platforms};
use crate::printer::{Launcher, Printer, print_block};
use crate::stamp::Stamp;
use crate::text::{Lines, block, indented, literal, or_void, paragraphs, wrapped};
use crate::{File, Generated, Request, Target, fingerprint};
use kernlift_runtime::{GUARD, entry};

fn lines(text: &str) -> Lines {
    text.lines().map(str::to_owned).collect()
}

pub fn generate(request: &Request) -> Generated {
    let Request { name, target, footprint, .. } = *request;
    let options = request.options.for_plan(request.plan, target);
    let mut launcher = match request.plan {
        Offload::Loop(plan) => Printer::new(plan, target, name, options).print(footprint),
        Offload::Block(block) => print_block(block, target, name, options, footprint),
    };
    if matches!(request.plan, Offload::Block(_)) {
        launcher.body.splice(..0, crate::pins::in_block(footprint));
    }
    let signature = &launcher.signature;
    // Launchers of one name are the same code, so that the linker may keep any one of them.
    let program = request.program();
    let bridge = program.bindings().map(|_| Bridge::new(program, signature, footprint, name));
    let mut identity = format!(
        "{}\n{}\n{}\n{}",
        request.footprint.tokens,
        signature.arguments.join(","),
        signature.types.join(","),
        request.options.words().join(",")
    );
    identity.extend(bridge.iter().map(Bridge::identity));
    let symbol = format!("{name}_launch_{}", &fingerprint(&identity)[..8]);
    let call = format!("{name}_on_device({})", signature.variables.join(", "));
    let mut parts = match target {
        Target::Cuda => cuda(&launcher, &symbol),
        Target::OpenCl => opencl(request, &launcher, &symbol),
    };
    let stem = bridge.as_ref().map_or(format!("{name}_kernel"), |_| class_name(name));
    let stamped = |extension: &str, body: Lines| File {
        name: format!("{stem}.{extension}"),
        text: Stamp::apply(&(body.join("\n") + "\n"), request.footprint, request.options),
    };
    let Some(bridge) = bridge else {
        return Generated {
            header: stamped("h", header(request, &launcher, &symbol, &call)),
            kernel: stamped(target.extension(), kernel_file(request, &symbol, parts)),
            stores: Vec::new(),
            appendix: String::new(),
            call,
        };
    };
    // CUDA's launcher stands in a namespace, which the last part closes.
    parts.insert(
        parts.len() - usize::from(target == Target::Cuda),
        bridge.native_method(&symbol, target),
    );
    Generated {
        header: stamped("java", bridge.class(&symbol, target)),
        kernel: stamped(target.extension(), kernel_file(request, &symbol, parts)),
        stores: bridge.stores(),
        appendix: bridge.appendix(&symbol, request.runtime_folder),
        call: bridge.call(),
    }
}

impl Request<'_> {
    fn program(&self) -> &Program {
        match self.plan {
            Offload::Loop(plan) => plan.trace.program,
            Offload::Block(block) => block.program,
        }
    }
}

/// The place for a header's manifest, and the call that hands it over.
pub(crate) fn manifest_parts(name: &str, symbol: &str, here: &str) -> (Lines, String) {
    let manifest = Manifest::macro_name(name);
    let text = format!(
        "/* The kernel runs only while the sources have these pieces. `kernlift sync` keeps the list. */\n\
         #define {manifest} \"\"\n\
         int kernlift_guard_{symbol}(const char *, const char *);"
    );
    (lines(&text), format!("kernlift_guard_{symbol}({here}, {manifest})"))
}

fn header(request: &Request, launcher: &Launcher, symbol: &str, call: &str) -> Lines {
    let (signature, folder) = (&launcher.signature, request.runtime_folder);
    let guard = format!("KERNLIFT_{}", symbol.to_uppercase());
    let conditions = request.footprint.pins.iter().flat_map(above_macro).collect();
    let pointers = signature.pointers.iter().map(|pointer| format!("{pointer} != 0"));
    let is_loop = matches!(request.plan, Offload::Loop(_));
    let here = if is_loop { "KERNLIFT_HERE_IN_GUARD" } else { "KERNLIFT_HERE" };
    let manifest = request.has_manifest.then(|| manifest_parts(request.name, symbol, here));
    let (manifest, handover) = manifest.unzip();
    let tests = launcher.pins.iter().cloned().chain(pointers).chain(handover);
    let tests = tests.map(|test| format!("{test} && \\"));
    let launch = format!("{symbol}({})", signature.arguments.join(", "));
    let (what, opening) = match request.plan {
        Offload::Loop(_) => ("loop", format!("KERNLIFT_GUARD({symbol}, ")),
        Offload::Block(_) => ("block", "(".to_owned()),
    };
    let about = format!(
        "/* Runs the {what} on a device and gives 1, or changes nothing and gives 0. The pins stop the build\n \
         * where a type or a macro is no longer what the kernel was made for. */"
    );
    let (ending, lacking) = match &launcher.exits {
        None => (vec![format!("{launch})")], "#ifdef KERNLIFT_CPU_ONLY"),
        Some(exits) => {
            let value = exits.value.iter().map(|ty| format!("{ty}kernlift_value = 0; \\"));
            let jumps = exits
                .jumps
                .iter()
                .zip(2..)
                .map(|(jump, way)| format!("if (kernlift_way == {way}) {jump}; \\"));
            let inner = value
                .chain([format!("const int kernlift_way = {launch}; \\")])
                .chain(jumps)
                .chain(["kernlift_way; \\".to_owned()]);
            let all =
                [vec!["__extension__({ \\".to_owned()], indented(inner), vec!["}))".to_owned()]];
            (
                all.concat(),
                "#if defined(KERNLIFT_CPU_ONLY) || !(defined(__GNUC__) || defined(__clang__))",
            )
        }
    };
    let platforms = other_platforms(request.footprint, request.name, call);
    let hook = matches!(request.plan, Offload::Loop(_))
        .then(|| format!("KERNLIFT_DECLARE_HOOK({symbol})"));
    paragraphs([
        lines(&format!("#ifndef {guard}\n#define {guard}")),
        lines(&format!(
            "{lacking}\n#define {call} 0\n{platforms}#else\n#include \"{folder}/{GUARD}\""
        )),
        conditions,
        wrapped(
            [format!("int {symbol}({});", or_void(&signature.types))]
                .into_iter()
                .chain(hook)
                .collect(),
        ),
        manifest.unwrap_or_default(),
        [lines(&about), vec![format!("#define {call} {opening}\\")], indented(tests.chain(ending))]
            .concat(),
        lines("#endif\n#endif"),
    ])
}

fn launcher_function(launcher: &Launcher, symbol: &str) -> Lines {
    let head =
        format!("KERNLIFT_LAUNCHER int {symbol}({})", or_void(&launcher.signature.parameters));
    wrapped(block(&head, launcher.body.clone()))
}

/// A kernel file, which is empty in a build for the CPU alone.
fn kernel_file(request: &Request, symbol: &str, parts: Vec<Lines>) -> Lines {
    let is_java = request.program().bindings().is_some();
    let (folder, runtime) = (request.runtime_folder, entry(request.target, is_java));
    let group = request
        .options
        .block_size
        .map(|size| format!("#define KERNLIFT_GROUP {size}\n"))
        .unwrap_or_default();
    let (headers, hook) = match request.plan {
        _ if is_java => (&["float", "math"][..], String::new()),
        Offload::Loop(_) => (&["float", "math"][..], format!("KERNLIFT_VERIFY_HOOK({symbol})\n")),
        Offload::Block(_) => (&["assert", "float", "math", "time"][..], String::new()),
    };
    let headers: String = headers.iter().map(|name| format!("#include <{name}.h>\n")).collect();
    let opening =
        format!("#ifndef KERNLIFT_CPU_ONLY\n{headers}\n{group}#include \"{folder}/{runtime}\"");
    let guard = request.has_manifest.then(|| format!("KERNLIFT_GUARD_HOOK({symbol})\n"));
    let hook = guard.unwrap_or_default() + &hook;
    let closing = format!("{hook}#else\ntypedef int kernlift_nothing_to_build;\n#endif");
    paragraphs([vec![lines(&opening)], parts, vec![lines(&closing)]].concat())
}

fn cuda(launcher: &Launcher, symbol: &str) -> Vec<Lines> {
    // The namespace lets a helper keep a name that CUDA's library has too.
    let opening = vec![format!("namespace {symbol}_code {{")];
    vec![
        opening,
        wrapped(launcher.device.clone()),
        launcher_function(launcher, symbol),
        vec!["}".to_owned()],
    ]
}

fn opencl(request: &Request, launcher: &Launcher, symbol: &str) -> Vec<Lines> {
    let source = &launcher.source;
    // The kernels are built together, so that each has the needs of all, but its own shape.
    let is_shape = |flag: &&str| flag.starts_with("KERNLIFT_BY_");
    let needs = launcher.kernels.iter().flat_map(|kernel| kernel.needs.iter().copied());
    let needs: BTreeSet<&str> = needs.filter(|flag| !is_shape(flag)).collect();
    let extensions = [("DOUBLE", "cl_khr_fp64"), ("ATOMICS_64", "cl_khr_int64_base_atomics")]
        .into_iter()
        .filter(|(flag, _)| needs.iter().any(|own| own.ends_with(flag)));
    let pragmas =
        extensions.map(|(_, extension)| format!("#pragma OPENCL EXTENSION {extension} : enable"));
    let options = request.options.for_plan(request.plan, request.target);
    let contract = if options.is_exact() { "OFF" } else { "ON" };
    let text = paragraphs([
        pragmas.chain([format!("#pragma OPENCL FP_CONTRACT {contract}")]).collect(),
        wrapped(launcher.device.clone()),
    ]);
    let quoted = text
        .iter()
        .map(|line| format!("{},", literal(&format!("{line}\n"))))
        .chain(["NULL".to_owned()]);
    let embedded = [
        vec![format!("static const char *const {source}[] = {{")],
        indented(quoted),
        vec!["};".to_owned()],
    ]
    .concat();
    let programs = launcher.kernels.iter().map(|kernel| {
        let flags =
            kernel.needs.iter().copied().filter(is_shape).chain(needs.iter().copied()).join(" | ");
        let opening = launcher
            .built
            .as_ref()
            .map_or("PROGRAM(".to_owned(), |built| format!("PART_OF({built}, "));
        format!(
            "static kernlift_program {} = KERNLIFT_{opening}{}, {source}, {flags});",
            kernel.program,
            literal(&kernel.name)
        )
    });
    let built =
        launcher.built.iter().map(|built| format!("static cl_program {built}[KERNLIFT_MAX_TEAM];"));
    let program = wrapped(built.chain(programs).collect());
    vec![embedded, program, wrapped(launcher.host.clone()), launcher_function(launcher, symbol)]
}
