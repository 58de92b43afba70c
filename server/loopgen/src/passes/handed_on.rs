//! Running values, generators, cursors and reductions.

use super::Inventor;
use crate::print::braced;

/// A state's type and first value, and what makes its next one of `$`.
const GENERATORS: [[&str; 3]; 9] = [
    ["unsigned", "12345u", "$ = $ * 1664525u + 1013904223u;"],
    ["unsigned long long", "7", "$ = 6364136223846793005ull * $ + 1442695040888963407ull;"],
    ["unsigned long", "1ul << 40", "$ = ($ * 1103515245 + 12345) & 0x7fffffff;"],
    ["long", "3000000000", "$ = $ * 16807 % 2147483647;"],
    ["int", "77", "$ = (int)(($ * 9301L + 49297) % 233280);"],
    ["long", "-5", "$ = ($ * 9301 + 49297) % 233280;"],
    ["unsigned long long", "99", "$ *= 0x5DEECE66Dull; $ += 11; $ &= (1ull << 48) - 1;"],
    ["unsigned short", "9", "$ = (unsigned short)($ * 25173u + 13849u);"],
    ["unsigned", "1", "$ = ($ * 69069u + 1) % 1000003u;"],
];

impl Inventor {
    fn running_sum(&mut self) {
        let ty = self.pick(&["int", "long", "unsigned", "unsigned char", "size_t"]);
        let (sum, value) = (self.variable(ty, "sum", "3"), self.value());
        if self.chance(20) {
            let (test, start) = (self.test(), self.value());
            self.body.push(format!("if ({test}) {sum} = {start};"));
        }
        let is_exclusive = self.chance(40);
        if is_exclusive {
            self.show(&sum);
        }
        let forms = [
            format!("{sum} += {value};"),
            format!("{sum} = {sum} - {value} + 400;"),
            format!("{sum}++;"),
            format!("{sum} ^= {value};"),
        ];
        let update = self.pick(&forms);
        let update = self.sometimes(update);
        self.body.push(update);
        if !is_exclusive {
            self.show(&sum);
        }
    }

    /// Its terms are eighths, which add up exactly in any order.
    fn running_real(&mut self) {
        let (sum, value) = (self.variable("double", "real", "0.5"), self.value());
        let update = self.sometimes(format!("{sum} += {value} * 0.125 - a[i];"));
        self.body.extend([update, format!("reals[i] = {sum};")]);
    }

    fn running_extreme(&mut self) {
        let (top, value) = (self.variable("int", "top", "300"), self.value());
        let forms = [
            format!("if ({value} > {top}) {top} = {value};"),
            format!("{top} = {top} < {value} ? {top} : {value};"),
            format!("{top} = {value};"),
        ];
        self.show(&top);
        let update = self.pick(&forms);
        let update = self.sometimes(update);
        self.body.push(update);
    }

    fn generator(&mut self) {
        let [ty, start, step] = self.pick(&GENERATORS);
        let state = self.variable(ty, "state", start);
        let draw = match self.random.u8(..4) {
            0 => {
                let helper = format!("{}_{state}", self.name);
                let body = braced([step.replace('$', "*s"), "return (int)(*s % 997);".to_owned()]);
                self.helpers.push(format!("static int {helper}({ty} *s) {body}\n\n"));
                return self.show(&format!("2 * {helper}(&{state}) + 2000"));
            }
            1 if ty.starts_with("unsigned") => {
                format!("{state} = {state} * 31u + (unsigned){};", self.value())
            }
            _ => step.replace('$', &state),
        };
        let draw = self.sometimes(draw);
        self.body.push(draw);
        self.show(&format!("{state} / 7"));
    }

    fn recurrence(&mut self) {
        let (here, last) =
            if self.is_falling { ("sums[i]", "sums[i + 1]") } else { ("sums[i + 1]", "sums[i]") };
        let (value, test) = (self.value(), self.test());
        let forms = [
            format!("{here} = {last} + {value};"),
            format!("{here} += {last};"),
            format!("{here} = {value}; {here} += {last};"),
            format!("if ({test}) {here} = {last} + 1; else {here} = {last} - {value};"),
            format!("{here} = {last} > {value} ? {last} : {value};"),
            format!("if ({test}) {here} = {last} + 1;"),
        ];
        let form = self.pick(&forms);
        self.body.push(form);
    }

