//! The test devices in `native/`, which are compiled once and kept beside the test executables.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::Result;
use regex_lite::Regex;
use sha2::{Digest, Sha256};

use crate::{Target, succeed};

const OPENCL_SHIM: &str = include_str!("../native/opencl_shim.c");

const FILES: [(&str, &str); 4] = [
    ("cuda_host.cpp", include_str!("../native/cuda_host.cpp")),
    ("cuda_runtime.h", include_str!("../native/cuda_runtime.h")),
    ("faults.h", include_str!("../native/faults.h")),
    ("opencl_shim.c", OPENCL_SHIM),
];

/// With these and the stand-in's folder, gcc compiles CUDA. nvcc includes its header before any
/// other, and C++14's <math.h> is the quicker to read.
pub(crate) const CUDA_FLAGS: [&str; 5] =
    ["-std=gnu++14", "-fno-exceptions", "-include", "cuda_runtime.h", "-isystem"];

/// A folder that lasts from one test run to the next.
pub(crate) fn cache() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("testkit-cache"))
}

/// Makes a folder, and keeps other tests out of it until the result is dropped.
pub(crate) fn locked(folder: &Path) -> Result<File> {
    fs::create_dir_all(folder)?;
    let lock = File::create(folder.join("lock"))?;
    lock.lock()?;
    Ok(lock)
}

/// The folder that holds the stand-in `cuda_runtime.h`, and the object file of a target's device.
pub(crate) fn device(target: Target) -> Result<(PathBuf, PathBuf)> {
    let flags = ["-O1", "-g", "-Wall", "-Wextra", "-Werror", "-fcf-protection=none", "-fPIC", "-c"];
    let digest = Sha256::digest(FILES.map(|(_, text)| text).concat() + &flags.concat());
    let folder = cache()?.join(&format!("{digest:x}")[..16]);
    let source = Path::new(match target {
        Target::OpenCl => "opencl_shim.c",
        Target::Cuda => "cuda_host.cpp",
    });
    let object = folder.join(source.with_extension("o"));
    let _lock = locked(&folder)?;
    if !object.exists() {
        for (name, text) in FILES.iter().filter(|(name, _)| !folder.join(name).exists()) {
            fs::write(folder.join(name), text)?;
        }
        succeed(Command::new("gcc").current_dir(&folder).args(flags).arg(source).arg("-onew.o"))?;
        fs::rename(folder.join("new.o"), &object)?;
    }
    Ok((folder, object))
}

/// The flag for a linker that takes a third of the usual one's time, if there is one.
pub(crate) fn linker() -> Option<&'static str> {
    static HAS_GOLD: LazyLock<bool> =
        LazyLock::new(|| succeed(Command::new("ld.gold").arg("--version")).is_ok());
    HAS_GOLD.then_some("-fuse-ld=gold")
}

/// The flags that link a program to a target's device.
pub(crate) fn link_flags(target: Target) -> Vec<String> {
    static WRAPPED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:__wrap_|STATUS\(|OBJECT\(\w+, )(cl\w+)").expect("the pattern is valid")
    });
    match target {
        Target::OpenCl => {
            let wraps = WRAPPED.captures_iter(OPENCL_SHIM).map(|f| format!("-Wl,--wrap={}", &f[1]));
            wraps.chain(["-lOpenCL".to_owned()]).collect()
        }
        Target::Cuda => vec!["-lstdc++".to_owned()],
    }
}

/// Turns the launches, launch bounds and `extern __shared__` arrays of a `.cu` file into calls to
/// the stand-in.
pub(crate) fn rewrite_launches(text: &str) -> String {
    static LAUNCH: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([\w:]+)\s*<<<(.*?)>>>").expect("the pattern is valid"));
    static SHARED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"extern __shared__ ([\w ]+) (\w+)\[\];").expect("the pattern is valid")
    });
    static BOUND: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"__launch_bounds__\(([\w *]+)\)[^{;]*\{").expect("the pattern is valid")
    });
    let text = BOUND.replace_all(text, "$0 ::cuda_host::check_bound($1);");
    let text = SHARED.replace_all(&text, "$1 *$2 = ($1 *)::cuda_host::dynamic_shared();");
    LAUNCH.replace_all(&text, "::cuda_host::cuda_launch($1, $2)").into_owned()
}
