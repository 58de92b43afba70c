//! `kernlift cc`: a compiler that offloads what directives mark. Each object that it makes holds
//! its own kernels, so that archives and linkers need to know nothing of them.

mod cache;
pub mod hook;
mod kernels;
pub(crate) mod line;
mod object;
mod scratch;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use kernlift_core::{Compilation, Flag, Target, Translation};

use crate::compiler::Compiler;
use crate::settings::Settings;
use crate::workspace::{Workspace, expand_response_files, locate};
use line::{Line, Role};

/// Programs that run the command that follows them.
const LAUNCHERS: [&str; 7] = ["ccache", "sccache", "distcc", "icecc", "env", "nice", "time"];

pub struct Cc {
    pub target: Target,
    /// A source with a wrong directive stays on the CPU, instead of failing.
    pub keep_going: bool,
    pub settings: Settings,
    /// The C compiler and its arguments.
    pub command: Vec<String>,
}

/// Hears what becomes of each source's directives, before the compiler is run on it.
pub trait Listener {
    /// The source could not be read, so its directives are left on the CPU.
    fn unread(&self, source: &Path, cause: &anyhow::Error);
    fn translated(&self, source: &Path, translation: &Translation);
}

/// The end of a run whose cause has been printed: by a compiler, or as a wrong directive.
#[derive(Debug)]
struct Failed(u8);

impl std::fmt::Display for Failed {
    fn fmt(&self, to: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(to, "exit status {}", self.0)
    }
}

impl std::error::Error for Failed {}

fn run(command: &mut Command) -> Result<()> {
    let name = command.get_program().to_string_lossy().into_owned();
    match command.status().with_context(|| format!("cannot run {name}"))?.code() {
        Some(0) => Ok(()),
        Some(code) => Err(Failed(code as u8).into()),
        None => anyhow::bail!("{name} was ended by a signal"),
    }
}

fn exit_status(ended: Result<()>) -> Result<u8> {
    match ended.map_err(anyhow::Error::downcast) {
        Ok(()) => Ok(0),
        Err(Ok(Failed(status))) => Ok(status),
        Err(Err(error)) => Err(error),
    }
}

/// One run of the wrapper.
struct Job<'a> {
    cc: &'a Cc,
    listener: &'a dyn Listener,
    line: Line,
    workspace: Workspace,
    /// The names of the kernels so far.
    taken: BTreeSet<String>,
    /// A command that links compiles its kernels together, once all its sources have been.
    kernels: Vec<kernels::Kernel>,
}

impl Cc {
    /// The words that start the compiler, and its arguments.
    fn parts(&self) -> (&[String], &[String]) {
        let is_launcher = |word: &String| {
            let name = Path::new(word).file_stem().and_then(|name| name.to_str());
            word.contains('=') || name.is_some_and(|name| LAUNCHERS.contains(&name))
        };
        let pairs = self.command.windows(2);
        let launchers = pairs.take_while(|pair| is_launcher(&pair[0]) && !pair[1].starts_with('-'));
        self.command.split_at(launchers.count() + 1)
    }

    /// Whether the compiler reads even a `.c` file as C++, as `g++` and `clang++` do.
    fn is_for_cpp(&self) -> bool {
        let name = self.parts().0.last().and_then(|word| Path::new(word).file_name());
        name.is_some_and(|name| name.to_string_lossy().contains("++"))
    }

    fn compiler(&self) -> Command {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.parts().0[1..]);
        command
    }

    /// Gives the exit status.
    pub fn run(&self, listener: &dyn Listener) -> Result<u8> {
        exit_status(self.build(listener))
    }

    fn build(&self, listener: &dyn Listener) -> Result<()> {
        let directory = env::current_dir().context("cannot find the current folder")?;
        let arguments = expand_response_files(self.parts().1, &directory)?;
        let line = Line::parse(arguments.clone());
        let is_off = Flag::parse(&arguments, &directory, &Workspace::default()).iter().any(|flag| {
            matches!(flag, Flag::Macro(word) if word.split('=').next() == Some("-DKERNLIFT_CPU_ONLY"))
        });
        if !line.makes_code() || is_off {
            return run(self.compiler().args(self.parts().1));
        }
        let sources = line.words(Role::Source).map(|name| locate(Path::new(name))).collect();
        let workspace = Workspace::of_command(Compilation { directory, arguments }, sources);
        Job { cc: self, listener, line, workspace, taken: BTreeSet::new(), kernels: Vec::new() }
            .run()
    }
}

