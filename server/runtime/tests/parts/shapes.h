TEST(a_grid_covers_its_iterations_within_every_limit) {
    const long long sizes[] = {1, 2, 9, 100, 70000}, limits[3] = {256, 16, 4};
    for (int number = 0; number < 3 * 125; number++) {
        const long long counts[3] = {sizes[number % 5], sizes[number / 5 % 5], sizes[number / 25 % 5]};
        kernlift_geometry grid;
        call.unit.group = 8 << 3 * (number / 125);
        CHECK(kernlift_choose_grid(&call, KERNLIFT_BY_AXES, counts, 200, limits, &grid));
        CHECK(grid.group[0] * grid.group[1] * grid.group[2] <= kernlift_min(200, call.unit.group));
        for (int at = 0; at < 3; at++)
            CHECK(grid.group[at] <= limits[at] && grid.groups[at] == kernlift_ceil_div(counts[at], grid.group[at]));
    }
}

TEST(tiles_keep_the_size_of_their_file_or_fail) {
    const long long counts[3] = {100, 100, 1}, limits[3] = {1024, 1024, 64};
    kernlift_geometry grid;
    call.unit.group = 64;
    CHECK(kernlift_choose_grid(&call, KERNLIFT_BY_SQUARES, counts, 64, limits, &grid) && grid.group[0] == 8 && grid.group[1] == 8);
    CHECK(!kernlift_choose_grid(&call, KERNLIFT_BY_TILES, counts, 32, limits, &grid) && has_failed_with("in groups of 64"));
}

TEST(a_reduction_has_the_same_chunks_for_any_number_of_cores) {
    const long long counts[3] = {100000, 1, 1};
    kernlift_array partials;
    kernlift_geometry few, many;
    kernlift_declare_partials(&call, &partials, 8, KERNLIFT_BY_SHARES, counts[0]);
    CHECK(kernlift_choose_chunks(&call, KERNLIFT_BY_SHARES, counts, 2, &few));
    CHECK(kernlift_choose_chunks(&call, KERNLIFT_BY_SHARES, counts, 96, &many));
    CHECK(few.groups[0] == many.groups[0] && partials.end == few.groups[0]);
}

TEST(the_waves_of_a_wavefront_hold_each_iteration_once) {
    const long long rows = 7, columns = 5, skew = 2;
    long long count = 0;
    for (long long wave = 0; wave < columns + skew * (rows - 1); wave++)
        for (long long row = kernlift_first_row(wave, skew, columns); row < kernlift_end_row(wave, skew, rows); row++, count++)
            CHECK(wave - skew * row >= 0 && wave - skew * row < columns);
    CHECK(count == rows * columns);
}
