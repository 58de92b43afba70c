//! The compiler flags that change what a file means, and the data model that they select.

use std::path::{Path, PathBuf};

use kernlift_ir::{Dialect, IntType, Rank};

/// The compiler flags that change what a file means.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Flags {
    /// `-D` and `-U` in their order, as directives.
    pub(crate) directives: Vec<String>,
    pub(crate) quote_folders: Vec<PathBuf>,
    pub(crate) folders: Vec<PathBuf>,
    pub(crate) system_folders: Vec<PathBuf>,
    /// The files of `-include`, as written.
    pub(crate) forced: Vec<PathBuf>,
    pub(crate) directory: PathBuf,
    standard: Option<String>,
    /// Macros that the compiler defines because of a flag.
    implied: Vec<&'static str>,
    signed_char: Option<bool>,
    narrow: bool,
    sse_math: bool,
    pub(crate) short_enums: bool,
    pub(crate) packed: bool,
    /// A flag that selects an instruction set, and with it macros such as `__AVX2__`.
    pub(crate) machine: Option<String>,
    /// A flag under which the host computes differently from any device.
    pub(crate) unsupported: Vec<String>,
    /// A flag that gives characters other codes than ASCII and UTF-8 do.
    pub(crate) charset: Option<String>,
    /// The value of `-x`.
    pub(crate) language: Option<String>,
    pub(crate) record: Record,
}

/// What the project says of how a file is compiled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Record {
    #[default]
    Nothing,
    /// All its files have the same flags.
    SharedFlags,
    /// The file has an entry in a compilation database.
    Entry,
}

/// How the flags begin under which the host computes differently from any device, and those that undo each.
const UNSUPPORTED: [(&str, &str); 17] = [
    ("-fwrapv", "-fno-wrapv -fstrict-overflow"),
    ("-fno-strict-overflow", "-fstrict-overflow"),
    ("-ftrapv", "-fno-trapv"),
    ("-fsingle-precision-constant", "-fno-single-precision-constant"),
    ("-cl-single-precision-constant", ""),
    ("-fshort-wchar", "-fno-short-wchar"),
    ("-frounding-math", "-fno-rounding-math"),
    ("-ffp-eval-method=double", "-ffp-eval-method=source"),
    ("-ffp-eval-method=extended", "-ffp-eval-method=source"),
    ("-fsso-struct=big-endian", "-fsso-struct=native -fsso-struct=little-endian"),
    ("-mfpmath=387", "-mfpmath=sse"),
    ("-mfpmath=both", "-mfpmath=sse"),
    ("-mfpmath=sse,387", "-mfpmath=sse"),
    ("-mfpmath=sse+387", "-mfpmath=sse"),
    ("-mx32", "-m32 -m64"),
    ("-m16", "-m32 -m64"),
    ("-malign-double", "-mno-align-double"),
];

const WITH_VALUE: [&str; 9] =
    ["-x", "-D", "-U", "-I", "-iquote", "-isystem", "-idirafter", "-include", "-imacros"];

impl Flags {
    /// Picks what matters from a compiler's arguments. Paths are relative to `directory`.
    pub fn parse(arguments: &[String], directory: &Path) -> Flags {
        let mut flags = Flags::default();
        let mut words = arguments.iter().flat_map(|word| match word.strip_prefix("-Wp,") {
            Some(list) => list.split(',').collect(),
            None => vec![word.as_str()],
        });
        while let Some(word) = words.next() {
            let Some(option) = WITH_VALUE.into_iter().find(|option| word.starts_with(option))
            else {
                flags.switch(word);
                continue;
            };
            let joined = Some(&word[option.len()..]).filter(|value| !value.is_empty());
            let Some(value) = joined.or_else(|| words.next()) else { break };
            let line = value.lines().next().unwrap_or_default();
            match option {
                "-D" => {
                    let (name, body) = line.split_once('=').unwrap_or((line, "1"));
                    flags.directives.push(format!("#define {name} {body}"));
                }
                "-x" => flags.language = (value != "none").then(|| value.into()).or(flags.language),
                "-U" => flags.directives.push(format!("#undef {line}")),
                "-I" => flags.folders.push(directory.join(value)),
                "-iquote" => flags.quote_folders.push(directory.join(value)),
                "-isystem" | "-idirafter" => flags.system_folders.push(directory.join(value)),
                _ => {
                    flags.forced.push(value.into());
                    flags.directory = directory.into();
                }
            }
        }
        flags
    }

    /// These flags, as those of a file that a compilation database lists.
    pub fn listed(self) -> Flags {
        Flags { record: Record::Entry, ..self }
    }

    /// These flags, as those that all the project's files have.
    pub fn shared(self) -> Flags {
        Flags { record: Record::SharedFlags, ..self }
    }

