//! Runs the site's alert command.

use std::process::{Command, Stdio};

use azburst_planner::Alert;
use azburst_policy::Config;

/// On its own thread, since a mailer can hang.
pub fn send(config: &Config, Alert { key, message }: &Alert) {
    let Some(program) = config.burstd.alert_command.clone() else {
        return;
    };
    let mut command = Command::new(&program);
    command
        .arg(format!("azburst on {}: {key}", config.cluster))
        .arg(message)
        .stdin(Stdio::null());
    std::thread::spawn(move || match command.status() {
        Ok(status) if status.success() => {}
        Ok(status) => tracing::error!(
            "the alert command, {}, ended with {status}",
            program.display()
        ),
        Err(error) => tracing::error!(
            "cannot run the alert command, {}: {error}",
            program.display()
        ),
    });
}
