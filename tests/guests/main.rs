//! The tests that need real kernels: NFS, systemd, cloud-init and cgroups, in emulated guests.
//!
//! `make test-vm` runs them one at a time. They share one sandbox, since its guests take minutes to boot.

mod bed;
mod boot;
mod caches;
mod file_server;
mod image;
mod jobs;
mod orphan;
mod projects;
