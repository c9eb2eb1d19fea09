//! What the builder has to say about a form, field by field.

use super::form::FIELDS;

pub struct Remark {
    pub field: &'static str,
    /// It follows the field's name, and lacks its last full stop.
    text: String,
}

impl Remark {
    /// For somebody who sees the form or its questions.
    pub fn by_label(&self) -> String {
        let field = FIELDS.iter().find(|field| field.name == self.field);
        let label = field.map_or("Kind of job", |field| field.label);
        format!("{label}: {}.", self.text)
    }

    pub fn by_flag(&self) -> String {
        format!("--{}: {}.", self.field, self.text)
    }
}

#[derive(Default)]
pub struct Remarks {
    /// With any of these there is no script.
    pub problems: Vec<Remark>,
    /// What could not be checked, or may surprise.
    pub notes: Vec<Remark>,
}

impl Remarks {
    pub fn refuse(&mut self, field: &'static str, text: impl Into<String>) {
        let text = text.into();
        self.problems.push(Remark { field, text });
    }

    pub fn note(&mut self, field: &'static str, text: impl Into<String>) {
        let text = text.into();
        self.notes.push(Remark { field, text });
    }
}
