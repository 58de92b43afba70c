/* Whole runs in `auto`, on a device and a clock that are made up. */
#define START_SECONDS 0.08

/* A loop's work, and its seconds on either side. */
typedef struct {
    const char *name;
    double work, on_cpu, on_device;
    int exactness;
} mock_loop;

static struct {
    const char *device;
    int is_gpu, starts;
    int cold_launches; /* that are still to take three times as long */
    int waits;         /* the steps that could not have been queued */
    double began;
} mock;

/* Ends a process, and begins the next on this device. */
static void next_run(const char *device) {
    kernlift_close_ledgers();
    memset(&kernlift_ledgers_1, 0, sizeof kernlift_ledgers_1);
    memset(&kernlift_progress_1, 0, sizeof kernlift_progress_1);
    memset(kernlift_device_driver(), 0, sizeof(kernlift_driver));
    mock.device = device;
    mock.is_gpu = strcmp(device, "GPU") == 0;
    mock.starts = mock.waits = mock.cold_launches = 0;
    mock.began = mock_clock;
}

static void first_run(const char *device) {
    /* The user's own notes are not to be touched. */
    if (!kernlift_variable("KERNLIFT_CHOICES")) abort();
    next_run(device);
    remove(kernlift_notes_path());
}

static double run_seconds(void) { return mock_clock - mock.began; }

/* A kernel that the driver's cache has. */
static void have_built(const char *launcher) {
    kernlift_ledger *ledger = kernlift_ledger_of(&call);
    kernlift_timing_of(ledger, kernlift_hash_string(ledger->surroundings, launcher))->note.is_built = 1;
}

/* Returns whether the device has run it. */
static int run_step(kernlift_block *block, mock_loop loop) {
    kernlift_driver *driver = kernlift_device_driver();
    kernlift_call step;
    have_built("launcher");
    if (kernlift_begin_call(KERNLIFT_UNIT, "launcher", &step, block, loop.name, 1, loop.work, loop.exactness)) {
        if (kernlift_heed_objection(&step)) {
            if (driver->status == KERNLIFT_UNSTARTED) mock_clock += step.setup_seconds = START_SECONDS, mock.starts++;
            driver->status = KERNLIFT_RUNNING;
            driver->shares_memory = !mock.is_gpu;
            strcpy(driver->device, mock.device);
            if (block && mock.is_gpu && !block->windows) block->windows = calloc(1, sizeof *block->windows);
            step.launched = step.enqueued = 1;
            mock_clock += loop.on_device * (mock.cold_launches-- > 0 ? 3 : 1);
            mock.waits += !(step.queues = step.decision.may_queue);
        }
        if (kernlift_finish(&step)) return 1;
    }
    mock_clock += loop.on_cpu;
    return 0;
}

static int run_loop(mock_loop loop, int calls) {
    int launches = 0;
    while (calls-- > 0) launches += run_step(NULL, loop);
    return launches;
}

/* Returns the launches, or -1 if the original has run. Each round on a GPU copies so many bytes. */
static int run_block(mock_loop first, mock_loop second, int rounds, double bytes) {
    const int is_exact = first.exactness == KERNLIFT_EXACT && second.exactness == KERNLIFT_EXACT;
    kernlift_block block;
    int launches = 0;
    have_built("launcher");
    if (!kernlift_open_in(KERNLIFT_UNIT, "launcher", is_exact, &block, "block", rounds * (first.work + second.work))) {
        mock_clock += rounds * (first.on_cpu + second.on_cpu);
        return -1;
    }
    while (rounds-- > 0) {
        launches += run_step(&block, first);
        launches += run_step(&block, second);
        if (block.windows) block.account.moved += bytes;
    }
    kernlift_close(&block);
    return launches;
}

static const mock_loop gaining = {"gaining", 1e7, 0.01, 0.001, KERNLIFT_EXACT}, losing = {"losing", 1e7, 0.01, 0.03, KERNLIFT_EXACT};

TEST(no_first_run_of_any_length_loses_much) {
    for (int calls = 1; calls < 5000; calls += 1 + calls / 8) {
        first_run("CPU");
        run_loop(gaining, calls);
        CHECK(run_seconds() < 1.05 * calls * gaining.on_cpu);
        first_run("CPU");
        run_loop(losing, calls);
        CHECK(run_seconds() < 1.07 * calls * losing.on_cpu);
    }
}

TEST(the_next_run_starts_on_the_faster_side) {
    first_run("CPU");
    CHECK(run_loop(gaining, 400) > 190);
    next_run("CPU");
    CHECK(run_loop(gaining, 1) == 1 && run_loop(gaining, 399) >= 395);
    first_run("CPU");
    CHECK(run_loop(losing, 400) < 8);
    next_run("CPU");
    CHECK(run_loop(losing, 200) == 0 && mock.starts == 0);
}

TEST(a_single_long_call_is_timed_over_several_runs) {
    const mock_loop quick = {"once", 1e9, 1, 0.1, KERNLIFT_EXACT}, huge = {"once", 1e10, 3, 6, KERNLIFT_EXACT};
    first_run("CPU");
    for (int run = 0; run < 6; run++, next_run("CPU")) CHECK(run_loop(quick, 1) == (run > 0));
    first_run("CPU");
    for (int run = 0; run < 6; run++, next_run("CPU")) CHECK(run_loop(huge, 1) == (run < 2));
}

