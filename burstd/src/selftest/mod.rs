//! `burstd selftest`: one machine's whole life, by the path that a user's job takes, with each step timed.

mod jobs;
mod observations;
mod trial;

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use azburst_api::Client;
use azburst_model::Power;
use azburst_policy::passwd::{User, effective_uid};
use azburst_policy::{Config, NodeName, Period, Queue, QueueName};
use azburst_slurm::Slurm;

use crate::azure::Arm;
use crate::run_as::RunAs;
use jobs::Jobs;
use trial::Trial;

/// A usual boot, three short jobs and the delete.
const USUAL_LIFE: Period = Period::from_minutes(8);

#[derive(Debug, clap::Args)]
pub struct Options {
    queue: QueueName,
    /// Whose jobs they are [default: you, through sudo, or else the account's first user]
    #[arg(long)]
    user: Option<String>,
    /// Which account is charged [default: the queue's first that has the user]
    #[arg(long)]
    account: Option<String>,
    /// Do not ask before spending money
    #[arg(short, long)]
    yes: bool,
    /// Say what it would cost, and make nothing
    #[arg(long)]
    dry_run: bool,
}

/// The test goes on if nobody reads this, since it has a machine to delete.
fn say(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

pub fn run(config: &Config, config_path: &Path, options: &Options) -> Result<String> {
    ensure!(
        effective_uid() == 0,
        "the self-test submits jobs as a user. Run it as root"
    );
    let name = &options.queue;
    let queue = config
        .queues
        .get(name)
        .with_context(|| format!("azburst.yaml has no queue {name}"))?;
    let slurm = Slurm::new(&config.slurm.bin_dir);
    let burstd = Client::from_config(config, Duration::from_secs(15))?;
    let (account, user) = payer(config, queue, &slurm, options)?;
    let node = spare_node(name, queue, &slurm, &burstd)?;

    say(format_args!(
        "This makes one {} in {}, runs three short jobs on it as {}, and deletes it.\n\
         The account {account} is charged about 3 core-minutes.",
        queue.size, queue.region, user.name
    ));
    let longest = queue.boot_timeout.duration() + USUAL_LIFE.duration();
    say(match queue.dollars_per_hour {
        Some(price) => format!(
            "Azure bills about {} at list price, or {} if the boot times out.",
            price.an_hour_for(USUAL_LIFE.duration()),
            price.an_hour_for(longest)
        ),
        None => format!(
            "Azure bills about {USUAL_LIFE} of the machine, at the price that `azjob prices` gives."
        ),
    });
    if options.dry_run {
        return Ok("Nothing was made.\n".into());
    }
    ensure!(
        options.yes || crate::setup::ask::agrees("Go on?")?,
        "nothing was made. Add --yes to go on without being asked"
    );

    let (arm, runtime) = Arm::with_runtime(&config.azure)?;
    let user = RunAs::new(user, config, config_path)?;
    let jobs = Jobs {
        config,
        queue: name,
        account,
        node,
        user,
        folder: format!("azburst-selftest-{:08x}", fastrand::u32(..)),
    };
    Trial {
        jobs,
        slurm,
        burstd,
        arm,
        runtime,
    }
    .run()
    .map(|()| "The self-test has passed. Next, tell users to read `azjob guide`.\n".into())
}

fn payer(
    config: &Config,
    queue: &Queue,
    slurm: &Slurm,
    options: &Options,
) -> Result<(String, User)> {
    let accounts = slurm.accounts(config.cluster.as_str())?;
    let asked =
        |wanted: &Option<String>, name| wanted.iter().all(|it| it.eq_ignore_ascii_case(name));
    let mut pairs = Vec::new();
    for account in queue
        .accounts
        .iter()
        .filter(|it| asked(&options.account, it))
    {
        let users = accounts.get(&account.to_lowercase()).into_iter().flatten();
        let users = users.filter(|user| asked(&options.user, user) && *user != "root");
        pairs.extend(users.map(|user| (account, user)));
    }
    let caller = std::env::var("SUDO_USER").ok();
    pairs.sort_by_key(|(_, user)| Some(*user) != caller.as_ref());
    let Some((account, name)) = pairs.first() else {
        let user = options.user.as_deref().unwrap_or("NAME");
        bail!(
            "found no such user in the queue's accounts ({}). Run `sacctmgr add user {user} account={}`",
            queue.accounts.join(", "),
            queue.accounts[0]
        );
    };
    let user = User::from_name(name)?.with_context(|| format!("this host has no user {name}"))?;
    Ok(((*account).clone(), user))
}

/// The last node with no machine, since Slurm gives other jobs the first.
fn spare_node(name: &QueueName, queue: &Queue, slurm: &Slurm, burstd: &Client) -> Result<NodeName> {
    let status = burstd.status()?;
    let known = status.queue(name);
    let known =
        known.with_context(|| format!("the running burstd has no queue {name}. Reload it"))?;
    if let Some(pause) = &known.pause {
        bail!("{name} is paused: {}", pause.reason);
    }
    let nodes = slurm.nodes()?;
    let is_spare = |name: &NodeName| {
        let off = |node: &azburst_model::Node| {
            node.power == Power::Off && !(node.busy || node.down || node.drained)
        };
        nodes.get(name).is_some_and(off)
            && known.machines.iter().all(|machine| machine.node != *name)
    };
    let spare = (1..=queue.machines)
        .rev()
        .map(|number| name.node(number))
        .find(is_spare);
    spare.with_context(|| {
        format!(
            "no node of {name} is powered down and free. See `sinfo -p {name}` and `burstd check`"
        )
    })
}
