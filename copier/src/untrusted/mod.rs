//! Tests in which the other end breaks the protocol, and what they build its messages from.

mod fuzz;
mod guards;

use std::path::Path;

use crate::delta::Basis;
use crate::entry::{Detail, Entry, Folder, Kind, Stamp};
use crate::path::{Name, rel};
use crate::protocol::frame::{self, Frame};
use crate::protocol::*;
use crate::records::Direction;

fn stamp(kind: Kind, size: u64) -> Stamp {
    Stamp {
        kind,
        mode: 0o700,
        size,
        seconds: 1_600_000_000,
        nanos: 0,
        touch: 1,
    }
}

fn entry(name: &str, kind: Kind, size: u64) -> Entry {
    Entry {
        name: Name::new(name.as_bytes()).unwrap(),
        stamp: stamp(kind, size),
        detail: None,
    }
}

fn link(name: &str, target: &str) -> Entry {
    let detail = Some(Box::new(Detail::Target(target.as_bytes().into())));
    Entry {
        detail,
        ..entry(name, Kind::Link, 1)
    }
}

fn listing(path: &str, entries: Vec<Entry>) -> Message {
    let folder = Folder {
        path: rel(path),
        mode: 0o700,
        entries,
    };
    Message::Listing(Listing {
        folder,
        more: false,
    })
}

fn request(direction: Direction, target: &str) -> Message {
    Message::Copy(Request {
        base: Default::default(),
        picked: Vec::new(),
        direction,
        target: rel(target),
        placing: Placing::InPlace,
        results: None,
        force: false,
        automatic: false,
        dry_run: false,
        salt: 1,
        home: Default::default(),
        lists: azburst_policy::skip::SkipLists {
            site: vec![".aws".into()],
            own: vec!["*.log".into()],
            allow_credentials: true,
            linked: Vec::new(),
        },
        attic_expiry: Default::default(),
        watch: vec![rel("run")],
        host: "login".into(),
    })
}

fn file(folder: u32, entry: u32, claimed: u64, bytes: &[u8]) -> Message {
    let file = SmallFile {
        entry,
        stamp: stamp(Kind::File, claimed),
        sparse: false,
        bytes: bytes.into(),
    };
    Message::Files {
        folder,
        files: vec![file],
    }
}

fn piece(file: FileId, number: u64) -> Message {
    let recipe = Basis::default()
        .recipe(number, vec![7; 100], [0; 16])
        .unwrap();
    Message::Piece(Piece {
        file,
        number,
        sparse: true,
        recipe,
    })
}

fn plain(message: &Message) -> Vec<u8> {
    let mut bytes = Vec::new();
    frame::append(&mut bytes, message);
    bytes
}

/// A greeting, and then a frame for each body.
fn stream(bodies: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    greeting::write(&mut bytes, None).unwrap();
    for body in bodies {
        Frame::pack(body, true).write(&mut bytes).unwrap();
    }
    bytes
}

/// A home with a link in it to `outside`, which is next to it and holds `secret`.
struct Scene(tempfile::TempDir);

impl Scene {
    fn new() -> Self {
        let scene = Self(tempfile::tempdir().unwrap());
        for folder in ["home", "outside"] {
            std::fs::create_dir(scene.at(folder)).unwrap();
        }
        std::fs::write(scene.at("outside/secret"), "hunter2").unwrap();
        std::fs::write(scene.at("home/own"), "mine").unwrap();
        std::os::unix::fs::symlink("../outside", scene.at("home/out")).unwrap();
        scene
    }

    fn at(&self, path: impl AsRef<Path>) -> std::path::PathBuf {
        self.0.path().join(path)
    }

    fn hello(&self) -> Vec<u8> {
        let home = self.at("home").into_os_string().into_encoded_bytes();
        plain(&Message::Hello(Hello {
            home: HomeChoice::Named(home.into()),
            timeout_ms: 0,
        }))
    }

    #[track_caller]
    fn assert_nothing_escaped(&self) {
        use std::os::unix::fs::MetadataExt;
        let count = |folder| self.at(folder).read_dir().unwrap().count();
        assert_eq!((count(""), count("outside")), (2, 1));
        assert_eq!(
            std::fs::read(self.at("outside/secret")).unwrap(),
            b"hunter2"
        );
        assert_eq!(self.at("outside/secret").metadata().unwrap().nlink(), 1);
    }
}
