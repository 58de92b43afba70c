//! What has to hold before a pointer from outside is followed.

use itertools::Itertools;
use kernlift_analysis::{EntryTest, InputId, Path};
use kernlift_ir::BinaryOp;

use super::expressions::apply;
use super::{Printer, Use};
use crate::text::{Code, Lines, guarded, literal};

/// A test as C, where `place` spells an input.
pub(super) fn entry_test(test: &EntryTest, mut place: impl FnMut(&Path) -> Code) -> Code {
    let (op, constant) = match test.constant {
        ..0 => (BinaryOp::Greater, test.constant + 1),
        constant => (BinaryOp::GreaterEqual, constant),
    };
    let [left, right] = [1, -1].map(|sign| {
        let terms = test.terms.iter().filter(|(factor, _)| factor * sign > 0);
        let terms =
            terms.map(|(factor, path)| match (factor.abs(), place(path).cast("long long")) {
                (1, value) => value,
                (factor, value) => Code::atom(factor.to_string()).times(&value),
            });
        let number = (constant * sign > 0).then(|| Code::atom(constant.abs().to_string()));
        terms.chain(number).reduce(|sum, term| sum.plus(&term)).unwrap_or(Code::atom("0"))
    });
    apply(op, &left, &right)
}

impl Printer<'_> {
    /// The guard's tests, each to be followed by `!= 0`.
    pub(super) fn entry_tests(&self) -> Vec<String> {
        let tests = self.trace.entry_tests.iter();
        tests
            .map(|test| format!("({})", entry_test(test, |path| self.at_guard(path)).text))
            .collect()
    }

    /// The size of a scalar whose address the launcher gets.
    pub(super) fn size_at(&mut self, input: InputId) -> String {
        match self.trace[input].ty.is_arithmetic() {
            true => format!("sizeof *{}", self.input_part(input, "at")),
            false => "sizeof(void *)".to_owned(),
        }
    }

    /// The launcher's look at the scalars among `uses` that the loop may never get to.
    pub(super) fn existence_checks(&mut self, uses: &[Use]) -> Lines {
        let inputs = uses.iter().filter_map(|&used| self.input_of(used)).unique();
        let is_open =
            |input: &InputId| self.trace.may_not_exist(*input) && self.is_by_address(*input);
        let results = self.plan.cells.keys().copied();
        let inputs = inputs.chain(results).unique().filter(is_open).collect_vec();
        let checks = inputs.into_iter().flat_map(|input| {
            let name = literal(&self.trace[input].name);
            let arguments = [name, self.input_part(input, "at"), self.size_at(input)];
            guarded(
                &format!("if (!{})", self.runtime("exists", arguments).text),
                vec![format!("return {};", self.runtime("finish", []).text)],
            )
        });
        checks.collect()
    }
}
