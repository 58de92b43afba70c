/* kernlift runtime: what the names of a source may stand for, as far as its tokens tell. */
#ifndef KERNLIFT_SOURCE_NAMES_H
#define KERNLIFT_SOURCE_NAMES_H

#include "source_tokens.h"

/* What is known of a name. */
enum {
    KERNLIFT_NAMED = 1, /* a listed piece has it */
    KERNLIFT_IS_MACRO = 2,
    KERNLIFT_IN_MACRO = 4,
    KERNLIFT_IS_FUNCTION = 8,
    KERNLIFT_PASTING = 16,   /* a macro that leads to ## */
    KERNLIFT_COMPLETE = 32,  /* one that ends as a declaration or a function does */
    KERNLIFT_DECLARING = 64, /* one that may declare something where it begins a statement */
    /* The kernel calls it; the loop has it; the kernel relies on how its function uses it. Twice the mark is for a macro that leads to it. */
    KERNLIFT_CALLED = 128,
    KERNLIFT_IN_LOOP = 512,
    KERNLIFT_FOLLOWED = 2048
};

#define KERNLIFT_TYPE_WORDS "void char short int long float double signed unsigned "
#define KERNLIFT_QUALIFIER_WORDS "const volatile static extern register typedef struct union enum "

typedef struct {
    uint32_t hash;
    int marks;
} kernlift_name;

typedef struct {
    kernlift_reader *unit;
    const kernlift_token *code, *words;
    const kernlift_directive *directives;
    kernlift_name *table;
    uint32_t mask;
} kernlift_names;

/* The names that have one mark. */
typedef struct {
    kernlift_list tokens;
    int mark;
} kernlift_wanted;

static inline int *kernlift_marks(kernlift_names *names, uint32_t hash) {
    uint32_t slot = hash & names->mask;
    while (names->table[slot].marks && names->table[slot].hash != hash) slot = (slot + 1) & names->mask;
    names->table[slot].hash = hash;
    return &names->table[slot].marks;
}

static inline int kernlift_has_mark(kernlift_names *names, const kernlift_token *token, int mark) {
    return token->kind == KERNLIFT_WORD && (*kernlift_marks(names, token->hash) & mark) != 0;
}

static inline int kernlift_is_member(const kernlift_token *tokens, int at) {
    return at > 0 && (tokens[at - 1].sign == '.' || kernlift_is_among(&tokens[at - 1], "-> "));
}

/* The index after a token, or after the brackets that it opens. */
static inline int kernlift_past_group(const kernlift_token *tokens, int at, int end) {
    int depth = 0;
    do depth += kernlift_is_sign(&tokens[at], "([{") - kernlift_is_sign(&tokens[at], ")]}");
    while (++at < end && depth > 0);
    return at;
}

/* The same in the code, whose depths take account of #if. */
static inline int kernlift_past(const kernlift_token *code, int at, int end) {
    const int depth = code[at].depth;
    if (!kernlift_is_sign(&code[at++], "([{")) return at;
    while (at < end && !(code[at].depth <= depth && kernlift_is_sign(&code[at], ")]}"))) at++;
    return at < end ? at + 1 : end;
}

/* The next token that could declare something: none in an initialiser, or in the `skipped` kinds of brackets. */
static inline int kernlift_next_exposed(const kernlift_token *tokens, int at, int end, const char *skipped) {
    int next = kernlift_is_sign(&tokens[at], skipped) ? kernlift_past_group(tokens, at, end) : at + 1;
    while (tokens[at].sign == '=' && next < end && !kernlift_is_sign(&tokens[next], ",;)]}")) next = kernlift_past_group(tokens, next, end);
    return next;
}

/* Whether ## could make a name of two or more fragments, each of which has the `mark` or is among some tokens. */
static inline int kernlift_is_pasted(kernlift_names *names, const kernlift_token *name, int mark, const kernlift_token *tokens, int first, int end) {
    char *is_cut = (char *)calloc(name->length + 1, 1);
    int is_so;
    if (!is_cut) return names->unit->is_out_of_memory = 1;
    for (size_t start = 0; start < name->length; start++) {
        for (size_t stop = start + 1; (start == 0 || is_cut[start]) && stop + (start == 0) <= name->length; stop++) {
            const uint32_t hash = kernlift_hash_text(name->text + start, stop - start);
            int is_fragment = *kernlift_marks(names, hash) & mark;
            for (int at = first; at < end && !is_fragment; at++) is_fragment = tokens[at].hash == hash;
            if (is_fragment) is_cut[stop] = 1;
        }
    }
    is_so = is_cut[name->length];
    free(is_cut);
    return is_so;
}

