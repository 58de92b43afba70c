//! The first run of a project's own build in a copy, which shows what the program is made of.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::Itertools;
use kernlift_core::is_code;
use path_clean::PathClean;

use super::build::Failure;
use super::{Files, Form, Program, Purpose, Sandbox, Watch, c, mirror};
use crate::cc::hook::Recorded;
use crate::learn::Learnt;
use crate::workspace::project_top;

impl Sandbox {
    /// Only the build shows which folders it needs copies of, so it may have to start again.
    pub(super) fn of_commands(
        program: &Program,
        purpose: Purpose,
        watch: &Watch,
    ) -> Result<(Sandbox, Result<(), Failure>)> {
        let top = project_top(&program.folder.join("*")).map(Path::to_owned);
        let mut folders = Vec::from_iter([program.folder.clone()].into_iter().chain(top));
        let (mut sandbox, mut commands, mut built) =
            Sandbox::first_build(program, &folders, watch)?;
        let missed = sandbox.missed_folders(&commands);
        if !missed.is_empty() {
            folders.extend(missed);
            (sandbox, commands, built) = Sandbox::first_build(program, &folders, watch)?;
        }
        if built.is_err() {
            return Ok((sandbox, built));
        }
        let mut learnt = Learnt::of_commands(&program.folder, &commands);
        if let Form::Commands { build, .. } = &program.form {
            learnt = learnt.built_by(build);
        }
        let compiled = learnt.units.iter().map(|unit| learnt.path(&unit.file));
        let mut sources =
            compiled.filter(|path| sandbox.is_users_source(path)).unique().collect_vec();
        if sources.is_empty() {
            (sandbox.is_java, sources) = (true, sandbox.java_sources(&folders));
        } else {
            sandbox.may_fuse = c::may_fuse(commands.iter().flat_map(|command| &command.words));
            sandbox.adopt(learnt);
        }
        ensure!(
            !sources.is_empty(),
            "the build has compiled no C source, and there is no Java source"
        );
        sandbox.hold(sources)?;
        let needs_more = match sandbox.is_java {
            true => sandbox.has_kernels(&Files::new())?,
            false => purpose != Purpose::Timing,
        };
        let built =
            if needs_more { sandbox.compile(&Files::new(), purpose, watch)? } else { Ok(()) };
        Ok((sandbox, built))
    }

    /// Runs the project's build as if all its code had changed.
    fn first_build(
        program: &Program,
        folders: &[PathBuf],
        watch: &Watch,
    ) -> Result<(Sandbox, Vec<Recorded>, Result<(), Failure>)> {
        let mut sandbox = Sandbox::new(program, folders, watch)?;
        let code = sandbox.mirror.files.iter().filter(|path| is_code(path)).cloned().collect_vec();
        code.iter().try_for_each(|path| sandbox.mirror.touch(path))?;
        let (before, is_ours) =
            (sandbox.mirror.save()?, |path: &&PathBuf| !sandbox.is_users_source(path));
        let built = sandbox.run_build(
            &code.iter().filter(is_ours).cloned().collect_vec(),
            Purpose::Timing,
            watch,
        )?;
        for (path, inside) in sandbox.mirror.changes_since(&before) {
            if let Some(inside) = inside.filter(|_| is_code(&path)) {
                sandbox.held.insert(path.clone(), fs::read(inside)?.into());
                sandbox.generated.push(path);
            }
        }
        let record = fs::read_to_string(sandbox.scratch.path("commands")).unwrap_or_default();
        let commands =
            sandbox.mirror.restored(&record).lines().map(serde_json::from_str).try_collect()?;
        Ok((sandbox, commands, built))
    }

    /// Those in which the build has compiled or written something, and of which there is no copy.
    fn missed_folders(&self, commands: &[Recorded]) -> Vec<PathBuf> {
        let written = mirror::changes(None, &self.scratch.path("outside"), Path::new("/"));
        let inputs = commands.iter().flat_map(|Recorded { directory, words }| {
            let files = words
                .iter()
                .filter(|word| [".c", ".o", ".a"].iter().any(|end| word.ends_with(end)));
            files.map(|word| directory.join(word).clean())
        });
        let is_linked = |path: &PathBuf| {
            let real = dunce::canonicalize(self.mirror.inside(path));
            real.is_ok_and(|real| {
                !real.starts_with(self.scratch.path("")) && !real.starts_with("/usr")
            })
        };
        let paths = written.into_iter().map(|(path, _)| path).chain(inputs.filter(is_linked));
        let folders = paths.filter_map(|path| {
            path.ancestors().skip(1).find(|above| above.is_dir()).map(Path::to_owned)
        });
        folders.filter(|folder| folder.parent().is_some()).unique().collect()
    }
}
