#include <cstdio>

extern "C" long outer(void (*callback)(long *), long), leaf(long *);

static void throws(long *slot) { throw *slot; }

__attribute__((noinline)) static void crashes(long *) { std::printf("%ld\n", leaf(nullptr)); }

int main(int count, char **) {
    if (count > 1) outer(crashes, 2);
    // These stay in registers that `outer` saves, which the unwinder has to restore.
    register long a asm("rbx") = 1, b asm("r12") = 2, c asm("r13") = 3;
    asm volatile("" : "+r"(a), "+r"(b), "+r"(c));
    try {
        outer(throws, 2);
    } catch (long thrown) {
        asm volatile("" : "+r"(a), "+r"(b), "+r"(c));
        std::printf("caught %ld with %ld %ld %ld\n", thrown, a, b, c);
    }
}
