//! What the functions of the C and POSIX libraries do with the memory that they are given.

use kernlift_ir::{Expr, ExprKind, Program, StandIn};

use super::is_text;

/// How a function uses one of its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    /// It follows no pointer, or the runtime's version of the function sees to it.
    Value,
    /// A stream, which may read and write the program's memory, or call its functions.
    Stream,
    /// It reads characters up to a zero.
    String,
    /// It reads memory.
    Read,
    /// It may write memory.
    Written,
    /// It keeps to the one object that the argument points to.
    Item { is_written: bool },
    /// It keeps to this many bytes from there on.
    Bytes { size: u64, is_written: bool },
}

impl Argument {
    pub(super) fn is_written(self) -> bool {
        matches!(
            self,
            Argument::Stream
                | Argument::Written
                | Argument::Item { is_written: true }
                | Argument::Bytes { is_written: true, .. }
        )
    }

    /// The same use of a pointer that may have moved.
    pub(super) fn anywhere(self) -> Argument {
        match self {
            Argument::Value => self,
            _ if self.is_written() => Argument::Written,
            _ => Argument::Read,
        }
    }

    /// What covers both uses.
    pub(super) fn and(self, other: Argument) -> Argument {
        let is_written = self.is_written() || other.is_written();
        match (self, other) {
            _ if self == other => self,
            (Argument::Value, only) | (only, Argument::Value) => only,
            (Argument::Item { .. }, Argument::Item { .. }) => Argument::Item { is_written },
            _ if is_written => Argument::Written,
            _ => Argument::Read,
        }
    }

    /// This use of `argument`, as far as that can concern data on the device.
    pub(super) fn of(self, program: &Program, argument: &Expr) -> Argument {
        let (pointer, is_written) = (argument.as_written(), self.is_written());
        let whole = match &pointer.kind {
            ExprKind::Decay(place) | ExprKind::AddressOf(place) => place.var().map(|_| &place.ty),
            _ => None,
        };
        let bounds = match self {
            Argument::Stream => return self,
            _ if argument.ty.pointee().is_none() || is_constant(program, pointer) => {
                return Argument::Value;
            }
            Argument::Item { .. } => {
                let item = [argument, pointer].map(|given| given.ty.pointee());
                item.into_iter().flatten().find(|item| !item.is_void())
            }
            Argument::Read | Argument::Written => whole,
            _ => return self,
        };
        match bounds.and_then(|ty| program.layout(ty)) {
            Some(layout) => Argument::Bytes { size: layout.size, is_written },
            None => self.anywhere(),
        }
    }
}

/// What a function makes of the arguments after its last fixed one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Rest {
    /// The same as of that one.
    #[default]
    Alike,
    Printed,
    Scanned,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    #[default]
    Never,
    /// It runs the handlers of `atexit`, which may look at any memory.
    Exit,
    /// It runs other code that may.
    Other,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct LibraryFunction {
    arguments: &'static [Argument],
    rest: Rest,
    /// The standard stream that it uses without being given one.
    pub stream: Option<&'static str>,
    /// The runtime has a version of it, which finds out what it touches from its arguments' values.
    pub is_wrapped: bool,
    /// ISO C declares it in the headers that a block's file includes.
    pub is_declared: bool,
    /// It returns memory that no kernel has had.
    pub(super) is_fresh: bool,
    /// The argument that is a function, which it calls with pointers into its first.
    pub(super) callback: Option<usize>,
    pub(super) ending: Ending,
}

