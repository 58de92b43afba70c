/* kernlift runtime: looks for other text that a program may have been built from: a file that includes the loop's,
 * a definition that is new to the project, or an edited copy. */
#ifndef KERNLIFT_SOURCE_RIVALS_H
#define KERNLIFT_SOURCE_RIVALS_H

#include "source_units.h"

/* Whether any unit of the manifest lists a piece. */
static inline int kernlift_is_listed_anywhere(const char *manifest, uint32_t hash) {
    uint32_t before = 0;
    for (const char *line = manifest; *line; line = kernlift_next_line(line), before++) {
        char key[12];
        snprintf(key, sizeof key, "\n%08lx ", (unsigned long)kernlift_mix(hash, before));
        if (strstr(manifest, key)) return 1;
    }
    return 0;
}

/* The token by which a declaration gives a called name a meaning other than a prototype would, or NULL. */
static inline const kernlift_token *kernlift_find_redefinition(kernlift_matcher *state, int first, int end) {
    const kernlift_token *code = state->names.code;
    int is_static = 0;
    for (int at = first; at < end; at = kernlift_next_exposed(code, at, end, "[{")) {
        const int after = at + 1 < end && code[at + 1].sign == '(' ? kernlift_past(code, at + 1, end) : end;
        const int is_prototype = !is_static && after < end && kernlift_is_sign(&code[after], ";,");
        const int is_declared = code[at].depth == 0 ? !is_prototype : code[at].depth == 1 && at + 2 < end && code[at + 1].sign == ')' && code[at + 2].sign == '(';
        is_static |= kernlift_is_among(&code[at], "static ");
        if (kernlift_has_mark(&state->names, &code[at], KERNLIFT_CALLED) ? is_declared : kernlift_may_redefine(state, at, first, end)) return &code[at];
    }
    return NULL;
}

/* Judges the source at `path`, which includes the guard's `source`. Its other macros are pinned. */
static inline void kernlift_judge_includer(const kernlift_inquiry *inquiry, kernlift_guard *guard, const char *source, const char *path) {
    const kernlift_token *found = NULL;
    kernlift_reader unit;
    kernlift_matcher state;
    int first, first_directive;
    kernlift_open_unit(&unit, inquiry, source, inquiry->manifest);
    memset(&state, 0, sizeof state);
    kernlift_read_source(&unit, kernlift_path_in("", source), 0);
    first = unit.code.count;
    first_directive = unit.directives.count;
    kernlift_read_source(&unit, kernlift_path_in("", path), 0);
    kernlift_read_words(&unit, kernlift_find_line(inquiry->manifest, "calls "), &state.called.tokens);
    if (kernlift_start_matching(&state, &unit)) {
        for (int end; !found && first < unit.code.count; first = end) {
            end = kernlift_end_of_declaration(&state.names, first);
            found = kernlift_find_redefinition(&state, first, end);
            if (found && kernlift_is_listed_anywhere(inquiry->manifest, kernlift_fold(&state, 1, state.names.code, first, end))) found = NULL;
        }
        for (int at = first_directive; !found && at < unit.directives.count; at++) {
            const kernlift_directive *macro = &state.names.directives[at];
            if (macro->kind == KERNLIFT_MACRO && kernlift_has_mark(&state.names, &state.names.words[macro->first + 1], KERNLIFT_CALLED))
                found = &state.names.words[macro->first + 1];
        }
    }
    if (found)
        KERNLIFT_OBJECT(guard, "%.200s, which includes the loop's file, has its own %.*s; rename that", path, (int)found->length, found->text);
    if (kernlift_miscounted(&unit, inquiry->manifest))
        KERNLIFT_OBJECT(guard, "%.200s, which includes the loop's file, may use its static variables; run `kernlift sync`", path);
    if (kernlift_is_newer(path, &inquiry->program)) KERNLIFT_OBJECT(guard, "%.300s is newer than the program; build again", path);
    kernlift_free_matcher(&state);
    kernlift_close_unit(&unit, guard);
}

/* Whether a source that kernlift has not written defines a name for other files. */
static inline int kernlift_defines(const kernlift_inquiry *inquiry, kernlift_guard *guard, const char *path, const char *name) {
    size_t size;
    char *text = kernlift_read_file(path, &size);
    const int may_define = text && strstr(text, name);
    kernlift_reader unit;
    kernlift_names names;
    int is_so = 0;
    free(text);
    if (!may_define) return 0;
    kernlift_open_unit(&unit, inquiry, path, "");
    kernlift_read_source(&unit, kernlift_path_in("", path), 1);
    for (int first = kernlift_read_names(&names, &unit, 0) ? 0 : unit.code.count, end; !is_so && first < unit.code.count; first = end) {
        int has_name = 0, is_definition = 0, is_static = 0;
        end = kernlift_end_of_declaration(&names, first);
        for (int at = first; at < end; at = kernlift_next_exposed(names.code, at, end, "[{")) {
            has_name |= names.code[at].depth == 0 && names.code[at].hash == kernlift_hash_text(name, strlen(name));
            is_static |= names.code[at].depth == 0 && kernlift_is_among(&names.code[at], "static ");
            is_definition |= kernlift_is_sign(&names.code[at], "{=");
        }
        is_so = has_name && is_definition && !is_static;
    }
    free(names.table);
    kernlift_close_unit(&unit, guard);
    return is_so;
}

