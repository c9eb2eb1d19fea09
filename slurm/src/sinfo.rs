//! Nodes and their states, from `sinfo`.

use std::collections::BTreeMap;

use azburst_model::{Node, Power};
use azburst_policy::NodeName;

use crate::command::node_names;
use crate::{Slurm, SlurmError};

/// `state` is `StateComplete`: a base state and flags, joined by `+`.
fn parse(state: &str, features: &str, reason: &str) -> Result<Node, SlurmError> {
    let state = state.to_lowercase();
    let words: Vec<&str> = state.split('+').collect();
    let has = |word| words.contains(&word);
    let busy = match words[0] {
        "allocated" | "mixed" => true,
        "idle" | "down" | "unknown" | "future" | "error" => has("completing"),
        // A state that a later release brings might hold a job.
        _ => return Err(SlurmError::unexpected("sinfo", "a node state", &state)),
    };
    // A repeated `power_up` marks a starting node as powered down too.
    let power = if has("powering_up") {
        Power::Starting
    } else if has("powering_down") {
        Power::Stopping
    } else if has("powered_down") {
        Power::Off
    } else {
        Power::On
    };
    Ok(Node {
        power,
        busy,
        down: has("down"),
        drained: has("drain") || has("fail"),
        power_down_asked: has("power_down"),
        power_up_asked: has("power_up"),
        reason: if reason == "none" { "" } else { reason }.to_owned(),
        features: features.split_terminator(',').map(String::from).collect(),
    })
}

impl Slurm {
    /// Every node that is in a partition.
    pub fn nodes(&self) -> Result<BTreeMap<NodeName, Node>, SlurmError> {
        // Without `--Node`, sinfo prints one row for all the nodes that are alike.
        let fields = ["NodeList", "StateComplete", "Features", "Reason"];
        let arguments = ["--exact".to_owned()];
        let groups = self.table("sinfo", &arguments, fields, |row| {
            let [list, state, features, reason] = row;
            if list.is_empty() {
                return Ok(Vec::new());
            }
            let node = parse(state, features, reason)?;
            let names = node_names(list)?.into_iter();
            Ok(names.map(|name| (name, node.clone())).collect())
        })?;
        Ok(groups.into_iter().flatten().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_to_power_down_is_not_a_node_that_is_down_or_off() {
        let node = parse("mixed+cloud+power_down", "azburst", "none").unwrap();
        assert!(node.busy && node.power_down_asked && !node.down);
        assert_eq!((node.power, node.reason.as_str()), (Power::On, ""));
    }

    #[test]
    fn a_node_with_a_job_still_ending_is_busy() {
        assert!(parse("idle+cloud+completing", "", "").unwrap().busy);
    }

    #[test]
    fn an_unknown_state_is_an_error_and_not_an_idle_node() {
        assert!(parse("dreaming+cloud", "", "").is_err());
    }
}
