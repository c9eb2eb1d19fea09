//! The checks on a configuration that involve more than one value's spelling.

use std::collections::BTreeMap;

use super::{AzureConfig, Config, CredentialKind, Queue, Region, VmOptions};
use crate::Period;

/// Well above Azure's usual quotas, and below what Slurm can name.
const MOST_MACHINES: u64 = 50_000;
/// Slurm keeps ResumeTimeout in 16 bits.
const LONGEST_BOOT: Period = Period::from_minutes(12 * 60);
/// One heartbeat that times out makes 15 s of silence.
const SHORTEST_ORPHAN_TIME: Period = Period::from_seconds(20);
const LONGEST_ORPHAN_TIME: Period = Period::from_minutes(30 * 24 * 60);

/// Everything that is wrong, each as `key: what to do`.
#[derive(Default)]
struct Problems(Vec<String>);

impl Problems {
    fn require(&mut self, holds: bool, key: impl AsRef<str>, fix: impl AsRef<str>) {
        if !holds {
            self.0.push(format!("{}: {}", key.as_ref(), fix.as_ref()));
        }
    }
}

pub(super) fn problems(config: &Config) -> Vec<String> {
    let mut found = Problems::default();
    found.require(
        (SHORTEST_ORPHAN_TIME..=LONGEST_ORPHAN_TIME).contains(&config.burstd.orphan_time),
        "burstd.orphan_time",
        "use 20s to 30d, and more than burstd is ever down for an upgrade",
    );
    azure(&config.azure, &mut found);
    for (name, each) in &config.regions {
        region(&format!("regions.{name}"), each, &mut found);
    }
    let mut prefixes = BTreeMap::new();
    for (name, each) in &config.queues {
        let key = format!("queues.{name}");
        queue(&key, each, &mut found);
        vm(&format!("{key}.vm"), &each.vm, &mut found);
        found.require(
            config.regions.contains_key(&each.region),
            format!("{key}.region"),
            format!("{} is not under regions. Add it there", each.region),
        );
        found.require(
            !name.as_str().eq_ignore_ascii_case("default"),
            &key,
            "Slurm reserves this name. Choose another",
        );
        if let Some(other) = prefixes.insert(name.node_prefix(), name) {
            let fix = format!("its nodes would have the same names as {other}'s. Rename one");
            found.require(false, &key, fix);
        }
    }
    let machines = config.queues.values().map(|q| u64::from(q.machines));
    found.require(
        machines.sum::<u64>() <= MOST_MACHINES,
        "queues",
        format!("all queues together may have at most {MOST_MACHINES} machines"),
    );
    found.0
}

/// Text that is safe as one word of slurm.conf, a command line or a URL's path.
fn is_word(text: &str) -> bool {
    let plain = |c: char| c.is_alphanumeric() || "-_.()".contains(c);
    text.starts_with(|c: char| c.is_alphanumeric() || c == '_') && text.chars().all(plain)
}

const WHOLE_ID: &str = "give the whole ARM id, which starts with /subscriptions/";

fn is_arm_id(text: &str) -> bool {
    text.to_lowercase().starts_with("/subscriptions/")
}

fn azure(azure: &AzureConfig, found: &mut Problems) {
    for (key, word) in [
        ("azure.subscription", &azure.subscription),
        ("azure.resource_group", &azure.resource_group),
    ] {
        found.require(is_word(word), key, "give the bare id or name");
    }
    for (key, url) in [
        ("azure.authority", &azure.authority),
        ("azure.endpoint", &azure.endpoint),
    ] {
        found.require(url.starts_with("https://"), key, "give an https:// URL");
    }
    let credential = &azure.credential;
    found.require(
        credential.kind != CredentialKind::ClientSecret
            || (credential.tenant.is_some()
                && credential.client.is_some()
                && credential.secret_file.is_some()),
        "azure.credential",
        "client_secret needs tenant, client and secret_file",
    );
}

