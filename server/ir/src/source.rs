//! Source files and places in them.

use std::path::PathBuf;
use std::sync::Arc;

use crate::limits::FILE_BYTES;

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
    /// Fails, with the cause, for a file that no front end reads.
    pub fn check(&self) -> Result<(), String> {
        let (name, bytes) = (self.path.file_name().unwrap_or_default().display(), &self.bytes);
        if bytes.len() > FILE_BYTES {
            return Err(format!(
                "{name} is larger than {} MiB, which is the limit",
                FILE_BYTES >> 20
            ));
        }
        if matches!(**bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, ..] | [_, 0, ..]) {
            return Err(format!("{name} is in UTF-16 or is not text; save it as UTF-8"));
        }
        let is_alone = |at: &usize| !matches!(bytes.get(at + 1), None | Some(b'\n' | b'\r'));
        match memchr::memchr_iter(b'\r', bytes).find(is_alone) {
            Some(at) => Err(format!(
                "line {} of {name} ends in a lone carriage return; save it with LF or CRLF line endings",
                self.line(at as u32)
            )),
            None => Ok(()),
        }
    }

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
