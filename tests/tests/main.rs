//! The end-to-end tests, in one program so that they all wait for Slurm at the same time.

mod azure_proxy;
mod azure_rules;
mod azure_template;
mod backup_controller;
mod boot_time;
mod cargo_install;
mod check;
mod clean_up;
mod clock_change;
mod connecting;
mod copy_ssh;
mod cost_report;
mod credit;
mod dead_controller;
mod examples;
mod file_server;
mod gate;
mod health;
mod image;
mod install;
mod job_builder;
mod job_costs;
mod job_report;
mod job_tail;
mod jobs_at_work;
mod like_the_site;
mod machine_crashes;
mod machine_faults;
mod machine_life;
mod managers;
mod notebook_idle;
mod operator;
mod overdraft;
mod overflow;
mod project_copies;
mod project_jobs;
mod push_history;
mod push_hold;
mod push_order;
mod push_size;
mod queue_maintenance;
mod queue_production;
mod queue_spot;
mod queue_warm;
mod results;
mod sandbox;
mod sandbox_privacy;
mod scratch;
mod selftest;
mod shared_folders;
mod shares;
mod simulator;
mod simulator_faults;
mod submission_authority;
mod submission_differential;
mod submission_queues;
mod submission_safety;
mod submission_verdict;
mod user_names;
mod web_commands;
mod web_form;
mod web_limits;
mod web_prices;
mod without_munge;

#[test]
fn every_file_of_tests_is_listed_here() {
    for file in std::fs::read_dir(azburst_tests::checkout("tests/tests")).unwrap() {
        let path = file.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let listed = include_str!("main.rs").contains(&format!("mod {name};"));
        assert!(listed || name == "main", "{name} never runs");
    }
}
