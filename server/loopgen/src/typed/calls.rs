//! Recursive functions, and calls through pointers.

use super::Inventor;

impl Inventor {
    pub(super) fn recursion(&mut self) -> String {
        let f = self.global("again");
        let (body, arguments) = match self.random.u8(..4) {
            0 => (format!("return b == 0 ? a : {f}(b, a % b);"), "u, i + 1"),
            1 => (
                format!(
                    "if (b == 0) return a; if (b & 1) return {f}(a * 3, b - 1); return {f}(a + b, b / 2);"
                ),
                "u, u % 50",
            ),
            2 => (
                format!("return b == 0 ? a : {f}(a + 1, b - 1) * 3 + a;"),
                self.pick(&["u, 1", "u, 5"]),
            ),
            _ => (
                format!(
                    "if (b < 2) return a ^ b; unsigned first = {f}(a * 5, b - 1); return first + {f}(a >> 1, b - 2);"
                ),
                self.pick(&["u, 2", "u, 4"]),
            ),
        };
        self.above.push(format!("static unsigned {f}(unsigned a, unsigned b) {{ {body} }}"));
        format!("u += {f}({arguments});")
    }

    /// A function of the type `unsigned (unsigned, const unsigned *)`.
    fn target(&mut self) -> String {
        let (name, factor) = (self.global("step"), self.random.u32(2..99));
        let head = format!("unsigned {name}(unsigned x, const unsigned *in)");
        let body = match self.random.u8(if self.has_host_targets { 0..12 } else { 2..12 }) {
            0 => "static unsigned calls; return x + calls++;".to_owned(),
            1 => "return x + (getenv(\"NO_SUCH_NAME\") != NULL);".to_owned(),
            2..=4 => format!("return x + in[x % 19] * {factor};"),
            5..=7 => {
                format!("for (unsigned k = x % 3; k > 0; k--) x = x * {factor} + 1; return x;")
            }
            _ => format!("return x * {factor} ^ in[0];"),
        };
        // A case is included by another file, under whose name a static function would have its symbol.
        let (linkage, is_below) = self.pick(&[("static ", false), ("", false), ("", true)]);
        self.above.push(format!(
            "{linkage}{head}{}",
            if is_below { ";".to_owned() } else { format!(" {{ {body} }}") }
        ));
        self.below.extend(is_below.then(|| format!("{linkage}{head} {{ {body} }}")));
        name
    }

    pub(super) fn indirect_call(&mut self) -> String {
        let (ty, name, [first, second]) =
            (self.global("function"), self.global("chosen"), [(); 2].map(|()| self.target()));
        self.above.push(format!("typedef unsigned (*{ty})(unsigned, const unsigned *);"));
        let (declaration, callee) = match self.random.u8(..7) {
            0 => {
                self.setup.push(format!("{name}_choose();"));
                (
                    format!(
                        "{ty} {name} = {first};\nvoid {name}_choose(void) {{ {name} = {second}; }}"
                    ),
                    self.pick(&["#", "(*#)"]).replace('#', &name),
                )
            }
            1 => (
                format!("static const {ty} {name}[] = {{{first}, {second}}};"),
                format!("{name}[{} & 1]", self.pick(&["u", "i", "n"])),
            ),
            2 => {
                let list = format!("{{{{\"one\", {first}}}, {{\"two\", {second}}}}}");
                (
                    format!("static struct {{ const char *name; {ty} run; }} {name}[2] = {list};"),
                    format!("{name}[u >> 3 & 1].run"),
                )
            }
            3 => (
                format!(
                    "static struct {{ int unused; {ty} run, spare; }} {name} = {{1, {first}, {second}}};"
                ),
                format!("{name}.run"),
            ),
            4 => (String::new(), format!("(u & 2 ? {first} : &{second})")),
            5 => {
                let body = format!(
                    "static const {ty} table[] = {{{first}, {second}}}; return table[at & 1];"
                );
                (format!("static {ty} {name}(unsigned at) {{ {body} }}"), format!("{name}(u)"))
            }
            _ => {
                self.above.push(format!("static unsigned {name}({ty} f, unsigned x, const unsigned *in) {{ return f ? f(f(x, in), in) : x; }}"));
                return format!("u = {name}(i % 3 ? {first} : i & 1 ? {second} : NULL, u, in);");
            }
        };
        self.above.push(declaration);
        format!("u = {callee}(u, in);")
    }
}
