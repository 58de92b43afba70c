//! What a lowered function rests on, so that an edit inside another function spares its verdicts.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use kernlift_ir::{FileId, Span};

use crate::observers::State;
use crate::stream::{Stream, Text, Tokens};
use crate::{Lowered, Parsed, Sources, Unit};

/// While it [holds](Unit::upholds), lowering the function again would give the same program and the
/// same footprints, but for positions and the names of temporaries.
pub struct Basis {
    surroundings: u64,
    /// The functions of the main file that were lowered: their indices and digests.
    functions: Vec<(usize, u64)>,
    /// The names that were looked for in other files, and the units that were consulted.
    searches: Vec<(Text, Vec<Arc<Parsed>>)>,
}

pub struct Digests {
    /// Of all that can matter to more than one function.
    surroundings: u64,
    functions: Vec<u64>,
}

struct Words<'a>(&'a Stream, Tokens);

impl Hash for Words<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.1.len().hash(hasher);
        self.0.tokens[self.1.clone()].iter().for_each(|token| token.text.hash(hasher));
    }
}

/// A body's place in the main file, if both its braces are written there.
fn written(stream: &Stream, body: &Tokens) -> Option<Span> {
    let is_written =
        |at| stream.invocation(at).is_none() && stream.tokens[at].span.file == FileId::MAIN;
    (is_written(body.start) && is_written(body.end - 1)).then(|| stream.span(body.clone()))
}

/// Everything but the code in the main file's bodies. A directive reaches beyond its body, and so
/// does the code that one skips.
fn surroundings(unit: &Unit) -> u64 {
    let (main, hasher) = (&unit.main, &mut DefaultHasher::new());
    let bytes = main.bytes(FileId::MAIN);
    let (mut offset, mut position, mut borders) = (0, 0, Vec::new());
    for body in unit.definitions.iter().filter_map(|global| global.body.as_ref()) {
        if let Some(span) = written(main, body).filter(|span| offset <= span.start as usize) {
            (&bytes[offset..span.start as usize], Words(main, position..body.start)).hash(hasher);
            (offset, position) = (span.end as usize, body.end);
            borders.extend([span.start, span.end]);
        }
    }
    (&bytes[offset..], Words(main, position..main.code_end)).hash(hasher);
    for line in &main.directives {
        (&bytes[line.range()], borders.partition_point(|&at| at <= line.start)).hash(hasher);
    }
    main.conditionals.iter().for_each(|found| (&found.outcomes, &found.skipped).hash(hasher));
    // Any function may come to read what another one's loop leaves in errno.
    let reads = |at| State::ALL.iter().any(|state| state.is_read_at(main, at));
    (0..main.code_end).any(reads).then(|| Words(main, 0..main.code_end)).hash(hasher);
    main.pragmas.iter().for_each(|pragma| pragma.words.hash(hasher));
    main.files.iter().skip(1).for_each(|file| (&file.path, &file.bytes).hash(hasher));
    (&main.files[0].path, &main.flags, &main.unread).hash(hasher);
    hasher.finish()
}

impl Unit {
    fn digests(&self) -> &Digests {
        self.digests.get_or_init(|| {
            let functions = self.sites.iter().zip(&self.definitions).map(|(site, global)| {
                let text = &self.main.bytes(FileId::MAIN)[site.span.range()];
                let hasher = BuildHasherDefault::<DefaultHasher>::new();
                hasher.hash_one((text, Words(&self.main, global.extent())))
            });
            Digests { surroundings: surroundings(self), functions: functions.collect() }
        })
    }

    /// `lowered` must come from this unit.
    pub fn basis(&self, lowered: &Lowered, sources: &dyn Sources) -> Basis {
        let (digests, trail) = (self.digests(), &lowered.trail);
        let index = |name| self.definitions.binary_search_by_key(name, |global| global.name).ok();
        let functions = trail.functions.iter().filter_map(index);
        let search = |name: &Text| (name.clone(), self.companions_defining(name, sources));
        Basis {
            surroundings: digests.surroundings,
            functions: functions.map(|index| (index, digests.functions[index])).collect(),
            searches: trail.searches.iter().map(search).collect(),
        }
    }

    /// Whether nothing in a basis, which may be from an earlier version of the file, has changed.
    pub fn upholds(&self, basis: &Basis, sources: &dyn Sources) -> bool {
        let digests = self.digests();
        basis.surroundings == digests.surroundings
            && basis.functions.iter().all(|(at, then)| digests.functions.get(*at) == Some(then))
            && basis.searches.iter().all(|(name, then)| {
                let now = self.companions_defining(name, sources);
                now.iter().map(Arc::as_ptr).eq(then.iter().map(Arc::as_ptr))
            })
    }
}
