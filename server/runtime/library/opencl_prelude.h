/* kernlift runtime: the macros that precede a generated OpenCL kernel. They give it one shape on a
 * CPU, where KERNLIFT_ON_CPU is defined, and another on any other device.
 *
 *   KERNLIFT_EACH        a loop over this thread's iterations along an axis: a chunk, or at most one
 *   KERNLIFT_EACH_STRIP  on a CPU, a loop over a chunk along x in strips of at most `width` iterations
 *   KERNLIFT_EACH_LANE   a loop over the iterations of a strip
 *   KERNLIFT_EACH_VECTOR on a CPU, a loop over the first iteration of each whole vector in a chunk along x
 *   KERNLIFT_EACH_REST   a loop over the iterations after those; both have a form _OF_ROWS, as KERNLIFT_SHARE has
 *   KERNLIFT_START_RACE  lets the runtime leave all of a chunk to KERNLIFT_EACH_REST, and time it until KERNLIFT_END_RACE (see races.h)
 *   KERNLIFT_EACH_ROWS   on a CPU, KERNLIFT_EACH in steps of `size`. KERNLIFT_ROW is one of those rows, or else the first.
 *   KERNLIFT_SHARE       KERNLIFT_EACH for a reduction, in the way that `shape` names (see shapes.h)
 *   KERNLIFT_SHARE_ROWS  the same for a nest, with its outer loops numbered as one
 *   KERNLIFT_COMBINE     combines the values of a group's threads in order, as its partial result
 *   KERNLIFT_TOTAL       on a GPU, defines the kernel whose one group combines those in order, as the first
 *
 * Two have a quicker form where a processor's own compiler builds them:
 *
 *   KERNLIFT_GUESS           a first guess at a word that other threads exchange. Elsewhere a plain load counts as a race.
 *   KERNLIFT_WITHIN_OR_LEAVE a checked address. To leave the iteration at a miss spares all later tests of the flag. */
#ifndef KERNLIFT_OPENCL_PRELUDE_H
#define KERNLIFT_OPENCL_PRELUDE_H

#include <stddef.h>

