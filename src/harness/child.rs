//! Starts the process that tests one file, and gathers what it reports.

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

/// Sets an event apart from whatever else the process prints.
const EVENT: char = '\u{1e}';

/// What the process that tests a file tells its parent.
#[derive(Serialize, Deserialize)]
pub enum Event {
    /// The CPU and optimisation level of the steps that follow. Empty if they have none.
    Settings(String),
    /// What is about to be done, and is to blame for a crash or a hang.
    Step(String),
    /// One of the file's test commands applies.
    Tested,
    /// Something was left out, for this reason.
    Omitted(String),
    Failed(String),
    Printed(String),
    /// These rules and steps fired in a function that is executed.
    Fired(BTreeSet<String>),
    Finished,
}

impl Event {
    pub fn send(self) {
        println!(
            "{EVENT}{}",
            serde_json::to_string(&self).expect("an event is plain data")
        );
    }

    pub fn fail(error: anyhow::Error) {
        Event::Failed(format!("{error:#}")).send();
    }
}

#[derive(Default)]
pub struct Report {
    pub tested: bool,
    pub omissions: Vec<String>,
    /// Each distinct failure, with the settings under which it occurred.
    pub failures: Vec<(String, Vec<String>)>,
    pub output: Vec<String>,
    pub fired: BTreeSet<String>,
    settings: Option<String>,
    step: String,
    finished: bool,
}

impl Report {
    fn record(&mut self, event: Event) {
        match event {
            Event::Settings(settings) => self.settings = Some(settings).filter(|s| !s.is_empty()),
            Event::Step(step) => self.step = step,
            Event::Tested => self.tested = true,
            Event::Omitted(reason) => push_once(&mut self.omissions, reason),
            Event::Failed(message) => self.fail(message),
            Event::Printed(line) => push_once(&mut self.output, line),
            Event::Fired(rules) => self.fired.extend(rules),
            Event::Finished => self.finished = true,
        }
    }

    fn fail(&mut self, message: String) {
        match self
            .failures
            .iter_mut()
            .find(|(known, _)| *known == message)
        {
            Some((_, settings)) => settings.extend(self.settings.clone()),
            None => self
                .failures
                .push((message, Vec::from_iter(self.settings.clone()))),
        }
    }
}

/// A file runs under many settings, most of which say the same.
fn push_once(lines: &mut Vec<String>, line: String) {
    if !line.is_empty() && !lines.contains(&line) {
        lines.push(line);
    }
}

/// Tests `path` by running this command again, with the same arguments, as a worker.
pub fn test(path: &Path, timeout: Duration) -> Result<Report> {
    let mut worker = OsString::from("--worker=");
    worker.push(path);
    let mut args: Vec<_> = std::env::args_os().skip(1).collect();
    args.insert(1, worker);
    let (reader, writer) = std::io::pipe()?;
    let mut child = Command::new(std::env::current_exe()?)
        .args(args)
        .stdin(if path == Path::new("-") {
            Stdio::inherit()
        } else {
            Stdio::null()
        })
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()
        .context("cannot start a test process")?;

    let (sender, lines) = mpsc::sync_channel(1024);
    std::thread::spawn(move || {
        let mut lines = BufReader::new(reader).split(b'\n').map_while(Result::ok);
        lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
    });

    let mut report = Report {
        step: format!("{}: reading it", path.display()),
        ..Report::default()
    };
    let mut last_event = Instant::now();
    let hung = loop {
        let Some(left) = timeout.checked_sub(last_event.elapsed()) else {
            break true;
        };
        let line = match lines.recv_timeout(left) {
            Ok(line) => line,
            Err(error) => break error == RecvTimeoutError::Timeout,
        };
        let (printed, event) = line.split_once(EVENT).unwrap_or((&line, ""));
        report.record(Event::Printed(printed.to_owned()));
        if let Ok(event) = serde_json::from_str(event) {
            report.record(event);
            last_event = Instant::now();
        }
    };
    if hung {
        child.kill()?;
    }
    let status = child.wait()?;
    if hung {
        report.fail(format!(
            "{}: no end after {} s",
            report.step,
            timeout.as_secs()
        ));
    } else if !report.finished {
        report.fail(format!("{}: the process ended ({status})", report.step));
    }
    Ok(report)
}
