//! What a loop's directive promises, and so settles where neither the analysis nor the launcher can tell.

use std::collections::BTreeSet;

use kernlift_ir::{Assertion, Construct, Dialect, Directive, Ownership, Promise, Storage, VarId};

use crate::coverage::is_covered;
use crate::liveness::Surroundings;
use crate::model::{Access, InputId, ObjectId, ObjectKind, Purpose, Trace};
use crate::sharing::{Evidence, Sharing, evidence, is_covered_throughout};

impl<'p> Trace<'p> {
    /// The directive that makes a promise about the iterations of `self.loops[of]`.
    pub(crate) fn directive(&self, of: usize) -> Option<&'p Directive> {
        let assertions = &self.loops[of].stmt.as_loop()?.assertions;
        let directives = assertions.iter().filter_map(|assertion| match assertion {
            Assertion::Directed(index) => Some(&self.program.directives[*index]),
            _ => None,
        });
        let mut sound = directives.filter(|directive| directive.problem.is_none());
        sound.rfind(|directive| {
            matches!(directive.promise, Promise::Independent | Promise::Lockstep)
        })
    }

    /// That directive, if it is to be believed. The launcher only tests the conditions of those
    /// around the selected loop.
    fn promise(&self, of: usize) -> Option<&'p Directive> {
        let mut around = self.program.directives_around(self.loops[of].stmt.span);
        let is_tested = around
            .all(|outer| outer.conditions.is_empty() || outer.target.contains(self.selected.span));
        self.directive(of).filter(|directive| directive.is_binding && is_tested)
    }

    /// The dialects whose promises stand in for a proof or a check.
    pub fn believed(&self, sharing: &Sharing) -> BTreeSet<Dialect> {
        let is_private_by_promise =
            |object| self.is_listed_private(object) && !is_covered_throughout(self, object);
        let promises = (0..self.loops.len()).filter_map(|of| self.promise(of));
        let dialects: BTreeSet<_> = promises.map(|directive| directive.dialect).collect();
        let is_needed = !dialects.is_empty()
            && (sharing.is_asserted || self.object_ids().any(is_private_by_promise));
        if is_needed { dialects } else { BTreeSet::new() }
    }

    /// The variable through which the loop reaches an object.
    pub fn root(&self, object: ObjectId) -> VarId {
        match self[object].kind {
            ObjectKind::Rows { table, .. } => self.root(table),
            ObjectKind::Allocated { owner, .. } => owner,
            ObjectKind::Pointee(input)
            | ObjectKind::Declared(input)
            | ObjectKind::Scalar(input) => self[input].path.root,
        }
    }

    /// Whether the threads that share a loop surely mean the same object, and not each its own.
    pub(crate) fn is_shared(&self, directive: &Directive, object: ObjectId) -> bool {
        !self[object].is_allocated() && self.is_shared_variable(directive, self.root(object))
    }

    pub fn is_shared_variable(&self, directive: &Directive, var: VarId) -> bool {
        let program = self.program;
        let around: Vec<_> = program.directives_around(directive.target).collect();
        let mut regions = around.iter().filter(|directive| {
            directive.is(Construct::Threads) || directive.is(Construct::Device)
        });
        let is_owned = around
            .iter()
            .flat_map(|directive| directive.ownerships(var))
            .any(|how| *how != Ownership::Unmapped);
        !is_owned
            && match regions.next() {
                Some(region) => !region.target.contains(program[var].span),
                // The threads were started by a caller, and each has called this function.
                None => {
                    directive.promise == Promise::Lockstep
                        || program[var].storage == Storage::Static
                }
            }
    }

    /// Whether an access lies in an `atomic` or a `critical` section, where iterations may meet.
    pub fn is_exclusive(&self, access: &Access) -> bool {
        let calls = self.calls(access.frame).into_iter().map(|(_, span)| span);
        let places = calls.chain([access.expr.span]);
        places
            .flat_map(|span| self.program.directives_around(span))
            .any(|directive| directive.is(Construct::Exclusive))
    }

    /// Whether a directive says that no iteration of `self.loops[of]` touches what another writes
    /// of an object.
    pub(crate) fn is_promised_apart(&self, of: usize, object: ObjectId) -> bool {
        self.promise(of).is_some_and(|directive| {
            directive.promise == Promise::Independent
                && self.is_shared(directive, object)
                && !self.accesses_of(object).any(|(_, access)| self.is_exclusive(access))
        })
    }

    /// Whether such a promise clears two accesses that may meet, as they are not seen to.
    pub fn is_promise_enough(&self, of: usize, earlier: usize, later: usize) -> bool {
        let (a, b) = (&self.accesses[earlier], &self.accesses[later]);
        self.is_promised_apart(of, a.location.object)
            && a.purpose == Purpose::Plain
            && b.purpose == Purpose::Plain
            && evidence(self, a, b) != Evidence::Certain
    }

    fn is_listed_private(&self, object: ObjectId) -> bool {
        let is_variable = matches!(self[object].kind, ObjectKind::Declared(input) | ObjectKind::Scalar(input)
            if !self[input].path.is_indirect());
        is_variable
            && self.promise(self.loops.len() - 1).is_some_and(|directive| {
                directive.ownerships(self.root(object)).eq([&Ownership::Private])
            })
    }

    /// Whether the loop's directive lists a variable as `private`, and only the data decide if an
    /// iteration sets all of it that it reads.
    pub(crate) fn is_promised_private(&self, object: ObjectId) -> bool {
        let may_be_set = |(read, access): (usize, &Access)| {
            let mut before = self.accesses_of(object).take_while(|(at, _)| *at < read);
            access.writes
                || is_covered(self, read, self.outermost())
                || before.any(|(_, earlier)| {
                    earlier.writes
                        && earlier.purpose == Purpose::Plain
                        && (self.depends_on_data(earlier) || self.depends_on_data(access))
                })
        };
        self.is_listed_private(object) && self.accesses_of(object).all(may_be_set)
    }

    /// Whether what the loop leaves in a variable may be read afterwards.
    pub(crate) fn outlives(&self, input: InputId, surroundings: &Surroundings) -> bool {
        let path = &self[input].path;
        (path.is_indirect() || !surroundings.is_discarded(path.root))
            && (!self.is_local(input) || surroundings.is_live(path.root))
    }
}
