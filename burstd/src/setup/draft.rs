//! Writes a site's first `azburst.yaml`, from the deployment, the running Slurm and the admin's answers.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use azburst_policy::config::{HostPort, VmSize};
use azburst_policy::{Config, Period, QueueName};
use azburst_slurm::Settings;
use serde_json::{Value, json};

use super::ask::unless_given;
use super::azure_files::{Application, Deployment, read_text};
use super::changes::systemd_has_credentials;
use crate::azure::Arm;
use crate::power::Program;

const EXAMPLE: &str = include_str!("../../../azburst.yaml.example");
const HEADING: &str = "# The same on every host, readable by all, with no secret in it. After a change, run `burstd setup`.\n\
                       # /usr/share/azburst/docs/admins/configuration.md lists every key.\n";
const BURSTD_PORT: u16 = 6820;
/// The rest is for the system.
const PERCENT_FOR_JOBS: u64 = 90;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "For the first azburst.yaml")]
pub struct Answers {
    /// What `az deployment sub create` printed
    #[arg(long, value_name = "FILE")]
    deployment: Option<PathBuf>,
    /// What `az ad sp create-for-rbac` printed
    #[arg(long, value_name = "FILE")]
    application: Option<PathBuf>,
    /// Sign in as this host's managed identity, and not as an application
    #[arg(long, conflicts_with = "application")]
    managed_identity: bool,
    /// This host's name or address, as the machines and login nodes reach it [default: SlurmctldHost]
    #[arg(long, value_name = "HOST")]
    address: Option<String>,
    /// The first queue's name [default: eus-test]
    #[arg(long, value_name = "NAME")]
    queue: Option<QueueName>,
    /// The Slurm account that may use it [default: azr_test]
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// Its machines' size [default: Standard_D2s_v5]
    #[arg(long)]
    size: Option<VmSize>,
    /// The most machines that it has at once [default: 2]
    #[arg(long, value_name = "COUNT")]
    machines: Option<u32>,
    /// Its longest job [default: 30m]
    #[arg(long, value_name = "TIME")]
    max_time: Option<Period>,
    /// Where users get help
    #[arg(long, value_name = "TEXT")]
    support: Option<String>,
    /// Further keys of azburst.yaml, such as a sovereign cloud's addresses
    #[arg(long, value_name = "FILE")]
    more: Option<PathBuf>,
}

/// A configuration, and the secret that it needs if that is to be written.
pub struct Draft {
    pub config: Config,
    pub text: String,
    pub secret: Option<String>,
}

impl Answers {
    pub fn draft(&self, path: &Path, slurm: &Settings, bin_dir: &Path) -> Result<Draft> {
        let deployment = self.deployment.as_deref().with_context(|| {
            let path = path.display();
            format!("there is no {path} yet. Give --deployment FILE and --application FILE")
        })?;
        let deployment = Deployment::read(deployment)?;
        let cluster = slurm.text("ClusterName");
        ensure!(
            deployment.cluster == cluster,
            "the template was deployed for the cluster {:?}, and this one is {cluster}. Deploy it \
             again with cluster={cluster}",
            deployment.cluster
        );
        let application = self.application()?;
        let credential = match &application {
            Some(it) => json!({
                "kind": "client_secret",
                "tenant": it.tenant,
                "client": it.client,
                "secret_file": std::path::absolute(path)?.with_file_name("client-secret"),
            }),
            None if self.managed_identity => json!({"kind": "managed_identity"}),
            None => bail!("say how burstd signs in, with --application FILE or --managed-identity"),
        };

        // As in `controller(10.1.0.2)`, the address is the last part.
        let controller = slurm.text("SlurmctldHost").trim_end_matches(')');
        let controller = controller.rsplit('(').next().unwrap_or_default();
        let question = "By what name or address do Azure's machines reach this host?";
        let host = unless_given(&self.address, question, controller)?;
        let at =
            |port: &str| HostPort::try_from(format!("{host}:{port}")).map_err(|it| anyhow!(it));
        let port = slurm.text("SlurmctldPort").split('-').next();
        let name = unless_given(&self.queue, "What is the first queue called?", "eus-test")?;
        let account = unless_given(&self.account, "Which account may use it?", "azr_test")?;
        let size = unless_given(&self.size, "What size are its machines?", "Standard_D2s_v5")?;
        let example: Value = serde_saphyr::from_str(EXAMPLE)?;
        let region = &deployment.location;
        let mut all = json!({
            "cluster": cluster,
            "slurm": {
                "controller": at(port.unwrap_or_default())?,
                "bin_dir": bin_dir,
                "user": slurm.text("SlurmUser").split('(').next(),
            },
            "burstd": {"address": at(&BURSTD_PORT.to_string())?},
            "azure": {
                "subscription": deployment.subscription,
                "resource_group": deployment.group,
                "credential": credential,
            },
            "regions": {region: {
                "subnet": deployment.subnet,
                "image": deployment.image,
                "home": {"server": deployment.file_server, "path": "/export/home", "mount_at": "/home"},
            }},
            "sync": example["sync"],
            "queues": {name.as_str(): {
                "region": region,
                "accounts": [account.trim().to_lowercase()],
                "size": size,
                "machines": unless_given(&self.machines, "How many may it have at once?", "2")?,
                "max_time": unless_given(&self.max_time, "How long may a job run?", "30m")?.slurm(),
                "cores": 1,
                "memory": "1G",
            }},
        });
        let support = unless_given(&self.support, "Where do users get help?", "")?;
        if !support.is_empty() {
            all["support"] = json!(support);
        }
        for (program, key) in Program::ALL
            .into_iter()
            .zip(["resume", "suspend", "resume_fail"])
        {
            let own = slurm.text(program.slurm_key());
            if !own.is_empty() && !Path::new(own).starts_with(path.with_file_name("")) {
                all["slurm"]["site_programs"][key] = json!(own);
            }
        }
        if slurm.text("AuthType") == "auth/munge" && !systemd_has_credentials()? {
            all["burstd"]["munge_key"] =
                json!(std::path::absolute(path)?.with_file_name("munge.key"));
        }
        let more: Value = match &self.more {
            Some(path) => serde_saphyr::from_str(&read_text(path)?)
                .with_context(|| format!("{} is not YAML", path.display()))?,
            None => json!({}),
        };
        merge(&mut all, &more);

        let secret = application.map(|it| it.password);
        let learnt = ask_azure(Draft::of(&all, secret.clone())?, &name)?;
        merge(&mut all, &json!({"queues": {name.as_str(): learnt}}));
        merge(&mut all, &more);
        Draft::of(&all, secret)
    }

