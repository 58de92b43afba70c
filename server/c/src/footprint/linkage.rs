//! Pins for which of the project's files the program is linked with.

use std::path::Path;

use itertools::Itertools;
use kernlift_ir::{Linkage, Pin, Provenance};

use super::Used;
use crate::trail::MAIN;
use crate::{Build, Lowered};

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn pins(lowered: &Lowered, used: &Used) -> Vec<Pin> {
    let trail = &lowered.trail;
    let is_by_file = lowered.build == Build::FileByFile;
    let others = used.extents.iter().map(|extent| extent.unit).filter(|&unit| unit != MAIN);
    let parsed = others.unique().map(|unit| &trail.units[unit].parsed);
    let files = parsed.filter(|unit| is_by_file && unit.files[0].path.is_absolute());
    let symbols = files.map(|unit| Pin::Linked(unit.symbol()));

    let needed = trail.links.iter().filter(|link| {
        used.touches(link.place.unit, &link.place.tokens)
            && (!is_by_file || link.provenance == Provenance::Library)
    });
    let linkages = needed.map(|link| Linkage {
        name: link.name.to_string(),
        file: file_name(&link.file),
        source: file_name(&trail.main().files[0].path),
        provenance: link.provenance,
    });
    symbols.chain(linkages.sorted().dedup().map(Pin::Linkage)).collect()
}
