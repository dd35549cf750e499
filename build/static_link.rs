//! Links the program statically and at a fixed address, where the C library allows it.
//!
//! Loading and relocating would otherwise take a third of a `check`. `-C target-feature=+crt-static`
//! does the same, but a package cannot ask for that flag, so `cargo install` would go without.
//! Set `WARDSH_DYNAMIC=1` for an ordinary position-independent executable.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::is;

pub fn request(scripts: &Path) {
    println!("cargo::rerun-if-env-changed=WARDSH_DYNAMIC");
    println!("cargo::rustc-check-cfg=cfg(static_glibc)");
    let is_wanted = env::var_os("WARDSH_DYNAMIC").is_none()
        && env::var_os("HOST") == env::var_os("TARGET")
        && is("TARGET", |target| target.ends_with("linux-gnu"))
        && !is("CARGO_ENCODED_RUSTFLAGS", |flags| flags.contains("crt-static") || flags.contains("sanitize"));
    if !is_wanted {
        return;
    }
    let archives: Option<Vec<String>> =
        ["libc.a", "libm.a", "libgcc.a", "libgcc_eh.a"].into_iter().map(archive).collect();
    let Some(archives) = archives else {
        return println!("cargo::warning=no static C library was found, so wardsh will start more slowly");
    };
    println!("cargo::rustc-cfg=static_glibc");
    // rustc asks for these as shared libraries. Linker scripts of the same names answer first.
    for library in ["c", "m", "gcc_s", "pthread", "dl", "rt", "util"] {
        fs::write(scripts.join(format!("lib{library}.so")), format!("GROUP({})", archives.join(" ")))
            .expect("OUT_DIR is writable");
    }
    for argument in [&format!("-L{}", scripts.display()), "-static", "-no-pie"] {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
}

fn archive(name: &str) -> Option<String> {
    let answer = Command::new("cc").arg(format!("-print-file-name={name}")).output().ok()?;
    let path = String::from_utf8(answer.stdout).ok()?.trim().to_owned();
    Path::new(&path).is_absolute().then(|| format!("\"{path}\""))
}
