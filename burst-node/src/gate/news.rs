//! Asks burstd after all of this machine's errands in one call, however many jobs wait for one.
//!
//! With a call for each, a burstd that is slow for a moment gets hundreds of new connections, and stays slow.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use azburst_api::errand::ErrandStatus;
use parking_lot::{Condvar, Mutex};

/// After a call that failed, or an errand that has to be handed in again.
pub const RETRY_AFTER: Duration = Duration::from_secs(1);
/// burstd answers as soon as any errand has ended, and in a crowd one always has.
const SHORTEST_BETWEEN_CALLS: Duration = Duration::from_millis(100);

/// `None` if burstd does not have the errand. An error says why burstd gave no answer.
pub type News = Result<Option<ErrandStatus>, String>;

#[derive(Default)]
pub struct Followed {
    /// By the errand's id.
    followers: Mutex<BTreeMap<u64, Sender<News>>>,
    joined: Condvar,
}

/// Its errand is asked after until that has ended or is unknown, or this is dropped.
pub struct Follower<'a> {
    all: &'a Followed,
    errand: u64,
    news: Receiver<News>,
}

impl Followed {
    pub fn follow(&self, errand: u64) -> Follower<'_> {
        let (tell, news) = channel();
        self.followers.lock().insert(errand, tell);
        self.joined.notify_one();
        Follower {
            all: self,
            errand,
            news,
        }
    }

    /// Waits for a follower, and then makes one call for all of them.
    pub fn ask(&self, burstd: impl FnOnce(&[u64]) -> Result<Vec<Option<ErrandStatus>>, String>) {
        let mut followers = self.followers.lock();
        (self.joined).wait_while(&mut followers, |followers| followers.is_empty());
        let (errands, began) = (Vec::from_iter(followers.keys().copied()), Instant::now());
        drop(followers);
        let answer = burstd(&errands);
        for (at, errand) in errands.iter().enumerate() {
            let news = answer
                .as_ref()
                .map(|statuses| statuses.get(at).cloned().flatten());
            let is_last =
                matches!(&news, Ok(status) if status.as_ref().is_none_or(ErrandStatus::is_final));
            let mut followers = self.followers.lock();
            if let Some(tell) = followers.get(errand) {
                let _ = tell.send(news.map_err(String::clone));
            }
            if is_last {
                followers.remove(errand);
            }
        }
        let pause = answer.map_or(RETRY_AFTER, |_| SHORTEST_BETWEEN_CALLS);
        std::thread::sleep(pause.saturating_sub(began.elapsed()));
    }
}

impl Follower<'_> {
    /// The latest that has come since the last call. It waits if none has.
    pub fn news(&self) -> News {
        let first = self.news.recv().unwrap_or(Ok(None));
        self.news.try_iter().last().unwrap_or(first)
    }
}

impl Drop for Follower<'_> {
    fn drop(&mut self) {
        self.all.followers.lock().remove(&self.errand);
    }
}

#[cfg(test)]
mod tests {
    use ErrandStatus::{Done, Working};

    use super::*;

    #[test]
    fn one_call_serves_every_job_and_goes_on_for_one_that_is_busy_elsewhere() {
        let all = Followed::default();
        let [busy, done, lost] = [1, 2, 3].map(|errand| all.follow(errand));
        drop(all.follow(4));
        let answer = |expected: &[u64], answer| {
            all.ask(|errands| {
                assert_eq!(errands, expected);
                answer
            })
        };
        answer(&[1, 2, 3], Err("no answer".into()));
        assert_eq!(lost.news(), Err("no answer".into()));
        answer(&[1, 2, 3], Ok(vec![Some(Working(1)), Some(Done), None]));
        answer(&[1], Ok(vec![Some(Working(2))]));
        let news = [busy, done, lost].map(|follower| follower.news().unwrap());
        assert_eq!(news, [Some(Working(2)), Some(Done), None]);
    }
}
