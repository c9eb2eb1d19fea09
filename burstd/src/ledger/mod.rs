//! The ledger: credit, charges, machines and prices, in one SQLite file.
//!
//! Whoever needs it opens it for that one task. So the admin's commands need no daemon, and the
//! daemon notices a file that was removed or put back.

mod attempts;
mod boots;
mod charges;
mod credit;
mod machines;
mod prices;
mod reservations;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use azburst_policy::Config;
use jiff::Timestamp;
use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior};

pub use charges::Usage;
pub use credit::{Change, Grant};
pub use machines::{MachineRecord, Spending};
pub use prices::day_of;

const VERSION: u32 = 3;

/// Writers take turns, and none needs more than a fraction of this.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Ledger(Connection);

fn path(config: &Config) -> PathBuf {
    config.burstd.state_dir.join("ledger.sqlite")
}

impl Ledger {
    /// Makes an empty ledger, unless there is one. It appears whole or not at all.
    pub fn create(config: &Config) -> Result<()> {
        let (folder, path) = (&config.burstd.state_dir, path(config));
        if path.try_exists()? {
            return Ok(());
        }
        let make = || -> Result<()> {
            // A lost ledger's log would be played into the new one.
            for extension in ["sqlite-wal", "sqlite-shm"] {
                let _ = std::fs::remove_file(path.with_extension(extension));
            }
            let (file, owner) = (tempfile::NamedTempFile::new_in(folder)?, folder.metadata()?);
            let database = Connection::open(file.path())?;
            let now = Timestamp::now().as_second();
            database.execute_batch(&format!(
                "BEGIN; {} INSERT INTO ledger VALUES ({now}, {now});
                 PRAGMA user_version = {VERSION}; COMMIT;",
                include_str!("schema.sql")
            ))?;
            database.close().map_err(|(_, error)| error)?;
            chown(file.path(), Some(owner.uid()), Some(owner.gid()))?;
            file.persist_noclobber(&path)?;
            Ok(File::open(folder)?.sync_all()?)
        };
        make().with_context(|| format!("cannot make the ledger, {}", path.display()))?;
        Self::open(config).map(drop)
    }

    pub fn open(config: &Config) -> Result<Self> {
        let path = path(config);
        let shown = path.display();
        let exists = path.try_exists().with_context(|| {
            format!("cannot reach {shown}. Run this on the controller, as root or SlurmUser")
        })?;
        ensure!(
            exists,
            "there is no ledger at {shown}. On the controller, put a backup there, or start an \
             empty one with `burstd init`"
        );
        let open = || -> Result<Connection> {
            let database = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            database.busy_timeout(BUSY_TIMEOUT)?;
            let version = version_of(&database)?;
            ensure!(version != 0, "it is not a ledger. Put a backup there");
            ensure!(
                version <= VERSION,
                "it is from a later burstd (format {version}). Run that one"
            );
            // With a write-ahead log, a long report holds up no charge.
            database.pragma_update(None, "journal_mode", "wal")?;
            database.pragma_update(None, "synchronous", "full")?;
            if version < VERSION {
                migrate(&database)?;
            }
            Ok(database)
        };
        let database = open().with_context(|| format!("cannot use the ledger, {shown}"))?;
        Ok(Self(database))
    }

    /// Runs `change` as one transaction.
    pub fn write<T>(&self, change: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let transaction = Transaction::new_unchecked(&self.0, TransactionBehavior::Immediate)?;
        let result = change(self)?;
        transaction.commit()?;
        Ok(result)
    }

    /// Runs `look` on the ledger as it is at one moment.
    pub fn read<T>(&self, look: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let _snapshot = self.0.unchecked_transaction()?;
        look(self)
    }

    /// A consistent copy, even while burstd writes. It replaces `to` only when it is whole.
    pub fn back_up(&self, to: &Path) -> Result<()> {
        let copy = || -> Result<()> {
            let to = std::path::absolute(to)?;
            let in_use = self.0.path().map(Path::new);
            ensure!(
                to.canonicalize().ok().as_deref() != in_use,
                "that is the ledger itself"
            );
            let file = tempfile::NamedTempFile::new_in(to.parent().context("it is a folder")?)?;
            let name = file.path().to_str().context("its path is not UTF-8")?;
            self.0.execute("VACUUM INTO ?1", [name])?;
            file.as_file().sync_all()?;
            Ok(file.persist(to).map(drop)?)
        };
        copy().with_context(|| format!("cannot write {}", to.display()))
    }

    /// When the ledger began, and up to when Slurm's accounts have been searched for attempts.
    pub fn coverage(&self) -> Result<(Timestamp, Timestamp)> {
        let both = |row: &rusqlite::Row| Ok((time(row.get(0)?), time(row.get(1)?)));
        Ok(self
            .0
            .query_row("SELECT began, swept FROM ledger", [], both)?)
    }

    pub fn set_swept(&self, until: Timestamp) -> Result<()> {
        self.run("UPDATE ledger SET swept = ?1", [until.as_second()])
            .map(drop)
    }

    /// How many rows it changed.
    fn run(&self, sql: &str, parameters: impl rusqlite::Params) -> Result<usize> {
        Ok(self.0.prepare_cached(sql)?.execute(parameters)?)
    }

    fn rows<T>(
        &self,
        sql: &str,
        parameters: impl rusqlite::Params,
        read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = self.0.prepare_cached(sql)?;
        let rows = statement.query_map(parameters, read)?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}

fn version_of(database: &Connection) -> rusqlite::Result<u32> {
    database.pragma_query_value(None, "user_version", |row| row.get(0))
}

/// In one transaction, so that a crash leaves the old version whole.
fn migrate(database: &Connection) -> rusqlite::Result<()> {
    let transaction = Transaction::new_unchecked(database, TransactionBehavior::Immediate)?;
    // Another process may have been first.
    let version = version_of(database)?;
    for (from, step) in (1..).zip([include_str!("from-1.sql"), include_str!("from-2.sql")]) {
        if (1..=from).contains(&version) {
            database.execute_batch(step)?;
            database.pragma_update(None, "user_version", from + 1)?;
        }
    }
    transaction.commit()
}

fn time(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap_or_default()
}

fn seconds(time: Option<Timestamp>) -> Option<i64> {
    time.map(Timestamp::as_second)
}
