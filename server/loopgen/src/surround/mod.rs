//! A random loop in random surroundings: macros, flags, directives, host threads, readers of `errno`,
//! and an edit after the extraction.
//!
//! Each iteration also computes a sum of terms that depend on the surroundings. That sum decides no
//! address and cannot overflow, so the program is valid under any of the flags and after any edit.
//! Only the plain program, built in the same way, tells what it prints.

mod directives;
mod flags;
mod terms;

use std::collections::BTreeMap;

use fastrand::Rng;
use itertools::Itertools;

use crate::model::{Program, Storage};
use crate::{Truth, driver, invented, print};
pub use flags::{GROUP_SIZE, group_flags};

const HARNESS: &str = include_str!("harness.c");
const HARNESS_HEADER: &str = include_str!("harness.h");

/// The replacement of a text that occurs once, also after an extraction.
#[derive(Clone, Debug)]
pub struct Edit {
    pub file: String,
    pub old: String,
    pub new: String,
}

#[derive(Clone, Debug, Default)]
pub struct Surrounded {
    pub seed: u64,
    /// That of the loop's function and of its file.
    pub name: String,
    /// The whole project. The loop stands between `// [` and `// ]`.
    pub files: BTreeMap<String, String>,
    pub compiler: &'static str,
    pub flags_at_extraction: Vec<String>,
    pub flags_at_build: Vec<String>,
    pub edit: Option<Edit>,
    /// Whether the edit or the build's flags may make it another program than the extracted one.
    pub has_changed: bool,
    /// Whether nothing is known that should keep the loop off the device.
    pub should_launch: bool,
    /// The kinds of surroundings that it has.
    pub kinds: Vec<&'static str>,
    has_threads: bool,
}

/// The parts of a project's text. `@` stands for the seed.
#[derive(Default)]
struct Parts {
    header: String,
    /// Before the loop's function.
    top: String,
    /// A source of its own.
    other: String,
    before: String,
    directives: String,
    /// The start of the loop's body, which adds to `sum` from `v`.
    body: String,
    after: String,
    /// What could be edited, as the kind, the old text and the new.
    edits: Vec<(&'static str, &'static str, &'static str)>,
}

struct Designer {
    random: Rng,
    case: Surrounded,
    parts: Parts,
}

impl Surrounded {
    pub fn new(seed: u64) -> Surrounded {
        // Three loops in four are independent.
        let (program, outcome) = invented(seed, seed % 4 != 3);
        let case = Surrounded {
            seed,
            name: program.name(),
            compiler: "gcc",
            should_launch: outcome.truth == Truth::Independent,
            ..Surrounded::default()
        };
        let random = Rng::with_seed(!seed);
        let mut designer = Designer { random, case, parts: Parts::default() };
        designer.case.has_threads = designer.has("host threads", 20);
        designer.terms();
        designer.flags();
        designer.observer();
        let is_reduction = designer.result();
        let wrapper = designer.directive(&program, outcome.is_disjoint, is_reduction);
        let main =
            designer.main_file(&program, wrapper) + &driver::function(&program, &outcome.ranges);
        designer.finish(main)
    }

    pub fn file_name(&self) -> String {
        format!("{}.c", self.name)
    }

    /// The first and the last line of the selection, counted from 1.
    pub fn lines(&self) -> [usize; 2] {
        crate::selected_lines(&self.files[&self.file_name()])
    }

    /// A C file that runs each case in a process of its own, and prints a line for each.
    pub fn main_of(cases: &[&Surrounded]) -> String {
        let calls = cases.iter().map(|Surrounded { seed, name, has_threads, .. }| {
            let threads = 1 + usize::from(*has_threads);
            format!("void start_{seed}(void);\nrun_case(\"{name}\", start_{seed}, {threads});")
        });
        format!("{HARNESS_HEADER}\n{HARNESS}\nint main(void) {}\n", print::braced(calls))
    }
}

impl Designer {
    fn chance(&mut self, percent: u8) -> bool {
        self.random.u8(..100) < percent
    }

    /// Draws whether the case has a kind of surroundings.
    fn has(&mut self, kind: &'static str, percent: u8) -> bool {
        let has = self.chance(percent);
        self.case.kinds.extend(has.then_some(kind));
        has
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.u32(..choices.len() as u32) as usize]
    }

    fn builds_with(&self, flag: &str) -> bool {
        self.case.flags_at_build.iter().any(|given| given == flag)
    }

