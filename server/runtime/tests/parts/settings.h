TEST(a_size_has_digits_and_perhaps_a_unit) {
    CHECK(kernlift_parse_bytes("700") == 700 && kernlift_parse_bytes("2k") == 2048 && kernlift_parse_bytes("3G") == 3221225472.0);
    CHECK(kernlift_parse_bytes("2kb") == 0 && kernlift_parse_bytes("-1") == 0 && kernlift_parse_bytes("M") == 0);
}

TEST(devices_are_chosen_by_index_or_by_the_next_such_name) {
    static kernlift_choice choice = {{"Radeon 4090", "Fast, Inc. GPU", "Radeon 550"}, 3, {0}, 0};
    kernlift_choose_wanted(&call, &choice, "fast, inc");
    CHECK(choice.chosen_count == 1 && choice.chosen[0] == 1);
    choice.chosen_count = 0;
    kernlift_choose_wanted(&call, &choice, "4090 , radeon,1");
    CHECK(choice.chosen_count == 3 && choice.chosen[0] == 0 && choice.chosen[1] == 2 && choice.chosen[2] == 1);
}

static int follows(const char *format, ...) {
    static kernlift_block block;
    va_list values;
    int is_known;
    va_start(values, format);
    is_known = kernlift_follow_format(&block, format, &values) && va_arg(values, int) == 99;
    va_end(values);
    return is_known;
}

TEST(a_format_is_followed_past_each_argument) {
    CHECK(follows("%% %-*.*s %lld %zu %5.2f %Lg %c %p", 3, 2, "text", 1LL, sizeof call, 1.0, 1.0L, 'c', NULL, 99));
    CHECK(!follows("%n", NULL, 99) && !follows("%1$d", 1, 99) && !follows("%ls", NULL, 99) && !follows("%", 99));
}
