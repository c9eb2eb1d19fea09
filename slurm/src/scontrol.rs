//! Changes to nodes and jobs, through `scontrol` and `scancel`.

use azburst_policy::NodeName;

use crate::{JobId, Selection, Slurm, SlurmError};

/// Linux allows one argument 128 kB, and a node's name is at most 63 bytes.
const NODES_AT_ONCE: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeChange {
    /// Requeues its jobs.
    Down {
        reason: String,
    },
    Drain {
        reason: String,
    },
    Undrain,
    /// Also ends a power-down without waiting for SuspendTimeout.
    Resume,
    PowerUp,
    /// As soon as it has no job.
    PowerDown,
    PowerDownForce,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobChange {
    Comment(String),
    Release,
    /// Prints on the terminal of an interactive job.
    Notify(String),
    Cancel,
}

/// What an admin can do to many jobs, or to some tasks of an array, at once.
#[derive(Clone, Copy, Debug)]
pub enum HoldChange<'a> {
    AdminComment(&'a str),
    Hold,
    Release,
    Requeue,
    MayRequeue(bool),
    /// Lifts the two minutes that a requeued job otherwise waits.
    StartNow,
}

/// Of jobs' names in one argument, which Linux allows 128 kB.
const BYTES_AT_ONCE: usize = 60_000;

impl Slurm {
    /// Goes on past a job that it cannot change, and then fails.
    pub fn change_holds(&self, jobs: &[Selection], change: HoldChange) -> Result<(), SlurmError> {
        let mut lists: Vec<String> = Vec::new();
        for word in jobs.iter().flat_map(Selection::words) {
            match lists.last_mut().filter(|list| list.len() < BYTES_AT_ONCE) {
                Some(list) => *list += &format!(",{word}"),
                None => lists.push(word),
            }
        }
        let results = lists.into_iter().map(|list| {
            let update = |setting| vec!["update".into(), format!("job={list}"), setting];
            let arguments = match change {
                HoldChange::AdminComment(text) => update(format!("admincomment={text}")),
                HoldChange::MayRequeue(may) => update(format!("requeue={}", u8::from(may))),
                HoldChange::StartNow => update("starttime=now".into()),
                HoldChange::Hold => vec!["hold".into(), list],
                HoldChange::Release => vec!["release".into(), list],
                HoldChange::Requeue => vec!["requeue".into(), list],
            };
            self.run("scontrol", &arguments).map(drop)
        });
        results.fold(Ok(()), Result::and)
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

    pub fn change_job(&self, job: JobId, change: &JobChange) -> Result<(), SlurmError> {
        let id = job.to_string();
        let update =
            |setting: &str| self.run("scontrol", &["update", &format!("job={id}"), setting]);
        match change {
            JobChange::Comment(text) => update(&format!("comment={text}")),
            JobChange::Release => self.run("scontrol", &["release", &id]),
            JobChange::Notify(text) => self.run("scontrol", &["notify", &id, text]),
            JobChange::Cancel => self.run("scancel", &[&id]),
        }
        .map(drop)
    }
}
