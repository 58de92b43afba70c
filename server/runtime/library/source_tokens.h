/* kernlift runtime: reads a source and its headers as tokens, with no macro expanded and every
 * branch of an #if taken but `#if 0`. kernlift reads them in the same way when it writes a manifest. */
#ifndef KERNLIFT_SOURCE_TOKENS_H
#define KERNLIFT_SOURCE_TOKENS_H

enum { KERNLIFT_WORD, KERNLIFT_LITERAL, KERNLIFT_SIGN };

typedef struct {
    const char *text;
    size_t length;
    uint32_t hash;
    int kind, begins_line;
    int sign;              /* its character, if it is a sign of one */
    int depth, file;       /* the brackets around it, and the index of its file */
    int condition, pragma; /* the innermost #if around it and the pragma before it: directives counted from 1, or 0 */
} kernlift_token;

enum { KERNLIFT_CONDITION, KERNLIFT_PRAGMA, KERNLIFT_MACRO, KERNLIFT_SETTING };

typedef struct {
    int kind, first, end;    /* its tokens after the #, among the unit's `words` */
    int position, depth;     /* of the code that follows it */
    int condition, previous; /* the #if around it, and the branch or the pragma before it */
    uint32_t hash;
} kernlift_directive;

/* One guard of the kernel in question: its arguments among the `words`, and what it holds among the `code`. */
typedef struct {
    int first_argument, end_argument, first, end;
} kernlift_guarded;

typedef struct {
    char *path, *text;
    size_t size;
    int is_watched;
} kernlift_source_file;

typedef struct {
    void *items;
    int count, capacity;
} kernlift_list;

typedef struct {
    kernlift_list files, code, words, directives, guards;
    kernlift_list folders; /* of `char *`: where headers are looked for */
    const char *guard;     /* the name of the guard's macro */
    int depth, condition, pragma;
    int unread_depth; /* the #if lines from an `#if 0` on that are still open */
    int guard_depth, is_in_guard, is_in_own_guard;
    int is_out_of_memory;
} kernlift_reader;

#define KERNLIFT_NTH(type, list, index) (((type *)(list).items)[index])
#define KERNLIFT_PUSH(unit, type, list) ((type *)kernlift_push(unit, &(list), sizeof(type)))

/* A new item of zeros, or NULL. */
static inline void *kernlift_push(kernlift_reader *unit, kernlift_list *list, size_t size) {
    if (list->count == list->capacity) {
        void *larger = list->count < 1 << 24 ? realloc(list->items, (2 * (size_t)list->count + 16) * size) : NULL;
        if (!larger) return unit->is_out_of_memory = 1, (void *)NULL;
        list->items = larger;
        list->capacity = 2 * list->count + 16;
    }
    return memset((char *)list->items + (size_t)list->count++ * size, 0, size);
}

static inline void kernlift_push_token(kernlift_reader *unit, kernlift_list *list, const kernlift_token *token) {
    kernlift_token *added = KERNLIFT_PUSH(unit, kernlift_token, *list);
    if (added) *added = *token;
}

static inline uint32_t kernlift_mix(uint32_t hash, uint32_t value) {
    hash = (uint32_t)(((unsigned long long)(hash ^ value) * 2654435761u + 1) & 0xffffffffu);
    return hash ^ hash >> 15;
}

static inline uint32_t kernlift_hash_text(const char *text, size_t length) {
    uint32_t hash = 1;
    for (size_t at = 0; at < length; at++)
        if (text[at] != '\r') hash = kernlift_mix(hash, (unsigned char)text[at]);
    return hash;
}

/* Whether the token is one of `choices`, each of which ends in a space. */
static inline int kernlift_is_among(const kernlift_token *token, const char *choices) {
    for (const char *end; (end = strchr(choices, ' ')) != NULL; choices = end + 1)
        if ((size_t)(end - choices) == token->length && memcmp(choices, token->text, token->length) == 0) return 1;
    return 0;
}

static inline int kernlift_is_sign(const kernlift_token *token, const char *signs) {
    return token->sign && strchr(signs, token->sign);
}

static inline int kernlift_is_word_byte(unsigned char byte) {
    return (byte >= '0' && byte <= '9') || ((byte | 32) >= 'a' && (byte | 32) <= 'z') || byte == '_' || byte == '$' || byte >= 128;
}

/* The length of a backslash and the line's end after it, or 0. */
static inline int kernlift_line_splice(const char *at) {
    return at[0] != '\\' ? 0 : at[1] == '\n' ? 2 : at[1] == '\r' && at[2] == '\n' ? 3 : 0;
}

