//! Random steps by a user and by jobs, made on two homes with pushes and pulls, and on a single folder.
//!
//! The two may differ only where the manual says so: a job's removal is undone, a result outlives
//! the site's removal, and a path that both sides changed goes by its times. Whatever happens, and
//! wherever a copy is killed, no version is lost. `AZSYNC_SEEDS=FIRST..LAST` runs other cases.

mod steps;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use serde_json::Value;
use steps::{Actor, Effect, is_folder, subtree};

use crate::homes::{Homes, Outcome};
use crate::tree::{Node, Snapshot, Tree, is_temporary};

const ROUNDS: usize = 14;
const CALLS: &str = "renameat2 renameat2 renameat unlinkat linkat mkdirat pwrite64 pread64 fsync \
                     utimensat fchmod write newfstatat";

struct World {
    homes: Homes,
    one: Tree,
    rng: Rng,
    /// The user and the jobs.
    actors: [Actor; 2],
    /// What both homes had when they last agreed on a path.
    agreed: Snapshot,
    /// The tops of what both sides have changed, where the single folder is no guide.
    contended: BTreeSet<PathBuf>,
    /// What a killed copy has touched, by whether that was a push, and so may have no record of.
    shaky: Vec<(PathBuf, bool)>,
    /// What somebody wrote, and nobody has since written over or removed.
    owed: Vec<(PathBuf, Node)>,
    backups: Vec<(PathBuf, Node)>,
    story: Vec<String>,
    tally: Tally,
}

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    killed: usize,
    compared: usize,
    excused: usize,
}

fn view(tree: &Tree) -> Snapshot {
    let mut all = tree.snapshot();
    all.retain(|path, _| !is_temporary(path));
    all
}

fn same_content(a: &Node, b: &Node) -> bool {
    match (a, b) {
        (Node::File { bytes: a, .. }, Node::File { bytes: b, .. }) => a == b,
        (Node::Link { target: a, .. }, Node::Link { target: b, .. }) => a == b,
        _ => is_folder(a) && is_folder(b),
    }
}

fn differing<'a>(a: &'a Snapshot, b: &'a Snapshot) -> BTreeSet<&'a PathBuf> {
    let paths = a.keys().chain(b.keys());
    paths.filter(|path| a.get(*path) != b.get(*path)).collect()
}

fn related(a: &Path, b: &Path) -> bool {
    a.starts_with(b) || b.starts_with(a)
}

impl World {
    fn new(seed: u64) -> Self {
        let (homes, mut rng) = (Homes::new(), Rng::with_seed(seed));
        homes.top.folder("one");
        let azure_clock = 10_000 + rng.choice([-3600, 0, 3600]).unwrap();
        Self {
            one: Tree(homes.top.at("one")),
            homes,
            rng,
            actors: [10_000, azure_clock].map(|clock| Actor { clock }),
            agreed: Snapshot::new(),
            contended: BTreeSet::new(),
            shaky: Vec::new(),
            owed: Vec::new(),
            backups: Vec::new(),
            story: Vec::new(),
            tally: Tally::default(),
        }
    }

    fn is_contended(&self, path: &Path) -> bool {
        self.contended.iter().any(|top| related(path, top))
    }

    fn act(&mut self, is_user: bool) {
        let now = view(self.homes.way(is_user).from);
        let actor = &mut self.actors[usize::from(!is_user)];
        for effect in actor.step(&mut self.rng, &now, &self.backups) {
            self.story.push(format!(
                "{}: {effect:?}",
                if is_user { "user" } else { "job" }
            ));
            self.carry_out(is_user, &effect);
        }
    }

    fn carry_out(&mut self, is_user: bool, effect: &Effect) {
        let way = self.homes.way(is_user);
        let (top, other) = (&effect.path, view(way.to));
        let theirs = differing(&other, &self.agreed);
        let is_leaf = |path: &PathBuf| match self.agreed.get(path) {
            Some(old) => !is_folder(old) && !other.get(path).is_some_and(is_folder),
            None => true,
        };
        let meets = |path: &&PathBuf| {
            top.starts_with(path)
                || path.starts_with(top) && !(effect.nodes.is_empty() && is_leaf(path))
        };
        // A killed push leaves a journal, so the user's steps after it are no harder to judge.
        let shaky = self.shaky.iter().filter(|(_, push)| !(is_user && *push));
        let shaky = shaky
            .map(|(path, _)| path)
            .filter(|path| related(path, top));
        let met: Vec<_> = theirs.iter().copied().filter(meets).chain(shaky).collect();
        let widest = met.into_iter().map(|path| path.min(top).clone());
        self.contended.extend(widest.collect::<Vec<_>>());

        let before = subtree(&way.from.snapshot(), top);
        way.from.apply(effect);
        let after = subtree(&way.from.snapshot(), top);
        let was_dropped = |(path, owed): &(PathBuf, Node)| {
            before.iter().any(|(at, old)| {
                (at == path || is_temporary(at))
                    && same_content(old, owed)
                    && after.get(at) != Some(old)
            })
        };
        self.owed.retain(|owed| !was_dropped(owed));
        let written = after
            .iter()
            .filter(|(p, new)| !is_folder(new) && before.get(*p) != Some(new));
        let written: Vec<_> = written.map(|(p, new)| (p.clone(), new.clone())).collect();
        self.owed.extend(written.clone());
        self.backups.extend(written);

        if self.is_contended(top) {
            // Also where the step reaches further than what was contended.
            self.contended.insert(top.clone());
        } else if is_user && effect.nodes.is_empty() {
            for (path, node) in subtree(&self.one.snapshot(), top).iter().rev() {
                let is_result = theirs.contains(path) && other.contains_key(path);
                let is_full = is_folder(node) && self.one.at(path).read_dir().unwrap().count() > 0;
                if !is_result && !is_full {
                    self.one.remove(path);
                }
            }
        } else {
            let nodes = effect.nodes.clone();
            self.one.apply(&Effect {
                path: top.clone(),
                nodes,
                linked_to: None,
            });
        }
    }

