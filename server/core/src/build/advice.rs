//! What to tell the user about building after an extraction.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use kernlift_generate::manifest::needs_checked_build;

use super::flag::{Flag, operand, quoted};
use super::recipe::{Recipe, arithmetic, included_files, is_cuda};
use crate::project::folder_of;
use crate::{Options, Project, Target, Text, is_c_source};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Advice {
    /// A shell command, to run in the source's folder.
    pub command: String,
    /// The command, what it may lack, and how to see the kernel run.
    pub text: String,
}

impl Advice {
    /// For `source` once it calls the new `kernel`, which may need a build that `vouches` for the sources.
    pub(crate) fn new(
        source: &Path,
        kernel: &Path,
        options: Options,
        vouches: bool,
        project: &dyn Project,
    ) -> Advice {
        let folder = folder_of(source);
        let (sources, main) = program_of(source, project);
        let mut recipe = Recipe::new(&sources, project);
        recipe.sources.retain(|path| is_c_source(path));
        recipe.kernels.push(kernel.to_owned());
        recipe.options.insert(kernel.to_owned(), options);
        let stem = main.as_deref().unwrap_or(source).file_stem().unwrap_or_default();
        // No escape gets these through nvcc in the name of its output.
        let mut output =
            folder.join(stem.to_string_lossy().replace(['$', '`', '\\', '"', ','], "_"));
        if project.is_folder(&output) {
            output.as_mut_os_string().push(".out");
        }

        let headers =
            recipe.kernels.iter().filter_map(|path| project.read(&path.with_extension("h")));
        let mut headers =
            headers.map(|bytes| needs_checked_build(&String::from_utf8_lossy(&bytes)));
        let command = match vouches || headers.contains(&true) {
            true => checked_command(&recipe, folder, &output),
            false => shell_command(&recipe, folder, &output),
        };
        let mut cpu_only = Recipe { kernels: Vec::new(), ..recipe.clone() };
        cpu_only.flags.push(Flag::Macro("-DKERNLIFT_CPU_ONLY".to_owned()));
        let cpu_command = shell_command(&cpu_only, folder, &output);

        let name = |path: &Path| operand(path, Some(folder));
        let mut text = format!("Build in the folder of {}:\n  {command}\n", name(source));
        text += &format!("Or without a GPU SDK:\n  {cpu_command}\n");
        if main.is_none() {
            let source = name(source);
            text +=
                &format!("{source} has no main: add the file that has, and any other sources.\n");
        }
        if is_cuda(kernel) && recipe.arithmetic() != arithmetic(options) {
            text += &format!(
                "Another CUDA file needs stricter arithmetic. To relax {}, compile it on its own \
                 with {}.\n",
                name(kernel),
                arithmetic(options)
            );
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
        Advice { command, text }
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

/// The command that builds `source` together with `more` files, which need not exist yet.
pub(crate) fn command_with(
    source: &Path,
    more: impl Iterator<Item = PathBuf>,
    project: &dyn Project,
) -> String {
    let (sources, main) = program_of(source, project);
    let mut recipe = Recipe::new(&sources, project);
    recipe.sources.retain(|path| is_c_source(path));
    recipe.kernels = recipe.kernels.into_iter().chain(more).unique().collect();
    shell_command(&recipe, folder_of(source), &main.as_deref().unwrap_or(source).with_extension(""))
}

/// The sources of the program that `source` is part of, beginning with it, and the one with `main`.
fn program_of(source: &Path, project: &dyn Project) -> (Vec<PathBuf>, Option<PathBuf>) {
    let has_main = |path: &Path| project.read(path).is_some_and(|b| Text::new(b).defines_main());
    let mut sources = vec![source.to_owned()];
    let mut main = has_main(source).then(|| source.to_owned());
    if project.is_listed(source) {
        let companions = project.companions(source).into_iter();
        let (mains, others): (Vec<_>, Vec<_>) = companions.partition(|path| has_main(path));
        if main.is_none() {
            main = mains.into_iter().exactly_one().ok();
            sources.extend(main.clone());
        }
        if main.is_some() {
            sources.extend(others);
        }
        return (sources, main);
    }
    // With no database, a header speaks for the source of its name.
    let mut next = 0;
    while let Some(current) = sources.get(next) {
        for header in included_files(current, project) {
            let beside = header.with_extension("c");
            if project.exists(&beside) && !sources.contains(&beside) && !has_main(&beside) {
                sources.push(beside);
            }
        }
        next += 1;
    }
    (sources, main)
}

pub(crate) fn shell_command(recipe: &Recipe, folder: &Path, output: &Path) -> String {
    let mut steps = recipe.steps(folder, output).into_iter().map(|(target, arguments)| {
        let compiler = if target == Target::Cuda { "nvcc" } else { "cc" };
        format!("{compiler} {}", arguments.iter().map(|word| quoted(word)).join(" "))
    });
    steps.join(" && ")
}
