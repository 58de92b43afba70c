/* kernlift runtime: the instructions of a Java method, and the ways between them. */
#ifndef KERNLIFT_JAVA_CODE_H
#define KERNLIFT_JAVA_CODE_H

#include "java_class.h"

/* Chapter 6 of the JVM's specification has these. */
enum {
    KERNLIFT_ACONST_NULL = 1, KERNLIFT_ICONST_M1 = 2, KERNLIFT_LCONST_0 = 9, KERNLIFT_FCONST_0 = 11, KERNLIFT_DCONST_0 = 14,
    KERNLIFT_BIPUSH = 16, KERNLIFT_SIPUSH = 17, KERNLIFT_LDC = 18, KERNLIFT_LDC2_W = 20,
    KERNLIFT_ILOAD = 21, KERNLIFT_LLOAD = 22, KERNLIFT_DLOAD = 24, KERNLIFT_ALOAD = 25, KERNLIFT_ILOAD_0 = 26, KERNLIFT_IALOAD = 46,
    KERNLIFT_ISTORE = 54, KERNLIFT_ASTORE = 58, KERNLIFT_ISTORE_0 = 59, KERNLIFT_IASTORE = 79,
    KERNLIFT_POP = 87, KERNLIFT_DUP = 89, KERNLIFT_SWAP = 95, KERNLIFT_IADD = 96, KERNLIFT_IINC = 132, KERNLIFT_I2L = 133, KERNLIFT_I2S = 147,
    KERNLIFT_IFEQ = 153, KERNLIFT_IFNE = 154, KERNLIFT_IF_ICMPEQ = 159, KERNLIFT_IF_ACMPEQ = 165, KERNLIFT_GOTO = 167,
    KERNLIFT_TABLESWITCH = 170, KERNLIFT_LOOKUPSWITCH = 171, KERNLIFT_IRETURN = 172, KERNLIFT_RETURN = 177,
    KERNLIFT_GETSTATIC = 178, KERNLIFT_PUTSTATIC = 179, KERNLIFT_GETFIELD = 180, KERNLIFT_PUTFIELD = 181,
    KERNLIFT_INVOKEVIRTUAL = 182, KERNLIFT_INVOKESPECIAL = 183, KERNLIFT_INVOKESTATIC = 184, KERNLIFT_INVOKEINTERFACE = 185,
    KERNLIFT_INVOKEDYNAMIC = 186, KERNLIFT_NEW = 187, KERNLIFT_ATHROW = 191, KERNLIFT_CHECKCAST = 192, KERNLIFT_WIDE = 196,
    KERNLIFT_IFNULL = 198, KERNLIFT_IFNONNULL = 199, KERNLIFT_GOTO_W = 200
};

typedef struct {
    int code;    /* the plain form of one that has short or wide forms */
    int operand; /* a slot, an index into the pool, the target of a jump, or where a switch's table begins */
    int next;
} kernlift_jvm_instruction;

static inline int kernlift_jvm_is_in(int code, int first, int last) { return code >= first && code <= last; }
static inline int kernlift_jvm_is_load(int code) { return kernlift_jvm_is_in(code, KERNLIFT_ILOAD, KERNLIFT_ALOAD); }
static inline int kernlift_jvm_is_store(int code) { return kernlift_jvm_is_in(code, KERNLIFT_ISTORE, KERNLIFT_ASTORE); }
static inline int kernlift_jvm_is_call(int code) { return kernlift_jvm_is_in(code, KERNLIFT_INVOKEVIRTUAL, KERNLIFT_INVOKEINTERFACE); }
static inline int kernlift_jvm_is_switch(int code) { return code == KERNLIFT_TABLESWITCH || code == KERNLIFT_LOOKUPSWITCH; }

static inline int kernlift_jvm_is_branch(int code) {
    return kernlift_jvm_is_in(code, KERNLIFT_IFEQ, KERNLIFT_GOTO - 1) || code == KERNLIFT_IFNULL || code == KERNLIFT_IFNONNULL;
}

/* Branches come in pairs, of which the second tests the opposite. */
static inline int kernlift_jvm_is_negated(int code) { return code >= KERNLIFT_IFNULL ? code == KERNLIFT_IFNONNULL : code % 2 == 0; }

