/* kernlift runtime: compares the device's results with the loop's, for `kernlift verify`. */
#ifndef KERNLIFT_COMPARE_H
#define KERNLIFT_COMPARE_H

#include "names.h"

/* The error of a NaN or an infinity on one side only. */
#define KERNLIFT_UNBOUNDED 1e308
/* Values that cancel to nearly zero are judged against this fraction of their array's largest. */
#define KERNLIFT_SCALE_FLOOR 1e-2

/* `count` numbers in a row within an element. */
typedef struct {
    const char *name;
    int name_length;
    char kind; /* f, i, u, or p for a pointer */
    size_t size, offset, count;
} kernlift_leaf;

/* One number of one element. */
typedef struct {
    const kernlift_array *array;
    kernlift_leaf leaf;
    uintptr_t element;
    size_t position;
} kernlift_spot;

typedef struct {
    int exact;
    double relative, absolute; /* the user's tolerances; negative if not given */
    unsigned long long compared, differing;
    double largest_error;
    char largest_at[KERNLIFT_REASON_SIZE], first_at[KERNLIFT_REASON_SIZE];
    char first_device[KERNLIFT_REASON_SIZE], first_loop[KERNLIFT_REASON_SIZE];
} kernlift_comparison;

static inline size_t kernlift_parse_size(const char **text) {
    size_t value = 0;
    for (; **text >= '0' && **text <= '9'; ++*text) value = 10 * value + (size_t)(**text - '0');
    return value;
}

/* Reads "kind" or "name:kind@offset*count" from a layout. Returns 0 at its end. */
static inline int kernlift_next_leaf(const char **layout, size_t element_size, kernlift_leaf *leaf) {
    const char *text = *layout + strspn(*layout, " ");
    const size_t word = strcspn(text, ": ");
    const int named = text[word] == ':';
    if (!*text) return 0;
    leaf->name = text;
    leaf->name_length = named ? (int)word : 0;
    if (named) text += word + 1;
    leaf->kind = *text;
    if (*text) text++;
    leaf->size = leaf->kind == 'p' ? sizeof(void *) : kernlift_parse_size(&text);
    if (leaf->size == 0 || leaf->size > 8) return 0;
    leaf->offset = *text == '@' ? (text++, kernlift_parse_size(&text)) : 0;
    leaf->count = *text == '*' ? (text++, kernlift_parse_size(&text)) : named ? 1 : element_size / leaf->size;
    *layout = text + strcspn(text, " ");
    return leaf->offset + leaf->count * leaf->size <= element_size;
}

/* An integer of any size, extended to 64 bits. */
static inline uint64_t kernlift_load_integer(const kernlift_leaf *leaf, const unsigned char *bytes) {
    const uint64_t sign = leaf->kind == 'i' ? (uint64_t)1 << (8 * leaf->size - 1) : 0;
    union { uint8_t u1; uint16_t u2; uint32_t u4; uint64_t u8; } as = {0};
    uint64_t value;
    memcpy(&as, bytes, leaf->size);
    value = leaf->size == 1 ? as.u1 : leaf->size == 2 ? as.u2 : leaf->size == 4 ? as.u4 : as.u8;
    return (value ^ sign) - sign;
}

static inline double kernlift_load_number(const kernlift_leaf *leaf, const unsigned char *bytes) {
    union { float f4; double f8; } as = {0};
    if (leaf->kind == 'i') return (double)(int64_t)kernlift_load_integer(leaf, bytes);
    if (leaf->kind != 'f') return (double)kernlift_load_integer(leaf, bytes);
    memcpy(&as, bytes, leaf->size);
    return leaf->size == 4 ? (double)as.f4 : as.f8;
}

static inline double kernlift_magnitude(double value) { return value < 0 ? -value : value; }
static inline int kernlift_is_finite(double value) { return kernlift_magnitude(value) <= 1.7976931348623157e308; }
static inline int kernlift_is_nan(double value) { return !(value <= 0 || value > 0); }

/* Appends a number with a point as its decimal separator, whatever the locale. */
static inline void kernlift_append_real(char *text, int digits, double value) {
    char local[64];
    snprintf(local, sizeof local, "%.*g", digits, value);
    for (const char *at = local; *at; at++) {
        if (strchr("0123456789+-einfa", *at))
            kernlift_append(text, "%c", *at);
        else if (at[1] >= '0' && at[1] <= '9')
            kernlift_append(text, ".");
    }
}

static inline void kernlift_append_value(char *text, const kernlift_leaf *leaf, const unsigned char *bytes) {
    const unsigned long long integer = kernlift_load_integer(leaf, bytes);
    if (leaf->kind == 'f')
        kernlift_append_real(text, leaf->size == 4 ? 9 : 17, kernlift_load_number(leaf, bytes));
    else if (leaf->kind == 'i')
        kernlift_append(text, "%lld", (long long)integer);
    else
        kernlift_append(text, leaf->kind == 'p' ? "0x%llx" : "%llu", integer);
}

/* Spells a spot. An array without elements in its range stands for a plain variable. */
static inline void kernlift_name_spot(char *text, const kernlift_spot *spot) {
    text[0] = '\0';
    if (spot->array->first == spot->array->end)
        kernlift_append(text, "%s", spot->array->name);
    else
        kernlift_append_element(text, spot->array, spot->element);
    if (spot->leaf.name_length > 0) kernlift_append(text, ".%.*s", spot->leaf.name_length, spot->leaf.name);
    if (spot->leaf.count > 1) kernlift_append(text, "[%llu]", (unsigned long long)spot->position);
}

