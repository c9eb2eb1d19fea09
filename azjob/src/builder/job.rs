//! Turns a form into a job that its queue can run, or into everything that is wrong with it.

use std::collections::BTreeMap;

use azburst_model::Tasks;
use azburst_policy::credit::Ask;
use azburst_policy::request::{Account, GpuAsk, MachineRange, Memory, Per, Request, TimeLimit};
use azburst_policy::{Period, Size, limits};

use super::clean_up;
use super::form::{FIELDS, Form, Kind};
use crate::catalog::{Catalog, Entry};

/// Slurm's largest MaxArraySize.
const LAST_TASK: u32 = 4_000_000;
const LONGEST_ANSWER: usize = 4000;

pub struct JobSpec<'a> {
    pub kind: Kind,
    pub entry: &'a Entry,
    pub account: String,
    pub name: String,
    pub cores: u32,
    pub gpus: u32,
    pub memory: Option<Size>,
    pub time: Period,
    /// As typed, and how many they are.
    pub tasks: Option<(String, u64)>,
    /// The answers that are text, or their defaults, by their fields' names.
    words: BTreeMap<&'static str, String>,
}

/// Each with the field that it is about, if it is about one.
pub type Problems = Vec<(Option<&'static str>, String)>;

/// The queue that was named, or else the first that suits the kind.
pub fn queue_for<'a>(form: &Form, catalog: &'a Catalog) -> Result<&'a Entry, String> {
    let (kind, queues) = (form.kind.unwrap_or_default(), || catalog.queues.iter());
    let name = form.resources.queue.as_deref().unwrap_or_default().trim();
    if name.is_empty() {
        let fits = |entry: &&Entry| JobSpec::in_queue(form, entry).is_ok();
        let suits = |entry: &&Entry| match kind {
            Kind::Gpu => entry.queue.gpus > 0,
            Kind::Lab => entry.queue.interactive,
            _ => true,
        };
        // A GPU's price and Spot's evictions are not to be had by default.
        let mut plain_first = Vec::from_iter(queues().filter(suits));
        plain_first.sort_by_key(|entry| (entry.queue.gpus > 0, entry.queue.spot));
        let found = plain_first.iter().copied().find(fits);
        let found = found.or(plain_first.first().copied());
        return found.ok_or_else(|| match kind {
            Kind::Gpu => "No Azure queue of this site has GPUs.".into(),
            Kind::Lab => "No Azure queue of this site allows interactive work. \
                          `azjob new notebook` runs a notebook as a batch job."
                .into(),
            _ => "This site has no Azure queue.".into(),
        });
    }
    let found = catalog.get(name);
    let found =
        found.or_else(|| queues().find(|entry| entry.name.as_str().eq_ignore_ascii_case(name)));
    found.ok_or_else(|| {
        let names = Vec::from_iter(queues().map(|entry| entry.name.as_str())).join(", ");
        format!("There is no Azure queue {name:?}. The queues are: {names}.")
    })
}

/// What a field means when it is left empty, by its name.
pub fn defaults(kind: Kind, entry: &Entry) -> BTreeMap<&'static str, String> {
    let queue = &entry.queue;
    let name = Kind::choices().find(|(choice, ..)| *choice == kind);
    let cores = if matches!(kind, Kind::Openmp | Kind::Mpi) {
        queue.cores
    } else {
        1
    };
    let (mut time, mut command) = (queue.default_time(), "./program");
    match kind {
        Kind::CleanUp => (time, command) = (time.min(Period::from_minutes(10)), ""),
        Kind::Array => command = "./program \"input-$SLURM_ARRAY_TASK_ID.txt\"",
        _ => {}
    }
    let account = queue.accounts.first().cloned().unwrap_or_default();
    BTreeMap::from([
        ("queue", entry.name.to_string()),
        ("account", account),
        ("name", name.map_or("jupyter".into(), |(_, name, _)| name)),
        ("tasks", "1-10".into()),
        ("cores", cores.to_string()),
        ("gpus", u8::from(kind == Kind::Gpu).to_string()),
        ("time", time.to_string()),
        ("image", "image.sif".into()),
        ("notebook", "notebook.ipynb".into()),
        ("command", command.into()),
    ])
}

impl<'a> JobSpec<'a> {
    pub fn new(form: &Form, catalog: &'a Catalog) -> Result<Self, Problems> {
        let entry = queue_for(form, catalog).map_err(|why| vec![(Some("queue"), why)])?;
        Self::in_queue(form, entry)
    }

    fn in_queue(form: &Form, entry: &'a Entry) -> Result<Self, Problems> {
        let (kind, mut form) = (form.kind.unwrap_or_default(), form.clone());
        let mut answers = Answers {
            words: defaults(kind, entry),
            problems: Vec::new(),
        };
        for field in &FIELDS {
            let typed = (field.slot)(&mut form).take().unwrap_or_default();
            // A folder's name may end in a space, and without it is another folder's.
            let is_exact = field.name == "folder" && !typed.trim().is_empty();
            let typed = if is_exact { &typed } else { typed.trim() };
            answers.take(field.name, typed, (field.applies)(kind));
        }
        let job = Self {
            kind,
            entry,
            account: answers.read("account", plain_word),
            name: answers.read("name", plain_word),
            cores: answers.read("cores", |text| count(text, 1)).max(1),
            gpus: answers.read("gpus", |text| count(text, (kind == Kind::Gpu).into())),
            memory: answers.read("memory", |text| match text {
                "" => Ok(None),
                text => text.parse().map(Some),
            }),
            time: answers.read("time", time_limit),
            tasks: answers.read("tasks", |text| {
                (kind == Kind::Array).then(|| tasks(text)).transpose()
            }),
            words: {
                if kind == Kind::CleanUp {
                    let folder = answers.read("folder", |typed| {
                        clean_up::folder(typed, form.reader.as_ref())
                    });
                    answers.words.insert("folder", folder);
                }
                answers.words
            },
        };
        let mut problems = answers.problems;
        let breaches = limits::judge(&job.request(), &entry.queue).into_iter();
        problems.extend(breaches.map(|breach| (None, breach.explain(&entry.name, &entry.queue))));
        if problems.is_empty() {
            Ok(job)
        } else {
            Err(problems)
        }
    }

