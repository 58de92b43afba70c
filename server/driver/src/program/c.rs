//! The commands that build a C program from its sources.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use itertools::Itertools;
use kernlift_core::{Flag, Project, Recipe, quoted};

use crate::compiler::Compiler;
use crate::workspace::Workspace;

/// A compiler, and its run in some folder.
pub type Step = (Compiler, Command);

/// Fails where a source's flags cannot be read.
pub fn recipe(sources: &[PathBuf], project: &dyn Project) -> Result<Recipe> {
    for source in sources {
        project.compilation(source).map_err(anyhow::Error::msg)?;
    }
    Ok(Recipe::new(sources, project))
}

/// The flags that the user has given, and that a recipe leaves out.
pub fn other_flags(workspace: &Workspace) -> Vec<String> {
    let others = workspace.flags.iter().filter(|flag| matches!(flag, Flag::Other(_)));
    others.flat_map(|flag| flag.arguments(None)).collect()
}

/// The last step gets `more` arguments. `adapt` may change those of each.
pub fn steps(
    recipe: &Recipe,
    folder: &Path,
    output: &Path,
    more: &[String],
    adapt: impl Fn(&mut Vec<String>),
) -> Result<Vec<Step>> {
    let mut steps = recipe.steps(folder, output);
    if let Some((_, arguments)) = steps.last_mut() {
        arguments.extend_from_slice(more);
    }
    let step = |(target, mut arguments)| {
        adapt(&mut arguments);
        let compiler = Compiler::for_recipe(recipe, target)?;
        let mut command = compiler.building(arguments);
        command.current_dir(folder);
        Ok((compiler, command))
    };
    steps.into_iter().map(step).collect()
}

/// For a shell in the command's folder.
pub fn spelled_out(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words.map(|word| quoted(&word.to_string_lossy())).join(" ")
}

/// Whether a compiler with these arguments may fuse operations. A program with kernels is built not to.
pub fn may_fuse<'a>(mut arguments: impl Iterator<Item = &'a String>) -> bool {
    !cfg!(target_arch = "x86_64")
        || arguments.any(|word| {
            ["-march=", "-mfma", "-mavx512"].iter().any(|start| word.starts_with(start))
        })
}
