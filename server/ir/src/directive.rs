//! Directives: what OpenMP, OpenACC, llc and `#pragma kernlift offload` say about a statement.
//!
//! The program itself is the serial one, with no directive obeyed.

use crate::{Expr, Program, Span, Stmt, VarId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dialect {
    OpenMp,
    OpenAcc,
    Llc,
    Kernlift,
}

impl Dialect {
    /// The macro that a compiler defines if it obeys the dialect.
    pub fn feature(self) -> Option<&'static str> {
        match self {
            Dialect::OpenMp => Some("_OPENMP"),
            Dialect::OpenAcc => Some("_OPENACC"),
            Dialect::Llc | Dialect::Kernlift => None,
        }
    }
}

/// One of the things that a directive does. `omp parallel for` does two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Construct {
    /// Starts threads, each of which runs the statement.
    Threads,
    /// Runs the statement on a device.
    Device,
    /// Leaves it to the compiler to find the parallel loops in the statement.
    Search,
    /// Keeps data on a device while the statement runs.
    Data,
    /// Shares a loop's iterations among threads.
    Loop,
    /// Runs a loop's iterations in the lanes of a vector.
    Vector,
    /// One thread runs the statement.
    Single,
    /// One thread at a time runs the statement.
    Exclusive,
    /// Of that, only the use of one place is exclusive.
    Atomic,
    /// Threads wait for each other.
    Barrier,
    /// Moves data to or from a device.
    Transfer,
    /// Tells a compiler what the analysis finds by itself.
    Remark,
    /// One that kernlift does not know.
    Unknown,
}

/// What a directive says of the iterations of its loop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Promise {
    #[default]
    Nothing,
    Independent,
    /// They may run in lockstep, a statement at a time.
    Lockstep,
    /// They are to run in order.
    Sequential,
}

/// How many threads the clauses of a directive allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TeamSize {
    One,
    /// It is only known at run time, and no condition tests it.
    Unknown,
    Several,
}

/// Which iterations are sure to run in order, in one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Schedule {
    /// None.
    Free,
    /// Each thread has one run of them.
    Blocks,
    /// Runs of a length that the program chooses.
    Chunks,
}

/// Which thread gets an iteration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allotment {
    /// No clause says. Compilers share them out evenly.
    Unstated,
    /// Each has one run of them, in the order of the threads' numbers.
    Even,
    /// Whichever asks first.
    OnRequest,
    Other,
}

impl Allotment {
    /// Whether a program may rely on it.
    pub fn is_fixed(self) -> bool {
        matches!(self, Allotment::Even | Allotment::Other)
    }
}

/// Why each thread has a variable of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ownership {
    /// It starts with no value.
    Private,
    /// It starts with the value from outside.
    First,
    /// The last iteration's value is kept.
    Last,
    /// Each iteration finds it this much further on, if that is a constant.
    Linear(Option<i128>),
    /// It counts the loop's iterations.
    Counter,
    /// It is a scalar of which a device has a copy that never comes back. The threads there share it.
    Unmapped,
    /// It is `threadprivate`. With `is_lasting`, a later team may read what a thread leaves in it.
    PerThread { is_lasting: bool },
    /// It is `threadprivate`, and starts with the first thread's value.
    CopiedIn,
    /// With the operator as it is written.
    Reduction(String),
    /// The same for one with `inscan`, whose running values are read.
    Scan(String),
    /// A reduction that the program declares.
    Declared,
}

/// `pointer[first:count]`. `pointer` has a pointer type, and the other two are integers.
#[derive(Clone, Debug)]
pub struct Section {
    pub pointer: Expr,
    pub first: Expr,
    pub count: Expr,
    pub span: Span,
}

/// How an array is dealt out to several devices.
#[derive(Clone, Debug)]
pub struct Distribution {
    /// The array, or a pointer to it.
    pub array: Expr,
    /// The rows that a device gets at a time. Without it, each gets one block.
    pub cycle: Option<u64>,
    /// From 0 for the outermost.
    pub dimension: usize,
}

