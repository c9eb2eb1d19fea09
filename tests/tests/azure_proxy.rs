//! burstd reaches Azure through the site's proxy, and its managed identity never does.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};

use azburst_tests::{checkout, programs};

/// A server on the loopback that gives one answer to all. Its URL, and each request's first line.
fn mock(status: &'static str, body: &'static str) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (note, requests) = channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let _ = note.send(head.first().cloned().unwrap_or_default());
            let length = body.len();
            let _ = write!(
                stream,
                "HTTP/1.1 {status}\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n{body}"
            );
        }
    });
    (url, requests)
}

#[test]
fn a_managed_identitys_token_is_not_asked_of_the_proxy_and_arm_is() {
    let token = r#"{"access_token": "t", "expires_on": "4102444800", "token_type": "Bearer", "resource": "r"}"#;
    let (identity, asked) = mock("200 OK", token);
    let (proxy, proxied) = mock("502 Bad Gateway", "");
    let (arm, _) = mock("502 Bad Gateway", "");
    let arm = arm.replace("http:", "https:");

    let example = std::fs::read_to_string(checkout("azburst.yaml.example")).unwrap();
    let config = example
        .replace("kind: client_secret", "kind: managed_identity")
        .replace(
            "\nazure:\n",
            &format!("\nazure:\n  endpoint: {arm}\n  authority: {arm}\n"),
        );
    assert!(config.contains(&arm));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config).unwrap();
    let output = Command::new(programs().join("burstd"))
        .args(["check", "azure", "--config"])
        .arg(file.path())
        .env_clear()
        // With these two, the sign-in asks the mock in place of the metadata service's address.
        .envs([("IDENTITY_ENDPOINT", &*identity), ("IDENTITY_HEADER", "x")])
        .envs(["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, &proxy)))
        .output()
        .unwrap();

    let tunnel = format!("CONNECT {} HTTP/1.1", arm.trim_start_matches("https://"));
    assert_eq!(Vec::from_iter(proxied.try_iter()), [tunnel], "{output:?}");
    assert_eq!(asked.try_iter().count(), 1);
}
