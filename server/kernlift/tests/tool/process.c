/* Runs two loops in the surroundings that its argument names, and says what the program sees. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static float values[1000];
static volatile sig_atomic_t children;

static void add(void) {
    for (int i = 0; i < 1000; i++) values[i] += i;
}

static void twice(void) {
    for (int i = 0; i < 1000; i++) values[i] *= 2;
}

static void show(void) { printf("%g\n", values[3]); }

static void *in_thread(void *nothing) {
    add();
    twice();
    return nothing;
}

static void *after_main(void *nothing) {
    add();
    /* Longer than the runtime takes to look for the program's threads. */
    usleep(1200000);
    twice();
    return nothing;
}

static void reap(int number) {
    (void)number;
    children++;
    while (waitpid(-1, NULL, WNOHANG) > 0) {}
}

static pid_t waiter;

static void *waiting(void *child) {
    __atomic_store_n(&waiter, gettid(), __ATOMIC_RELAXED);
    /* It has to get the program's own child, and no other. */
    if (wait(NULL) != *(pid_t *)child) exit(1);
    return NULL;
}

static int is_waiting(void) {
    char path[64];
    long call = 0;
    FILE *file;
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", __atomic_load_n(&waiter, __ATOMIC_RELAXED));
    if (!(file = fopen(path, "r"))) return 0;
    if (fscanf(file, "%ld", &call) != 1) call = 0;
    fclose(file);
    return call == SYS_wait4;
}

static int is_over;

static void *drawing(void *nothing) {
    char state[128];
    struct random_data copy = {0};
    initstate_r(1, state, sizeof state, &copy);
    for (int32_t expected; !__atomic_load_n(&is_over, __ATOMIC_RELAXED); usleep(500))
        if (random_r(&copy, &expected) != 0 || rand() != expected) exit(1);
    return nothing;
}

static void count_fork(void) { children++; }

/* In `auto`, the second loop starts a build in the background. */
static int beside_a_build(void) {
    int ends[2], first;
    char byte;
    signal(SIGCHLD, reap);
    pthread_atfork(count_fork, NULL, NULL);
    srand(7);
    first = rand();
    srand(7);
    if (pipe2(ends, O_NONBLOCK) != 0) return 1;
    add();
    usleep(1000);
    twice();
    close(ends[1]);
    return read(ends[0], &byte, 1) != 0 || wait(NULL) != -1 || children || rand() != first || signal(SIGCHLD, SIG_DFL) != reap;
}

static void limit(int resource, rlim_t amount) { setrlimit(resource, &(struct rlimit){amount, amount}); }

int main(int argc, char **argv) {
    const char *scene = argv[argc - 1];
    pthread_attr_t small;
    pthread_t thread;
    sigset_t signals;
    int number;
    atexit(show);
    if (!strcmp(scene, "small_stack")) {
        signal(SIGCHLD, SIG_IGN);
        pthread_attr_init(&small);
        pthread_attr_setstacksize(&small, 32768);
        pthread_setattr_default_np(&small);
        pthread_create(&thread, NULL, in_thread, NULL);
        pthread_join(thread, NULL);
    } else if (!strcmp(scene, "signals")) {
        signal(SIGCHLD, reap);
        in_thread(NULL);
        sigemptyset(&signals);
        sigaddset(&signals, SIGTERM);
        sigprocmask(SIG_BLOCK, &signals, NULL);
        kill(getpid(), SIGTERM);
        usleep(50000);
        sigwait(&signals, &number);
        return children || signal(SIGCHLD, SIG_DFL) != reap || signal(SIGUSR1, SIG_DFL) != SIG_DFL;
    } else if (!strcmp(scene, "drawing")) {
        pthread_create(&thread, NULL, drawing, NULL);
        in_thread(NULL);
        __atomic_store_n(&is_over, 1, __ATOMIC_RELAXED);
        pthread_join(thread, NULL);
    } else if (!strcmp(scene, "waiting")) {
        pid_t child = fork();
        if (child == 0) alarm(300), _exit(pause());
        pthread_create(&thread, NULL, waiting, &child);
        while (!is_waiting()) usleep(1000);
        add();
        kill(child, SIGKILL);
        pthread_join(thread, NULL);
        twice();
    } else if (!strcmp(scene, "background")) {
        return beside_a_build();
    } else if (!strcmp(scene, "mapping")) {
        return mmap(NULL, 1, PROT_READ, MAP_SHARED, open("main.c", O_RDONLY), 0) == MAP_FAILED || beside_a_build();
    } else if (!strcmp(scene, "main_exits")) {
        pthread_create(&thread, NULL, after_main, NULL);
        pthread_exit(NULL);
    } else if (!strcmp(scene, "at_exit")) {
        atexit(twice);
        add();
    } else if (!strcmp(scene, "later_limit")) {
        add();
        limit(RLIMIT_FSIZE, 4096);
        twice();
    } else {
        in_thread(NULL);
    }
}
