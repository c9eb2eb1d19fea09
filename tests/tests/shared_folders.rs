//! Machines have the site's software and datasets at the same paths, and cannot change them.

use azburst_tests::{Sandbox, assert_says};

#[test]
fn a_job_loads_a_module_from_a_shared_folder_reads_a_dataset_and_cannot_write_there() {
    let sandbox = Sandbox::builder()
        .yaml("regions: {eastus: {shared: [{path: /opt/software, about: modules}, {path: /data/genomes}]}}")
        .up();
    let (files, user) = (sandbox.on("files", "root"), sandbox.user1());
    for (host, top) in [
        (&files, "/export/shared"),
        (&sandbox.on("login", "root"), ""),
    ] {
        host.write(
            &format!("{top}/opt/software/modules/count/1.0"),
            "#%Module\nprepend-path PATH /opt/software/count/bin\n",
        );
        host.write(
            &format!("{top}/opt/software/count/bin/count"),
            "#!/bin/sh\nwc -l <\"$1\"\n",
        );
        host.ok(&format!("chmod 755 {top}/opt/software/count/bin/count"));
    }
    assert_says(
        &user.ok("azjob queues"),
        &["/opt/software", "modules", "/data/genomes"],
    );
    files.write("/export/shared/data/genomes/reads", "a\nc\ng\n");
    // Only the mount stands between the job and this folder.
    files.ok("chmod 777 /export/shared/data/genomes");
    user.write(
        "job.sh",
        "#!/bin/bash\nmodule load count\ncount /data/genomes/reads\ntouch /data/genomes/mine\ntrue\n",
    );
    let submit = format!(
        ". /etc/profile.d/modules.sh; module use /opt/software/modules; sbatch --parsable {} -o out job.sh",
        azburst_tests::AZURE
    );
    let job = azburst_tests::JobId::of(&user.ok(&submit));
    sandbox.wait_for_success(job);
    let output = sandbox.in_azure().read("out");
    assert!(output.starts_with("3\n"), "{output}");
    assert_says(&output, &["Read-only file system"]);

    // A refresh reaches a machine that is up.
    files.write("/export/shared/data/genomes/reads", "t\n");
    let (job, _) = user.submit_to_azure("-o out --wrap 'cat /data/genomes/reads'");
    sandbox.wait_for_success(job);
    assert_eq!(sandbox.in_azure().read("out"), "t\n");
}
