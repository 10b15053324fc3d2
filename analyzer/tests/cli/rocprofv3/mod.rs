//! `ganalyze import` on rocprofv3's files: a small run in each format, damaged files, and AMD's own.

mod bad_input;
pub(crate) mod formats;
mod samples;

use crate::importing::{assert_refused, columns, import, imported};

/// Sixteen digits, as on a machine that has been up for a month.
const T: u64 = 2_600_000_000_000_000;

const SCALE: &str = "void scale<float>(float*, int)";

fn kernel_trace() -> String {
    let row = |id, name, start: u64, end: u64| {
        let (start, end) = (T + start, T + end);
        format!(
            "\"KERNEL_DISPATCH\",\"Agent 1\",1,71,{id},\"{name}\",{id},{start},{end},64,1,1,640,2,1\n"
        )
    };
    let header = "\"Kind\",\"Agent_Id\",\"Queue_Id\",\"Thread_Id\",\"Dispatch_Id\",\"Kernel_Name\",\
        \"Correlation_Id\",\"Start_Timestamp\",\"End_Timestamp\",\"Workgroup_Size_X\",\
        \"Workgroup_Size_Y\",\"Workgroup_Size_Z\",\"Grid_Size_X\",\"Grid_Size_Y\",\"Grid_Size_Z\"\n";
    let rows = [
        row(3, "größe", 901, 1008),
        row(1, SCALE, 203, 504),
        row(2, SCALE, 604, 805),
    ];
    header.to_owned() + &rows.concat()
}

fn counter_collection() -> String {
    let row = |id, start: u64, name, value| {
        let (start, end) = (T + start, T + start + 99);
        format!("{id},{id},\"Agent 1\",70,\"{SCALE}\",\"{name}\",{value},{start},{end}\n")
    };
    let header = "\"Correlation_Id\",\"Dispatch_Id\",\"Agent_Id\",\"Process_Id\",\"Kernel_Name\",\
        \"Counter_Name\",\"Counter_Value\",\"Start_Timestamp\",\"End_Timestamp\"\n";
    let rows = [
        row(1, 203, "SQ_WAVES", "20.000000"),
        row(1, 203, "VALUBusy", "5.00000000e-01"),
        row(2, 604, "SQ_WAVES", "30.000000"),
        row(2, 604, "VALUBusy", "12.500000"),
    ];
    header.to_owned() + &rows.concat()
}
