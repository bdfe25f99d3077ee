//! Enters generated code on x86-64 Linux, and comes back from it when it faults.

mod imports;

use super::trampoline::Slot;
use super::{Host, Jit, Outcome};
use libc::{REG_EFL, REG_RIP, REG_RSP, c_int, c_void, siginfo_t};
use std::arch::naked_asm;
use std::cell::Cell;
use std::ptr;
use std::sync::OnceLock;

pub(super) const HOST: Host = Host {
    call,
    lookup: imports::lookup,
};

const SIGNALS: [(c_int, &str); 5] = [
    (libc::SIGILL, "SIGILL"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGSEGV, "SIGSEGV"),
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGTRAP, "SIGTRAP"),
];

/// What each register that a callee must preserve holds at the call.
const CANARY: u64 = 0x5ca1_ab1e_0ddb_a115;

/// The handlers that ours replaced, in the order of `SIGNALS`.
static PREVIOUS: OnceLock<[libc::sigaction; SIGNALS.len()]> = OnceLock::new();

/// A call in progress.
#[repr(C)]
struct Activation {
    /// The stack pointer with which `leave` returns from `enter`.
    stack: Cell<usize>,
    /// The signal, the instruction's address and the address it accessed.
    fault: Cell<Option<(c_int, usize, usize)>>,
    jit: *const Jit,
}

thread_local! {
    static ACTIVE: Cell<*const Activation> = const { Cell::new(ptr::null()) };
}

fn install_signal_handlers() {
    PREVIOUS.get_or_init(|| {
        // SAFETY: all-zero is a valid `sigaction`, and `on_fault` is async-signal-safe.
        // Rust gives each of its threads the alternate stack that an overflow needs.
        SIGNALS.map(|(signal, _)| unsafe {
            let (mut action, mut previous): (libc::sigaction, _) = std::mem::zeroed();
            action.sa_sigaction = on_fault as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            libc::sigaction(signal, &action, &mut previous);
            previous
        })
    });
}

fn call(jit: &Jit, trampoline: usize, callee: usize, slots: &mut [Slot]) -> Result<(), Outcome> {
    install_signal_handlers();
    let activation = Activation {
        stack: Cell::new(0),
        fault: Cell::new(None),
        jit,
    };
    let pinned = jit
        .module
        .as_ref()
        .is_some_and(|m| cranelift_module::Module::isa(m).flags().enable_pinned_reg());
    ACTIVE.set(&activation);
    // SAFETY: running the user's code is the purpose of the command. The trampoline was made
    // for the callee's signature, and there is a slot for each argument and result.
    let clobbered = unsafe {
        enter(
            callee,
            slots.as_mut_ptr(),
            trampoline,
            activation.stack.as_ptr(),
            pinned,
        )
    };
    ACTIVE.set(ptr::null());

    let Some((signal, pc, accessed)) = activation.fault.get() else {
        return match clobbered {
            0 => Ok(()),
            _ => Err(Outcome::Crashed(
                "a callee-saved register changed".to_owned(),
            )),
        };
    };
    let place = match jit.find(pc) {
        Some((name, code, offset)) => match code.traps.iter().find(|trap| trap.0 == offset) {
            Some(&(_, code)) => return Err(Outcome::Trapped(code)),
            None => format!("{name}+{offset:#x}, where no trap is recorded"),
        },
        None => format!("{pc:#x}, outside the compiled functions"),
    };
    let name = SIGNALS
        .iter()
        .find(|entry| entry.0 == signal)
        .map_or("", |entry| entry.1);
    Err(Outcome::Crashed(match signal {
        libc::SIGSEGV | libc::SIGBUS => format!("{name} on address {accessed:#x} at {place}"),
        _ => format!("{name} at {place}"),
    }))
}

/// Calls `trampoline(callee, slots)`. Returns zero if it kept the registers that it must.
#[unsafe(naked)]
unsafe extern "sysv64" fn enter(
    callee: usize,
    slots: *mut Slot,
    trampoline: usize,
    stack: *mut usize,
    pinned: bool,
) -> u64 {
    naked_asm!(
        "push rbp", "mov rbp, rsp",
        "push rbx", "push r12", "push r13", "push r14", "push r15", "push r8",
        "mov [rcx], rsp",
        "mov rbx, {canary}",
        "mov r12, rbx", "mov r13, rbx", "mov r14, rbx", "mov r15, rbx",
        "call rdx",
        "mov rax, {canary}",
        // The pinned register belongs to the callee.
        "cmp byte ptr [rsp], 0", "cmovne r15, rax",
        "xor rbx, rax", "xor r12, rax", "xor r13, rax", "xor r14, rax", "xor rax, r15",
        "or rax, rbx", "or rax, r12", "or rax, r13", "or rax, r14",
        "jmp {leave}",
        canary = const CANARY,
        leave = sym leave,
    )
}

/// The epilogue of `enter`.
#[unsafe(naked)]
unsafe extern "sysv64" fn leave() {
    naked_asm!(
        "pop rcx", "pop r15", "pop r14", "pop r13", "pop r12", "pop rbx", "pop rbp", "ret"
    )
}

unsafe extern "C" fn on_fault(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    const DIRECTION_FLAG: i64 = 1 << 10;
    // SAFETY: the kernel passes valid pointers, and `ACTIVE` is set only while its target lives.
    unsafe {
        let Some(activation) = ACTIVE.get().as_ref() else {
            // Not our fault: put the old handler back and let the instruction fault again.
            let index = SIGNALS.iter().position(|entry| entry.0 == signal);
            if let (Some(index), Some(previous)) = (index, PREVIOUS.get()) {
                libc::sigaction(signal, &previous[index], ptr::null_mut());
            }
            return;
        };
        let registers = &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs;
        let pc = registers[REG_RIP as usize] as usize;
        activation
            .fault
            .set(Some((signal, pc, (*info).si_addr().addr())));
        registers[REG_RIP as usize] = leave as *const () as i64;
        registers[REG_RSP as usize] = activation.stack.get() as i64;
        registers[REG_EFL as usize] &= !DIRECTION_FLAG;
    }
}
