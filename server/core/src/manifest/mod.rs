//! Works out a kernel's manifest, by which a program tells whether its sources have changed.
//!
//! The program has no preprocessor, so a manifest is about tokens as they are written. It lists as
//! little as is safe, since the kernel stays unused until `sync` after any edit to what it lists.

mod callers;
mod declarations;
mod names;
mod pieces;
mod recheck;
mod rivals;
mod statements;
mod tokens;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use itertools::Itertools;
use kernlift_call::Kernel;
use kernlift_generate::manifest::{Line, MACRO, Manifest};
use kernlift_ir::frontend::{Copied, Dependencies};
use kernlift_ir::{Linkage, Provenance, SourceFile};
use path_clean::PathClean;

use crate::build::operand;
use crate::project::folder_of;
use crate::{Project, Target};
use callers::Callers;
use declarations::Declaration;
use names::Names;
use pieces::Guard;
use tokens::Unit;

/// A source as a program will read it.
struct Reading {
    unit: Unit,
    names: Names,
    declarations: Vec<Declaration>,
    folders: Vec<PathBuf>,
    /// Where its headers are.
    lines: Vec<Line>,
}

/// Makes the manifests of one source. What they share is read when it is first needed.
pub(crate) struct Manifests<'p> {
    path: PathBuf,
    project: &'p dyn Project,
    source: OnceLock<Reading>,
    callers: OnceLock<Callers>,
    project_files: OnceLock<Vec<PathBuf>>,
}

/// A file of which nothing is copied.
fn alone(file: SourceFile, folders: Vec<PathBuf>) -> Copied {
    Copied { files: vec![file], folders, spans: Vec::new(), calls: Vec::new() }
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
        let lines = folders.iter().map(|path| folder_line(path, Some(origin)));
        let headers =
            unnamed.iter().map(|header| Line::Header(operand(&header.path, Some(origin))));
        let (lines, names) = (lines.chain(headers).collect(), Names::of(&unit));
        Reading {
            declarations: declarations::declarations(&unit, &names),
            unit,
            names,
            folders,
            lines,
        }
    }

    /// The positions of the tokens that are `copied`.
    fn positions(&self, copied: &Copied) -> BTreeSet<usize> {
        let mut positions = BTreeSet::new();
        for (file, spans) in copied.spans.iter().into_group_map_by(|span| span.file) {
            let tokens = self.unit.positions_in(&copied.files[file.0 as usize]);
            positions.extend(
                spans.iter().flat_map(|span| within(tokens, span.range())).map(|token| token.1),
            );
        }
        positions
    }

    fn describe(
        &self,
        guard: Option<&Guard>,
        calls: &[String],
        copied: BTreeSet<usize>,
    ) -> Vec<Line> {
        let called = (!calls.is_empty()).then(|| Line::Calls(calls.join(" ")));
        let pieces = pieces::list(self, guard, calls, copied, &|_| false);
        self.lines.iter().cloned().chain(called).chain(pieces).collect()
    }
}

fn is_kernlifts(header: &SourceFile) -> bool {
    tokens::is_passed_over(&header.bytes) || kernlift_ir::is_runtime(&header.bytes)
}

fn within(tokens: &[(usize, usize)], range: Range<usize>) -> &[(usize, usize)] {
    let index = |offset| tokens.partition_point(|(start, _)| *start < offset);
    &tokens[index(range.start)..index(range.end)]
}

