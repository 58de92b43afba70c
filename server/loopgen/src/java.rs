//! Random Java programs, which the JVM itself judges. They aim at what Java defines and C does not:
//! overflow, shifts, casts, the order of evaluation, exceptions, and arrays that are one object.
//! Half of them also have [`objects`].

mod objects;

use fastrand::Rng;
use itertools::Itertools;

use self::objects::{Fields, NAMES, PARAMETERS, SHOWN};

const INTEGERS: [&str; 7] = ["int", "int", "int", "long", "byte", "short", "char"];
const NUMBERS: [&str; 9] =
    ["int", "int", "long", "byte", "short", "char", "float", "double", "double"];
const INTS: [&str; 12] = [
    "0",
    "1",
    "2",
    "3",
    "7",
    "-1",
    "31",
    "33",
    "255",
    "1103515245",
    "Integer.MAX_VALUE",
    "Integer.MIN_VALUE",
];
const LONGS: [&str; 4] = ["5L", "-64L", "0x9E3779B97F4A7C15L", "Long.MIN_VALUE"];
const REALS: [&str; 8] =
    ["0.5", "-0.0", "3.0e10", "0.1f", "-2.5f", "1e-3", "Double.NaN", "Float.POSITIVE_INFINITY"];

#[derive(Clone)]
struct Variable {
    name: String,
    ty: &'static str,
}

fn is_real(ty: &str) -> bool {
    matches!(ty, "float" | "double")
}

struct Inventor {
    random: Rng,
    inputs: Vec<Variable>,
    outputs: Vec<Variable>,
    /// Those that the body may change.
    locals: Vec<Variable>,
    /// The counters in scope, each of which stays below `n`.
    counters: Vec<String>,
    total: Variable,
    /// Whether the program may throw, or have a dependence.
    is_risky: bool,
    may_call: bool,
    has_objects: bool,
    fields: Fields,
    /// The variables in scope that hold a record.
    pairs: Vec<String>,
    names: usize,
}

impl Inventor {
    fn pick<T: Clone>(&mut self, all: &[T]) -> T {
        all[self.random.usize(..all.len())].clone()
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.random.u32(..100) < percent
    }

    fn risks(&mut self, percent: u32) -> bool {
        self.is_risky && self.chance(percent)
    }

    fn index(&mut self, depth: usize) -> String {
        let [first, other] = [(); 2].map(|()| self.pick(&self.counters.clone()));
        match self.random.u32(..10) {
            _ if self.risks(4) => format!(
                "{first} * {} - {}",
                self.pick(&["1", "n", "65536 * 65536"]),
                self.random.u32(..2)
            ),
            0 => format!("n - 1 - {first}"),
            1 => format!("{first} + {other}"),
            2 => format!("order[{first}]"),
            3 if depth > 0 => format!("{} & 15", self.typed("int", depth - 1)),
            4 if depth > 0 => format!("Math.floorMod({}, n)", self.typed("int", depth - 1)),
            5 => format!("({first} + 5) % n"),
            _ => first,
        }
    }

    fn leaf(&mut self, wants_integer: bool, depth: usize) -> String {
        let fitting = |all: &[Variable]| {
            all.iter()
                .filter(|variable| !wants_integer || !is_real(variable.ty))
                .cloned()
                .collect_vec()
        };
        let (locals, inputs) = (fitting(&self.locals), fitting(&self.inputs));
        match self.random.u32(..14) {
            _ if self.has_objects && self.chance(15) => self.object_leaf(wants_integer, depth),
            0..=2 if !locals.is_empty() => self.pick(&locals).name,
            3 if !locals.is_empty() => {
                let (name, value) = (self.pick(&locals).name, self.pick(&INTS));
                self.pick(&[
                    format!("{name}++"),
                    format!("(--{name})"),
                    format!("({name} += {value})"),
                ])
            }
            0..=7 if !inputs.is_empty() => {
                format!("{}[{}]", self.pick(&inputs).name, self.index(depth))
            }
            8 if !inputs.is_empty() => {
                let row = self.pick(&self.counters.clone());
                self.pick(&[
                    format!("rows[{row}][{row} % 3]"),
                    format!("rows[{row}].length"),
                    "order.length".to_owned(),
                ])
            }
            9 => self.pick(&LONGS).to_owned(),
            10 if !wants_integer => self.pick(&REALS).to_owned(),
            11 => self.pick(
                &[self.counters.clone(), vec!["scale".to_owned(), "LIMIT".to_owned()]].concat(),
            ),
            _ => self.pick(&INTS).to_owned(),
        }
    }

    fn typed(&mut self, ty: &str, depth: usize) -> String {
        let wants_integer = !is_real(ty) && self.chance(75);
        format!("({ty}) ({})", self.number(wants_integer, depth))
    }

    fn divisor(&mut self, depth: usize) -> String {
        let value = self.number(true, depth);
        if self.risks(25) { format!("({value})") } else { format!("({value} | 1)") }
    }

