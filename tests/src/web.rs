//! `azjob web` in a sandbox, and a browser that fills in its form.

use std::ops::Deref;
use std::process::{Child, Stdio};

use serde_json::json;

use crate::{Browser, Sandbox, wait_until};

pub const WEB_ADDRESS: &str = "http://127.0.0.1:8620/";

/// With `eus-test`, which allows 2 cores and 30 minutes. Azure gives all the prices.
pub const FIVE_QUEUES: &str = "queues: {eus-test: {dollars_per_hour: null}, \
    eus-gpu: {region: eastus, accounts: [azr_test], size: Standard_NC4as_T4_v3, cores: 4, \
        memory: 26G, gpus: 1, gpu_type: t4, machines: 1, max_time: 12h, weight: 3}, \
    eus-long: {region: eastus, accounts: [azr_test], size: Standard_D2s_v5, cores: 2, \
        memory: 6G, machines: 1, max_time: 24h, default_time: 1h}, \
    eus-spot: {region: eastus, accounts: [azr_test], size: Standard_D2s_v5, cores: 2, \
        memory: 6G, machines: 1, max_time: 24h, spot: true, spot_fallback: true}, \
    eus-wide: {region: eastus, accounts: [azr_test], size: Standard_D2s_v5, cores: 2, \
        memory: 6G, machines: 4, machines_per_job: 4, max_time: 4h}}";

/// Its host has no munged, no mover and no user `slurm`, so it can hold no credential.
const SERVER: &str = "echo $$ >/tmp/web.pid && grep -v ^slurm: /etc/passwd >/tmp/web.passwd && \
    mount --bind /tmp/web.passwd /etc/passwd && ! id slurm 2>/dev/null && \
    mount -t tmpfs none /run/munge && mount -t tmpfs none /run/azburst && \
    exec setpriv --reuid=nobody azjob web 2>/tmp/web.log";

pub struct WebBuilder<'a> {
    sandbox: &'a Sandbox,
    browser: Browser,
    server: Child,
}

impl<'a> WebBuilder<'a> {
    /// Starts the server when burstd has read Azure's prices and Slurm's rules, and opens the form.
    pub fn open(sandbox: &'a Sandbox) -> Self {
        let user = sandbox.user1();
        wait_until("burstd knows the prices and the rules", 60, || {
            let built = user.run("azjob new array --tasks 4000000");
            user.ok("azjob prices").contains("$0.024")
                && built.stderr.contains("numbers tasks from 0 to 1000.")
        });
        let root = sandbox.on("login", "root");
        let mut server = root.command("exec unshare -m sh -c \"$1\"");
        let server = server.arg(SERVER).stdout(Stdio::null()).spawn().unwrap();
        wait_until("azjob web listens", 30, || {
            root.run(&format!("curl -s {WEB_ADDRESS}")).succeeded()
        });
        let browser = Browser::beside(&server);
        browser.open(WEB_ADDRESS);
        Self {
            sandbox,
            browser,
            server,
        }
    }

    /// Sends the server a signal such as STOP.
    pub fn signal(&self, name: &str) {
        let root = self.sandbox.on("login", "root");
        root.ok(&format!("kill -{name} $(cat /tmp/web.pid)"));
    }

    pub fn log(&self) -> String {
        self.sandbox.on("login", "root").read("/tmp/web.log")
    }

    /// Changes these fields in turn, and leaves the rest.
    #[track_caller]
    pub fn set(&self, fields: &[(&str, &str)]) -> &Self {
        for (name, value) in fields {
            match *name {
                "kind" | "queue" => self.click(&format!("#{name} option[value='{value}']")),
                _ => self.paste_into(name, value),
            }
        }
        self
    }

    /// Clears the form first.
    #[track_caller]
    pub fn fill(&self, fields: &[(&str, &str)]) -> &Self {
        self.click("#clear");
        self.set(fields)
    }

    /// What an element shows once the page has the answer to its form.
    #[track_caller]
    pub fn text(&self, selector: &str) -> String {
        wait_until("the page has its answer", 60, || {
            self.evaluate("document.querySelector('#result').ariaBusy") == "false"
        });
        let shown = format!(
            "(e => e.checkVisibility() ? e.textContent : '')(document.querySelector({}))",
            json!(selector)
        );
        self.evaluate(&shown).as_str().unwrap().into()
    }

    #[track_caller]
    pub fn script(&self) -> String {
        assert_eq!(self.text("#problems"), "");
        self.text("#script")
    }

    /// What stands beside a field that keeps the page from showing a script.
    #[track_caller]
    pub fn problem(&self, field: &str) -> String {
        assert_eq!(self.text("#script"), "");
        let control = format!("document.forms[0].elements['{field}']");
        let state = self.evaluate(&format!(
            "[{control}.ariaInvalid, {control}.getAttribute('aria-describedby').split(' ')[0]]"
        ));
        assert_eq!(state[0], "true", "{}", self.text("#problems"));
        let problem = self.text(&format!("#{}", state[1].as_str().unwrap()));
        assert!(!problem.contains("--"), "{problem} names a flag");
        problem
    }
}

impl Deref for WebBuilder<'_> {
    type Target = Browser;

    fn deref(&self) -> &Browser {
        &self.browser
    }
}

impl Drop for WebBuilder<'_> {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
