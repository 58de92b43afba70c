/* kernlift runtime: lets a launcher that is written for C tell a native method what it has open. */
#ifndef KERNLIFT_JAVA_LAUNCHER_H
#define KERNLIFT_JAVA_LAUNCHER_H

#include "java.h"

#undef kernlift_begin
#undef kernlift_begin_step
#undef kernlift_open
#undef kernlift_open_exact
#define kernlift_begin(started, ...) kernlift_java_begun(started, kernlift_begin_in(__func__, started, NULL, __VA_ARGS__))
#define kernlift_begin_step(started, block, ...) \
    kernlift_java_begun(started, kernlift_begin_in((block)->call.launcher, started, block, __VA_ARGS__))
#define kernlift_open(block, ...) kernlift_java_opened(block, kernlift_open_in(KERNLIFT_UNIT, __func__, 0, block, __VA_ARGS__))
#define kernlift_open_exact(block, ...) kernlift_java_opened(block, kernlift_open_in(KERNLIFT_UNIT, __func__, 1, block, __VA_ARGS__))
#define kernlift_finish kernlift_java_finish
#define kernlift_finish_checks kernlift_java_finish_checks
#define kernlift_run_table kernlift_java_run_table
#define kernlift_close kernlift_java_close

#endif
