//! Carries out what a test or a person asks of the simulator.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::body::Spec;
use super::cloud::{Cloud, Quota};
use super::control::{Access, Condition, Control, EventType, Kind, Resource, TimerOrder};
use super::faults::{Faults, ImageFault};
use super::http::{Problem, guid};
use super::identity::{BUILDER_CLIENT, CLIENT, TENANT};
use super::names::{Key, authority, endpoint};
use super::timer::Timer;
use super::vm::{PowerState, ScheduledEvent, State, Vm};

impl Cloud {
    pub fn steer(&mut self, control: Control) -> Result<Value> {
        let after = |seconds: u32| Instant::now() + Duration::from_secs(seconds.into());
        match control {
            Control::List => return Ok(json!(self.resources())),
            Control::Machines => {
                return Ok(json!(Vec::from_iter(self.vms.values().map(Vm::summary))));
            }
            Control::Requests => return Ok(json!(self.received)),
            Control::Access => return Ok(json!(self.access())),
            Control::Set { settings } => {
                self.settings.change(&settings)?;
                return Ok(json!(self.settings));
            }
            Control::Timer(order) => self.steer_timer(order)?,
            Control::Fail(order) => self.faults.add(order)?,
            Control::Evict { node, notice } => self.schedule(&node, EventType::Preempt, notice)?,
            Control::Schedule {
                node,
                event,
                notice,
            } => self.schedule(&node, event, notice)?,
            Control::Tag { node, tags } => {
                let own = &mut self.find(&node)?.spec.tags;
                for tag in &tags {
                    match tag.split_once('=') {
                        Some((name, value)) => own.insert(name.into(), value.into()),
                        None => own.remove(tag),
                    };
                }
            }
            Control::RequireTag { name } => self.required_tags.push(name),
            Control::Present { node, condition } => self.present(&node, condition)?,
            Control::Quota {
                quota,
                cores,
                region,
            } => self.quotas.push(Quota {
                name: quota,
                region,
                cores,
            }),
            Control::Restrict(restriction) => self.restrictions.push(restriction),
            Control::Forbid { action } => self.forbidden.push(action),
            Control::Throttle { class, seconds } => {
                self.limits.throttled_until.insert(class, after(seconds));
            }
            Control::Outage { class, seconds } => {
                self.limits.out_until.insert(class, after(seconds));
            }
            Control::RegionOutage { region, seconds } => {
                self.limits.regions_out_until.insert(region, after(seconds));
            }
            Control::Heal => {
                self.limits.regions_out_until.clear();
                self.faults = Faults::default();
                self.quotas.clear();
                self.restrictions.clear();
                self.forbidden.clear();
                self.required_tags.clear();
                self.limits.throttled_until.clear();
                self.limits.out_until.clear();
                self.operations.release_hung();
            }
            Control::ExpireSecret => self.identity.expire_secret(),
            Control::ExpireTokens => self.identity.expire_tokens(),
            Control::ReplaceSecret => self.identity.replace_secret(),
            Control::EnterCode { code, decline } => self.enter_code(&code, !decline)?,
            Control::Plant { vm, node, tag } => {
                self.plant(&vm, node.as_ref().unwrap_or(&vm), &tag)?
            }
        }
        self.advance();
        Ok(Value::Null)
    }

    fn steer_timer(&mut self, order: TimerOrder) -> Result<()> {
        match (order, &mut self.timer) {
            (TimerOrder::Deploy { cluster }, timer) => {
                let cluster = cluster.as_ref().unwrap_or(&self.tenancy.cluster);
                *timer = Some(Timer::deployed(cluster));
            }
            (TimerOrder::Remove, timer) => *timer = None,
            (_, None) => bail!("there is no timer. Use `timer deploy`"),
            (TimerOrder::Disable, Some(timer)) => timer.is_enabled = false,
            (TimerOrder::Forbid { action }, Some(timer)) => timer.role.retain(|one| *one != action),
            (TimerOrder::Age { seconds }, Some(timer)) => {
                timer.age_runs(Duration::from_secs(seconds.into()))
            }
            (TimerOrder::Run { .. }, _) => bail!("the timer cannot run while the cloud is locked"),
        }
        Ok(())
    }

