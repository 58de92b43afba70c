//! The statements of random Java programs that work with objects, arrays of their own, atomic numbers and streams.

use std::mem::{replace, take};

use super::{Inventor, NUMBERS, Variable, is_real};

/// The parameters that such statements use.
pub const PARAMETERS: &str = "Pair[] pairs, Link[] links, Cell[] cells, Pair unit, AtomicIntegerArray bins, AtomicLong ticks, LongAdder adder";
pub const NAMES: &str = "pairs, links, cells, unit, bins, ticks, adder";
/// What shows their results, and which objects are one.
pub const SHOWN: &str = "links, cells, bins, ticks, adder, Stream.of(links).filter(link -> link != null && link.pair() == unit).count(), \
    Stream.of(cells).filter(cell -> cell != null).map(cell -> cell.pair).collect(Collectors.toCollection(() -> \
    Collections.newSetFromMap(new IdentityHashMap<>()))).size()";

/// The types of the fields.
#[derive(Clone, Copy)]
pub struct Fields {
    pub first: &'static str,
    pub second: &'static str,
    pub value: &'static str,
}

impl Inventor {
    /// The classes. Their methods have only the variables `p` and `q`.
    pub(super) fn classes(&mut self) -> String {
        let Fields { first, second, value } = self.fields;
        let (mixed, is_risky) = (self.typed(second, 2), take(&mut self.is_risky));
        // This runs outside the loop too, where nothing may throw.
        let start = self.typed(value, 1);
        self.is_risky = is_risky;
        let compact = if self.chance(30) { "\n        Pair { first += 1; }" } else { "" };
        format!(
            "record Pair({first} first, {second} second) {{{compact}
        Pair mixed(Pair other) {{
            int p = (int) other.first();
            long q = (long) second;
            return new Pair(({first}) (first - other.second), {mixed});
        }}
    }}

    record Link(Pair pair, int tag) {{}}

    static class Cell {{
        {value} value;
        int count = 1;
        Pair pair;

        Cell(int p, long q) {{
            value = {start};
        }}

        int bump(int by) {{
            return count += by;
        }}

