//! Where an account and its members stand, and the one rule by which a job takes credit.

use azburst_text::table;
use serde::{Deserialize, Serialize};

use super::Credit;
use crate::CoreMinutes;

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
    /// The members who have a limit.
    pub limits: Vec<Member>,
    /// What was left straight after the last `grant` or `set`.
    #[serde(skip)]
    pub last_granted: i64,
}

/// One user's use of one account.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// In lower case, as Slurm's accounts have it.
    pub user: String,
    /// The most that they may be charged in all.
    pub limit: Credit,
    pub reserved: CoreMinutes,
    pub charged: CoreMinutes,
}

impl Member {
    pub fn left(&self) -> Credit {
        self.limit.plus(-self.charged.signed())
    }

    pub fn free(&self) -> Credit {
        self.left().plus(-self.reserved.signed())
    }

    /// The answer to a change of their limit.
    pub fn sentence(&self, account: &str) -> String {
        let Self {
            user,
            limit,
            charged,
            ..
        } = self;
        match limit {
            Credit::Unlimited => format!("{user} has no limit in {account}.\n"),
            Credit::Limited(_) => format!(
                "{user} may use {limit} of {account} in all, and has been charged {} so far.\n",
                charged.count()
            ),
        }
    }

    fn is(&self, user: &str) -> bool {
        self.user == user.to_lowercase()
    }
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
            limits: Vec::new(),
            last_granted: 0,
        })
    }

    /// What the account's next jobs may take between them.
    pub fn free(&self) -> Credit {
        self.left.plus(-self.reserved.signed())
    }

    /// The user's limit, if it leaves them no more than the account has free.
    pub fn binding_limit(&self, user: &str) -> Option<&Member> {
        let own = self.limits.iter().find(|member| member.is(user));
        own.filter(|member| member.free().count() <= self.free().count())
    }

    pub fn free_for(&self, user: &str) -> Credit {
        self.binding_limit(user).map_or(self.free(), Member::free)
    }

    /// Reserves `each` for as many of the user's `count` jobs as fit, and returns how many that is.
    pub fn take(&mut self, user: &str, each: CoreMinutes, count: u64) -> u64 {
        let covered = match self.free_for(user) {
            Credit::Unlimited => count,
            Credit::Limited(free) => count.min(free.max(0).unsigned_abs() / each.count().max(1)),
        };
        let taken = CoreMinutes::new(each.count().saturating_mul(covered));
        let own = self.limits.iter_mut().filter(|member| member.is(user));
        for reserved in own.map(|m| &mut m.reserved).chain([&mut self.reserved]) {
            *reserved = [*reserved, taken].into_iter().sum();
        }
        covered
    }

    /// For a site that keeps usage private: what the member can spend, and their own use alone.
    pub fn seen_by(&self, own: &Member) -> Self {
        Self {
            account: self.account.clone(),
            left: self.free_for(&own.user).plus(own.reserved.signed()),
            reserved: own.reserved,
            charged: own.charged,
            limits: Vec::from_iter((own.limit != Credit::Unlimited).then(|| own.clone())),
            last_granted: 0,
        }
    }

    pub fn table(balances: &[Self]) -> String {
        let number = |amount: CoreMinutes| amount.count().to_string();
        let accounts = balances.iter().map(|one| {
            let [left, free] = [one.left, one.free()].map(Credit::bare);
            let [reserved, charged] = [one.reserved, one.charged].map(number);
            [one.account.clone(), left, reserved, free, charged]
        });
        let mut text = table(["ACCOUNT", "LEFT", "RESERVED", "FREE", "CHARGED"], accounts);
        let members = Vec::from_iter(balances.iter().flat_map(|one| {
            one.limits.iter().map(|member| {
                let [limit, free] = [member.limit, one.free_for(&member.user)].map(Credit::bare);
                let [reserved, charged] = [member.reserved, member.charged].map(number);
                let (account, user) = (one.account.clone(), member.user.clone());
                [account, user, limit, reserved, free, charged]
            })
        }));
        if !members.is_empty() {
            let headings = ["ACCOUNT", "USER", "LIMIT", "RESERVED", "FREE", "CHARGED"];
            text += &format!("\n{}", table(headings, members));
        }
        text + "In core-minutes. A job that has started reserves its whole time limit until it is charged.\n"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEN: CoreMinutes = CoreMinutes::new(10);

    fn lab(left: Credit) -> Balance {
        let ann = Member {
            user: "ann".into(),
            limit: Credit::Limited(45),
            reserved: CoreMinutes::default(),
            charged: TEN,
        };
        Balance {
            left,
            limits: vec![ann],
            ..Balance::of("lab", &[])
        }
    }

    #[test]
    fn jobs_fit_within_both_their_owners_limit_and_the_account() {
        let mut balance = lab(Credit::Limited(100));
        assert_eq!(balance.take("ann", TEN, 1000), 3);
        assert_eq!(balance.take("ann", TEN, 1), 0);
        assert_eq!(balance.take("bo", TEN, 1000), 7);
        assert_eq!(balance.free(), Credit::Limited(0));

        assert_eq!(lab(Credit::Limited(19)).take("ann", TEN, 1000), 1);
        assert_eq!(lab(Credit::Limited(-5)).take("bo", TEN, 1), 0);
        assert_eq!(lab(Credit::Unlimited).take("ann", TEN, 1000), 3);
        assert_eq!(lab(Credit::Unlimited).take("bo", TEN, u64::MAX), u64::MAX);
    }
}
