//! One run of a workflow: its actions in their order, as Logic Apps would carry them out.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum::http::Method;
use serde_json::{Value, json};

use super::definition::{Actions, Authentication, Paging, Request, Status, Work};
use super::expression::Scope;
use crate::azure::control::TimerRun;
use crate::azure::http::Reply;
use crate::azure::names::endpoint;

/// The default policy, for 408, 429 and 5xx. Azure waits longer between them.
const RETRIES: u32 = 4;

pub struct Interpreter<'a> {
    pub scope: Scope,
    /// Calls ARM as the workflow's identity, given what follows the endpoint in a URL.
    pub arm: &'a dyn Fn(&Method, &str) -> Reply,
    pub run: TimerRun,
}

impl Interpreter<'_> {
    /// Whether they succeeded as a whole: a failure counts unless an action has run after it.
    pub fn carry_out(&mut self, actions: &Actions) -> bool {
        let mut ended: BTreeMap<&String, Status> = BTreeMap::new();
        let mut unhandled = Vec::new();
        while let Some((name, action)) = actions.iter().find(|(name, action)| {
            !ended.contains_key(name) && action.after.keys().all(|one| ended.contains_key(one))
        }) {
            let mut status = Status::Skipped;
            if (action.after.iter()).all(|(one, wanted)| wanted.contains(&ended[one])) {
                unhandled.retain(|failed| !action.after.contains_key(*failed));
                self.run.actions += 1;
                self.scope.bodies.remove(name);
                status = Status::Succeeded;
                if let Err(error) = self.perform(name, &action.work) {
                    self.run.errors.push(format!("{name}: {error:#}"));
                    unhandled.push(name);
                    status = Status::Failed;
                }
            }
            ended.insert(name, status);
        }
        let stuck = actions.keys().filter(|name| !ended.contains_key(name));
        (self.run.errors).extend(stuck.map(|name| format!("{name} follows no action that ends")));
        unhandled.is_empty() && ended.len() == actions.len()
    }

    fn perform(&mut self, name: &str, work: &Work) -> Result<()> {
        match work {
            Work::Http {
                inputs,
                runtime_configuration,
                operation_options,
            } => {
                let reply = self.request(inputs, runtime_configuration.as_ref())?;
                let body = reply.body.unwrap_or_default();
                self.scope.bodies.insert(name.into(), body.clone());
                ensure!(reply.status < 300, "{} {body}", reply.status);
                ensure!(
                    reply.status != 202 || operation_options.is_some(),
                    "the sandbox cannot follow an operation"
                );
            }
            Work::Query { inputs } => {
                let mut kept = Vec::new();
                for item in inputs.from.list(&self.scope)? {
                    let holds = |this: &mut Self| inputs.r#where.holds(&this.scope);
                    if self.with_item(name, item.clone(), holds)? {
                        kept.push(item);
                    }
                }
                self.scope.bodies.insert(name.into(), Value::Array(kept));
            }
            Work::Foreach {
                foreach, actions, ..
            } => {
                let mut failed = 0;
                for item in foreach.list(&self.scope)? {
                    failed += u32::from(!self.with_item(name, item, |it| it.carry_out(actions)));
                }
                ensure!(failed == 0, "it failed for {failed} of its items");
            }
            Work::If {
                expression,
                actions,
            } => {
                if expression.holds(&self.scope)? && !self.carry_out(actions) {
                    bail!("an action in it failed");
                }
            }
        }
        Ok(())
    }

    fn with_item<T>(&mut self, name: &str, item: Value, work: impl FnOnce(&mut Self) -> T) -> T {
        self.scope.items.push((name.into(), item));
        let outcome = work(self);
        self.scope.items.pop();
        outcome
    }

    /// With `paging`, the reply has the values of as many pages as it takes to reach its count.
    fn request(&mut self, request: &Request, paging: Option<&Paging>) -> Result<Reply> {
        let Authentication::ManagedServiceIdentity { audience } = &request.authentication;
        let audience = audience.text(&self.scope)?;
        ensure!(
            audience.trim_end_matches('/') == endpoint(),
            "a token for {audience} is no good at ARM"
        );
        let method = request.method.parse()?;
        let mut reply = self.send(&method, &request.uri.text(&self.scope)?)?;
        let Some(Paging::PaginationPolicy { minimum_item_count }) = paging else {
            return Ok(reply);
        };
        let mut values = Vec::new();
        while reply.status == 200 {
            let page = reply.body.unwrap_or_default();
            values.extend_from_slice(page["value"].as_array().context("it is not a list")?);
            match page["nextLink"].as_str() {
                Some(next) if values.len() < *minimum_item_count => {
                    reply = self.send(&method, next)?
                }
                _ => return Ok(Reply::json(200, json!({"value": values}))),
            }
        }
        Ok(reply)
    }

    fn send(&mut self, method: &Method, url: &str) -> Result<Reply> {
        let target = url.strip_prefix(&endpoint());
        let target = target.with_context(|| format!("{url} is not at the simulator"))?;
        let mut retries = 0;
        loop {
            let reply = (self.arm)(method, target);
            self.run.calls += 1;
            if !matches!(reply.status, 408 | 429 | 500..) || retries == RETRIES {
                return Ok(reply);
            }
            let mut headers = reply.headers.iter();
            let asked = headers.find(|(name, _)| *name == "retry-after");
            let seconds = asked.and_then(|(_, seconds)| seconds.parse().ok());
            std::thread::sleep(Duration::from_secs(seconds.unwrap_or(1)));
            retries += 1;
        }
    }
}
