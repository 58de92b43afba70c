//! Makes one object of one source and its kernels.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use itertools::Itertools;
use kernlift_core::{
    Choices, Fate, Flag, Options, Recipe, Report, Source, Target, Translation, is_generated,
    may_have_directives,
};

use super::line::Role;
use super::{Failed, Job, run};
use crate::cli::{describe, refuse_wrong};
use crate::compiler::Compiler;
use crate::isolate::catching;
use crate::workspace::locate;

/// How the options begin that choose the machine, and so hold for all that goes into one object.
const FOR_MACHINE: [&str; 7] =
    ["-m", "-target", "--target", "--sysroot", "-isysroot", "-arch", "-B"];

fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| fs::write(path, bytes))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Whether a flag of the user's is also for the kernel's file, which has its own standard,
/// optimisation and macros.
fn is_for_kernels(flag: &Flag) -> bool {
    let starts = |word: &str, prefixes: &[&str]| prefixes.iter().any(|own| word.starts_with(own));
    match flag {
        Flag::Macro(word) => starts(&word[2..], &["KERNLIFT_", "CL_", "NDEBUG"]),
        Flag::Compile(word) => !starts(word, &["-O", "-std=", "-ansi", "-fopenmp", "-m"]),
        Flag::Path(option, _) => matches!(*option, "-I" | "-isystem" | "-idirafter"),
        Flag::Library(_) | Flag::Other(_) => false,
    }
}

fn for_make(path: &Path) -> String {
    path.to_string_lossy().replace('$', "$$").replace(' ', "\\ ").replace('#', "\\#")
}