        public String toString() {{
            return (value + 0) + \" \" + count + \" \" + pair;
        }}
    }}"
        )
    }

    /// The statements that give the parameters their values in a run.
    pub(super) fn arguments(&self) -> String {
        let (Fields { first, second, .. }, is_risky) = (self.fields, self.is_risky);
        format!(
            "Pair[] pairs = new Pair[2 * n];
            Link[] links = new Link[n];
            Cell[] cells = new Cell[n];
            Arrays.setAll(pairs, k -> new Pair(Data.{first}s(1)[0], Data.{second}s(1)[0]));
            Arrays.setAll(cells, k -> new Cell(Data.ints(1)[0], k));
            Pair unit = pairs[3] = pairs[5];
            for (int k = 0; k < n; k += 2) cells[k].pair = pairs[k];
            if (run == 0 && {is_risky}) pairs[7] = null;
            if (run == 1 && {is_risky}) cells[4] = cells[9];
            if (run == 2 && {is_risky}) cells[5] = new Cell(1, 2) {{ int bump(int by) {{ return count -= by; }} }};
            var bins = new AtomicIntegerArray(Data.ints(8));
            var ticks = new AtomicLong(run);
            var adder = new LongAdder();"
        )
    }

    fn pair(&mut self, depth: usize) -> String {
        let Fields { first, second, .. } = self.fields;
        match self.random.u32(..8) {
            0 | 1 if !self.pairs.is_empty() => self.pick(&self.pairs.clone()),
            2 => "unit".to_owned(),
            3 if depth > 0 => format!("{}.mixed({})", self.pair(depth - 1), self.pair(depth - 1)),
            4 if depth > 0 => {
                format!("({} ? {} : {})", self.test(0), self.pair(depth - 1), self.pair(depth - 1))
            }
            5 | 6 if depth > 0 => format!(
                "new Pair({}, {})",
                self.typed(first, depth - 1),
                self.typed(second, depth - 1)
            ),
            _ => format!("pairs[{}]", self.index(0)),
        }
    }

    /// A number from an object, or from the bits of another.
    pub(super) fn object_leaf(&mut self, wants_integer: bool, depth: usize) -> String {
        let (name, ty) =
            self.pick(&[("first", self.fields.first), ("second()", self.fields.second)]);
        match self.random.u32(..8) {
            0 => format!("Float.floatToIntBits({})", self.typed("float", depth)),
            1 => format!("Double.doubleToLongBits({})", self.typed("double", depth)),
            2 if !wants_integer => format!("Float.intBitsToFloat({})", self.typed("int", depth)),
            3 => format!("({} == {} ? 1 : 0)", self.pair(0), self.pair(0)),
            _ if wants_integer && is_real(ty) => format!("((long) {}.{name})", self.pair(depth)),
            _ => format!("{}.{name}", self.pair(depth)),
        }
    }

    fn scratch(&mut self) -> String {
        let (name, ty, index) =
            (self.name("s"), self.pick(&NUMBERS), self.pick(&self.counters.clone()));
        let (dimensions, value, rows) = match self.random.u32(..6) {
            0 => ("[]", format!("{{{}, 0, {}, 1}}", self.typed(ty, 1), self.typed(ty, 1)), ""),
            1 => ("[]", format!("new {ty}[n]"), ""),
            2 => ("[]", format!("new {ty}[] {{0, {}, 2, 3}}.clone()", self.typed(ty, 1)), ""),
            3 => ("[][]", format!("new {ty}[2][n % 3 + 4]"), "[i & 1]"),
            _ => ("[]", format!("new {ty}[4]"), ""),
        };
        let open = if self.risks(30) {
            format!("order[{index}] - 1")
        } else {
            format!("order[{index}] % 4")
        };
        for subscript in ["1", &open] {
            self.locals.push(Variable { name: format!("{name}{rows}[{subscript}]"), ty });
        }
        match value.strip_suffix(".clone()") {
            Some(original) => {
                format!("{ty}[] {name}Base = {original}, {name} = {name}Base.clone();")
            }
            None => format!("{ty}{dimensions} {name} = {value};"),
        }
    }

    /// A stream, whose lambdas use only what never changes.
    fn stream(&mut self) -> Vec<String> {
        let (at, counter) = (self.name("at"), self.name("k"));
        let counters = replace(&mut self.counters, vec![at.clone(), counter.clone()]);
        let unchanging = self.inputs[..1].to_vec();
        let outer =
            (take(&mut self.locals), take(&mut self.pairs), replace(&mut self.inputs, unchanging));
        let mut stream = self
            .pick(&[format!("IntStream.range(0, {at})"), "IntStream.rangeClosed(1, 3)".to_owned()]);
        if self.chance(30) {
            stream += &format!(".filter({counter} -> {})", self.test(0));
        }
        let (ty, word) = self.pick(&[("int", ""), ("long", "ToLong"), ("double", "ToDouble")]);
        let end =
            self.pick(&["sum()", "sum()", "max().orElse(5)", "reduce(1, (u, w) -> u * 3 - w)"]);
        let (name, gives_value) = (self.name("v"), self.chance(70));
        let line = match gives_value {
            true => format!(
                "{ty} {name} = {stream}.map{word}({counter} -> {}).{end};",
                self.typed(ty, 2)
            ),
            false => format!(
                "{stream}.forEach({counter} -> counts[{} & 7] += {counter});",
                self.typed("int", 1)
            ),
        };
        (self.counters, (self.locals, self.pairs, self.inputs)) = (counters, outer);
        self.locals.extend(gives_value.then_some(Variable { name, ty }));
        vec![format!("int {at} = i;"), line]
    }

    pub(super) fn object_statement(&mut self) -> Vec<String> {
        let line = match self.random.u32(..14) {
            0 | 1 => {
                let (name, value) = (self.name("pair"), self.pair(2));
                self.pairs.push(name.clone());
                format!("Pair {name} = {value};")
            }
            2 if !self.pairs.is_empty() => {
                format!("{} = {};", self.pick(&self.pairs.clone()), self.pair(2))
            }
            2 | 3 => format!("links[i] = new Link({}, {});", self.pair(1), self.typed("int", 1)),
            4 => format!(
                "cells[i].pair = cells[i].pair == null ? {} : cells[i].pair.mixed(unit);",
                self.pair(1)
            ),
            5 | 6 => {
                let (name, is_new) = (self.name("cell"), self.chance(30));
                let value = match is_new {
                    true => format!("new Cell({}, 7)", self.typed("int", 1)),
                    false => {
                        format!("cells[{}]", self.pick(&["i", "i", "i", "i", "i", "order[i]"]))
                    }
                };
                self.locals.push(Variable { name: format!("{name}.value"), ty: self.fields.value });
                self.locals.push(Variable { name: format!("{name}.count"), ty: "int" });
                format!("Cell {name} = {value};")
            }
            7 => format!("cells[i].count *= cells[i].bump({});", self.typed("int", 1)),
            8 | 9 => self.scratch(),
            10 | 11 => match self.random.u32(..4) {
                0 => format!(
                    "bins.addAndGet({} & 7, {});",
                    self.typed("int", 1),
                    self.typed("int", 1)
                ),
                1 => format!("bins.getAndDecrement({} & 7);", self.typed("int", 1)),
                2 => format!("ticks.accumulateAndGet({}, Math::max);", self.typed("long", 1)),
                _ => format!("adder.add({});", self.typed("long", 1)),
            },
            _ => return self.stream(),
        };
        vec![line]
    }
}
