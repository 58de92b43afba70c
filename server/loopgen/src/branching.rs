//! Makes up an iteration that goes its own way: branches, inner loops, jumps and helpers, on numbers of
//! all widths. A CPU device runs such iterations as the lanes of vectors.
//!
//! Signed and floating-point values are kept small, and subscripts in bounds, so the original program
//! is the judge of the result.

use fastrand::Rng;

use crate::print::braced;
use crate::{Case, Truth};

const UNSIGNED: [&str; 7] = ["u", "v", "byte", "wide", "half", "pair.key", "own[1]"];
const REAL: [&str; 4] = ["f", "d", "pair.weight", "d"];
const LOCALS: &str = "unsigned v = 7; unsigned char byte = u; unsigned long long wide = u * 77777777777u; \
                      unsigned short half; int s = (int)(u % 41) - 20; float f = s * 0.37f; double d = 1.5;";
/// How each body's variables are summed up.
const DIGEST: &str = "(u + 3 * v + byte + (unsigned)(wide >> 7) + half + s + pair.key + own[0] + own[1] + own[2] \
                      + (unsigned)(int)(f * 1024) + (unsigned)(long long)((d + pair.weight) * 1e9))";

struct Inventor {
    random: Rng,
    name: String,
    helpers: Vec<String>,
    /// The counters of the loops around the current statement, each from 0 to below 8.
    counters: Vec<String>,
    /// What leaves the current body early.
    way_out: &'static str,
    depth: usize,
    /// Whether some subscripts have no bound that a formula gives, so that the kernel checks them.
    is_unbounded: bool,
}