    /// The file is the admin's once it is there, so an answer that differs from it would be lost.
    pub fn compare(&self, path: &Path) -> Result<Draft> {
        let (config, text) = Config::load_with_text(path)?;
        let deployment = self.deployment.as_deref().map(Deployment::read);
        let (deployment, application) = (deployment.transpose()?, self.application()?);
        let queues = config.queues.iter();
        let queues = queues.filter(|(name, _)| self.queue.iter().all(|it| it == *name));
        let queues = Vec::from_iter(queues.map(|(_, queue)| queue));
        let azure = &config.azure;
        let same = str::eq_ignore_ascii_case;
        let agreements = [
            (
                "deployment",
                deployment.map(|it| {
                    same(&it.subscription, &azure.subscription)
                        && same(&it.group, &azure.resource_group)
                }),
            ),
            (
                "application",
                application
                    .as_ref()
                    .map(|it| Some(&it.client) == azure.credential.client.as_ref()),
            ),
            (
                "address",
                self.address
                    .as_ref()
                    .map(|it| same(it, &config.burstd.address.host)),
            ),
            ("queue", self.queue.as_ref().map(|_| !queues.is_empty())),
            (
                "account",
                self.account.as_ref().map(|name| {
                    queues
                        .iter()
                        .flat_map(|it| &it.accounts)
                        .any(|it| same(it, name))
                }),
            ),
            (
                "size",
                self.size
                    .as_ref()
                    .map(|size| queues.iter().any(|it| it.size == *size)),
            ),
            (
                "machines",
                self.machines
                    .map(|count| queues.iter().any(|it| it.machines == count)),
            ),
            (
                "max-time",
                self.max_time
                    .map(|time| queues.iter().any(|it| it.max_time == time)),
            ),
            (
                "support",
                self.support
                    .as_ref()
                    .map(|it| Some(it) == config.support.as_ref()),
            ),
        ];
        if let Some((flag, _)) = agreements.iter().find(|(_, it)| *it == Some(false)) {
            let path = path.display();
            bail!(
                "--{flag} disagrees with {path}, which setup never rewrites. Edit that file, or delete it to start again"
            );
        }
        let file = azure.credential.secret_file.as_ref();
        // One that is there may be newer than the application's first.
        let missing = file.filter(|file| file.metadata().map_or(0, |it| it.len()) == 0);
        if let (Some(file), None) = (missing, &application) {
            bail!(
                "{} is missing or empty. Give --application FILE",
                file.display()
            );
        }
        let secret = missing.and(application).map(|it| it.password);
        Ok(Draft {
            config,
            text,
            secret,
        })
    }

    fn application(&self) -> Result<Option<Application>> {
        self.application
            .as_deref()
            .map(Application::read)
            .transpose()
    }
}

impl Draft {
    fn of(all: &Value, secret: Option<String>) -> Result<Self> {
        let text = format!("{HEADING}{}", serde_saphyr::to_string(all)?);
        let config =
            Config::parse(&text).map_err(|why| anyhow!("these answers will not do: {why}"))?;
        Ok(Self {
            config,
            text,
            secret,
        })
    }
}

fn merge(into: &mut Value, more: &Value) {
    match more.as_object().filter(|_| into.is_object()) {
        Some(keys) => keys
            .iter()
            .for_each(|(key, value)| merge(&mut into[key], value)),
        None => *into = more.clone(),
    }
}

/// The keys of the queue that follow from its size. Asking also proves the sign-in and the roles.
fn ask_azure(
    Draft {
        mut config, secret, ..
    }: Draft,
    name: &QueueName,
) -> Result<Value> {
    let mut file = tempfile::NamedTempFile::new()?;
    if let Some(secret) = secret {
        file.write_all(secret.as_bytes())?;
        config.azure.credential.secret_file = Some(file.path().into());
    }
    let queue = &config.queues[name];
    let (size, region) = (&queue.size, &queue.region);
    let (arm, runtime) = Arm::with_runtime(&config.azure)?;
    let skus = runtime.block_on(arm.skus(region)).map_err(|fault| {
        anyhow!("cannot ask Azure about sizes: {fault}. A new application or role can take ten minutes to work")
    })?;
    let sku = skus.get(size).filter(|sku| sku.closed.is_none());
    let sku = sku.with_context(|| format!("this subscription has no {size} in {region}"))?;
    let memory = sku
        .memory()
        .context("Azure does not give the size's memory")?;
    Ok(json!({
        "cores": sku.cores(),
        "memory": format!("{}M", memory.megabytes() * PERCENT_FOR_JOBS / 100),
        "gpus": sku.count("GPUs").unwrap_or_default(),
    }))
}
