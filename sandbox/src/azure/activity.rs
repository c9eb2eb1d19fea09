//! The activity log, which here has only the deletes of VMs.

use jiff::Timestamp;
use serde_json::json;

use super::cloud::Cloud;
use super::control::Kind;
use super::http::{Answer, Call, Reply};
use super::names::{Key, check_version};

pub struct Activity {
    at: Timestamp,
    vm: String,
    status: &'static str,
}

/// The times and the group, in the one form that Azure allows for a group's events.
fn read_filter(filter: &str) -> Option<(Timestamp, Timestamp, &str)> {
    let [
        "eventTimestamp ge ",
        from,
        " and eventTimestamp le ",
        to,
        " and resourceGroupName eq ",
        group,
        "",
    ] = Vec::from_iter(filter.split('\''))[..]
    else {
        return None;
    };
    Some((from.parse().ok()?, to.parse().ok()?, group))
}

impl Cloud {
    /// Every call leaves `Started`, and `Succeeded` when the VM is gone, even if it was gone before.
    pub fn log_delete(&mut self, Key(vm): &Key, status: &'static str) {
        let (at, vm) = (Timestamp::now(), vm.clone());
        let newest_first = Key(format!("{:020}", usize::MAX - self.activity.len()));
        self.activity
            .insert(newest_first, Activity { at, vm, status });
    }

    /// `path` follows the subscription's, in lower case.
    pub fn activity_log(&self, path: &[&str], call: &Call) -> Option<Answer> {
        let wanted = "providers/microsoft.insights/eventtypes/management/values";
        (path.join("/") == wanted).then(|| {
            check_version(call, &["2015-04-01"])?;
            let filter = call.parameter("$filter").and_then(read_filter);
            let (from, to, group) =
                filter.ok_or_else(|| Reply::error(400, "BadRequest", "The filter is invalid."))?;
            if Timestamp::now().duration_since(from).as_hours() >= 90 * 24 {
                let message = "The start time cannot be more than 90 days in the past.";
                return Err(Reply::error(400, "BadRequest", message));
            }
            let is_group = group.eq_ignore_ascii_case(&self.tenancy.group);
            self.page(&self.activity, call, |event| {
                (is_group && (from..=to).contains(&event.at)).then(|| {
                    json!({
                        "eventTimestamp": event.at,
                        "resourceId": self.tenancy.shouted().id(Kind::Vm, &event.vm),
                        "operationName": {"value": "Microsoft.Compute/virtualMachines/delete"},
                        "status": {"value": event.status},
                    })
                })
            })
        })
    }
}
