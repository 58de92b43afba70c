//! A loop that has been extracted.

mod regenerate;
mod sharing;
mod status;
mod stray;
mod upgrade;

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use itertools::Itertools;
use kernlift_generate::manifest::{Line, Manifest};
use kernlift_generate::{Generated, Request, Stamp, Target};
use kernlift_ir::frontend::Lowered;
use kernlift_ir::{Code, Footprint, Refusal, Span, StmtKind};
use kernlift_plan::Programs;
use path_clean::PathClean;

use crate::additions::{Additions, spare_braces};
use crate::block::{Run, is_plain_block};
use crate::calls::Call;
use crate::change::{Change, FileChange, Replacement};
use crate::extract::offload;
use crate::project::folder_of;
use crate::record::{Record, Wording};
use crate::source::{entry_body, span};
use crate::{Refused, Source, Text, insert, names, undo};
pub use status::Status;
pub use stray::StrayCall;

pub struct Guarded<'s> {
    source: &'s Source<'s>,
    function: usize,
    lowered: Rc<dyn Lowered>,
    /// Of what the guard holds.
    body: Span,
    /// The whole `if` statement.
    pub statement: Range<usize>,
    /// What its `!` applies to: `saxpy_on_device(n, a, x, y)`.
    pub call: Range<usize>,
    launcher: Range<usize>,
    /// `saxpy`.
    pub name: String,
    /// For Java, the class.
    pub header: PathBuf,
    status: OnceCell<Result<Status, Refused>>,
    last_generated: RefCell<Option<(Destination, Rc<Fresh>)>>,
}

/// A kernel's name, target and runtime folder.
type Destination = (String, Target, String);

/// What an extraction of the loop would give now.
type Fresh = (Generated, Footprint);

impl Source<'_> {
    /// The guards that extractions left, in order.
    pub fn guards(&self) -> Vec<Guarded<'_>> {
        self.guards_near(0..self.text.bytes().len()).collect()
    }

    /// The guards of the functions that meet `range`, each function analysed when its turn comes.
    pub fn guards_near(&self, range: Range<usize>) -> impl Iterator<Item = Guarded<'_>> {
        let sites = self.unit.functions().iter().map(|site| site.span.range()).enumerate();
        let near =
            sites.filter(move |(_, extent)| extent.start <= range.end && range.start <= extent.end);
        near.flat_map(|(function, extent)| self.guards_of(function, extent))
    }

    fn guards_of(&self, function: usize, extent: Range<usize>) -> Vec<Guarded<'_>> {
        let (calls, mut guards) = (self.launcher_calls_in(extent), Vec::new());
        if !calls.is_empty() {
            let lowered = Rc::<dyn Lowered>::from(self.unit.lower(function, None));
            let Some(entry) = entry_body(lowered.program()) else { return guards };
            entry.walk(&mut |stmt| {
                let StmtKind::Extracted(_, body) = &stmt.kind else { return };
                let condition = stmt.span.start as usize..body.span.start as usize;
                let matching = calls.iter().find(|call| condition.contains(&call.range.start));
                let mut sites = self.unit.guards().into_iter();
                let tested =
                    sites.find(|site| site.statement == stmt.span.range()).map(|site| site.call);
                guards.extend(matching.cloned().map(|Call { launcher, range, name, header }| {
                    Guarded {
                        source: self,
                        function,
                        lowered: (self.focus(function, &*lowered, body.span))
                            .map_or_else(|| lowered.clone(), Rc::from),
                        body: body.span,
                        statement: stmt.span.range(),
                        call: tested.unwrap_or(range),
                        launcher,
                        name,
                        header,
                        status: OnceCell::new(),
                        last_generated: RefCell::new(None),
                    }
                }));
            });
        }
        guards
    }
}

