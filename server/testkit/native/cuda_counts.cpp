/* Lets the stand-in device run what nvcc has compiled, a warp at a time, and count what that takes. Link it with
 * cuda_host.cpp in place of CUDA's library. TESTKIT_PTX names the PTX of the program's one .cu file.
 *
 * At the program's end it prints a line of these totals:
 *   sectors        the 32-byte sectors of global memory that each request of a warp touches
 *   traffic        those that remain if a block reads each only once, as its cache lets it
 *   passes         through shared memory, which serves one word of each of its 32 banks at a time
 *   conflicts      the passes that requests would not need if their words lay in different banks
 *   instructions   of PTX, for each warp
 *   lanes          the threads that take part in those */
#include <cfenv>
#include <fstream>
#include <unordered_set>

#include "ptx_arithmetic.h"

using namespace ptx;

namespace {

const int warp_size = 32;

struct Totals {
    unsigned long long sectors, traffic, passes, conflicts, instructions, lanes;

    ~Totals() {
        fprintf(stderr, "counts sectors=%llu traffic=%llu passes=%llu conflicts=%llu instructions=%llu lanes=%llu\n", sectors,
                traffic, passes, conflicts, instructions, lanes);
    }
} totals;

void keep_distinct(std::vector<uint64_t> &items) {
    std::sort(items.begin(), items.end());
    items.erase(std::unique(items.begin(), items.end()), items.end());
}

std::unordered_set<uint64_t> read_by_block;

void count_global(std::vector<uint64_t> &sectors, bool loads) {
    keep_distinct(sectors);
    totals.sectors += sectors.size();
    for (uint64_t sector : sectors) totals.traffic += !loads || read_by_block.insert(sector).second;
}

void count_shared(std::vector<uint64_t> &words) {
    size_t in_bank[32] = {}, passes = 0;
    keep_distinct(words);
    for (uint64_t number : words) passes = std::max(passes, ++in_bank[number % 32]);
    totals.passes += passes;
    totals.conflicts += passes - (words.size() + 31) / 32;
}

Module &module() {
    static std::ifstream file(getenv("TESTKIT_PTX"));
    static Module read(file);
    return read;
}

alignas(128) char shared_memory[1 << 20], parameter_memory[1 << 16];

#define EACH_LANE(mask) \
    for (int lane = 0; lane < warp_size; lane++) if ((mask) >> lane & 1)

/* The threads that a branch has parted go on one side after the other, until the two meet. */
struct Way {
    int next, meeting;
    unsigned mask;
};

struct Warp {
    std::vector<uint64_t> registers = std::vector<uint64_t>(module().registers.size() * warp_size);
    std::vector<char> local_memory = std::vector<char>(module().sizes[word("local")] * warp_size);
    std::vector<Way> ways;

    Warp() {
        for (const auto &[number, value] : module().constants) EACH_LANE(~0u) at(number, lane) = value;
    }

    uint64_t &at(int number, int lane) { return registers[number * warp_size + lane]; }

    void set(const std::string &name, int lane, dim3 value) {
        const std::pair<const char *, unsigned> parts[] = {{".x", value.x}, {".y", value.y}, {".z", value.z}};
        for (const auto &[axis, number] : parts) {
            const auto found = module().registers.find(name + axis);
            if (found != module().registers.end()) at(found->second, lane) = number;
        }
    }

    uint64_t start_of(uint64_t space, int lane) {
        if (space == word("local")) return (uint64_t)local_memory.data() + local_memory.size() / warp_size * lane;
        return (uint64_t)(space == word("shared") ? shared_memory : space == word("param") ? parameter_memory : nullptr);
    }

    void access(const Instruction &instruction, unsigned mask) {
        const bool loads = instruction.name == word("ld"), has_result = loads || instruction.name == word("atom");
        const auto &operands = instruction.operands;
        const std::vector<int> &values = operands[!has_result];
        const size_t size = instruction.types[0].bits / 8;
        std::vector<uint64_t> sectors, words;
        EACH_LANE(mask) {
            uint64_t address = at(operands[has_result][0], lane) + instruction.offset;
            if (instruction.space == word("shared")) address = (uint32_t)address;
            address += start_of(instruction.space, lane);
            if (address % (size * values.size()) != 0) unsupported(instruction);
            for (int value : values) {
                uint64_t in[4] = {};
                memcpy(in, (void *)address, size);
                if (address - (uint64_t)shared_memory < sizeof shared_memory)
                    words.insert(words.end(), {address / 4, (address + size - 1) / 4});
                else if (instruction.space != word("param") && instruction.space != word("const"))
                    /* A warp's local words lie side by side in global memory. */
                    sectors.push_back(address - start_of(word("local"), lane) < local_memory.size() / warp_size
                                          ? (address - start_of(word("local"), lane)) / 4 * 4 + lane / 8 : address / 32);
                for (size_t next = has_result + 1; next < operands.size(); next++) in[next - has_result] = at(operands[next][0], lane);
                if (!loads) {
                    const uint64_t stored = instruction.name == word("st") ? at(value, lane) : computed(instruction, instruction.modifiers.back(), in);
                    memcpy((void *)address, &stored, size);
                }
                if (has_result) at(value, lane) = integer(in[0], instruction.types[0]);
                address += size;
            }
        }
        count_global(sectors, loads);
        count_shared(words);
    }

    void shuffle(const Instruction &instruction, unsigned mask) {
        const auto &operands = instruction.operands;
        uint64_t before[warp_size];
        EACH_LANE(~0u) before[lane] = at(operands[1][0], lane);
        if (!instruction.has("down") && !instruction.has("idx")) unsupported(instruction);
        EACH_LANE(mask) {
            const uint32_t source = (uint32_t)at(operands[2][0], lane) + (instruction.has("down") ? lane : 0);
            at(operands[0][0], lane) = before[source < warp_size ? source : lane];
        }
    }

