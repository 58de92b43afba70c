//! A command line of gcc or clang, sorted by the stage that each argument is for.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use kernlift_core::{for_preprocessor, is_c_source};

/// Options whose operand is the next argument.
const WITH_OPERAND: &str = "-o -x -D -U -I -L -l -u -z -T -e -B -MF -MT -MQ -MJ -iquote -isystem \
    -idirafter -include -imacros -isysroot -iprefix -imultilib -include-pch -Xlinker -Xassembler \
    -Xpreprocessor -Xclang -mllvm -target -arch -framework -aux-info -dumpbase -dumpbase-ext \
    -dumpdir -specs --param --sysroot -A -imultiarch -iwithprefix -iwithprefixbefore -wrapper \
    --serialize-diagnostics";
/// With one of these, no object is made.
const WITHOUT_OBJECT: [&str; 6] = ["-E", "-M", "-MM", "-S", "-fsyntax-only", "-###"];
/// How the options begin that make files beside an object, or name such files in it.
const WITH_SIDE_FILES: &str = "--coverage -ftest-coverage -fprofile-arcs -fprofile-generate \
    -fprofile-use -fbranch-probabilities -gsplit-dwarf -save-temps -fstack-usage -fdump- \
    -fcallgraph-info -fsave-optimization-record -ftime-trace";
const FOR_LINKER: &str = "-Xlinker -u -z -T -e -r -s -shared -static -static-libgcc -rdynamic -pie \
    -no-pie -nostdlib -nostartfiles -nodefaultlibs -framework";

/// How the options begin that choose the machine, and so hold for all that goes into one object.
const FOR_MACHINE: [&str; 8] =
    ["-m", "-target", "--target", "--sysroot", "-isysroot", "-arch", "-B", "-fcf-protection"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A file that is compiled as C.
    Source,
    /// Any other file.
    Input,
    Output,
    /// `-c`.
    Stop,
    /// `-x`.
    Language,
    /// Passes options on to the preprocessor.
    Preprocess,
    /// Asks for a dependency file, or says how to write it.
    Dependencies,
    Link,
    Compile,
}

#[derive(Clone, Debug)]
pub struct Argument {
    pub role: Role,
    /// An option with its operand, or a file.
    pub words: Vec<String>,
    /// What `-x` says of the files here.
    pub language: Option<String>,
}

pub struct Line(pub Vec<Argument>);

