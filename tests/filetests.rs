//! One test for each file under `filetests/`, found when the tests run, and one that every
//! rule and step fires in some file.

use crate::support::{Run, gantry, root};
use libtest_mimic::{Completion, Failed, Trial};
use std::collections::BTreeSet;
use std::sync::{LazyLock, OnceLock};
use walkdir::WalkDir;

static FILES: LazyLock<Vec<File>> = LazyLock::new(|| {
    let entries = WalkDir::new(root().join("filetests")).sort_by_file_name();
    let paths = entries.into_iter().map(|entry| entry.unwrap().into_path());
    let paths = paths.filter(|path| {
        path.extension()
            .is_some_and(|extension| extension == "clif")
    });
    let paths = paths.map(|path| path.strip_prefix(root()).unwrap().display().to_string());
    paths
        .map(|path| File {
            path,
            report: OnceLock::new(),
        })
        .collect()
});

struct File {
    path: String,
    /// Shared by the file's own test and the test of the rules, so that it runs once.
    report: OnceLock<Report>,
}

struct Report {
    text: String,
    unfired: BTreeSet<String>,
}

pub fn tests() -> Vec<Trial> {
    let files = FILES
        .iter()
        .map(|file| Trial::ignorable_test(&file.path, || file.test()));
    files
        .chain([Trial::test(
            "rules::every_rule_and_step_fires_in_an_executed_filetest",
            every_rule_fires,
        )])
        .collect()
}

impl File {
    fn report(&self) -> &Report {
        self.report.get_or_init(|| {
            let ran = gantry().args(["test", "--unfired-rules", &self.path]).run();
            let lines = ran.stderr.lines().chain(ran.stdout.lines());
            let (unfired, others): (Vec<_>, Vec<_>) =
                lines.partition(|line| line.starts_with("UNFIRED "));
            Report {
                text: others.join("\n"),
                unfired: unfired.into_iter().map(str::to_owned).collect(),
            }
        })
    }

    fn test(&self) -> Result<Completion, Failed> {
        let text = &self.report().text;
        match text.lines().last() {
            Some("1 passed, 0 failed, 0 skipped") => Ok(Completion::Completed),
            // The only good reason to skip a file of our own.
            Some("0 passed, 0 failed, 1 skipped") if text.contains("this CPU lacks") => Ok(
                Completion::ignored_with(text.lines().next().unwrap_or_default()),
            ),
            _ => Err(text.into()),
        }
    }
}

fn every_rule_fires() -> Result<(), Failed> {
    let mut unfired = FILES[0].report().unfired.clone();
    for file in &*FILES {
        unfired.retain(|rule| file.report().unfired.contains(rule));
    }
    match unfired.len() {
        0 => Ok(()),
        count => Err(format!(
            "{count} rules or steps need a filetest that runs them:\n{}",
            Vec::from_iter(unfired).join("\n")
        )
        .into()),
    }
}
