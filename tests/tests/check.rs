//! `burstd check` names each mistake with its fix, says nothing of a sound site, and changes nothing.

use azburst_tests::{Sandbox, Service, assert_says};

const GROUP: &str =
    "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/azburst/providers";

/// What a check that must find an error prints.
#[track_caller]
fn findings(sandbox: &Sandbox, arguments: &str) -> String {
    let outcome = sandbox.admin().run(&format!("burstd check {arguments}"));
    assert_eq!(outcome.code, Some(1), "{outcome:#?}");
    outcome.stdout
}

/// Checks one area with a copy of azburst.yaml, changed by a sed script.
#[track_caller]
fn findings_with(sandbox: &Sandbox, area: &str, edit: &str) -> String {
    sandbox.admin().write("/tmp/edit", edit);
    sandbox
        .admin()
        .ok("sed -f /tmp/edit /etc/azburst/azburst.yaml >/tmp/edited.yaml");
    findings(sandbox, &format!("{area} --config /tmp/edited.yaml"))
}

fn edit_slurm_conf(sandbox: &Sandbox, edit: &str, added: &str) {
    let admin = sandbox.admin();
    admin.write("/tmp/edit", edit);
    admin.write("/tmp/added", added);
    admin.ok("cd /etc/slurm && cp -n slurm.conf sound; sed -f /tmp/edit sound | cat - /tmp/added >slurm.conf");
}

fn restart_slurmctld(sandbox: &Sandbox) {
    sandbox.stop(Service::Slurmctld);
    sandbox.start(Service::Slurmctld);
}