impl Guarded<'_> {
    /// The name with which the call begins.
    pub fn launcher(&self) -> Range<usize> {
        self.launcher.clone()
    }

    /// The source, every other file that the guard's function was read from, and the sources that
    /// the kernel was made from.
    pub fn sources(&self) -> impl Iterator<Item = PathBuf> {
        let manifest = self.read(&self.header).and_then(|header| Manifest::read(&header));
        let then = manifest.unwrap_or_default().0.into_iter().filter_map(|line| match line {
            Line::Unit(name) => Some(folder_of(&self.source.path).join(name).clean()),
            _ => None,
        });
        self.lowered.program().files.iter().map(|file| file.path.clone()).chain(then)
    }

    fn kernel_path(&self, target: Target) -> PathBuf {
        self.header.with_extension(target.extension())
    }

    fn kernels(&self) -> impl Iterator<Item = (Target, PathBuf)> {
        let all = [Target::Cuda, Target::OpenCl].map(|target| (target, self.kernel_path(target)));
        all.into_iter().filter(|(_, path)| self.source.project.exists(path))
    }

    /// The kernel's target and file, unless there is none or one of each.
    pub fn kernel(&self) -> Option<(Target, PathBuf)> {
        self.kernels().exactly_one().ok()
    }

    /// The header and the kernel.
    fn paths(&self) -> Vec<PathBuf> {
        [self.header.clone()].into_iter().chain(self.kernels().map(|(_, path)| path)).collect()
    }

    fn read(&self, path: &Path) -> Option<String> {
        self.source.project.read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    fn stamps(&self) -> impl Iterator<Item = Stamp> {
        self.paths().into_iter().filter_map(|path| Stamp::read(&self.read(&path)?))
    }

    /// The line of the kernel's file, from 0, on which the device's code begins.
    pub fn kernel_line(&self) -> usize {
        let text = self.kernel().and_then(|(_, path)| self.read(&path)).unwrap_or_default();
        text.lines()
            .position(|line| line.contains("__kernel void") || line.contains("__global__ void"))
            .unwrap_or(0)
    }

    fn refused(&self, reason: String, help: &str) -> Refused {
        let refusal =
            Refusal::new(Code::GeneratedFiles, span(self.call.clone()), reason).help(help);
        Refused::new(refusal, self.lowered.program())
    }

    /// The statements in the guard.
    fn run(&self) -> Option<Run<'_>> {
        // The analysis finds their surroundings by their addresses, so these must not be copies.
        let mut found = None;
        entry_body(self.lowered.program())?.walk(&mut |stmt| match &stmt.kind {
            StmtKind::Extracted(_, body) if body.span == self.body => found = Some(&**body),
            _ => {}
        });
        let mut statements = vec![found?];
        while let [only] = statements[..]
            && is_plain_block(self.lowered.program(), only)
        {
            statements = only.children();
            statements.retain(|stmt| !matches!(stmt.kind, StmtKind::Empty));
        }
        (!statements.is_empty()).then_some(Run { statements, around: Vec::new() })
    }

    fn guarded_run(&self) -> Result<Run<'_>, Refused> {
        self.run().ok_or_else(|| {
            self.refused("the guard holds no code".to_owned(), "undo the extraction")
        })
    }

    /// The guard as it stands, without comments.
    fn wording(&self) -> Wording {
        let text = &self.source.text;
        let spelled = |range: Range<usize>| {
            let code = text.code(range.clone()).filter(|_| !range.is_empty());
            code.map(|piece| String::from_utf8_lossy(text.spelling(piece))).collect()
        };
        Wording {
            call: spelled(self.call.clone()),
            otherwise: spelled(self.body.range().end..self.statement.end),
        }
    }

    fn record(&self, (generated, footprint): &Fresh, wording: &Wording) -> Result<Record, Refused> {
        Ok(Record::of(
            self.source,
            &*self.lowered,
            &self.guarded_run()?,
            footprint,
            self.statement.clone(),
            wording,
        )
        .with_lines_of(generated))
    }

    /// The folder of the runtime that the kernel includes.
    fn runtime_folder(&self) -> Option<String> {
        let text = Text::new(self.source.project.read(&self.kernel()?.1)?);
        let mut folders = text.includes().filter_map(|name| Some(name.split_once('/')?.0));
        folders.find(|folder| folder.starts_with(names::RUNTIME)).map(str::to_owned)
    }

    /// With the kernel's present name and runtime.
    fn generate_in_place(&self, target: Target) -> Result<Rc<Fresh>, Refused> {
        self.generate(
            &self.name,
            target,
            self.runtime_folder().as_deref().unwrap_or(names::RUNTIME),
        )
    }

    fn generate(&self, name: &str, target: Target, runtime: &str) -> Result<Rc<Fresh>, Refused> {
        let destination = (name.to_owned(), target, runtime.to_owned());
        let last = self.last_generated.borrow().clone();
        if let Some((_, fresh)) = last.filter(|(known, _)| *known == destination) {
            return Ok(fresh);
        }
        let run = self.guarded_run()?;
        let programs = Programs::default();
        let (mut plan, footprint) = offload(&programs, &*self.lowered, &run)?;
        plan.complete();
        let generated = kernlift_generate::generate(&Request {
            plan: &plan,
            footprint: &footprint,
            target,
            options: self.stamps().next().map(|stamp| stamp.options).unwrap_or_default(),
            name,
            runtime_folder: runtime,
            has_manifest: self.source.needs_manifest(),
        });
        let fresh = Rc::new((generated, footprint));
        self.last_generated.replace(Some((destination, fresh.clone())));
        Ok(fresh)
    }

    fn file_change(&self, path: PathBuf, after: Option<String>) -> FileChange {
        let before = self.read(&path);
        let is_edited = before.as_ref().is_some_and(|t| Stamp::read(t).is_none_or(|s| s.is_edited));
        FileChange { before: self.source.project.read(&path), path, after, is_edited }
    }

    /// Puts a new call and a new `else` in place of the guard's.
    fn guard_edits(&self, generated: &Generated) -> Vec<Replacement> {
        let (text, start) = (&self.source.text, self.statement.start);
        let margin = format!("{}{}", text.newline(start), text.indentation(start));
        let otherwise = insert::otherwise(
            &generated.stores,
            &margin,
            insert::unit_in(text, self.statement.clone()),
        );
        let parts = [
            (self.call.clone(), &generated.call),
            (self.body.range().end..self.statement.end, &otherwise),
        ];
        let differing = parts.into_iter().filter(|(range, new)| {
            let present = text
                .code(range.clone())
                .filter(|_| !range.is_empty())
                .flat_map(|piece| text.spelling(piece));
            present.ne(new.as_bytes().iter().filter(|byte| !byte.is_ascii_whitespace()))
        });
        differing.flat_map(|(range, new)| undo::replace_code(text, range, new)).collect()
    }

    fn is_in_block(&self) -> bool {
        let around = Run::within(self.lowered.program(), &self.statement)
            .map(|run| run.around)
            .unwrap_or_default();
        around.last().is_some_and(|parent| {
            matches!(parent.kind, StmtKind::Block(_) | StmtKind::Switch { .. })
        })
    }

    /// The names of the kernel's files that have been edited by hand, if there are any.
    pub fn edited_files(&self) -> Option<String> {
        let files = self.paths().into_iter().map(|path| self.file_change(path, None));
        Change::new(Vec::new(), files.collect(), self.source.project).losses()
    }

    /// Takes the guard away, with whatever no other loop uses.
    pub fn undo(&self) -> Result<Change, Refused> {
        self.check_format()?;
        let Source { project, text, .. } = self.source;
        let statements = self.run().map(|run| run.busy()).unwrap_or_default();
        // Without its braces, several statements would not all be the body of what stands before the guard.
        let inner = statements
            .first()
            .filter(|_| statements.len() == 1 || self.is_in_block())
            .map(|stmt| stmt.span.start as usize);
        let added = Additions::read(self.source, &self.header);
        let spare = (entry_body(self.lowered.program()).zip(statements.iter().exactly_one().ok()))
            .and_then(|(all, only)| spare_braces(self.source, all, &self.statement, only));
        let mut edits =
            undo::unguard(text, self.statement.clone(), self.body.range(), inner, spare, added);
        let other = self.other_caller();
        if self.calls_in_file().len() == 1 {
            edits.extend(undo::uninclude(self.source, &self.header, added));
        }
        let removed =
            self.paths().into_iter().filter(|path| other.is_none() && project.exists(path));
        Ok(Change::new(edits, removed.map(|path| self.file_change(path, None)).collect(), *project))
    }
}
