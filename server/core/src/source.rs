//! A parsed file, and why something in it was refused.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kernlift_generate::{File, Target};
use kernlift_ir::frontend::{Binding, Unit};
use kernlift_ir::{Code, FileId, Program, Refusal, SourceFile, Span, Stmt, StmtKind};

use crate::manifest::Manifests;
use crate::{Cache, Library, Project, Text, frontends};

pub struct Source<'p> {
    pub(crate) path: PathBuf,
    pub(crate) project: &'p dyn Project,
    pub(crate) text: Arc<Text>,
    pub(crate) unit: Box<dyn Unit + 'p>,
    pub(crate) cache: Option<&'p Cache>,
    pub(crate) manifests: Manifests<'p>,
}

/// A refusal, with the files that its spans point into.
#[derive(Clone, Debug)]
pub struct Refused {
    pub refusal: Box<Refusal>,
    files: Vec<SourceFile>,
}

impl Refused {
    pub(crate) fn new(refusal: Refusal, program: &Program) -> Refused {
        Refused { refusal: Box::new(refusal), files: program.files.clone() }
    }

    pub fn file(&self, span: Span) -> &SourceFile {
        &self.files[span.file.0 as usize]
    }

    /// The reason and the way out, on one line.
    pub fn explanation(&self) -> String {
        match &self.refusal.help {
            Some(help) => format!("{}; {help}", self.refusal.reason),
            None => self.refusal.reason.clone(),
        }
    }
}

impl<'p> Source<'p> {
    /// Fails, with the cause, where the file or its flags cannot be read.
    pub fn open(path: &Path, project: &'p dyn Project) -> Result<Source<'p>, String> {
        let bytes = project.read(path).ok_or("the file cannot be read")?;
        let cache = project.cache(path);
        let unit =
            frontends::parse(SourceFile { path: path.to_owned(), bytes: bytes.clone() }, project)?;
        let text = match cache {
            Some(cache) => cache.text(bytes),
            None => Arc::new(Text::new(bytes)),
        };
        Ok(Source {
            path: path.to_owned(),
            project,
            text,
            unit,
            cache,
            manifests: Manifests::new(path, project),
        })
    }

    pub fn text(&self) -> &Text {
        &self.text
    }

    /// Refuses a file that can only call hand-written kernels.
    pub fn check_language(&self) -> Result<(), Refused> {
        let Some(refusal) = self.unit.refusal() else { return Ok(()) };
        Err(Refused { refusal: Box::new(refusal), files: self.unit.files().to_vec() })
    }

    /// Whether its guards call classes, and not macros from headers.
    pub(crate) fn uses_jni(&self) -> bool {
        self.unit.binding() == Binding::Jni
    }

    pub(crate) fn runtime_files(&self, target: Target) -> Vec<File> {
        match self.unit.binding() {
            Binding::Header => kernlift_runtime::runtime_files(target),
            Binding::Jni => vec![kernlift_runtime::entry_file(target, true)],
        }
    }

    /// The innermost function around `span`.
    pub(crate) fn function_around(&self, span: Span) -> Option<usize> {
        let mut sites = self.unit.functions().iter();
        match self.unit.has_nested_functions() {
            true => sites.rposition(|site| site.span.contains(span)),
            false => sites.position(|site| site.span.contains(span)),
        }
    }

    /// For a Java source, the library that holds the kernels of its package.
    pub fn library(&self) -> Option<Library> {
        self.uses_jni()
            .then(|| Library::beside(&self.path, self.package().as_deref(), self.project))
    }

    pub(crate) fn package(&self) -> Option<String> {
        self.unit.package()
    }

    /// For a Java source, the folder from which its package is counted.
    pub fn package_root(&self) -> Option<PathBuf> {
        let depth = self.package().map_or(0, |name| name.split('.').count());
        self.path.ancestors().nth(depth + 1).filter(|_| self.uses_jni()).map(Path::to_owned)
    }

    /// For a Java source, the name by which `java` runs it.
    pub fn main_class(&self) -> Option<String> {
        self.unit.main_class()
    }

    /// The words with which the counting loops in `range` begin: `for`, or `IntStream`.
    pub(crate) fn loop_words(&self, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let keywords = self.text.for_keywords(range.clone()).map(|at| at..at + "for".len());
        keywords.chain(
            self.unit
                .unmarked_loops()
                .into_iter()
                .filter(move |word| word.start < range.end && range.start < word.end),
        )
    }

    pub fn function_count(&self) -> usize {
        self.unit.functions().len()
    }

    pub fn function_range(&self, function: usize) -> Range<usize> {
        self.unit.functions()[function].span.range()
    }

    pub fn function_name(&self, function: usize) -> &str {
        &self.unit.functions()[function].name
    }
}

pub(crate) fn span(range: Range<usize>) -> Span {
    Span { file: FileId::MAIN, start: range.start as u32, end: range.end as u32 }
}

/// A statement of the file being edited, and those around it, outermost first.
pub(crate) struct Nested<'a> {
    pub stmt: &'a Stmt,
    pub around: Vec<&'a Stmt>,
}

impl Nested<'_> {
    /// The launcher of an earlier extraction whose guard holds this statement.
    pub fn launcher(&self) -> Option<&str> {
        self.around.iter().find_map(|stmt| match &stmt.kind {
            StmtKind::Extracted(launcher, _) => Some(launcher.as_str()),
            _ => None,
        })
    }
}

pub(crate) fn entry_body(program: &Program) -> Option<&Stmt> {
    program[program.entry].definition.as_ref().ok().map(|definition| &definition.body)
}

/// The loops of the entry function, each before those inside it.
pub(crate) fn loops(program: &Program) -> Vec<Nested<'_>> {
    fn visit<'a>(stmt: &'a Stmt, around: &mut Vec<&'a Stmt>, found: &mut Vec<Nested<'a>>) {
        if stmt.as_loop().is_some() && stmt.span.file == FileId::MAIN {
            found.push(Nested { stmt, around: around.clone() });
        }
        around.push(stmt);
        stmt.children().into_iter().for_each(|child| visit(child, around, found));
        around.pop();
    }
    let mut found = Vec::new();
    if let Some(body) = entry_body(program) {
        visit(body, &mut Vec::new(), &mut found);
    }
    found
}

/// The `for` loops in `function` that the front end could not make statements of.
pub(crate) fn unread_loops(program: &Program, function: Span, text: &Text) -> Vec<Refusal> {
    let mut found = Vec::new();
    let mut add = |code: Code, within: Span, reason: &str| {
        let keywords = text.for_keywords(within.range());
        found.extend(keywords.map(|at| Refusal::new(code, span(at..at + 3), reason)));
    };
    let entry = &program[program.entry];
    match &entry.definition {
        Err(why) => add(why.code, function, &format!("the loop is in {}, which {why}", entry.name)),
        Ok(definition) => definition.body.walk(&mut |stmt| match &stmt.kind {
            StmtKind::Unsupported(what) if function.contains(stmt.span) => {
                add(what.code, stmt.span, &what.reason)
            }
            _ => {}
        }),
    }
    found
}
