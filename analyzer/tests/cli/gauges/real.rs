//! Real jobs on an H100.

use std::path::Path;

use serde_json::json;

use crate::fixture::{Folder, assert_says, select};

fn with(name: &str) -> Folder {
    let folder = Folder::new();
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("../testdata/h100");
    std::fs::copy(data.join(name), folder.path(name)).unwrap();
    folder
}

#[test]
fn pytorch_s_profile_gives_its_allocator_s_peaks() {
    let folder = with("llama-kineto.json.gz");
    folder.text("import llama-kineto.json.gz -o t.gpt");
    let memory = &folder.json("report t.gpt")["memory"];
    let keys = "device peak_bytes peak_allocated_bytes pool";
    assert_eq!(
        select(memory, keys),
        json!([[0, 1_059_061_760, 930_196_480, null]])
    );
    let phrases = [
        "Held at the peak of 930 MB",
        "llama.py",
        "before the profile began",
    ];
    assert_says(&folder.text("memory t.gpt"), &phrases);
}
