//! Turns a panic into an error, so that the report can name the input that caused it.
//!
//! Cranelift's parser, backend, interpreter and object writer all panic on some valid text.

use anyhow::{Result, anyhow};
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    static MESSAGE: Cell<String> = const { Cell::new(String::new()) };
}

static HUSHED: AtomicBool = AtomicBool::new(false);

/// From now on, a panic that is caught is not printed even under `RUST_BACKTRACE`.
pub fn hush() {
    HUSHED.store(true, Ordering::Relaxed);
}

pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(install_hook);
    let outer = CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(outer);
    outcome.map_err(|_| anyhow!("internal error: {}", MESSAGE.take()))
}

fn install_hook() {
    let print = panic::take_hook();
    let wants_backtrace = std::env::var_os("RUST_BACKTRACE").is_some_and(|value| value != "0");
    panic::set_hook(Box::new(move |info| {
        let place = info.location().map(|place| format!(" ({place})"));
        let message = info.payload_as_str().unwrap_or("panic");
        MESSAGE.set(format!("{message}{}", place.unwrap_or_default()));
        if !CATCHING.get() || wants_backtrace && !HUSHED.load(Ordering::Relaxed) {
            print(info);
        }
    }));
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_hushed_panic_keeps_its_message() {
        super::catch_panic(|| ()).unwrap();
        super::hush();
        let error = super::catch_panic(|| panic!("out of luck")).unwrap_err();
        assert!(error.to_string().contains("out of luck"), "{error}");
    }
}
