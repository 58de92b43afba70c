//! The native library that holds the kernels of a Java package.

use std::path::Path;

use itertools::Itertools;
use kernlift_generate::Stamp;
use kernlift_generate::java::library_name;

use super::flag::quoted;
use super::recipe::Recipe;
use crate::{Flag, Project, is_generated};

/// Prints the folder of the JDK whose `java` is on the path.
const JDK: &str = "java -XshowSettings:properties -version 2>&1 | sed -n 's/^ *java.home = //p'";

#[derive(Clone, Debug)]
pub struct Library {
    /// As `System.loadLibrary` takes it.
    pub name: String,
    pub recipe: Recipe,
}

impl Library {
    /// For the package of `source`, with the kernels that lie beside it.
    pub fn beside(source: &Path, package: Option<&str>, project: &dyn Project) -> Library {
        let mut recipe = Recipe::default();
        let is_ours = |path: &Path| {
            project.read(path).is_some_and(|bytes| bytes.is_empty() || is_generated(&bytes))
        };
        for path in project.neighbours(source).into_iter().sorted().dedup() {
            let is_native =
                path.extension().is_some_and(|extension| extension == "c" || extension == "cu");
            if is_native && is_ours(&path) && is_ours(&path.with_extension("java")) {
                let text = project.read(&path).unwrap_or_default();
                recipe.options.extend(
                    Stamp::read(&String::from_utf8_lossy(&text))
                        .map(|stamp| (path.clone(), stamp.options)),
                );
                recipe.kernels.extend(super::recipe::linked_with(&path, project));
                recipe.kernels.push(path);
            }
        }
        recipe.flags = ["-fPIC", "-fwrapv"].map(|flag| Flag::Compile(flag.to_owned())).into();
        Library { name: library_name(package), recipe }
    }

    pub fn file_name(&self) -> String {
        format!("{}{}{}", std::env::consts::DLL_PREFIX, self.name, std::env::consts::DLL_SUFFIX)
    }

    /// The folders of a JDK that have `jni.h` and what it includes.
    pub fn include_folders() -> [&'static str; 2] {
        match std::env::consts::OS {
            "macos" => ["include", "include/darwin"],
            "windows" => ["include", "include/win32"],
            _ => ["include", "include/linux"],
        }
    }

    /// A shell command that builds some `libraries` in `folder`. It is empty if there are none.
    pub(super) fn command(libraries: &[Library], folder: &Path) -> String {
        let includes =
            Library::include_folders().map(|folder| format!("-I\"$jdk/{folder}\"")).join(" ");
        let builds = libraries.iter().map(|library| {
            let compiler = if library.recipe.needs_nvcc() { "nvcc" } else { "cc" };
            let arguments = library.recipe.arguments(folder, &folder.join(library.file_name()));
            let arguments = arguments.iter().map(|word| quoted(word)).join(" ");
            format!("{compiler} -shared {includes} {arguments}")
        });
        libraries.first().map(|_| format!("jdk=$({JDK})")).into_iter().chain(builds).join(" && ")
    }
}
