//! The `azsync` program.

fn main() -> std::process::ExitCode {
    azsync::cli::run()
}
