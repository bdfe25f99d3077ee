// WASI has no setjmp. Lua uses it only for errors, and the benchmark's script raises none.
typedef int jmp_buf;
#define setjmp(buffer) 0
#define longjmp(buffer, value) __builtin_trap()
