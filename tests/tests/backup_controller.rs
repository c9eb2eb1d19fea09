//! A site with a backup slurmctld.
