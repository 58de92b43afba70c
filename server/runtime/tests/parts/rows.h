TEST(rows_are_packed_in_address_order_and_share_what_overlaps) {
    short values[40] = {0}, *pointers[3] = {values + 30, values + 2, values};
    intptr_t image[3] = {0};
    kernlift_array table, rows;
    declare(&table, "m", pointers, sizeof *pointers, KERNLIFT_IN, 0);
    kernlift_declare_rows(&call, &rows, "m[]", &table, sizeof *values, KERNLIFT_IN, NULL);
    kernlift_cover_row(&rows, &pointers[0], 1, 5);
    kernlift_cover_row(&rows, &pointers[1], 0, 4);
    kernlift_touch_row(&rows, &pointers[2], &values[3]);
    CHECK(kernlift_check_ranges(&call) && rows.host.segment_count == 2 && rows.host.size == 8 * sizeof *values);
    kernlift_patch(&table, (unsigned char *)image, 1);
    CHECK(image[0] == 3 && image[1] == 0 && image[2] == -2);
    kernlift_patch(&table, (unsigned char *)image, 0);
    CHECK(memcmp(image, pointers, sizeof image) == 0);
}

TEST(written_rows_may_not_grow_into_each_other_during_an_inspection) {
    int values[20] = {0}, *pointers[2] = {values, values + 10};
    kernlift_array table, rows;
    kernlift_inspection inspection;
    declare(&table, "m", pointers, sizeof *pointers, KERNLIFT_IN, 0);
    kernlift_declare_rows(&call, &rows, "m[]", &table, sizeof *values, KERNLIFT_UPDATE, "i4");
    kernlift_cover_row(&rows, &pointers[1], 0, 2);
    kernlift_begin_inspection(&call, &inspection);
    kernlift_touch_row(&rows, &pointers[0], &values[9]);
    CHECK(kernlift_ok(&call));
    kernlift_touch_row(&rows, &pointers[0], &values[15]);
    CHECK(has_failed_with("two rows of m[] overlap"));
}