/* Skips to the end of the line, or past the closing `quote` if there is one. */
static inline const char *kernlift_skip_until(const char *at, const char *end, int quote) {
    while (at < end && *at != '\n') {
        if (quote && *at == quote) return at + 1;
        at += kernlift_line_splice(at) ? kernlift_line_splice(at) : quote && *at == '\\' && at + 1 < end ? 2 : 1;
    }
    return at;
}

/* `text` has a 0 after its `size` bytes. */
static inline void kernlift_tokenize(kernlift_reader *unit, const char *text, size_t size, int file, kernlift_list *tokens) {
    const char *at = text + (strncmp(text, "\357\273\277", 3) == 0 ? 3 : 0), *end = text + size;
    for (int begins_line = 1; at < end;) {
        kernlift_token token;
        memset(&token, 0, sizeof token);
        token.text = at;
        if (kernlift_line_splice(at) || (unsigned char)*at <= ' ') {
            begins_line |= *at == '\n';
            at += kernlift_line_splice(at) ? kernlift_line_splice(at) : 1;
        } else if (at[0] == '/' && at[1] == '/') {
            at = kernlift_skip_until(at, end, 0);
        } else if (at[0] == '/' && at[1] == '*') {
            for (at += 2; at < end && !(at[0] == '*' && at[1] == '/');) at++;
            at += at < end ? 2 : 0;
        } else {
            if (*at == '"' || *at == '\'') {
                token.kind = KERNLIFT_LITERAL;
                at = kernlift_skip_until(at + 1, end, *at);
            } else if (kernlift_is_word_byte((unsigned char)*at)) {
                while (kernlift_is_word_byte((unsigned char)*at)) at++;
            } else {
                const int is_pair = (at[0] == at[1] && strchr("+-&=", *at)) || (at[0] == '-' && at[1] == '>');
                token.kind = KERNLIFT_SIGN;
                token.sign = is_pair ? 0 : *at;
                at += 1 + is_pair;
            }
            token.length = (size_t)(at - token.text);
            token.hash = kernlift_hash_text(token.text, token.length);
            token.begins_line = begins_line;
            token.file = file;
            begins_line = 0;
            kernlift_push_token(unit, tokens, &token);
        }
    }
}

/* The path of `name` from the folder in which `beside` lies. The caller frees it. */
static inline char *kernlift_path_from(const char *beside, const char *name, size_t length) {
    size_t kept = name[0] == '/' || (length > 1 && name[1] == ':') ? 0 : strlen(beside);
    char *path;
    while (kept > 0 && beside[kept - 1] != '/' && beside[kept - 1] != '\\') kept--;
    if (!(path = (char *)calloc(kept + length + 1, 1))) return NULL;
    memcpy(path, beside, kept);
    memcpy(path + kept, name, length);
    return path;
}

/* A file's bytes and a 0, which the caller frees, or NULL. */
static inline char *kernlift_read_file(const char *path, size_t *size) {
    FILE *file = path ? fopen(path, "rb") : NULL;
    char *text = NULL;
    *size = 0;
    for (size_t capacity = 1 << 16; file; capacity *= 2) {
        char *larger = (char *)realloc(text, capacity + 1);
        if (larger) *size += fread((text = larger) + *size, 1, capacity - *size, file);
        if (!larger || ferror(file)) {
            free(text);
            text = NULL;
        }
        if (text) text[*size] = '\0';
        if (!text || *size < capacity) break;
    }
    if (file) fclose(file);
    return text;
}

static inline int kernlift_read_source(kernlift_reader *unit, char *path, int is_header);

static inline void kernlift_follow_include(kernlift_reader *unit, const kernlift_token *name) {
    const size_t length = strcspn(name->text + 1, name->sign == '<' ? ">\n" : "\"\n");
    for (int at = name->sign == '<' ? 0 : -1; at < unit->folders.count; at++) {
        const char *beside = at < 0 ? KERNLIFT_NTH(kernlift_source_file, unit->files, name->file).path
                                    : KERNLIFT_NTH(char *, unit->folders, at);
        if (kernlift_read_source(unit, kernlift_path_from(beside, name->text + 1, length), 1)) return;
    }
}

static inline uint32_t kernlift_directive_hash(const kernlift_reader *unit, int number) {
    return number ? KERNLIFT_NTH(kernlift_directive, unit->directives, number - 1).hash : 0;
}

