//! Learns from the files that CMake generates for Make.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use kernlift_core::fingerprint;

use super::Learnt;
use super::commands::Commands;
use crate::files::{cache_folder, files_below};
use crate::program::{Unbuilt, Watch};
use crate::workspace::{plain_text, recorded_commands};

const LISTS: &str = "CMakeLists.txt";

/// That of a subfolder cannot be configured alone.
pub fn file_in(folder: &Path) -> Option<PathBuf> {
    let text = plain_text(&fs::read(folder.join(LISTS)).ok()?).to_lowercase();
    let mut commands = text.lines().filter_map(|line| line.split_once('('));
    commands.any(|(name, _)| name.trim() == "project").then(|| folder.join(LISTS))
}

/// The options with which the user has configured the folder `build`.
fn chosen_options(folder: &Path) -> Vec<String> {
    let cache = plain_text(&fs::read(folder.join("build/CMakeCache.txt")).unwrap_or_default());
    let is_choice = |line: &&str| {
        let Some((name, rest)) = line.split_once(':') else { return false };
        let is_generators = ["CMAKE_MAKE_PROGRAM", "CMAKE_EXPORT_COMPILE_COMMANDS"].contains(&name);
        let kinds = ["BOOL=", "STRING=", "PATH=", "FILEPATH=", "UNINITIALIZED="];
        !is_generators
            && !line.starts_with(['#', '/'])
            && kinds.iter().any(|kind| rest.starts_with(kind))
            // CMake would write in a folder of the user's build.
            && !rest.contains(&*folder.join("build").to_string_lossy())
    };
    cache.lines().filter(is_choice).map(|line| format!("-D{line}")).collect()
}

pub fn learn(learnt: &mut Learnt, watch: &Watch) -> Result<()> {
    let folder = learnt.folder.clone();
    // It outlasts this run, as sources may include headers that are configured there.
    let builds = cache_folder().context("there is no home folder; set KERNLIFT_CACHE")?;
    let build = builds.join("cmake").join(fingerprint(folder.as_os_str().as_encoded_bytes()));
    if build.exists() {
        fs::remove_dir_all(&build).with_context(|| format!("cannot remove {}", build.display()))?;
    }
    let copy = Unbuilt::new(&folder, true, watch)?;
    let output = fs::create_dir_all(&build).and_then(|()| dunce::canonicalize(&build));
    let build = output.with_context(|| format!("cannot create {}", build.display()))?;
    let mut cmake = Command::new("cmake");
    cmake
        .args(chosen_options(&folder))
        .args(&learnt.arguments)
        .arg("-S")
        .arg(copy.mirror.inside(&folder));
    cmake.args(["-G", "Unix Makefiles", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", "-B"]).arg(&build);
    if let (_, Some(problem)) = copy.ask(&mut cmake, &folder, Some(&build))? {
        bail!(problem);
    }

    let read = |path: &Path| fs::read(path).map(|bytes| copy.mirror.restored(&plain_text(&bytes)));
    let mut commands = Commands::default();
    let database = read(&build.join("compile_commands.json")).unwrap_or("[]".to_owned());
    for (directory, words) in recorded_commands(&database, &build)? {
        commands.add(&words, &directory, learnt);
    }
    let walk = ignore::WalkBuilder::new(&build).standard_filters(false).build();
    let paths = walk.flatten().map(ignore::DirEntry::into_path);
    // Each target has a CMakeFiles/NAME.dir/link.txt below the folder that it is linked in.
    for script in paths.filter(|path| path.ends_with("link.txt")).sorted() {
        let directory = script.ancestors().nth(3).unwrap_or(&build);
        for words in read(&script)?.lines().filter_map(shlex::split) {
            commands.add(&words, directory, learnt);
        }
    }
    commands.conclude(learnt)?;

    for program in &mut learnt.programs {
        let name = Path::new(&program.file).file_name().unwrap_or_default();
        program.file = name.to_string_lossy().into_owned();
        program.link.retain(|word| {
            !word.starts_with("-Wl,-rpath,") || !word.contains(&*build.to_string_lossy())
        });
    }
    for lists in files_below(&folder, |path| path.ends_with(LISTS)).into_iter().flatten() {
        learnt.rests_on(&lists);
    }
    Ok(())
}
