//! All that the builder's page shows for one state of its form.

use std::collections::BTreeMap;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::pages;
use crate::builder::{self, Cost, FIELDS, Form, Kind, Remark, Verdict, script};
use crate::catalog::Catalog;

#[derive(Deserialize)]
pub struct Question {
    /// A link may name any.
    kind: Option<String>,
    #[serde(flatten)]
    form: Form,
}

#[derive(Default, Serialize)]
pub struct Answer {
    /// The fields to show, each with what it means when empty.
    fields: BTreeMap<&'static str, String>,
    /// Each with its field.
    problems: Vec<(&'static str, String)>,
    notes: Vec<(&'static str, String)>,
    machine: String,
    script: String,
    file: String,
    /// In HTML.
    cost: String,
}

impl Answer {
    pub fn to(Question { kind, mut form }: Question, catalog: &Catalog) -> Self {
        let mut answer = Self::default();
        let Ok(kind) = Kind::from_str(kind.as_deref().unwrap_or("serial"), true) else {
            let why = "Kind of job: choose one from the list.";
            answer.problems.push(("kind", why.into()));
            return answer;
        };
        form.kind = Some(kind);
        for field in &FIELDS {
            let slot = (field.slot)(&mut form);
            // The page keeps what was typed into another kind's field, for when it is shown again.
            *slot = slot
                .take()
                .filter(|it| !it.is_empty() && (field.applies)(kind));
            if slot.is_some() || (field.applies)(kind) && field.is_offered(catalog) {
                answer.fields.insert(field.name, String::new());
            }
        }
        let Verdict {
            entry,
            job,
            remarks,
        } = Verdict::on(&form, catalog);
        let mut defaults = builder::defaults(kind, entry);
        for (name, default) in &mut answer.fields {
            *default = defaults.remove(name).unwrap_or_default();
        }
        let with_field = |remark: &Remark| (remark.field, remark.by_label());
        answer.problems = remarks.problems.iter().map(with_field).collect();
        answer.notes = remarks.notes.iter().map(with_field).collect();
        if let Some(job) = job {
            let scratch = job.entry.scratch().map(|it| format!(" {it}."));
            let (name, summary) = (&job.entry.name, job.entry.summary());
            answer.machine = format!("{name}: {summary}.{}", scratch.unwrap_or_default());
            answer.script = script::write(&job);
            // Browsers hold back a download that ends in .sh as dangerous.
            answer.file = format!("{}.sbatch", job.answers.name.trim_start_matches(['-', '.']));
            answer.cost = pages::costs(&Cost::on_each_queue(&job)).into_string();
        }
        answer
    }
}