static inline int kernlift_jvm_s4(const unsigned char *at) { return (int32_t)kernlift_jvm_u4(at); }

KERNLIFT_JVM_COLD int kernlift_jvm_case_count(const unsigned char *table, int code) {
    return code == KERNLIFT_TABLESWITCH ? kernlift_jvm_s4(table + 8) - kernlift_jvm_s4(table + 4) + 1 : kernlift_jvm_s4(table + 4);
}

KERNLIFT_JVM_COLD kernlift_jvm_instruction kernlift_jvm_decode(const kernlift_jvm_member *method, int at) {
    /* The size of an instruction, by its opcode. */
    static const char sizes[] = "11111111111111112323322222111111111111111111111111"
                                "11112222211111111111111111111111111111111111111111"
                                "11111111111111111111111111111111311111111111111111"
                                "11133333333333333332001111113333333553231133114433"
                                "55";
    const unsigned char *bytes = method->code + at;
    kernlift_jvm_instruction found = {0, 0, at + 1};
    if (at >= method->code_size) return found;
    found.code = *bytes;
    found.next = at + sizes[*bytes] - '0';
    found.operand = found.next == at + 2 || *bytes == KERNLIFT_IINC ? bytes[1] : kernlift_jvm_u2(bytes + 1);
    if (*bytes == KERNLIFT_WIDE) {
        found.code = bytes[1];
        found.operand = kernlift_jvm_u2(bytes + 2);
        found.next += 2 * (found.code == KERNLIFT_IINC);
    } else if (kernlift_jvm_is_in(*bytes, KERNLIFT_ILOAD_0, KERNLIFT_IALOAD - 1)) {
        found.code = KERNLIFT_ILOAD + (*bytes - KERNLIFT_ILOAD_0) / 4;
        found.operand = (*bytes - KERNLIFT_ILOAD_0) % 4;
    } else if (kernlift_jvm_is_in(*bytes, KERNLIFT_ISTORE_0, KERNLIFT_IASTORE - 1)) {
        found.code = KERNLIFT_ISTORE + (*bytes - KERNLIFT_ISTORE_0) / 4;
        found.operand = (*bytes - KERNLIFT_ISTORE_0) % 4;
    } else if (kernlift_jvm_is_branch(*bytes) || *bytes == KERNLIFT_GOTO) {
        found.operand = at + (int16_t)found.operand;
    } else if (*bytes == KERNLIFT_GOTO_W) {
        found.code = KERNLIFT_GOTO;
        found.operand = at + kernlift_jvm_s4(bytes + 1);
    } else if (kernlift_jvm_is_switch(*bytes)) {
        const int count = kernlift_jvm_case_count(method->code + (found.operand = (at + 4) / 4 * 4), *bytes);
        found.next = found.operand + (*bytes == KERNLIFT_TABLESWITCH ? 12 + 4 * count : 8 + 8 * count);
    }
    return found;
}

/* Whether an instruction has this opcode, and a member whose name begins so. */
KERNLIFT_JVM_COLD int kernlift_jvm_names(const kernlift_jvm_member *method, kernlift_jvm_instruction found, int code, const char *start) {
    return found.code == code && !strncmp(kernlift_jvm_reference_at(method->owner, found.operand).name, start, strlen(start));
}

/* Whether it calls a method of a generated class whose name begins so. */
KERNLIFT_JVM_COLD int kernlift_jvm_calls_kernel(const kernlift_jvm_member *method, kernlift_jvm_instruction found, const char *start) {
    const char *owner = found.code == KERNLIFT_INVOKESTATIC ? kernlift_jvm_reference_at(method->owner, found.operand).owner : "";
    return strlen(owner) >= 6 && !strcmp(owner + strlen(owner) - 6, "Kernel") && kernlift_jvm_names(method, found, found.code, start);
}

