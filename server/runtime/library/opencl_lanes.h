/* kernlift runtime: the macros with which a CPU's kernel works on the lanes of vectors. A mask has -1 in an active lane.
 *
 *   KERNLIFT_LANES_16     the numbers of a vector's lanes
 *   KERNLIFT_ANY, _ALL    whether any lane of a mask is set, or each
 *   KERNLIFT_LEAST, _MOST the extremes of a vector of integers
 *   KERNLIFT_LOAD_LANES   loads the active lanes from neighbouring elements of 4 or 8 bytes; KERNLIFT_STORE_LANES stores them
 *   KERNLIFT_GATHER       loads them from any elements, by their distances in bytes from one; KERNLIFT_SCATTER stores them
 *
 * OpenCL has no masked accesses, and drivers test a mask lane by lane. So AVX2's instructions are named where they exist,
 * but for its gathers: on Intel's processors from Skylake to Ice Lake, their microcode takes four times as long as plain loads. */
#ifndef KERNLIFT_OPENCL_LANES_H
#define KERNLIFT_OPENCL_LANES_H

#include <stddef.h>

static const char *const kernlift_lanes_prelude[] = {
KERNLIFT_DEFINE(KERNLIFT_INLINE, static inline __attribute__((always_inline))),
KERNLIFT_DEFINE_CALL(KERNLIFT_LANES_8, (type), ((type)(0, 1, 2, 3, 4, 5, 6, 7))),
KERNLIFT_DEFINE_CALL(KERNLIFT_LANES_16, (type), ((type)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15))),

"#if defined(__AVX2__) && __clang_major__ >= 15\n",
KERNLIFT_CODE(
KERNLIFT_INLINE __attribute__((overloadable)) int kernlift_any(int8 mask) { return __builtin_ia32_movmskps256(as_float8(mask)) != 0; }
KERNLIFT_INLINE __attribute__((overloadable)) int kernlift_any(int16 mask) { return kernlift_any(mask.lo | mask.hi); }
KERNLIFT_INLINE __attribute__((overloadable)) int kernlift_any(long8 mask) { return kernlift_any(as_int16(mask)); }
KERNLIFT_INLINE __attribute__((overloadable)) int kernlift_any(long16 mask) { return kernlift_any(mask.lo | mask.hi); }

KERNLIFT_INLINE void kernlift_move_lanes(void *vector, size_t first, const int *mask, int size, int count, int stores) {
    KERNLIFT_UNROLL
    for KERNLIFT_UNEXPANDED (int at = 0; at < count * size / 32; at++) {
        if (size == 4) {
            int8 *part = (int8 *)vector + at;
            const int8 active = ((const int8 *)mask)[at];
            if (stores) __builtin_ia32_maskstored256((int8 *)first + at, active, *part);
            else *part = __builtin_ia32_maskloadd256((int8 *)first + at, active);
        } else {
            long4 *part = (long4 *)vector + at;
            const long4 active = convert_long4(((const int4 *)mask)[at]);
            if (stores) __builtin_ia32_maskstoreq256((long4 *)first + at, active, *part);
            else *part = __builtin_ia32_maskloadq256((long4 *)first + at, active);
        }
    }
}
),
KERNLIFT_DEFINE_CALL(KERNLIFT_ANY, (mask), kernlift_any(mask)),
KERNLIFT_DEFINE_CALL(KERNLIFT_ALL, (mask), (!kernlift_any(~(mask)))),
KERNLIFT_DEFINE_CALL(KERNLIFT_LEAST, (width, vector), __builtin_reduce_min(vector)),
KERNLIFT_DEFINE_CALL(KERNLIFT_MOST, (width, vector), __builtin_reduce_max(vector)),
KERNLIFT_DEFINE_CALL(KERNLIFT_MOVE_LANES, (vector, first, mask, stores),
    do {
        const __typeof__(mask) kernlift_mask = mask;
        kernlift_move_lanes((void *)&(vector), (size_t)(first), (const int *)&kernlift_mask, sizeof *(first), vec_step(kernlift_mask), stores);
    } while (0)),