impl<'p> Manifests<'p> {
    pub fn new(path: &Path, project: &'p dyn Project) -> Manifests<'p> {
        let (source, callers, project_files) = Default::default();
        Manifests { path: path.to_owned(), project, source, callers, project_files }
    }

    /// For a guard that has this `call` and holds the text at `guarded`. Every use of the `followed`
    /// variables in its function matters, and so does that of the `counted` names in its unit.
    pub fn of(
        &self,
        Dependencies { copied, linkages, readers }: &Dependencies,
        call: &str,
        guarded: Range<usize>,
        followed: &[&str],
        counted: &BTreeSet<&str>,
    ) -> Manifest {
        let Some((main, others)) = copied.split_first() else { return Manifest::default() };
        let origin = folder_of(&self.path);
        let reading = self.source.get_or_init(|| Reading::of(main, origin, self.project));
        let (states, readers) = callers::states(readers);
        let count = if readers.is_empty() { 0 } else { callers::count(&reading.unit, &readers) };
        let followed = &[followed, if count > 0 { &readers } else { &[] }].concat();
        let in_guard = within(reading.unit.positions_in(&main.files[0]), guarded);
        let code = in_guard.first().zip(in_guard.last()).map(|(first, last)| first.1..last.1 + 1);
        let guard = code.map(|code| Guard { call: call.as_bytes(), code, followed });
        let name = call.split('(').next().unwrap_or_default().trim();

        let mut lines = vec![Line::Guard([name].iter().chain(&states).join(" "))];
        lines.extend((!followed.is_empty()).then(|| Line::Follow(followed.join(" "))));
        lines.extend((count > 0).then_some(Line::Count(count)));
        lines.extend(counted.iter().map(|&name| Line::Uses {
            count: callers::count(&reading.unit, &[name]),
            name: name.to_owned(),
        }));
        lines.extend(self.describe(reading, main, guard.as_ref()));
        if let Some(guard) = guard.filter(|_| !readers.is_empty()) {
            let callers = self.callers.get_or_init(|| Callers::of(&self.path, self.project));
            let callers = callers.leading_to(reading, guard.code.start, &readers, self.project);
            let line = |(path, count): (PathBuf, _)| Line::Caller {
                count,
                path: operand(&path, Some(origin)),
            };
            lines.extend(callers.into_iter().map(line));
        }
        for other in others {
            lines.push(Line::Unit(operand(&other.files[0].path, Some(origin))));
            lines.extend(self.describe(&Reading::of(other, origin, self.project), other, None));
        }
        lines.extend(linkages.iter().map(Line::link));
        lines.extend(self.other_definitions(others, linkages));
        Manifest(lines)
    }

    /// The lines for one unit.
    fn describe(&self, reading: &Reading, copied: &Copied, guard: Option<&Guard>) -> Vec<Line> {
        let positions = reading.positions(copied);
        let lines = reading.describe(guard, &copied.calls, positions.clone());
        // The guard pins the macros of its own unit.
        let macros = lines.iter().filter(|_| guard.is_none()).filter_map(|line| match line {
            Line::Piece { name, .. } => name.strip_prefix(MACRO),
            _ => None,
        });
        let files =
            || &self.project_files.get_or_init(|| self.project.project_files(&self.path))[..];
        let rivals = reading.rival_headers(&positions, &macros.collect_vec(), files, self.project);
        let line = |path: PathBuf| Line::Rival(operand(&path, Some(folder_of(&self.path))));
        lines.into_iter().chain(rivals.into_iter().map(line)).collect()
    }

    /// The lines by which a program knows a definition that is new to the project.
    fn other_definitions(&self, units: &[Copied], linkages: &[Linkage]) -> Vec<Line> {
        let is_copied = |linkage: &&Linkage| {
            matches!(linkage.provenance, Provenance::Evident | Provenance::Presumed)
        };
        let names = linkages.iter().filter(is_copied).map(|linkage| &linkage.name).collect_vec();
        if names.is_empty() || units.is_empty() {
            return Vec::new();
        }
        let (origin, units) = (folder_of(&self.path), units.iter().map(|unit| &unit.files[0]));
        let paths = units.clone().map(|file| file.path.as_path()).collect_vec();
        let top = rivals::top_of(&self.path, &paths, self.project);
        let others = rivals::sources_below(top, self.project).into_iter().filter(|file| {
            units.clone().all(|unit| unit.bytes != file.bytes)
                && names.iter().any(|name| rivals::may_define(file, name, self.project))
        });
        let others = others.map(|file| Line::Other(operand(&file.path, Some(origin))));
        let project =
            (top != origin).then(|| Line::Project(format!("{}/", operand(top, Some(origin)))));
        project.into_iter().chain(others).collect()
    }
}

/// For the `wrapper`, in the folder `origin`, of a hand-written kernel. Of the functions in a CUDA
/// file, only those that the kernel reaches matter.
pub(crate) fn of_wrapper(
    wrapper: &str,
    kernel: &Kernel,
    folders: Vec<PathBuf>,
    origin: &Path,
    project: &dyn Project,
) -> Manifest {
    let path = &kernel.file.path;
    let file = SourceFile { path: path.clone(), bytes: project.read(path).unwrap_or_default() };
    let reading = Reading::of(&alone(file, folders), origin, project);
    let unit = &reading.unit;
    let mut rest = reading.declarations.iter().collect_vec();
    let is_root = |found: &mut &Declaration| {
        kernel.file.target == Target::OpenCl
            || found.function.is_none()
            || found.head(unit).any(|token| token.is_among(kernel.name()))
    };
    let (mut reached, mut next) = (rest.extract_if(.., is_root).collect_vec(), 0);
    while let Some(&found) = reached.get(next) {
        let words = reading.names.with_replacements(unit, found.tokens(unit));
        let is_named = |other: &mut &Declaration| {
            other
                .function
                .is_some_and(|(open, _)| open > 0 && words.contains(&unit.code[open - 1].hash))
        };
        reached.extend(rest.extract_if(.., is_named));
        next += 1;
    }
    let callees = reached.iter().flat_map(|found| found.callees(unit));
    let callees =
        callees.filter(|word| !word.is_among(names::STATEMENTS) && !word.is_among(names::TYPES));
    let calls = callees.map(|word| unit.spelling(word)).sorted().dedup().collect_vec();
    let lines =
        reading.describe(None, &calls, reached.iter().map(|found| found.code.start).collect());
    let opening = vec![Line::Guard(wrapper.to_owned()), Line::Unit(operand(path, Some(origin)))];
    Manifest([opening, lines].concat())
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
        Line::Other(name) => vec![Line::Other(moved(name))],
        Line::Project(name) => vec![Line::Project(format!("{}/", moved(name)))],
        Line::Caller { count, path } => vec![Line::Caller { count, path: moved(path) }],
        // The copy has the header that was read, and its own command.
        Line::Rival(name) if !copied.contains(&origin.join(&name).clean()) => Vec::new(),
        Line::Folder(ref name) => {
            let original = folder_line(&origin.join(name).clean(), None);
            vec![line, original]
        }
        _ => vec![line],
    });
    Manifest(lines.collect())
}