/* Whether it may be a part of a guard's argument. */
KERNLIFT_JVM_COLD int kernlift_jvm_is_reading(const kernlift_jvm_member *method, kernlift_jvm_instruction found) {
    if (kernlift_jvm_is_call(found.code)) {
        const kernlift_jvm_reference callee = kernlift_jvm_reference_at(method->owner, found.operand);
        return (callee.type[1] == ')' && callee.type[2] != 'V') || !strncmp(callee.name, "access$", 7);
    }
    return kernlift_jvm_is_in(found.code, KERNLIFT_ACONST_NULL, KERNLIFT_ALOAD) || kernlift_jvm_is_in(found.code, KERNLIFT_I2L, KERNLIFT_I2S) ||
        found.code == KERNLIFT_GETSTATIC || found.code == KERNLIFT_GETFIELD || found.code == KERNLIFT_CHECKCAST;
}

/* The parts of `if (!(FooKernel.isReady() && grid != null && FooKernel.onDevice(arguments))) loop else stores`. */
typedef struct {
    int arguments, call, loop, stores;
} kernlift_jvm_guard;

/* Whether the test of a guard begins at `at`. */
KERNLIFT_JVM_COLD int kernlift_jvm_guard_at(const kernlift_jvm_member *method, int at, kernlift_jvm_guard *guard) {
    kernlift_jvm_instruction found;
    guard->loop = -1;
    for (guard->arguments = at; !kernlift_jvm_calls_kernel(method, found = kernlift_jvm_decode(method, at), "onDevice"); at = found.next) {
        if (kernlift_jvm_is_reading(method, found)) continue;
        if ((found.code != KERNLIFT_IFNULL && found.code != KERNLIFT_IFEQ) || (guard->loop >= 0 && guard->loop != found.operand)) return 0;
        guard->loop = found.operand;
        guard->arguments = found.next;
    }
    guard->call = at;
    found = kernlift_jvm_decode(method, found.next);
    if (found.code != KERNLIFT_IFNE || (guard->loop >= 0 && guard->loop != found.next)) return 0;
    guard->loop = found.next;
    guard->stores = found.operand;
    return 1;
}

/* Finds the guard that makes the call at `location`. */
KERNLIFT_JVM_COLD int kernlift_jvm_guard_around(const kernlift_jvm_member *method, int location, kernlift_jvm_guard *guard) {
    for (int at = 0; at <= location; at = kernlift_jvm_decode(method, at).next)
        if (kernlift_jvm_guard_at(method, at, guard) && guard->call >= location) return 1;
    return 0;
}

/* The ways through a method as a kernel takes them, up to `exit`. */
typedef struct {
    const kernlift_jvm_member *method;
    int exit;
    int *targets, *keys; /* of the instruction that was last asked about */
} kernlift_jvm_flow;

KERNLIFT_JVM_COLD kernlift_jvm_flow kernlift_jvm_flow_of(kernlift_jvm *jvm, const kernlift_jvm_member *method, int exit) {
    const int most = method->code_size / 4 + 2;
    const kernlift_jvm_flow flow = {method, exit, KERNLIFT_JVM_NEW(jvm, int, most), KERNLIFT_JVM_NEW(jvm, int, most)};
    return flow;
}

/* The first instruction from `at` on that does something. Assertions count as enabled, and another
 * guard as its loop. */
KERNLIFT_JVM_COLD int kernlift_jvm_landing(const kernlift_jvm_flow *flow, int at) {
    for (int steps = 0; steps < flow->method->code_size && at != flow->exit; steps++) {
        const kernlift_jvm_instruction found = kernlift_jvm_decode(flow->method, at);
        kernlift_jvm_guard guard;
        if (found.code == KERNLIFT_GOTO)
            at = found.operand;
        else if (found.code == KERNLIFT_CHECKCAST)
            at = found.next;
        else if (kernlift_jvm_names(flow->method, found, KERNLIFT_GETSTATIC, "$assertionsDisabled"))
            at = kernlift_jvm_decode(flow->method, found.next).next;
        else if (kernlift_jvm_guard_at(flow->method, at, &guard))
            at = guard.loop;
        else
            break;
    }
    return at;
}

/* Fills in the flow's targets, and gives their number. A branch has the one for its pair's first test
 * first. A switch has its default last, and no case that is the same. */
