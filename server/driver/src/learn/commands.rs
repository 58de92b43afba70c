//! Follows a build's compilers and archivers from its sources to its programs.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::Itertools;
use kernlift_core::Flag;
use path_clean::PathClean;

use super::{Learnt, Program, Unit};
use crate::cc::line::{Line, Role};
use crate::workspace::{Workspace, expand_response_files};

/// Words that may stand before the name of a command.
const PREFIXES: [&str; 14] = [
    "do", "then", "else", "if", "{", "!", "exec", "env", "time", "nice", "ccache", "sccache",
    "distcc", "kernlift",
];
/// Compilers for which `cc` can stand.
const PLAIN: [&str; 7] = ["cc", "gcc", "clang", "c89", "c99", "g++", "c++"];
const OTHERS: [&str; 10] =
    ["icx", "icpx", "icpc", "nvc", "xlc", "gfortran", "ifort", "mpif77", "mpif90", "mpifort"];

#[derive(Clone)]
enum Input {
    /// A source, as this command compiles it.
    Unit(Unit),
    File(PathBuf),
    /// An option of the linker.
    Flag(Flag),
}

#[derive(Default)]
pub struct Commands {
    units: Vec<Unit>,
    /// What each object, library and program is made of.
    products: BTreeMap<PathBuf, Vec<Input>>,
    /// With their compilers.
    programs: Vec<(PathBuf, String)>,
}

/// The parts of a command's name, which may have a platform and a version: `x86_64-linux-gnu-gcc-12`.
fn name_parts(word: &str) -> impl Iterator<Item = &str> {
    word.rsplit(['/', '\\']).next().unwrap_or(word).trim_end_matches(".exe").split('-')
}

fn is_compiler(word: &str) -> bool {
    name_parts(word).any(|part| {
        let has_ending = ["cc", "CC", "++", "cxx"].iter().any(|end| part.ends_with(end));
        has_ending && !part.ends_with("yacc") || PLAIN.contains(&part) || OTHERS.contains(&part)
    })
}

fn is_archiver(word: &str) -> bool {
    name_parts(word).any(|part| part == "ar")
}

/// A command from its name on, without variables, keywords and programs that only start it.
pub fn bare(words: &[String]) -> &[String] {
    let libtool = words.iter().rposition(|word| word.starts_with("--mode=")).map_or(0, |at| at + 1);
    let is_prefix = |word: &&String| {
        word.contains('=') || name_parts(word).next().is_some_and(|name| PREFIXES.contains(&name))
    };
    &words[libtool + words[libtool..].iter().take_while(is_prefix).count()..]
}

/// Whether [`Commands::add`] has a use for a command of this name.
pub fn is_of_interest(name: &str) -> bool {
    is_compiler(name) || is_archiver(name) || ["mv", "cp"].contains(&name)
}

impl Commands {
    /// Takes note of a command that runs in `directory`.
    pub fn add(&mut self, words: &[String], directory: &Path, learnt: &Learnt) {
        let [name, arguments @ ..] = bare(words) else { return };
        let arguments = expand_response_files(arguments, directory).unwrap_or(arguments.to_vec());
        let files = arguments.iter().filter(|word| !word.starts_with('-'));
        if is_archiver(name) {
            let mut files = files.skip_while(|word| !word.contains('.'));
            let Some(archive) = files.next() else { return };
            let members = files.flat_map(|word| self.files(word, directory)).collect_vec();
            let archive = self.products.entry(directory.join(archive).clean()).or_default();
            archive.extend(members.into_iter().map(Input::File));
        } else if is_compiler(name) {
            self.compile(name, &Line::parse(arguments), directory, learnt);
        } else if is_of_interest(name)
            && let [originals @ .., last] = &files.collect_vec()[..]
        {
            let last = directory.join(last).clean();
            for original in
                originals.iter().flat_map(|word| self.files(word, directory)).collect_vec()
            {
                let inside = last.join(original.file_name().unwrap_or_default());
                // Which of the two it is depends on folders that the build has yet to make.
                for copy in [last.clone(), inside] {
                    self.products.entry(copy).or_insert(vec![Input::File(original.clone())]);
                }
            }
        }
    }

    /// The file that a word names, or the products that fit it if it is a pattern such as `obj/*.o`.
    fn files(&self, word: &str, directory: &Path) -> Vec<PathBuf> {
        let path = directory.join(word).clean();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let Some((start, end)) = name.split_once('*') else { return vec![path.clone()] };
        let fits = |product: &&PathBuf| {
            let name = product.file_name().unwrap_or_default().to_string_lossy();
            product.parent() == path.parent() && name.starts_with(start) && name.ends_with(end)
        };
        self.products.keys().filter(fits).cloned().collect()
    }