    void compute(const Instruction &instruction, unsigned mask) {
        const auto &operands = instruction.operands;
        const int rounding = instruction.has("rm") ? FE_DOWNWARD : instruction.has("rp") ? FE_UPWARD : instruction.has("rz") ? FE_TOWARDZERO : 0;
        if (instruction.types.empty()) unsupported(instruction);
        const int bits = instruction.types[0].bits, part_in = bits / operands[1].size(), part_out = bits / operands[0].size();
        if (rounding) fesetround(rounding);
        EACH_LANE(mask) {
            uint64_t in[4] = {};
            for (size_t next = 1; next < operands.size(); next++) in[next - 1] = at(operands[next][0], lane);
            /* A `mov` packs and unpacks vectors. */
            for (size_t part = 1; part < operands[1].size(); part++)
                in[0] = integer(in[0], {'u', (int)part * part_in}) | at(operands[1][part], lane) << part * part_in;
            const uint64_t result = instruction.name != word("cvta")
                                        ? computed(instruction, instruction.name, in)
                                        : in[0] + (instruction.has("to") ? -1 : 1) * start_of(instruction.space, lane);
            for (size_t part = 0; part < operands[0].size(); part++) at(operands[0][part], lane) = result >> part * part_out;
        }
        if (rounding) fesetround(FE_TONEAREST);
    }

    void branch(int target, int meeting, unsigned mask) {
        const Way way = ways.back();
        if (mask == 0) return;
        ways.back().next = mask == way.mask ? target : meeting;
        if (mask != way.mask) ways.insert(ways.end(), {{way.next, meeting, way.mask & ~mask}, {target, meeting, mask}});
    }

    /* Returns whether it has stopped at a barrier. */
    bool run() {
        const std::vector<Instruction> &code = module().code;
        while (!ways.empty()) {
            if (ways.back().next == ways.back().meeting) {
                ways.pop_back();
                continue;
            }
            const Instruction &instruction = code[ways.back().next++];
            unsigned mask = ways.back().mask;
            totals.instructions++;
            totals.lanes += __popc(mask);
            if (instruction.guard >= 0) EACH_LANE(mask) mask ^= unsigned((at(instruction.guard, lane) & 1) == instruction.is_negated) << lane;
            switch (instruction.name) {
            case word("bar"): if (instruction.has("warp")) break; else return true;
            case word("bra"): branch(instruction.target, instruction.meeting, mask); break;
            case word("ret"): branch((int)code.size(), (int)code.size(), mask); break;
            case word("ld"): case word("st"): case word("atom"): case word("red"): access(instruction, mask); break;
            case word("shfl"): shuffle(instruction, mask); break;
            default: compute(instruction, mask);
            }
        }
        return false;
    }
};

void run_grid(const Entry &entry, dim3 grid, dim3 block, void **values) {
    const unsigned threads = block.x * block.y * block.z;
    const auto coordinates = [](size_t number, dim3 size) { return dim3(number % size.x, number / size.x % size.y, number / size.x / size.y); };
    std::vector<Warp> warps((threads + warp_size - 1) / warp_size);
    for (const auto &[offset, size] : entry.parameters) memcpy(parameter_memory + offset, *values++, size);
    for (unsigned thread = 0; thread < threads; thread++)
        for (const auto &[name, value] : {std::pair("%tid", coordinates(thread, block)), {"%ntid", block}, {"%nctaid", grid}})
            warps[thread / warp_size].set(name, thread % warp_size, value);
    for (size_t number = 0; number < size_t(grid.x) * grid.y * grid.z; number++) {
        unsigned left = threads;
        read_by_block.clear();
        for (Warp &warp : warps) {
            EACH_LANE(~0u) warp.set("%ctaid", lane, coordinates(number, grid));
            warp.ways = {{entry.start, (int)module().code.size(), left < warp_size ? (1u << left) - 1 : ~0u}};
            left -= warp_size;
        }
        for (bool any_waits = true; std::exchange(any_waits, false);)
            for (Warp &warp : warps) any_waits |= warp.run();
    }
}

std::map<const void *, std::string> &kernel_names() {
    static std::map<const void *, std::string> names;
    return names;
}

dim3 pushed_grid, pushed_block;

} // namespace

/* What nvcc's code for the host calls. */
extern "C" {
void *__cudaRegisterFatBinary(void *binary) { return binary; }
void __cudaRegisterFatBinaryEnd(void *) {}
void __cudaUnregisterFatBinary(void *) {}
char __cudaInitModule(void *) { return 0; }
void __cudaRegisterFunction(void *, const void *kernel, char *, const char *name) { kernel_names()[kernel] = name; }
int __cudaPushCallConfiguration(dim3 grid, dim3 block) { return pushed_grid = grid, pushed_block = block, 0; }
int __cudaPopCallConfiguration(dim3 *grid, dim3 *block) { return *grid = pushed_grid, *block = pushed_block, 0; }
int __cudaGetKernel(const void **handle, const void *kernel) { return *handle = kernel, 0; }
int __cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **values) {
    return run_grid(module().entries.at(kernel_names().at(kernel)), grid, block, values), 0;
}
int cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **values) { return __cudaLaunchKernel(kernel, grid, block, values); }

/* Nothing here is built with AddressSanitizer. */
void __asan_poison_memory_region(const volatile void *, size_t) {}
void __asan_unpoison_memory_region(const volatile void *, size_t) {}
}
