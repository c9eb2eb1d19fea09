//! Tells burstd how full each Azure home is, which can change with no machine up and no push.

use std::io::{self, BufReader, Write};
use std::time::Duration;

use azburst_api::Client;
use azburst_policy::RegionName;
use azburst_policy::passwd::User;

use super::transfers::start_as;
use super::{FailureLog, Mover, Settings};
use crate::disk::{Answer, Question};
use crate::socket::read_message;

const BURSTD_TIMEOUT: Duration = Duration::from_secs(5);
/// The file server may not know a new user yet.
const USERS_TRIED: usize = 3;
/// The answer comes from a process of a user's.
const LONGEST_ANSWER: u64 = 64 << 10;

impl Mover {
    pub fn watch_disks(&self) {
        let mut failures = FailureLog::about("the use of the Azure homes' disk");
        let mut turn = 0;
        loop {
            std::thread::sleep(self.settings().config.sync.disk_check.duration());
            let settings = self.settings();
            let regions = settings.config.regions.keys();
            let reports = regions.map(|region| self.report_disk(&settings, region, &mut turn));
            failures.track(reports.fold(Ok(()), Result::and));
        }
    }

    /// `turn` moves on past each user who gets no answer, so that a few such cannot hide the disk.
    fn report_disk(
        &self,
        settings: &Settings,
        region: &RegionName,
        turn: &mut usize,
    ) -> io::Result<()> {
        let config = &settings.config;
        let queues = config.queues.values().filter(|q| q.region == *region);
        let accounts = Vec::from_iter(queues.flat_map(|q| &q.accounts).map(String::as_str));
        if accounts.is_empty() {
            return Ok(());
        }
        let names = self.slurm().users_of(config.cluster.as_str(), &accounts);
        let mut names = Vec::from_iter(names.map_err(io::Error::other)?);
        names.retain(|name| name != "root");
        let mut outcome = Ok(());
        for _ in 0..USERS_TRIED.min(names.len()) {
            match ask(settings, region, &names[*turn % names.len()]) {
                Ok(percent) => {
                    let burstd = Client::from_config(config, BURSTD_TIMEOUT);
                    let told = burstd.and_then(|burstd| burstd.report_disk(region, percent));
                    return told.map_err(io::Error::other);
                }
                Err(error) => (outcome, *turn) = (Err(error), *turn + 1),
            }
        }
        outcome
    }
}

fn ask(settings: &Settings, region: &RegionName, name: &str) -> io::Result<u8> {
    let user = User::from_name(name)?;
    let user = user.ok_or_else(|| io::Error::other(format!("this host knows no user {name}")))?;
    let question = serde_json::to_string(&Question {
        config: settings.text.clone(),
        region: region.clone(),
    })?;
    let mut child = start_as(user.uid, &settings.config, "disk")?;
    let mut input = child.stdin.take().expect("it was asked for");
    let mut output = BufReader::new(child.stdout.take().expect("it was asked for"));
    let (tell, told) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let sent = writeln!(input, "{question}");
        tell.send(sent.and_then(|()| read_message::<Answer>(&mut output, LONGEST_ANSWER)))
    });
    // Its user can stop it, and a login has three timeouts' time.
    let answer = told.recv_timeout(settings.config.sync.timeout.duration() * 5);
    // It is ours and not yet waited for, so this cannot reach another process.
    let _ = child.kill();
    let _ = child.wait();
    answer.map_err(io::Error::other)??.map_err(io::Error::other)
}
