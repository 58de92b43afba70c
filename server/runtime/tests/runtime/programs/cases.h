/* Named cases, of which main.c runs the one that its argument names. */
#include <stdio.h>
#include <stdlib.h>

#ifdef __cplusplus
extern "C"
#endif
void offer_case(const char *name, void (*run)(void));

#define CASE(name)                                                                          \
    static void name(void);                                                                 \
    __attribute__((constructor)) static void offer_##name(void) { offer_case(#name, name); } \
    static void name(void)

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s is false\n", __FILE__, __LINE__, #condition), exit(1)))
