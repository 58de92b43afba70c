//! Reads the words of a directive: its constructs, and the clauses that follow them.

use std::ops::Range;

use kernlift_ir::{Construct, Dialect, Span};

use crate::stream::{Pragma, Stream};

use Construct::*;

/// A name stands before any other that it begins with.
type Names = &'static [(&'static str, &'static [Construct])];

const OPENMP: Names = &[
    ("target data", &[Data]),
    ("target update", &[Transfer]),
    ("target enter data", &[Transfer]),
    ("target exit data", &[Transfer]),
    ("declare target", &[Remark]),
    ("begin declare target", &[Remark]),
    ("end declare target", &[Remark]),
    ("declare simd", &[Remark]),
    ("declare reduction", &[Remark]),
    ("target", &[Device]),
    ("teams", &[Threads]),
    ("parallel", &[Threads]),
    ("distribute", &[Loop]),
    ("for", &[Loop]),
    ("loop", &[Loop]),
    ("simd", &[Vector]),
    ("single", &[Single]),
    ("master", &[Single]),
    ("masked", &[Single]),
    ("atomic", &[Exclusive, Atomic]),
    ("critical", &[Exclusive]),
    ("barrier", &[Barrier]),
    ("taskwait", &[Barrier]),
    ("threadprivate", &[Remark]),
    ("scan", &[Remark]),
    ("unroll", &[Remark]),
    ("tile", &[Remark]),
    ("sections", &[Unknown]),
    ("taskloop", &[Unknown]),
];

const OPENACC: Names = &[
    ("enter data", &[Transfer]),
    ("exit data", &[Transfer]),
    ("update", &[Transfer]),
    ("declare", &[Transfer]),
    ("data", &[Data]),
    ("host_data", &[Data]),
    ("parallel", &[Device, Threads]),
    ("serial", &[Device, Single]),
    ("kernels", &[Device, Search]),
    ("loop", &[Loop]),
    ("atomic", &[Exclusive, Atomic]),
    ("routine", &[Remark]),
    ("cache", &[Remark]),
    ("wait", &[Remark]),
    ("init", &[Remark]),
    ("shutdown", &[Remark]),
];

const LLC: Names = &[("region", &[Device]), ("for", &[Threads, Loop]), ("result", &[Remark])];
const KERNLIFT: Names = &[("offload", &[Search])];

/// The directives that kernlift does not know, and that govern no statement.
const UNKNOWN_ALONE: &str = "flush cancel cancellation declare requires taskyield set";

/// What a clause means to kernlift.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Private,
    FirstPrivate,
    LastPrivate,
    Linear,
    Reduction,
    CopyIn,
    NoWait,
    /// The clauses after it hold for some devices only.
    DeviceType,
    /// Names data that a device needs. The transfers are derived from the code.
    Mapping,
    /// Names data that is on the device already, of which a section may be a part.
    Present,
    Collapse,
    If,
    /// How many threads there are. One of them promises nothing.
    Threads,
    /// The same for teams, gangs and their like, or an upper limit.
    TeamSize,
    Schedule,
    Independent,
    /// Takes back the promise that a loop's directive implies.
    NoPromise,
    Sequential,
    Name,
    Distribute,
    Extent,
    /// Changes no result: it says how to run the code, or repeats what holds anyway.
    Hint,
}

type Clauses = &'static [(Meaning, &'static str)];

const COMMON_CLAUSES: Clauses = &[
    (Meaning::Private, "private"),
    (Meaning::FirstPrivate, "firstprivate"),
    (Meaning::Reduction, "reduction"),
    (Meaning::Collapse, "collapse"),
    (Meaning::If, "if"),
    (Meaning::Hint, "shared default device read write update capture"),
];

const OPENMP_CLAUSES: Clauses = &[
    (Meaning::LastPrivate, "lastprivate"),
    (Meaning::Linear, "linear"),
    (Meaning::CopyIn, "copyin"),
    (Meaning::NoWait, "nowait"),
    (Meaning::Present, "is_device_ptr has_device_addr use_device_ptr use_device_addr"),
    (Meaning::Mapping, "map copy_in copy_out"),
    (Meaning::NoPromise, "safelen"),
    (Meaning::Threads, "num_threads"),
    (Meaning::TeamSize, "num_teams thread_limit"),
    (Meaning::Schedule, "schedule dist_schedule"),
    (
        Meaning::Hint,
        "depend proc_bind simdlen aligned nontemporal order bind defaultmap compare hint seq_cst \
         acq_rel acquire release relaxed",
    ),
];