KERNLIFT_JVM_COLD int kernlift_jvm_successors(const kernlift_jvm_flow *flow, int at) {
    const kernlift_jvm_instruction found = kernlift_jvm_decode(flow->method, at);
    int count = 0;
    if (at == flow->exit || found.code == KERNLIFT_ATHROW || found.code == KERNLIFT_GOTO ||
        kernlift_jvm_is_in(found.code, KERNLIFT_IRETURN, KERNLIFT_RETURN) || found.next >= flow->method->code_size + kernlift_jvm_is_switch(found.code))
        return 0;
    if (kernlift_jvm_is_branch(found.code)) {
        flow->targets[kernlift_jvm_is_negated(found.code)] = kernlift_jvm_landing(flow, found.operand);
        flow->targets[!kernlift_jvm_is_negated(found.code)] = kernlift_jvm_landing(flow, found.next);
        return 2;
    }
    if (kernlift_jvm_is_switch(found.code)) {
        const unsigned char *table = flow->method->code + found.operand;
        const int is_dense = found.code == KERNLIFT_TABLESWITCH, other = kernlift_jvm_landing(flow, at + kernlift_jvm_s4(table));
        for (int number = 0; number < kernlift_jvm_case_count(table, found.code); number++) {
            flow->keys[count] = is_dense ? kernlift_jvm_s4(table + 4) + number : kernlift_jvm_s4(table + 8 + 8 * number);
            flow->targets[count] = kernlift_jvm_landing(flow, at + kernlift_jvm_s4(table + 12 + (is_dense ? 4 : 8) * number));
            count += flow->targets[count] != other;
        }
        flow->targets[count] = other;
        return count + 1;
    }
    flow->targets[0] = kernlift_jvm_landing(flow, found.next);
    return 1;
}

/* For each instruction, whether all ways from it lead to a throw. */
KERNLIFT_JVM_COLD const char *kernlift_jvm_throwing(kernlift_jvm *jvm, const kernlift_jvm_flow *flow) {
    char *throws = KERNLIFT_JVM_NEW(jvm, char, flow->method->code_size + 1);
    int *starts = KERNLIFT_JVM_NEW(jvm, int, flow->method->code_size), count = 0;
    for (int at = 0; at < flow->method->code_size && !jvm->unread; at = kernlift_jvm_decode(flow->method, at).next) starts[count++] = at;
    for (int is_complete = 0; !is_complete++;) {
        for (int number = count; number-- > 0;) {
            const int at = starts[number];
            int left = kernlift_jvm_successors(flow, at);
            int does = left > 0 || (at != flow->exit && flow->method->code[at] == KERNLIFT_ATHROW);
            while (left-- > 0) does &= throws[flow->targets[left]];
            if (does && !throws[at]) throws[at] = 1, is_complete = 0;
        }
    }
    return throws;
}

/* Whether the code from `start` on may read what a slot holds there. `marks` are below `slot + 1`. */
KERNLIFT_JVM_COLD int kernlift_jvm_is_live(const kernlift_jvm_flow *flow, int start, int slot, int *marks, int *waiting) {
    const unsigned char *handlers = flow->method->handlers;
    int count = 0;
    marks[waiting[count++] = kernlift_jvm_landing(flow, start)] = slot + 1;
    while (count > 0) {
        const int at = waiting[--count];
        const kernlift_jvm_instruction found = kernlift_jvm_decode(flow->method, at);
        const int ways = kernlift_jvm_is_store(found.code) && found.operand == slot ? 0 : kernlift_jvm_successors(flow, at);
        if ((kernlift_jvm_is_load(found.code) || found.code == KERNLIFT_IINC) && found.operand == slot) return 1;
        for (int number = 0; number < ways + kernlift_jvm_u2(handlers); number++) {
            const unsigned char *handler = handlers + 2 + 8 * (number < ways ? 0 : number - ways);
            const int next = number < ways ? flow->targets[number] :
                kernlift_jvm_is_in(at, kernlift_jvm_u2(handler), kernlift_jvm_u2(handler + 2) - 1) ? kernlift_jvm_u2(handler + 4) : at;
            if (marks[next] <= slot) marks[waiting[count++] = next] = slot + 1;
        }
    }
    return 0;
}

#endif
