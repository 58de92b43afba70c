//! Builds a program in its copy, with some files changed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use itertools::Itertools;
use kernlift_core::{
    Draft, Flag, Recipe, Sources, Target, fingerprint, has_main, included_files, is_generated,
    may_have_guards,
};
use rayon::prelude::*;

use super::java::{self, Layout};
use super::mirror::Snapshot;
use super::probes::{Probe, prepend};
use super::{Files, Form, Sandbox, Watch, c, hooked, process};
use crate::cc::hook::{Hook, hinders_probes};
use crate::cc::line::Line;
use crate::compiler::{Compiler, explain_javac};

/// In the mirror, for the classes and libraries of a Java program.
pub(super) const CLASSES: &str = "/.kernlift-classes";
/// On a busy machine, the child in which `auto` builds kernels would otherwise not get to run between two runs.
const EAGER_BUILDER: &str = "-DKERNLIFT_NICENESS=0";
/// How much of a failed command's output is shown.
const LAST_LINES: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// As the user would build it, but with debug information.
    Timing,
    Verifying,
    /// It has been given calls of counters.
    Counting,
}

/// A program that is ready to run.
pub struct Build {
    pub(super) snapshot: Snapshot,
    /// Tells it from the sandbox's others.
    pub(super) number: usize,
    pub has_kernels: bool,
}

/// What a command that has failed has printed.
pub(super) type Failure = String;

pub fn last_lines(text: &str) -> String {
    text.trim_end().lines().tail(LAST_LINES).join("\n")
}

impl Sandbox {
    /// Builds the program with `files`, starting from an earlier build.
    pub fn build(
        &self,
        from: &Build,
        files: &Files,
        purpose: Purpose,
        watch: &Watch,
    ) -> Result<Result<Build, Failure>> {
        self.mirror.restore(&from.snapshot)?;
        match self.compile(files, purpose, watch)? {
            Ok(()) => self.finish(files).map(Ok),
            Err(said) => Ok(Err(said)),
        }
    }

    pub(super) fn finish(&self, files: &Files) -> Result<Build> {
        Ok(Build {
            snapshot: self.mirror.save()?,
            number: self.next_number(),
            has_kernels: self.has_kernels(files)?,
        })
    }

    pub(super) fn has_kernels(&self, files: &Files) -> Result<bool> {
        let project = self.project(files);
        Ok(match self.is_java {
            true => !java::libraries(&self.sources, &project)?.is_empty(),
            false => !Recipe::new(&self.sources, &project).kernels.is_empty(),
        })
    }

    pub(super) fn compile(
        &self,
        files: &Files,
        purpose: Purpose,
        watch: &Watch,
    ) -> Result<Result<(), Failure>> {
        let project = self.project(files);
        for (path, bytes) in files {
            self.mirror
                .write(path, bytes)
                .with_context(|| format!("cannot copy {}", path.display()))?;
        }
        if self.is_java {
            return self.compile_java(&project, purpose, watch);
        }
        // The others need not be compiled again.
        let is_changed = |source: &&PathBuf| {
            let mut read = included_files(source, &project).into_iter().chain([(*source).clone()]);
            read.any(|path| {
                files.contains_key(&path)
                    || project.read(&path).is_some_and(|bytes| is_generated(&bytes))
            })
        };
        let changed = self.sources.iter().filter(is_changed).cloned().collect_vec();
        match self.program.form {
            Form::Sources { .. } => self.compile_c(&project, &changed, purpose, watch),
            Form::Commands { .. } => {
                let kernels = Recipe::new(&changed, &project).kernels;
                changed.iter().chain(&kernels).try_for_each(|path| self.mirror.touch(path))?;
                self.run_build(&kernels, purpose, watch)
            }
        }
    }

    /// Runs a command of a build.
    fn attempt(&self, command: &mut Command, watch: &Watch) -> Result<Result<(), Failure>> {
        let path = self.scratch.path(&format!("log-{}", self.next_number()));
        let log = File::create(&path)?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let status = process::status(process::set_apart(command), watch)?;
        let said = self.mirror.restored(&String::from_utf8_lossy(&fs::read(path)?));
        Ok(status.success().then_some(()).ok_or_else(|| match last_lines(&said) {
            none if none.is_empty() => status.to_string(),
            lines => lines,
        }))
    }

