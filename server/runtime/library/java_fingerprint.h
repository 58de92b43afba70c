/* kernlift runtime: fingerprints of a guarded Java loop and of the methods that it reaches.
 *
 * kernlift works out the same from the source. Each instruction gives two words, its opcode and its
 * operand, in the order of a depth-first walk. What a compiler is free to choose gives none: the layout,
 * the short forms, and the way to a variable from an inner class or a lambda. Variables, fields and
 * methods are numbered as they are met. Code that can only end in a throw is just that, since a kernel
 * leaves it to the loop. */
#ifndef KERNLIFT_JAVA_FINGERPRINT_H
#define KERNLIFT_JAVA_FINGERPRINT_H

#include "java_code.h"

#define KERNLIFT_JVM_EMPTY 0xcbf29ce484222325u
#define KERNLIFT_JVM_UNKNOWN (~(uint64_t)0)

/* A field, or a slot of a frame, or what a frame takes from around its class. */
typedef struct kernlift_jvm_variable {
    struct kernlift_jvm_variable *next;
    const void *owner;
    uint64_t which, number;
} kernlift_jvm_variable;

typedef struct kernlift_jvm_frame {
    struct kernlift_jvm_frame *next;
    const struct kernlift_jvm_frame *root; /* for a lambda, the method that it stands in */
    kernlift_jvm_member *method;
    kernlift_jvm_variable captured[256]; /* by slot */
    int captured_count;
} kernlift_jvm_frame;

typedef struct {
    kernlift_jvm *jvm;
    kernlift_jvm_frame *frames; /* the guard's first */
    kernlift_jvm_variable *variables;
    int is_closed; /* the guard's own turn has come, which numbers nothing new */
    char *is_set;  /* by slot of the first frame: whether the loop sets it, and the guard does not */
    uint64_t hash, count;
    uint64_t field_names; /* of the instance fields that the code uses, in order */
} kernlift_jvm_walk;

static inline uint64_t kernlift_jvm_mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x100000001b3u;
    return hash ^ hash >> 29;
}

KERNLIFT_JVM_COLD uint64_t kernlift_jvm_mix_text(uint64_t hash, const char *text) {
    while (*text) hash = kernlift_jvm_mix(hash, (unsigned char)*text++);
    return hash;
}

KERNLIFT_JVM_COLD void kernlift_jvm_add(kernlift_jvm_walk *walk, int code, uint64_t operand) {
    walk->hash = kernlift_jvm_mix(kernlift_jvm_mix(walk->hash, (uint64_t)code), operand);
    walk->count += 2;
}

KERNLIFT_JVM_COLD uint64_t kernlift_jvm_number(kernlift_jvm_walk *walk, kernlift_jvm_variable wanted) {
    kernlift_jvm_variable *known = walk->variables;
    while (known && (known->owner != wanted.owner || known->which != wanted.which)) known = known->next;
    if (!known && !walk->is_closed && (known = KERNLIFT_JVM_NEW(walk->jvm, kernlift_jvm_variable, 1))) {
        *known = wanted;
        known->next = walk->variables;
        known->number = known->next ? known->next->number + 1 : 0;
        walk->variables = known;
    }
    return known ? known->number : KERNLIFT_JVM_UNKNOWN;
}

KERNLIFT_JVM_COLD kernlift_jvm_variable kernlift_jvm_slot(const kernlift_jvm_frame *frame, int slot) {
    const kernlift_jvm_variable variable = {NULL, frame, (uint64_t)slot, 0};
    return slot < frame->captured_count ? frame->captured[slot] : variable;
}

/* The variable of a load. The fields by which javac gets to one outside the class become a part of it. */
KERNLIFT_JVM_COLD kernlift_jvm_variable kernlift_jvm_loaded(const kernlift_jvm_frame *frame, kernlift_jvm_instruction *load) {
    kernlift_jvm_variable variable = kernlift_jvm_slot(frame, load->operand);
    for (;;) {
        const kernlift_jvm_instruction get = kernlift_jvm_decode(frame->method, load->next);
        kernlift_jvm_reference field;
        const char *letters = "JFD", *letter;
        if (!kernlift_jvm_names(frame->method, get, KERNLIFT_GETFIELD, "this$") && !kernlift_jvm_names(frame->method, get, KERNLIFT_GETFIELD, "val$"))
            return variable;
        field = kernlift_jvm_reference_at(frame->method->owner, get.operand);
        letter = strchr(letters, *field.type);
        variable.owner = frame->root;
        variable.which = kernlift_jvm_mix_text(KERNLIFT_JVM_EMPTY, field.name);
        load->code = letter ? KERNLIFT_LLOAD + (int)(letter - letters) : strchr("L[", *field.type) ? KERNLIFT_ALOAD : KERNLIFT_ILOAD;
        load->next = get.next;
    }
}

