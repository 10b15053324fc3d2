//! Help, versions, shell completions and the closing line.

use gprec_tests::{Api, Job, assert_mentions, ganalyze, gprec, paths};

fn printed(job: Job) -> String {
    job.run().assert_success().stdout.clone()
}

#[test]
fn help_has_examples() {
    let options = [
        "--output",
        "--api",
        "--calls",
        "--delay",
        "--duration",
        "--paused",
        "--report",
        "--check",
        "--self-test",
    ];
    let help = printed(gprec(&["--help"]));
    assert_mentions(&help, &options);
    assert_mentions(&help, &["example", "gprec -- "]);

    let overview = printed(ganalyze(&["--help"]));
    for command in ["report", "log", "export", "info", "check"] {
        assert_mentions(&overview, &[command, "example"]);
        assert_mentions(
            &printed(ganalyze(&[command, "--help"])),
            &[&format!("ganalyze {command}")],
        );
    }
}

#[test]
fn both_give_the_workspaces_version() {
    for job in [gprec(&["--version"]), ganalyze(&["--version"])] {
        assert_mentions(&printed(job), &[env!("CARGO_PKG_VERSION")]);
    }
}

#[test]
fn completions_exist_for_the_usual_shells() {
    for shell in ["bash", "zsh", "fish"] {
        assert_mentions(
            &printed(gprec(&["--completions", shell])),
            &["gprec", "paused"],
        );
        assert_mentions(
            &printed(ganalyze(&["completions", shell])),
            &["ganalyze", "export"],
        );
    }
}

#[test]
fn bash_completes_a_word() {
    let script = r#"source <("$1" "$3" bash)
        COMP_WORDS=("$2" "$4") COMP_CWORD=1
        "_$2" "$2" "$4" "$2"
        echo "${COMPREPLY[@]}""#;
    for (name, request, typed, completed) in [
        ("gprec", "--completions", "--pau", "--paused"),
        ("ganalyze", "completions", "rep", "report"),
    ] {
        let job = Job::shell(script)
            .arg(paths::binary(name))
            .args([name, request, typed]);
        assert_eq!(printed(job).trim(), completed);
    }
}

#[test]
fn the_closing_line_says_what_to_run_next() {
    let run = Api::OPENCL.job("plain launches 10").record();
    assert_eq!(run.stderr.lines().count(), 1, "{}", run.stderr);
    assert_mentions(&run.stderr, &["ganalyze report trace.gpt"]);
}

#[test]
fn arguments_reach_the_program_untouched() {
    let run = Job::new("printf")
        .args(["[%s]", "--help", "-o", "", "a b", "--"])
        .record();
    assert_eq!(run.stdout, "[--help][-o][][a b][--]");
}
