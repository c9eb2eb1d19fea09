//! What the gate tells Slurm of a job: that a wait is not the job's own time, or that it must go back.

use std::time::{Duration, Instant};

use azburst_model::{
    GateNote, Job, JobCommand, JobId, JobLabel, JobSetting, JobState, Mark, Overflow, Parents, Ran,
    Ticket, WaitMethod,
};
use azburst_slurm::{JobFilter, SlurmError};

use super::Gate;

/// Slurm looks for jobs past their limit every 30 s.
const MARGIN: Duration = Duration::from_secs(45);

const RETRY_AFTER: Duration = Duration::from_secs(1);

/// How often a controller that answers may refuse a change before that is believed.
const TRIES: u32 = 3;

/// A batch script's, or one step's.
pub struct Attempt<'a> {
    pub gate: &'a Gate,
    pub job: Job,
    pub is_batch: bool,
    pub arrived: Instant,
    /// Its last attempt ended at the gate.
    pub has_just_returned: bool,
    pub note: GateNote,
    /// What Slurm was last told.
    written: Option<String>,
}

impl<'a> Attempt<'a> {
    /// Waits for a controller that is away. `None` if the job no longer runs.
    pub fn begin(gate: &'a Gate, id: JobId, is_batch: bool) -> Option<Self> {
        let arrived = Instant::now();
        let job = loop {
            match running(gate, id) {
                Ok(job) => break job?,
                Err(_) => std::thread::sleep(RETRY_AFTER),
            }
        };
        let note = GateNote {
            submitted: job.submitted.unwrap_or_default(),
            returns: job.gate_note.map_or(0, |note| note.returns),
            ..GateNote::default()
        };
        let raised_from = job
            .gate_note
            .and_then(|note| note.limit)
            .filter(|_| is_batch);
        let mut attempt = Self {
            has_just_returned: job.gate_note.is_some_and(|note| note.ran == Ran::Not),
            gate,
            job,
            is_batch,
            arrived,
            note,
            written: None,
        };
        let job = &attempt.job;
        let mut owed = Vec::from_iter(raised_from.map(JobSetting::TimeLimit));
        owed.extend(
            (job.may_requeue && job.forbids_requeue()).then_some(JobSetting::MayRequeue(false)),
        );
        if !owed.is_empty() {
            attempt.tell(&owed);
            attempt.is_over();
        }
        Some(attempt)
    }

    /// Whether it has been cancelled, has timed out or was requeued. Silence from Slurm is a no.
    pub fn is_over(&mut self) -> bool {
        match running(self.gate, self.job.id) {
            Ok(Some(job)) => self.job = job,
            Ok(None) => return true,
            Err(_) => {}
        }
        false
    }

    pub fn count_as(&mut self, ran: Ran) {
        self.note.ran = ran;
        self.tell(&[]);
    }

    /// For the note that lets a run be charged. It waits for a controller that is away.
    pub fn start_counting(&mut self, waited: u64) {
        self.note.ran = Ran::AllBut(waited);
        let mut refusals = 0;
        while !self.tell(&[]) && refusals < TRIES {
            match running(self.gate, self.job.id) {
                Ok(_) => refusals += 1,
                Err(_) => std::thread::sleep(RETRY_AFTER),
            }
        }
    }

    /// When Slurm may soon end it for its time limit.
    pub fn nears_limit_at(&self) -> Option<Instant> {
        let limit = self.job.time_limit.filter(|_| self.is_batch)?.duration();
        self.arrived.checked_add(limit.saturating_sub(MARGIN))
    }

    /// Only when the limit is near, since a job past its partition's limit cannot start again.
    pub fn extend_limit_if_near(&mut self, minutes: u64) {
        let is_near = self
            .nears_limit_at()
            .is_some_and(|time| time <= Instant::now());
        if let Some(limit) = self.job.time_limit.filter(|_| is_near) {
            self.note.limit.get_or_insert(limit.minutes());
            self.tell(&[JobSetting::TimeLimit(limit.minutes() + minutes)]);
            self.is_over();
        }
    }

