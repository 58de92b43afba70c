/* kernlift runtime: where the original of an assertion stands, once a block's copy of it has failed. */
#ifndef KERNLIFT_ASSERTIONS_H
#define KERNLIFT_ASSERTIONS_H

#include "sources.h"

/* The program ends without freeing the name. */
KERNLIFT_API const char *kernlift_assertion_file(const char *file, const char *path) {
    char *folder = *path ? kernlift_path_in(file, "") : NULL, *joined;
    if (!folder) return file;
    for (size_t end; strncmp(path, "../", 3) == 0 && (end = strlen(folder)) > 1 && folder[end - 2] != '.'; path += 3) {
        for (end--; end > 0 && folder[end - 1] != '/';) end--;
        folder[end] = '\0';
    }
    joined = kernlift_path_in(folder, path);
    free(folder);
    return joined ? joined : path;
}

/* Whether the token at `at` begins the guard or the definition of that name. */
static inline int kernlift_is_anchor(const kernlift_token *tokens, int at, int count, const char *name) {
    int next = at + 1, depth = 0;
    if (!kernlift_is_among(&tokens[at], name) || next == count || tokens[next].sign != '(') return 0;
    if (at > 0 && tokens[at - 1].sign == '!' && strstr(name, "_on_device ")) return 1;
    do depth += (tokens[next].sign == '(') - (tokens[next].sign == ')');
    while (++next < count && depth > 0);
    return next < count && tokens[next].sign == '{';
}

/* The words of a function are those that the block has copied, whatever has become of its layout. */
KERNLIFT_API unsigned kernlift_assertion_line(kernlift_unit unit, const char *path, unsigned line, const char *place) {
    const kernlift_guard *guard = unit.source ? kernlift_judged(unit.source, unit.manifest, unit.is_synced) : NULL;
    char word[KERNLIFT_NAME_SIZE + 1], anchor[KERNLIFT_NAME_SIZE + 1], *source, *text;
    const kernlift_token *found = NULL;
    int wanted, seen = 0, anchors = 0;
    kernlift_reader reader;
    size_t size;
    if (!guard || !guard->source || sscanf(place, "%255s %d of %255s", word, &wanted, anchor) != 3) return line;
    strcat(word, " "), strcat(anchor, " ");
    source = *path ? kernlift_path_in(guard->source, path) : kernlift_path_in("", guard->source);
    memset(&reader, 0, sizeof reader);
    if ((text = kernlift_read_file(source, &size)) != NULL) kernlift_tokenize(&reader, text, size, 0, &reader.code);
    for (int at = 0; at < reader.code.count; at++) {
        const kernlift_token *tokens = (const kernlift_token *)reader.code.items;
        anchors += kernlift_is_anchor(tokens, at, reader.code.count, anchor);
        if (anchors > 0 && kernlift_is_among(&tokens[at], word) && ++seen == wanted) found = &tokens[at];
    }
    if (found && anchors == 1) {
        line = 1;
        for (const char *at = text; at < found->text; at++) line += *at == '\n';
    }
    free(reader.code.items);
    free(text);
    free(source);
    return line;
}

#endif
