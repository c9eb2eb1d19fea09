//! What a user or a job may do to a home, chosen at random.

use std::path::{Path, PathBuf};

use fastrand::Rng;

use crate::tree::{Bytes, EPOCH, Node, Snapshot, Tree, noise};

/// Puts a subtree at a path, in place of what is there. An empty one removes.
#[derive(Debug)]
pub struct Effect {
    pub path: PathBuf,
    pub nodes: Snapshot,
    /// Another name of the new file, for a hard link.
    pub linked_to: Option<PathBuf>,
}

pub struct Actor {
    /// Seconds by its own clock, which only goes forward.
    pub clock: i64,
}

pub fn subtree(all: &Snapshot, top: &Path) -> Snapshot {
    let inside = all.iter().filter(|(path, _)| path.starts_with(top));
    inside.map(|(p, node)| (p.clone(), node.clone())).collect()
}

pub fn is_folder(node: &Node) -> bool {
    matches!(node, Node::Folder { .. })
}

/// Few enough names that the two sides often meet.
fn some_path(rng: &mut Rng) -> PathBuf {
    let depth = rng.usize(1..=3);
    let names = |level| match level < depth {
        true => ["a", "b", "c"],
        false => ["c", "x", "y"],
    };
    (1..=depth)
        .map(|level| names(level)[rng.usize(..3)])
        .collect()
}

impl Actor {
    /// `backups` has every version that either side has had.
    pub fn step(
        &mut self,
        rng: &mut Rng,
        now: &Snapshot,
        backups: &[(PathBuf, Node)],
    ) -> Vec<Effect> {
        self.clock += 1;
        let time = (EPOCH + self.clock, rng.i64(1..1_000_000_000));
        let (fresh, id) = (some_path(rng), rng.u64(..));
        let file = |bytes| Node::File {
            bytes: Bytes(bytes),
            mode: 0o644,
            time,
        };
        let (path, old) = match rng.choice(now) {
            Some((path, node)) => (path.clone(), Some(node.clone())),
            None => (fresh.clone(), None),
        };
        let put = |path: &Path, node| effect(now, path, [(path.into(), node)].into());
        match (rng.u8(..24), old) {
            (0..=2, Some(_)) => vec![effect(now, &path, Snapshot::new())],
            (3 | 4, Some(_)) if !fresh.starts_with(&path) && !path.starts_with(&fresh) => {
                let moved = subtree(now, &path).into_iter().map(|(from, node)| {
                    let rest = from.strip_prefix(&path).unwrap();
                    (fresh.iter().chain(rest).collect(), node)
                });
                let arrival = effect(now, &fresh, moved.collect());
                vec![effect(now, &path, Snapshot::new()), arrival]
            }
            // An edit that keeps the size and the time.
            (5 | 6, Some(Node::File { bytes, mode, time })) => {
                let bytes = Bytes(noise(id, bytes.0.len()));
                vec![put(&path, Node::File { bytes, mode, time })]
            }
            (7, Some(Node::File { bytes, time, .. })) => {
                let mode = rng.choice([0o644, 0o755, 0o600]).unwrap();
                vec![put(&path, Node::File { bytes, mode, time })]
            }
            (7, Some(Node::Folder { .. })) => {
                let mode = rng.choice([0o755, 0o750, 0o700]).unwrap();
                let mut nodes = subtree(now, &path);
                nodes.insert(path.clone(), Node::Folder { mode });
                vec![effect(now, &path, nodes)]
            }
            (8, Some(Node::File { bytes, mode, .. })) => {
                vec![put(&path, Node::File { bytes, mode, time })]
            }
            // The same again, as a move to new storage leaves it.
            (9, Some(node @ Node::File { .. })) => vec![put(&path, node)],
            // `cp -p`, or `ln`.
            (10..=12, Some(node @ Node::File { .. }))
                if !path.starts_with(&fresh) && !fresh.starts_with(&path) =>
            {
                let linked_to = rng.bool().then_some(path);
                vec![Effect {
                    linked_to,
                    ..put(&fresh, node)
                }]
            }
            (13 | 14, _) if !backups.is_empty() => {
                let (path, node) = rng.choice(backups).unwrap();
                vec![put(path, node.clone())]
            }
            (15, _) if !now.get(&fresh).is_some_and(is_folder) => {
                vec![put(&fresh, Node::Folder { mode: 0o755 })]
            }
            (16 | 17, _) => {
                let target = format!("../../nowhere-{id}").into();
                vec![put(
                    if rng.bool() { &path } else { &fresh },
                    Node::Link { target, time },
                )]
            }
            (18, _) if rng.u8(..4) == 0 => {
                vec![put(
                    &fresh,
                    file([noise(id, 100), noise(0, 5 << 19)].concat()),
                )]
            }
            (19 | 20, Some(Node::File { .. })) => {
                vec![put(&path, file(noise(id, rng.usize(8..12))))]
            }
            _ => vec![put(&fresh, file(noise(id, rng.usize(8..12))))],
        }
    }
}

/// With the folders above `path` made too, in place of a file or a link if need be.
fn effect(now: &Snapshot, path: &Path, mut nodes: Snapshot) -> Effect {
    let mut top = path;
    for above in path
        .ancestors()
        .skip(1)
        .filter(|_| !nodes.is_empty())
        .collect::<Vec<_>>()
    {
        if above.parent().is_some() && !now.get(above).is_some_and(is_folder) {
            nodes.insert(above.into(), Node::Folder { mode: 0o755 });
            top = above;
        }
    }
    Effect {
        path: top.into(),
        nodes,
        linked_to: None,
    }
}

impl Tree {
    /// Leaves alone what a folder that stays holds already.
    pub fn apply(&self, effect: &Effect) {
        let before = subtree(&self.snapshot(), &effect.path);
        let is_rewrite = before.len() == 1 && effect.nodes.len() == 1;
        for (path, old) in before.iter().rev() {
            let stays = match (old, effect.nodes.get(path)) {
                (Node::Folder { .. }, Some(Node::Folder { .. })) => true,
                // Half of all edits are made in place.
                (Node::File { time, .. }, Some(Node::File { .. })) if is_rewrite => {
                    effect.linked_to.is_none() && time.1 % 2 == 0 && self.links(path) == 1
                }
                (_, new) => new == Some(old) && !is_rewrite,
            };
            if !stays {
                self.remove(path);
            }
        }
        for (path, node) in &effect.nodes {
            match &effect.linked_to {
                Some(first) if !is_folder(node) && self.has(first) => self.hard_link(first, path),
                _ if before.get(path) == Some(node) && self.has(path) && !is_rewrite => {}
                _ => self.put(path, node),
            }
        }
    }

    pub fn put(&self, path: &Path, node: &Node) {
        match node {
            Node::Folder { mode } => {
                self.folder(path);
                self.set_mode(path, *mode);
            }
            Node::File { bytes, mode, time } => {
                self.write(path, &bytes.0, 0);
                self.set_mode(path, *mode);
                self.set_exact_time(path, *time);
            }
            Node::Link { target, time } => {
                self.link(path, target, 0);
                self.set_exact_time(path, *time);
            }
        }
    }
}
