//! The accounts' credit, and the history of what admins did to it.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use azburst_policy::CoreMinutes;
use azburst_policy::credit::{Balance, Credit, Member};
use jiff::Timestamp;
use rusqlite::params;
use serde::Serialize;

use super::reservations::Stage;
use super::{Ledger, time};

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Grant(Credit),
    /// Up or down.
    Correct(i64),
    Set(Credit),
}

/// One line of the history.
#[derive(Debug, Serialize)]
pub struct Grant {
    pub at: Timestamp,
    pub account: String,
    pub kind: String,
    /// The member, for a change to their limit.
    pub user: Option<String>,
    pub amount: Credit,
    pub left: Credit,
    pub admin: String,
    pub note: String,
}

fn stored(credit: Credit) -> Option<i64> {
    match credit {
        Credit::Unlimited => None,
        Credit::Limited(count) => Some(count),
    }
}

fn credit(stored: Option<i64>) -> Credit {
    stored.map_or(Credit::Unlimited, Credit::Limited)
}

impl Ledger {
    /// Every account that has had a grant, a limit, a reservation or a charge.
    pub fn balances(&self) -> Result<Vec<Balance>> {
        self.balances_from(Stage::Seen)
    }

    /// With only the reservations that have come as far as this stage.
    pub(super) fn balances_from(&self, stage: Stage) -> Result<Vec<Balance>> {
        let mut limits: BTreeMap<String, Vec<Member>> = BTreeMap::new();
        let sql =
            "SELECT account, user, most, charged, coalesce(reserved, 0) FROM members LEFT JOIN (
                       SELECT account, user, sum(core_minutes) AS reserved FROM reservations
                       WHERE stage != 'seen' OR ?1 GROUP BY 1, 2
                   ) USING (account, user) WHERE most IS NOT NULL ORDER BY account, user";
        let with_seen = [stage == Stage::Seen];
        for (account, member) in self.rows(sql, with_seen, |row| Ok((row.get(0)?, member(row)?)))? {
            limits.entry(account).or_default().push(member);
        }
        let sql =
            "SELECT account, credit, charged, coalesce(reserved, 0), coalesce(last_granted, 0)
                   FROM accounts LEFT JOIN (
                       SELECT account, sum(core_minutes) AS reserved FROM reservations
                       WHERE stage != 'seen' OR ?1 GROUP BY 1
                   ) USING (account) ORDER BY account";
        self.rows(sql, with_seen, |row| {
            let account: String = row.get(0)?;
            Ok(Balance {
                left: credit(row.get(1)?),
                charged: CoreMinutes::new(row.get(2)?),
                reserved: CoreMinutes::new(row.get(3)?),
                last_granted: row.get(4)?,
                limits: limits.remove(&account).unwrap_or_default(),
                account,
            })
        })
    }

    /// Whether or not they have a limit.
    pub fn member(&self, account: &str, user: &str) -> Result<Member> {
        let sql = "SELECT ?1, ?2, max(most), coalesce(max(charged), 0), (
                       SELECT coalesce(sum(core_minutes), 0) FROM reservations WHERE account = ?1 AND user = ?2
                   ) FROM members WHERE account = ?1 AND user = ?2";
        Ok(self
            .0
            .query_row(sql, [account, user].map(str::to_lowercase), member)?)
    }

    /// Caps all that the user is charged in the account, with what they have been charged so far.
    pub fn limit(
        &self,
        account: &str,
        user: &str,
        most: Credit,
        by: &str,
        note: &str,
    ) -> Result<Member> {
        let [account, user] = [account, user].map(str::to_lowercase);
        self.open_account(&account)?;
        self.run(
            "INSERT INTO members (account, user, most) VALUES (?1, ?2, ?3)
             ON CONFLICT DO UPDATE SET most = ?3",
            params![account, user, stored(most)],
        )?;
        let member = self.member(&account, &user)?;
        let (now, left) = (Timestamp::now().as_second(), stored(member.left()));
        self.run(
            "INSERT INTO grants VALUES (?1, ?2, 'limit', ?3, ?4, ?5, ?6, ?7)",
            params![now, account, stored(most), left, by, note, user],
        )?;
        Ok(member)
    }

    pub(super) fn open_account(&self, account: &str) -> Result<()> {
        self.run(
            "INSERT OR IGNORE INTO accounts (account) VALUES (?1)",
            [account],
        )
        .map(drop)
    }

    /// Returns what the account then has left.
    pub fn change(&self, account: &str, change: Change, admin: &str, note: &str) -> Result<Credit> {
        let Balance { account, left, .. } = Balance::of(account, &self.balances()?);
        let (kind, amount) = match change {
            Change::Grant(amount) => ("grant", amount),
            Change::Correct(count) => ("correct", Credit::Limited(count)),
            Change::Set(amount) => ("set", amount),
        };
        let after = match (change, left, amount) {
            (Change::Set(_), ..) | (_, _, Credit::Unlimited) => amount,
            (_, Credit::Limited(left), Credit::Limited(more)) => {
                Credit::Limited(left.saturating_add(more))
            }
            (_, Credit::Unlimited, Credit::Limited(_)) => bail!(
                "{account} has unlimited credit. `burstd credit set {account} AMOUNT` gives it a limit"
            ),
        };
        self.open_account(&account)?;
        self.run(
            "UPDATE accounts SET credit = ?2, last_granted = iif(?3, last_granted, ?2) WHERE account = ?1",
            params![account, stored(after), matches!(change, Change::Correct(_))],
        )?;
        let now = Timestamp::now().as_second();
        self.run(
            "INSERT INTO grants VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, NULL)",
            params![
                now,
                account,
                kind,
                stored(amount),
                stored(after),
                admin,
                note
            ],
        )?;
        Ok(after)
    }

    /// Oldest first.
    pub fn grants(&self, account: Option<&str>) -> Result<Vec<Grant>> {
        let sql = "SELECT * FROM grants WHERE ?1 IS NULL OR account = ?1 ORDER BY rowid";
        self.rows(sql, [account.map(str::to_lowercase)], |row| {
            Ok(Grant {
                at: time(row.get("at")?),
                account: row.get("account")?,
                kind: row.get("kind")?,
                user: row.get("user")?,
                amount: credit(row.get("amount")?),
                left: credit(row.get("credit_after")?),
                admin: row.get("admin")?,
                note: row.get("note")?,
            })
        })
    }

    /// An unlimited account stays unlimited, as NULL less anything is NULL.
    pub(super) fn debit(&self, account: &str, user: &str, charge: CoreMinutes) -> Result<()> {
        self.open_account(account)?;
        let sql =
            "UPDATE accounts SET credit = credit - ?2, charged = charged + ?2 WHERE account = ?1";
        self.run(sql, params![account, charge.signed()])?;
        let sql = "INSERT INTO members VALUES (?1, ?2, NULL, ?3)
                   ON CONFLICT DO UPDATE SET charged = charged + ?3";
        self.run(sql, params![account, user.to_lowercase(), charge.signed()])
            .map(drop)
    }
}

fn member(row: &rusqlite::Row) -> rusqlite::Result<Member> {
    Ok(Member {
        user: row.get(1)?,
        limit: credit(row.get(2)?),
        charged: CoreMinutes::new(row.get(3)?),
        reserved: CoreMinutes::new(row.get(4)?),
    })
}
