//! The Slurm lines that follow from `azburst.yaml`, so that no limit is typed twice.

use azburst_api::machine::GPU_DEVICE;
use azburst_policy::{Config, Period, Queue, QueueName, SlurmRelease};

use crate::power::{FEATURE, Program};

/// Slurm gives up on a boot this long after burstd would have, so that burstd can say why.
const RESUME_MARGIN_SECONDS: u64 = 120;
/// Only a slow delete waits this out: burstd frees a node as soon as its VM is gone.
const SUSPEND_TIMEOUT_SECONDS: u64 = 120;

/// The queue's first nodes.
fn hostlist(name: &QueueName, count: u32) -> String {
    match count {
        1 => name.node(1).to_string(),
        last => format!("{}-[1-{last}]", name.node_prefix()),
    }
}

fn whole_minutes(time: Period) -> String {
    Period::from_minutes(time.minutes()).slurm()
}

fn queue_lines(name: &QueueName, queue: &Queue) -> String {
    let nodes = hostlist(name, queue.machines);
    let memory = queue.memory.megabytes();
    // CPUs with no topology: with Azure's true one, a one-task job would hold both threads of a core.
    let mut node = format!(
        "NodeName={nodes} State=CLOUD CPUs={} RealMemory={memory} Features={FEATURE}",
        queue.cores
    );
    if queue.gpus > 0 {
        let kind = queue.gpu_type.as_ref().map(|kind| format!("{kind}:"));
        node += &format!(" Gres=gpu:{}{}", kind.unwrap_or_default(), queue.gpus);
    }
    let per_core = queue.default_memory_per_core().megabytes();
    let resume_timeout = queue.boot_timeout.seconds() + RESUME_MARGIN_SECONDS;
    let partition = [
        format!("PartitionName={name} Nodes={nodes} Default=NO State=UP PriorityTier=0"),
        format!("AllowAccounts={}", queue.accounts.join(",")),
        format!("MaxNodes={}", queue.machines_per_job),
        format!("MaxTime={}", whole_minutes(queue.max_time)),
        format!("DefaultTime={}", whole_minutes(queue.default_time())),
        format!("MaxMemPerNode={memory}"),
        format!("DefMemPerCPU={per_core}"),
        format!("SuspendTime={}", queue.idle_time.seconds()),
        format!("SuspendTimeout={SUSPEND_TIMEOUT_SECONDS}"),
        format!("ResumeTimeout={resume_timeout}"),
    ]
    .join(" ");
    let (size, region) = (&queue.size, &queue.region);
    let spot = if queue.spot { ", Spot" } else { "" };
    format!("\n# {name}: {size} in {region}{spot}\n{node}\n{partition}\n")
}

/// Each setting with the reason that an admin needs in order to accept it.
fn cluster_wide(config: &Config, release: SlurmRelease) -> Vec<(&'static str, String)> {
    let programs = Program::ALL.map(|program| {
        let path = program.path(config);
        format!("{}={}", program.slurm_key(), path.display())
    });
    let old = release < SlurmRelease::new(23, 11);
    let addresses = if old { ",cloud_reg_addrs" } else { "" };
    let mut lines = vec![
        (
            "If the site has power-save programs, name them under slurm.site_programs.",
            programs.join("\n"),
        ),
        (
            "burstd paces its own calls to Azure.",
            "ResumeRate=0\nSuspendRate=0".into(),
        ),
        (
            "The machines fetch slurm.conf from slurmctld, and are asked for within a second or two, not ten.",
            format!("SlurmctldParameters=enable_configless,power_save_interval=1{addresses}"),
        ),
        (
            "A job starts on a warm machine within a second, not four.",
            "SchedulerParameters=batch_sched_delay=0".into(),
        ),
        (
            "Nodes cannot forward messages to machines whose addresses only slurmctld knows.",
            "TreeWidth=65533".into(),
        ),
        (
            "A job over a partition's limits is refused, in every partition, not left waiting.",
            "EnforcePartLimits=ALL".into(),
        ),
    ];
    if config.queues.values().any(|queue| queue.gpus > 0) {
        lines.push((
            "The machines have GPUs. `burstd config gres` prints their lines for gres.conf.",
            "GresTypes=gpu".into(),
        ));
    }
    let warm: Vec<String> = (config.queues.iter())
        .filter(|(_, queue)| queue.warm_machines > 0)
        .map(|(name, queue)| hostlist(name, queue.warm_machines))
        .collect();
    if !warm.is_empty() {
        lines.push((
            "These machines are kept warm, and bill all the time.",
            format!("SuspendExcNodes={}", warm.join(",")),
        ));
    }
    if old {
        lines.push((
            "A node has a new address at each boot. This release obeys the value only if it is the key's only one.",
            "CommunicationParameters=NoAddrCache".into(),
        ));
    }
    if release < SlurmRelease::new(23, 2) {
        lines.push((
            "Despite its name, this makes sinfo show nodes that are powered down.",
            "PrivateData=cloud".into(),
        ));
    }
    lines
}