/* The slots of a method's receiver and parameters. */
KERNLIFT_JVM_COLD int kernlift_jvm_parameter_slots(const kernlift_jvm_member *method) {
    int count = !(method->flags & KERNLIFT_JVM_STATIC);
    for (const char *type = method->type + 1; *type != ')'; type++) {
        count += 1 + (*type == 'J' || *type == 'D');
        type += strspn(type, "[");
        if (*type == 'L') type = strchr(type, ';');
    }
    return count;
}

/* Adds a call of one of the program's methods. Gives its frame if that is new. */
KERNLIFT_JVM_COLD kernlift_jvm_frame *kernlift_jvm_add_call(kernlift_jvm_walk *walk, int code, kernlift_jvm_member *method) {
    kernlift_jvm_frame **place = &walk->frames, *added = NULL;
    uint64_t number = 0;
    for (; *place && (*place)->method != method; place = &(*place)->next) number++;
    if (method && !*place && !walk->is_closed && (*place = added = KERNLIFT_JVM_NEW(walk->jvm, kernlift_jvm_frame, 1))) {
        added->root = added;
        added->method = method;
    }
    if (method && method->flags & KERNLIFT_JVM_STATIC) method->owner->is_used = 1;
    kernlift_jvm_add(walk, method ? code : 0, *place ? number : KERNLIFT_JVM_UNKNOWN);
    return added;
}

/* The word for a method of the JDK, which is known by its name alone. */
KERNLIFT_JVM_COLD uint64_t kernlift_jvm_name_of(kernlift_jvm_reference method) {
    const char *slash = strrchr(method.owner, '/');
    return kernlift_jvm_mix_text(kernlift_jvm_mix(kernlift_jvm_mix_text(KERNLIFT_JVM_EMPTY, slash ? slash + 1 : ""), '.'), method.name);
}

/* How many values an invokedynamic takes from the stack. */
KERNLIFT_JVM_COLD int kernlift_jvm_captured_count(const kernlift_jvm_class *from, int index) {
    int count = 0;
    for (const char *type = kernlift_jvm_text(from, kernlift_jvm_link(from, kernlift_jvm_link(from, index, 1), 1)) + 1; *type != ')'; type++, count++) {
        type += strspn(type, "[");
        if (*type == 'L') type = strchr(type, ';');
    }
    return count;
}

/* Adds the lambda that the loads from `at` on are for, if there is one. Gives where it is made, or -1. */
KERNLIFT_JVM_COLD int kernlift_jvm_add_lambda(kernlift_jvm_walk *walk, const kernlift_jvm_frame *frame, int at) {
    const kernlift_jvm_class *type = frame->method->owner;
    kernlift_jvm_instruction found;
    kernlift_jvm_member *method;
    kernlift_jvm_frame *lambda;
    kernlift_jvm_reference target;
    int end = at, loads = 0;
    for (; kernlift_jvm_is_load((found = kernlift_jvm_decode(frame->method, end)).code); end = found.next, loads++) kernlift_jvm_loaded(frame, &found);
    if (found.code != KERNLIFT_INVOKEDYNAMIC || loads > kernlift_jvm_captured_count(type, found.operand)) return -1;
    method = kernlift_jvm_callee(walk->jvm, type, target = kernlift_jvm_lambda_at(type, found.operand));
    if (end > at && !(method && method->flags & KERNLIFT_JVM_SYNTHETIC)) return -1;
    if (*target.name && kernlift_jvm_is_jdk(target.owner)) return kernlift_jvm_add(walk, KERNLIFT_INVOKEDYNAMIC, kernlift_jvm_name_of(target)), end;
    lambda = kernlift_jvm_add_call(walk, KERNLIFT_INVOKEDYNAMIC, method);
    if (lambda && method->flags & KERNLIFT_JVM_SYNTHETIC) lambda->root = frame->root;
    for (; lambda && at < end && lambda->captured_count < 255; at = found.next) {
        found = kernlift_jvm_decode(frame->method, at);
        lambda->captured[lambda->captured_count++] = kernlift_jvm_loaded(frame, &found);
        lambda->captured_count += found.code == KERNLIFT_LLOAD || found.code == KERNLIFT_DLOAD;
    }
    return end;
}

