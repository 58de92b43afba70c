//! Checked accesses, and the small functions that generated code brings along.

use kernlift_analysis::ObjectId;
use kernlift_analysis::syntax::is_pure;
use kernlift_ir::{Expr, ExprKind};
use kernlift_plan::Space;

use super::statements::Printed;
use super::{Printer, Use};
use crate::text::{Code, Lines, guarded};

const BOUNDS: &str = "\
/* The part of an array that is on the device, with one spare element after it. */
typedef struct {
    GLOBAL char *start;
    WIDE size, element_size;
    GLOBAL int *misses;
} kernlift_bounds;";

const HAS: &str = "\
/* Whether an address is on the device. If not, the launcher learns of it, copies more and launches
 * again. A thread that has missed a value is working on nonsense, and reports nothing further. */
LINKAGE int kernlift_has(GLOBAL const void *address, kernlift_bounds bounds, int missed) {
    const WIDE at = (WIDE)((size_t)address - (size_t)bounds.start);
    if (!missed && (at < 0 || at >= bounds.size)) {
        const WIDE index = at / bounds.element_size - (at % bounds.element_size < 0);
        const int clamped = index <= INT_MIN ? INT_MIN + 1 : index >= INT_MAX ? INT_MAX - 1 : (int)index;
        ATOMIC_MIN(&bounds.misses[0], clamped);
        ATOMIC_MAX(&bounds.misses[1], clamped);
        return 0;
    }
    return !missed;
}";

const WITHIN: &str = "\
/* The address itself if it is on the device, and else that of the spare element. */
LINKAGE GLOBAL void *kernlift_within(GLOBAL const void *address, kernlift_bounds bounds, int *missed) {
    *missed = !kernlift_has(address, bounds, *missed);
    return *missed ? (GLOBAL void *)(bounds.start + bounds.size) : (GLOBAL void *)address;
}";

const ANY_MISSED: &str = "\
/* Whether any thread has missed an element of an array, so that this launch is in vain. A loop that
 * does not seem to end counts as a miss that no wider range can mend. */
LINKAGE int kernlift_any_missed(kernlift_bounds bounds, unsigned laps) {
    if (laps >= 1 << 24) {
        ATOMIC_MIN(&bounds.misses[0], 0);
        ATOMIC_MAX(&bounds.misses[1], INT_MAX - 1);
    }
    return ATOMIC_MAX(&bounds.misses[1], INT_MIN) != INT_MIN;
}";

const HARMLESS: &str = "\
/* A subscript into a thread's own array, or 0 if it may be nonsense. */
LINKAGE WIDE kernlift_unless(const int *missed, WIDE index) {
    return *missed ? 0 : index;
}";

const TRAILING_ZEROS: &str = "\
LINKAGE int kernlift_trailing_zeros(unsigned WIDE bits) {
    return (int)POPCOUNT((bits & (~bits + 1)) - 1);
}";

impl<'a> Printer<'a> {
    /// A template's lines in the device's dialect.
    pub(super) fn spelled(&self, template: &str) -> Lines {
        let words = [
            ("LINKAGE", "static", "static __device__"),
            ("GLOBAL ", "__global ", ""),
            ("WIDE", "long", "long long"),
            ("ATOMIC_MIN", "atomic_min", "atomicMin"),
            ("ATOMIC_MAX", "atomic_max", "atomicMax"),
            ("POPCOUNT", "popcount", "__popcll"),
        ];
        let fill = |text: String, (word, opencl, cuda): (&str, &str, &str)| {
            text.replace(word, if self.is_opencl() { opencl } else { cuda })
        };
        words.into_iter().fold(template.to_owned(), fill).lines().map(str::to_owned).collect()
    }

    /// Adds a function to the unit, unless it is there.
    pub(super) fn provide(&mut self, name: &str, lines: Lines) -> String {
        if self.unit().defined.insert(name.to_owned(), String::new()).is_none() {
            self.unit().functions.push(lines);
        }
        name.to_owned()
    }

    pub(super) fn trailing_zeros(&mut self) -> String {
        self.provide("kernlift_trailing_zeros", self.spelled(TRAILING_ZEROS))
    }

    pub(super) fn bounds_type(&mut self) -> String {
        self.provide("kernlift_bounds", self.spelled(BOUNDS))
    }

    pub(super) fn missed(&mut self) -> Code {
        self.uses.insert(Use::Missed);
        let name = Code::atom(self.names.made("missed"));
        if self.is_root() { name } else { name.prefixed("*") }
    }

    pub(super) fn harmless(&mut self, index: &Code) -> Code {
        let name = self.provide("kernlift_unless", self.spelled(HARMLESS));
        Code::call(&name, [self.hand_on(Use::Missed), index.argument()])
    }

    /// The test that ends a loop now and then if the launch is in vain, as it may follow stale values for ever.
    pub(super) fn is_still_wanted(&mut self, laps: &str) -> Code {
        self.bounds_type();
        let name = self.provide("kernlift_any_missed", self.spelled(ANY_MISSED));
        let checked = self.plan.buffers.iter().filter(|(_, buffer)| buffer.is_checked);
        let tests: Vec<_> = checked
            .map(|(&object, _)| {
                Code::call(&name, [self.hand_on(Use::Bounds(object)), laps.to_owned()]).text
            })
            .collect();
        let missed = self.missed().text;
        Code::atom(format!("(++{laps} % 4096 != 0 || !({missed} = {}))", tests.join(" || ")))
    }

    /// The object that the kernel has to check this place against.
    fn checked_object(&mut self, place: &Expr) -> Option<ObjectId> {
        let &at = self.site(place)?.accesses.iter().find(|at| self.plan.checked.contains(at))?;
        self.bounds_type();
        self.provide("kernlift_has", self.spelled(HAS));
        Some(self.trace.accesses[at].location.object)
    }

    /// `place`, which `expr` denotes, behind a check, if it needs one.
    pub(super) fn checked(&mut self, expr: &Expr, place: &Code) -> Option<Code> {
        let object = self.checked_object(expr)?;
        self.provide("kernlift_within", self.spelled(WITHIN));
        let global = if self.is_opencl() { "__global " } else { "" };
        let name = self.names.for_macro("CHECKED");
        self.define(&name, format!("(type, place, bounds, missed) (*({global}type *)kernlift_within(&(place), bounds, missed))"));
        let ty = self.type_name(&expr.ty, Space::Global);
        Some(Code::call(
            &name,
            [ty, place.argument(), self.hand_on(Use::Bounds(object)), self.hand_on(Use::Missed)],
        ))
    }

    /// A checked store to an array that the loop never reads. Skipping it misleads nothing later.
    pub(super) fn store_if_within(&mut self, store: &Expr) -> Option<Printed> {
        let ExprKind::Assign(target, value) = &store.kind else { return None };
        let object = self.checked_object(target)?;
        if !is_pure(self.program, target)
            || !is_pure(self.program, value)
            || self.trace.accesses_of(object).any(|(_, access)| !access.writes)
        {
            return None;
        }
        let place = self.place(target);
        let has = Code::call(
            "kernlift_has",
            [place.prefixed("&").text, self.hand_on(Use::Bounds(object)), self.missed().text],
        );
        let store = Printed::code(&place.assigned("=", &self.expr(value)));
        Some(Printed::one(guarded(&format!("if ({})", has.text), store.lines)))
    }
}
