/* kernlift runtime: how a block's host code says which memory it touches, itself or through the C library. */
#ifndef KERNLIFT_HOST_CODE_H
#define KERNLIFT_HOST_CODE_H

#include "block.h"

/* Lets the host read `range`, and if `writes` also change it. */
KERNLIFT_API void kernlift_hand_over(kernlift_block *block, kernlift_interval range, int writes)
    KERNLIFT_SYMBOL(hand_over);

/* Lets the host do anything with any memory. Returns 0. */
KERNLIFT_API int kernlift_release(kernlift_block *block) KERNLIFT_SYMBOL(release);

/* Lets the host read any memory. Returns 1. */
KERNLIFT_API int kernlift_fetch(kernlift_block *block) KERNLIFT_SYMBOL(fetch);

/* Lets the host read the range that a step has declared of an array. */
KERNLIFT_API void kernlift_fetch_array(const kernlift_array *array) KERNLIFT_SYMBOL(fetch_array);

/* Does what kernlift_hand_over does, and notes how far around `range` the host need not ask again. */
KERNLIFT_API void kernlift_lend(kernlift_block *block, kernlift_interval range, int writes) KERNLIFT_SYMBOL(lend);

static inline int kernlift_is_lent(const kernlift_block *block, kernlift_interval range, int writes) {
    for (const kernlift_interval *at = block->lent[writes]; at < block->lent[writes] + 4; at++)
        if (at->start <= range.start && range.end <= at->end) return 1;
    return 0;
}

static inline void *kernlift_host_access(kernlift_block *block, const void *address, size_t size, int writes) {
    const kernlift_interval range = kernlift_interval_at((uintptr_t)address, size);
    if (kernlift_holds_any(block) && !kernlift_is_lent(block, range, writes)) kernlift_lend(block, range, writes);
    return (void *)(uintptr_t)address;
}

/* Lets a launcher read a place, which an earlier step may have written through any name, and as any type. */
static inline void kernlift_will_inspect(const kernlift_call *call, uintptr_t start, size_t size) {
    if (kernlift_holds_any(call->block)) kernlift_hand_over(call->block, kernlift_interval_at(start, size), 0);
}

/* The address of a variable for a function to fill. Its parameters count as const here, so gcc would warn. */
static inline void *kernlift_to_fill(void *address) {
#ifdef __GNUC__
    __asm__("" : "+r"(address));
#endif
    return address;
}

/* The same for a place in an array. Gives back its address. */
static inline void *kernlift_current(const kernlift_array *array, const void *address, size_t size) {
    return kernlift_host_access(array->call->block, address, size, 0);
}

/* The host's code divides complex numbers, and calls the library on them, as the user's own does. */
#define KERNLIFT_COMPLEX(type, pair)                    \
    __extension__({                                     \
        type _Complex kernlift_number;                  \
        __real__ kernlift_number = (pair).re;           \
        __imag__ kernlift_number = (pair).im;           \
        kernlift_number;                                \
    })
#define KERNLIFT_SET_PAIR(type, pair, number)              \
    __extension__({                                        \
        const type _Complex kernlift_value = number;       \
        (pair).re = __real__ kernlift_value;               \
        (pair).im = __imag__ kernlift_value;               \
    })

/* A place that the host reads, or writes and perhaps reads. */
#ifdef __cplusplus
#define KERNLIFT_AT(block, writes, ...) \
    (*(decltype(&(__VA_ARGS__)))kernlift_host_access(block, &(__VA_ARGS__), sizeof(__VA_ARGS__), writes))
#else
#define KERNLIFT_AT(block, writes, ...) \
    (*(__typeof__(&(__VA_ARGS__)))kernlift_host_access(block, &(__VA_ARGS__), sizeof(__VA_ARGS__), writes))
