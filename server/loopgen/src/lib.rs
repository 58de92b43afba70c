//! Random C loops whose result and dependences are known, and random blocks.
//!
//! A seed gives a loop with its input. An interpreter runs it, throws it away if it overflows, and
//! records what each iteration touches. That decides whether the loop has a dependence, and how
//! much of each array the C program allocates. All values are whole numbers, so results compare
//! exactly. Nothing here is shared with the analysis that these loops test.

mod arithmetic;
mod blocks;
mod branching;
mod driver;
mod history;
mod interpret;
mod invent;
mod java;
mod model;
mod passes;
mod print;
mod surround;
mod typed;

pub use driver::{Transcript, batch_main, run_batch};
pub use history::Truth;
pub use java::java_fixture;
pub use surround::{Edit, GROUP_SIZE, Surrounded, group_flags};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Case {
    pub seed: u64,
    /// The function that holds the loop. Every name at file scope ends in the seed.
    pub name: String,
    pub truth: Truth,
    /// For a block, only the original program tells.
    pub expected: Option<Transcript>,
    /// The function and what it uses, with the loop between `// [` and `// ]`.
    pub source: String,
    /// A function that allocates the input, calls the loop's function and prints a digest.
    driver: String,
}

impl Case {
    /// Odd seeds give loops with a dependence, and even seeds loops without one.
    pub fn new(seed: u64) -> Case {
        let (program, outcome) = invented(seed, seed.is_multiple_of(2));
        Case {
            seed,
            name: program.name(),
            truth: outcome.truth,
            expected: Some(Transcript {
                stdout: format!("{} {}\n", program.name(), outcome.digest),
                ..Transcript::default()
            }),
            source: print::source(&program),
            driver: driver::function(&program, &outcome.ranges),
        }
    }

    /// Every third has its arrays distributed.
    pub fn block(seed: u64) -> Case {
        blocks::case(seed)
    }

    /// A parallel loop whose iterations take different ways through branches, inner loops and helpers.
    pub fn branching(seed: u64) -> Case {
        branching::case(seed)
    }

    /// A scan, a search, or a loop with scratch memory.
    pub fn passes(seed: u64) -> Case {
        passes::case(seed)
    }

    /// A parallel loop over the rarer types and kinds of call. Every fourth lies in a block.
    pub fn typed(seed: u64) -> Case {
        typed::case(seed)
    }

    /// With the selection's first arrays spread over the devices, in a way that the seed chooses.
    pub fn distributed(self) -> Case {
        let [before, selection, _] = self.around_selection();
        let is_part = |letter: char| letter.is_alphanumeric() || "_.>-".contains(letter);
        let subscripted = selection
            .split_inclusive('[')
            .filter_map(|piece| piece.strip_suffix('[')?.rsplit(|sign| !is_part(sign)).next());
        let is_outside = |name: &&str| {
            let root = name.split(['-', '.']).next().unwrap_or_default();
            !root.is_empty()
                && before
                    .split(|sign: char| !sign.is_alphanumeric() && sign != '_')
                    .any(|word| word == root)
        };
        let arrays: Vec<_> = subscripted.filter(is_outside).take(3).collect();
        self.distributing(&arrays)
    }

    fn distributing(&self, arrays: &[&str]) -> Case {
        let manner = ["block", "cyclic", "cyclic(3)", "block, dim(2)", "cyclic(2), dim(2)"]
            [self.seed as usize % 5];
        let [before, selection, after] = self.around_selection();
        let directive =
            format!("#pragma kernlift offload distribute({manner} : {})", arrays.join(", "));
        let source = format!("{before}{directive}\n{{\n{selection}}}\n{after}");
        if arrays.is_empty() { self.clone() } else { Case { source, ..self.clone() } }
    }

    fn around_selection(&self) -> [&str; 3] {
        let [start, end] =
            ["// [\n", "// ]"].map(|mark| self.source.find(mark).expect("there is a selection"));
        let start = start + "// [\n".len();
        [&self.source[..start], &self.source[start..end], &self.source[end..]]
    }

    /// The name under which `batch_main` includes `source`.
    pub fn file_name(&self) -> String {
        format!("{}.c", self.name)
    }

    /// The first and the last line of the selection in `source`, counted from 1.
    pub fn lines(&self) -> [usize; 2] {
        selected_lines(&self.source)
    }

    /// Whether it has printed its digest, which it does unless it crashes.
    pub fn has_reported(&self, transcript: &Transcript) -> bool {
        let last = transcript.stdout.lines().last().unwrap_or_default();
        last.split(' ').next() == Some(&self.name)
    }

    /// A whole program in the format of the project's fixtures.
    pub fn fixture(&self) -> String {
        driver::fixture(self)
    }
}

fn invented(seed: u64, independent: bool) -> (model::Program, interpret::Outcome) {
    let mut random = fastrand::Rng::with_seed(seed);
    // Loops that risk a dependence and just miss it are the hardest to tell from the others.
    let risky = !independent || random.u8(..100) < 15;
    loop {
        let program = invent::program(random.fork(), seed, risky);
        let Ok(outcome) = interpret::run(&program) else { continue };
        let trivial = risky && outcome.iterations < 4;
        if !trivial && independent == (outcome.truth == Truth::Independent) {
            return (program, outcome);
        }
    }
}

fn selected_lines(source: &str) -> [usize; 2] {
    let before = |mark| source.lines().take_while(|line| line.trim() != mark).count();
    [before("// [") + 2, before("// ]")]
}
