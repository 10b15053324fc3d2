//! The ways in which the workload uses a device, on either API.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use gprec_ring::monotonic_ns;

use super::{Device, Event, Queue, send};
use crate::self_test::protocol::Kernel::{self, Brief, Lasting};
use crate::self_test::protocol::{Launch, Message, Round, Scenario, State};

/// The device's speed is taken from a kernel of at least this length.
const CALIBRATION_NS: u64 = 20_000_000;

/// Some compilers end a loop early, so a kernel may never reach that length.
const MAX_TURNS: u32 = 1 << 30;

/// How a scenario is run.
struct Script {
    queue: Queue,
    rounds: usize,
    /// How long `lasting` runs.
    kernel_ms: f64,
    /// Plays one round, which must end with the device idle, and returns [`Round::cost_ns`].
    play: fn(&mut Player) -> Result<u64>,
}

fn script(scenario: Scenario) -> Script {
    let script = |queue, rounds, kernel_ms, play| Script {
        queue,
        rounds,
        kernel_ms,
        play,
    };
    match scenario {
        Scenario::WarmUp => script(Queue::Plain, 1, 50.0, warm_up),
        Scenario::Burst => script(Queue::Plain, 5, 0.0, burst),
        Scenario::HostWork => script(Queue::Plain, 3, 50.0, host_work),
        Scenario::EarlyWait => script(Queue::Plain, 3, 40.0, early_wait),
        Scenario::Gate => script(Queue::Plain, 3, 0.0, gate),
        Scenario::OwnEvents => script(Queue::Profiling, 3, 3.0, own_events),
        Scenario::LoneKernel => script(Queue::Profiling, 4, 50.0, lone_kernel),
        Scenario::FullQueue => script(Queue::Profiling, 1, 4.0, full_queue),
        Scenario::RegularList => script(Queue::Regular, 3, 15.0, regular_list),
        Scenario::RepeatedList => script(Queue::Regular, 3, 8.0, repeated_list),
    }
}

/// Lets the driver load the kernels, and the device raise its clock.
fn warm_up(player: &mut Player) -> Result<u64> {
    player.launch(Brief, Event::None)?;
    player.launch(Lasting, Event::None)?;
    player.finish()?;
    Ok(0)
}

/// Many short kernels, with and without events, show the cost of each launch on host and device.
fn burst(player: &mut Player) -> Result<u64> {
    let began = monotonic_ns();
    for _ in 0..100 {
        player.launch(Brief, Event::None)?;
        player.launch(Brief, Event::Released)?;
    }
    player.finish()?;
    Ok(monotonic_ns() - began)
}

/// The host works, and launches now and then, while long kernels run. If the agent ever waits for
/// one of them in a launch call or under a lock, the host's work no longer hides behind them.
fn host_work(player: &mut Player) -> Result<u64> {
    for _ in 0..4 {
        player.launch(Lasting, Event::None)?;
    }
    player.flush()?;
    for _ in 0..36 {
        sleep(Duration::from_millis(4));
        player.launch(Brief, Event::None)?;
    }
    player.finish()?;
    Ok(player.submitting_ns)
}

/// A wait for a short kernel must not last until the long ones behind it have ended.
fn early_wait(player: &mut Player) -> Result<u64> {
    let began = monotonic_ns();
    player.launch(Brief, Event::Kept)?;
    player.launch(Lasting, Event::None)?;
    player.launch(Lasting, Event::None)?;
    player.wait_for_event()?;
    let cost_ns = monotonic_ns() - began;
    player.finish()?;
    Ok(cost_ns)
}

/// Kernels wait for the host, for long enough that the agent's thread asks about them.
fn gate(player: &mut Player) -> Result<u64> {
    player.device.close_gate()?;
    for event in [Event::None, Event::Released, Event::None] {
        player.launch(Brief, event)?;
    }
    sleep(Duration::from_millis(80));
    let opened_ns = monotonic_ns();
    player.gate_opened_ns = Some(opened_ns);
    player.device.open_gate()?;
    player.finish()?;
    Ok(monotonic_ns() - opened_ns)
}

/// Every launch has a timestamp event of the workload's. Most are released and reused while their
/// kernel is still in the queue, as on a SYCL queue with profiling.
fn own_events(player: &mut Player) -> Result<u64> {
    for _ in 0..6 {
        player.launch(Lasting, Event::Kept)?;
        for _ in 0..3 {
            player.launch(Lasting, Event::Released)?;
        }
        player.launch(Brief, Event::Kept)?;
    }
    player.finish()?;
    Ok(player.submitting_ns)
}

/// A kernel on an idle device can be timed by the host's clock. The short one shows how much of that
/// time is the launch's and the wait's.
fn lone_kernel(player: &mut Player) -> Result<u64> {
    for kernel in [Brief, Lasting] {
        player.launch(kernel, Event::Kept)?;
        player.wait_for_event()?;
    }
    player.finish()?;
    Ok(0)
}

/// The queue stays full while the recorder writes several chunks, so no launch tells when its kernel
/// started.
fn full_queue(player: &mut Player) -> Result<u64> {
    for _ in 0..30 {
        player.launch(Lasting, Event::Kept)?;
        for _ in 0..9 {
            player.launch(Lasting, Event::None)?;
        }
        player.launch(Brief, Event::None)?;
        player.flush()?;
        sleep(Duration::from_millis(10));
    }
    player.finish()?;
    Ok(0)
}

