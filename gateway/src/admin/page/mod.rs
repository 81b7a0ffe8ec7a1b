//! The status page. It is rendered here, with no script and no outside asset.

mod builds;

use std::sync::LazyLock;

use axum::response::{Html, IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use muster_model::admin_api::{
    ClusterStatus, Decision, FleetStock, Health, PolicyStatus, Problem, Severity, Status, Verdict,
};
use ring::digest::{SHA256, digest};

use super::words;

const STYLE: &str = include_str!("style.css");
const FLEETS_PER_CLUSTER: usize = 12;
const REFRESH_SECONDS: u8 = 3;

static CONTENT_POLICY: LazyLock<String> = LazyLock::new(|| {
    let style = BASE64_STANDARD.encode(digest(&SHA256, STYLE.as_bytes()));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
});

pub(super) fn response(status: &Status, decisions: &[Decision], is_live: bool) -> Response {
    let page = page(status, decisions, is_live);
    let headers = [
        (CONTENT_SECURITY_POLICY, CONTENT_POLICY.as_str()),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ];
    (headers, Html(page.into_string())).into_response()
}

fn page(status: &Status, decisions: &[Decision], is_live: bool) -> Markup {
    let up = status.clusters.iter().filter(|it| it.health == Health::Up).count();
    let problems = match status.problems.len() {
        0 => String::new(),
        1 => ", 1 problem".into(),
        count => format!(", {count} problems"),
    };
    let summary = format!("{up} of {} clusters up{problems}", status.clusters.len());
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                @if is_live { meta http-equiv="refresh" content=(REFRESH_SECONDS); }
                title { "Muster: " (summary) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header {
                    h1 { "Muster" }
                    p { (summary) }
                    p.quiet {
                        (status.at.strftime("%H:%M:%S UTC").to_string()) " · "
                        @if is_live { a href="?paused" { "Pause" } } @else { a href="?" { "Resume" } }
                    }
                }
                main {
                    @for it in &status.problems { (problem(it)) }
                    div.clusters { @for it in &status.clusters { (cluster(it)) } }
                    @if let Some(waiters) = words::waiters(status) {
                        h2 { (waiters) " at this replica" }
                        div.panel { (waiting(status)) }
                    }
                    @if status.policies.iter().any(|it| it.split.is_some()) {
                        h2 { "Builds" }
                        div.panel { (builds::table(&status.policies)) }
                    }
                    h2 { "Policies" }
                    div.panel { (policies(&status.policies)) }
                    h2 { "Recent decisions of this replica" }
                    div.panel {
                        @if decisions.is_empty() { p.quiet { "None yet." } }
                        @else { table { @for it in decisions { (decision(it)) } } }
                    }
                }
            }
        }
    }
}

fn problem(problem: &Problem) -> Markup {
    let tone = if problem.severity == Severity::Error { "bad" } else { "wary" };
    html! {
        section.panel.problem.(tone) {
            p { span.badge { (words::severity(problem.severity)) } " " strong { (problem.subject) } ": " (problem.cause) }
            p.quiet {
                @for (n, part) in problem.fix.split('`').enumerate() {
                    @if n % 2 == 1 { code { (part) } } @else { (part) }
                }
            }
        }
    }
}

fn cluster(cluster: &ClusterStatus) -> Markup {
    let tone = match cluster.health {
        Health::Up => "good",
        Health::Down => "bad",
        Health::Recovering | Health::Unknown => "wary",
    };
    let mut fleets = Vec::from_iter(cluster.fleets.iter().flatten());
    fleets.sort_by_key(|it| !is_failing(it));
    let [ready, allocated] = words::totals(cluster);
    html! {
        section.panel.cluster.(tone) {
            header {
                h2 { (cluster.name) }
                @if cluster.drained.is_some() { span.badge.wary { "drained" } }
                span.badge { (words::health(cluster.health)) }
            }
            dl {
                div { dt { "Ready" } dd { (ready) } }
                div { dt { "Allocated" } dd { (allocated) } }
                div { dt { "Round trip" } dd { (words::round_trip(cluster)) } }
                div { dt { "Data age" } dd { (words::data_age(cluster)) } }
            }
            @for note in words::notes(cluster) { p.note { (note) } }
            @if !fleets.is_empty() {
                table {
                    tr { th { "Fleet" } th.number { "Ready" } th.number { "Allocated" } }
                    @for it in fleets.iter().take(FLEETS_PER_CLUSTER) {
                        tr {
                            td {
                                (words::fleet(it))
                                @if let Some(shortage) = &it.shortage {
                                    p.quiet.failing[is_failing(it)] { (shortage.cause.describe("")) }
                                }
                            }
                            td.number { (it.ready) }
                            td.number { (it.allocated) }
                        }
                    }
                }
            }
            @if fleets.len() > FLEETS_PER_CLUSTER {
                p.quiet { code { "muster status" } " lists all " (fleets.len()) " fleets." }
            }
        }
    }
}

fn is_failing(fleet: &FleetStock) -> bool {
    fleet.shortage.as_ref().is_some_and(|it| it.cause.is_fault())
}

fn waiting(status: &Status) -> Markup {
    html! {
        table {
            tr {
                th { "Namespace" } th { "Selectors" } th { "Growing Fleets" }
                th.number { "Waiters" } th.number { "Longest wait" }
            }
            @for it in &status.waiting {
                tr {
                    td { (it.namespace) }
                    td.selectors { code { (it.selectors) } }
                    td { (words::growing(it)) }
                    td.number { (it.waiters) }
                    td.number { (words::duration(Some(it.longest_wait_ms))) }
                }
            }
        }
        @if let Some(rest) = words::unlisted_waiters(status) { p.quiet { (rest) } }
    }
}

fn policies(policies: &[PolicyStatus]) -> Markup {
    html! {
        @if policies.is_empty() { p.quiet { "None." } } @else {
            table {
                tr { @for title in ["Policy", "Cluster", "Priority", "Weight", "Target namespace", "Labels", "State"] { th { (title) } } }
                @for it in policies {
                    tr {
                        td { (it.namespace) "/" (it.name) }
                        @if it.problem.is_some() { td colspan="4" {} }
                        @else { td { (it.cluster) } td { (it.priority) } td { (it.weight) } td { (it.target_namespace) } }
                        td { @for (key, value) in &it.labels { code { (key) "=" (value) } " " } }
                        td.toned.bad[it.problem.is_some()].wary[it.drained.is_some() || it.target_is_empty] { (words::policy_state(it)) }
                    }
                }
            }
        }
    }
}

fn decision(decision: &Decision) -> Markup {
    html! {
        tr {
            td.quiet.tight { (decision.at.strftime("%H:%M:%S").to_string()) }
            td {
                strong.toned.bad[decision.server.is_none()] { (words::headline(decision)) }
                @if let Some(waited) = words::waited(decision) { p.quiet { "After " (waited) } }
                @for it in decision.clusters.iter().filter(|it| it.verdict != Verdict::Chosen) {
                    p.quiet {
                        span.toned.wary[it.verdict != Verdict::NotNeeded] { (it.cluster) " " (words::verdict(it.verdict)) }
                        ": " (it.reason)
                    }
                }
            }
            td.number.tight { (words::duration(Some(decision.took_ms))) }
            td.tight { code { (decision.request_id) } }
        }
    }
}