impl LibraryFunction {
    pub fn named(name: &str) -> Option<LibraryFunction> {
        use Argument::*;
        const SET: Argument = Item { is_written: true };
        let posix = |arguments| LibraryFunction { arguments, ..LibraryFunction::default() };
        let taking = |arguments| LibraryFunction { is_declared: true, ..posix(arguments) };
        let on = |stream, arguments| LibraryFunction { stream: Some(stream), ..taking(arguments) };
        let wrapped = |function| LibraryFunction { is_wrapped: true, ..function };
        let printing = |function| LibraryFunction { rest: Rest::Printed, ..wrapped(function) };
        let scanning = |function| LibraryFunction { rest: Rest::Scanned, ..function };
        let fresh = |function| LibraryFunction { is_fresh: true, ..function };
        Some(match name {
            "printf" => printing(on("stdout", &[String])),
            "fprintf" => printing(taking(&[Stream, String])),
            "sprintf" => printing(taking(&[Written, String])),
            "snprintf" => printing(taking(&[Written, Value, String])),
            "scanf" => scanning(on("stdin", &[String])),
            "fscanf" => scanning(taking(&[Stream, String])),
            "sscanf" => scanning(taking(&[String, String])),
            "fwrite" => wrapped(taking(&[Read, Value, Value, Stream])),
            "fread" => wrapped(taking(&[Written, Value, Value, Stream])),
            "memcpy" | "memmove" => wrapped(taking(&[Written, Read, Value])),
            "memset" => wrapped(taking(&[Written, Value])),
            "memcmp" => wrapped(taking(&[Read, Read, Value])),
            "qsort" => LibraryFunction { callback: Some(3), ..wrapped(taking(&[Written, Value])) },
            "exit" => LibraryFunction { ending: Ending::Exit, ..taking(&[Value]) },
            "abort" | "system" => LibraryFunction { ending: Ending::Other, ..taking(&[Value]) },
            "puts" => on("stdout", &[String]),
            "putchar" => on("stdout", &[Value]),
            "perror" => on("stderr", &[String]),
            "getchar" => on("stdin", &[Value]),
            "fputs" => taking(&[String, Stream]),
            "putc" | "fputc" | "ungetc" => taking(&[Value, Stream]),
            "getc" | "fgetc" | "fflush" | "fclose" | "fseek" | "ftell" | "rewind" => {
                taking(&[Stream, Value])
            }
            "fgets" => taking(&[Written, Value, Stream]),
            "freopen" => taking(&[String, String, Stream]),
            "fopen" => fresh(taking(&[String])),
            "remove" | "rename" | "getenv" | "strlen" | "strcmp" | "atoi" | "atol" | "atof" => {
                taking(&[String])
            }
            "strchr" | "strrchr" | "strstr" | "strspn" | "strcspn" => taking(&[String]),
            "strncmp" => taking(&[Read]),
            "strcpy" | "strcat" => taking(&[Written, String]),
            "strncpy" | "strncat" => taking(&[Written, Read]),
            "realloc" => taking(&[Written]),
            "free" => wrapped(taking(&[Written])),
            "malloc" | "calloc" => wrapped(fresh(taking(&[Value]))),
            "time" => taking(&[SET]),
            "tmpfile" | "strerror" => fresh(taking(&[Value])),
            "feof" | "ferror" | "clearerr" | "rand" | "srand" | "assert" | "clock" | "difftime" => {
                taking(&[Value])
            }
            "gettimeofday" | "clock_gettime" | "timespec_get" | "getrusage" | "nanosleep"
            | "rand_r" => posix(&[SET]),
            "mkdir" | "unlink" | "access" | "rmdir" => posix(&[String, Value]),
            "stat" => posix(&[String, SET]),
            "getpid" | "fsync" | "isatty" | "fileno" => posix(&[Value]),
            "localtime" | "gmtime" | "ctime" => fresh(posix(&[Item { is_written: false }])),
            "sleep" | "usleep" | "drand48" | "lrand48" | "mrand48" | "srand48" | "random"
            | "srandom" | "MPI_Wtime" | "isalpha" | "isdigit" | "isalnum" | "isspace"
            | "toupper" | "tolower" => posix(&[Value]),
            "kernlift_host_access" => wrapped(taking(&[Value])),
            "kernlift_is_readable" | "kernlift_team_size" | "kernlift_share_start" => {
                taking(&[Value])
            }
            "omp_get_wtime"
            | "omp_get_num_procs"
            | "omp_get_max_threads"
            | "omp_get_num_threads"
            | "omp_get_thread_num"
            | "omp_set_num_threads"
            | "omp_set_dynamic"
            | "omp_in_parallel"
            | "omp_get_default_device"
            | "omp_get_initial_device"
            | "omp_get_num_devices"
            | "omp_is_initial_device"
            | "acc_wait"
            | "acc_wait_all" => posix(&[Value]),
            "omp_target_free" | "acc_free" => posix(&[Written, Value]),
            "omp_target_memcpy" | "acc_memcpy_to_device" | "acc_memcpy_from_device" => {
                posix(&[Written, Read, Value])
            }
            "omp_target_alloc" | "acc_malloc" => fresh(posix(&[Value])),
            _ => return None,
        })
    }

    /// What it does with the argument at a position among those of a call.
    pub(super) fn declared_use(&self, program: &Program, at: usize, all: &[Expr]) -> Argument {
        let last = self.arguments.len() - 1;
        if at <= last || self.rest == Rest::Alike {
            return self.arguments[at.min(last)];
        }
        let item = all[at].ty.pointee().and_then(|item| program.layout(item));
        let format = text_of(program, &all[last]).unwrap_or_else(|| "%n".to_owned());
        let mut conversions = format.split('%').skip(1).map(|rest| {
            let letter = rest.find(|sign| !"-+ #'0123456789.*$hljztL".contains(sign));
            rest.split_at(letter.unwrap_or(rest.len()))
        });
        match self.rest {
            // `%c` and `%s` store as much as they find.
            Rest::Scanned
                if item.is_some_and(|item| item.size > 1)
                    && !format.contains("%l[")
                    && !conversions.clone().any(|(size, rest)| {
                        size.contains('l') && rest.starts_with(['s', 'c', '['])
                    }) =>
            {
                Argument::Item { is_written: true }
            }
            Rest::Scanned => Argument::Written,
            _ if conversions.clone().any(|(_, rest)| rest.starts_with('n')) => Argument::Written,
            _ if item.is_some_and(|item| item.size == 1)
                && !conversions.any(|(size, rest)| {
                    rest.starts_with('p') || size.contains('.') && rest.starts_with('s')
                }) =>
            {
                Argument::String
            }
            _ => Argument::Read,
        }
    }
}

fn text_of(program: &Program, pointer: &Expr) -> Option<String> {
    let ExprKind::Decay(array) = &pointer.as_written().kind else { return None };
    let items = program[array.var().filter(|&var| is_text(program, var))?].constant.as_ref()?;
    items.values().iter().map(|item| Some(char::from(item.constant()? as u8))).collect()
}

/// Whether a pointer leads to nothing that a kernel could change.
fn is_constant(program: &Program, pointer: &Expr) -> bool {
    match &pointer.kind {
        ExprKind::Null => true,
        ExprKind::Call(function, _) => {
            matches!(
                program.stand_in(*function),
                Some(StandIn::Address(_) | StandIn::Position { .. })
            )
        }
        _ => text_of(program, pointer).is_some(),
    }
}
