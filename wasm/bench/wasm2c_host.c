// Runs a program that wasm2c has translated, and reports as `gantry-wasm run --stats` does.
// It supplies only as much of WASI as the drivers use.

#include "program.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SUCCESS = 0, BAD_DESCRIPTOR = 8 };

static w2c_program program;
static double started, ended;

static u8 *at(u32 address) { return w2c_program_memory(&program)->data + address; }
static u32 *word(u32 address) { return (u32 *)at(address); }

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

void w2c_bench_start(struct w2c_bench *bench) { started = cpu_seconds(); }
void w2c_bench_end(struct w2c_bench *bench) { ended = cpu_seconds(); }

#define WASI(name, ...) \
    w2c_wasi__snapshot__preview1_##name(struct w2c_wasi__snapshot__preview1 *wasi, __VA_ARGS__)

u32 WASI(fd_write, u32 fd, u32 vectors, u32 count, u32 written) {
    *word(written) = 0;
    for (u32 *vector = word(vectors); count--; vector += 2)
        *word(written) += fwrite(at(vector[0]), 1, vector[1], stderr);
    return SUCCESS;
}

u32 WASI(clock_time_get, u32 clock, u64 precision, u32 result) {
    *(u64 *)at(result) = cpu_seconds() * 1e9;
    return SUCCESS;
}

u32 WASI(random_get, u32 buffer, u32 size) {
    while (size--)
        *at(buffer++) = rand();
    return SUCCESS;
}

u32 WASI(fd_close, u32 fd) { return BAD_DESCRIPTOR; }
u32 WASI(fd_fdstat_get, u32 fd, u32 result) { return BAD_DESCRIPTOR; }
u32 WASI(fd_read, u32 fd, u32 vectors, u32 count, u32 result) { return BAD_DESCRIPTOR; }
u32 WASI(fd_seek, u32 fd, u64 offset, u32 whence, u32 result) { return BAD_DESCRIPTOR; }
void WASI(proc_exit, u32 status) { exit(status); }

int main(void) {
    wasm_rt_init();
    wasm2c_program_instantiate(&program, NULL, NULL);
    w2c_program_0x5Fstart(&program);
    fprintf(stderr, "{\"run_cpu_s\":%f}\n", ended - started);
}
