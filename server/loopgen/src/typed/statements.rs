//! The statements of the loop. They compute with the unsigned `u`, for the iteration `i`.

use super::records::{Kind, Number};
use super::{Inventor, WIDTH};
use crate::print::braced;

impl Inventor {
    fn number(&mut self) -> Number {
        self.pick(&self.item.numbers.clone())
    }

    fn path(&mut self, number: &Number) -> String {
        let subscripts = number.lengths.iter().map(|&length| match self.random.u8(..4) {
            0 => format!("u % {length}"),
            1 => format!("i % {length}"),
            _ => self.random.usize(..length).to_string(),
        });
        number.with_subscripts(Vec::from_iter(subscripts))
    }

    fn read(&mut self, whole: &str) -> String {
        let number = self.number();
        let place = format!("{whole}{}", self.path(&number));
        number.kind.digest(&self.name, &place)
    }

    fn store(&mut self, whole: &str) -> String {
        let number = self.number();
        let place = format!("{whole}{}", self.path(&number));
        let result = |value: String| format!("out[i] += {value};");
        match (self.random.u8(..7), number.kind) {
            (0, Kind::Integer) if number.wraps => format!(
                "{place} {} u % 7 + 1;",
                self.pick(&["+=", "-=", "*=", "^=", "|=", "&=", "/=", "%="])
            ),
            (1, Kind::Integer) if number.wraps => {
                result(self.pick(&["#++", "#--", "++#", "--#"]).replace('#', &place))
            }
            (2, Kind::Integer) => result(format!("({place} = u)")),
            (3, Kind::Integer) => format!("{place} >>= 1;"),
            // Which NaN comes out is open.
            (0..=2, Kind::Real | Kind::Complex) if !number.is_in_union => {
                format!("{place} {} u % 5 + 0.5;", self.pick(&["+=", "-=", "*="]))
            }
            _ => format!("{place} = {};", number.kind.made_of("u")),
        }
    }

    /// Stores and reads.
    fn uses(&mut self, whole: &str) -> String {
        format!("{} {} u = u * 3 + {};", self.store(whole), self.store(whole), self.read(whole))
    }

    fn copied(&mut self) -> String {
        let (own, ty) = (self.local("own"), self.item.name.clone());
        if !self.item.wholes.is_empty() && self.chance(50) {
            let (path, ty) = self.pick(&self.item.wholes.clone());
            return format!("{ty} {own} = given[0]{path}; items[i]{path} = {own};");
        }
        let from = self.pick(&["items[i]", "*given"]);
        format!("{ty} {own} = {from}; {} items[i] = {own};", self.uses(&own))
    }

    fn initialised(&mut self) -> String {
        let (own, number, ty) = (self.local("own"), self.number(), self.item.name.clone());
        let (path, kind) = self.pick(&number.each_place());
        let value = kind.made_of(self.pick(&["u", "u", "12345u"]));
        let (declaration, whole) = match self.random.u8(..4) {
            0 => (String::new(), format!("(({ty}){{{path} = {value}}})")),
            1 => {
                let (table, value) = (self.global("table"), kind.made_of("777u"));
                self.above.push(format!("static const {ty} {table}[2] = {{[1]{path} = {value}}};"));
                (String::new(), format!("{table}[u & 1]"))
            }
            _ => (format!("{ty} {own} = {{{path} = {value}}};"), own),
        };
        let place = format!("{whole}{path}");
        match whole.starts_with('(') {
            true if path.contains('[') || kind != Kind::Real => format!(
                "{ty} {0} = {whole}; u += {1};",
                self.local("own"),
                kind.digest(&self.name, &format!("own{}{path}", self.names))
            ),
            _ => format!("{declaration} u += {};", kind.digest(&self.name, &place)),
        }
    }

    fn in_helper(&mut self) -> String {
        let (helper, ty) = (self.global("change"), self.item.name.clone());
        let body = self.uses("(*item)");
        self.above.push(format!("static unsigned {helper}({ty} *item, unsigned u, int i, unsigned *out) {{ {body} return u; }}"));
        format!("u = {helper}(&items[i], u, i, out);")
    }

