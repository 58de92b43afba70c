//! Names that mean something in C++, OpenCL C, CUDA or the headers that generated code includes.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use kernlift_ir::MathFunction;

type Words = LazyLock<BTreeSet<&'static str>>;

/// Keywords, types, macros, and functions that generated code may call. Nothing may take these.
static EVERYWHERE: Words = LazyLock::new(|| {
    words("
    alignas alignof and and_eq asm bitand bitor bool catch char8_t char16_t char32_t class co_await
    co_return co_yield compl concept const_cast consteval constexpr constinit decltype delete
    dynamic_cast explicit export false friend mutable namespace new noexcept not not_eq nullptr
    operator or or_eq private protected public reinterpret_cast requires static_assert static_cast
    template this thread_local throw true try typeid typename typeof using virtual wchar_t xor xor_eq
    auto extern register signed sizeof struct typedef union unsigned
    complex constant event_t generic global half imaginary kernel local pipe quad queue_t read_only
    read_write sampler_t uchar uint ulong uniform ushort vec_step write_only restrict inline _Bool
    blockDim blockIdx dim3 gridDim threadIdx warpSize std
    abs barrier clz isfinite isinf isnan llabs max memcpy min popcount signbit
    size_t ptrdiff_t intptr_t uintptr_t ssize_t off_t time_t
    assert errno linux unix stderr stdin stdout offsetof major minor near far small
    BUFSIZ EOF FILE HUGE_VAL HUGE_VALF INFINITY MAXFLOAT NAN NULL RAND_MAX SIZE_MAX SSIZE_MAX
    BIG_ENDIAN BYTE_ORDER LITTLE_ENDIAN EDOM ERANGE EINVAL EIO NZERO
    LINE_MAX NAME_MAX PATH_MAX PIPE_BUF MAX_INPUT MAX_CANON TMP_MAX WORD_BIT
    M_E M_LOG2E M_LOG10E M_LN2 M_LN10 M_PI M_PI_2 M_PI_4 M_1_PI M_2_PI M_2_SQRTPI M_SQRT2 M_SQRT1_2
    M_E_F M_LOG2E_F M_LOG10E_F M_LN2_F M_LN10_F M_PI_F M_PI_2_F M_PI_4_F M_1_PI_F M_2_PI_F
    M_2_SQRTPI_F M_SQRT2_F M_SQRT1_2_F HUGE_VALL DECIMAL_DIG FILENAME_MAX FOPEN_MAX HOST_NAME_MAX
    CLOCKS_PER_SEC TIME_UTC st_atime st_ctime st_mtime sched_priority math_errhandling E2BIG EACCES
    EADDRINUSE EADDRNOTAVAIL EADV EAFNOSUPPORT EAGAIN EALREADY EBADE EBADF EBADFD EBADMSG EBADR
    EBADRQC EBADSLT EBFONT EBUSY ECANCELED ECHILD ECHRNG ECOMM ECONNABORTED ECONNREFUSED ECONNRESET
    EDEADLK EDEADLOCK EDESTADDRREQ EDOTDOT EDQUOT EEXIST EFAULT EFBIG EHOSTDOWN EHOSTUNREACH
    EHWPOISON EIDRM EILSEQ EINPROGRESS EINTR EISCONN EISDIR EISNAM EKEYEXPIRED EKEYREJECTED
    EKEYREVOKED EL2HLT EL2NSYNC EL3HLT EL3RST ELIBACC ELIBBAD ELIBEXEC ELIBMAX ELIBSCN ELNRNG ELOOP
    EMEDIUMTYPE EMFILE EMLINK EMSGSIZE EMULTIHOP ENAMETOOLONG ENAVAIL ENETDOWN ENETRESET ENETUNREACH
    ENFILE ENOANO ENOBUFS ENOCSI ENODATA ENODEV ENOENT ENOEXEC ENOKEY ENOLCK ENOLINK ENOMEDIUM
    ENOMEM ENOMSG ENONET ENOPKG ENOPROTOOPT ENOSPC ENOSR ENOSTR ENOSYS ENOTBLK ENOTCONN ENOTDIR
    ENOTEMPTY ENOTNAM ENOTRECOVERABLE ENOTSOCK ENOTSUP ENOTTY ENOTUNIQ ENXIO EOPNOTSUPP EOVERFLOW
    EOWNERDEAD EPERM EPFNOSUPPORT EPIPE EPROTO EPROTONOSUPPORT EPROTOTYPE EREMCHG EREMOTE EREMOTEIO
    ERESTART ERFKILL EROFS ESHUTDOWN ESOCKTNOSUPPORT ESPIPE ESRCH ESRMNT ESTALE ESTRPIPE ETIME
    ETIMEDOUT ETOOMANYREFS ETXTBSY EUCLEAN EUNATCH EUSERS EWOULDBLOCK EXDEV EXFULL")
});

static PREFIXES: Words = LazyLock::new(|| {
    words("
    __ CL_ CLK_ CHAR_ CUDA_ CUDART_ DBL_ EXIT_ FLT_ FP_ HALF_ INT8_ INT16_ INT32_ INT64_ INT_ KERNLIFT_
    JNI_ LLONG_ LONG_ POCL_ SCHAR_ SEEK_ SHRT_ UCHAR_ UINT ULLONG_ ULONG_ USHRT_ as_ atom_ atomic cl_
    LDBL_ PTHREAD_ S_IF
    cuda get_global get_group get_local image1d_ image2d_ image3d_ kernlift_")
});

/// Functions, types and attributes of OpenCL, CUDA and the C library, which a variable may hide but nothing redefine.
static AT_FILE_SCOPE: Words = LazyLock::new(|| {
    words("
    abs_diff acospi add_sat all any asinpi atan2pi atanpi bitselect clamp cospi cross ctz degrees
    distance dot fast_distance fast_length fast_normalize fract frexp get_num_groups get_work_dim
    hadd ilogb isequal isgreater isgreaterequal isless islessequal islessgreater isnormal isnotequal
    isordered isunordered length lgamma_r mad mad24 mad_hi mad_sat main maxmag mem_fence minmag mix
    modf mul24 mul_hi nan normalize pown powr prefetch printf radians remquo rhadd rootn rotate rsqrt
    select shuffle shuffle2 sign sincos sincosf sinpi smoothstep step sub_sat tanpi to_global to_local
    to_private upsample
        aligned always_inline device fallthrough host managed shared weak
    longjmp setjmp clock div drand48 erand48 exit ffs free gamma index j0 j1 jn labs ldiv link malloc rand random
    read remove rename rindex signal srand system time timespec timeval timezone tm write y0 y1 yn
    access alarm chmod close closedir fchmod fcntl fileno fork fstat getauxval getpid getrlimit
    gettimeofday initstate kill lstat memmem mkdir mkfifo mknod opendir pclose popen prctl readdir
    readlink sbrk setenv setrlimit setstate sigaction stat statvfs sysconf umask waitid waitpid
    u_char u_int u_long u_short id_t key_t mode_t clock_t div_t float_t double_t fd_set")
});

static FUNCTION_PREFIXES: Words = LazyLock::new(|| {
    words("async_ convert_ half_ native_ read_image vload vstore work_group_ write_image")
});

static VECTOR_ELEMENTS: Words = LazyLock::new(|| {
    words("bool char double float half int long longlong short uchar uint ulong ulonglong ushort")
});

fn words(list: &str) -> BTreeSet<&str> {
    list.split_whitespace().collect()
}

fn begins(prefixes: &Words, name: &str) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether only another beginning, and no suffix, would free the name.
pub fn has_reserved_prefix(name: &str) -> bool {
    begins(&PREFIXES, name) || begins(&FUNCTION_PREFIXES, name)
}

pub fn is_reserved(name: &str) -> bool {
    let stem = name.trim_end_matches(|found: char| found.is_ascii_digit());
    let is_vector = VECTOR_ELEMENTS.contains(stem)
        && matches!(&name[stem.len()..], "1" | "2" | "3" | "4" | "8" | "16");
    let is_math = [Some(name), name.strip_suffix('f')]
        .into_iter()
        .flatten()
        .any(|name| MathFunction::named(name).is_some());
    EVERYWHERE.contains(name)
        || begins(&PREFIXES, name)
        || is_vector
        || is_math
        || is_standard_integer(name)
}

pub fn is_reserved_at_file_scope(name: &str) -> bool {
    is_reserved(name) || AT_FILE_SCOPE.contains(name) || begins(&FUNCTION_PREFIXES, name)
}

/// `uint8_t` and its kin.
fn is_standard_integer(name: &str) -> bool {
    let stem = name
        .strip_prefix('u')
        .unwrap_or(name)
        .strip_prefix("int")
        .and_then(|rest| rest.strip_suffix("_t"));
    stem.is_some_and(|stem| {
        let kind = stem.trim_end_matches(|found: char| found.is_ascii_digit());
        matches!(kind, "" | "_" | "_fast" | "_least" | "max")
    })
}
