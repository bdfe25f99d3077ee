# The Internet checksum of 1,500 bytes.
mov r0, 0
mov r2, 750
ldxh r3, [r1]
be16 r3
add r0, r3
add r1, 2
sub r2, 1
jne r2, 0, -6
mov r3, r0
rsh r3, 16
and r0, 0xffff
add r0, r3
exit
