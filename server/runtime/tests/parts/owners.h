/* The device of each of 12 iterations, which go through an array that is dealt out to 3 devices. */
static const char *owners_of(long long cycle, long long first, long long stride) {
    static kernlift_block block;
    static char devices[13];
    static float values[12];
    kernlift_array array;
    memset(&block, 0, sizeof block);
    memset(&call.parts, 0, sizeof call.parts);
    block.device_count = 3;
    call.block = &block;
    call.arrays = NULL;
    call.parts.count = 12;
    kernlift_distribute(&block, values, cycle, 1);
    declare(&array, "v", values, sizeof *values, KERNLIFT_IN, 12);
    kernlift_goes_with(&array, first, stride, 0);
    kernlift_measure(&array);
    kernlift_measure_distributions(&call);
    for (; call.parts.from < 12; call.parts.from += call.parts.length) {
        kernlift_choose_partition(&call);
        memset(devices + call.parts.from, '0' + call.device, (size_t)kernlift_min(call.parts.length, 12 - call.parts.from));
    }
    return devices;
}

TEST(an_iteration_goes_to_the_device_of_its_element) {
    CHECK(strcmp(owners_of(0, 0, 1), "000011112222") == 0);
    CHECK(strcmp(owners_of(0, 11, -1), "222211110000") == 0);
    CHECK(strcmp(owners_of(2, 0, 1), "001122001122") == 0);
}
