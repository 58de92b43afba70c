//! A compiler's arguments, sorted by what a build somewhere else must do with them.

use std::path::{Path, PathBuf};

use path_clean::PathClean;

use crate::Project;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Flag {
    /// `-DNAME=value` or `-UNAME`.
    Macro(String),
    /// An option and the file or folder that it names. A relative one is searched for.
    Path(&'static str, PathBuf),
    /// Changes the language or the code that is generated.
    Compile(String),
    /// `-lname`, or whatever else follows the sources in a link.
    Library(String),
    /// Anything else: inputs, outputs, warnings, plug-ins.
    Other(String),
}

const FOLDERS: [&str; 4] = ["-I", "-iquote", "-isystem", "-idirafter"];
const FILES: [&str; 2] = ["-include", "-imacros"];
/// Options whose next argument is no flag, whatever it looks like.
const WITH_OPERAND: [&str; 8] =
    ["-o", "-MF", "-MT", "-MQ", "-Xclang", "-Xlinker", "-mllvm", "-include-pch"];
const COMPILE_PREFIXES: [&str; 7] =
    ["-std=", "-O", "-m", "-fopenmp", "-fopenacc", "-fpack-struct", "-fsigned-"];
const COMPILE: [&str; 10] = [
    "-ansi",
    "-pthread",
    "-fcommon",
    "-fgnu89-inline",
    "-fms-extensions",
    "-fno-strict-aliasing",
    "-fshort-enums",
    "-fsingle-precision-constant",
    "-funsigned-char",
    "-fwrapv",
];

impl Flag {
    /// Paths in `arguments` are relative to `directory`.
    pub fn parse(arguments: &[String], directory: &Path, project: &dyn Project) -> Vec<Flag> {
        let mut flags = Vec::new();
        let arguments = spelled_out(arguments);
        let mut rest = arguments.iter();
        while let Some(argument) = rest.next() {
            if WITH_OPERAND.contains(&argument.as_str()) {
                flags.extend([argument].into_iter().chain(rest.next()).cloned().map(Flag::Other));
                continue;
            }
            let mut options = FOLDERS.into_iter().chain(FILES).chain(["-L", "-D", "-U", "-l"]);
            let Some(option) = options.find(|option| argument.starts_with(option)) else {
                let compiles = COMPILE.contains(&argument.as_str())
                    || COMPILE_PREFIXES.iter().any(|prefix| argument.starts_with(prefix));
                flags.push(if compiles { Flag::Compile } else { Flag::Other }(argument.clone()));
                continue;
            };
            let value = match &argument[option.len()..] {
                "" => rest.next().map_or("", String::as_str),
                joined => joined,
            };
            let path = directory.join(value).clean();
            flags.push(match option {
                "-D" | "-U" => Flag::Macro(format!("{option}{value}")),
                "-l" => Flag::Library(format!("-l{value}")),
                _ if FILES.contains(&option) && !project.exists(&path) => {
                    Flag::Path(option, value.into())
                }
                _ => Flag::Path(option, path),
            });
        }
        flags
    }

    /// The flags with which the project compiles `path`, without the [`Flag::Other`]s.
    pub(crate) fn of(path: &Path, project: &dyn Project) -> Vec<Flag> {
        let compilation = project.compilation(path).unwrap_or_default();
        let mut flags = Flag::parse(&compilation.arguments, &compilation.directory, project);
        flags.retain(|flag| !matches!(flag, Flag::Other(_)));
        flags
    }

    /// Whether a source may mean something else without it, even with the same headers.
    pub(crate) fn has_meaning(&self) -> bool {
        match self {
            Flag::Macro(_) | Flag::Compile(_) => true,
            Flag::Path(option, _) => FILES.contains(option),
            Flag::Library(_) | Flag::Other(_) => false,
        }
    }

    pub(crate) fn include_folder(&self) -> Option<&Path> {
        match self {
            Flag::Path(option, path) if FOLDERS.contains(option) => Some(path),
            _ => None,
        }
    }

    /// The arguments for a compiler that runs in `folder`, or anywhere.
    pub fn arguments(&self, folder: Option<&Path>) -> Vec<String> {
        match self {
            Flag::Path(option @ ("-I" | "-L"), path) => {
                vec![format!("{option}{}", operand(path, folder))]
            }
            Flag::Path(option, path) => vec![(*option).to_owned(), operand(path, folder)],
            Flag::Macro(word) | Flag::Compile(word) | Flag::Library(word) | Flag::Other(word) => {
                vec![word.clone()]
            }
        }
    }
}

/// What `-Wp,` and `-Xpreprocessor` pass on. `None` for any other option.
pub fn for_preprocessor<'a>(option: &'a str, operand: Option<&'a String>) -> Option<Vec<&'a str>> {
    match option {
        "-Xpreprocessor" => Some(operand.into_iter().map(String::as_str).collect()),
        _ => option.strip_prefix("-Wp,").map(|list| list.split(',').collect()),
    }
}

/// The arguments, and then the macros and paths that they pass on to the preprocessor, which gets
/// those last.
fn spelled_out(arguments: &[String]) -> Vec<String> {
    let (mut direct, mut passed, mut rest) = (Vec::new(), Vec::new(), arguments.iter());
    while let Some(argument) = rest.next() {
        let operand = (argument == "-Xpreprocessor").then(|| rest.next()).flatten();
        match for_preprocessor(argument, operand) {
            Some(words) => passed.extend(words),
            None => direct.push(argument.clone()),
        }
    }
    let mut passed = passed.into_iter();
    while let Some(word) = passed.next() {
        let mut options = FOLDERS.into_iter().chain(FILES).chain(["-D", "-U"]);
        if let Some(option) = options.find(|option| word.starts_with(option)) {
            let operand = (word == option).then(|| passed.next()).flatten();
            direct.extend([word].into_iter().chain(operand).map(str::to_owned));
        }
    }
    direct
}

/// `path` as an argument: relative to `folder` if they have more than the root in common, and
/// never to be mistaken for an option.
pub(crate) fn operand(path: &Path, folder: Option<&Path>) -> String {
    let near = folder.filter(|folder| folder.components().take(2).eq(path.components().take(2)));
    let relative = near.and_then(|folder| pathdiff::diff_paths(path, folder));
    match relative.as_deref().unwrap_or(path).to_string_lossy().as_ref() {
        "" => ".".to_owned(),
        word if word.starts_with(['-', '@', '=']) => format!("./{word}"),
        word => word.to_owned(),
    }
}

/// `path` as it is best named from `folder`.
pub fn relative(path: &Path, folder: &Path) -> String {
    operand(path, Some(folder))
}

/// `word` for a shell. shlex alone also quotes `=` and `,`, which mean nothing in an argument.
pub fn quoted(word: &str) -> String {
    let quote = |word| shlex::Quoter::new().allow_nul(true).quote(word).unwrap_or_default();
    let rest = word.replace(['=', ','], "_");
    if quote(&rest) == rest { word.to_owned() } else { quote(word).into_owned() }
}
