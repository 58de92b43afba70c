#pragma once
#ifdef __linux__
#define RUSAGE_SELF 0
#define RUSAGE_CHILDREN (-1)
#endif
