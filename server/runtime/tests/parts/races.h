/* How many of 200 launches run mostly in scalars, and how many are trials, where a chunk takes these ticks. */
static void run_heats(kernlift_race *race, uint64_t in_vectors, uint64_t in_scalars, int *scalar, int *timed) {
    *scalar = *timed = 0;
    for (int launch = 0; launch < 200; launch++) {
        const unsigned order = kernlift_next_heat(race);
        *scalar += order & 1;
        if (!(order & KERNLIFT_TIMED)) continue;
        CHECK((order >> 2 & 1) != (order >> 3 & 1));
        ++*timed;
        for (int pair = 0; pair < 2; pair++) race->ticks[pair][0] = in_vectors, race->ticks[pair][1] = in_scalars;
    }
}

TEST(a_race_soon_settles_and_follows_a_change) {
    kernlift_race race;
    int scalar, timed;
    memset(&race, 0, sizeof race);
    run_heats(&race, 300, 200, &scalar, &timed);
    CHECK(scalar == 199 && timed < 10);
    run_heats(&race, 100, 200, &scalar, &timed);
    CHECK(scalar < 140 && !(kernlift_next_heat(&race) & 1));
}
