//! The control group's limit, from which the default memory budget is taken.

#[path = "../crates/library/src/cgroup.rs"]
mod cgroup;

use crate::support::*;

fn limit(memberships: &str, files: &[(&str, &str)]) -> Option<u64> {
    let root = Sandbox::new();
    root.write("proc/self/cgroup", memberships);
    files.iter().for_each(|(path, content)| root.write(&format!("sys/fs/cgroup/{path}"), format!("{content}\n")));
    cgroup::memory_limit(&root.path(""))
}

#[test]
fn the_least_limit_on_the_way_to_the_own_group_counts() {
    let slurm = [("slurm/memory.max", "900"), ("slurm/job/memory.max", "500"), ("slurm/job/step/memory.max", "max")];
    assert_eq!(limit("0::/slurm/job/step", &slurm), Some(500));
    assert_eq!(limit("0::/slurm/other", &slurm), Some(900));
    assert_eq!(limit("0::/user", &slurm), None);
    assert_eq!(limit("0::/", &[("memory.max", "700"), ("memory.high", "600")]), Some(600));

    let version_1 = "5:cpu,cpuacct:/other\n4:memory:/docker/abc\n0::/";
    assert_eq!(limit(version_1, &[("memory/docker/abc/memory.limit_in_bytes", "300")]), Some(300));
    assert_eq!(limit(version_1, &[("memory/memory.limit_in_bytes", "400")]), Some(400));
}
