/* kernlift runtime: judges the sources that a manifest names. */
#ifndef KERNLIFT_SOURCE_UNITS_H
#define KERNLIFT_SOURCE_UNITS_H

#include "source_files.h"
#include "source_pieces.h"

/* What a guard has handed over, and why its kernel may not run, if that is so. */
typedef struct kernlift_guard {
    const char *file, *manifest;
    struct kernlift_guard *next;
    char *source; /* where its file has been found, if it was looked for */
    char objection[2 * KERNLIFT_REASON_SIZE];
    int has_changed;         /* the objection is to the text of a source */
    int is_built_after_edit; /* that is certain, and not just a doubt */
} kernlift_guard;

/* What is known of a guard and its program while the sources are judged. */
typedef struct {
    const char *manifest;
    const char *file, *compiled, *saved; /* the lines of KERNLIFT_HERE */
    char *macro;
    kernlift_module *modules;
    struct stat program;
} kernlift_inquiry;

#define KERNLIFT_OBJECT(guard, ...) ((void)(*(guard)->objection || snprintf((guard)->objection, sizeof (guard)->objection, __VA_ARGS__)))
#define KERNLIFT_HOW_TO_VOUCH "build it with `kernlift sync --check` and -DKERNLIFT_SYNCED"

/* What follows `keyword` in a line of a manifest, or NULL. */
static inline const char *kernlift_after_keyword(const char *line, const char *keyword) {
    return strncmp(line, keyword, strlen(keyword)) == 0 ? line + strlen(keyword) : NULL;
}

/* The next line, or the end of the text. */
static inline const char *kernlift_next_line(const char *line) {
    line += kernlift_line_length(line);
    return line + (*line != '\0');
}

/* What follows the `keyword` in the first such line from `line` on that is about the same unit, or NULL. */
static inline const char *kernlift_find_line(const char *line, const char *keyword) {
    for (; *line && !kernlift_after_keyword(line, "unit "); line = kernlift_next_line(line))
        if (kernlift_after_keyword(line, keyword)) return line + strlen(keyword);
    return NULL;
}

#define KERNLIFT_EACH_LINE(rest, lines, keyword) \
    for (const char *rest = kernlift_find_line(lines, keyword); rest; rest = kernlift_find_line(kernlift_next_line(rest), keyword))

static inline void kernlift_object_to_missing(kernlift_guard *guard, const char *path) {
    KERNLIFT_OBJECT(guard, "%.*s is not here to be compared with the kernel; run the program beside its sources, or " KERNLIFT_HOW_TO_VOUCH,
                    kernlift_line_length(path), path);
}

/* Starts a unit with the folders of its `lines`, which count from the guard's `source`. */
static inline void kernlift_open_unit(kernlift_reader *unit, const kernlift_inquiry *inquiry, const char *source, const char *lines) {
    memset(unit, 0, sizeof *unit);
    unit->guard = inquiry->macro;
    KERNLIFT_EACH_LINE(folder, lines, "folder ") kernlift_push_path(unit, &unit->folders, kernlift_path_in(source, folder));
}

static inline void kernlift_close_unit(kernlift_reader *unit, kernlift_guard *guard) {
    if (unit->is_out_of_memory) {
        memset(guard->objection, 0, sizeof guard->objection);
        guard->has_changed = guard->is_built_after_edit = 0;
        KERNLIFT_OBJECT(guard, "the host is out of memory");
    }
    kernlift_free_unit(unit);
}

static inline void kernlift_read_words(kernlift_reader *unit, const char *line, kernlift_list *tokens) {
    if (line) kernlift_tokenize(unit, line, (size_t)kernlift_line_length(line), 0, tokens);
}

/* How often a unit names a way to read what the loop may set, which the manifest's first line says. */
static inline long kernlift_count_readers(kernlift_reader *unit, const char *manifest) {
    kernlift_list states = {NULL, 0, 0};
    long count = 0;
    kernlift_read_words(unit, manifest, &states);
    for (int index = 2; index < states.count; index++) {
        const kernlift_token *state = &KERNLIFT_NTH(kernlift_token, states, index);
        const char *readers = kernlift_is_among(state, "errno ") ? "errno perror " : kernlift_is_among(state, "flags ") ? "fetestexcept fegetexceptflag " : "signgam ";
        for (int at = 0; at < unit->code.count; at++) count += kernlift_is_among(&KERNLIFT_NTH(kernlift_token, unit->code, at), readers);
        for (int at = 0; at < unit->words.count; at++) count += kernlift_is_among(&KERNLIFT_NTH(kernlift_token, unit->words, at), readers);
    }
    free(states.items);
    return count;
}

/* The name, of those that the manifest has counted, which the guard's unit has more or less often now, or NULL. */
static inline const char *kernlift_miscounted(kernlift_reader *unit, const char *manifest) {
    KERNLIFT_EACH_LINE(line, manifest, "uses ") {
        const char *name = line + strcspn(line, " ") + 1;
        const uint32_t hash = kernlift_hash_text(name, (size_t)kernlift_line_length(name));
        long count = 0;
        for (int at = 0; at < unit->code.count; at++) count += KERNLIFT_NTH(kernlift_token, unit->code, at).hash == hash;
        for (int at = 0; at < unit->words.count; at++) count += KERNLIFT_NTH(kernlift_token, unit->words, at).hash == hash;
        if (count != strtol(line, NULL, 10)) return name;
    }
    return NULL;
}

