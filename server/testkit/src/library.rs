//! The runtime as a library, which is compiled once as it would take most of a small program's build.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use sha2::{Digest, Sha256};

use crate::build::WARNINGS;
use crate::{Target, native, succeed};

pub(crate) struct Library {
    /// Has a kernel's file call the library, if its own runtime is of that release.
    pub flag: String,
    header: String,
}

impl Library {
    /// That of the first runtime in or below these folders that has this header, and can be linked.
    pub fn find<'a>(folders: impl IntoIterator<Item = &'a Path>, name: &str) -> Option<Library> {
        let entries = folders
            .into_iter()
            .flat_map(|folder| walkdir::WalkDir::new(folder).sort_by_file_name());
        entries.flatten().filter(|entry| entry.file_name() == name).find_map(|entry| {
            let header = fs::read_to_string(entry.path()).ok()?;
            let release = header.split_once("#define KERNLIFT_RELEASE ")?.1.lines().next()?;
            Some(Library { flag: format!("-DKERNLIFT_LINKED={release}"), header })
        })
    }

    fn folder(&self, target: Target, flags: &[&str]) -> Result<PathBuf> {
        let digest = Sha256::digest(flags.concat() + &self.header);
        Ok(native::device(target)?.0.join(&format!("{digest:x}")[..16]))
    }

    /// The arguments with which `compiler`, given these flags, reads the runtime's header
    /// precompiled. That is half of its work on a kernel's file.
    pub fn precompiled(
        &self,
        compiler: &str,
        target: Target,
        flags: &[&str],
    ) -> Result<[OsString; 2]> {
        let folder = self.folder(target, &[flags, &[compiler]].concat())?;
        let (header, compiled) = (folder.join("runtime.h"), folder.join("runtime.h.gch"));
        let _lock = native::locked(&folder)?;
        if !compiled.exists() {
            let mut command = Command::new(compiler);
            command.current_dir(&folder).args(flags).arg(&self.flag);
            let mut language = "-xc-header";
            if target == Target::Cuda {
                command.args(native::CUDA_FLAGS).arg(native::device(target)?.0);
                language = "-xc++-header";
            }
            fs::write(&header, &self.header)?;
            succeed(command.arg(language).arg(&header).arg("-onew.gch"))?;
            fs::rename(folder.join("new.gch"), &compiled)?;
        }
        Ok(match compiler {
            "clang" => ["-include-pch".into(), compiled.into()],
            _ => ["-include".into(), header.into()],
        })
    }

    /// Whether a source has nothing before this runtime that would change it.
    pub fn can_precede(&self, source: &Path) -> bool {
        let text = fs::read_to_string(source).unwrap_or_default();
        let Some((before, after)) = text.split_once("#include \"kernlift_runtime/") else {
            return false;
        };
        let runtime = source
            .with_file_name("kernlift_runtime")
            .join(after.split('"').next().unwrap_or_default());
        !before.contains("#define")
            && !before.contains("#undef")
            && fs::read_to_string(runtime).is_ok_and(|text| text == self.header)
    }

    /// Its object file for a test device.
    pub fn object(&self, target: Target, flags: &[&str]) -> Result<PathBuf> {
        let device = native::device(target)?.0;
        let folder = self.folder(target, flags)?;
        let _lock = native::locked(&folder)?;
        if !folder.join("library.o").exists() {
            let mut gcc = Command::new("gcc");
            gcc.current_dir(&folder).args(WARNINGS).args(flags).arg("-DKERNLIFT_LIBRARY");
            let mut source = "library.c";
            if target == Target::Cuda {
                gcc.args(native::CUDA_FLAGS).arg(device);
                source = "library.cpp";
            }
            fs::write(folder.join(source), &self.header)?;
            succeed(gcc.args(["-c", source, "-o", "new.o"]))?;
            fs::rename(folder.join("new.o"), folder.join("library.o"))?;
        }
        Ok(folder.join("library.o"))
    }
}
