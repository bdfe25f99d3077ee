// Ed25519 and X25519, then ChaCha20, Poly1305, SHA-2 and BLAKE2b over a buffer.
#include "bench.h"
#include "sodium.h"

int main(void) {
    enum { SIZE = 1 << 15, ROUNDS = 350 };
    uint8_t *text = make_text(SIZE), public[32], secret[64], signature[64], key[64] = {1};
    uint8_t shared[32], nonce[8] = {0};
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        crypto_sign_seed_keypair(public, secret, key);
        crypto_sign_detached(signature, NULL, text, 256, secret);
        REQUIRE(crypto_sign_verify_detached(signature, text, 256, public) == 0);
        REQUIRE(crypto_scalarmult(shared, signature, public) == 0);
        crypto_stream_chacha20_xor(text, text, SIZE, nonce, shared);
        crypto_onetimeauth(text, text, SIZE, shared);
        crypto_hash_sha256(text, text, SIZE);
        crypto_hash_sha512(text, text, SIZE);
        crypto_generichash(key, sizeof key, text, SIZE, NULL, 0);
    }
    bench_end();
    absorb(key, sizeof key);
    return check(0x379a5b5d09b85c57);
}
