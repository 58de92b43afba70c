//! What a lowered function rests on, so that an edit of another function, or of a macro that it does
//! not use, spares its verdicts.
//!
//! Whatever lowering or a footprint reads of the main file, beyond its declarations, its directives
//! and the functions that are lowered, has to be noted here or by [`Trail::reads_all_bodies`].

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::ops::Range;

use itertools::Itertools;
use kernlift_ir::{FileId, Span};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::observers::{Exposure, State};
use crate::stream::{Stream, Text, Tokens};
use crate::trail::{MAIN, Trail};
use crate::{Lowered, Parsed, Sources, Unit};

/// While it [holds](Unit::upholds), lowering the function again would give the same program and the
/// same footprints, but for positions, the names of temporaries and the wording of refusals.
pub struct Basis {
    /// The [version](Unit::project_version) of the other files.
    project: u64,
    surroundings: u64,
    /// Of the whole text, where any function may matter.
    whole: Option<u64>,
    /// The functions of the main file that were lowered: their indices and digests.
    functions: Vec<(usize, u64)>,
    /// The macros of the main file that they may lead to, with their digests.
    macros: Vec<(Text, u64)>,
    entry: usize,
    exposures: Vec<(State, Exposure)>,
}

pub struct Digests {
    whole: u64,
    /// Of all that can matter to any function.
    surroundings: u64,
    /// Of the macros whose definitions `surroundings` leaves out.
    macros: FxHashMap<Text, u64>,
}

fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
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

/// For a `#define`, the name and where that ends. One with an underscore first may change what
/// system headers mean, and so matters without being used.
fn defined<'a>(main: &'a Stream, line: &Span) -> Option<(&'a Text, usize)> {
    let text = &main.bytes(FileId::MAIN)[line.range()];
    let text = text.strip_prefix(b"#")?.trim_ascii_start().strip_prefix(b"define")?;
    let text = text.trim_ascii_start();
    let name = text.split(|byte| b" \t(".contains(byte)).next()?;
    let (name, _) = main.history.get_key_value(str::from_utf8(name).ok()?)?;
    (!name.starts_with('_')).then(|| (name, line.end as usize - text.len() + name.len()))
}

/// The stretches of `0..end` between some `holes`.
fn between(holes: Vec<Range<usize>>, end: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    let holes = holes.into_iter().sorted_by_key(|hole| hole.start).chain(Some(end..end));
    holes.filter_map(move |hole| {
        (start <= hole.start).then(|| std::mem::replace(&mut start, hole.end)..hole.start)
    })
}

impl Digests {
    /// The surroundings are everything but the code in the main file's bodies, and what its macros
    /// stand for. A directive reaches beyond its body, and so does the code that one skips.
    fn of(main: &Parsed) -> Digests {
        let (bytes, hasher) = (main.bytes(FileId::MAIN), &mut DefaultHasher::new());
        let bodies = main.outline.definitions.iter().filter_map(|global| global.body.clone());
        let (mut holes, bodies): (Vec<_>, Vec<_>) =
            bodies.filter_map(|body| Some((written(main, &body)?.range(), body))).unzip();
        let borders = holes.iter().flat_map(|body| [body.start, body.end]).collect_vec();
        let mut macros = FxHashMap::default();
        for line in &main.directives {
            let Range { start, mut end } = line.range();
            if let Some((name, name_end)) = defined(main, line) {
                let all = main.events_for(name, usize::MAX).map(|event| &event.definition);
                macros.entry(name.clone()).or_insert_with(|| digest(all.collect_vec()));
                holes.push(name_end..end);
                end = name_end;
            }
            (&bytes[start..end], borders.partition_point(|&at| at <= start)).hash(hasher);
        }
        // A static variable shares its symbol's name with those of other functions.
        for start in bodies.iter().cloned().flatten().filter(|&at| main.text(at) == "static") {
            let end = main.find(start..main.code_end, ";").unwrap_or(main.code_end);
            Words(main, start..end).hash(hasher);
        }
        between(holes, bytes.len()).for_each(|range| bytes[range].hash(hasher));
        between(bodies, main.tokens.len()).for_each(|range| Words(main, range).hash(hasher));
        for found in &main.conditionals {
            let doubt = found.doubt.as_ref().map(|doubt| &doubt.reason);
            (found.role, &found.outcomes, &found.skipped, doubt).hash(hasher);
        }
        main.pragmas.iter().for_each(|pragma| (&pragma.words, pragma.tokens.len()).hash(hasher));
        main.files.iter().skip(1).for_each(|file| (&file.path, &file.bytes).hash(hasher));
        main.learnt.iter().sorted().for_each(|learnt| learnt.hash(hasher));
        (&main.files[0].path, &main.flags, &main.unread).hash(hasher);
        Digests { whole: digest(bytes), surroundings: hasher.finish(), macros }
    }
}

