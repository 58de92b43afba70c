//! The library functions that no device has.

use std::collections::HashMap;
use std::sync::LazyLock;

const INPUT_OUTPUT: &str = "does input or output";
const ALLOCATION: &str = "allocates memory";
pub const ENDING: &str = "ends the program";
const CLOCK: &str = "depends on the clock";
const THREADS: &str = "depends on the host's threads";

/// Why a device cannot call some functions, and their names after what they return.
const FUNCTIONS: [(&str, &str); 8] = [
    (
        INPUT_OUTPUT,
        "int: printf fprintf vprintf vfprintf dprintf puts fputs putchar putc fputc getchar getc \
         fgetc ungetc scanf fscanf fflush fclose pclose fseek feof ferror remove rename fileno \
         setvbuf open close stat fstat access unlink mkdir system; \
         size: fread fwrite; long: ftell read write lseek getline; \
         pointer: fopen freopen fdopen popen tmpfile fgets gets; void: perror rewind clearerr setbuf",
    ),
    (
        "keeps hidden state between calls",
        "int: rand getopt; long: random lrand48 mrand48; double: drand48; \
         void: srand srandom srand48 lcong48; pointer: strtok getenv localtime gmtime ctime setlocale",
    ),
    (
        ALLOCATION,
        "pointer: malloc calloc realloc aligned_alloc memalign valloc alloca strdup strndup mmap; \
         int: posix_memalign",
    ),
    ("frees memory", "void: free; int: munmap"),
    (ENDING, "void: exit _exit _Exit quick_exit abort assert trap unreachable"),
    (
        CLOCK,
        "long: time clock; double: omp_get_wtime difftime; \
         int: gettimeofday clock_gettime timespec_get getrusage sleep usleep nanosleep",
    ),
    (
        THREADS,
        "int: omp_get_thread_num omp_get_num_threads omp_get_max_threads omp_get_num_procs \
         omp_in_parallel pthread_create pthread_join pthread_mutex_init pthread_mutex_destroy \
         pthread_mutex_lock pthread_mutex_unlock pthread_cond_wait pthread_cond_signal \
         pthread_cond_broadcast pthread_barrier_wait sem_wait sem_post; \
         void: omp_set_num_threads omp_set_lock omp_unset_lock",
    ),
    (
        "has no counterpart on a device",
        "pointer: memcpy memmove memset memchr bsearch; \
         text: strcpy strncpy strcat strncat strchr strrchr strstr strerror; \
         size: strlen strnlen strspn strcspn strtoul; long: atol strtol; \
         int: memcmp strcmp strncmp strcasecmp sprintf snprintf vsnprintf sscanf atoi \
         isalpha isdigit isalnum isspace isupper islower isprint ispunct isxdigit toupper tolower \
         ilogb ilogbf setjmp ffs; double: atof strtod frexp modf j0 j1 y0 y1; \
         float: strtof frexpf modff; void: qsort bzero sincos sincosf longjmp va_start va_end",
    ),
];

/// Why a device cannot call `name`, and a word for what it returns.
pub fn host_only(name: &str) -> Option<(&'static str, &'static str)> {
    static BY_NAME: LazyLock<HashMap<&str, (&str, &str)>> = LazyLock::new(|| {
        let mut by_name = HashMap::new();
        for (reason, groups) in FUNCTIONS {
            for (result, names) in groups.split(';').filter_map(|group| group.split_once(':')) {
                by_name
                    .extend(names.split_whitespace().map(|name| (name, (reason, result.trim()))));
            }
        }
        by_name
    });
    BY_NAME.get(name).copied()
}

/// How a function tells that it has failed, and so has set `errno`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Failing {
    Never,
    WithNull,
    Somehow,
}

impl Failing {
    /// `None` for a function that is not known to be the library's.
    pub fn of(name: &str) -> Option<Failing> {
        const FAILING: [&str; 4] = [INPUT_OUTPUT, ALLOCATION, CLOCK, THREADS];
        if super::is_builtin(name) || name.starts_with("__builtin_") {
            return Some(Failing::Never);
        }
        host_only(name).map(|(reason, result)| match result {
            _ if !FAILING.contains(&reason) || name.starts_with("omp_") => Failing::Never,
            "pointer" => Failing::WithNull,
            _ => Failing::Somehow,
        })
    }
}
