//! Finds a process's rank in the variables that torchrun, MPI or Slurm has set for it.

pub struct Launcher {
    /// The variable that holds a process's rank.
    pub rank: &'static str,
    pub world_size: Option<&'static str>,
    /// The variables that are the same on every rank of one launch, and differ between launches.
    pub launch: &'static [&'static str],
}

/// The innermost launcher comes first: torchrun runs under MPI or Slurm, and MPI under Slurm.
const LAUNCHERS: [Launcher; 6] = [
    Launcher {
        rank: "RANK",
        world_size: Some("WORLD_SIZE"),
        launch: &[],
    },
    Launcher {
        rank: "OMPI_COMM_WORLD_RANK",
        world_size: Some("OMPI_COMM_WORLD_SIZE"),
        launch: &["PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"],
    },
    Launcher {
        rank: "PMI_RANK",
        world_size: Some("PMI_SIZE"),
        launch: &["PMI_KVSNAME", "PMI_JOBID", "PALS_APID"],
    },
    Launcher {
        rank: "PMIX_RANK",
        world_size: None,
        launch: &["PMIX_NAMESPACE"],
    },
    Launcher {
        rank: "PALS_RANKID",
        world_size: None,
        launch: &["PALS_APID"],
    },
    Launcher {
        rank: "SLURM_PROCID",
        world_size: Some("SLURM_NTASKS"),
        launch: &["SLURM_STEP_ID"],
    },
];

/// Returns this process's rank. A job of one process has no ranks.
pub fn rank() -> Option<u32> {
    find(|name| std::env::var(name).ok()).map(|(_, rank)| rank)
}

/// Returns the launcher that has given a process with these variables its rank, and that rank.
pub fn find(variable: impl Fn(&str) -> Option<String>) -> Option<(&'static Launcher, u32)> {
    let number = |name: &str| variable(name)?.parse::<u32>().ok();
    // An MPI job of one process is no part of the launches around it.
    let is_alone = number("OMPI_COMM_WORLD_SIZE").or_else(|| number("PMI_SIZE")) == Some(1);
    let candidates = if is_alone {
        &LAUNCHERS[..1]
    } else {
        &LAUNCHERS
    };
    candidates.iter().find_map(|launcher| {
        // `RANK` alone is too common a name, and Slurm gives a batch script the number 0 as well.
        let needs_a_size = ["RANK", "SLURM_PROCID"].contains(&launcher.rank);
        let is_of_several = launcher.world_size.and_then(number) > Some(1);
        let rank = number(launcher.rank).filter(|_| is_of_several || !needs_a_size)?;
        Some((launcher, rank))
    })
}