    fn compile(&mut self, compiler: &str, line: &Line, directory: &Path, learnt: &Learnt) {
        if !line.makes_code() {
            return;
        }
        let parse = |words: &[String]| Flag::parse(words, directory, &Workspace::default());
        let compiling = parse(&line.compiling());
        // g++ takes a .c file for C++.
        let language = compiler.contains("++").then(|| "-xc++".to_owned());
        let flags = compiling.iter().flat_map(|flag| flag.arguments(Some(&learnt.folder)));
        let flags = language.into_iter().chain(flags).collect_vec();
        let mut inputs = Vec::new();
        for argument in &line.0 {
            let word = &argument.words[0];
            let made = match argument.role {
                Role::Source => {
                    let file = learnt.name(&directory.join(word).clean());
                    self.units.push(Unit { file: file.clone(), flags: flags.clone() });
                    vec![Input::Unit(Unit { file, flags: flags.clone() })]
                }
                Role::Input => self.files(word, directory).into_iter().map(Input::File).collect(),
                Role::Link => parse(&argument.words).into_iter().map(Input::Flag).collect(),
                _ => continue,
            };
            match line.has("-c") {
                true if argument.role == Role::Link => {}
                true => {
                    let object = directory.join(line.product(Path::new(word))).clean();
                    self.products.insert(object, made);
                }
                false => inputs.extend(made),
            }
        }
        if line.has("-c") {
            return;
        }
        let output = directory.join(line.output().unwrap_or("a.out".into())).clean();
        let is_linked_too = |flag: &Flag| matches!(flag, Flag::Compile(word) if word == "-pthread" || word.starts_with("-fopen"));
        if line.has("-shared") || line.has("-r") || output.extension() == Some("la".as_ref()) {
            inputs.retain(|input| !matches!(input, Input::Flag(Flag::Other(_))));
        } else {
            self.programs.push((output.clone(), compiler.to_owned()));
        }
        inputs.extend(compiling.into_iter().filter(is_linked_too).map(Input::Flag));
        self.products.insert(output, inputs);
    }

    /// The library of the build's own that `-l` stands for among these `inputs`.
    fn own_library(&self, flag: &Flag, inputs: &[Input]) -> Option<PathBuf> {
        let Flag::Library(option) = flag else { return None };
        let folders = inputs.iter().filter_map(|input| match input {
            Input::Flag(Flag::Path("-L", folder)) => Some(folder),
            _ => None,
        });
        let names = ["a", "so", "dylib"].map(|end| format!("lib{}.{end}", &option[2..]));
        let mut paths = folders.cartesian_product(&names).map(|(folder, name)| folder.join(name));
        paths.find(|path| self.products.contains_key(path))
    }

    /// Adds to a program all that `file` is made of.
    fn gather(
        &self,
        file: &Path,
        program: &mut Program,
        seen: &mut HashSet<PathBuf>,
        learnt: &Learnt,
    ) {
        if !seen.insert(file.to_owned()) {
            return;
        }
        let Some(inputs) = self.products.get(file) else {
            let name = learnt.name(file);
            match [".a", ".so", ".dylib"].iter().any(|end| name.ends_with(end))
                || name.contains(".so.")
            {
                true => program.link.push(name),
                false if name.ends_with(".h") => {}
                false => {
                    program.gaps.push(format!("the build also links {name}, which is no C source"))
                }
            }
            return;
        };
        for input in inputs {
            match input {
                Input::File(part) => self.gather(part, program, seen, learnt),
                Input::Flag(flag) => match self.own_library(flag, inputs) {
                    Some(library) => self.gather(&library, program, seen, learnt),
                    None => program.link.extend(flag.arguments(Some(&learnt.folder))),
                },
                Input::Unit(unit @ Unit { file, flags }) => {
                    if flags.iter().any(|flag| flag == "-xc++") {
                        program.gaps.push(format!("the build compiles {file} as C++"));
                    } else if self.units.iter().find(|first| first.file == *file) != Some(unit) {
                        let gap =
                            format!("the build compiles {file} with other flags for this program");
                        program.gaps.push(gap);
                    }
                    program.sources.extend((!program.sources.contains(file)).then(|| file.clone()));
                }
            }
        }
    }

    pub fn conclude(self, learnt: &mut Learnt) -> Result<()> {
        ensure!(!self.units.is_empty(), "it compiles no C source");
        for (file, compiler) in self.programs.iter().unique_by(|(file, _)| file) {
            let is_plain = name_parts(compiler).any(|part| PLAIN.contains(&part) || part == "nvcc");
            let compiler = (!is_plain).then(|| compiler.clone());
            let mut program = Program { file: learnt.name(file), compiler, ..Program::default() };
            self.gather(file, &mut program, &mut HashSet::new(), learnt);
            learnt.programs.extend((!program.sources.is_empty()).then_some(program));
        }
        learnt.units = self.units.into_iter().unique_by(|unit| unit.file.clone()).collect();
        Ok(())
    }
}
