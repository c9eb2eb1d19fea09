//! Azure Resource Manager: its checks on every call, its routes, and reads and deletes.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::Instant;

use axum::http::Method;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::body::check;
use super::cloud::Cloud;
use super::control::Kind;
use super::http::{Answer, Call, Reply};
use super::identity::Principal;
use super::limits::{Class, Policy};
use super::names::{Key, api_versions, check_version, endpoint};
use super::operations::{Effect, Work};
use super::vm::{State, Vm};

impl Cloud {
    pub fn arm(&mut self, call: &Call) -> Answer {
        if call.method == Method::POST && call.header("content-length").is_none() {
            return Err(Reply::empty(411));
        }
        let principal = self.identity.check(call)?;
        if call.api_version().is_empty() {
            let message =
                "The api-version query parameter (?api-version=) is required for all requests.";
            return Err(Reply::error(400, "MissingApiVersionParameter", message));
        }
        let class = match call.method {
            Method::GET => Class::Read,
            Method::DELETE => Class::Delete,
            _ => Class::Create,
        };
        let (header, left) = self.limits.arm(principal, class, &self.settings)?;
        Ok(self
            .route(principal, call)
            .unwrap_or_else(|refusal| refusal)
            .with(header, left))
    }

    fn route(&mut self, principal: Principal, call: &Call) -> Answer {
        let unknown = || {
            Reply::error(
                404,
                "InvalidResourceType",
                format!("No resource type is at '{}'.", call.path),
            )
        };
        let lower = call.path.to_ascii_lowercase();
        let parts: Vec<_> = lower.split('/').skip(1).collect();
        let ["subscriptions", subscription, rest @ ..] = &parts[..] else {
            return Err(unknown());
        };
        if !subscription.eq_ignore_ascii_case(&self.tenancy.subscription) {
            return Err(Reply::error(
                404,
                "SubscriptionNotFound",
                format!("The subscription '{subscription}' could not be found."),
            ));
        }
        self.authorize(principal, rest, call)?;
        if let Some(answer) = (self.managed_images(rest, call)).or_else(|| self.gallery(rest, call))
        {
            return answer;
        }
        if call.method == Method::GET
            && let Some(answer) = (self.permissions(principal, rest, call))
                .or_else(|| self.catalog(rest, call))
                .or_else(|| self.estate(rest, call))
                .or_else(|| self.workflows(rest, call))
                .or_else(|| self.activity_log(rest, call))
        {
            return answer;
        }
        let (group, provider, collection, rest) = match rest {
            [
                "providers",
                _,
                "locations",
                _,
                "operations" | "diskoperations" | "capsoperations",
                id,
            ] if call.method == Method::GET => {
                return self.poll(id, call);
            }
            [
                "resourcegroups",
                group,
                "providers",
                provider,
                collection,
                rest @ ..,
            ] => (group, provider, collection, rest),
            _ => return Err(unknown()),
        };
        let named = |kind: &Kind| {
            kind.arm_type()
                .eq_ignore_ascii_case(&format!("{provider}/{collection}"))
        };
        let kind = [Kind::Vm, Kind::Nic, Kind::Disk]
            .into_iter()
            .find(named)
            .ok_or_else(unknown)?;
        if let (
            &Method::PATCH,
            Kind::Vm,
            [name, "providers", "microsoft.resources", "tags", "default"],
        ) = (&call.method, kind, rest)
        {
            self.check_group(group)?;
            return self.patch_tags(name, call);
        }
        check_version(call, api_versions(kind))?;
        self.check_group(group)?;
        match (&call.method, kind, rest) {
            (&Method::GET, Kind::Vm, []) => self.list_vms(call),
            (&Method::GET, Kind::Vm, [name]) => {
                let expand = call
                    .parameter("$expand")
                    .is_some_and(|what| what.eq_ignore_ascii_case("instanceView"));
                self.get_vm(name, |vm, cloud| vm.view(&cloud.tenancy, expand))
            }
            (&Method::GET, Kind::Vm, [name, "instanceview"]) => {
                self.get_vm(name, |vm, _| vm.instance_view())
            }
            (&Method::PUT, Kind::Vm, [name]) => {
                self.put_vm(&call.path[call.path.len() - name.len()..], call)
            }
            (&Method::POST, Kind::Vm, [name, "deallocate"]) => self.deallocate(name, call),
            (&Method::POST, Kind::Vm, [name, "generalize"]) => self.generalize(name),
            (&Method::DELETE, Kind::Vm, [name]) => self.delete_vm(&Key::of(name), call),
            (&Method::GET, _, []) => self.page(self.attachments(kind), call, |attachment| {
                Some(attachment.view(&self.tenancy))
            }),
            (&Method::GET, _, [name]) => {
                let attachment = self
                    .attachments(kind)
                    .get(&Key::of(name))
                    .ok_or_else(|| self.not_found(kind.arm_type(), name))?;
                Ok(Reply::json(200, attachment.view(&self.tenancy)))
            }
            (&Method::DELETE, _, [name]) => self.delete_attachment(kind, Key::of(name), call),
            _ => Err(Reply::error(
                405,
                "HttpMethodNotSupported",
                "The simulator does not serve this call.",
            )),
        }
    }

