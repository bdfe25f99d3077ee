// Calls each side's callee from each side's caller, and compares what arrives with what was sent.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef int32_t vector __attribute__((vector_size(16)));
struct bytes24 { int64_t words[3]; };
struct bytes40 { int64_t words[5]; };
struct bytes328 { int64_t words[41]; };

enum { BUFFER_BYTES = 8192, KEPT_BYTES = 16 * (8 + 16) };
unsigned char given[BUFFER_BYTES], seen[BUFFER_BYTES], answers[BUFFER_BYTES], got[BUFFER_BYTES];
unsigned char before[KEPT_BYTES], after[KEPT_BYTES];
static int calls;

#define KEEP unsigned char kept[KEPT_BYTES]; memcpy(kept, before, KEPT_BYTES);
#define KEPT memcpy(after, kept, KEPT_BYTES);
#define FUNCTION(name) ({ void *p; __asm__("lea " #name "(%%rip), %0" : "=r"(p)); p; })

// Overwrites every register but rsp and rbp, and faults unless the stack is aligned.
__asm__(".text\n.globl scramble\nscramble:\n"
        "movaps 8(%rsp), %xmm0\n"
        ".irp r, rax, rcx, rdx, rbx, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15\n"
        "mov $-1, %\\r\n.endr\n"
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
        "pcmpeqd %xmm\\n, %xmm\\n\n.endr\n"
        "ret\n");

static void fill(unsigned char *buffer, int bytes) {
    for (int i = 0; i < bytes; i++) buffer[i] = rand();
}

static void check(const char *signature, int arg_bytes, int result_bytes, int sides,
                  void **callers, void **hops, void **callees) {
    static const char *const names[] = {"gantry", "stock", "c"};
    for (int from = 0; from < sides; from++)
        for (int via = 0; via < (hops[0] ? sides : 1); via++)
            for (int to = 0; to < sides; to++) {
                fill(given, arg_bytes), fill(answers, result_bytes), fill(before, KEPT_BYTES);
                ((void (*)(void *, void *))callers[from])(callees[to], hops[via]);
                const char *wrong = memcmp(given, seen, arg_bytes)       ? "arguments"
                                    : memcmp(answers, got, result_bytes) ? "results"
                                    : memcmp(before, after, KEPT_BYTES)  ? "saved registers"
                                                                         : NULL;
                if (wrong)
                    fprintf(stderr, "wrong %s from %s to %s: %s\n", wrong, names[from], names[to], signature);
                calls++;
            }
}