/// The lines for `slurm.conf`.
pub fn slurm(config: &Config, release: SlurmRelease) -> String {
    let mut text = format!(
        "# azburst, for Slurm {release}. To change a line, edit azburst.yaml and run `burstd setup`.\n\
         \n\
         # ---- These affect the WHOLE CLUSTER. Where slurm.conf already has the key, merge the values.\n"
    );
    for (reason, lines) in cluster_wide(config, release) {
        text += &format!("\n# {reason}\n{lines}\n");
    }
    text += "\n\
        # ---- These affect only the Azure queues. Keep their nodes out of any partition with Nodes=ALL,\n\
        # and set no global SuspendTime: it would power down the site's own nodes. PriorityTier=0 puts\n\
        # the site's jobs first.\n";
    for (name, queue) in &config.queues {
        text += &queue_lines(name, queue);
    }
    text
}

/// The lines for the controller's `/etc/hosts`.
pub fn hosts(config: &Config) -> String {
    let mut text = String::from(
        "# azburst: slurmctld stalls on a node name that does not resolve. A machine's real address\n\
         # replaces this placeholder when its slurmd registers.\n",
    );
    for (name, queue) in &config.queues {
        for number in 1..=queue.machines {
            text += &format!("127.0.0.2 {}\n", name.node(number));
        }
    }
    text
}

/// The lines for the controller's `gres.conf`, which the machines fetch with `slurm.conf`.
pub fn gres(config: &Config) -> String {
    let mut text = String::from("# azburst: the GPUs of the Azure queues.\n");
    for (name, queue) in config.queues.iter().filter(|(_, queue)| queue.gpus > 0) {
        let nodes = hostlist(name, queue.machines);
        let kind = queue.gpu_type.as_ref().map(|kind| format!(" Type={kind}"));
        let files = match queue.gpus {
            1 => format!("{GPU_DEVICE}0"),
            count => format!("{GPU_DEVICE}[0-{}]", count - 1),
        };
        let kind = kind.unwrap_or_default();
        text += &format!("NodeName={nodes} AutoDetect=off Name=gpu{kind} File={files}\n");
    }
    text
}

/// The line for `plugstack.conf`.
pub fn plugstack(config: &Config) -> String {
    format!(
        "# azburst. Keep it optional: a required plugin that fails to load stops every sbatch.\n\
         optional {}\n",
        config.programs.plugin.display()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A later release drops the first in silence, and logs an error for the other two.
    #[test]
    fn a_setting_is_printed_up_to_the_last_release_that_has_it() {
        let config = Config::parse(include_str!("../../azburst.yaml.example")).unwrap();
        for (setting, releases) in [
            ("PrivateData=cloud", &["22.05"][..]),
            ("cloud_reg_addrs", &["22.05", "23.02"]),
            ("NoAddrCache", &["22.05", "23.02"]),
        ] {
            let known = SlurmRelease::KNOWN.into_iter();
            let with = known.filter(|release| slurm(&config, *release).contains(setting));
            assert_eq!(
                Vec::from_iter(with.map(|release| release.to_string())),
                releases,
                "{setting}"
            );
        }
    }
}