const OPENACC_CLAUSES: Clauses = &[
    (
        Meaning::Mapping,
        "copy copyin copyout create pcopy pcopyin pcopyout pcreate present_or_copy \
         present_or_copyin present_or_copyout present_or_create",
    ),
    (Meaning::Present, "present no_create deviceptr use_device"),
    (Meaning::DeviceType, "device_type dtype"),
    (Meaning::Independent, "independent"),
    (Meaning::NoPromise, "auto"),
    (Meaning::Sequential, "seq"),
    (Meaning::TeamSize, "num_gangs num_workers vector_length"),
    (Meaning::Hint, "gang worker vector tile async wait if_present"),
];

const LLC_CLAUSES: Clauses = &[(Meaning::Mapping, "copy_in copy_out"), (Meaning::Name, "name")];

const KERNLIFT_CLAUSES: Clauses = &[
    (Meaning::Independent, "independent"),
    (Meaning::Extent, "extent"),
    (Meaning::Hint, "host_only scratch"),
    (Meaning::Distribute, "distribute"),
    (Meaning::Name, "name"),
    (Meaning::If, "if"),
];

#[derive(Clone, Debug)]
pub struct Clause {
    pub meaning: Meaning,
    /// Which of the words after the dialect's are in its parentheses.
    pub arguments: Range<usize>,
}

/// A directive before its names are resolved.
#[derive(Clone, Debug)]
pub struct Written {
    pub dialect: Dialect,
    pub name: String,
    pub constructs: Vec<Construct>,
    pub span: Span,
    /// It lies in a branch that other flags would take.
    pub is_switched_off: bool,
    /// Why kernlift cannot follow it.
    pub problem: Option<String>,
    pub(crate) clauses: Vec<Clause>,
}

/// The position after the bracket that closes the one at `open`.
fn close(words: &[&str], open: usize) -> Option<usize> {
    let mut depth = 0;
    let last = words[open..].iter().position(|word| {
        depth += i32::from(matches!(*word, "(" | "[")) - i32::from(matches!(*word, ")" | "]"));
        depth == 0
    });
    last.map(|last| open + last + 1)
}

pub(crate) fn dialect(first_word: &str) -> Option<Dialect> {
    match first_word {
        "omp" => Some(Dialect::OpenMp),
        "acc" => Some(Dialect::OpenAcc),
        "llc" => Some(Dialect::Llc),
        "kernlift" => Some(Dialect::Kernlift),
        _ => None,
    }
}

impl Stream {
    /// The directives that govern the statement at `position`, outermost first.
    pub(crate) fn directives_at(
        &self,
        position: usize,
    ) -> impl Iterator<Item = (&Pragma, Written)> {
        let pragmas = self.pragmas_at(position).iter();
        let written = pragmas.filter_map(|pragma| Some((pragma, Written::read(self, pragma)?)));
        written.filter(|(_, written)| written.governs_statement())
    }
}

impl Stream {
    /// Whether the statement of a parallel region has loops, and only the threads' numbers to share them out.
    pub(crate) fn shares_by_hand(&self, region: Range<usize>) -> bool {
        let mut inner = self.pragmas_in(region.clone()).iter();
        let has = |word: &str| region.clone().any(|at| self.text(at) == word);
        has("omp_get_thread_num")
            && has("for")
            && !inner.any(|pragma| Written::read(self, pragma).is_some_and(|it| it.needs_loop()))
    }
}

impl Written {
    /// `None` for any other pragma, and for one of kernlift's that only makes assertions.
    pub(crate) fn read(stream: &Stream, pragma: &Pragma) -> Option<Written> {
        let dialect = dialect(&pragma.words[0])?;
        let words: Vec<&str> = match pragma.skipped {
            true => pragma.words[1..].iter().map(|word| &**word).collect(),
            false => pragma.tokens.clone().map(|at| stream.text(at)).collect(),
        };
        let mut written = Written {
            dialect,
            name: pragma.words[0].to_string(),
            constructs: Vec::new(),
            span: pragma.span,
            is_switched_off: pragma.skipped,
            problem: None,
            clauses: Vec::new(),
        };
        let start = written.read_constructs(&words);
        if start == 0 {
            let is_assertion = matches!(
                words.first(),
                Some(&"independent" | &"extent" | &"host_only" | &"scratch")
            );
            if dialect == Dialect::Kernlift && is_assertion {
                return None;
            }
            let first = words.first().copied().unwrap_or_default();
            written.name = format!("{} {first}", written.name).trim_end().to_owned();
            written.constructs.push(Unknown);
        }
        written.problem = match written.is(Unknown) {
            true if dialect == Dialect::Kernlift => Some(format!(
                "#pragma kernlift takes `offload`, `independent`, `extent(pointer[first:count])`, \
                 `scratch(pointer[first:count])` or `host_only(function)`, and not `{}`",
                words.first().unwrap_or(&"")
            )),
            true => Some(format!("`#pragma {}` is not supported", written.name)),
            false if written.constructs == [Remark] || written.is(Transfer) => None,
            false => written.read_clauses(&words, start).err(),
        };
        Some(written)
    }