    fn get_vm(&mut self, name: &str, view: impl Fn(&Vm, &Self) -> Value) -> Answer {
        let vm = self
            .vms
            .get(&Key::of(name))
            .ok_or_else(|| self.not_found(Kind::Vm.arm_type(), name))?;
        self.limits
            .compute(Policy::GetVm, &vm.spec.region, name, &self.settings)?;
        Ok(Reply::json(200, view(vm, self)))
    }

    fn list_vms(&mut self, call: &Call) -> Answer {
        check(
            call.parameter("$expand").is_none(),
            "$expand",
            "It needs a $filter on a virtual machine scale set.",
        )?;
        self.limits
            .compute(Policy::ListVms, "", "", &self.settings)?;
        let (now, tenancy) = (Instant::now(), self.tenancy.shouted());
        self.page(&self.vms, call, |vm| {
            (vm.listed_from <= now).then(|| vm.view(&tenancy, false))
        })
    }

    pub fn page<T>(
        &self,
        all: &BTreeMap<Key, T>,
        call: &Call,
        view: impl Fn(&T) -> Option<Value>,
    ) -> Answer {
        let after = BASE64_URL_SAFE_NO_PAD.decode(call.parameter("$skiptoken").unwrap_or_default());
        let after = after.map_err(|_| {
            Reply::error(
                400,
                "InvalidParameter",
                "The continuation token is invalid.",
            )
        })?;
        let after = Key::of(&String::from_utf8_lossy(&after));
        let mut rest = all
            .range((Bound::Excluded(after), Bound::Unbounded))
            .filter_map(|(key, one)| Some((key, view(one)?)));
        let (keys, views): (Vec<_>, Vec<_>) =
            rest.by_ref().take(self.settings.page_size.get()).unzip();
        let mut body = json!({});
        body["value"] = Value::Array(views);
        if let (Some(last), Some(_)) = (keys.last(), rest.next()) {
            let token = BASE64_URL_SAFE_NO_PAD.encode(&last.0);
            let query = form_urlencoded::Serializer::new(String::new())
                .extend_pairs(call.query.iter().filter(|(name, _)| *name != "$skiptoken"))
                .append_pair("$skiptoken", &token)
                .finish();
            body["nextLink"] = json!(format!("{}{}?{query}", endpoint(), call.path));
        }
        Ok(Reply::json(200, body))
    }

    fn delete_vm(&mut self, key: &Key, call: &Call) -> Answer {
        self.log_delete(key, "Started");
        let Some(vm) = self.vms.get_mut(key) else {
            self.log_delete(key, "Succeeded");
            return Ok(Reply::empty(204));
        };
        self.limits
            .compute(Policy::DeleteVm, &vm.spec.region, &key.0, &self.settings)?;
        let id = match (
            std::mem::replace(&mut vm.state, State::Deleting),
            vm.operation.clone(),
        ) {
            (State::Deleting, Some(id)) => id,
            _ => {
                let takes = (!self.faults.hangs_delete(&vm.spec))
                    .then(|| self.settings.delete_time.duration());
                self.begin_on_vm(key, Effect::Delete, takes)
            }
        };
        Ok(self.accepted(Reply::empty(202), &id, call))
    }

    fn delete_attachment(&mut self, kind: Kind, target: Key, call: &Call) -> Answer {
        let Some(attachment) = self.attachments_mut(kind).get_mut(&target) else {
            return Ok(Reply::empty(204));
        };
        attachment.check_deletable()?;
        attachment.deleting = true;
        let region = attachment.region.clone();
        let takes = Some(self.settings.delete_time.duration());
        let id = self.operations.begin(Work {
            kind,
            target,
            region,
            effect: Effect::Delete,
            takes,
        });
        Ok(self.accepted(Reply::empty(202), &id, call))
    }
}
