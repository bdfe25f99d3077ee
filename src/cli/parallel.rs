//! Spreads independent jobs over the cores.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use std::num::NonZero;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

#[derive(Default, clap::Args)]
pub struct Jobs {
    /// How many threads or processes work at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZero<usize>>,
}

impl Jobs {
    /// Applies `work` to every item. The results are in the items' order.
    pub fn map<T: Send, R: Send>(&self, items: Vec<T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
        let threads = self.jobs.or_else(|| thread::available_parallelism().ok());
        let threads = threads.map_or(1, NonZero::get).min(items.len());
        let mut results: Vec<Option<R>> = items.iter().map(|_| None).collect();
        let queue = Mutex::new(items.into_iter().zip(&mut results));
        let next = || queue.lock().expect("no job runs under the lock").next();
        let drain = || {
            while let Some((item, result)) = next() {
                *result = Some(work(item));
            }
        };
        thread::scope(|scope| {
            for _ in 1..threads {
                scope.spawn(drain);
            }
            drain();
        });
        drop(queue);
        results.into_iter().flatten().collect()
    }
}

/// A progress bar that appears only on a terminal, and only once the work proves slow.
pub struct Progress(ProgressBar);

impl Progress {
    const QUIET_FOR: Duration = Duration::from_millis(500);

    /// Starts counting `total` items, such as "functions".
    pub fn new(total: usize, items: &'static str) -> Progress {
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} {msg}");
        let bar = ProgressBar::with_draw_target(Some(total as u64), ProgressDrawTarget::hidden())
            .with_style(style.expect("the template is valid"))
            .with_message(items)
            .with_finish(ProgressFinish::AndClear);
        Progress(bar)
    }

    /// Counts one finished item.
    pub fn tick(&self) {
        if self.0.is_hidden() && self.0.elapsed() > Self::QUIET_FOR {
            self.0.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.0.inc(1);
    }

    /// Takes the bar off the screen while `print` runs.
    pub fn suspend<R>(&self, print: impl FnOnce() -> R) -> R {
        self.0.suspend(print)
    }
}
