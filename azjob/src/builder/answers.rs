//! Reads each field of a form once, before any queue is thought of.

use std::collections::BTreeMap;

use azburst_policy::{Period, Size};

use super::form::{FIELDS, Field, Form, Kind};
use super::remarks::Remarks;
use super::tasks::TaskList;
use super::{clean_up, needs, shell};
use crate::catalog::Catalog;

const LONGEST_LINE: usize = 4000;
const LONGEST_LINES: usize = 16_000;
/// A job's name is also its script's.
const LONGEST_NAME: usize = 200;
/// The plugin's limit.
const LONGEST_WAIT: Period = Period::from_minutes(365 * 24 * 60);

/// A field that cannot be read counts as empty. `None` is for the queue to fill in.
#[derive(Clone)]
pub struct Answers {
    pub kind: Kind,
    pub queue: Option<String>,
    pub account: Option<String>,
    pub name: String,
    pub folder: String,
    pub tasks: Option<TaskList>,
    pub gpus: u32,
    pub cores: Option<u32>,
    pub memory: Option<Size>,
    pub time: Option<Period>,
    pub image: String,
    pub notebook: String,
    pub setup: String,
    pub command: String,
    pub needs: Vec<String>,
    pub try_first: Option<String>,
    pub burst_after: Option<Period>,
}

/// What a field means when it is left empty, where every queue agrees.
pub fn defaults(kind: Kind) -> BTreeMap<&'static str, String> {
    let name = Kind::choices().find(|(choice, ..)| *choice == kind);
    let command = match kind {
        Kind::Array => "./program \"input-$SLURM_ARRAY_TASK_ID.txt\"",
        _ => "./program",
    };
    BTreeMap::from([
        ("name", name.map_or("jupyter".into(), |(_, name, _)| name)),
        ("tasks", "1-10".into()),
        ("gpus", u8::from(kind == Kind::Gpu).to_string()),
        ("image", "image.sif".into()),
        ("notebook", "notebook.ipynb".into()),
        ("command", command.into()),
    ])
}

impl Answers {
    pub fn read(form: &Form, catalog: &Catalog, remarks: &mut Remarks) -> Self {
        let kind = form.kind.unwrap_or_default();
        let mut texts = Texts::of(form.clone(), remarks);
        let as_it_is = |text: &str| Ok(text.to_owned());
        let setup = texts.read("setup", |it| shell::check(it, "").map(|()| it.to_owned()));
        let setup = setup.unwrap_or_default();
        let folder = |typed: &str| clean_up::folder(typed, form.reader.as_ref());
        let gpus = texts.read("gpus", |text| count(text, (kind == Kind::Gpu).into()));
        Self {
            kind,
            queue: texts.read("queue", as_it_is),
            account: texts.read("account", plain_word),
            name: texts.read("name", plain_word).unwrap_or_default(),
            folder: texts.read("folder", folder).unwrap_or_default(),
            tasks: texts.read("tasks", |text| TaskList::parse(text, &catalog.rules)),
            // Whoever mistypes a count wants GPUs all the same.
            gpus: gpus.unwrap_or((kind != Kind::CleanUp).into()),
            cores: texts.read("cores", |text| count(text, 1)),
            memory: texts.read("memory", memory),
            time: texts.read("time", time_limit),
            image: texts.read("image", as_it_is).unwrap_or_default(),
            notebook: texts.read("notebook", as_it_is).unwrap_or_default(),
            command: (texts.read("command", |it| command(it, kind, &setup))).unwrap_or_default(),
            setup,
            needs: (texts.read("needs", |it| needs::parse(it, &catalog.project_dirs)))
                .unwrap_or_default(),
            try_first: texts.read("try-first", partitions),
            burst_after: texts.read("burst-after", wait),
        }
    }
}

/// The fields that apply, as typed or by default.
struct Texts<'a> {
    by_field: BTreeMap<&'static str, String>,
    remarks: &'a mut Remarks,
}

