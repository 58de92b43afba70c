//! Calls that are too many to trace one by one.
//!
//! A function that only computes with numbers touches nothing, whatever it is given. So where a
//! loop has too many calls, each such function that makes many itself is traced once, on unknown
//! arguments, and all its calls share that frame. Their results are unknown.

use std::collections::{HashMap, HashSet};

use kernlift_ir::limits::{CALLS, PURE_CALLS};
use kernlift_ir::{Expr, ExprKind, FuncId, Program, RecordId, Stmt, StmtKind, Storage, Type};

use crate::model::FrameId;
use crate::syntax::settled_branch;

/// What one run through some code amounts to, with all that it calls.
#[derive(Clone, Copy)]
struct Tree {
    calls: usize,
    is_pure: bool,
}

struct Counter<'p> {
    program: &'p Program,
    known: HashMap<FuncId, Tree>,
}

impl Counter<'_> {
    /// Whether a value has no pointer and no array in it.
    fn is_plain(&self, ty: &Type) -> bool {
        let has_plain_fields = |record: RecordId| {
            self.program[record].fields.iter().all(|field| self.is_plain(&field.ty))
        };
        ty.is_arithmetic() || ty.is_void() || ty.record().is_some_and(has_plain_fields)
    }

    fn is_pure(&self, node: &Expr) -> bool {
        let var = node.var().map(|var| &self.program[var]);
        self.is_plain(&node.ty)
            && var.is_none_or(|var| var.storage != Storage::Static || var.ty.is_const)
    }

    fn function(&mut self, function: FuncId) -> Tree {
        if let Some(&tree) = self.known.get(&function) {
            return tree;
        }
        // This is what a recursive call finds.
        let mut tree = Tree { calls: 0, is_pure: false };
        self.known.insert(function, tree);
        if let Ok(definition) = &self.program[function].definition {
            tree.is_pure =
                definition.parameters.iter().all(|&var| self.is_plain(&self.program[var].ty));
            self.add(&mut tree, &definition.body);
        }
        self.known.insert(function, tree);
        tree
    }

    fn add(&mut self, tree: &mut Tree, stmt: &Stmt) {
        if let Some(branch) = settled_branch(stmt) {
            return branch.into_iter().for_each(|branch| self.add(tree, branch));
        }
        if let StmtKind::Declare(declarations) = &stmt.kind {
            tree.is_pure &= declarations.iter().all(|one| self.is_plain(&self.program[one.var].ty));
        }
        for expr in stmt.expressions() {
            expr.walk(&mut |node| {
                tree.is_pure &= self.is_pure(node);
                if let ExprKind::Call(callee, _) = node.kind {
                    let inner = self.function(callee);
                    tree.calls = tree.calls.saturating_add(inner.calls).saturating_add(1);
                    tree.is_pure &= inner.is_pure;
                }
            });
        }
        stmt.children().into_iter().for_each(|child| self.add(tree, child));
    }
}

#[derive(Default)]
pub(super) struct SharedFrames {
    /// The calls of the selected loop, counting those in a function again for each call of that.
    calls: usize,
    functions: HashSet<FuncId>,
    pub frames: HashMap<FuncId, FrameId>,
    /// The functions whose findings the trace has by now.
    pub traced: Vec<FuncId>,
}

impl SharedFrames {
    pub fn of(program: &Program, selected: &Stmt) -> SharedFrames {
        /// A function with no more calls than this may well compute a subscript, and is followed.
        const FEW: usize = 8;
        let mut counter = Counter { program, known: HashMap::new() };
        let mut whole = Tree { calls: 0, is_pure: false };
        counter.add(&mut whole, selected);
        let shared = (counter.known.into_iter())
            .filter(|(_, tree)| whole.calls > CALLS && tree.is_pure && tree.calls > FEW);
        let functions = shared.map(|(function, _)| function).collect();
        SharedFrames { calls: whole.calls, functions, ..SharedFrames::default() }
    }

    pub fn includes(&self, function: FuncId) -> bool {
        self.functions.contains(&function)
    }

    /// The limit that the loop's calls are known to exceed.
    pub fn exceeded_limit(&self) -> Option<usize> {
        let limit = if self.functions.is_empty() { CALLS } else { PURE_CALLS };
        (self.calls > limit).then_some(limit)
    }
}