    fn number(&mut self, wants_integer: bool, depth: usize) -> String {
        let Some(depth) = depth.checked_sub(1).filter(|_| !self.chance(15)) else {
            return self.leaf(wants_integer, depth);
        };
        let left = self.number(wants_integer, depth);
        match self.random.u32(..14) {
            0..=3 => format!(
                "({left} {} {})",
                self.pick(&["+", "-", "*"]),
                self.number(wants_integer, depth)
            ),
            4 | 5 => {
                let operator = self.pick(&["<<", ">>", ">>>", "&", "|", "^"]);
                format!("({} {operator} {})", self.number(true, depth), self.number(true, depth))
            }
            6 => format!("({left} {} {})", self.pick(&["/", "%"]), self.divisor(depth)),
            7 | 8 => {
                let ty = if wants_integer { self.pick(&INTEGERS) } else { self.pick(&NUMBERS) };
                format!("(({ty}) {})", self.number(false, depth))
            }
            9 => format!("({} ? {left} : {})", self.test(depth), self.number(wants_integer, depth)),
            10 => format!(
                "Math.{}({left}, {})",
                self.pick(&["min", "max"]),
                self.number(wants_integer, depth)
            ),
            11 => self.pick(&[
                format!("Math.abs({left})"),
                format!("(- {left})"),
                format!("Math.round({left})"),
            ]),
            12 if self.may_call => {
                format!("mix({}, {})", self.typed("int", depth), self.typed("long", depth))
            }
            _ => match self.random.u32(..3) {
                0 => format!(
                    "Math.{}({}, {})",
                    self.pick(&["floorMod", "floorDiv"]),
                    self.number(true, depth),
                    self.divisor(depth)
                ),
                1 => format!(
                    "Long.{}({})",
                    self.pick(&["bitCount", "numberOfLeadingZeros"]),
                    self.number(true, depth)
                ),
                _ => format!("(~{})", self.number(true, depth)),
            },
        }
    }

    fn test(&mut self, depth: usize) -> String {
        let (left, right) =
            (self.number(false, depth), self.number(false, depth.saturating_sub(1)));
        let comparison = format!("{left} {} {right}", self.pick(&["<", "<=", "==", "!=", ">"]));
        match depth > 0 && self.chance(25) {
            true => format!(
                "(({comparison}) {} ({}))",
                self.pick(&["&&", "||", "^", "&"]),
                self.test(depth - 1)
            ),
            false => comparison,
        }
    }

    fn update(&mut self, place: &str, ty: &str) -> String {
        match self.random.u32(..6) {
            0 | 1 => format!("{place} = {};", self.typed(ty, 3)),
            2 if !is_real(ty) => format!(
                "{place} {}= {};",
                self.pick(&["<<", ">>", ">>>", "^", "|"]),
                self.number(true, 2)
            ),
            3 => format!("{place} {}= {};", self.pick(&["/", "%"]), self.divisor(1)),
            _ => format!("{place} {}= {};", self.pick(&["+", "-", "*"]), self.number(false, 2)),
        }
    }

    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    fn declaration(&mut self) -> String {
        let (name, ty) = (self.name("v"), self.pick(&NUMBERS));
        let line = format!("{} {name} = {};", self.pick(&[ty, "var"]), self.typed(ty, 2));
        self.locals.push(Variable { name, ty });
        line
    }

    fn store(&mut self) -> String {
        let (output, index) = (
            self.pick(&self.outputs.clone()),
            if self.risks(15) { self.index(1) } else { "i".to_owned() },
        );
        let place = format!("{}[{index}]", output.name);
        // Sums into a shared element happen in any order, which would change a float's last digits.
        if is_real(output.ty) && index != "i" {
            return format!("{place} = {};", self.typed(output.ty, 3));
        }
        self.update(&place, output.ty)
    }

    fn braced(&mut self, head: String, depth: usize) -> Vec<String> {
        let (known, pairs) = (self.locals.len(), self.pairs.len());
        let body = (0..self.random.usize(1..3)).flat_map(|_| self.statement(depth)).collect_vec();
        self.locals.truncate(known);
        self.pairs.truncate(pairs);
        [vec![format!("{head} {{")], indented(body), vec!["}".to_owned()]].concat()
    }

    fn statement(&mut self, depth: usize) -> Vec<String> {
        let line = match self.random.u32(..14) {
            _ if self.has_objects && self.chance(55) => return self.object_statement(),
            0 | 1 => self.declaration(),
            2..=4 => {
                let local = self.pick(&self.locals.clone());
                self.update(&local.name, local.ty)
            }
            5 | 6 if depth > 0 => {
                let head = format!("if ({})", self.test(1));
                return self.braced(head, depth - 1);
            }
            7 if depth > 0 => {
                let (local, end) = (self.name("j"), self.pick(&["3", "n", "i", "rows[i].length"]));
                self.counters.push(local.clone());
                let lines = self.braced(
                    format!("for (int {local} = 0; {local} < {end}; {local}++)"),
                    depth - 1,
                );
                self.counters.pop();
                return lines;
            }
            8 if depth > 0 => {
                let local = Variable { name: self.name("item"), ty: "int" };
                self.locals.push(local.clone());
                let lines = self.braced(format!("for (int {} : rows[i])", local.name), depth - 1);
                self.locals.pop();
                return lines;
            }
            9 if is_real(self.total.ty) => {
                format!("total = Math.max(total, {});", self.typed(self.total.ty, 2))
            }
            9 => format!("total += {};", self.typed(self.total.ty, 2)),
            10 => format!("counts[{} & 7] += {};", self.typed("int", 1), self.typed("int", 1)),
            11 if self.is_risky => {
                format!("if ({} == 77) throw new IllegalStateException();", self.typed("byte", 1))
            }
            12 => format!("if ({}) continue{};", self.test(0), self.pick(&["", " each"])),
            _ => self.store(),
        };
        vec![line]
    }
}

