//! The accounts' credit, and the history of what admins did to it.

use anyhow::{Result, bail};
use azburst_policy::CoreMinutes;
use azburst_policy::credit::{Balance, Credit};
use jiff::Timestamp;
use rusqlite::params;
use serde::Serialize;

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
    pub fn balances(&self) -> Result<Vec<Balance>> {
        let sql = "SELECT account, max(credit), sum(charged), sum(reserved) FROM (
                       SELECT account, credit, charged, 0 AS reserved FROM accounts
                       UNION ALL
                       SELECT account, iif(account IN (SELECT account FROM accounts), NULL, 0),
                              0, core_minutes
                       FROM reservations
                   ) GROUP BY account ORDER BY account";
        self.rows(sql, [], |row| {
            Ok(Balance {
                account: row.get(0)?,
                left: credit(row.get(1)?),
                charged: CoreMinutes::new(row.get(2)?),
                reserved: CoreMinutes::new(row.get(3)?),
            })
        })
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
        self.run(
            "INSERT INTO accounts (account, credit) VALUES (?1, ?2)
             ON CONFLICT DO UPDATE SET credit = ?2",
            params![account, stored(after)],
        )?;
        let now = Timestamp::now().as_second();
        self.run(
            "INSERT INTO grants VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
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
                amount: credit(row.get("amount")?),
                left: credit(row.get("credit_after")?),
                admin: row.get("admin")?,
                note: row.get("note")?,
            })
        })
    }

    /// An unlimited account stays unlimited, as NULL less anything is NULL.
    pub(super) fn debit(&self, account: &str, charge: CoreMinutes) -> Result<()> {
        let sql = "INSERT INTO accounts VALUES (?1, -?2, ?2)
                   ON CONFLICT DO UPDATE SET credit = credit - ?2, charged = charged + ?2";
        self.run(sql, params![account, charge.signed()]).map(drop)
    }
}
