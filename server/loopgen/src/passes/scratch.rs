//! Arrays that an iteration allocates, declares or borrows.

use super::Inventor;

impl Inventor {
    /// One that the iteration fills to a length of at most 12.
    fn filled_array(&mut self, name: &str, total: &str) {
        let (value, other) = (self.value(), self.value());
        let length = self.pick(&[
            "m".to_owned(),
            "m + 1".to_owned(),
            "i % 5 + 1".to_owned(),
            format!("{other} % 12 + 1"),
        ]);
        let (size, mut release) = (format!("{name}_length"), String::new());
        self.body.push(format!("const int {size} = {length};"));
        let mut limit = size.clone();
        let start = match self.random.u8(..6) {
            0 | 1 => format!("int {name}[{size}];"),
            2 => format!("int *{name} = work;"),
            form => {
                release = format!("free({name});");
                match form {
                    3 => format!("int *{name} = malloc({size} * sizeof *{name});"),
                    4 => {
                        limit = format!("{size} / 2");
                        format!("int *{name} = (int *)calloc({size}, sizeof(int));")
                    }
                    _ => {
                        let helper = format!("{}_{name}", self.name);
                        self.helpers.push(format!(
                            "static int *{helper}(int count) {{ int *items = malloc(sizeof(int) * count); if (!items) abort(); return items; }}\n\n"
                        ));
                        format!("int *{name} = {helper}({size});")
                    }
                }
            }
        };
        self.body.extend([
            start,
            format!("for (int k = 0; k < {limit}; k++) {name}[k] = ({value} + 7 * k) % 1000;"),
            format!("for (int k = 0; k < {size}; k++) {total} += {name}[{size} - 1 - k] * k;"),
        ]);
        if self.chance(40) {
            self.body.push(format!("{total} += {name}[a[i] % {size}];"));
        }
        self.body.push(release);
    }

    /// One from outside, of which the iteration reads as far as it has counted, or now and then further.
    fn counted_array(&mut self, name: &str, total: &str) {
        let name = if self.chance(50) {
            self.before.push(format!("int {name}[16] = {{0}};"));
            if self.chance(40) {
                self.after.push(format!("for (int k = 0; k < 16; k++) absorb({name}[k]);"));
            }
            name
        } else {
            "work"
        };
        let (count, value) = (self.fresh("count"), self.value());
        let pushes = [
            format!("{name}[{count}++] = table[k];"),
            format!("{{ {name}[{count}] = table[k]; {count} += 1; }}"),
            format!("{{ {count}++; {name}[{count} - 1] = table[k]; }}"),
            format!("{{ if (k % 5) {name}[{count}] = table[k]; {count}++; }}"),
        ];
        let reads = [
            format!("for (int k = 0; k < {count}; k++) {total} += {name}[k] * k;"),
            format!("while ({count} > 0) {total} += {name}[--{count}];"),
            format!("if ({count} > 0) {total} += {name}[{count} - 1];"),
            format!("for (int k = 0; k < {count}; k++) {total} += {name}[k];"),
            format!("for (int k = 0; k <= {count}; k++) {total} += {name}[k];"),
        ];
        let (push, read) = (self.pick(&pushes), self.pick(&reads));
        self.body.extend([
            format!("int {count} = 0;"),
            format!("for (int k = 0; k < 12; k++) if (table[k] > {value}) {push}"),
            read,
        ]);
    }

    pub(super) fn scratch(&mut self) {
        let (name, total) = (self.fresh("items"), self.fresh("total"));
        self.body.push(format!("int {total} = 0;"));
        match self.chance(65) {
            true => self.filled_array(&name, &total),
            false => self.counted_array(&name, &total),
        }
        self.show(&total);
    }
}
