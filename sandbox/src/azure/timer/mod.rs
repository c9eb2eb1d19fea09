//! The template's timer. The sandbox runs its very definition, with its role.

mod definition;
mod expression;
mod interpreter;
mod resource;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::http::{HeaderMap, HeaderValue, Method};
use jiff::Timestamp;
use serde_json::json;

use super::cloud::Cloud;
use super::control::TimerRun;
use super::http::{Call, parse_form};
use super::names::endpoint;
use definition::Definition;
use expression::Scope;
use interpreter::Interpreter;
pub use resource::Timer;

const DEFINITION: &str = include_str!("../../../../packaging/azure/timer.json");

pub struct Workflow(Definition);

impl Workflow {
    pub fn load() -> Result<Self> {
        let definition = serde_json::from_str(DEFINITION);
        let definition = definition.context("the sandbox cannot run packaging/azure/timer.json")?;
        Ok(Self(definition))
    }

    pub fn period(&self) -> Result<Duration> {
        let periods = self.0.triggers.values().map(|trigger| trigger.period());
        periods.min().context("the timer has no trigger")
    }

    /// The cloud is locked for one call at a time, so that it moves on during a run.
    pub fn run(&self, cloud: &Mutex<Cloud>, ahead: Duration) -> Result<TimerRun> {
        let began = Timestamp::now();
        let (parameters, token) = {
            let cloud = cloud.lock().unwrap();
            let timer = cloud.timer.as_ref().filter(|timer| timer.is_enabled);
            let timer = timer.context("the timer is disabled or removed. Use `timer deploy`")?;
            let parameters = BTreeMap::from([
                ("cluster".to_owned(), json!(timer.cluster)),
                ("endpoint".to_owned(), json!(endpoint())),
                ("group".to_owned(), json!(cloud.tenancy.group_id())),
            ]);
            (parameters, cloud.identity.timer_token.clone())
        };
        ensure!(
            parameters.keys().eq(self.0.parameters.keys()),
            "the timer's parameters are not those that the sandbox gives"
        );
        let bearer = HeaderValue::try_from(format!("Bearer {token}"))?;
        let arm = |method: &Method, target: &str| {
            let (path, query) = target.split_once('?').unwrap_or((target, ""));
            let call = Call {
                method: method.clone(),
                path: path.into(),
                query: parse_form(query.as_bytes()),
                headers: HeaderMap::from_iter([(
                    axum::http::header::AUTHORIZATION,
                    bearer.clone(),
                )]),
                body: Vec::new(),
            };
            let answer = cloud.lock().unwrap().arm(&call);
            answer.unwrap_or_else(|refusal| refusal)
        };
        let mut interpreter = Interpreter {
            scope: Scope {
                now: began + ahead,
                parameters,
                ..Scope::default()
            },
            arm: &arm,
            run: TimerRun::default(),
        };
        interpreter.run.succeeded = interpreter.carry_out(&self.0.actions);
        if let Some(timer) = &mut cloud.lock().unwrap().timer {
            timer.note_run(began, interpreter.run.succeeded);
        }
        Ok(interpreter.run)
    }
}
