TEST(staging_is_kept_from_its_second_use_and_never_given_twice) {
    const size_t size = 3 << 20;
    unsigned char *kept, *other;
    kernlift_device_driver()->memory = 8.0 * 2 * size;
    kernlift_free_staging(kernlift_take_staging(&call, size));
    CHECK(!kernlift_spare_staging_1.all[0].item);
    kernlift_free_staging(kept = kernlift_take_staging(&call, size));
    CHECK(kernlift_take_staging(&call, size) == kept && (other = kernlift_take_staging(&call, size)) != kept);
    kept[size - 1] = other[size - 1] = 1;
    kernlift_free_staging(kept);
    kernlift_free_staging(other);
}

TEST(sizes_that_no_longer_come_make_room_within_the_limit) {
    kernlift_device_driver()->memory = 8.0 * (5 << 20);
    for (size_t size = 2 << 20; size < (2 << 20) + 40; size++) {
        double bytes = 0;
        int is_kept = 0;
        for (int round = 0; round < 5; round++) kernlift_free_staging(kernlift_take_staging(&call, size));
        for (const kernlift_spare *spare = kernlift_spare_staging_1.all; spare < kernlift_spare_staging_1.all + KERNLIFT_SPARES; spare++)
            if (spare->item) bytes += (double)spare->size, is_kept |= spare->size == size;
        CHECK(is_kept && bytes <= 5 << 20);
    }
}
