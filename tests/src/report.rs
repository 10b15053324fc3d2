//! The JSON of `ganalyze report`, written out apart from the analyzer's own types, so that a change
//! to the interface fails here.

use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct Report {
    pub schema: i64,
    pub wall_ns: Option<i64>,
    pub devices: Vec<Device>,
    pub kernels: Vec<Kernel>,
    pub api: Vec<Function>,
    pub transfers: Vec<Transfer>,
    pub health: Health,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Deserialize)]
pub struct Finding {
    pub id: String,
    pub title: String,
    pub evidence: String,
    pub advice: String,
    pub saving_ns: Option<i64>,
    pub scope: String,
}

#[derive(Debug, Deserialize)]
pub struct Device {
    pub id: i64,
    pub name: String,
    pub api: String,
    pub r#type: String,
    pub kernel_ns: Option<i64>,
    pub busy_ns: Option<i64>,
    pub span_ns: Option<i64>,
}

#[derive(Debug, Deserialize)]
pub struct Kernel {
    pub name: String,
    pub kernel_id: serde_json::Value,
    pub device: i64,
    pub calls: i64,
    pub timed: i64,
    pub total_ns: Option<i64>,
    pub mean_ns: Option<i64>,
    pub min_ns: Option<i64>,
    pub p50_ns: Option<i64>,
    pub p99_ns: Option<i64>,
    pub max_ns: Option<i64>,
}

#[derive(Debug, Deserialize)]
pub struct Function {
    pub name: String,
    pub backend: Option<String>,
    pub calls: i64,
    pub errors: i64,
}

#[derive(Debug, Deserialize)]
pub struct Transfer {
    pub kind: String,
    pub calls: i64,
    pub bytes: Option<i64>,
    pub total_ns: Option<i64>,
}

#[derive(Debug, Deserialize)]
pub struct Health {
    pub complete: bool,
    pub live: bool,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub commands_submitted: i64,
    pub commands_timed: i64,
    pub records_dropped: Option<i64>,
    pub calls_in_flight: Vec<InFlight>,
    pub commands_in_flight: Vec<InFlight>,
    pub anomalies: Vec<Anomaly>,
}

#[derive(Debug, Deserialize)]
pub struct InFlight {
    pub name: String,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    /// Only commands have one.
    pub count: Option<i64>,
}

#[derive(Debug, Deserialize)]
pub struct Anomaly {
    pub kind: String,
    pub count: i64,
    pub message: String,
}

impl Report {
    /// The only row of this kernel.
    #[track_caller]
    pub fn kernel(&self, name: &str) -> &Kernel {
        match self
            .kernels
            .iter()
            .filter(|kernel| kernel.name == name)
            .collect::<Vec<_>>()[..]
        {
            [kernel] => kernel,
            _ => panic!(
                "not one {name:?} in {:#?}\n{:#?}",
                self.kernels, self.health
            ),
        }
    }

    /// The launches of all kernels.
    pub fn launches(&self) -> i64 {
        self.kernels.iter().map(|kernel| kernel.calls).sum()
    }

    /// The calls of a function, on any backend.
    pub fn calls(&self, name: &str) -> i64 {
        self.api
            .iter()
            .filter(|row| row.name == name)
            .map(|row| row.calls)
            .sum()
    }

    pub fn errors(&self, name: &str) -> i64 {
        self.api
            .iter()
            .filter(|row| row.name == name)
            .map(|row| row.errors)
            .sum()
    }

    #[track_caller]
    pub fn anomaly(&self, kind: &str) -> &Anomaly {
        let found = self
            .health
            .anomalies
            .iter()
            .find(|anomaly| anomaly.kind == kind);
        found.unwrap_or_else(|| panic!("no {kind:?} in {:#?}", self.health))
    }

    /// Asserts that nothing is missing, pending or suspect.
    #[track_caller]
    pub fn assert_complete(&self) -> &Self {
        let health = &self.health;
        let is_well = health.complete
            && !health.live
            && health.commands_submitted == health.commands_timed
            && health.records_dropped == Some(0)
            && health.calls_in_flight.is_empty()
            && health.commands_in_flight.is_empty()
            && health.anomalies.is_empty();
        assert!(is_well, "{health:#?}");
        self
    }

    /// Asserts how often a kernel was launched, and how many of those launches were timed.
    #[track_caller]
    pub fn assert_launches(&self, name: &str, calls: i64, timed: i64) -> &Self {
        let kernel = self.kernel(name);
        assert_eq!(
            (kernel.calls, kernel.timed),
            (calls, timed),
            "{name}: {:#?}",
            self.health
        );
        self
    }

    /// Asserts a complete trace, with so many launches of the test programs' usual kernel.
    #[track_caller]
    pub fn assert_bumps(&self, launches: i64) -> &Self {
        self.assert_launches("bump", launches, launches)
            .assert_complete()
    }
}