impl<'a> Texts<'a> {
    fn of(mut form: Form, remarks: &'a mut Remarks) -> Self {
        let kind = form.kind.unwrap_or_default();
        let (mut by_field, mut defaults) = (BTreeMap::new(), defaults(kind));
        // It has no default, and is refused if it stays empty.
        defaults.insert("folder", String::new());
        for field in &FIELDS {
            let typed = (field.slot)(&mut form).take().unwrap_or_default();
            let text = match (typed.trim().is_empty(), (field.applies)(kind)) {
                (true, applies) => Ok(defaults.remove(field.name).filter(|_| applies)),
                (false, true) => tidy(field, &typed).map(Some),
                (false, false) => Err("this kind of job has none".into()),
            };
            match text {
                Ok(text) => by_field.extend(text.map(|text| (field.name, text))),
                Err(problem) => remarks.refuse(field.name, problem),
            }
        }
        Self { by_field, remarks }
    }

    fn read<T>(
        &mut self,
        field: &'static str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Option<T> {
        let parsed = parse(self.by_field.get(field)?);
        parsed.map_err(|why| self.remarks.refuse(field, why)).ok()
    }
}

fn tidy(field: &Field, typed: &str) -> Result<String, String> {
    let typed = typed.replace("\r\n", "\n").replace('\r', "\n");
    // A folder's name may end in a space, and without it is another folder's.
    let text = if field.name == "folder" {
        &typed
    } else {
        typed.trim()
    };
    let longest = if field.has_lines() {
        LONGEST_LINES
    } else {
        LONGEST_LINE
    };
    if text.len() > longest {
        Err(format!("keep it to {longest} bytes"))
    } else if text.contains('\n') && !field.has_lines() {
        Err("keep it to one line".into())
    } else if text.contains(|c: char| c.is_control() && !"\t\n".contains(c)) {
        Err("it has a control character in it. Type it again".into())
    } else {
        Ok(text.into())
    }
}

fn plain_word(text: &str) -> Result<String, String> {
    let is_plain = |c: char| c.is_alphanumeric() || "-_.+".contains(c);
    match text.chars().all(is_plain) {
        true if text.len() > LONGEST_NAME => Err(format!("keep it to {LONGEST_NAME} bytes")),
        true => Ok(text.into()),
        false => Err("use only letters, digits and - _ . +".into()),
    }
}

fn partitions(text: &str) -> Result<String, String> {
    let names = text.split([',', ' ']).filter(|name| !name.is_empty());
    let names = names.map(plain_word).collect::<Result<Vec<_>, _>>()?;
    let list = (!names.is_empty()).then(|| names.join(","));
    list.ok_or("name a partition of the site's".into())
}

fn count(text: &str, least: u32) -> Result<u32, String> {
    let count = text.parse().ok().filter(|count| *count >= least);
    count.ok_or(format!("give a whole number, {least} or more"))
}

/// Slurm counts whole megabytes, and takes zero for all of a machine's.
fn memory(text: &str) -> Result<Size, String> {
    let bytes = text.parse::<Size>()?.bytes();
    if bytes < 1 << 20 && text.contains(|c| ('1'..='9').contains(&c)) {
        return Err("give 1M or more, such as 500M or 4G".into());
    }
    Ok(Size::from_megabytes(bytes.div_ceil(1 << 20)))
}

/// Slurm rounds up to minutes, and takes zero for no limit.
fn time_limit(text: &str) -> Result<Period, String> {
    match text.parse::<Period>()?.minutes() {
        0 => Err("give a minute or more".into()),
        minutes => Ok(Period::from_minutes(minutes)),
    }
}

fn wait(text: &str) -> Result<Period, String> {
    let wait = text.parse().map(Period::from_minutes).or(text.parse());
    let wait = wait.ok().filter(|wait| *wait <= LONGEST_WAIT);
    wait.ok_or("give minutes, or a time like 2h, of a year at most".into())
}

fn command(lines: &str, kind: Kind, setup: &str) -> Result<String, String> {
    shell::check(lines, setup)?;
    let programs = shell::programs(lines);
    if programs.is_empty() {
        return Err("it has only comments, so the job would run nothing".into());
    }
    let launchers: &[&str] = match kind {
        Kind::Mpi => &["mpirun", "mpiexec", "srun"],
        Kind::Apptainer => &["apptainer", "singularity"],
        _ => &[],
    };
    match programs.iter().find(|it| launchers.contains(&it.as_str())) {
        Some(own) => Err(format!(
            "leave out {own}. The script starts it with {}",
            launchers[0]
        )),
        None => Ok(lines.into()),
    }
}
