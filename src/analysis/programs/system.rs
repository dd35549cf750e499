//! Disks, services, the network's set-up, the kernel and accounts.

use super::table::{ArgumentMatcher, Tool, tool};
use super::{Description, ProgramCall};
use crate::analysis::effect::Harm::{self, *};
use crate::analysis::options::Options;
use crate::analysis::walker::Walker;

pub(super) const TOOLS: &[Tool] = &[
    tool(&["wipefs"], &[("-a|--all|-o|--offset", EraseDisk)]).harmless_with("-n|--no-act"),
    tool(&["blkdiscard", "nwipe"], &[("*", EraseDisk)]),
    tool(&["badblocks"], &[("-w", EraseDisk)]),
    tool(
        &["hdparm"],
        &[("--security-erase|--security-erase-enhanced|--trim-sector-ranges|--write-sector", EraseDisk)],
    ),
    tool(&["nvme"], &[("format|sanitize|delete-ns|write-zeroes", EraseDisk)]),
    tool(&["diskutil"], &[("erase*|zeroDisk|secureErase|partitionDisk", EraseDisk)]),
    tool(
        &["cryptsetup"],
        &[
            ("luksFormat|erase|luksErase", EraseDisk),
            ("luksKillSlot|luksRemoveKey|reencrypt|close|luksClose", ChangeStorage),
        ],
    ),
    tool(
        &["sgdisk"],
        &[
            ("-Z|-z|--zap|--zap-all|-o|--clear .. /dev/*", EraseDisk),
            ("-d|--delete|-n|--new .. /dev/*", ChangeStorage),
        ],
    ),
    tool(&["fdisk", "gdisk", "cfdisk", "sfdisk"], &[(".. /dev/*", ChangeStorage)])
        .harmless_with("-l|--list|-d|--dump|-J|--json|-s|-n"),
    tool(&["parted"], &[(".. /dev/* .. mklabel|mktable|rm|mkpart|resizepart", ChangeStorage)]),
    tool(&["lvremove", "vgremove", "pvremove", "lvreduce", "vgreduce", "pvcreate"], &[("*", ChangeStorage)])
        .harmless_with("-t|--test"),
    tool(&["lvm", "dmsetup"], &[("*remove*|lvreduce|wipe_table", ChangeStorage)]),
    tool(&["mdadm"], &[("--zero-superblock|--stop|-S|--create|-C|--fail|--remove", ChangeStorage)]),
    tool(&["zfs"], &[("destroy|rollback", ChangeStorage)]).harmless_with("-n"),
    tool(&["zpool"], &[("destroy|labelclear|remove|detach|create", ChangeStorage)]).harmless_with("-n"),
    tool(&["btrfs"], &[("sub*|device del*|remove", ChangeStorage)]),
    tool(&["mount"], &[(".. */*", ChangeStorage), ("-a", ChangeStorage)]),
    tool(&["umount", "swapoff"], &[("*", ChangeStorage), ("-a|--all", ChangeStorage)]),
    tool(&["fsck", "e2fsck", "xfs_repair", "resize2fs"], &[(".. /dev/*", ChangeStorage)])
        .harmless_with("-n|-N"),
    tool(&["grub-install", "flashrom"], &[("", ChangeStorage)]).harmless_with("--version"),
    tool(&["efibootmgr"], &[("-B|--delete-bootnum|-o", ChangeStorage)]),
    tool(&["shutdown", "reboot", "poweroff", "halt"], &[("", PowerOff)]).harmless_with("-c|-k|--show"),
    tool(&["init", "telinit"], &[("0|1|6|S|s", PowerOff)]),
    tool(&["kexec"], &[("-e|--exec", PowerOff)]),
    tool(
        &["systemctl"],
        &[
            ("poweroff|reboot|halt|kexec|suspend|hibernate|rescue|emergency|isolate|soft-reboot", PowerOff),
            ("stop|disable|mask|kill", StopService),
            ("restart|try-restart !--user", StopService),
            ("enable|link|edit|set-default", Schedule),
        ],
    ),
    tool(&["service", "rc-service", "invoke-rc.d"], &[("* stop|restart", StopService)]),
    tool(
        &["update-rc.d", "chkconfig", "rc-update"],
        &[(".. disable|remove|off|del", StopService), (".. defaults|enable|on|add", Schedule)],
    ),
    tool(
        &["launchctl"],
        &[("unload|bootout|remove|disable", StopService), ("load|bootstrap|submit", Schedule)],
    ),
    tool(&["loginctl"], &[("terminate-*|kill-*", KillBroadly), ("enable-linger", Schedule)]),
    tool(
        &["iptables", "ip6tables", "iptables-legacy", "iptables-nft", "ebtables"],
        &[("-F|--flush|-X|--delete-chain|-P|--policy|-A|--append|-I|--insert|-D|--delete|-R", ChangeNetwork)],
    ),
    tool(&["iptables-restore", "ifdown"], &[("", ChangeNetwork)]).harmless_with("--test"),
    tool(&["nft"], &[("flush*|delete*|add*|insert*|destroy*", ChangeNetwork), ("-f", ChangeNetwork)])
        .harmless_with("-c|--check"),
    tool(&["ufw"], &[("disable|reset|enable|allow|deny|reject|delete|default", ChangeNetwork)]),
    tool(
        &["firewall-cmd"],
        &[(
            "--panic-on|--add-port|--remove-port|--add-service|--remove-service|--set-default-zone",
            ChangeNetwork,
        )],
    ),
    tool(&["ip"], &[("l|link|a|addr*|r|ro*|rule|netns set|del*|flush|add|replace|change", ChangeNetwork)]),
    tool(&["ifconfig"], &[("* down", ChangeNetwork)]),
    tool(&["route", "tc"], &[(".. add|del|delete|flush|replace", ChangeNetwork)]),
    tool(&["nmcli"], &[("* off|down|delete|disconnect", ChangeNetwork)]),
    tool(&["sysctl"], &[("-w|--write|-p|--system", ChangeKernel), ("*=*", ChangeKernel)]),
    tool(&["insmod", "rmmod", "modprobe"], &[("*", ChangeKernel)]).harmless_with("-n|--show-depends|-c"),
    tool(&["setenforce", "aa-disable", "aa-complain"], &[("*", ChangeKernel)]),
    tool(&["aa-teardown"], &[("", ChangeKernel)]),
    tool(&["auditctl"], &[("-D|-e", ChangeKernel)]),
    tool(&["journalctl"], &[("--vacuum-time|--vacuum-size|--vacuum-files", DestroyData)]),
    tool(&["date"], &[("-s|--set !-Is", ChangeKernel)]),
    tool(&["hwclock"], &[("--set|-w|--systohc|-s|--hctosys", ChangeKernel)]),
    tool(&["timedatectl", "hostnamectl"], &[("set-*", ChangeKernel)]),
    tool(
        &[
            "useradd", "userdel", "usermod", "adduser", "deluser", "groupadd", "groupdel", "groupmod",
            "delgroup", "gpasswd",
        ],
        &[("*", ChangeAccount)],
    ),
    tool(&["passwd", "chpasswd", "chsh", "chage", "visudo", "vipw", "newusers"], &[("", ChangeAccount)])
        .harmless_with("-S|--status|--list|-c|--check"),
    tool(&["apt", "apt-get", "aptitude"], &[("remove|purge|autoremove|autopurge", RemoveSystemPackage)])
        .harmless_with("-s|--simulate"),
    tool(
        &["dnf", "yum", "zypper", "microdnf", "snap", "apk"],
        &[("remove|erase|rm|del|autoremove", RemoveSystemPackage)],
    ),
    tool(&["dpkg"], &[("-r|--remove|-P|--purge", RemoveSystemPackage)]),
    tool(&["rpm"], &[("-e|--erase", RemoveSystemPackage)]).harmless_with("--test"),
    tool(&["pacman"], &[("-R|--remove", RemoveSystemPackage)]),
];

pub(super) fn find(name: &str) -> Option<Description> {
    if name == "date" {
        return Some(|walker, _| walker.print_name());
    }
    let formats = name.starts_with("mkfs") || matches!(name, "mke2fs" | "mkswap" | "mkdosfs" | "mkntfs");
    formats.then_some(format as Description)
}

/// Describes `mkfs`. Formatting a device or an unknown path is harm, and formatting an image file is not.
fn format(walker: &mut Walker, call: &ProgramCall) {
    let operands = Options::parse(call.arguments, "t L n b U").operands;
    if operands.iter().any(|path| path.starts_with("/dev/") || !path.is_known())
        && !ArgumentMatcher::new(call.arguments).is_dry_run("")
    {
        walker.harm(Harm::EraseDisk, "mkfs");
    }
}