impl Inventor {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.u32(..choices.len() as u32) as usize]
    }

    fn counter(&mut self) -> String {
        self.random.choice(self.counters.iter().cloned()).unwrap_or("2".to_owned())
    }

    fn load(&mut self) -> String {
        let (k, name) = (self.counter(), self.name.clone());
        match self.random.u8(..if self.is_unbounded { 12 } else { 9 }) {
            0 => "in[i]".to_owned(),
            1 => format!("in[i * 8 + {k}]"),
            2 => format!("in[{k} * n + i]"),
            3 => format!("in[{k} + row]"),
            4 => format!("(i > {k} ? in[i - {k} - 1] : 5)"),
            5 => format!("{name}_table[{} % 64]", self.pick(&UNSIGNED)),
            6 => format!("{name}_table[(i + {k}) % period]"),
            7 => format!("{name}_table[i + {k} > 63 ? 63 : i + {k}]"),
            9 | 10 => format!("in[{name}_ones({})]", self.pick(&UNSIGNED)),
            11 => format!("in[i + {name}_ones(in[{name}_ones({})])]", self.pick(&UNSIGNED)),
            _ => format!("own[{} % 3]", self.pick(&["u", "v", "i"])),
        }
    }

    fn unsigned(&mut self, depth: u8) -> String {
        if depth == 0 {
            return match self.random.u8(..8) {
                0..=2 => self.load(),
                3 => format!("(unsigned){}", self.pick(&["i", "n", "s", "row", "3"])),
                4 => format!("(unsigned){}", self.counter()),
                _ => format!("(0u + {})", self.pick(&UNSIGNED)),
            };
        }
        let (a, b) = (self.unsigned(depth - 1), self.unsigned(depth - 1));
        match self.random.u8(..12) {
            0 => format!("({} ? {a} : {b})", self.test(depth - 1)),
            1 => format!("({b} % 5 ? {a} / ({b} % 5) : 1)"),
            2 => format!("({a} {} ({b} & 15))", self.pick(&["<<", ">>"])),
            3 => format!("(unsigned){}", self.test(depth - 1)),
            4 => format!("(unsigned)(int){}", self.pick(&REAL)),
            5 => format!("~{a}"),
            _ => format!("({a} {} {b})", self.pick(&["+", "-", "*", "^", "&", "|"])),
        }
    }

    fn real(&mut self, depth: u8) -> String {
        if depth == 0 {
            return match self.random.u8(..5) {
                0 => format!("(float)({} % 99)", self.unsigned(0)),
                1 => self.pick(&["0.1f", "0.3", "(s * 0.5f)"]).to_owned(),
                _ => self.pick(&REAL).to_owned(),
            };
        }
        let (a, b) = (self.real(depth - 1), self.real(depth - 1));
        match self.random.u8(..8) {
            0 => format!("({} ? {a} : {b})", self.test(depth - 1)),
            1 => format!("({a} / (1 + {b} * {b}))"),
            2 => format!("({a} > 0 ? {}({a}) : -{b})", self.pick(&["sqrtf", "sqrt", "floor"])),
            _ => format!("({a} {} {b})", self.pick(&["+", "-", "*"])),
        }
    }

    fn test(&mut self, depth: u8) -> String {
        match self.random.u8(..if depth == 0 { 6 } else { 9 }) {
            0 => format!("({} {} {})", self.real(0), self.pick(&["<", ">=", "!="]), self.real(0)),
            1 => format!("({} > 2)", self.counter()),
            2 => format!("(s {} 3)", self.pick(&["<", ">"])),
            3 => self.pick(&["(n > 9)", "(i > 20)", "(row == 1)"]).to_owned(),
            4 | 5 => format!("({} % {} == 1)", self.unsigned(depth), self.pick(&[2, 3, 17])),
            6 => format!("!{}", self.test(depth - 1)),
            _ => format!(
                "({} {} {})",
                self.test(depth - 1),
                self.pick(&["&&", "||"]),
                self.test(depth - 1)
            ),
        }
    }

    fn repeated(&mut self) -> String {
        let k = format!("k{}", self.depth);
        let end = self.pick(&["3", "limit", "limit", "(int)(v % 8)", "i % 7"]);
        self.counters.push(k.clone());
        let body = self.block();
        self.counters.pop();
        match self.random.u8(..6) {
            0 => braced([format!("int {k} = -1;"), format!("while (++{k} < {end}) {body}")]),
            1 => braced([format!("int {k} = 0;"), format!("do {body} while (++{k} < {end});")]),
            2 => braced([format!("int {k};"), format!("for ({k} = 1; {k} < {end}; {k}++) {body}")]),
            _ => format!("for (int {k} = 0; {k} < {end}; {k}++) {body}"),
        }
    }

    /// A call of a new helper, which changes a variable through a pointer and may return early.
    fn call(&mut self) -> String {
        let outer = (std::mem::take(&mut self.counters), self.way_out);
        self.way_out = "return pair;";
        let body = [
            self.locals(),
            self.block(),
            format!("*through += {DIGEST};"),
            "return pair;".to_owned(),
        ];
        (self.counters, self.way_out) = outer;
        let (name, helper) =
            (self.name.clone(), format!("{}_help{}", self.name, self.helpers.len()));
        let parameters = "int i, int row, int n, int limit, int period, const unsigned *in, unsigned u, unsigned *through";
        self.helpers
            .push(format!("static {name}_pair {helper}({parameters}) {}\n\n", braced(body)));
        let (value, changed) = (self.unsigned(0), self.pick(&["&v", "&own[2]", "own"]));
        format!("pair = {helper}(i, row, n, limit, period, in, {value}, {changed});")
    }

    fn locals(&self) -> String {
        format!(
            "{LOCALS} unsigned own[3] = {{1, u}}; {}_pair pair = {{u, 2}}; half = 9;",
            self.name
        )
    }

    fn statement(&mut self) -> String {
        let has_room = self.depth < 3;
        match self.random.u8(..20) {
            0..=2 if has_room => format!("if ({}) {}", self.test(1), self.block()),
            3 if has_room => {
                format!("if ({}) {} else {}", self.test(1), self.block(), self.block())
            }
            4..=6 if has_room => self.repeated(),
            7 if has_room && self.helpers.len() < 2 => self.call(),
            8 | 9 if !self.counters.is_empty() => {
                format!("if ({}) {}", self.test(1), self.pick(&["break;", "continue;"]))
            }
            10 if self.counters.is_empty() || self.way_out != "continue;" => {
                format!("if ({}) {}", self.test(1), self.way_out)
            }
            11 if self.way_out == "continue;" => {
                format!("side[(row * 8 + {}) * n + i] += {};", self.counter(), self.unsigned(1))
            }
            17 if has_room => {
                let (selector, cases) =
                    (self.pick(&["s", "v % 4", "row"]), [(); 3].map(|()| self.block()));
                let [first, other, last] = cases;
                format!(
                    "switch ({selector}) {{ case 1: case 3: {first} break; default: {other} break; case 2: {last} }}"
                )
            }
            18 => format!("s = (s - 9) {} ((int)(v % 9) * 2 - 7);", self.pick(&["%", "/"])),
            12 => format!(
                "s = (s * 7 + (int)({} % 50)) {} 23;",
                self.unsigned(1),
                self.pick(&["%", "/"])
            ),
            13 => format!("own[{} % 3] ^= {};", self.pick(&["u", "i", "2"]), self.unsigned(1)),
            14 => format!("u += {} ? v++ : (byte -= 3);", self.test(0)),
            15 | 16 => {
                format!("{} = {}_kept({});", self.pick(&REAL), self.name.clone(), self.real(2))
            }
            _ => format!(
                "{} {} {};",
                self.pick(&UNSIGNED),
                self.pick(&["=", "+=", "^="]),
                self.unsigned(2)
            ),
        }
    }

    fn block(&mut self) -> String {
        self.depth += 1;
        let body = Vec::from_iter((0..self.random.u8(1..=3)).map(|_| self.statement()));
        self.depth -= 1;
        braced(body)
    }
}

