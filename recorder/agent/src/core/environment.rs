//! What the environment said when the agent was loaded.
//!
//! A program may clear or overwrite its environment at any time: with `clearenv`, with
//! `os.environ.clear()`, or by setting its process title. So the agent reads it once, before
//! `main`.

use std::sync::LazyLock;

use gprec_ring::Session;

struct Inherited {
    session: Option<Session>,
    rank: Option<u32>,
}

/// It is lazy because the constructor of another library may make a GPU call before ours has run.
static INHERITED: LazyLock<Inherited> = LazyLock::new(|| Inherited {
    session: Session::from_environment(),
    rank: gprec_launcher::rank(),
});

pub(crate) fn remember() {
    LazyLock::force(&INHERITED);
}

/// The session of the `gprec` that started this process or an ancestor of it.
pub(crate) fn session() -> Option<&'static Session> {
    INHERITED.session.as_ref()
}

/// The process's rank. A worker that `torch.multiprocessing` spawns sets its own after it starts.
pub(crate) fn rank() -> Option<u32> {
    gprec_launcher::rank().or(INHERITED.rank)
}
