//! The `kernlift` command and language server.

mod cli;
mod lsp;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};
use kernlift_driver::isolate;

/// Moves a loop in a C or Java program onto a GPU.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true, arg_required_else_help = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// The same as `lsp`
    #[arg(long)]
    stdio: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Find the loops that pay on a device, move them, and show that the program is still right
    Accelerate(cli::Accelerate),
    /// Run a program, and rank its loops by their share of the time
    Profile(cli::Profile),
    /// Move a loop, or each of several, into a CUDA or OpenCL kernel
    Extract(cli::Extract),
    /// Say of each `for` loop whether it can move
    Scan(cli::Scan),
    /// Regenerate the kernels whose loops have changed
    Sync(cli::Sync),
    /// Take extractions back, and remove their files
    Undo(cli::Undo),
    /// Write a copy of some sources in which all that directives mark is offloaded
    Translate(cli::Translate),
    /// Run a C compiler, and offload what directives mark on the way
    Cc(cli::Cc),
    /// Write the wrapper for a hand-written kernel, and insert a call
    Call(cli::Call),
    /// Run a program with each kernel checked against its loop
    Verify(cli::Verify),
    /// Run a program with several launch shapes, and store the best for its device
    Tune(cli::Tune),
    /// Learn flags and sources from a Makefile, from CMake or from VS Code's C/C++ settings
    LearnBuild(cli::LearnBuild),
    /// Run a project's own build, with its kernels added
    Build(cli::Build),
    #[command(hide = true)]
    HookedCompiler(cli::HookedCompiler),
    /// Print Make or CMake rules that build the project's kernels
    BuildRules(cli::BuildRules),
    /// List compilers and devices, and say what to install
    Doctor(cli::Doctor),
    /// Print the script with which a shell completes kernlift's commands
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    #[command(hide = true)]
    ManPages { folder: std::path::PathBuf },
    /// Serve the Language Server Protocol on standard input and output
    Lsp {
        /// Has no effect; some editors pass it
        #[arg(long)]
        stdio: bool,
    },
}

fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    match arguments.command {
        Some(Command::Accelerate(accelerate)) => isolate::on_large_stack(|| accelerate.run())?,
        Some(Command::Profile(profile)) => isolate::on_large_stack(|| profile.run())?,
        Some(Command::Build(build)) => build.run(),
        Some(Command::HookedCompiler(compiler)) => compiler.run(),
        Some(Command::Extract(extract)) => isolate::on_large_stack(|| extract.run())?,
        Some(Command::Scan(scan)) => isolate::on_large_stack(|| scan.run())?,
        Some(Command::Call(call)) => isolate::on_large_stack(|| call.run())?,
        Some(Command::Sync(sync)) => isolate::on_large_stack(|| sync.run())?,
        Some(Command::Undo(undo)) => isolate::on_large_stack(|| undo.run())?,
        Some(Command::Translate(translate)) => isolate::on_large_stack(|| translate.run())?,
        Some(Command::Cc(cc)) => isolate::on_large_stack(|| cc.run())?,
        Some(Command::Verify(verify)) => isolate::on_large_stack(|| verify.run())?,
        Some(Command::Tune(tune)) => isolate::on_large_stack(|| tune.run())?,
        Some(Command::LearnBuild(learn)) => learn.run(),
        Some(Command::BuildRules(rules)) => rules.run(),
        Some(Command::Doctor(doctor)) => doctor.run(),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "kernlift", &mut script);
            std::io::stdout().write_all(&script)?;
            Ok(ExitCode::SUCCESS)
        }
        Some(Command::ManPages { folder }) => {
            clap_mangen::generate_to(Arguments::command(), &folder)
                .with_context(|| format!("cannot write in {}", folder.display()))?;
            Ok(ExitCode::SUCCESS)
        }
        None if !arguments.stdio => Arguments::command()
            .error(clap::error::ErrorKind::MissingSubcommand, "no command")
            .exit(),
        Some(Command::Lsp { .. }) | None => lsp::serve(),
    }
}

fn main() -> ExitCode {
    run(Arguments::parse_from(cli::command_line())).unwrap_or_else(|error| {
        if let Some(status) = cli::stopped(&error) {
            return status;
        }
        let cause = error.downcast_ref::<std::io::Error>();
        if cause.is_none_or(|cause| cause.kind() != ErrorKind::BrokenPipe) {
            eprintln!("kernlift: {error:#}");
        }
        cli::ERROR.into()
    })
}
