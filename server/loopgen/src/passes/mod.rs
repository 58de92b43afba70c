//! Makes up a loop whose iterations hand values on, end it early, or have memory of their own.
//!
//! All that is stored lies between 0 and 999, so that each subscript stays in bounds even where two
//! arrays overlap. The original program is the judge of the result.

mod exits;
mod handed_on;
mod scratch;

use fastrand::Rng;

use crate::print::braced;
use crate::{Case, Truth};

/// `a` has `n` elements and `table` 1,000. Each iteration has 8 of `own` and of `list`, and one of `sums` and `reals`.
const PARAMETERS: &str = "int n, int m, int *a, const int *table, int *own, int *list, int *sums, double *reals, int *work";

const HEAD: &str = "#include <assert.h>\n#include <stdio.h>\n#include <stdlib.h>\n\nvoid absorb(long long value);\n\n";

#[derive(Default)]
struct Inventor {
    random: Rng,
    name: String,
    /// What stands at file scope, before the loop, in its body and after it.
    helpers: Vec<String>,
    before: Vec<String>,
    body: Vec<String>,
    after: Vec<String>,
    /// What the loop's condition tests besides its counter.
    tests: Vec<String>,
    /// Expressions between 0 and 999 that the next statement may use.
    values: Vec<String>,
    is_falling: bool,
    names: usize,
    stores: usize,
}

impl Inventor {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.u32(..choices.len() as u32) as usize].clone()
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.random.u8(..100) < percent
    }

    fn fresh(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    fn value(&mut self) -> String {
        let known = self.values.clone();
        let (first, second) = (self.pick(&known), self.pick(&known));
        match self.random.u8(..8) {
            0 => format!("table[{first}]"),
            1 => format!("(({first} + {second}) % 1000)"),
            _ => first,
        }
    }

    fn test(&mut self) -> String {
        let (value, limit) = (self.value(), self.random.u32(100..900));
        match self.random.u8(..5) {
            0 => format!("{value} % 3 == 1"),
            1 => format!("({value} > {limit} && a[i] % 4)"),
            2 => format!("{value} * 0.5 + 1 < {limit}"),
            _ => format!("{value} > {limit}"),
        }
    }

    /// A statement, often under a test or in a short loop.
    fn sometimes(&mut self, statement: String) -> String {
        match self.random.u8(..10) {
            0..=3 => format!("if ({}) {}", self.test(), braced([statement])),
            4 => format!("for (int j = 0; j < 2; j++) {}", braced([statement])),
            5 => format!("for (int j = 0; j < {} % 3; j++) {}", self.value(), braced([statement])),
            6 => format!(
                "switch ({} % 3) {{ case 1: break; default: {} }}",
                self.value(),
                braced([statement])
            ),
            _ => statement,
        }
    }

    /// Stores an integer in the iteration's own elements, and lets later statements use it.
    fn show(&mut self, integer: &str) {
        let name = self.fresh("v");
        self.body
            .push(format!("const int {name} = (int)((unsigned long long)({integer}) % 1000);"));
        self.body.push(format!("own[8 * i + {}] = {name};", self.stores % 8));
        self.stores += 1;
        self.values.push(name);
    }

    /// Declares a variable before the loop, which is mostly read after it.
    fn variable(&mut self, ty: &str, stem: &str, start: &str) -> String {
        let name = self.fresh(stem);
        self.before.push(format!("{ty} {name} = {start};"));
        self.after.push(format!("absorb((long long){name});"));
        name
    }

    fn nest(&mut self) -> String {
        let (mut body, tests) = (self.body.clone(), self.tests.concat());
        let is_declared = self.chance(60);
        if !is_declared {
            self.before.push("int i = 0;".to_owned());
            self.after.push("absorb(i);".to_owned());
        }
        let start = if is_declared { "int i" } else { "i" };
        let has_continue = body.iter().any(|line| line.contains("continue"));
        let header = match self.random.u8(..6) {
            _ if self.is_falling => format!("for ({start} = n - 1; i >= 0{tests}; i--)"),
            0 => format!("for ({start} = 1; i <= n - 1{tests}; ++i)"),
            1 => format!("for ({start} = 0; i != n{tests}; i += 1)"),
            2 if !body.iter().any(|line| line.contains("sums[")) => {
                format!("for ({start} = 2; n > i{tests}; i += 2)")
            }
            3 if !is_declared && !has_continue => {
                body.push("i++;".to_owned());
                format!("while (i < n{tests})")
            }
            _ => format!("for ({start} = 0; i < n{tests}; i++)"),
        };
        format!("// [\n{header} {}\n// ]", braced(body))
    }
}

pub fn case(seed: u64) -> Case {
    let (name, mut random) = (format!("passes_{seed}"), Rng::with_seed(seed));
    let (values, is_falling) =
        (["a[i]", "a[i]", "(i % 1000)"].map(str::to_owned).into(), random.u8(..5) == 0);
    let mut inventor =
        Inventor { random, name: name.clone(), values, is_falling, ..Inventor::default() };
    let is_search = seed % 4 == 1;
    if is_search {
        inventor.search();
    } else if seed % 4 == 2 {
        inventor.scratch();
        inventor.reduction();
    } else {
        inventor.handing_on();
    }
    let nest = inventor.nest();
    let used = "absorb(m + *a + *table + *own + *list + *sums + *work + (int)*reals);".to_owned();
    let Inventor { mut random, helpers, before, after, .. } = inventor;
    let body = braced([before, vec![nest], after, vec![used]].concat());
    let source = format!("{HEAD}{}void {name}({PARAMETERS}) {body}\n", helpers.concat());

    let count = match random.u8(..12) {
        0 => random.u32(1..70),
        1 => 64 * random.u32(2..5),
        2 | 3 if is_search => random.u32(4090..4300),
        _ => random.u32(70..330),
    };
    let (width, overlap) =
        (random.u32(1..12), if random.u8(..100) < 12 { random.u32(1..=4) } else { 0 });
    let call = format!("run_passes(\"{name}\", {name}, {seed}, {count}, {width}, {overlap});");
    let driver = format!("static void run_{seed}(void) {}\n", braced([call]));
    Case { seed, name, truth: Truth::Block, expected: None, source, driver }
}
