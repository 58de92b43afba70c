//! Makes one object of one source and its kernels.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use kernlift_core::{
    Choices, Fate, MissingClause, Source, Translation, is_generated, may_have_directives,
};

use super::kernels::Kernel;
use super::line::Role;
use super::scratch::{backdate, renaming};
use super::{Failed, Job, run};
use crate::isolate::catching;
use crate::workspace::locate;

/// With one of these, each run of gcc adds to a dependency file.
const DEPENDENCY_VARIABLES: [&str; 2] = ["DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES"];

pub(super) fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| fs::write(path, bytes))
        .with_context(|| format!("cannot write {}", path.display()))
}

fn for_make(path: &Path) -> String {
    path.to_string_lossy().replace('$', "$$").replace(' ', "\\ ").replace('#', "\\#")
}

impl Job<'_> {
    /// Gives false, having done nothing, for a source that the compiler can take as it is.
    pub(super) fn compile(
        &mut self,
        given: &Path,
        is_cpp: bool,
        object: &Path,
        scratch: &Path,
    ) -> Result<bool> {
        let (name, path) = (given.to_string_lossy(), locate(given));
        // A pipe can be read only once.
        let bytes = path.is_file().then(|| fs::read(&path).ok()).flatten();
        let Some(bytes) = bytes.filter(|bytes| !is_generated(bytes)) else { return Ok(false) };
        let choices = self.cc.settings.choices(&path, Choices::default())?;
        let translated = catching(|| {
            ensure!(!is_cpp, "this compiler reads it as C++, which kernlift does not read yet");
            let source = Source::open(&path, &self.workspace).map_err(anyhow::Error::msg)?;
            let translation =
                source.translate(self.cc.target, &choices, MissingClause::Warning, &mut self.taken);
            anyhow::Ok((source, translation))
        });
        let (source, translation) = match translated.and_then(|result| result) {
            Ok(translated) => translated,
            Err(cause) => {
                if may_have_directives(&bytes) {
                    self.listener.unread(given, &cause);
                }
                return Ok(false);
            }
        };
        self.listener.translated(given, &translation);
        if translation.reports.iter().any(|report| matches!(report.fate, Fate::Wrong(_))) {
            return if self.cc.keep_going { Ok(false) } else { Err(Failed(1).into()) };
        }
        let symbol = source.symbol();
        if translation.reports.is_empty() && translation.kernels.is_empty() && symbol.is_none() {
            return Ok(false);
        }

        let listed = self.write_dependencies(given, &translation);
        let (mut command, folder) = (self.compiler_for_copies(), scratch.join("source"));
        command.args(self.line.compiling()).args(renaming(&self.line, &folder, &name));
        if !translation.reports.is_empty() {
            command.arg("-Wno-unknown-pragmas");
        }
        if let Some(symbol) = symbol {
            let header = folder.join("kernlift_unit.h");
            let declared = format!(
                "const char {symbol} __attribute__((__weak__, __visibility__(\"default\")))"
            );
            write(
                &header,
                format!("#line 1 \"<kernlift>\"\nextern {declared};\n{declared} = 1;\n"),
            )?;
            command.arg("-include").arg(header);
        }
        let mut input = given.to_owned();
        if !translation.insertions.is_empty() {
            input = folder.join(given.file_name().unwrap_or_default());
            write(&input, translation.stand_in(&source, &name))?;
            translation
                .files
                .iter()
                .try_for_each(|file| write(&folder.join(&file.path), &file.text))?;
            backdate(&input, &path)?;
            command.args(renaming(&self.line, &source.folder_in_includes(), &name)).arg("-fno-lto");
            if source.has_computed_includes() {
                command.arg("-iquote").arg(source.folder_in_includes());
            }
        }
        drop(source);
        run(command.args(["-c", "-x", "c"]).arg(input).arg("-o").arg(object))?;
        let [renamed, _] = renaming(&self.line, &folder, &name);
        let kernels = translation.kernels.iter().map(|name| Kernel {
            path: folder.join(name),
            options: choices.options,
            renaming: renamed.clone(),
        });
        let finished = listed.and_then(|()| self.add_kernels(object, kernels.collect(), scratch));
        // Make would take an object that lacks its kernels for finished.
        if finished.is_err() && object.is_file() {
            fs::remove_file(object)?;
        }
        finished.map(|()| true)
    }

    /// The compiler, for a file that the user's build is not to hear of.
    pub(super) fn compiler_for_copies(&self) -> Command {
        let mut command = self.cc.compiler();
        for name in DEPENDENCY_VARIABLES {
            command.env_remove(name);
        }
        command
    }

    fn add_kernels(&mut self, object: &Path, kernels: Vec<Kernel>, scratch: &Path) -> Result<()> {
        if kernels.is_empty() || !object.is_file() {
            return Ok(());
        }
        if !self.line.has("-c") {
            self.kernels.extend(kernels);
            return Ok(());
        }
        let parts = self.compile_kernels(&kernels, scratch)?;
        let merged = scratch.join("merged.o");
        let mut linker = self.cc.compiler();
        run(linker
            .args(self.line.machine_flags())
            .args(["-r", "-nostdlib", "-fno-lto", "-o"])
            .arg(&merged)
            .arg(object)
            .args(parts))?;
        write(object, fs::read(merged)?)
    }

    /// The compiler lists what the original includes, given the user's own words. The files that a
    /// kernel has copied from follow.
    fn write_dependencies(&self, source: &Path, translation: &Translation) -> Result<()> {
        let file = self.line.dependency_file(source);
        let is_asked = file.is_some()
            || self.line.all(Role::Dependencies).next().is_some()
            || DEPENDENCY_VARIABLES.iter().any(|name| std::env::var_os(name).is_some());
        if !is_asked {
            return Ok(());
        }
        let roles = [Role::Compile, Role::Preprocess, Role::Dependencies, Role::Output, Role::Stop];
        let arguments = self
            .line
            .0
            .iter()
            .filter(|argument| roles.contains(&argument.role) && !argument.has_side_files());
        let mut command = self.cc.compiler();
        command.args(arguments.flat_map(|argument| &argument.words));
        command.stdout(Stdio::inherit());
        let listing = command.args(["-w", "-fsyntax-only", "-x", "c"]).arg(source).output()?;
        let said = String::from_utf8_lossy(&listing.stderr);
        ensure!(
            listing.status.success(),
            "cannot list what {} includes:\n{said}",
            source.display()
        );
        let Some(file) = file else { return Ok(()) };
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
