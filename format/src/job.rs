//! What a launcher says of the job to which a run belongs. It is stored among the run's properties.

use crate::Run;

const WORLD_SIZE: &str = "world_size";
const LAUNCH: &str = "launch_id";
const RENDEZVOUS: &str = "rendezvous_id";
const ALLOCATION: &str = "allocation_id";

/// All the ranks of one job agree on each field that they know. The ids are opaque.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Job {
    /// The number of ranks.
    pub world_size: Option<u32>,
    /// The launcher makes a new one each time, so runs that share it are of one job.
    pub launch_id: Option<String>,
    /// The id that torchrun was given, which a user may give again.
    pub rendezvous_id: Option<String>,
    /// The scheduler's job, in which there may be many launches.
    pub allocation_id: Option<String>,
}

impl Job {
    pub fn of(run: &Run) -> Self {
        let id = |name| run.property(name).map(String::from);
        Self {
            world_size: run.property(WORLD_SIZE).and_then(|size| size.parse().ok()),
            launch_id: id(LAUNCH),
            rendezvous_id: id(RENDEZVOUS),
            allocation_id: id(ALLOCATION),
        }
    }

    pub fn into_properties(self) -> impl Iterator<Item = (String, String)> {
        let fields = [
            (WORLD_SIZE, self.world_size.map(|size| size.to_string())),
            (LAUNCH, self.launch_id),
            (RENDEZVOUS, self.rendezvous_id),
            (ALLOCATION, self.allocation_id),
        ];
        (fields.into_iter()).filter_map(|(name, value)| Some((name.into(), value?)))
    }

    pub fn is_same_launch(&self, other: &Self) -> bool {
        self.launch_id.is_some() && self.launch_id == other.launch_id
    }

    /// Whether the two cannot be one job. What only one of them knows proves nothing.
    pub fn contradicts(&self, other: &Self) -> bool {
        fn differ<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> bool {
            one.is_some() && other.is_some() && one != other
        }
        differ(&self.world_size, &other.world_size)
            || differ(&self.launch_id, &other.launch_id)
            || differ(&self.rendezvous_id, &other.rendezvous_id)
            || differ(&self.allocation_id, &other.allocation_id) && !self.is_same_launch(other)
    }
}
