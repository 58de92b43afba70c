/* What PTX's instructions compute in one thread. A register holds its value in its low bits. */
#ifndef TESTKIT_PTX_ARITHMETIC_H
#define TESTKIT_PTX_ARITHMETIC_H

#include <cmath>
#include <cstdio>

#include "cuda_runtime.h"
#include "ptx_module.h"

namespace ptx {

[[noreturn]] inline void unsupported(const Instruction &instruction) {
    fprintf(stderr, "testkit: cannot run %s\n", instruction.text.c_str());
    abort();
}

inline __int128 integer(uint64_t bits, Type type) {
    const int spare = 64 - type.bits;
    return type.kind == 's' ? (__int128)((int64_t)(bits << spare) >> spare) : (__int128)(bits << spare >> spare);
}

inline double real(uint64_t bits, Type type) { return type.bits == 32 ? __uint_as_float((unsigned)bits) : __longlong_as_double(bits); }

inline uint64_t encoded(double value, Type type) { return type.bits == 32 ? __float_as_uint((float)value) : __double_as_longlong(value); }

template <class Number> bool compare(const Instruction &instruction, Number a, Number b) {
    switch (instruction.modifiers[0]) {
    case word("eq"): return a == b;
    case word("ne"): return a < b || a > b;
    case word("lt"): case word("lo"): return a < b;
    case word("le"): case word("ls"): return a <= b;
    case word("gt"): case word("hi"): return a > b;
    case word("ge"): case word("hs"): return a >= b;
    case word("equ"): return !(a < b || a > b);
    case word("neu"): return a != b;
    case word("ltu"): return !(a >= b);
    case word("leu"): return !(a > b);
    case word("gtu"): return !(a <= b);
    case word("geu"): return !(a < b);
    case word("num"): return a == a && b == b;
    case word("nan"): return a != a || b != b;
    default: unsupported(instruction);
    }
}

/* A double has digits enough to round one operation on floats correctly. */
inline double on_reals(const Instruction &instruction, uint64_t name, double a, double b, double c) {
    switch (name) {
    case word("add"): return a + b;
    case word("sub"): return a - b;
    case word("mul"): return a * b;
    case word("div"): return a / b;
    case word("fma"): return instruction.types[0].bits == 32 ? fmaf((float)a, (float)b, (float)c) : fma(a, b, c);
    case word("neg"): return -a;
    case word("abs"): return fabs(a);
    case word("min"): return fmin(a, b);
    case word("max"): return fmax(a, b);
    case word("sqrt"): return sqrt(a);
    case word("rsqrt"): return 1 / sqrt(a);
    case word("rcp"): return 1 / a;
    case word("ex2"): return exp2(a);
    case word("lg2"): return log2(a);
    case word("copysign"): return copysign(b, a);
    default: unsupported(instruction);
    }
}

inline uint64_t on_integers(const Instruction &instruction, uint64_t name, const uint64_t in[4]) {
    const Type type = instruction.types[0];
    const __int128 a = integer(in[0], type), b = integer(in[1], type);
    const uint64_t pair = in[1] << 32 | (uint32_t)in[0], distance = std::min<uint32_t>(in[1], 64);
    const auto ones = [](uint64_t count) { return (uint64_t)(((__int128)1 << (count & 127)) - 1); };
    const auto product = [&] { return (uint64_t)((unsigned __int128)a * b >> (instruction.has("hi") ? type.bits : 0)); };
    switch (name) {
    case word("add"): return a + b;
    case word("sub"): return a - b;
    case word("mul"): return product();
    case word("mad"): return product() + in[2];
    case word("div"): return b ? a / b : -1;
    case word("rem"): return b ? a % b : -1;
    case word("neg"): return -a;
    case word("abs"): return a < 0 ? -a : a;
    case word("min"): return std::min(a, b);
    case word("max"): return std::max(a, b);
    case word("and"): return a & b;
    case word("or"): return a | b;
    case word("xor"): return a ^ b;
    case word("not"): return ~a;
    case word("shl"): return (unsigned __int128)a << distance;
    case word("shr"): return a >> distance;
    case word("shf"): return instruction.has("l") ? pair << (in[2] & 31) >> 32 : pair >> (in[2] & 31);
    case word("popc"): return __popcll(a);
    case word("clz"): return __clzll(a) - (64 - type.bits);
    case word("bfe"): return integer(a >> distance, {type.kind, (int)in[2]});
    case word("bfi"): return (b & ~(ones(in[3]) << (in[2] & 63))) | (a & ones(in[3])) << (in[2] & 63);
    case word("exch"): return b;
    case word("cas"): return a == b ? in[2] : a;
    case word("prmt"): {
        uint64_t result = 0;
        for (int at = 0; at < 4; at++) {
            const int8_t byte = (int8_t)(pair >> (in[2] >> 4 * at & 7) * 8);
            result |= (uint64_t)(uint8_t)(in[2] >> 4 * at & 8 ? byte >> 7 : byte) << 8 * at;
        }
        return result;
    }
    default: unsupported(instruction);
    }
}

inline uint64_t converted(const Instruction &instruction, uint64_t bits) {
    const Type to = instruction.types[0], from = instruction.types[1];
    if (from.kind != 'f') return to.kind == 'f' ? encoded((double)integer(bits, from), to) : (uint64_t)integer(integer(bits, from), to);
    double value = real(bits, from);
    if (instruction.has("rni")) value = nearbyint(value);
    if (instruction.has("rzi")) value = trunc(value);
    if (instruction.has("rmi")) value = floor(value);
    if (instruction.has("rpi")) value = ceil(value);
    if (to.kind == 'f') return encoded(instruction.has("sat") ? fmin(fmax(value, 0), 1) : value, to);
    const __int128 end = (__int128)1 << (to.bits - (to.kind == 's'));
    return value != value ? 0 : std::clamp<__int128>((__int128)std::clamp(value, -1e20, 1e20), to.kind == 's' ? -end : 0, end - 1);
}

/* The result of an instruction, or with another `name` that of an atomic one. */
inline uint64_t computed(const Instruction &instruction, uint64_t name, const uint64_t in[4]) {
    const Type type = instruction.types[0];
    if (name == word("mov")) return in[0];
    if (name == word("selp")) return in[2] & 1 ? in[0] : in[1];
    if (name == word("cvt")) return converted(instruction, in[0]);
    if (type.kind != 'f')
        return name == word("setp") ? compare(instruction, integer(in[0], type), integer(in[1], type)) : on_integers(instruction, name, in);
    const double a = real(in[0], type), b = real(in[1], type);
    return name == word("setp") ? compare(instruction, a, b) : encoded(on_reals(instruction, name, a, b, real(in[2], type)), type);
}

} // namespace ptx

#endif