    /// The single folder, with what jobs have removed given back from the site.
    fn expected(&self, site: &Snapshot) -> Snapshot {
        for (path, node) in site
            .iter()
            .filter(|(path, _)| !self.is_contended_or_in(path))
        {
            let parent = path.parent().unwrap();
            if !self.one.has(path)
                && self
                    .one
                    .at(parent)
                    .symlink_metadata()
                    .is_ok_and(|it| it.is_dir())
            {
                self.one.put(path, node);
            }
        }
        self.one.snapshot()
    }

    fn is_contended_or_in(&self, path: &Path) -> bool {
        self.contended.iter().any(|top| path.starts_with(top))
    }

    fn copy(&mut self, push: bool, may_be_killed: bool) {
        let way = self.homes.way(push);
        let (sent, before) = (way.from.snapshot(), view(way.to));
        let expected = self.expected(&view(&self.homes.site));
        let calls: Vec<_> = CALLS.split_whitespace().collect();
        let (call, count) = (
            self.rng.choice(calls).unwrap(),
            self.rng.u8(1..=4).min(self.rng.u8(1..=8)),
        );
        let kill = format!("inject={call}:signal=KILL:when={count}");
        let mut strace = vec!["strace", "-fqq", "-o", "/dev/null", "-e", &kill];
        if self.rng.u8(..3) == 0 {
            // As NFS does.
            strace.extend(["-e", "inject=renameat2:error=EINVAL"]);
        }
        strace.truncate(if may_be_killed { usize::MAX } else { 0 });
        let mut command = self
            .homes
            .command_under(&strace, &format!("{} --json", way.words));
        let outcome = Outcome::from(command.output().unwrap());
        self.story
            .push(format!("{} {strace:?}: {outcome:?}", way.words));

        assert_eq!(way.from.snapshot(), sent, "the copy changed its source");
        self.check_nothing_is_lost();
        let after = view(way.to);
        for path in differing(&before, &after)
            .into_iter()
            .filter(|p| !self.is_contended(p))
        {
            let is_held = self.shaky.iter().any(|(shaky, _)| shaky == path);
            let is_sound = after.get(path).is_none_or(|new| {
                is_held
                    || expected
                        .get(path)
                        .is_some_and(|wanted| same_content(new, wanted))
            });
            assert!(
                is_sound,
                "{path:?} is a fragment, or replaced what it must not"
            );
        }
        if outcome.code.is_none() || outcome.stderr.contains("broke off") {
            self.tally.killed += 1;
            let touched = differing(&before, &after).into_iter().cloned();
            let mut touched: Vec<_> = touched.collect();
            let held = way
                .to
                .snapshot()
                .into_keys()
                .filter(|path| is_temporary(path));
            touched.extend(held.filter_map(|path| {
                let name = path.file_name()?.to_str()?.strip_prefix(".azsync-old.")?;
                Some(path.with_file_name(name))
            }));
            self.note_agreement(Some(&touched), push);
            self.shaky
                .extend(touched.into_iter().map(|path| (path, push)));
        } else {
            self.check_report(&outcome.json());
            self.check_later_time_wins(&sent, &before, &after);
            self.check_against(&expected, &after);
            self.shaky.retain(|(_, by_push)| *by_push != push);
            self.note_agreement(None, push);
        }
    }

    fn check_report(&self, report: &Value) {
        for note in report["notes"].as_array().unwrap() {
            let (kind, path) = (
                note["kind"].as_str().unwrap(),
                note["path"].as_str().unwrap(),
            );
            let is_fine = match kind {
                "conflict" => self.is_contended(Path::new(path)),
                _ => !["unreadable", "vanished", "changing", "unwritable"].contains(&kind),
            };
            assert!(is_fine, "{note}");
        }
    }

    /// After a push, a job sees what it would in the single folder. After a pull, so does the user.
    fn check_against(&mut self, expected: &Snapshot, after: &Snapshot) {
        for path in BTreeSet::from_iter(expected.keys().chain(after.keys())) {
            if self.is_contended(path) {
                self.tally.excused += 1;
            } else {
                self.tally.compared += 1;
                assert_eq!(after.get(path), expected.get(path), "{path:?}");
            }
        }
    }