#[test]
fn a_sound_site_has_no_finding_and_each_mistake_in_slurm_has_one() {
    let sandbox = Sandbox::up();
    let admin = sandbox.admin();
    assert_eq!(
        admin.ok("burstd check"),
        "host: ok\nslurm: ok\naccounts: ok\nazure: ok\nfiles: ok\nerrors: 0, warnings: 0\n"
    );
    let requests = sandbox.azure().requests();
    assert!(
        requests
            .iter()
            .all(|one| one.method == "GET" || one.path.ends_with("/token"))
    );
    assert_eq!(sandbox.on("files", "root").ok("ls -A /export/home"), "");

    let yaml = "s/^cluster:.*/cluster: other/; s/controller:6817/controller:7000/
        s/machines: 2/machines: 3\\n    boot_timeout: 4m/; s/max_time: .*/max_time: 2h/; s/memory: .*/memory: 6G/
        s/azr_test/azr_other/; s/cores: 2/cores: 4\\n    gpus: 1\\n    warm_machines: 1/; s/idle_time: .*/idle_time: 1m/";
    assert_says(
        &findings_with(&sandbox, "slurm", yaml),
        &[
            "cluster is other in azburst.yaml, and site in Slurm",
            "slurm.controller is 7000 in azburst.yaml, and 6817",
            "does not show the nodes eus-test-3",
            "MaxTime is 00:30:00 for eus-test, and azburst.yaml means 02:00:00",
            "RealMemory is 7168 for eus-test-1, eus-test-2, and azburst.yaml means 6144",
            "CPUs is 2 for",
            "Gres is not set for",
            "Add gpu to it",
            "gres.conf lacks the GPUs of eus-test-[1-3]",
            "SuspendExcNodes is not set",
            "AllowAccounts is azr_test",
            "SuspendTime is 300 for eus-test",
            "the name eus-test-3 does not resolve",
            "`burstd config hosts`",
            "Raise queues.eus-test.boot_timeout",
        ],
    );
    assert_says(
        &findings_with(&sandbox, "slurm", "s/eus-test:/renamed:/"),
        &[
            "no partition renamed",
            "eus-test-1, eus-test-2 are in no queue",
        ],
    );

    edit_slurm_conf(
        &sandbox,
        "/^TreeWidth/d; /^ResumeRate/d; /^SchedulerParameters/d; /^EnforcePartLimits/d; /^AccountingStorageEnforce/d
         s/^ResumeProgram=.*/ResumeProgram=\\/bin\\/true/; s/=enable_configless.*/=cloud_dns/; s/ResumeTimeout=1920//
         s/CPUs=2 /CPUs=2 ThreadsPerCore=2 /; s/PriorityTier=10/PriorityTier=0/; s/State=UP/State=DOWN/",
        "SuspendTime=3600\nSuspendExcParts=eus-test\nSuspendExcNodes=eus-test-[1-2]:1\nPartitionName=all Nodes=ALL\n\
         SlurmdTimeout=60\nMessageTimeout=8\nJobRequeue=0\nProlog=/bin/true\nTopologyPlugin=topology/tree\n",
    );
    admin.write("/etc/slurm/more.conf", "");
    admin.write("/etc/slurm/topology.conf", "SwitchName=s Nodes=login\n");
    assert_says(
        &admin.ok("burstd check slurm"),
        &["warning: HASH_VAL", "Restart slurmctld"],
    );
    admin.ok("echo 'include ./more.conf' >>/etc/slurm/slurm.conf");
    restart_slurmctld(&sandbox);
    admin.write(
        "/etc/slurm/plugstack.conf",
        "# optional /usr/lib/azburst/spank_azburst.so\n",
    );
    assert_says(
        &findings(&sandbox, "slurm"),
        &[
            "error: a SuspendTime lets Slurm power down the site's own nodes login,",
            "error: Slurm gives up on a machine of eus-test after 60 s",
            "Set ResumeTimeout=1920",
            "error: ResumeProgram is /bin/true",
            "slurm.site_programs",
            "error: TreeWidth is",
            "Add enable_configless",
            "Take cloud_dns out",
            "error: the partition all has the Azure nodes eus-test-1, eus-test-2",
            "never powers down eus-test-1, eus-test-2, eus-test,",
            "plugstack.conf does not name the plugin",
            "warning: ResumeRate is 300",
            "Add batch_sched_delay=0",
            "warning: EnforcePartLimits is NO",
            "warning: AccountingStorageEnforce is",
            "can delay jobs in local",
            "the partition eus-test is DOWN",
            "have a topology",
            "warning: SlurmdTimeout is 60",
            "warning: MessageTimeout is 8",
            "TopologyPlugin is topology/tree",
            "error: slurm.conf includes ./more.conf by a relative path",
            "warning: JobRequeue is 0",
            "warning: Prolog is /bin/true",
        ],
    );
    // A site that has power saving of its own means its SuspendTime.
    let own =
        "s/^slurm:/slurm:\\n  site_programs: {resume: \\/bin\\/true, suspend: \\/bin\\/true}/";
    assert!(!findings_with(&sandbox, "slurm", own).contains("a SuspendTime lets"));

    let interactive = "s/^  eus-test:/&\\n    interactive: true/; /interactive: false/d";
    assert_says(
        &findings_with(&sandbox, "slurm", interactive),
        &["warning: eus-test is interactive and SrunPortRange is not set"],
    );
    edit_slurm_conf(
        &sandbox,
        "s/^AccountingStorageEnforce=.*/&,nosteps/; s/,power_save_interval=1//",
        "",
    );
    restart_slurmctld(&sandbox);
    assert_says(
        &findings(&sandbox, "slurm"),
        &[
            "Take nosteps and nojobs out",
            "warning: SlurmctldParameters is",
            "Add power_save_interval=1 to it",
        ],
    );

    admin.write("/etc/slurm/plugstack.conf", "include plugins/*.conf\n");
    admin.write(
        "/etc/slurm/plugins/a.conf",
        "required /opt/spank_azburst.so\nrequired /opt/pyxis.so\n",
    );
    // No such release exists, so its number is put into what the real commands print.
    let later = "#!/bin/sh\n/usr/bin/${0##*/} \"$@\" | sed -E 's/(SLURM_VERSION *=|^slurm[a-z-]*) [0-9.]+$/\\1 31.05.1/'\n";
    admin.write("/opt/later/scontrol", later);
    admin.ok("cd /opt/later && chmod +x scontrol && ln scontrol sinfo");
    assert_says(
        &findings_with(
            &sandbox,
            "slurm",
            "s/^slurm:/slurm:\\n  bin_dir: \\/opt\\/later/",
        ),
        &[
            "does not know Slurm 31.05",
            "makes the plugin required",
            "the plugin /opt/spank_azburst.so is missing",
            "error: the required SPANK plugin /opt/pyxis.so",
        ],
    );

    sandbox.stop(Service::Slurmctld);
    admin.ok("rm -r /etc/slurm/plugstack.conf /var/lib/slurm/slurmctld/*");
    edit_slurm_conf(
        &sandbox,
        "/^Accounting/d; /^SelectTypeParameters/d; s/cons_tres/linear/",
        "AuthType=auth/none\nSlurmdTimeout=0\nRebootProgram=/bin/true\nAuthInfo=socket=/run/other\n",
    );
    sandbox.start(Service::Slurmctld);
    assert_says(
        &findings(&sandbox, "slurm"),
        &[
            "error: AuthType is auth/none",
            "error: AuthInfo is",
            "SlurmdTimeout is 0",
            "RebootProgram is set",
            "error: AccountingStorageType is",
            "SelectType is select/linear",
        ],
    );
}

