//! Running a program to its end, with its own words in the error if it fails.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// In the host of a guest, the program that runs its arguments in that guest.
pub const IN_GUEST: &str = "/usr/local/bin/in-guest";

/// Runs `command` on `input` and returns what it printed.
pub fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Result<String> {
    Ok(String::from_utf8_lossy(&output(command, input)?).into_owned())
}

/// The command must read its input before it prints much.
pub fn output(command: &mut Command, input: impl AsRef<[u8]>) -> Result<Vec<u8>> {
    // A script that is passed as an argument would drown the error.
    let words = [command.get_program()]
        .into_iter()
        .chain(command.get_args())
        .map(|word| word.to_string_lossy());
    let shown = words
        .filter(|word| !word.contains('\n'))
        .collect::<Vec<_>>()
        .join(" ");
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .with_context(|| format!("cannot run `{shown}`. Run scripts/setup.sh"))?;
    let fed = child
        .stdin
        .take()
        .map(|mut stdin| stdin.write_all(input.as_ref()));
    let output = child.wait_with_output()?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    ensure!(
        output.status.success(),
        "`{shown}` failed ({}):\n{stdout}{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    fed.transpose()?;
    Ok(output.stdout)
}

/// A command that runs in the namespaces of the process whose folder under /proc is `process`.
pub fn enter(process: &str) -> Command {
    let mut command = Command::new("/usr/bin/nsenter");
    command.env_clear().env("PATH", PATH);
    for (flag, file) in [
        ("mount", "mnt"),
        ("uts", "uts"),
        ("ipc", "ipc"),
        ("net", "net"),
        ("pid", "pid"),
    ] {
        command.arg(format!("--{flag}={process}/ns/{file}"));
    }
    command
}

/// As [`enter`], as `user`, at home if the host has it, with a login's environment.
pub fn enter_as(process: &str, is_guest: bool, user: &str) -> Command {
    let mut command = enter(process);
    let login =
        r#"cd 2>/dev/null; export SLURM_CONF=/etc/slurm/slurm.conf LANG=C.UTF-8; exec "$@""#;
    command
        .envs(std::env::var_os("TERM").map(|term| ("TERM", term)))
        .args(is_guest.then_some(IN_GUEST))
        .args([
            "setpriv",
            "--reuid",
            user,
            "--regid",
            user,
            "--init-groups",
            "--reset-env",
        ])
        .args(["sh", "-c", login, "sh"]);
    command
}
