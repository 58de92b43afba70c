/* kernlift runtime: cuts a source into the pieces that a manifest lists, and compares them with it.
 *
 * A piece is a declaration or a function, a directive, the loop, or a statement of the loop's function.
 * Each piece of the manifest has to be there, and so must no other that could change what they mean. */
#ifndef KERNLIFT_SOURCE_PIECES_H
#define KERNLIFT_SOURCE_PIECES_H

#include "source_statements.h"

/* Whether a pragma or an include at file scope may change what other code means. */
static inline int kernlift_is_doubtful_setting(kernlift_names *names, const kernlift_directive *setting) {
    const kernlift_token *words = names->words + setting->first;
    const int count = setting->end - setting->first, is_pragma = kernlift_is_among(words, "pragma ");
    int is_so = count > 1 && (is_pragma ? !kernlift_is_among(&words[1], "once message warning region endregion mark omp acc llc kernlift ") &&
                                              !(count > 2 && kernlift_is_among(&words[2], "diagnostic "))
                                        : words[1].kind == KERNLIFT_WORD);
    for (int at = 1; at < count; at++)
        is_so |= is_pragma ? kernlift_is_among(&words[at], "variant ") || kernlift_has_mark(names, &words[at], KERNLIFT_IN_LOOP)
                           : kernlift_is_among(&words[at], "tgmath ");
    return is_so;
}

static inline void kernlift_compare_directives(kernlift_matcher *state) {
    kernlift_reader *unit = state->names.unit;
    for (int number = 1; number <= unit->directives.count; number++) {
        const kernlift_directive *directive = &state->names.directives[number - 1];
        if (directive->kind != KERNLIFT_MACRO && directive->kind != KERNLIFT_SETTING) continue;
        if (kernlift_is_listed(state, directive->hash, directive->position)) {
            int *position = KERNLIFT_PUSH(unit, int, state->positions);
            if (position) *position = directive->position;
            kernlift_mark_directive(state, number);
        } else if (directive->kind == KERNLIFT_MACRO) {
            kernlift_push_token(unit, &state->unlisted, &state->names.words[directive->first + 1]);
        } else {
            state->has_intruder |= kernlift_is_doubtful_setting(&state->names, directive);
        }
    }
}

/* Whether the token at `at`, in the head of a declaration, could give a called name another meaning. */
static inline int kernlift_may_redefine(kernlift_matcher *state, int at, int first, int end) {
    const kernlift_token *token = &state->names.code[at];
    if (token->kind == KERNLIFT_LITERAL && token->length >= 2) /* as in asm("name") */
        return (*kernlift_marks(&state->names, kernlift_hash_text(token->text + 1, token->length - 2)) & KERNLIFT_CALLED) != 0;
    return kernlift_has_mark(&state->names, token, KERNLIFT_CALLED) || kernlift_leads_to(&state->names, at, first, end, &state->called);
}

/* Of a declaration that the kernel has no copy of, the head counts if it has a called name. */
static inline void kernlift_compare_head(kernlift_matcher *state, int first, int end) {
    const kernlift_token *code = state->names.code;
    uint32_t hash = 3;
    int is_doubtful = 0;
    for (int at = first; at < end; at = kernlift_next_exposed(code, at, end, "[{")) {
        is_doubtful |= kernlift_may_redefine(state, at, first, end);
        hash = kernlift_fold(state, hash, code, at, at + 1);
    }
    if (!is_doubtful) return;
    state->has_intruder |= !kernlift_is_listed(state, hash, first);
    for (int at = first; at < end; at = kernlift_next_exposed(code, at, end, "[{")) kernlift_mark_names(state, code, at, at + 1);
}

static inline void kernlift_compare_declarations(kernlift_matcher *state) {
    const kernlift_token *code = state->names.code;
    for (int first = 0, end; first < state->names.unit->code.count; first = end) {
        end = kernlift_end_of_declaration(&state->names, first);
        if (kernlift_is_listed(state, kernlift_fold(state, 1, code, first, end), first)) kernlift_mark_names(state, code, first, end);
        else kernlift_compare_head(state, first, end);
        for (int at = first, open = first, next; at < end; at = next) {
            next = kernlift_past(code, at, end);
            if (code[at].sign == '{' && kernlift_guard_within(state, at, next)) kernlift_compare_function(state, open, at, next);
            if (code[at].sign == '(' && code[open].sign != '(') open = at;
        }
    }
}

