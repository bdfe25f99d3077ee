//! Runs test cases in a child process, so that a crash or a hang fails only its own case.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::env;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

/// Marks a child, and holds the index of its first case.
const FIRST_CASE: &str = "GANTRY_WASM_FIRST_CASE";
const TIME_LIMIT: Duration = Duration::from_secs(300);

#[derive(Deserialize, Serialize)]
pub enum Outcome {
    Passed,
    Failed(String),
    Skipped(String),
}

/// Runs cases `0..count`, and reports on them. The child is this program with the same
/// arguments, so it must arrive here with the same cases.
pub fn run(
    count: usize,
    name: impl Fn(usize) -> String,
    case: impl Fn(usize) -> Outcome,
) -> Result<ExitCode> {
    if let Ok(first) = env::var(FIRST_CASE) {
        for index in first.parse()?..count {
            println!("{}", serde_json::to_string(&case(index))?);
        }
        return Ok(ExitCode::SUCCESS);
    }

    let (mut passed, mut failed, mut skipped) = (0, 0, 0);
    let mut idle: Option<Worker> = None;
    for index in 0..count {
        let worker = idle.map_or_else(|| Worker::start(index), Ok)?;
        let outcome;
        (outcome, idle) = worker.next()?;
        match outcome {
            Outcome::Passed => passed += 1,
            Outcome::Failed(why) => {
                failed += 1;
                println!("FAIL {}: {why}", name(index));
            }
            Outcome::Skipped(why) => {
                skipped += 1;
                println!("skip {}: {why}", name(index));
            }
        }
    }
    println!("{passed} passed, {failed} failed, {skipped} skipped");
    Ok(ExitCode::from(u8::from(failed > 0)))
}

struct Worker {
    child: Child,
    lines: Receiver<String>,
}

impl Worker {
    fn start(first: usize) -> Result<Worker> {
        let mut child = Command::new(env::current_exe()?)
            .args(env::args_os().skip(1))
            .env(FIRST_CASE, first.to_string())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start a worker")?;
        let output = BufReader::new(child.stdout.take().expect("it is piped"));
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            let mut lines = output.lines().map_while(Result::ok);
            lines.try_for_each(|line| sender.send(line))
        });
        Ok(Worker { child, lines })
    }

    /// The outcome of the next case, and the worker if it survived that.
    fn next(mut self) -> Result<(Outcome, Option<Worker>)> {
        let why = match self.lines.recv_timeout(TIME_LIMIT) {
            Ok(line) => return Ok((serde_json::from_str(&line)?, Some(self))),
            Err(RecvTimeoutError::Disconnected) => format!("crashed ({})", self.child.wait()?),
            Err(RecvTimeoutError::Timeout) => {
                self.child.kill()?;
                self.child.wait()?;
                format!("still running after {} s", TIME_LIMIT.as_secs())
            }
        };
        Ok((Outcome::Failed(why), None))
    }
}