fn indented(lines: Vec<String>) -> Vec<String> {
    lines.into_iter().map(|line| format!("    {line}")).collect()
}

/// The name of its file and its text, as a fixture that uses the class `Data`.
pub fn java_fixture(seed: u64) -> (String, String) {
    let mut random = Rng::with_seed(seed);
    let mut variable = |name: &str, types: &[&'static str]| Variable {
        name: name.to_owned(),
        ty: types[random.usize(..types.len())],
    };
    let inputs = vec![variable("a", &INTEGERS), variable("b", &NUMBERS)];
    let outputs =
        vec![Variable { name: "x".to_owned(), ..inputs[1].clone() }, variable("y", &NUMBERS)];
    let total = variable("total", &["int", "long", "double", "float", "short"]);
    let [first, second, value] = [(); 3].map(|()| variable("", &NUMBERS).ty);
    let locals = vec![
        Variable { name: "p".to_owned(), ty: "int" },
        Variable { name: "q".to_owned(), ty: "long" },
    ];
    let counters = vec!["p".to_owned()];
    let is_risky = seed % 4 == 3;
    let mut inventor = Inventor {
        random,
        inputs: Vec::new(),
        outputs,
        locals,
        counters,
        total,
        is_risky,
        may_call: false,
        has_objects: false,
        fields: Fields { first, second, value },
        pairs: Vec::new(),
        names: 0,
    };
    let (mix, classes, arguments) =
        (inventor.typed("int", 3), inventor.classes(), inventor.arguments());
    inventor.has_objects = seed % 8 >= 4;
    (inventor.inputs, inventor.counters, inventor.may_call) = (inputs, vec!["i".to_owned()], true);
    inventor.locals.clear();
    let mut body = vec![inventor.declaration()];
    (0..inventor.random.usize(1..if inventor.has_objects { 8 } else { 5 }))
        .for_each(|_| body.extend(inventor.statement(2)));
    body.push(inventor.store());

    let head = inventor.pick(&[
        "int i = 0; i < n; i++",
        "int i = n - 1; i >= 0; i--",
        "int i = 1; i <= n - 2; i += 2",
        "int i = 0; i < order.length; ++i",
    ]);
    let mut lines =
        [vec![format!("each: for ({head}) {{")], indented(body), vec!["}".to_owned()]].concat();
    if seed % 5 == 4 {
        let swap = ["var old = b;", "b = x;", "x = old;", "scale += step * 1000000007;"]
            .map(str::to_owned);
        lines = [
            vec!["for (int step = 0; step < 3; step++) {".to_owned()],
            indented([lines, swap.to_vec()].concat()),
            vec!["}".to_owned()],
        ]
        .concat();
    }
    let arrays = inventor.inputs.iter().chain(&inventor.outputs).collect_vec();
    let made = arrays
        .iter()
        .map(|array| format!("{0}[] {1} = Data.{0}s(2 * n);", array.ty, array.name))
        .join("\n            ");
    let text = format!(
        "// expect: either
import java.util.*;
import java.util.concurrent.atomic.*;
import java.util.stream.*;

public class Random{seed} {{
    {classes}

    static final int LIMIT = 1 << 30;
    static int scale;

    static int mix(int p, long q) {{
        return {mix};
    }}

    static void random{seed}(int n, {parameters}, int[] order, int[][] rows, int[] counts,
            {PARAMETERS}) {{
        {total} total = 0;
        try {{
            // [
{body}
            // ]
        }} finally {{
            Data.show(total, scale, b, x, y, counts, {SHOWN});
        }}
    }}

    public static void main(String[] arguments) {{
        Data.seed({seed});
        for (int run = 0; run < 3; run++) {{
            int n = 20 + 7 * run;
            scale = run * 65537 - 3;
            {made}
            {arguments}
            int[][] rows = Data.jagged(n, 3);
            rows[1] = rows[0];
            if (run == 2 && {is_risky}) y = null;
            try {{
                random{seed}(n, a, b, run == 1 ? b : x, y, Data.permutation(n), rows, new int[8], {NAMES});
            }} catch (RuntimeException error) {{
                System.out.println(error.getClass());
            }}
        }}
    }}
}}
",
        parameters = arrays.iter().map(|array| format!("{}[] {}", array.ty, array.name)).join(", "),
        total = inventor.total.ty,
        body = indented(indented(indented(lines))).join("\n"),
    );
    (format!("Random{seed}.java"), text)
}
