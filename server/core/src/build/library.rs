//! The native library that holds the kernels of a Java package.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use kernlift_generate::java::library_name;
use kernlift_generate::{Options, Stamp};

use super::Advice;
use super::flag::{operand, quoted};
use super::recipe::{Recipe, is_cuda};
use crate::project::folder_of;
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

    /// The same with a kernel that need not exist yet.
    pub(crate) fn with(mut self, kernel: PathBuf, options: Options) -> Library {
        self.recipe.options.insert(kernel.clone(), options);
        self.recipe.kernels = self.recipe.kernels.into_iter().chain([kernel]).unique().collect();
        self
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

    /// A shell command that builds it in `folder`.
    pub fn command(&self, folder: &Path) -> String {
        let compiler =
            if self.recipe.kernels.iter().any(|kernel| is_cuda(kernel)) { "nvcc" } else { "cc" };
        let includes =
            Library::include_folders().map(|folder| format!("-I\"$jdk/{folder}\"")).join(" ");
        let arguments = self.recipe.arguments(folder, &folder.join(self.file_name()));
        format!(
            "jdk=$({JDK}) && {compiler} -shared {includes} {}",
            arguments.iter().map(|word| quoted(word)).join(" ")
        )
    }

    pub(crate) fn advice(&self, source: &Path) -> Advice {
        let (folder, name) = (folder_of(source), operand(source, Some(folder_of(source))));
        let command = self.command(folder);
        let text = format!(
            "Build the native library in the folder of {name}:\n  {command}\n\
             Compile the generated class with your others, and give java the library's folder:\n  \
             java -Djava.library.path=FOLDER ...\n\
             Without the library or a device, the program runs its own loop.\n\
             Small work stays on the CPU unless KERNLIFT_MODE=device is set, and KERNLIFT_TRACE=1 \
             shows where each loop ran.\n\
             To stop a build whose kernel has fallen behind its loop, run this before the compiler:\n  \
             kernlift sync --check {}\n\
             If a compiler or a device is missing, `kernlift doctor` says what to install.\n",
            quoted(&name)
        );
        Advice { command, text }
    }
}
