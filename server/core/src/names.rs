//! Chooses names that disturb nothing of the user's.

use std::collections::BTreeSet;
use std::path::Path;

use kernlift_ir::Program;
use kernlift_runtime::{File, is_same_runtime};

use crate::project::folder_of;
use crate::{NewFile, Options, OutputFolder, Project, Source};

/// With `_kernel` appended, these are names of the OpenCL API and of the runtime.
const RESERVED: [&str; 2] = ["cl", "kernlift"];

/// How the name of the runtime's folder begins.
pub const RUNTIME: &str = "kernlift_runtime";

const FUNCTION: &str = "{function}";

/// A kernel's name, in which `{function}` stands for the loop's function.
#[derive(Clone, Debug)]
pub struct NamePattern(String);

impl NamePattern {
    pub fn new(pattern: &str) -> Result<NamePattern, String> {
        let example = pattern.replace(FUNCTION, "f");
        match identifier(&example) == example {
            true => Ok(NamePattern(pattern.to_owned())),
            false => Err(format!(
                "the kernel name `{pattern}` must begin with a letter, and have only ASCII \
                 letters, digits and {FUNCTION}, with single underscores between them"
            )),
        }
    }
}

impl Default for NamePattern {
    fn default() -> NamePattern {
        NamePattern(FUNCTION.to_owned())
    }
}

/// The first of `base`, `base_2`, `base_3` and so on for which `accept` gives something.
pub(crate) fn first_free<T>(base: &str, accept: impl Fn(String) -> Option<T>) -> T {
    let numbered = (2..).map(|number| format!("{base}_{number}"));
    let mut names = std::iter::once(base.to_owned()).chain(numbered);
    names.find_map(accept).expect("the numbers do not run out")
}

/// The name that is `given`, or one after the pattern. It is free in the folders of all the project's sources,
/// because their launchers end up in one program.
pub(crate) fn kernel_name(
    source: &Source,
    program: &Program,
    choices: &Choices,
    given: Option<&str>,
    reserved: &BTreeSet<String>,
) -> String {
    let companions = source.project.companions(&source.path);
    let folders = companions.iter().chain([&source.path]).map(|path| folder_of(path));
    let folders: BTreeSet<_> =
        folders.flat_map(|parent| [parent.to_owned(), choices.folder.below(parent)]).collect();
    // A new header would hide one of its name that the include path supplies.
    let read = program.files.iter().map(|file| file.path.as_path());
    let included: Vec<_> = read.chain(source.text.includes().map(Path::new)).collect();

    let is_taken_identifier = |identifier: &str| {
        source.unit.mentions(identifier)
            || program.functions.iter().any(|function| function.name == identifier)
    };
    let is_taken_file = |file: &str| {
        included.iter().any(|path| path.ends_with(file))
            || folders.iter().any(|folder| source.project.exists(&folder.join(file)))
    };
    // Every Java program has a `main`, so that its class says more.
    let function = match (program[program.entry].name.as_str(), source.uses_jni()) {
        ("main", true) => source.path.file_stem().unwrap_or_default().to_string_lossy(),
        (name, _) => name.into(),
    };
    let base = choices.name.0.replace(FUNCTION, &identifier(&function));
    first_free(&given.map_or(base, identifier), |name| {
        if source.uses_jni() {
            let name = camel_case(&name);
            let class = kernlift_generate::java::class_name(&name);
            let is_taken = |end| is_taken_file(&format!("{class}.{end}"));
            let taken = RESERVED.contains(&&*name)
                || is_taken_identifier(&class)
                || ["java", "c", "cu"].into_iter().any(is_taken);
            return (!taken).then_some(name);
        }
        let taken = RESERVED.contains(&name.as_str())
            || reserved.contains(&name)
            || ["on_device", "kernel"]
                .iter()
                .any(|end| is_taken_identifier(&format!("{name}_{end}")))
            || ["h", "c", "cu"].iter().any(|end| is_taken_file(&format!("{name}_kernel.{end}")));
        (!taken).then_some(name)
    })
}

/// `blurRows2` for `Blur_rows_2`.
fn camel_case(name: &str) -> String {
    let words = name.split('_').filter(|word| !word.is_empty()).enumerate().map(|(at, word)| {
        let (first, rest) = word.split_at(1);
        (if at == 0 { first.to_lowercase() } else { first.to_uppercase() }) + rest
    });
    words.collect()
}

/// An ASCII identifier that no suffix turns into one that C or C++ reserves.
fn identifier(function: &str) -> String {
    let words = function.split(|c: char| !c.is_ascii_alphanumeric());
    let mut words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    if words.first().is_none_or(|word| word.starts_with(|c: char| c.is_ascii_digit())) {
        words.insert(0, "loop");
    }
    words.join("_")
}

/// The first folder that holds nothing contrary to `runtime`, and the files that it lacks.
pub(crate) fn runtime_folder(
    parent: &Path,
    runtime: &[File],
    project: &dyn Project,
) -> (String, Vec<NewFile>) {
    first_free(RUNTIME, |name| {
        let folder = parent.join(&name);
        // The editor's upgrade, a kernel at a time, leaves the second folder alone in use.
        let is_succeeded =
            name == RUNTIME && project.is_folder(&parent.join(format!("{RUNTIME}_2")));
        if !project.is_folder(&folder) && (project.exists(&folder) || is_succeeded) {
            return None;
        }
        let mut missing = Vec::new();
        for file in runtime {
            let path = folder.join(&file.name);
            if !project.exists(&path) {
                let path = Path::new(&name).join(&file.name);
                missing.push(NewFile { path, text: file.text.clone() });
                continue;
            }
            is_same_runtime(&project.read(&path)?, file).then_some(())?;
        }
        // A link may lead out of the project, so nothing is written through it.
        (missing.is_empty() || !project.is_link(&folder)).then_some((name, missing))
    })
}

#[cfg(test)]
mod tests {
    use super::identifier;

    #[test]
    fn any_function_name_gives_a_plain_identifier() {
        let names = ["saxpy", "_blur__2d_", "größe", "_3d", "π"].map(identifier);
        assert_eq!(names, ["saxpy", "blur_2d", "gr_e", "loop_3d", "loop"]);
    }
}

/// What the user may choose about an extraction.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    pub name: NamePattern,
    pub options: Options,
    pub folder: OutputFolder,
}
