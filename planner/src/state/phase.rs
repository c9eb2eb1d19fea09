//! Where a machine is in its life.
//!
//! ```text
//!            Slurm shows            the planner             Slurm can have           Azure confirms
//!            the node up            retires it              no job on it             the delete
//! Starting ───────────► Ready ───────────► Retiring ───────────► Deleting ───────────► Gone
//!     │                                       ▲                      ▲                   │
//!     └───────────────────────────────────────┘                      └───────────────────┘
//!        the create or the boot fails                                  a list shows it again
//! ```
//!
//! A machine whose create never left goes straight from `Retiring` to `Gone`. One that is `Gone` is
//! forgotten once no list can still show it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::reason::Reason;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub enum Phase {
    Starting,
    Ready(Timestamp),
    Retiring(Retirement),
    Deleting(Retirement),
    Gone(Retirement, Timestamp),
}

/// The decision to delete a machine. It is never taken back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Retirement {
    pub reason: Reason,
    pub at: Timestamp,
    /// When the machine had become ready, if it had.
    pub ready: Option<Timestamp>,
}

/// As `state.json` has it.
#[derive(Serialize, Deserialize)]
struct Stored {
    ready: Option<Timestamp>,
    end: Option<StoredEnd>,
}

#[derive(Serialize, Deserialize)]
struct StoredEnd {
    reason: Reason,
    at: Timestamp,
    vacated: bool,
    gone: Option<Timestamp>,
}

impl From<Stored> for Phase {
    fn from(Stored { ready, end }: Stored) -> Self {
        let Some(StoredEnd {
            reason,
            at,
            vacated,
            gone,
        }) = end
        else {
            return ready.map_or(Self::Starting, Self::Ready);
        };
        let retirement = Retirement { reason, at, ready };
        match gone {
            Some(gone) => Self::Gone(retirement, gone),
            None if vacated => Self::Deleting(retirement),
            None => Self::Retiring(retirement),
        }
    }
}

impl From<Phase> for Stored {
    fn from(phase: Phase) -> Self {
        let end = phase.retirement().map(|retirement| StoredEnd {
            reason: retirement.reason.clone(),
            at: retirement.at,
            vacated: phase.is_vacated(),
            gone: phase.gone(),
        });
        Self {
            ready: phase.ready(),
            end,
        }
    }
}

impl Phase {
    /// When Slurm first showed its node up.
    pub fn ready(&self) -> Option<Timestamp> {
        match self {
            Self::Ready(at) => Some(*at),
            _ => self.retirement()?.ready,
        }
    }

    pub fn retirement(&self) -> Option<&Retirement> {
        match self {
            Self::Starting | Self::Ready(_) => None,
            Self::Retiring(retirement) | Self::Deleting(retirement) | Self::Gone(retirement, _) => {
                Some(retirement)
            }
        }
    }

    /// Slurm can have no job on it any more.
    pub fn is_vacated(&self) -> bool {
        matches!(self, Self::Deleting(_) | Self::Gone(..))
    }

    pub fn gone(&self) -> Option<Timestamp> {
        match self {
            Self::Gone(_, at) => Some(*at),
            _ => None,
        }
    }

    /// Moves a retired machine to `Deleting`, or with a time to `Gone`.
    pub(crate) fn vacate(&mut self, gone: Option<Timestamp>) {
        if let Some(retirement) = self.retirement().cloned() {
            *self = match gone {
                Some(at) => Self::Gone(retirement, at),
                None => Self::Deleting(retirement),
            };
        }
    }
}
