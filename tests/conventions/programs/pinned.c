#include <stdio.h>

register long pinned __asm__("r15");
long add_two_to_pinned(void);

int main(void) {
    long outer = pinned;
    pinned = 40;
    long old = add_two_to_pinned(), new = pinned;
    pinned = outer;
    printf("%ld %ld\n", old, new);
}
