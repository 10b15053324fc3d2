//! What PyTorch's profiler says of collectives.

use serde_json::json;

use super::*;

/// Imports two ranks that each launch one kernel inside an operator, and returns their report.
fn report(operator: (&str, Value), kernel: (&str, Value)) -> Value {
    let folder = Folder::new();
    for rank in 0..2 {
        let event = |category: &str, name: &str, start: u32, length: u32, args: &Value| {
            json!({"ph": "X", "cat": category, "name": name, "pid": 50 + rank, "tid": 7,
                "ts": start, "dur": length, "args": args})
        };
        let mut args = kernel.1.clone();
        args["correlation"] = json!(1);
        let events = [
            event(
                "cpu_op",
                "record_param_comms",
                1,
                2,
                &json!({"Collective name": "wait"}),
            ),
            event("cpu_op", operator.0, 10, 20, &operator.1),
            event(
                "cuda_runtime",
                "cudaLaunchKernel",
                15,
                5,
                &json!({"correlation": 1}),
            ),
            event("kernel", kernel.0, 40 + 100 * rank, 300 - 100 * rank, &args),
        ];
        let file = json!({"distributedInfo": {"rank": rank}, "traceEvents": events});
        std::fs::write(folder.path(&format!("{rank}.json")), file.to_string()).unwrap();
    }
    folder.text("import 0.json 1.json -o t.gpt");
    folder.json("report t.gpt")
}

fn arguments(name: &str, inputs: u32, outputs: u32) -> Value {
    json!({"Collective name": name, "dtype": "BFloat16", "In msg nelems": inputs,
        "Out msg nelems": outputs, "Group size": 2, "Process Group Name": "3",
        "Process Group Description": "tp", "Process Group Ranks": "[0, 1]"})
}

const KEYS: &str = "operation group size mean_bytes true_ns waiting_ns";

#[test]
fn the_operator_or_the_kernel_gives_the_message_and_both_count_once() {
    let cases = [
        ("allreduce", 1000, 1000, "all-reduce"),
        ("_allgather_base", 500, 1000, "all-gather"),
        ("_reduce_scatter_base", 1000, 500, "reduce-scatter"),
        ("all_to_allv", 1000, 1000, "all-to-all"),
    ];
    for (name, inputs, outputs, operation) in cases {
        let (some, none) = (arguments(name, inputs, outputs), json!({}));
        for (operator, kernel) in [(&some, &none), (&none, &some), (&some, &some)] {
            let operator = ("record_param_comms", operator.clone());
            let report = report(operator, ("rcclGenericKernel", kernel.clone()));
            assert_eq!(
                select(&report["collectives"], KEYS),
                json!([[operation, "tp", 2, 2000, 400 * US, 100 * US]])
            );
        }
    }
}

#[test]
fn an_old_release_gives_the_message_by_the_shape_of_the_input() {
    let args = json!({"Input Dims": [[100, 3]], "Input type": ["float"]});
    let report = report(("nccl:all_reduce", args), (ALL_REDUCE, json!({})));
    assert_eq!(
        select(&report["collectives"], KEYS),
        json!([["all-reduce", null, null, 1200, 400 * US, 100 * US]])
    );
    assert_eq!(select(&report["ranks"], "host"), json!([[null], [null]]));
}
