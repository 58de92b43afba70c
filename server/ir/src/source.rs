//! Source files and places in them.

use std::path::PathBuf;
use std::sync::Arc;

/// An index into [`crate::Program::files`]. The file being edited is [`FileId::MAIN`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(pub u32);

impl FileId {
    pub const MAIN: FileId = FileId(0);
}

/// Byte offsets into a file as the user saved it. What a macro's body contributes has the span of
/// the whole invocation; its arguments keep their own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub file: FileId,
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn contains(self, other: Span) -> bool {
        self.file == other.file && self.start <= other.start && other.end <= self.end
    }

    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// `bytes` with a `?` for each byte that is not UTF-8, so that offsets stay valid.
pub fn same_length_text(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|c| c.valid().to_owned() + &"?".repeat(c.invalid().len())).collect()
}

/// The bytes of a file, which need not be UTF-8.
#[derive(Clone, Debug)]
pub struct SourceFile {
    pub path: PathBuf,
    pub bytes: Arc<[u8]>,
}

impl SourceFile {
    /// The line that holds `offset`, counted from 1.
    pub fn line(&self, offset: u32) -> usize {
        let before = self.bytes.get(..offset as usize).unwrap_or(&self.bytes);
        1 + memchr::memchr_iter(b'\n', before).count()
    }

    /// The user's own words at `span`, on one line, for messages.
    pub fn excerpt(&self, span: Span) -> String {
        let text = String::from_utf8_lossy(self.bytes.get(span.range()).unwrap_or_default());
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}
