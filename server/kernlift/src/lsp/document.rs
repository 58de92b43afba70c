//! An open document, and the conversion between its positions and byte offsets.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, ops};

use itertools::Itertools;
use kernlift_core::{Cache, RUNTIME};
use kernlift_driver::workspace::locate;
use line_index::{LineCol, LineIndex, TextSize, WideEncoding, WideLineCol};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use tower_lsp_server::ls_types::{
    Position, Range, TextDocumentContentChangeEvent, TextDocumentItem, Uri,
};

use super::attention::Attention;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub fn is_runtime(path: &Path) -> bool {
    let folder = path.parent().and_then(Path::file_name).unwrap_or_default();
    folder.as_encoded_bytes().starts_with(RUNTIME.as_bytes())
}

pub struct Document {
    /// As the client spells it.
    pub uri: Uri,
    pub path: PathBuf,
    pub version: i32,
    pub is_c: bool,
    /// Whether it is C or Java.
    pub is_source: bool,
    pub text: Buffer,
    /// Shared by all its versions, and gone once it is closed.
    pub cache: Arc<Cache>,
    pub attention: Attention,
    is_saved: AtomicBool,
    awaits_edit: AtomicBool,
}

impl Document {
    pub fn new(path: PathBuf, item: TextDocumentItem, encoding: Option<WideEncoding>) -> Document {
        let is_c = item.language_id == "c" || kernlift_core::is_c_source(&path);
        let is_source = is_c || kernlift_core::is_source(&path);
        let text = Buffer::new(&item.text, encoding);
        Document {
            uri: item.uri,
            path,
            version: item.version,
            is_c,
            is_source,
            text,
            cache: Arc::default(),
            attention: Attention::at_top(),
            is_saved: false.into(),
            awaits_edit: false.into(),
        }
    }

    /// Of a path that is absolute, or relative to the document's folder. A client may not know that
    /// folder by any other spelling than its own: of a drive letter, a host or a link.
    pub fn uri_of(&self, path: &Path) -> Uri {
        let located = locate(&self.path);
        let near =
            located.parent().and_then(|folder| path.strip_prefix(folder).ok()).unwrap_or(path);
        let spelled = self.uri.as_str().rsplit_once('/').filter(|_| near.is_relative());
        let spelled = spelled.and_then(|(folder, _)| {
            let mut names =
                near.iter().map(|name| percent_encode(name.as_encoded_bytes(), ESCAPED));
            format!("{folder}/{}", names.join("/")).parse().ok()
        });
        spelled.or_else(|| Uri::from_file_path(path)).expect("the path is absolute")
    }

    pub fn changed(&self, version: i32, changes: Vec<TextDocumentContentChangeEvent>) -> Document {
        let edited = |text: Buffer, change: &TextDocumentContentChangeEvent| {
            text.changed(change.range, &change.text)
        };
        Document {
            uri: self.uri.clone(),
            path: self.path.clone(),
            version,
            text: changes.iter().fold(self.text.clone(), edited),
            cache: self.cache.clone(),
            attention: self.attention.after_edit(changes.last().and_then(|last| last.range)),
            is_saved: false.into(),
            awaits_edit: false.into(),
            ..*self
        }
    }

    /// Whether this is the text of a file with these bytes, in any encoding and with any line ends.
    pub fn holds(&self, bytes: &[u8]) -> bool {
        let is_plain = |byte: &&u8| byte.is_ascii() && **byte != b'\r';
        let buffer = self.text.as_str().as_bytes().trim_ascii_end();
        buffer.iter().filter(is_plain).eq(bytes.trim_ascii_end().iter().filter(is_plain))
    }

    /// Whether it may hold work that the disk has never had.
    pub fn is_unsaved(&self) -> bool {
        let is_on_disk =
            || self.path.is_file() && fs::read(&self.path).is_ok_and(|b| self.holds(&b));
        !self.is_saved.load(Ordering::Relaxed) && !is_on_disk()
    }

    pub fn mark_saved(&self) {
        self.is_saved.store(true, Ordering::Relaxed);
    }

    /// Whether the disk counts instead. An editor may go on showing a generated file that has been
    /// rewritten or removed.
    pub fn defers_to_disk(&self) -> bool {
        self.is_saved.load(Ordering::Relaxed)
            && (is_runtime(&self.path) || kernlift_core::is_generated(&self.text.bytes()))
    }

    /// Whether the editor has taken an edit of this version, which it has yet to report.
    pub fn awaits_edit(&self) -> bool {
        self.awaits_edit.load(Ordering::Relaxed)
    }

    pub fn set_awaits_edit(&self, awaits: bool) {
        self.awaits_edit.store(awaits, Ordering::Relaxed);
    }
}

#[derive(Clone)]
pub struct Buffer {
    text: Arc<str>,
    index: Arc<LineIndex>,
    /// `None` for UTF-8.
    encoding: Option<WideEncoding>,
}

