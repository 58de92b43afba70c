/* kernlift runtime: compares the statements of the function that holds a loop with a manifest. */
#ifndef KERNLIFT_SOURCE_STATEMENTS_H
#define KERNLIFT_SOURCE_STATEMENTS_H

#include "source_listing.h"

#define KERNLIFT_MAX_COUNTERS 4

/* What leads to a statement: the heads of those around it. */
typedef struct {
    uint32_t path, pragmas, declared;
    int is_followed;
    uint32_t counters[KERNLIFT_MAX_COUNTERS]; /* followed names that those loops have set anew, so that their uses are harmless */
    int counter_count;
} kernlift_approach;

/* The sum of the hashes of a macro's definitions. */
static inline uint32_t kernlift_definitions_of(const kernlift_names *names, const kernlift_token *name) {
    uint32_t sum = 0;
    for (int index = 0; index < names->unit->directives.count; index++) {
        const kernlift_directive *macro = &names->directives[index];
        if (macro->kind == KERNLIFT_MACRO && names->words[macro->first + 1].hash == name->hash) sum += macro->hash;
    }
    return sum;
}

/* The sum of the loop's names that a statement, or a list of parameters, could declare. */
static inline uint32_t kernlift_declared(kernlift_matcher *state, int first, int end) {
    const kernlift_token *code = state->names.code;
    uint32_t sum = 0;
    for (int at = first, has_type = 0; at < end; at = kernlift_next_exposed(code, at, end, "[")) {
        const int is_inner = code[at].depth > code[first].depth;
        int is_type;
        if (code[at].sign == ';' && !is_inner) break;
        if (kernlift_is_sign(&code[at], is_inner ? ";{," : ";{")) has_type = 0;
        if (code[at].kind != KERNLIFT_WORD || kernlift_is_among(&code[at], KERNLIFT_QUALIFIER_WORDS)) continue;
        is_type = kernlift_is_among(&code[at], KERNLIFT_TYPE_WORDS) ||
                  (at + 1 < end && (code[at + 1].sign == '*' || (code[at + 1].kind == KERNLIFT_WORD && !has_type)));
        has_type = 1;
        if (kernlift_leads_to(&state->names, at, first, end, &state->in_loop)) sum += kernlift_definitions_of(&state->names, &code[at]);
        if (!is_type && kernlift_has_mark(&state->names, &code[at], KERNLIFT_IN_LOOP)) sum += code[at].hash;
    }
    return sum;
}

static inline void kernlift_advance(kernlift_matcher *state, kernlift_approach *approach, int first, int end) {
    const int count = state->names.unit->code.count;
    const int last = end < count && state->names.code[end].sign == '(' ? kernlift_past(state->names.code, end, count) : end;
    approach->path = kernlift_fold(state, approach->path, state->names.code, first, end);
    for (int at = first; at < end; at++) {
        int is_followed = kernlift_has_mark(&state->names, &state->names.code[at], KERNLIFT_FOLLOWED);
        for (int counter = 0; counter < approach->counter_count; counter++) is_followed &= approach->counters[counter] != state->names.code[at].hash;
        approach->is_followed |= is_followed || kernlift_leads_to(&state->names, at, first, last, &state->followed);
    }
}

/* Takes the parentheses of a `for`, which may declare a name of the loop or set a followed one. */
static inline void kernlift_enter_for(kernlift_matcher *state, kernlift_approach *approach, int open, int end) {
    const kernlift_token *code = state->names.code, *counter = &code[open + 1];
    int at = open + 2;
    if (kernlift_opening(&state->names, code, open + 1, end) != KERNLIFT_PLAIN) approach->declared += kernlift_declared(state, open + 1, end);
    if (at >= end || code[at].sign != '=' || !kernlift_has_mark(&state->names, counter, KERNLIFT_FOLLOWED)) return;
    while (at < end && code[at].sign != ';' && code[at].hash != counter->hash) at++;
    if (at == end || code[at].sign != ';' || approach->counter_count == KERNLIFT_MAX_COUNTERS) return;
    approach->counters[approach->counter_count++] = counter->hash;
    state->resets = kernlift_mix(state->resets, kernlift_fold(state, approach->path, code, open, open + 2));
}

static inline void kernlift_compare_statement(kernlift_matcher *state, kernlift_approach approach, int first, int end, int is_declaration) {
    const uint32_t hash = kernlift_mix(approach.path, approach.is_followed ? ++state->ordinal + state->resets : 0);
    if (!approach.is_followed && !is_declaration) return;
    if (!kernlift_is_listed(state, hash, end - 1)) state->has_intruder |= approach.is_followed;
    else if (is_declaration) kernlift_mark_names(state, state->names.code, first, end);
}