/// A regular list has launches with and without timestamp events, and is executed once.
fn regular_list(player: &mut Player) -> Result<u64> {
    for _ in 0..4 {
        player.launch(Lasting, Event::Kept)?;
        player.launch(Brief, Event::None)?;
    }
    player.flush()?;
    player.finish()?;
    Ok(player.submitting_ns)
}

/// A regular list is executed again while it still runs, which overwrites its events.
fn repeated_list(player: &mut Player) -> Result<u64> {
    player.launch(Lasting, Event::None)?;
    player.launch(Brief, Event::None)?;
    for _ in 0..8 {
        player.flush()?;
    }
    player.finish()?;
    Ok(player.submitting_ns)
}

/// Reports each round of the warm-up and the scenarios.
pub(super) fn run(
    device: &mut dyn Device,
    scenarios: &[Scenario],
    turns_per_ms: Option<f64>,
) -> Result<()> {
    let turns_per_ms = turns_per_ms.map_or_else(|| calibrate(device), Ok)?;
    send(&Message::TurnsPerMs(turns_per_ms));
    for &scenario in [Scenario::WarmUp].iter().chain(scenarios) {
        let Script {
            queue,
            rounds,
            kernel_ms,
            play,
        } = script(scenario);
        let turns = ((kernel_ms * turns_per_ms) as u32).min(MAX_TURNS);
        send(&Message::Step(format!("running \"{}\"", scenario.name())));
        for _ in 0..rounds {
            let mut player = Player::new(device, queue, turns)?;
            let cost_ns = play(&mut player)?;
            send(&Message::Round(player.end(scenario, cost_ns)?));
        }
    }
    Ok(())
}

/// Returns how often the loop of `lasting` turns in a millisecond.
fn calibrate(device: &mut dyn Device) -> Result<f64> {
    let mut time_ns = |turns| -> Result<u64> {
        send(&Message::Step("running the first kernels".into()));
        let mut player = Player::new(device, Queue::Plain, turns)?;
        let began = monotonic_ns();
        player.launch(Lasting, Event::None)?;
        player.finish()?;
        let time_ns = monotonic_ns() - began;
        player.device.end_round().map(|_| time_ns)
    };
    let mut turns = 1 << 8;
    loop {
        // A first launch is slow, and so may any one be, so a time counts only if it repeats.
        let mut least_ns = u64::MAX;
        for _ in 0..3 {
            if least_ns >= CALIBRATION_NS {
                least_ns = least_ns.min(time_ns(turns)?);
            }
        }
        if least_ns >= CALIBRATION_NS || turns >= MAX_TURNS {
            return Ok(f64::from(turns) * 1e6 / least_ns as f64);
        }
        turns *= 2;
    }
}

/// Passes a round's calls to the device, and notes their times.
struct Player<'a> {
    device: &'a mut dyn Device,
    queue: Queue,
    /// The kernels in the regular list. They count as launched each time that it is executed.
    list: Vec<(Kernel, Event)>,
    launches: Vec<Launch>,
    /// The places in `launches` of those whose events are kept.
    kept: Vec<usize>,
    /// How many of the launches a wait has shown to have ended.
    ended: usize,
    /// The time spent in calls that launch a kernel or execute a list.
    submitting_ns: u64,
    gate_opened_ns: Option<u64>,
}

impl<'a> Player<'a> {
    fn new(device: &'a mut dyn Device, queue: Queue, turns: u32) -> Result<Self> {
        device.begin_round(
            queue,
            State {
                turns,
                ..State::default()
            },
        )?;
        Ok(Self {
            device,
            queue,
            list: Vec::new(),
            launches: Vec::new(),
            kept: Vec::new(),
            ended: 0,
            submitting_ns: 0,
            gate_opened_ns: None,
        })
    }

    fn launch(&mut self, kernel: Kernel, event: Event) -> Result<()> {
        let called_ns = monotonic_ns();
        self.device.launch(kernel, event)?;
        self.submitting_ns += monotonic_ns() - called_ns;
        match self.queue {
            Queue::Regular => self.list.push((kernel, event)),
            Queue::Plain | Queue::Profiling => self.note_launch(kernel, event, called_ns),
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let called_ns = monotonic_ns();
        self.device.flush()?;
        if self.queue == Queue::Regular {
            self.submitting_ns += monotonic_ns() - called_ns;
            for (kernel, event) in self.list.clone() {
                self.note_launch(kernel, event, called_ns);
            }
        }
        Ok(())
    }

    fn note_launch(&mut self, kernel: Kernel, event: Event, called_ns: u64) {
        if event == Event::Kept {
            self.kept.push(self.launches.len());
        }
        self.launches.push(Launch {
            kernel,
            called_ns,
            seen_ended_ns: 0,
            own_event: None,
        });
    }

    fn wait_for_event(&mut self) -> Result<()> {
        self.device.wait_for_event()?;
        self.note_ended(self.kept.last().map_or(0, |place| place + 1));
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.device.finish()?;
        self.note_ended(self.launches.len());
        Ok(())
    }

    fn note_ended(&mut self, count: usize) {
        let now_ns = monotonic_ns();
        for launch in &mut self.launches[self.ended..count] {
            launch.seen_ended_ns = now_ns;
        }
        self.ended = count;
    }

    fn end(mut self, scenario: Scenario, cost_ns: u64) -> Result<Round> {
        let (final_state, event_times) = self.device.end_round()?;
        for (&place, times) in self.kept.iter().zip(event_times) {
            self.launches[place].own_event = Some(times);
        }
        Ok(Round {
            scenario,
            launches: self.launches,
            gate_opened_ns: self.gate_opened_ns,
            cost_ns,
            final_state,
        })
    }
}
