//! Which of the project's files the program has to be linked with, and which it must not.

use std::collections::HashSet;
use std::path::Path;

use itertools::Itertools;
use kernlift_ir::{Linkage, Pin, Provenance, Refusal, Span};

use super::Used;
use crate::trail::{Extent, MAIN};
use crate::{Build, Lowered};

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn relied_on(lowered: &Lowered, used: &Used) -> Vec<Linkage> {
    let trail = &lowered.trail;
    let needed =
        trail.links.iter().filter(|link| used.touches(link.place.unit, &link.place.tokens));
    let linkages = needed.map(|link| Linkage {
        name: link.name.to_string(),
        file: file_name(&link.file),
        source: file_name(&trail.main().files[0].path),
        provenance: link.provenance,
    });
    // A file that is known to define a name makes the better message, so it comes first.
    let linkages = linkages.sorted().dedup();
    linkages.sorted_by_key(|linkage| linkage.provenance == Provenance::System).collect()
}

impl Lowered {
    /// What a program checks in its own symbols, for the statements at `selected`.
    pub fn linkages(&self, selected: Span) -> Vec<Linkage> {
        let used = self.trail.tokens_of(selected).map(|tokens| Used::of(&self.trail, tokens));
        used.map(|used| relied_on(self, &used)).unwrap_or_default()
    }
}

/// A flag, or a header that was not read, could make a macro of a function that the kernel has copied.
fn against_macros(lowered: &Lowered, used: &Used) -> Vec<Pin> {
    let trail = &lowered.trail;
    let defined = lowered.program.functions.iter().filter(|function| function.definition.is_ok());
    let linked = relied_on(lowered, used).into_iter().map(|linkage| linkage.name);
    let functions: HashSet<String> =
        defined.map(|function| function.name.clone()).chain(linked).collect();
    let words = used.extents.iter().flat_map(|Extent { unit, tokens }| {
        tokens.clone().map(|at| trail.units[*unit].parsed.text(at))
    });
    let names =
        words.filter(|word| functions.contains(*word) && !trail.main().history.contains_key(*word));
    let names = names.sorted().dedup().collect_vec();
    names
        .chunks(4)
        .map(|names| Pin::Functions(names.iter().map(ToString::to_string).collect()))
        .collect()
}

/// Where kernlift wraps the compiler, each object has a symbol that stands for its code.
pub fn pins(lowered: &Lowered, selected: Span, used: &Used) -> Result<Vec<Pin>, Refusal> {
    match lowered.build {
        Build::Unknown => return Ok(against_macros(lowered, used)),
        Build::AsRead => return Ok(Vec::new()),
        Build::FileByFile => {}
    }
    let mut linkages = relied_on(lowered, used).into_iter();
    if let Some(Linkage { name, file, .. }) =
        linkages.find(|found| found.provenance == Provenance::Library)
    {
        let reason = format!("the loop calls {name}, which both {file} and the library define");
        return Err(
            Refusal::unsupported(selected, reason).help(format!("rename the one in {file}"))
        );
    }
    let others = used.extents.iter().map(|extent| extent.unit).filter(|&unit| unit != MAIN);
    let parsed = others.unique().map(|unit| &lowered.trail.units[unit].parsed);
    let files = parsed.filter(|unit| unit.files[0].path.is_absolute());
    Ok(files.map(|unit| Pin::Linked(unit.symbol())).collect())
}