/* An int, a long, a float and a double have four opcodes in a row, and their bits for an operand. */
KERNLIFT_JVM_COLD void kernlift_jvm_add_constant(kernlift_jvm_walk *walk, const kernlift_jvm_class *type, kernlift_jvm_instruction found) {
    static const uint32_t floats[] = {0, 0x3f800000, 0x40000000};
    const unsigned char *entry = found.code >= KERNLIFT_LDC ? type->pool[found.operand] : NULL;
    const int code = found.code, first = KERNLIFT_ICONST_M1;
    if (!entry && code >= KERNLIFT_BIPUSH)
        kernlift_jvm_add(walk, first, (uint64_t)(code == KERNLIFT_BIPUSH ? (int8_t)found.operand : (int16_t)found.operand));
    else if (code < KERNLIFT_LCONST_0)
        kernlift_jvm_add(walk, first, (uint64_t)(code - first - 1));
    else if (code < KERNLIFT_FCONST_0)
        kernlift_jvm_add(walk, first + 1, (uint64_t)(code - KERNLIFT_LCONST_0));
    else if (code < KERNLIFT_DCONST_0)
        kernlift_jvm_add(walk, first + 2, floats[code - KERNLIFT_FCONST_0]);
    else if (!entry)
        kernlift_jvm_add(walk, first + 3, code == KERNLIFT_DCONST_0 ? 0 : (uint64_t)0x3ff << 52);
    else if (*entry == 3)
        kernlift_jvm_add(walk, first, (uint64_t)kernlift_jvm_s4(entry + 1));
    else if (*entry == 4)
        kernlift_jvm_add(walk, first + 2, kernlift_jvm_u4(entry + 1));
    else if (*entry == 5 || *entry == 6)
        kernlift_jvm_add(walk, first + (*entry == 5 ? 1 : 3), (uint64_t)kernlift_jvm_u4(entry + 1) << 32 | kernlift_jvm_u4(entry + 5));
    else
        kernlift_jvm_add(walk, code, KERNLIFT_JVM_UNKNOWN);
}

/* Adds the use of a field or a method by an instruction of `user`. */
KERNLIFT_JVM_COLD void kernlift_jvm_add_member(kernlift_jvm_walk *walk, const kernlift_jvm_member *user, kernlift_jvm_instruction found) {
    const kernlift_jvm_reference reference = kernlift_jvm_reference_at(user->owner, found.operand);
    kernlift_jvm_member *member;
    if (!kernlift_jvm_is_call(found.code)) {
        const kernlift_jvm_variable field = {NULL, member = kernlift_jvm_resolve(walk->jvm, user->owner, reference), 0, 0};
        if (member && member->flags & KERNLIFT_JVM_STATIC) member->owner->is_used = 1;
        if (member && found.code >= KERNLIFT_GETFIELD && !walk->is_closed)
            walk->field_names = kernlift_jvm_mix_text(
                kernlift_jvm_mix(kernlift_jvm_mix_text(walk->field_names, kernlift_jvm_simple_name(member->owner->name)), '.'), member->name);
        kernlift_jvm_add(walk, member && !(member->flags & KERNLIFT_JVM_VOLATILE) ? found.code : 0, kernlift_jvm_number(walk, field));
    } else if (walk->is_closed && kernlift_jvm_calls_kernel(user, found, "")) {
        kernlift_jvm_add(walk, KERNLIFT_INVOKEINTERFACE, kernlift_jvm_mix_text(KERNLIFT_JVM_EMPTY, reference.name));
    } else if (kernlift_jvm_is_jdk(reference.owner)) {
        kernlift_jvm_add(walk, KERNLIFT_INVOKEINTERFACE, kernlift_jvm_name_of(reference));
    } else if ((member = kernlift_jvm_callee(walk->jvm, user->owner, reference)) && member->flags & KERNLIFT_JVM_SYNTHETIC &&
               !strncmp(member->name, "access$", 7) && !strcmp(member->name + strlen(member->name) - 2, "00")) {
        /* This passes its parameters on to a member that the caller's class may not name itself. */
        if (!kernlift_jvm_confirm(walk->jvm, member)) return;
        member->owner->is_used = 1;
        for (found.next = 0; kernlift_jvm_is_load((found = kernlift_jvm_decode(member, found.next)).code);) {}
        kernlift_jvm_add_member(walk, member, found);
    } else if (!member && found.code == KERNLIFT_INVOKEVIRTUAL && (member = kernlift_jvm_resolve(walk->jvm, user->owner, reference)) &&
               member->code && !(member->flags & KERNLIFT_JVM_SYNCHRONIZED)) {
        /* A subclass may override it, so a kernel has it only for objects of this very class. */
        kernlift_jvm_add_call(walk, KERNLIFT_INVOKESPECIAL, member);
        kernlift_jvm_add(walk, KERNLIFT_INVOKEINTERFACE, kernlift_jvm_mix_text(KERNLIFT_JVM_EMPTY, kernlift_jvm_simple_name(reference.owner)));
    } else {
        kernlift_jvm_add_call(walk, found.code == KERNLIFT_INVOKESTATIC ? found.code : KERNLIFT_INVOKEVIRTUAL, member);
    }
}

