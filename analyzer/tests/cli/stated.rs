//! What a trace states of its functions and devices comes before what their names suggest.

use gprec_format::tables::{DeviceVendor, FunctionRole, Role, Row};
use gprec_format::{Api, SampledKernel, SampledSite, TableBuilder};

use crate::fixture::*;
use crate::stalls::summed;

fn state<R: Row>(trace: &mut Recording, row: Option<R>) {
    if let Some(row) = row {
        let mut table = TableBuilder::of::<R>(None);
        table.push(row.cells());
        trace.write(&table.take().unwrap());
    }
}

#[test]
fn a_stated_role_decides_whether_a_refusal_is_a_failure() {
    let is_a_failure = |name: &str, role: Option<Role>| {
        let folder = Folder::with(|trace| {
            let mut failed = call(name, 0, 3000);
            failed.0.failed = true;
            trace.calls([failed]);
            let function = name.into();
            state(trace, role.map(|role| FunctionRole { function, role }));
        });
        let findings = folder.json("report t.gpt")["findings"].to_string();
        findings.contains("failing-calls")
    };
    assert!(is_a_failure("xyListDevices", None));
    assert!(!is_a_failure("xyListDevices", Some(Role::Query)));
    assert!(!is_a_failure("xyGetGoing", None));
    assert!(is_a_failure("xyGetGoing", Some(Role::Launch)));
}

#[test]
fn a_stated_vendor_decides_what_a_stall_reason_means() {
    // NVIDIA's `selected` is a warp that issued an instruction. AMD has no such reason.
    let is_explained = |vendor_id: Option<u32>| {
        let folder = Folder::with(|trace| {
            let site = SampledSite {
                offset: Some(0),
                counts: vec![(0, 10)],
                ..SampledSite::default()
            };
            let kernel = SampledKernel {
                name: Some("scale".into()),
                sites: vec![site],
                ..SampledKernel::default()
            };
            trace.write(&summed(Api::OpenCl, "selected", [kernel]));
            let device = 0;
            state(
                trace,
                vendor_id.map(|vendor_id| DeviceVendor { device, vendor_id }),
            );
        });
        folder
            .text("stalls t.gpt")
            .contains("selected: Not a stall")
    };
    assert!(is_explained(Some(0x10de)));
    assert!(!is_explained(Some(0x1002)) && !is_explained(None));
}
