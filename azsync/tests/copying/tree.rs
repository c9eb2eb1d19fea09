//! One side's files: ways to make them, and to see all that is there.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, utimensat};

/// Times in tests are seconds after this.
pub const EPOCH: i64 = 1_600_000_000;

pub struct Tree(pub PathBuf);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node {
    File {
        bytes: Bytes,
        mode: u32,
        time: (i64, i64),
    },
    Link {
        target: PathBuf,
        time: (i64, i64),
    },
    Folder {
        mode: u32,
    },
}

/// Prints briefly, so that a failed comparison can be read.
#[derive(Clone, PartialEq, Eq)]
pub struct Bytes(pub Vec<u8>);

impl std::fmt::Debug for Bytes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} bytes: {}",
            self.0.len(),
            self.0[..self.0.len().min(24)].escape_ascii()
        )
    }
}

pub type Snapshot = BTreeMap<PathBuf, Node>;

pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub fn is_temporary(path: &Path) -> bool {
    path.iter()
        .any(|name| name.as_encoded_bytes().starts_with(b".azsync-"))
}

impl Tree {
    pub fn at(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0.join(path)
    }

    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        self.at(path).symlink_metadata().is_ok()
    }

    pub fn folder(&self, path: impl AsRef<Path>) {
        fs::create_dir_all(self.at(path)).unwrap();
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>, time: impl Into<f64>) {
        self.folder(path.as_ref().parent().unwrap());
        fs::write(self.at(&path), content).unwrap();
        self.set_time(path, time);
    }

    pub fn link(&self, path: impl AsRef<Path>, target: impl AsRef<Path>, time: impl Into<f64>) {
        self.folder(path.as_ref().parent().unwrap());
        symlink(target, self.at(&path)).unwrap();
        self.set_time(path, time);
    }

    pub fn hard_link(&self, first: impl AsRef<Path>, path: impl AsRef<Path>) {
        self.folder(path.as_ref().parent().unwrap());
        fs::hard_link(self.at(first), self.at(path)).unwrap();
    }

    pub fn set_time(&self, path: impl AsRef<Path>, time: impl Into<f64>) {
        let time = time.into();
        self.set_exact_time(path, (EPOCH + time as i64, (time.fract() * 1e9) as i64));
    }

    pub fn set_exact_time(&self, path: impl AsRef<Path>, (tv_sec, tv_nsec): (i64, i64)) {
        let time = Timespec { tv_sec, tv_nsec };
        let times = Timestamps {
            last_access: time,
            last_modification: time,
        };
        utimensat(CWD, self.at(path), &times, AtFlags::SYMLINK_NOFOLLOW).unwrap();
    }

    pub fn set_mode(&self, path: impl AsRef<Path>, mode: u32) {
        fs::set_permissions(self.at(path), fs::Permissions::from_mode(mode)).unwrap();
    }

    pub fn remove(&self, path: impl AsRef<Path>) {
        let path = self.at(path);
        fs::remove_file(&path)
            .or_else(|_| fs::remove_dir_all(&path))
            .unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.at(path)).unwrap()
    }

    #[track_caller]
    pub fn stat(&self, path: impl AsRef<Path>) -> fs::Metadata {
        self.at(path).symlink_metadata().unwrap()
    }

    pub fn links(&self, path: impl AsRef<Path>) -> u64 {
        self.stat(path).nlink()
    }

    pub fn mode(&self, path: impl AsRef<Path>) -> u32 {
        self.stat(path).mode() & 0o7777
    }

    pub fn everything(&self) -> Snapshot {
        let (mut all, mut folders) = (Snapshot::new(), vec![PathBuf::new()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(self.at(&folder)).into_iter().flatten() {
                let path = folder.join(entry.unwrap().file_name());
                let stat = self.stat(&path);
                let (mode, time) = (stat.mode() & 0o7777, (stat.mtime(), stat.mtime_nsec()));
                let node = if stat.is_symlink() {
                    Node::Link {
                        target: self.at(&path).read_link().unwrap(),
                        time,
                    }
                } else if stat.is_dir() {
                    folders.push(path.clone());
                    Node::Folder { mode }
                } else {
                    Node::File {
                        bytes: Bytes(fs::read(self.at(&path)).unwrap()),
                        mode,
                        time,
                    }
                };
                all.insert(path, node);
            }
        }
        all
    }

    /// All but azsync's own folder.
    pub fn snapshot(&self) -> Snapshot {
        let mut all = self.everything();
        all.retain(|path, _| !path.starts_with(".azsync"));
        all
    }

    /// The files and links, but for azsync's own folder.
    pub fn names(&self) -> Vec<String> {
        let all = self.snapshot().into_iter();
        let files = all.filter(|(_, node)| !matches!(node, Node::Folder { .. }));
        files.map(|(path, _)| path.display().to_string()).collect()
    }

    /// `PATH=CONTENT` for each file in the attic, without the folder of its run.
    pub fn attic(&self) -> Vec<String> {
        let all = Self(self.at(".azsync/attic")).everything().into_iter();
        let mut files: Vec<_> = all
            .filter_map(|(path, node)| {
                let content = match node {
                    Node::File { bytes, .. } => String::from_utf8_lossy(&bytes.0).into_owned(),
                    Node::Link { target, .. } => format!("->{}", target.display()),
                    Node::Folder { .. } => return None,
                };
                Some(format!(
                    "{}={content}",
                    path.iter().skip(1).collect::<PathBuf>().display()
                ))
            })
            .collect();
        files.sort();
        files
    }

    /// The size of the partial file at the top, if there is one.
    pub fn partial(&self) -> Option<u64> {
        let mut entries = fs::read_dir(&self.0).ok()?.flatten();
        let partial = entries.find(|entry| {
            entry
                .file_name()
                .as_encoded_bytes()
                .starts_with(b".azsync-part.")
        })?;
        Some(partial.metadata().ok()?.blocks() * 512)
    }
}
