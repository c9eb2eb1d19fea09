//! Feeds the decoder, and a whole server, with honest sessions that have been damaged at random.
//!
//! `AZSYNC_FUZZ_SECONDS` makes each test run for that long, from a seed that it prints.

use std::io::{Seek, Write};
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::*;
use crate::delta::{Question, Signature};
use crate::records::{Change, Record};
use crate::server::{Homes, serve};
use crate::{Amount, Note, NoteKind};

/// What clients say after `Hello`.
fn sessions() -> [Vec<Message>; 3] {
    let large = FileId {
        folder: 1,
        entry: 1,
    };
    let own = stamp(Kind::File, 4);
    let record = Record::new(Direction::Pull, own, own, Some([1; 16]));
    let stored = || Message::Stored(Change::new(rel(""), [(&b"own"[..], Some(record))]));
    let files = ["a", "big", "c"]
        .into_iter()
        .zip([3, 3 << 20, 3])
        .map(|(name, size)| entry(name, Kind::File, size));
    let push = vec![
        request(Direction::Push, ""),
        Message::End,
        listing(
            "",
            vec![
                link("out", "../outside"),
                entry("own", Kind::File, 3),
                entry("run", Kind::Folder, 0),
            ],
        ),
        listing("run", files.chain([link("l", "../../outside")]).collect()),
        Message::End,
        Message::Go,
        file(1, 0, 3, b"abc"),
        Message::Describe(large, Question::First(vec![(0, [1; 16])])),
        Message::Describe(large, Question::Pieces),
        Message::Describe(large, Question::Chunks(vec![0])),
        piece(large, 1),
        Message::Whole {
            file: large,
            pieces: 1,
            read: Some((stamp(Kind::File, 3 << 20), [0; 16])),
        },
        Message::Links {
            folder: 1,
            links: vec![(2, rel("out/secret"), [0; 16])],
        },
        Message::Round {
            frames: 5,
            more: false,
        },
    ];
    let note = Note {
        kind: NoteKind::Kept,
        path: rel("own"),
        detail: "why ".repeat(40),
        files: 1,
    };
    let pull = vec![
        request(Direction::Pull, ""),
        stored(),
        Message::End,
        Message::Digests(vec![1, u64::MAX]),
        Message::End,
        Message::Hash(vec![FileId {
            folder: 0,
            entry: 1,
        }]),
        Message::Wants(vec![Want::Listed, Want::Delta]),
        Message::Notes {
            notes: vec![note],
            skipped: 1,
        },
        Message::Planned { work: true },
        Message::Go,
        Message::Retry(vec![FileId {
            folder: 0,
            entry: 1,
        }]),
        Message::Again,
        stored(),
        Message::Done(Amount::file(4)),
        Message::Basis(large, Signature::default()),
    ];
    let read = |path| Message::Read {
        path: rel(path),
        offset: Some(1),
    };
    let browse = vec![
        Message::List(rel("")),
        read("own"),
        Message::Status,
        Message::Disk,
        Message::Survey {
            path: rel("own"),
            hashes: true,
            link: true,
        },
        Message::Attic(rel("own")),
        Message::Keep(Some((rel("own"), Keeping::AsItIs))),
        Message::Remove {
            path: rel("out"),
            force: true,
        },
        listing("out", vec![entry("secret", Kind::File, 7)]),
        Message::End,
        read("out/secret"),
    ];
    [push, pull, browse]
}