#endif
#define KERNLIFT_READ(block, ...) KERNLIFT_AT(block, 0, __VA_ARGS__)
#define KERNLIFT_WRITE(block, ...) KERNLIFT_AT(block, 1, __VA_ARGS__)

/* Whether a variable can be read that the loop may never come to. */
KERNLIFT_API int kernlift_is_readable(const volatile void *address, size_t size) KERNLIFT_SYMBOL(is_readable);

/* Conditions for calling a launcher: it reads or writes a scalar, or follows a pointer. */
#define KERNLIFT_READS(block, place) (kernlift_host_access(block, &(place), sizeof(place), 0), 1)
#define KERNLIFT_WRITES(block, place) (kernlift_host_access(block, &(place), sizeof(place), 1), 1)
#define KERNLIFT_FOLLOWS(block, pointer) ((pointer) != NULL || kernlift_release(block))

KERNLIFT_API const char *kernlift_string(kernlift_block *block, const void *text) KERNLIFT_SYMBOL(string);

/* Lets the library use a stream, or all if it is NULL. Reading stdin may flush stdout. */
KERNLIFT_API FILE *kernlift_stream(kernlift_block *block, void *given) KERNLIFT_SYMBOL(stream);

/* These do what the library's functions do, once the host has what they touch. */
KERNLIFT_PRINTF(3, 4) KERNLIFT_API int kernlift_fprintf(kernlift_block *block, void *stream, const char *format, ...)
    KERNLIFT_SYMBOL(fprintf);
KERNLIFT_PRINTF(3, 4) KERNLIFT_API int kernlift_sprintf(kernlift_block *block, char *text, const char *format, ...)
    KERNLIFT_SYMBOL(sprintf);
KERNLIFT_PRINTF(4, 5) KERNLIFT_API int kernlift_snprintf(kernlift_block *block, char *text, size_t size,
                                                         const char *format, ...) KERNLIFT_SYMBOL(snprintf);
KERNLIFT_API size_t kernlift_fwrite(kernlift_block *block, const void *items, size_t size, size_t count, void *stream)
    KERNLIFT_SYMBOL(fwrite);
#define kernlift_printf(block, ...) kernlift_fprintf(block, stdout, __VA_ARGS__)

static inline size_t kernlift_fread(kernlift_block *block, void *items, size_t size, size_t count, void *stream) {
    return fread(kernlift_host_access(block, items, size * count, 1), size, count, kernlift_stream(block, stream));
}

/* Lets the device forget its results in a range, which nothing is going to read. */
KERNLIFT_API void kernlift_discard(kernlift_block *block, kernlift_interval range) KERNLIFT_SYMBOL(discard);

/* A place of which the host overwrites every byte. */
static inline void *kernlift_overwritten(kernlift_block *block, void *address, size_t size) {
    if (kernlift_holds_any(block)) kernlift_discard(block, kernlift_interval_at((uintptr_t)address, size));
    return address;
}

static inline void *kernlift_memmove(kernlift_block *block, void *to, const void *from, size_t size) {
    kernlift_host_access(block, from, size, 0);
    return memmove(kernlift_overwritten(block, to, size), from, size);
}

#define kernlift_memcpy kernlift_memmove

/* A memcpy to an array of a type that kernels write. It happens on the device if both arrays are there. */
KERNLIFT_API void *kernlift_copy_results(kernlift_block *block, void *to, const void *from, size_t size) KERNLIFT_SYMBOL(copy_results);

static inline void *kernlift_memset(kernlift_block *block, void *to, int value, size_t size) {
    return memset(kernlift_overwritten(block, to, size), value, size);
}

static inline int kernlift_memcmp(kernlift_block *block, const void *a, const void *b, size_t size) {
    return memcmp(kernlift_host_access(block, a, size, 0), kernlift_host_access(block, b, size, 0), size);
}

/* Discards a part of an array. */
#define KERNLIFT_SCRATCH(block, pointer, first, count) \
    kernlift_discard(block, kernlift_interval_at((uintptr_t)((pointer) + (first)), (count) > 0 ? (size_t)(count) * sizeof *(pointer) : 0))

