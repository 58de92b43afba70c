//! The commands that build and run a Java program with its kernels.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use kernlift_java::is_java_source;

use super::advice::Upcoming;
use super::flag::{operand, quoted};
use super::{Advice, Library};
use crate::project::{file_name, folder_of};
use crate::{Project, Source, Text, is_generated};

/// Where the classes go.
const CLASSES: &str = "classes";
/// No more of a project's packages are searched for kernels and for `main`.
const MOST_PACKAGES: usize = 200;
/// These name libraries that a plain `javac` knows nothing of.
const BUILD_FILES: [&str; 3] = ["pom.xml", "build.gradle", "build.gradle.kts"];

/// The Java sources of each package, beginning with that of `source`. Those of others are found only
/// if it is in a named one, as its folder may otherwise be a whole home.
fn packages(source: &Path, root: Option<&Path>, project: &dyn Project) -> Vec<Vec<PathBuf>> {
    let mut folders = [folder_of(source)].into_iter().chain(root).map(Path::to_owned).collect_vec();
    let mut packages = Vec::new();
    while let Some(folder) = folders.get(packages.len()).filter(|_| packages.len() < MOST_PACKAGES)
    {
        let entries = project.neighbours(&folder.join("*")).into_iter().sorted().dedup();
        let (sources, others): (Vec<_>, Vec<_>) = entries.partition(|path| is_java_source(path));
        let is_package = |path: &PathBuf| {
            root.is_some()
                && !file_name(path).contains(['.', '-'])
                && project.is_folder(path)
                && !project.is_link(path)
        };
        let below = others.into_iter().filter(is_package).filter(|path| path != folder_of(source));
        folders.extend(below);
        packages.push(sources);
    }
    packages
}

/// The name by which `java` runs a source, if it has a `main`.
pub(super) fn main_class(path: &Path, project: &dyn Project) -> Option<String> {
    project.read(path).filter(|bytes| bytes.windows(4).any(|word| word == b"main"))?;
    Source::open(path, project).ok()?.main_class()
}

/// The folder from which a source's package is counted, unless that has no name.
fn root<'p>(source: &'p Path, package: Option<&str>) -> Option<&'p Path> {
    source.ancestors().nth(package?.split('.').count() + 1)
}

/// `source` if it has a `main`, or else the only one that has, with its class.
fn main(
    source: &Path,
    packages: &[Vec<PathBuf>],
    project: &dyn Project,
) -> Option<(PathBuf, String)> {
    let with_main = |path: &Path| Some((path.to_owned(), main_class(path, project)?));
    let others = packages.iter().flatten().filter_map(|path| with_main(path));
    with_main(source).or_else(|| others.exactly_one().ok())
}

/// That of `main`, and those whose names it leads to.
pub(super) fn sources(source: &Path, package: Option<&str>, project: &dyn Project) -> Vec<PathBuf> {
    let packages = packages(source, root(source, package), project);
    let mut found = Vec::from_iter(main(source, &packages, project).map(|(path, _)| path));
    let others = packages.iter().flatten().filter(|path| !found.contains(path));
    let mut others =
        others.cloned().into_group_map_by(|path| file_name(&path.with_extension("")).into_bytes());
    let mut next = 0;
    while let Some(path) = found.get(next) {
        let text = Text::new(project.read(path).unwrap_or_default());
        let words = text.code(0..text.bytes().len()).map(|piece| text.spelling(piece));
        let named = words.filter_map(|word| others.remove(word)).flatten();
        found.extend(named.filter(|path| project.read(path).is_some_and(|it| !is_generated(&it))));
        next += 1;
    }
    found
}

impl Advice {
    pub(crate) fn for_java(
        source: &Path,
        package: Option<&str>,
        upcoming: &Upcoming,
        project: &dyn Project,
    ) -> Advice {
        let (folder, mut gaps) = (folder_of(source), Vec::new());
        let name = |path: &Path| quoted(&operand(path, Some(folder)));
        let root = root(source, package);
        let packages = packages(source, root, project);

        let mut own = Library::beside(source, package, project);
        upcoming.apply(&mut own.recipe);
        let others = packages[1..].iter().filter_map(|sources| {
            let below = folder_of(sources.first()?).strip_prefix(root?).ok()?;
            let package = below.iter().map(|name| name.to_string_lossy()).join(".");
            Some(Library::beside(
                &sources[0],
                Some(&*package).filter(|name| !name.is_empty()),
                project,
            ))
        });
        let libraries = [own].into_iter().chain(others).filter(|it| !it.recipe.kernels.is_empty());
        let command = Library::command(&libraries.collect_vec(), folder);

        let (main, class) = main(source, &packages, project).unwrap_or_else(|| {
            gaps.push(format!("{} has no main: put the class that has for MAIN", name(source)));
            (source.to_owned(), "MAIN".to_owned())
        });
        let above = root.unwrap_or(folder).ancestors().take(4);
        let mut builds = above.flat_map(|folder| BUILD_FILES.map(|name| folder.join(name)));
        if let Some(file) = builds.find(|path| project.exists(path)) {
            gaps.push(format!("the class path lacks any libraries that {} names", name(&file)));
        }
        let run = format!(
            "javac -sourcepath {} -d {CLASSES} {} && java -Djava.library.path=. -cp {CLASSES} {}",
            name(root.unwrap_or(folder)),
            name(&main),
            quoted(&class)
        );

        let mut advice =
            Advice { folder: folder.to_owned(), command, run, gaps, text: String::new() };
        advice.text = format!(
            "{}Without the library or a device, the program runs its own loop.\n\
             Small work stays on the CPU unless KERNLIFT_MODE=device is set, and KERNLIFT_TRACE=1 \
             shows where each loop ran.\n\
             To stop a build whose kernel has fallen behind its loop, run this before the compiler:\n  \
             kernlift sync --check {}\n\
             If a compiler or a device is missing, `kernlift doctor` says what to install.\n",
            advice.brief(source),
            name(source)
        );
        advice
    }
}
