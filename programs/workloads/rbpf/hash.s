# FNV-1a of 1,500 bytes, with the hash and the index on the stack, as clang leaves them at -O0.
stw [r10-4], 0x1c9dc5
stdw [r10-16], 0
ldxdw r2, [r10-16]
mov r3, r1
add r3, r2
ldxb r3, [r3]
ldxw r0, [r10-4]
xor32 r0, r3
mul32 r0, 0x1000193
stxw [r10-4], r0
add r2, 1
stxdw [r10-16], r2
jlt r2, 1500, -11
exit
