//! Which of the project's files the program has to be linked with, and which it must not.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use kernlift_ir::{Code, Linkage, Pin, Provenance, Refusal, Span};

use super::Used;
use crate::stream::Text;
use crate::trail::{Extent, Link, MAIN};
use crate::{Build, Lowered, Sources, Unit};

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub(super) fn relied_on(lowered: &Lowered, used: &Used) -> Vec<Linkage> {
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

impl Unit {
    /// The `links` whose names mean something else in a file that includes this one, each with that file.
    pub(crate) fn hidden_by_includers(
        &self,
        links: &[Link],
        sources: &dyn Sources,
    ) -> Vec<(Text, PathBuf)> {
        let in_main = links.iter().map(|link| &link.name).unique();
        let names = in_main.filter(|name| self.main.definition(name).is_none()).collect_vec();
        if names.is_empty() {
            return Vec::new();
        }
        let units = self.includers(sources);
        let pairs = names.into_iter().cartesian_product(units);
        let hidden = pairs.filter(|(name, unit)| unit.is_static(name) || unit.is_renamed(name));
        hidden.map(|(name, unit)| (name.clone(), unit.files[0].path.clone())).collect()
    }
}

/// Refuses a loop in a header whose function is another one where the header is included.
fn check_includers(lowered: &Lowered, selected: Span, used: &Used) -> Result<(), Refusal> {
    let in_main = |name: &str| {
        let main = lowered.trail.main();
        used.in_unit(MAIN).any(|tokens| tokens.clone().any(|at| main.text(at) == name))
    };
    let Some((name, includer)) = lowered.hidden.iter().find(|(name, _)| in_main(name)) else {
        return Ok(());
    };
    let includer = file_name(includer);
    let reason = format!(
        "the loop calls {name}, and {includer}, which includes this file, has its own {name}"
    );
    Err(Refusal::new(Code::AmbiguousDefinition, selected, reason)
        .help(format!("rename the one in {includer}")))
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
    check_includers(lowered, selected, used)?;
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
        return Err(Refusal::new(Code::AmbiguousDefinition, selected, reason)
            .help(format!("rename the one in {file}")));
    }
    let others = used.extents.iter().map(|extent| extent.unit).filter(|&unit| unit != MAIN);
    let parsed = others.unique().map(|unit| &lowered.trail.units[unit].parsed);
    let files = parsed.filter(|unit| unit.files[0].path.is_absolute());
    Ok(files.map(|unit| Pin::Linked(unit.symbol())).collect())
}
