//! The most that a job can be charged, and what its owner is told when the credit does not cover that.

use azburst_text::counted;
use serde::{Deserialize, Serialize};

use super::Balance;
use crate::request::{Request, TimeLimit};
use crate::{CoreMinutes, Period, Queue, QueueName};

/// The most that a job can be charged. For an array it is one task's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ask {
    pub account: String,
    pub queue: QueueName,
    pub cores: u32,
    pub minutes: u64,
    pub weight: u32,
}

impl Ask {
    /// `None` if the account is not known. It counts the fewest cores that Slurm could give, so
    /// that no job is refused which would have fitted.
    pub fn of(request: &Request, name: &QueueName, queue: &Queue) -> Option<Self> {
        let machines = request.machines.map_or(1, |range| range.least.max(1));
        let spread = machines.saturating_mul(request.tasks_per_machine.unwrap_or(1));
        let tasks = match request.overcommit {
            true => machines,
            false => request.tasks.unwrap_or(spread),
        };
        let floor = request.least_cores_per_machine.unwrap_or(1);
        let cores = (tasks.saturating_mul(request.cores_per_task.unwrap_or(1)))
            .max(machines.saturating_mul(floor));
        let whole_machines = cores.div_ceil(queue.cores).max(machines);
        let time = match request.time {
            Some(TimeLimit::Limited(time)) => time,
            Some(TimeLimit::Unlimited) => queue.max_time,
            None => queue.default_time(),
        };
        Some(Self {
            account: request.account.as_ref()?.name.to_lowercase(),
            queue: name.clone(),
            cores: match request.exclusive {
                true => whole_machines.saturating_mul(queue.cores),
                false => cores,
            },
            minutes: time.minutes(),
            weight: queue.weight.get(),
        })
    }

    /// Before the queue's weight.
    pub fn usage(&self) -> CoreMinutes {
        CoreMinutes::for_attempt(self.cores, Some(Period::from_minutes(self.minutes)))
    }

    pub fn charge(&self) -> CoreMinutes {
        self.usage().times(self.weight)
    }

    /// `2 cores for 30 minutes`.
    pub fn arithmetic(&self) -> String {
        let (cores, minutes) = (counted(self.cores, "core"), counted(self.minutes, "minute"));
        match self.weight {
            1 => format!("{cores} for {minutes}"),
            weight => format!("{cores} for {minutes}, times {}'s {weight}", self.queue),
        }
    }

    /// Why `user`'s job is held. It ends with the cores, which burstd reads back from its note.
    pub fn why_held(&self, balance: &Balance, user: &str) -> String {
        let (account, cores) = (&self.account, counted(self.cores, "core"));
        let payer = match balance.binding_limit(user) {
            Some(_) => format!("its owner's share of the account {account}"),
            None => format!("the account {account}"),
        };
        format!("{payer} lacks the credit to run it to its time limit on {cores}")
    }

    /// The figures and the fix, if the credit does not cover `user`'s job.
    pub fn refusal(&self, balance: &Balance, user: &str) -> Option<String> {
        let free = balance.free_for(user).count();
        if self.charge().signed() <= free {
            return None;
        }
        let account = &self.account;
        let (payer, left, reserved, whom) = match balance.binding_limit(user) {
            Some(member) => (
                format!("your share of the account {account}"),
                member.left(),
                member.reserved.count(),
                "the account's coordinator for a higher limit",
            ),
            None => (
                format!("the account {account}"),
                balance.left,
                balance.reserved.count(),
                "your administrator for more credit",
            ),
        };
        let per_minute = i64::from(self.cores) * i64::from(self.weight);
        let fix = match u64::try_from(free / per_minute.max(1)) {
            Ok(minutes @ 1..) => format!(
                "Use --time={} or less, or ask",
                Period::from_minutes(minutes).slurm()
            ),
            _ if left.count() > 0 && reserved > 0 => "Wait for those to end, or ask".into(),
            _ => "Ask".into(),
        };
        let reserved = match reserved {
            0 => String::new(),
            count => format!(", with {count} reserved for jobs that have started"),
        };
        Some(format!(
            "This job could take {} ({}), and {payer} has {left} left{reserved}. {fix} {whom}.",
            self.charge(),
            self.arithmetic(),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Config;
    use crate::credit::{Credit, Member};
    use crate::request::Account;

    fn ask(request: Request) -> Ask {
        let config = Config::parse(include_str!("../../../azburst.yaml.example")).unwrap();
        let (name, queue) = config.queues.first_key_value().unwrap();
        let account = Some(Account::named("AZR_test"));
        Ask::of(&Request { account, ..request }, name, queue).unwrap()
    }

    fn with(left: i64, reserved: u64) -> Balance {
        Balance {
            left: Credit::Limited(left),
            reserved: CoreMinutes::new(reserved),
            ..Balance::of("azr_test", &[])
        }
    }

    #[test]
    fn a_job_is_refused_from_the_first_core_minute_that_running_jobs_do_not_leave() {
        let ask = ask(Request {
            exclusive: true,
            ..Request::default()
        });
        assert_eq!(ask.refusal(&with(100, 40), "ann"), None);
        assert_eq!(
            ask.refusal(&with(100, 41), "ann").unwrap(),
            "This job could take 60 core-minutes (2 cores for 30 minutes), and the account \
             azr_test has 100 core-minutes left, with 41 reserved for jobs that have started. \
             Use --time=00:29:00 or less, or ask your administrator for more credit."
        );
        assert!(
            ask.refusal(&with(0, 0), "ann")
                .unwrap()
                .contains("0 core-minutes left. Ask")
        );
    }

    #[test]
    fn a_member_is_refused_by_their_own_limit_and_nobody_else_is() {
        let (ask, mut balance) = (ask(Request::default()), with(100, 10));
        balance.limits.push(Member {
            user: "ann".into(),
            limit: Credit::Limited(50),
            reserved: CoreMinutes::new(10),
            charged: CoreMinutes::new(11),
        });
        assert_eq!(ask.refusal(&balance, "bo"), None);
        assert_eq!(
            ask.refusal(&balance, "Ann").unwrap(),
            "This job could take 30 core-minutes (1 core for 30 minutes), and your share of the \
             account azr_test has 39 core-minutes left, with 10 reserved for jobs that have started. \
             Use --time=00:29:00 or less, or ask the account's coordinator for a higher limit."
        );
    }
}
