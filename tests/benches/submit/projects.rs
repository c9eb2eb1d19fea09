//! Whether the rest of a project slows a job that works in one folder of it.

use azburst_tests::{Sample, Sandbox, WITH_PROJECTS};

use crate::gate::own_time_with;
use crate::{judge, show};

/// A sandbox's files are in memory, where a million take 1 GB.
const FILL: &str = r#"
    mkdir /project && mount -t tmpfs -o nr_inodes=0 project /project && cd /project
    python3 -c '
import os
for project, folders in ("alone", 1), ("large", 1000):
    for folder in range(folders):
        os.makedirs(f"{project}/{folder}")
        for file in range(1000):
            with open(f"{project}/{folder}/{file}", "w") as out:
                out.write("" if folder else f"{file:2000}")
'
    chown -R user1: alone/0 large/0"#;

pub fn one_folder_of_many() {
    println!("Warm job in a folder of 1,000 files: to the first line, without Slurm's own wait");
    let sandbox = Sandbox::builder().yaml(WITH_PROJECTS).up();
    sandbox.on("login", "root").ok(FILL);
    let time = |project: &str| own_time_with(&sandbox, &format!("-D /project/{project}/0"));
    // The first jobs boot the machine and make the copies.
    for project in ["alone", "large"] {
        time(project);
    }
    let (mut alone, mut large) = (Sample::default(), Sample::default());
    for _ in 0..20 {
        alone.0.push(time("alone"));
        large.0.push(time("large"));
    }
    show("in a project with nothing else", &alone);
    show("in a project of a million files", &large);
    judge("times as long", large.median() / alone.median(), 1.2);
}
