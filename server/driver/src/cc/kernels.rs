//! Compiles kernels, and the runtime once for all of them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use itertools::Itertools;
use kernlift_core::{Flag, Options, Recipe, Target, fingerprint};

use super::cache::Cache;
use super::object::write;
use super::{Job, run};
use crate::compiler::Compiler;

/// Variables that give a compiler options, or choose its parts.
const FOR_COMPILERS: [&str; 6] = [
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "CCC_OVERRIDE_OPTIONS",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
];
/// Of the runtime's source and object.
const STEM: &str = "kernlift_runtime";

/// A kernel's file in a temporary folder.
pub struct Kernel {
    pub path: PathBuf,
    pub options: Options,
    /// The option that keeps that folder's name out of an object.
    pub renaming: String,
}

/// Whether a flag of the user's is also for the kernel's file, which has its own standard,
/// optimisation and macros.
fn is_for_kernels(flag: &Flag) -> bool {
    let starts = |word: &str, all: &[&str]| all.iter().any(|prefix| word.starts_with(prefix));
    match flag {
        Flag::Macro(word) => starts(&word[2..], &["KERNLIFT_", "CL_", "NDEBUG"]),
        Flag::Compile(word) => {
            !starts(word, &["-O", "-std=", "-ansi", "-fopenmp", "-fopenacc", "-m"])
        }
        Flag::Path(option, _) => matches!(*option, "-I" | "-isystem" | "-idirafter"),
        Flag::Library(_) | Flag::Other(_) => false,
    }
}

fn output_of(command: &mut Command) -> Option<Vec<u8>> {
    command.output().ok().filter(|output| output.status.success()).map(|output| output.stdout)
}

