//! Ends the process if a program does not, as miscompiled code can loop for ever.

use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// Programs take microseconds, so this is not reached however busy the machine is.
const PATIENCE: Duration = Duration::from_secs(60);

/// The seed of each program being judged, and when that began.
static RUNNING: Mutex<Vec<(u64, Instant)>> = Mutex::new(Vec::new());

fn running() -> MutexGuard<'static, Vec<(u64, Instant)>> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn watch<T>(seed: u64, work: impl FnOnce() -> T) -> T {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| drop(thread::spawn(patrol)));
    running().push((seed, Instant::now()));
    let result = work();
    running().retain(|entry| entry.0 != seed);
    result
}

fn patrol() {
    loop {
        thread::sleep(PATIENCE / 10);
        if let Some((seed, _)) = running().iter().find(|entry| entry.1.elapsed() > PATIENCE) {
            eprintln!("error: the program of seed {seed} does not end; --print shows it");
            std::process::exit(1);
        }
    }
}
