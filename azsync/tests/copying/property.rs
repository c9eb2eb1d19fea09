//! Random pairs of trees, with azsync killed at a random system call.
//!
//! `AZSYNC_SEEDS=FIRST..LAST` runs other cases than the usual ones.

use std::path::{Path, PathBuf};

use fastrand::Rng;

use crate::homes::{Homes, Outcome, Way};
use crate::tree::{Node, Snapshot, Tree, is_temporary, noise};

const CALLS: [&str; 11] = [
    "renameat2",
    "renameat2",
    "renameat",
    "unlinkat",
    "linkat",
    "mkdirat",
    "pwrite64",
    "pread64",
    "fsync",
    "utimensat",
    "write",
];

/// Makes, replaces and removes things under few enough names that the two sides often meet.
fn disturb(tree: &Tree, rng: &mut Rng, times: std::ops::Range<i32>) {
    for _ in 0..rng.usize(4..16) {
        let depth = rng.usize(1..=3);
        let name = |level| {
            rng.choice(if level < depth {
                ["a", "b", "c"]
            } else {
                ["c", "x", "y"]
            })
            .unwrap()
        };
        let path: PathBuf = (1..=depth).map(name).collect();
        if path
            .ancestors()
            .skip(1)
            .any(|above| tree.has(above) && !tree.stat(above).is_dir())
        {
            continue;
        }
        if tree.has(&path) {
            tree.remove(&path);
        }
        // A content occurs once, and two files of one size never have one time.
        let (time, id) = (rng.i32(times.clone()), rng.u64(..));
        let size = 8 + rng.usize(..5000) * 2 + usize::from(tree.0.ends_with("site"));
        let files: Vec<_> = tree
            .names()
            .into_iter()
            .filter(|name| tree.stat(name).is_file())
            .collect();
        match rng.u8(..20) {
            0 | 1 => {}
            2 => tree.folder(&path),
            3 | 4 => tree.link(&path, format!("../../nowhere-{id}"), time),
            5 | 6 if !files.is_empty() => tree.hard_link(rng.choice(&files).unwrap(), &path),
            7 => tree.write(&path, [noise(id, size), noise(0, 5 << 19)].concat(), time),
            _ => tree.write(&path, noise(id, size), time),
        }
    }
}

fn time(node: &Node) -> Option<(i64, i64)> {
    match node {
        Node::File { time, .. } | Node::Link { time, .. } => Some(*time),
        Node::Folder { .. } => None,
    }
}

fn same_kind(a: &Node, b: &Node) -> bool {
    std::mem::discriminant(a) == std::mem::discriminant(b)
}

struct Case<'a> {
    way: Way<'a>,
    force: bool,
    /// What an earlier copy in the same direction left on both sides.
    copied: Snapshot,
    from: Snapshot,
    to: Snapshot,
}

impl Case<'_> {
    /// What must be at `path` in the end, by the manual's table.
    fn expected(&self, path: &Path) -> Option<&Node> {
        let clash = |above: &Path| {
            self.from
                .get(above)
                .zip(self.to.get(above))
                .is_some_and(|(a, b)| !same_kind(a, b))
        };
        let (theirs, mine) = (self.from.get(path), self.to.get(path));
        if path.ancestors().any(clash) {
            return if self.force { theirs } else { mine };
        }
        match (theirs, mine) {
            (Some(new), Some(old)) if self.force || time(new) > time(old) => theirs,
            _ => mine.or(theirs),
        }
    }

    /// What holds at every moment.
    fn check_nothing_is_lost(&self) {
        assert_eq!(self.way.from.snapshot(), self.from, "the source changed");
        let (now, everything) = (self.way.to.snapshot(), self.way.to.everything());
        for (path, node) in now.iter().filter(|(path, _)| !is_temporary(path)) {
            let known = [self.to.get(path), self.expected(path)].contains(&Some(node));
            assert!(
                known,
                "{path:?} is a fragment, or replaced what it must not: {node:?}"
            );
        }
        for (path, old) in self
            .to
            .iter()
            .filter(|(path, old)| now.get(*path) != Some(old))
        {
            assert_ne!(self.expected(path), Some(old), "{path:?} has gone");
            let superseded = self.copied.get(path) == Some(old)
                && now
                    .get(path)
                    .is_some_and(|new| same_kind(new, old) && time(new) > time(old));
            let is_folder = time(old).is_none();
            assert!(
                is_folder || superseded || everything.values().any(|kept| kept == old),
                "{path:?} is lost"
            );
        }
    }
}

/// Returns how many runs were killed.
fn run_case(seed: u64) -> usize {
    let (homes, rng) = (Homes::new(), &mut Rng::with_seed(seed));
    let way = homes.way(rng.bool());
    disturb(way.from, rng, 0..10);
    homes.ok(way.words);
    let copied = way.to.snapshot();
    disturb(way.from, rng, 10..16);
    disturb(way.to, rng, 10..16);
    let (force, like_nfs) = (rng.u8(..4) == 0, rng.u8(..3) == 0);
    let words = format!(
        "{} --json{}",
        way.words,
        if force { " --force" } else { "" }
    );
    let case = Case {
        from: way.from.snapshot(),
        to: way.to.snapshot(),
        way,
        force,
        copied,
    };

    let mut killed = 0;
    for _ in 0..3 {
        let call = rng.choice(CALLS).unwrap();
        let kill = format!(
            "inject={call}:signal=KILL:when={}",
            rng.u8(1..=4).min(rng.u8(1..=8))
        );
        let mut strace = vec!["strace", "-fqq", "-o", "/dev/null", "-e", &kill];
        if like_nfs {
            strace.extend(["-e", "inject=renameat2:error=EINVAL"]);
        }
        let outcome = Outcome::from(homes.command_under(&strace, &words).output().unwrap());
        killed += usize::from(outcome.code.is_none() || outcome.stderr.contains("broke off"));
        case.check_nothing_is_lost();
    }

    let report = homes.run(&words).json();
    assert!(report["files"].is_number(), "{report}");
    case.check_nothing_is_lost();
    let paths = case.from.keys().chain(case.to.keys());
    let expected: Snapshot = paths
        .filter_map(|path| Some((path.clone(), case.expected(path)?.clone())))
        .collect();
    assert_eq!(case.way.to.snapshot(), expected, "{report}");
    let again = homes.run(&words).json();
    assert_eq!([&again["files"], &again["set_aside"]], [0, 0], "{again}");
    killed
}

#[test]
fn whenever_it_is_killed_nothing_is_lost_and_the_next_run_finishes() {
    let seeds = std::env::var("AZSYNC_SEEDS").unwrap_or("0..40".into());
    let (first, last) = seeds.split_once("..").unwrap();
    let seeds = first.parse::<u64>().unwrap()..last.parse().unwrap();
    let run = |seed| {
        std::panic::catch_unwind(|| run_case(seed)).unwrap_or_else(|_| panic!("with seed {seed}"))
    };
    let killed: usize = seeds.clone().map(run).sum();
    eprintln!("{killed} runs were killed");
    assert!(
        killed >= seeds.count() / 2,
        "only {killed} runs were killed"
    );
}