impl Job<'_> {
    /// Gives false, having done nothing, for a source that the compiler can take as it is.
    pub(super) fn compile(&mut self, given: &Path, object: &Path, scratch: &Path) -> Result<bool> {
        let (name, path) = (given.to_string_lossy(), locate(given));
        // A pipe can be read only once.
        let bytes = path.is_file().then(|| fs::read(&path).ok()).flatten();
        let Some(bytes) = bytes.filter(|bytes| !is_generated(bytes)) else { return Ok(false) };
        let choices = self.cc.settings.choices(&path, Choices::default())?;
        let translated = catching(|| {
            let source = Source::open(&path, &self.workspace).map_err(anyhow::Error::msg)?;
            let translation = source.translate(self.cc.target.into(), &choices, &mut self.taken);
            anyhow::Ok((source, translation))
        });
        let (source, translation) = match translated.and_then(|own| own) {
            Ok(translated) => translated,
            Err(cause) => {
                if may_have_directives(&bytes) {
                    eprintln!("{name}: its directives are left on the CPU: {cause:#}");
                }
                return Ok(false);
            }
        };
        if refuse_wrong(&translation.reports, given) {
            return if self.cc.keep_going { Ok(false) } else { Err(Failed(1).into()) };
        }
        self.report(&translation.reports, given);
        let symbol = source.symbol();
        if translation.reports.is_empty() && symbol.is_none() {
            return Ok(false);
        }

        let mut command = self.compiler_with_flags();
        if !translation.reports.is_empty() {
            command.arg("-Wno-unknown-pragmas");
        }
        if let Some(symbol) = symbol {
            let header = scratch.join("unit.h");
            let declared = format!(
                "const char {symbol} __attribute__((__weak__, __visibility__(\"default\")))"
            );
            write(&header, format!("extern {declared};\n{declared} = 1;\n"))?;
            command.arg("-include").arg(header);
        }
        let (mut input, folder) = (given.to_owned(), scratch.join("source"));
        if !translation.insertions.is_empty() {
            input = folder.join(given.file_name().unwrap_or_default());
            write(&input, translation.stand_in(&source, &name))?;
            translation
                .files
                .iter()
                .try_for_each(|file| write(&folder.join(&file.path), &file.text))?;
            let mut renaming = std::ffi::OsString::from("-fdebug-prefix-map=");
            renaming.extend([
                folder.as_os_str(),
                "=".as_ref(),
                path.parent().unwrap_or(&path).as_os_str(),
            ]);
            command.arg(renaming).arg("-fno-lto");
            if source.has_computed_includes() {
                command.arg("-iquote").arg(path.parent().unwrap_or(&path));
            }
        }
        let kernels = translation.kernels.iter().map(|kernel| folder.join(kernel)).collect_vec();
        run(command.args(["-c", "-x", "c"]).arg(input).arg("-o").arg(object))?;
        let finished = (self.add_kernels(object, &kernels, choices.options, scratch))
            .and_then(|()| self.write_dependencies(given, &translation, scratch));
        // Make would take an object that lacks its kernels for finished.
        if finished.is_err() && object.is_file() {
            fs::remove_file(object)?;
        }
        finished.map(|()| true)
    }

    fn report(&self, reports: &[Report], source: &Path) {
        let are_all_off = reports.iter().all(|report| report.is_switched_off);
        let is_news = |report: &&Report| {
            let is_left =
                matches!(report.fate, Fate::Left) && (are_all_off || !report.is_switched_off);
            self.cc.verbose || (is_left && !self.cc.quiet)
        };
        reports.iter().filter(is_news).for_each(|report| eprintln!("{}", describe(report, source)));
    }

    fn compiler_with_flags(&self) -> Command {
        let mut command = self.cc.compiler();
        command.args(self.line.words(Role::Compile));
        command
    }

    fn machine_flags(&self) -> impl Iterator<Item = &String> {
        let own = self.line.all(Role::Compile);
        let chosen =
            own.filter(|own| FOR_MACHINE.iter().any(|start| own.words[0].starts_with(start)));
        chosen.flat_map(|own| &own.words)
    }

    fn add_kernels(
        &self,
        object: &Path,
        kernels: &[PathBuf],
        options: Options,
        scratch: &Path,
    ) -> Result<()> {
        if kernels.is_empty() || !object.is_file() {
            return Ok(());
        }
        let (here, words) = (std::env::current_dir()?, self.line.words(Role::Compile).cloned());
        let mut flags = Flag::parse(&words.collect_vec(), &here, &self.workspace);
        flags.retain(is_for_kernels);
        flags.push(Flag::Compile("-fPIC".to_owned()));
        for kernel in kernels {
            let options = [(kernel.clone(), options)].into();
            let recipe = Recipe {
                kernels: vec![kernel.clone()],
                flags: flags.clone(),
                options,
                ..Recipe::default()
            };
            let mut command = self.cc.compiler();
            command.args(self.machine_flags());
            if recipe.needs_nvcc() {
                let nvcc = Compiler::of(Target::Cuda)?;
                nvcc.command().arg("--version").output().with_context(|| nvcc.absence())?;
                command = nvcc.command();
            }
            run(command
                .args(recipe.compiling(&here))
                .args(["-c", "-o"])
                .arg(kernel.with_extension("o")))?;
        }
        let merged = scratch.join("merged.o");
        let parts = kernels.iter().map(|kernel| kernel.with_extension("o"));
        let mut linker = self.cc.compiler();
        run(linker
            .args(self.machine_flags())
            .args(["-r", "-nostdlib", "-fno-lto", "-o"])
            .arg(&merged)
            .arg(object)
            .args(parts))?;
        write(object, fs::read(merged)?)
    }

    /// The compiler lists what the original includes. The files that a kernel has copied from follow.
    fn write_dependencies(
        &self,
        source: &Path,
        translation: &Translation,
        scratch: &Path,
    ) -> Result<()> {
        let Some(file) = self.line.dependency_file(source) else { return Ok(()) };
        let mut command = self.compiler_with_flags();
        command.args(self.line.words(Role::Dependencies)).arg("-MF").arg(&file);
        if !self
            .line
            .words(Role::Dependencies)
            .any(|word| word.starts_with("-MT") || word.starts_with("-MQ"))
        {
            command.arg("-MQ").arg(self.line.product(source));
        }
        run(command
            .args(["-w", "-E", "-x", "c"])
            .arg(source)
            .arg("-o")
            .arg(scratch.join("unit.i")))?;
        if translation.read.is_empty() || !file.is_file() {
            return Ok(());
        }
        let mut rules = fs::read(&file)?;
        let targets = rules.windows(2).position(|pair| pair == b": ").unwrap_or_default();
        let names = translation.read.iter().map(|path| for_make(path)).collect_vec();
        rules.extend_from_within(..targets);
        rules.extend(format!(": {}\n{}:\n", names.join(" "), names.join(":\n")).bytes());
        write(&file, rules)
    }
}
