/* kernlift runtime: which devices KERNLIFT_DEVICE means. */
#ifndef KERNLIFT_CHOICE_H
#define KERNLIFT_CHOICE_H

#include "arrays.h"

/* A back end's devices, and the positions of those that are chosen. */
typedef struct {
    char names[KERNLIFT_MAX_DEVICES][KERNLIFT_REASON_SIZE];
    int count;
    int chosen[KERNLIFT_MAX_CHOSEN];
    int chosen_count;
} kernlift_choice;

static inline int kernlift_mentions(const char *name, const char *word, size_t length) {
    for (; *name; name++) {
        size_t same = 0;
        while (same < length && kernlift_lower_case(word[same]) == kernlift_lower_case(name[same])) same++;
        if (same == length) return 1;
    }
    return 0;
}

static inline void kernlift_choose(kernlift_choice *choice, int device) {
    if (choice->chosen_count < KERNLIFT_MAX_CHOSEN) choice->chosen[choice->chosen_count++] = device;
}

/* Chooses the device of an index, or the next one with a word in its name, in any case. Returns whether there is one. */
static inline int kernlift_choose_named(kernlift_choice *choice, const char *word, size_t length) {
    const int is_index = length < 3 && strspn(word, "0123456789") >= length;
    for (int device = 0; device < choice->count && length > 0; device++) {
        int is_meant = is_index ? atoi(word) == device : kernlift_mentions(choice->names[device], word, length);
        for (int at = 0; at < choice->chosen_count; at++) is_meant &= is_index || choice->chosen[at] != device;
        if (!is_meant) continue;
        kernlift_choose(choice, device);
        return 1;
    }
    return 0;
}

/* Chooses one device, or a list with commas. The user asked for them, so their absence is reported even without tracing. */
static inline void kernlift_choose_wanted(kernlift_call *call, kernlift_choice *choice, const char *wanted) {
    if (kernlift_choose_named(choice, wanted, strlen(wanted))) return;
    for (const char *word = wanted + strspn(wanted, " ");; word += strspn(word, " ")) {
        const char *end = word + strcspn(word, ",");
        size_t length = (size_t)(end - word);
        while (length > 0 && word[length - 1] == ' ') length--;
        if (!kernlift_choose_named(choice, word, length)) break;
        if (!*end) return;
        word = end + 1;
    }
    fprintf(stderr, "kernlift: no device matches KERNLIFT_DEVICE=%s; loops run on the CPU\n", wanted);
    kernlift_fail(call, "no device matches KERNLIFT_DEVICE=%s", wanted);
}

#endif
