TEST(the_first_reason_is_kept_and_has_no_casts) {
    const int n = 5;
    CHECK(KERNLIFT_REQUIRE(&call, n > 0));
    CHECK(!KERNLIFT_REQUIRE(&call, (long long)n * (long long) n < 9));
    CHECK(!KERNLIFT_REQUIRE(&call, n > 0) && !kernlift_fail(&call, "later"));
    CHECK(strcmp(call.reason, "the check `n * n < 9` failed") == 0);
}

TEST(a_range_grows_to_either_side_of_its_base) {
    double values[20] = {0};
    kernlift_array array;
    declare(&array, "v", values + 10, sizeof *values, KERNLIFT_IN, 0);
    kernlift_touch(&array, (char *)&values[7] + 3);
    CHECK(array.first == -3 && array.end == -2);
    kernlift_note_address(&array, &values[15]);
    CHECK(kernlift_check_ranges(&call) && array.end == 6 && array.host.size == 9 * sizeof *values);
    kernlift_clip(&array, 6, 9);
    CHECK(array.first == 0 && array.end == 0);
}

TEST(a_range_beyond_the_address_space_fails) {
    kernlift_array array;
    declare(&array, "v", &call, 8, KERNLIFT_IN, LLONG_MAX);
    CHECK(!kernlift_check_ranges(&call) && has_failed_with("is too large"));
}

TEST(only_changed_numbers_are_stored) {
    const uint32_t before[3] = {1, 2, 3}, after[3] = {1, 0x502, 3};
    uint32_t host[3] = {7, 9, 9};
    kernlift_store_changes((unsigned char *)host, (const unsigned char *)before, (const unsigned char *)after, sizeof host, 4);
    CHECK(host[0] == 7 && host[1] == 0x502 && host[2] == 9);
}

TEST(a_row_of_a_table_slides_either_way) {
    const kernlift_parameter rows[] = {KERNLIFT_ARRAY("up", NULL, 4, KERNLIFT_IN, NULL, -1, 31, 3),
                                       KERNLIFT_ARRAY("down", NULL, 4, KERNLIFT_IN, NULL, 0, 10, -1)};
    const kernlift_portion portion = {2, 3, 10};
    kernlift_array arrays[2];
    for (int at = 0; at < 2; at++) {
        declare(&arrays[at], rows[at].name, arrays, 4, KERNLIFT_IN, 0);
        kernlift_narrow_to(&arrays[at], &rows[at], portion);
    }
    CHECK(arrays[0].part.first == 5 && arrays[0].part.end == 16);
    CHECK(arrays[1].part.first == 5 && arrays[1].part.end == 8);
}
