//! The temporary folder of a build or a run, and the small libraries that are loaded into those.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use kernlift_core::{Library, Target};
use tempfile::TempDir;

use super::process::end_stragglers;
use crate::compiler::{self, Compiler, ask};

const FOLDER: &str = "KERNLIFT_PROBE_FOLDER";
const NEEDS_LINUX: &str = "this command needs Linux";
const HEADERS: [(&str, &str); 4] = [
    ("inheritance.h", include_str!("probes/inheritance.h")),
    ("probe.h", include_str!("probes/probe.h")),
    ("records.h", include_str!("probes/records.h")),
    ("sampling.h", include_str!("probes/sampling.h")),
];
/// Where drivers and build tools keep what they can make again: by variables, and in the home folder.
const CACHE_VARIABLES: [&str; 6] = [
    "XDG_CACHE_HOME",
    "KERNLIFT_CACHE",
    "POCL_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "CCACHE_DIR",
    "GRADLE_USER_HOME",
];
const CACHE_FOLDERS: [&str; 5] = [".cache", ".nv", ".ccache", ".m2", ".gradle"];

/// Each is explained in its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    Files,
    Compilers,
    Clocks,
    Counts,
    Sampler,
    JavaSampler,
}

impl Probe {
    fn source(self) -> &'static str {
        match self {
            Probe::Files => include_str!("probes/files.c"),
            Probe::Compilers => include_str!("probes/compilers.c"),
            Probe::Clocks => include_str!("probes/clocks.c"),
            Probe::Counts => include_str!("probes/counts.c"),
            Probe::Sampler => include_str!("probes/sampler.c"),
            Probe::JavaSampler => include_str!("probes/java_sampler.c"),
        }
    }
}

/// When it is dropped, all processes end that have been started in it.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Result<Scratch> {
        ensure!(cfg!(unix), NEEDS_LINUX);
        // `LD_PRELOAD` and Makefiles have no way to quote a path.
        let is_plain = |path: &PathBuf| {
            let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "/._-".contains(letter);
            path.to_string_lossy().chars().all(is_plain)
        };
        let parent = dunce::canonicalize(env::temp_dir()).ok().filter(is_plain);
        let folder = tempfile::Builder::new()
            .prefix("kernlift-")
            .tempdir_in(parent.map_or_else(|| dunce::canonicalize("/tmp"), Ok)?)
            .context("cannot create a temporary folder")?;
        for (name, text) in HEADERS {
            fs::write(folder.path().join(name), text)?;
        }
        Ok(Scratch(folder))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Empties a folder.
    pub fn renewed(&self, name: &str) -> Result<PathBuf> {
        self.remove(name)?;
        fs::create_dir(self.path(name))?;
        Ok(self.path(name))
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        let path = self.path(name);
        if path.exists() {
            fs::remove_dir_all(path)?;
        }
        Ok(())
    }

    /// It is built when it is first needed.
    pub fn library(&self, probe: Probe) -> Result<PathBuf> {
        ensure!(cfg!(target_os = "linux"), NEEDS_LINUX);
        let library = self.path(&format!("libkernlift{probe:?}.so"));
        if library.exists() {
            return Ok(library);
        }
        let (source, compiler) = (library.with_extension("c"), Compiler::of(Target::OpenCl)?);
        fs::write(&source, probe.source())?;
        let mut command = compiler.command();
        command.args(["-std=gnu11", "-O1", "-w", "-shared", "-fPIC", "-fvisibility=hidden"]);
        command.args(["-fno-sanitize=all", "-fasynchronous-unwind-tables", "-U_FORTIFY_SOURCE"]);
        if probe == Probe::JavaSampler {
            let jdk = compiler::jdk()?;
            for folder in Library::include_folders() {
                command.arg("-I").arg(jdk.join(folder));
            }
        }
        command.arg(source).args(["-pthread", "-ldl", "-lrt", "-o"]).arg(&library);
        match ask(&mut command) {
            (_, Some(problem)) => bail!("{problem} (set {} to your C compiler)", compiler.variable),
            _ => Ok(library),
        }
    }

    pub fn preload(&self, command: &mut Command, probes: &[Probe]) -> Result<()> {
        let libraries: Result<Vec<_>> = probes.iter().map(|&probe| self.library(probe)).collect();
        prepend(command, "LD_PRELOAD", env::join_paths(libraries?)?, ":");
        // AddressSanitizer otherwise insists on coming first.
        prepend(command, "ASAN_OPTIONS", "verify_asan_link_order=0", ":");
        command.env(FOLDER, self.0.path());
        Ok(())
    }

    /// Says where [`Probe::Files`] lets a command write, but for this folder: in caches, and in `output`. A cache
    /// that holds the `project` is none.
    pub fn confine(
        &self,
        command: &mut Command,
        project: &Path,
        output: Option<&Path>,
    ) -> Result<()> {
        let home =
            env::home_dir().into_iter().flat_map(|home| CACHE_FOLDERS.map(|name| home.join(name)));
        let caches = CACHE_VARIABLES.iter().filter_map(env::var_os).map(PathBuf::from).chain(home);
        let caches = caches.map(|folder| dunce::canonicalize(&folder).unwrap_or(folder));
        let mut unguarded = OsString::from("/dev\n/proc\n/sys");
        let caches = caches.filter(|folder| !project.starts_with(folder));
        for folder in caches.chain(output.map(Path::to_owned)) {
            unguarded.extend(["\n".as_ref(), folder.as_os_str()]);
        }
        self.remove("outside")?;
        command.env("KERNLIFT_PROBE_UNGUARDED", unguarded).env("TMPDIR", self.renewed("tmp")?);
        Ok(())
    }

    /// Ends the processes that commands have left behind, once they have had some time.
    pub fn end_processes(&self, patience: Duration, is_wanted: impl Fn() -> bool) {
        let mark = format!("{FOLDER}={}", self.0.path().display());
        end_stragglers(mark.as_bytes(), patience, is_wanted);
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.end_processes(Duration::ZERO, || false);
    }
}

/// Puts `first` before what this process has in a variable.
pub fn prepend(command: &mut Command, variable: &str, first: impl AsRef<OsStr>, separator: &str) {
    let mut value = first.as_ref().to_owned();
    if let Some(rest) = env::var_os(variable).filter(|rest| !rest.is_empty()) {
        value.extend([separator.as_ref(), &*rest]);
    }
    command.env(variable, value);
}
