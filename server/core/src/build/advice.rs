//! What to tell the user about building and running a program that has kernels.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use kernlift_generate::Stamp;
use kernlift_generate::manifest::needs_checked_build;

use super::flag::{Flag, operand, quoted};
use super::program::Program;
use super::recipe::{Recipe, arithmetic, is_cuda};
use crate::{Change, Options, Project, Source, Target, is_c_source};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Advice {
    /// Where the commands are to run: the source's folder, or that of a build that has been learnt.
    pub folder: PathBuf,
    /// A shell command that builds the program, or for Java its library.
    pub command: String,
    /// One that runs the program afterwards. It may be followed by the program's arguments.
    pub run: String,
    /// What the commands are known to lack.
    pub gaps: Vec<String>,
    /// All that, and how to see the kernel run.
    pub text: String,
}

/// The kernels' files that a program is about to gain and to lose.
#[derive(Default)]
pub(crate) struct Upcoming {
    pub added: Vec<(PathBuf, Options)>,
    pub removed: Vec<PathBuf>,
    /// Whether one of them needs a build that vouches for the sources.
    pub vouches: bool,
}

impl Upcoming {
    pub(super) fn apply(&self, recipe: &mut Recipe) {
        let added = self.added.iter().map(|(path, _)| path);
        let kernels =
            recipe.kernels.iter().chain(added).filter(|path| !self.removed.contains(path));
        recipe.kernels = kernels.unique().cloned().collect();
        recipe.options.extend(self.added.iter().cloned());
    }
}

impl Source<'_> {
    /// How to build and run the program that this is part of, once a `change` has been made.
    pub fn build_advice(&self, change: Option<&Change>) -> Advice {
        let mut upcoming = Upcoming::default();
        for file in change.iter().flat_map(|change| &change.files) {
            let Some(text) = &file.after else {
                upcoming.removed.push(file.path.clone());
                continue;
            };
            upcoming.vouches |= needs_checked_build(text);
            if is_c_source(&file.path) || is_cuda(&file.path) {
                let options = Stamp::read(text).map(|stamp| stamp.options);
                upcoming.added.push((file.path.clone(), options.unwrap_or_default()));
            }
        }
        self.advice_for(&upcoming)
    }

    /// The sources of the program that this is part of, beginning with that of `main`. None if that is not known.
    pub fn program_sources(&self) -> Vec<PathBuf> {
        if self.uses_jni() {
            return super::java::sources(&self.path, self.package().as_deref(), self.project);
        }
        let Program { sources, main: Some(main), .. } = Program::of(&self.path, self.project)
        else {
            return Vec::new();
        };
        [main].into_iter().chain(sources).filter(|path| is_c_source(path)).unique().collect()
    }

    pub(crate) fn advice_for(&self, upcoming: &Upcoming) -> Advice {
        match self.uses_jni() {
            true => Advice::for_java(&self.path, self.package().as_deref(), upcoming, self.project),
            false => Advice::for_c(&self.path, upcoming, self.project),
        }
    }
}

impl Advice {
    /// The whole command, to build and to run.
    pub fn whole(&self) -> String {
        [&self.command, &self.run].into_iter().filter(|part| !part.is_empty()).join(" && ")
    }

    /// A sentence on the gaps, if there are any.
    pub fn warning(&self) -> Option<String> {
        let gaps = self.gaps.join("; ");
        (!gaps.is_empty()).then(|| format!("This command is incomplete: {gaps}."))
    }

    /// Where and how to build and run, as lines. `source` is the file that the user has named.
    pub fn brief(&self, source: &Path) -> String {
        let place = match source.parent() == Some(&self.folder) {
            true => format!("the folder of {}", operand(source, Some(&self.folder))),
            false => self.folder.display().to_string(),
        };
        let warning = self.warning().map(|warning| warning + "\n").unwrap_or_default();
        format!("Build in {place}:\n  {}\nThen run:\n  {}\n{warning}", self.command, self.run)
    }