/* Adds the instruction at `at` but for a switch. Gives the last of those that it has taken with it. */
KERNLIFT_JVM_COLD int kernlift_jvm_add_instruction(kernlift_jvm_walk *walk, const kernlift_jvm_frame *frame, int at) {
    kernlift_jvm_instruction found = kernlift_jvm_decode(frame->method, at);
    const int code = found.code, lambda = kernlift_jvm_add_lambda(walk, frame, at), end = found.next;
    if (lambda >= 0) return lambda;
    if (kernlift_jvm_is_load(code)) {
        const uint64_t number = kernlift_jvm_number(walk, kernlift_jvm_loaded(frame, &found));
        kernlift_jvm_add(walk, found.code, number);
        return found.next == end ? at : found.next - 3;
    }
    if (kernlift_jvm_is_store(code) || code == KERNLIFT_IINC) {
        const uint64_t number = kernlift_jvm_number(walk, kernlift_jvm_slot(frame, found.operand));
        if (code == KERNLIFT_IINC) {
            const unsigned char *amount = frame->method->code + end - 2;
            kernlift_jvm_add(walk, KERNLIFT_ILOAD, number);
            kernlift_jvm_add(walk, KERNLIFT_ICONST_M1, (uint64_t)(end - at > 3 ? (int16_t)kernlift_jvm_u2(amount) : (int8_t)amount[1]));
            kernlift_jvm_add(walk, KERNLIFT_IADD, 0);
        }
        kernlift_jvm_add(walk, code == KERNLIFT_IINC ? KERNLIFT_ISTORE : code, number);
        if (frame == walk->frames) walk->is_set[found.operand] = !walk->is_closed;
    } else if (kernlift_jvm_is_in(code, KERNLIFT_ICONST_M1, KERNLIFT_LDC2_W)) {
        kernlift_jvm_add_constant(walk, frame->method->owner, found);
    } else if (kernlift_jvm_is_in(code, KERNLIFT_GETSTATIC, KERNLIFT_INVOKEINTERFACE)) {
        kernlift_jvm_add_member(walk, frame->method, found);
    } else if (kernlift_jvm_is_branch(code)) {
        const int test = code - kernlift_jvm_is_negated(code), is_null = test == KERNLIFT_IFNULL;
        if (is_null || test < KERNLIFT_IF_ICMPEQ) kernlift_jvm_add(walk, is_null ? KERNLIFT_ACONST_NULL : KERNLIFT_ICONST_M1, 0);
        kernlift_jvm_add(walk, is_null ? KERNLIFT_IF_ACMPEQ : test < KERNLIFT_IF_ICMPEQ ? test + KERNLIFT_IF_ICMPEQ - KERNLIFT_IFEQ : test, 0);
    } else if (code == KERNLIFT_NEW) {
        kernlift_jvm_class *made = kernlift_jvm_class_at(walk->jvm, frame->method->owner, found.operand);
        if (made) made->is_used = 1;
        kernlift_jvm_add(walk, code, 0);
    } else if (code != KERNLIFT_CHECKCAST) {
        const int is_dup = kernlift_jvm_is_in(code, KERNLIFT_DUP, KERNLIFT_SWAP - 1);
        kernlift_jvm_add(walk, is_dup ? KERNLIFT_DUP : code == KERNLIFT_POP + 1 ? KERNLIFT_POP : code, 0);
    }
    return at;
}