    fn check_later_time_wins(&self, sent: &Snapshot, before: &Snapshot, after: &Snapshot) {
        for (path, theirs) in sent {
            let (Node::File { time: new, .. }, Some(mine @ Node::File { time: old, .. })) =
                (theirs, before.get(path))
            else {
                continue;
            };
            let is_new = |node| {
                self.backups
                    .iter()
                    .filter(|(at, had)| at == path && same_content(had, node))
                    .count()
                    == 1
                    && !self
                        .agreed
                        .get(path)
                        .is_some_and(|base| same_content(base, node))
            };
            let is_shaky = self.shaky.iter().any(|(shaky, _)| related(shaky, path));
            if is_new(theirs) && is_new(mine) && !same_content(theirs, mine) && !is_shaky {
                assert_eq!(
                    after.get(path),
                    Some(if new > old { theirs } else { mine }),
                    "{path:?}"
                );
            }
        }
    }

    fn check_nothing_is_lost(&self) {
        let both = [&self.homes.site, &self.homes.azure].map(Tree::everything);
        for (path, owed) in &self.owed {
            let is_it = |(at, node): (&PathBuf, &Node)| {
                let is_aside = at.starts_with(".azsync") || is_temporary(at);
                (at == path || is_aside) && same_content(node, owed)
            };
            assert!(
                both.iter().flatten().any(is_it),
                "{path:?} is lost: {owed:?}"
            );
        }
    }

    /// A killed copy agrees only on what it has touched.
    fn note_agreement(&mut self, touched: Option<&[PathBuf]>, push: bool) {
        let (site, azure) = (view(&self.homes.site), view(&self.homes.azure));
        let is_seen = |path: &PathBuf| touched.is_none_or(|touched| touched.contains(path));
        let on_neither = |path: &PathBuf| !site.contains_key(path) && !azure.contains_key(path);
        self.agreed
            .retain(|path, _| !(on_neither(path) && push && touched.is_none()));
        let equal = site
            .iter()
            .filter(|(path, node)| azure.get(*path) == Some(node));
        let equal = equal.filter(|(path, _)| is_seen(path));
        self.agreed
            .extend(equal.map(|(path, node)| (path.clone(), node.clone())));
        if touched.is_some() || !push || !self.shaky.is_empty() {
            return;
        }
        for top in self.contended.clone() {
            let top: PathBuf = top.iter().take(1).collect();
            let nodes = subtree(&site, &top);
            if nodes == subtree(&azure, &top) {
                self.contended.retain(|path| !path.starts_with(&top));
                self.one.apply(&Effect {
                    path: top,
                    nodes,
                    linked_to: None,
                });
            }
        }
    }

    fn run(&mut self) {
        for _ in 0..ROUNDS {
            // A job starts after a push, and its user may go on working while it runs.
            (0..self.rng.usize(..5)).for_each(|_| self.act(true));
            let is_killed = self.rng.u8(..4) == 0;
            self.copy(true, is_killed);
            for _ in 0..self.rng.usize(..4) {
                let is_user = self.rng.u8(..5) == 0;
                self.act(is_user);
            }
            if self.rng.u8(..4) > 0 {
                let is_killed = self.rng.u8(..4) == 0;
                self.copy(false, is_killed);
            }
            if !self.contended.is_empty() && self.rng.bool() {
                [false, true]
                    .into_iter()
                    .for_each(|push| self.copy(push, false));
            }
        }
        [true, false, true]
            .into_iter()
            .for_each(|push| self.copy(push, false));
        for words in ["pull ~", "push"] {
            let again = self.homes.run(&format!("{words} --json")).json();
            assert_eq!([&again["files"], &again["set_aside"]], [0, 0], "{again}");
        }
        // The user settles what is left in conflict.
        self.homes.ok("push --force");
        self.homes.ok("pull ~");
        self.check_nothing_is_lost();
        let (site, azure) = (self.homes.site.snapshot(), self.homes.azure.snapshot());
        for path in differing(&site, &azure) {
            let both = site.get(path).zip(azure.get(path));
            assert!(
                both.is_some_and(|(a, b)| same_content(a, b)),
                "{path:?}: {both:?}"
            );
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}\ncontended: {:?}", self.story.join("\n"), self.contended);
        }
    }
}

#[test]
fn two_homes_behave_as_one_folder_and_lose_nothing_whenever_a_copy_is_killed() {
    let seeds = std::env::var("AZSYNC_SEEDS").unwrap_or("0..20".into());
    let (first, last) = seeds.split_once("..").unwrap();
    let seeds = first.parse::<u64>().unwrap()..last.parse().unwrap();
    let mut total = Tally::default();
    for seed in seeds.clone() {
        let run = || {
            let mut world = World::new(seed);
            world.run();
            world.tally
        };
        let tally = std::panic::catch_unwind(run).unwrap_or_else(|_| panic!("with seed {seed}"));
        total.killed += tally.killed;
        total.compared += tally.compared;
        total.excused += tally.excused;
    }
    eprintln!("{total:?}");
    // Or little is being tested.
    assert!(
        total.killed >= seeds.count() && total.compared > total.excused,
        "{total:?}"
    );
}
