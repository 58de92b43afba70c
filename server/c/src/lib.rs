//! The C front end: preprocesses a buffer, parses it and lowers its functions to the IR.
//!
//! Preprocessing and a list of the names at file scope are all that is done for a whole unit.
//! Declarations and bodies are parsed when a function that is being lowered refers to them.

mod basis;
mod cache;
mod companions;
mod directive;
mod flags;
mod footprint;
mod frontend;
mod inputs;
mod literal;
mod lower;
mod observers;
mod placement;
mod preprocess;
mod stream;
mod syntax;
mod thread_private;
mod trail;

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use kernlift_ir::{Code, FileId, Footprint, FunctionSite, Program, Refusal, SourceFile, Span};
use rustc_hash::FxHashMap;

pub use basis::Basis;
use basis::Digests;
pub use cache::Cache;
use companions::Companions;
pub use directive::Written;
pub use flags::Flags;
use footprint::SystemMacros;
pub use frontend::C;
pub use inputs::same_bytes;
use observers::{Observation, Readers, State};
use stream::{Pragma, Stream, Text, TokenKind};
use syntax::outline::{Global, GlobalKind, Outline};
use trail::Trail;

const BOM: &[u8] = b"\xef\xbb\xbf";

const CPP_EXTENSIONS: &str =
    "cpp cc cxx c++ cp C CPP ii cppm ixx hpp hh hxx h++ hp H HPP tcc ipp tpp cu cuh mm";

/// For a loop, or anything else at `span`, in a file that [is C++](Unit::is_cpp).
pub fn cpp_refusal(span: Span) -> Refusal {
    Refusal::new(
        Code::Language,
        span,
        "this file is compiled as C++, and kernlift reads only C and Java",
    )
    .help("move the loop into a function in a C file, and declare that function extern \"C\"")
}

/// What is locked here is only a cache, which a panic cannot leave wrong.
fn locked<T>(cache: &Mutex<T>) -> MutexGuard<'_, T> {
    cache.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The front end's only way to the outside.
pub trait Sources {
    /// The editor's buffer, or else the saved file.
    fn read(&self, path: &Path) -> Option<Arc<[u8]>>;
    fn flags(&self, path: &Path) -> Flags;
    /// The other C files of the project, in which a function that `path` calls may be defined.
    fn companions(&self, path: &Path) -> Vec<PathBuf>;
    /// Those, and all else that may be part of the same program: C files and headers.
    fn project_files(&self, path: &Path) -> Vec<PathBuf> {
        self.companions(path)
    }
    fn build(&self) -> Build {
        Build::Unknown
    }
}

/// What is known of how generated code will be built.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Build {
    /// It stays in the project, and has to bear flags such as `-fopenmp` coming and going.
    #[default]
    Unknown,
    /// With the flags that the files have been read with.
    AsRead,
    /// The same, but the other files may be compiled at another time, or with other flags.
    FileByFile,
}

/// One C file with its headers.
struct Parsed {
    stream: Stream,
    outline: Outline,
    flags: Flags,
    /// Looked up when a function of it is first lowered.
    system_macros: OnceLock<SystemMacros>,
    /// For each pragma.
    written: OnceLock<Vec<Option<Written>>>,
    /// Where the name of each declared function stands.
    function_names: OnceLock<FxHashMap<Text, Vec<usize>>>,
    digests: OnceLock<Digests>,
}

impl Deref for Parsed {
    type Target = Stream;

    fn deref(&self) -> &Stream {
        &self.stream
    }
}

impl Parsed {
    fn new(path: &Path, sources: &dyn Sources) -> Result<Arc<Parsed>, String> {
        let flags = sources.flags(path);
        Ok(Parsed::of(preprocess::preprocess(path, &flags, sources)?, flags))
    }

    fn of(stream: Stream, flags: Flags) -> Arc<Parsed> {
        Arc::new(Parsed {
            outline: Outline::of(&stream),
            stream,
            flags,
            system_macros: OnceLock::new(),
            written: OnceLock::new(),
            function_names: OnceLock::new(),
            digests: OnceLock::new(),
        })
    }

