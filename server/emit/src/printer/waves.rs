//! A wavefront: one launch for each wave, with a thread for each row that has an iteration in it.

use itertools::Itertools;
use kernlift_analysis::syntax::continues;

use super::Printer;
use crate::text::{Lines, block, do_once, guarded, paragraphs};

fn scaled(skew: i128, name: &str) -> String {
    if skew == 1 { name.to_owned() } else { format!("{skew} * {name}") }
}

impl Printer<'_> {
    /// The number of the wave, its first row, and how many rows it has.
    pub(super) fn wave_names(&mut self) -> [String; 3] {
        ["wave", "first_row", "rows"].map(|name| self.names.made(name))
    }

    /// The kernel's code around one iteration.
    pub(super) fn across_wave(&mut self, skew: i128, mut body: Lines) -> Lines {
        let ([wave, first, rows], at) = (self.wave_names(), self.names.made("row"));
        let [(row, row_type), (column, column_type)] =
            [0, 1].map(|level| (self.index_name(level), self.index_type(level)));
        let inner = self.plan.traced(&self.plan.levels[1]).stmt.as_loop();
        if inner.is_some_and(|code| continues(&code.body)) {
            body = do_once(body);
        }
        let mut body = vec![body];
        if self.plan.has_partials() {
            let ((ty, combine), [own, partials]) =
                (self.partial_type(), ["own", "partials"].map(|name| self.names.made(name)));
            let values = self.members().into_iter().map(|(name, _)| name).join(", ");
            body.insert(0, self.accumulators());
            body.push(vec![
                format!("const {ty} {own} = {{{values}}};"),
                format!("{partials}[{row}] = {column} == 0 ? {own} : {combine}({partials}[{row}], {own});"),
            ]);
        }
        let behind = if skew == 0 { wave } else { format!("({wave} - {})", scaled(skew, &row)) };
        let indices = vec![
            format!("const {row_type} {row} = ({row_type})({first} + {at});"),
            format!("const {column_type} {column} = ({column_type}){behind};"),
        ];
        let body = [indices, body.concat()].concat();
        if self.is_opencl() {
            return block(&format!("KERNLIFT_EACH(long, {at}, {rows}, 0)"), body);
        }
        let number =
            format!("const long long {at} = blockIdx.x * (long long)blockDim.x + threadIdx.x;");
        paragraphs([
            [vec![number], guarded(&format!("if ({at} >= {rows})"), vec!["return;".to_owned()])]
                .concat(),
            body,
        ])
    }

    /// What precedes the upload, and the loop around a launch, if the plan has waves.
    pub(super) fn in_waves(&mut self, launch: Lines) -> (Lines, Lines) {
        let Some(skew) = self.plan.skew else { return (Vec::new(), launch) };
        let ([wave, first, rows], waves) = (self.wave_names(), self.names.made("waves"));
        let [row_count, column_count] = [0, 1].map(|level| self.count_name(level));
        let lag = if skew == 0 {
            String::new()
        } else {
            format!(" + {}", scaled(skew, &format!("({row_count} - 1)")))
        };
        let count = self.runtime("waves", [format!("{column_count}{lag}")]).text;
        let mut body = vec![
            format!(
                "const long long {first} = kernlift_first_row({wave}, {skew}, {column_count});"
            ),
            format!(
                "const long long {rows} = kernlift_end_row({wave}, {skew}, {row_count}) - {first};"
            ),
        ];
        if skew > 1 {
            body.extend(guarded(&format!("if ({rows} == 0)"), vec!["continue;".to_owned()]));
        }
        let head = format!(
            "for (long long {wave} = 0; {wave} < {waves} && {}; {wave}++)",
            self.runtime("ok", []).text
        );
        (vec![format!("const long long {waves} = {count};")], block(&head, [body, launch].concat()))
    }
}
