/* Reads the PTX that nvcc has made of a file. Every operand becomes a register, constants and addresses too. */
#ifndef TESTKIT_PTX_MODULE_H
#define TESTKIT_PTX_MODULE_H

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

namespace ptx {

/* A word of up to eight letters as a number, for a `switch`. */
constexpr uint64_t word(const char *text) { return *text ? word(text + 1) << 8 | *text : 0; }

struct Type {
    char kind; /* b, u, s, f or p */
    int bits;
};

struct Instruction {
    std::string text, label;
    uint64_t name = 0, space = 0;
    std::vector<uint64_t> modifiers;
    std::vector<Type> types;
    std::vector<std::vector<int>> operands; /* a vector has several registers */
    int64_t offset = 0;                     /* of an address */
    int guard = -1;
    bool is_negated = false;
    int target = 0, meeting = -1; /* of a branch, and where its two ways join */

    bool has(const char *modifier) const { return std::count(modifiers.begin(), modifiers.end(), word(modifier)) > 0; }
};

struct Entry {
    int start = 0;
    std::vector<std::pair<size_t, size_t>> parameters; /* offsets and sizes */
};

inline std::vector<std::string> split(std::string text, const char *separators) {
    std::replace_if(text.begin(), text.end(), [&](char letter) { return strchr(separators, letter); }, ' ');
    std::istringstream stream(text);
    std::vector<std::string> words;
    for (std::string next; stream >> next;) words.push_back(next);
    return words;
}

struct Module {
    std::vector<Instruction> code;
    std::map<std::string, Entry> entries;
    std::map<std::string, int> registers, labels;
    std::map<int, uint64_t> constants;
    std::map<uint64_t, size_t> sizes; /* of the shared, the local and the parameter space */

    explicit Module(std::istream &file) {
        Entry function, *entry = &function;
        for (std::string line; std::getline(file, line);) {
            line = line.substr(0, line.find("//"));
            const auto words = split(line, "(),;{}[]=");
            const auto has = [&](const char *wanted) { return std::count(words.begin(), words.end(), wanted) > 0; };
            if (words.empty()) continue;
            if (has(".entry") || has(".func")) {
                entry = has(".entry") ? &entries[words.back()] : &function;
                entry->start = (int)code.size();
            } else if (words[0] == ".param") {
                if (entry->start == (int)code.size()) entry->parameters.push_back(declare(words));
            } else if (has(".shared") || has(".local") || has(".global") || has(".const")) {
                declare(words);
            } else if (words[0].back() == ':') {
                labels[words[0].substr(0, words[0].size() - 1)] = (int)code.size();
            } else if (words[0][0] != '.' && (line.find(';') != line.npos || words[0].rfind("call", 0) == 0)) {
                add_instruction(line.substr(0, line.find(';')).substr(line.find(words[0])));
            }
        }
        for (Instruction &branch : code) branch.target = labels[branch.label];
        find_meetings();
    }

    int register_of(const std::string &name) {
        const int number = registers.emplace(name, (int)registers.size()).first->second;
        if (name.size() > 2 && name[0] == '0' && strchr("fd", name[1]))
            constants[number] = strtoull(&name[2], nullptr, 16);
        else if (isdigit(name[0]) || name[0] == '-')
            constants[number] = strtoull(name.c_str(), nullptr, 0);
        return number;
    }

    /* Gives a variable its place, as in `.shared .align 4 .b8 tile 1024`. Any further words are its bytes. */
    std::pair<size_t, size_t> declare(const std::vector<std::string> &words) {
        uint64_t space = 0;
        size_t at = 0, size = 1;
        for (; words[at][0] == '.' || isdigit(words[at][0]); at++) {
            const char *text = words[at].c_str() + 1;
            if (!space && words[at] != ".visible") space = word(text);
            if (words[at][0] == '.' && isdigit(text[1])) size = atoi(text + 1) / 8;
        }
        if (at + 1 < words.size()) size *= atoi(words[at + 1].c_str());
        uint64_t &place = constants[register_of(words[at])];
        if (space == word("global") || space == word("const")) {
            char *bytes = (char *)calloc(size + 8, 1);
            place = (uint64_t)bytes;
            while (++at + 1 < words.size()) *bytes++ = (char)atoi(words[at + 1].c_str());
        } else {
            place = sizes[space];
            sizes[space] += (size + 15) / 16 * 16;
        }
        return {place, size};
    }

    void add_instruction(std::string line) {
        Instruction made;
        made.text = line;
        if (line[0] == '@') {
            made.is_negated = line[1] == '!';
            made.guard = register_of(split(line, "@!")[0]);
            line = line.substr(line.find(' ') + 1);
        }
        const std::string head = split(line, ";")[0];
        for (const std::string &part : split(head, ".")) {
            const uint64_t key = word(part.c_str());
            if (!made.name) made.name = key;
            else if (part == "pred") made.types.push_back({'p', 1});
            else if (strchr("busf", part[0]) && isdigit(part[1])) made.types.push_back({part[0], atoi(&part[1])});
            else if (part == "global" || part == "shared" || part == "local" || part == "param" || part == "const") made.space = key;
            else made.modifiers.push_back(key);
        }
        bool is_in_vector = false;
        for (const std::string &operand : split(line.substr(head.size()), ",;")) {
            if (!is_in_vector) made.operands.emplace_back();
            is_in_vector = (is_in_vector || operand[0] == '{') && operand.back() != '}';
            if (operand.find('+') != operand.npos) made.offset = atoll(&operand[operand.find('+') + 1]);
            for (const std::string &name : split(operand.substr(0, operand.find('+')), "{}[]|"))
                made.operands.back().push_back(register_of(name));
            made.label = operand;
        }
        code.push_back(made);
    }

    /* Finds each instruction's immediate post-dominator, by the method of Cooper, Harvey and Kennedy. */
    void find_meetings() {
        const int end = (int)code.size();
        std::vector<std::vector<int>> next(end), previous(end + 1);
        for (int at = 0; at < end; at++) {
            const bool jumps = code[at].name == word("bra"), returns = code[at].name == word("ret");
            if (jumps || returns) next[at].push_back(jumps ? code[at].target : end);
            if (!(jumps || returns) || code[at].guard >= 0) next[at].push_back(at + 1);
            for (int later : next[at]) previous[later].push_back(at);
        }
        std::vector<int> order, rank(end + 1, -1), meeting(end + 1, -1);
        const std::function<void(int)> visit = [&](int at) {
            rank[at] = 0;
            for (int earlier : previous[at])
                if (rank[earlier] < 0) visit(earlier);
            rank[at] = (int)order.size();
            order.push_back(at);
        };
        visit(meeting[end] = end);
        for (bool has_changed = true; std::exchange(has_changed, false);) {
            for (auto at = order.rbegin() + 1; at != order.rend(); ++at) {
                int found = -1;
                for (int other : next[*at]) {
                    if (meeting[other] < 0) continue;
                    if (found < 0) found = other;
                    while (found != other) rank[found] < rank[other] ? found = meeting[found] : other = meeting[other];
                }
                has_changed |= meeting[*at] != found;
                code[*at].meeting = meeting[*at] = found;
            }
        }
    }
};

} // namespace ptx

#endif
