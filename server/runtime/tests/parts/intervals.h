/* The addresses from 1 to 64 in a set, as bits. Fails unless its items are in order, and apart. */
static uint64_t bits_of(const kernlift_intervals *set) {
    uint64_t bits = 0;
    for (int at = 0; at < set->count; at++) {
        CHECK(set->items[at].start < set->items[at].end && (at == 0 || set->items[at - 1].end < set->items[at].start));
        for (uintptr_t address = set->items[at].start; address < set->items[at].end; address++) bits |= (uint64_t)1 << (address - 1);
    }
    return bits;
}

TEST(sets_of_intervals_agree_with_sets_of_bits) {
    kernlift_intervals sets[2] = {{NULL, 0, 0}, {NULL, 0, 0}};
    uint64_t bits[2] = {0, 0};
    for (int round = 0; round < 5000; round++) {
        const int which = rand() % 2, adds = rand() % 2, size = 1 + rand() % 9, start = rand() % (65 - size);
        const uint64_t changed = (((uint64_t)1 << size) - 1) << start;
        const kernlift_interval range = kernlift_interval_at((uintptr_t)start + 1, (size_t)size);
        kernlift_intervals both, rest;
        CHECK(kernlift_meets_any(&sets[which], range) == ((bits[which] & changed) != 0));
        (adds ? kernlift_add_interval : kernlift_remove_interval)(&sets[which], range);
        bits[which] = adds ? bits[which] | changed : bits[which] & ~changed;
        both = kernlift_within(&sets[0], &sets[1]);
        rest = kernlift_outside(&sets[0], &sets[1]);
        CHECK(bits_of(&sets[which]) == bits[which]);
        CHECK(bits_of(&both) == (bits[0] & bits[1]) && bits_of(&rest) == (bits[0] & ~bits[1]));
        kernlift_clear(&both);
        kernlift_clear(&rest);
    }
}

TEST(two_columns_of_a_matrix_are_two_sets_of_strips) {
    kernlift_intervals list = {NULL, 0, 0};
    kernlift_strips first, second;
    for (uintptr_t row = 1000; row < 1600; row += 100) {
        kernlift_add_interval(&list, kernlift_interval_at(row, 8));
        kernlift_add_interval(&list, kernlift_interval_at(row + 40, 4));
    }
    first = kernlift_take_strips(&list, 0);
    second = kernlift_take_strips(&list, 1);
    CHECK(first.width == 8 && first.pitch == 100 && first.count == 6);
    CHECK(second.width == 4 && second.pitch == 100 && second.count == 6);
    CHECK(kernlift_take_strips(&list, 2).width == 0);
}

TEST(a_memo_is_dropped_when_what_it_read_is_written_or_it_is_too_old) {
    kernlift_memo *memos = NULL;
    int count = 0;
    for (uintptr_t number = 1; number <= KERNLIFT_MAX_MEMOS + 1; number++) {
        kernlift_memo *memo = (kernlift_memo *)calloc(1, sizeof *memo);
        kernlift_add_interval(&memo->read, kernlift_interval_at(100 * number, 10));
        kernlift_add_memo(&memos, memo);
    }
    kernlift_forget(&memos, kernlift_interval_at(309, 91));
    for (const kernlift_memo *memo = memos; memo; memo = memo->next, count++)
        CHECK(memo->read.items->start != 100 && memo->read.items->start != 300);
    CHECK(count == KERNLIFT_MAX_MEMOS - 1);
}
