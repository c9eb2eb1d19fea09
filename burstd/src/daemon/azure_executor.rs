//! Makes the planner's calls to Azure, each as its own task, and reports how they ended.

use std::collections::HashMap;
use std::sync::Arc;

use azburst_model::VmName;
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use crate::azure::Arm;
use crate::logging::about;
use crate::shared::Shared;
use azburst_planner::{AzureCall, Event, Fault, Leftover, Provisioning};

#[derive(Clone)]
pub struct AzureExecutor {
    shared: Arc<Shared>,
    arm: Arc<Arm>,
    runtime: tokio::runtime::Handle,
    /// The tasks that follow creates.
    following: Arc<Mutex<HashMap<VmName, AbortHandle>>>,
}

impl AzureExecutor {
    pub fn new(shared: Arc<Shared>, arm: Arm, runtime: tokio::runtime::Handle) -> Self {
        Self {
            shared,
            arm: Arc::new(arm),
            runtime,
            following: Arc::default(),
        }
    }

    pub fn start(&self, call: AzureCall) {
        self.runtime.spawn(self.clone().make(call));
    }

    /// In a large burst the list tells of most creates first, and their polls can be saved.
    pub fn stop_needless_polls(&self) {
        let current = self.shared.current.lock();
        self.following.lock().retain(|vm, task| {
            let machine = current.state.machines.get(vm);
            let needed =
                machine.is_some_and(|m| m.is_live() && m.provisioning == Provisioning::Accepted);
            if !needed {
                task.abort();
            }
            needed
        });
    }

    async fn make(self, call: AzureCall) {
        let (arm, shared) = (&self.arm, &self.shared);
        let cluster = shared.settings().config.cluster.clone();
        let event = match call {
            AzureCall::Put(vm) => return self.put(vm).await,
            AzureCall::Remove(leftover) => return self.remove(&leftover).await,
            AzureCall::Tag(vm) => {
                let result = arm.tag_as_joined(&vm).await;
                Event::Tagged(vm, result)
            }
            AzureCall::Delete(vm) => {
                let result = arm.delete_vm(&vm).await;
                Event::Deleted(vm, result)
            }
            AzureCall::Inspect(vm) => {
                let result = arm.inspect(&vm).await;
                Event::Inspected(vm, result)
            }
            AzureCall::List => {
                Event::Listed(self.tracked("listing Azure's VMs", arm.list_vms(&cluster).await))
            }
            AzureCall::Sweep => Event::Swept(
                self.tracked("listing NICs and disks", arm.list_leftovers(&cluster).await),
            ),
        };
        shared.learn(event);
    }

    /// Azure's own message is left out: it has a new trace id each time.
    fn tracked<T>(&self, subject: &'static str, result: Result<T, Fault>) -> Result<T, Fault> {
        self.shared.track(subject, result.as_ref());
        result
    }

    async fn put(&self, vm: VmName) {
        let machine = || self.shared.current.lock().state.machines.get(&vm).cloned();
        let body = || machine()?.body.as_deref().map(String::from);
        let operation = match self.arm.create(&vm, body).await {
            Some(Ok(operation)) => operation,
            Some(Err(fault)) => return self.shared.learn(Event::Put(vm, Some(Err(fault)))),
            None => return self.shared.learn(Event::Put(vm, None)),
        };
        if let Some(machine) = machine() {
            about!(
                info,
                machine,
                request_id = operation.request_id.as_deref(),
                "Azure has accepted the create"
            );
        }
        self.shared.learn(Event::Put(vm.clone(), Some(Ok(()))));
        let (this, name) = (self.clone(), vm.clone());
        let task = tokio::spawn(async move {
            let result = this.arm.follow(operation).await;
            this.shared.learn(Event::Provisioned(name, result));
        });
        self.following.lock().insert(vm, task.abort_handle());
    }

    /// The next sweep finds it again if this fails, as it does while Azure keeps a NIC reserved.
    async fn remove(&self, leftover: &Leftover) {
        let result = self.arm.delete_leftover(leftover).await;
        if self
            .shared
            .track("deleting an orphan NIC or disk", result)
            .is_some()
        {
            tracing::info!(
                vm = leftover.owner.as_str(),
                id = leftover.id.as_str(),
                "deleted what the VM left behind"
            );
        }
    }
}
