//! Asynchronous operations: what each will do when it is due, and how it is polled.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::json;

use super::cloud::{Cloud, Key};
use super::faults::{ImageFault, PROVISIONING_TIMED_OUT};
use super::http::{Answer, Call, Problem, Reply, guid, hex, stamp};
use super::limits::Policy;
use super::vm::PowerState;
use super::{Kind, endpoint};

/// The query parameter that makes an operation's URL long, and that a client must send back whole.
pub const SIGNATURE: &str = "c";

#[derive(Clone)]
pub enum Effect {
    Boot(Option<ImageFault>),
    Fail(Problem),
    Vanish,
    Update,
    Delete,
}

enum Status {
    InProgress,
    Succeeded,
    Failed(Problem),
    Canceled,
}

pub struct Work {
    pub kind: Kind,
    pub target: Key,
    pub region: String,
    pub effect: Effect,
    /// None while it hangs.
    pub takes: Option<Duration>,
}

struct Operation {
    work: Work,
    signature: String,
    begun: Instant,
    start: Timestamp,
    end: Option<Timestamp>,
    status: Status,
}

impl Operation {
    fn signature(&self) -> String {
        self.signature.repeat(90)
    }

    fn finish(&mut self, status: Status) {
        (self.status, self.end) = (status, Some(Timestamp::now()));
    }
}

#[derive(Default)]
pub struct Operations {
    all: HashMap<String, Operation>,
    open: Vec<String>,
}

impl Operations {
    /// Returns its id.
    pub fn begin(&mut self, work: Work) -> String {
        let id = guid();
        let operation = Operation {
            work,
            signature: hex(),
            begun: Instant::now(),
            start: Timestamp::now(),
            end: None,
            status: Status::InProgress,
        };
        self.all.insert(id.clone(), operation);
        self.open.push(id.clone());
        id
    }

    /// Ends an operation whose VM something else has overtaken. A delete has then got its way.
    pub fn preempt(&mut self, id: Option<&str>) {
        if let Some(operation) = id
            .and_then(|id| self.all.get_mut(id))
            .filter(|operation| operation.end.is_none())
        {
            let deletes = matches!(operation.work.effect, Effect::Delete);
            operation.finish(if deletes {
                Status::Succeeded
            } else {
                Status::Canceled
            });
        }
    }

    pub fn release_hung(&mut self) {
        for operation in self.all.values_mut() {
            operation.work.takes.get_or_insert_default();
        }
    }

    /// Ends the next operation that is due, and returns what is to be done.
    fn next_due(&mut self) -> Option<(Kind, Key, Effect)> {
        let Self { all, open } = self;
        open.retain(|id| all[id].end.is_none());
        let due = |operation: &Operation| {
            operation
                .work
                .takes
                .is_some_and(|takes| operation.begun.elapsed() >= takes)
        };
        let id = open.iter().find(|id| due(&all[*id]))?;
        let operation = all.get_mut(id)?;
        operation.finish(match &operation.work.effect {
            Effect::Fail(problem) => Status::Failed(problem.clone()),
            Effect::Vanish => Status::Canceled,
            Effect::Boot(_) | Effect::Update | Effect::Delete => Status::Succeeded,
        });
        let Work {
            kind,
            target,
            effect,
            ..
        } = &operation.work;
        Some((*kind, target.clone(), effect.clone()))
    }
}

impl Cloud {
    pub fn finish_operations(&mut self) {
        while let Some((kind, key, effect)) = self.operations.next_due() {
            match effect {
                Effect::Boot(fault) => self.boot(&key, fault),
                Effect::Fail(problem) => {
                    let runs = problem.code == PROVISIONING_TIMED_OUT;
                    self.fail_create(
                        &key,
                        problem,
                        if runs {
                            PowerState::Running
                        } else {
                            PowerState::Deallocated
                        },
                    );
                }
                Effect::Update => {}
                Effect::Vanish | Effect::Delete if kind == Kind::Vm => self.remove_vm(&key, false),
                Effect::Vanish | Effect::Delete => drop(self.attachments_mut(kind).remove(&key)),
            }
        }
    }

    /// Adds the headers by which a client follows the operation `id`.
    pub fn accepted(&self, reply: Reply, id: &str, call: &Call) -> Reply {
        let operation = &self.operations.all[id];
        let (provider, collection) = match operation.work.kind {
            Kind::Vm => ("Compute", "operations"),
            Kind::Disk => ("Compute", "DiskOperations"),
            Kind::Nic => ("Network", "operations"),
        };
        let url = format!(
            "{}/subscriptions/{}/providers/Microsoft.{provider}/locations/{}/{collection}/{id}?api-version={}&{SIGNATURE}={}",
            endpoint(),
            self.tenancy.subscription,
            operation.work.region,
            call.api_version(),
            operation.signature(),
        );
        let reply = reply
            .with("azure-asyncoperation", &url)
            .with("retry-after", self.settings.retry_after);
        if reply.status == 202 {
            reply.with("location", url + "&monitor=true")
        } else {
            reply
        }
    }

    pub fn poll(&mut self, id: &str, call: &Call) -> Answer {
        let signed =
            |operation: &&Operation| call.parameter(SIGNATURE) == Some(&operation.signature());
        let operation = self.operations.all.get(id).filter(signed);
        let operation = operation.ok_or_else(|| {
            Reply::error(
                404,
                "NotFound",
                "The entity was not found in this Azure location.",
            )
        })?;
        let Work {
            kind,
            target,
            region,
            ..
        } = &operation.work;
        if *kind == Kind::Vm {
            self.limits
                .compute(Policy::GetOperation, region, &target.0, &self.settings)?;
        }
        if call.parameter("monitor").is_some() {
            return Ok(Reply::empty(if operation.end.is_some() {
                200
            } else {
                202
            }));
        }
        let preempted = Problem::new(
            "OperationPreempted",
            "Operation execution has been preempted by a more recent operation.",
        );
        let (status, error) = match &operation.status {
            Status::InProgress => ("InProgress", None),
            Status::Succeeded => ("Succeeded", None),
            Status::Failed(problem) => ("Failed", Some(problem)),
            Status::Canceled => ("Canceled", Some(&preempted)),
        };
        let mut body = json!({"startTime": stamp(operation.start), "status": status, "name": id});
        if let Some(end) = operation.end {
            body["endTime"] = json!(stamp(end));
        }
        if let Some(error) = error {
            body["error"] = json!(error);
        }
        Ok(Reply::json(200, body))
    }
}