fn region(key: &str, region: &Region, found: &mut Problems) {
    for (field, id) in [("subnet", &region.subnet), ("image", &region.image)] {
        found.require(is_arm_id(id), format!("{key}.{field}"), WHOLE_ID);
    }
    for folder in &region.shared {
        if let Some(fix) = region.objection_to(folder) {
            let key = format!("{key}.shared, {}", folder.path.display());
            found.require(false, key, fix);
        }
    }
    let home = &region.home;
    found.require(
        is_word(&home.server),
        format!("{key}.home.server"),
        "give a host name or an IPv4 address",
    );
    for (field, path) in [("path", &home.path), ("mount_at", &home.mount_at)] {
        found.require(
            path.is_absolute() && path.parent().is_some(),
            format!("{key}.home.{field}"),
            "give an absolute path other than /",
        );
    }
}

fn queue(key: &str, queue: &Queue, found: &mut Problems) {
    let mut require = |holds, field: &str, fix: &str| {
        found.require(holds, format!("{key}.{field}"), fix);
    };
    require(
        !queue.accounts.is_empty() && queue.accounts.iter().all(|account| is_word(account)),
        "accounts",
        "list the Slurm accounts that may use this queue, like [azr_test]",
    );
    require((1..=4096).contains(&queue.cores), "cores", "use 1 to 4096");
    require(
        queue.memory.megabytes() >= u64::from(queue.cores),
        "memory",
        "give at least 1M for each core",
    );
    require(queue.machines >= 1, "machines", "use 1 or more");
    require(
        (1..=queue.machines.max(1)).contains(&queue.machines_per_job),
        "machines_per_job",
        "use 1 or more, and no more than machines",
    );
    require(
        queue.warm_machines <= queue.machines,
        "warm_machines",
        "use no more than machines",
    );
    require(queue.gpus <= 64, "gpus", "use 0 to 64");
    require(
        queue.gpu_type.is_none() || queue.gpus > 0,
        "gpu_type",
        "say how many a machine has too, like gpus: 1",
    );
    require(
        queue.spot || (queue.spot_max_price.is_none() && !queue.spot_fallback),
        "spot",
        "spot_max_price and spot_fallback need spot: true",
    );
    require(
        queue.spot_max_price != Some(Default::default()),
        "spot_max_price",
        "use more than 0, or leave it out for no limit",
    );
    require(queue.max_time.seconds() >= 60, "max_time", "use 1m or more");
    require(
        queue.default_time() <= queue.max_time && queue.default_time().seconds() > 0,
        "default_time",
        "use more than 0, and no more than max_time",
    );
    require(
        queue.idle_time.seconds() >= 1,
        "idle_time",
        "use 1s or more",
    );
    for (field, time) in [
        ("boot_timeout", queue.boot_timeout),
        ("retry_time", queue.retry_time),
    ] {
        let fits = time.seconds() >= 1 && time <= LONGEST_BOOT;
        require(fits, field, "use 1s to 12h");
    }
}

fn vm(key: &str, vm: &VmOptions, found: &mut Problems) {
    let mut require = |holds, field: &str, fix: &str| {
        found.require(holds, format!("{key}.{field}"), fix);
    };
    for (field, id) in [("image", &vm.image), ("identity", &vm.identity)] {
        require(id.as_deref().is_none_or(is_arm_id), field, WHOLE_ID);
    }
    require(
        (vm.plan.iter())
            .flat_map(|plan| [&plan.publisher, &plan.product, &plan.name])
            .all(|part| !part.trim().is_empty()),
        "plan",
        "give its publisher, product and name, as `az vm image show` does",
    );
    let disk_fits = |size: crate::Size| (1..=4095).contains(&(size.megabytes() / 1024));
    require(
        vm.disk_size.is_none_or(disk_fits),
        "disk_size",
        "use 1G to 4095G",
    );
    // Azure allows 50, and burstd has eight of its own.
    require(vm.tags.len() <= 42, "tags", "give at most 42");
    for (name, value) in &vm.tags {
        require(
            !name.to_lowercase().starts_with("azburst-"),
            &format!("tags.{name}"),
            "names that start with azburst- are burstd's own. Choose another",
        );
        require(
            (1..=512).contains(&name.len())
                && value.len() <= 256
                && !name.contains(['<', '>', '%', '&', '\\', '?', '/']),
            &format!("tags.{name}"),
            r"Azure allows a value 256 characters, and a name 512 without < > % & \ ? or /",
        );
    }
}