    fn attempt_all(&self, steps: Vec<c::Step>, watch: &Watch) -> Result<Result<(), Failure>> {
        for (compiler, mut command) in steps {
            let done =
                self.attempt(&mut command, watch).map_err(|error| compiler.explain(error))?;
            if done.is_err() {
                return Ok(done);
            }
        }
        Ok(Ok(()))
    }

    /// The compiler's flags, and the linker's.
    fn flags_for(&self, purpose: Purpose) -> Result<(Vec<String>, Vec<String>)> {
        Ok(match purpose {
            Purpose::Timing => (vec!["-g".into(), EAGER_BUILDER.into()], Vec::new()),
            Purpose::Verifying => (vec!["-DKERNLIFT_VERIFY".into()], Vec::new()),
            Purpose::Counting => (
                vec!["-w".into()],
                vec![self.scratch.library(Probe::Counts)?.display().to_string()],
            ),
        })
    }

    /// The project's own, which is to link with what `kernels` need.
    pub(super) fn run_build(
        &self,
        kernels: &[PathBuf],
        purpose: Purpose,
        watch: &Watch,
    ) -> Result<Result<(), Failure>> {
        let Form::Commands { build, .. } = &self.program.form else { return Ok(Ok(())) };
        let has = |extension: &str| {
            kernels.iter().any(|path| path.extension().is_some_and(|it| it == extension))
        };
        let (flags, libraries) =
            if self.is_java { Default::default() } else { self.flags_for(purpose)? };
        let record = Some(self.scratch.path("commands"));
        let hook = Hook { links_opencl: has("c"), links_cuda: has("cu"), flags, libraries, record };
        let mut command = hooked::shell(&self.mirror.relocated(build), &self.folder());
        hooked::install(&hook, &mut command, &self.scratch, &[Probe::Files])?;
        self.scratch.confine(&mut command, &self.program.folder, None)?;
        prepend(&mut command, "GRADLE_OPTS", "-Dorg.gradle.daemon=false", " ");
        self.attempt(&mut command, watch)
    }

    /// Where the program is built and run, in the copy.
    pub(super) fn folder(&self) -> PathBuf {
        self.mirror.inside(&self.program.folder)
    }

    fn in_mirror(&self, recipe: Recipe) -> Recipe {
        let all = |paths: Vec<PathBuf>| paths.iter().map(|path| self.mirror.inside(path)).collect();
        let flags = |flags: Vec<Flag>| {
            let moved = flags.into_iter().map(|flag| match flag {
                Flag::Path(option, path) if path.is_absolute() && !path.starts_with("/usr") => {
                    Flag::Path(option, self.mirror.inside(&path))
                }
                flag => flag,
            });
            moved.collect()
        };
        let (apart, options) = (recipe.apart.into_iter(), recipe.options.into_iter());
        Recipe {
            sources: all(recipe.sources),
            kernels: all(recipe.kernels),
            flags: flags(recipe.flags),
            apart: apart.map(|(path, own)| (self.mirror.inside(&path), flags(own))).collect(),
            options: options.map(|(path, own)| (self.mirror.inside(&path), own)).collect(),
            ..recipe
        }
    }

    /// The program that is built from C sources. It is named after that with `main`.
    pub(super) fn executable(&self) -> PathBuf {
        let main = self.sources.iter().find(|path| has_main(path, &self.workspace));
        let stem = main.unwrap_or(&self.named[0]).file_stem().unwrap_or_default().to_string_lossy();
        // No escape gets these through nvcc in the name of its output.
        let path = self.program.folder.join(stem.replace(['$', '`', '\\', '"', ','], "_"));
        // The user's build must overwrite nothing but an earlier program.
        let is_free = |path: &PathBuf| {
            !path.exists() || fs::read(path).is_ok_and(|it| it.starts_with(b"\x7fELF"))
        };
        let others =
            (1..).map(|number| path.with_extension(format!("{}out", "_".repeat(number - 1))));
        [path.clone()].into_iter().chain(others).find(is_free).unwrap_or(path)
    }

