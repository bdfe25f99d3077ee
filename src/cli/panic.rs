//! Turns a panic into an error, so that the report can name the input that caused it.
//!
//! Cranelift's parser, optimiser, backend, interpreter and object writer all panic on some text.

use anyhow::{Result, anyhow};
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

/// Whose code is running under a catch.
#[derive(Clone, Copy)]
enum Culprit {
    Gantry,
    Cranelift,
}

/// A panic's message, and its place in the source.
type Report = (String, String);

thread_local! {
    static CATCHING: Cell<Option<Culprit>> = const { Cell::new(None) };
    static REPORT: Cell<Report> = const { Cell::new((String::new(), String::new())) };
}

static HUSHED: AtomicBool = AtomicBool::new(false);

/// From now on, a panic that is caught is not printed even under `RUST_BACKTRACE`.
pub fn hush() {
    HUSHED.store(true, Ordering::Relaxed);
}

/// For Gantry's own code, in which a panic is a fault.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T> {
    catch(Culprit::Gantry, work)
        .map_err(|(message, place)| anyhow!("internal error: {message} ({place})"))
}

/// For a call into this part of Cranelift, whose panics are about the input.
pub fn in_cranelift<T>(part: &str, work: impl FnOnce() -> T) -> Result<T> {
    catch(Culprit::Cranelift, work).map_err(|(message, _)| {
        let message = message.trim_start_matches("internal error: entered unreachable code: ");
        let message = Vec::from_iter(message.split_whitespace()).join(" ");
        anyhow!("Cranelift's {part} gave up: {message}")
    })
}

fn catch<T>(culprit: Culprit, work: impl FnOnce() -> T) -> Result<T, Report> {
    static HOOK: Once = Once::new();
    HOOK.call_once(install_hook);
    let outer = CATCHING.replace(Some(culprit));
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(outer);
    outcome.map_err(|_| REPORT.take())
}

fn install_hook() {
    let print = panic::take_hook();
    let backtrace = std::env::var("RUST_BACKTRACE").unwrap_or("0".into());
    panic::set_hook(Box::new(move |info| {
        let place = info.location().map(|place| place.to_string());
        let message = info.payload_as_str().unwrap_or("panic");
        REPORT.set((message.to_owned(), place.unwrap_or_default()));
        let prints = match CATCHING.get() {
            None => true,
            Some(_) if HUSHED.load(Ordering::Relaxed) => false,
            Some(Culprit::Gantry) => backtrace != "0",
            Some(Culprit::Cranelift) => backtrace == "full",
        };
        if prints {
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
