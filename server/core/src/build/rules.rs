//! Rules that add a project's kernels to its own build.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use kernlift_generate::Stamp;
use kernlift_runtime::{Target, entry_file, is_same_runtime};

use super::flag::operand;
use super::recipe::{Recipe, arithmetic, included_files, is_cuda};
use crate::change::includes;
use crate::{Project, is_generated};

/// What a template has in place of the project's files.
const FILES: &str = "@FILES@";

#[derive(Default)]
pub struct Rules {
    /// The sources that call kernels, with the generated headers through which they do.
    callers: BTreeMap<PathBuf, Vec<PathBuf>>,
    opencl: BTreeSet<PathBuf>,
    /// The header of the runtime that is compiled once for those.
    runtime: Option<PathBuf>,
    cuda: BTreeMap<PathBuf, CudaFile>,
}

struct CudaFile {
    arithmetic: &'static str,
    /// The user's own, of a hand-written kernel.
    headers: BTreeSet<PathBuf>,
    /// Whether it is compiled as one file with the others that have its arithmetic.
    is_joined: bool,
}

/// The runtime that a kernel's file includes, if that is this release's.
fn current_runtime(kernel: &Path, target: Target, project: &dyn Project) -> Option<PathBuf> {
    let entry = entry_file(target, false);
    let is_current = |path: &PathBuf| {
        path.ends_with(&entry.name)
            && project.read(path).is_some_and(|bytes| is_same_runtime(&bytes, &entry))
    };
    includes(kernel, project.read(kernel)?).into_iter().find(is_current)
}

/// Only kernels as they were generated are known to keep their names to themselves.
fn may_be_joined(kernel: &Path, project: &dyn Project) -> bool {
    let stamp =
        project.read(kernel).and_then(|bytes| Stamp::read(&String::from_utf8_lossy(&bytes)));
    stamp.is_some_and(|stamp| !stamp.is_edited)
        && current_runtime(kernel, Target::Cuda, project).is_some()
}

impl Rules {
    /// `None` if no source calls a kernel.
    pub fn new(sources: &[PathBuf], project: &dyn Project) -> Option<Rules> {
        let mut rules = Rules::default();
        for source in sources {
            let Recipe { kernels, options, .. } =
                Recipe::new(std::slice::from_ref(source), project);
            if kernels.is_empty() {
                continue;
            }
            let headers = included_files(source, project).into_iter();
            let headers =
                headers.filter(|header| project.read(header).is_some_and(|b| is_generated(&b)));
            rules.callers.insert(source.clone(), headers.collect());
            let (cuda, opencl): (Vec<_>, Vec<_>) = kernels.into_iter().partition(|k| is_cuda(k));
            rules.opencl.extend(opencl);
            rules.cuda.extend(cuda.into_iter().map(|file| {
                let arithmetic = arithmetic(options.get(&file).copied().unwrap_or_default());
                let headers = included_files(&file, project);
                (file, CudaFile { arithmetic, headers, is_joined: false })
            }));
        }
        rules.runtime =
            rules.opencl.iter().find_map(|file| current_runtime(file, Target::OpenCl, project));
        // Kernels of one name may be the same code, which a file cannot define twice.
        let mut names = BTreeSet::new();
        for (path, file) in &mut rules.cuda {
            file.is_joined = may_be_joined(path, project) && names.insert(path.file_name());
        }
        (!rules.callers.is_empty()).then_some(rules)
    }

    fn apart(&self) -> impl Iterator<Item = (&PathBuf, &CudaFile)> {
        self.cuda.iter().filter(|(_, file)| !file.is_joined)
    }

