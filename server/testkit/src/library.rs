//! The runtime as a library, which is compiled once as it would take most of a small program's build.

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

    /// Its object file for a test device.
    pub fn object(&self, target: Target, flags: &[&str]) -> Result<PathBuf> {
        let device = native::device(target)?.0;
        let digest = Sha256::digest(flags.concat() + &self.header);
        let folder = device.join(&format!("{digest:x}")[..16]);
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