fn is_among(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

impl Argument {
    pub fn has_side_files(&self) -> bool {
        WITH_SIDE_FILES.split_whitespace().any(|prefix| self.words[0].starts_with(prefix))
    }

    /// Of an option with two characters, whether or not a space follows it.
    fn operand(&self) -> &str {
        self.words.get(1).map_or(&self.words[0][2..], String::as_str)
    }
}

impl Line {
    pub fn parse(words: Vec<String>) -> Line {
        let mut words = words.into_iter();
        let (mut arguments, mut language) = (Vec::new(), None::<String>);
        while let Some(word) = words.next() {
            let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| word.starts_with(prefix));
            let is_c =
                language.as_ref().map_or(is_c_source(Path::new(&word)), |named| named == "c");
            let role = match &*word {
                "-" => Role::Input,
                "-c" => Role::Stop,
                _ if !starts(&["-"]) && is_c => Role::Source,
                _ if !starts(&["-"]) => Role::Input,
                _ if starts(&["-o"]) => Role::Output,
                _ if starts(&["-Wp,", "-Xpreprocessor"]) => Role::Preprocess,
                _ if starts(&["-x"]) => Role::Language,
                _ if starts(&["-MD", "-MMD", "-MF", "-MT", "-MQ", "-MP", "-MJ"]) => {
                    Role::Dependencies
                }
                _ if starts(&["-l", "-L", "-Wl,", "-fuse-ld="]) || is_among(FOR_LINKER, &word) => {
                    Role::Link
                }
                _ => Role::Compile,
            };
            let operand = is_among(WITH_OPERAND, &word).then(|| words.next()).flatten();
            let words = [word].into_iter().chain(operand).collect();
            let argument = Argument { role, words, language: language.clone() };
            if role == Role::Language {
                language = Some(argument.operand().to_owned()).filter(|named| named != "none");
            }
            arguments.push(argument);
        }
        Line(arguments)
    }

    pub fn all(&self, role: Role) -> impl DoubleEndedIterator<Item = &Argument> {
        self.0.iter().filter(move |argument| argument.role == role)
    }

    pub fn words(&self, role: Role) -> impl Iterator<Item = &String> {
        self.all(role).flat_map(|argument| &argument.words)
    }

    pub fn has(&self, option: &str) -> bool {
        self.0.iter().any(|argument| argument.words[0] == option)
    }

    pub fn machine_flags(&self) -> impl Iterator<Item = &String> {
        let is_chosen = |word: &str| FOR_MACHINE.iter().any(|start| word.starts_with(start));
        let chosen = self.all(Role::Compile).filter(move |option| is_chosen(&option.words[0]));
        chosen.flat_map(|option| &option.words)
    }

    pub fn inputs(&self) -> usize {
        self.all(Role::Source).chain(self.all(Role::Input)).count()
    }

    /// Whether it compiles or links something, and is no mistake that the compiler should explain.
    pub fn makes_code(&self) -> bool {
        let is_ambiguous = self.has("-c") && self.output().is_some() && self.inputs() > 1;
        let is_header = |argument: &Argument| {
            argument
                .language
                .as_ref()
                .map_or(argument.words[0].ends_with(".h"), |name| name.ends_with("-header"))
        };
        self.inputs() > self.all(Role::Input).filter(|argument| is_header(argument)).count()
            && !is_ambiguous
            && !WITHOUT_OBJECT.iter().any(|option| self.has(option))
    }

    pub fn output(&self) -> Option<PathBuf> {
        self.all(Role::Output).next_back().map(|argument| argument.operand().into())
    }

    /// What a dependency file says that `source` becomes.
    pub fn product(&self, source: &Path) -> PathBuf {
        let name = Path::new(source.file_name().unwrap_or_default());
        self.output().unwrap_or(name.with_extension("o"))
    }

    /// What is passed on to the preprocessor, as options with their operands. One may be split over
    /// several arguments.
    fn passed_on(&self) -> Vec<Vec<&str>> {
        let lists = self.all(Role::Preprocess).map(|argument| &argument.words);
        let words = lists.filter_map(|words| for_preprocessor(&words[0], words.get(1))).flatten();
        let options = words.batching(|words| {
            let word = words.next()?;
            let has_operand = is_among(WITH_OPERAND, word) || matches!(word, "-MD" | "-MMD");
            Some([word].into_iter().chain(has_operand.then(|| words.next()).flatten()).collect())
        });
        options.collect()
    }

    /// The arguments that say how to compile a source, without those about its dependency file.
    pub fn compiling(&self) -> Vec<String> {
        let passed = self.passed_on().into_iter().filter(|option| !option[0].starts_with("-M"));
        // clang takes some of them only in a list.
        let passed = passed.flat_map(|option| match option.iter().any(|word| word.contains(',')) {
            true => option.iter().flat_map(|word| ["-Xpreprocessor", word]).map_into().collect(),
            false => vec![format!("-Wp,{}", option.join(","))],
        });
        self.words(Role::Compile).cloned().chain(passed).collect()
    }

    /// The dependency file for `source`, if one is asked for.
    pub fn dependency_file(&self, source: &Path) -> Option<PathBuf> {
        let direct = self.all(Role::Dependencies).map(|argument| &argument.words);
        let direct = direct.map(|words| words.iter().map(String::as_str).collect_vec());
        let options = direct.chain(self.passed_on()).collect_vec();
        let mut named = options.iter().filter_map(|option| match option[..] {
            ["-MF" | "-MD" | "-MMD", file] => Some(file),
            [joined] => joined.strip_prefix("-MF"),
            _ => None,
        });
        let file = named.next_back().map_or(self.product(source).with_extension("d"), Into::into);
        options.iter().any(|option| matches!(option[0], "-MD" | "-MMD")).then_some(file)
    }

    /// Where a command that links has to put the object of `source`, so that the files which go with
    /// it get gcc's names. `None` if there are no such files.
    pub fn object_beside_program(&self, source: &Path) -> Option<PathBuf> {
        self.all(Role::Compile).find(|argument| argument.has_side_files())?;
        let program = self.output().filter(|path| !path.starts_with("/dev"));
        let (program, stem) = (program.unwrap_or("a".into()), source.file_stem()?);
        let mut name = program.file_name()?.to_owned();
        if name != stem || self.inputs() > 1 {
            name.extend(["-".as_ref(), stem]);
        }
        name.push(".kernlift");
        Some(program.with_file_name(name))
    }

    /// The name that the user's options of a kind, such as `debug`, give to `path` in an object.
    pub fn mapped(&self, kind: &str, path: &str) -> String {
        let option = format!("-f{kind}-prefix-map=");
        let maps = self.words(Role::Compile).filter_map(|word| {
            word.strip_prefix(&option).or(word.strip_prefix("-ffile-prefix-map="))?.rsplit_once('=')
        });
        let names = maps.filter_map(|(old, new)| Some(format!("{new}{}", path.strip_prefix(old)?)));
        names.last().unwrap_or(path.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(text: &str) -> Line {
        Line::parse(text.split(' ').map(str::to_owned).collect())
    }

    #[test]
    fn only_files_that_are_compiled_as_c_are_sources() {
        let line = line("-include a.c b.c -x c++ c.c -xc d.txt -x none e.o f.c -MF g.c -o h.c");
        assert_eq!(line.words(Role::Source).collect::<Vec<_>>(), ["b.c", "d.txt", "f.c"]);
        assert_eq!(line.words(Role::Input).collect::<Vec<_>>(), ["c.c", "e.o"]);
    }

    #[test]
    fn the_dependency_file_is_where_the_compiler_puts_it() {
        let file = |text| line(text).dependency_file(Path::new("src/a.c"));
        assert_eq!(file("-c -MF x.d"), None);
        assert_eq!(file("-c -MMD"), Some("a.d".into()));
        assert_eq!(file("-c -MD -oobj/b.o"), Some("obj/b.d".into()));
        assert_eq!(file("-c -Wp,-MMD,.a.o.d -o a.o"), Some(".a.o.d".into()));
        assert_eq!(file("-c -Wp,-MT,a.o,-MD -Xpreprocessor b.d -Wp,-MP"), Some("b.d".into()));
    }

    #[test]
    fn a_list_keeps_all_but_what_it_says_of_dependencies() {
        let words = line("-Wp,-DA,-MD,a.d,-I -O2 -Xpreprocessor b,c -Wp,-MT,a.o -MP").compiling();
        assert_eq!(words.join(" "), "-O2 -Wp,-DA -Xpreprocessor -I -Xpreprocessor b,c");
    }
}
