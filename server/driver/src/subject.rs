//! The program that `verify` or `tune` runs: the user's own, or one built from their sources.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use anyhow::{Context, Result, anyhow, ensure};
use kernlift_core::{Flag, Library, Project, Recipe, Source, is_java_source};
use tempfile::TempDir;

use crate::compiler::{self, Compiler};
use crate::workspace::{Workspace, locate};

/// Sources to build, as the user named them, and flags for their compiler.
struct Build<'a> {
    sources: &'a [PathBuf],
    flags: &'a [String],
}

pub struct Subject {
    scratch: TempDir,
    program: OsString,
    arguments: Vec<OsString>,
    pub(crate) is_built_here: bool,
}

impl Subject {
    /// A program that has been built for verification.
    pub fn existing(program: OsString, arguments: Vec<OsString>) -> Result<Subject> {
        let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
        Ok(Subject { scratch, program, arguments, is_built_here: false })
    }

    /// Builds one of C or Java sources.
    pub fn build(
        sources: &[PathBuf],
        flags: &[String],
        arguments: Vec<OsString>,
    ) -> Result<Subject> {
        let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
        let build = Build { sources, flags };
        if sources.iter().any(|source| is_java_source(source)) {
            let arguments = [build.java(scratch.path())?, arguments].concat();
            return Ok(Subject { scratch, program: "java".into(), arguments, is_built_here: true });
        }
        let program = scratch.path().join("program").with_extension(env::consts::EXE_EXTENSION);
        build.c(&program)?;
        Ok(Subject { scratch, program: program.into(), arguments, is_built_here: true })
    }

    /// The command for one run on the device, and the empty file that it gets as `variable`.
    pub(crate) fn reporting(&self, variable: &str) -> Result<(Command, PathBuf)> {
        let report = self.scratch.path().join("report");
        fs::write(&report, "").with_context(|| format!("cannot create {}", report.display()))?;
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).env("KERNLIFT_MODE", "device").env(variable, &report);
        Ok((command, report))
    }
}

impl Build<'_> {
    fn located(&self) -> Result<Vec<PathBuf>> {
        let located = self.sources.iter().map(|given| {
            fs::File::open(given).with_context(|| {
                format!("cannot read {} (a program's arguments follow --args)", given.display())
            })?;
            Ok(locate(given))
        });
        located.collect()
    }

    /// Builds the classes and their libraries in `scratch`. Gives the arguments of `java`.
    fn java(&self, scratch: &Path) -> Result<Vec<OsString>> {
        let (workspace, mut javac) = (Workspace::default(), Command::new("javac"));
        let (mut main, mut roots, mut libraries) = (None, Vec::new(), BTreeMap::new());
        for (number, path) in self.located()?.iter().enumerate() {
            let source = Source::open(path, &workspace)
                .map_err(|cause| anyhow!("{}: {cause}", path.display()))?;
            let mut library = source
                .library()
                .with_context(|| format!("{} is not a Java source", path.display()))?;
            main = main.or(source.main_class());
            roots.extend(source.package_root());
            let copy = scratch.join(number.to_string()).join(path.file_name().unwrap_or_default());
            fs::create_dir(scratch.join(number.to_string()))
                .and_then(|()| fs::write(&copy, source.for_verifying()))?;
            javac.arg(copy);
            library.recipe.flags.push(Flag::Macro("-DKERNLIFT_VERIFY".to_owned()));
            libraries.extend(
                (!library.recipe.kernels.is_empty()).then(|| (library.file_name(), library)),
            );
        }
        let main = main.context("none of the sources has a main")?;
        let given = env::var_os("CLASSPATH").unwrap_or_default();
        let classes =
            env::join_paths([scratch.to_owned()].into_iter().chain(env::split_paths(&given)))?;
        javac
            .arg("-sourcepath")
            .arg(env::join_paths(roots)?)
            .arg("-cp")
            .arg(&classes)
            .arg("-d")
            .arg(scratch);
        let status =
            javac.args(self.flags).stdout(io::stderr()).status().context(compiler::NO_JDK)?;
        ensure!(status.success(), "javac could not build the program");
        let jdk = compiler::jdk()?;
        for (name, Library { mut recipe, .. }) in libraries {
            recipe.flags.extend(
                Library::include_folders().map(|folder| Flag::Path("-I", jdk.join(folder))),
            );
            compile(&recipe, &scratch.join(name), vec!["-shared".to_owned()])?;
        }
        let mut libraries = OsString::from("-Djava.library.path=");
        libraries.push(scratch);
        Ok(vec![libraries, "-cp".into(), classes, main.into()])
    }

    fn c(&self, program: &Path) -> Result<()> {
        let (workspace, sources) = (Workspace::with_flags(self.flags)?, self.located()?);
        for source in &sources {
            workspace.compilation(source).map_err(anyhow::Error::msg)?;
        }
        let mut recipe = Recipe::new(&sources, &workspace);
        recipe.flags.push(Flag::Macro("-DKERNLIFT_VERIFY".to_owned()));
        let others = workspace.flags.iter().filter(|flag| matches!(flag, Flag::Other(_)));
        compile(&recipe, program, others.flat_map(|flag| flag.arguments(None)).collect())
    }
}

fn compile(recipe: &Recipe, output: &Path, more: Vec<String>) -> Result<()> {
    let mut steps = recipe.steps(&env::current_dir()?, output);
    if let Some((_, arguments)) = steps.last_mut() {
        arguments.extend(more);
    }
    for (target, arguments) in steps {
        let compiler = Compiler::of(target)?;
        let status = compiler.building(arguments).stdout(io::stderr()).status();
        let is_built = status.with_context(|| compiler.absence())?.success();
        ensure!(is_built, "{} could not build the program", compiler.program);
    }
    Ok(())
}