/* Finds where a guard without braces ends, and gathers the names in each guard. */
static inline void kernlift_read_loops(kernlift_matcher *state) {
    kernlift_reader *unit = state->names.unit;
    const kernlift_token *code = state->names.code, *words = state->names.words;
    const int count = unit->code.count;
    for (int index = 0; index < unit->guards.count; index++) {
        kernlift_guarded *guarded = &KERNLIFT_NTH(kernlift_guarded, unit->guards, index);
        for (int at = guarded->first, next; guarded->end < 0; at = next) {
            next = at < count ? kernlift_past(code, at, count) : count;
            if (next == count || (kernlift_is_sign(&code[at], ";{") && !kernlift_is_among(&code[next], "else "))) guarded->end = next;
        }
        for (int at = guarded->first; at < guarded->end; at++)
            if (code[at].kind == KERNLIFT_WORD && !kernlift_is_member(code, at)) kernlift_push_token(unit, &state->in_loop.tokens, &code[at]);
        for (int at = guarded->first_argument; at < guarded->end_argument; at++)
            if (words[at].kind == KERNLIFT_WORD) kernlift_push_token(unit, &state->in_loop.tokens, &words[at]);
    }
}

/* Marks the names of a unit, and those that `state` has from the manifest. Returns 0 if there is no memory. */
static inline int kernlift_start_matching(kernlift_matcher *state, kernlift_reader *unit) {
    state->called.mark = KERNLIFT_CALLED;
    state->in_loop.mark = KERNLIFT_IN_LOOP;
    state->followed.mark = KERNLIFT_FOLLOWED;
    if (!kernlift_read_names(&state->names, unit, state->called.tokens.count + state->followed.tokens.count)) return 0;
    kernlift_read_loops(state);
    kernlift_mark_wanted(&state->names, &state->called);
    kernlift_mark_wanted(&state->names, &state->in_loop);
    kernlift_mark_wanted(&state->names, &state->followed);
    return 1;
}

static inline void kernlift_free_matcher(kernlift_matcher *state) {
    free(state->names.table);
    free(state->called.tokens.items);
    free(state->in_loop.tokens.items);
    free(state->followed.tokens.items);
    free(state->listed.items);
    free(state->positions.items);
    free(state->unlisted.items);
}

/* Compares a unit with `state->listed`. */
static inline void kernlift_compare_unit(kernlift_matcher *state, kernlift_reader *unit) {
    kernlift_tokenize(unit, "_Pragma", strlen("_Pragma"), 0, &state->called.tokens);
    /* A jump could lead to any use of a followed name. */
    if (state->followed.tokens.count > 0) kernlift_tokenize(unit, "goto", strlen("goto"), 0, &state->followed.tokens);
    if (!kernlift_start_matching(state, unit)) return;
    kernlift_compare_directives(state);
    for (int at = 0; at < unit->guards.count; at++) {
        const kernlift_guarded *guarded = &KERNLIFT_NTH(kernlift_guarded, unit->guards, at);
        const uint32_t arguments = kernlift_fold(state, 2, state->names.words, guarded->first_argument, guarded->end_argument);
        state->has_intruder |= !kernlift_is_listed(state, kernlift_fold(state, arguments, state->names.code, guarded->first, guarded->end), guarded->first);
        kernlift_mark_names(state, state->names.code, guarded->first, guarded->end);
    }
    kernlift_compare_declarations(state);
    for (int at = 0; at < state->unlisted.count; at++) {
        const kernlift_token *name = &KERNLIFT_NTH(kernlift_token, state->unlisted, at);
        state->has_intruder |= kernlift_has_mark(&state->names, name, KERNLIFT_NAMED) ||
                               (state->pastes && kernlift_is_pasted(&state->names, name, KERNLIFT_NAMED, NULL, 0, 0));
    }
}

#endif
