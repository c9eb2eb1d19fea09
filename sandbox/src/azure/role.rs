//! The roles. The image's builder and the timer have only the template's. The application has every action
//! that it has not been forbidden, but for those that the template gives to the builder alone.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use axum::http::Method;
use serde_json::json;

use super::body::Spec;
use super::cloud::Cloud;
use super::http::{Answer, Call, Problem, Reply};
use super::identity::{CLIENT, Principal};
use super::names::check_version;

static ACTIONS: LazyLock<BTreeMap<String, Vec<String>>> = LazyLock::new(|| {
    let actions = include_str!("../../../packaging/azure/actions.json");
    serde_json::from_str(actions).expect("it is part of the program")
});
/// The parts of that file that make up each role in the group.
const OPERATOR: [&str; 4] = ["group", "network", "identity", "image"];
const BUILDER: [&str; 3] = ["builder", "network", "image"];

pub fn template_role(parts: &[&str]) -> Vec<String> {
    parts
        .iter()
        .flat_map(|part| &ACTIONS[*part])
        .cloned()
        .collect()
}

static BUILDERS_ALONE: LazyLock<Vec<String>> = LazyLock::new(|| {
    let (mut actions, shared) = (template_role(&BUILDER), template_role(&OPERATOR));
    actions.retain(|action| !shared.contains(action));
    actions
});

/// As Azure names it: the provider, each type on the path without its name, and the verb.
fn action(path: &[&str], method: &Method) -> String {
    let verb = match *method {
        Method::GET => "read",
        Method::DELETE => "delete",
        Method::POST => "action",
        _ => "write",
    };
    let types = match path.iter().rposition(|part| *part == "providers") {
        Some(at) => {
            let mut parts = path[at + 1..].iter().copied();
            Vec::from_iter(parts.next().into_iter().chain(parts.step_by(2))).join("/")
        }
        None => "microsoft.resources/subscriptions/resourcegroups".into(),
    };
    format!("{types}/{verb}")
}

impl Cloud {
    /// What the application may not do.
    fn withheld(&self) -> impl Iterator<Item = &String> {
        let of_builder = BUILDERS_ALONE
            .iter()
            .filter(|_| !self.settings.application_makes_images);
        self.forbidden.iter().chain(of_builder)
    }

    /// `path` follows the subscription's, in lower case.
    pub fn authorize(&self, principal: Principal, path: &[&str], call: &Call) -> Result<(), Reply> {
        let needed = action(path, &call.method);
        let is_needed = |one: &&String| one.eq_ignore_ascii_case(&needed);
        let is_in_group =
            matches!(path, ["resourcegroups", group, ..] if self.check_group(group).is_ok());
        let lacks = |role: &[String]| (!role.iter().any(|one| is_needed(&one))).then_some(&needed);
        let forbidden = self.forbidden.iter().find(is_needed);
        let (client, lacking) = match principal {
            Principal::Application => (CLIENT, self.withheld().find(is_needed)),
            Principal::Builder => {
                let parts: &[_] = if is_in_group {
                    &BUILDER
                } else {
                    &["subscription"]
                };
                (
                    "the image's builder",
                    forbidden.or(lacks(&template_role(parts))),
                )
            }
            Principal::Timer => {
                let timer = self.timer.as_ref().filter(|_| is_in_group);
                (
                    "azburst-timer",
                    lacks(timer.map_or(&[], |timer| &timer.role)),
                )
            }
        };
        let Some(action) = lacking else {
            return Ok(());
        };
        let message = format!(
            "The client '{client}' does not have authorization to perform action '{action}' over scope '{}' or the scope is invalid.",
            call.path
        );
        Err(Reply::error(403, "AuthorizationFailed", message))
    }

    /// A VM's PUT also needs an action on each resource that it names.
    pub fn unlinkable(&self, spec: &Spec) -> Option<Problem> {
        let has_identity = spec.body["identity"]["userAssignedIdentities"].is_object();
        let assign = "Microsoft.ManagedIdentity/userAssignedIdentities/assign/action";
        let lacking = ["Microsoft.Network/virtualNetworks/subnets/join/action"]
            .into_iter()
            .chain(has_identity.then_some(assign))
            .find(|needed| (self.forbidden.iter()).any(|one| one.eq_ignore_ascii_case(needed)))?;
        let message =
            format!("The client may write the VM, but lacks '{lacking}' on a linked scope.");
        Some(Problem::new("LinkedAuthorizationFailed", message))
    }

    pub fn permissions(&self, principal: Principal, path: &[&str], call: &Call) -> Option<Answer> {
        let [
            "resourcegroups",
            group,
            ..,
            "providers",
            "microsoft.authorization",
            "permissions",
        ] = path
        else {
            return None;
        };
        let (actions, excepted) = match principal {
            Principal::Builder => (template_role(&BUILDER), self.forbidden.clone()),
            _ => (vec!["*".into()], self.withheld().cloned().collect()),
        };
        let role = json!({"actions": actions, "notActions": excepted, "dataActions": [], "notDataActions": []});
        let checked = check_version(call, &["2015-07-01", "2022-04-01"])
            .and_then(|()| self.check_any_group(group));
        Some(checked.map(|()| Reply::json(200, json!({"value": [role]}))))
    }
}