    /// Leaves a sentence for `azjob`, after what the site has there.
    pub fn explain(&mut self, sentence: &str) {
        let site = self
            .job
            .admin_comment
            .split("azburst: ")
            .next()
            .unwrap_or_default();
        let sentence = sentence.replace(|c: char| c.is_control() || c == '[', " ");
        let gap = if site.is_empty() || site.ends_with(' ') {
            ""
        } else {
            " "
        };
        self.job.admin_comment = format!("{site}{gap}azburst: {sentence}");
        self.tell(&[]);
    }

    /// Slurm requeues only a batch job, and lets nobody change one from `scrontab`.
    pub fn can_return(&self) -> bool {
        self.is_batch && self.gate.slurm.is_recurring(self.job.label) != Ok(true)
    }

    /// Whether it waited for the site too, and will again if it goes back.
    pub fn has_overflowed(&self) -> bool {
        self.note.returns < Overflow::MOST_RETURNS
            && Overflow::in_comment(&self.job.comment).is_some()
    }

    /// Puts it back in the queue, even with `--no-requeue`, since none of it has run. It gets a ticket,
    /// unless it has overflowed: the site must not wait for a push. Returns false for a job that Slurm cannot do that with.
    pub fn send_back(&mut self) -> bool {
        let (slurm, label) = (&self.gate.slurm, self.job.label);
        if !self.can_return() {
            return false;
        }
        let needs_ticket = !self.has_overflowed();
        let (may_requeue, limit) = (!self.job.forbids_requeue(), self.note.limit.take());
        self.note.no_requeue = !may_requeue;
        (self.note.ran, self.note.returns) = (Ran::Not, self.note.returns + 1);
        let whole = match label {
            JobLabel::Component(leader, _) => JobLabel::Whole(leader),
            label => label,
        };
        let mut refusals = 0;
        while !(self.tell(&[JobSetting::MayRequeue(true)])
            && slurm.command(&[whole], JobCommand::Requeue).is_ok())
        {
            match running(self.gate, self.job.id) {
                // It was requeued after all, or is gone, which the changes below will show.
                Ok(None) => break,
                Ok(Some(_)) if refusals == TRIES => return false,
                Ok(Some(_)) => refusals += 1,
                Err(_) => {}
            }
            std::thread::sleep(RETRY_AFTER);
        }

        // If any of this fails, the job comes to the gate again in two minutes.
        let way = match self.job.has_deadline {
            true => WaitMethod::Held,
            false => WaitMethod::Deferred { begin: None },
        };
        let ticket = Ticket::new(
            self.gate.node.as_str(),
            self.job.id.0,
            jiff::Timestamp::now(),
        );
        let own =
            Mark::taken_from(&self.job.comment).map_or(self.job.comment.clone(), |(_, own)| own);
        let comment = Mark {
            ticket,
            way,
            parents: Parents::None,
        }
        .added_to(&own)
        .filter(|_| needs_ticket);
        self.note.no_requeue = false;
        let mut settings = vec![JobSetting::MayRequeue(may_requeue)];
        settings.extend(limit.map(JobSetting::TimeLimit));
        settings.extend(comment.as_deref().map(JobSetting::Comment));
        settings.extend(
            (comment.is_some() && way != WaitMethod::Held).then_some(JobSetting::StartFarOff),
        );
        if self.tell(&settings) && comment.is_some() && way == WaitMethod::Held {
            let _ = slurm.command(&[label], JobCommand::HoldForOwner);
        }
        true
    }

    /// Makes these changes, and brings the note up to date. What fails goes with the next call.
    fn tell(&mut self, settings: &[JobSetting]) -> bool {
        let comment = format!("{}{}", self.job.admin_comment, self.note);
        if !self.is_batch || (settings.is_empty() && self.written.as_ref() == Some(&comment)) {
            return true;
        }
        let all = [settings, &[JobSetting::AdminComment(&comment)]].concat();
        let told = self.gate.slurm.update(&[self.job.label], &all).is_ok();
        self.written = told.then_some(comment);
        told
    }
}

fn running(gate: &Gate, id: JobId) -> Result<Option<Job>, SlurmError> {
    let jobs = gate.slurm.jobs(JobFilter::Jobs(&[JobLabel::Whole(id)]))?;
    let runs =
        |job: &Job| !(job.has_ended() || job.is_pending() || job.state == JobState::Completing);
    Ok(jobs.into_iter().find(|job| job.id == id).filter(runs))
}
