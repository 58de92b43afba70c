//! One compiler run that makes a program of some sources and the kernels that they call.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use kernlift_generate::{Options, Stamp, Target};
use path_clean::PathClean;

use super::flag::{Flag, operand, quoted};
use crate::project::folder_of;
use crate::{Project, Text, is_c_source, is_generated};

/// The flag that links OpenCL on this platform.
pub const OPENCL_LIBRARY: &str =
    if cfg!(target_os = "macos") { "-Wl,-framework,OpenCL" } else { "-lOpenCL" };

/// Has nvcc make machine code for every GPU that it knows. By default it makes only PTX for most,
/// which a driver that is older than the toolkit cannot read.
pub const EVERY_GPU: &str = "-arch=all-major";

const IN_SHELL: &str = "\\$`";
const IN_LIST: &str = "\\\",";

#[derive(Clone, Debug, Default)]
pub struct Recipe {
    pub sources: Vec<PathBuf>,
    pub kernels: Vec<PathBuf>,
    pub flags: Vec<Flag>,
    /// The sources that the project compiles otherwise than the first, with their flags.
    pub apart: BTreeMap<PathBuf, Vec<Flag>>,
    /// Of the generated kernels.
    pub options: BTreeMap<PathBuf, Options>,
    /// One such as `mpicc`, which the project uses in place of `cc`.
    pub compiler: Option<String>,
}

impl Recipe {
    /// Takes the flags of the first source, and the include folders of all. Links as the project's build does.
    pub fn new(sources: &[PathBuf], project: &dyn Project) -> Recipe {
        let generated = |path: &Path| project.read(path).is_some_and(|read| is_generated(&read));
        let mut sources: Vec<_> =
            sources.iter().filter(|source| !generated(source)).unique().cloned().collect();
        let mut flags = sources.first().map(|first| Flag::of(first, project)).unwrap_or_default();
        let mut included = BTreeSet::new();
        for source in &sources {
            for flag in Flag::of(source, project) {
                if flag.include_folder().is_some() && !flags.contains(&flag) {
                    flags.push(flag);
                }
            }
            included.extend(included_files(source, project));
        }
        sources.retain(|source| !included.contains(source));

        // An editor creates a file empty, and need not show us a buffer that it takes for C++.
        let unsaved = |path: &Path| {
            path.to_string_lossy().ends_with("_kernel.h")
                && project.read(path).is_some_and(|read| read.is_empty())
        };
        let kernels = (included.iter().filter(|header| generated(header) || unsaved(header)))
            .flat_map(|header| ["c", "cu"].map(|extension| header.with_extension(extension)))
            .filter(|kernel| project.exists(kernel))
            .flat_map(|kernel| [Some(kernel.clone()), linked_with(&kernel, project)])
            .flatten()
            .unique()
            .collect_vec();
        sources.retain(|source| !kernels.contains(source));
        let stamp = |path: &Path| Stamp::read(&String::from_utf8_lossy(&project.read(path)?));
        let options =
            kernels.iter().filter_map(|kernel| Some((kernel.clone(), stamp(kernel)?.options)));
        let meaning =
            |flags: &[Flag]| flags.iter().filter(|flag| flag.has_meaning()).cloned().collect_vec();
        let apart = sources.iter().map(|source| (source.clone(), Flag::of(source, project)));
        let apart = apart.filter(|(_, given)| meaning(given) != meaning(&flags)).collect();
        let executable = sources.first().and_then(|first| project.executable(first));
        let (compiler, mut link) =
            executable.map(|known| (known.compiler, known.link)).unwrap_or_default();
        link.retain(|flag| !flags.contains(flag));
        flags.extend(link);
        Recipe { options: options.collect(), sources, kernels, flags, apart, compiler }
    }

    /// The runs that make `output`, each with its arguments for `folder`. A source that is
    /// [apart](Recipe::apart) first becomes an object beside the output.
    pub fn steps(&self, folder: &Path, output: &Path) -> Vec<(Target, Vec<String>)> {
        let is_ours =
            |flag: &&Flag| matches!(flag, Flag::Macro(word) if word.starts_with("-DKERNLIFT_"));
        let (mut steps, mut last) = (Vec::new(), self.clone());
        for source in &mut last.sources {
            let Some(flags) = self.apart.get(source) else { continue };
            let flags = flags.iter().chain(self.flags.iter().filter(is_ours)).cloned().collect();
            let alone = Recipe { sources: vec![source.clone()], flags, ..Recipe::default() };
            let mut object = output.as_os_str().to_owned();
            object.push(format!("-{}.o", steps.len() + 1));
            *source = object.into();
            let ending = ["-c".to_owned(), "-o".to_owned(), operand(source, Some(folder))];
            steps.push((alone.target(), [alone.compiling(folder), ending.into()].concat()));
        }
        steps.push((last.target(), last.arguments(folder, output)));
        steps
    }

    /// The one whose compiler builds it.
    fn target(&self) -> Target {
        if self.needs_nvcc() { Target::Cuda } else { Target::OpenCl }
    }

