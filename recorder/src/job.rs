//! The job of which this run is a part, from what its launcher has put in the environment.

use gprec_format::Job;
use xxhash_rust::xxh3::xxh3_64;

pub(crate) fn from_environment() -> Job {
    describe(|name| std::env::var(name).ok())
}

fn describe(variable: impl Fn(&str) -> Option<String>) -> Job {
    let number = |name: &str| variable(name)?.parse::<u32>().ok();
    // Only the launcher that gave the rank can name the launch: one torchrun job, for example, may
    // be started by an `srun` for each node.
    let launcher = gprec_launcher::find(&variable).map(|(launcher, _)| launcher);
    // The parts of a heterogeneous Slurm job have a job id each. A requeued job keeps its id.
    let allocation = variable("SLURM_JOB_ID").filter(|_| variable("SLURM_HET_SIZE").is_none());
    let restarts = number("SLURM_RESTART_COUNT").unwrap_or(0);
    let allocation = allocation.map(|id| format!("{id} {restarts}"));
    let launch = launcher.and_then(|launcher| {
        let mut ids: Vec<String> = launcher
            .launch
            .iter()
            .filter_map(|name| variable(name))
            .collect();
        // Slurm numbers the steps of each job from 0.
        if launcher.rank == "SLURM_PROCID" && !ids.is_empty() {
            ids.push(allocation.clone()?);
        }
        (!ids.is_empty()).then(|| ids.join(" "))
    });
    // "none" is what torchrun gives when it has been told no id.
    let rendezvous = variable("TORCHELASTIC_RUN_ID").filter(|id| id != "none");
    // Only equality matters, and a user's own id need not be in the trace.
    let opaque = |id: String| format!("{:016x}", xxh3_64(id.as_bytes()));
    Job {
        world_size: launcher.and_then(|launcher| number(launcher.world_size?)),
        launch_id: launch.map(opaque),
        rendezvous_id: rendezvous.map(opaque),
        allocation_id: allocation.map(opaque),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(environment: &str) -> Job {
        describe(|name| {
            let mut pairs = environment
                .split(' ')
                .filter_map(|pair| pair.split_once('='));
            Some(pairs.find(|pair| pair.0 == name)?.1.into())
        })
    }

    #[test]
    fn ranks_of_one_job_agree_and_those_of_two_do_not() {
        let slurm = "SLURM_NTASKS=2 SLURM_JOB_ID=7";
        let cases = [
            (
                false,
                "SLURM_PROCID=0 SLURM_STEP_ID=0",
                "SLURM_PROCID=1 SLURM_STEP_ID=0",
            ),
            (
                true,
                "SLURM_PROCID=0 SLURM_STEP_ID=0",
                "SLURM_PROCID=1 SLURM_STEP_ID=1",
            ),
            (true, "SLURM_PROCID=0", "SLURM_PROCID=1 SLURM_JOB_ID=8"),
            (
                true,
                "SLURM_PROCID=0",
                "SLURM_PROCID=1 SLURM_RESTART_COUNT=1",
            ),
            (true, "SLURM_PROCID=0", "SLURM_PROCID=1 SLURM_NTASKS=4"),
            (
                false,
                "SLURM_PROCID=0 SLURM_HET_SIZE=2",
                "SLURM_PROCID=1 SLURM_HET_SIZE=2 SLURM_JOB_ID=8",
            ),
            // An srun for each node, with a torchrun in each.
            (
                false,
                "RANK=0 WORLD_SIZE=2 SLURM_PROCID=0 SLURM_STEP_ID=0",
                "RANK=1 WORLD_SIZE=2 SLURM_PROCID=0 SLURM_STEP_ID=1",
            ),
            (
                true,
                "RANK=0 WORLD_SIZE=2 TORCHELASTIC_RUN_ID=a",
                "RANK=1 WORLD_SIZE=2 TORCHELASTIC_RUN_ID=b",
            ),
            // Open MPI starts its daemons on the other nodes with an srun of their own.
            (
                false,
                "OMPI_COMM_WORLD_RANK=0 PMIX_NAMESPACE=5",
                "OMPI_COMM_WORLD_RANK=1 PMIX_NAMESPACE=5 SLURM_STEP_ID=3",
            ),
            (
                true,
                "OMPI_COMM_WORLD_RANK=0 PMIX_NAMESPACE=5",
                "OMPI_COMM_WORLD_RANK=1 PMIX_NAMESPACE=6",
            ),
        ];
        for (differ, first, second) in cases {
            let jobs = [first, second].map(|own| job(&format!("{own} {slurm}")));
            assert_eq!(
                jobs[0].contradicts(&jobs[1]),
                differ,
                "{first} and {second}"
            );
        }
    }
}
