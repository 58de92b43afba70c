//! Histograms: a group adds to a copy of its own, and adds that to the array once, at its end.

use kernlift_analysis::ObjectId;
use kernlift_ir::{BinaryOp, Expr, Type};

use super::Printer;
use super::atomics::Operation;
use crate::names::identifier;
use crate::text::{Code, Lines, block, guarded, indented};

/// The bytes of a group's copy. Elements beyond it are updated where they are.
const ROOM: u64 = 8192;

impl Printer<'_> {
    fn tally_length(&self, item: &Type) -> u64 {
        ROOM / self.program.layout(item).map_or(1, |layout| layout.size)
    }

    /// The array that an update goes to, if the group has a copy of it.
    pub(super) fn tally_of(&self, target: &Expr) -> Option<ObjectId> {
        let object = self.trace.accesses[*self.site(target)?.accesses.first()?].location.object;
        self.schedule.tallies.contains(&object).then_some(object)
    }

    /// The update of the element at `place`, in the copy if that has it.
    pub(super) fn tally(
        &mut self,
        object: ObjectId,
        operation: Operation,
        place: String,
        operand: String,
    ) -> Code {
        let (item, value) =
            (self.arithmetic_name(operation.item), self.arithmetic_name(operation.operand));
        let name = format!(
            "kernlift_tally_{}",
            identifier(&format!("{} {value} to {item}", operation.word))
        );
        let (global, local) = if self.is_opencl() { ("__global ", "__local ") } else { ("", "") };
        let own = "copy[place - first]";
        let atomic = format!("{}(&{own}, value);", self.atomic_function(operation, true));
        let mut in_copy = vec![atomic];
        if self.is_opencl() {
            let value = self.wrapping(Code::atom("value"), operation.operand).text;
            let plain =
                format!("{own} {}= {value};", operation.op.unwrap_or(BinaryOp::Add).symbol());
            in_copy = [
                vec!["#ifdef KERNLIFT_ON_CPU".to_owned(), plain, "#else".to_owned()],
                in_copy,
                vec!["#endif".to_owned()],
            ]
            .concat();
        }
        let in_place = format!("{}(place, value);", self.atomic_function(operation, false));
        let test = format!("if (!fits && place - first >= {})", self.tally_length(operation.item));
        let head = format!(
            "{} void {name}({global}{item} *place, {value} value, {global}{item} *first, {local}{item} *copy, bool fits)",
            self.linkage()
        );
        let body = [block(&test, vec![in_place, "return;".to_owned()]), in_copy].concat();
        let about = "/* Updates the group's copy of an element if it has one, and else the element itself. */";
        self.provide(&name, [vec![about.to_owned()], block(&head, body)].concat());
        let parts = ["start", "copy", "fits"].map(|part| self.array_part(object, part));
        Code::call(&name, [place, operand].into_iter().chain(parts))
    }

    /// `work`, between clearing the group's copies and adding them to their arrays.
    pub(super) fn with_tallies(&mut self, work: Lines) -> [Lines; 3] {
        let (mut before, mut after, at) = (Vec::new(), Vec::new(), self.names.made("at"));
        for object in self.schedule.tallies.clone() {
            let ty = self.trace[object].element.unqualified();
            let (item, length, pointer) =
                (self.arithmetic_name(&ty), self.tally_length(&ty), self.element_pointer(object));
            let [copy, start, kept, fits, first, end] =
                ["copy", "start", "kept", "fits", "first", "end"]
                    .map(|part| self.array_part(object, part));
            let mut elements = self.array(object);
            if self.item_type(object).array().is_some() {
                elements = elements.cast(&pointer);
            }
            let threads = if self.is_opencl() { "get_local_size(0)" } else { "blockDim.x" };
            let each =
                format!("for (int {at} = {}; {at} < {kept}; {at} += {threads})", self.thread(0));
            // Adding a negative zero changes nothing, not even the sign of a zero.
            let (zero, is_used) = match ty.float() {
                Some(_) => ("-0.0f", format!("{copy}[{at}] != 0 || !signbit({copy}[{at}])")),
                None => ("0", format!("{copy}[{at}] != 0")),
            };
            before.extend([
                format!("{} {item} {copy}[{length}];", self.shared_memory()),
                format!("{pointer}const {start} = {} + {first};", elements.text),
                format!("const int {kept} = (int)min({end} - {first}, ({}){length});", self.wide()),
                format!("const bool {fits} = {end} - {first} <= {length};"),
            ]);
            before.extend(guarded(&each, vec![format!("{copy}[{at}] = {zero};")]));
            let add = self.atomic_function(
                Operation { word: "add", op: Some(BinaryOp::Add), item: &ty, operand: &ty },
                false,
            );
            after.push(each);
            after.extend(indented(guarded(
                &format!("if ({is_used})"),
                vec![format!("{add}(&{start}[{at}], {copy}[{at}]);")],
            )));
        }
        if !before.is_empty() {
            before.push(self.barrier());
            after.insert(0, self.barrier());
        }
        [before, work, after]
    }
}
