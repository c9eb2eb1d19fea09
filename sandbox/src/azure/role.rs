//! The roles. The application has every action that it has not been forbidden, and the timer only its own.

use axum::http::Method;
use serde_json::json;

use super::body::Spec;
use super::cloud::Cloud;
use super::http::{Answer, Call, Problem, Reply};
use super::identity::{CLIENT, Principal};
use super::names::check_version;

/// As Azure names it: the provider, each type on the path without its name, and the verb.
fn action(path: &[&str], method: &Method) -> String {
    let verb = match *method {
        Method::GET => "read",
        Method::DELETE => "delete",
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
    /// `path` follows the subscription's, in lower case.
    pub fn authorize(&self, principal: Principal, path: &[&str], call: &Call) -> Result<(), Reply> {
        let needed = action(path, &call.method);
        let is_needed = |one: &&String| one.eq_ignore_ascii_case(&needed);
        let (client, lacking) = match principal {
            Principal::Application => (CLIENT, self.forbidden.iter().find(is_needed)),
            Principal::Timer => {
                let is_in_group = matches!(path, ["resourcegroups", group, ..] if self.check_group(group).is_ok());
                let held = self
                    .timer
                    .iter()
                    .flat_map(|timer| &timer.role)
                    .find(is_needed);
                (
                    "azburst-timer",
                    (!is_in_group || held.is_none()).then_some(&needed),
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

    pub fn permissions(&self, path: &[&str], call: &Call) -> Option<Answer> {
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
        let role = json!({"actions": ["*"], "notActions": self.forbidden, "dataActions": [], "notDataActions": []});
        let checked = check_version(call, &["2015-07-01", "2022-04-01"])
            .and_then(|()| self.check_any_group(group));
        Some(checked.map(|()| Reply::json(200, json!({"value": [role]}))))
    }
}
