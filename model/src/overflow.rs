//! The mark in a job's comment that lets it run in Azure once it has waited long enough at the site.

use std::fmt;

use azburst_policy::{Config, Period, QueueName};
use jiff::Timestamp;

use crate::Job;

const OPENING: &str = "[azover1:";

/// Written `[azover1:QUEUE=SECONDS+QUEUE=SECONDS]`. The job's partitions are the site's alone, until
/// burstd adds these.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Overflow(pub Vec<(QueueName, Period)>);

impl Overflow {
    /// A job that the gate has sent back this often has files that cannot be had in Azure.
    pub const MOST_RETURNS: u32 = 2;

    pub fn in_comment(comment: &str) -> Option<Self> {
        let (text, _) = comment.rsplit_once(OPENING)?.1.split_once(']')?;
        let queues = text.split('+').map(|each| {
            let (name, seconds) = each.split_once('=')?;
            Some((
                name.parse().ok()?,
                Period::from_seconds(seconds.parse::<u32>().ok()?.into()),
            ))
        });
        queues.collect::<Option<_>>().map(Self)
    }
}

impl fmt::Display for Overflow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = self
            .0
            .iter()
            .map(|(name, wait)| format!("{name}={}", wait.seconds()));
        write!(f, "{OPENING}{}]", Vec::from_iter(each).join("+"))
    }
}

impl Job {
    /// `None` unless it waits, and could run at the site.
    pub fn overflow(&self, config: &Config) -> Option<Overflow> {
        let is_both = self.is_pending() && !self.site_partitions(config).is_empty();
        let mut overflow = Overflow::in_comment(&self.comment).filter(|_| is_both)?;
        overflow
            .0
            .retain(|(name, _)| config.queues.contains_key(name));
        Some(overflow)
    }

    pub fn site_partitions(&self, config: &Config) -> Vec<String> {
        let names = self.partitions.iter().cloned();
        names
            .filter(|name| config.home_of(name).is_none())
            .collect()
    }

    /// When it will have been eligible for this long. `None` while it is held, or waits for a job.
    pub fn after_waiting(&self, wait: Period) -> Option<Timestamp> {
        let eligible = self
            .eligible
            .filter(|_| !self.held && self.dependency.is_empty());
        eligible?.checked_add(wait.duration()).ok()
    }

    /// Why it stays at the site whatever it waits, as the end of a sentence.
    pub fn bar_to_overflow(&self, config: &Config, name: &QueueName) -> Option<String> {
        let most = config.queues.get(name)?.max_time;
        if self.leader().is_some() {
            Some("it is a heterogeneous job".into())
        } else if self.time_limit.is_some_and(|limit| limit > most) {
            Some(format!(
                "its time limit is above the {most} that {name} allows"
            ))
        } else {
            let returns = self.gate_note.map_or(0, |note| note.returns);
            (returns >= Overflow::MOST_RETURNS)
                .then(|| "it has been sent back from Azure twice".into())
        }
    }

    /// As it would be with this queue alone.
    pub fn in_queue(&self, name: &QueueName) -> Self {
        Self {
            partitions: vec![name.to_string()],
            ..self.clone()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mark_is_found_among_other_text_and_a_damaged_one_is_none() {
        let text = "[azover1:eus-test=300+gpu=0]";
        let mark = Overflow::in_comment(&format!("mine {text} [azsync2:h:1:2::]")).unwrap();
        assert_eq!(mark.0[0].1, Period::from_minutes(5));
        assert_eq!(mark.to_string(), text);
        for bad in [
            "[azover1:]",
            "[azover1:a=-1]",
            "[azover1:a b=1]",
            "[azover1:a=1",
        ] {
            assert_eq!(Overflow::in_comment(bad), None, "{bad}");
        }
    }
}
