//! The `gantry` command.

fn main() -> std::process::ExitCode {
    gantry_x64::command::main()
}
