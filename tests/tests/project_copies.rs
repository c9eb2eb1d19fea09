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

    // A colleague's file that a job has changed is replaced, and theirs is kept for them.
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
        sandbox
            .user2()
            .ok("find /project/lab/p1/shared/.azsync -name table -exec cat {} +"),
        "theirs\n"
    );
}
