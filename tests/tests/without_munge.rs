//! A site whose Slurm has `auth/slurm`.