pub fn case(seed: u64) -> Case {
    let name = format!("branching_{seed}");
    let (random, helpers, counters) = (Rng::with_seed(seed), Vec::new(), Vec::new());
    let mut inventor = Inventor {
        random,
        name: name.clone(),
        helpers,
        counters,
        way_out: "continue;",
        depth: 0,
        is_unbounded: seed % 3 == 1,
    };
    let (rows, n) = (inventor.pick(&[1, 1, 6, 70]), inventor.pick(&[16, 37, 150, 2100]));
    let (has_sum, limit) = (inventor.random.u8(..4) == 0, inventor.pick(&[0, 5, 8, 8]));
    let body = [
        "unsigned u = in[i] + row;".to_owned(),
        inventor.locals(),
        inventor.repeated(),
        inventor.statement(),
        inventor.statement(),
        format!("{} += {DIGEST};", if has_sum { "sum" } else { "out[row * n + i]" }),
    ];
    let nest = format!(
        "{}for (int i = 0; i < n; i++) {}",
        if rows > 1 { "for (int row = 0; row < rows; row++) " } else { "" },
        braced(body)
    );
    let source = format!(
        "#include <math.h>\n\ntypedef struct {{ unsigned key; float weight; }} {name}_pair;\n\
         static unsigned {name}_table[64];\n\n\
         static int {name}_ones(unsigned bits) {{ int count = 0; while (count < 9 && (bits >> count & 1)) count++; return count; }}\n\n\
         static double {name}_kept(double x) {{ if (x > 99) return 9; if (x < -99) return -7.5f; return x * x < 1e-6 ? 1 : x; }}\n\n{}\
         unsigned {name}(int rows, int n, int limit, int period, const unsigned *in, unsigned *side, unsigned *out) {{\n\
         unsigned sum = 0;\n{}// [\n{nest}\n// ]\nreturn sum;\n}}\n",
        inventor.helpers.concat(),
        if rows > 1 { "" } else { "const int row = rows - 1;\n" },
    );
    let driver = format!(
        "static void run_{seed}(void) {}\n",
        braced([
            format!("const int rows = {rows}, n = {n}, count = 8 * n + rows, all = 9 * rows * n;"),
            "unsigned *in = reserve(4, 0, count), *out = reserve(4, 0, all);".to_owned(),
            "for (int at = 0; at < count; at++) in[at] = at / 5 * 2654435761u >> 9;".to_owned(),
            format!("for (int at = 0; at < 64; at++) {name}_table[at] = at * at + 1;"),
            format!("absorb({name}(rows, n, {limit}, 61, in, out + rows * n, out));"),
            "for (int at = 0; at < all; at++) absorb(out[at]);".to_owned(),
            format!("free(in), free(out), report(\"{name}\");"),
        ])
    );
    Case { seed, name, truth: Truth::Independent, expected: None, source, driver }
}
