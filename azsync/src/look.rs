//! `azsync ls`, `tail` and `verify`.

use std::io::{self, Write};
use std::time::Duration;

use azburst_copier::{Doubt, Error, Kind, Listed, Printable, RelPath, Result, Tail, verify};
use azburst_policy::Size;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::args::TailArgs;
use crate::terminal::{local_time, say, warn};
use crate::{Context, Exit};

const TAIL_PAUSE: Duration = Duration::from_millis(500);

impl Context {
    pub fn list(&self, path: RelPath) -> Result<Exit> {
        let entries = azburst_copier::list(&self.site, &self.remote, path.clone())?;
        let total: azburst_copier::Amount = entries.iter().map(|entry| entry.amount).sum();
        if self.json {
            let entries: Value = entries.iter().map(entry_json).collect();
            say(
                json!({"folder": path.in_home(), "files": total.files, "bytes": total.bytes, "entries": entries}),
            );
        } else {
            entries.iter().map(entry_line).for_each(say);
            say(format_args!("{} in Azure: {total}", path.in_home()));
        }
        Ok(Exit::Done)
    }

    pub fn tail(&self, args: &TailArgs) -> Result<Exit> {
        let path = self.site.locate(&args.file)?;
        if self.json {
            return Err(Error::Usage(
                "tail prints the file as it is, so it has no --json".into(),
            ));
        }
        let mut tail = Tail::open(&self.site, &self.remote, path.clone())?;
        let mut bytes = match tail.read()? {
            Some(text) => last_lines(&text.bytes, args.lines).to_vec(),
            None if args.follow => {
                warn(format_args!(
                    "Waiting for {} to appear in Azure.",
                    path.in_home()
                ));
                Vec::new()
            }
            None => return Err(Error::not_in_azure(&path)),
        };
        let mut output = io::stdout();
        let mut print = |bytes: &[u8]| output.write_all(bytes).and_then(|()| output.flush());
        // Ends quietly when the reader has gone.
        while print(&bytes).is_ok() && args.follow {
            if bytes.is_empty() {
                std::thread::sleep(TAIL_PAUSE);
            }
            bytes = tail.read()?.map(|text| text.bytes).unwrap_or_default();
        }
        Ok(Exit::Done)
    }

    pub fn verify(&self, path: RelPath) -> Result<Exit> {
        let compare = || verify(&self.site, &self.remote, path.clone());
        let (verdict, jobs) = self.jobs_during(std::slice::from_ref(&path), compare)?;
        let (folder, same) = (path.in_home(), verdict.same);
        let doubts = verdict.doubts.iter().map(doubt_line);
        let safe = verdict.doubts.is_empty() && jobs.are_none();
        if self.json {
            let notes = doubts_json(&verdict.doubts);
            say(
                json!({"folder": folder, "safe_to_remove": safe, "files": same.files, "bytes": same.bytes, "notes": notes, "jobs": jobs.json()}),
            );
        } else if safe {
            say(format_args!(
                "Azure's copy of {folder} is safe to remove: the site has all that it holds ({same})."
            ));
        } else if let Some(objection) = jobs.objection() {
            doubts.chain(jobs.lines()).for_each(say);
            say(format_args!(
                "Azure's copy of {folder} is NOT safe to remove: {objection}. Verify it again later."
            ));
        } else {
            doubts.for_each(say);
            say(format_args!(
                "Azure's copy of {folder} is NOT safe to remove: {} of its {} files are not at the \
                 same path here. `azsync pull` fetches what is only in Azure, a skipped file by its \
                 own name, and `azsync pull FILE --dated` saves one that differs.",
                verdict.doubts.len(),
                verdict.doubts.len() as u64 + same.files
            ));
        }
        Ok(Exit::done_if(safe))
    }
}

pub fn doubts_json(doubts: &[(Doubt, RelPath)]) -> Value {
    let object =
        |(doubt, path): &(Doubt, RelPath)| json!({"kind": doubt, "path": path.to_string()});
    doubts.iter().map(object).collect()
}

pub fn doubt_line((doubt, path): &(Doubt, RelPath)) -> String {
    match doubt {
        Doubt::OnlyInAzure => format!("only in Azure: {path}"),
        Doubt::Differs => format!("differs: {path}"),
        Doubt::NotCompared => {
            format!("not compared: {path} (unreadable, changing or not a plain file)")
        }
    }
}

fn modified(entry: &Listed) -> Option<Timestamp> {
    Timestamp::from_second(entry.stamp.seconds).ok()
}

fn entry_line(entry: &Listed) -> String {
    let (size, name) = (Size::from_bytes(entry.amount.bytes), Printable(&entry.name));
    let time = modified(entry).map(|time| local_time(time, "%F %R"));
    let suffix = match (entry.stamp.kind, entry.amount.files) {
        (Kind::Folder, 1) => "/  (1 file)".into(),
        (Kind::Folder, files) => format!("/  ({files} files)"),
        (Kind::Link, _) => "@".into(),
        (Kind::Skipped | Kind::Unknown, _) => "  (unreadable, or not a plain file)".into(),
        (Kind::File, _) => String::new(),
    };
    format!("{size:>9}  {:16}  {name}{suffix}", time.unwrap_or_default())
}

fn entry_json(entry: &Listed) -> Value {
    let kind = match entry.stamp.kind {
        Kind::File => "file",
        Kind::Folder => "folder",
        Kind::Link => "link",
        Kind::Skipped | Kind::Unknown => "other",
    };
    json!({
        "name": Printable(&entry.name).to_string(),
        "kind": kind,
        "files": entry.amount.files,
        "bytes": entry.amount.bytes,
        "modified": modified(entry),
    })
}

fn last_lines(text: &[u8], count: usize) -> &[u8] {
    let lines = text.split_inclusive(|&byte| byte == b'\n').rev();
    &text[text.len() - lines.take(count).map(<[u8]>::len).sum::<usize>()..]
}
