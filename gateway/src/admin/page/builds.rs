//! The page's table of splits.

use maud::{Markup, html};
use muster_model::admin_api::{BuildServers, BuildStatus, PolicyStatus, SplitStatus};

pub(super) fn table(policies: &[PolicyStatus]) -> Markup {
    html! {
        table {
            tr {
                th { "Policy" } th { "Build" }
                @for title in ["Weight", "Served by this replica", "Ready", "Allocated", "Unhealthy in the last hour"] {
                    th.number { (title) }
                }
            }
            @for policy in policies {
                @for split in policy.split.iter() {
                    @for build in &split.builds { (row(policy, split, build)) }
                }
            }
        }
    }
}

fn row(policy: &PolicyStatus, split: &SplitStatus, build: &BuildStatus) -> Markup {
    let counts: [fn(&BuildServers) -> Option<u64>; 3] =
        [|it| Some(it.ready), |it| Some(it.allocated), |it| it.unhealthy];
    html! {
        tr {
            td { (policy.namespace) "/" (policy.name) }
            td { code { (split.label) "=" (build.value) } }
            td.number { (build.weight) }
            td.number { (build.served) }
            @for count in counts {
                td.number { @if let Some(count) = build.servers.as_ref().and_then(count) { (count) } @else { "-" } }
            }
        }
    }
}
