//! A block's loops, of which most can become kernels.

use super::Inventor;
use crate::print::braced;

impl Inventor {
    fn shifted(&mut self, index: &str) -> String {
        format!("{index}{}", self.pick(&["", "", "", " - 1", " + 1", " - 2"]))
    }

    /// An array that is taken for a square, or a table of rows.
    fn plane(&mut self) -> &'static str {
        if self.has_rows && self.random.bool() { self.table() } else { self.array() }
    }

    fn near(&mut self, plane: &str) -> String {
        cell(plane, &self.shifted("i"), &self.shifted("j"))
    }

    /// Any element near `i`, or near `(i, j)`.
    pub fn element(&mut self, is_plane: bool) -> String {
        if !is_plane {
            return format!("{}[{}]", self.array(), self.shifted("i"));
        }
        let plane = self.plane();
        self.near(plane)
    }

    fn assignment(&mut self, is_plane: bool) -> String {
        let place =
            if is_plane { cell(self.plane(), "i", "j") } else { format!("{}[i]", self.array()) };
        let [mut first, second] = [self.element(is_plane), self.element(is_plane)];
        if self.has_rare_paths && self.chance(10) {
            first = self.checked(&first);
        }
        format!(
            "{place} {} {first} * 3 {} ({second} >> 1) + {};",
            self.pick(&["=", "=", "+=", "^="]),
            self.pick(&["+", "-"]),
            self.pick(&["s", "u", "i", "7"])
        )
    }

    pub fn over(&mut self, counter: &str, end: &str, body: Vec<String>) -> String {
        let head = match self.random.u8(..8) {
            0 => format!("int {counter} = {end} - 2; {counter} >= 2; {counter}--"),
            1 => format!("int {counter} = 2; {counter} < {end} - 1; {counter} += 2"),
            2 => format!("int {counter} = {end} / 2; {counter} < {end} - 1; {counter}++"),
            _ => format!("int {counter} = 2; {counter} < {end} - 1; {counter}++"),
        };
        format!("for ({head}) {}", braced(body))
    }

    fn nest(&mut self) -> String {
        let (x, z, [left, right]) = (self.array(), self.array(), [self.plane(), self.plane()]);
        let here = cell(right, "i", "j");
        let (mut outer, inner) = match self.random.u8(..6) {
            0 => (vec![format!("{x}[i] = 1;")], format!("{x}[i] += {here} * {z}[j];")),
            1 => (Vec::new(), format!("{x}[j] = {x}[j] * 3 + {here};")),
            2 => (Vec::new(), format!("{here} = {} + {} * 5;", self.near(right), self.near(right))),
            3 => {
                let term = format!("{} += {here} * {z}[j * w + k];", cell(left, "i", "k"));
                (Vec::new(), self.over("k", "w", vec![term]))
            }
            _ => (Vec::new(), self.assignment(true)),
        };
        let (end, inner) =
            (self.pick(&["w", "w", "w", "(i + 2)"]), self.with_rare_path(vec![inner], true));
        outer.push(self.over("j", end, inner));
        if self.chance(25) {
            let again = self.assignment(true);
            outer.push(self.over("j", "w", vec![again]));
        }
        self.over("i", "w", outer)
    }

    /// Loops that count alike, which one kernel may run unless something leads from one into the next.
    pub fn neighbours(&mut self) -> String {
        let is_plane = self.chance(30);
        let (declared, start) =
            (self.pick(&["int ", "int ", ""]), self.pick(&["2", "2", "2 + (int)(s & 1)"]));
        let head = |counter, end| {
            format!("for ({declared}{counter} = {start}; {counter} < {end} - 1; {counter}++)")
        };
        let counters = if is_plane { "int i, j;" } else { "int i;" };
        let outside = if declared.is_empty() { counters } else { "" };
        let mut all = vec![format!("unsigned kept = u; {outside}"), "s ^= kept;".to_owned()];
        for _ in 0..self.random.u8(2..=4) {
            let [x, y, z] = [(); 3].map(|()| {
                if is_plane { cell(self.array(), "i", "j") } else { format!("{}[i]", self.array()) }
            });
            let s = self.scalar();
            let body = match self.random.u8(..14) {
                0 => self.assignment(is_plane),
                1 => format!("{s} += {x} >> 3;"),
                2 => format!("if ({x} > {s}) {s} = {x};"),
                3 | 4 => format!("kept = {y} + 1; {x} ^= kept;"),
                5 => format!("unsigned kept = {y} * 3; {x} += kept;"),
                6 => format!("{x} += kept;"),
                7 => format!("if ({y} & 1) {{ continue; }}\n{x} += 3;"),
                8 => format!("if ({y} & 2) kept = {x};"),
                _ => format!("{x} = {x} * 3 + ({y} >> 1) - {z} + {};", self.pick(&[s, "i", "7"])),
            };
            all.push(match is_plane {
                true => format!("{} {} {}", head("i", "w"), head("j", "w"), braced([body])),
                false => format!("{} {}", head("i", "size"), braced([body])),
            });
            all.extend(self.chance(20).then(|| format!("{} = 9;", self.pick(&["s", "u", "kept"]))));
        }
        all.extend(self.chance(40).then(|| "u += kept;".to_owned()));
        all.extend((declared.is_empty() && self.chance(40)).then(|| "s += i;".to_owned()));
        braced(all)
    }

    pub fn kernel(&mut self) -> String {
        let (x, y, s) = (self.array(), self.array(), self.scalar());
        let body = match self.random.u8(..13) {
            0..=3 => return self.nest(),
            12 if self.has_rows => return self.nest(),
            12 | 6 if self.has_rare_paths => return self.guarded_access(),
            4 => vec![format!("{s} += {x}[i] >> 3;")],
            5 => vec![format!("if ({x}[i] > {s}) {s} = {x}[i];")],
            6 => vec![format!("{x}[i] += {y}[pick[i]];")],
            7 => vec![format!("pick[i] = (int)({x}[i] % (unsigned)size);")],
            8 => vec![self.assignment(false), self.assignment(false)],
            _ => vec![self.assignment(false)],
        };
        let body = self.with_rare_path(body, false);
        self.over("i", "size", body)
    }
}

fn cell(plane: &str, row: &str, column: &str) -> String {
    match super::TABLES.contains(&plane) {
        true => format!("{plane}[{row}][{column}]"),
        false => format!("{plane}[({row}) * w + {column}]"),
    }
}
