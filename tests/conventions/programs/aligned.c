// Unwinds through an aligned frame into a caller that only `rsp` can find.

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unwind.h>

long aligned(void (*callback)(long), long limit);
int main(void);

__asm__(".text\nwithout_frame_pointer:\n.cfi_startproc\n"
        "sub $24, %rsp\n.cfi_adjust_cfa_offset 24\n"
        "call aligned\n"
        "add $24, %rsp\n.cfi_adjust_cfa_offset -24\n"
        "ret\n.cfi_endproc\n");
long without_frame_pointer(void (*callback)(long), long limit);

static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *found) {
    *(int *)found |= _Unwind_GetRegionStart(frame) == (_Unwind_Ptr)main;
    return _URC_NO_REASON;
}

static const char *walk(void) {
    int found = 0;
    _Unwind_Backtrace(visit, &found);
    return found ? "reaches main" : "is lost";
}

static void callback(long slot) { printf("in the body: %ld bytes off, %s\n", slot % 512, walk()); }

static void overflow(int signal) {
    printf("at the stack check: %s\n", walk());
    exit(0);
}

int main(void) {
    signal(SIGILL, overflow);
    without_frame_pointer(callback, 0);
    without_frame_pointer(callback, -1);
    return 1;
}
