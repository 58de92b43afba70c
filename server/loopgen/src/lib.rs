//! Random C loops whose result and dependences are known, and random blocks.
//!
//! A seed gives a loop with its input. An interpreter runs it, throws it away if it overflows, and
//! records what each iteration touches. That decides whether the loop has a dependence, and how
//! much of each array the C program allocates. All values are whole numbers, so results compare
//! exactly. Nothing here is shared with the analysis that these loops test.

mod arithmetic;
mod blocks;
mod driver;
mod history;
mod interpret;
mod invent;
mod java;
mod model;
mod print;
mod surround;

pub use driver::{FIRST_CASE_VARIABLE, batch_main};
pub use history::Truth;
pub use java::java_fixture;
pub use surround::{Edit, GROUP_SIZE, Surrounded, group_flags};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Case {
    pub seed: u64,
    /// The function that holds the loop. Every name at file scope ends in the seed.
    pub name: String,
    pub truth: Truth,
    /// The line that the case prints. For a block, only the original program tells.
    pub expected: Option<String>,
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
            expected: Some(format!("{} {}", program.name(), outcome.digest)),
            source: print::source(&program),
            driver: driver::function(&program, &outcome.ranges),
        }
    }

    pub fn block(seed: u64) -> Case {
        blocks::case(seed)
    }

    /// With the selection's first arrays spread over the devices, in a way that the seed chooses.
    pub fn distributed(mut self) -> Case {
        let [start, end] =
            ["// [\n", "// ]"].map(|mark| self.source.find(mark).expect("there is a selection"));
        let (before, selection) =
            (&self.source[..start], &self.source[start + "// [\n".len()..end]);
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
        let manner = ["block", "cyclic", "cyclic(3)", "block, dim(2)", "cyclic(2), dim(2)"]
            [self.seed as usize % 5];
        if !arrays.is_empty() {
            let directive =
                format!("#pragma kernlift offload distribute({manner} : {})", arrays.join(", "));
            self.source =
                format!("{before}// [\n{directive}\n{{\n{selection}}}\n{}", &self.source[end..]);
        }
        self
    }

    /// The name under which `batch_main` includes `source`.
    pub fn file_name(&self) -> String {
        format!("{}.c", self.name)
    }

    /// The first and the last line of the selection in `source`, counted from 1.
    pub fn lines(&self) -> [usize; 2] {
        selected_lines(&self.source)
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
