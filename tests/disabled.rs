//! Whatever optional rules and steps are off, compilation ends and the code is right.

use crate::support::{Run, Scratch, gantry, gantry_on, root};
use fastrand::Rng;
use libtest_mimic::Trial;
use std::path::PathBuf;
use walkdir::WalkDir;

const SETS: u64 = 12;
/// In turn, how many names in a hundred are off.
const PERCENTAGES: [u32; 4] = [3, 20, 50, 90];
const FILES_PER_SET: usize = 5;
const PROGRAMS_PER_SET: u64 = 10;

/// For a longer search, `GANTRY_SETS` says how many sets to try.
pub fn tests() -> Vec<Trial> {
    let sets = std::env::var("GANTRY_SETS").map_or(SETS, |sets| sets.parse().unwrap());
    let trial = |seed| {
        Trial::test(format!("disabled::random_set_{seed}"), move || {
            random_set(seed);
            Ok(())
        })
    };
    (0..sets).map(trial).collect()
}

/// A file that executes nothing leaves every rule and step unfired.
fn optional_names() -> Vec<String> {
    let listed = gantry_on("", &["test", "--unfired-rules"]).run().stdout;
    let lines = listed
        .lines()
        .filter_map(|line| line.strip_prefix("UNFIRED "));
    let optional = lines.filter(|line| !line.ends_with("(not optional)"));
    let names = optional.map(|line| line.rsplit(' ').next().unwrap().to_owned());
    let names = Vec::from_iter(names);
    for name in ["fold_constants", "load_address", "hoist"] {
        assert!(names.iter().any(|listed| listed == name), "{listed}");
    }
    names
}

fn filetests() -> Vec<PathBuf> {
    let entries = WalkDir::new(root().join("filetests")).sort_by_file_name();
    let paths = entries.into_iter().map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.is_file()).collect()
}

fn random_set(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let mut names = optional_names();
    names.retain(|_| rng.u32(..100) < PERCENTAGES[seed as usize % PERCENTAGES.len()]);
    let off = ["--disable-rule", &names.join(",")];
    let files = rng.choose_multiple(filetests(), FILES_PER_SET);

    let mut test = gantry();
    test.args(["test", "--no-expect"]).args(files);
    let (scratch, mut fuzz) = (Scratch::new(), gantry());
    fuzz.args(["fuzz", "--verify", "filetests", "--out"])
        .arg(scratch.path("found"))
        .arg(format!("--seed={}", seed * PROGRAMS_PER_SET))
        .arg(format!("--count={PROGRAMS_PER_SET}"));
    for command in [&mut test, &mut fuzz] {
        let ran = command.args(off).run();
        let (stdout, stderr) = (ran.stdout, ran.stderr);
        assert!(ran.status == Some(0), "{stdout}{stderr}\nfrom {command:?}");
    }
}