impl Stream {
    /// Those of some code before and after expansion, and of its pragmas.
    fn words_of(&self, tokens: Tokens) -> impl Iterator<Item = &Text> {
        let invocations = &self.invocations[self.invocations_near(&tokens)];
        let pragmas = self.pragmas_in(tokens.start..tokens.end + 1);
        (invocations.iter().flat_map(|found| &found.written))
            .chain(pragmas.iter().flat_map(|pragma| &pragma.words))
            .chain(self.tokens[tokens].iter().map(|token| &token.text))
    }

    /// Adds the words of each definition that a macro among `words` has anywhere, taken or not.
    fn close<'a>(&'a self, words: &mut FxHashSet<&'a str>) {
        let mut waiting = words.iter().copied().collect_vec();
        while let Some(word) = waiting.pop() {
            let definitions = self.events_for(word, usize::MAX).flat_map(|event| &event.definition);
            let inner = definitions.flat_map(|found| &found.body).map(|inner| &**inner);
            waiting.extend(inner.filter(|inner| words.insert(inner)));
        }
    }
}

impl Trail {
    /// Every word that may be looked up among the main file's macros. A guard compares those of
    /// other units with them.
    fn words(&self) -> FxHashSet<&str> {
        let mut all = FxHashSet::default();
        for (unit, read) in self.units.iter().enumerate() {
            let parsed = &read.parsed;
            let declared = self.entities.iter().flatten().filter(|extent| extent.unit == unit);
            let functions = self.functions.iter().filter(|_| unit == MAIN);
            let extents = (declared.map(|extent| extent.tokens.clone()))
                .chain(functions.filter_map(|&name| Some(parsed.function_at(name)?.extent())));
            let tests = parsed.conditionals.iter().flat_map(|found| &found.tests);
            let words = extents.flat_map(|tokens| parsed.words_of(tokens));
            let mut words = words.chain(tests.map(|test| &test.name)).map(|word| &**word).collect();
            parsed.close(&mut words);
            all.extend(words);
        }
        self.main().close(&mut all);
        all
    }
}

impl Unit {
    fn digests(&self) -> &Digests {
        self.main.digests.get_or_init(|| Digests::of(&self.main))
    }

    fn function_digest(&self, index: usize) -> Option<u64> {
        let text = &self.main.bytes(FileId::MAIN)[self.sites.get(index)?.span.range()];
        Some(digest((text, Words(&self.main, self.definitions[index].extent()))))
    }

    /// The same as [`Unit::lower`], with what the result rests on.
    pub fn lower_with_basis(&self, entry: usize, sources: &dyn Sources) -> (Lowered, Basis) {
        // It comes first, so that a file which changes meanwhile shows in the next version.
        let project = self.project_version(sources);
        let lowered = self.lower(entry, sources);
        let (digests, trail) = (self.digests(), &lowered.trail);
        let index = |name| self.definitions.binary_search_by_key(name, |global| global.name).ok();
        let functions = trail.functions.iter().filter_map(index);
        let words = trail.words();
        let may_be_used = |name: &str| words.contains(name) || words.contains("##");
        let macros = digests.macros.iter().filter(|(name, _)| may_be_used(name));
        let exposures = lowered.observations.iter();
        let basis = Basis {
            project,
            surroundings: digests.surroundings,
            whole: trail.reads_all_bodies.then_some(digests.whole),
            functions: functions.filter_map(|at| Some((at, self.function_digest(at)?))).collect(),
            macros: macros.map(|(name, digest)| (name.clone(), *digest)).collect(),
            entry,
            exposures: exposures
                .map(|found| (found.state, found.exposure(&self.definitions[entry])))
                .collect(),
        };
        (lowered, basis)
    }

    /// Whether nothing in a basis, which may be from an earlier version of the file, has changed.
    pub fn upholds(&self, basis: &Basis, sources: &dyn Sources) -> bool {
        let digests = self.digests();
        basis.surroundings == digests.surroundings
            && basis.whole.is_none_or(|then| then == digests.whole)
            && basis.macros.iter().all(|(name, then)| digests.macros.get(name) == Some(then))
            && basis.functions.iter().all(|&(at, then)| self.function_digest(at) == Some(then))
            && basis.project == self.project_version(sources)
            && basis.exposures.iter().all(|(state, then)| {
                let entry = &self.definitions[basis.entry];
                self.observation(entry, *state, sources).exposure(entry) == *then
            })
    }
}