/* Whether the manifest has a line with this `keyword` for a file. */
static inline int kernlift_has_line_for(const char *manifest, const char *keyword, const char *source, const char *path) {
    int is_so = 0;
    for (const char *at = manifest; !is_so && (at = strstr(at, keyword)) != NULL;) {
        char *listed = kernlift_path_in(source, at += strlen(keyword));
        is_so = kernlift_is_same_file(listed, path);
        free(listed);
    }
    return is_so;
}

/* Objects to a source that has come into the project with another definition of a copied name, if the program's
 * symbols do not tell it from the file of the `link`. */
static inline void kernlift_judge_new_source(const kernlift_inquiry *inquiry, kernlift_guard *guard, const char *source, const char *path,
                                             const kernlift_link *link) {
    char name[KERNLIFT_NAME_SIZE];
    kernlift_guard trial;
    kernlift_copy_file_name(name, path);
    if ((link->is_linked && strcmp(name, link->file) != 0) || kernlift_has_line_for(inquiry->manifest, "\nunit ", source, path) ||
        kernlift_has_line_for(inquiry->manifest, "\nother ", source, path) || !kernlift_defines(inquiry, guard, path, link->name))
        return;
    for (const char *at = inquiry->manifest; (at = strstr(at, "\nunit ")) != NULL;) {
        kernlift_copy_file_name(name, at += strlen("\nunit "));
        if (strcmp(name, link->file) != 0) continue;
        memset(&trial, 0, sizeof trial);
        kernlift_judge_unit(inquiry, &trial, source, kernlift_path_in("", path), kernlift_next_line(at));
        if (!trial.has_changed) return;
    }
    KERNLIFT_OBJECT(guard, "%.200s defines %.100s too, and the program may have it from there; run `kernlift sync` and build again", path, link->name);
}

static inline void kernlift_judge_new_sources(const kernlift_inquiry *inquiry, kernlift_guard *guard, const char *source) {
    const char *top = strstr(inquiry->manifest, "\nproject ");
    kernlift_list sources = {NULL, 0, 0};
    kernlift_reader unit;
    kernlift_link link;
    kernlift_open_unit(&unit, inquiry, source, "");
    for (const char *at = inquiry->manifest; (at = kernlift_next_link(&link, at, inquiry->compiled, inquiry->modules)) != NULL;) {
        if (strcmp(link.provenance, "evident") != 0 && strcmp(link.provenance, "presumed") != 0) continue;
        if (unit.folders.count == 0) {
            kernlift_push_path(&unit, &unit.folders, kernlift_path_in(source, top ? top + strlen("\nproject ") : ""));
            kernlift_walk(&unit, &unit.folders, &sources, 6, 20000);
        }
        for (int index = 0; index < sources.count && !*guard->objection; index++)
            kernlift_judge_new_source(inquiry, guard, source, KERNLIFT_NTH(char *, sources, index), &link);
    }
    kernlift_free_paths(&sources);
    kernlift_close_unit(&unit, guard);
}

/* Whether the kernel's header lies beside a source, and has another manifest. */
static inline int kernlift_has_other_kernel(const kernlift_inquiry *inquiry, const char *source) {
    char name[KERNLIFT_NAME_SIZE], *path, *text;
    size_t size;
    int is_so = 0;
    snprintf(name, sizeof name, "%.*s_kernel.h", (int)(strlen(inquiry->macro) - strlen("_on_device")), inquiry->macro);
    text = kernlift_read_file(path = kernlift_path_in(source, name), &size);
    for (const char *line = inquiry->manifest; text && *line; line = kernlift_next_line(line)) {
        snprintf(name, sizeof name, "%.8s", line);
        is_so |= strspn(name, "0123456789abcdef") == 8 && !strstr(text, name);
    }
    free(text);
    free(path);
    return is_so;
}

/* The compiler tells a file's time to the second, and a copy may keep it. Objects to an edited copy of the guard's
 * `source` that has the same time and the same name, from a folder below that of `beside`. */
static inline void kernlift_judge_copies(const kernlift_inquiry *inquiry, kernlift_guard *guard, const char *beside, const char *source) {
    kernlift_list sources = {NULL, 0, 0};
    kernlift_reader unit;
    struct stat original, status;
    if (inquiry->file[0] == '/' || stat(source, &original) != 0) return;
    kernlift_open_unit(&unit, inquiry, source, "");
    kernlift_push_path(&unit, &unit.folders, kernlift_path_in(beside, ""));
    kernlift_walk(&unit, &unit.folders, &sources, 2, 2000);
    for (int at = 1; at < unit.folders.count && !*guard->objection; at++) {
        char *copy = kernlift_path_in(KERNLIFT_NTH(char *, unit.folders, at), inquiry->file), *text = NULL;
        kernlift_guard trial;
        size_t size;
        memset(&trial, 0, sizeof trial);
        if (copy && stat(copy, &status) == 0 && !kernlift_is_same_file(copy, source) &&
            (*inquiry->saved ? status.st_mtime == original.st_mtime : status.st_mtime >= original.st_mtime))
            text = kernlift_read_file(copy, &size);
        if (text && strstr(text, inquiry->macro) && !kernlift_has_other_kernel(inquiry, copy)) kernlift_judge_units(inquiry, &trial, copy);
        if (trial.is_built_after_edit)
            KERNLIFT_OBJECT(guard, "the program may have been built from %.200s, where the loop or what it uses is another; run `kernlift sync` there", copy);
        free(text);
        free(copy);
    }
    kernlift_free_paths(&sources);
    kernlift_close_unit(&unit, guard);
}

#endif
