//! The numbers here are those of AMD's OpenCL test and of rocprofv3's definitions.

use gprec_amd::{Chip, Plan, check};

fn entries(list: &str) -> Vec<String> {
    list.split(',').map(Into::into).collect()
}

fn plan(list: &str, name: &str) -> Result<Plan, String> {
    let generation = if name.starts_with("gfx9") {
        "9"
    } else {
        &name[3..5]
    };
    let generation = generation.parse().unwrap();
    Plan::new(
        &entries(list),
        Chip {
            generation,
            name,
            chiplets: Some(8),
        },
    )
}

fn events(list: &str, chip: &str) -> Vec<(u32, u32)> {
    let events = plan(list, chip).unwrap().events;
    events
        .iter()
        .map(|event| (event.block, event.event))
        .collect()
}

#[test]
fn a_name_has_the_numbers_of_the_chip() {
    assert_eq!(events("SQ_WAVES", "gfx90c"), [(14, 4)]);
    assert_eq!(events("sq_waves", "gfx1030"), [(15, 4)]);
    assert_eq!(events("SQ_INSTS_SALU", "gfx900"), [(14, 30)]);
    assert_eq!(events("SQ_INSTS_SALU", "gfx90a:xnack-"), [(14, 56)]);
    let channels: Vec<_> = (41..=56).map(|block| (block, 20)).collect();
    assert_eq!(events("TCC_HIT_sum", "gfx906"), channels);
}

#[test]
fn a_name_whose_number_or_sum_would_be_a_guess_is_refused() {
    for (name, chip) in [("SQ_INSTS_SALU", "gfx90c"), ("TCC_HIT_sum", "gfx90a")] {
        assert!(plan(name, chip).unwrap_err().contains(name));
    }
}

#[test]
fn gfx950_has_its_published_numbers() {
    let list = "SQ_INSTS_SMEM,SQ_INSTS_VMEM_RD,SQ_INSTS_VMEM_WR,SQ_LDS_BANK_CONFLICT";
    assert_eq!(
        events(list, "gfx950"),
        [(14, 63), (14, 60), (14, 59), (14, 142)]
    );
}

#[test]
fn rdna3_and_rdna4_are_sent_to_rocprofv3() {
    for chip in ["gfx1100", "gfx1151", "gfx1201"] {
        let refusal = plan("default", chip).unwrap_err();
        assert!(refusal.contains(chip) && refusal.contains("rocprofv3"));
    }
}

#[test]
fn clock_cycles_are_those_of_one_chiplet_and_all_else_is_summed() {
    let plan = plan(
        "GRBM_COUNT,GRBM_GUI_ACTIVE,GPUBusy,SQ_WAVES,9:0:0",
        "gfx942",
    )
    .unwrap();
    let sums = [8 * 1000, 8 * 900, 64];
    let values: Vec<_> = plan
        .measures
        .iter()
        .map(|measure| measure.value(&sums))
        .collect();
    assert_eq!(values, [1000.0, 900.0, 90.0, 64.0, 8000.0]);
}

#[test]
fn an_event_that_the_driver_would_cut_down_is_refused() {
    for (block, last) in [(9, 63), (14, 511), (23, 255), (41, 1023)] {
        assert!(plan(&format!("{block}:0:{last}"), "gfx942").is_ok());
        assert!(plan(&format!("{block}:0:{}", last + 1), "gfx942").is_err());
    }
}

#[test]
fn the_default_set_fits_every_chip() {
    for chip in ["gfx900", "gfx908", "gfx90c", "gfx950", "gfx1010"] {
        assert!(plan("default", chip).unwrap().measures.len() >= 2);
    }
}

#[test]
fn an_event_is_counted_once_however_often_it_is_named() {
    let plan = plan("SQ_WAVES,14:1:4,VALUInsts,SQ_WAVES", "gfx942").unwrap();
    assert_eq!(plan.events.len(), 2);
    let values: Vec<_> = plan
        .measures
        .iter()
        .map(|measure| measure.value(&[8, 20]))
        .collect();
    assert_eq!(values, [8.0, 8.0, 2.5]);
}

#[test]
fn registers_are_counted_for_each_instance() {
    assert!(plan("23:0:1,23:0:2,24:0:1,24:0:2", "gfx906").is_ok());
    let refusal = plan("23:0:1,23:0:2,23:0:3", "gfx906").unwrap_err();
    assert!(refusal.contains("3 events of block 23 (TA on gfx9), which counts 2"));
    // Block 21 is SQ again, for compute shaders.
    let eight: String = (1..=8).map(|event| format!("14:0:{event},")).collect();
    assert!(plan(&format!("{eight}9:0:0"), "gfx906").is_ok());
    assert!(plan(&format!("{eight}21:0:9"), "gfx906").is_err());
}

#[test]
fn only_what_no_chip_can_count_is_refused_in_advance() {
    for list in ["23:0:1,23:0:2,23:0:3", "138:0:4", "sm__cycles_active.avg"] {
        assert_eq!(check(&entries(list)), Ok(()));
    }
    for list in [
        "9:0:1,9:0:2,9:0:3",
        "139:0:4",
        "14:4",
        "14:0:-1",
        "14:0:4:1",
    ] {
        assert!(check(&entries(list)).is_err(), "{list}");
    }
}
