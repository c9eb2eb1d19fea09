//! A VM's PUT: a create, a repeat of one, or a refusal.

use std::collections::BTreeMap;
use std::time::Duration;

use super::body::{Spec, check};
use super::cloud::Cloud;
use super::control::{Arrival, Kind};
use super::faults::{self, Fault};
use super::http::{Answer, Call, Problem, Reply};
use super::images;
use super::limits::{Policy, throttled};
use super::names::Key;
use super::operations::{Effect, Work};
use super::vm::{PowerState, State};

impl Cloud {
    pub fn put_vm(&mut self, name: &str, call: &Call) -> Answer {
        if !call
            .header("content-type")
            .is_some_and(|kind| kind.starts_with("application/json"))
        {
            return Err(Reply::error(
                415,
                "UnsupportedMediaType",
                "Only 'application/json' is supported.",
            ));
        }
        let plain = name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        check(
            plain && name.len() <= 64 && !name.ends_with(['-', '.']),
            "vmName",
            "It is too long or has special characters.",
        )?;
        let (key, spec) = (Key::of(name), Spec::parse(&call.body, call.api_version())?);
        self.limits
            .compute(Policy::PutVm, &spec.region, &key.0, &self.settings)?;
        if self.vms.contains_key(&key) {
            self.repeat(&key, spec, call)
        } else {
            self.create(name, spec, call)
        }
    }

    fn create(&mut self, name: &str, spec: Spec, call: &Call) -> Answer {
        if let Some(disk) = spec
            .disk_name
            .as_ref()
            .filter(|disk| self.disks.contains_key(&Key::of(disk)))
        {
            return Err(Reply::error(
                409,
                "ConflictingUserInput",
                format!("Disk {disk} already exists in the resource group."),
            ));
        }
        if let Some(problem) = (self.unlinkable(&spec)).or_else(|| self.against_policy(&spec.tags))
        {
            return Err(problem.reply(403));
        }
        if let Err(problem) = self.disk_of(&spec) {
            return self.refuse(name, spec, 404, problem);
        }
        if let Some(problem) = images::misfit(&spec) {
            return self.refuse(name, spec, 400, problem);
        }
        if let Some(problem) = self.restricted(&spec).or_else(|| self.over_quota(&spec)) {
            return self.refuse(name, spec, 409, problem);
        }
        let fault = self.faults.for_create(&spec);
        if let Some(Fault::Error {
            code,
            arrival: Arrival::Put,
        }) = &fault
        {
            let (status, problem) = faults::error(code, &spec);
            return self.refuse(name, spec, status, problem);
        }
        self.add_vm(name, spec);
        self.provision(&Key::of(name), fault, 201, call)
    }

    fn refuse(&mut self, name: &str, spec: Spec, status: u16, problem: Problem) -> Answer {
        if status == 429 {
            let wait = Duration::from_secs(self.settings.retry_after.into());
            return Err(throttled(
                &problem.code,
                &problem.message,
                wait,
                &self.settings,
            ));
        }
        let reply = problem.reply(status);
        if self.settings.refusal_leaves_vm || problem.code == "SubnetIsFull" {
            self.add_vm(name, spec);
            self.fail_create(&Key::of(name), problem, PowerState::Deallocated);
        }
        Err(reply)
    }

    /// A policy judges each resource as it is written, so a NIC only once Compute makes it.
    pub fn against_policy(&self, tags: &BTreeMap<String, String>) -> Option<Problem> {
        let lacks = |name: &&String| !tags.keys().any(|key| key.eq_ignore_ascii_case(name));
        let name = self.required_tags.iter().find(lacks)?;
        let message = format!("A policy requires the tag '{name}' on every resource.");
        Some(Problem::new("RequestDisallowedByPolicy", message))
    }

    fn over_quota(&self, spec: &Spec) -> Option<Problem> {
        spec.quotas().into_iter().find_map(|name| {
            let limit = self.quota(&name, &spec.region)?;
            let usage = self.usage(&name, &spec.region);
            (usage + spec.size.cores > limit).then(|| faults::over_quota(&name, spec, limit, usage))
        })
    }

    fn repeat(&mut self, key: &Key, spec: Spec, call: &Call) -> Answer {
        let vm = self.vms.get_mut(key).expect("the caller found it");
        if matches!(vm.state, State::Deleting) {
            let message = format!(
                "Operation 'PUT' is not allowed on VM '{}' since the VM is marked for deletion.",
                vm.name
            );
            return Err(Reply::error(409, "OperationNotAllowed", message));
        }
        let fixed = [
            (
                "osProfile.customData",
                vm.spec.custom_data == spec.custom_data,
            ),
            ("osProfile.computerName", vm.spec.node == spec.node),
            ("location", vm.spec.region == spec.region),
            ("zones", vm.spec.zone == spec.zone),
            ("priority", vm.spec.spot == spec.spot),
        ];
        if let Some((property, _)) = fixed.iter().find(|(_, same)| !same) {
            return Err(Reply::error(
                409,
                "PropertyChangeNotAllowed",
                format!("Changing property '{property}' is not allowed."),
            ));
        }
        vm.spec = spec;
        match (&vm.state, vm.operation.clone()) {
            (State::Creating, Some(id)) => Ok(self.vm_accepted(key, &id, 200, call)),
            (State::Failed(_), _) => {
                (vm.state, vm.power) = (State::Creating, PowerState::Starting);
                let fault = self.faults.for_create(&vm.spec);
                self.provision(key, fault, 200, call)
            }
            _ => {
                let id = self.begin_on_vm(key, Effect::Update, Some(Duration::ZERO));
                Ok(self.vm_accepted(key, &id, 200, call))
            }
        }
    }

    fn provision(&mut self, key: &Key, fault: Option<Fault>, status: u16, call: &Call) -> Answer {
        let effect = match &fault {
            Some(Fault::Error { code, .. }) => {
                Effect::Fail(faults::error(code, &self.vms[key].spec).1)
            }
            Some(Fault::Image(fault)) => Effect::Boot(Some(*fault)),
            Some(Fault::Vanish) => Effect::Vanish,
            Some(Fault::HungCreate | Fault::HungDelete | Fault::LostReply) | None => {
                Effect::Boot(None)
            }
        };
        let nic_refusal = self.against_policy(&self.nic_tags(&self.vms[key].spec));
        let effect = nic_refusal.map_or(effect, Effect::Fail);
        let takes =
            (fault != Some(Fault::HungCreate)).then(|| self.settings.create_time.duration());
        let id = self.begin_on_vm(key, effect, takes);
        if fault == Some(Fault::LostReply) {
            let message = "The gateway did not receive a response from 'Microsoft.Compute' within the specified time period.";
            return Err(Reply::error(504, "GatewayTimeout", message));
        }
        Ok(self.vm_accepted(key, &id, status, call))
    }

    /// Begins an operation on a VM that exists, in place of any that is under way.
    pub fn begin_on_vm(&mut self, key: &Key, effect: Effect, takes: Option<Duration>) -> String {
        let vm = self.vms.get_mut(key).expect("the caller found it");
        self.operations.preempt(vm.operation.as_deref());
        let work = Work {
            kind: Kind::Vm,
            target: key.clone(),
            region: vm.spec.region.clone(),
            effect,
            takes,
        };
        vm.operation.insert(self.operations.begin(work)).clone()
    }

    fn vm_accepted(&self, key: &Key, id: &str, status: u16, call: &Call) -> Reply {
        self.accepted(
            Reply::json(status, self.vms[key].view(&self.tenancy, false)),
            id,
            call,
        )
    }
}
