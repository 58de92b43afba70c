//! The translated source as a compiler gets it, from another folder than the user's.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use kernlift_generate::literal;

use super::Translation;
use crate::project::folder_of;
use crate::text::{Kind, after_bom};
use crate::{Insertion, Source, apply, insert};

impl Translation {
    /// Keeps each word's line and column, in the file that the user calls `name`.
    pub fn stand_in(&self, source: &Source, name: &str) -> Vec<u8> {
        let text = source.text();
        let bom = after_bom(text.bytes());
        let guards = self
            .insertions
            .iter()
            .filter(|insertion| insertion.text.contains(|c| !" \t".contains(c)));
        let numbered = guards.map(|Insertion { offset, text: added }| {
            let line = text.line(*offset);
            let column = offset.saturating_sub(text.lines(line, line).start.max(bom));
            let text = match added.contains('\n') {
                true => format!("{added}\n#line {line}\n{:column$}", ""),
                false => added.clone(),
            };
            Insertion { offset: *offset, text }
        });
        let first = Insertion { offset: bom, text: format!("#line 1 {}\n", literal(name)) };
        let all = [first].into_iter().chain(numbered).chain(source.paths_of_includes());
        apply(text.bytes(), &insert::merged(all))
    }
}

impl Source<'_> {
    /// The source's folder as the stand-in names it. The last `.` tells it from the user's own paths.
    pub fn folder_in_includes(&self) -> PathBuf {
        folder_of(&self.path).join(".")
    }

    /// The same, if it can stand in an `#include`.
    fn quotable_folder(&self) -> Option<String> {
        let name = self.folder_in_includes().into_os_string().into_string().ok();
        name.filter(|name| !name.contains(['"', '\n', '\r']))
    }

    /// Names the folder in each `#include` that finds its file there. To add that folder to the
    /// include path would change what the headers find too.
    fn paths_of_includes(&self) -> Vec<Insertion> {
        let Some(folder) = self.quotable_folder() else { return Vec::new() };
        let beside = self.text.include_lines().filter(|(_, name)| {
            let file = Path::new(&folder).join(name);
            Path::new(name).is_relative() && self.project.read(&file).is_some()
        });
        let insertions = beside.filter_map(|(piece, _)| {
            let line = self.text.spelling(piece);
            let open = line.iter().position(|byte| matches!(byte, b'"' | b'<'))?;
            let offset = piece.start + open + 1;
            (line[open] == b'"').then(|| Insertion { offset, text: format!("{folder}/") })
        });
        insertions.collect_vec()
    }

    /// Whether [`Translation::stand_in`] needs the source's folder on the include path after all,
    /// as it does for `#include CONFIG`.
    pub fn has_computed_includes(&self) -> bool {
        let pieces = self.text.pieces(0..self.text.bytes().len()).iter();
        let lines = pieces.filter(|piece| piece.kind == Kind::Directive);
        let mentions = lines
            .filter(|piece| self.text.spelling(piece).windows(7).any(|word| word == b"include"));
        self.quotable_folder().is_none() || mentions.count() > self.text.includes().count()
    }
}
