#include <pthread.h>
#include <stdio.h>

__thread long counters[2] = {-1, 10};
long bump(long step);

static void *other(void *step) { return (void *)bump((long)step); }

int main(void) {
    long first = bump(2);
    pthread_t thread;
    void *theirs;
    pthread_create(&thread, NULL, other, (void *)5);
    pthread_join(thread, &theirs);
    printf("thread %ld, main %ld then %ld\n", (long)theirs, first, bump(1));
}
