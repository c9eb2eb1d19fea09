//! A workflow's definition. Any key, action or option that the sandbox does not know is refused.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::expression::Expression;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    #[serde(rename = "$schema")]
    _schema: String,
    #[serde(rename = "contentVersion")]
    _version: String,
    pub parameters: BTreeMap<String, IgnoredAny>,
    pub triggers: BTreeMap<String, Trigger>,
    pub actions: Actions,
}

#[derive(Deserialize)]
#[serde(tag = "type", deny_unknown_fields)]
pub enum Trigger {
    Recurrence { recurrence: Recurrence },
}

#[derive(Deserialize)]
#[serde(tag = "frequency", deny_unknown_fields)]
pub enum Recurrence {
    Minute { interval: u64 },
}

impl Trigger {
    pub fn period(&self) -> Duration {
        let Self::Recurrence {
            recurrence: Recurrence::Minute { interval },
        } = self;
        Duration::from_secs(60 * interval)
    }
}

pub type Actions = BTreeMap<String, Action>;

#[derive(Deserialize)]
pub struct Action {
    #[serde(rename = "description")]
    _description: Option<String>,
    /// The actions that it follows, and how each must have ended.
    #[serde(rename = "runAfter")]
    pub after: BTreeMap<String, Vec<Status>>,
    #[serde(flatten)]
    pub work: Work,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, serde::Serialize)]
pub enum Status {
    Succeeded,
    Failed,
    Skipped,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum Work {
    Http {
        inputs: Request,
        runtime_configuration: Option<Paging>,
        operation_options: Option<HttpOption>,
    },
    Query {
        inputs: Filter,
    },
    Foreach {
        foreach: Expression,
        actions: Actions,
        #[serde(rename = "runtimeConfiguration")]
        _at_once: Option<Parallelism>,
    },
    If {
        expression: Expression,
        actions: Actions,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub method: String,
    pub uri: Expression,
    pub authentication: Authentication,
}

#[derive(Deserialize)]
#[serde(tag = "type", deny_unknown_fields)]
pub enum Authentication {
    ManagedServiceIdentity { audience: Expression },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Paging {
    PaginationPolicy { minimum_item_count: usize },
}

#[derive(Deserialize)]
pub enum HttpOption {
    DisableAsyncPattern,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    pub from: Expression,
    pub r#where: Expression,
}

/// The sandbox takes a loop's items one at a time, which is one of the orders that this allows.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Parallelism {
    Concurrency {
        #[serde(rename = "repetitions")]
        _repetitions: u8,
    },
}

#[cfg(test)]
mod tests {
    use super::super::DEFINITION;
    use super::*;

    #[test]
    fn a_definition_with_anything_unknown_is_refused_before_it_runs() {
        let read = |text: &str| serde_json::from_str::<Definition>(text).map(drop);
        read(DEFINITION).unwrap();
        for (known, unknown) in [
            ("\"Query\"", "\"Select\""),
            ("operationOptions", "limit"),
            ("DisableAsyncPattern", "Sequential"),
            ("addMinutes", "addHours"),
            ("\"less\"", "\"greater\""),
            ("\"Minute\"", "\"Week\""),
        ] {
            let error = read(&DEFINITION.replace(known, unknown)).unwrap_err();
            let word = unknown.trim_matches('"');
            assert!(error.to_string().contains(word), "{error}");
        }
    }
}
