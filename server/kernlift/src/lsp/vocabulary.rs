//! The names of the commands, and the kinds of the code actions.

use kernlift_core::{Form, Grounds, Target};
use tower_lsp_server::ls_types::CodeActionKind;

pub const EXTRACT: &str = "kernlift.extract";

pub const EXPLAIN: &str = "kernlift.explain";

pub const OPEN_KERNEL: &str = "kernlift.openKernel";

pub const REGENERATE: &str = "kernlift.regenerate";

pub const UNDO: &str = "kernlift.undo";

pub const PREVIEW: &str = "kernlift.preview";

pub const LEARN_BUILD: &str = "kernlift.learnBuild";

pub const PROFILE: &str = "kernlift.profile";

pub const ACCELERATE: &str = "kernlift.accelerate";

pub const APPLY_ACCELERATION: &str = "kernlift.applyAcceleration";

pub const VERIFY: &str = "kernlift.verify";

pub const RUN: &str = "kernlift.run";

pub const SHOW_REPORT: &str = "kernlift.showReport";

pub const SHARES: &str = "kernlift.shares";

/// The extension's own command, which asks for a target and a name, and shows the preview.
pub const SHOW_PREVIEW: &str = "kernlift.showPreview";

pub const SHOW_EXTRACTION: &str = "kernlift.showExtraction";

pub const SHOW_REFUSAL: &str = "kernlift.showRefusal";

/// The title of a lens, and of the fix that does the same.
pub const REGENERATE_TITLE: &str = "Regenerate the kernel";

pub const QUICK_FIX: &str = "quickfix";

pub const REWRITE: &str = "refactor.rewrite.kernel";

#[derive(Clone, Copy)]
pub struct Offer {
    pub kind: &'static str,
    /// The kind that gives each of several loops a kernel.
    pub each_kind: &'static str,
    pub target: Target,
    pub name: &'static str,
}

pub const OFFERS: [Offer; 2] = [
    Offer {
        kind: "refactor.extract.kernel.cuda",
        each_kind: "refactor.extract.loops.cuda",
        target: Target::Cuda,
        name: "CUDA",
    },
    Offer {
        kind: "refactor.extract.kernel.opencl",
        each_kind: "refactor.extract.loops.opencl",
        target: Target::OpenCl,
        name: "OpenCL",
    },
];

impl Offer {
    /// Of its action and of its lens. A loop that is refused has no `form`.
    pub fn title(&self, form: Option<Form>) -> String {
        let suffix = match form.map(|form| form.grounds) {
            Some(Grounds::Proved) | None => "",
            Some(Grounds::Checked) => " (checked at run time)",
            Some(Grounds::Asserted) => " (as you assert)",
        };
        match form.is_some_and(|form| form.is_block) {
            true => format!("Extract block to {}{suffix}", self.name),
            false => format!("Extract {} kernel{suffix}", self.name),
        }
    }
}

/// A kind also asks for all the kinds below it.
pub fn is_among(kind: &str, only: Option<&[CodeActionKind]>) -> bool {
    let covers =
        |wanted: &str| wanted.is_empty() || format!("{kind}.").starts_with(&format!("{wanted}."));
    only.is_none_or(|only| only.iter().any(|wanted| covers(wanted.as_str())))
}
