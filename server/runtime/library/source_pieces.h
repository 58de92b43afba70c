/* kernlift runtime: cuts a source into the pieces that a manifest lists, and compares them with it.
 *
 * A piece is a declaration or a function, a directive, the loop, or a statement of the loop's function.
 * Each piece of the manifest has to be there, and so must no other that could change what they mean. */
#ifndef KERNLIFT_SOURCE_PIECES_H
#define KERNLIFT_SOURCE_PIECES_H

#include "source_tokens.h"

/* What is known of a name: a listed piece has it, or calls it; the loop has it; the kernel relies on how its function uses it. */
enum { KERNLIFT_NAMED = 1, KERNLIFT_CALLED = 2, KERNLIFT_IN_LOOP = 4, KERNLIFT_FOLLOWED = 8 };

typedef struct {
    uint32_t hash;
    int marks;
} kernlift_name;

typedef struct {
    uint32_t key;
    int is_found;
    const char *name; /* up to the end of its line */
} kernlift_listed;

typedef struct {
    kernlift_reader *unit;
    const kernlift_token *code, *words;
    const kernlift_directive *directives;
    kernlift_list listed;   /* of the manifest */
    kernlift_list macros;   /* the positions of the listed ones */
    kernlift_list unlisted; /* of kernlift_name: a piece that is not listed matters if its name has these marks */
    kernlift_name *names;
    uint32_t name_mask, addresses, ordinal, resets;
    int follows_names, has_intruder;
} kernlift_matcher;

#define KERNLIFT_MAX_COUNTERS 4

/* What leads to a statement: the heads of those around it. */
typedef struct {
    uint32_t path, pragmas, declared;
    int is_followed;
    uint32_t counters[KERNLIFT_MAX_COUNTERS]; /* followed names that those loops have set anew, so that their uses are harmless */
    int counter_count;
} kernlift_approach;

static inline int *kernlift_marks(kernlift_matcher *state, uint32_t hash) {
    uint32_t slot = hash & state->name_mask;
    while (state->names[slot].marks && state->names[slot].hash != hash) slot = (slot + 1) & state->name_mask;
    state->names[slot].hash = hash;
    return &state->names[slot].marks;
}

static inline int kernlift_has_mark(kernlift_matcher *state, const kernlift_token *token, int mark) {
    return token->kind == KERNLIFT_WORD && (*kernlift_marks(state, token->hash) & mark) != 0;
}

static inline int kernlift_is_member(const kernlift_token *tokens, int at) {
    return at > 0 && (tokens[at - 1].sign == '.' || kernlift_is_among(&tokens[at - 1], "-> "));
}

static inline void kernlift_mark_directive(kernlift_matcher *state, int number);

/* Marks the names in a listed piece, and those in the directives that govern it. */
static inline void kernlift_mark_names(kernlift_matcher *state, const kernlift_token *tokens, int first, int end) {
    for (int at = first; at < end; at++) {
        const int is_called = at + 1 < end && tokens[at + 1].sign == '(' && !kernlift_is_member(tokens, at);
        if (tokens[at].kind == KERNLIFT_WORD) *kernlift_marks(state, tokens[at].hash) |= KERNLIFT_NAMED | (is_called ? KERNLIFT_CALLED : 0);
        if (at == first || tokens[at].condition != tokens[at - 1].condition) kernlift_mark_directive(state, tokens[at].condition);
        kernlift_mark_directive(state, tokens[at].pragma);
        if (tokens == state->code || at == first) KERNLIFT_NTH(kernlift_source_file, state->unit->files, tokens[at].file).is_watched = 1;
    }
}

static inline void kernlift_mark_directive(kernlift_matcher *state, int number) {
    while (number) {
        const kernlift_directive *directive = &state->directives[number - 1];
        kernlift_mark_names(state, state->words, directive->first, directive->end);
        if (directive->previous && directive->kind == KERNLIFT_PRAGMA) kernlift_mark_directive(state, directive->condition);
        number = directive->previous ? directive->previous : directive->condition;
    }
}

