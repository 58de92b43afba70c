//! A loop that has been extracted, and whether its kernel has kept up with it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use itertools::Itertools;
use kernlift_emit::{FORMAT, Generated, Request, Stamp, Target};
use kernlift_ir::{Footprint, Refusal, Span, StmtKind};
use kernlift_plan::Programs;

use crate::additions::{Additions, spare_braces};
use crate::block::{Run, is_plain_block};
use crate::calls::{Call, launchers};
use crate::change::{Change, FileChange, Replacement};
use crate::extract::offload;
use crate::front::Lowered;
use crate::project::folder_of;
use crate::source::{entry_body, span};
use crate::{Refused, Source, Text, insert, is_java_source, names, undo};

pub struct Guarded<'s> {
    source: &'s Source<'s>,
    lowered: Rc<Lowered>,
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
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    Current,
    /// A file is empty, as it is until an editor saves it.
    Unsaved,
    /// With the cause.
    Stale(String),
}

impl Source<'_> {
    /// The guards that extractions left, in order.
    pub fn guards(&self) -> Vec<Guarded<'_>> {
        self.guards_near(0..self.text.bytes().len()).collect()
    }

    /// The guards of the functions that meet `range`, each function analysed when its turn comes.
    pub fn guards_near(&self, range: Range<usize>) -> impl Iterator<Item = Guarded<'_>> {
        let sites = self.unit.functions().iter().map(|site| site.span.range()).enumerate();
        let near = sites.filter(move |(_, own)| own.start <= range.end && range.start <= own.end);
        near.flat_map(|(function, own)| self.guards_of(function, own))
    }

    fn guards_of(&self, function: usize, extent: Range<usize>) -> Vec<Guarded<'_>> {
        let (calls, mut guards) = (self.launcher_calls_in(extent), Vec::new());
        if !calls.is_empty() {
            let lowered = Rc::new(self.unit.lower(function, self.project));
            let Some(entry) = entry_body(lowered.program()) else { return guards };
            entry.walk(&mut |stmt| {
                let StmtKind::Extracted(_, body) = &stmt.kind else { return };
                let condition = stmt.span.start as usize..body.span.start as usize;
                let own = calls.iter().find(|call| condition.contains(&call.range.start));
                let mut sites = self.unit.java().into_iter().flat_map(|unit| unit.guards());
                let tested =
                    sites.find(|site| site.statement == stmt.span.range()).map(|site| site.call);
                guards.extend(own.cloned().map(|Call { launcher, range, name, header }| Guarded {
                    source: self,
                    lowered: lowered.clone(),
                    body: body.span,
                    statement: stmt.span.range(),
                    call: tested.unwrap_or(range),
                    launcher,
                    name,
                    header,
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

    /// The source, and every other file that the guard's function was read from.
    pub fn sources(&self) -> impl Iterator<Item = &Path> {
        self.lowered.program().files.iter().map(|file| file.path.as_path())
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
        let refusal = Refusal::unsupported(span(self.call.clone()), reason).help(help);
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

    fn generate(&self, target: Target, runtime: &str) -> Result<(Generated, Footprint), Refused> {
        let run = self.run().ok_or_else(|| {
            self.refused("the guard holds no code".to_owned(), "undo the extraction")
        })?;
        let programs = Programs::default();
        let (mut plan, footprint) = offload(&programs, &self.lowered, &run)?;
        plan.complete();
        let generated = kernlift_emit::generate(&Request {
            plan: &plan,
            footprint: &footprint,
            target,
            options: self.stamps().next().map(|stamp| stamp.options).unwrap_or_default(),
            name: &self.name,
            runtime_folder: runtime,
        });
        Ok((generated, footprint))
    }

    /// Fails where a later release wrote the files, whose stamps this one cannot judge.
    pub fn check_format(&self) -> Result<(), Refused> {
        match self.stamps().any(|stamp| stamp.format > FORMAT) {
            true => Err(self.refused(
                format!("a later release of kernlift generated the kernel {}", self.name),
                "upgrade kernlift",
            )),
            false => Ok(()),
        }
    }

    /// Fails, with the reason, where the kernel is stale and the loop can no longer be extracted.
    pub fn standing(&self) -> Result<Standing, Refused> {
        let (generated, footprint) =
            self.generate(self.kernel().map_or(Target::OpenCl, |(own, _)| own), "")?;
        let stale = |cause: &str| Ok(Standing::Stale(cause.to_owned()));
        if self.kernels().next().is_none() {
            return stale("its file is missing");
        }
        // The launcher's symbol stands for its parameters, which code around the loop can change.
        let prefix = format!("{}_launch_", self.name);
        let mut words = generated.header.text.split(|c: char| !(c.is_alphanumeric() || c == '_'));
        let symbol = words.find(|word| word.starts_with(&prefix)).unwrap_or_default();
        for path in self.paths() {
            let Some(text) = self.read(&path) else {
                return stale(&format!("{} is missing", file_name(&path)));
            };
            let included = Text::new(text.as_bytes().into());
            let mut runtime = included.includes().filter(|own| own.starts_with(names::RUNTIME));
            let lost = runtime.find(|own| !self.source.project.exists(&folder_of(&path).join(own)));
            if let Some(lost) = lost {
                return stale(&format!("{lost} is missing"));
            }
            match Stamp::read(&text) {
                None if text.is_empty() => return Ok(Standing::Unsaved),
                None => return stale(&format!("{} has lost its first line", file_name(&path))),
                Some(stamp) if !stamp.is_current(&footprint) => {
                    return stale(match self.source.unit.java() {
                        Some(_) => {
                            "the loop has changed, or a method, field or constant that it uses"
                        }
                        None => {
                            "the loop has changed, or a function, macro, type or -D flag that it uses"
                        }
                    });
                }
                Some(stamp)
                    if !text.contains(symbol)
                        || (path != self.header
                            && !stamp.is_edited
                            && launcher_code(&text) != launcher_code(&generated.kernel.text)) =>
                {
                    return stale("the code around the loop has changed, or kernlift has");
                }
                Some(_) => {}
            }
        }
        match self.guard_edits(&generated).is_empty() {
            true => Ok(Standing::Current),
            false => stale("the guard's arguments are not the kernel's"),
        }
    }

    /// Where else this kernel is called, as after a function or a file was copied.
    fn other_caller(&self) -> Option<PathBuf> {
        let Source { path, project, text, .. } = self.source;
        let count = |text: &Text| {
            launchers(text, 0..text.bytes().len()).filter(|(_, own)| *own == self.name).count()
        };
        let others = match is_java_source(path) {
            true => project
                .neighbours(path)
                .into_iter()
                .filter(|own| is_java_source(own) && own != path)
                .collect(),
            false => project.companions(path),
        };
        let mut others = others.into_iter().filter(|other| {
            folder_of(other) == folder_of(path)
                && project.read(other).is_some_and(|bytes| count(&Text::new(bytes)) > 0)
        });
        (count(text) > 1).then(|| path.clone()).or_else(|| others.next())
    }

    fn file_change(&self, path: PathBuf, after: Option<String>) -> FileChange {
        let before = self.read(&path);
        let is_edited = before.as_ref().is_some_and(|t| Stamp::read(t).is_none_or(|s| s.is_edited));
        FileChange { before: self.source.project.read(&path), path, after, is_edited }
    }

    /// Makes the kernel anew, for `target` or else for the one that it has.
    pub fn regenerate(&self, target: Option<Target>) -> Result<Change, Refused> {
        self.check_format()?;
        let (name, project) = (&self.name, self.source.project);
        let target = target.or(self.kernel().map(|(own, _)| own)).ok_or_else(|| {
            let names = [Target::OpenCl, Target::Cuda].map(|own| file_name(&self.kernel_path(own)));
            let reason = format!("there must be one of {}", names.join(" and "));
            self.refused(reason, "switch the kernel to a target, or give `kernlift sync --target`")
        })?;
        if let Some(other) = self.other_caller() {
            let reason = format!("another loop, in {}, calls the kernel {name}", file_name(&other));
            return Err(self.refused(reason, "undo one extraction, and extract that loop again"));
        }
        let folder = folder_of(&self.header);
        let (runtime_folder, runtime) =
            names::runtime_folder(folder, &self.source.unit.runtime_files(target), project);
        let (generated, _) = self.generate(target, &runtime_folder)?;
        let (edits, Generated { header, kernel, .. }) = (self.guard_edits(&generated), generated);

        let runtime = runtime.into_iter().map(|file| (folder.join(file.path), file.text));
        let header = Additions::read(self.source, &self.header).recorded_in(&header.text);
        let own = [(self.kernel_path(target), kernel.text), (self.header.clone(), header)];
        let differs = |(path, new): &(PathBuf, String)| {
            self.read(path).is_none_or(|old| !old.lines().eq(new.lines()))
        };
        let written = runtime.chain(own).filter(differs).map(|(path, text)| (path, Some(text)));
        let removed = self.kernels().filter(|(own, _)| *own != target).map(|(_, old)| (old, None));
        let files = written.chain(removed).map(|(path, after)| self.file_change(path, after));
        Ok(Change::new(edits, files.collect(), project))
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
            let own = text
                .code(range.clone())
                .filter(|_| !range.is_empty())
                .flat_map(|piece| text.spelling(piece));
            own.ne(new.as_bytes().iter().filter(|byte| !byte.is_ascii_whitespace()))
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

    /// Takes the guard away, with whatever no other loop uses.
    pub fn undo(&self) -> Result<Change, Refused> {
        self.check_format()?;
        let Source { path, project, text, .. } = self.source;
        let statements = self.run().map(|run| run.busy()).unwrap_or_default();
        // Without its braces, several statements would not all be the body of what stands before the guard.
        let inner = statements
            .first()
            .filter(|_| statements.len() == 1 || self.is_in_block())
            .map(|stmt| stmt.span.start as usize);
        let added = Additions::read(self.source, &self.header);
        let spare = (entry_body(self.lowered.program()).zip(statements.iter().exactly_one().ok()))
            .and_then(|(all, own)| spare_braces(self.source, all, &self.statement, own));
        let mut edits =
            undo::unguard(text, self.statement.clone(), self.body.range(), inner, spare, added);
        let other = self.other_caller();
        if other.as_ref() != Some(path) {
            edits.extend(undo::uninclude(self.source, &self.header, added));
        }
        let removed = self.paths().into_iter().filter(|own| other.is_none() && project.exists(own));
        Ok(Change::new(edits, removed.map(|own| self.file_change(own, None)).collect(), *project))
    }
}

/// The launcher, whose checks and transfers depend on the code around the loop. Its messages are
/// left out, since they quote the source as it is laid out.
fn launcher_code(kernel: &str) -> Vec<u8> {
    let text = Text::new(kernel.as_bytes().into());
    let words = text.code(0..kernel.len()).map(|piece| text.spelling(piece));
    let words = words.skip_while(|word| !matches!(*word, b"KERNLIFT_LAUNCHER" | b"kernlift_block"));
    words.filter(|word| !word.starts_with(b"\"")).flatten().copied().collect()
}

pub(crate) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