fn damage(bytes: &mut Vec<u8>, other: &[u8], rng: &mut Rng) {
    const PIECES: [&[u8]; 6] = [
        b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
        b"\xff\xff\xff\xff\x0f",
        b"\x02..",
        b"\x03out",
        b"/",
        b"\0",
    ];
    for _ in 0..rng.usize(1..=3) {
        let start = rng.usize(..=bytes.len());
        let end = bytes.len().min(start + rng.usize(..4));
        let from = rng.usize(..=other.len());
        let new = match rng.u8(..6) {
            0 => Vec::new(),
            1 => rng.choice(PIECES).unwrap().to_vec(),
            2 => other[from..rng.usize(from..=other.len())].to_vec(),
            3 => (start..end).map(|_| rng.u8(..8)).collect(),
            4 => bytes[start..end]
                .iter()
                .map(|byte| byte ^ 1 << rng.u8(..8))
                .collect(),
            _ => (start..end).map(|_| rng.u8(..)).collect(),
        };
        bytes.splice(start..end, new);
    }
}

/// `case` says whether its input was accepted. Both answers must be common, or little is being tested.
fn fuzz(usual: u64, mut case: impl FnMut(&mut Rng) -> bool) {
    let time = std::env::var("AZSYNC_FUZZ_SECONDS")
        .ok()
        .map(|seconds| Duration::from_secs(seconds.parse().unwrap()));
    let (began, seed) = (Instant::now(), time.map_or(0, |_| fastrand::u64(..)));
    eprintln!("seed {seed}");
    let (mut rng, mut runs, mut accepted) = (Rng::with_seed(seed), 0, 0);
    while time.map_or(runs < usual, |time| began.elapsed() < time) {
        accepted += u64::from(case(&mut rng));
        runs += 1;
    }
    eprintln!("{runs} inputs, of which {accepted} were accepted");
    assert!((runs / 50..runs - runs / 50).contains(&accepted));
}

#[test]
fn the_decoder_never_panics_and_what_it_accepts_it_can_say_again() {
    let mut corpus: Vec<_> = sessions().concat().iter().map(plain).collect();
    let honest = corpus.len();
    fuzz(30_000, |rng| {
        let mut bytes = rng.choice(&corpus).unwrap().clone();
        let whole_stream = rng.u8(..4) == 0;
        if whole_stream {
            bytes = stream([bytes]);
        }
        damage(&mut bytes, rng.choice(&corpus).unwrap(), rng);
        let mut input = &bytes[..];
        let frame = match whole_stream {
            true => greeting::read(&mut input).and_then(|_| Frame::read(&mut input)),
            false => Ok(Frame::pack(bytes, false)),
        };
        let Ok(messages) = frame.and_then(Frame::messages) else {
            return false;
        };
        for again in messages.iter().map(plain) {
            assert_eq!(
                plain(&Frame::pack(again.clone(), false).messages().unwrap()[0]),
                again
            );
            // What was accepted is damaged further, which reaches messages that no session has.
            if corpus.len() > 4096 {
                corpus.swap_remove(rng.usize(honest..corpus.len()));
            }
            corpus.extend(Some(again).filter(|bytes| bytes.len() > 2));
        }
        true
    });
}

#[test]
fn whatever_a_server_is_sent_it_ends_and_stays_in_the_home() {
    let sessions = sessions().map(|session| session.iter().map(plain).collect::<Vec<_>>());
    fuzz(300, |rng| {
        let (scene, mut bodies) = (Scene::new(), rng.choice(&sessions).unwrap().clone());
        let [at, other] = [(); 2].map(|()| rng.usize(..bodies.len()));
        let donor = bodies[other].clone();
        match rng.u8(..8) {
            0 => bodies.swap(at, other),
            1 => bodies.insert(at, donor),
            _ => damage(&mut bodies[at], &donor, rng),
        }
        let [mut input, mut output] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        input
            .write_all(&stream([vec![scene.hello()], bodies].concat()))
            .unwrap();
        input.rewind().unwrap();
        let served = serve(
            input.into(),
            output.try_clone().unwrap().into(),
            Homes::Any,
            false,
        );
        scene.assert_nothing_escaped();
        let mut answers = Vec::new();
        output
            .rewind()
            .and_then(|()| std::io::copy(&mut output, &mut answers))
            .unwrap();
        assert!(!answers.windows(6).any(|text| text == b"unter2"));
        served.is_ok()
    });
}
