//! The launcher's loop over parts of the iterations, which runs once if all the data is on one device.

use kernlift_analysis::{FROM, TO};
use kernlift_plan::{Owner, Spread};

use super::Printer;
use crate::text::{Code, Lines, block};

impl Printer<'_> {
    /// The number of the first of a launch's iterations, as the kernel and the launcher name it.
    pub(super) fn part_start(&mut self) -> String {
        self.names.made(FROM)
    }

    /// The launcher's name for the number of a level's iterations in one launch.
    pub(super) fn launched_count(&mut self, level: usize) -> String {
        match level == self.plan.cut_level() && self.plan.is_divisible() {
            true => self.names.made("part"),
            false => self.count_name(level),
        }
    }

    fn ownership(&mut self, spread: &Spread) -> Lines {
        let mut lines = vec![
            "/* Each device runs the iterations that go with its part of a distributed array. */"
                .to_owned(),
            format!("{};", self.runtime("may_spread", []).text),
        ];
        for Owner { object, first, stride, period } in &spread.owners {
            let numbers = [first, stride, period].map(|own| self.formula(own).argument());
            let arguments = [self.tracker(*object)].into_iter().chain(numbers);
            lines.push(format!("{};", Code::call("kernlift_goes_with", arguments).text));
        }
        lines
    }

    pub(super) fn in_parts(&mut self, upload: Lines) -> Lines {
        if !self.plan.is_divisible() {
            return upload;
        }
        let (plan, cut) = (self.plan, self.plan.cut_level());
        let [from, to] = [FROM, TO].map(|name| self.names.made(name));
        let mut body =
            vec![format!("const long long {} = {to} - {from} + 1;", self.launched_count(cut))];
        for (&object, buffer) in
            plan.buffers.iter().filter(|(own, _)| plan.trace.accesses_of(**own).next().is_some())
        {
            let tracker = [self.tracker(object)];
            body.extend(self.cover_pieces(&buffer.of_part, "kernlift_narrow", &tracker));
            if let Some(pieces) = plan.spread.as_ref().and_then(|own| own.written.get(&object)) {
                body.extend(self.cover_pieces(pieces, "kernlift_narrow_writes", &tracker));
            }
            if let Some((pitch, pieces)) =
                plan.spread.as_ref().and_then(|own| own.columns.get(&object))
            {
                let leading = [self.tracker(object), self.formula(pitch).argument()];
                body.extend(self.cover_pieces(pieces, "kernlift_narrow_columns", &leading));
            }
        }
        let arguments = [self.count_name(cut), format!("&{from}"), format!("&{to}")];
        let next = self.runtime("next_part", arguments).text;
        let about = "/* There is one part, unless the arrays do not fit the device. */".to_owned();
        [
            plan.spread.as_ref().map_or(vec![about], |spread| self.ownership(spread)),
            block(&format!("for (long long {from}, {to}; {next};)"), [body, upload].concat()),
        ]
        .concat()
    }
}
