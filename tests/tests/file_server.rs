//! The homes outlive the file server: its template keeps their disk, and its set-up needs that disk.

use azburst_tests::{Sandbox, assert_says, checkout};

/// The template's lines that have this text, without its comments.
fn lines_with(text: &str) -> Vec<String> {
    let read = |name| std::fs::read_to_string(checkout("packaging/azure").join(name)).unwrap();
    let template = read("files.bicep") + &read("files-cloud-config.yaml");
    let lines = template.lines().map(str::trim);
    let found = lines.filter(|line| !line.starts_with(['/', '#']) && line.contains(text));
    found.map(String::from).collect()
}

fn only_line_with(text: &str) -> String {
    let [line] = lines_with(text).try_into().expect(text);
    line
}

#[test]
fn the_template_formats_the_homes_disk_only_when_it_is_blank() {
    assert_eq!(
        only_line_with("mkfs"),
        "blkid --probe $disk || mkfs.xfs -L azburst $disk"
    );
    assert_says(
        &only_line_with("/etc/fstab"),
        &["LABEL=azburst /export xfs"],
    );
    for destructive in ["disk_setup", "fs_setup", "wipefs"] {
        assert_eq!(lines_with(destructive), [""; 0]);
    }
}

#[test]
fn the_template_keeps_the_homes_disk_when_the_server_is_deleted() {
    let attached = ["createOption: 'Attach'", "deleteOption: 'Detach'"];
    assert_says(&only_line_with("id: disk.id"), &attached);
    assert_eq!(only_line_with("scope:"), "scope: disk");
    assert_says(&only_line_with("level:"), &["'CanNotDelete'"]);
}

#[test]
fn no_homes_are_made_on_a_server_whose_disk_is_not_mounted() {
    let sandbox = Sandbox::builder().without_burstd().up();
    let root = sandbox.on("files", "root");
    let tool = std::fs::read_to_string(checkout("packaging/tools/azburst-files.sh")).unwrap();
    root.write("/root/azburst-files", tool.as_str());
    root.ok("echo 'LABEL=azburst /export xfs nofail 0 2' >>/etc/fstab");
    let refusal = root.refused("bash /root/azburst-files setup /export/homes");
    assert_says(&refusal, &["/export", "not mounted"]);
    root.ok("test ! -e /export/homes");
}