/* Takes the `count` tokens after a #. An include guard is no condition, so that the order of includes does not count. */
static inline void kernlift_take_directive(kernlift_reader *unit, const kernlift_token *words, int count, int is_include_guard) {
    const kernlift_directive *open = unit->condition ? &KERNLIFT_NTH(kernlift_directive, unit->directives, unit->condition - 1) : NULL;
    const int is_include = kernlift_is_among(words, "include include_next ") && count > 1;
    const int is_branch = kernlift_is_among(words, "elif else elifdef elifndef ") && open;
    kernlift_directive directive = {KERNLIFT_SETTING, unit->words.count, 0, unit->code.count, unit->depth, unit->condition, 0, 0}, *added;
    if (unit->unread_depth > 0) {
        unit->unread_depth += kernlift_is_among(words, "if ifdef ifndef ") - (kernlift_is_among(words, "endif ") || (is_branch && unit->unread_depth == 1));
        if (unit->unread_depth > 0) return;
    }
    unit->unread_depth = count == 2 && kernlift_is_among(words, "if ") && kernlift_is_among(&words[1], "0 ");
    if (kernlift_is_among(words, "endif ") && open) unit->condition = open->condition;
    if (is_branch) {
        directive.previous = unit->condition;
        directive.condition = open->condition;
        directive.depth = unit->depth = open->depth;
    }
    if (is_branch || kernlift_is_among(words, "if ifdef ifndef ")) {
        directive.kind = KERNLIFT_CONDITION;
    } else if (kernlift_is_among(words, "define undef ") && count > 1) {
        directive.kind = KERNLIFT_MACRO;
    } else if ((is_include || kernlift_is_among(words, "pragma ")) && unit->depth > 0) {
        directive.kind = KERNLIFT_PRAGMA;
        directive.previous = unit->pragma;
    } else if (!is_include && !kernlift_is_among(words, "pragma ")) {
        return;
    }
    directive.hash = kernlift_directive_hash(unit, directive.condition);
    if (!is_include_guard) {
        const int has_parameters = count > 2 && words[2].sign == '(' && words[2].text == words[1].text + words[1].length;
        directive.hash = kernlift_mix(directive.hash, kernlift_directive_hash(unit, directive.previous));
        directive.hash = kernlift_mix(directive.hash, directive.kind == KERNLIFT_MACRO && has_parameters);
        for (int at = 0; at < count; at++) {
            /* A translation puts this word before llc's `omp target`. */
            if (at == 1 && kernlift_is_among(words, "pragma ") && kernlift_is_among(&words[at], "llc ")) continue;
            directive.hash = kernlift_mix(directive.hash, words[at].hash);
            kernlift_push_token(unit, &unit->words, &words[at]);
        }
    }
    directive.end = unit->words.count;
    if (!(added = KERNLIFT_PUSH(unit, kernlift_directive, unit->directives))) return;
    *added = directive;
    if (directive.kind == KERNLIFT_CONDITION) unit->condition = unit->directives.count;
    if (directive.kind == KERNLIFT_PRAGMA) unit->pragma = unit->directives.count;
    if (is_include && (words[1].sign == '<' || words[1].kind == KERNLIFT_LITERAL)) kernlift_follow_include(unit, &words[1]);
}

/* The index after the parenthesis that closes the one at `open`. */
static inline int kernlift_past_parentheses(const kernlift_token *tokens, int count, int open) {
    int depth = 0;
    do depth += (tokens[open].sign == '(') - (tokens[open].sign == ')');
    while (++open < count && depth > 0);
    return open;
}

/* Whether a word is NAME_on_device, and the file's text has NAME_kernel.h. */
static inline int kernlift_names_guard(const kernlift_token *word, const char *text) {
    const size_t stem = word->length - (sizeof "_on_device" - 1);
    if (word->length < sizeof "_on_device" || memcmp(word->text + stem, "_on_device", word->length - stem) != 0) return 0;
    for (const char *at = text; (at = strstr(at, "_kernel.h")) != NULL; at++)
        if ((size_t)(at - text) >= stem && memcmp(at - stem, word->text, stem) == 0) return 1;
    return 0;
}

