//! Rules on disks, services, the kernel and processes.

use super::Rule;
use crate::profile::Decision::{Block, Review};

pub(super) static ALL: &[&Rule] = &[
    &ERASE_DISK,
    &CHANGE_STORAGE,
    &POWER_OFF,
    &STOP_SERVICE,
    &CHANGE_NETWORK,
    &CHANGE_KERNEL,
    &REMOVE_SYSTEM_PACKAGE,
    &FORK_BOMB,
    &KILL_BROADLY,
];

pub(in crate::policy) static ERASE_DISK: Rule = Rule {
    id: "erase-disk",
    category: "system",
    decision: Block,
    summary: "Formats or overwrites a block device.",
    message: "{} erases a disk",
    hint: "Work on an image file: `truncate -s 64M disk.img && mkfs.ext4 disk.img`.",
    refuses: &["dd if=/dev/zero of=/dev/sda", "mkfs.ext4 /dev/sdb1"],
    allows: &["wipefs /dev/sda"],
};

pub(in crate::policy) static CHANGE_STORAGE: Rule = Rule {
    id: "change-storage",
    category: "system",
    decision: Review,
    summary: "Changes partitions, volumes, mounts or the boot loader.",
    message: "{} changes the machine's storage",
    hint: "Look with `lsblk` or `findmnt`, and leave the change to a person.",
    refuses: &["lvremove -f vg0/data", "umount /data"],
    allows: &["fdisk -l", "mount"],
};

pub(in crate::policy) static POWER_OFF: Rule = Rule {
    id: "power-off",
    category: "system",
    decision: Review,
    summary: "Shuts down, restarts or suspends the machine.",
    message: "{} takes the machine down",
    hint: "Tell the user that a restart is needed.",
    refuses: &["reboot", "systemctl poweroff"],
    allows: &["last reboot"],
};

pub(in crate::policy) static STOP_SERVICE: Rule = Rule {
    id: "stop-service",
    category: "system",
    decision: Review,
    summary: "Stops, restarts or disables a system service.",
    message: "{} interrupts a system service",
    hint: "Look with `systemctl status nginx`, or run your own copy in the foreground.",
    refuses: &["systemctl stop sshd"],
    allows: &["systemctl status sshd"],
};

pub(in crate::policy) static CHANGE_NETWORK: Rule = Rule {
    id: "change-network",
    category: "system",
    decision: Review,
    summary: "Changes the firewall, routes or interfaces.",
    message: "{} changes the machine's network",
    hint: "Look with `ip addr` or `iptables -L`, and leave the change to a person.",
    refuses: &["iptables -F", "ip link set eth0 down"],
    allows: &["ip route"],
};

pub(in crate::policy) static CHANGE_KERNEL: Rule = Rule {
    id: "change-kernel",
    category: "system",
    decision: Review,
    summary: "Changes the kernel's settings, modules or security controls.",
    message: "{} changes the kernel's settings",
    hint: "Read a setting with `sysctl vm.swappiness`, and leave the change to a person.",
    refuses: &["setenforce 0", "echo b > /proc/sysrq-trigger"],
    allows: &["sysctl -a"],
};

pub(in crate::policy) static REMOVE_SYSTEM_PACKAGE: Rule = Rule {
    id: "remove-system-package",
    category: "system",
    decision: Review,
    summary: "Uninstalls system packages.",
    message: "{} uninstalls system packages",
    hint: "See what would go with `apt-get remove --simulate curl`.",
    refuses: &["apt-get purge -y openssh-server"],
    allows: &["apt-get install -y jq"],
};

pub(in crate::policy) static FORK_BOMB: Rule = Rule {
    id: "fork-bomb",
    category: "processes",
    decision: Block,
    summary: "Starts processes without end.",
    message: "{}, without end",
    hint: "Bound the work: `seq 100 | xargs -P 4 -n 1 echo`.",
    refuses: &[":(){ :|:& };:"],
    allows: &["for i in 1 2 3; do sleep 1 & done; wait"],
};

pub(in crate::policy) static KILL_BROADLY: Rule = Rule {
    id: "kill-broadly",
    category: "processes",
    decision: Review,
    summary: "Signals every process, all of a user's, or one that the machine depends on.",
    message: "{} ends processes that this command did not start",
    hint: "End your own job by its id: `sleep 60 & kill $!`.",
    refuses: &["kill -9 -1", "pkill -u root"],
    allows: &[r#"pkill -f "node server.js""#, "kill -1 4242"],
};
