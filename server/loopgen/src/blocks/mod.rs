//! Makes up a block: loops of all kinds over a few arrays, with host code between and around them.
//!
//! All arithmetic is unsigned, and all subscripts are in bounds by construction or behind a check,
//! so the original program is the judge of the result.

mod host;
mod kernels;
mod rare;

use fastrand::Rng;

use crate::print::braced;
use crate::{Case, Truth};

const ARRAYS: [&str; 4] = ["a", "b", "c", "d"];
const TABLES: [&str; 2] = ["p", "q"];

const PARAMETERS: &str = "unsigned *a, unsigned *b, unsigned *c, unsigned *d, unsigned **p, \
                          unsigned **q, int *pick, int w, int size";

const HEAD: &str = "#include <assert.h>\n#include <stdarg.h>\n#include <stdio.h>\n\
                    #include <stdlib.h>\n#include <string.h>\n#include <time.h>\n\n\
                    void absorb(long long value);\nvoid stir(unsigned *values, int count);\n\n";

struct Inventor {
    random: Rng,
    name: String,
    /// What stands at file scope.
    helpers: Vec<String>,
    /// How many loops of the host enclose the current statement.
    depth: usize,
    has_rows: bool,
    has_rare_paths: bool,
    /// Whether the host calls libraries, follows pointers to functions, and has memory of its own.
    has_calls: bool,
}

impl Inventor {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.u32(..choices.len() as u32) as usize]
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.random.u8(..100) < percent
    }

    fn array(&mut self) -> &'static str {
        self.pick(&ARRAYS)
    }

    fn table(&mut self) -> &'static str {
        self.pick(&TABLES)
    }

    fn scalar(&mut self) -> &'static str {
        self.pick(&["s", "u"])
    }

    /// The name that the next helper would get.
    fn next_name(&self, stem: &str) -> String {
        format!("{}_{stem}{}", self.name, self.helpers.len())
    }

    /// Adds a function, and gives its name.
    fn helper(&mut self, result: &str, stem: &str, parameters: &str, body: Vec<String>) -> String {
        let (name, body) = (self.next_name(stem), braced(body));
        self.helpers.push(format!("static {result} {name}({parameters}) {body}\n\n"));
        name
    }

    fn repeated(&mut self) -> String {
        let (t, times) = (format!("t{}", self.depth), self.random.u8(2..=4));
        self.depth += 1;
        let body = self.statements(3);
        self.depth -= 1;
        match self.random.bool() {
            true => format!("for (int {t} = 0; {t} < {times}; {t}++) {}", braced(body)),
            false => braced([
                format!("int {t} = {times};"),
                format!("while ({t}-- > 0 && s != 1) {}", braced(body)),
            ]),
        }
    }

    fn statements(&mut self, count: usize) -> Vec<String> {
        let statement = |_| match self.random.u8(..15) {
            0..=3 => self.host(),
            13 | 14 => self.neighbours(),
            4 | 5 => self.call(),
            6 | 7 if self.depth < 2 => self.repeated(),
            8 => format!("if (s & 4) {}", braced([self.kernel()])),
            _ => self.kernel(),
        };
        (0..count).map(statement).collect()
    }
}

pub fn case(seed: u64) -> Case {
    let (name, mut random) = (format!("block_{seed}"), Rng::with_seed(seed));
    let [has_rows, has_rare_paths, has_calls] =
        [35, 50, 50].map(|percent| random.u8(..100) < percent);
    let (helpers, depth) = Default::default();
    let mut inventor = Inventor {
        random,
        name: name.clone(),
        helpers,
        depth,
        has_rows,
        has_rare_paths,
        has_calls,
    };

    // A directive puts braces around the block, which would hide what that declares.
    let is_distributed = seed % 3 == 1;
    let (declaration, usage) = match has_calls && !is_distributed && inventor.chance(30) {
        true => (format!("unsigned middle = {}[w];", inventor.array()), "absorb(middle);"),
        false => Default::default(),
    };
    let block =
        [vec![inventor.kernel(), declaration], inventor.statements(1), vec![inventor.repeated()]];
    let body = [
        "unsigned s = 3, u = 5;".to_owned(),
        format!("// [\n{}\n// ]", block.concat().join("\n")),
        "absorb(s), absorb(u), absorb(*a), absorb(*b), absorb(*c), absorb(*d);".to_owned(),
        format!("absorb(**p), absorb(**q), absorb(pick[w] + size); {usage}"),
    ];
    let source =
        format!("{HEAD}{}void {name}({PARAMETERS}) {}\n", inventor.helpers.concat(), braced(body));

    // Now and then, two of the arrays overlap.
    let width = inventor.random.u32(7..=13);
    let overlap = if inventor.chance(16) { inventor.random.u32(1..=width * width) } else { 0 };
    let layout = inventor.pick(&["APART", "APART", "IN_ONE_PIECE", "WITHIN_AN_ARRAY"]);
    let call = format!("run_block(\"{name}\", {name}, {seed}, {width}, {overlap}, {layout});");
    let driver = format!("static void run_{seed}(void) {}\n", braced([call]));
    let case = Case { seed, name, truth: Truth::Block, expected: None, source, driver };
    if is_distributed { case.distributing(&ARRAYS[..3]) } else { case }
}