/// What a program with kernels is linked with.
fn libraries(target: Target, is_static: bool) -> Result<Vec<String>> {
    let (folders, names) = match target {
        // OpenCL has no static library, and a program without kernels needs none.
        Target::OpenCl if is_static => (Vec::new(), &[][..]),
        Target::OpenCl => (Vec::new(), &[kernlift_core::OPENCL_LIBRARY][..]),
        Target::Cuda => (cuda_folders()?, &["-lcudart_static", "-lstdc++", "-ldl", "-lrt"][..]),
    };
    let lazily = cfg!(target_os = "linux").then_some(&"-Wl,--as-needed");
    let words = lazily.into_iter().chain(names).chain(&["-lm", "-lpthread"]);
    Ok(folders.into_iter().chain(words.map(|word| word.to_string())).collect())
}

/// The `-L` options with which nvcc itself would link.
fn cuda_folders() -> Result<Vec<String>> {
    let nvcc = Compiler::of(Target::Cuda)?;
    let output =
        nvcc.command().args(["--dryrun", "program.o"]).output().with_context(|| nvcc.absence())?;
    let text = String::from_utf8_lossy(&output.stderr);
    let lists = text.lines().filter_map(|line| shlex::split(line.strip_prefix("#$ LIBRARIES=")?));
    Ok(lists.flatten().collect())
}

/// The arguments for objects, at a place where `-x` has named a `language`.
fn as_objects(objects: &[PathBuf], language: Option<&str>) -> Vec<String> {
    let names = objects.iter().map(|object| object.to_string_lossy().into_owned());
    let choosing =
        |name: &str| language.map(|_| ["-x".to_owned(), name.to_owned()]).into_iter().flatten();
    choosing("none").chain(names).chain(choosing(language.unwrap_or_default())).collect()
}

impl Job<'_> {
    /// Compiles the sources that need kernlift, and leaves the rest of the command to the compiler.
    fn run(mut self) -> Result<()> {
        let scratch =
            scratch::folder(&self.cc.command).context("cannot create a temporary folder")?;
        let (mut temporaries, mut after_objects) = (Vec::new(), (0, None));
        let is_linking = !self.line.has("-c");
        let (mut rest, mut inputs) = (Vec::new(), self.line.inputs());
        for (position, argument) in self.line.0.clone().into_iter().enumerate() {
            if argument.role != Role::Source {
                rest.extend(argument.words);
                continue;
            }
            let (source, folder) =
                (PathBuf::from(&argument.words[0]), scratch.path().join(position.to_string()));
            let object = match is_linking {
                true => match self.line.object_beside_program(&source) {
                    Some(path) if !path.exists() => {
                        temporaries.push(tempfile::TempPath::try_from_path(&path)?);
                        path
                    }
                    _ => folder.join(source.with_extension("o").file_name().unwrap_or_default()),
                },
                false => self.line.product(&source),
            };
            fs::create_dir(&folder).context("cannot create a temporary folder")?;
            let is_cpp = self.cc.is_for_cpp() && argument.language.is_none();
            if !self.compile(&source, is_cpp, &object, &folder)? {
                rest.extend(argument.words);
            } else if is_linking {
                rest.extend(as_objects(&[object], argument.language.as_deref()));
                after_objects = (rest.len(), argument.language);
            } else {
                inputs -= 1;
            }
        }
        let objects = self.compile_kernels(&self.kernels, scratch.path())?;
        let (position, language) = after_objects;
        rest.splice(position..position, as_objects(&objects, language.as_deref()));
        if is_linking && !self.line.has("-r") {
            rest.extend(libraries(self.cc.target, self.line.has("-static"))?);
        }
        if inputs > 0 { run(self.cc.compiler().args(rest)) } else { Ok(()) }
    }
}
