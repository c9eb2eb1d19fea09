//! One build: a stock VM is prepared, captured and deleted.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use azburst_model::VmName;
use azburst_planner::Condition;
use azburst_planner::naming::{BUILD_TAG, CLUSTER_TAG, JOIN_BY_TAG, VM_TAG};
use azburst_policy::Config;
use azburst_policy::config::{HostPort, VmOptions};
use serde_json::{Value, json};

use super::Options;
use super::console::{Signals, say};
use super::inputs::Inputs;
use super::patience::{failure, patiently};
use super::remnants::{self, Remnants, VERSION_TAG};
use super::service::{LOG, Service};
use super::target::{Definition, INPUTS_TAG, Network, Replicas, Target};
use crate::azure::body::{self, Basics};
use crate::azure::{Arm, Operation};

/// The timer deletes the VM a quarter of an hour after this has run out, so it is renewed while the build lives.
const LEASE: Duration = Duration::from_secs(15 * 60);
const RENEWAL: Duration = Duration::from_secs(4 * 60);
const LONGEST_SILENCE: Duration = Duration::from_secs(10 * 60);

pub struct Builder<'a> {
    pub config: &'a Config,
    pub options: &'a Options,
    pub arm: &'a Arm,
    pub target: &'a Target<'a>,
    pub definition: &'a Definition,
    pub inputs: &'a Inputs,
    pub network: Network,
    /// Of the VM, and of the managed image.
    pub name: VmName,
}

fn end_of_lease() -> String {
    format!("{:.0}", jiff::Timestamp::now() + LEASE)
}