static inline uint32_t kernlift_fold(const kernlift_matcher *state, uint32_t hash, const kernlift_token *tokens, int first, int end) {
    for (int at = first; at < end; at++) {
        hash = kernlift_mix(kernlift_mix(hash, tokens[at].hash), kernlift_directive_hash(state->unit, tokens[at].condition));
        hash = kernlift_mix(hash, kernlift_directive_hash(state->unit, tokens[at].pragma));
    }
    return hash;
}

/* Whether the manifest lists a piece. Its key says how many listed macros come before it. */
static inline int kernlift_is_listed(kernlift_matcher *state, uint32_t hash, int position) {
    int macros = 0, is_listed = 0;
    while (macros < state->macros.count && KERNLIFT_NTH(int, state->macros, macros) <= position) macros++;
    hash = kernlift_mix(hash, (uint32_t)macros);
    for (int at = 0; at < state->listed.count; at++)
        if (KERNLIFT_NTH(kernlift_listed, state->listed, at).key == hash) is_listed = KERNLIFT_NTH(kernlift_listed, state->listed, at).is_found = 1;
    return is_listed;
}

static inline void kernlift_note_unlisted(kernlift_matcher *state, const kernlift_token *name, int marks) {
    kernlift_name *noted = name->kind == KERNLIFT_WORD ? KERNLIFT_PUSH(state->unit, kernlift_name, state->unlisted) : NULL;
    if (noted) noted->hash = name->hash, noted->marks = marks;
}

/* A macro that leads to a followed name is followed too. */
static inline void kernlift_follow_macros(kernlift_matcher *state) {
    for (int is_growing = state->follows_names; is_growing;) {
        is_growing = 0;
        for (int index = 0; index < state->unit->directives.count; index++) {
            const kernlift_directive *directive = &state->directives[index];
            for (int at = directive->first + 2; at < directive->end && directive->kind == KERNLIFT_MACRO; at++) {
                int *marks = kernlift_has_mark(state, &state->words[at], KERNLIFT_FOLLOWED) ? kernlift_marks(state, state->words[directive->first + 1].hash) : NULL;
                is_growing |= marks && !(*marks & KERNLIFT_FOLLOWED);
                if (marks) *marks |= KERNLIFT_FOLLOWED;
            }
        }
    }
}

static inline void kernlift_compare_directives(kernlift_matcher *state) {
    for (int number = 1; number <= state->unit->directives.count; number++) {
        const kernlift_directive *directive = &state->directives[number - 1];
        const kernlift_token *words = state->words + directive->first;
        const int count = directive->end - directive->first;
        if (directive->kind != KERNLIFT_MACRO && directive->kind != KERNLIFT_SETTING) continue;
        if (kernlift_is_listed(state, directive->hash, directive->position)) {
            int *position = directive->kind == KERNLIFT_MACRO ? KERNLIFT_PUSH(state->unit, int, state->macros) : NULL;
            if (position) *position = directive->position;
            kernlift_mark_directive(state, number);
        } else if (directive->kind == KERNLIFT_MACRO) {
            kernlift_note_unlisted(state, &words[1], KERNLIFT_NAMED);
        } else {
            const int is_pragma = kernlift_is_among(words, "pragma ");
            for (int at = 1; at < count; at++) {
                if (is_pragma) kernlift_note_unlisted(state, &words[at], KERNLIFT_IN_LOOP);
                state->has_intruder |= is_pragma ? kernlift_is_among(&words[at], "pack STDC scalar_storage_order ms_struct optimize fp float_control pop_macro ")
                                                 : kernlift_is_among(&words[at], "tgmath ") || (at == 1 && words[at].kind == KERNLIFT_WORD);
            }
        }
    }
}