/* Whether the code at `at` is a macro that leads to a wanted name, or may paste one from the code around it. */
static inline int kernlift_leads_to(kernlift_names *names, int at, int first, int end, const kernlift_wanted *wanted) {
    int leads = kernlift_has_mark(names, &names->code[at], 2 * wanted->mark);
    for (int name = 0; !leads && name < wanted->tokens.count && kernlift_has_mark(names, &names->code[at], KERNLIFT_PASTING); name++)
        leads = kernlift_is_pasted(names, &KERNLIFT_NTH(kernlift_token, wanted->tokens, name), KERNLIFT_IN_MACRO, names->code, first, end);
    return leads;
}

/* Whether a word and its parentheses are neither `type (name)` nor a macro from elsewhere. */
static inline int kernlift_is_call(kernlift_names *names, const kernlift_token *tokens, int first, int end) {
    int has_lower_case = 0, is_no_declarator = 0;
    for (size_t at = 0; at < tokens[first].length; at++) has_lower_case |= tokens[first].text[at] >= 'a' && tokens[first].text[at] <= 'z';
    for (int at = first + 1; at < end; at = kernlift_next_exposed(tokens, at, end, "["))
        is_no_declarator |= tokens[at].kind != KERNLIFT_WORD && !kernlift_is_sign(&tokens[at], "()*[");
    return kernlift_has_mark(names, &tokens[first], KERNLIFT_IS_FUNCTION) || kernlift_is_among(&tokens[first], "assert free ") ||
           (has_lower_case && is_no_declarator);
}

enum { KERNLIFT_DOUBTFUL = -1, KERNLIFT_PLAIN };

/* How the statement at `at` begins. A plain one is known to declare nothing in its block. Any other result is the
 * length of a label or a harmless macro, which a statement may follow. */
static inline int kernlift_opening(kernlift_names *names, const kernlift_token *tokens, int at, int end) {
    const int second = at + 1 < end ? tokens[at + 1].sign : ';', third = at + 2 < end ? tokens[at + 2].sign : ';';
    int after = second == '(' ? kernlift_past_group(tokens, at + 1, end) : at + 1, is_plain;
    if (at >= end || tokens[at].kind != KERNLIFT_WORD) return at < end && tokens[at].sign == '[' ? KERNLIFT_DOUBTFUL : KERNLIFT_PLAIN;
    if (kernlift_has_mark(names, &tokens[at], KERNLIFT_DECLARING)) return KERNLIFT_DOUBTFUL;
    if (kernlift_has_mark(names, &tokens[at], KERNLIFT_IS_MACRO)) return after - at;
    if (kernlift_is_among(&tokens[at], "return goto if else for while do switch break continue sizeof ")) return KERNLIFT_PLAIN;
    if (second == ':' || kernlift_is_among(&tokens[at], "case ")) {
        for (after = at; after < end && tokens[after].sign != ':';) after++;
        return after < end ? after + 1 - at : (int)KERNLIFT_DOUBTFUL;
    }
    switch (second) {
    case '(': is_plain = (after == end || tokens[after].sign == ';') && kernlift_is_call(names, tokens, at, after); break;
    case '*': is_plain = third == '='; break;
    case '[': is_plain = third != '['; break;
    case ';': case '{': case '#': is_plain = 0; break;
    default: is_plain = tokens[at + 1].kind == KERNLIFT_SIGN;
    }
    return is_plain ? KERNLIFT_PLAIN : KERNLIFT_DOUBTFUL;
}

/* Where the replacement of a macro begins among the words. */
static inline int kernlift_replacement(const kernlift_names *names, const kernlift_directive *macro) {
    const kernlift_token *name = &names->words[macro->first + 1];
    const int has_parameters = macro->first + 2 < macro->end && name[1].sign == '(' && name[1].text == name->text + name->length;
    return has_parameters ? kernlift_past_group(names->words, macro->first + 2, macro->end) : macro->first + 2;
}

/* Whether a macro with this replacement earns a mark. */
static inline int kernlift_earns(kernlift_names *names, int mark, int at, int end) {
    const kernlift_token *words = names->words;
    const char *skipped = mark == 2 * KERNLIFT_CALLED ? "[{" : mark == 2 * KERNLIFT_IN_LOOP ? "[" : NULL;
    if (mark == KERNLIFT_COMPLETE) return at < end && kernlift_is_sign(&words[end - 1], ";}");
    for (int first = at, next; at < end; at = next) {
        if (mark == KERNLIFT_DECLARING) {
            const int opening = at == first ? kernlift_opening(names, words, at, end) : (int)KERNLIFT_PLAIN;
            if (opening == KERNLIFT_DOUBTFUL) return 1;
            next = kernlift_past_group(words, at, end);
            first = kernlift_is_sign(&words[at], ";{") ? next : first + opening;
        } else {
            if (kernlift_has_mark(names, &words[at], mark == KERNLIFT_PASTING ? mark : mark | mark / 2)) return 1;
            if (mark == KERNLIFT_PASTING && at + 1 < end && words[at].sign == '#' && words[at + 1].sign == '#') return 1;
            next = skipped ? kernlift_next_exposed(words, at, end, skipped) : at + 1;
        }
    }
    return 0;
}

