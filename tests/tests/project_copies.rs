//! azsync copies a project's paths by the home's rules, and what comes back is fit for a shared folder.

use azburst_tests::{AZURE, Sandbox, WITH_PROJECTS, assert_says};

const COPY: &str = ".azsync/projects/project/lab/p1";

#[test]
fn each_command_takes_a_projects_path() {
    let sandbox = Sandbox::builder().yaml(WITH_PROJECTS).up();
    sandbox.make_lab();
    let (user, azure) = (sandbox.user1(), sandbox.in_azure());
    user.write("/project/lab/p1/in", "input\n");
    user.write("/project/lab/p2/other", "");
    user.ok("azsync push /project/lab/p1");
    assert_eq!(azure.read(&format!("{COPY}/in")), "input\n");
    assert!(!azure.exists(&format!("{COPY}/../p2")));

    azure.write(&format!("{COPY}/result"), "one\ntwo\n");
    assert_says(&user.ok("azsync ls /project/lab/p1"), &["in", "result"]);
    assert_eq!(
        user.ok("cd /project/lab/p1 && azsync tail -n1 ./result"),
        "two\n"
    );
    let unverified = user.run("azsync verify /project/lab/p1");
    assert!(!unverified.succeeded());
    assert_says(&(unverified.stdout + &unverified.stderr), &["result"]);

    // A pull of the home takes nothing of a project.
    user.ok("azsync pull --yes ~");
    assert!(!user.exists("/project/lab/p1/result") && !user.exists(".azsync/projects"));
    user.ok(
        "ln -s /project/lab/p1 work && azsync pull --yes work/ && azsync verify /project/lab/p1",
    );
    assert_eq!(user.read("/project/lab/p1/result"), "one\ntwo\n");

    user.ok("azsync rm --yes /project/lab/p1");
    assert!(!azure.exists(COPY) && user.exists("/project/lab/p1/result"));
    assert!(!user.run("azsync push /etc").succeeded());
}

#[test]
fn what_comes_back_has_the_group_and_the_mode_of_a_file_made_there() {
    let sandbox = Sandbox::builder().yaml(WITH_PROJECTS).up();
    sandbox.make_lab();
    let user = sandbox.user1();
    user.ok("mkdir -p /project/lab/p1/{plain,shared}; chmod g+w /project/lab/p1/shared");
    sandbox.share_by_default("/project/lab/p1/shared");
    let make = "mkdir -p $1/deep; touch $1/deep/file; printf x >$1/file; cp /bin/true $1/program; \
                (umask 077; touch $1/deep/masked); chmod 600 $1/deep/masked";
    user.write("make.sh", make);
    let both = |name: &str| format!("sh ~/make.sh plain/{name}; sh ~/make.sh shared/{name}");
    user.ok(&format!("cd /project/lab/p1; umask 022; {}", both("site")));
    user.ok(&format!(
        "cd /project/lab/p1; umask 022; timeout 200 sbatch --wait {AZURE} --wrap '{}'",
        both("azure")
    ));
    for folder in ["plain", "shared"] {
        let modes = |side| {
            let listing = "find . ! -name program -printf '%p %m %g\\n' | sort; test -x program";
            user.ok(&format!("cd /project/lab/p1/{folder}/{side} && {listing}"))
        };
        assert_eq!(modes("azure"), modes("site"), "{folder}");
    }
    sandbox
        .user2()
        .ok("cd /project/lab/p1/shared/azure && echo more >>file && touch deep/mine");

    // A colleague's file that a job has changed is replaced, and the old one is kept.
    sandbox
        .user2()
        .write("/project/lab/p1/shared/table", "theirs\n");
    user.ok(&format!(
        "cd /project/lab/p1/shared; timeout 200 sbatch --wait {AZURE} --wrap 'echo ours >>table'"
    ));
    assert_eq!(
        sandbox
            .user2()
            .ok("cd /project/lab/p1/shared; cat table; echo >>table"),
        "theirs\nours\n"
    );
    assert_eq!(
        user.ok("find /project/lab/p1/shared/.azsync -name table -exec cat {} +"),
        "theirs\n"
    );
}

#[test]
fn a_file_that_a_job_has_changed_keeps_its_group_and_its_acl() {
    let sandbox = Sandbox::builder().yaml(WITH_PROJECTS).up();
    sandbox.make_lab();
    let (one, two) = (sandbox.user1(), sandbox.user2());
    let acl = "import os, struct; os.setxattr('by-acl', 'system.posix_acl_access', struct.pack('<I', 2) + \
               b''.join(struct.pack('<HHi', *it) for it in [(1, 6, -1), (2, 6, 4711), (4, 0, -1), (16, 6, -1), (32, 0, -1)]))";
    one.ok(&format!(
        "mkdir /project/lab/p1; cd /project/lab/p1; touch by-group by-acl foreign ~/at-home; chmod 660 * ~/at-home; \
         chgrp $(id -g) by-group; chgrp lab ~/at-home; python3 -c \"{acl}\""
    ));
    (sandbox.on("login", "root")).ok("chgrp 4711 /project/lab/p1/foreign");
    let script = "for f in by-group by-acl foreign ~/at-home; do echo secret >>$f; done";
    one.ok(&format!(
        "cd /project/lab/p1; timeout 200 sbatch --wait -o /dev/null {AZURE} --wrap '{script}' && azsync pull ~"
    ));
    assert_eq!(
        one.ok("cat /project/lab/p1/* at-home"),
        "secret\n".repeat(4)
    );
    assert_eq!(two.run("cat /project/lab/p1/*").stdout, "");
    assert_eq!(
        one.ok("stat -c %a /project/lab/p1/*; stat -c '%a %G' at-home"),
        "660\n660\n600\n660 lab\n"
    );
}
