//! A link in place of ssh, which a test can stop at a chosen byte, and then resume or cut.

use rustix::process::{Pid, Signal, kill_process};

use crate::homes::{Homes, PROGRAM, Running, wait_until};

impl Homes {
    pub fn linked() -> Self {
        Self::linked_with_timeout("5m")
    }

    pub fn linked_with_timeout(timeout: &str) -> Self {
        let mut homes = Self::new();
        homes.link_up(timeout);
        homes
    }

    pub fn link_up(&mut self, timeout: &str) {
        self.top.folder("link");
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/copying/ssh.sh");
        self.set(&format!(
            "ssh: [{script:?}, {:?}, {PROGRAM:?}]",
            self.top.at("link")
        ));
        self.set(&format!("timeout: {timeout}"));
        self.set("keep_connection: 0s");
        self.azure_home = Some(format!("files.invalid:{}", self.azure.0.display()).into());
    }

    /// Starts a copy, and returns once `bytes` of its data's direction have passed and no more can.
    pub fn stall(&self, words: &str, bytes: usize) -> Running {
        let direction = if words.starts_with("push") {
            "link/up"
        } else {
            "link/down"
        };
        self.top.write(direction, bytes.to_string(), 0);
        let running = self.start(words);
        wait_until("the link has stalled", || self.top.has("link/reached"));
        running
    }

    pub fn resume(&self) {
        self.top.write("link/resume", "", 0);
    }

    pub fn cut(&self) {
        self.top.write("link/cut", "", 0);
    }

    pub fn kill_server(&self) {
        let pid = self.top.read("link/server").trim().parse().unwrap();
        kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
    }

    /// The arguments of each ssh so far.
    pub fn sessions(&self) -> Vec<String> {
        self.top
            .read("link/sessions")
            .lines()
            .map(String::from)
            .collect()
    }
}