/* Gives a mark to the macros that earn it, also through each other. */
static inline void kernlift_mark_macros(kernlift_names *names, int mark) {
    for (int is_growing = 1; is_growing;) {
        is_growing = 0;
        for (int index = 0; index < names->unit->directives.count; index++) {
            const kernlift_directive *macro = &names->directives[index];
            if (macro->kind != KERNLIFT_MACRO || (*kernlift_marks(names, names->words[macro->first + 1].hash) & mark)) continue;
            if (!kernlift_earns(names, mark, kernlift_replacement(names, macro), macro->end)) continue;
            *kernlift_marks(names, names->words[macro->first + 1].hash) |= mark;
            is_growing = 1;
        }
    }
}

static inline void kernlift_mark_wanted(kernlift_names *names, const kernlift_wanted *wanted) {
    for (int at = 0; at < wanted->tokens.count; at++) *kernlift_marks(names, KERNLIFT_NTH(kernlift_token, wanted->tokens, at).hash) |= wanted->mark;
    kernlift_mark_macros(names, 2 * wanted->mark);
}

/* Whether the word at `at` has a list of parameters at file scope. */
static inline int kernlift_names_function(const kernlift_token *code, int at, int end) {
    int after;
    if (at + 2 >= end || code[at].kind != KERNLIFT_WORD || code[at].depth != 0 || code[at + 1].sign != '(' || code[at + 2].sign == '*') return 0;
    after = kernlift_past_group(code, at + 1, end);
    return (code[at - 1].kind == KERNLIFT_WORD || code[at - 1].sign == '*') && !kernlift_is_among(&code[at], KERNLIFT_TYPE_WORDS) &&
           after < end && kernlift_is_sign(&code[after], ";{");
}

/* Leaves room for `more` names than the unit has. Returns 0 if there is no memory; the caller frees the table. */
static inline int kernlift_read_names(kernlift_names *names, kernlift_reader *unit, int more) {
    names->unit = unit;
    names->code = (const kernlift_token *)unit->code.items;
    names->words = (const kernlift_token *)unit->words.items;
    names->directives = (const kernlift_directive *)unit->directives.items;
    for (names->mask = 63; names->mask / 2 < (uint32_t)(unit->code.count + unit->words.count + more);) names->mask = 2 * names->mask + 1;
    names->table = (kernlift_name *)calloc((size_t)names->mask + 1, sizeof *names->table);
    if ((unit->is_out_of_memory |= !names->table) != 0) return 0;
    for (int at = 1; at < unit->code.count; at++)
        if (kernlift_names_function(names->code, at, unit->code.count)) *kernlift_marks(names, names->code[at].hash) |= KERNLIFT_IS_FUNCTION;
    for (int index = 0; index < unit->directives.count; index++) {
        const kernlift_directive *macro = &names->directives[index];
        if (macro->kind != KERNLIFT_MACRO) continue;
        *kernlift_marks(names, names->words[macro->first + 1].hash) |= KERNLIFT_IS_MACRO;
        for (int at = kernlift_replacement(names, macro); at < macro->end; at++) *kernlift_marks(names, names->words[at].hash) |= KERNLIFT_IN_MACRO;
    }
    kernlift_mark_macros(names, KERNLIFT_PASTING);
    kernlift_mark_macros(names, KERNLIFT_COMPLETE);
    kernlift_mark_macros(names, KERNLIFT_DECLARING);
    return 1;
}

/* The end of the declaration or the function that begins at `first`. */
static inline int kernlift_end_of_declaration(kernlift_names *names, int first) {
    const kernlift_token *code = names->code;
    const int count = names->unit->code.count;
    for (int last = first, end, has_value = 0;; last = end) {
        const int ends_macro = last == first || (last == first + 1 && code[last].sign == '(');
        end = kernlift_past(code, last, count);
        has_value |= code[last].sign == '=';
        if (code[last].sign == '{' && !has_value && (last == first || code[last - 1].sign == ')')) return end;
        if (end == count || kernlift_is_sign(&code[last], ";}")) return end;
        if (ends_macro && kernlift_has_mark(names, &code[first], KERNLIFT_COMPLETE) && code[end].kind == KERNLIFT_WORD) return end;
    }
}

#endif
