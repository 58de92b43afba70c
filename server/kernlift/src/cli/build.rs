//! `kernlift build`, and the command that such a build runs in place of its compilers.

use std::process::ExitCode;

use anyhow::Result;
use itertools::Itertools;
use kernlift_core::quoted;
use kernlift_driver::cc::hook;
use kernlift_driver::program::build_with_kernels;

use super::watch::Interruption;

#[derive(clap::Args)]
pub struct Build {
    /// A program and its arguments, or one word with a whole shell command
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

#[derive(clap::Args)]
pub struct HookedCompiler {
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

impl Build {
    pub fn run(&self) -> Result<ExitCode> {
        let script = match &self.command[..] {
            [script] => script.clone(),
            words => words.iter().map(|word| quoted(word)).join(" "),
        };
        let status = build_with_kernels(
            &script,
            &dunce::canonicalize(".")?,
            &Interruption::new()?.silently(),
        )?;
        Ok(status.code().map_or(ExitCode::FAILURE, |code| (code as u8).into()))
    }
}

impl HookedCompiler {
    pub fn run(&self) -> Result<ExitCode> {
        Ok(hook::compile(&self.command[0], &self.command[1..])?.into())
    }
}
