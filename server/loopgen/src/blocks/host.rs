//! What the host does between a block's loops.

use itertools::Itertools;

use super::{ARRAYS, Inventor, PARAMETERS, TABLES};
use crate::print::braced;

fn swap(ty: &str, x: &str, y: &str) -> String {
    braced([format!("{ty}held = {x};"), format!("{x} = {y};"), format!("{y} = held;")])
}

impl Inventor {
    fn position(&mut self) -> &'static str {
        self.pick(&["0", "3", "w", "size - 1", "size / 2", "s % (unsigned)size"])
    }

    pub fn host(&mut self) -> String {
        if self.has_rows && self.chance(30) {
            return self.with_rows();
        }
        if self.has_calls && self.chance(60) {
            return if self.random.bool() { self.library_call() } else { self.own_memory() };
        }
        let (x, y, s, at) = (self.array(), self.array(), self.scalar(), self.position());
        match self.random.u8(..10) {
            0 | 1 => format!("{x}[{at}] += {s};"),
            2 => format!("{s} += {x}[{at}];"),
            3 => format!("absorb({x}[{at}]);"),
            4 => format!("pick[{at}] = (int)({s} % (unsigned)size);"),
            5 => format!("stir({x}, size);"),
            6 => {
                let ways =
                    if self.depth > 0 { &["break", "continue", "return"][..] } else { &["return"] };
                format!("if ({x}[{at}] % 7 == 0) {};", self.pick(ways))
            }
            _ if x == y => format!("{s}++;"),
            _ => swap("unsigned *", x, y),
        }
    }

    fn with_rows(&mut self) -> String {
        let (table, x, s) = (self.table(), self.array(), self.scalar());
        let row = format!("{table}[{}]", self.pick(&["2", "3", "w - 2", "s % (unsigned)w"]));
        match self.random.u8(..7) {
            0 => format!("{row}[3] += {s};"),
            1 => format!("{s} += {row}[w - 2];"),
            2 => format!("stir({row}, w);"),
            3 => swap("unsigned **", "p", "q"),
            4 => swap("unsigned *", &row, &format!("{}[4]", self.table())),
            5 => format!("{row} = {x} + 3 * w;"),
            _ => format!("memmove({row}, {x} + w, (size_t)w * sizeof *{x});"),
        }
    }

    fn library_call(&mut self) -> String {
        let (x, y, s, at) = (self.array(), self.array(), self.scalar(), self.position());
        match self.random.u8(..8) {
            0 => format!("memcpy({x}, {x} + size / 2, (size_t)w * 2 * sizeof *{x});"),
            1 => format!("memmove({x} + 1, {y}, (size_t)(size - 1) * sizeof *{x});"),
            2 => format!("memset({x} + w, (int)({s} & 127), (size_t)w * sizeof *{x});"),
            3 | 4 => {
                let body = vec![
                    "const unsigned x = *(const unsigned *)left, y = *(const unsigned *)right;"
                        .to_owned(),
                    "return (x > y) - (x < y);".to_owned(),
                ];
                let order =
                    self.helper("int", "order", "const void *left, const void *right", body);
                format!("qsort({x} + w, (size_t)size / 2, sizeof *{x}, {order});")
            }
            5 => format!("printf(\"%s: %s: %u\\n\", __FILE__, __func__, {x}[{at}]);"),
            6 => {
                let body = vec![
                    "static unsigned seen;".to_owned(),
                    "values[count] ^= seen += values[count + 1];".to_owned(),
                    format!(
                        "return count > 0 ? {}(values, count - 1) : seen;",
                        self.next_name("walk")
                    ),
                ];
                let walk = self.helper("unsigned", "walk", "unsigned *values, int count", body);
                format!("{s} += {walk}({x}, w);")
            }
            _ => braced(self.timed()),
        }
    }

    /// A loop between two looks at a clock.
    fn timed(&mut self) -> Vec<String> {
        let read = "clock_gettime(CLOCK_MONOTONIC, &now);".to_owned();
        let (start, kernel) = (self.next_name("start"), self.kernel());
        if self.random.bool() {
            let end = "absorb(now.tv_nsec >= 0);".to_owned();
            return vec!["struct timespec now;".to_owned(), read.clone(), kernel, read, end];
        }
        let result = "return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;".to_owned();
        let body = vec!["struct timespec now;".to_owned(), read, result];
        let seconds = self.helper("double", "seconds", "void", body);
        vec![
            format!("double {start} = {seconds}();"),
            kernel,
            format!("absorb({seconds}() >= {start});"),
        ]
    }

    /// Two loops with an array between them that lives no longer than they do.
    fn own_memory(&mut self) -> String {
        let (x, y, s) = (self.array(), self.array(), self.scalar());
        let (start, end) = self.pick(&[
            ("unsigned line[size];", ""),
            ("unsigned line[size];", ""),
            ("unsigned line[169];", ""),
            ("unsigned *line = malloc((size_t)size * sizeof *line);", "free(line);"),
        ]);
        braced([
            start.to_owned(),
            format!("for (int i = 0; i < size; i++) line[i] = {x}[i] * 5 + {s};"),
            self.pick(&["", "line[w] += u;", "s += line[w];", "stir(line, size);"]).to_owned(),
            self.over("i", "size", vec![format!("{y}[i] += line[i - 1] ^ line[i + 1];")]),
            end.to_owned(),
        ])
    }

    /// The name of a new function with a loop in it.
    fn part(&mut self) -> String {
        let unused = "(void)a, (void)b, (void)c, (void)d, (void)p, (void)q, (void)pick, (void)w, (void)size;";
        let (before, after) = match self.random.u8(..4) {
            0 if self.has_calls => ("static unsigned calls;", "u += ++calls;"),
            1 if self.has_calls => {
                ("", "if (u & 1) fprintf(stderr, \"%s: %s\\n\", __FILE__, __func__);")
            }
            _ => ("", ""),
        };
        let body = [unused, before, &self.kernel(), after, "return s + u;"].map(str::to_owned);
        self.helper(
            "unsigned",
            "part",
            &format!("{PARAMETERS}, unsigned s, unsigned u"),
            body.to_vec(),
        )
    }

    pub fn call(&mut self) -> String {
        let (mut arrays, mut tables, s) = (ARRAYS, TABLES, self.scalar());
        self.random.shuffle(&mut arrays);
        self.random.shuffle(&mut tables);
        let arguments = format!("{}, pick, w, size, s, u", arrays.iter().chain(&tables).join(", "));
        let first = self.part();
        if !self.has_calls || self.random.bool() {
            return format!("{s} ^= {first}({arguments});");
        }
        let (second, name) = (self.part(), self.next_name("method"));
        let pointer = |name: &str| format!("unsigned (*{name})({PARAMETERS}, unsigned, unsigned)");
        if self.random.bool() {
            let choice = format!("{} = u & 2 ? {first} : {second};", pointer(&name));
            return braced([choice, format!("{s} ^= {name}({arguments});")]);
        }
        let table = pointer(&format!("{name}[2]"));
        self.helpers.push(format!("static {table} = {{{first}, {second}}};\n\n"));
        format!("{s} ^= {name}[s & 1]({arguments});")
    }
}
