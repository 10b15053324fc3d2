//! Queries on real traces give what DuckDB does on their export.

use super::*;

impl Folder {
    /// Returns how many queries were compared. `compare.py` says what a file of queries is.
    fn assert_all_right(&self, trace: &Path, queries: &str, rounds: u32) -> usize {
        self.text(&format!(
            "export {} --to parquet -o tables",
            trace.display()
        ));
        let mut script = self.python("analyzer/tests/cli/data/compare.py");
        script.arg(env!("CARGO_BIN_EXE_ganalyze")).arg(trace);
        script.arg(in_checkout("analyzer/tests/cli/data").join(queries));
        let output = script
            .arg(rounds.to_string())
            .arg(trace.file_name().unwrap())
            .output();
        let verdicts: Vec<(String, String)> =
            serde_json::from_value(json_of(output.unwrap(), queries)).unwrap();
        let others = Vec::from_iter(verdicts.iter().filter(|(_, verdict)| verdict != "right"));
        assert!(others.is_empty(), "{others:#?}");
        verdicts.len()
    }
}

fn on_recordings(names: &[&str], rounds: u32) {
    for name in names {
        let trace = in_checkout(&format!("testdata/h100/{name}.gpt"));
        assert!(Folder::new().assert_all_right(&trace, "recorded.sql", rounds) > 15);
    }
}

#[test]
fn generated_queries_on_a_job_of_two_ranks() {
    on_recordings(&["ddp-slow"], 3);
}

#[test]
#[ignore = "slow"]
fn many_generated_queries_on_recordings() {
    on_recordings(&["ddp-ok", "ddp-hang", "llama-assert", "llama-train"], 30);
}

#[test]
#[ignore = "needs GPREC_SAMPLES"]
fn what_people_type_from_habit_on_the_samples() {
    let folder = Folder::new();
    let samples = PathBuf::from(std::env::var_os("GPREC_SAMPLES").unwrap());
    fs::create_dir(folder.path("ranks")).unwrap();
    for rank in 0..2 {
        let file = samples.join(format!("kineto/two_ranks/sampled_rank-{rank}.json.gz"));
        folder.text(&format!("import {} -o ranks/{rank}.gpt", file.display()));
    }
    assert_eq!(
        folder.assert_all_right(&folder.path("ranks"), "habits.sql", 1),
        60
    );
}
