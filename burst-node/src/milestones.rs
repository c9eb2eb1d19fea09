//! When slurmd and the first job started, for the admin who wants to know where a boot's minutes go.

use std::sync::OnceLock;
use std::time::Duration;

use azburst_api::machine::Uptimes;

/// Linux's `USER_HZ`.
const TICK: Duration = Duration::from_millis(10);

static SLURMD: OnceLock<Duration> = OnceLock::new();
static FIRST_JOB: OnceLock<Duration> = OnceLock::new();

/// From the start of process 1, which is the kernel's on a VM and is right in a container too.
fn uptime() -> Duration {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let (stat, uptime) = (read("/proc/1/stat"), read("/proc/uptime"));
    let ticks = stat
        .rsplit_once(") ")
        .and_then(|(_, rest)| rest.split(' ').nth(19)?.parse().ok());
    let seconds = uptime.split(' ').next().and_then(|it| it.parse().ok());
    let now = Duration::from_secs_f64(seconds.unwrap_or(0.0));
    now.saturating_sub(TICK * ticks.unwrap_or(0u32))
}

pub fn slurmd_has_started() {
    SLURMD.get_or_init(uptime);
}

pub fn a_job_has_come() {
    FIRST_JOB.get_or_init(uptime);
}

pub fn so_far() -> Option<Uptimes> {
    Some(Uptimes {
        slurmd: *SLURMD.get()?,
        first_job: FIRST_JOB.get().copied(),
        now: uptime(),
    })
}
