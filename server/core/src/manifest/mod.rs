//! Works out a kernel's manifest, by which a program tells whether its sources have changed.
//!
//! The program has no preprocessor, so a manifest is about tokens as they are written. It lists as
//! little as is safe, since the kernel stays unused until `sync` after any edit to what it lists.

mod pieces;
mod recheck;
mod statements;
mod tokens;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use kernlift_c::Copied;
use kernlift_call::Kernel;
use kernlift_emit::manifest::{Line, Manifest};
use kernlift_ir::SourceFile;
use path_clean::PathClean;

use crate::build::operand;
use crate::project::folder_of;
use crate::{Project, Source, Target};
use pieces::{Declaration, Guard};
use tokens::Unit;

/// A source as a program will read it.
pub(crate) struct Reading {
    unit: Unit,
    declarations: Vec<Declaration>,
    /// Where its headers are.
    lines: Vec<Line>,
}

/// Installed headers differ between machines, and nobody edits them.
fn is_installed(path: &Path) -> bool {
    ["/usr/include", "/usr/local/include", "/usr/lib"].iter().any(|top| path.starts_with(top))
}

fn folder_line(path: &Path, origin: Option<&Path>) -> Line {
    Line::Folder(format!("{}/", operand(path, origin)))
}

impl Reading {
    /// Paths start from `origin`.
    fn of(copied: &Copied, origin: &Path, project: &dyn Project) -> Reading {
        let (source, headers) = (&copied.files[0], &copied.files[1..]);
        let is_users = |path: &Path| path.is_absolute() && !is_installed(path);
        let folders = copied.folders.iter().map(PathClean::clean).filter(|path| is_users(path));
        let folders = folders.unique().collect_vec();
        let mut unit = Unit::read(source, &[], &folders, project);
        let unnamed = headers.iter().filter(|header| {
            is_users(&header.path)
                && !unit.has(header)
                && !header.bytes.is_empty()
                && !is_kernlifts(header)
        });
        let unnamed = unnamed.unique_by(|header| &header.path).collect_vec();
        if !unnamed.is_empty() {
            unit = Unit::read(source, &unnamed, &folders, project);
        }
        let folders = folders.iter().map(|path| folder_line(path, Some(origin)));
        let headers =
            unnamed.iter().map(|header| Line::Header(operand(&header.path, Some(origin))));
        Reading {
            declarations: pieces::declarations(&unit),
            unit,
            lines: folders.chain(headers).collect(),
        }
    }

    fn describe(
        &self,
        copied: &Copied,
        guard: Option<&Guard>,
    ) -> impl Iterator<Item = Line> + use<> {
        let mut positions = BTreeSet::new();
        for (file, spans) in copied.spans.iter().into_group_map_by(|span| span.file) {
            let tokens = self.unit.positions_in(&copied.files[file.0 as usize]);
            positions.extend(
                spans.iter().flat_map(|span| within(tokens, span.range())).map(|token| token.1),
            );
        }
        let pieces = pieces::list(&self.unit, &self.declarations, guard, positions, &|_| false);
        self.lines.clone().into_iter().chain(pieces)
    }
}

fn is_kernlifts(header: &SourceFile) -> bool {
    tokens::is_passed_over(&header.bytes) || kernlift_ir::is_runtime(&header.bytes)
}

fn within(tokens: &[(usize, usize)], range: Range<usize>) -> &[(usize, usize)] {
    let index = |offset| tokens.partition_point(|(start, _)| *start < offset);
    &tokens[index(range.start)..index(range.end)]
}

impl Source<'_> {
    /// For a guard that has this `call` and holds the text at `guarded`. Every use of the `followed`
    /// variables in its function matters, and so does any new use of the `readers` of the library's state.
    pub(crate) fn manifest(
        &self,
        copied: &[Copied],
        call: &str,
        guarded: Range<usize>,
        followed: &[&str],
        readers: &[&str],
    ) -> Manifest {
        let Some((main, others)) = copied.split_first() else { return Manifest::default() };
        let origin = folder_of(&self.path);
        let reading = self.reading.get_or_init(|| Reading::of(main, origin, self.project));
        let (unit, names) = (&reading.unit, readers.iter().unique().join(" "));
        let words = unit.code.iter().chain(unit.directives.iter().flat_map(|line| &line.words));
        let is_reader = |word: &&tokens::Token| word.is_among(&names);
        let count = if readers.is_empty() { 0 } else { words.filter(is_reader).count() };
        let followed = &[followed, if count > 0 { readers } else { &[] }].concat();
        let held = within(reading.unit.positions_in(&main.files[0]), guarded);
        let code = held.first().zip(held.last()).map(|(first, last)| first.1..last.1 + 1);
        let mut words = tokens::tokenize(call.as_bytes(), 0);
        let name = words.remove(0);
        let guard =
            code.map(|code| Guard { arguments: words, code, followed: pieces::followed(followed) });

        let mut lines = vec![Line::Guard(call[name.start..name.end].to_owned())];
        lines.extend((!followed.is_empty()).then(|| Line::Follow(followed.join(" "))));
        lines.extend((!readers.is_empty()).then(|| Line::Count(format!("{count} {names}"))));
        lines.extend(reading.describe(main, guard.as_ref()));
        for other in others {
            lines.push(Line::Unit(operand(&other.files[0].path, Some(origin))));
            lines.extend(Reading::of(other, origin, self.project).describe(other, None));
        }
        Manifest(lines)
    }
}

/// For the `wrapper`, in the folder `origin`, of a hand-written kernel. Of the functions in a CUDA
/// file, only those that the kernel calls matter.
pub(crate) fn of_wrapper(
    wrapper: &str,
    kernel: &Kernel,
    folders: Vec<PathBuf>,
    origin: &Path,
    project: &dyn Project,
) -> Manifest {
    let path = &kernel.file.path;
    let file = SourceFile { path: path.clone(), bytes: project.read(path).unwrap_or_default() };
    let copied = Copied { files: vec![file], folders, spans: Vec::new() };
    let Reading { unit, declarations, lines } = Reading::of(&copied, origin, project);
    let matter = declarations.iter().filter(|found| {
        kernel.file.target == Target::OpenCl || !found.is_function_without(kernel.name(), &unit)
    });
    let pieces = pieces::list(
        &unit,
        &declarations,
        None,
        matter.map(Declaration::position).collect(),
        &|_| false,
    );
    let opening = vec![Line::Guard(wrapper.to_owned()), Line::Unit(operand(path, Some(origin)))];
    Manifest([opening, lines, pieces].concat())
}

/// A manifest for the copy of a source from `origin`. It leads back to the files that are not `copied`.
pub(crate) fn relocated(manifest: Manifest, origin: &Path, copied: &BTreeSet<PathBuf>) -> Manifest {
    let moved = |name: String| match origin.join(&name).clean() {
        path if copied.contains(&path) => name,
        path => operand(&path, None),
    };
    let lines = manifest.0.into_iter().flat_map(|line| match line {
        Line::Unit(name) => vec![Line::Unit(moved(name))],
        Line::Header(name) => vec![Line::Header(moved(name))],
        Line::Folder(ref name) => {
            let original = folder_line(&origin.join(name).clean(), None);
            vec![line, original]
        }
        _ => vec![line],
    });
    Manifest(lines.collect())
}
