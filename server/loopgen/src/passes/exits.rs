//! Loops that end at their first hit.

use super::Inventor;

impl Inventor {
    pub(super) fn search(&mut self) {
        if self.chance(30) {
            self.aside();
        }
        if self.chance(15) {
            self.reduction();
        }
        let (value, limit) = (self.value(), self.random.u32(985..1002));
        let late = self.pick(&["", "", " && i > 60", " && i > 4096"]);
        let (hit, found) =
            (format!("{value} > {limit}{late}"), self.variable("int", "found", "-1"));
        let code = match self.random.u8(..8) {
            0 => format!("if ({hit}) {{ absorb(i); return; }}"),
            1 => {
                self.after.insert(0, "absorb(1); done:;".to_owned());
                format!(
                    "for (int j = 0; j < m; j++) if ({hit} && table[j] > 300) {{ {found} = j; goto done; }}"
                )
            }
            2 => {
                self.tests.push(format!(" && {found} < 0"));
                format!("if ({hit}) {found} = i;")
            }
            3 => {
                self.tests.push(format!(" && a[i] != {}", limit - 20));
                String::new()
            }
            4 => format!("if (!({hit})) {{ if (a[i] % 2) continue; }} else break;"),
            // Beyond the hit, the divisor may be zero and the subscript negative.
            5 => format!(
                "if (a[i] >= {limit} - 9) break;\nif (table[900000 / (1000 - a[i] - 2) % 1000] < 0) break;"
            ),
            6 => format!("if ({hit}) {{ fprintf(stderr, \"hit %d\\n\", i); {found} = i; break; }}"),
            _ => format!("if ({hit}) {{ {found} = i; break; }}"),
        };
        self.body.push(code);
        match self.random.u8(..6) {
            0 => self.scratch(),
            1 | 2 => {
                let value = self.value();
                self.show(&value);
            }
            _ => {}
        }
    }
}