impl Buffer {
    pub fn new(text: &str, encoding: Option<WideEncoding>) -> Buffer {
        // The protocol also ends a line at a lone `\r`, and the index only at `\n`.
        let index = LineIndex::new(&text.replace("\r\n", " \n").replace('\r', "\n"));
        Buffer { text: text.into(), index: Arc::new(index), encoding }
    }

    fn changed(&self, range: Option<Range>, new: &str) -> Buffer {
        let mut text = self.text.to_string();
        text.replace_range(range.map_or(0..text.len(), |range| self.offsets(range)), new);
        Buffer::new(&text, self.encoding)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn bytes(&self) -> Arc<[u8]> {
        self.text.clone().into()
    }

    pub fn offsets(&self, range: Range) -> ops::Range<usize> {
        let (start, end) = (self.offset(range.start), self.offset(range.end));
        start.min(end)..start.max(end)
    }

    /// A line, counted from 0, without its ending.
    pub fn line(&self, line: u32) -> ops::Range<usize> {
        self.offsets(Range::new(Position::new(line, 0), Position::new(line, u32::MAX)))
    }

    /// A position beyond its line, or inside a character, moves back to the nearest real one.
    pub fn offset(&self, Position { line, character }: Position) -> usize {
        let Some(range) = self.index.line(line) else { return self.text.len() };
        let content = self.text[range].trim_end_matches(['\r', '\n']);
        let col = character.min(content.len() as u32);
        let wide = self.encoding.and_then(|to| self.index.to_utf8(to, WideLineCol { line, col }));
        let col = wide.map_or(col, |narrow| narrow.col) as usize;
        let col = (0..=col).rfind(|&col| content.is_char_boundary(col)).unwrap_or(0);
        usize::from(range.start()) + col
    }

    pub fn range(&self, offsets: ops::Range<usize>) -> Range {
        Range::new(self.position(offsets.start), self.position(offsets.end))
    }

    pub fn position(&self, offset: usize) -> Position {
        let narrow @ LineCol { line, col } = self.index.line_col(TextSize::new(offset as u32));
        let wide = self.encoding.and_then(|to| self.index.to_wide(to, narrow));
        Position::new(line, wide.map_or(col, |wide| wide.col))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Every place where a client can put its cursor, as an offset and as a position.
    fn places(text: &str, utf16: bool) -> Vec<(usize, Position)> {
        let mut places = vec![(0, Position::new(0, 0))];
        let mut at = Position::new(0, 0);
        for (offset, c) in text.char_indices() {
            match c {
                '\r' if text[offset..].starts_with("\r\n") => continue,
                '\r' | '\n' => at = Position::new(at.line + 1, 0),
                _ => at.character += if utf16 { c.len_utf16() } else { c.len_utf8() } as u32,
            }
            places.push((offset + c.len_utf8(), at));
        }
        places
    }

    fn text() -> impl Strategy<Value = String> {
        let pieces = vec!["a", "for ", "\t", "\n", "\r\n", "\r", "é", "→", "🚀", "\u{feff}"];
        prop::collection::vec(select(pieces), 0..12).prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn edits_keep_the_text_equal_to_the_clients(
            mut client in text(),
            edits in prop::collection::vec((any::<[Index; 2]>(), text()), 1..20),
            utf16: bool,
        ) {
            let mut buffer = Buffer::new(&client, utf16.then_some(WideEncoding::Utf16));
            for (ends, new) in edits {
                let places = places(&client, utf16);
                for &(offset, position) in &places {
                    prop_assert_eq!(buffer.position(offset), position);
                }
                let mut ends = ends.map(|end| *end.get(&places));
                ends.sort();
                client.replace_range(ends[0].0..ends[1].0, &new);
                buffer = buffer.changed(Some(Range::new(ends[0].1, ends[1].1)), &new);
                prop_assert_eq!(&*buffer.text, &client);
            }
        }
    }

    #[test]
    fn a_new_file_is_spelled_as_the_client_spells_its_folder() {
        for folder in ["file:///c%3A/My%20Work", "file:///C:/caf%C3%A9", "file://host/share"] {
            let uri: Uri = format!("{folder}/a.c").parse().unwrap();
            let path = super::super::file_path(&uri).unwrap();
            let item = TextDocumentItem::new(uri, "c".into(), 1, String::new());
            let document = Document::new(path.clone(), item, None);
            for name in [Path::new("gpu #1/k.h"), &locate(&path).with_file_name("gpu #1/k.h")] {
                assert_eq!(document.uri_of(name).as_str(), format!("{folder}/gpu%20%231/k.h"));
            }
        }
    }

    #[test]
    fn impossible_positions_move_back() {
        for encoding in [None, Some(WideEncoding::Utf16)] {
            let buffer = Buffer::new("🚀\r\nb", encoding);
            let offset = |line, character| buffer.offset(Position::new(line, character));
            assert_eq!([offset(0, u32::MAX), offset(1, 9), offset(9, 0)], [4, 7, 7]);
            assert!([0, 4].contains(&offset(0, 1)));
        }
    }
}
