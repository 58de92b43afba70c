//! A command line of gcc or clang, sorted by the stage that each argument is for.

use std::path::{Path, PathBuf};

use kernlift_core::is_c_source;

/// Options whose operand is the next argument.
const WITH_OPERAND: &str = "-o -x -D -U -I -L -l -u -z -T -e -B -MF -MT -MQ -MJ -iquote -isystem \
    -idirafter -include -imacros -isysroot -iprefix -imultilib -include-pch -Xlinker -Xassembler \
    -Xpreprocessor -Xclang -mllvm -target -arch -framework -aux-info -dumpbase -dumpbase-ext \
    -dumpdir -specs --param --sysroot";
/// With one of these, no object is made.
const WITHOUT_OBJECT: [&str; 6] = ["-E", "-M", "-MM", "-S", "-fsyntax-only", "-###"];
const FOR_LINKER: &str = "-Xlinker -u -z -T -e -r -s -shared -static -static-libgcc -rdynamic -pie \
    -no-pie -nostdlib -nostartfiles -nodefaultlibs -framework";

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
    list.split_whitespace().any(|own| own == word)
}

impl Argument {
    /// Of an option with two characters, whether or not a space follows it.
    fn operand(&self) -> &str {
        self.words.get(1).map_or(&self.words[0][2..], String::as_str)
    }
}

impl Line {
    pub fn parse(words: Vec<String>) -> Line {
        let spelled_out =
            |word: String| match word.strip_prefix("-Wp,").and_then(|rest| rest.split_once(',')) {
                Some((option @ ("-MD" | "-MMD"), file)) => {
                    [option, "-MF", file].map(str::to_owned).to_vec()
                }
                _ => vec![word],
            };
        let mut words = words.into_iter().flat_map(spelled_out);
        let (mut arguments, mut language) = (Vec::new(), None::<String>);
        while let Some(word) = words.next() {
            let starts = |prefixes: &[&str]| prefixes.iter().any(|own| word.starts_with(own));
            let is_c = language.as_ref().map_or(is_c_source(Path::new(&word)), |own| own == "c");
            let role = match &*word {
                "-" => Role::Input,
                "-c" => Role::Stop,
                _ if !starts(&["-"]) && is_c => Role::Source,
                _ if !starts(&["-"]) => Role::Input,
                _ if starts(&["-o"]) => Role::Output,
                _ if starts(&["-x"]) => Role::Language,
                _ if starts(&["-MD", "-MMD", "-MF", "-MT", "-MQ", "-MP"]) => Role::Dependencies,
                _ if starts(&["-l", "-L", "-Wl,", "-fuse-ld="]) || is_among(FOR_LINKER, &word) => {
                    Role::Link
                }
                _ => Role::Compile,
            };
            let operand = is_among(WITH_OPERAND, &word).then(|| words.next()).flatten();
            let words = [word].into_iter().chain(operand).collect();
            let argument = Argument { role, words, language: language.clone() };
            if role == Role::Language {
                language = Some(argument.operand().to_owned()).filter(|own| own != "none");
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

    pub fn inputs(&self) -> usize {
        self.all(Role::Source).chain(self.all(Role::Input)).count()
    }

    /// Whether it compiles or links something, and is no mistake that the compiler should explain.
    pub fn makes_code(&self) -> bool {
        let is_ambiguous = self.has("-c") && self.output().is_some() && self.inputs() > 1;
        let is_header = |own: &Argument| {
            own.language
                .as_ref()
                .map_or(own.words[0].ends_with(".h"), |name| name.ends_with("-header"))
        };
        self.inputs() > self.all(Role::Input).filter(|own| is_header(own)).count()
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

    /// The dependency file for `source`, if one is asked for.
    pub fn dependency_file(&self, source: &Path) -> Option<PathBuf> {
        let mut named = self.all(Role::Dependencies).filter_map(|own| {
            match own.words[0].strip_prefix("-MF")? {
                "" => own.words.get(1).map(PathBuf::from),
                joined => Some(joined.into()),
            }
        });
        let file = named.next_back().unwrap_or(self.product(source).with_extension("d"));
        (self.has("-MD") || self.has("-MMD")).then_some(file)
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
    }
}
