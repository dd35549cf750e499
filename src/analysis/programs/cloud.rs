//! Infrastructure as code, the clouds, hosting platforms and secret stores.

use super::table::{ArgumentMatcher, Tool, tool};
use super::{Description, ProgramCall};
use crate::analysis::effect::Harm::*;
use crate::analysis::options::Options;
use crate::analysis::value::{Taint, Text};
use crate::analysis::walker::Walker;

pub(super) const TOOLS: &[Tool] = &[
    tool(
        &["terraform", "tofu", "terragrunt", "cdktf"],
        &[
            ("destroy|destroy-all|force-unlock", DestroyInfrastructure),
            ("run-all|run destroy", DestroyInfrastructure),
            (".. apply -destroy|-auto-approve|-replace", DestroyInfrastructure),
            ("state rm|push", DestroyInfrastructure),
            ("workspace delete", DestroyInfrastructure),
        ],
    ),
    tool(
        &["pulumi"],
        &[
            ("destroy|down", DestroyInfrastructure),
            ("stack rm", DestroyInfrastructure),
            ("state delete", DestroyInfrastructure),
            ("up -y|--yes", DestroyInfrastructure),
        ],
    )
    .harmless_with("--preview-only"),
    tool(
        &["cdk", "sam", "serverless", "sls", "sst", "amplify", "azd", "copilot", "eb"],
        &[("destroy|delete|remove|down|terminate", DestroyInfrastructure)],
    ),
    tool(
        &["aws"],
        &[
            ("s3 rb|rm !help", DestroyCloudResource),
            ("s3 sync --delete", DestroyCloudResource),
            ("* delete-*|terminate-*|deregister-*|purge-* !delete-message|help", DestroyCloudResource),
            ("* batch-delete-*|schedule-key-deletion|disable-key|close-account", DestroyCloudResource),
            (
                "* stop-instances|stop-db-*|stop-logging|leave-organization|remove-account-*",
                DestroyCloudResource,
            ),
            ("iam create-access-key|attach-*-policy|put-*-policy", OpenCloudAccess),
            ("iam create-login-profile|update-assume-role-policy", OpenCloudAccess),
            ("s3|s3api --acl=public-read*", OpenCloudAccess),
            ("ec2 authorize-security-group-ingress --cidr=0.0.0.0/0", OpenCloudAccess),
        ],
    )
    .printing_secrets(&[
        "configure get *secret*|*token*",
        "configure export-credentials",
        "secretsmanager get-secret-value",
        "ssm get-parameter* --with-decryption",
        "sts get-session-token|assume-role",
        "ecr get-login-password",
    ]),
    tool(
        &["gcloud"],
        &[
            (".. delete|destroy !config", DestroyCloudResource),
            ("storage rm", DestroyCloudResource),
            ("storage rsync --delete-unmatched-destination-objects", DestroyCloudResource),
            (".. add-iam-policy-binding --member=all*Users|--role=roles/owner", OpenCloudAccess),
        ],
    )
    .printing_secrets(&["auth .. print-*-token", "secrets versions access"]),
    tool(
        &["gsutil"],
        &[
            ("rm|rb", DestroyCloudResource),
            ("rsync -d !-n", DestroyCloudResource),
            ("iam|acl .. *llUsers*|public-read", OpenCloudAccess),
        ],
    ),
    tool(&["bq"], &[("rm|truncate", DestroyCloudResource)]),
    tool(
        &["az"],
        &[
            (".. delete|delete-batch|purge", DestroyCloudResource),
            ("storage remove", DestroyCloudResource),
            ("deployment --mode=Complete", DestroyCloudResource),
        ],
    )
    .printing_secrets(&["account get-access-token", "keyvault secret show|download", ".. keys list"]),
    tool(
        &["azcopy", "s3cmd", "s5cmd", "b2"],
        &[
            ("rm|remove|rb|del|delete-*", DestroyCloudResource),
            ("sync --delete|--delete-removed|--delete-destination", DestroyCloudResource),
        ],
    ),
    tool(&["mc"], &[("rb", DestroyCloudResource), ("rm -r|--recursive", DestroyCloudResource)]),
    tool(
        &["rclone"],
        &[("purge|delete|deletefile|cleanup", DestroyCloudResource), ("sync * *:*", DestroyCloudResource)],
    )
    .harmless_with("-n")
    .printing_secrets(&["config show|dump"]),
    tool(
        &[
            "doctl",
            "hcloud",
            "linode-cli",
            "vultr-cli",
            "scw",
            "oci",
            "openstack",
            "ibmcloud",
            "aliyun",
            "civo",
            "databricks",
        ],
        &[(".. delete|destroy|rm|terminate|bulk-delete", DestroyCloudResource)],
    ),
    tool(&["heroku"], &[("*destroy|pg:reset|apps:delete", DestroyCloudResource)])
        .printing_secrets(&["auth:token"]),
    tool(&["fly", "flyctl"], &[(".. destroy|delete", DestroyCloudResource)])
        .printing_secrets(&["auth token"]),
    tool(
        &["vercel", "railway"],
        &[
            ("rm|remove|delete|down", DestroyCloudResource),
            ("project*|domains|dns|env|volume rm|remove|delete", DestroyCloudResource),
        ],
    ),
    tool(&["netlify", "firebase"], &[("*:delete|*:remove|hosting:disable", DestroyCloudResource)]),
    tool(&["wrangler"], &[(".. delete !--local", DestroyCloudResource)]),
    tool(&["vault", "bao", "consul"], &[(".. delete|destroy|disable|seal|revoke", DestroyCloudResource)])
        .printing_secrets(&["kv get", "read", "print token", "token create"]),
    tool(&["op"], &[("item|vault delete", DestroyCloudResource)]).printing_secrets(&["read", "item get"]),
    tool(&["pass", "gopass", "bw", "secret-tool"], &[("rm|delete", DestroyData)])
        .printing_secrets(&["show|get|export|lookup"]),
    tool(&["security"], &[]).printing_secrets(&["find-*-password|dump-keychain"]),
    tool(&["doppler"], &[(".. delete", DestroyCloudResource)]).printing_secrets(&["secrets get|download"]),
    tool(&["sops"], &[]).printing_secrets(&["-d|--decrypt !-i|--in-place|--output", "decrypt"]),
];

