//! Remembers which checks have passed, so that they need not run again while nothing that they
//! depend on has changed. The records lie among cargo's products, so a clean checkout has none.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use anyhow::Result;
use sha2::{Digest, Sha256};

use crate::{intel_vendors, native, nvcc};

/// With this set, every check runs.
const AGAIN: &str = "KERNLIFT_RUN_ALL";

const PROGRAMS: [&str; 6] = ["gcc", "clang", "as", "ld", "ld.gold", "oclgrind"];
/// What changes with a driver, or with any package of the system.
const REGISTERS: [&str; 5] = [
    "/etc/OpenCL/vendors",
    "/etc/ld.so.cache",
    "/var/lib/dpkg/status",
    "/var/lib/rpm",
    "/var/lib/pacman/local",
];
const VARIABLE_PREFIXES: [&str; 12] = [
    "KERNLIFT_",
    "TESTKIT_",
    "POCL_",
    "OCL",
    "CL_",
    "NVCC",
    "CUDA",
    "OMP_",
    "GCC_",
    "CPATH",
    "C_INCLUDE",
    "LD_PRELOAD",
];

/// The fingerprint of all that a check depends on.
#[derive(Clone)]
pub struct Inputs(Sha256);

impl Inputs {
    /// The tools, their settings in the environment, and this crate.
    pub fn of_tools() -> Inputs {
        static TOOLS: LazyLock<Inputs> = LazyLock::new(|| {
            let path = env::var_os("PATH").unwrap_or_default();
            let locate = |name: &Path| {
                env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.exists())
            };
            let programs =
                PROGRAMS.map(PathBuf::from).into_iter().chain([nvcc().get_program().into()]);
            let files =
                programs.filter_map(|name| locate(&name)).chain(REGISTERS.map(PathBuf::from));
            let states = files.chain([intel_vendors()]).map(|file| {
                let state = file.metadata().ok().map(|state| (state.len(), state.modified().ok()));
                format!("{:?} {state:?}", file.canonicalize().ok())
            });
            let mut variables: Vec<_> = env::vars_os()
                .map(|(name, value)| format!("{}={value:?}", name.display()))
                .collect();
            variables.retain(|line| {
                VARIABLE_PREFIXES.iter().any(|prefix| line.starts_with(prefix))
                    && !line.starts_with(AGAIN)
            });
            variables.sort();
            let inputs = states.chain(variables).fold(Inputs(Sha256::new()), Inputs::with);
            inputs
                .with_folder(Path::new(env!("CARGO_MANIFEST_DIR")))
                .expect("the test kit has its sources")
        });
        TOOLS.clone()
    }

    pub fn with(self, bytes: impl AsRef<[u8]>) -> Inputs {
        let bytes = bytes.as_ref();
        Inputs(self.0.chain_update(bytes.len().to_le_bytes()).chain_update(bytes))
    }

    /// Adds the files in and below a folder, wherever that lies.
    pub fn with_folder(mut self, folder: &Path) -> Result<Inputs> {
        for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
            let path = entry?.into_path();
            if path.is_file() {
                let text = String::from_utf8_lossy(&fs::read(&path)?)
                    .replace(&*folder.to_string_lossy(), "");
                self =
                    self.with(path.strip_prefix(folder)?.as_os_str().as_encoded_bytes()).with(text);
            }
        }
        Ok(self)
    }

    /// Runs `check`, unless the one of this name last passed with these inputs. Gives whether it ran.
    pub fn unless_passed(self, name: &str, check: impl FnOnce() -> Result<()>) -> Result<bool> {
        self.unless_recorded(&native::cache()?.join("passed").join(name.replace(':', "_")), check)
    }

    fn unless_recorded(self, record: &Path, check: impl FnOnce() -> Result<()>) -> Result<bool> {
        let digest = format!("{:x}", self.0.finalize());
        if env::var_os(AGAIN).is_none()
            && fs::read_to_string(record).is_ok_and(|last| last == digest)
        {
            return Ok(false);
        }
        fs::create_dir_all(record.parent().unwrap_or(record))?;
        fs::write(record, "")?;
        check()?;
        fs::write(record, digest)?;
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_runs_again_after_a_change_or_a_failure() {
        let (records, is_forced) = (tempfile::tempdir().unwrap(), env::var_os(AGAIN).is_some());
        let runs = |text: &str, passes: bool| {
            let folder = tempfile::tempdir().unwrap();
            fs::write(folder.path().join("a.c"), format!("{text} {}", folder.path().display()))
                .unwrap();
            let inputs = Inputs(Sha256::new()).with_folder(folder.path()).unwrap();
            let check = || if passes { Ok(()) } else { anyhow::bail!("wrong") };
            inputs.unless_recorded(&records.path().join("check"), check).unwrap_or(true)
        };
        assert!(runs("one", true));
        assert_eq!(runs("one", true), is_forced);
        assert!(runs("two", false) && runs("two", true));
    }
}