    fn compile_c(
        &self,
        project: &Draft,
        changed: &[PathBuf],
        purpose: Purpose,
        watch: &Watch,
    ) -> Result<Result<(), Failure>> {
        let (folder, mut recipe) =
            (self.folder(), self.in_mirror(c::recipe(&self.sources, project)?));
        let mut others = c::other_flags(&self.workspace);
        others.retain(|word| !hinders_probes(word));
        let fuses = self.may_fuse && recipe.kernels.is_empty();
        let adapt = |arguments: &mut Vec<String>| {
            let ours = arguments.iter().rposition(|word| fuses && word == "-ffp-contract=off");
            ours.map(|at| arguments.remove(at));
        };
        let (changed, mut steps) =
            (changed.iter().map(|path| self.mirror.inside(path)).collect_vec(), Vec::new());
        let whole = recipe.clone();
        for source in recipe.sources.iter_mut().filter(|source| !changed.contains(source)) {
            let flags = whole.apart.get(source).unwrap_or(&whole.flags).clone();
            let alone = Recipe { sources: vec![source.clone()], flags, ..Recipe::default() };
            let mut arguments =
                [alone.compiling(&folder), Line::parse(others.clone()).compiling()].concat();
            adapt(&mut arguments);
            *source = self.scratch.path(&format!("{}.o", fingerprint(arguments.join("\0"))));
            if !source.exists() {
                let compiler = Compiler::for_recipe(&whole, Target::OpenCl)?;
                let mut command = compiler.building(arguments);
                command.args(["-g", "-c", "-o"]).arg(&source).current_dir(&folder);
                steps.push((compiler, command));
            }
        }
        let compiled: Vec<_> = steps
            .into_par_iter()
            .map(|step| self.attempt_all(vec![step], watch))
            .collect::<Result<_>>()?;
        if let Some(failure) = compiled.into_iter().find(Result::is_err) {
            return Ok(failure);
        }
        let (flags, libraries) = self.flags_for(purpose)?;
        recipe.flags.extend(Flag::parse(&flags, &folder, project));
        let output = self.mirror.vacate(&self.executable())?;
        let steps = c::steps(&recipe, &folder, &output, &[others, libraries].concat(), adapt)?;
        self.attempt_all(steps, watch)
    }

    fn compile_java(
        &self,
        project: &Draft,
        purpose: Purpose,
        watch: &Watch,
    ) -> Result<Result<(), Failure>> {
        let (classes, folder) = (self.mirror.vacate(Path::new(CLASSES))?, self.folder());
        fs::create_dir(&classes)?;
        let has_guards =
            |path: &&PathBuf| project.read(path).is_some_and(|bytes| may_have_guards(&bytes));
        for path in self.sources.iter().filter(has_guards).filter(|_| purpose == Purpose::Verifying)
        {
            self.mirror.write(path, &java::open(path, project)?.for_verifying())?;
        }
        let mut steps = Vec::new();
        for mut library in java::libraries(&self.sources, project)? {
            library.recipe = self.in_mirror(library.recipe);
            let mode =
                if purpose == Purpose::Verifying { "-DKERNLIFT_VERIFY" } else { EAGER_BUILDER };
            library.recipe.flags.push(Flag::Macro(mode.to_owned()));
            steps.extend(java::library_steps(library, &folder, &classes)?);
        }
        if let Err(said) = self.attempt_all(steps, watch)? {
            return Ok(Err(said));
        }
        if self.named.is_empty() {
            return self.run_build(&[], purpose, watch);
        }
        let mut layout = self.layout()?;
        layout.roots = layout.roots.iter().map(|root| self.mirror.inside(root)).collect();
        let mut javac = layout.javac(&classes, &self.program.flags)?;
        javac.arg("-Xprefer:source").args(self.named.iter().map(|path| self.mirror.inside(path)));
        self.attempt(javac.current_dir(folder), watch).map_err(explain_javac)
    }

    pub(super) fn layout(&self) -> Result<Layout> {
        Layout::of(&self.named, &self.project(&Files::new()))
    }
}
