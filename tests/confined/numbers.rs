//! The system call numbers that are written by hand, against those in the kernel's own headers.

use linux_raw_sys::general::*;

#[path = "../../src/sandbox/seccomp/calls.rs"]
#[allow(dead_code, reason = "the other lists take their numbers from the C library")]
mod calls;

#[test]
fn each_list_has_the_kernels_numbers_for_this_architecture() {
    for (list, numbers) in [
        (calls::FORBIDDEN, &[__NR_open_tree_attr][..]),
        (calls::METADATA, &[__NR_fchmodat2, __NR_setxattrat, __NR_removexattrat, __NR_file_setattr]),
        (calls::PATH_CHANGES, &[__NR_renameat, __NR_fchmodat2, __NR_setxattrat]),
    ] {
        for number in numbers {
            assert!(list.contains(&(*number).into()), "{number} is not in {list:?}");
        }
    }
}
