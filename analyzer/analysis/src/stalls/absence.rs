//! Why traces hold no samples, and how to get some.

use anyhow::Result;
use gprec_format::{Anomaly, Kind};

use super::Stalls;
use crate::input::{Input, Inputs};

const HARDWARE: &str = "sampling needs a CUDA program on an NVIDIA GPU, or an Intel GPU of the Max \
    series, Xe2 or later, and kernels that run for a millisecond or more";
const FOR_AMD: &str = "for an AMD GPU, sample with `rocprofv3 --pc-sampling-beta-enabled` and give \
    its files to `ganalyze import`";

pub(super) fn concerns_sampling(anomaly: &Anomaly) -> bool {
    anomaly.kind.contains("stall") || anomaly.kind.contains("sampl")
}

impl Stalls {
    /// Says why there are no samples. The first trace's reason stands for all.
    pub fn explain_absence(&self, inputs: &Inputs) -> Result<String> {
        let input = inputs.first()?;
        let was_sampled = input.has(Kind::STALL_REPORTS) || input.has(Kind::PC_SAMPLES);
        Ok(if was_sampled && !self.warnings.is_empty() {
            format!("no stall sample is left: {}", self.warnings.join("; "))
        } else {
            format!("{} holds no stall samples: {}", input.name(), why(&input))
        })
    }
}

fn why(input: &Input) -> String {
    let mut properties = input.directory.run.iter().flat_map(|run| &run.properties);
    let origin = properties.find(|(key, _)| key == "stalls" || key == "imported_from");

    let anomaly = input.anomalies().find(|anomaly| concerns_sampling(anomaly));
    let anomaly = anomaly.or_else(|| {
        input
            .anomalies()
            .find(|anomaly| anomaly.kind == "nothing-recorded")
    });
    let cause = match (origin, anomaly) {
        (None, _) => {
            "it was recorded without --stalls; record it with `gprec --stalls -- PROGRAM`".into()
        }
        (_, Some(anomaly)) => anomaly.message.clone(),
        (Some((key, _)), _) if key == "stalls" => {
            format!("--stalls was on, but no GPU gave any; {HARDWARE}; {FOR_AMD}")
        }
        (Some((_, tool)), _) => format!(
            "the {tool} files that it was imported from had none; record with `gprec --stalls`, \
             or {FOR_AMD}"
        ),
    };
    match input.losses().describe() {
        Some(loss) => format!("{cause} (also, {loss})"),
        None => cause,
    }
}
