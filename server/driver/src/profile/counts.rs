//! How often statements run. Counters would distort the time, so they get a build and a run of their own.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;
use kernlift_core::{Insertion, LoopSite, Source, apply};

use super::Recording;
use crate::program::{Build, Conditions, Files, Purpose, Sandbox, Watch, Way};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// How often each loop with a share begins.
    Calls,
    /// That of every loop in their files, its iterations, and how often a branch with calls is taken.
    All,
}

#[derive(Default)]
pub struct Counts {
    loops: BTreeMap<(PathBuf, usize), LoopSite>,
    /// Of the statements that have counters.
    times: BTreeMap<PathBuf, Vec<(Range<usize>, u64)>>,
}

/// A class for the end of a Java source, which writes its counters as the C probe does.
fn java_counters(class: &str, places: usize) -> String {
    format!(
        r#"
final class {class} {{
    static final java.util.concurrent.atomic.AtomicLongArray COUNTS = new java.util.concurrent.atomic.AtomicLongArray({places});
    static {{
        java.lang.Runtime.getRuntime().addShutdownHook(new java.lang.Thread(() -> {{
            java.nio.ByteBuffer bytes = java.nio.ByteBuffer.allocate(8 * {places}).order(java.nio.ByteOrder.nativeOrder());
            for (int at = 0; at < {places}; at++) bytes.putLong(COUNTS.get(at));
            java.nio.file.Path folder = java.nio.file.Paths.get(java.lang.System.getenv("KERNLIFT_PROBE_FOLDER"), "records");
            try {{
                java.nio.file.Files.write(java.nio.file.Files.createTempFile(folder, null, ".counts"), bytes.array());
            }} catch (java.io.IOException cause) {{
                throw new java.io.UncheckedIOException(cause);
            }}
        }}));
    }}
}}
"#
    )
}

/// `bytes` with a counter before each statement. The counters have the numbers from `first` on. The `pragmas`
/// become comments, as some allow nothing between the loops of a nest.
fn with_counters(
    bytes: &[u8],
    statements: &[Range<usize>],
    pragmas: impl Iterator<Item = usize>,
    first: usize,
    is_java: bool,
) -> Vec<u8> {
    let class = format!("KernliftCounts{first}");
    let mut texts: BTreeMap<usize, String> = BTreeMap::new();
    for range in statements {
        texts.entry(range.end).or_default().push_str(" } ");
    }
    for (number, range) in (first..).zip(statements) {
        texts.entry(range.start).or_default().push_str(&match is_java {
            true => format!("{{ {class}.COUNTS.incrementAndGet({number}); "),
            // A pragma may follow.
            false => format!(
                "{{ extern void kernlift_count_place(int); kernlift_count_place({number});\n"
            ),
        });
    }
    pragmas.for_each(|start| texts.entry(start).or_default().push_str("//"));
    if is_java {
        texts
            .entry(bytes.len())
            .or_default()
            .push_str(&java_counters(&class, first + statements.len()));
    }
    apply(bytes, &texts.into_iter().map(|(offset, text)| Insertion { offset, text }).collect_vec())
}

fn whole(site: &LoopSite) -> Range<usize> {
    site.lead..site.range.end
}

impl Counts {
    /// The inner error says why there are none.
    pub fn take(
        sandbox: &Sandbox,
        original: &Build,
        recording: &Recording,
        detail: Detail,
        watch: &Watch,
    ) -> Result<Result<Counts, String>> {
        let (mut counts, mut files, mut places) = (Counts::default(), Files::new(), 0);
        let project = sandbox.project(&Files::new());
        // The build would write a generated file again.
        for file in recording.files().filter(|file| !sandbox.generated.contains(file)) {
            let Ok(source) = Source::open(file, &project) else { continue };
            let statements = counts.choose(&source, file, recording, detail);
            if !statements.is_empty() {
                let sites = counts.loops.iter().filter(|((path, _), _)| path == file);
                let pragmas = sites.flat_map(|(_, site)| site.pragmas.iter().copied());
                let bytes = with_counters(
                    source.text().bytes(),
                    &statements,
                    pragmas,
                    places,
                    sandbox.is_java,
                );
                files.insert(file.clone(), bytes.into());
                places += statements.len();
                counts
                    .times
                    .insert(file.clone(), statements.into_iter().map(|range| (range, 0)).collect());
            }
        }
        if places == 0 {
            return Ok(Ok(counts));
        }
        watch.begin("Counting the calls of loops, in another run")?;
        let Ok(build) = sandbox.build(original, &files, Purpose::Counting, watch)? else {
            return Ok(Err("the program does not build with counters in it".to_owned()));
        };
        // Each thread of a team would begin a loop, and without its pragma, run all of it.
        let variables = [
            ("KERNLIFT_MODE", "cpu".as_ref()),
            ("OMP_THREAD_LIMIT", "1".as_ref()),
            ("OMP_NUM_THREADS", "1".as_ref()),
        ];
        let conditions = Conditions {
            way: Way::Counted(places),
            variables: &variables,
            limit: recording.limit(100.0, 60.0),
        };
        let run = sandbox.run(&build, conditions, watch)?;
        if run.status != recording.run.status {
            return Ok(Err(format!("with counters in it, the program failed {}", run.ending())));
        }
        for path in sandbox.records("counts")? {
            for ((_, total), word) in
                counts.times.values_mut().flatten().zip(fs::read(path)?.as_chunks().0)
            {
                *total += u64::from_ne_bytes(*word);
            }
        }
        Ok(Ok(counts))
    }

    /// The statements of a file that are to get counters, each before those in it.
    fn choose(
        &mut self,
        source: &Source,
        file: &Path,
        recording: &Recording,
        detail: Detail,
    ) -> Vec<Range<usize>> {
        let is_hot = |function: &usize| {
            recording.loops.iter().any(|found| found.file == file && found.function.0 == *function)
        };
        let mut statements = Vec::new();
        for function in (0..source.function_count())
            .filter(|function| detail == Detail::All || is_hot(function))
        {
            let outline = source.outline(function);
            for site in outline.loops.into_iter().filter(|site| site.may_be_wrapped) {
                if detail == Detail::All || recording.loop_at(file, site.range.start).is_some() {
                    statements.push(whole(&site));
                    statements.extend(site.body.clone().filter(|_| detail == Detail::All));
                    self.loops.insert((file.to_owned(), site.range.start), site);
                }
            }
            statements.extend(outline.branches.into_iter().filter(|_| detail == Detail::All));
        }
        statements
            .into_iter()
            .sorted_by_key(|range| (range.start, std::cmp::Reverse(range.end)))
            .dedup()
            .collect()
    }

    fn of(&self, file: &Path, range: &Range<usize>) -> Option<u64> {
        self.times.get(file)?.iter().find(|(counted, _)| counted == range).map(|&(_, times)| times)
    }

    /// Of the loop that begins at `start`.
    pub fn calls(&self, file: &Path, start: usize) -> Option<u64> {
        self.of(file, &whole(self.loops.get(&(file.to_owned(), start))?))
    }

    pub fn iterations(&self, file: &Path, start: usize) -> Option<u64> {
        self.of(file, self.loops.get(&(file.to_owned(), start))?.body.as_ref()?)
    }

    /// How often the innermost counted statement around `offset` has run.
    pub fn around(&self, file: &Path, offset: usize) -> Option<u64> {
        self.times
            .get(file)?
            .iter()
            .rfind(|(range, _)| range.contains(&offset))
            .map(|&(_, times)| times)
    }
}
