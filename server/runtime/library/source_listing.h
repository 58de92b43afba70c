/* kernlift runtime: looks for the pieces of a source in a manifest. */
#ifndef KERNLIFT_SOURCE_LISTING_H
#define KERNLIFT_SOURCE_LISTING_H

#include "source_names.h"

typedef struct {
    uint32_t key;
    int is_found;
    const char *name; /* up to the end of its line */
} kernlift_listed;

typedef struct {
    kernlift_names names;
    kernlift_wanted called, in_loop, followed;
    kernlift_list listed;    /* of the manifest */
    kernlift_list positions; /* those of the listed directives */
    kernlift_list unlisted;  /* of tokens: the names of the other macros */
    uint32_t addresses, ordinal, resets;
    int pastes; /* a listed piece may paste names */
    int has_intruder;
} kernlift_matcher;

static inline void kernlift_mark_directive(kernlift_matcher *state, int number);

/* Marks the names in a listed piece, and those in the directives that govern it. */
static inline void kernlift_mark_names(kernlift_matcher *state, const kernlift_token *tokens, int first, int end) {
    for (int at = first; at < end; at++) {
        if (tokens[at].kind == KERNLIFT_WORD) *kernlift_marks(&state->names, tokens[at].hash) |= KERNLIFT_NAMED;
        state->pastes |= kernlift_has_mark(&state->names, &tokens[at], KERNLIFT_PASTING);
        if (at == first || tokens[at].condition != tokens[at - 1].condition) kernlift_mark_directive(state, tokens[at].condition);
        kernlift_mark_directive(state, tokens[at].pragma);
        if (tokens == state->names.code || at == first) KERNLIFT_NTH(kernlift_source_file, state->names.unit->files, tokens[at].file).is_watched = 1;
    }
}

static inline void kernlift_mark_directive(kernlift_matcher *state, int number) {
    while (number) {
        const kernlift_directive *directive = &state->names.directives[number - 1];
        kernlift_mark_names(state, state->names.words, directive->first, directive->end);
        if (directive->previous && directive->kind == KERNLIFT_PRAGMA) kernlift_mark_directive(state, directive->condition);
        number = directive->previous ? directive->previous : directive->condition;
    }
}

static inline uint32_t kernlift_fold(const kernlift_matcher *state, uint32_t hash, const kernlift_token *tokens, int first, int end) {
    for (int at = first; at < end; at++) {
        hash = kernlift_mix(kernlift_mix(hash, tokens[at].hash), kernlift_directive_hash(state->names.unit, tokens[at].condition));
        hash = kernlift_mix(hash, kernlift_directive_hash(state->names.unit, tokens[at].pragma));
    }
    return hash;
}

/* Whether the manifest lists a piece. Its key says how many listed directives come before it. */
static inline int kernlift_is_listed(kernlift_matcher *state, uint32_t hash, int position) {
    int before = 0, is_listed = 0;
    while (before < state->positions.count && KERNLIFT_NTH(int, state->positions, before) <= position) before++;
    hash = kernlift_mix(hash, (uint32_t)before);
    for (int at = 0; at < state->listed.count; at++)
        if (KERNLIFT_NTH(kernlift_listed, state->listed, at).key == hash) is_listed = KERNLIFT_NTH(kernlift_listed, state->listed, at).is_found = 1;
    return is_listed;
}

#endif
