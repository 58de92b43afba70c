//! Makes a plan's files, by lowering and printing it, and reads what they record of their origin.

pub mod java;
pub mod manifest;
mod stamp;
mod upgrade;

use itertools::Itertools;
use kernlift_emit::Dialect;
use kernlift_ir::Span;
use kernlift_kir::Item;
use kernlift_lower::Lowered;
use kernlift_plan::{Offload, Plan};

pub use kernlift_emit::literal;
pub use kernlift_lower::{ArrayUse, Description, Options, Request};
pub use kernlift_runtime::{File, Target, fingerprint};
pub use stamp::{FORMAT, Stamp, is_as_made, text_fingerprint, with_replaced};
pub use upgrade::{Upgraded, upgrade, upgrade_java};

pub struct Generated {
    /// The call for the guard: `saxpy_on_device(n, a, x, y)`.
    pub call: String,
    /// The launcher's, which stands for its loop and its parameters.
    pub symbol: String,
    /// For Java, the statements of the guard's `else`, which take the results.
    pub stores: Vec<String>,
    /// For Java, what a hand-edited kernel of format 1 needs at its end to serve this class.
    pub appendix: String,
    /// For Java, the class.
    pub header: File,
    pub kernel: File,
    /// For the manifest, the lines of the source whose numbers the kernel's file has.
    pub numbered: Vec<manifest::Line>,
    /// The text of each pin that can stop a build, and what it is about.
    pins: Vec<(String, String)>,
}

impl Generated {
    /// What the pins are about that an `old` header lacks.
    pub fn changed_pins(&self, old: &str) -> Vec<&str> {
        let squeezed = |text: &str| {
            text.replace(|sign: char| sign.is_whitespace() || "\\\"".contains(sign), "")
        };
        let old = squeezed(old);
        let new = self.pins.iter().filter(|(text, _)| !old.contains(&squeezed(text)));
        new.map(|(_, subject)| &**subject).unique().collect()
    }
}

/// That of the host's code in a kernel's file.
pub fn dialect(target: Target) -> &'static Dialect {
    match target {
        Target::Cuda => &Dialect::CUDA,
        Target::OpenCl => &Dialect::C,
    }
}

/// Launchers of one name are the same code, so that the linker may keep any one of them. Tuned
/// shapes are stored under it, so what it depends on stays as it is.
fn symbol(request: &Request, lowered: &Lowered) -> String {
    let (arguments, types) = lowered.arguments();
    let types =
        types.iter().map(|ty| kernlift_emit::expr(&ty.clone().into(), &Dialect::C)).join(",");
    let arguments =
        arguments.iter().map(|argument| kernlift_emit::expr(argument, &Dialect::C)).join(",");
    let (tokens, options) = (&request.footprint.tokens, stamp::words(request.options).join(","));
    let guard = lowered.bridge().map(|bridge| bridge.identity()).unwrap_or_default();
    let identity = format!("{tokens}\n{arguments}\n{types}\n{options}{guard}");
    format!("{}_launch_{}", request.name, &fingerprint(identity)[..8])
}

fn numbered(plan: &Offload) -> Vec<manifest::Line> {
    let Offload::Block(block) = plan else { return Vec::new() };
    let spans = block.line_numbers().into_iter().unique_by(|&span| block.line(span));
    let line = |span: Span| {
        manifest::Line::numbered(&block.program[span.file], span.start, block.line(span))
    };
    let asserting = block.asserting_lines();
    let asserting =
        (!asserting.is_empty()).then(|| manifest::Line::Assertions(asserting.iter().join(" ")));
    spans.map(line).chain(asserting).collect()
}

pub fn generate(request: &Request) -> Generated {
    let Request { name, target, footprint, options, runtime_folder, .. } = *request;
    let lowered = kernlift_lower::lower(request);
    let (symbol, bridge) = (symbol(request, &lowered), lowered.bridge());
    let print = |items: &[Item]| kernlift_emit::file(items, dialect(target));
    let stem = bridge.as_ref().map_or(format!("{name}_kernel"), |_| java::class_name(name));
    let stamped = |extension: &str, body: String| File {
        name: format!("{stem}.{extension}"),
        text: Stamp::apply(&body, footprint, options),
    };
    let mut kernel = stamped(target.extension(), print(&lowered.kernel_file(&symbol)));
    kernel.text =
        Stamp::with_part(&kernel.text, "plan", &fingerprint(print(&lowered.decisions()))[..8]);
    let Some(bridge) = bridge else {
        let pins = lowered.pins().iter().filter_map(|pin| {
            Some((kernlift_emit::expr(&pin.test, &Dialect::C), pin.subject.clone()?))
        });
        return Generated {
            call: kernlift_emit::expr(&lowered.guard_call(), &Dialect::C),
            stores: Vec::new(),
            appendix: String::new(),
            header: stamped("h", kernlift_emit::file(&lowered.header(&symbol), &Dialect::C)),
            numbered: numbered(request.plan),
            pins: pins.collect(),
            kernel,
            symbol,
        };
    };
    let record = print(&[Item::Blank, java::record(footprint, &bridge.parts())]);
    Generated {
        call: bridge.call(),
        stores: bridge.stores(),
        appendix: print(&bridge.appendix(&symbol, runtime_folder)),
        header: stamped("java", kernlift_emit::class(&bridge.class(&symbol, target)) + &record),
        numbered: Vec::new(),
        pins: Vec::new(),
        kernel,
        symbol,
    }
}

pub fn describe(plan: &Plan) -> Description {
    kernlift_lower::describe(plan, kernlift_emit::for_people)
}
