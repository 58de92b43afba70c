//! Makes up a parallel loop over C's rarer types: complex numbers, unions, bit-fields, packed and aligned
//! structs and pointers to functions, with recursion, `memcmp`, `memmove` and random numbers.
//!
//! Each iteration writes only its own elements, and no value is unspecified, so the original program is the judge.

mod calls;
mod records;
mod statements;

use fastrand::Rng;

use self::records::Record;
use crate::print::braced;
use crate::{Case, Truth};

const HEAD: &str = "#include <complex.h>\n#include <math.h>\n#include <stdint.h>\n#include <stdio.h>\n\
                    #include <stdlib.h>\n#include <string.h>\n\n";

/// How many elements of `rows` and of `text` each iteration has.
const WIDTH: usize = 8;

struct Inventor {
    random: Rng,
    name: String,
    /// What stands at file scope, above the loop and below it.
    above: Vec<String>,
    below: Vec<String>,
    /// What the driver does before its call.
    setup: Vec<String>,
    /// The type of the loop's items.
    item: Record,
    /// Whether pointers may lead to functions that no kernel can have.
    has_host_targets: bool,
    /// How many names have been made up.
    names: usize,
}

impl Inventor {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.u32(..choices.len() as u32) as usize].clone()
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.random.u8(..100) < percent
    }

    fn local(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    fn global(&mut self, stem: &str) -> String {
        format!("{}_{}", self.name.clone(), self.local(stem))
    }
}

pub fn case(seed: u64) -> Case {
    let (name, random) = (format!("typed_{seed}"), Rng::with_seed(seed));
    let (above, below, setup, item) = Default::default();
    let mut inventor = Inventor {
        random,
        name: name.clone(),
        above,
        below,
        setup,
        item,
        has_host_targets: seed % 5 == 4,
        names: 0,
    };
    inventor.above.push(format!(
        "static inline unsigned {name}_whole(double x) {{ return x > -1e6 && x < 1e6 ? (unsigned)(int)(4 * x) : 7u; }}"
    ));
    inventor.item = inventor.record(0, false);
    let ty = inventor.item.name.clone();

    let count = inventor.random.u8(3..=6);
    let statements = Vec::from_iter((0..count).map(|_| inventor.statement()));
    let body =
        [vec!["unsigned u = in[i];".to_owned()], statements, vec!["out[i] += u;".to_owned()]];
    let mut selection = format!("for (int i = 0; i < n; i++) {}", braced(body.concat()));
    if seed % 4 == 3 {
        let host = [
            "const int i = round * 5;".to_owned(),
            "unsigned u = out[i];".to_owned(),
            inventor.statement(),
            "out[i + 1] += u;".to_owned(),
        ];
        selection = format!(
            "for (int round = 0; round < 2; round++) {}",
            braced([selection, braced(host)])
        );
    }
    let source = format!(
        "{HEAD}{}\n\nvoid {name}(int n, const unsigned *in, const {ty} *given, {ty} *items, short *rows, unsigned char *text, unsigned *out) {{\n\
         // [\n{selection}\n// ]\n}}\n\n{}\n",
        inventor.above.join("\n"),
        inventor.below.join("\n"),
    );

    let places =
        Vec::from_iter(inventor.item.numbers.iter().flat_map(|number| number.each_place()));
    let filled = places.iter().zip(1..).map(|((path, kind), at)| {
        format!(
            "items[at]{path} = {};",
            kind.made_of(&format!("(unsigned)datum(at, 7919, {at} * 104729, 1000003)"))
        )
    });
    let absorbed = places.iter().map(|(path, kind)| {
        format!("absorb({});", kind.digest(&name, &format!("items[at]{path}")))
    });
    let n = inventor.pick(&[19, 64, 150]);
    let lines = [
        format!("const int n = {n};"),
        format!("{ty} *items = aligned_alloc(64, (sizeof *items * (n + 1) + 63) / 64 * 64);"),
        "memset(items, 0, sizeof *items * (n + 1));".to_owned(),
        "unsigned *in = reserve(4, 0, n), *out = reserve(4, 0, n);".to_owned(),
        format!(
            "short *rows = reserve(2, 0, n * {WIDTH});\nunsigned char *text = reserve(1, 0, n * {WIDTH});"
        ),
        "for (int at = 0; at < n; at++) in[at] = at * 2654435761u >> 7;".to_owned(),
        format!(
            "for (int at = 0; at < n * {WIDTH}; at++) rows[at] = datum(at, at, 1, 3) * 255 - 200, text[at] = datum(at, at / 5, 0, 3) * 100;"
        ),
        format!("for (int at = 0; at <= n; at++) {}", braced(filled)),
        inventor.setup.join("\n"),
        format!("{name}(n, in, items + n, items, rows, text, out);"),
        format!("for (int at = 0; at < n; at++) {}", braced(absorbed)),
        format!(
            "for (int at = 0; at < n * {WIDTH}; at++) absorb(rows[at]), absorb(text[at]), absorb(out[at / {WIDTH}]);"
        ),
        format!("free(items), free(in), free(out), free(rows), free(text), report(\"{name}\");"),
    ];
    let driver = format!("static void run_{seed}(void) {}\n", braced(lines));
    Case { seed, name, truth: Truth::Independent, expected: None, source, driver }
}