/* A block knows the size of what it has allocated itself, and so need not fetch anything to free that. */
KERNLIFT_API void *kernlift_note_allocation(kernlift_block *block, void *memory, size_t size) KERNLIFT_SYMBOL(note_allocation);
KERNLIFT_API void kernlift_free(kernlift_block *block, void *memory) KERNLIFT_SYMBOL(free);

/* Zeros need not travel to the device. */
static inline void *kernlift_malloc(kernlift_block *block, size_t size) {
    return kernlift_note_allocation(block, block->windows ? calloc(1, size) : malloc(size), size);
}

static inline void *kernlift_calloc(kernlift_block *block, size_t count, size_t size) {
    return kernlift_note_allocation(block, calloc(count, size), count * size);
}

/* An array that the host's code declares, and that may stay on the device until its scope ends. */
typedef struct {
    kernlift_block *block;
    kernlift_interval range;
} kernlift_stay;

KERNLIFT_API kernlift_stay kernlift_begin_stay(kernlift_block *block, uintptr_t address, size_t size, int is_unset) KERNLIFT_SYMBOL(begin_stay);
KERNLIFT_API void kernlift_end_stay(const kernlift_stay *stay) KERNLIFT_SYMBOL(end_stay);

#if defined(__cplusplus)
struct kernlift_scoped_stay {
    kernlift_stay stay;
    ~kernlift_scoped_stay() { kernlift_end_stay(&stay); }
};
#define KERNLIFT_STAY(block, variable, is_unset) \
    const kernlift_scoped_stay kernlift_stay_of_##variable = {kernlift_begin_stay(block, (uintptr_t)&(variable), sizeof(variable), is_unset)}
#elif defined(__GNUC__)
#define KERNLIFT_STAY(block, variable, is_unset) \
    __attribute__((__cleanup__(kernlift_end_stay), __unused__)) const kernlift_stay kernlift_stay_of_##variable = \
        kernlift_begin_stay(block, (uintptr_t)&(variable), sizeof(variable), is_unset)
#else
#define KERNLIFT_STAY(block, variable, is_unset) KERNLIFT_LOCAL(block, variable)
#endif
#define KERNLIFT_STAYS(block, variable) KERNLIFT_STAY(block, variable, 0)
#define KERNLIFT_STAYS_UNSET(block, variable) KERNLIFT_STAY(block, variable, 1)

typedef int (*kernlift_ordering)(const void *, const void *);

static inline void kernlift_qsort(kernlift_block *block, void *items, size_t count, size_t size, kernlift_ordering compare) {
    qsort(kernlift_host_access(block, items, count * size, 1), count, size, compare);
}

/* Lets the host read, or write, the static variables that the block has not named. */
KERNLIFT_API void kernlift_other_statics(kernlift_block *block, int writes) KERNLIFT_SYMBOL(other_statics);
KERNLIFT_API void kernlift_name_static(kernlift_block *block, const volatile void *address, size_t size) KERNLIFT_SYMBOL(name_static);

/* Lets the host call a function that may call exit. */
KERNLIFT_API void kernlift_may_exit(kernlift_block *block) KERNLIFT_SYMBOL(may_exit);

/* The same for one with an assertion. */
KERNLIFT_API void kernlift_may_abort(kernlift_block *block) KERNLIFT_SYMBOL(may_abort);

/* An assertion that fails in the words of the one that it is a copy of, where the library lets it. `file` is the guard's,
 * and `path` leads from there to another. `place`, such as "assert 2 of relax", finds it if it has left its `line`. */
