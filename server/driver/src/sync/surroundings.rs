//! What `sync` looks at besides the guards of its sources.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;
use kernlift_core::{
    Change, Source, Sources, Status, included_files, is_c_source, is_code, may_have_guards, orphans,
};
use path_clean::PathClean;

use super::Job;
use crate::files::files_below;
use crate::workspace::{self, Workspace, locate, project_top};

impl Job<'_> {
    /// Counts the stale guards, in sources that are not `listed`, that call one of the `kernels`. A build
    /// that vouches for a kernel would run it for them too.
    pub(super) fn report_unlisted_guards(
        &self,
        listed: &[PathBuf],
        kernels: &BTreeSet<PathBuf>,
        workspace: &Workspace,
    ) -> usize {
        let listed: BTreeSet<PathBuf> = listed.iter().map(|file| locate(file)).collect();
        let headers =
            kernels.iter().filter_map(|header| header.file_name()?.to_str()).collect_vec();
        let projects = listed.iter().filter(|file| is_c_source(file) && !kernels.is_empty());
        let projects = projects.unique_by(|file| project_top(file).or(file.parent()));
        let others =
            projects.flat_map(|file| workspace.project_files(file)).unique().filter(|file| {
                let bytes = (is_c_source(file) && !listed.contains(file))
                    .then(|| workspace.read(file))
                    .flatten();
                bytes.is_some_and(|bytes| {
                    let text = String::from_utf8_lossy(&bytes);
                    may_have_guards(&bytes) && headers.iter().any(|header| text.contains(header))
                })
            });
        let mut count = 0;
        for file in others {
            let Ok(source) = Source::open(&file, workspace) else { continue };
            for guard in
                source.guards().iter().filter(|guard| kernels.contains(&guard.header.clean()))
            {
                if !matches!(guard.status(), Ok(Status::Current)) {
                    let (name, line) = (file.display(), source.text().line(guard.call.start));
                    self.problem(format!(
                    "{name}:{line}: this loop calls the kernel {} too; run `kernlift sync` on its file",
                    guard.name));
                    count += 1;
                }
            }
        }
        count
    }

    /// The files with guards that the `sources` include, and the headers with any in the folders.
    pub(super) fn headers_with_guards<'f>(
        &self,
        sources: impl Iterator<Item = &'f PathBuf>,
        workspace: &Workspace,
    ) -> Vec<PathBuf> {
        let sources: BTreeSet<PathBuf> = sources.map(|file| locate(file)).collect();
        let included = sources
            .iter()
            .filter(|file| is_c_source(file))
            .flat_map(|file| included_files(file, workspace));
        let headers = self
            .files_in_folders()
            .into_iter()
            .filter(|file| file.extension().is_some_and(|end| end == "h"));
        let others = headers.chain(included).unique_by(|file| locate(file)).filter(|file| {
            let includes_kernel =
                |bytes: &[u8]| String::from_utf8_lossy(bytes).contains("_kernel.h");
            !sources.contains(&locate(file))
                && workspace
                    .read(&locate(file))
                    .is_some_and(|bytes| may_have_guards(&bytes) && includes_kernel(&bytes))
        });
        others.collect()
    }

    /// The files in the folders among the paths.
    fn files_in_folders(&self) -> Vec<PathBuf> {
        let folders = self.paths.iter().filter(|path| path.is_dir());
        folders.flat_map(|path| files_below(path, is_code)).flatten().collect()
    }

    pub(super) fn report_orphans(&self, workspace: &Workspace) {
        let files = self.files_in_folders();
        let orphans =
            orphans(&files.iter().map(|file| locate(file)).collect::<Vec<_>>(), workspace);
        for file in files.iter().filter(|file| orphans.contains(&locate(file))) {
            self.problem(format!(
                "{}: this generated file is an orphan, as nothing uses it; delete it",
                file.display()
            ));
        }
    }

    pub(super) fn settle_runtimes(&self, workspace: &Workspace) -> Result<()> {
        let beside = self.paths.iter().filter(|path| path.is_file()).flat_map(|path| {
            files_below(locate(path).parent().unwrap_or(path), is_code).into_iter().flatten()
        });
        let files = self.files_in_folders().into_iter().chain(beside).map(|file| locate(&file));
        let folders = files.filter_map(|file| Some(file.parent()?.to_owned()));
        for folder in folders.collect::<BTreeSet<_>>() {
            if let Some(change) = Change::settling_runtime(&folder, workspace) {
                let _turn = self.take_turn(&folder)?;
                self.check_within(&change, &folder)?;
                workspace::write_change(&folder, &[], &change)?;
            }
        }
        Ok(())
    }
}