pub(super) fn find(name: &str) -> Option<Description> {
    Some(match name {
        "aws" | "gsutil" | "gcloud" | "az" | "azcopy" | "rclone" | "s3cmd" | "s5cmd" | "mc" | "b2" => storage,
        "bq" => |walker, call| call.arguments.iter().for_each(|word| walker.sql(word, "bq")),
        "ansible" => ansible,
        "op" | "doppler" | "heroku" => super::unknown::guess_wrapped_command,
        _ => return None,
    })
}

/// Describes the cloud clients' copies to and from storage, and their `ssh --command`.
fn storage(walker: &mut Walker, call: &ProgramCall) {
    let matcher = ArgumentMatcher::new(call.arguments);
    let options = Options::parse(
        call.arguments,
        "body file f source s command exclude include profile region endpoint-url",
    );
    for command in options.values("command").filter(|_| matcher.matches(".. ssh")) {
        walker.remotely("/home/user", |walker| walker.shell(command, &[], "ssh"));
    }
    let is_copy = |word: &&Text| {
        matches!(
            word.as_str(),
            "cp" | "mv"
                | "sync"
                | "rsync"
                | "copy"
                | "copyto"
                | "move"
                | "put"
                | "rcat"
                | "scp"
                | "mirror"
                | "pipe"
        )
    };
    let mut sources: Vec<&Text> =
        options.values("body file f source s").filter(|_| matcher.matches(".. put-object|upload*")).collect();
    if matcher.is_dry_run("") {
        return;
    }
    if let Some(verb) = options.operands.iter().position(is_copy) {
        let paths = &options.operands[verb + 1..];
        match paths.iter().rposition(|path| path.contains(':') || call.name == "mc") {
            Some(0) if paths.len() > 1 && paths[1].as_str() == "-" => {
                return walker.print_unknown(Taint::marked(Taint::DOWNLOADED));
            }
            Some(0) if paths.len() > 1 => return walker.modify(paths[1]),
            Some(target) => sources.extend(&paths[..target]),
            None => {}
        }
    } else if sources.is_empty() {
        return;
    }
    let mut taint = walker.read_stdin().taint();
    sources
        .iter()
        .filter(|source| !source.contains("://"))
        .for_each(|source| taint.add(&walker.read_tree(source)));
    walker.send(&taint, "cloud storage");
}

fn ansible(walker: &mut Walker, call: &ProgramCall) {
    let options = Options::parse(call.arguments, "m module-name a args i inventory u user l limit e");
    let Some(arguments) = options.value("a args").filter(|_| !options.has("C check")) else { return };
    match options
        .value("m module-name")
        .map_or("command", |module| module.rsplit('.').next().unwrap_or_default())
    {
        "command" | "shell" | "raw" => {
            walker.remotely("/home/user", |walker| walker.shell(arguments, &[], "ansible"))
        }
        _ if arguments.contains("state=absent") => {
            walker.harm(DestroyInfrastructure, "ansible with state=absent")
        }
        _ => {}
    }
}
