//! Has the linker put the code that every start runs side by side.
//!
//! Spread over the whole program, it costs a page fault for almost every function. The list only
//! moves code, so one that is out of date costs speed and nothing else.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::is;

/// Written by `build/find-hot-code`: a function's section, or a member of the C library, on each line.
const HOT: &str = include_str!("hot_code.txt");

pub fn gather(out: &Path) {
    if is("OPT_LEVEL", |level| level == "0") {
        return;
    }
    let inputs = HOT.lines().map(|name| match name.ends_with(".o") {
        true => format!("*libc.a:{name}(.text .text.*)\n"),
        false => format!("*(.text.{name} .text.unlikely.{name})\n"),
    });
    let script = out.join("hot_code.ld");
    let text =
        format!("SECTIONS {{ .text.hot : {{\n{}}} }} INSERT BEFORE .text;\n", String::from_iter(inputs));
    fs::write(&script, text).expect("OUT_DIR is writable");
    let argument = format!("-T{}", script.display());
    if linker_takes(&argument, out) {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
}

/// lld and GNU ld take the script. gold and mold do not.
fn linker_takes(argument: &str, out: &Path) -> bool {
    let variable = |name| env::var(name).unwrap_or_default();
    fs::write(out.join("trial.rs"), "fn main() {}").expect("OUT_DIR is writable");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(out.join("trial.rs")).arg("--out-dir").arg(out).args(["--target", &variable("TARGET")]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.arg(format!("-Clink-arg={argument}")).output().is_ok_and(|output| output.status.success())
}
