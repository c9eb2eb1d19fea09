//! What a job needs of the project folders: what `--needs` says, and what its script names besides.

use std::collections::{BTreeSet, VecDeque};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use azburst_policy::projects::{Projects, Trail, reaches};
use azburst_policy::script_paths::{named_in, refusal_for, staged_by_nextflow};
use azburst_policy::user_home::UserHome;

use crate::Refusal;
use crate::boundary::{self, Options, OwnOption};

const MOST_READ: u64 = 1 << 20;
const MOST_NAMED: usize = 5;

/// They must fit in one errand.
const LONGEST_NEEDS: usize = 32 << 10;

/// If the working directory takes longer to search for links, the gate judges the script.
const LINK_SEARCH_TIME: Duration = Duration::from_millis(300);

/// salloc leaves it unset.
pub fn working_directory(options: &Options) -> PathBuf {
    let chdir = options.value(c"chdir").filter(|folder| !folder.is_empty());
    std::path::absolute(chdir.unwrap_or(".".into())).unwrap_or_default()
}

/// Absolute. No shell has read a directive, so `~` and the user's name are filled in here.
pub fn named(options: &Options) -> Vec<String> {
    let typed = boundary::all_given(OwnOption::Needs);
    let Some(Ok(home)) = (!typed.is_empty()).then(UserHome::of_current_user) else {
        return Vec::new();
    };
    let folder = working_directory(options);
    let absolute = |typed: &str| {
        let steps = Path::new(typed).iter().enumerate();
        let steps = steps.map(|(at, step)| match step.to_str() {
            Some("~" | "$HOME" | "${HOME}") if at == 0 => home.path.as_os_str(),
            Some("%u" | "$USER" | "${USER}") => home.user.as_ref(),
            _ => step,
        });
        folder
            .join(PathBuf::from_iter(steps))
            .to_string_lossy()
            .trim_end_matches('/')
            .into()
    };
    let all = typed.iter().map(|it| it.trim()).filter(|it| !it.is_empty());
    BTreeSet::from_iter(all.map(absolute)).into_iter().collect()
}

pub fn check_length(needs: &[String]) -> Result<(), Refusal> {
    match needs.iter().map(|need| need.len() + 3).sum::<usize>() > LONGEST_NEEDS {
        true => Err(vec![
            "--needs can name 32 kB of paths. Name their folder instead.".into(),
        ]),
        false => Ok(()),
    }
}

/// Slurm does not show a plugin the script, so one that comes through a pipe is left to the gate.
fn script(options: &Options) -> Option<String> {
    let read = |path: PathBuf| {
        let mut bytes = Vec::new();
        let file = path.is_file().then(|| File::open(path))?.ok()?;
        file.take(MOST_READ).read_to_end(&mut bytes).ok()?;
        bytes
            .starts_with(b"#!")
            .then(|| String::from_utf8_lossy(&bytes).into_owned())
    };
    let files = std::env::args_os()
        .skip(1)
        .chain(["/proc/self/fd/0".into()]);
    (options.text(c"wrap")).or_else(|| files.map(PathBuf::from).find_map(read))
}

/// Refuses a script that cannot do without a project's path that it will lack. It adds to `needs` what
/// Nextflow will stage. Where `folder` is the home, whose links are not all followed, it also adds those
/// that the script goes through.
pub fn check_script(
    options: &Options,
    (home, projects): (&UserHome, &Projects),
    folder: &Path,
    needs: &mut Vec<String>,
) -> Refusal {
    let script = script(options).unwrap_or_default();
    let mut lacking = Vec::new();
    let given = needs.iter().map(Path::new).chain([folder]);
    let mut has = BTreeSet::from_iter(given.flat_map(|path| projects.needed_for(path)));
    for path in staged_by_nextflow(&script, folder) {
        let taken = projects.needed_for(&path);
        let is_had = |real: &PathBuf| real.ancestors().any(|above| has.contains(above));
        if path.exists() && !taken.iter().all(is_had) {
            needs.push(path.to_string_lossy().into_owned());
            has.extend(taken);
        }
    }
    if let Err(refusal) = check_length(needs) {
        return refusal;
    }
    for named in named_in(&script, &home.user, &home.path, folder) {
        let Trail { links, end } = Trail::to(&named.path);
        let mut taken = links.iter().chain([&end]).filter(|it| projects.has(it));
        if !projects.has(&end) || taken.all(|real| reaches(&has, real)) {
            continue;
        }
        let is_by_own_link = links.iter().any(|link| link.starts_with(folder));
        if is_by_own_link && folder == home.real_path {
            let existing = named.path.ancestors().find(|it| it.exists());
            let existing = existing.filter(|it| !projects.needed_for(it).is_empty());
            has.extend(existing.iter().flat_map(|it| projects.needed_for(it)));
            needs.extend(existing.map(|it| it.to_string_lossy().into_owned()));
        } else if named.is_sure && !is_by_own_link {
            lacking.push(named.path);
        }
    }
    if lacking.is_empty() {
        return Refusal::new();
    }
    if folder != home.real_path {
        let Some(linked) = behind_links(folder, projects) else {
            return Refusal::new();
        };
        has.extend(linked);
    }
    lacking.retain(|path| {
        !projects
            .needed_for(path)
            .iter()
            .all(|real| reaches(&has, real))
    });
    let sentences = BTreeSet::from_iter(lacking.iter().map(|path| {
        let existing = path.ancestors().find(|it| it.exists());
        refusal_for(path, existing.unwrap_or(path))
    }));
    sentences.into_iter().take(MOST_NAMED).collect()
}

fn behind_links(folder: &Path, projects: &Projects) -> Option<Vec<PathBuf>> {
    let (mut folders, mut found) = (VecDeque::from([folder.to_owned()]), Vec::new());
    let began = Instant::now();
    while let Some(folder) = folders.pop_front() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            match entry.file_type() {
                _ if began.elapsed() > LINK_SEARCH_TIME => return None,
                Ok(kind) if kind.is_dir() => folders.push_back(entry.path()),
                Ok(kind) if kind.is_symlink() => found.extend(projects.needed_for(&entry.path())),
                _ => {}
            }
        }
    }
    Some(found)
}
