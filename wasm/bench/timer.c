// Times a program that `gantry-wasm` does not run, and reports as `gantry-wasm run --stats` does.

#include <stdio.h>

#ifdef __wasi__
#include <wasi/api.h>

static double cpu_seconds(void) {
    __wasi_timestamp_t now;
    if (__wasi_clock_time_get(__WASI_CLOCKID_THREAD_CPUTIME_ID, 1, &now) != 0)
        __builtin_trap();
    return now / 1e9;
}
#else
#include <time.h>

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}
#endif

static double started;

void bench_start(void) { started = cpu_seconds(); }

void bench_end(void) { fprintf(stderr, "{\"run_cpu_s\":%f}\n", cpu_seconds() - started); }
