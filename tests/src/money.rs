//! Credit, as the tests of charges handle it.

use serde_json::{Value, json};

use crate::{JobId, Sandbox, wait_until};

impl Sandbox {
    /// Runs `burstd credit` with these words.
    #[track_caller]
    pub fn credit(&self, words: &str) -> String {
        self.admin().ok(&format!("burstd credit {words}"))
    }

    /// What `azr_test` has left, has reserved, and has been charged.
    #[track_caller]
    pub fn balance(&self) -> Value {
        let all: Vec<Value> = serde_json::from_str(&self.credit("list --json")).unwrap();
        let ours = all.iter().find(|one| one["account"] == "azr_test").unwrap();
        json!([ours["left"], ours["reserved"], ours["charged"]])
    }

    #[track_caller]
    pub fn wait_for_balance(&self, expected: Value, seconds: u64) {
        let mut last = Value::Null;
        wait_until(&format!("the balance is {expected}"), seconds, || {
            let now = self.balance();
            if now != last {
                eprintln!("left, reserved and charged: {now}");
            }
            last = now;
            last == expected
        });
    }

    #[track_caller]
    pub fn wait_for_credit_hold(&self, job: JobId) {
        wait_until(&format!("burstd holds job {job}"), 60, || {
            let row = format!("squeue -h -j {job} -O State:8,Reason:13,admin_comment:200");
            let row = self.admin().ok(&row);
            row.starts_with("PENDING JobHeldAdmin") && row.contains("lacks the credit")
        });
    }
}
