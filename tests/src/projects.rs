//! A lab's project folder, as the tests of such folders have it.

use crate::Sandbox;

/// The YAML that lets jobs work under `/project`.
pub const WITH_PROJECTS: &str = "sync: {project_dirs: [/project]}";

impl Sandbox {
    /// Makes `/project/lab`, a set-gid folder of the group `lab`, which has both users.
    #[track_caller]
    pub fn make_lab(&self) {
        self.on("login", "root").ok(
            "groupadd -g 4000 lab && usermod -aG lab user1 && usermod -aG lab user2 && \
             install -d -m755 /project && install -d -m2770 -g lab /project/lab",
        );
    }

    /// Gives a folder at the site a default ACL that grants its group everything, and others nothing.
    #[track_caller]
    pub fn share_by_default(&self, folder: &str) {
        let entries = "[(1, 7), (4, 7), (16, 7), (32, 0)]";
        self.on("login", "root").ok(&format!(
            "python3 -c \"import os, struct; os.setxattr('{folder}', 'system.posix_acl_default', \
             struct.pack('<I', 2) + b''.join(struct.pack('<HHi', *it, -1) for it in {entries}))\""
        ));
    }
}
