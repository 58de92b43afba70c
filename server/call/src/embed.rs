//! The text of an OpenCL program that needs no file beside it.

use std::path::{Path, PathBuf};

use path_clean::PathClean;

use crate::KernelFile;

/// How the names of CUDA's headers and of the standard ones begin.
const LIBRARIES: &str = "cuda cublas cudnn cufft curand cusparse cub/ thrust/ device_ assert.h \
    float.h limits.h math.h stddef.h stdint.h stdio.h stdlib.h string.h time.h";

/// The name in an `#include` line, and whether it is quoted.
fn included(line: &str) -> Option<(&str, bool)> {
    let directive = line.trim_start().strip_prefix('#')?.trim_start();
    let rest = directive.strip_prefix("include")?.trim_start();
    Some((rest.strip_prefix(['"', '<'])?.split(['"', '>']).next()?, rest.starts_with('"')))
}

fn is_pragma_once(line: &str) -> bool {
    line.split(['#', ' ', '\t']).filter(|word| !word.is_empty()).eq(["pragma", "once"])
}

impl KernelFile {
    /// The file that was read for an `#include` in `from`.
    fn header(&self, from: &Path, name: &str) -> Option<&PathBuf> {
        let (beside, mut read) = (from.with_file_name(name).clean(), self.texts.keys());
        read.clone().find(|path| **path == beside).or_else(|| read.find(|p| p.ends_with(name)))
    }

    /// A header of the user's that was looked for in vain.
    pub(crate) fn unread_header(&self) -> Option<&str> {
        self.texts.iter().find_map(|(path, text)| {
            let quoted = text.lines().filter_map(included).filter(|(_, is_quoted)| *is_quoted);
            let is_librarys =
                |name: &str| LIBRARIES.split_whitespace().any(|library| name.starts_with(library));
            let mut names = quoted.map(|(name, _)| name);
            let was_sought = |name: &str| self.absent.contains(&path.with_file_name(name).clean());
            names.find(|name| {
                was_sought(name) && self.header(path, name).is_none() && !is_librarys(name)
            })
        })
    }

    /// The file's lines, after the macros from the flags and with its headers in place.
    pub(crate) fn embedded(&self) -> Vec<String> {
        let macros = self.macros.iter().map(|(name, value)| format!("#define {name} {value}"));
        let mut lines = macros.collect();
        self.inline(&self.path, &mut Vec::new(), &mut lines);
        lines
    }

    fn inline<'a>(&'a self, path: &'a Path, open: &mut Vec<&'a Path>, lines: &mut Vec<String>) {
        let text = &self.texts[path];
        let number = self.texts.keys().position(|known| known == path).unwrap_or_default();
        let is_once = text.lines().any(is_pragma_once);
        if is_once {
            lines.extend(["ifndef", "define"].map(|d| format!("#{d} KERNLIFT_ONCE_{number}")));
        }
        open.push(path);
        for line in text.lines().filter(|line| !is_pragma_once(line)) {
            match included(line).and_then(|(name, _)| self.header(path, name)) {
                // Its guard would have made it empty.
                Some(header) if open.contains(&header.as_path()) => {}
                Some(header) => self.inline(header, open, lines),
                None => lines.push(line.to_owned()),
            }
        }
        open.pop();
        lines.extend(is_once.then(|| "#endif".to_owned()));
    }
}
