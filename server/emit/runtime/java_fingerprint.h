/* kernlift runtime: fingerprints of a guarded Java loop and of the methods that it reaches. */
