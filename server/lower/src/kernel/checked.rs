//! Accesses that a kernel checks against the range that was copied.

use itertools::Itertools;
use kernlift_analysis::ObjectId;
use kernlift_analysis::syntax::is_pure;
use kernlift_ir::{self as ir, ExprKind};
use kernlift_kir::{Expr, Item, Macro, Stmt, Type, expr, items, stmts};
use kernlift_plan::Space;

use crate::code::macros::as_macro_argument;
use crate::lowerer::{Lowerer, Use};

impl Lowerer<'_> {
    pub fn bounds_type(&mut self) -> Type {
        Type::named(self.provide("kernlift_bounds", |_| {
            items!(
                "/* The part of an array that is on the device. A spare element follows the record of misses.
                    There is none if the launcher knows that nothing can miss. */
                typedef struct {
                    @global char *start;
                    long long size, element_size;
                    @global int *misses;
                } kernlift_bounds;"
            )
        }))
    }

    pub fn missed(&mut self) -> Expr {
        self.scope.uses.insert(Use::Missed);
        let name = self.names.made("missed");
        self.of_root(name)
    }

    pub fn harmless(&mut self, index: Expr) -> Expr {
        let name = self.provide("kernlift_unless", |_| {
            items!(
                "/* A subscript into a thread's own array, or 0 if it may be nonsense. */
                @device long long kernlift_unless(const int *missed, long long index) {
                    return *missed ? 0 : index;
                }"
            )
        });
        Expr::call(name, [self.hand_on(Use::Missed), index])
    }

    /// The test that ends a loop now and then if the launch is in vain, as it may follow stale values for ever.
    pub fn is_still_wanted(&mut self, laps: &str) -> Expr {
        let raised = self.trace.has_flag().then(|| self.is_raised(laps));
        let missed = self.plan.may_be_misled().then(|| self.any_missed(laps));
        let any = raised.into_iter().chain(missed).reduce(Expr::or).unwrap_or(0.into());
        expr!("++$laps % 4096 != 0 || !($missed = $any)", laps, any, missed = self.missed())
    }

    fn any_missed(&mut self, laps: &str) -> Expr {
        self.bounds_type();
        let name = self.provide("kernlift_any_missed", |_| {
            items!(
                "/* Whether any thread has missed an element of an array, so that this launch is in vain.
                    A loop that does not seem to end counts as a miss that no wider range can mend. */
                @device int kernlift_any_missed(kernlift_bounds bounds, unsigned laps) {
                    if (!bounds.misses) return 0;
                    if (laps >= 1 << 24) {
                        @atomic_min(&bounds.misses[0], 0);
                        @atomic_max(&bounds.misses[1], INT_MAX - 1);
                    }
                    return @atomic_max(&bounds.misses[1], INT_MIN) != INT_MIN;
                }"
            )
        });
        let checked =
            self.plan.buffers.iter().filter(|(_, buffer)| buffer.is_checked).collect_vec();
        let tests = checked.into_iter().map(|(&object, _)| {
            Expr::call(&name, [self.hand_on(Use::Bounds(object)), laps.into()])
        });
        tests.reduce(Expr::or).unwrap_or(0.into())
    }

    fn provide_test(&mut self) {
        self.bounds_type();
        self.provide("kernlift_has", |lowerer| {
            let shortcut = match lowerer.is_opencl() {
                true => stmts!("if (KERNLIFT_UNCHECKED) return 1;"),
                false => Vec::new(),
            };
            items!(
                "/* Whether an address is on the device. If not, the launcher learns of it, copies more and
                    launches again. A thread that has missed a value is working on nonsense, and reports
                    nothing further. */
                @device int kernlift_has(@global const void *address, kernlift_bounds bounds, int missed) {
                    $shortcut
                    const long long at = (long long)((size_t)address - (size_t)bounds.start);
                    if (!missed && (size_t)at >= (size_t)bounds.size) {
                        const long long index = at / bounds.element_size - (at % bounds.element_size < 0);
                        const int clamped = index <= INT_MIN ? INT_MIN + 1 : index >= INT_MAX ? INT_MAX - 1 : (int)index;
                        @atomic_min(&bounds.misses[0], clamped);
                        @atomic_max(&bounds.misses[1], clamped);
                        return 0;
                    }
                    return !missed;
                }",
                shortcut
            )
        });
    }

    /// The object that the kernel has to check this place against.
    fn checked_object(&mut self, place: &ir::Expr) -> Option<ObjectId> {
        let &at = self.site(place)?.accesses.iter().find(|at| self.plan.checked.contains(at))?;
        self.provide_test();
        Some(self.trace.accesses[at].location.object)
    }

    pub fn within(&mut self) -> String {
        self.provide_test();
        self.provide("kernlift_within", |_| {
            items!(
                "/* The address itself if it is on the device, and else that of the spare element. */
                @device @global void *kernlift_within(@global const void *address, kernlift_bounds bounds, int *missed) {
                    if (kernlift_has(address, bounds, *missed)) return (@global void *)address;
                    *missed = 1;
                    return bounds.misses + 4;
                }"
            )
        })
    }

    /// `place`, which `expr` denotes, behind a check, if it needs one.
    pub fn checked(&mut self, expr: &ir::Expr, place: &Expr) -> Option<Expr> {
        let object = self.checked_object(expr)?;
        self.within();
        let place_at = expr!("&$place", place = Expr::Parameter("place".into()));
        let leaves = self.is_opencl()
            && self.is_root()
            && (self.plan.may_roam() || self.plan.may_roam_in_rounds());
        self.kernel.has_way_out |= leaves;
        let (name, address) = match leaves {
            true => {
                let label = self.names.made("next_iteration");
                (
                    "CHECKED_OR_SKIP",
                    expr!(
                        "KERNLIFT_WITHIN_OR_LEAVE($place_at, bounds, missed, $label)",
                        place_at,
                        label
                    ),
                )
            }
            false => ("CHECKED", expr!("kernlift_within($place_at, bounds, missed)", place_at)),
        };
        let name = self.names.for_macro(name);
        let parameters = Some(["type", "place", "bounds", "missed"].map(str::to_owned).into());
        let body = expr!("*(@global type *)$address", address);
        self.define(
            &name,
            Item::Define(Macro { name: name.clone(), parameters, body: Some(body) }),
        );
        let (ty, place) =
            (self.unqualified(&expr.ty, Space::Global), as_macro_argument(place.clone()));
        Some(Expr::call(
            name,
            [ty.into(), place, self.hand_on(Use::Bounds(object)), self.hand_on(Use::Missed)],
        ))
    }

    /// A checked store to an array that the loop never reads. Skipping it misleads nothing later.
    pub fn store_if_within(&mut self, store: &ir::Expr) -> Option<Stmt> {
        let ExprKind::Assign(target, value) = &store.kind else { return None };
        let object = self.checked_object(target)?;
        if !is_pure(self.program, target)
            || !is_pure(self.program, value)
            || self.trace.accesses_of(object).any(|(_, access)| !access.writes)
        {
            return None;
        }
        let place = self.place(target);
        let has = Expr::call(
            "kernlift_has",
            [place.clone().address(), self.hand_on(Use::Bounds(object)), self.missed()],
        );
        Some(Stmt::when(has, vec![place.assign(self.expr(value)).into()]))
    }
}
