//! Finds the program that a file is part of, and how it is built and run.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use itertools::Itertools;
use kernlift_core::{
    Executable, Project, Source, has_main, is_c_source, is_source, quoted, relative,
};
use kernlift_driver::files::source_files;
use kernlift_driver::learn::{Learnt, Origin, System, learn};
use kernlift_driver::program::{Form, Program, Stopped};
use kernlift_driver::workspace::{Workspace, is_product};

use super::Request;
use super::job::Job;
use crate::lsp::dependents::real;
use crate::lsp::preferences::RunSettings;
use crate::lsp::state::Server;

pub struct Launch {
    /// The program's, for the user.
    pub name: String,
    /// The editor's folder that has it.
    pub top: PathBuf,
    pub program: Program,
    /// Builds it with its kernels and runs it, in its folder.
    command: String,
    /// What that is known to lack.
    warning: Option<String>,
}

/// The sources below `top` that have a `main`.
fn mains(top: &Path) -> Vec<PathBuf> {
    let disk = Workspace::default();
    let is_own =
        |path: &PathBuf| !path.ancestors().take_while(|folder| *folder != top).any(is_product);
    source_files(top)
        .into_iter()
        .flatten()
        .filter(|path| has_main(path, &disk))
        .filter(is_own)
        .collect()
}

impl Launch {
    /// With a build of the project's own, to which kernlift adds the kernels.
    fn of_commands(name: String, top: &Path, folder: &Path, build: String, run: String) -> Launch {
        let command = format!("kernlift build {} && {run}", quoted(&build));
        let form = Form::Commands { build, run };
        let program =
            Program { folder: folder.to_owned(), form, flags: Vec::new(), gets_stdin: false };
        Launch { name, top: top.to_owned(), program, command, warning: None }
    }

    fn of_make(
        executable: &Executable,
        learnt: &Learnt,
        top: &Path,
        settings: RunSettings,
    ) -> Launch {
        let name = relative(&executable.path, &executable.folder);
        let words = learnt.arguments.iter().map(|word| quoted(word));
        let make = ["make".to_owned()].into_iter().chain(words).join(" ");
        let own = format!(
            "{} {}",
            quoted(&Path::new(".").join(&name).to_string_lossy()),
            settings.arguments
        );
        let run = settings.run.unwrap_or(own.trim_end().to_owned());
        Launch::of_commands(name, top, &executable.folder, settings.build.unwrap_or(make), run)
    }

    /// `None` if nothing leads from `source` to a `main`.
    fn of_sources(source: &Path, top: &Path, arguments: &str) -> Result<Option<Launch>> {
        let disk = Workspace::default();
        let source = Source::open(source, &disk).map_err(|cause| anyhow!(cause))?;
        let (sources, advice) = (source.program_sources(), source.build_advice(None));
        let Some(main) = sources.first() else { return Ok(None) };
        let name = disk.executable(main).map_or(main.with_extension(""), |known| known.path);
        let name = name.file_name().unwrap_or_default().display().to_string();
        let words = shlex::split(arguments).context("programArguments has an unclosed quote")?;
        let command =
            [advice.whole()].into_iter().chain(words.iter().map(|word| quoted(word))).join(" ");
        let form = Form::Sources { sources, arguments: words.into_iter().map_into().collect() };
        let (warning, folder) = (advice.warning(), advice.folder);
        let program = Program { folder, form, flags: Vec::new(), gets_stdin: false };
        Ok(Some(Launch { name, top: top.to_owned(), program, command, warning }))
    }

    pub fn name_of(&self, path: &Path) -> String {
        relative(path, &self.top)
    }

    /// A failure, with what is known to be missing from the build.
    pub fn blame(&self, cause: Error) -> Error {
        match &self.warning {
            Some(warning) if !cause.is::<Stopped>() => anyhow!("{cause:#}\n{warning}"),
            _ => cause,
        }
    }

    /// For `sh`. It shows the command, and runs it with this very kernlift on the path.
    pub fn script(&self) -> Result<String> {
        let own = env::current_exe().context("cannot find kernlift itself")?;
        let [tools, folder] = [own.parent().unwrap_or(&own), &self.program.folder]
            .map(|path| quoted(&path.to_string_lossy()));
        let shown = self.warning.iter().chain([&self.command]).map(|line| quoted(line)).join(" ");
        Ok(format!(
            "PATH={tools}:$PATH\ncd {folder} || exit\nprintf '%s\\n' {shown}\n{}\n",
            self.command
        ))
    }
}