    /// Gives the number of words that name them.
    fn read_constructs(&mut self, words: &[&str]) -> usize {
        let names = match self.dialect {
            Dialect::OpenMp => OPENMP,
            Dialect::OpenAcc => OPENACC,
            Dialect::Llc => LLC,
            Dialect::Kernlift => KERNLIFT,
        };
        let mut at = 0;
        while let Some((name, constructs)) = names.iter().find(|(name, constructs)| {
            // Of these, one that follows another construct is a clause.
            let is_clause = at > 0 && matches!(constructs, [Transfer | Remark | Data]);
            !is_clause && words[at..].starts_with(&name.split(' ').collect::<Vec<_>>())
        }) {
            at += name.split(' ').count();
            self.name += &format!(" {name}");
            self.constructs.extend(*constructs);
            if matches!(constructs, [Transfer | Remark]) {
                break;
            }
        }
        at
    }

    fn read_clauses(&mut self, words: &[&str], mut at: usize) -> Result<(), String> {
        let known: &[Clauses] = match self.dialect {
            Dialect::OpenMp => &[COMMON_CLAUSES, OPENMP_CLAUSES],
            Dialect::OpenAcc => &[COMMON_CLAUSES, OPENACC_CLAUSES],
            Dialect::Llc => &[COMMON_CLAUSES, LLC_CLAUSES],
            Dialect::Kernlift => &[KERNLIFT_CLAUSES],
        };
        let title = self.name.clone();
        let after = |open: usize, bracket: &str| match words.get(open) {
            Some(word) if *word == bracket => close(words, open)
                .ok_or_else(|| format!("a bracket is not closed in `#pragma {title}`")),
            _ => Ok(open),
        };
        // The name of a critical section.
        at = if self.is(Exclusive) { after(at, "(")? } else { at };
        while let Some(&name) = words.get(at) {
            if name == "," {
                at += 1;
                continue;
            }
            // Some OpenACC compilers number the dimensions, as in `gang[1]`.
            let open = after(at + 1, "[")?;
            at = after(open, "(")?;
            let arguments = if at > open { open + 1..at - 1 } else { at..at };
            let mut all = known.iter().copied().flatten();
            let found =
                all.find(|(_, names)| names.split_whitespace().any(|listed| listed == name));
            let is_private = name == "default"
                && matches!(words[arguments.clone()], ["private" | "firstprivate"]);
            let is_for_all = |meaning| {
                !self.has(Meaning::DeviceType)
                    || matches!(meaning, Meaning::Hint | Meaning::TeamSize | Meaning::DeviceType)
            };
            match found {
                Some(&(meaning, _)) if !is_for_all(meaning) => {
                    return Err(format!(
                        "`{name}` after `device_type` in `#pragma {title}` is not supported"
                    ));
                }
                Some(&(meaning, _)) if !is_private => {
                    self.clauses.push(Clause { meaning, arguments })
                }
                Some(_) => {
                    let how = words[arguments.start];
                    return Err(format!("`default({how})` in `#pragma {title}` is not supported"));
                }
                None => {
                    return Err(format!(
                        "the clause `{name}` of `#pragma {title}` is not supported"
                    ));
                }
            }
            let is_llc = matches!(name, "copy_in" | "copy_out")
                || (name == "device" && words[open..at] == ["(", "cuda", ")"]);
            if self.dialect == Dialect::OpenMp && is_llc {
                self.dialect = Dialect::Llc;
            }
        }
        Ok(())
    }

    pub fn is(&self, construct: Construct) -> bool {
        self.constructs.contains(&construct)
    }

    pub(crate) fn has(&self, meaning: Meaning) -> bool {
        self.clauses.iter().any(|clause| clause.meaning == meaning)
    }

    /// Whether the statement after it belongs to it.
    pub fn governs_statement(&self) -> bool {
        let last = self.name.rsplit(' ').next().unwrap_or_default();
        match self.constructs[..] {
            [Remark] => matches!(last, "unroll" | "tile" | "result"),
            [Unknown] => !UNKNOWN_ALONE.split(' ').any(|name| name == last),
            [Transfer | Barrier] => false,
            _ => true,
        }
    }

    /// Whether it has to stand directly before a `for`.
    pub(crate) fn needs_loop(&self) -> bool {
        self.is(Loop) || self.is(Vector)
    }
}
