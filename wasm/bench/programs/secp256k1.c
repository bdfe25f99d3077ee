// Makes keys, and signs and verifies with ECDSA.
#include "bench.h"
#include "secp256k1.h"
#include "secp256k1_preallocated.h"

// The crate renames the library's symbols.
#define SECP(name) rustsecp256k1_v0_14_##name

void SECP(default_illegal_callback_fn)(const char *message, void *data) { abort(); }
void SECP(default_error_callback_fn)(const char *message, void *data) { abort(); }

int main(void) {
    enum { ROUNDS = 700 };
    void *memory = malloc(SECP(context_preallocated_size)(SECP256K1_CONTEXT_NONE));
    SECP(context) *context = SECP(context_preallocated_create)(memory, SECP256K1_CONTEXT_NONE);
    uint8_t *text = make_text(ROUNDS + 64);
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        const uint8_t *secret = text + round, *digest = secret + 32;
        SECP(pubkey) key;
        SECP(ecdsa_signature) signature;
        REQUIRE(SECP(ec_pubkey_create)(context, &key, secret));
        REQUIRE(SECP(ecdsa_sign)(context, &signature, digest, secret, NULL, NULL));
        REQUIRE(SECP(ecdsa_verify)(context, &signature, digest, &key));
        absorb(&signature, sizeof signature);
    }
    bench_end();
    return check(0x7aca65252f718979);
}
