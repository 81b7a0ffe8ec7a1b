//! Runs each `sh` block against `muster dev`, on its usual ports. A block marked `sh cluster` is run by
//! `tests/node/manual`, and one marked `sh example` cannot be run, so those are only parsed here.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use muster_rig::{Process, Scratch, eventually, http_get};
use tokio::net::UdpSocket;
use tokio::time::timeout;

use crate::{read, root};

/// What a page's commands must print, in this order.
const EXPECTED: [(&str, &[&str]); 8] = [
    (
        "README.md",
        &[
            "cluster  eu-west",
            "Allocated",
            "No problems found",
            "cluster  us-east",
            "allocated  90",
            "gameServerName",
            "gameServerName",
        ],
    ),
    ("docs/canaries.md", &["allocated  20", "build=2", "10%"]),
    ("docs/dev.md", &["cluster  ap-south"]),
    ("docs/games.md", &["\"state\":\"Ready\"", "red: arena-"]),
    ("docs/launch.md", &["allocated  50"]),
    (
        "docs/matchmakers.md",
        &["muster-request-id", "red: ", "4 of 10", "green: ", "8 of 10", "blue: ", "4 of 10"],
    ),
    ("docs/routing.md", &["eu-west"]),
    ("docs/troubleshooting.md", &["No problems found", "chosen"]),
];
/// `crates/net` runs its script.
const RUN_ELSEWHERE: &str = "docs/tls.md";
/// `tests/install` does as the first does. The second is for a person.
const NOT_RUN: [&str; 2] = ["cargo install --locked --debug --path . ", "nc -u 127.0.0.1 PORT"];

/// Each one's words after `sh`, and its text.
fn blocks(page: &str) -> Vec<(String, String)> {
    let text = read(page);
    let fenced =
        text.split("```").skip(1).step_by(2).filter_map(|it| it.strip_prefix("sh")?.split_once('\n'));
    fenced.map(|(kind, text)| (kind.trim().into(), text.into())).collect()
}

fn pages() -> BTreeSet<String> {
    let names =
        fs::read_dir(root().join("docs")).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    names
        .filter(|it| it.ends_with(".md"))
        .map(|it| format!("docs/{it}"))
        .chain(["README.md".into()])
        .collect()
}

/// A reader's terminal, in the repository's root.
struct Shell(Scratch);

impl Shell {
    fn new() -> Self {
        let home = Scratch::new();
        home.write(".curlrc", "fail-with-body\nsilent\nshow-error\n");
        Self(home)
    }

    fn command(&self, script: &str) -> Command {
        let built = Path::new(env!("CARGO_BIN_EXE_muster")).parent().unwrap();
        let path =
            format!("{}:{}/bin:{}", built.display(), self.0.path().display(), env::var("PATH").unwrap());
        let mut shell = Command::new("bash");
        shell.args(["-euo", "pipefail", "-c", script]).current_dir(root()).env("PATH", path);
        shell.env("CURL_HOME", self.0.path()).env("CARGO_INSTALL_ROOT", self.0.path());
        // Cargo sets these for a test, and a build script that sees them change is run again.
        for (name, _) in env::vars()
            .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        {
            shell.env_remove(name);
        }
        shell
    }

    fn run(&self, script: &str) -> String {
        let output = self.command(&format!("exec 2>&1\n{script}")).output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        assert!(output.status.success(), "{script}\n{printed}");
        printed
    }

    /// For a command that keeps its terminal.
    async fn serve(&self, line: &str) -> Process {
        let mut server = Process::spawn(line, &mut self.command(&format!("exec {line}")));
        let has_started = async || {
            server.assert_running();
            match line.starts_with("muster dev") {
                true => server.stdout().contains("Muster is running"),
                false => http_get(([127, 0, 0, 1], 9358).into(), "/gameserver").await.is_ok(),
            }
        };
        eventually(line, has_started, |it| *it).await;
        server
    }
}

fn keeps_its_terminal(line: &str) -> bool {
    line == "muster dev" || line.starts_with("muster dev -") || line.starts_with("muster sidecar")
}

