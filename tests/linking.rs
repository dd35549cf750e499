//! How the built program is linked, according to binutils' `readelf`.

use std::path::Path;
use std::process::Command;

fn output(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).env("LC_ALL", "C").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn program_headers() -> String {
    output("readelf", &["--program-headers", env!("CARGO_BIN_EXE_wardsh")])
}

/// The kernel loads only such a program at a random address.
#[test]
fn the_program_is_position_independent() {
    let headers = program_headers();
    assert!(headers.contains("Elf file type is DYN"), "{headers}");
}

#[test]
fn the_program_is_static_where_the_manual_says_so() {
    let has_static_glibc = cfg!(all(target_arch = "x86_64", target_env = "gnu"))
        && Path::new(output("cc", &["-print-file-name=libc.a"]).trim()).is_file();
    let wants_dynamic = option_env!("WARDSH_DYNAMIC").is_some_and(|value| !value.is_empty());
    let should_be_static = cfg!(target_feature = "crt-static") || has_static_glibc && !wants_dynamic;
    let headers = program_headers();
    assert_eq!(!headers.contains("INTERP"), should_be_static, "{headers}");
}
