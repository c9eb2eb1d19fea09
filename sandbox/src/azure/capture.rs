//! Capturing a VM: it is deallocated, marked as generalized, and copied to a managed image.

use std::collections::BTreeMap;

use axum::http::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::body::{check, check_tags};
use super::cloud::Cloud;
use super::control::Kind;
use super::http::{Answer, Call, Reply};
use super::limits::Policy;
use super::names::{Key, Tenancy, api_versions, check_version};
use super::operations::{Effect, Work};
use super::vm::{PowerState, State, Vm};

pub struct ManagedImage {
    pub name: String,
    pub region: String,
    /// The name of the VM that it was made from, and that VM's computerName.
    pub vm: String,
    pub node: String,
    pub generation: String,
    /// Creating, Succeeded or Deleting.
    pub state: &'static str,
    tags: BTreeMap<String, String>,
}

/// The outside of a PUT of an image or a version, or of a PATCH.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Envelope<T> {
    pub location: Option<String>,
    #[serde(default)]
    pub tags: BTreeMap<String, String>,
    pub properties: T,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reference {
    pub id: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Properties {
    #[serde(rename = "sourceVirtualMachine")]
    source: Reference,
    #[serde(rename = "hyperVGeneration")]
    generation: Option<String>,
}

/// Azure takes `East US` for `eastus`.
pub fn plain_region(written: &str) -> String {
    written.to_lowercase().replace(' ', "")
}

pub fn not_allowed(message: impl Into<String>) -> Reply {
    Reply::error(409, "OperationNotAllowed", message)
}

impl ManagedImage {
    fn view(&self, tenancy: &Tenancy) -> Value {
        json!({
            "id": tenancy.id(Kind::Image, &self.name), "name": self.name, "type": Kind::Image.arm_type(),
            "location": self.region, "tags": self.tags,
            "properties": {
                "sourceVirtualMachine": {"id": tenancy.id(Kind::Vm, &self.vm)},
                "storageProfile": {"osDisk": {"osType": "Linux", "osState": "Generalized"}, "dataDisks": []},
                "hyperVGeneration": self.generation, "provisioningState": self.state,
            },
        })
    }
}

impl Cloud {
    pub fn open<T: DeserializeOwned>(&self, call: &Call) -> Result<Envelope<T>, Reply> {
        let envelope: Envelope<T> = serde_json::from_slice(&call.body)
            .map_err(|error| Reply::error(400, "BadRequest", error.to_string()))?;
        check_tags(&envelope.tags)?;
        if call.method == Method::PUT {
            if envelope.location.is_none() {
                return Err(Reply::error(
                    400,
                    "LocationRequired",
                    "The location property is required.",
                ));
            }
            if let Some(problem) = self.against_policy(&envelope.tags) {
                return Err(problem.reply(403));
            }
        }
        Ok(envelope)
    }

    fn settled_vm(&mut self, name: &str) -> Result<&mut Vm, Reply> {
        let absent = self.not_found(Kind::Vm.arm_type(), name);
        let vm = self.vms.get_mut(&Key::of(name)).ok_or(absent)?;
        self.limits
            .compute(Policy::UpdateVm, &vm.spec.region, name, &self.settings)?;
        match vm.state {
            State::Creating | State::Deleting => Err(not_allowed(format!(
                "VM '{name}' is being created or deleted."
            ))),
            State::Succeeded | State::Failed(_) => Ok(vm),
        }
    }

    pub fn deallocate(&mut self, name: &str, call: &Call) -> Answer {
        self.settled_vm(name)?;
        let takes = Some(self.settings.delete_time.duration());
        let id = self.begin_on_vm(&Key::of(name), Effect::Deallocate, takes);
        Ok(self.accepted(Reply::empty(202), &id, call))
    }

    /// Azure takes the caller's word that the VM has been deprovisioned.
    pub fn generalize(&mut self, name: &str) -> Answer {
        let vm = self.settled_vm(name)?;
        if vm.power != PowerState::Deallocated {
            return Err(not_allowed(format!(
                "VM '{name}' must be deallocated before it is generalized."
            )));
        }
        vm.is_generalized = true;
        Ok(Reply::empty(200))
    }

    /// `path` follows the subscription's, in lower case. Reading any other image is left to `estate`.
    pub fn managed_images(&mut self, path: &[&str], call: &Call) -> Option<Answer> {
        let [
            "resourcegroups",
            group,
            "providers",
            "microsoft.compute",
            "images",
            rest @ ..,
        ] = path
        else {
            return None;
        };
        if let Err(refusal) = check_version(call, api_versions(Kind::Image))
            .and_then(|()| self.check_any_group(group))
        {
            return Some(Err(refusal));
        }
        Some(match (&call.method, rest) {
            (&Method::GET, []) => self.page(&self.images, call, |it| Some(it.view(&self.tenancy))),
            (&Method::GET, [name]) => Ok(Reply::json(
                200,
                self.images.get(&Key::of(name))?.view(&self.tenancy),
            )),
            (&Method::PUT, [name]) => self.put_image(name, call),
            (&Method::DELETE, [name]) if self.images.contains_key(&Key::of(name)) => {
                self.begin_on_image(name, "Deleting", Effect::Delete, call)
            }
            (&Method::DELETE, [_]) => Ok(Reply::empty(204)),
            _ => return None,
        })
    }

    fn put_image(&mut self, name: &str, call: &Call) -> Answer {
        let body: Envelope<Properties> = self.open(call)?;
        let Properties { source, generation } = body.properties;
        let is_source = |vm: &&Vm| {
            source
                .id
                .eq_ignore_ascii_case(&self.tenancy.id(Kind::Vm, &vm.name))
        };
        let absent = || Reply::error(404, "NotFound", format!("There is no VM '{}'.", source.id));
        let vm = self.vms.values().find(is_source).ok_or_else(absent)?;
        let (region, generation) = (
            plain_region(&body.location.unwrap_or_default()),
            generation.unwrap_or("V1".into()),
        );
        check(
            region == vm.spec.region,
            "location",
            "It is not the source VM's.",
        )?;
        check(
            generation == "V2",
            "hyperVGeneration",
            "It is not the source VM's.",
        )?;
        if !vm.is_generalized {
            return Err(not_allowed(
                "An image can be captured only from a generalized VM.",
            ));
        } else if vm.spec.trusted_launch {
            return Err(not_allowed(
                "A managed image cannot be made from a VM with trusted launch.",
            ));
        }
        let image = ManagedImage {
            name: name.into(),
            region,
            vm: vm.name.clone(),
            node: vm.spec.node.clone(),
            generation,
            state: "Creating",
            tags: body.tags,
        };
        self.images.insert(Key::of(name), image);
        self.begin_on_image(name, "Creating", Effect::Update, call)
    }

    fn begin_on_image(
        &mut self,
        name: &str,
        state: &'static str,
        effect: Effect,
        call: &Call,
    ) -> Answer {
        let image = self
            .images
            .get_mut(&Key::of(name))
            .expect("the caller found it");
        image.state = state;
        let reply = match effect {
            Effect::Delete => Reply::empty(202),
            _ => Reply::json(201, image.view(&self.tenancy)),
        };
        let id = self.operations.begin(Work {
            kind: Kind::Image,
            target: Key::of(name),
            region: image.region.clone(),
            effect,
            takes: Some(self.settings.delete_time.duration()),
        });
        Ok(self.accepted(reply, &id, call))
    }

    pub fn finish_image(&mut self, key: &Key, effect: &Effect) {
        match (effect, self.images.get_mut(key)) {
            (Effect::Delete, Some(image)) => {
                let vm = image.vm.clone();
                self.gallery.lose_source(&vm);
                self.images.remove(key);
            }
            (_, Some(image)) if image.state == "Creating" => image.state = "Succeeded",
            _ => {}
        }
    }
}
