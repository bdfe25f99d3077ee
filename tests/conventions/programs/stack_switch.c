#include <stdio.h>

struct context { void *rsp, *rbp, *rip; } context;
long resume(struct context *, long payload);
void doubler(long);

int main(void) {
    static _Alignas(16) char stack[4096];
    context = (struct context){stack + sizeof stack - 8, NULL, (void *)doubler};
    long first = resume(&context, 1), second = resume(&context, 2);
    printf("%ld %ld %ld\n", first, second, resume(&context, 3));
}
