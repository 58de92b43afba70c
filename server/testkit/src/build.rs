//! Compiles the sources in a folder.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use sha2::{Digest, Sha256};

use crate::{Program, Target, native, succeed, tool};

pub(crate) const WARNINGS: [&str; 4] = ["-Wall", "-Wextra", "-Wno-unknown-pragmas", "-Werror"];
const LIBRARIES: [&str; 2] = ["-lm", "-pthread"];

/// A header's text with a prototype for each of its functions. The body of one ends on its first
/// line, or with a brace that begins a line.
pub(crate) fn prototypes(header: &str) -> String {
    let (mut result, mut rest) = (String::new(), header);
    while let Some((before, function)) = rest.split_once("static inline ") {
        let (head, after) = function.split_at(function.find(['{', ';']).unwrap_or(function.len()));
        let line = after.lines().next().unwrap_or_default();
        let length = match line.matches('{').count() == line.matches('}').count() {
            true => line.len(),
            false => after.find("\n}").map_or(after.len(), |end| end + 2),
        };
        result += &format!("{before}{head};");
        rest = &after[length..];
    }
    result + rest
}

/// The program made of all the `.c` and `.cu` files in and below a folder, as they are when a
/// method is called. Warnings are errors, and nothing is written to the folder.
#[derive(Clone)]
pub struct Build {
    folder: PathBuf,
    flags: Vec<String>,
    linked: Vec<OsString>,
    lenient: bool,
    shares_runtime: bool,
}

impl Build {
    pub fn new(folder: &Path) -> Build {
        Build {
            folder: folder.to_owned(),
            flags: Vec::new(),
            linked: Vec::new(),
            lenient: false,
            shares_runtime: false,
        }
    }

    /// Adds flags for every compiler.
    pub fn flags(mut self, flags: impl IntoIterator<Item = impl Into<String>>) -> Build {
        self.flags.extend(flags.into_iter().map(Into::into));
        self
    }

    /// Adds objects or flags for the linker.
    pub fn linking(mut self, arguments: impl IntoIterator<Item = OsString>) -> Build {
        self.linked.extend(arguments);
        self
    }

    /// Allows warnings in the program's own sources, though not in generated ones.
    pub fn lenient(mut self) -> Build {
        self.lenient = true;
        self
    }

    /// Links a copy of the runtime that is compiled once, which takes most of a small program's
    /// build. It is the one in the folder's `kernlift_runtime`, and no macro may configure it.
    pub fn sharing_runtime(mut self) -> Build {
        self.shares_runtime = true;
        self
    }

    /// Builds the program's own sources alone, with `-DKERNLIFT_CPU_ONLY`. Before an extraction
    /// that is the original program.
    pub fn on_cpu(&self) -> Result<Program> {
        let program = Program::new()?;
        let mut gcc = self.compiler("gcc", self.lenient);
        gcc.args(["-O1", "-DKERNLIFT_CPU_ONLY"]);
        gcc.args(self.sources("c")?.into_iter().filter(|source| !self.is_generated(source)));
        succeed(gcc.args(&self.linked).args(LIBRARIES).arg("-o").arg(program.path()))?;
        Ok(program)
    }

    /// Builds everything under AddressSanitizer, for PoCL or for the stand-in CUDA device.
    pub fn on_device(&self, target: Target) -> Result<Program> {
        self.on_devices(&[target])
    }

    /// Like [`Build::on_device`], for a program that may have kernels of several targets.
    pub fn on_devices(&self, targets: &[Target]) -> Result<Program> {
        let program = Program::new()?;
        let mut link = Command::new("gcc");
        link.args(&self.flags).arg("-fsanitize=address").arg("-o").arg(program.path());
        let sources = [self.sources("c")?, self.sources("cu")?].concat();
        let mut for_kernels = self.clone();
        for &target in targets.iter().filter(|_| self.shares_runtime) {
            let (declarations, object) = self.shared_runtime(target)?;
            for_kernels =
                for_kernels.flags(["-include".to_owned(), declarations.display().to_string()]);
            link.arg(object);
        }
        for (number, source) in sources.iter().enumerate() {
            let object = program.path().with_file_name(format!("{number}.o"));
            if self.is_generated(source) { &for_kernels } else { self }.compile(source, &object)?;
            link.arg(object);
        }
        for &target in targets {
            link.arg(native::device(target)?.1).args(native::link_flags(target));
        }
        succeed(link.args(&self.linked).args(LIBRARIES))?;
        Ok(program)
    }

