#include <pthread.h>
#include <stdio.h>

enum { THREADS = 4, ROUNDS = 100000 };
static long added, subtracted, toggled;
static _Alignas(16) long wide[2];
long update(long *, long *, long *, long *);

static void *work(void *unused) {
    for (int i = 0; i < ROUNDS; i++) update(&added, &subtracted, &toggled, wide);
    return unused;
}

int main(void) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    printf("%ld %ld %ld %ld %ld\n", added, subtracted, toggled, wide[0], wide[1]);
}
