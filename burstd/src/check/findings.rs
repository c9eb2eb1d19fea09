//! What the check found, each with its fix.

use std::fmt;

use azburst_text::first_few;

const NAMES_SHOWN: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Jobs will fail or wait for ever, the site's own will suffer, or a secret or money is at risk.
    Error,
    /// It works, but worse than it could, or it could not be checked.
    Warning,
}

#[derive(Debug, PartialEq, Eq)]
struct Finding {
    severity: Severity,
    problem: String,
    fix: String,
}

#[derive(Debug, Default)]
pub struct Findings(Vec<Finding>);

impl Findings {
    /// Errors stay ahead of warnings, and what two queues share is said once.
    pub fn add(&mut self, severity: Severity, problem: impl Into<String>, fix: impl Into<String>) {
        let finding = Finding {
            severity,
            problem: problem.into(),
            fix: fix.into(),
        };
        if !self.0.contains(&finding) {
            let place = self.0.partition_point(|other| other.severity <= severity);
            self.0.insert(place, finding);
        }
    }

    pub fn error(&mut self, problem: impl Into<String>, fix: impl Into<String>) {
        self.add(Severity::Error, problem, fix);
    }

    pub fn warning(&mut self, problem: impl Into<String>, fix: impl Into<String>) {
        self.add(Severity::Warning, problem, fix);
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.0.iter().filter(|one| one.severity == severity).count()
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return writeln!(f, "ok");
        }
        writeln!(f, "{} to see to", self.0.len())?;
        for one in &self.0 {
            let severity = format!("{:?}", one.severity).to_lowercase();
            let problem = azburst_text::one_line(&one.problem, 2000);
            writeln!(f, "  {severity}: {problem}\n    {}", one.fix)?;
        }
        Ok(())
    }
}

/// The first few of many names, or `None` if there are none.
pub fn some_of(names: impl IntoIterator<Item = impl fmt::Display>) -> Option<String> {
    first_few(NAMES_SHOWN, names)
}
