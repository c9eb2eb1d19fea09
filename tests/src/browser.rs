//! Headless Chromium through ChromeDriver, inside a sandbox's network, from which there is no way out.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use base64::Engine;
use reqwest::blocking::Client;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::{Value, json};

use crate::{wait_for, wait_until};

const DRIVER: &str = "http://127.0.0.1:9515";

pub struct Browser {
    client: Client,
    session: String,
    driver: Child,
    /// Its home.
    folder: tempfile::TempDir,
}

impl Browser {
    /// On the same host as a command that is running in a sandbox.
    pub fn beside(command: &Child) -> Self {
        let network = format!("/proc/{}/ns/net", command.id());
        let outside = std::fs::read_link("/proc/self/ns/net").unwrap();
        assert_ne!(std::fs::read_link(&network).unwrap(), outside);
        azburst_api::use_ring();
        let folder = tempfile::tempdir().unwrap();
        // As the first process of a namespace, the driver takes the browser's with it when it ends.
        let driver = Command::new("nsenter")
            .arg(format!("--net={network}"))
            .args("unshare --pid --mount-proc --kill-child chromedriver --port=9515".split(' '))
            .env_clear()
            .envs([("HOME", folder.path()), ("TMPDIR", folder.path())])
            .env("PATH", std::env::var_os("PATH").unwrap())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let network = File::open(network).unwrap();
        // The client's own thread inherits the network of the thread that builds it.
        let build = move || {
            move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
            Client::builder()
                .no_proxy()
                .timeout(std::time::Duration::from_secs(180))
                .build()
                .unwrap()
        };
        let mut browser = Self {
            client: std::thread::spawn(build).join().unwrap(),
            session: String::new(),
            driver,
            folder,
        };
        wait_until("ChromeDriver listens", 60, || {
            browser
                .client
                .get(format!("{DRIVER}/status"))
                .send()
                .is_ok()
        });
        // A sandbox needs root, and as root Chromium starts only with --no-sandbox.
        let flags = "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-sync \
                     --disable-background-networking --disable-component-update --no-proxy-server \
                     --disable-dev-shm-usage --hide-scrollbars --window-size=1180,690";
        let options = json!({
            "args": Vec::from_iter(flags.split(' ')),
            "prefs": {"download.default_directory": browser.downloads()},
        });
        let made = browser.post(
            "",
            json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": options}}}),
        );
        browser.session = format!("/{}", made["sessionId"].as_str().unwrap());
        browser
    }

    pub fn downloads(&self) -> PathBuf {
        self.folder.path().join("Downloads")
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let url = format!("{DRIVER}/session{}{path}", self.session);
        let reply = self.client.post(url).json(&body).send().unwrap();
        let (status, mut reply) = (reply.status(), reply.json::<Value>().unwrap());
        assert!(status.is_success(), "{path} {body}: {reply}");
        reply["value"].take()
    }

    #[track_caller]
    pub fn open(&self, url: &str) {
        self.post("/url", json!({"url": url}));
    }

    pub fn reload(&self) {
        self.post("/refresh", json!({}));
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.post(
            "/execute/sync",
            json!({"script": format!("return {expression}"), "args": []}),
        )
    }

    #[track_caller]
    fn act(&self, selector: &str, action: &str, body: Value) {
        let visible = format!(
            "document.querySelector({}).closest('body *:not(option)').checkVisibility()",
            json!(selector)
        );
        wait_until(&format!("{selector} shows"), 60, || {
            self.evaluate(&visible) == true
        });
        let found = self.post(
            "/element",
            json!({"using": "css selector", "value": selector}),
        );
        let id = found
            .as_object()
            .unwrap()
            .values()
            .next()
            .unwrap()
            .as_str()
            .unwrap();
        self.post(&format!("/element/{id}/{action}"), body);
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.act(selector, "click", json!({}));
    }

    /// Types over what the field holds, key by key.
    #[track_caller]
    pub fn type_into(&self, name: &str, keys: &str) {
        let all_selected = "\u{e009}a\u{e000}";
        self.act(
            &format!("[name={name}]"),
            "value",
            json!({"text": format!("{all_selected}{keys}")}),
        );
    }

    /// Puts the text in place of what the field holds, all at once.
    #[track_caller]
    pub fn paste_into(&self, name: &str, text: &str) {
        self.type_into(name, "\u{e003}");
        self.evaluate(&format!(
            "document.execCommand('insertText', false, {})",
            json!(text)
        ));
    }

    /// Waits until the element is shown with these words in it, and returns all its text.
    #[track_caller]
    pub fn wait_for_text(&self, selector: &str, words: &str) -> String {
        let text = format!(
            "(e => e?.checkVisibility() ? e.textContent : '')(document.querySelector({}))",
            json!(selector)
        );
        wait_for(&format!("{selector} says {words:?}"), 60, || {
            let text = self.evaluate(&text).as_str()?.to_owned();
            text.contains(words).then_some(text)
        })
    }

    /// The page's own size. Chromium makes no window as narrow as a phone.
    pub fn resize(&self, width: u32, height: u32) {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        let command = json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": size});
        self.post("/goog/cdp/execute", command);
    }

    /// Into the folder that AZBURST_SCREENSHOTS names, if it names one.
    pub fn screenshot(&self, name: &str) {
        if let Some(folder) = std::env::var_os("AZBURST_SCREENSHOTS").map(PathBuf::from) {
            let url = format!("{DRIVER}/session{}/screenshot", self.session);
            let reply: Value = self.client.get(url).send().unwrap().json().unwrap();
            let png = base64::prelude::BASE64_STANDARD.decode(reply["value"].as_str().unwrap());
            std::fs::write(folder.join(format!("{name}.png")), png.unwrap()).unwrap();
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}