/* Leaves out a guard that begins with `tokens`, so that a later extraction is no edit. Returns how many tokens that took. */
static inline int kernlift_take_guard(kernlift_reader *unit, const kernlift_token *tokens, int count, const char *text) {
    kernlift_guarded *guarded = NULL;
    int end, name = 2;
    if (unit->is_in_guard || count < 6 || !kernlift_is_among(tokens, "if ") || tokens[1].sign != '(') return 0;
    end = kernlift_past_parentheses(tokens, count, 1);
    while (name + 1 < end && !(tokens[name].length == strlen(unit->guard) && memcmp(tokens[name].text, unit->guard, tokens[name].length) == 0)) name++;
    if (name + 1 < end && (guarded = KERNLIFT_PUSH(unit, kernlift_guarded, unit->guards)) != NULL) {
        const int last = kernlift_past_parentheses(tokens, count, name + 1);
        guarded->first_argument = unit->words.count;
        while (++name < last) kernlift_push_token(unit, &unit->words, &tokens[name]);
        guarded->end_argument = unit->words.count;
        guarded->first = unit->code.count;
        guarded->end = -1;
    } else if (tokens[2].sign != '!' || !kernlift_names_guard(&tokens[3], text) || kernlift_past_parentheses(tokens, count, 4) != end - 1) {
        return 0;
    }
    if (end == count || tokens[end].sign != '{') return end;
    unit->is_in_guard = 1;
    unit->is_in_own_guard = guarded != NULL;
    unit->guard_depth = unit->depth;
    return end + 1;
}

static inline void kernlift_take_code(kernlift_reader *unit, kernlift_token token) {
    const int follows_literal = unit->code.count > 0 && KERNLIFT_NTH(kernlift_token, unit->code, unit->code.count - 1).kind == KERNLIFT_LITERAL;
    if (token.sign == '}' && unit->is_in_guard && unit->depth == unit->guard_depth) {
        if (unit->is_in_own_guard) KERNLIFT_NTH(kernlift_guarded, unit->guards, unit->guards.count - 1).end = unit->code.count;
        unit->is_in_guard = 0;
        return;
    }
    if (token.sign == '{' && unit->depth == 0 && follows_literal) token.sign = ';'; /* extern "C" { */
    if (kernlift_is_sign(&token, ")]}") && unit->depth > 0) unit->depth--;
    token.depth = unit->depth;
    token.condition = unit->condition;
    token.pragma = unit->pragma;
    unit->pragma = 0;
    unit->depth += kernlift_is_sign(&token, "([{");
    kernlift_push_token(unit, &unit->code, &token);
}

/* Adds a file to the unit, unless it is there or is a generated header. Takes over `path`. Returns whether the file exists. */
static inline int kernlift_read_source(kernlift_reader *unit, char *path, int is_header) {
    kernlift_source_file file = {path, NULL, 0, 0}, *added = NULL;
    kernlift_list list = {NULL, 0, 0};
    const int exists = (file.text = kernlift_read_file(path, &file.size)) != NULL;
    int is_new = exists && !(is_header && strstr(file.text, "/* Generated by kernlift"));
    for (int at = 0; at < unit->files.count && is_new; at++) {
        const kernlift_source_file *known = &KERNLIFT_NTH(kernlift_source_file, unit->files, at);
        is_new = known->size != file.size || memcmp(known->text, file.text, file.size) != 0;
    }
    if (!is_new || !(added = KERNLIFT_PUSH(unit, kernlift_source_file, unit->files))) {
        free(file.text);
        free(path);
        return exists;
    }
    *added = file;
    kernlift_tokenize(unit, file.text, file.size, unit->files.count - 1, &list);
    for (int at = 0, end; at < list.count; at = end) {
        const kernlift_token *tokens = (const kernlift_token *)list.items;
        if (tokens[at].sign == '#' && tokens[at].begins_line) {
            for (end = at + 1; end < list.count && !tokens[end].begins_line;) end++;
            if (end > at + 1)
                kernlift_take_directive(unit, &tokens[at + 1], end - at - 1, is_header && at == 0 && list.count > 5 &&
                                        kernlift_is_among(&tokens[1], "ifndef ") && kernlift_is_among(&tokens[4], "define ") && tokens[2].hash == tokens[5].hash);
        } else if (unit->unread_depth > 0) {
            end = at + 1;
        } else if ((end = at + kernlift_take_guard(unit, &tokens[at], list.count - at, file.text)) == at) {
            kernlift_take_code(unit, tokens[end++]);
        }
    }
    free(list.items);
    return 1;
}

static inline void kernlift_free_unit(kernlift_reader *unit) {
    for (int at = 0; at < unit->files.count; at++) {
        free(KERNLIFT_NTH(kernlift_source_file, unit->files, at).path);
        free(KERNLIFT_NTH(kernlift_source_file, unit->files, at).text);
    }
    for (int at = 0; at < unit->folders.count; at++) free(KERNLIFT_NTH(char *, unit->folders, at));
    free(unit->files.items);
    free(unit->code.items);
    free(unit->words.items);
    free(unit->directives.items);
    free(unit->guards.items);
    free(unit->folders.items);
}

#endif
