//! Asynchronous operations: what each will do when it is due.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::control::Kind;
use super::faults::ImageFault;
use super::http::{Problem, guid, hex};
use super::names::Key;

#[derive(Clone)]
pub enum Effect {
    Boot(Option<ImageFault>),
    Fail(Problem),
    Vanish,
    Update,
    Deallocate,
    Delete,
}

pub enum Status {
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

pub struct Operation {
    pub work: Work,
    signature: String,
    begun: Instant,
    pub start: Timestamp,
    pub end: Option<Timestamp>,
    pub status: Status,
}

impl Operation {
    pub fn signature(&self) -> String {
        self.signature.repeat(90)
    }

    fn finish(&mut self, status: Status) {
        (self.status, self.end) = (status, Some(Timestamp::now()));
    }
}

#[derive(Default)]
pub struct Operations {
    pub all: HashMap<String, Operation>,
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
    pub fn next_due(&mut self) -> Option<(Kind, Key, Effect)> {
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
            Effect::Boot(_) | Effect::Update | Effect::Deallocate | Effect::Delete => {
                Status::Succeeded
            }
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