/// One test, since every page uses the same ports.
#[tokio::test]
async fn each_pages_commands_work_as_written() {
    let shell = Shell::new();
    for page in pages().into_iter().filter(|page| page != RUN_ELSEWHERE) {
        let scripts =
            Vec::from_iter(blocks(&page).into_iter().filter(|(kind, _)| kind.is_empty()).map(|it| it.1));
        let expected = EXPECTED.iter().find(|(name, _)| *name == page);
        assert_eq!(
            expected.is_some(),
            !scripts.is_empty(),
            "{page} needs both commands and what they must print"
        );
        let Some((_, expected)) = expected else { continue };
        let (mut printed, mut servers) = (String::new(), Vec::new());
        for script in scripts {
            let lines = script.lines().filter(|line| !NOT_RUN.iter().any(|it| line.starts_with(it)));
            let (own_terminal, rest): (Vec<_>, Vec<_>) = lines.partition(|line| keeps_its_terminal(line));
            if servers.is_empty() && own_terminal.is_empty() {
                servers.push(shell.serve("muster dev").await);
            }
            printed += &shell.run(&rest.join("\n"));
            for line in own_terminal {
                servers.push(shell.serve(line).await);
            }
        }
        let mut rest = &*printed;
        for words in *expected {
            rest = rest
                .split_once(words)
                .unwrap_or_else(|| panic!("{page} lacks {words:?} in its place: {printed}"))
                .1;
        }
        if page == "docs/games.md" {
            play_the_example_game(&shell, rest).await;
        }
        for mut server in servers {
            server.signal("TERM");
            server.exited().await;
        }
    }
}

/// `seated` follows the server's name in the matchmaker's line for a party of two.
async fn play_the_example_game(shell: &Shell, seated: &str) {
    let address =
        seated.split(' ').find(|word| word.starts_with("127.0.0.1:")).unwrap().trim_end_matches(',');
    let players =
        [UdpSocket::bind("127.0.0.1:0").await.unwrap(), UdpSocket::bind("127.0.0.1:0").await.unwrap()];
    let say = async |player: &UdpSocket, word: &str| {
        player.send_to(word.as_bytes(), address).await.unwrap();
        let mut answer = Vec::with_capacity(100);
        timeout(muster_rig::PATIENCE, player.recv_buf(&mut answer)).await.unwrap().unwrap();
        String::from_utf8(answer).unwrap()
    };
    let matches = async || shell.run("muster get --state allocated -o json");
    for player in &players {
        assert!(say(player, "JOIN").await.starts_with("Welcome"));
    }
    assert!(say(&players[0], "LEAVE").await.starts_with("Goodbye"));
    assert!(matches().await.contains("arena-"));
    say(&players[1], "LEAVE").await;
    eventually("the match to end", matches, |listed| !listed.contains("arena-")).await;

    shell.run("muster allocate --annotation example.com/join-seconds=1");
    eventually("a match that nobody joins to end", matches, |listed| !listed.contains("arena-")).await;
}

#[test]
fn the_commands_that_need_a_cluster_parse() {
    // Flags are read in order, so a wrong one is refused before `--help` is reached.
    let stand_ins = r#"REGION=a GATEWAY=b IMAGE=c SERVICE=d CERTS=e
        muster() { command muster "$@" --help >/dev/null; }
        for name in helm kubectl docker curl deploy/build-image; do eval "$name() { :; }"; done
        cd "$CURL_HOME" && mkdir -p deploy/examples && touch deploy/examples/fleet.yaml"#;
    let all = Vec::from_iter(
        pages().into_iter().flat_map(|page| blocks(&page)).filter(|(kind, _)| !kind.is_empty()),
    );
    assert!(all.len() > 10, "{all:?}");
    for (kind, script) in all {
        assert!(["cluster", "example"].contains(&&*kind), "{kind}");
        Shell::new().run(&format!("{stand_ins}\n{script}"));
    }
}