impl Job<'_> {
    /// The objects of some kernels and of their runtime, in `scratch`.
    pub(super) fn compile_kernels(
        &self,
        kernels: &[Kernel],
        scratch: &Path,
    ) -> Result<Vec<PathBuf>> {
        if kernels.is_empty() {
            return Ok(Vec::new());
        }
        let mut flags =
            Flag::parse(&self.line.compiling(), &std::env::current_dir()?, &self.workspace);
        flags.retain(is_for_kernels);
        flags.push(Flag::Compile("-fPIC".to_owned()));
        let (variant, library) = self.library(&flags, scratch)?;
        let renaming = Flag::Compile(format!("-ffile-prefix-map={}/=", scratch.display()));
        flags.extend([variant, Flag::Macro("-DKERNLIFT_LINKED".to_owned()), renaming]);

        let is_cuda = self.cc.target == Target::Cuda;
        let arithmetic =
            |kernel: &Kernel| (kernel.options.fused_multiply_add, kernel.options.fast_math);
        let batches = kernels.chunk_by(|a, b| is_cuda && arithmetic(a) == arithmetic(b));
        let mut objects = Vec::new();
        for (number, batch) in batches.enumerate() {
            let mut source = batch[0].path.clone();
            if batch.len() > 1 {
                source = scratch.join(format!("kernels_{number}.cu"));
                write(&source, joined(batch, scratch)?)?;
            }
            let renamings = batch.iter().map(|kernel| Flag::Compile(kernel.renaming.clone()));
            let flags = flags.iter().cloned().chain(renamings.unique()).collect_vec();
            let mut command = self.kernel_compiler(&source, batch[0].options, flags)?;
            if is_cuda {
                // Its temporary files and some symbols are otherwise named after its process.
                command.args(["--keep", "--keep-dir"]).arg(source.parent().unwrap_or(scratch));
                let help = output_of(Compiler::of(Target::Cuda)?.command().arg("--help"));
                if String::from_utf8_lossy(&help.unwrap_or_default()).contains("--frandom-seed") {
                    command.arg("--frandom-seed=1");
                }
            }
            objects.push(source.with_extension("o"));
            run(command.args(["-c", "-o"]).args(objects.last()))?;
        }
        objects.push(library);
        Ok(objects)
    }

    /// The command that compiles a generated file, without its `-c` and `-o`.
    fn kernel_compiler(
        &self,
        source: &Path,
        options: Options,
        flags: Vec<Flag>,
    ) -> Result<Command> {
        let options = [(source.to_owned(), options)].into();
        let recipe =
            Recipe { kernels: vec![source.to_owned()], flags, options, ..Recipe::default() };
        let arguments = recipe.compiling(&std::env::current_dir()?);
        if recipe.needs_nvcc() {
            return Ok(Compiler::of(Target::Cuda)?.building(arguments));
        }
        let mut command = self.compiler_for_copies();
        command.args(self.line.machine_flags()).args(arguments);
        Ok(command)
    }

    /// The macro that names the runtime's symbols after all that decides its code, and its object.
    fn library(&self, flags: &[Flag], scratch: &Path) -> Result<(Flag, PathBuf)> {
        let target = self.cc.target;
        let source = scratch.join(STEM).with_extension(target.extension());
        let header = kernlift_runtime::entry_file(target, false);
        write(&scratch.join(&header.name), header.text)?;
        write(&source, format!("#include \"{}\"\n", header.name))?;
        let compiler = |flags: &[Flag], more: &[Flag]| {
            let library = [Flag::Macro("-DKERNLIFT_LIBRARY".to_owned())];
            let mut command = self.kernel_compiler(
                &source,
                Options::default(),
                [flags, more, &library].concat(),
            )?;
            if target == Target::Cuda {
                // It has no device code, so nvcc need not compile it for each GPU.
                command.args(["-x", "c++"]);
            }
            anyhow::Ok(command)
        };

        // What macros and include folders do shows in the preprocessed text. That also has the
        // compiler's own macros, which say what `-march=native` means here.
        let generating = flags.iter().filter(|flag| matches!(flag, Flag::Compile(_)));
        let command = compiler(&generating.cloned().collect_vec(), &[])?;
        let words = command.get_args().filter(|word| !word.to_string_lossy().contains(STEM));
        let words = format!("{:?}", (command.get_program(), words.collect_vec()));
        let with_macros = if target == Target::Cuda { "-Xcompiler=-dD" } else { "-dD" };
        let identity = self.compiler_identity(target)?;
        let text = output_of(compiler(flags, &[])?.args(["-E", with_macros]));
        let key = text.map(|text| {
            let lines = text.split(|&byte| byte == b'\n').filter(|line| !line.starts_with(b"# "));
            let code = lines.filter(|line| !line.is_empty()).collect_vec().join(&b'\n');
            fingerprint([words.as_bytes(), &identity, &code].concat())
        });

        let variant = format!("-DKERNLIFT_VARIANT=v{}", key.as_deref().unwrap_or_default());
        let (variant, object) = ([Flag::Macro(variant)], source.with_extension("o"));
        let make = || run(compiler(flags, &variant)?.args(["-c", "-o"]).arg(&object));
        match &key {
            Some(key) => Cache::open(scratch).fetch(key, &object, make)?,
            None => make()?,
        }
        let [variant] = variant;
        Ok((variant, object))
    }

    /// Which compiler makes the runtime's code, with the options that it gets from the environment.
    fn compiler_identity(&self, target: Target) -> Result<Vec<u8>> {
        let version = match target {
            Target::Cuda => {
                let nvcc = Compiler::of(target)?;
                nvcc.command().arg("--version").output().with_context(|| nvcc.absence())?
            }
            Target::OpenCl => self.compiler_for_copies().arg("--version").output()?,
        };
        let added = format!("{:?}", FOR_COMPILERS.map(std::env::var_os));
        Ok([version.stdout, added.into()].concat())
    }
}

/// One CUDA file in `folder` that includes all the others, as nvcc takes far longer to start than
/// to compile a kernel.
fn joined(kernels: &[Kernel], folder: &Path) -> Result<String> {
    let part = |kernel: &Kernel| {
        let text = fs::read_to_string(&kernel.path)?;
        Ok(kernlift_runtime::included_alone(
            &kernel.path.strip_prefix(folder)?.to_string_lossy(),
            &text,
        ))
    };
    kernels.iter().map(part).collect()
}
