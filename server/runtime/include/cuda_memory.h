/* kernlift runtime: the wide loads and stores of a CUDA thread, and its atomic additions. */
#ifndef KERNLIFT_CUDA_MEMORY_H
#define KERNLIFT_CUDA_MEMORY_H

#include <cuda_runtime.h>

template <class Item, int length> struct alignas(sizeof(Item) * length) kernlift_wide {
    Item items[length];
};

/* Loads `count` items: with one instruction if that is all of them, and they are aligned. */
template <class Item, int length> static __device__ void kernlift_load_wide(Item (&items)[length], const Item *from, int count) {
    kernlift_wide<Item, length> all = {};
    if (count == length && (size_t)from % sizeof all == 0)
        all = *(const kernlift_wide<Item, length> *)from;
    else
        for (int at = 0; at < length; at++) all.items[at] = at < count ? from[at] : Item();
    for (int at = 0; at < length; at++) items[at] = all.items[at];
}

template <class Item, int length> static __device__ void kernlift_store_wide(Item *to, const Item (&items)[length], int count) {
    kernlift_wide<Item, length> all;
    for (int at = 0; at < length; at++) all.items[at] = items[at];
    if (count == length && (size_t)to % sizeof all == 0) {
        *(kernlift_wide<Item, length> *)to = all;
        return;
    }
    for (int at = 0; at < length; at++)
        if (at < count) to[at] = items[at];
}

/* Adds by exchanging a word, which rounds as any other addition does. */
template <class Word, class Number> static __device__ void kernlift_add_by_exchange(Number *place, Number value) {
    Word seen = 0, expected, next;
    do {
        Number sum;
        memcpy(&sum, &(expected = seen), sizeof sum);
        sum += value;
        memcpy(&next, &sum, sizeof next);
    } while ((seen = atomicCAS((Word *)place, expected, next)) != expected);
}

/* CUDA's own addition of floats flushes denormals to zero. Beside a value of 2^-100 or more, one is too small to
 * count, and no sum is one. */
static inline __device__ void kernlift_atomic_add(float *place, float value) {
    if (fabsf(value) >= 8e-31f)
        atomicAdd(place, value);
    else
        kernlift_add_by_exchange<unsigned>(place, value);
}

static inline __device__ void kernlift_atomic_add(double *place, double value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 600
    kernlift_add_by_exchange<unsigned long long>(place, value);
#else
    atomicAdd(place, value);
#endif
}

#endif
