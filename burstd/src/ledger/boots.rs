//! The parts of each machine's boot.

use std::collections::BTreeMap;

use anyhow::Result;
use azburst_model::BootParts;
use azburst_planner::Machine;
use jiff::Timestamp;
use rusqlite::params;

use super::Ledger;

impl Ledger {
    /// What was first written stands, since an adopted machine has forgotten its past.
    pub(super) fn note_boot(&self, machine: &Machine) -> Result<()> {
        let Some(BootParts {
            azure,
            guest,
            slurm,
        }) = machine.contact.boot
        else {
            return Ok(());
        };
        let sql = "INSERT INTO boots VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT DO UPDATE SET slurm = ?4 WHERE slurm IS NULL AND ?4 IS NOT NULL";
        self.run(sql, params![machine.vm.as_str(), azure, guest, slurm])
            .map(drop)
    }

    /// By queue, those of the machines that were asked for between these times.
    pub fn boots(
        &self,
        from: Timestamp,
        to: Timestamp,
    ) -> Result<BTreeMap<String, Vec<BootParts>>> {
        let sql = "SELECT queue, azure, guest, slurm FROM boots JOIN machines USING (vm)
                   WHERE requested >= ?1 AND requested < ?2";
        let rows = self.rows(sql, [from.as_second(), to.as_second()], |row| {
            let (azure, guest, slurm) = (row.get(1)?, row.get(2)?, row.get(3)?);
            Ok((
                row.get(0)?,
                BootParts {
                    azure,
                    guest,
                    slurm,
                },
            ))
        })?;
        let mut boots = BTreeMap::<String, Vec<_>>::new();
        for (queue, parts) in rows {
            boots.entry(queue).or_default().push(parts);
        }
        Ok(boots)
    }
}
