//! What the test modules share: running programs, and scratch folders.

pub mod cranelift;

use std::ffi::OsStr;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Defines a module's `tests` from functions that take nothing and panic on failure.
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub fn tests() -> Vec<libtest_mimic::Trial> {
            let module = module_path!().split_once("::").map_or("", |(_, module)| module);
            vec![$(libtest_mimic::Trial::test(format!("{module}::{}", stringify!($test)), || {
                $test();
                Ok(())
            })),*]
        }
    };
}

/// The folder that holds `filetests/`. The packages for later releases lie below it.
pub fn root() -> &'static Path {
    let mut folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    let found = folders.find(|folder| folder.join("filetests").is_dir());
    found.unwrap()
}

/// The `gantry` command, run from the project's root.
pub fn gantry() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gantry"));
    command.current_dir(root());
    command
}

/// `gantry` with these arguments and then a file `in.clif` that holds `text`.
pub fn gantry_on(text: impl AsRef<[u8]>, args: &[&str]) -> OnFile {
    let (mut command, scratch) = (gantry(), Scratch::new());
    command.args(args).arg(scratch.write("in.clif", text));
    OnFile {
        command,
        _scratch: scratch,
    }
}

/// A command that keeps its input file alive.
pub struct OnFile {
    command: Command,
    _scratch: Scratch,
}

impl Deref for OnFile {
    type Target = Command;

    fn deref(&self) -> &Command {
        &self.command
    }
}

impl DerefMut for OnFile {
    fn deref_mut(&mut self) -> &mut Command {
        &mut self.command
    }
}

/// How a program ended.
#[derive(Debug)]
pub struct Ran {
    /// Absent if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub trait Run {
    /// Runs the program to its end.
    fn run(&mut self) -> Ran;

    /// Runs the program, which must succeed with nothing on standard error. Returns its output.
    #[track_caller]
    fn succeeds(&mut self) -> String {
        let Ran {
            status,
            stdout,
            stderr,
        } = self.run();
        assert!(
            status == Some(0) && stderr.is_empty(),
            "exit status {status:?}\n{stdout}{stderr}"
        );
        stdout
    }
}

impl Run for Command {
    fn run(&mut self) -> Ran {
        let output = self
            .output()
            .unwrap_or_else(|error| panic!("cannot run {self:?}: {error}"));
        Ran {
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

/// A folder that is deleted when the test ends.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Scratch {
        Scratch(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file, and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::write(&path, contents).unwrap();
        path
    }

    /// Has `cc` build a program from `args`, without a warning, then runs it. Returns its output.
    #[track_caller]
    pub fn link_and_run(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> String {
        let program = self.path("program");
        Command::new("cc")
            .args(args)
            .arg("-o")
            .arg(&program)
            .succeeds();
        Command::new(program).succeeds()
    }
}
