//! Does at build time what would slow every start of wardsh.

mod hot_code;
mod profiles;

use std::env;
use std::path::PathBuf;

fn main() {
    let is_supported = is("CARGO_CFG_TARGET_OS", |os| os == "linux")
        && is("CARGO_CFG_TARGET_ARCH", |arch| ["x86_64", "aarch64"].contains(&arch))
        && is("CARGO_CFG_TARGET_POINTER_WIDTH", |bits| bits == "64")
        && is("CARGO_CFG_TARGET_ENDIAN", |order| order == "little");
    if !is_supported {
        return println!(
            "cargo::error=wardsh runs only on 64-bit Linux, on x86-64 or aarch64, because it confines commands \
             with Landlock and seccomp. Elsewhere, install it in a Linux virtual machine."
        );
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    profiles::translate(&out);
    hot_code::gather(&out);
    // `.cargo/link-statically` reads this variable, which Cargo would not otherwise watch.
    println!("cargo::rerun-if-env-changed=WARDSH_DYNAMIC");
}

fn is(variable: &str, test: fn(&str) -> bool) -> bool {
    env::var(variable).is_ok_and(|value| test(&value))
}