    pub fn access(&self) -> Access {
        Access {
            authority: authority(),
            endpoint: endpoint(),
            tenant: TENANT.into(),
            client: CLIENT.into(),
            secret: self.identity.secret.clone(),
            builder_client: BUILDER_CLIENT.into(),
            builder_secret: self.identity.builder_secret.clone(),
            subscription: self.tenancy.subscription.clone(),
            group: self.tenancy.group.clone(),
            ca: self.ca.clone(),
        }
    }

    fn resources(&self) -> Vec<Resource> {
        let vms = self.vms.values().map(|vm| Resource {
            kind: Kind::Vm,
            name: vm.name.clone(),
            node: vm.spec.node.clone(),
            billing: vm.power != PowerState::Deallocated,
        });
        let attachments = self
            .nics
            .values()
            .chain(self.disks.values())
            .map(|attachment| Resource {
                kind: attachment.kind(),
                name: attachment.name.clone(),
                node: attachment.node.clone(),
                billing: attachment.kind() == Kind::Disk,
            });
        let images = self.images.values().map(|image| Resource {
            kind: Kind::Image,
            name: image.name.clone(),
            node: image.node.clone(),
            billing: true,
        });
        vms.chain(attachments).chain(images).collect()
    }

    /// The newest VM with that node's name, or with that name of its own.
    fn find(&mut self, name: &str) -> Result<&mut Vm> {
        let named = self
            .vms
            .values_mut()
            .filter(|vm| vm.spec.node == name || vm.name.eq_ignore_ascii_case(name));
        named
            .max_by_key(|vm| vm.created)
            .with_context(|| format!("{name} has no VM. See `azure NAME list`"))
    }

    fn schedule(&mut self, node: &str, kind: EventType, notice: Option<u32>) -> Result<()> {
        let vm = self.find(node)?;
        let notice = notice.unwrap_or(match kind {
            EventType::Freeze | EventType::Reboot => 900,
            EventType::Redeploy => 600,
            EventType::Terminate => 300,
            EventType::Preempt if vm.spec.spot => 30,
            EventType::Preempt => 0,
        });
        vm.events.push(ScheduledEvent {
            id: guid().to_uppercase(),
            kind,
            at: Timestamp::now() + Duration::from_secs(notice.into()),
        });
        Ok(())
    }

    fn present(&mut self, node: &str, condition: Condition) -> Result<()> {
        let vm = self.find(node)?;
        ensure!(
            matches!(vm.state, State::Succeeded | State::Failed(_)),
            "{node}'s VM is being created or deleted. Wait for that"
        );
        if condition == Condition::Failed {
            vm.state = State::Failed(Problem::new(
                "InternalExecutionError",
                "An internal execution error occurred.",
            ));
        }
        let key = Key::of(&vm.name);
        self.halt(
            &key,
            if condition == Condition::Deallocated {
                PowerState::Deallocated
            } else {
                PowerState::Stopped
            },
        );
        Ok(())
    }

    fn plant(&mut self, name: &str, node: &str, tags: &[String]) -> Result<()> {
        ensure!(
            !self.vms.contains_key(&Key::of(name)),
            "a VM named {name} exists already"
        );
        let tags = tags.iter().map(|tag| {
            tag.split_once('=')
                .with_context(|| format!("{tag:?} is not KEY=VALUE"))
        });
        let mut body: Value = serde_json::from_str(include_str!("../../assets/vm.json"))?;
        body["tags"] = json!(tags.collect::<Result<BTreeMap<_, _>>>()?);
        body["properties"]["osProfile"]["computerName"] = json!(node);
        let spec = Spec::parse(body.to_string().as_bytes(), "2024-07-01");
        self.add_vm(
            name,
            spec.map_err(|refusal| {
                anyhow!(
                    "Azure would refuse it: {}",
                    refusal.body.unwrap_or_default()
                )
            })?,
        );
        self.boot(&Key::of(name), Some(ImageFault::NoBoot));
        Ok(())
    }
}
