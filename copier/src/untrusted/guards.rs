//! One wrong message at a time, to a server in a push and to a client in a pull.

use std::io::{Read, Write};

use super::*;
use crate::client::{PullOptions, pull};
use crate::server::{Homes, serve};
use crate::{Error, Remote, Site};

const FIRST: FileId = FileId {
    folder: 1,
    entry: 0,
};

/// What a sender of `run` says after the digests, and the words with which it must be refused.
fn wrong_senders() -> Vec<(Vec<Message>, &'static str)> {
    let top = || listing("", vec![entry("run", Kind::Folder, 0)]);
    let in_run = |entries| vec![top(), listing("run", entries), Message::End];
    let then = |data| {
        [
            in_run(vec![entry("a", Kind::File, 3)]),
            vec![Message::Go, data],
        ]
        .concat()
    };
    let foreign = "no part of this copy";
    vec![
        (
            vec![
                listing("", vec![entry(".bashrc", Kind::File, 1)]),
                Message::End,
            ],
            foreign,
        ),
        (in_run(vec![entry(".ssh", Kind::Folder, 0)]), foreign),
        (in_run(vec![entry(".azsync", Kind::Folder, 0)]), foreign),
        (in_run(vec![entry(".azsync-old.a", Kind::File, 0)]), foreign),
        (in_run(vec![entry("a", Kind::Link, 0)]), foreign),
        (
            in_run(vec![entry("a", Kind::File, 0), link("a", "..")]),
            "out of turn",
        ),
        (
            vec![top(), listing("out", Vec::new()), Message::End],
            "out of turn",
        ),
        (
            vec![
                top(),
                listing("run", vec![link("l", "../../outside")]),
                listing("run/l", Vec::new()),
                Message::End,
            ],
            "out of turn",
        ),
        (then(file(1, 0, 9, b"abc")), "not of the size"),
        (then(file(1, 5, 3, b"abc")), "not asked for"),
        (then(file(9, 0, 3, b"abc")), "did not list"),
        (then(piece(FIRST, 1 << 30)), "outside its file"),
        (
            then(Message::Whole {
                file: FIRST,
                pieces: 0,
                read: Some((stamp(Kind::File, 1 << 50), [0; 16])),
            }),
            "another file",
        ),
        (
            then(Message::Links {
                folder: 1,
                links: vec![(0, rel("out/secret"), [0; 16])],
            }),
            "outside the copy",
        ),
    ]
}

/// The reason that a server gives for ending this session.
fn refusal(scene: &Scene, bodies: Vec<Vec<u8>>) -> String {
    let ((input, mut to_server), (mut answers, output)) =
        (std::io::pipe().unwrap(), std::io::pipe().unwrap());
    let server = std::thread::spawn(|| serve(input.into(), output.into(), Homes::Any, false));
    to_server
        .write_all(&stream([vec![scene.hello()], bodies].concat()))
        .unwrap();
    greeting::read(&mut answers).unwrap();
    loop {
        if let Some(Message::Failure(failure)) =
            Frame::read(&mut answers).unwrap().messages().unwrap().pop()
        {
            drop(to_server);
            assert!(server.join().unwrap().is_err());
            return Error::from(failure).to_string();
        }
    }
}

#[test]
fn a_server_takes_only_what_is_part_of_the_push() {
    for (messages, why) in wrong_senders() {
        let scene = Scene::new();
        let messages = [
            vec![request(Direction::Push, "run"), Message::End],
            messages,
        ]
        .concat();
        let said = refusal(&scene, messages.iter().map(plain).collect());
        assert!(said.contains(why), "{said}: {messages:?}");
        assert!(!scene.at("home/run/a").exists());
        scene.assert_nothing_escaped();
    }
}

#[test]
fn a_pull_takes_only_what_is_part_of_its_folder() {
    let ready = |base| {
        Message::Ready(crate::protocol::Ready {
            base: rel(base),
            token: 0,
            stored: true,
            kept: false,
            removals: None,
        })
    };
    let cases = wrong_senders()
        .into_iter()
        .map(|(messages, why)| ([vec![ready("")], messages].concat(), why));
    for (messages, why) in cases.chain([(vec![ready("out")], "another folder")]) {
        let (scene, mut script) = (Scene::new(), tempfile::NamedTempFile::new().unwrap());
        let sent = messages
            .iter()
            .filter(|message| !matches!(message, Message::Go));
        script.write_all(&stream(sent.map(plain))).unwrap();
        let mut site = Site::at(scene.at("home"), None).unwrap();
        let replay = [
            "sh",
            "-c",
            r#"cat "$0"; exec cat 3>&1 >/dev/null"#,
            script.path().to_str().unwrap(),
        ];
        site.settings.ssh = replay.map(String::from).into();
        site.settings.keep_connection = Default::default();
        let remote = Remote::Host {
            host: "files.invalid".into(),
            folder: "unused".into(),
        };
        let options = PullOptions {
            folder: rel("run"),
            ..Default::default()
        };
        let said = pull(&site, &remote, &options, &|_| {})
            .unwrap_err()
            .to_string();
        assert!(said.contains(why), "{said}: {messages:?}");
        assert!(!scene.at("home/run/a").exists() && !scene.at("home/.bashrc").exists());
        scene.assert_nothing_escaped();
    }
}

#[test]
fn a_server_reads_nothing_outside_the_home() {
    let mut upward = plain(&Message::List(rel("xx/outside")));
    upward[2..4].copy_from_slice(b"..");
    let read = Message::Read {
        path: rel("out/secret"),
        offset: None,
    };
    for (body, why) in [
        (upward, "unsafe path"),
        (plain(&read), "follows no link"),
        (
            plain(&request(Direction::Pull, "out/secret")),
            "follows no link",
        ),
        (
            plain(&request(Direction::Push, ".azsync/records")),
            "never pushed",
        ),
    ] {
        let said = refusal(&Scene::new(), vec![body, plain(&Message::End)]);
        assert!(said.contains(why), "{said}");
    }
}

#[test]
fn a_server_removes_nothing_but_what_is_under_the_named_path() {
    let remove = |path| Message::Remove {
        path: rel(path),
        force: true,
    };
    let secret = || listing("out", vec![entry("secret", Kind::File, 7)]);
    for (messages, why) in [
        ([remove("own"), secret()], "is not under"),
        ([remove("out/secret"), secret()], "follows no link"),
        ([remove(""), secret()], "not the whole home"),
        ([remove(".azsync/kept"), secret()], "azsync's own"),
    ] {
        let scene = Scene::new();
        let messages = messages.iter().chain([&Message::End]);
        let said = refusal(&scene, messages.map(plain).collect());
        assert!(said.contains(why), "{said}");
        scene.assert_nothing_escaped();
    }
}

#[test]
fn a_frame_past_a_limit_is_refused_before_it_is_read_or_unpacked() {
    for header in [[u32::MAX, 0], [10, u32::MAX]] {
        let header = header.map(u32::to_le_bytes);
        let refused = Frame::read(&mut header.as_flattened().chain(std::io::repeat(0)));
        assert!(matches!(refused, Err(Error::Protocol(_))));
    }
    let many = Frame::pack(plain(&Message::End).repeat(5000), true);
    assert!(matches!(many.messages(), Err(Error::Protocol(_))));
    assert!(matches!(
        greeting::read(&mut std::io::repeat(b'x')),
        Err(Error::Protocol(_))
    ));
}