    fn append(&mut self) {
        let (test, value, ty) =
            (self.test(), self.value(), self.pick(&["int", "unsigned", "size_t", "long"]));
        let form = self.random.u8(..11);
        if form == 0 {
            let to = self.fresh("to");
            self.before.push(format!("int *{to} = list + 1;"));
            self.after.push(format!("absorb({to} - list);"));
            return self.body.push(format!("if ({test}) *{to}++ = {value};"));
        }
        let at = self.variable(ty, "at", if form == 1 { "8 * n - 1" } else { "0" });
        let code = match form {
            1 => format!("if ({test}) list[{at}--] = {value};"),
            2 => format!(
                "if ({test}) {{ list[2 * {at}] = {value}; list[2 * {at} + 1] = a[i]; {at}++; }}"
            ),
            3 => format!(
                "{{ const int count = {value} % 4; for (int j = 0; j < count; j++) list[{at} + j] = j + a[i] / 2; {at} += count; }}"
            ),
            4 => format!("if ({test}) list[++{at}] = {value};"),
            5 => {
                format!("if ({test}) {{ list[{at}++] = {value}; if (a[i] % 2) list[{at}++] = 5; }}")
            }
            6 => format!("list[{at}] = {value}; {at} += {test};"),
            7 => format!("if ({test}) {{ list[{at}] = {value}; {at} += 3; }}"),
            8 => {
                self.body.push(format!("if ({test}) {at}++;"));
                return self.show(&format!("list[{at}]"));
            }
            _ => self.sometimes(format!("if ({test}) list[{at}++] = {value};")),
        };
        self.body.push(code);
    }

    /// One whose running value nothing else reads.
    pub(super) fn reduction(&mut self) {
        let (key, tie) = (format!("{} % 7", self.value()), self.value());
        let [first, second] = [["<", ">"], ["<", ">="]].map(|operators| self.pick(&operators));
        if self.chance(50) {
            let [best, at] = ["best", "place"].map(|stem| self.variable("int", stem, "3"));
            let forms = [
                format!(
                    "if ({key} {first} {best} || ({key} == {best} && {tie} {second} {at})) {{ {best} = {key}; {at} = {tie}; }}"
                ),
                format!("if (!({key} {second} {best})) {{ {best} = {key}; {at} = i; }}"),
                format!("if ({tie} < {best}) {best} = {tie}; else if ({tie} > {at}) {at} = {tie};"),
                format!("{best} += {key}; {at} |= {tie};"),
            ];
            let form = self.pick(&forms);
            return self.body.push(form);
        }
        let (best, ty) = (self.fresh("best"), format!("{}_pick{}", self.name, self.names));
        let ways = [
            format!(
                "return p.key {first} q.key || (p.key == q.key && p.tie {second} q.tie) ? p : q;"
            ),
            format!(
                "if (p.key != q.key) return p.key {first} q.key ? p : q; return p.tie {second} q.tie ? q : p;"
            ),
            format!("if (p.key {second} q.key) return q; return p;"),
            format!("return p.key {first} q.key || p.tie {second} q.tie ? p : q;"),
        ];
        let (way, key_type) = (self.pick(&ways), self.pick(&["int", "double"]));
        self.helpers.push(format!(
            "typedef struct {{ {key_type} key; int tie, at; }} {ty};\n\nstatic {ty} {ty}_better({ty} p, {ty} q) {{ {way} }}\n\n"
        ));
        self.before.push(format!("{ty} {best} = {{3, 500, -1}};"));
        self.after.push(format!("absorb((int){best}.key), absorb({best}.tie), absorb({best}.at);"));
        let mut given = [best.clone(), format!("({ty}){{{key}, {tie}, i}}")];
        given.rotate_left(self.random.usize(..2));
        self.body.push(format!("{best} = {ty}_better({});", given.join(", ")));
    }

    /// What any iteration may do between its other statements.
    pub(super) fn aside(&mut self) {
        let (test, value) = (self.test(), self.value());
        match self.random.u8(..14) {
            0 => self.body.push(format!("if ({test}) continue;")),
            1 => self.body.push(format!("assert({value} >= 0);")),
            2 => self.body.push(format!("if ({value} == 500) fprintf(stderr, \"at %d\\n\", i);")),
            3 => self.show(&value),
            4 => {
                let slot = format!("own[8 * i + {}]", self.stores % 8);
                self.body.push(format!("{slot} = {value} / 2;\nif ({test}) {slot} += 7;"));
                self.stores += 1;
                self.values.push(slot);
            }
            _ => {}
        }
    }

    pub(super) fn handing_on(&mut self) {
        let others = [
            Self::running_sum,
            Self::running_sum,
            Self::running_real,
            Self::running_extreme,
            Self::generator,
            Self::generator,
            Self::recurrence,
        ];
        let mut kinds = Vec::from(others);
        self.random.shuffle(&mut kinds);
        kinds.insert(self.random.usize(..4), Self::append);
        for kind in &kinds[..self.pick(&[1, 1, 2, 2, 3])] {
            self.aside();
            kind(self);
        }
        match self.random.u8(..8) {
            0 => self.reduction(),
            1 => self.scratch(),
            _ => {}
        }
    }
}
