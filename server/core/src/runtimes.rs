//! Leaves a folder with one runtime after an upgrade.

use std::path::Path;

use itertools::Itertools;
use kernlift_generate::with_replaced;

use crate::change::includes;
use crate::names::RUNTIME;
use crate::project::file_name;
use crate::{Change, FileChange, Project, is_code, is_generated};

impl Change {
    /// A new runtime goes into a numbered `folder`, since kernels still use the old one. This gives
    /// it the plain name once that is free, unless the user's own text names the folder.
    pub fn settling_runtime(folder: &Path, project: &dyn Project) -> Option<Change> {
        let (name, plain) = (file_name(folder), folder.with_file_name(RUNTIME));
        name.strip_prefix(RUNTIME)?.strip_prefix('_')?.parse::<u32>().ok()?;
        (!project.exists(&plain) && !project.is_link(folder)).then_some(())?;
        let (mut written, mut removed) = (Vec::new(), Vec::new());
        for path in project.neighbours(&folder.join(RUNTIME)).into_iter().sorted() {
            let bytes = project.read(&path)?;
            let after = Some(String::from_utf8(bytes.to_vec()).ok()?);
            written.push(FileChange {
                path: plain.join(file_name(&path)),
                before: None,
                after,
                is_edited: false,
            });
            removed.push(FileChange { path, before: Some(bytes), after: None, is_edited: false });
        }
        for path in project.neighbours(folder).into_iter().filter(|path| is_code(path)).sorted() {
            let Some(bytes) = project.read(&path) else { continue };
            if includes(&path, bytes.clone()).iter().any(|header| header.starts_with(folder)) {
                let text = str::from_utf8(&bytes).ok().filter(|_| is_generated(&bytes))?;
                let after = with_replaced(text, &format!("\"{name}/"), &format!("\"{RUNTIME}/"));
                written.push(FileChange {
                    path,
                    before: Some(bytes),
                    after: Some(after),
                    is_edited: false,
                });
            }
        }
        Some(Change { edits: Vec::new(), files: [written, removed].concat() })
    }
}
