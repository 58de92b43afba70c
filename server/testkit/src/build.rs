//! Compiles the sources in a folder.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::library::Library;
use crate::{Program, Target, native, succeed, tool};

pub(crate) const WARNINGS: [&str; 4] = ["-Wall", "-Wextra", "-Wno-unknown-pragmas", "-Werror"];
const LIBRARIES: [&str; 2] = ["-lm", "-pthread"];
const SANITIZING: [&str; 2] = ["-g1", "-fsanitize=address"];

fn is_cuda(source: &Path) -> bool {
    source.extension().is_some_and(|extension| extension == "cu")
}

/// The program made of all the `.c` and `.cu` files in and below a folder, as they are when a
/// method is called. Warnings are errors, and nothing is written to the folder.
#[derive(Clone)]
pub struct Build {
    folder: PathBuf,
    flags: Vec<String>,
    linked: Vec<OsString>,
    lenient: bool,
    is_plain: bool,
}

impl Build {
    pub fn new(folder: &Path) -> Build {
        Build {
            folder: folder.to_owned(),
            flags: Vec::new(),
            linked: Vec::new(),
            lenient: false,
            is_plain: false,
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

    /// Has each kernel's file compile its own copy of the runtime, and not call one library.
    pub fn plain(mut self) -> Build {
        self.is_plain = true;
        self
    }

    /// Builds the program's own sources alone, with `-DKERNLIFT_CPU_ONLY`. Before an extraction
    /// that is the original program.
    pub fn on_cpu(&self) -> Result<Program> {
        let program = Program::new()?;
        let mut gcc = self.compiler("gcc", self.lenient);
        gcc.args(["-O1", "-DKERNLIFT_CPU_ONLY"]).args(native::linker());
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
        link.args(&self.flags)
            .args(native::linker())
            .arg("-fsanitize=address")
            .arg("-o")
            .arg(program.path());
        let sources = [self.sources("c")?, self.sources("cu")?].concat();
        let libraries = Target::ALL
            .map(|target| targets.contains(&target).then(|| self.library(target)).flatten());
        for (target, library) in Target::ALL.into_iter().zip(&libraries) {
            link.args(
                library.as_ref().map(|library| library.object(target, &SANITIZING)).transpose()?,
            );
        }
        for (number, source) in sources.iter().enumerate() {
            let object = program.path().with_file_name(format!("{number}.o"));
            self.compile(source, libraries[usize::from(is_cuda(source))].as_ref(), &object)?;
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
        let library = self.library(Target::OpenCl);
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for source in self.sources("c")? {
            if !self.lenient || self.is_generated(&source) {
                groups
                    .entry(self.runtime_flags(compiler, &source, library.as_ref(), &[])?)
                    .or_default()
                    .push(source);
            }
        }
        groups.into_iter().try_for_each(|(flags, sources)| {
            let mut command = self.compiler(compiler, false);
            succeed(command.args(flags).arg("-fsyntax-only").args(sources)).map(drop)
        })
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

    fn library(&self, target: Target) -> Option<Library> {
        let included = self.flags.iter().filter_map(|flag| flag.strip_prefix("-I"));
        let folders =
            [self.folder.clone()].into_iter().chain(included.map(|name| self.folder.join(name)));
        let folders: Vec<_> = folders.filter(|_| !self.is_plain).collect();
        Library::find(folders.iter().map(PathBuf::as_path), &format!("{}.h", target.name()))
    }

    /// How a source gets the runtime. The build's own flags might change what is in its header.
    fn runtime_flags(
        &self,
        compiler: &str,
        source: &Path,
        library: Option<&Library>,
        more: &[&str],
    ) -> Result<Vec<OsString>> {
        let Some(library) = library else { return Ok(Vec::new()) };
        let mut flags = vec![library.flag.clone().into()];
        let is_harmless = |flag: &String| flag.starts_with("-W") || flag.starts_with("-I");
        if self.flags.iter().all(is_harmless) && library.can_precede(&self.folder.join(source)) {
            let target = if is_cuda(source) { Target::Cuda } else { Target::OpenCl };
            flags.extend(library.precompiled(
                compiler,
                target,
                &[&["-ffp-contract=off"], more].concat(),
            )?);
        }
        Ok(flags)
    }

    fn compile(&self, source: &Path, library: Option<&Library>, object: &Path) -> Result<()> {
        let mut gcc = self.compiler("gcc", self.lenient && !self.is_generated(source));
        gcc.args(SANITIZING).args(["-c", "-o"]).arg(object);
        gcc.args(self.runtime_flags("gcc", source, library, &SANITIZING)?);
        if is_cuda(source) {
            let (original, rewritten) = (self.folder.join(source), object.with_extension("cpp"));
            let text = native::rewrite_launches(&String::from_utf8_lossy(&fs::read(&original)?));
            fs::write(&rewritten, format!("#line 1 {source:?}\n{text}"))?;
            gcc.args(native::CUDA_FLAGS).arg(native::device(Target::Cuda)?.0);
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