static const char *const kernlift_prelude[] = {
    "#define KERNLIFT_WITH(type, index, value) for (type index = (type)(value), kernlift_once = 1; kernlift_once; kernlift_once = 0)\n",
    "#define KERNLIFT_UNEXPANDED\n",
    "#define KERNLIFT_PRAGMA(text) _Pragma(#text)\n",
    "#define KERNLIFT_UNROLL KERNLIFT_PRAGMA(unroll)\n",
    "#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))\n",
    "#define KERNLIFT_GUESS(word) (word)\n",
    "#define KERNLIFT_WITHIN_OR_LEAVE(address, bounds, missed, label) ({ __global void *const kernlift_address = (__global void *)(address); \\\n",
    "    if (__builtin_expect(!kernlift_has(kernlift_address, bounds, *(missed)), 0)) goto label; kernlift_address; })\n",
    "#else\n",
    "#define KERNLIFT_GUESS(word) 0\n",
    "#define KERNLIFT_WITHIN_OR_LEAVE(address, bounds, missed, label) kernlift_within(address, bounds, missed)\n",
    "#endif\n",
    "#ifndef KERNLIFT_UNCHECKED\n",
    "#define KERNLIFT_UNCHECKED 0\n",
    "#endif\n",
    "#ifdef KERNLIFT_ON_CPU\n",
    "static long kernlift_chunk(long count, long chunks, long number, long unit) {\n",
    "    const long size = (count + chunks - 1) / chunks;\n",
    "    return min(count, number * (size > unit ? (size + unit - 1) / unit * unit : size));\n",
    "}\n",
    "#define KERNLIFT_CHUNK(count, axis, after) \\\n",
    "    kernlift_chunk(count, get_num_groups(axis), get_group_id(axis) + after, axis == 0 ? 16 : 1)\n",
    "#define KERNLIFT_RANGE(type, index, first, end) \\\n",
    "    for KERNLIFT_UNEXPANDED (type index = (type)(first), kernlift_end = (type)(end); index < kernlift_end; index++)\n",
    "#define KERNLIFT_EACH(type, index, count, axis) \\\n",
    "    KERNLIFT_RANGE(type, index, KERNLIFT_CHUNK(count, axis, 0), KERNLIFT_CHUNK(count, axis, 1))\n",
    "#define KERNLIFT_REGROUP_KERNLIFT_BY_SHARES _Pragma(\"clang loop vectorize(enable)\")\n",
    "#ifndef KERNLIFT_REGROUP_KERNLIFT_BY_RUNS\n",
    "#define KERNLIFT_REGROUP_KERNLIFT_BY_RUNS\n",
    "#endif\n",
    "#define KERNLIFT_SHARE(shape, type, index, count) KERNLIFT_REGROUP_##shape KERNLIFT_EACH(type, index, count, 0)\n",
    "#define KERNLIFT_SHARE_ROWS(shape, row, rows, type, index, count) \\\n",
    "    for (long kernlift_from = KERNLIFT_CHUNK((rows) * count, 0, 0), kernlift_to = KERNLIFT_CHUNK((rows) * count, 0, 1), \\\n",
    "              row = kernlift_from / count; row * count < kernlift_to; row++) KERNLIFT_REGROUP_##shape \\\n",
    "        KERNLIFT_RANGE(type, index, max(kernlift_from - row * count, 0L), min(kernlift_to - row * count, count))\n",
    "#define KERNLIFT_EACH_STRIP(width, count) \\\n",
    "    for (long kernlift_strip = KERNLIFT_CHUNK(count, 0, 0), kernlift_last = KERNLIFT_CHUNK(count, 0, 1); \\\n",
    "         kernlift_strip < kernlift_last; kernlift_strip += width) \\\n",
    "        KERNLIFT_WITH(int, kernlift_lanes, min(kernlift_last - kernlift_strip, (long)width))\n",
    "#define KERNLIFT_EACH_LANE(type, index, lane) _Pragma(\"clang loop vectorize_width(16)\") \\\n",
    "    for KERNLIFT_UNEXPANDED (type index = (type)kernlift_strip, lane = 0; lane < kernlift_lanes; index++, lane++)\n",
    "static long kernlift_vector_chunk(long count, long number, long width) {\n",
    "    const long size = (count + get_num_groups(0) - 1) / get_num_groups(0);\n",
    "    return min(count, number * (count >= 8 * width || size > width ? (size + width - 1) / width * width : size));\n",
    "}\n",
    "#define KERNLIFT_VECTOR_CHUNK(width, count, after) kernlift_vector_chunk(count, get_group_id(0) + after, width)\n",
    "enum { kernlift_in_scalars };\n",
    "#ifndef KERNLIFT_START_RACE\n",
    "#define KERNLIFT_START_RACE()\n",
    "#define KERNLIFT_END_RACE()\n",
    "#endif\n",
    "#define KERNLIFT_VECTORS(width, type, index, first, end) \\\n",
    "    for KERNLIFT_UNEXPANDED (type index = (type)(first), kernlift_end = kernlift_in_scalars ? index : (type)(end); \\\n",
    "                             kernlift_end - index >= width; index += width)\n",
    "#define KERNLIFT_REST(width, type, index, first, end) \\\n",
    "    KERNLIFT_RANGE(type, index, kernlift_in_scalars ? (first) : (end) - ((end) - (first)) % width, end)\n",
    "#define KERNLIFT_IN_CHUNK(loop, width, type, index, count) \\\n",
    "    loop(width, type, index, KERNLIFT_VECTOR_CHUNK(width, count, 0), KERNLIFT_VECTOR_CHUNK(width, count, 1))\n",
    "#define KERNLIFT_IN_ROWS(loop, width, row, rows, type, index, count) \\\n",
    "    for (long kernlift_from = KERNLIFT_VECTOR_CHUNK(width, (rows) * count, 0), kernlift_to = KERNLIFT_VECTOR_CHUNK(width, (rows) * count, 1), \\\n",
    "              row = kernlift_from / count; row * count < kernlift_to; row++) \\\n",
    "        loop(width, type, index, max(kernlift_from - row * count, 0L), min(kernlift_to - row * count, count))\n",
    "#define KERNLIFT_EACH_VECTOR(...) KERNLIFT_IN_CHUNK(KERNLIFT_VECTORS, __VA_ARGS__)\n",
    "#define KERNLIFT_EACH_REST(...) KERNLIFT_IN_CHUNK(KERNLIFT_REST, __VA_ARGS__)\n",
    "#define KERNLIFT_EACH_VECTOR_OF_ROWS(...) KERNLIFT_IN_ROWS(KERNLIFT_VECTORS, __VA_ARGS__)\n",
    "#define KERNLIFT_EACH_REST_OF_ROWS(...) KERNLIFT_IN_ROWS(KERNLIFT_REST, __VA_ARGS__)\n",
    "#define KERNLIFT_EACH_ROWS(size, type, index, count, axis) \\\n",
    "    for KERNLIFT_UNEXPANDED (type index = (type)KERNLIFT_CHUNK(count, axis, 0), kernlift_end = (type)KERNLIFT_CHUNK(count, axis, 1); \\\n",
    "                             index < kernlift_end; index += min(kernlift_end - index, (type)size))\n",
    "#define KERNLIFT_HAS_ROW(index, row) (row < kernlift_end - index)\n",
    "#define KERNLIFT_ROW(index, row) (KERNLIFT_HAS_ROW(index, row) ? index + row : index)\n",
    "#define KERNLIFT_UNROLL_BY(rounds) KERNLIFT_PRAGMA(clang loop unroll_count(rounds))\n",
    "#define KERNLIFT_COMBINE(type, combine, partials, ...) partials[get_group_id(0)] = (type){__VA_ARGS__}\n",
    "#define KERNLIFT_TOTAL(name, type, combine)\n",
    "#else\n",
    "#define KERNLIFT_EACH(type, index, count, axis) \\\n",
    "    if ((long)get_global_id(axis) < count) KERNLIFT_WITH(type, index, get_global_id(axis))\n",
    "#define KERNLIFT_UNROLL_BY(rounds) KERNLIFT_PRAGMA(unroll rounds)\n",
    "#define KERNLIFT_STEP_KERNLIFT_BY_SHARES KERNLIFT_GROUP\n",
    "#define KERNLIFT_STEP_KERNLIFT_BY_RUNS 1\n",
    "#define KERNLIFT_STRIDE(step, count) \\\n",
    "    for (long kernlift_each = ((count) + get_global_size(0) - 1) / get_global_size(0), \\\n",
    "              kernlift_at = get_global_id(0) / step * step * kernlift_each + get_global_id(0) % step, \\\n",
    "              kernlift_end = min(count, kernlift_at + kernlift_each * step); kernlift_at < kernlift_end; kernlift_at += step)\n",
    "#define KERNLIFT_SHARE(shape, type, index, count) \\\n",
    "    KERNLIFT_STRIDE(KERNLIFT_STEP_##shape, count) KERNLIFT_WITH(type, index, kernlift_at)\n",
    "#define KERNLIFT_SHARE_ROWS(shape, row, rows, type, index, count) KERNLIFT_STRIDE(KERNLIFT_STEP_##shape, (rows) * count) \\\n",
    "    KERNLIFT_WITH(long, row, kernlift_at / count) KERNLIFT_WITH(type, index, kernlift_at - row * count)\n",
    "#define KERNLIFT_TURN kernlift_at\n",
    "#define KERNLIFT_TREE(type, combine, partials, count, ...) \\\n",
    "    __local type kernlift_parts[KERNLIFT_GROUP]; \\\n",
    "    __local type *const kernlift_own = &kernlift_parts[get_local_id(0)]; \\\n",
    "    *kernlift_own = __VA_ARGS__; \\\n",
    "    for (int kernlift_width = 1; kernlift_width < KERNLIFT_GROUP; kernlift_width *= 2) { \\\n",
    "        barrier(CLK_LOCAL_MEM_FENCE); \\\n",
    "        if (get_local_id(0) % (2 * kernlift_width) == 0 && get_local_id(0) + kernlift_width < count) \\\n",
    "            *kernlift_own = combine(*kernlift_own, kernlift_own[kernlift_width]); \\\n",
    "    } \\\n",
    "    if (get_local_id(0) == 0) partials[get_group_id(0)] = *kernlift_own\n",
    "#define KERNLIFT_COMBINE(type, combine, partials, ...) KERNLIFT_TREE(type, combine, partials, KERNLIFT_GROUP, (type){__VA_ARGS__})\n",
    "#define KERNLIFT_TOTAL(name, type, combine) \\\n",
    "    __kernel void name##_total(__global type *kernlift_all, long kernlift_count) { \\\n",
    "        const long kernlift_each = (kernlift_count - 1) / KERNLIFT_GROUP + 1, kernlift_first = get_local_id(0) * kernlift_each; \\\n",
    "        type kernlift_run = {0}; \\\n",
    "        for (long kernlift_at = kernlift_first; kernlift_at < min(kernlift_first + kernlift_each, kernlift_count); kernlift_at++) \\\n",
    "            kernlift_run = kernlift_at > kernlift_first ? combine(kernlift_run, kernlift_all[kernlift_at]) : kernlift_all[kernlift_at]; \\\n",
    "        KERNLIFT_TREE(type, combine, kernlift_all, (kernlift_count - 1) / kernlift_each + 1, kernlift_run); \\\n",
    "    }\n",
    "#endif\n",
    "#line 1\n",
    NULL,
};