    fn all_directives(&self) -> impl Iterator<Item = (&Pragma, &Written)> {
        let read = || self.pragmas.iter().map(|pragma| Written::read(self, pragma)).collect();
        let pairs = self.pragmas.iter().zip(self.written.get_or_init(read));
        pairs.filter_map(|(pragma, written)| Some((pragma, written.as_ref()?)))
    }

    /// Where a function's name stands in the code.
    fn positions_of(&self, name: &str) -> Vec<usize> {
        let index = self.function_names.get_or_init(|| {
            let functions = (self.outline.names.iter())
                .filter(|(_, all)| all.iter().any(|global| global.kind == GlobalKind::Function));
            let mut index: FxHashMap<_, _> =
                functions.map(|(name, _)| (name.clone(), Vec::new())).collect();
            for at in (0..self.code_end).filter(|&at| self.is(at, TokenKind::Name)) {
                index.get_mut(self.text(at)).into_iter().for_each(|all| all.push(at));
            }
            index
        });
        let search = || (0..self.code_end).filter(|&at| self.text(at) == name).collect();
        index.get(name).cloned().unwrap_or_else(search)
    }

    /// Whether a compiler takes the file for C++.
    fn is_cpp(&self) -> bool {
        let extension = self.files[0].path.extension().unwrap_or_default().to_string_lossy();
        match self.flags.language.as_deref() {
            Some("c" | "c-header" | "cpp-output") => false,
            Some(language) if language.contains("++") || language.starts_with("cu") => true,
            _ => CPP_EXTENSIONS.split(' ').any(|known| known == extension),
        }
    }

    /// The function whose definition holds the token at `at`.
    fn function_at(&self, at: usize) -> Option<&Global> {
        let all = &self.outline.definitions;
        let found = all.get(all.partition_point(|function| function.extent().end <= at));
        found.filter(|function| function.extent().contains(&at))
    }

    fn preprocessed(&self) -> Vec<String> {
        let positions = (0..self.code_end).filter(|&at| !self.is_library(at));
        positions.map(|at| self.text(at).to_owned()).collect()
    }

    fn symbol(&self) -> String {
        // The compiler may have taken other branches where there is a doubt.
        let doubts = self.conditionals.iter().filter(|found| found.doubt.is_some()).count();
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        let hash = hasher.hash_one((self.preprocessed().join(" "), doubts));
        format!("kernlift_unit_{hash:016x}")
    }
}

/// A parsed translation unit. It describes the files as they were when it first read them.
pub struct Unit {
    main: Arc<Parsed>,
    sites: Vec<FunctionSite>,
    definitions: Vec<Global>,
    project_version: OnceLock<u64>,
    includers: OnceLock<Vec<Arc<Parsed>>>,
    cache: Arc<Cache>,
    companions: Mutex<Companions>,
    readers: Mutex<HashMap<State, Arc<Readers>>>,
}

impl Unit {
    /// Fails, with the cause, only for a file that cannot be read as C at all.
    pub fn parse(path: &Path, sources: &dyn Sources) -> Result<Unit, String> {
        Ok(Unit::of(Parsed::new(path, sources)?, Arc::default()))
    }

    /// The same, with whatever in `cache` still holds.
    pub fn reparse(path: &Path, sources: &dyn Sources, cache: &Arc<Cache>) -> Result<Unit, String> {
        Ok(Unit::of(cache.main(path, sources)?, cache.clone()))
    }

    fn of(main: Arc<Parsed>, cache: Arc<Cache>) -> Unit {
        let sites = main.outline.definitions.iter().filter_map(|global| {
            let span = main.span(global.extent());
            let site = FunctionSite { name: main.text(global.name).into(), span };
            (span.file == FileId::MAIN).then(|| (site, global.clone()))
        });
        let (sites, definitions) = sites.unzip();
        Unit {
            main,
            sites,
            definitions,
            project_version: OnceLock::new(),
            includers: OnceLock::new(),
            cache,
            companions: Mutex::default(),
            readers: Mutex::default(),
        }
    }

    /// Whether a compiler takes the file for C++, which means other things by the same words.
    pub fn is_cpp(&self) -> bool {
        self.main.is_cpp()
    }

    pub fn functions(&self) -> &[FunctionSite] {
        &self.sites
    }