/* The fingerprint of a frame's code from `start` to `exit`, which may be -1. */
KERNLIFT_JVM_COLD uint64_t kernlift_jvm_fingerprint(kernlift_jvm_walk *walk, const kernlift_jvm_frame *frame, int start, int exit) {
    kernlift_jvm *jvm = walk->jvm;
    const kernlift_jvm_flow flow = kernlift_jvm_flow_of(jvm, frame->method, exit);
    uint64_t *positions = KERNLIFT_JVM_NEW(jvm, uint64_t, frame->method->code_size + 1); /* of its words, plus 1 */
    int *waiting = KERNLIFT_JVM_NEW(jvm, int, frame->method->code_size + 2), count = 0;
    const char *throws = kernlift_jvm_confirm(jvm, frame->method) ? kernlift_jvm_throwing(jvm, &flow) : NULL;
    walk->hash = KERNLIFT_JVM_EMPTY;
    walk->count = 0;
    for (int slot = frame->captured_count; frame != walk->frames && !jvm->unread && slot < kernlift_jvm_parameter_slots(frame->method); slot++)
        kernlift_jvm_number(walk, kernlift_jvm_slot(frame, slot));
    if (!jvm->unread) waiting[count++] = kernlift_jvm_landing(&flow, start);
    while (count > 0 && !jvm->unread) {
        const int at = waiting[--count];
        int ways = 0;
        if (at == exit || throws[at]) {
            kernlift_jvm_add(walk, at == exit ? 0 : KERNLIFT_ATHROW, 0);
        } else if (positions[at]) {
            kernlift_jvm_add(walk, KERNLIFT_GOTO, positions[at] - 1);
        } else if (positions[at] = walk->count + 1, kernlift_jvm_is_switch(frame->method->code[at])) {
            ways = kernlift_jvm_successors(&flow, at);
            kernlift_jvm_add(walk, KERNLIFT_LOOKUPSWITCH, (uint64_t)(ways - 1));
            for (int number = 0; number < ways - 1; number++, walk->count++) walk->hash = kernlift_jvm_mix(walk->hash, (uint64_t)flow.keys[number]);
        } else {
            ways = kernlift_jvm_successors(&flow, kernlift_jvm_add_instruction(walk, frame, at));
        }
        while (ways > 0) waiting[count++] = flow.targets[--ways];
    }
    return walk->hash;
}

/* Where the code goes on after a guard that stores this many results. */
KERNLIFT_JVM_COLD int kernlift_jvm_exit(const kernlift_jvm_member *method, int at, int results) {
    while (results > 0 && at < method->code_size) {
        const kernlift_jvm_instruction found = kernlift_jvm_decode(method, at);
        results -= !kernlift_jvm_is_reading(method, found) && found.code != KERNLIFT_IFEQ;
        at = found.next;
    }
    return at;
}

KERNLIFT_JVM_COLD int kernlift_jvm_after_jumps(const kernlift_jvm_member *method, int at) {
    for (int steps = 0; steps < method->code_size && kernlift_jvm_decode(method, at).code == KERNLIFT_GOTO; steps++)
        at = kernlift_jvm_decode(method, at).operand;
    return at;
}

/* The fingerprint of a guard's arguments and of its stores, which end at `end`. */
KERNLIFT_JVM_COLD uint64_t kernlift_jvm_guard_fingerprint(kernlift_jvm_walk *walk, const kernlift_jvm_guard *guard, int end) {
    const int stretches[2][2] = {{guard->arguments, guard->call}, {guard->stores, end}};
    walk->hash = KERNLIFT_JVM_EMPTY;
    walk->is_closed = 1;
    for (int number = 0; number < 2; number++)
        for (int at = stretches[number][0]; at < stretches[number][1];)
            at = kernlift_jvm_decode(walk->frames->method, kernlift_jvm_add_instruction(walk, walk->frames, at)).next;
    return walk->hash;
}

/* Whether the code after the guard reads a variable that the loop sets and the kernel does not hand back. */
KERNLIFT_JVM_COLD int kernlift_jvm_lacks_result(kernlift_jvm_walk *walk, int exit) {
    const kernlift_jvm_member *method = walk->frames->method;
    const kernlift_jvm_flow flow = kernlift_jvm_flow_of(walk->jvm, method, -1);
    int *marks = KERNLIFT_JVM_NEW(walk->jvm, int, method->code_size + 1), *waiting = KERNLIFT_JVM_NEW(walk->jvm, int, method->code_size + 1);
    for (int slot = 0; slot < method->slot_count && !walk->jvm->unread; slot++)
        if (walk->is_set[slot] && kernlift_jvm_is_live(&flow, exit, slot, marks, waiting)) return 1;
    return 0;
}

#endif