TEST(each_kernel_and_size_has_its_own_side) {
    const mock_loop small = {"gaining", 2.5e6, 0.0004, 0.0008, KERNLIFT_EXACT}, large = {"gaining", 4e7, 0.04, 0.002, KERNLIFT_EXACT};
    int launches[3] = {0, 0, 0};
    first_run("CPU");
    run_loop(large, 100);
    for (int round = 0; round < 200; round++) {
        launches[0] += run_loop(small, 1);
        launches[1] += run_loop(large, 1);
        launches[2] += run_loop(losing, 1);
        /* As for output. */
        mock_clock += round % 3 == 0;
    }
    CHECK(launches[0] < 10 && launches[1] > 190 && launches[2] < 60);
}

TEST(a_choice_follows_the_machine) {
    mock_loop loop = gaining;
    first_run("CPU");
    run_loop(loop, 400);
    loop.on_device = 0.02;
    CHECK(run_loop(loop, 400) < 20);
    loop.on_device = 0.001;
    run_loop(loop, 2000);
    CHECK(run_loop(loop, 100) > 95);
    next_run("another");
    loop.on_device = 0.1;
    CHECK(run_loop(loop, 100) == KERNLIFT_TRIALS + 1);
}

TEST(neither_clock_nor_notes_move_a_kernel_that_is_not_exact) {
    for (int variant = 0; variant < 4; variant++) {
        const mock_loop sum = {"sum", 1e8, variant % 2 ? 1 : 0.001, 0.01, variant < 2 ? KERNLIFT_INEXACT : KERNLIFT_RELAXED};
        (variant ? next_run : first_run)("CPU");
        run_loop(gaining, 200 * variant);
        CHECK(run_loop(sum, 19) == 0 && run_loop(sum, 100) == 100);
        next_run("CPU");
        run_loop(gaining, 200 * variant);
        CHECK(run_block(sum, gaining, 15, 0) == 0);
    }
}

TEST(steps_choose_apart_on_a_cpu_and_together_on_a_gpu) {
    const mock_loop slightly = {"slightly", 1e7, 0.001, 0.002, KERNLIFT_EXACT};
    int launches;
    first_run("CPU");
    launches = run_block(gaining, losing, 1000, 0);
    CHECK(launches > 950 && launches < 1030);
    first_run("GPU");
    CHECK(run_block(gaining, slightly, 1000, 0) > 1900);
    next_run("GPU");
    CHECK(run_block(gaining, slightly, 1000, 0) == 2000);
}

TEST(short_steps_get_time_to_warm_up_and_are_then_seldom_waited_for) {
    mock_loop brief = {"brief", 4e6, 2e-4, 1.3e-4, KERNLIFT_EXACT};
    first_run("CPU");
    mock.cold_launches = 6;
    CHECK(run_block(brief, brief, 10000, 0) > 18000 && mock.waits < 700);
    brief.on_device = 4e-4;
    CHECK(run_block(brief, brief, 10000, 0) < 500);
}

TEST(a_block_that_loses_leaves_the_gpu_and_then_stays_the_original) {
    const mock_loop sum = {"sum", 1e7, 0.01, 0.001, KERNLIFT_INEXACT};
    first_run("GPU");
    CHECK(run_block(gaining, losing, 1000, 0) < 40 && run_seconds() < 1.02 * 20);
    next_run("GPU");
    run_block(gaining, losing, 1000, 0);
    next_run("GPU");
    CHECK(run_block(gaining, losing, 1000, 0) == -1);
    first_run("GPU");
    CHECK(run_block(gaining, sum, 1000, 1e7) == 2000 && run_block(gaining, sum, 1000, 1e8) < 10);
}

TEST(short_blocks_that_recur_are_timed_against_the_original) {
    int originals = 0;
    first_run("CPU");
    for (int block = 0; block < 200; block++) originals += run_block(gaining, gaining, 2, 0) < 0;
    CHECK(originals > 30 && originals < 50 && run_seconds() < 3);
}

TEST(damaged_notes_are_passed_over) {
    for (int damage = 0; damage < 3; damage++) {
        unsigned char bytes[1024];
        FILE *file;
        size_t size;
        first_run("CPU");
        run_loop(gaining, 400);
        next_run("CPU");
        file = fopen(kernlift_notes_path(), "rb");
        size = fread(bytes, 1, sizeof bytes, file);
        for (size_t at = 20; at < size && damage == 1; at += 16) bytes[at] ^= 0x40;
        file = freopen(kernlift_notes_path(), "wb", file);
        fwrite(bytes, 1, damage == 2 ? sizeof(kernlift_note) / 2 : size, file);
        fclose(file);
        CHECK(run_loop(gaining, 1) == (damage == 0));
        run_loop(gaining, 400);
        next_run("CPU");
        CHECK(run_loop(gaining, 1) == 1);
    }
}

TEST(a_gpu_gets_no_call_with_few_threads_and_is_not_asked_twice) {
    const long long few[3] = {4, 2, 1}, many[3] = {4, 200, 1}, limits[3] = {1024, 1024, 64};
    kernlift_geometry grid;
    kernlift_call narrow;
    first_run("GPU");
    CHECK(kernlift_begin_call(KERNLIFT_UNIT, "launcher", &narrow, NULL, "narrow", 4, 1e10, KERNLIFT_INEXACT));
    CHECK(kernlift_choose_grid(&narrow, KERNLIFT_BY_AXES, many, 1024, limits, &grid));
    CHECK(!kernlift_choose_grid(&narrow, KERNLIFT_BY_AXES, few, 1024, limits, &grid) && !kernlift_finish(&narrow));
    kernlift_device_driver()->status = KERNLIFT_RUNNING;
    CHECK(!kernlift_begin_call(KERNLIFT_UNIT, "launcher", &narrow, NULL, "narrow", 4, 1e10, KERNLIFT_INEXACT));
    CHECK(strstr(narrow.objection, "too few threads"));
    next_run("CPU");
}
