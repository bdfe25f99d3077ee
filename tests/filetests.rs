//! One test for each file under `filetests/`, found when the tests run.

use crate::support::{Run, gantry, root};
use libtest_mimic::{Completion, Trial};
use walkdir::WalkDir;

pub fn tests() -> Vec<Trial> {
    let files = WalkDir::new(root().join("filetests")).sort_by_file_name();
    let files = files.into_iter().map(|entry| entry.unwrap().into_path());
    let files = files.filter(|path| path.extension().is_some_and(|extension| extension == "clif"));
    files.map(|path| trial(path.strip_prefix(root()).unwrap().display().to_string())).collect()
}

fn trial(path: String) -> Trial {
    Trial::ignorable_test(path.clone(), move || {
        let ran = gantry().arg("test").arg(&path).run();
        match ran.stdout.lines().last() {
            Some("1 passed, 0 failed, 0 skipped") => Ok(Completion::Completed),
            // The only good reason to skip a file of our own.
            Some("0 passed, 0 failed, 1 skipped") if ran.stdout.contains("this CPU lacks") => {
                Ok(Completion::ignored_with(ran.stdout.lines().next().unwrap_or_default()))
            }
            _ => Err(format!("{}{}", ran.stdout, ran.stderr).into()),
        }
    })
}
