#include <string.h>

#include "cases.h"

static struct {
    const char *name;
    void (*run)(void);
} cases[64];
static int case_count;

void offer_case(const char *name, void (*run)(void)) {
    cases[case_count].name = name;
    cases[case_count++].run = run;
}

/* Runs every case that has the given name. */
int main(int argc, char **argv) {
    int ran = 0;
    for (int at = 0; argc == 2 && at < case_count; at++)
        if (strcmp(cases[at].name, argv[1]) == 0) cases[at].run(), ran++;
    return ran == 0;
}
