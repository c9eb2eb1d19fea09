//! The Tags API, which changes some of a VM's tags and leaves the rest.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use super::body::{check, check_tags};
use super::cloud::Cloud;
use super::control::Kind;
use super::http::{Answer, Call, Reply};
use super::limits::Policy;
use super::names::{Key, check_version};
use super::vm::State;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Patch {
    operation: String,
    properties: Tags,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tags {
    tags: BTreeMap<String, String>,
}

impl Cloud {
    pub fn patch_tags(&mut self, name: &str, call: &Call) -> Answer {
        check_version(call, &["2019-10-01", "2021-04-01", "2024-03-01"])?;
        let patch: Patch = serde_json::from_slice(&call.body)
            .map_err(|error| Reply::error(400, "InvalidRequestContent", error.to_string()))?;
        check(
            patch.operation == "Merge",
            "operation",
            "The simulator serves only Merge.",
        )?;
        let absent = self.not_found(Kind::Vm.arm_type(), name);
        let vm = self.vms.get_mut(&Key::of(name)).ok_or(absent)?;
        self.limits
            .compute(Policy::UpdateVm, &vm.spec.region, name, &self.settings)?;
        if matches!(vm.state, State::Deleting) {
            let message = format!("The VM '{name}' is marked for deletion.");
            return Err(Reply::error(409, "OperationNotAllowed", message));
        }
        let (mut tags, new) = (vm.spec.tags.clone(), patch.properties.tags);
        tags.retain(|old, _| !new.keys().any(|name| name.eq_ignore_ascii_case(old)));
        tags.extend(new);
        check_tags(&tags)?;
        vm.spec.tags = tags;
        let body = json!({
            "id": call.path, "name": "default", "type": "Microsoft.Resources/tags",
            "properties": {"tags": vm.spec.tags},
        });
        Ok(Reply::json(200, body))
    }
}
