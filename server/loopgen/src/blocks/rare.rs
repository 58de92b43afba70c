//! Checks in a block's loops, which fire never, now and then, or all the time.

use super::Inventor;
use crate::print::braced;

impl Inventor {
    /// One in how many values sets a check off. A program that has ended tests nothing further.
    fn rarity(&mut self, is_fatal: bool) -> &'static str {
        match is_fatal {
            true => self.pick(&["4000000007u", "4000000007u", "4999", "997"]),
            false => self.pick(&["4000000007u", "997", "211", "211", "5"]),
        }
    }

    fn trouble(&mut self, is_plane: bool, is_fatal: bool) -> String {
        match self.random.u8(..10) {
            0 => self.pick(&["i >= size", "w < 3", "i < 0 || size > 1000"]).to_owned(),
            1 => self.pick(&["i > 150", "s % 16 == 9", "w == 8 && i == 5"]).to_owned(),
            _ => format!("({} + 1010) % {} == 3", self.element(is_plane), self.rarity(is_fatal)),
        }
    }

    /// The name of a function that takes a format, prints, and ends the program.
    fn die(&mut self) -> String {
        let body = [
            "va_list values;",
            "va_start(values, format);",
            "vfprintf(stderr, format, values);",
            "va_end(values);",
            "exit(4);",
        ];
        self.helper("void", "die", "const char *format, ...", body.map(str::to_owned).to_vec())
    }

    /// A check that ends the program.
    fn fatal(&mut self, trouble: &str, shown: &str) -> String {
        let message = format!("\"%u at %d\\n\", {shown}, i");
        let ending = match self.random.u8(..6) {
            0..=2 => return format!("assert(!({trouble}));"),
            3 => vec![format!("fprintf(stderr, {message});"), "exit(3);".to_owned()],
            4 => vec![format!("printf({message});"), "abort();".to_owned()],
            _ => vec![format!("{}({message});", self.die())],
        };
        format!("if ({trouble}) {}", braced(ending))
    }

    /// A check that prints, and goes on.
    fn warning(&mut self, trouble: &str, shown: &str, then: &str) -> String {
        let stream = self.pick(&["stdout", "stderr"]);
        let message = format!("fprintf({stream}, \"%u at %d\\n\", {shown}, i);");
        format!("if ({trouble}) {}", braced([message, then.to_owned()]))
    }

    /// A call of a function that checks a value, and gives it back.
    pub fn checked(&mut self, value: &str) -> String {
        let is_fatal = self.random.bool();
        let trouble = format!("(value + 1010) % {} == 3", self.rarity(is_fatal));
        let check = match is_fatal {
            true => self.fatal(&trouble, "value"),
            false => self.warning(&trouble, "value", "return 0;"),
        };
        let body = vec![check, "return value + (unsigned)i;".to_owned()];
        format!("{}({value}, i)", self.helper("unsigned", "check", "unsigned value, int i", body))
    }

    /// A loop's body, perhaps with a check anywhere in it.
    pub fn with_rare_path(&mut self, mut body: Vec<String>, is_plane: bool) -> Vec<String> {
        if self.has_rare_paths && self.random.bool() {
            let is_fatal = self.random.bool();
            let (trouble, shown) = (self.trouble(is_plane, is_fatal), self.element(is_plane));
            let repair = format!("{} = 9;", self.element(is_plane));
            let then = self.pick(&["", "continue;", "break;", "u++;", &repair]);
            let check = match is_fatal {
                true => self.fatal(&trouble, &shown),
                false => self.warning(&trouble, &shown, then),
            };
            body.insert(self.random.u32(..=body.len() as u32) as usize, check);
        }
        body
    }

    /// A loop in which only a check keeps a subscript within its array.
    pub fn guarded_access(&mut self) -> String {
        let (x, y, trouble) = (self.array(), self.array(), "pick[i] < 0 || pick[i] >= size");
        let (check, odds) = match self.random.bool() {
            true => (self.fatal(trouble, "7u"), 12),
            false => (self.warning(trouble, &format!("{x}[i]"), "continue;"), 2),
        };
        let access = match self.random.u8(..4) {
            0 => format!("{x}[pick[i]] += {y}[i];"),
            1 => format!("{x}[i] += {y}[pick[pick[i]] & 31];"),
            _ => format!("{x}[i] += {y}[pick[i]];"),
        };
        let wild = self.pick(&["1 << 28", "-5", "size"]);
        [
            format!("if (s % {odds} == 1) pick[size / 2 + 2] = {wild};"),
            self.over("i", "size", vec![check, access]),
            "pick[size / 2 + 2] = 1;".to_owned(),
        ]
        .join("\n")
    }
}
