//! Stands between a project's own build and its compiler, and adds the kernels that have been extracted.
//! Unlike `kernlift cc`, it leaves directives alone.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use itertools::Itertools;
use kernlift_core::{Compilation, Flag, Recipe, Target};
use serde::{Deserialize, Serialize};

use super::line::{Line, Role};
use super::object::write;
use super::{as_objects, exit_status, libraries, run};
use crate::compiler::Compiler;
use crate::workspace::{Workspace, expand_response_files, locate};

/// The variables that name kernlift, for the build's processes, and hold a [`Hook`].
pub(crate) const PROGRAM: &str = "KERNLIFT_PROBE_HOOK";
pub(crate) const SETTINGS: &str = "KERNLIFT_PROBE_BUILD";

#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Hook {
    pub links_opencl: bool,
    pub links_cuda: bool,
    /// For each command, and for each one that links.
    pub flags: Vec<String>,
    pub libraries: Vec<String>,
    /// Gets a [`Recorded`] for each command. Such a build is for kernlift's own use.
    pub record: Option<PathBuf>,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Recorded {
    pub directory: PathBuf,
    /// With the compiler's name.
    pub words: Vec<String>,
}

/// Whether an option would keep a program's lines from a profile, or probes from the program.
pub(crate) fn hinders_probes(option: &str) -> bool {
    let prefixes = ["-ffile-prefix-map", "-fdebug-prefix-map", "-gsplit-dwarf"];
    ["-s", "-Wl,-s", "-Wl,--strip-all", "-static", "-fno-asynchronous-unwind-tables"]
        .contains(&option)
        || prefixes.iter().any(|prefix| option.starts_with(prefix))
}

/// One run of a compiler.
struct Job<'a> {
    compiler: &'a str,
    line: Line,
    workspace: Workspace,
    folder: PathBuf,
    scratch: &'a Path,
}

/// Runs `compiler` as the build's hook says. Gives the exit status.
pub fn compile(compiler: &str, arguments: &[String]) -> Result<u8> {
    let settings = env::var(SETTINGS).context("only a build that kernlift runs may call this")?;
    exit_status(serde_json::from_str::<Hook>(&settings)?.compile(compiler, arguments))
}

fn unhooked(mut command: Command) -> Command {
    command.env_remove(PROGRAM);
    command
}

impl Hook {
    fn compile(&self, compiler: &str, given: &[String]) -> Result<()> {
        let folder = env::current_dir().context("cannot find the current folder")?;
        let mut arguments = expand_response_files(given, &folder)?;
        if !Line::parse(arguments.clone()).makes_code() {
            return run(unhooked(Command::new(compiler)).args(given));
        }
        if let Some(record) = &self.record {
            let words = [compiler.to_owned()].into_iter().chain(arguments.clone()).collect();
            let line =
                serde_json::to_string(&Recorded { directory: folder.clone(), words })? + "\n";
            fs::File::options()
                .append(true)
                .create(true)
                .open(record)?
                .write_all(line.as_bytes())?;
            arguments.retain(|word| !hinders_probes(word));
        }
        arguments.extend(self.flags.iter().cloned());
        let line = Line::parse(arguments.clone());
        let sources = line.words(Role::Source).map(|name| locate(Path::new(name))).collect();
        let compilation = Compilation { directory: folder.clone(), arguments: arguments.clone() };
        let workspace = Workspace::of_command(compilation, sources);
        let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
        let job = Job { compiler, line, workspace, folder, scratch: scratch.path() };

        let sources = job.line.words(Role::Source).map(Path::new);
        let mut callers = sources.map(|source| (source, job.kernels_of(source))).collect_vec();
        callers.retain(|(_, recipe)| !recipe.kernels.is_empty());
        if !callers.is_empty() {
            arguments.extend(["-ffp-contract=off", "-fno-lto"].map(str::to_owned));
        }
        if job.line.has("-c") {
            run(job.compiler().args(arguments))?;
            return callers
                .iter()
                .try_for_each(|(source, recipe)| job.add_to_object(source, recipe));
        }
        let objects: Vec<_> =
            callers.iter().map(|(_, recipe)| job.objects(recipe)).flatten_ok().try_collect()?;
        // They come first, as they may need the libraries that follow.
        arguments.splice(0..0, as_objects(&objects, None));
        let targets = [(Target::OpenCl, self.links_opencl), (Target::Cuda, self.links_cuda)];
        if !job.line.has("-r") {
            let ending = job.line.has("-x").then_some(["-x", "none"]).into_iter().flatten();
            arguments.extend(ending.map(str::to_owned).chain(self.libraries.iter().cloned()));
            for (target, _) in targets.into_iter().filter(|&(_, is_linked)| is_linked) {
                arguments.extend(libraries(target, false)?);
            }
        }
        run(job.compiler().args(&arguments)).inspect_err(|_| name_bare_objects(&arguments))
    }
}

/// After a failure to link, names the objects that call kernels and do not have them.
fn name_bare_objects(arguments: &[String]) {
    for object in arguments.iter().filter(|word| word.ends_with(".o")) {
        let bytes = fs::read(object).unwrap_or_default();
        let has = |word: &[u8]| bytes.windows(word.len()).any(|found| found == word);
        if has(b"_launch_") && !has(b"kernlift_finish") {
            eprintln!(
                "kernlift: {object} was compiled without `kernlift build`, and lacks its kernels; remove it, and build again"
            );
        }
    }
}

impl Job<'_> {
    fn compiler(&self) -> Command {
        unhooked(Command::new(self.compiler))
    }

    /// Those that the command does not name itself.
    fn kernels_of(&self, source: &Path) -> Recipe {
        let mut recipe = Recipe::new(&[locate(source)], &self.workspace);
        let named = self.line.words(Role::Source).map(|name| locate(Path::new(name))).collect_vec();
        let is_off = recipe.flags.contains(&Flag::Macro("-DKERNLIFT_CPU_ONLY".to_owned()));
        recipe.kernels.retain(|kernel| !is_off && !named.contains(kernel));
        recipe.flags.push(Flag::Compile("-fPIC".to_owned()));
        Recipe { sources: Vec::new(), ..recipe }
    }

    fn objects(&self, recipe: &Recipe) -> Result<Vec<PathBuf>> {
        let compile = |kernel: &PathBuf| {
            let alone = Recipe { kernels: vec![kernel.clone()], ..recipe.clone() };
            let object = tempfile::tempdir_in(self.scratch)?.keep().join("kernel.o");
            let mut command = match alone.needs_nvcc() {
                true => {
                    unhooked(Compiler::of(Target::Cuda)?.building(alone.compiling(&self.folder)))
                }
                false => {
                    let mut command = self.compiler();
                    command.args(alone.compiling(&self.folder));
                    command
                }
            };
            run(command.args(["-c", "-o"]).arg(&object)).map(|()| object)
        };
        recipe.kernels.iter().map(compile).collect()
    }

    /// Archives and linkers then need to know nothing of the kernels.
    fn add_to_object(&self, source: &Path, recipe: &Recipe) -> Result<()> {
        let (object, merged) = (self.line.product(source), self.scratch.join("merged.o"));
        let added = self.objects(recipe).and_then(|parts| {
            let mut linker = self.compiler();
            linker.args(self.line.machine_flags()).args(["-r", "-nostdlib", "-fno-lto", "-o"]);
            run(linker.arg(&merged).arg(&object).args(parts))?;
            write(&object, fs::read(&merged)?)
        });
        // Make would take an object that lacks its kernels for finished.
        if added.is_err() && object.is_file() {
            fs::remove_file(object)?;
        }
        added
    }
}