/* The index after a token, or after the brackets that it opens. */
static inline int kernlift_past(const kernlift_matcher *state, int at, int end) {
    const int depth = state->code[at].depth;
    if (!kernlift_is_sign(&state->code[at++], "([{")) return at;
    while (at < end && !(state->code[at].depth <= depth && kernlift_is_sign(&state->code[at], ")]}"))) at++;
    return at < end ? at + 1 : end;
}

static inline int kernlift_is_declaration(const kernlift_token *code, int at, int end) {
    if (at + 2 >= end || code[at].kind != KERNLIFT_WORD || kernlift_is_among(&code[at], "return else goto case do sizeof if for while switch ")) return 0;
    return code[at + 1].kind == KERNLIFT_WORD || code[at + 1].sign == '*' || (code[at + 1].sign == '(' && code[at + 2].sign == '*') ||
           kernlift_is_among(&code[at], "struct union enum __attribute__ _Alignas alignas _Atomic typeof __typeof__ char short int long float double ");
}

/* The sum of the loop's names that a declaration, or a list of parameters, declares. */
static inline uint32_t kernlift_declared(kernlift_matcher *state, int at, int end) {
    const kernlift_token *code = state->code;
    const int depth = at < end ? code[at].depth : 0;
    uint32_t sum = 0;
    while (at + 1 < end && !(code[at].sign == ';' && code[at].depth == depth)) {
        if (kernlift_has_mark(state, &code[at], KERNLIFT_IN_LOOP) && (kernlift_is_sign(&code[at + 1], "=,;[)}") || kernlift_is_among(&code[at + 1], "__attribute__ ")))
            sum += code[at].hash;
        if (code[at].sign != '=') at = code[at].sign == '[' ? kernlift_past(state, at, end) : at + 1;
        else while (at < end && !kernlift_is_sign(&code[at], ",;}")) at = kernlift_past(state, at, end);
    }
    return sum;
}

static inline void kernlift_advance(kernlift_matcher *state, kernlift_approach *approach, int first, int end) {
    approach->path = kernlift_fold(state, approach->path, state->code, first, end);
    for (int at = first; at < end; at++) {
        int is_followed = kernlift_has_mark(state, &state->code[at], KERNLIFT_FOLLOWED);
        for (int counter = 0; counter < approach->counter_count; counter++) is_followed &= approach->counters[counter] != state->code[at].hash;
        approach->is_followed |= is_followed;
    }
}

/* Takes the parentheses of a `for`, which may declare a name of the loop or set a followed one. */
static inline void kernlift_enter_for(kernlift_matcher *state, kernlift_approach *approach, int open, int end) {
    const kernlift_token *code = state->code, *counter = &code[open + 1];
    int at = open + 2;
    if (kernlift_is_declaration(code, open + 1, end)) approach->declared += kernlift_declared(state, open + 1, end);
    if (at >= end || code[at].sign != '=' || !kernlift_has_mark(state, counter, KERNLIFT_FOLLOWED)) return;
    while (at < end && code[at].sign != ';' && code[at].hash != counter->hash) at++;
    if (at == end || code[at].sign != ';' || approach->counter_count == KERNLIFT_MAX_COUNTERS) return;
    approach->counters[approach->counter_count++] = counter->hash;
    state->resets = kernlift_mix(state->resets, kernlift_fold(state, approach->path, code, open, open + 2));
}

static inline void kernlift_compare_statement(kernlift_matcher *state, kernlift_approach approach, int first, int end, int is_declaration) {
    const uint32_t hash = kernlift_mix(approach.path, approach.is_followed ? ++state->ordinal + state->resets : 0);
    if (!approach.is_followed && !is_declaration) return;
    if (!kernlift_is_listed(state, hash, end - 1)) state->has_intruder |= approach.is_followed;
    else if (is_declaration) kernlift_mark_names(state, state->code, first, end);
}