    fn switch(&mut self, word: &str) {
        for (flag, undoing) in UNSUPPORTED {
            if word.starts_with(flag) {
                self.unsupported.push(word.into());
            } else if undoing.split(' ').any(|undoing| undoing == word) {
                self.unsupported.retain(|given| !given.starts_with(flag));
            }
        }
        if let Some(("-fexec-charset" | "-finput-charset", name)) = word.split_once('=')
            && !name.replace('-', "").eq_ignore_ascii_case("utf8")
        {
            self.charset = Some(word.into());
        }
        match word {
            "-ansi" => self.standard = Some("c89".into()),
            "-fopenacc" => self.implied.push("_OPENACC 201711"),
            "-pthread" => self.implied.push("_REENTRANT 1"),
            "-ffast-math" | "-Ofast" => {
                self.implied.extend(["__FAST_MATH__ 1", "__OPTIMIZE__ 1"]);
            }
            "-O0" => self.implied.retain(|name| !name.starts_with("__OPTIMIZE__")),
            "-fsigned-char" | "-fno-unsigned-char" => self.signed_char = Some(true),
            "-funsigned-char" | "-fno-signed-char" => self.signed_char = Some(false),
            "-m32" | "-m64" => self.narrow = word == "-m32",
            "-mfpmath=sse" => self.sse_math = true,
            "-fshort-enums" | "-fno-short-enums" => self.short_enums = word == "-fshort-enums",
            "-mno-sse2" => self.unsupported.push(word.into()),
            _ if word.split('=').next() == Some("-fopenmp") => self.implied.push("_OPENMP 201511"),
            _ if word.starts_with("-fpack-struct") => self.packed = true,
            _ if word.starts_with("-O") => self.implied.push("__OPTIMIZE__ 1"),
            _ if word.starts_with("-m") && !word.starts_with("-mtune") => {
                self.machine = Some(word.into());
            }
            _ => {
                if let Some(("-std" | "--std", name)) = word.split_once('=') {
                    self.standard = Some(name.into());
                }
            }
        }
    }

    /// Whether the compiler follows the directives of a dialect.
    pub(crate) fn obeys(&self, dialect: Dialect) -> bool {
        dialect
            .feature()
            .is_some_and(|name| self.implied.iter().any(|implied| implied.starts_with(name)))
    }

    /// The value of `__STDC_VERSION__`, or 0 before C99.
    pub(crate) fn version(&self) -> u32 {
        let name = self.standard.as_deref().unwrap_or("gnu17");
        match name.get(name.len().saturating_sub(2)..) {
            Some("89" | "90") => 0,
            Some("99" | "9x") => 199_901,
            Some("11" | "1x") => 201_112,
            Some("23" | "2x" | "2y") => 202_311,
            _ => 201_710,
        }
    }

    pub(crate) fn pointer_size(&self) -> u64 {
        if self.narrow { 4 } else { size_of::<usize>() as u64 }
    }

    /// Whether this is 32-bit x86, which aligns no scalar to more than four bytes.
    pub(crate) fn is_i386(&self) -> bool {
        cfg!(target_arch = "x86") || cfg!(target_arch = "x86_64") && self.narrow
    }

    /// Whether floating point is computed with more digits than its type has.
    pub(crate) fn has_excess_precision(&self) -> bool {
        self.is_i386() && !self.sse_math
    }

    pub(crate) fn int(&self, rank: Rank, signed: bool) -> IntType {
        let bits = match rank {
            Rank::Bool | Rank::PlainChar | Rank::Char => 8,
            Rank::Short => 16,
            Rank::Int => 32,
            Rank::Long if self.narrow => 32,
            Rank::Long => std::ffi::c_long::BITS as u8,
            Rank::LongLong => 64,
        };
        IntType { rank, bits, signed }
    }

    pub(crate) fn plain_char(&self) -> IntType {
        self.int(Rank::PlainChar, self.signed_char.unwrap_or(std::ffi::c_char::MIN != 0))
    }

    /// `ptrdiff_t` or `size_t`.
    pub(crate) fn pointer_sized(&self, signed: bool) -> IntType {
        [Rank::Int, Rank::Long]
            .map(|rank| self.int(rank, signed))
            .into_iter()
            .find(|int| u64::from(int.bits) == 8 * self.pointer_size())
            .unwrap_or(self.int(Rank::LongLong, signed))
    }

    /// The directives for those of the compiler's own macros that depend on flags or on the host.
    pub(crate) fn predefined(&self) -> String {
        let strict = self.standard.as_ref().is_some_and(|name| !name.starts_with("gnu"));
        let long = self.int(Rank::Long, true).bits / 8;
        let x86_64 = cfg!(target_arch = "x86_64") && !self.narrow;
        let version = format!("__STDC_VERSION__ {}L", self.version());
        let sizes = format!("__SIZEOF_LONG__ {long},__SIZEOF_POINTER__ {}", self.pointer_size());
        let groups = [
            (true, sizes.as_str()),
            (self.version() > 0, &version),
            (strict, "__STRICT_ANSI__ 1"),
            (!self.plain_char().signed, "__CHAR_UNSIGNED__ 1"),
            (long == 8, "__LP64__ 1,_LP64 1"),
            (x86_64, "__x86_64__ 1,__x86_64 1,__amd64__ 1,__MMX__ 1,__SSE__ 1,__SSE2__ 1"),
            (self.is_i386(), "__i386__ 1"),
            (cfg!(target_arch = "aarch64"), "__aarch64__ 1,__ARM_NEON 1"),
            (cfg!(target_os = "linux"), "__linux__ 1,__linux 1,__unix__ 1,__unix 1,__ELF__ 1"),
            (cfg!(target_os = "macos"), "__APPLE__ 1,__MACH__ 1"),
            (cfg!(windows), "_WIN32 1,_WIN64 1"),
        ];
        let chosen = groups.into_iter().filter(|group| group.0).flat_map(|g| g.1.split(','));
        chosen.chain(self.implied.iter().copied()).flat_map(|m| ["#define ", m, "\n"]).collect()
    }
}
