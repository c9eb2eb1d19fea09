//! Asks burstd about a new job. No answer is not an error, because burstd enforces the same rules later.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use azburst_api::Client;
use azburst_api::errand::Nudge;
use azburst_api::status::{MachineState, Status};
use azburst_policy::credit::Ask;
use azburst_policy::passwd::own_uid;
use azburst_policy::{Config, QueueName};

pub struct Burstd(Option<Client>);

impl Burstd {
    pub fn new(config: &Config, timeout: Duration) -> Self {
        Self(Client::from_config(config, timeout).ok())
    }

    /// Why the job's account cannot pay for it. A burstd that does not answer is asked no more.
    pub fn credit_refusal(&mut self, asks: &[Ask]) -> Option<String> {
        let client = self.0.as_ref().filter(|_| !asks.is_empty())?;
        let answer = client.credit_refusal(asks);
        answer.inspect_err(|_| self.0 = None).ok()?
    }

    /// For a host with no mover of its own. If this fails, a mover still finds the job within seconds.
    pub fn nudge_movers(&mut self) {
        let nudge = Nudge::Look(own_uid());
        self.0 = self.0.take().filter(|client| client.nudge(nudge).is_ok());
    }

    /// Asks in the background. The result waits for the answer until a deadline.
    pub fn queue_state(self, names: Vec<QueueName>) -> impl FnOnce(Instant) -> QueueState {
        let (sender, queue_state) = mpsc::channel();
        std::thread::spawn(move || {
            sender
                .send(QueueState::of(self.0?.status().ok()?, &names))
                .ok()
        });
        move |deadline| {
            let left = deadline.saturating_duration_since(Instant::now());
            queue_state.recv_timeout(left).unwrap_or_default()
        }
    }
}

#[derive(Default)]
pub struct QueueState {
    pub warnings: Vec<String>,
    /// None of the job's queues has a machine that is up.
    pub is_cold: bool,
}

impl QueueState {
    fn of(status: Status, names: &[QueueName]) -> Self {
        let own = status
            .queues
            .iter()
            .filter(|queue| names.contains(&queue.name));
        let pauses = own.clone().filter_map(|queue| {
            let (name, pause) = (&queue.name, queue.pause.as_ref()?);
            let reason = pause.reason.trim_end_matches('.');
            Some(format!("{name} is paused, so the job may wait: {reason}."))
        });
        let mut machines = own.flat_map(|queue| &queue.machines);
        let is_up = |state| matches!(state, MachineState::Idle | MachineState::Busy);
        Self {
            warnings: pauses.collect(),
            is_cold: !machines.any(|machine| is_up(machine.state)),
        }
    }
}
