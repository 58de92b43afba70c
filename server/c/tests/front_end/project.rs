//! A few files in a scratch folder.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Arc;

use kernlift_c::{Cache, Flags, Lowered, Sources, Unit};
use kernlift_ir::{Footprint, Refusal, Span, Stmt};

pub struct Project {
    folder: tempfile::TempDir,
    flags: Vec<String>,
    companions: Vec<PathBuf>,
}

impl Sources for Project {
    fn read(&self, path: &Path) -> Option<Arc<[u8]>> {
        std::fs::read(path).ok().map(Arc::from)
    }

    fn flags(&self, _: &Path) -> Flags {
        let flags = Flags::parse(&self.flags, self.folder.path());
        if self.folder.path().join("compile_flags.txt").exists() { flags.shared() } else { flags }
    }

    fn companions(&self, _: &Path) -> Vec<PathBuf> {
        self.companions.clone()
    }
}

impl Project {
    pub fn new(main: impl AsRef<[u8]>) -> Project {
        let folder = tempfile::tempdir().unwrap();
        Project { folder, flags: Vec::new(), companions: Vec::new() }.with("main.c", main)
    }

    pub fn with(mut self, name: &str, text: impl AsRef<[u8]>) -> Project {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        self.companions.extend(name.ends_with(".c").then_some(path));
        self
    }

    pub fn flagged(mut self, flags: &str) -> Project {
        self.flags = flags.split_whitespace().map(str::to_owned).collect();
        self
    }

    pub fn parse(&self) -> Result<Unit, String> {
        Unit::parse(&self.folder.path().join("main.c"), self)
    }

    pub fn reparse(&self, cache: &Arc<Cache>) -> Unit {
        Unit::reparse(&self.folder.path().join("main.c"), self, cache).unwrap()
    }

    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let path = self.folder.path().join(name);
        let text = std::fs::read_to_string(&path).unwrap();
        assert!(text.contains(old), "{old}");
        std::fs::write(path, text.replacen(old, new, 1)).unwrap();
    }

    /// The function `f`.
    pub fn lower(&self) -> Lowered {
        let unit = self.parse().unwrap();
        unit.lower(unit.functions().iter().position(|site| site.name == "f").unwrap(), self)
    }

    /// That of the first loop in `f`.
    pub fn footprint(&self) -> Result<Footprint, Refusal> {
        let lowered = self.lower();
        lowered.footprint(loops(&lowered)[0])
    }

    /// Runs a compiler on `file` with the project's flags.
    pub fn compile(&self, compiler: &str, arguments: &str, file: &str) -> Output {
        let mut command = Command::new(compiler);
        command.args(&self.flags).args(arguments.split_whitespace()).args(["-w", file]);
        command.current_dir(self.folder.path()).output().expect("the compiler is installed")
    }
}

pub fn body(lowered: &Lowered) -> &Stmt {
    &lowered.program[lowered.program.entry].definition.as_ref().unwrap().body
}

pub fn loops(lowered: &Lowered) -> Vec<Span> {
    let mut spans = Vec::new();
    body(lowered).walk(&mut |stmt| spans.extend(stmt.as_loop().map(|_| stmt.span)));
    spans
}
