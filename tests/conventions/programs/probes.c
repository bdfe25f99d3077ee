// Runs functions on a stack that grows a page at a time, as Windows' does.

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { PAGE = 4096, PAGES = 64 };
void few_pages(), many_pages(), aligned_page();

static char *lowest;
static volatile int grown, skipped;

static void grow(int signal, siginfo_t *fault, void *context) {
    char *page = (char *)((long)fault->si_addr & -PAGE);
    skipped |= page != lowest - PAGE;
    mprotect(lowest = page, PAGE, PROT_READ | PROT_WRITE);
    grown++;
}

static void run(void (*function)()) {
    char *stack = mmap(NULL, PAGES * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(lowest = stack + (PAGES - 1) * PAGE, PAGE, PROT_READ | PROT_WRITE);
    ucontext_t outer, inner;
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = PAGES * PAGE};
    inner.uc_link = &outer;
    makecontext(&inner, function, 0);
    grown = skipped = 0;
    swapcontext(&outer, &inner);
    if (function == aligned_page && grown >= 2) printf("at least 2");
    else printf("%d", grown);
    printf(" pages %s\n", skipped ? "out of order" : "in order");
}

int main(void) {
    static char signal_stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = grow, .sa_flags = SA_SIGINFO | SA_ONSTACK}, NULL);
    run(few_pages);
    run(many_pages);
    run(aligned_page);
}