    pub fn word(&self, field: &str) -> &str {
        self.words.get(field).map_or("", String::as_str)
    }

    /// Tasks, and the cores of each.
    pub fn layout(&self) -> (u32, u32) {
        match self.kind {
            Kind::Mpi => (self.cores, 1),
            _ => (1, self.cores),
        }
    }

    /// What the plugin will read from the script's directives.
    fn request(&self) -> Request {
        let (tasks, cores_per_task) = self.layout();
        Request {
            interactive: self.kind == Kind::Lab,
            account: (!self.account.is_empty()).then(|| Account::named(&self.account)),
            time: Some(TimeLimit::Limited(self.time)),
            machines: Some(MachineRange {
                least: 1,
                most: Some(1),
            }),
            tasks: Some(tasks),
            cores_per_task: (cores_per_task > 1).then_some(cores_per_task),
            memory: self.memory.map(Memory::PerMachine),
            gpus: Vec::from_iter((self.gpus > 0).then(|| GpuAsk {
                option: format!("--gpus-per-node={}", self.gpus),
                per: Per::Machine,
                kind: None,
                count: self.gpus.into(),
            })),
            ..Request::default()
        }
    }

    /// For an array, one task's.
    pub fn ask(&self) -> Ask {
        Ask::of(&self.request(), &self.entry.name, &self.entry.queue).expect("a job has an account")
    }
}

struct Answers {
    words: BTreeMap<&'static str, String>,
    problems: Problems,
}

impl Answers {
    fn take(&mut self, field: &'static str, typed: &str, applies: bool) {
        let problem = match typed {
            "" => return,
            _ if !applies => "this kind of job has none",
            _ if typed.len() > LONGEST_ANSWER => "keep it under 4,000 bytes",
            _ if typed.contains(|c: char| c.is_control() && c != '\t') => "keep it to one line",
            _ => return drop(self.words.insert(field, typed.into())),
        };
        self.complain(field, problem);
    }

    fn read<T: Default>(
        &mut self,
        field: &'static str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> T {
        parse(self.words.get(field).map_or("", String::as_str)).unwrap_or_else(|problem| {
            self.complain(field, &problem);
            T::default()
        })
    }

    fn complain(&mut self, name: &'static str, problem: &str) {
        let field = FIELDS.iter().find(|field| field.name == name);
        let label = field.map_or(name, |field| field.label);
        self.problems
            .push((Some(name), format!("{label}: {problem}.")));
    }
}

/// A directive has no quoting that every release reads alike.
fn plain_word(text: &str) -> Result<String, String> {
    let is_plain = |c: char| c.is_alphanumeric() || "-_.+".contains(c);
    match text.chars().all(is_plain) {
        true => Ok(text.into()),
        false => Err("use only letters, digits and - _ . +".into()),
    }
}

fn count(text: &str, least: u32) -> Result<u32, String> {
    let count = text.parse().ok().filter(|count| *count >= least);
    count.ok_or(format!("give a whole number, {least} or more"))
}

/// Slurm rounds up to minutes, and takes zero for no limit.
fn time_limit(text: &str) -> Result<Period, String> {
    match text.parse::<Period>()?.minutes() {
        0 => Err("give a minute or more".into()),
        minutes => Ok(Period::from_minutes(minutes)),
    }
}

fn tasks(text: &str) -> Result<(String, u64), String> {
    let text = text.replace(' ', "");
    let number = |text: &str| text.parse::<u32>().ok().filter(|it| *it <= LAST_TASK);
    let in_range = text
        .split([',', '-', ':', '%'])
        .all(|it| number(it).is_some());
    let mut ends = text
        .split([',', ':', '%'])
        .filter_map(|range| range.split_once('-'));
    let upwards = ends.all(|(first, last)| number(first) <= number(last));
    // A step is counted here, not spelt out, so that no range can take much memory.
    let list = text.split('%').next().unwrap_or_default().split(',');
    let counts = list.map(|item| {
        let (range, step) = item.split_once(':').unwrap_or((item, "1"));
        let step = step.parse::<u64>().ok().filter(|step| *step > 0)?;
        Some(range.parse::<Tasks>().ok()?.count().div_ceil(step))
    });
    match counts.sum::<Option<u64>>() {
        Some(count) if in_range && upwards => Ok((text, count)),
        _ => Err("give them like 1-100, 1,5,9, 0-20:2, or 1-100%10 for ten at a time".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_arrays_tasks_are_counted_as_slurm_would() {
        let counts = ["1-100", "1, 5, 9", "0-20:2", "1-100%10"].map(|text| tasks(text).unwrap().1);
        assert_eq!(counts, [100, 3, 11, 100]);
        for text in ["9-1", "1-", "a", "1-9:0", "1-4000001", "1-3;x"] {
            assert!(tasks(text).is_err(), "{text}");
        }
    }
}
