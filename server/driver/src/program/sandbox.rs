//! A copy of a project, in which its program is built with any changes.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow};
use itertools::Itertools;
use kernlift_core::{
    Draft, Flag, Project, Source, Status, is_generated, is_java_source, may_have_guards, relative,
};
use path_clean::PathClean;

use super::input::Input;
use super::java::Layout;
use super::mirror::Mirror;
use super::probes::Scratch;
use super::{Build, Files, Form, Program, Purpose, Watch, c, located};
use crate::cc::hook::Recorded;
use crate::learn::Learnt;
use crate::workspace::Workspace;

pub struct Sandbox {
    pub program: Program,
    /// Knows how the program's sources are compiled.
    pub(super) workspace: Workspace,
    /// Where it has that from, unless from the project.
    learnt: Option<Learnt>,
    /// Those that are compiled; for Java, those that may be.
    pub sources: Vec<PathBuf>,
    /// What the sources held when they were copied, and the code that the build has written.
    pub(super) held: Files,
    /// The latter.
    pub generated: Vec<PathBuf>,
    pub is_java: bool,
    /// Whether the original's arithmetic may differ from that of any build with kernels.
    pub may_fuse: bool,
    /// The sources that the user has named.
    pub(super) named: Vec<PathBuf>,
    pub(super) input: Input,
    pub(super) mirror: Mirror,
    pub(super) scratch: Scratch,
    pub(super) opened: SystemTime,
    counter: AtomicUsize,
}

/// One source stands for the program that a learnt build makes of it.
fn whole_program(named: Vec<PathBuf>) -> Vec<PathBuf> {
    let known =
        named.iter().exactly_one().ok().and_then(|only| Workspace::default().executable(only));
    named
        .into_iter()
        .chain(known.into_iter().flat_map(|program| program.sources))
        .unique()
        .collect()
}

impl Sandbox {
    /// Copies the project, and builds it as it is.
    pub fn open(program: &Program, purpose: Purpose, watch: &Watch) -> Result<(Sandbox, Build)> {
        let folder = dunce::canonicalize(&program.folder)?;
        let program = Program { folder: folder.clone(), ..program.clone() };
        watch.begin("Building the program in a copy")?;
        let (mut sandbox, built) = match &program.form {
            Form::Sources { sources, .. } => {
                let named = whole_program(located(sources, &folder)?);
                let sandbox = Sandbox::of_sources(&program, named, watch)?;
                let built = sandbox.compile(&Files::new(), purpose, watch)?;
                (sandbox, built)
            }
            Form::Commands { .. } => Sandbox::of_commands(&program, purpose, watch)?,
        };
        built
            .map_err(|said| anyhow!("the program could not be built:\n{said}{}", sandbox.hint()))?;
        if program.gets_stdin {
            sandbox.input = Input::of_this_process(&sandbox.scratch.path("input"))?;
        }
        let build = sandbox.finish(&Files::new())?;
        Ok((sandbox, build))
    }

    /// For sources that do not build as they were named.
    fn hint(&self) -> String {
        let unlearnt = self.named.first().and_then(|source| self.workspace.unlearnt_build(source));
        unlearnt.map_or(String::new(), |found| {
            format!(
                "\n{} says how to build it: give --build and --run in place of the sources, or run `kernlift learn-build` first",
                self.name(&found.file)
            )
        })
    }

    pub(super) fn new(program: &Program, folders: &[PathBuf], watch: &Watch) -> Result<Sandbox> {
        let (scratch, relocates) = (Scratch::new()?, matches!(program.form, Form::Commands { .. }));
        Ok(Sandbox {
            program: program.clone(),
            workspace: Workspace::with_flags_in(&program.folder, &program.flags)?,
            learnt: None,
            sources: Vec::new(),
            held: Files::new(),
            generated: Vec::new(),
            is_java: false,
            may_fuse: false,
            named: Vec::new(),
            input: Input::None,
            mirror: Mirror::new(scratch.path("root"), folders, relocates, watch)?,
            scratch,
            opened: SystemTime::now(),
            counter: AtomicUsize::new(0),
        })
    }

