//! The timer as a resource in the group: its state, its role, and how ARM shows it and its runs.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::azure::cloud::Cloud;
use crate::azure::http::{Answer, Call, Reply, hex};
use crate::azure::names::check_version;
use crate::azure::role::template_role;

const NAME: &str = "azburst-timer";

pub struct Timer {
    pub cluster: String,
    pub is_enabled: bool,
    /// All that its identity may do, and only in the group.
    pub role: Vec<String>,
    runs: Vec<Run>,
}

struct Run {
    name: String,
    began: Timestamp,
    ended: Timestamp,
    succeeded: bool,
}

impl Timer {
    /// As the template leaves it.
    pub fn deployed(cluster: &str) -> Self {
        Self {
            cluster: cluster.into(),
            is_enabled: true,
            role: template_role(&["timer"]),
            runs: Vec::new(),
        }
    }

    pub(super) fn note_run(&mut self, began: Timestamp, succeeded: bool) {
        self.runs.push(Run {
            name: hex(),
            began,
            ended: Timestamp::now(),
            succeeded,
        });
    }

    pub fn age_runs(&mut self, by: Duration) {
        for run in &mut self.runs {
            (run.began, run.ended) = (run.began - by, run.ended - by);
        }
    }

    fn view(&self, id: &str) -> Value {
        json!({
            "id": id, "name": NAME, "type": "Microsoft.Logic/workflows", "location": "eastus",
            "properties": {
                "provisioningState": "Succeeded",
                "state": if self.is_enabled { "Enabled" } else { "Disabled" },
                "parameters": {"cluster": {"value": self.cluster}},
            },
        })
    }

    /// The newest first.
    fn runs_view(&self, call: &Call) -> Value {
        let top = call.parameter("$top").and_then(|top| top.parse().ok());
        let runs = self.runs.iter().rev().take(top.unwrap_or(30)).map(|run| {
            let status = if run.succeeded { "Succeeded" } else { "Failed" };
            json!({
                "id": format!("{}/{}", call.path, run.name), "name": run.name,
                "type": "Microsoft.Logic/workflows/runs",
                "properties": {"startTime": run.began, "endTime": run.ended, "status": status},
            })
        });
        json!({"value": Value::from_iter(runs)})
    }
}

impl Cloud {
    /// `path` follows the subscription's, in lower case.
    pub fn workflows(&self, path: &[&str], call: &Call) -> Option<Answer> {
        let [
            "resourcegroups",
            group,
            "providers",
            "microsoft.logic",
            "workflows",
            name,
            rest @ ..,
        ] = path
        else {
            return None;
        };
        let checked = check_version(call, &["2016-06-01", "2019-05-01"])
            .and_then(|()| self.check_group(group));
        let timer = self.timer.as_ref().filter(|_| *name == NAME);
        Some(checked.and_then(|()| match (timer, rest) {
            (None, _) => Err(self.not_found("Microsoft.Logic/workflows", name)),
            (Some(timer), []) => Ok(Reply::json(200, timer.view(&call.path))),
            (Some(timer), ["runs"]) => Ok(Reply::json(200, timer.runs_view(call))),
            (Some(_), _) => Err(self.not_found("Microsoft.Logic/workflows", &rest.join("/"))),
        }))
    }
}
