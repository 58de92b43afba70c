//! Generated files that nothing uses.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use kernlift_generate::Stamp;
use kernlift_ir::is_runtime;
use path_clean::PathClean;

use crate::calls::launchers;
use crate::change::includes;
use crate::{Project, Text, is_code, may_have_guards};

/// Those of `files` that are a kernel's, where no guard calls it, or a runtime's that nothing includes.
pub fn orphans(files: &[PathBuf], project: &dyn Project) -> Vec<PathBuf> {
    let read = |path: &Path| project.read(path).unwrap_or_default();
    let is_kernels = |path: &&PathBuf| Stamp::read(&String::from_utf8_lossy(&read(path))).is_some();
    let kernels = files.iter().filter(is_kernels).collect_vec();
    let runtime = files.iter().filter(|path| is_runtime(&read(path))).collect_vec();

    // An output folder lies below the sources that use it, which need not be among the files.
    let folders = kernels
        .iter()
        .chain(&runtime)
        .flat_map(|path| path.ancestors().take(3))
        .unique_by(|path| path.parent());
    let near = folders.flat_map(|path| project.neighbours(path)).chain(files.iter().cloned());
    let (mut called, mut included) = (BTreeSet::new(), BTreeSet::new());
    for path in near.filter(|path| is_code(path)).unique() {
        let bytes = read(&path);
        included.extend(includes(&path, bytes.clone()).iter().map(PathClean::clean));
        if may_have_guards(&bytes) {
            let text = Text::new(bytes);
            let names = launchers(&text, 0..text.bytes().len()).map(|(_, name)| name);
            called.extend(names.flat_map(|name| {
                [format!("{name}_kernel"), kernlift_generate::java::class_name(&name)]
            }));
        }
    }
    let uncalled = kernels
        .into_iter()
        .filter(|path| !called.contains(&*path.file_stem().unwrap_or_default().to_string_lossy()));
    uncalled.chain(runtime.into_iter().filter(|path| !included.contains(*path))).cloned().collect()
}
