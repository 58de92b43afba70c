//! Turns a selection into edits, without I/O.
//!
//! [`Source::open`] parses a file, [`Source::select`] finds the loop that a selection means, and
//! [`Selected::extract`] gives the files to create and the text to insert. Positions are byte
//! offsets, and text need not be UTF-8.

mod additions;
mod block;
mod build;
mod cache;
pub mod call;
mod calls;
mod change;
mod draft;
mod each;
mod extract;
mod focus;
mod frontends;
mod guarded;
mod insert;
mod insight;
mod manifest;
mod names;
mod orphans;
mod outline;
mod output;
mod payoff;
mod project;
mod record;
mod runtimes;
mod scan;
mod select;
mod source;
mod text;
mod translate;
mod undo;

pub use build::{
    Advice, EVERY_GPU, Flag, Library, OPENCL_LIBRARY, Recipe, Rules, for_preprocessor, has_main,
    included_files, missing_includes, quoted, relative,
};
pub use cache::{Cache, Candidate};
pub use calls::may_have_guards;
pub use change::{Change, FileChange, NewFile, Replacement};
pub use draft::Draft;
pub use each::{Batch, Function, Moved, Skipped, Survey};
pub use extract::{Extraction, Form, Outlook};
pub use guarded::{Guarded, Status, StrayCall};
pub use insert::{Insertion, apply};
pub use insight::Insight;
pub use kernlift_c::{Build, Flags, Sources, same_bytes};
pub use kernlift_generate::{Options, Target, fingerprint};
pub use kernlift_ir::{Code, SourceFile, Span, is_generated, limits, same_length_text};
pub use kernlift_java::is_java_source;
pub use kernlift_plan::{Forecast, Grounds, Measured, Measurements, seconds_to_copy};
pub use kernlift_runtime::runtime_files;
pub use names::{Choices, NamePattern, RUNTIME};
pub use orphans::orphans;
pub use outline::{Anatomy, Assessment, LoopSite, Outline, Prospect};
pub use output::OutputFolder;
pub use project::{Compilation, Executable, Project, Unlearnt, is_c_source, is_code, is_source};
pub use scan::{Finding, Verdict};
pub use select::Selected;
pub use source::{Refused, Source};
pub use text::Text;
pub use translate::{
    BlockReport, Fate, Mirror, MissingClause, Report, Translation, may_have_directives,
};