impl Builder<'_> {
    fn address(&self) -> HostPort {
        self.options.address.clone().unwrap_or_else(|| {
            let HostPort { host, port } = self.config.burstd.address.clone();
            let port = port.saturating_add(1);
            HostPort { host, port }
        })
    }

    pub fn plan(&self) -> [String; 3] {
        let (size, stock) = (&self.options.size, &self.inputs.stock);
        let proxy = self.network.shown_proxy();
        let proxy = proxy.map_or("with no proxy".into(), |url| format!("through {url}"));
        [
            format!("Start a {size} from {stock}, in {}.", self.network.subnet),
            format!(
                "Wait for it to call {}, which the firewall must allow.",
                self.address()
            ),
            format!(
                "Give it {}. It fetches the rest {proxy}.",
                self.inputs.summary
            ),
        ]
    }

    /// However it ends, it leaves a whole version or nothing.
    pub async fn build(
        &self,
        version: &str,
        replicas: &Replicas,
        mut signals: Signals,
    ) -> Result<()> {
        let proxy = self.network.proxy.as_deref();
        let service = Service::start(self.config, self.address(), self.inputs, proxy).await?;
        let outcome = async {
            self.prepare(service, &mut signals).await?;
            self.capture(version, &mut signals).await?;
            self.publish(version, replicas, &mut signals).await
        }
        .await;
        if outcome.is_err() {
            say(
                "The build has stopped. Deleting what it made, which another interruption would cut short.",
            );
        }
        let clear_up = async {
            let remnants = Remnants::find(self.arm, &self.config.cluster, Some(&self.name));
            remnants.await?.delete(self.arm).await
        };
        let again = "Run `burstd image` again, which deletes what is left";
        match (outcome, signals.unless_stopped(clear_up).await) {
            (Ok(()), Ok(())) => Ok(()),
            (Ok(()), Err(left)) => {
                bail!("the version is ready, but the clearing up failed: {left:#}. {again}")
            }
            (Err(error), Ok(())) => bail!("{error:#}\nAll that the build made has been deleted."),
            (Err(error), Err(left)) => {
                bail!("{error:#}\nThe clearing up failed: {left:#}. {again}.")
            }
        }
    }

    fn tags(&self, more: &[(&str, &str)]) -> Value {
        let mut tags = json!(self.target.tags);
        let ours = [
            (CLUSTER_TAG, self.config.cluster.as_str()),
            (BUILD_TAG, self.name.as_str()),
        ];
        for (name, value) in ours.iter().chain(more) {
            tags[name] = (*value).into();
        }
        tags
    }

    /// A call is never dropped half sent, or the clearing up could look too early for what it makes.
    async fn operate<F>(
        &self,
        what: &str,
        signals: &mut Signals,
        call: impl Fn() -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<Operation, azburst_planner::Fault>>,
    {
        let operation = patiently(what, call).await?;
        let end = async {
            self.arm
                .follow(operation)
                .await
                .map_err(|fault| failure(what, &fault))
        };
        signals.unless_stopped(end).await
    }

    async fn prepare(&self, service: Service, signals: &mut Signals) -> Result<()> {
        // With no securityProfile, and an api-version before 2025-11-01, the VM has no trusted launch.
        // A managed image needs that, and asking for it by name would need a registered feature.
        let options = VmOptions {
            plan: self.definition.plan.clone(),
            disk_size: self.options.disk_size,
            ..VmOptions::default()
        };
        let basics = Basics {
            name: &self.name,
            host_name: "azburst-image",
            region: &self.definition.region,
            size: &self.options.size,
            image: self.inputs.stock.reference(),
            subnet: &self.network.subnet,
            tags: self.tags(&[(VM_TAG, self.name.as_str()), (JOIN_BY_TAG, &end_of_lease())]),
            custom_data: &service.custom_data,
        };
        let (id, body) = (
            self.arm.vm_id(&self.name),
            body::of_vm(self.config, &basics, &options),
        );
        say(format_args!("Starting the VM {}.", self.name));
        self.operate("start the VM", signals, || self.arm.make(&id, &body))
            .await?;
        say(format_args!(
            "Waiting for the VM. Its log will be in {LOG}."
        ));
        let work = async {
            let outcome = tokio::select! {
                outcome = self.await_work(&service) => outcome,
                outcome = self.keep_vm() => outcome,
            };
            outcome.map_err(|error| anyhow::anyhow!("{error:#}{}", service.end_of_log()))
        };
        signals.unless_stopped(work).await
    }

    async fn await_work(&self, service: &Service) -> Result<()> {
        let (began, limit) = (Instant::now(), self.options.time_limit);
        loop {
            let progress = service.progress();
            let is_late = began.elapsed() > limit.duration();
            let is_silent = progress.heard.unwrap_or(began).elapsed() > LONGEST_SILENCE;
            let step = &progress.step;
            match (progress.exit_code, progress.heard) {
                (Some(0), _) => return Ok(()),
                (Some(code), _) => bail!("the VM failed while {step}, with the exit code {code}."),
                (None, None) if is_late || is_silent => bail!(
                    "the VM never called {}. Let the subnet {} reach that port and look up that name, or give --address.",
                    self.address(),
                    self.network.subnet
                ),
                (None, _) if is_late => {
                    bail!("the VM was still {step} after {limit}. Raise --time-limit.")
                }
                (None, _) if is_silent => bail!(
                    "the VM fell silent while {step}. A script must not reboot it, or cut it off."
                ),
                (None, _) => tokio::time::sleep(Duration::from_millis(250)).await,
            }
        }
    }

    /// Keeps the timer off the VM. It returns only if the VM is lost all the same.
    async fn keep_vm(&self) -> Result<()> {
        loop {
            // The lease outlasts several failures.
            if let Err(fault) = self.arm.postpone_timer(&self.name, &end_of_lease()).await {
                say(failure("tell the timer that the build goes on", &fault));
            }
            tokio::time::sleep(RENEWAL).await;
            if let Ok(None | Some(Condition::Stopped(_) | Condition::Deleting)) =
                self.arm.inspect(&self.name).await
            {
                bail!("the VM was stopped or deleted before it had finished.");
            }
        }
    }

    /// A definition that lets each queue choose trusted launch takes a managed image, and refuses a VM.
    async fn capture(&self, version: &str, signals: &mut Signals) -> Result<()> {
        let (arm, name) = (self.arm, &self.name);
        say("Capturing the VM.");
        for action in ["deallocate", "generalize"] {
            self.operate(&format!("{action} the VM"), signals, || {
                arm.act_on(name, action)
            })
            .await?;
        }
        let (id, vm) = (arm.managed_image_id(name), arm.vm_id(name));
        let body = json!({
            "location": self.definition.region,
            "tags": self.tags(&[(VERSION_TAG, version)]),
            "properties": { "sourceVirtualMachine": { "id": vm }, "hyperVGeneration": "V2" },
        });
        self.operate("capture the VM", signals, || arm.make(&id, &body))
            .await?;
        signals.unless_stopped(remnants::delete(arm, &vm)).await
    }

    async fn publish(
        &self,
        version: &str,
        replicas: &Replicas,
        signals: &mut Signals,
    ) -> Result<()> {
        let body = json!({
            "location": self.definition.region,
            "tags": self.tags(&[(INPUTS_TAG, &self.inputs.fingerprint)]),
            "properties": {
                "publishingProfile": replicas.profile(),
                "storageProfile": { "source": { "id": self.arm.managed_image_id(&self.name) } },
            },
        });
        say("Making the version.");
        patiently("make the version", || self.arm.make(version, &body)).await?;
        signals
            .unless_stopped(replicas.await_in(self.arm, version))
            .await
    }
}
