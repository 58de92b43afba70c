//! The languages that kernlift reads. A new one is a line of [`parse`], and of [`is_source`](crate::is_source).

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use kernlift_c::C;
use kernlift_ir::SourceFile;
use kernlift_ir::frontend::{Frontend, Unit};
use kernlift_java::{Java, is_java_source};

use crate::Project;

struct Files<'p>(&'p dyn Project);

impl kernlift_java::Files for Files<'_> {
    fn read(&self, path: &Path) -> Option<Arc<[u8]>> {
        self.0.read(path)
    }

    fn neighbours(&self, path: &Path) -> Vec<PathBuf> {
        self.0.neighbours(path)
    }
}

/// With the first front end that reads the file.
pub(crate) fn parse<'p>(
    file: SourceFile,
    project: &'p dyn Project,
) -> Result<Box<dyn Unit + 'p>, String> {
    // Java takes no flags, so a broken record of them is nothing to it.
    if !is_java_source(&file.path) {
        project.compilation(&file.path)?;
    }
    let frontends: [&dyn Frontend; 2] = [
        &Java { files: Rc::new(Files(project)) },
        &C { sources: project, cache: project.cache(&file.path).map(|cache| &cache.units) },
    ];
    let frontend = frontends.into_iter().find(|frontend| frontend.reads(&file.path));
    frontend.ok_or("kernlift does not read its language")?.parse(file)
}
