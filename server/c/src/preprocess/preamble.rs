//! The directives with which a file begins. Most of a unit lies in the headers that they include,
//! so the state after them is kept, and an edit further down resumes from there.

use std::path::Path;

use kernlift_ir::FileId;

use super::engine::{Engine, Raw};
use super::{Learnt, Lexed, Notes, Reader, corrected, lines, read_main};
use crate::stream::Stream;
use crate::{Flags, Sources};

pub struct Preamble {
    flags: Flags,
    /// The offset at which its last token ends.
    end: u32,
    /// Has its checkpoint here.
    engine: Engine,
    stream: Stream,
    notes: Notes,
}

/// How many tokens the leading directives have, up to the last `#include` and the `#endif`s of
/// any conditionals around it.
pub(super) fn length(main: &[Raw]) -> usize {
    let (mut length, mut seen, mut depth, mut includes) = (0, 0, 0usize, false);
    for line in lines(main).take_while(|line| line[0].text() == "#") {
        match line.get(1).map_or("", Raw::text) {
            "if" | "ifdef" | "ifndef" => depth += 1,
            "endif" => depth = depth.saturating_sub(1),
            "include" => includes = true,
            _ => {}
        }
        seen += line.len();
        if depth == 0 && std::mem::take(&mut includes) {
            length = seen;
        }
    }
    length
}

/// Where the first `length` tokens end.
pub(super) fn end(main: &[Raw], length: usize) -> u32 {
    main[..length].last().map_or(0, |last| last.token.span.end)
}

impl Preamble {
    /// The tokens of `bytes` and the preamble's length, if this is still their preamble.
    fn fit(&mut self, path: &Path, bytes: &[u8], flags: &Flags) -> Option<(Lexed, usize)> {
        let old = &self.stream.files[0];
        let prefix = old.bytes.get(..self.end as usize)?;
        (old.path == path && self.flags == *flags && bytes.starts_with(prefix)).then_some(())?;
        self.engine.roll_back();
        let main = self.engine.lex(bytes, FileId::MAIN);
        let length = length(&main);
        (end(&main, length) == self.end).then(|| (main.into(), length))
    }
}

/// Gives what [`super::preprocess`] does, starting from `kept` if that holds, and renews `kept`.
pub fn resume(
    path: &Path,
    flags: &Flags,
    sources: &dyn Sources,
    kept: &mut Option<Preamble>,
) -> Result<Stream, String> {
    let bytes = read_main(path, sources)?;
    kernlift_ir::SourceFile { path: path.into(), bytes: bytes.clone() }.check()?;
    let current = kept.take().filter(|old| old.stream.inputs.are_current(sources));
    let fitting = current.and_then(|mut old| Some((old.fit(path, &bytes, flags)?, old)));
    let (mut reader, main, length) = match fitting {
        Some(((main, length), Preamble { engine, mut stream, notes, .. })) => {
            stream.files[0].bytes = bytes;
            let open = Vec::new();
            (Reader { sources, flags, engine, stream, notes, open, depth: 0 }, main, length)
        }
        None => {
            let mut fresh = Reader::start(path, bytes, flags, sources, Learnt::new())?;
            fresh.0.engine.set_checkpoint();
            fresh
        }
    };
    // The main file's tokens are of no use to its next version.
    reader.notes.files.remove(path);
    let (stream, notes) = (reader.stream.clone(), reader.notes.clone());
    reader.notes.files.insert(path.into(), main.clone());
    let (whole, engine) = reader.finish(&main, length)?;
    *kept = Some(Preamble { flags: flags.clone(), end: end(&main, length), engine, stream, notes });
    corrected(whole, flags, sources)
}
