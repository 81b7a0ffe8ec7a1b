//! Makes the manual's page of commands from their help.

use clap::{Arg, Command};
use muster_rig::{assert_generated, table};

const INTRODUCTION: &str = "# Commands

Every flag is also an environment variable: `--admin-listen` is `MUSTER_ADMIN_LISTEN`. Times are written `500ms` or `5s`. In the charts,
`extraArgs` passes any flag to the server.
";

pub(crate) fn check(mut root: Command) {
    root.build();
    let commands = Vec::from_iter(with_descendants(&root).into_iter().skip(1));
    let summary = |(name, command): &(String, &Command)| {
        [
            format!("[`{name}`](#{})", name.replace(' ', "-")),
            command.get_about().map(ToString::to_string).unwrap_or_default(),
        ]
    };
    let mut page = format!("{INTRODUCTION}\n{}", table(["Command", "Purpose"], commands.iter().map(summary)));
    let mut shown: Vec<(&str, Vec<[String; 3]>)> = Vec::new();
    // Subcommands last, so that flags which several commands have stand under a well-known one.
    for (name, command) in
        commands.iter().filter(|it| !is_nested(&it.0)).chain(commands.iter().filter(|it| is_nested(&it.0)))
    {
        page += &format!("\n## `{name}`\n\n```text\n{}\n```\n", help_text(command));
        let arguments =
            Vec::from_iter(command.get_arguments().filter(|it| !it.is_hide_set() && it.get_id() != "help"));
        let mut headings = Vec::from_iter(arguments.iter().map(|it| it.get_help_heading()));
        headings.sort();
        headings.dedup();
        for heading in headings {
            let rows = Vec::from_iter(
                arguments.iter().filter(|it| it.get_help_heading() == heading).map(|it| row(it)),
            );
            let title = heading.unwrap_or("Flags");
            match shown.iter().find(|(_, earlier)| *earlier == rows) {
                Some((first, _)) => {
                    page += &format!("\n{title}: as for [`{first}`](#{}).\n", first.replace(' ', "-"))
                }
                None => {
                    page += &format!("\n{}", table([title, "Default", "Meaning"], rows.clone()));
                    shown.push((name, rows));
                }
            }
        }
    }
    assert_generated("commands.md", "the commands' help", &page);
}

fn is_nested(name: &str) -> bool {
    name.split(' ').count() > 2
}

fn with_descendants(command: &Command) -> Vec<(String, &Command)> {
    let children = command.get_subcommands().filter(|it| !it.is_hide_set() && it.get_name() != "help");
    let below =
        children.flat_map(with_descendants).map(|(name, it)| (format!("{} {name}", command.get_name()), it));
    [(command.get_name().to_owned(), command)].into_iter().chain(below).collect()
}

/// The usage, and what follows the flags in `--help`.
fn help_text(command: &Command) -> String {
    let help = command.clone().help_template("{usage}{after-help}").term_width(110).render_help().to_string();
    Vec::from_iter(help.trim().lines().map(str::trim_end)).join("\n")
}

fn row(argument: &Arg) -> [String; 3] {
    let short = argument.get_short().map(|it| format!("`-{it}`, ")).unwrap_or_default();
    let takes_value = argument.get_action().takes_values();
    let defaults = argument.get_default_values().iter().filter(|it| takes_value && !it.is_empty());
    let mut default = Vec::from_iter(defaults.map(|it| format!("`{}`", it.display()))).join(", ");
    let mut help = argument.get_help().map(ToString::to_string).unwrap_or_default();
    if let Some((before, described)) = help.clone().rsplit_once(" [default: ") {
        (help, default) = (before.into(), described.trim_end_matches(']').into());
    }
    let choices = argument.get_possible_values().into_iter().filter(|it| takes_value && !it.is_hide_set());
    for (n, choice) in choices.enumerate() {
        let meaning = choice.get_help().map(|it| format!(" ({it})")).unwrap_or_default();
        help += &format!("{}`{}`{meaning}", if n == 0 { ". One of: " } else { ", " }, choice.get_name());
    }
    [format!("{short}`{argument}`"), default, help.trim_start_matches(". ").into()]
}
