//! A `.cu` or `.cl` file, and the kernels in it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kernlift_c::{Flags, Sources, Unit};
use kernlift_generate::manifest::Manifest;
use kernlift_generate::{Target, fingerprint};

use crate::tokens::{self, Function, Item, Word, is_name, mentions};

/// What each compiler defines on every device that a wrapper accepts.
const CUDA_MACROS: [&str; 3] = ["__CUDACC__", "__NVCC__", "__cplusplus=201703L"];
const OPENCL_MACROS: [&str; 2] = ["__OPENCL_C_VERSION__=120", "cl_khr_fp64"];

pub fn target_of(path: &Path) -> Option<Target> {
    match path.extension()?.to_str()? {
        "cu" => Some(Target::Cuda),
        "cl" => Some(Target::OpenCl),
        _ => None,
    }
}

pub struct KernelFile {
    pub path: PathBuf,
    pub target: Target,
    pub(crate) items: Vec<Item>,
    /// The file and all that it includes, with `\n` line ends.
    pub(crate) texts: BTreeMap<PathBuf, String>,
    /// Where a header was looked for and not found.
    pub(crate) absent: BTreeSet<PathBuf>,
    /// The macros from `-D` that those mention, with their values.
    pub(crate) macros: Vec<(String, String)>,
}

#[derive(Clone, Copy)]
pub struct Kernel<'f> {
    pub file: &'f KernelFile,
    pub(crate) item: &'f Item,
    pub(crate) function: Function,
}

/// Passes reading on with other flags, and keeps what was read.
struct Recorder<'a> {
    sources: &'a dyn Sources,
    flags: Flags,
    texts: RefCell<BTreeMap<PathBuf, String>>,
    absent: RefCell<BTreeSet<PathBuf>>,
}

impl Sources for Recorder<'_> {
    fn read(&self, path: &Path) -> Option<Arc<[u8]>> {
        let Some(bytes) = self.sources.read(path) else {
            self.absent.borrow_mut().insert(path_clean::clean(path));
            return None;
        };
        let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
        let text = text.trim_start_matches('\u{feff}').replace('\r', "\n");
        self.texts.borrow_mut().insert(path_clean::clean(path), text);
        Some(bytes)
    }

    fn flags(&self, _: &Path) -> Flags {
        self.flags.clone()
    }

    fn companions(&self, _: &Path) -> Vec<PathBuf> {
        Vec::new()
    }
}

pub(crate) fn names_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|w| is_name(w))
}

impl KernelFile {
    /// `arguments` are the compiler's, each in one word and with absolute paths.
    pub fn read(
        path: &Path,
        arguments: &[String],
        sources: &dyn Sources,
    ) -> Result<KernelFile, String> {
        let target = target_of(path).ok_or("kernels are read from .cu and .cl files")?;
        let predefined = if target == Target::Cuda { &CUDA_MACROS[..] } else { &OPENCL_MACROS };
        let predefined = predefined.iter().map(|definition| format!("-D{definition}"));
        let all: Vec<_> = predefined.chain(arguments.iter().cloned()).collect();
        let recorder = Recorder {
            sources,
            flags: Flags::parse(&all, path),
            texts: RefCell::default(),
            absent: RefCell::default(),
        };
        let unit = Unit::parse(path, &recorder)?;
        let (texts, absent) = (recorder.texts.into_inner(), recorder.absent.into_inner());

        let mut macros = BTreeMap::new();
        for argument in arguments {
            if let Some(definition) = argument.strip_prefix("-D") {
                let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
                macros.insert(name.to_owned(), value.lines().next().unwrap_or("").to_owned());
            } else if let Some(name) = argument.strip_prefix("-U") {
                macros.remove(name);
            }
        }
        let mentioned: BTreeSet<_> = texts.values().flat_map(|text| names_in(text)).collect();
        macros
            .retain(|name, _| names_in(name).next().is_some_and(|first| mentioned.contains(first)));
        let (items, macros) = (tokens::items(&unit.preprocessed()), macros);
        let macros = macros.into_iter().collect();
        Ok(KernelFile { path: path_clean::clean(path), target, items, texts, absent, macros })
    }

    pub fn kernels(&self) -> Vec<Kernel<'_>> {
        let marks = if self.target == Target::Cuda { "__global__" } else { "kernel __kernel" };
        let kernels = self.items.iter().filter_map(|item| {
            let function = item.function?;
            let kernel = Kernel { file: self, item, function };
            mentions(&item.words[..function.name], marks).then_some(kernel)
        });
        kernels.collect()
    }

    /// The macros that its `#if` lines test, but for those of the compiler that are known.
    pub(crate) fn tested_macros(&self) -> BTreeSet<String> {
        let mut tested = BTreeSet::new();
        for text in self.texts.values().map(|text| text.replace("\\\n", " ")) {
            let directives = text.lines().filter_map(|line| line.trim().strip_prefix('#'));
            for directive in directives.map(str::trim_start) {
                let code = directive.split("//").next().and_then(|code| code.split("/*").next());
                if directive.starts_with("if") || directive.starts_with("elif") {
                    tested.extend(names_in(code.unwrap_or("")).skip(1).map(str::to_owned));
                }
            }
        }
        let known = CUDA_MACROS.into_iter().chain(OPENCL_MACROS).flat_map(names_in);
        known.chain(["defined"]).for_each(|name| _ = tested.remove(name));
        tested
    }
}

impl<'f> Kernel<'f> {
    pub fn name(&self) -> &'f str {
        &self.item.words[self.function.name]
    }

    /// `saxpy(int n, float a, const float *x, float *y)`.
    pub fn signature(&self) -> String {
        format!("{}({})", self.name(), tokens::spelled(self.parameter_words()))
    }

    /// Of all that a wrapper is made from, whichever release makes it. One for OpenCL has the whole file.
    pub fn fingerprint(&self, manifest: &Manifest) -> String {
        let words = match self.file.target {
            Target::Cuda => self.words(),
            Target::OpenCl => self.file.items.iter().flat_map(|item| item.words.clone()).collect(),
        };
        let macros = self.file.macros.iter().map(|(name, value)| format!("{name}={value}"));
        let lines = manifest.0.iter().map(ToString::to_string);
        fingerprint(words.into_iter().chain(macros).chain(lines).collect::<Vec<_>>().join(" "))
    }

    pub(crate) fn head(&self) -> &'f [Word] {
        &self.item.words[..self.function.body]
    }

    pub(crate) fn parameter_words(&self) -> &'f [Word] {
        tokens::inside(&self.item.words, self.function.name + 1)
    }

    /// Itself, and the functions, types and variables that it uses.
    pub(crate) fn items(&self) -> Vec<&'f Item> {
        tokens::used_by(&self.item.words, &self.file.items)
    }

    /// The words of [`Kernel::items`].
    pub(crate) fn words(&self) -> Vec<Word> {
        self.items().into_iter().flat_map(|item| item.words.clone()).collect()
    }
}
