//! The commands with which the user builds and runs a program that has been tried in a copy.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use itertools::Itertools;
use kernlift_core::{Draft, Library, quoted};

use super::{Files, Form, Sandbox, c, java};

impl Sandbox {
    /// The shell commands that build the program once it has `files`, and run it.
    pub fn instructions(&self, files: &Files) -> Result<(String, String)> {
        let (project, folder) = (self.project(files), &self.program.folder);
        if self.is_java {
            return self.java_instructions(&project);
        }
        let arguments = match &self.program.form {
            Form::Commands { build, run } => {
                return Ok((format!("kernlift build {}", quoted(build)), run.clone()));
            }
            Form::Sources { arguments, .. } => arguments,
        };
        let (recipe, output) = (c::recipe(&self.sources, &project)?, self.executable());
        let steps = c::steps(&recipe, folder, &output, &c::other_flags(&self.workspace), |_| {})?;
        let mut run = Command::new(Path::new(".").join(output.file_name().unwrap_or_default()));
        Ok((
            steps.iter().map(|(_, command)| c::spelled_out(command)).join(" && "),
            c::spelled_out(run.args(arguments)),
        ))
    }

    fn java_instructions(&self, project: &Draft) -> Result<(String, String)> {
        let (mut steps, mut folders) = (Vec::new(), Vec::new());
        let has_kernels =
            |path: &&PathBuf| !Library::beside(path, None, project).recipe.kernels.is_empty();
        let callers = self.sources.iter().unique_by(|path| path.parent()).filter(has_kernels);
        let callers: Vec<_> = callers.map(|path| java::open(path, project)).try_collect()?;
        // The advice for one source has all the packages of its tree.
        for source in callers.iter().unique_by(|source| source.package_root()) {
            let advice = source.build_advice(None);
            folders.push(PathBuf::from(self.name(&advice.folder)));
            steps.push(match advice.folder == self.program.folder {
                true => advice.command,
                false => {
                    format!("(cd {} && {})", quoted(&self.name(&advice.folder)), advice.command)
                }
            });
        }
        let (build, run) = match &self.program.form {
            Form::Commands { build, run } => {
                let paths = folders
                    .iter()
                    .map(|folder| format!("\"$PWD\"/{}", quoted(&folder.to_string_lossy())));
                let path = paths.chain(["\"$LD_LIBRARY_PATH\"".to_owned()]).join(":");
                (format!("({build})"), format!("(export LD_LIBRARY_PATH={path}; {run})"))
            }
            Form::Sources { sources, arguments } => {
                let (mut layout, classes) = (self.layout()?, Path::new("classes"));
                layout.roots = layout.roots.iter().map(|root| self.name(root).into()).collect();
                let build =
                    c::spelled_out(layout.javac(classes, &self.program.flags)?.args(sources));
                (build, c::spelled_out(layout.java(classes, &folders)?.args(arguments)))
            }
        };
        Ok((steps.into_iter().chain([build]).join(" && "), run))
    }
}
