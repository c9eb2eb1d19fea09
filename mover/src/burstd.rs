//! What burstd has to say of a new job. It enforces all of it later, so its silence is passed over.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use azburst_api::Client;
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

    /// Asks in the background. The result waits, until a deadline, for a warning for each paused queue.
    pub fn pauses(self, names: Vec<QueueName>) -> impl FnOnce(Instant) -> Vec<String> {
        let (sender, warnings) = mpsc::channel();
        std::thread::spawn(move || {
            let queues = self.0?.status().ok()?.queues.into_iter();
            let own = queues.filter(|queue| names.contains(&queue.name));
            let warnings = own.filter_map(|queue| {
                let (name, reason) = (queue.name, queue.pause?.reason);
                let reason = reason.trim_end_matches('.');
                Some(format!("{name} is paused, so the job may wait: {reason}."))
            });
            sender.send(warnings.collect()).ok()
        });
        move |deadline| {
            let left = deadline.saturating_duration_since(Instant::now());
            warnings.recv_timeout(left).unwrap_or_default()
        }
    }
}