impl Server {
    /// Learns the build of a file or a folder, with the arguments of last time, and saves that.
    pub(super) async fn learn(&self, job: &Job, place: &Path, top: &Path) -> Result<Learnt> {
        let inside = if place.is_dir() { place.join("*") } else { place.to_owned() };
        let mut origins = Origin::all_above(&inside, top);
        let top = top.to_owned();
        let learnt = job.work(move |watch| {
            (watch.progress)("Reading the build");
            let before = Learnt::saved(&inside).ok().flatten();
            let before = before.filter(|it| it.covers(&inside) && it.folder.starts_with(&top));
            if let Some(before) = &before {
                origins
                    .sort_by_key(|it| (&it.folder, it.system) != (&before.folder, before.system));
            }
            let arguments = before.map(|before| before.arguments).unwrap_or_default();
            let learnt = learn(&origins, Some(&inside), &arguments, watch)
                .context("cannot learn the build")?;
            learnt.save().map(|path| (learnt, path))
        });
        let (learnt, path) = learnt.await?;
        self.refresh_lenses();
        self.refresh();
        self.after_changes([path].into_iter()).await;
        Ok(learnt)
    }

    /// What has been learnt of the build of a C source, now if need be.
    async fn learnt(&self, job: &Job, source: &Path, top: &Path) -> Result<Option<Learnt>> {
        let saved =
            Learnt::saved(source)?.filter(|it| it.covers(source) && it.folder.starts_with(top));
        let is_current = saved.as_ref().is_some_and(|saved| saved.changed_file().is_none());
        if is_current || Origin::all_above(source, top).is_empty() {
            return Ok(saved);
        }
        match self.learn(job, source, top).await {
            Err(cause) if cause.is::<Stopped>() || saved.is_some() => Err(cause),
            // The source may be a program of its own.
            learnt => Ok(learnt.ok()),
        }
    }

    async fn launch_from(
        &self,
        job: &Job,
        source: &Path,
        top: &Path,
        settings: &RunSettings,
    ) -> Result<Option<Launch>> {
        if is_c_source(source)
            && let Some(learnt) = self.learnt(job, source, top).await?
            && learnt.system == System::Make
        {
            let mut programs = learnt.executables();
            programs.retain(|program| program.sources.iter().any(|other| other == source));
            if !programs.is_empty() {
                let name = |program: &Executable| relative(&program.path, top);
                let chosen = self.choose("Which program?", programs, name).await?;
                return Ok(Some(Launch::of_make(&chosen, &learnt, top, settings.clone())));
            }
        }
        let needed = "without a Makefile, set both buildCommand and runCommand, or neither";
        ensure!(settings.build.is_none() && settings.run.is_none(), needed);
        let (source, top, arguments) =
            (source.to_owned(), top.to_owned(), settings.arguments.clone());
        job.work(move |_| Launch::of_sources(&source, &top, &arguments)).await
    }

    pub(super) async fn launch(&self, job: &Job, request: &Request) -> Result<Launch> {
        let (place, top) = self.place(request).await?;
        let open = self.documents().values().cloned().collect_vec();
        let mut unsaved =
            open.iter().filter(|open| real(&open.path).starts_with(&top) && open.is_unsaved());
        if let Some(document) = unsaved.next() {
            bail!("save {} first", relative(&real(&document.path), &top));
        }
        let settings = self.session.preferences.for_running(&request.settings)?;
        if let RunSettings { build: Some(build), run: Some(run), .. } = settings {
            let name = top.file_name().unwrap_or_default().display().to_string();
            return Ok(Launch::of_commands(name, &top, &top, build, run));
        }
        if is_source(&place)
            && let Some(launch) = self.launch_from(job, &place, &top, &settings).await?
        {
            return Ok(launch);
        }
        let folder = top.clone();
        let found = job.work(move |_| Ok(mains(&folder))).await?;
        let advice = "set buildCommand and runCommand if it has one";
        let absence = || format!("no source in {} has a main; {advice}", top.display());
        ensure!(!found.is_empty(), absence());
        let main = self.choose("Which program?", found, |path| relative(path, &top)).await?;
        self.launch_from(job, &main, &top, &settings).await?.with_context(absence)
    }
}