#[derive(Clone, Debug)]
pub struct Directive {
    pub dialect: Dialect,
    /// Without its clauses: `omp parallel for`.
    pub name: String,
    pub constructs: Vec<Construct>,
    pub span: Span,
    /// The statement that it governs. For a barrier, the tokens on both sides of it.
    pub target: Span,
    /// Whether the user's compiler obeys it, with the flags that are known.
    pub is_in_force: bool,
    /// Why kernlift cannot follow it.
    pub problem: Option<String>,
    pub promise: Promise,
    pub team_size: TeamSize,
    /// What `num_threads` asks for.
    pub threads: Option<Expr>,
    pub schedule: Schedule,
    pub allotment: Allotment,
    /// Whether its statement may still be running when the next one starts.
    pub is_deferred: bool,
    /// Whether no valid program can break its promise: the compiler obeys it, and several threads
    /// may take the iterations in any order.
    pub is_binding: bool,
    pub owned: Vec<(VarId, Ownership)>,
    /// The variables that its data clauses name.
    pub mapped: Vec<VarId>,
    /// Only those that stay the same all through the statement.
    pub sections: Vec<Section>,
    /// Unless these hold, one thread runs the statement. Each has the name of its clause.
    pub conditions: Vec<(&'static str, Expr)>,
    /// What a team of one thread does for declared reductions, before the statement and after it.
    pub around: [Vec<Stmt>; 2],
    pub kernel_name: Option<String>,
    pub distributions: Vec<Distribution>,
}

impl Directive {
    /// One without clauses, that no compiler obeys.
    pub fn bare(dialect: Dialect, name: &str, span: Span, target: Span) -> Directive {
        Directive {
            dialect,
            name: name.to_owned(),
            constructs: Vec::new(),
            span,
            target,
            is_in_force: false,
            problem: None,
            promise: Promise::Nothing,
            team_size: TeamSize::Several,
            threads: None,
            schedule: Schedule::Free,
            allotment: Allotment::Unstated,
            is_deferred: false,
            is_binding: false,
            owned: Vec::new(),
            mapped: Vec::new(),
            sections: Vec::new(),
            conditions: Vec::new(),
            around: Default::default(),
            kernel_name: None,
            distributions: Vec::new(),
        }
    }

    pub fn is(&self, construct: Construct) -> bool {
        self.constructs.contains(&construct)
    }

    /// Whether its name has this word, as `omp parallel for` has `parallel`.
    pub fn combines(&self, word: &str) -> bool {
        self.name.split(' ').any(|part| part == word)
    }

    /// Whether it asks for something to run in parallel.
    pub fn asks_for_kernel(&self) -> bool {
        self.promise != Promise::Sequential
            && [Construct::Loop, Construct::Vector, Construct::Search, Construct::Device]
                .into_iter()
                .any(|construct| self.is(construct))
    }

    pub fn ownerships(&self, var: VarId) -> impl Iterator<Item = &Ownership> {
        self.owned.iter().filter(move |(owned, _)| *owned == var).map(|(_, how)| how)
    }

    /// Whether each thread has its own of a variable from one team to the next, and may rely on that.
    pub fn outlasts(&self, var: VarId) -> bool {
        self.ownerships(var).any(|how| *how == Ownership::PerThread { is_lasting: true })
    }

    /// Whether obeying it leaves the variable as it was before the statement.
    pub fn discards(&self, var: VarId) -> bool {
        let is_own = |how: &Ownership| {
            matches!(how, Ownership::Private | Ownership::First | Ownership::Counter)
        };
        self.ownerships(var).next().is_some() && self.ownerships(var).all(is_own)
    }

    /// As messages name it.
    pub fn quoted(&self) -> String {
        format!("`#pragma {}`", self.name)
    }
}

impl Program {
    /// The directives that govern code at `span`, outermost first.
    pub fn directives_around(&self, span: Span) -> impl DoubleEndedIterator<Item = &Directive> {
        self.directives.iter().filter(move |found| found.target.contains(span))
    }

    /// The directives that stand directly before a statement.
    pub fn directives_on(&self, stmt: &Stmt) -> impl Iterator<Item = &Directive> {
        let span = stmt.span;
        self.directives.iter().filter(move |found| found.target == span)
    }

    /// The directives on the statements within `span`.
    pub fn directives_within(&self, span: Span) -> impl Iterator<Item = &Directive> {
        self.directives.iter().filter(move |found| span.contains(found.target))
    }
}