    fn of_sources(program: &Program, named: Vec<PathBuf>, watch: &Watch) -> Result<Sandbox> {
        let is_java = named.iter().any(|source| is_java_source(source));
        let homes = match is_java {
            true => Layout::of(&named, &Workspace::default())?.roots,
            false => named.iter().filter_map(|path| path.parent()).unique().map_into().collect(),
        };
        let mut sandbox = Sandbox::new(
            program,
            &[&homes[..], std::slice::from_ref(&program.folder)].concat(),
            watch,
        )?;
        (sandbox.is_java, sandbox.named) = (is_java, named.clone());
        if is_java {
            sandbox.hold(sandbox.java_sources(&homes))?;
            return Ok(sandbox);
        }
        // Without a list, nothing says where a function is defined, and with which flags.
        if named.len() > 1 && !named.iter().any(|source| sandbox.workspace.is_listed(source)) {
            let command = |source: &PathBuf| {
                let known = Workspace::default().compilation(source).map_err(anyhow::Error::msg)?;
                let ending = ["-c".to_owned(), source.to_string_lossy().into()];
                let words = ["cc".to_owned()].into_iter().chain(known.arguments).chain(ending);
                anyhow::Ok(Recorded {
                    directory: program.folder.join(known.directory),
                    words: words.collect(),
                })
            };
            let commands: Vec<_> = named.iter().map(command).try_collect()?;
            sandbox.adopt(Learnt::of_commands(&program.folder, &commands));
        }
        let recipe = c::recipe(&named, &sandbox.workspace)?;
        sandbox.may_fuse = c::may_fuse(recipe.compiling(&program.folder).iter());
        sandbox.hold(recipe.sources)?;
        Ok(sandbox)
    }

    pub(super) fn adopt(&mut self, learnt: Learnt) {
        self.workspace = self.workspace.clone().with_learnt(learnt.clone());
        self.learnt = Some(learnt);
    }

    /// The list of sources and flags that other commands need to find the kernels in `files` up to date,
    /// unless they do without it.
    pub fn missing_list(&self, files: &Files) -> Option<Learnt> {
        let (mut learnt, plain) = (self.learnt.clone()?, Workspace::default());
        let project = Draft::new(&plain);
        files.iter().for_each(|(path, bytes)| project.write(path.clone(), bytes));
        let is_current = |path: &PathBuf| {
            let Ok(source) = Source::open(path, &project) else { return false };
            source.guards().iter().all(|guard| guard.status().is_ok_and(|it| it == Status::Current))
        };
        let given = self
            .workspace
            .flags
            .iter()
            .filter(|flag| !matches!(flag, Flag::Library(_) | Flag::Other(_)));
        let given = given.flat_map(|flag| flag.arguments(Some(&learnt.folder))).collect_vec();
        learnt.units.iter_mut().for_each(|unit| unit.flags.extend_from_slice(&given));
        let mut callers = files.iter().filter(|(_, bytes)| may_have_guards(bytes));
        callers.any(|(path, _)| !is_current(path)).then_some(learnt)
    }

    /// Whether a file is in the copy, and is neither a kernel nor a trial of CMake's.
    pub(super) fn is_users_source(&self, path: &Path) -> bool {
        !path.iter().any(|name| name == "CMakeFiles")
            && fs::read(self.mirror.inside(path)).is_ok_and(|bytes| !is_generated(&bytes))
    }

    pub(super) fn java_sources(&self, roots: &[PathBuf]) -> Vec<PathBuf> {
        let all = self.mirror.files.iter().filter(|path| is_java_source(path));
        let below = all.filter(|path| roots.iter().any(|root| path.starts_with(root)));
        below.filter(|path| self.is_users_source(path)).cloned().collect()
    }

    pub(super) fn hold(&mut self, sources: Vec<PathBuf>) -> Result<()> {
        for path in &sources {
            let bytes = fs::read(self.mirror.inside(path));
            self.held.insert(
                path.clone(),
                bytes.with_context(|| format!("cannot read {}", path.display()))?.into(),
            );
        }
        self.sources = sources;
        Ok(())
    }

    /// The project under its own paths, with `files` laid over it.
    pub fn project(&self, files: &Files) -> Draft<'_> {
        let draft = Draft::new(&self.workspace);
        self.held.iter().chain(files).for_each(|(path, bytes)| draft.write(path.clone(), bytes));
        draft
    }

    /// The project's file that the debug information of a build names in this way.
    pub fn original(&self, path: &Path) -> Option<PathBuf> {
        self.mirror.original(&path.clean())
    }

    /// As it is best shown to the user.
    pub fn name(&self, path: &Path) -> String {
        relative(path, &self.program.folder)
    }

    pub(super) fn next_number(&self) -> usize {
        self.counter.fetch_add(1, Ordering::Relaxed)
    }
}
