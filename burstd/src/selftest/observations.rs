//! What one machine's life shows of the things that Azure's documentation leaves open.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use azburst_model::VmName;
use azburst_policy::{ClusterName, Queue};

use crate::azure::Arm;
use crate::azure::survey::{COMPUTE_VERSION, DISK_VERSION, NETWORK_VERSION};
use azburst_planner::naming;

const LIST_LAG: &str = "a new VM in the group's list";
const NIC_TAGS: &str = "the NIC gets the VM's tags";
const LEFT_BEHIND: &str = "the NIC or disk outlives a delete";
const THREADS: &str = "vCPUs to a core, by Azure's list of sizes";
const THREADS_SEEN: &str = "vCPUs to a core, by the machine";
const LOCAL_DISK: &str = "the size can have an ephemeral disk";
const FILE_SYSTEM: &str = "the home's file system";
const CACHE: &str = "a warm machine sees a push";
const REFILL: &str = "ARM's allowance of reads";
const POINTS: [&str; 9] = [
    LIST_LAG,
    NIC_TAGS,
    LEFT_BEHIND,
    THREADS,
    THREADS_SEEN,
    LOCAL_DISK,
    FILE_SYSTEM,
    CACHE,
    REFILL,
];

/// Enough to make a dent that outlasts the wait, and well inside the 250 that burstd shares.
const DRAINING_READS: usize = 60;
const REFILL_WAIT: Duration = Duration::from_millis(500);

/// The ids that Azure gave the VM's NIC and disk.
#[derive(Default)]
pub struct Parts {
    nic: Option<String>,
    disk: Option<String>,
}

impl Parts {
    /// Each is fetched by its id, since lists lag.
    pub async fn remaining(&self, arm: &Arm, vm: &VmName) -> Result<Vec<String>> {
        let mut left = Vec::new();
        let vm = Some(arm.vm_id(vm));
        for (id, version) in [
            (&vm, COMPUTE_VERSION),
            (&self.nic, NETWORK_VERSION),
            (&self.disk, DISK_VERSION),
        ] {
            let Some(id) = id else { continue };
            let found = arm.resource(id, version).await;
            let found = found.map_err(|fault| anyhow!(fault.in_full()))?;
            left.extend(found.map(|_| id.clone()));
        }
        Ok(left)
    }
}

/// A read that fails leaves its point unobserved, and never fails the test.
#[derive(Default)]
pub struct Observations {
    points: BTreeMap<&'static str, String>,
    /// When the VM could first be fetched by name.
    exists_since: Option<Instant>,
    listed: bool,
}

fn yes_or_no(holds: bool) -> String {
    if holds { "yes" } else { "no" }.into()
}

impl Observations {
    pub async fn watch(
        &mut self,
        arm: &Arm,
        cluster: &ClusterName,
        vm: &VmName,
        parts: &mut Parts,
    ) -> Option<()> {
        if parts.nic.is_none() || parts.disk.is_none() {
            let body = arm.resource(&arm.vm_id(vm), COMPUTE_VERSION).await.ok()??;
            let id = |pointer| body.pointer(pointer)?.as_str().map(String::from);
            parts.nic = id("/properties/networkProfile/networkInterfaces/0/id");
            parts.disk = id("/properties/storageProfile/osDisk/managedDisk/id");
        }
        let since = *self.exists_since.get_or_insert_with(Instant::now);
        if !self.listed {
            let seconds = since.elapsed().as_secs();
            let vms = arm.list_vms(cluster).await.ok()?;
            self.listed = vms.iter().any(|listed| listed.name == *vm);
            let words = match (self.listed, self.points.contains_key(LIST_LAG)) {
                (true, false) => "at the first look".into(),
                (true, true) => format!("within {seconds} s"),
                (false, _) => format!("still missing after {seconds} s"),
            };
            self.points.insert(LIST_LAG, words);
        }
        if !self.points.contains_key(NIC_TAGS) {
            let nic = arm.resource(parts.nic.as_ref()?, NETWORK_VERSION).await;
            let is_tagged = nic.ok()??["tags"][naming::CLUSTER_TAG].is_string();
            self.points.insert(NIC_TAGS, yes_or_no(is_tagged));
        }
        Some(())
    }

    fn note(&mut self, point: &'static str, seen: Option<impl Into<String>>) {
        self.points.extend(seen.map(|words| (point, words.into())));
    }

    pub fn on_machine(&mut self, answers: &BTreeMap<String, String>) {
        self.note(THREADS_SEEN, answers.get("threads"));
        self.note(FILE_SYSTEM, answers.get("file_system"));
    }

    pub fn cache(&mut self, waited: Option<u64>) {
        let words = match waited {
            Some(0) => "at once".into(),
            Some(seconds) => format!("only after {seconds} s"),
            None => "not within 70 s".into(),
        };
        self.points.insert(CACHE, words);
    }

    /// Only the first look counts, since burstd's sweep soon removes what is left.
    pub fn left_behind(&mut self, left: &[String]) {
        self.points
            .entry(LEFT_BEHIND)
            .or_insert(yes_or_no(!left.is_empty()));
    }

    pub async fn ask_azure(&mut self, arm: &Arm, queue: &Queue) {
        if let Ok(skus) = arm.skus(&queue.region).await
            && let Some(sku) = skus.get(&queue.size)
        {
            self.note(THREADS, sku.capability("vCPUsPerCore"));
            let ephemeral = sku.capability("EphemeralOSDiskSupported");
            self.note(LOCAL_DISK, ephemeral.map(|word| yes_or_no(word == "True")));
        }
        self.note(REFILL, refill(arm).await);
    }
}

async fn refill(arm: &Arm) -> Option<String> {
    let full = arm.read_group().await.ok()?? + 1;
    futures_util::future::join_all((0..DRAINING_READS).map(|_| arm.read_group())).await;
    let (low, began) = (arm.read_group().await.ok()??, Instant::now());
    tokio::time::sleep(REFILL_WAIT).await;
    let after = arm.read_group().await.ok()?? + 1;
    let rate = f64::from(after.saturating_sub(low)) / began.elapsed().as_secs_f64();
    let bound = if after < full { "about" } else { "at least" };
    Some(format!("{full}, refilled at {bound} {rate:.0} a second"))
}

impl fmt::Display for Observations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "\nWhat this run showed of Azure:")?;
        for point in POINTS {
            let seen = self.points.get(point).map(String::as_str);
            writeln!(f, "  {point}: {}", seen.unwrap_or("not observed"))?;
        }
        writeln!(
            f,
            "It provokes no failure, so it cannot show what a refused or timed-out create, a full subnet or an\n\
             eviction leaves behind. burstd deletes after each of them, whatever is left."
        )
    }
}