    /// Has a compiler, such as clang, look through the `.c` files.
    pub fn check_syntax(&self, compiler: &str) -> Result<()> {
        let mut command = self.compiler(compiler, false);
        let sources = self.sources("c")?.into_iter();
        let sources = sources.filter(|source| !self.lenient || self.is_generated(source));
        if self.shares_runtime {
            let (kernels, others): (Vec<_>, Vec<_>) =
                sources.partition(|source| self.is_generated(source));
            let declarations = self.shared_runtime(Target::OpenCl)?.0;
            succeed(command.args(["-fsyntax-only", "-include"]).arg(declarations).args(kernels))?;
            let mut command = self.compiler(compiler, self.lenient);
            return succeed(command.arg("-fsyntax-only").args(others)).map(drop);
        }
        succeed(command.arg("-fsyntax-only").args(sources)).map(drop)
    }

    /// Compiles the `.cu` files with the real nvcc, for its default architecture.
    pub fn check_with_nvcc(&self) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        for source in self.sources("cu")? {
            let mut nvcc = tool::nvcc();
            nvcc.current_dir(&self.folder).args(["--fmad=false", "-Werror", "all-warnings"]);
            for flag in WARNINGS.into_iter().chain(self.flags.iter().map(String::as_str)) {
                nvcc.args(["-Xcompiler", flag]);
            }
            succeed(nvcc.arg("-c").arg(source).arg("-o").arg(scratch.path().join("kernel.o")))?;
        }
        Ok(())
    }

    /// A header whose functions are only declared, and the object file that defines them.
    fn shared_runtime(&self, target: Target) -> Result<(PathBuf, PathBuf)> {
        let text =
            fs::read_to_string(self.folder.join(format!("kernlift_runtime/{}.h", target.name())))?;
        let folder = native::device(target)?.0.join(&format!("{:x}", Sha256::digest(&text))[..16]);
        let [declarations, object, unfinished] =
            ["runtime.h", "runtime.o", "new.o"].map(|name| folder.join(name));
        let _lock = native::locked(&folder)?;
        if !object.exists() {
            let (source, first) = match target {
                Target::OpenCl => ("runtime.c", ""),
                Target::Cuda => ("runtime.cu", "#include <cuda_runtime.h>\n"),
            };
            let external = prototypes(&text);
            fs::write(&declarations, format!("#pragma GCC system_header\n{first}{external}"))?;
            fs::write(folder.join(source), text.replace("static inline ", ""))?;
            Build::new(&folder).lenient().compile(Path::new(source), &unfinished)?;
            fs::rename(unfinished, &object)?;
        }
        Ok((declarations, object))
    }

    fn compile(&self, source: &Path, object: &Path) -> Result<()> {
        let mut gcc = self.compiler("gcc", self.lenient && !self.is_generated(source));
        gcc.args(["-g1", "-fsanitize=address", "-c", "-o"]).arg(object);
        if source.extension().is_some_and(|extension| extension == "cu") {
            let (original, rewritten) = (self.folder.join(source), object.with_extension("cpp"));
            let text = native::rewrite_launches(&String::from_utf8_lossy(&fs::read(&original)?));
            fs::write(&rewritten, format!("#line 1 {source:?}\n{text}"))?;
            // nvcc includes its header before any other. C++14's <math.h> is the quicker to read.
            gcc.args(["-std=gnu++14", "-fno-exceptions", "-include", "cuda_runtime.h", "-isystem"]);
            gcc.arg(native::device(Target::Cuda)?.0);
            gcc.arg("-iquote").args(original.parent()).arg(rewritten);
        } else {
            // The program looks for its sources where the compiler found them.
            gcc.arg(self.folder.join(source));
        }
        succeed(&mut gcc).map(drop)
    }

    fn compiler(&self, name: &str, lenient: bool) -> Command {
        let mut command = Command::new(name);
        command.current_dir(&self.folder).arg("-ffp-contract=off");
        command.args(if lenient { &["-w"][..] } else { &WARNINGS }).args(&self.flags);
        command
    }

    fn is_generated(&self, source: &Path) -> bool {
        let text = fs::read(self.folder.join(source));
        text.is_ok_and(|text| text.starts_with(b"/* Generated by kernlift"))
    }

    fn sources(&self, extension: &str) -> Result<Vec<PathBuf>> {
        let mut sources = Vec::new();
        for entry in walkdir::WalkDir::new(&self.folder).sort_by_file_name() {
            let path = entry?.into_path();
            if path.extension().is_some_and(|found| found == extension) {
                sources.push(path.strip_prefix(&self.folder)?.to_owned());
            }
        }
        Ok(sources)
    }
}
