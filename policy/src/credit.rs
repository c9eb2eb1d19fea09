//! An account's credit, and whether it covers a job.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::request::{Request, TimeLimit};
use crate::{CoreMinutes, Period, Queue, QueueName};
use azburst_text::{counted, table};

/// Far above any real grant, and far enough below 2^63 that no sum of them overflows.
const LARGEST_GRANT: i64 = 1_000_000_000_000;

/// Core-minutes to spend. In JSON it is a number, or `"unlimited"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Credit {
    Unlimited,
    /// Below zero when the account is overdrawn.
    #[serde(untagged)]
    Limited(i64),
}

impl Credit {
    /// Without the unit, for a column.
    pub fn bare(self) -> String {
        match self {
            Self::Unlimited => self.to_string(),
            Self::Limited(count) => count.to_string(),
        }
    }
}

impl FromStr for Credit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.eq_ignore_ascii_case("unlimited") {
            return Ok(Self::Unlimited);
        }
        // 1,250 is clear. 1,25 and 1.250 mean different things in different countries.
        let grouped = text.split(',').skip(1).all(|group| group.len() == 3);
        match text.replace([',', '_'], "").parse::<i64>() {
            Ok(count) if grouped && (-LARGEST_GRANT..=LARGEST_GRANT).contains(&count) => {
                Ok(Self::Limited(count))
            }
            _ => Err(format!(
                "give a whole number of core-minutes, such as 5000 (at most {LARGEST_GRANT}), or \
                 the word unlimited"
            )),
        }
    }
}

impl fmt::Display for Credit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unlimited => f.pad("unlimited"),
            Self::Limited(count) => f.pad(&counted(*count, "core-minute")),
        }
    }
}

/// Where one account stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Balance {
    pub account: String,
    /// Everything that was granted, less what was charged against it.
    pub left: Credit,
    /// The whole time limits of the jobs that have started and are not charged yet.
    pub reserved: CoreMinutes,
    /// Since the ledger began.
    pub charged: CoreMinutes,
}

impl Balance {
    /// An account that is not among `balances` has no credit.
    pub fn of(account: &str, balances: &[Self]) -> Self {
        let account = account.to_lowercase();
        let found = balances.iter().find(|balance| balance.account == account);
        found.cloned().unwrap_or(Self {
            account,
            left: Credit::Limited(0),
            reserved: CoreMinutes::default(),
            charged: CoreMinutes::default(),
        })
    }

    pub fn table(balances: &[Self]) -> String {
        let rows = balances.iter().map(|balance| {
            let [reserved, charged] = [balance.reserved, balance.charged].map(CoreMinutes::count);
            [
                balance.account.clone(),
                balance.left.bare(),
                reserved.to_string(),
                balance.free().bare(),
                charged.to_string(),
            ]
        });
        table(["ACCOUNT", "LEFT", "RESERVED", "FREE", "CHARGED"], rows)
            + "In core-minutes. A job that has started reserves its whole time limit until it is charged.\n"
    }

    /// What another job may take.
    pub fn free(&self) -> Credit {
        match self.left {
            Credit::Unlimited => Credit::Unlimited,
            Credit::Limited(left) => Credit::Limited(left.saturating_sub(self.reserved.signed())),
        }
    }
}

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

    /// The figures and the mend, if the job could overdraw its account.
    pub fn refusal(&self, balances: &[Balance]) -> Option<String> {
        let balance = Balance::of(&self.account, balances);
        let Credit::Limited(free) = balance.free() else {
            return None;
        };
        if self.charge().signed() <= free {
            return None;
        }
        let account = &self.account;
        let reserved = match balance.reserved.count() {
            0 => String::new(),
            count => format!(", with {count} reserved for jobs that have started"),
        };
        let per_minute = i64::from(self.cores) * i64::from(self.weight);
        let mend = match u64::try_from(free / per_minute.max(1)) {
            Ok(minutes @ 1..) => format!(
                "Use --time={} or less, or ask",
                Period::from_minutes(minutes).slurm()
            ),
            _ if matches!(balance.left, Credit::Limited(1..)) && !reserved.is_empty() => {
                "Wait for those to end, or ask".into()
            }
            _ => "Ask".into(),
        };
        Some(format!(
            "This job could take {} ({}), and the account {account} has {} left{reserved}. \
             {mend} your administrator for more credit.",
            self.charge(),
            self.arithmetic(),
            balance.left,
        ))
    }
}

/// What opens the note in the AdminComment of a job that burstd holds for want of credit.
const HOLD: &str = "[azburst hold: ";

/// The comment with the note that burstd holds the job, and why.
pub fn with_hold(admin_comment: &str, why: &str) -> String {
    let (rest, _) = split_hold(admin_comment);
    let gap = if rest.is_empty() { "" } else { " " };
    format!("{rest}{gap}{HOLD}{}]", why.replace(']', ")"))
}

/// The comment as it was without the note, and the note's reason.
pub fn split_hold(admin_comment: &str) -> (String, Option<&str>) {
    let parts = admin_comment.split_once(HOLD);
    match parts.and_then(|(before, note)| Some((before, note.split_once(']')?))) {
        Some((before, (why, after))) => {
            let before = before.strip_suffix(' ').unwrap_or(before);
            ([before, after].concat(), Some(why))
        }
        None => (admin_comment.into(), None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Config;
    use crate::request::Account;

    fn ask(request: Request) -> Ask {
        let config = Config::parse(include_str!("../../azburst.yaml.example")).unwrap();
        let (name, queue) = config.queues.first_key_value().unwrap();
        let account = Some(Account::named("AZR_test"));
        Ask::of(&Request { account, ..request }, name, queue).unwrap()
    }

    fn with(left: i64, reserved: u64) -> [Balance; 1] {
        [Balance {
            left: Credit::Limited(left),
            reserved: CoreMinutes::new(reserved),
            ..Balance::of("azr_test", &[])
        }]
    }

    #[test]
    fn a_job_is_refused_from_the_first_core_minute_that_running_jobs_do_not_leave() {
        let ask = ask(Request {
            exclusive: true,
            ..Request::default()
        });
        assert_eq!(ask.refusal(&with(100, 40)), None);
        assert_eq!(
            ask.refusal(&with(100, 41)).unwrap(),
            "This job could take 60 core-minutes (2 cores for 30 minutes), and the account \
             azr_test has 100 core-minutes left, with 41 reserved for jobs that have started. \
             Use --time=00:29:00 or less, or ask your administrator for more credit."
        );
        assert!(
            ask.refusal(&[])
                .unwrap()
                .contains("0 core-minutes left. Ask")
        );
    }

    #[test]
    fn an_amount_is_read_as_people_type_it_unless_that_is_ambiguous() {
        for text in ["1250", " 1,250 ", "1_250", "+1250"] {
            assert_eq!(text.parse(), Ok(Credit::Limited(1250)));
        }
        assert_eq!("Unlimited".parse(), Ok(Credit::Unlimited));
        for text in ["", "1.250", "1,25", "$5", "20h", "9999999999999"] {
            assert!(text.parse::<Credit>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_sites_own_comment_comes_back_when_the_hold_is_lifted() {
        for comment in ["", "site=[7] ", "azburst: the machine vanished"] {
            let held = with_hold(&with_hold(comment, "first"), "second");
            assert_eq!(split_hold(&held), (comment.into(), Some("second")));
        }
    }
}