    /// Stores `sum` where the digest finds it. Returns whether that is a reduction.
    fn result(&mut self) -> bool {
        if self.case.has_threads && self.has("memory that threads share", 60) {
            self.parts.before += "int lane = thread_number();\n";
            let update = "shared_bins[v & 7] += sum;\n";
            let way = self.random.u8(..if self.builds_with("-fopenmp") { 6 } else { 2 });
            self.case.should_launch &= way == 0;
            self.parts.body += &match way {
                0 => "shared_lanes[2 * v + lane] += sum;\n".to_owned(),
                1 => "__atomic_fetch_add(&shared_bins[v & 7], sum, __ATOMIC_RELAXED);\n".to_owned(),
                2 | 3 => format!("#pragma omp atomic\n{update}"),
                _ => format!("#pragma omp critical(bins)\n{update}"),
            };
            return false;
        }
        let is_reduction = self.chance(35);
        let (before, body, after) = match is_reduction {
            true => ("unsigned checksum = 0;\n", "checksum += sum;\n", "absorb(checksum);\n"),
            false => (
                "unsigned *marks = reserve(sizeof *marks, 0, MOST_MARKS);\n",
                "marks[v] = sum;\n",
                "absorb_marks(marks);\n",
            ),
        };
        self.parts.before += before;
        self.parts.body += body;
        self.parts.after += after;
        is_reduction
    }

    /// `wrapper` is a directive for the whole body.
    fn main_file(&self, program: &Program, wrapper: Option<&str>) -> String {
        let Parts { top, before, directives, body, after, .. } = &self.parts;
        let mut source = print::source(program);
        for global in program.stored(Storage::Global).filter(|_| self.case.has_threads) {
            let end = source.find(&format!("{};\n", global.name)).expect("it is declared");
            source.insert_str(source[..end].rfind('\n').map_or(0, |at| at + 1), "__thread ");
        }
        let (head, rest) = source.split_once("    // [\n").expect("there is a selection");
        let (header, rest) = rest.split_once('\n').expect("the loop has a body");
        let (statements, tail) = rest.split_once("    }\n    // ]\n").expect("the body has braces");
        let counter = &program.variable(program.selected.counter).name;
        let indented = |text: &str, width: usize| {
            text.lines().map(|line| format!("{:width$}{line}\n", "")).join("")
        };
        let first = format!("int v = (int){counter} + 3;\nunsigned sum = 1;\n{body}");
        let mut whole = indented(&first, 8) + statements;
        if let Some(directive) = wrapper {
            whole = format!(
                "        #pragma {directive}\n        {{\n{}        }}\n",
                indented(&whole, 4)
            );
        }
        let [before, directives, after] = [before, directives, after].map(|text| indented(text, 4));
        format!(
            "#include \"harness.h\"\n#include \"more_@.h\"\n\n{top}/* The loop. */\n\
             {head}{before}    // [\n{directives}{header}\n{whole}    }}\n    // ]\n{after}{tail}\n"
        )
    }

    fn finish(mut self, main: String) -> Surrounded {
        let seed = self.case.seed.to_string();
        let named = |text: &str| text.replace('@', &seed);
        let Parts { header, other, .. } = &self.parts;
        let mut files = BTreeMap::from([
            (self.case.file_name(), named(&(main + "\nvoid start_@(void) { run_@(); }\n"))),
            (named("more_@.h"), named(header)),
            ("harness.h".to_owned(), HARNESS_HEADER.to_owned()),
        ]);
        if !other.is_empty() {
            files.insert(named("more_@.c"), named(&format!("#include \"more_@.h\"\n{other}")));
        }
        if self.chance(35) {
            let edits = std::mem::take(&mut self.parts.edits);
            let is_harmless = self.chance(20);
            let (kind, old, new) = match is_harmless {
                true => ("an edit to a comment", "/* The loop. */", "/* The same loop. */"),
                false => self.pick(&edits),
            };
            let (old, new) = (named(old), named(new));
            let holders = files.iter().filter(|(_, text)| text.contains(&old));
            let Ok((file, _)) = holders.exactly_one() else { panic!("one file has the text") };
            self.case.edit = Some(Edit { file: file.clone(), old, new });
            self.case.kinds.push(kind);
            self.case.has_changed |= !is_harmless;
        }
        self.case.should_launch &= !self.case.has_changed;
        Surrounded { files, ..self.case }
    }
}
