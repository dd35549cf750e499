//! The `wardsh` program.

fn main() -> std::process::ExitCode {
    wardsh::main()
}