/* Finds the relative error of two numbers whose bytes differ. Returns whether it is too large. */
static inline int kernlift_judge(const kernlift_comparison *comparison, const kernlift_leaf *leaf,
                                 const unsigned char *device_bytes, const unsigned char *loop_bytes,
                                 double largest, double *error) {
    const double device = kernlift_load_number(leaf, device_bytes), loop = kernlift_load_number(leaf, loop_bytes);
    const double distance = kernlift_magnitude(device - loop);
    double scale = kernlift_magnitude(loop), relative = comparison->relative;
    if (!kernlift_is_finite(device) || !kernlift_is_finite(loop) || leaf->kind == 'p') {
        const int both_nan = kernlift_is_nan(device) && kernlift_is_nan(loop);
        *error = both_nan ? 0 : KERNLIFT_UNBOUNDED;
        return !both_nan;
    }
    if (scale < KERNLIFT_SCALE_FLOOR * largest) scale = KERNLIFT_SCALE_FLOOR * largest;
    *error = scale > 0 ? distance / scale : distance > 0;
    if (*error > KERNLIFT_UNBOUNDED) *error = KERNLIFT_UNBOUNDED;

    if (relative < 0 && leaf->kind == 'f' && !comparison->exact) relative = leaf->size == 4 ? 1e-4 : 1e-9;
    if (relative <= 0 && comparison->absolute <= 0) return 1;
    return *error > relative && distance > comparison->absolute;
}

/* What comparing one array has found so far. */
typedef struct {
    int measuring;  /* the first pass only finds `largest` */
    double largest; /* the largest finite magnitude among the loop's values of the current leaf */
    kernlift_spot worst, first;
    const unsigned char *first_device, *first_loop;
} kernlift_findings;

static inline void kernlift_compare_spot(kernlift_comparison *comparison, kernlift_findings *findings,
                                         const kernlift_spot *spot, const unsigned char *device_element) {
    const size_t offset = spot->leaf.offset + spot->position * spot->leaf.size;
    const unsigned char *device = device_element + offset, *loop = (const unsigned char *)spot->element + offset;
    double error;
    if (findings->measuring) {
        const double magnitude = kernlift_magnitude(kernlift_load_number(&spot->leaf, loop));
        if (kernlift_is_finite(magnitude) && magnitude > findings->largest) findings->largest = magnitude;
        return;
    }
    comparison->compared++;
    if (memcmp(device, loop, spot->leaf.size) == 0) return;
    if (kernlift_judge(comparison, &spot->leaf, device, loop, findings->largest, &error)) {
        comparison->differing++;
        if (!findings->first.array || spot->element < findings->first.element) {
            findings->first = *spot;
            findings->first_device = device;
            findings->first_loop = loop;
        }
    }
    if (error > comparison->largest_error) {
        comparison->largest_error = error;
        findings->worst = *spot;
    }
}

/* Visits one leaf in every element of an array. */
static inline void kernlift_compare_leaf(kernlift_comparison *comparison, kernlift_findings *findings,
                                         kernlift_spot *spot) {
    const kernlift_array *array = spot->array;
    for (size_t number = 0; number < array->host.segment_count; number++) {
        const kernlift_segment *segment = &array->host.segments[number];
        for (size_t at = 0; at < segment->size; at += array->element_size) {
            spot->element = segment->host + at;
            for (spot->position = 0; spot->position < spot->leaf.count; spot->position++)
                kernlift_compare_spot(comparison, findings, spot, array->host.staged + segment->offset + at);
        }
    }
}

/* Compares an array's downloaded results with what the host holds now. */
static inline void kernlift_compare_array(kernlift_comparison *comparison, const kernlift_array *array) {
    const char *layout = array->layout ? array->layout : "u1";
    kernlift_findings findings;
    kernlift_spot spot;
    memset(&findings, 0, sizeof findings);
    spot.array = array;
    while (kernlift_next_leaf(&layout, array->element_size, &spot.leaf)) {
        findings.largest = 0;
        for (findings.measuring = 1; findings.measuring >= 0; findings.measuring--)
            kernlift_compare_leaf(comparison, &findings, &spot);
    }
    if (findings.worst.array) kernlift_name_spot(comparison->largest_at, &findings.worst);
    if (findings.first.array && !comparison->first_at[0]) {
        kernlift_name_spot(comparison->first_at, &findings.first);
        kernlift_append_value(comparison->first_device, &findings.first.leaf, findings.first_device);
        kernlift_append_value(comparison->first_loop, &findings.first.leaf, findings.first_loop);
    }
}

static inline void kernlift_compare_scalar(kernlift_comparison *comparison, kernlift_scalar *scalar) {
    kernlift_segment segment = {scalar->address, 0, scalar->size};
    kernlift_array variable;
    memset(&variable, 0, sizeof variable);
    variable.name = scalar->name;
    variable.layout = scalar->layout;
    variable.element_size = scalar->size;
    variable.host.segments = &segment;
    variable.host.segment_count = 1;
    variable.host.staged = scalar->value;
    kernlift_compare_array(comparison, &variable);
}

#endif