    fn complex(&mut self) -> String {
        let (z, w, whole) = (self.local("z"), self.local("w"), format!("{}_whole", self.name));
        let ty = self.pick(&["double complex", "float complex"]);
        let step = match self.random.u8(..6) {
            0 => format!("{z} = {z} * {w} - conj({z});"),
            1 => format!("{z} *= 2 - {w};"),
            2 => format!("{z} = {z} == {w} ? -{z} : {w} * 0.5f + I;"),
            // The result is kept away from the steps of the conversion.
            3 => format!("{z} = {z} / {w} + CMPLX(0.0123, 0.0123);"),
            4 => format!(
                "{z} = {}({w} / 4) + CMPLX(0.0123, 0.0123);",
                self.pick(&["cexp", "csqrt", "clog", "csin", "ccos", "ctanh"])
            ),
            _ => format!("{z} += {w} * {w} * {w};"),
        };
        format!(
            "{ty} {z} = u % 7 + 2.0 * I, {w} = CMPLX(u % 5 - 1.5, u % 3); {step} u += {whole}(creal({z})) + 5 * {whole}(cimag({z}));"
        )
    }

    fn memory(&mut self) -> String {
        let (array, size) = self.pick(&[("rows", "sizeof *rows"), ("rows", "2"), ("text", "1")]);
        let ([to, from], count) =
            ([(); 2].map(|()| self.random.usize(..4)), self.random.usize(1..=4));
        let (row, bytes) = (
            format!("{array} + i * {WIDTH}"),
            format!("{} * {size}", self.pick(&[count.to_string(), "(u % 4)".to_owned()])),
        );
        let (own, ty) =
            (self.local("own"), if array == "rows" { "short" } else { "unsigned char" });
        let local = format!("{ty} {own}[{WIDTH}] = {{55, 0, 100, u % 3, 200}};");
        let test = self.pick(&["== 0", "!= 0", "< 0", "> 0", ">= 0"]);
        match self.random.u8(..7) {
            0 | 1 => format!("memmove({row} + {to}, &{array}[i * {WIDTH} + {from}], {bytes});"),
            2 => format!(
                "{local} memmove({own} + {to}, {own} + {from}, {bytes}); memmove({row}, {own}, {WIDTH} * {size});"
            ),
            3 => format!("{local} u += memcmp({own} + {to}, {row} + {from}, {bytes}) {test};"),
            4 => format!(
                "int {own} = memcmp({row} + {to}, {row} + {from}, {bytes}); u += {own} < 0 ? 5 : !{own};"
            ),
            _ => format!("if (memcmp({row} + {to}, {row} + {from}, {bytes}) {test}) u ^= 0x55;"),
        }
    }

    fn random_numbers(&mut self) -> String {
        let seed = self.local("seed");
        match self.pick(&["rand_r", "erand48", "nrand48", "jrand48"]) {
            "rand_r" => format!(
                "unsigned {seed} = u + i; for (int k = 0; k < i % 3 + 1; k++) u += rand_r(&{seed});"
            ),
            name => {
                let scale = if name == "erand48" { " * 1e6" } else { "" };
                format!(
                    "unsigned short {seed}[3] = {{i, u, 3}}; u += (unsigned)({name}({seed}){scale}); u ^= {seed}[1];"
                )
            }
        }
    }

    pub(super) fn statement(&mut self) -> String {
        match self.random.u8(..20) {
            0..=3 => self.uses("items[i]"),
            4 => format!("u += {};", self.read("given[0]")),
            5 | 6 => self.copied(),
            7 | 8 => self.initialised(),
            9 => self.in_helper(),
            10 => self.complex(),
            11 | 12 => self.memory(),
            13 => self.random_numbers(),
            14 => self.recursion(),
            15..=17 => self.indirect_call(),
            _ => format!("if (u & {}) {}", self.pick(&[1, 6]), braced([self.statement()])),
        }
    }
}
