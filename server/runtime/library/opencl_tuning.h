/* kernlift runtime: builds an OpenCL kernel with the tiles and the unrolling that `kernlift tune` has found for it. */
#ifndef KERNLIFT_OPENCL_TUNING_H
#define KERNLIFT_OPENCL_TUNING_H

#include "opencl_choice.h"

/* The most threads for which tiles are laid out. */
#define KERNLIFT_LARGEST_TILE 256

/* Whether no result depends on how a kernel is built. The partial results of reductions are counted by its file's groups. */
static inline int kernlift_may_vary_build(const kernlift_call *call, const kernlift_program *program) {
    for (const kernlift_array *array = call->arrays; array; array = array->next)
        if (array->direction == KERNLIFT_PARTIALS) return 0;
    return call->is_exact && !call->is_forced && (program->needs & KERNLIFT_BY_ANY);
}

static inline int kernlift_has_tiles(const kernlift_call *call, const kernlift_program *program) {
    return !kernlift_state(call->device)->is_cpu && (program->needs & (KERNLIFT_BY_TILES | KERNLIFT_BY_SQUARES));
}

static inline int kernlift_begins_word(const char *text, const char *at, const char *word) {
    return strncmp(at, word, strlen(word)) == 0 && (at == text || strchr(" \n;{}):", at[-1]));
}

/* Whether the loop at `loop` has no other inside. A mistake only misplaces a hint. */
static inline int kernlift_is_innermost(const char *loop) {
    int depth = 0;
    for (const char *at = loop + 1; *at; at++) {
        if (kernlift_begins_word(loop, at, "for (") || kernlift_begins_word(loop, at, "while (") || kernlift_begins_word(loop, at, "KERNLIFT_EACH")) return 0;
        depth += (*at == '(' || *at == '{') - (*at == ')' || *at == '}');
        if (depth <= 0 && (*at == ';' || *at == '}')) break;
    }
    return 1;
}

/* The next innermost loop from `at` on that is not unrolled in full, or NULL. `has_hint` tells whether it is in part. */
static inline const char *kernlift_next_to_unroll(const char *text, const char *at, int *has_hint) {
    const char *hint = NULL;
    for (; *at; at++) {
        if (kernlift_begins_word(text, at, "KERNLIFT_UNROLL")) hint = at;
        if (!kernlift_begins_word(text, at, "for (")) continue;
        *has_hint = hint && kernlift_begins_word(text, hint, "KERNLIFT_UNROLL_BY");
        if (*has_hint || (!hint && kernlift_is_innermost(at))) return at;
        hint = NULL;
    }
    return NULL;
}

/* A new text of a source, whose innermost loops go so many rounds at a time. NULL after a failure. */
static inline char *kernlift_unrolled(kernlift_call *call, const char *const *source, int rounds) {
    static const char hint[] = "KERNLIFT_UNROLL_BY(1) ";
    static const char head[] = "#undef KERNLIFT_UNROLL_BY\n#define KERNLIFT_UNROLL_BY(rounds) _Pragma(\"unroll %d\")\n#line 1\n";
    size_t size = sizeof head + 16;
    int has_hint;
    char *text, *end;
    for (const char *const *line = source; *line; line++) {
        size += strlen(*line);
        for (const char *loop = *line; (loop = kernlift_next_to_unroll(*line, loop, &has_hint)) != NULL; loop++) size += strlen(hint);
    }
    if (!(text = (char *)kernlift_allocated(call, malloc(size)))) return NULL;
    end = text + sprintf(text, head, rounds);
    for (const char *const *line = source; *line; line++) {
        const char *rest = *line;
        for (const char *loop = rest; (loop = kernlift_next_to_unroll(*line, loop, &has_hint)) != NULL; rest = loop++)
            end += sprintf(end, "%.*s%s", (int)(loop - rest), rest, has_hint ? "" : hint);
        end += sprintf(end, "%s", rest);
    }
    return text;
}

/* The threads of a tile, or 0, and the rounds of an innermost loop, or 0, where they are not to be as generated. */
typedef struct {
    int tile, rounds;
} kernlift_tuned_build;

static inline kernlift_tuned_build kernlift_choose_build(const kernlift_call *call, const kernlift_program *program) {
    const kernlift_tuned *tuned = kernlift_may_vary_build(call, program) ? kernlift_find_shape(call) : NULL;
    kernlift_tuned_build build = {0, tuned ? tuned->rounds : 0};
    const int is_tile = tuned && tuned->y == 1 && tuned->x >= 32 && tuned->x <= KERNLIFT_LARGEST_TILE && (tuned->x & (tuned->x - 1)) == 0;
    if (is_tile && kernlift_has_tiles(call, program) && tuned->x != call->unit.group) build.tile = tuned->x;
    return build;
}

/* Tells tuning what it can choose about the build of a kernel. */
static inline void kernlift_offer_builds(kernlift_call *call, const kernlift_program *program) {
    int has_hint;
    if (!kernlift_device_driver()->is_timed || !kernlift_may_vary_build(call, program)) return;
    if (kernlift_has_tiles(call, program)) call->freedom = "tiles";
    for (const char *const *line = program->source; *line; line++) call->may_unroll |= kernlift_next_to_unroll(*line, *line, &has_hint) != NULL;
}

#endif
