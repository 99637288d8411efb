//! The memory limit that Linux puts on this process, as containers, systemd and Slurm set it.

use std::{fs, path::Path};

/// The least limit of the process's own control group and of those above it. `root` is `/`, except in tests.
pub(crate) fn memory_limit(root: &Path) -> Option<u64> {
    let memberships = fs::read_to_string(root.join("proc/self/cgroup")).ok()?;
    let least = |membership: &str| {
        // Each line is `ID:CONTROLLERS:PATH`, and version 2 lists no controllers.
        let (controllers, path) = membership.split_once(':')?.1.split_once(':')?;
        let (mount, files): (_, &[&str]) = match controllers {
            "" => ("sys/fs/cgroup", &["memory.max", "memory.high"]),
            _ if controllers.split(',').any(|name| name == "memory") => {
                ("sys/fs/cgroup/memory", &["memory.limit_in_bytes"])
            }
            _ => return None,
        };
        // A container may have only its own group mounted, at the top. The folders below it are then missing.
        let groups = Path::new(path.trim_start_matches('/')).ancestors().map(|group| root.join(mount).join(group));
        let limits = groups.flat_map(|group| files.iter().map(move |file| group.join(file)));
        limits.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
    };
    memberships.lines().filter_map(least).min()
}