/* Intel's compiler reorders a floating-point sum in any loop that it can vectorise, whatever the options. So it may
 * vectorise only the loops over iterations and lanes, whose `for` KERNLIFT_UNEXPANDED hides from this macro. */
static const char *const kernlift_order_prelude[] = {
    "static int kernlift_opaque(void) { volatile int yes = 1; return yes; }\n",
    "#define for(...) _Pragma(\"clang loop vectorize(disable)\") for (__VA_ARGS__)\n",
    "#define while(...) while ((__VA_ARGS__) && kernlift_opaque())\n",
    "#define goto for (kernlift_opaque();;) goto\n",
    "#define KERNLIFT_REGROUP_KERNLIFT_BY_RUNS _Pragma(\"clang loop vectorize(disable)\")\n",
    "#line 1\n",
    NULL,
};

/* Float division and square roots that round correctly. Where the device's own do not, those of doubles do once they
 * are rounded again. The factors keep a compiler from seeing that and going back to floats.
 *
 *   KERNLIFT_DIVIDE(a, b)   a / b
 *   KERNLIFT_DIVISOR(b)     b, in `x /= b`
 *   KERNLIFT_SQRT(x)        sqrt(x)
 * The forms that end in _LANES take vectors of `width` floats. */
static const char *const kernlift_division_prelude[] = {
    "#ifdef KERNLIFT_THROUGH_DOUBLES\n",
    "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n",
    "#define KERNLIFT_DIVISOR(b) ((double)(float)(b) * 4.0 * 0.25)\n",
    "#define KERNLIFT_DIVIDE_LANES(width, a, b) convert_float##width(convert_double##width(a) / (convert_double##width(b) * 4.0 * 0.25))\n",
    "#define KERNLIFT_SQRT_LANES(width, x) convert_float##width(sqrt(convert_double##width(x) * 4.0 * 0.25))\n",
    "#else\n",
    "#define KERNLIFT_DIVISOR(b) ((float)(b))\n",
    "#define KERNLIFT_DIVIDE_LANES(width, a, b) ((a) / (b))\n",
    "#define KERNLIFT_SQRT_LANES(width, x) sqrt(x)\n",
    "#endif\n",
    "#define KERNLIFT_DIVIDE(a, b) ((float)((float)(a) / KERNLIFT_DIVISOR(b)))\n",
    "#define KERNLIFT_SQRT(x) ((float)sqrt(KERNLIFT_DIVISOR(x)))\n",
    "#line 1\n",
    NULL,
};

#endif
