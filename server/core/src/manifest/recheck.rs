//! Compares a manifest with the sources as a program would, for a guard that `#if` switches off.
//! A build may switch it on, with flags that its check does not get.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::path::PathBuf;

use itertools::Itertools;
use kernlift_generate::manifest::{Line, Manifest};
use kernlift_ir::SourceFile;
use path_clean::PathClean;

use super::pieces::{self, Guard};
use super::tokens::mix;
use super::{Manifests, Reading, alone, within};
use crate::Text;
use crate::project::folder_of;

fn keys(lines: &[Line]) -> HashSet<u32> {
    lines
        .iter()
        .filter_map(|line| if let Line::Piece { key, .. } = line { Some(*key) } else { None })
        .collect()
}

/// From a guard's `call` to the brace that closes its body.
fn guarded_after(text: &Text, call: &Range<usize>) -> Range<usize> {
    let mut depth = 0;
    let close = text.code(call.end..text.bytes().len()).find(|piece| {
        depth += i32::from(text.spelling(piece) == b"{") - i32::from(text.spelling(piece) == b"}");
        depth <= 0 && text.spelling(piece) == b"}"
    });
    call.end..close.map_or(call.end, |close| close.end)
}

impl Manifests<'_> {
    /// Whether the sources still have the pieces of a manifest, and no others that matter.
    pub(crate) fn is_as_listed(
        &self,
        text: &Text,
        manifest: &Manifest,
        call: &Range<usize>,
    ) -> bool {
        let mut units = manifest.0.chunk_by(|_, next| !matches!(next, Line::Unit(_)));
        units.all(|lines| self.is_unit_as_listed(text, lines, call))
    }

    fn is_unit_as_listed(&self, text: &Text, lines: &[Line], call: &Range<usize>) -> bool {
        let origin = folder_of(&self.path);
        let read = |path: PathBuf| SourceFile {
            bytes: self.project.read(&path).unwrap_or_default(),
            path,
        };
        let mut copied = alone(read(self.path.clone()), Vec::new());
        let mut followed = Vec::new();
        for line in lines {
            match line {
                Line::Unit(name) => copied.files[0] = read(origin.join(name).clean()),
                Line::Header(name) => copied.files.push(read(origin.join(name).clean())),
                Line::Folder(name) => copied.folders.push(origin.join(name)),
                Line::Follow(names) => followed = names.split(' ').collect_vec(),
                Line::Calls(names) => copied.calls = names.split(' ').map(str::to_owned).collect(),
                _ => {}
            }
        }
        let reading = Reading::of(&copied, origin, self.project);
        let mut guard = None;
        if !matches!(lines[0], Line::Unit(_)) {
            // No build compiles what stands under `#if 0`, and it has no tokens.
            let in_guard =
                within(reading.unit.positions_in(&copied.files[0]), guarded_after(text, call));
            let Some((first, last)) = in_guard.first().zip(in_guard.last()) else { return true };
            let call = &text.bytes()[call.clone()];
            guard = Some(Guard { call, code: first.1..last.1 + 1, followed: &followed });
        }
        let listed = keys(lines);
        let was_listed =
            |hash| (0..=listed.len() as u32).any(|macros| listed.contains(&mix(hash, macros)));
        keys(&pieces::list(&reading, guard.as_ref(), &copied.calls, BTreeSet::new(), &was_listed))
            == listed
    }
}
