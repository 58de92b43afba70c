TEST(a_sparse_table_keeps_keys_that_lie_far_apart) {
    kernlift_sparse table = {NULL, 0, 0};
    for (uint64_t key = 0; key < 300; key++) *kernlift_sparse_at(&table, key << 40 | key) = key + 1;
    for (uint64_t key = 0; key < 300; key++) CHECK(*kernlift_sparse_at(&table, key << 40 | key) == key + 1);
    CHECK(*kernlift_sparse_at(&table, 5) == 0 && table.used == 300);
}

TEST(iterations_may_share_an_element_until_one_writes_it) {
    int grid[4][5] = {{0}};
    kernlift_array array;
    declare(&array, "grid", grid, sizeof(int), KERNLIFT_UPDATE, 0);
    kernlift_columns(&array, 5);
    kernlift_record(&array, &grid[0][0], -2, 1);
    kernlift_record(&array, &grid[0][0], -2, 0);
    kernlift_record(&array, &grid[2][3], -1, 0);
    kernlift_record(&array, &grid[2][3], 0, 0);
    CHECK(kernlift_ok(&call));
    kernlift_record(&array, &grid[2][3], 7, 1);
    CHECK(has_failed_with("grid[2][3] is used by iterations -1 and 7"));
}

TEST(ranges_may_touch_and_inputs_may_overlap) {
    float values[30] = {0};
    kernlift_array a, b, c;
    declare(&a, "a", values, 4, KERNLIFT_IN, 15);
    declare(&b, "b", values + 5, 4, KERNLIFT_IN, 15);
    declare(&c, "c", values + 20, 4, KERNLIFT_OUT, 10);
    CHECK(kernlift_check_ranges(&call));
    kernlift_cover(&b, 0, 16);
    CHECK(!kernlift_check_ranges(&call) && has_failed_with("b and c overlap"));
}

TEST(memory_that_is_not_mapped_does_not_exist) {
    CHECK(kernlift_exists(&call, "x", &call, sizeof call));
    CHECK(!kernlift_exists(&call, "y", (const void *)16, 4) && has_failed_with("not all of y"));
}
