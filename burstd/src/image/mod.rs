//! `burstd image`: makes the machines' image, with rights that the daemon does not have.

mod builder;
mod console;
mod inputs;
mod patience;
mod remnants;
mod service;
mod stock;
mod target;

use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use azburst_planner::Source;
use azburst_planner::naming::build_name;
use azburst_policy::config::{HostPort, VmSize};
use azburst_policy::{Config, Period, QueueName, Size, SlurmRelease};
use azburst_text::{counted, first_few};

use crate::azure::survey::actions;
use crate::azure::{Application, Arm};
use builder::Builder;
use console::{Signals, say};
use inputs::Inputs;
use patience::patiently;
use remnants::Remnants;
use target::{Definition, Network, Target};

const LOCK: &str = "/run/azburst-image.lock";

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The folder with azburst's packages
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    packages: PathBuf,
    /// A folder with the site's own Slurm packages [default: the distribution's Slurm]
    #[arg(long, value_name = "FOLDER")]
    slurm_packages: Option<PathBuf>,
    /// A script that installs more, run as root on the VM
    #[arg(long, value_name = "FILE")]
    script: Option<PathBuf>,
    /// The stock image, as PUBLISHER:OFFER:SKU:VERSION [default: one that suits the site's Slurm]
    #[arg(long, value_name = "URN")]
    from: Option<stock::Stock>,
    /// Make the image that this queue boots [default: the regions' image]
    #[arg(long)]
    queue: Option<QueueName>,
    /// The Slurm release that the machines need [default: the installed one]
    #[arg(long, value_name = "RELEASE")]
    slurm: Option<SlurmRelease>,
    /// The VM's size
    #[arg(long, default_value = "Standard_D2s_v5")]
    size: VmSize,
    /// The size of the VM's disk, and so the least of a machine's [default: the stock image's]
    #[arg(long, value_name = "SIZE")]
    disk_size: Option<Size>,
    /// The id of the VM's subnet [default: `servers`, beside the machines' subnet]
    #[arg(long, value_name = "ID")]
    subnet: Option<String>,
    /// The VM's proxy for packages, or '' for none [default: the template's packageProxy]
    #[arg(
        long,
        value_name = "URL",
        env = "AZBURST_PACKAGE_PROXY",
        hide_env_values = true
    )]
    proxy: Option<String>,
    /// This command, as the VM reaches it [default: burstd.address, with the next port]
    #[arg(long, value_name = "HOST:PORT", value_parser = |text: &str| HostPort::try_from(text.to_owned()))]
    address: Option<HostPort>,
    /// Sign in as the application in this file, which `az ad sp create-for-rbac` printed
    #[arg(long, value_name = "FILE")]
    credential: Option<PathBuf>,
    /// How long the VM may take over its work
    #[arg(long, value_name = "TIME", default_value = "2h")]
    time_limit: Period,
    /// Make a new version even if nothing has changed, as for the distribution's updates
    #[arg(long)]
    force: bool,
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(config: &Config, options: &Options) -> Result<String> {
    let target = Target::of(config, options)?;
    let inputs = Inputs::gather(config, options)?;
    let application = options.credential.as_deref();
    let application = application
        .map(|path| read_credential(config, path))
        .transpose()?;
    let _lock = (!options.dry_run).then(lock).transpose()?;
    azburst_api::use_ring();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let arm = sign_in(config, application).await?;
        carry_out(config, options, &arm, &target, &inputs).await
    })
}

fn read_credential(config: &Config, path: &Path) -> Result<Application> {
    let name = path.display();
    let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
    ensure!(
        file.metadata()?.permissions().mode() & 0o077 == 0,
        "others can read {name}, which holds a secret. Give it the mode 600"
    );
    // The parser's own words could quote the secret.
    let application: Application = serde_json::from_reader(file).map_err(|_| {
        anyhow!("{name} is not JSON with appId, password and tenant, as `az ad sp create-for-rbac` prints")
    })?;
    let daemons = config.azure.credential.client.as_deref();
    ensure!(
        !daemons.is_some_and(|id| id.eq_ignore_ascii_case(&application.app_id)),
        "{name} is burstd's own application, which must not be able to change the image. \
         Use another, or leave out --credential and sign in yourself"
    );
    Ok(application)
}

/// A second run would take the first one's VM for a remnant.
fn lock() -> Result<File> {
    let file =
        File::create(LOCK).with_context(|| format!("cannot write {LOCK}. Run this as root"))?;
    if file.try_lock().is_err() {
        bail!("another `burstd image` is running on this host. Wait for it, or stop it");
    }
    Ok(file)
}

