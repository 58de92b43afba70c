//! What a kernel's header records of its source, beside the fingerprint of the loop.
//!
//! All of it describes the user's program and none of it the generated code, so that a release
//! which generates other code finds the kernel up to date.

use std::ops::Range;

use itertools::Itertools;
use kernlift_generate::manifest::Manifest;
use kernlift_generate::{Generated, Stamp, fingerprint};
use kernlift_ir::frontend::Lowered;
use kernlift_ir::{Footprint, Pin};

use crate::block::Run;
use crate::{Build, Flag, Source, insert};

/// The text of a guard.
pub(crate) struct Wording {
    pub call: String,
    /// Its `else`, or nothing.
    pub otherwise: String,
}

impl Wording {
    pub fn of(generated: &Generated) -> Wording {
        Wording {
            call: generated.call.clone(),
            otherwise: insert::otherwise(&generated.stores, "", ""),
        }
    }
}

pub(crate) struct Record {
    /// The fingerprint of the guard, and of what the kernel may rely on around it.
    pub around: String,
    /// That of the macros on the command line.
    pub flags: Option<String>,
    /// That of the outcomes of `#if` that the header insists on.
    pub conditions: Option<String>,
    pub manifest: Option<Manifest>,
}

fn short_fingerprint(text: &str) -> String {
    fingerprint(text.split_whitespace().join(""))[..8].to_owned()
}

impl Source<'_> {
    /// A Java class checks its bytecode instead, and `kernlift cc` translates anew at each build.
    pub(crate) fn needs_manifest(&self) -> bool {
        !self.uses_jni() && self.project.build() != Build::FileByFile
    }
}

impl Record {
    /// For a guard around the text at `guarded`, which holds the statements of `run`.
    pub fn of(
        source: &Source,
        lowered: &dyn Lowered,
        run: &Run,
        footprint: &Footprint,
        guarded: Range<usize>,
        wording: &Wording,
    ) -> Record {
        let (program, whole) =
            (lowered.program(), run.only_loop().map_or(run.span(), |only| only.span));
        let reliance = kernlift_plan::reliance(program, &run.busy());
        let [dead, exposed, lengths] = [&reliance.dead, &reliance.exposed, &reliance.lengths]
            .map(|vars| vars.iter().map(|&var| program[var].name.as_str()).sorted().collect_vec());
        let directives =
            program.directives_around(whole).map(|found| program.excerpt(found.span)).join(";");
        let Wording { call, otherwise } = wording;
        let facts = [&dead, &exposed, &lengths].map(|names| names.join(",")).join(";");
        let followed = dead.into_iter().chain(lengths).unique().collect_vec();
        let dependencies = source.needs_manifest().then(|| lowered.dependencies(whole)).flatten();
        let manifest = dependencies.map(|needs| {
            source.manifests.of(&needs, call, guarded, &followed, &program.kept_names(whole))
        });
        let macros = Flag::of(&source.path, source.project).into_iter();
        let macros = macros
            .filter(|flag| matches!(flag, Flag::Macro(_)))
            .flat_map(|flag| flag.arguments(None))
            .join(";");
        let conditions = footprint.pins.iter().filter_map(|pin| match pin {
            Pin::Condition { holds, .. } | Pin::Platform { holds, .. } => Some(holds),
            _ => None,
        });
        let conditions = conditions.sorted().join(";");
        Record {
            conditions: (!conditions.is_empty()).then(|| short_fingerprint(&conditions)),
            around: short_fingerprint(&format!("{facts};{directives};{call}{otherwise}")),
            flags: (!macros.is_empty() && manifest.is_some()).then(|| short_fingerprint(&macros)),
            manifest,
        }
    }

    /// With the lines whose numbers the kernel's file has.
    pub fn with_lines_of(mut self, generated: &Generated) -> Record {
        if let Some(Manifest(lines)) = &mut self.manifest {
            let after_guard = lines.len().min(1);
            lines.splice(after_guard..after_guard, generated.numbered.iter().cloned());
        }
        self
    }

    pub fn read(header: &str) -> Option<Record> {
        let Stamp { around, flags, conditions, .. } = Stamp::read(header)?;
        Some(Record { around: around?, flags, conditions, manifest: Manifest::read(header) })
    }

    /// Whether a header with the `other` record would have to be rewritten.
    pub fn differs_from(&self, other: &Record) -> bool {
        let [ours, theirs] = [self, other].map(|it| it.manifest.as_ref().map(Manifest::compared));
        (&self.around, ours) != (&other.around, theirs)
    }

    /// A header with this record, in place of any that it has.
    pub fn added_to(&self, header: &str) -> String {
        let parts = [
            ("near", Some(&self.around)),
            ("flags", self.flags.as_ref()),
            ("if", self.conditions.as_ref()),
        ];
        let header = match Record::read(header) {
            Some(old) => header.replacen(&old.around, &self.around, 1),
            None => parts
                .into_iter()
                .filter_map(|(key, value)| Some((key, value?)))
                .fold(header.to_owned(), |text, (key, value)| Stamp::with_part(&text, key, value)),
        };
        self.manifest.as_ref().and_then(|manifest| manifest.put_in(&header)).unwrap_or(header)
    }
}
