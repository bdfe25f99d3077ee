// WASI has no signals. Lua needs only this type.
typedef int sig_atomic_t;