static inline const kernlift_guarded *kernlift_guard_within(const kernlift_matcher *state, int first, int end) {
    for (int at = 0; at < state->unit->guards.count; at++) {
        const kernlift_guarded *guarded = &KERNLIFT_NTH(kernlift_guarded, state->unit->guards, at);
        if (first <= guarded->first && guarded->first < end && guarded->first < guarded->end) return guarded;
    }
    return NULL;
}

/* Goes through a block of the loop's function. Braces around one statement make no difference. */
static inline void kernlift_compare_block(kernlift_matcher *state, kernlift_approach outer, int at, int end) {
    const kernlift_token *code = state->code;
    kernlift_approach approach = outer;
    for (int start = at, next; at < end; at = next) {
        const kernlift_guarded *guarded = kernlift_guard_within(state, at, at + 1);
        const uint32_t pragma = kernlift_directive_hash(state->unit, code[at].pragma);
        if (pragma) approach.pragmas = kernlift_mix(approach.pragmas, pragma);
        next = kernlift_past(state, at, end);
        if (guarded) {
            uint32_t hash = kernlift_mix(kernlift_mix(approach.pragmas, approach.declared), state->addresses);
            if (state->follows_names) hash = kernlift_mix(kernlift_mix(hash, approach.path), ++state->ordinal);
            state->has_intruder |= !kernlift_is_listed(state, hash, at) || approach.counter_count > 0;
            next = guarded->end;
        } else if (at == start && kernlift_is_declaration(code, at, end)) {
            while (next < end && code[next - 1].sign != ';') next = kernlift_past(state, next, end);
            outer.declared += kernlift_declared(state, at, next);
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
        start = next;
    }
}

/* `open` is where the function's parameters begin, and `body` its brace. */
static inline void kernlift_compare_function(kernlift_matcher *state, int open, int body, int end) {
    const kernlift_token *code = state->code;
    kernlift_approach outer = {0, 0, kernlift_declared(state, open, body), 0, {0}, 0};
    state->addresses = state->ordinal = state->resets = 0;
    if (open < body && kernlift_is_listed(state, kernlift_fold(state, 0, code, open, body), open)) kernlift_mark_names(state, code, open, body);
    for (int at = body; at + 3 < end; at++) {
        const kernlift_guarded *guarded = kernlift_guard_within(state, at, at + 1);
        const kernlift_token *name = &code[at + 1 + (code[at + 1].sign == '(')];
        if (guarded) at = guarded->end - 1;
        else if (code[at].sign == '&' && kernlift_has_mark(state, name, KERNLIFT_IN_LOOP) && name[1].sign != '[' && !kernlift_is_among(&name[1], "-> "))
            state->addresses += name->hash;
    }
    kernlift_compare_block(state, outer, body + 1, end - 1);
}

/* Notes the names that a declaration gives a meaning other than a prototype would. */
static inline void kernlift_note_redefined(kernlift_matcher *state, int first, int end) {
    const kernlift_token *code = state->code;
    int is_renamed = 0;
    for (int at = first; at < end; at++) is_renamed |= kernlift_is_among(&code[at], "asm __asm __asm__ alias ifunc ");
    for (int at = first + 1; at + 1 < end; at++)
        if (is_renamed || (code[at].depth == 0 && kernlift_is_sign(&code[at + 1], "=;,")) || (code[at - 1].sign == '*' && code[at + 1].sign == ')'))
            kernlift_note_unlisted(state, &code[at], KERNLIFT_CALLED);
}

static inline void kernlift_compare_declarations(kernlift_matcher *state) {
    const kernlift_token *code = state->code;
    const int count = state->unit->code.count;
    for (int first = 0, end; first < count; first = end) {
        int last = first, open = first, has_value = 0, is_function = 0;
        for (;; last = end) {
            end = kernlift_past(state, last, count);
            if (code[last].sign == '(') open = last;
            has_value |= code[last].sign == '=';
            is_function = code[last].sign == '{' && !has_value && (last == first || code[last - 1].sign == ')');
            if (is_function || end == count || kernlift_is_sign(&code[last], ";}")) break;
        }
        if (kernlift_is_listed(state, kernlift_fold(state, 1, code, first, end), first)) kernlift_mark_names(state, code, first, end);
        else if (!is_function) kernlift_note_redefined(state, first, end);
        else if (open > first) kernlift_note_unlisted(state, &code[open - 1], KERNLIFT_CALLED);
        if (is_function && kernlift_guard_within(state, last, end)) kernlift_compare_function(state, open, last, end);
    }
}

/* Finds where a guard without braces ends, and marks the names in each guard. */
static inline void kernlift_mark_loops(kernlift_matcher *state) {
    const int count = state->unit->code.count;
    for (int index = 0; index < state->unit->guards.count; index++) {
        kernlift_guarded *guarded = &KERNLIFT_NTH(kernlift_guarded, state->unit->guards, index);
        for (int at = guarded->first, next; guarded->end < 0; at = next) {
            next = at < count ? kernlift_past(state, at, count) : count;
            if (next == count || (kernlift_is_sign(&state->code[at], ";{") && !kernlift_is_among(&state->code[next], "else "))) guarded->end = next;
        }
        for (int at = guarded->first; at < guarded->end; at++)
            if (state->code[at].kind == KERNLIFT_WORD && !kernlift_is_member(state->code, at)) *kernlift_marks(state, state->code[at].hash) |= KERNLIFT_IN_LOOP;
        for (int at = guarded->first_argument; at < guarded->end_argument; at++)
            if (state->words[at].kind == KERNLIFT_WORD) *kernlift_marks(state, state->words[at].hash) |= KERNLIFT_IN_LOOP;
    }
}

/* Compares a unit with `state->listed`. `followed` has the names of the manifest's `follow` line. */
static inline void kernlift_compare_unit(kernlift_matcher *state, const kernlift_list *followed) {
    kernlift_reader *unit = state->unit;
    for (state->name_mask = 63; state->name_mask / 2 < (uint32_t)(unit->code.count + unit->words.count + followed->count);) state->name_mask = 2 * state->name_mask + 1;
    state->names = (kernlift_name *)calloc((size_t)state->name_mask + 1, sizeof *state->names);
    if ((unit->is_out_of_memory |= !state->names) != 0) return;
    state->code = (const kernlift_token *)unit->code.items;
    state->words = (const kernlift_token *)unit->words.items;
    state->directives = (const kernlift_directive *)unit->directives.items;
    state->follows_names = followed->count > 0;
    for (int at = 0; at < followed->count; at++) *kernlift_marks(state, KERNLIFT_NTH(kernlift_token, *followed, at).hash) |= KERNLIFT_FOLLOWED;
    if (state->follows_names) *kernlift_marks(state, kernlift_hash_text("goto", 4)) |= KERNLIFT_FOLLOWED;

    kernlift_mark_loops(state);
    kernlift_follow_macros(state);
    kernlift_compare_directives(state);
    for (int at = 0; at < unit->guards.count; at++) {
        const kernlift_guarded *guarded = &KERNLIFT_NTH(kernlift_guarded, unit->guards, at);
        const uint32_t arguments = kernlift_fold(state, 2, state->words, guarded->first_argument, guarded->end_argument);
        state->has_intruder |= !kernlift_is_listed(state, kernlift_fold(state, arguments, state->code, guarded->first, guarded->end), guarded->first);
        kernlift_mark_names(state, state->code, guarded->first, guarded->end);
    }
    kernlift_compare_declarations(state);
    for (int at = 0; at < state->unlisted.count; at++) {
        const kernlift_name *name = &KERNLIFT_NTH(kernlift_name, state->unlisted, at);
        state->has_intruder |= (*kernlift_marks(state, name->hash) & name->marks) != 0;
    }
    free(state->names);
    free(state->macros.items);
    free(state->unlisted.items);
}

#endif
