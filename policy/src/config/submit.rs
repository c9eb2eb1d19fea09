//! The site's settings for the push that `sbatch` starts.

use serde::Deserialize;

use crate::{Period, Size};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct SubmitConfig {
    /// How long `sbatch` waits for the push before it leaves the job to wait in the queue.
    pub wait: Period,
    /// An automatic push of more than this copies nothing.
    pub largest_push: Size,
    /// How long a push keeps trying to reach the file server.
    pub retry_for: Period,
    /// How long a machine usually takes to start. A push asks for one when it has this long left.
    pub boot_time: Period,
    /// How long a job waits for its files on a machine before it goes back to the queue.
    pub gate_wait: Period,
    /// How long a job's end waits for results that make no progress.
    pub results_wait: Period,
    /// Shown to each user until their home has been pushed once.
    pub first_push_notice: Option<String>,
    /// No automatic push runs until the user has made one with `azsync push`.
    pub first_push_by_hand: bool,
}

impl Default for SubmitConfig {
    fn default() -> Self {
        Self {
            wait: Period::from_seconds(1),
            largest_push: Size::from_megabytes(50 * 1024),
            retry_for: Period::from_minutes(60),
            boot_time: Period::from_minutes(3),
            gate_wait: Period::from_seconds(60),
            results_wait: Period::from_minutes(10),
            first_push_notice: None,
            first_push_by_hand: false,
        }
    }
}