    /// One flag serves all CUDA files, so it is the strictest that any of them needs.
    pub(super) fn arithmetic(&self) -> &'static str {
        let cuda = self.kernels.iter().chain(&self.sources).filter(|path| is_cuda(path));
        let wishes = cuda.map(|path| self.options.get(path).copied().unwrap_or_default());
        let strictest = wishes.min_by_key(|wish| (wish.fast_math, wish.fused_multiply_add));
        arithmetic(strictest.unwrap_or_default())
    }

    pub fn needs_nvcc(&self) -> bool {
        self.kernels.iter().chain(&self.sources).any(|path| is_cuda(path))
    }

    /// The arguments of `nvcc` if [`Recipe::needs_nvcc`], and else of `cc`, when run in `folder`.
    pub fn arguments(&self, folder: &Path, output: &Path) -> Vec<String> {
        let mut arguments = self.compiling(folder);
        let opencl = self.kernels.iter().any(|kernel| is_c_source(kernel));
        let needed = opencl.then_some(OPENCL_LIBRARY).into_iter().chain(["-lm"]).map(str::to_owned);
        let libraries = self.flags.iter().filter(|flag| matches!(flag, Flag::Library(_)));
        let libraries = libraries.flat_map(|flag| flag.arguments(None)).chain(needed).unique();
        arguments.extend(libraries.map(|word| match word.strip_prefix("-Wl,") {
            Some(options) if self.needs_nvcc() => format!("-Xlinker={options}"),
            _ if word.starts_with('-') => word,
            _ => operand(Path::new(&word), Some(folder)),
        }));
        arguments.extend(["-o".to_owned(), operand(output, Some(folder))]);
        arguments
    }

    /// The same without the libraries and the output.
    pub fn compiling(&self, folder: &Path) -> Vec<String> {
        let nvcc = self.needs_nvcc();
        let mut flags = self.flags.clone();
        flags.retain(|flag| !matches!(flag, Flag::Library(_)));
        if !flags.iter().any(|flag| matches!(flag, Flag::Compile(word) if word.starts_with("-O"))) {
            flags.insert(0, Flag::Compile("-O2".to_owned()));
        }
        flags.push(Flag::Compile("-ffp-contract=off".to_owned()));

        let mut arguments = Vec::new();
        if nvcc {
            arguments.extend([self.arithmetic(), EVERY_GPU].map(str::to_owned));
        }
        for flag in &flags {
            let words = flag.arguments(Some(folder));
            arguments.extend(if nvcc { for_nvcc(flag, words) } else { words });
        }
        let inputs = self.sources.iter().chain(&self.kernels);
        let inputs = inputs.map(|path| operand(path, Some(folder)));
        arguments.extend(inputs.map(|name| if nvcc { escaped(&name, IN_SHELL) } else { name }));
        arguments
    }
}

pub(crate) fn is_cuda(path: &Path) -> bool {
    path.extension() == Some("cu".as_ref())
}

/// nvcc's flag for a kernel with these options.
pub(super) fn arithmetic(options: Options) -> &'static str {
    match options {
        Options { fast_math: true, .. } => "--use_fast_math",
        Options { fused_multiply_add: true, .. } => "--fmad=true",
        _ => "--fmad=false",
    }
}

/// nvcc knows only some of a C compiler's options.
fn for_nvcc(flag: &Flag, words: Vec<String>) -> Vec<String> {
    let is_known = match flag {
        Flag::Compile(word) => matches!(word.as_str(), "-O0" | "-O1" | "-O2" | "-O3"),
        Flag::Path(option, _) => matches!(*option, "-I" | "-L" | "-isystem" | "-include"),
        _ => true,
    };
    match flag {
        Flag::Other(_) => words,
        _ if is_known => words.iter().map(|word| nvcc_value(word)).collect(),
        // These reach nvcc's shell without its quotes.
        _ => {
            let words = words.iter().map(|word| escaped(&quoted(word), IN_LIST)).join(",");
            vec!["-Xcompiler".to_owned(), words]
        }
    }
}

/// nvcc reads an option's value as a list, and then hands it to a shell between double quotes.
fn nvcc_value(word: &str) -> String {
    escaped(&escaped(word, IN_SHELL), IN_LIST)
}

fn escaped(word: &str, special: &str) -> String {
    word.chars().flat_map(|c| special.contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// The project's files that `source` includes, at any depth and whatever `#if` says.
pub fn included_files(source: &Path, project: &dyn Project) -> BTreeSet<PathBuf> {
    let flags = Flag::of(source, project);
    let mut found = BTreeSet::new();
    let mut waiting = vec![source.to_owned()];
    while let Some(path) = waiting.pop() {
        let Some(bytes) = project.read(&path).filter(|bytes| !is_generated(bytes)) else {
            continue;
        };
        for name in Text::new(bytes).includes() {
            let folders = flags.iter().filter_map(Flag::include_folder);
            let places = [folder_of(&path)].into_iter().chain(folders);
            let file = places.map(|folder| folder.join(name).clean()).find(|p| project.exists(p));
            waiting.extend(file.filter(|file| file != source && found.insert(file.clone())));
        }
    }
    found
}

/// The `.cu` file that has to be linked with a wrapper, given the wrapper's source.
pub(super) fn linked_with(wrapper: &Path, project: &dyn Project) -> Option<PathBuf> {
    let file = kernlift_call::Stamp::read(&project.read(wrapper)?)?.origin.file;
    Some(folder_of(wrapper).join(file).clean()).filter(|file| is_cuda(file))
}
