//! The program that the self-test records: a `gprec` that was started with a [`Request`].
//!
//! It opens the API's loader as any program may, and shares no code with the agent, so that the two
//! cannot agree on a mistake.

mod level_zero;
mod opencl;
mod scenarios;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;

use super::child::TIMEOUT;
use super::protocol::{
    Api, DeviceInfo, EventTimes, Kernel, MESSAGE_PREFIX, Message, Request, State, Target,
    WORKLOAD_ARGUMENT,
};

/// An API's loader.
trait Loader {
    fn platform_count(&self) -> Result<usize>;

    /// Describes a platform's devices. One that cannot build the kernels is `None`.
    fn devices(&self, platform: usize) -> Result<Vec<Option<DeviceInfo>>>;

    fn open(&self, platform: usize, device: usize) -> Result<Box<dyn Device>>;
}

/// A device with the kernels built, used one round at a time. Its kernels run in order.
trait Device {
    /// Sets the kernels' memory, and chooses the queue for the calls that follow.
    fn begin_round(&mut self, queue: Queue, state: State) -> Result<()>;

    fn launch(&mut self, kernel: Kernel, event: Event) -> Result<()>;

    /// Makes sure that the launches so far reach the device. On [`Queue::Regular`] it executes the
    /// round's list, as often as it is called.
    fn flush(&mut self) -> Result<()>;

    /// Waits for the last event that was [`Event::Kept`].
    fn wait_for_event(&mut self) -> Result<()>;

    fn finish(&mut self) -> Result<()>;

    /// Holds back the launches that follow, until [`Self::open_gate`].
    fn close_gate(&mut self) -> Result<()>;

    fn open_gate(&mut self) -> Result<()>;

    /// Returns the kernels' memory, and the times of the kept events if the queue has timestamps.
    /// The queue must be idle.
    fn end_round(&mut self) -> Result<(State, Vec<EventTimes>)>;
}

#[derive(Clone, Copy, PartialEq)]
enum Queue {
    /// An in-order queue. On Level Zero that is an immediate list.
    Plain,
    /// The same, with timestamps in its events.
    Profiling,
    /// Level Zero's regular list on a command queue, with timestamps in its events.
    Regular,
}

/// What becomes of a launch's event.
#[derive(Clone, Copy, PartialEq)]
enum Event {
    /// The launch has none.
    None,
    /// It is released at once, as by SYCL's `queue.parallel_for(...);`.
    Released,
    /// It is kept until the end of the round.
    Kept,
}

/// Declares a structure of a library's functions, and `load`, which finds them.
macro_rules! functions {
    ($table:ident { $(fn $name:ident($($argument:ty),* $(,)?) -> $result:ty;)* }) => {
        #[allow(non_snake_case)]
        pub(super) struct $table {
            $(pub(super) $name: unsafe extern "C" fn($($argument),*) -> $result,)*
        }

        impl $table {
            /// # Safety
            /// The library's functions of these names must have the declared types.
            pub(super) unsafe fn load(
                library: &'static libloading::Library,
            ) -> Result<&'static Self, libloading::Error> {
                Ok(Box::leak(Box::new(Self {
                    // SAFETY: the caller vouches for the type, and the library is never unloaded.
                    $($name: *unsafe { library.get(stringify!($name).as_bytes()) }?,)*
                })))
            }
        }
    };
}

use functions;

/// Opens a loader for good, since drivers do not expect to be unloaded.
fn open_library(name: &str) -> Result<&'static libloading::Library> {
    // SAFETY: the library is a system's GPU loader, which any program may open.
    let library = unsafe { libloading::Library::new(name) };
    Ok(Box::leak(Box::new(library.map_err(|error| {
        anyhow::anyhow!("no loader ({error})")
    })?)))
}

/// Returns `None` unless this process was started as the workload.
pub(crate) fn run_if_asked() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    arguments
        .next()
        .filter(|first| first == WORKLOAD_ARGUMENT)?;
    let request = serde_json::from_str(arguments.next()?.to_str()?).ok()?;
    send(&Message::Step("loading the drivers".into()));
    Some(match serve(request) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            send(&Message::Error(format!("{error:#}")));
            ExitCode::FAILURE
        }
    })
}

fn serve(request: Request) -> Result<()> {
    match request {
        Request::CountPlatforms(api) => {
            send(
                &match load(api).and_then(|loader| loader.platform_count()) {
                    Ok(0) => Message::NoPlatform("the loader finds no driver".into()),
                    Ok(count) => Message::Platforms(count),
                    Err(error) => Message::NoPlatform(format!("{error:#}")),
                },
            );
        }
        Request::ListDevices(api, platform) => {
            let loader = load(api)?;
            send(&Message::Step("listing the devices".into()));
            for (device, info) in loader.devices(platform)?.into_iter().enumerate() {
                if let Some(info) = info {
                    send(&Message::Device(
                        Target {
                            api,
                            platform,
                            device,
                        },
                        info,
                    ));
                }
            }
        }
        Request::Run {
            target,
            scenarios,
            turns_per_ms,
        } => {
            let loader = load(target.api)?;
            send(&Message::Step("building the kernels".into()));
            let mut device = loader.open(target.platform, target.device)?;
            scenarios::run(&mut *device, &scenarios, turns_per_ms)?;
            send(&Message::Step("exiting".into()));
        }
    }
    Ok(())
}

fn load(api: Api) -> Result<Box<dyn Loader>> {
    Ok(match api {
        Api::OpenCl => Box::new(opencl::OpenCl::load()?),
        Api::LevelZero => Box::new(level_zero::LevelZero::load()?),
    })
}

fn send(message: &Message) {
    // If the self-test is killed while we hang, nothing else would end this process.
    // SAFETY: the call only sets a timer.
    unsafe { libc::alarm(2 * TIMEOUT.as_secs() as u32) };
    let json = serde_json::to_string(message).expect("a message has only plain data");
    // A driver may have printed half a line.
    let line = format!("\n{MESSAGE_PREFIX}{json}\n");
    if std::io::stdout().write_all(line.as_bytes()).is_err() {
        std::process::exit(1);
    }
}