KERNLIFT_API const char *kernlift_assertion_file(const char *file, const char *path) KERNLIFT_SYMBOL(assertion_file);
KERNLIFT_API unsigned kernlift_assertion_line(kernlift_unit unit, const char *path, unsigned line, const char *place) KERNLIFT_SYMBOL(assertion_line);
#if defined(NDEBUG)
#define KERNLIFT_ASSERT(test, text, file, path, line, function, place) ((void)sizeof(!(test)), (void)(file))
#elif defined(__GLIBC__)
#define KERNLIFT_ASSERT(test, text, file, path, line, function, place) \
    ((test) ? (void)0 : __assert_fail(text, kernlift_assertion_file(file, path), kernlift_assertion_line(KERNLIFT_UNIT, path, line, place), function))
#else
#define KERNLIFT_ASSERT(test, text, file, path, line, function, place) ((void)(file), assert(test))
#endif

/* The host's code holds a pointer to a function as a pointer to void. */
#define KERNLIFT_ADDRESS(function) ((void *)(uintptr_t)(function))
#define KERNLIFT_COMPARISON(pointer) ((kernlift_ordering)(uintptr_t)(pointer))
#define KERNLIFT_CALL(type, pointer) ((type)(uintptr_t)(pointer))()
#define KERNLIFT_CALL_WITH(type, pointer, ...) ((type)(uintptr_t)(pointer))(__VA_ARGS__)

/* A static function or variable that generated code cannot name, and looks up in the program's symbols. */
typedef struct {
    const char *file, *function, *name; /* `function` is empty at file scope; all are NULL for a string literal */
    size_t size;                        /* 0 for a function */
    const void *initial;                /* stands in for a variable that never changes, if the compiler has dropped it */
    uintptr_t address;                  /* 1 if it has not been found */
} kernlift_symbol;

#define KERNLIFT_STATIC_FUNCTION(symbol, file, name) static kernlift_symbol symbol = {file, "", name, 0, NULL, 0};
#define KERNLIFT_STATIC_VARIABLE(symbol, type, file, function, name, initial) \
    static kernlift_symbol symbol = {file, function, name, sizeof(type), initial, 0};
#define KERNLIFT_STATIC_TEXT(symbol, text) \
    static char kernlift_copy_of_##symbol[] = text; \
    static kernlift_symbol symbol = {NULL, NULL, NULL, sizeof text, kernlift_copy_of_##symbol, 0};
#define KERNLIFT_STATIC(type, symbol) (*(__typeof__(type) *)kernlift_static_address(&symbol))

KERNLIFT_API void kernlift_look_up(kernlift_symbol *symbol) KERNLIFT_SYMBOL(look_up);

/* Gives the address, or that of no function. */
static inline void *kernlift_function_address(kernlift_symbol *symbol) {
    if (!KERNLIFT_LOAD(symbol->address)) kernlift_look_up(symbol);
    return (void *)KERNLIFT_LOAD(symbol->address);
}

#define KERNLIFT_NOT_FOUND 1
#define KERNLIFT_IS_FOUND(address) ((uintptr_t)(address) != KERNLIFT_NOT_FOUND)

/* Gives the address, or NULL. */
static inline void *kernlift_static_address(kernlift_symbol *symbol) {
    void *const address = kernlift_function_address(symbol);
    return KERNLIFT_IS_FOUND(address) ? address : NULL;
}

/* Declares `name` for a function or a variable of the program. */
#define KERNLIFT_QUOTED(text) #text
#define KERNLIFT_PREFIX(prefix) KERNLIFT_QUOTED(prefix)
#define KERNLIFT_EXTERN(name, type, symbol) \
    extern __typeof__(type) name __asm__(KERNLIFT_PREFIX(__USER_LABEL_PREFIX__) symbol) __attribute__((__weak__));
#define KERNLIFT_IS_LINKED(name) (&(name) != NULL)
#define KERNLIFT_ADDRESS_IF_LINKED(name) (KERNLIFT_IS_LINKED(name) ? (uintptr_t)(name) : KERNLIFT_NOT_FOUND)

#endif
