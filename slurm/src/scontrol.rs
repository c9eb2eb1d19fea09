//! Changes to nodes and jobs, through `scontrol` and `scancel`.

use azburst_model::{JobCommand, JobId, JobLabel, JobNames, JobSetting, NodeChange, WaitMethod};
use azburst_policy::NodeName;

use crate::{Slurm, SlurmError};

/// Linux allows one argument 128 kB, and a node's name is at most 63 bytes.
const NODES_AT_ONCE: usize = 1000;

/// Of jobs' names in one argument, which Linux allows 128 kB.
const BYTES_AT_ONCE: usize = 60_000;

impl Slurm {
    /// Goes on past a job that it cannot change, and then fails.
    pub fn update(
        &self,
        jobs: &[impl JobNames],
        settings: &[JobSetting],
    ) -> Result<(), SlurmError> {
        let settings = settings.iter().map(|setting| match setting {
            JobSetting::Comment(text) => format!("comment={text}"),
            JobSetting::AdminComment(text) => format!("admincomment={text}"),
            JobSetting::StartIn(seconds) => format!("starttime=now+{seconds}"),
            JobSetting::StartFarOff => format!("starttime={}", WaitMethod::FAR_OFF),
            JobSetting::MayRequeue(may) => format!("requeue={}", u8::from(*may)),
            JobSetting::Partitions(names) => format!("partition={}", names.join(",")),
            JobSetting::TimeLimit(minutes) => format!("timelimit={minutes}"),
        });
        in_lists(jobs, |list| {
            let subject = ["update".into(), format!("job={}", list.join(","))];
            self.run(
                "scontrol",
                &Vec::from_iter(subject.into_iter().chain(settings.clone())),
            )
        })
    }

    /// Goes on past a job that it cannot change, and then fails.
    pub fn command(&self, jobs: &[impl JobNames], command: JobCommand) -> Result<(), SlurmError> {
        let verb = match command {
            JobCommand::Hold => "hold",
            JobCommand::HoldForOwner => "uhold",
            JobCommand::Release => "release",
            JobCommand::Requeue => "requeue",
            JobCommand::Cancel => return in_lists(jobs, |list| self.run("scancel", list)),
        };
        in_lists(jobs, |list| self.run("scontrol", &[verb, &list.join(",")]))
    }

    /// Prints on the terminal of an interactive job.
    pub fn notify(&self, job: JobId, text: &str) -> Result<(), SlurmError> {
        self.run("scontrol", &["notify", &job.to_string(), text])
            .map(drop)
    }

    /// Whether `scrontab` runs it.
    pub fn is_recurring(&self, job: JobLabel) -> Result<bool, SlurmError> {
        let text = self.run("scontrol", &["show", "job", &job.to_string()])?;
        Ok(text
            .lines()
            .any(|line| line.trim().starts_with("CronJob=Yes")))
    }

    /// Where slurmctld reaches a node.
    pub fn node_address(&self, node: &str) -> Result<String, SlurmError> {
        let text = self.run("scontrol", &["show", "node", node])?;
        let address = text
            .split_whitespace()
            .find_map(|word| word.strip_prefix("NodeAddr="));
        let address = address.ok_or_else(|| SlurmError::unexpected("scontrol", "NodeAddr", &text));
        address.map(String::from)
    }

    pub fn change_nodes(&self, nodes: &[NodeName], change: &NodeChange) -> Result<(), SlurmError> {
        let (state, reason) = match change {
            NodeChange::Down { reason } => ("down", Some(reason)),
            NodeChange::Drain { reason } => ("drain", Some(reason)),
            NodeChange::Undrain => ("undrain", None),
            NodeChange::Resume => ("resume", None),
            NodeChange::PowerUp => ("power_up", None),
            NodeChange::PowerDown => ("power_down", None),
            NodeChange::PowerDownForce => ("power_down_force", None),
        };
        for some in nodes.chunks(NODES_AT_ONCE) {
            let names: Vec<&str> = some.iter().map(NodeName::as_str).collect();
            let mut arguments = vec![
                "update".to_owned(),
                format!("nodename={}", names.join(",")),
                format!("state={state}"),
            ];
            // scontrol strips one pair of quotes, so a reason's own survive only inside these.
            arguments.extend(reason.map(|reason| format!("reason=\"{reason}\"")));
            self.run("scontrol", &arguments)?;
        }
        Ok(())
    }
}

fn in_lists(
    jobs: &[impl JobNames],
    run: impl Fn(&[String]) -> Result<String, SlurmError>,
) -> Result<(), SlurmError> {
    let words: Vec<String> = jobs.iter().flat_map(JobNames::words).collect();
    let longest = words.iter().map(String::len).max().unwrap_or(0);
    let lists = words.chunks((BYTES_AT_ONCE / (longest + 1)).max(1));
    lists
        .map(|list| run(list).map(drop))
        .fold(Ok(()), Result::and)
}
