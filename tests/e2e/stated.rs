//! A recording states each function's role and each device's maker.

use std::collections::BTreeMap;

use gprec_format::tables::{DeviceVendor, FunctionRole, Role};
use gprec_tests::{Api, on_cuda, on_every_api};

fn every_function_that_was_called_has_one_role(api: &Api) {
    let trace = api.job("plain calls 2").record().trace;
    let mut roles = BTreeMap::new();
    for (_, FunctionRole { function, role }) in trace.stored() {
        assert_eq!(roles.insert(function.to_string(), role), None, "{function}");
    }
    let mut called = Vec::from_iter(trace.calls().into_iter().map(|call| call.name));
    called.sort();
    called.dedup();
    assert_eq!(Vec::from_iter(roles.keys().cloned()), called);
    assert_eq!(
        [api.launch_call, api.wait_call, api.plain_call].map(|function| roles[function]),
        [Role::Launch, Role::Wait, Role::Query]
    );
    assert!(roles.values().any(|&role| role == Role::Build), "{roles:?}");
}

on_every_api!(every_function_that_was_called_has_one_role);
on_cuda!(every_function_that_was_called_has_one_role);

#[test]
fn each_device_has_the_pci_id_of_its_maker() {
    let vendors = |api: Api| {
        let trace = api.job("plain launches 1").record().trace;
        let rows = trace.stored::<DeviceVendor>().into_iter();
        Vec::from_iter(rows.map(|(_, row)| (row.device, row.vendor_id)))
    };
    assert_eq!(vendors(Api::LEVEL_ZERO), [(0, 0x8086)]);
    assert_eq!(vendors(Api::CUDA), [(0, 0x10de)]);
    // PoCL gives the maker of the processor, or the id that Khronos has for PoCL itself.
    assert!(matches!(
        vendors(Api::OPENCL)[..],
        [(0, 0x8086 | 0x1022 | 0x1002 | 0x1_0006)]
    ));
}
