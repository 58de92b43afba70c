//! The commands that build a Java program from its sources.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow};
use itertools::Itertools;
use kernlift_core::{Flag, Library, Project, Source};

use super::c::{self, Step};
use crate::compiler;

pub fn open<'p>(path: &Path, project: &'p dyn Project) -> Result<Source<'p>> {
    Source::open(path, project).map_err(|cause| anyhow!("{}: {cause}", path.display()))
}

/// What the sources that the user has named say of their program.
#[derive(Clone)]
pub struct Layout {
    pub main: String,
    /// The folders from which packages are counted.
    pub roots: Vec<PathBuf>,
}

impl Layout {
    pub fn of(sources: &[PathBuf], project: &dyn Project) -> Result<Layout> {
        let (mut main, mut roots) = (None, Vec::new());
        for path in sources {
            let source = open(path, project)?;
            main = main.or(source.main_class());
            let root = source.package_root();
            roots.push(root.with_context(|| format!("{} is not a Java source", path.display()))?);
        }
        let main = main.context("none of the sources has a main")?;
        Ok(Layout { main, roots: roots.into_iter().unique().collect() })
    }

    /// It is still to be given the sources.
    pub fn javac(&self, classes: &Path, flags: &[String]) -> Result<Command> {
        let mut javac = Command::new("javac");
        javac.arg("-sourcepath").arg(env::join_paths(&self.roots)?);
        javac.arg("-cp").arg(class_path(classes)?).arg("-d").arg(classes).args(flags);
        Ok(javac)
    }

    /// It is still to be given the program's arguments.
    pub fn java(&self, classes: &Path, libraries: &[PathBuf]) -> Result<Command> {
        let (mut java, mut option) = (Command::new("java"), OsString::from("-Djava.library.path="));
        option.push(env::join_paths(libraries)?);
        java.arg(option).arg("-cp").arg(class_path(classes)?).arg(&self.main);
        Ok(java)
    }
}

fn class_path(classes: &Path) -> Result<OsString> {
    let given = env::var_os("CLASSPATH");
    let given = given.iter().flat_map(env::split_paths);
    Ok(env::join_paths([classes.to_owned()].into_iter().chain(given))?)
}

/// The libraries of the sources' packages, of those that have kernels.
pub fn libraries(sources: &[PathBuf], project: &dyn Project) -> Result<Vec<Library>> {
    let mut found = BTreeMap::new();
    for path in sources.iter().unique_by(|path| path.parent()) {
        if !Library::beside(path, None, project).recipe.kernels.is_empty() {
            found.extend(
                open(path, project)?.library().map(|library| (library.file_name(), library)),
            );
        }
    }
    Ok(found.into_values().collect())
}

/// Those that build a library into the folder `to`, when they run in `folder`.
pub fn library_steps(mut library: Library, folder: &Path, to: &Path) -> Result<Vec<Step>> {
    let jdk = compiler::jdk()?;
    library
        .recipe
        .flags
        .extend(Library::include_folders().map(|name| Flag::Path("-I", jdk.join(name))));
    c::steps(
        &library.recipe,
        folder,
        &to.join(library.file_name()),
        &["-shared".to_owned()],
        |_| {},
    )
}