#[test]
fn each_mistake_in_azure_is_named_with_its_fix() {
    let queue = |name: &str, rest: &str| {
        format!("queues: {{{name}: {{accounts: [azr_test], machines: 2, max_time: 30m, {rest}}}}}")
    };
    let small = "cores: 2, memory: 3G";
    let region = |name: &str, subnet: &str, image: &str| {
        format!(
            "regions: {{{name}: {{subnet: {GROUP}/Microsoft.Network/virtualNetworks/{subnet}, image: {GROUP}/Microsoft.Compute/{image}}}}}"
        )
    };
    let mut builder = Sandbox::builder().without_burstd().azure("page_size=1");
    for yaml in [
        "queues: {eus-test: {zones: [1, 2], fallback_sizes: [Standard_F2s_v2, Standard_D2ps_v5, Standard_A2_v2, Standard_D3s_v9]}}".into(),
        region("eastus", "azburst/subnets/machines", "images/azburst-node"),
        queue("greedy", "region: eastus, size: Standard_E2s_v5, cores: 4, memory: 16G"),
        queue("modest", &format!("region: eastus, size: Standard_D4as_v5, {small}")),
        queue("fancy", &format!("region: eastus, size: Standard_A2_v2, {small}, gpus: 1, spot: true")),
        format!(
            "queues: {{fancy: {{vm: {{accelerated_networking: true, ephemeral_disk: true, trusted_launch: true, disk_type: Premium_LRS, \
             identity: {GROUP}/Microsoft.ManagedIdentity/userAssignedIdentities/jobs}}}}}}"
        ),
        queue("west", &format!("region: westus, size: Standard_D2ds_v5, {small}")),
        "queues: {west: {machines: 30}}".into(),
        region("westus", "azburst-westus/subnets/small", "images/azburst-node"),
        queue("north", &format!("region: northeurope, size: Standard_D2ds_v5, {small}")),
        region("northeurope", "azburst/subnets/machines", "galleries/azburst/images/specialized"),
    ] {
        builder = builder.yaml(&yaml);
    }
    let sandbox = builder.up();
    let azure = sandbox.azure();
    azure.tell("plant neighbour");
    for order in [
        "quota standardDSv5Family 4",
        "quota standardESv5Family 0",
        "quota cores 50 --region westus",
        "quota lowPriorityCores 3",
        "forbid Microsoft.ManagedIdentity/userAssignedIdentities/assign/action",
        "restrict Standard_D2s_v5 --zone 2",
        "restrict Standard_D4as_v5",
        "forbid Microsoft.Compute/virtualMachines/delete",
        "forbid Microsoft.Network/virtualNetworks/subnets/join/action",
    ] {
        azure.tell(order);
    }
    assert_says(
        &findings(&sandbox, "azure"),
        &[
            "lacks Microsoft.Compute/virtualMachines/delete on",
            "lacks Microsoft.Network/virtualNetworks/subnets/join/action on",
            "cannot have Standard_D2s_v5 in zone 2 of eastus",
            "zones from [1, 3]",
            "may not use Standard_D4as_v5 in eastus (NotAvailableForSubscription)",
            "eastus has no size Standard_D3s_v9",
            "Standard_F2s_v2 has 4 GB of memory",
            "Standard_D2ps_v5 boots Arm64 images",
            "Standard_A2_v2 boots V1 images",
            "error: Standard_E2s_v5 has 2 cores, and greedy gives jobs 4",
            "Set queues.greedy.memory to 15564M",
            "warning: Standard_D4as_v5 has 4 cores, and modest gives jobs 2",
            "warning: the quota standardDSv5Family in eastus leaves 2 cores, and the queues can ask for 4\n    Have it raised to 6",
            "error: the quota standardESv5Family in eastus leaves 0",
            "Total Regional Spot vCPUs in eastus leaves 3",
            "Standard_A2_v2 has 0 GPUs, and fancy gives jobs 1",
            "not support queues.fancy.vm.accelerated_networking",
            "not support queues.fancy.vm.ephemeral_disk",
            "not support queues.fancy.vm.disk_type",
            "not support queues.fancy.vm.trusted_launch",
            "fancy asks for trusted launch, which its image does not support",
            "lacks Microsoft.ManagedIdentity/userAssignedIdentities/assign/action",
            "Total Regional vCPUs in westus leaves 50",
            "has addresses for 3 machines, and its queues allow 30",
            "images/azburst-node is not in westus",
            "westus has a managed image",
            "the subnet of northeurope is in eastus",
            "specialized is not in northeurope",
            "is not a generalized Linux one",
        ],
    );

    azure.tell("heal");
    azure.tell("forbid Microsoft.Compute/skus/read");
    let typos = "s/subnets.small/subnets\\/smol/; s/images.azburst-node/images\\/nod/; s/images.specialized/images\\/node\\/versions\\/2.0.0/";
    assert_says(
        &findings_with(&sandbox, "azure", typos),
        &[
            "Azure has no subnet",
            "Azure has no image",
            "no such version",
            "warning: cannot read the sizes of eastus",
        ],
    );
    let gallery = "s/images.azburst-node/galleries\\/azburst\\/images\\/node\\/versions\\/1.0.0/";
    assert!(!findings_with(&sandbox, "azure", gallery).contains("is not in eastus"));
    assert_says(
        &findings_with(
            &sandbox,
            "azure",
            "s/resource_group: .*/resource_group: other/",
        ),
        &[
            "ResourceGroupNotFound",
            "Correct azure.subscription and azure.resource_group",
        ],
    );
    azure.tell("expire-secret");
    let refused = findings(&sandbox, "azure");
    assert_says(&refused, &["cannot sign in", "put a new secret"]);
    assert!(!refused.contains(&azure.access().secret));
}