    /// The CUDA files that are compiled as one, by their arithmetic.
    fn joined(&self) -> BTreeMap<&'static str, Vec<&PathBuf>> {
        let joined = self.cuda.iter().filter(|(_, file)| file.is_joined);
        joined.map(|(path, file)| (file.arithmetic, path)).into_group_map().into_iter().collect()
    }

    /// For a `make` that runs in `folder`. Fails, with the reason, for a path that it cannot take.
    pub fn for_make(&self, folder: &Path) -> Result<String, String> {
        let word = |path: &PathBuf| {
            let name = operand(path, Some(folder));
            let is_plain = |c: char| c.is_alphanumeric() || "/._-+".contains(c);
            // Make drops the `./` that keeps such a name from being an option.
            let odd =
                name.chars().find(|&c| !is_plain(c)).or(name.starts_with("./").then_some('-'));
            odd.map_or(Ok(name.clone()), |odd| Err(unfit("Make", odd, &name)))
        };
        let words = |paths: &mut dyn Iterator<Item = &PathBuf>| -> Result<String, String> {
            paths.map(|path| Ok(format!(" {}", word(path)?))).collect()
        };
        let mut lines = vec![
            format!("KERNLIFT_CALLERS ={}", words(&mut self.callers.keys())?),
            format!("KERNLIFT_OPENCL ={}", words(&mut self.opencl.iter())?),
            format!("KERNLIFT_RUNTIME ={}", words(&mut self.runtime.iter())?),
            format!("KERNLIFT_CUDA ={}", words(&mut self.apart().map(|(path, _)| path))?),
            format!(
                "KERNLIFT_JOINED ={}",
                self.joined().keys().map(|flag| format!(" {}.o", joined_name(flag))).join("")
            ),
            String::new(),
        ];
        for (source, headers) in &self.callers {
            let object = word(&source.with_extension("o"))?;
            lines.push(format!("{object}:{}", words(&mut headers.iter())?));
        }
        for (arithmetic, files) in self.joined() {
            let name = joined_name(arithmetic);
            lines.push(format!("{name}.o: KERNLIFT_ARITHMETIC = {arithmetic}"));
            lines.push(format!("{name}.o:{}", words(&mut files.into_iter())?));
        }
        for (file, CudaFile { arithmetic, headers, .. }) in self.apart() {
            lines.push(format!("{}.o: KERNLIFT_ARITHMETIC = {arithmetic}", word(file)?));
            if !headers.is_empty() {
                lines.push(format!("{}.o:{}", word(file)?, words(&mut headers.iter())?));
            }
        }
        Ok(include_str!("rules.mk").replace(FILES, &lines.join("\n")))
    }

    /// For a file in `folder`. Fails, with the reason, for a path that CMake cannot take.
    pub fn for_cmake(&self, folder: &Path) -> Result<String, String> {
        let item = |path: &PathBuf| {
            let name = operand(path, Some(folder)).replace(std::path::MAIN_SEPARATOR, "/");
            let root =
                if Path::new(&name).is_absolute() { "" } else { "${CMAKE_CURRENT_LIST_DIR}/" };
            match name.chars().find(|&c| c.is_control() || "\"\\$;[]".contains(c)) {
                Some(odd) => Err(unfit("CMake", odd, &name)),
                None => Ok(format!("\n  \"{root}{name}\"")),
            }
        };
        let list = |name: &str, paths: &mut dyn Iterator<Item = &PathBuf>| {
            let items: Result<String, String> = paths.map(item).collect();
            items.map(|items| format!("set(KERNLIFT_{name}{items})"))
        };
        let flags = self.cuda.values().map(|file| format!(" {}", file.arithmetic)).join("");
        let joined = self.cuda.iter().filter(|(_, file)| file.is_joined);
        let lines = [
            list("CALLERS", &mut self.callers.keys())?,
            list("OPENCL", &mut self.opencl.iter())?,
            list("RUNTIME", &mut self.runtime.iter())?,
            list("CUDA", &mut self.cuda.keys())?,
            list("JOINED", &mut joined.map(|(path, _)| path))?,
            format!("set(KERNLIFT_ARITHMETIC{flags}) # one flag for each CUDA file"),
        ];
        Ok(include_str!("rules.cmake").replace(FILES, &lines.join("\n")))
    }
}

fn joined_name(arithmetic: &str) -> String {
    format!("kernlift_{}", arithmetic.trim_start_matches('-').replace('=', "_"))
}

fn unfit(system: &str, odd: char, name: &str) -> String {
    format!("{system} cannot take the {odd:?} in {name:?}; rename the file or its folder")
}