/* Whether a line whose number the kernel's file has is no longer that line of the source at `path`. */
static inline int kernlift_has_line_moved(const char *path, const char *manifest) {
    size_t size;
    char *text = kernlift_find_line(manifest, "line ") ? kernlift_read_file(path, &size) : NULL;
    int has_moved = 0;
    KERNLIFT_EACH_LINE(listed, manifest, "line ") {
        const char *line = text ? text : "";
        char *key;
        uint32_t hash = 0;
        for (long number = strtol(listed, &key, 10); number > 1; number--) line = kernlift_next_line(line);
        for (; *line && *line != '\n'; line++)
            if ((unsigned char)*line > ' ') hash = hash * 31 + (unsigned char)*line;
        has_moved |= hash != strtoul(key, NULL, 16);
    }
    free(text);
    return has_moved;
}

#define KERNLIFT_READERS "the use of errno or of the floating-point flags"

/* Judges the file at `path`, which it takes over, by the `lines` of one unit. */
static inline void kernlift_judge_unit(const kernlift_inquiry *inquiry, kernlift_guard *guard, const char *source, char *path, const char *lines) {
    const char *count = kernlift_find_line(lines, "count "), *rival = kernlift_find_line(lines, "rival "), *changed = NULL;
    kernlift_reader unit;
    kernlift_matcher state;
    kernlift_open_unit(&unit, inquiry, source, lines);
    memset(&state, 0, sizeof state);
    KERNLIFT_EACH_LINE(header, lines, "header ") kernlift_read_source(&unit, kernlift_path_in(source, header), 1);
    KERNLIFT_EACH_LINE(line, lines, "") {
        kernlift_listed *listed = strspn(line, "0123456789abcdef") == 8 ? KERNLIFT_PUSH(&unit, kernlift_listed, state.listed) : NULL;
        if (listed) listed->key = (uint32_t)strtoul(line, NULL, 16), listed->name = line + 9;
    }
    kernlift_read_words(&unit, kernlift_find_line(lines, "calls "), &state.called.tokens);
    kernlift_read_words(&unit, kernlift_find_line(lines, "follow "), &state.followed.tokens);
    if (!kernlift_read_source(&unit, path ? kernlift_path_in("", path) : NULL, 0)) kernlift_object_to_missing(guard, path ? path : source);
    kernlift_compare_unit(&state, &unit);
    for (int at = state.listed.count; at-- > 0;)
        if (!KERNLIFT_NTH(kernlift_listed, state.listed, at).is_found) changed = KERNLIFT_NTH(kernlift_listed, state.listed, at).name;
    if (!changed && lines == inquiry->manifest && kernlift_count_readers(&unit, lines) != (count ? strtol(count, NULL, 10) : 0)) changed = KERNLIFT_READERS;
    if (!changed && lines == inquiry->manifest) changed = kernlift_miscounted(&unit, lines);
    if (!changed && lines == inquiry->manifest && kernlift_has_line_moved(source, lines)) changed = "the value of __LINE__";
    if (!changed && state.has_intruder) changed = "something that the loop relies on";
    if (changed && !*guard->objection) {
        KERNLIFT_OBJECT(guard, "%.*s has changed; run `kernlift sync` and build again", kernlift_line_length(changed), changed);
        guard->has_changed = guard->is_built_after_edit = 1;
    }
    for (int at = 0; at < unit.files.count; at++) {
        const kernlift_source_file *file = &KERNLIFT_NTH(kernlift_source_file, unit.files, at);
        if (!(file->is_watched || changed) || !kernlift_is_newer(file->path, &inquiry->program)) continue;
        guard->is_built_after_edit = 0;
        KERNLIFT_OBJECT(guard, "%.300s is newer than the program; build again", file->path);
    }
    if (rival)
        KERNLIFT_OBJECT(guard, "the program may have been built with %.*s, and its kernel is from another header of that name; " KERNLIFT_HOW_TO_VOUCH,
                        kernlift_line_length(rival), rival);
    free(path);
    kernlift_free_matcher(&state);
    kernlift_close_unit(&unit, guard);
}

/* Judges every unit, with the guard's file at `source`. */
static inline void kernlift_judge_units(const kernlift_inquiry *inquiry, kernlift_guard *guard, const char *source) {
    kernlift_judge_unit(inquiry, guard, source, kernlift_path_in("", source), inquiry->manifest);
    for (const char *at = inquiry->manifest; !*guard->objection && (at = strstr(at, "\nunit ")) != NULL;) {
        at += strlen("\nunit ");
        kernlift_judge_unit(inquiry, guard, source, kernlift_path_in(source, at), kernlift_next_line(at));
    }
}

/* Judges the `COUNT PATH` of a source whose calls lead to the loop, unless the program is known to be without it. */
static inline void kernlift_judge_caller(const kernlift_inquiry *inquiry, kernlift_guard *guard, const char *source, const char *line) {
    const char *name = line + strcspn(line, " ") + 1;
    char *path = kernlift_path_in(source, name);
    const int is_newer = !path || kernlift_is_newer(path, &inquiry->program);
    kernlift_reader unit;
    kernlift_link link;
    int exists, has_changed;
    kernlift_open_unit(&unit, inquiry, source, inquiry->manifest);
    exists = kernlift_read_source(&unit, path, 0);
    has_changed = kernlift_count_readers(&unit, inquiry->manifest) != strtol(line, NULL, 10);
    kernlift_close_unit(&unit, guard);
    if (!is_newer && !has_changed) return;
    memset(&link, 0, sizeof link);
    kernlift_copy_file_name(link.file, name);
    kernlift_copy_file_name(link.source, inquiry->compiled);
    kernlift_search_program(&link, inquiry->modules);
    if (link.is_whole && !link.has_file) return;
    if (!exists) kernlift_object_to_missing(guard, name);
    if (has_changed) KERNLIFT_OBJECT(guard, KERNLIFT_READERS " in %.200s has changed; run `kernlift sync` and build again", link.file);
    KERNLIFT_OBJECT(guard, "%.200s is newer than the program; build again", link.file);
}

#endif
