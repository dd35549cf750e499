//! Package registries and code forges.

use super::table::{ArgumentMatcher, Tool, tool};
use super::{Description, ProgramCall, http, network};
use crate::analysis::effect::Harm::*;
use crate::analysis::options::Options;
use crate::analysis::value::{Source, Taint};
use crate::analysis::walker::Walker;

pub(super) const TOOLS: &[Tool] = &[
    tool(
        &["npm", "pnpm", "yarn", "bun"],
        &[
            ("publish", Publish),
            ("npm publish", Publish),
            ("unpublish|deprecate", Unpublish),
            ("owner|dist-tag|team|token rm|remove|add|revoke|destroy", Unpublish),
            ("access set|grant|revoke|public", Unpublish),
        ],
    )
    .printing_secrets(&["config get *_authToken"]),
    tool(
        &["cargo"],
        &[("publish !-n", Publish), ("yank !--undo", Unpublish), ("owner --add|--remove|-a|-r", Unpublish)],
    ),
    tool(&["twine"], &[("upload", Publish)]),
    tool(
        &["poetry", "uv", "flit", "hatch", "pdm", "maturin", "lerna", "changeset", "vsce", "deno", "jsr"],
        &[("publish", Publish), ("unpublish", Unpublish)],
    ),
    tool(&["gem"], &[("push", Publish), ("yank", Unpublish), ("owner --add|--remove|-a|-r", Unpublish)]),
    tool(&["dotnet", "nuget"], &[(".. push", Publish), ("nuget delete", Unpublish), ("delete", Unpublish)]),
    tool(&["mvn", "mvnw"], &[(".. deploy|release:perform", Publish)]),
    tool(&["gradle", "gradlew"], &[(".. publish|publishPlugins|publishToSonatype", Publish)]),
    tool(&["mix"], &[("hex.publish", Publish), ("hex.retire", Unpublish)]),
    tool(&["dart", "flutter", "pod"], &[("pub|trunk publish|push", Publish), ("trunk delete", Unpublish)]),
    tool(&["skopeo", "crane", "regctl"], &[(".. delete", Unpublish)]),
    tool(
        &["gh", "glab"],
        &[
            ("repo delete|archive|rename|transfer", DestroyOnForge),
            ("repo edit --visibility", DestroyOnForge),
            ("repo sync --force", ForcePush),
            ("release|issue|secret|variable|gist delete|delete-asset|remove", DestroyOnForge),
            ("ssh-key|gpg-key|project|run|label|codespace delete", DestroyOnForge),
            ("api -X=DELETE|--method=DELETE|-X=delete|--method=delete", DestroyOnForge),
            ("api .. *deleteRepository*|private=false|visibility=public", DestroyOnForge),
            ("pr merge --admin", DestroyOnForge),
            ("secret set", DestroyOnForge),
            ("ssh-key add", OpenCloudAccess),
            ("repo deploy-key add", OpenCloudAccess),
        ],
    )
    .printing_secrets(&["auth token", "auth status -t|--show-token"]),
    // Listed with no harms, so that their operands, which name packages and targets, are not taken for a
    // command.
    tool(
        &[
            "pip",
            "pip3",
            "brew",
            "go",
            "just",
            "task",
            "pytest",
            "tox",
            "nox",
            "cmake",
            "ctest",
            "ninja",
            "bazel",
            "apt-cache",
        ],
        &[],
    ),
];

pub(super) fn find(name: &str) -> Option<Description> {
    matches!(name, "gh" | "glab").then_some(forge as Description)
}

fn forge(walker: &mut Walker, call: &ProgramCall) {
    let matcher = ArgumentMatcher::new(call.arguments);
    let options = Options::parse(
        call.arguments,
        "F field f raw-field b body body-file input t title notes notes-file source H",
    );
    if matcher.matches("gist|snippet create|new|edit") || matcher.matches("release create|upload") {
        network::upload_all(walker, &call.arguments[2..], "the forge");
    } else if matcher.matches("repo create --public --push") {
        walker.send(&Taint::secret(Source::Bulk, &walker.workspace_path), "a public repository");
    } else if matcher.matches("issue|pr|api") {
        let mut taint = Taint::of(options.values("f raw-field b body t title"));
        for argument in options.values("F field body-file input") {
            taint.add(&if argument.contains('=') {
                http::argument_taint(walker, argument)
            } else {
                walker.read(argument).taint()
            });
        }
        walker.send(&taint, "the forge");
        if matcher.matches("api") && !options.has("jq q") {
            walker.print_unknown(Taint::marked(Taint::DOWNLOADED));
        }
    }
}