    /// Lowers `functions()[index]`, and every function that a loop in it can reach.
    pub fn lower(&self, index: usize, sources: &dyn Sources) -> Lowered {
        self.lower_with_block(index, None, sources)
    }

    /// The same, and every function that the statements within `block` can reach.
    pub fn lower_with_block(
        &self,
        index: usize,
        block: Option<Span>,
        sources: &dyn Sources,
    ) -> Lowered {
        let entry = &self.definitions[index];
        let (program, trail) = lower::lower(self, entry, block, sources);
        for unit in &trail.units {
            unit.parsed.system_macros.get_or_init(|| SystemMacros::of(&unit.parsed, sources));
        }
        let states = State::ALL.into_iter().filter(|state| state.may_be_set_by(&program));
        Lowered {
            observations: states.map(|state| self.observation(entry, state, sources)).collect(),
            hidden: self.hidden_by_includers(&trail.links, sources),
            program,
            trail,
            include_offset: self.include_offset(index),
            build: sources.build(),
        }
    }

    /// The uses of macros in `functions()[index]` that bring a loop's keyword, by their offsets.
    pub fn loops_in_macros(&self, index: usize) -> Vec<usize> {
        let main = &self.main;
        let near = &main.invocations[main.invocations_near(&self.definitions[index].extent())];
        let is_keyword = |at| matches!(main.text(at), "for" | "while" | "do");
        let loops = near.iter().filter(|found| found.tokens.clone().any(is_keyword));
        let spans = loops.map(|found| found.span).filter(|span| span.file == FileId::MAIN);
        spans.map(|span| span.start as usize).collect()
    }

    /// The start of the line at which an `#include` for `functions()[index]` belongs.
    pub fn include_offset(&self, index: usize) -> usize {
        placement::include_offset(&self.main, self.sites[index].span)
    }

    /// Whether the unit has an identifier or a macro of this name.
    pub fn mentions(&self, name: &str) -> bool {
        let mut skipped = self.main.conditionals.iter().flat_map(|found| &found.skipped);
        self.main.history.contains_key(name)
            || self.main.tokens.iter().any(|token| &*token.text == name)
            || skipped.any(|text| &**text == name)
    }

    /// Whether anything within `span` reaches the compiler, and is not switched off by `#if`.
    pub fn compiles(&self, span: Span) -> bool {
        self.main.tokens.iter().any(|token| span.contains(token.span))
    }

    /// The tokens after preprocessing, without the standard headers.
    pub fn preprocessed(&self) -> Vec<String> {
        self.main.preprocessed()
    }

    /// A name that changes with the code, for [`kernlift_ir::Pin::Linked`].
    pub fn symbol(&self) -> String {
        self.main.symbol()
    }

    /// The file itself, and then its headers. Those that are built in have no absolute path.
    pub fn files(&self) -> &[SourceFile] {
        &self.main.files
    }

    /// The headers that were not found, as they are written.
    pub fn unread_headers(&self) -> &[String] {
        &self.main.unread
    }

    /// The directives of the file and its headers, in order.
    pub fn directives(&self) -> impl Iterator<Item = Written> {
        self.main.all_directives().map(|(_, written)| written.clone())
    }
}

pub struct Lowered {
    pub program: Program,
    trail: Trail,
    observations: Vec<Observation>,
    /// The external names that a file which includes this one has for something else.
    hidden: Vec<(Text, PathBuf)>,
    include_offset: usize,
    build: Build,
}

impl Lowered {
    pub fn is_cpp(&self) -> bool {
        self.trail.main().is_cpp()
    }

    /// What the statement at `selected` takes for granted. Refuses where that is unknown, and
    /// where a guard cannot be written around the statement.
    pub fn footprint(&self, selected: Span) -> Result<Footprint, Refusal> {
        footprint::of(self, selected)
    }

    /// Where a guard around the statement at `selected` begins: before any pragmas that belong to it.
    pub fn guard_start(&self, selected: Span) -> usize {
        match self.trail.tokens_of(selected) {
            Some(tokens) => placement::guard_start(self.trail.main(), tokens),
            None => selected.start as usize,
        }
    }
}