KERNLIFT_DEFINE_CALL(KERNLIFT_LOAD_LANES, (vector, first, mask), KERNLIFT_MOVE_LANES(vector, first, mask, 0)),
KERNLIFT_DEFINE_CALL(KERNLIFT_STORE_LANES, (vector, first, mask), KERNLIFT_MOVE_LANES(vector, first, mask, 1)),
/* A test for each lane would be mispredicted, so the idle ones go to a spare element. Addresses are quickest to read from memory. */
KERNLIFT_DEFINE_CALL(KERNLIFT_EACH_ADDRESS, (first, offsets, mask, work),
    do {
        long kernlift_spare = 0;
        __typeof__((offsets) + 0) kernlift_at = (offsets) + (long)(first);
        kernlift_at = __builtin_convertvector(mask, __typeof__(kernlift_at)) ? kernlift_at : (long)&kernlift_spare;
        __asm__("" : "+m"(kernlift_at));
        KERNLIFT_UNROLL
        for (int kernlift_lane = 0; kernlift_lane < vec_step(kernlift_at); kernlift_lane++) {
            const __typeof__(first) kernlift_element = (__typeof__(first))((const long *)&kernlift_at)[kernlift_lane];
            work;
        }
    } while (0)),

"#else\n",
KERNLIFT_DEFINE(KERNLIFT_ANY, any),
KERNLIFT_DEFINE(KERNLIFT_ALL, all),
KERNLIFT_DEFINE_CALL(KERNLIFT_FOLD_2, (pick, vector), pick((vector).x, (vector).y)),
KERNLIFT_DEFINE_CALL(KERNLIFT_FOLD_4, (pick, vector), KERNLIFT_FOLD_2(pick, pick((vector).lo, (vector).hi))),
KERNLIFT_DEFINE_CALL(KERNLIFT_FOLD_8, (pick, vector), KERNLIFT_FOLD_4(pick, pick((vector).lo, (vector).hi))),
KERNLIFT_DEFINE_CALL(KERNLIFT_FOLD_16, (pick, vector), KERNLIFT_FOLD_8(pick, pick((vector).lo, (vector).hi))),
KERNLIFT_DEFINE_CALL(KERNLIFT_LEAST, (width, vector), KERNLIFT_FOLD_##width(min, vector)),
KERNLIFT_DEFINE_CALL(KERNLIFT_MOST, (width, vector), KERNLIFT_FOLD_##width(max, vector)),
KERNLIFT_DEFINE_CALL(KERNLIFT_EACH_ACTIVE, (mask, work),
    do {
        KERNLIFT_UNROLL
        for (int kernlift_lane = 0; kernlift_lane < vec_step(mask); kernlift_lane++)
            if ((mask)[kernlift_lane]) work;
    } while (0)),
KERNLIFT_DEFINE_CALL(KERNLIFT_LOAD_LANES, (vector, first, mask), KERNLIFT_EACH_ACTIVE(mask, (vector)[kernlift_lane] = (first)[kernlift_lane])),
KERNLIFT_DEFINE_CALL(KERNLIFT_STORE_LANES, (vector, first, mask), KERNLIFT_EACH_ACTIVE(mask, (first)[kernlift_lane] = (vector)[kernlift_lane])),
KERNLIFT_DEFINE_CALL(KERNLIFT_EACH_ADDRESS, (first, offsets, mask, work),
    KERNLIFT_EACH_ACTIVE(mask, {
        const __typeof__(first) kernlift_element = (__typeof__(first))((size_t)(first) + (offsets)[kernlift_lane]);
        work;
    })),
"#endif\n",
KERNLIFT_DEFINE_CALL(KERNLIFT_GATHER, (vector, first, offsets, mask),
    KERNLIFT_EACH_ADDRESS(first, offsets, mask, (vector)[kernlift_lane] = *kernlift_element)),
KERNLIFT_DEFINE_CALL(KERNLIFT_SCATTER, (vector, first, offsets, mask),
    KERNLIFT_EACH_ADDRESS(first, offsets, mask, *kernlift_element = (vector)[kernlift_lane])),
NULL,
};

#endif