#[test]
fn each_mistake_on_the_controller_in_the_accounts_and_on_the_file_server_is_named() {
    let sandbox = Sandbox::builder().yaml("sync: {keep_connection: 0s}").up();
    let (admin, files) = (sandbox.admin(), sandbox.on("files", "root"));
    admin.ok(
        "burstd pause eus-test --reason budget && cd /etc/azburst && chmod 644 client-secret \
              && chmod 600 burstd.crt && chmod 644 resume && echo >>suspend",
    );
    let key = sandbox.burstds_key();
    admin.ok(&format!("chown root {key}"));
    let unreadable = format!("slurm, who cannot read {key}");
    assert_says(&findings(&sandbox, "host"), &[&unreadable]);
    admin.ok(&format!("chown slurm {key}"));
    assert_says(
        &findings(&sandbox, "host"),
        &[
            "others can read or change the secret /etc/azburst/client-secret (mode 644)",
            "chmod 600 /etc/azburst/client-secret",
            "users cannot read /etc/azburst/burstd.crt",
            "/etc/azburst/resume cannot be run",
            "/etc/azburst/suspend was not written from this configuration",
            "eus-test is paused",
        ],
    );
    let yaml = "s/controller:6817/localhost:6817/; s/machines: 2/machines: 1/; s/^burstd:/burstd:\\n  alert_command: \\/none/";
    assert_says(
        &findings_with(&sandbox, "host", yaml),
        &[
            "slurm.controller is localhost",
            "correct burstd.alert_command",
            "systemctl reload burstd",
        ],
    );

    admin.ok("sacctmgr -i add account empty && usermod -d / user2 \
              && useradd -M left && sacctmgr -i add user left account=azr_test && userdel left");
    assert_says(
        &findings_with(
            &sandbox,
            "accounts",
            "s/\\(.*\\)azr_test/&\\n\\1empty\\n\\1missing/",
        ),
        &[
            "the account missing, which Slurm does not have",
            "the account empty has no user",
            "`burstd credit grant empty CORE_MINUTES`",
            "cannot look up left",
            "the home of user2, /, is no folder of their own",
        ],
    );

    files.ok("userdel -f user2 && mv /etc/azburst/azburst.yaml /root");
    assert_says(
        &findings(&sandbox, "files"),
        &[
            "files refuses user2",
            "`azburst-files users`",
            "a push to files would fail",
            "azburst.yaml",
        ],
    );
    files.ok("sed -i /ForceCommand/d /etc/ssh/sshd_config.d/azburst.conf && kill -HUP $(cat /run/sshd.pid)");
    azburst_tests::wait_until("sshd has its new configuration", 30, || {
        findings(&sandbox, "files").contains("files gives a shell to user1")
    });
    files.ok(": >/etc/ssh/shosts.equiv");
    assert_says(
        &findings(&sandbox, "files"),
        &["no user can reach files", "Permission denied"],
    );

    sandbox.stop(Service::Burstd);
    assert_says(
        &findings(&sandbox, "host"),
        &["burstd does not answer", "systemctl enable --now burstd"],
    );
}
