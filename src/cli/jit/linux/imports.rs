//! What generated code may call: the C library, and two functions that Cranelift expects.

use super::ACTIVE;
use crate::emit::code::Handler;
use libc::c_void;
use std::arch::asm;
use std::arch::x86_64::__m128i;
use std::ffi::CString;
use std::ptr;

pub fn lookup(name: &str) -> Option<*const u8> {
    let address = match name {
        "__cranelift_throw" => throw as *const c_void,
        "__cranelift_x86_pshufb" => pshufb as *const c_void,
        _ => {
            let name = CString::new(name).ok()?;
            // SAFETY: both strings end in a zero. The maths library brings in the C library,
            // and is never closed.
            unsafe {
                libc::dlsym(
                    libc::dlopen(c"libm.so.6".as_ptr(), libc::RTLD_NOW),
                    name.as_ptr(),
                )
            }
        }
    };
    (!address.is_null()).then_some(address.cast())
}

/// Stock calls this on CPUs without SSSE3, and no C library has it.
#[expect(
    improper_ctypes_definitions,
    reason = "the vectors travel in XMM registers"
)]
extern "sysv64" fn pshufb(table: __m128i, indices: __m128i) -> __m128i {
    // SAFETY: any 16 bytes are a valid value of either type.
    unsafe {
        let [table, indices] =
            [table, indices].map(|v| ptr::from_ref(&v).cast::<[u8; 16]>().read());
        let bytes = indices.map(|i| {
            if i < 0x80 {
                table[usize::from(i & 15)]
            } else {
                0
            }
        });
        bytes.as_ptr().cast::<__m128i>().read_unaligned()
    }
}

/// Throws an exception, as Cranelift's filetests expect: walks the frame pointers from
/// `exit_frame` up to `entry_frame`, and resumes at the first handler for `tag`.
unsafe extern "sysv64" fn throw(
    entry_frame: usize,
    exit_frame: usize,
    _pc: usize,
    tag: u32,
    first: usize,
    second: usize,
) -> ! {
    let catches = |handler: &Handler| match *handler {
        Handler::Tag(caught, offset) => (caught.as_u32() == tag).then_some(offset),
        Handler::Default(offset) => Some(offset),
        Handler::Context(_) => None,
    };
    // SAFETY: only generated code calls this, so a call is active. A bad frame pointer faults,
    // which ends that call. The frames that are abandoned here own nothing.
    unsafe {
        let jit = &*(*ACTIVE.get()).jit;
        let mut frame = exit_frame;
        while frame < entry_frame {
            let [caller_frame, pc] = *ptr::with_exposed_provenance::<[usize; 2]>(frame);
            frame = caller_frame;
            let Some((_, code, offset)) = jit.find(pc) else {
                continue;
            };
            if let Some(site) = code
                .call_sites
                .iter()
                .find(|site| site.return_address == offset)
                && let Some(handler) = site.handlers.iter().find_map(catches)
                && let Some(frame_size) = site.frame_offset
            {
                asm!(
                    "mov rbp, rsi", "mov rsp, rdi", "jmp rcx",
                    in("rsi") frame,
                    in("rdi") frame - frame_size as usize,
                    in("rcx") code.addresses.start + handler as usize,
                    in("rax") first,
                    in("rdx") second,
                    options(noreturn),
                );
            }
        }
        // Nothing caught it, which ends the call as a crash.
        asm!("ud2", options(noreturn))
    }
}