async fn sign_in(config: &Config, application: Option<Application>) -> Result<Arm> {
    let ask = |how: &str| {
        say(format_args!(
            "To sign in as the admin who deployed the template, {how}"
        ))
    };
    let arm = match application {
        Some(application) => Arm::as_application(&config.azure, application)?,
        None => Arm::as_person(&config.azure, ask).await?,
    };
    let group = arm.group_id();
    // Somebody who has no role in the group may not even ask.
    let read = || async {
        match arm.rights(group).await {
            Err(fault) if fault.source == Source::Http(403) => Ok(None),
            rights => rights.map(Some),
        }
    };
    let rights = patiently("read your rights in the resource group", read).await?;
    let lacks = |action: &&str| rights.as_ref().is_none_or(|rights| !rights.allow(action));
    if let Some(lacking) = first_few(3, actions("builder").into_iter().filter(lacks)) {
        bail!(
            "you lack {lacking} on {group}. Sign in as the template's imagePrincipalId, which is \
             whoever deployed it unless it was set. A new role can take ten minutes to count"
        );
    }
    Ok(arm)
}

async fn carry_out(
    config: &Config,
    options: &Options,
    arm: &Arm,
    target: &Target<'_>,
    inputs: &Inputs,
) -> Result<String> {
    let remnants = Remnants::find(arm, &config.cluster, None).await?;
    let definition = Definition::read(arm, target, remnants.ids()).await?;
    let kept = definition.made_from(inputs).filter(|_| !options.force);
    let network = match kept {
        Some(_) => None,
        None => Some(Network::find(config, options, arm, target, &definition.region).await?),
    };
    let number = kept.map_or_else(|| definition.next_number(), target::name_of);
    let version = format!("{}/versions/{number}", target.id);
    let replicas = definition.replicas(target, kept);
    let must_replicate = kept.is_none_or(|kept| !replicas.are_served_by(kept));

    let mut plan = Vec::from_iter(
        remnants
            .names()
            .map(|names| format!("Delete what an earlier run left: {names}.")),
    );
    let builder = network.map(|network| Builder {
        config,
        options,
        arm,
        target,
        definition: &definition,
        inputs,
        network,
        name: build_name(&config.cluster, fastrand::u32(..)),
    });
    match &builder {
        Some(builder) => {
            plan.extend(builder.plan());
            let name = target.name();
            plan.push(format!(
                "Capture it as version {number} of {name}, with {replicas}."
            ));
        }
        None if must_replicate => plan.push(format!("Give version {number} {replicas}.")),
        None => {}
    }
    let unchanged = match kept {
        Some(_) => format!(
            "Version {number} of {} was made from the same packages, Slurm and script. \
             --force makes another.\n",
            target.name()
        ),
        None => String::new(),
    };
    let plan = String::from_iter(plan.iter().map(|step| format!("  {step}\n")));
    if options.dry_run {
        let would = match &*plan {
            "" => "There is nothing to do.\n".into(),
            _ => format!("Without --dry-run, this would:\n{plan}"),
        };
        return Ok(format!("{unchanged}{would}Nothing was changed.\n"));
    }
    if !plan.is_empty() {
        say(format_args!("This will:\n{}", plan.trim_end()));
    }

    remnants.delete(arm).await?;
    match builder {
        Some(builder) => {
            builder
                .build(&version, &replicas, Signals::catch()?)
                .await?
        }
        None if must_replicate => replicas.give_to(arm, &version).await?,
        None => {}
    }
    let older = definition.versions.len() - usize::from(kept.is_some());
    let ready = format!(
        "Version {number} of {} is ready, with {replicas}.\n",
        target.name()
    );
    Ok(unchanged + &ready + &what_comes_next(config, target, &version, older))
}

fn what_comes_next(config: &Config, target: &Target, version: &str, older: usize) -> String {
    if let Some(pinned) = first_few(5, target.queues_held_back_from(config, version)) {
        return format!(
            "azburst.yaml names another version for {pinned}. Next, change that image to {version}, \
             and run `burstd check`.\n"
        );
    }
    match older {
        0 => "Next, on a first installation, join the file server and the login nodes. \
              Then run `burstd check`.\n"
            .into(),
        _ => format!(
            "New machines boot it, and running ones keep theirs. The gallery also has {}, \
             whose replicas bill until you delete them.\n\
             Next, run `burstd check`, and try a machine with `burstd selftest QUEUE`.\n",
            counted(older as u64, "other version")
        ),
    }
}