static inline const kernlift_guarded *kernlift_guard_within(const kernlift_matcher *state, int first, int end) {
    for (int at = 0; at < state->names.unit->guards.count; at++) {
        const kernlift_guarded *guarded = &KERNLIFT_NTH(kernlift_guarded, state->names.unit->guards, at);
        if (first <= guarded->first && guarded->first < end && guarded->first < guarded->end) return guarded;
    }
    return NULL;
}

/* Where a statement that may be a declaration ends. For one that leads to a block or to the guard, that is where its
 * head ends, and `is_head` is set. */
static inline int kernlift_end_of_statement(const kernlift_matcher *state, int first, int end, int *is_head) {
    const kernlift_token *code = state->names.code;
    const kernlift_guarded *guarded;
    int next = first + 1 < end && code[first + 1].sign == '(' ? kernlift_past(code, first + 1, end) : first + 1;
    if ((*is_head = next < end && code[next].sign == '{' && !kernlift_is_among(&code[first], KERNLIFT_QUALIFIER_WORDS)) != 0) return next;
    for (next = kernlift_past(code, first, end); next < end && code[next - 1].sign != ';';) next = kernlift_past(code, next, end);
    guarded = kernlift_guard_within(state, first, next);
    *is_head = guarded != NULL;
    return guarded ? guarded->first : next;
}

/* Goes through a block of the loop's function. Braces around one statement make no difference. */
static inline void kernlift_compare_block(kernlift_matcher *state, kernlift_approach outer, int at, int end) {
    const kernlift_token *code = state->names.code;
    kernlift_approach approach = outer;
    for (int start = at, first = at, next; at < end; at = next) {
        const kernlift_guarded *guarded = kernlift_guard_within(state, at, at + 1);
        const uint32_t pragma = kernlift_directive_hash(state->names.unit, code[at].pragma);
        const int opening = at == first && !guarded ? kernlift_opening(&state->names, code, at, end) : (int)KERNLIFT_PLAIN;
        int stop = at, is_head = 1;
        if (opening != KERNLIFT_PLAIN) {
            uint32_t declared;
            stop = opening == KERNLIFT_DOUBTFUL ? kernlift_end_of_statement(state, at, end, &is_head) : (first = at + opening);
            approach.declared += declared = kernlift_declared(state, at, stop);
            if (opening == KERNLIFT_DOUBTFUL) outer.declared += declared;
        }
        if (pragma) approach.pragmas = kernlift_mix(approach.pragmas, pragma);
        next = kernlift_past(state->names.code, at, end);
        if (guarded) {
            uint32_t hash = kernlift_mix(kernlift_mix(approach.pragmas, approach.declared), state->addresses);
            if (state->followed.tokens.count > 0) hash = kernlift_mix(kernlift_mix(hash, approach.path), ++state->ordinal);
            state->has_intruder |= !kernlift_is_listed(state, hash, at) || approach.counter_count > 0;
            next = guarded->end;
        } else if (!is_head) {
            next = stop;
            kernlift_advance(state, &approach, at, next);
            kernlift_compare_statement(state, approach, at, next, 1);
        } else if (code[at].sign == '{') {
            kernlift_compare_block(state, approach, at + 1, next - 1);
        } else {
            if (code[at].sign == '(' && kernlift_is_among(&code[at - 1], "for ")) kernlift_enter_for(state, &approach, at, next);
            kernlift_advance(state, &approach, at, next);
            if (code[at].sign != ';' && next < end) continue;
            kernlift_compare_statement(state, approach, start, next, 0);
        }
        approach = outer;
        start = first = next;
    }
}

/* `open` is where the function's parameters begin, and `body` its brace. */
static inline void kernlift_compare_function(kernlift_matcher *state, int open, int body, int end) {
    const kernlift_token *code = state->names.code;
    kernlift_approach outer = {0, 0, kernlift_declared(state, open, body), 0, {0}, 0};
    state->addresses = state->ordinal = state->resets = 0;
    if (open < body && kernlift_is_listed(state, kernlift_fold(state, 0, code, open, body), open)) kernlift_mark_names(state, code, open, body);
    for (int at = body; at + 3 < end; at++) {
        const kernlift_guarded *guarded = kernlift_guard_within(state, at, at + 1);
        const kernlift_token *name = &code[at + 1 + (code[at + 1].sign == '(')];
        if (guarded) at = guarded->end - 1;
        else if (code[at].sign == '&' && kernlift_has_mark(&state->names, name, KERNLIFT_IN_LOOP) && name[1].sign != '[' && !kernlift_is_among(&name[1], "-> "))
            state->addresses += name->hash;
    }
    kernlift_compare_block(state, outer, body + 1, end - 1);
}

#endif
