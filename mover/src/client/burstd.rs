//! What burstd has to say of a new job. It enforces all of it later, so its silence is passed over.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use azburst_api::Client;
use azburst_api::errand::Nudge;
use azburst_api::status::{MachineState, Status};
use azburst_policy::credit::Ask;
use azburst_policy::{Config, QueueName};

pub struct Burstd(Option<Client>);

impl Burstd {
    pub fn new(config: &Config, patience: Duration) -> Self {
        Self(Client::from_config(config, patience).ok())
    }

    /// Why the job's account cannot pay for it. A burstd that does not answer is asked no more.
    pub fn credit_refusal(&mut self, asks: &[Ask]) -> Option<String> {
        let client = self.0.as_ref().filter(|_| !asks.is_empty())?;
        let answer = client.credit_refusal(asks);
        answer.inspect_err(|_| self.0 = None).ok()?
    }

    /// For a host with no mover of its own. Without it, one looks within seconds.
    pub fn nudge_movers(&mut self) {
        let nudge = Nudge::Look(nix::unistd::getuid().as_raw());
        self.0 = self.0.take().filter(|client| client.nudge(nudge).is_ok());
    }

    /// Asks in the background. The result waits for the answer until a deadline.
    pub fn news(self, names: Vec<QueueName>) -> impl FnOnce(Instant) -> News {
        let (sender, news) = mpsc::channel();
        std::thread::spawn(move || sender.send(News::of(self.0?.status().ok()?, &names)).ok());
        move |deadline| {
            let left = deadline.saturating_duration_since(Instant::now());
            news.recv_timeout(left).unwrap_or_default()
        }
    }
}

#[derive(Default)]
pub struct News {
    pub warnings: Vec<String>,
    /// None of the job's queues has a machine that is up.
    pub is_cold: bool,
}

impl News {
    fn of(status: Status, names: &[QueueName]) -> Self {
        let own = || {
            status
                .queues
                .iter()
                .filter(|queue| names.contains(&queue.name))
        };
        let pauses = own().filter_map(|queue| {
            let (name, reason) = (
                &queue.name,
                queue.pause.as_ref()?.reason.trim_end_matches('.'),
            );
            Some(format!("{name} is paused, so the job may wait: {reason}."))
        });
        let is_up = |state| matches!(state, MachineState::Idle | MachineState::Busy);
        Self {
            warnings: pauses.collect(),
            is_cold: !own()
                .flat_map(|queue| &queue.machines)
                .any(|machine| is_up(machine.state)),
        }
    }
}
