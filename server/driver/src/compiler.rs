//! The user's compilers.

use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, Error, Result, anyhow};
use kernlift_core::{EVERY_GPU, Recipe, Target};
use process_control::{ChildExt, Control, Output};

use crate::program::Stopped;

/// A broken driver or Makefile may never answer.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// How nvcc's options begin that name GPUs.
const FOR_GPUS: [&str; 4] = ["-arch", "-gencode", "--gpu-architecture", "--generate-code"];

pub struct Compiler {
    /// The environment variable that chooses it.
    pub variable: &'static str,
    pub program: String,
    arguments: Vec<String>,
}

impl Compiler {
    /// The one that builds kernels for `target`: `$NVCC` or `nvcc`, and `$CC` or `cc`.
    pub fn of(target: Target) -> Result<Compiler> {
        let (variable, default) = match target {
            Target::Cuda => ("NVCC", "nvcc"),
            Target::OpenCl => ("CC", "cc"),
        };
        let setting = env::var(variable).unwrap_or_default();
        let words =
            shlex::split(&setting).with_context(|| format!("{variable} has an open quote"))?;
        let mut words = words.into_iter();
        let program = words.next().unwrap_or(default.to_owned());
        Ok(Compiler { variable, program, arguments: words.collect() })
    }

    /// The same for a step of a recipe, which may know of a compiler such as `mpicc`.
    pub fn for_recipe(recipe: &Recipe, target: Target) -> Result<Compiler> {
        let usual = Compiler::of(target)?;
        let is_open = target == Target::OpenCl && env::var_os(usual.variable).is_none();
        Ok(match recipe.compiler.clone().filter(|_| is_open) {
            Some(program) => Compiler { program, ..usual },
            None => usual,
        })
    }

    /// The error of a run that has not started, or has been stopped.
    pub fn explain(&self, error: Error) -> Error {
        if error.is::<Stopped>() {
            error
        } else {
            anyhow!("{}: {}", self.absence(), error.root_cause())
        }
    }

    /// What to say if it cannot be started.
    pub fn absence(&self) -> String {
        format!("cannot run {} (set {} to your compiler)", self.program, self.variable)
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments);
        command
    }

    /// The command with a recipe's arguments. It builds only for the user's GPUs if any are named.
    pub fn building(&self, arguments: impl IntoIterator<Item = String>) -> Command {
        let mut arguments = Vec::from_iter(arguments);
        let added = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"].map(env::var);
        let added = added.iter().flatten().flat_map(|flags| flags.split_whitespace());
        let given = arguments.iter().filter(|word| *word != EVERY_GPU).chain(&self.arguments);
        let mut words = given.map(String::as_str).chain(added);
        if words.any(|word| FOR_GPUS.iter().any(|option| word.starts_with(option))) {
            arguments.retain(|word| word != EVERY_GPU);
        }
        let mut command = self.command();
        command.args(arguments);
        command
    }
}

/// The lines that a command printed, and why it failed if it did.
pub type Answer = (Vec<String>, Option<String>);

pub fn ask(command: &mut Command) -> Answer {
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let output = child.and_then(|child| {
        child.controlled_with_output().time_limit(PATIENCE).terminate_for_timeout().wait()
    });
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let parts = |output: Output| {
        (output.status.into_std_lossy(), text(&output.stdout), text(&output.stderr))
    };
    answer(command, output.map(|output| output.map(parts)))
}

/// From a command's status, output and errors, unless it has outlasted [`PATIENCE`].
pub fn answer(
    command: &Command,
    ended: io::Result<Option<(ExitStatus, String, String)>>,
) -> Answer {
    let name = command.get_program().display();
    let (status, output, said) = match ended {
        Ok(Some(ended)) => ended,
        Ok(None) => return (Vec::new(), Some(format!("no answer in {PATIENCE:?} from {name}"))),
        Err(error) => return (Vec::new(), Some(format!("cannot run {name}: {error}"))),
    };
    let problem = (!status.success()).then(|| {
        let line = said
            .lines()
            .find(|line| line.contains("error") || line.contains("***"))
            .or(said.lines().next());
        line.map_or(format!("{name} ended with {status}"), |line| {
            line.trim_start_matches("error: ").to_owned()
        })
    });
    (output.lines().map(str::to_owned).collect(), problem)
}

pub const NO_JDK: &str = "cannot run java and javac; install a JDK, 17 or later";

/// [`Compiler::explain`] for `javac`.
pub fn explain_javac(error: Error) -> Error {
    if error.is::<Stopped>() { error } else { anyhow!(NO_JDK) }
}

/// The folder of the JDK whose `java` is on the path.
pub fn jdk() -> Result<PathBuf> {
    let output = Command::new("java")
        .args(["-XshowSettings:properties", "-version"])
        .output()
        .context(NO_JDK)?;
    let settings = String::from_utf8_lossy(&output.stderr);
    settings
        .lines()
        .find_map(|line| line.trim().strip_prefix("java.home = "))
        .map(PathBuf::from)
        .context(NO_JDK)
}