    pub(crate) fn for_c(source: &Path, upcoming: &Upcoming, project: &dyn Project) -> Advice {
        let program = Program::of(source, project);
        let (folder, output) = (program.folder(), program.output(project));
        let mut recipe = Recipe::new(&program.sources, project);
        recipe.sources.retain(|path| is_c_source(path));
        upcoming.apply(&mut recipe);

        let mut headers =
            recipe.kernels.iter().filter_map(|path| project.read(&path.with_extension("h")));
        let vouches = headers.any(|bytes| needs_checked_build(&String::from_utf8_lossy(&bytes)));
        let command = match upcoming.vouches || vouches {
            true => checked_command(&recipe, folder, &output),
            false => shell_command(&recipe, folder, &output),
        };
        let mut cpu_only = Recipe { kernels: Vec::new(), ..recipe.clone() };
        cpu_only.flags.push(Flag::Macro("-DKERNLIFT_CPU_ONLY".to_owned()));
        let mut gaps = program.gaps(project);
        if let Some(compiler) = recipe.compiler.as_ref().filter(|_| recipe.needs_nvcc()) {
            gaps.push(format!("nvcc needs the headers and libraries that {compiler} adds"));
        }
        let run = quoted(&format!("./{}", output.file_name().unwrap_or_default().display()));
        let mut advice =
            Advice { folder: folder.to_owned(), command, run, gaps, text: String::new() };

        let name = |path: &Path| operand(path, Some(folder));
        let mut text = advice.brief(source);
        let cpu_command = shell_command(&cpu_only, folder, &output);
        text += &format!("To build without a GPU SDK:\n  {cpu_command}\n");
        for (kernel, options) in &upcoming.added {
            if is_cuda(kernel) && recipe.arithmetic() != arithmetic(*options) {
                text += &format!(
                    "Another CUDA file needs stricter arithmetic. To relax {}, compile it on its \
                     own with {}.\n",
                    name(kernel),
                    arithmetic(*options)
                );
            }
        }
        text += "Small work stays on the CPU unless KERNLIFT_MODE=device is set, and \
                 KERNLIFT_TRACE=1 shows where each loop ran.\n";
        text += &format!(
            "The program uses a kernel only if it finds its sources unchanged. After an edit, run:\n  \
             kernlift sync {0}\n\
             To run it away from its sources, add -DKERNLIFT_SYNCED, and before each build run:\n  \
             kernlift sync --check {0}\n\
             For rules that do all this in Make or CMake, run one of these at the project's top:\n  \
             kernlift build-rules --for make > kernlift.mk\n  \
             kernlift build-rules --for cmake > kernlift.cmake\n\
             If a compiler or a device is missing, `kernlift doctor` says what to install.\n",
            quoted(&name(source))
        );
        advice.text = text;
        advice
    }
}

/// A command that checks the kernels with the flags of the build, and then vouches for them.
fn checked_command(recipe: &Recipe, folder: &Path, output: &Path) -> String {
    let sources = recipe.sources.iter().map(|path| operand(path, Some(folder)));
    let flags = recipe
        .flags
        .iter()
        .filter(|flag| flag.include_folder().is_some() || recipe.apart.is_empty());
    let flags = flags.flat_map(|flag| flag.arguments(Some(folder)));
    let check = sources.chain(["--".to_owned()]).chain(flags).map(|word| quoted(&word)).join(" ");
    let mut checked = recipe.clone();
    checked.flags.push(Flag::Macro("-DKERNLIFT_SYNCED".to_owned()));
    format!("kernlift sync --check {check} && {}", shell_command(&checked, folder, output))
}

pub(crate) fn shell_command(recipe: &Recipe, folder: &Path, output: &Path) -> String {
    let mut steps = recipe.steps(folder, output).into_iter().map(|(target, arguments)| {
        let compiler = match target {
            Target::Cuda => "nvcc",
            Target::OpenCl => recipe.compiler.as_deref().unwrap_or("cc"),
        };
        [compiler].into_iter().chain(arguments.iter().map(String::as_str)).map(quoted).join(" ")
    });
    steps.join(" && ")
}
