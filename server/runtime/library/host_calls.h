/* kernlift runtime: the memory that a block's host code touches through the C library. */
#ifndef KERNLIFT_HOST_CALLS_H
#define KERNLIFT_HOST_CALLS_H

#include "windows.h"

/* Lets the host read a string, or at most `limit` characters of it. */
static inline void kernlift_fetch_string(kernlift_block *block, const char *text, size_t limit) {
    for (size_t at = 0; text && (block->windows || block->being_written.count > 0) && at < limit; at++)
        if (!*(const char *)kernlift_host_access(block, text + at, 1, 0)) break;
}

KERNLIFT_API const char *kernlift_string(kernlift_block *block, const void *text) {
    kernlift_fetch_string(block, (const char *)text, SIZE_MAX);
    return (const char *)text;
}

#if defined(_WIN32)
/* Its library has no streams but those of files. */
static inline int kernlift_is_file(FILE *stream) { return stream != NULL; }
#else
#ifndef __cplusplus
extern int(fileno)(FILE *);
#endif
/* A stream without a descriptor works on the program's memory, or calls its functions. */
static inline int kernlift_is_file(FILE *stream) { return stream && fileno(stream) >= 0; }
#endif

KERNLIFT_API FILE *kernlift_stream(kernlift_block *block, void *given) {
    FILE *const stream = (FILE *)given;
    const int saved_errno = errno;
    if (!kernlift_holds_any(block)) return stream;
    if (!kernlift_is_file(stream) || (stream == stdin && !kernlift_is_file(stdout))) kernlift_release(block);
#ifdef __GLIBC__
    /* The program may have given it a buffer. */
    if (stream && stream->_IO_buf_base)
        kernlift_host_access(block, stream->_IO_buf_base, (size_t)(stream->_IO_buf_end - stream->_IO_buf_base), 1);
#endif
    errno = saved_errno;
    return stream;
}

/* Takes an integer of the size that a conversion's letters name. */
static inline void kernlift_skip_integer(va_list *values, const char *size) {
    if (size[0] == 'j' || (size[0] == 'l' && size[1] == 'l'))
        (void)va_arg(*values, long long);
    else if (size[0] == 'z' || size[0] == 't')
        (void)va_arg(*values, size_t);
    else if (size[0] == 'l')
        (void)va_arg(*values, long);
    else
        (void)va_arg(*values, int);
}

/* Fetches the strings that a format prints. Returns 0 at %n, and at whatever ISO C does not have. */
static inline int kernlift_follow_format(kernlift_block *block, const char *at, va_list *values) {
    while ((at = strchr(at, '%')) != NULL) {
        const char *size;
        long precision = -1;
        at += 1 + strspn(at + 1, "-+ #'0123456789");
        if (at[0] == '*' && (at[1] < '0' || at[1] > '9')) (void)va_arg(*values, int), at++;
        if (at[0] == '.' && at[1] == '*' && (at[2] < '0' || at[2] > '9')) {
            precision = va_arg(*values, int);
            at += 2;
        } else if (at[0] == '.') {
            for (precision = 0, at++; *at >= '0' && *at <= '9' && precision < INT_MAX / 10 - 1; at++)
                precision = 10 * precision + (*at - '0');
        }
        size = at;
        at += strspn(at, "hljztL");
        if (!*at) return 0;
        if (strchr("diouxX", *at) && *size != 'L')
            kernlift_skip_integer(values, size);
        else if (strchr("aAeEfFgG", *at) && *size == 'L')
            (void)va_arg(*values, long double);
        else if (strchr("aAeEfFgG", *at) && at - size <= 1)
            (void)va_arg(*values, double);
        else if (*size == 'c')
            (void)va_arg(*values, int);
        else if (*size == 'p')
            (void)va_arg(*values, void *);
        else if (*size == 's')
            kernlift_fetch_string(block, va_arg(*values, const char *), precision < 0 ? SIZE_MAX : (size_t)precision);
        else if (*size != '%')
            return 0;
        at++;
    }
    return 1;
}

static inline void kernlift_prepare_format(kernlift_block *block, const char *format, va_list values) {
    va_list copy;
    if (!kernlift_holds_any(block)) return;
    va_copy(copy, values);
    if (!kernlift_follow_format(block, kernlift_string(block, format), &copy)) kernlift_release(block);
    va_end(copy);
}

/* Lets the host write what a format gives, or at most `size` bytes of that. */
KERNLIFT_PRINTF(4, 0)
static inline void kernlift_prepare_text(kernlift_block *block, char *text, size_t size, const char *format, va_list values) {
    va_list copy;
    int length;
    kernlift_prepare_format(block, format, values);
    if (!kernlift_holds_any(block) || size == 0) return;
    va_copy(copy, values);
    length = vsnprintf(NULL, 0, format, copy);
    va_end(copy);
    if (length < 0)
        kernlift_release(block);
    else
        kernlift_host_access(block, text, (size_t)length < size ? (size_t)length + 1 : size, 1);
}

KERNLIFT_API int kernlift_fprintf(kernlift_block *block, void *stream, const char *format, ...) {
    va_list values;
    int length;
    va_start(values, format);
    kernlift_prepare_format(block, format, values);
    length = vfprintf(kernlift_stream(block, stream), format, values);
    va_end(values);
    return length;
}

KERNLIFT_API int kernlift_sprintf(kernlift_block *block, char *text, const char *format, ...) {
    va_list values;
    int length;
    va_start(values, format);
    kernlift_prepare_text(block, text, SIZE_MAX, format, values);
    length = vsprintf(text, format, values);
    va_end(values);
    return length;
}

KERNLIFT_API int kernlift_snprintf(kernlift_block *block, char *text, size_t size, const char *format, ...) {
    va_list values;
    int length;
    va_start(values, format);
    kernlift_prepare_text(block, text, size, format, values);
    length = vsnprintf(text, size, format, values);
    va_end(values);
    return length;
}

KERNLIFT_API size_t kernlift_fwrite(kernlift_block *block, const void *items, size_t size, size_t count, void *stream) {
    if (size > 0 && count > 0) kernlift_host_access(block, items, size * count, 0);
    return fwrite(items, size, count, kernlift_stream(block, stream));
}

#endif
