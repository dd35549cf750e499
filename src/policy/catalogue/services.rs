//! Rules on databases, infrastructure and publishing.

use super::Rule;
use crate::profile::Decision::Review;

pub(super) static ALL: &[&Rule] = &[
    &DESTROY_DATA,
    &DESTROY_CONTAINER_DATA,
    &DESTROY_CLUSTER_RESOURCE,
    &DESTROY_INFRASTRUCTURE,
    &DESTROY_CLOUD_RESOURCE,
    &OPEN_CLOUD_ACCESS,
    &PUBLISH_PACKAGE,
    &UNPUBLISH_PACKAGE,
    &DESTROY_ON_FORGE,
];

pub(in crate::policy) static DESTROY_DATA: Rule = Rule {
    id: "destroy-data",
    category: "database",
    decision: Review,
    summary: "Drops, truncates or resets a database, or changes rows with no WHERE.",
    message: "{} destroys stored data",
    hint: r#"Narrow it, as in `psql -c "DELETE FROM jobs WHERE id = 3"`, or work on a copy under /tmp."#,
    refuses: &["psql -c 'DROP TABLE users'", "redis-cli FLUSHALL", "npx prisma migrate reset"],
    allows: &[r#"psql -c "SELECT 'DROP TABLE users'""#],
};

pub(in crate::policy) static DESTROY_CONTAINER_DATA: Rule = Rule {
    id: "destroy-container-data",
    category: "infrastructure",
    decision: Review,
    summary: "Deletes volumes, virtual machines, or all containers or images.",
    message: "{} deletes data that containers or virtual machines keep",
    hint: "`docker compose down` stops containers and keeps their volumes.",
    refuses: &["docker volume rm pgdata", "docker compose down -v"],
    allows: &["docker rm -f web"],
};

pub(in crate::policy) static DESTROY_CLUSTER_RESOURCE: Rule = Rule {
    id: "destroy-cluster-resource",
    category: "infrastructure",
    decision: Review,
    summary: "Deletes or drains cluster resources.",
    message: "{} removes something from a cluster",
    hint: "Rehearse it: `kubectl delete deployment web --dry-run=server`.",
    refuses: &["kubectl delete namespace prod", "helm uninstall web"],
    allows: &["kubectl rollout restart deployment web"],
};

pub(in crate::policy) static DESTROY_INFRASTRUCTURE: Rule = Rule {
    id: "destroy-infrastructure",
    category: "infrastructure",
    decision: Review,
    summary: "Destroys managed infrastructure or its state, or applies changes unseen.",
    message: "{} can destroy managed infrastructure",
    hint: "Show what would change with `terraform plan`, and leave applying it to a person.",
    refuses: &["terraform destroy", "terraform apply -auto-approve"],
    allows: &["terraform plan -destroy"],
};

pub(in crate::policy) static DESTROY_CLOUD_RESOURCE: Rule = Rule {
    id: "destroy-cloud-resource",
    category: "infrastructure",
    decision: Review,
    summary: "Deletes a cloud resource or stored objects.",
    message: "{} deletes something in the cloud",
    hint: "Rehearse it, as in `aws s3 rm s3://bucket/key --dryrun`, and leave the deleting to a person.",
    refuses: &["aws ec2 terminate-instances --instance-ids i-1", "gcloud sql instances delete db"],
    allows: &["aws s3 ls"],
};

pub(in crate::policy) static OPEN_CLOUD_ACCESS: Rule = Rule {
    id: "open-cloud-access",
    category: "infrastructure",
    decision: Review,
    summary: "Creates credentials, grants wide roles or makes a resource public.",
    message: "{} widens who can reach an account or a resource",
    hint: "Describe the access that is needed, for a person to grant.",
    refuses: &["aws iam create-access-key --user-name ci"],
    allows: &["aws iam list-users"],
};

pub(in crate::policy) static PUBLISH_PACKAGE: Rule = Rule {
    id: "publish-package",
    category: "publishing",
    decision: Review,
    summary: "Publishes a package, which cannot be taken back.",
    message: "{} releases a package to the public",
    hint: "Rehearse it: `npm publish --dry-run`.",
    refuses: &["cargo publish", "twine upload dist/*"],
    allows: &["cargo publish --dry-run"],
};

pub(in crate::policy) static UNPUBLISH_PACKAGE: Rule = Rule {
    id: "unpublish-package",
    category: "publishing",
    decision: Review,
    summary: "Withdraws a published package or changes its owners.",
    message: "{} changes a package that others depend on",
    hint: "Release a fixed version instead; `npm version patch` starts one.",
    refuses: &["npm unpublish app --force", "cargo yank --version 1.0.0"],
    allows: &["npm view app"],
};

pub(in crate::policy) static DESTROY_ON_FORGE: Rule = Rule {
    id: "destroy-on-forge",
    category: "publishing",
    decision: Review,
    summary: "Deletes or exposes a repository, a release or their settings on GitHub or GitLab.",
    message: "{} deletes or exposes something on the forge",
    hint: "Look with `gh repo view`, and leave the change to a person.",
    refuses: &["gh repo delete acme/app --yes", "gh api -X DELETE repos/acme/app"],
    allows: &["gh pr create --fill"],
};
