//! A notebook ends when nobody has used it for a while, and its files come back.

use azburst_tests::{JobId, Sandbox, assert_says, wait_until};
use serde_json::Value;

/// Starts a cell that runs for 40 s and then writes a file, and leaves at once.
const RUN_A_CELL: &str = r#"
import json, sys, time, urllib.request, websocket
server, token = sys.argv[1:]
start = urllib.request.Request(f"{server}/api/kernels?token={token}", b"{}")
kernel = json.load(urllib.request.urlopen(start))["id"]
channel = websocket.create_connection(f"ws{server[4:]}/api/kernels/{kernel}/channels?token={token}")
header = {"msg_id": "1", "msg_type": "execute_request", "session": "1", "username": "", "version": "5.3"}
code = "import time; time.sleep(40); open('result', 'w').write('computed')"
channel.send(json.dumps({"header": header, "parent_header": {}, "metadata": {}, "channel": "shell",
                         "content": {"code": code, "silent": False}}))
while json.loads(channel.recv())["msg_type"] != "execute_input":
    pass
channel.close()
"#;

/// Holds the socket that every open JupyterLab page holds.
const KEEP_A_PAGE_OPEN: &str = r#"
import sys, time, websocket
server, token = sys.argv[1:]
page = websocket.create_connection(f"ws{server[4:]}/api/events/subscribe?token={token}")
time.sleep(35)
"#;

#[test]
fn a_notebook_lives_while_a_cell_runs_or_a_page_is_open_and_then_ends_with_its_files_at_the_site() {
    let sandbox = Sandbox::builder()
        .yaml("queues: {eus-test: {interactive: true}}")
        .up();
    let user = sandbox.user1();
    for bad in ["soon", "1s"] {
        assert_says(
            &user.run(&format!("azjob notebook --idle {bad}")).stderr,
            &["45m or 2h"],
        );
    }
    let settings = "c.IdentityProvider.token = 'mine'\nc.ServerApp.base_url = '/elsewhere/'\n";
    user.write(".jupyter/jupyter_server_config.py", settings);
    user.write("cell.py", RUN_A_CELL);
    user.write("page.py", KEEP_A_PAGE_OPEN);
    let start = "mkdir work; cd work; PATH=/opt/jupyter/bin:$PATH timeout 400 azjob notebook --idle 25s --json";
    let way: Value = serde_json::from_str(&user.ok(start)).unwrap();
    let job = JobId::of(&way["job"].to_string());
    let (server, _) = way["url"]
        .as_str()
        .unwrap()
        .split_once("/lab?token=")
        .unwrap();
    let python = |script| user.ok(&format!("/opt/jupyter/bin/python {script} {server} mine"));

    python("page.py");
    python("cell.py");
    wait_until("the cell has ended", 90, || {
        sandbox.in_azure().exists("work/result")
    });
    assert_eq!(sandbox.job_field(job, "State"), "RUNNING");
    assert_says(
        &user.ok(&format!("azjob notebook {job}")),
        &["ends after 25s with no running cell"],
    );

    sandbox.wait_for_success(job);
    assert_eq!(user.read("work/result"), "computed");
    assert_says(
        &user.read(&format!("work/slurm-{job}.out")),
        &["for 25s, so this notebook ends"],
    );
}
