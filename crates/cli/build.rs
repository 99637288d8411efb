//! Packs the program's relocations where the C library can read them. Unpacked, they add 11 MB to every process.

use std::{env, process::Command};

/// The first glibc that loads packed relocations.
const LEAST_GLIBC: [u32; 2] = [2, 36];

fn glibc() -> Option<Vec<u32>> {
    let printed = String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout).ok()?;
    printed.trim().strip_prefix("glibc ")?.split('.').map(|number| number.parse().ok()).collect()
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = env::var("TARGET").unwrap_or_default();
    let is_for_this_machine = target.ends_with("linux-gnu") && env::var("HOST").is_ok_and(|host| host == target);
    if is_for_this_machine && glibc().is_some_and(|version| version[..] >= LEAST_GLIBC[..]) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}
