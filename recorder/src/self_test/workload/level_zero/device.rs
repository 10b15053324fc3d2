//! Drives a Level Zero GPU as SYCL does through Unified Runtime's v2 adapter: with in-order immediate
//! lists, counter-based events that are reused as soon as they are released, and launches that carry
//! their arguments. Regular lists, and immediate ones on a driver that lacks those features, get
//! events from pools and a barrier after each kernel.
//!
//! The kernels work on the host's memory, which we read with no copy. So a recording that lost the
//! flush of a wait would show in the results.

use std::ffi::CString;
use std::ptr::{null, null_mut};

use anyhow::{Context, Result};

use super::Gpu;
use super::api::{self, Handle, call, create};
use crate::self_test::protocol::{EventTimes, Kernel, State};
use crate::self_test::workload::{Device, Event, Queue};

const SPIRV: &[u8] = include_bytes!("../kernels.spv");

const ONE: api::Extents = api::Extents([1; 3]);

/// No round of any scenario uses more events.
const EVENTS_PER_LIST: u32 = 128;

pub(super) struct OpenDevice {
    gpu: Gpu,
    /// The address of the kernels' [`State`].
    memory: Handle,
    brief: Handle,
    lasting: Handle,
    /// There is one list for each kind of [`Queue`], in that order.
    lists: [List; 3],
    current: Queue,
    /// The queue that executes the regular list.
    command_queue: Handle,
    is_regular_list_closed: bool,
    kept_events: Vec<Handle>,
    gate: Handle,
    /// A barrier signals this event, to wait for an immediate list where there is no call for that.
    finished: Handle,
}

struct List {
    handle: Handle,
    is_in_order: bool,
    events: Vec<Handle>,
    /// How many of the events this round has taken.
    taken: usize,
}

fn pool_events(gpu: &Gpu, flags: u32, count: u32) -> Result<Vec<Handle>> {
    let flags = api::POOL_HOST_VISIBLE | flags;
    let description = api::PoolDescription {
        flags,
        count,
        ..Default::default()
    };
    // SAFETY: the context and the device are the driver's.
    let pool = unsafe {
        create!(
            gpu.ze,
            zeEventPoolCreate(gpu.context, &description, 1, &gpu.device)
        )
    }?;
    let new_event = |index| {
        let description = api::EventDescription {
            index,
            signal_scope: api::SCOPE_HOST,
            ..Default::default()
        };
        // SAFETY: the pool has this place.
        unsafe { create!(gpu.ze, zeEventCreate(pool, &description)) }
    };
    (0..count).map(new_event).collect()
}

impl List {
    fn new(gpu: &Gpu, kind: Queue, queue: api::QueueDescription) -> Result<Self> {
        let is_in_order = kind != Queue::Regular && gpu.create_counter_event.is_some();
        // SAFETY: the context and the device are the driver's.
        let handle = unsafe {
            if kind == Queue::Regular {
                let description = api::ListDescription {
                    ordinal: queue.ordinal,
                    ..Default::default()
                };
                create!(
                    gpu.ze,
                    zeCommandListCreate(gpu.context, gpu.device, &description)
                )
            } else {
                let flags = if is_in_order { api::QUEUE_IN_ORDER } else { 0 };
                let description = api::QueueDescription { flags, ..queue };
                create!(
                    gpu.ze,
                    zeCommandListCreateImmediate(gpu.context, gpu.device, &description)
                )
            }
        }?;
        let if_timed = |flag| if kind == Queue::Plain { 0 } else { flag };
        let events = if is_in_order {
            let new_event = |_| gpu.new_counter_event(if_timed(api::COUNTER_TIMESTAMPS));
            (0..EVENTS_PER_LIST).map(new_event).collect()
        } else {
            pool_events(gpu, if_timed(api::POOL_TIMESTAMPS), EVENTS_PER_LIST)
        }?;
        Ok(Self {
            handle,
            is_in_order,
            events,
            taken: 0,
        })
    }

    /// Returns the event for a launch, or null.
    fn take_event(&mut self, event: Event) -> Result<Handle> {
        if event == Event::None {
            return Ok(null_mut());
        }
        let handle = *self
            .events
            .get(self.taken)
            .context("a round has too many events")?;
        // A released counter-based event is free at once. One of a pool needs a reset first.
        self.taken += usize::from(event == Event::Kept || !self.is_in_order);
        Ok(handle)
    }
}

impl OpenDevice {
    pub(super) fn new(gpu: Gpu) -> Result<Self> {
        let Gpu {
            ze,
            context,
            device,
            ..
        } = gpu;
        // SAFETY: the device is the driver's, and `list` gives a place with the room that it says.
        let groups = api::list(
            api::QueueGroupProperties::default(),
            |count, groups| unsafe {
                call!(
                    ze,
                    zeDeviceGetCommandQueueGroupProperties(device, count, groups)
                )
            },
        )?;
        let ordinal = groups
            .iter()
            .position(|group| group.flags & api::GROUP_COMPUTE != 0);
        let queue = api::QueueDescription {
            ordinal: ordinal.context("the device runs no kernels")? as u32,
            mode: api::QUEUE_ASYNCHRONOUS,
            ..Default::default()
        };
        let module_description = api::ModuleDescription {
            format: api::FORMAT_SPIRV,
            size: SPIRV.len(),
            code: SPIRV.as_ptr(),
            build_flags: c"".as_ptr(),
            ..Default::default()
        };
        let plain_events = pool_events(&gpu, 0, 2)?;
        // SAFETY: each object is the driver's, and the module has the size that we give.
        unsafe {
            let memory = create!(
                ze,
                zeMemAllocHost(context, &Default::default(), size_of::<State>(), 64)
            )?;
            let mut module = null_mut();
            call!(
                ze,
                zeModuleCreate(
                    context,
                    device,
                    &module_description,
                    &mut module,
                    null_mut()
                )
            )?;
            let new_kernel = |kernel: Kernel| -> Result<Handle> {
                let name = CString::new(kernel.name())?;
                let description = api::KernelDescription {
                    name: name.as_ptr(),
                    ..Default::default()
                };
                let kernel = create!(ze, zeKernelCreate(module, &description))?;
                call!(ze, zeKernelSetGroupSize(kernel, 1, 1, 1))?;
                call!(
                    ze,
                    zeKernelSetArgumentValue(kernel, 0, size_of::<Handle>(), &memory)
                )?;
                Ok(kernel)
            };
            Ok(Self {
                memory,
                brief: new_kernel(Kernel::Brief)?,
                lasting: new_kernel(Kernel::Lasting)?,
                lists: [
                    List::new(&gpu, Queue::Plain, queue)?,
                    List::new(&gpu, Queue::Profiling, queue)?,
                    List::new(&gpu, Queue::Regular, queue)?,
                ],
                current: Queue::Plain,
                command_queue: create!(ze, zeCommandQueueCreate(context, device, &queue))?,
                is_regular_list_closed: false,
                kept_events: Vec::new(),
                gate: plain_events[0],
                finished: plain_events[1],
                gpu,
            })
        }
    }

    fn list(&mut self) -> &mut List {
        &mut self.lists[self.current as usize]
    }

    fn event_times(&self) -> Result<Vec<EventTimes>> {
        // Only the valid bits count, and the clock may wrap between any two timestamps.
        let mask = u64::MAX >> (64 - self.gpu.properties.kernel_timestamp_bits.clamp(1, 64));
        let between_ns = |from: u64, to: u64| {
            ((to.wrapping_sub(from) & mask) as f64 * self.gpu.tick_ns()) as u64
        };
        let mut first_start = None;
        let read = |&event: &Handle| {
            let mut times = api::KernelTimestamps::default();
            // SAFETY: the event has timestamps, and has been signalled.
            unsafe { call!(self.gpu.ze, zeEventQueryKernelTimestamp(event, &mut times)) }?;
            let (start, end) = (times.global_start, times.global_end);
            Ok(EventTimes {
                start_ns: between_ns(*first_start.get_or_insert(start), start),
                duration_ns: between_ns(start, end),
            })
        };
        self.kept_events.iter().map(read).collect()
    }
}

impl Device for OpenDevice {
    fn begin_round(&mut self, queue: Queue, state: State) -> Result<()> {
        self.current = queue;
        // SAFETY: the memory has this size and alignment, and the device is idle.
        unsafe { self.memory.cast::<State>().write_volatile(state) };
        Ok(())
    }

    fn launch(&mut self, kernel: Kernel, event: Event) -> Result<()> {
        let kernel = match kernel {
            Kernel::Brief => self.brief,
            Kernel::Lasting => self.lasting,
        };
        let signal = self.list().take_event(event)?;
        if event == Event::Kept {
            self.kept_events.push(signal);
        }
        let &mut List {
            handle: list,
            is_in_order,
            ..
        } = self.list();
        // SAFETY: the objects are ours, and the kernel's one argument is the memory's address.
        unsafe {
            if let Some(launch) = self.gpu.launch_with_arguments.filter(|_| is_in_order) {
                if launch(
                    list,
                    kernel,
                    ONE,
                    ONE,
                    &&self.memory,
                    null(),
                    signal,
                    0,
                    null(),
                ) == 0
                {
                    return Ok(());
                }
                // The loader has this function, but the driver is older.
                self.gpu.launch_with_arguments = None;
            }
            call!(
                self.gpu.ze,
                zeCommandListAppendLaunchKernel(list, kernel, &ONE, signal, 0, null())
            )?;
            if !is_in_order {
                call!(
                    self.gpu.ze,
                    zeCommandListAppendBarrier(list, null_mut(), 0, null())
                )?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if self.current != Queue::Regular {
            return Ok(());
        }
        let (ze, list) = (self.gpu.ze, self.list().handle);
        // SAFETY: the list and the queue are ours, and of one queue group.
        unsafe {
            if !std::mem::replace(&mut self.is_regular_list_closed, true) {
                call!(ze, zeCommandListClose(list))?;
            }
            call!(
                ze,
                zeCommandQueueExecuteCommandLists(self.command_queue, 1, &list, null_mut())
            )
        }
    }

    fn wait_for_event(&mut self) -> Result<()> {
        let event = *self.kept_events.last().context("no event was kept")?;
        // SAFETY: the event is ours, and the host can see it.
        unsafe { call!(self.gpu.ze, zeEventHostSynchronize(event, api::FOREVER)) }
    }

    fn finish(&mut self) -> Result<()> {
        let (ze, list) = (self.gpu.ze, self.list().handle);
        // SAFETY: the objects are ours, and the event is reset only after it has been signalled.
        unsafe {
            if self.current == Queue::Regular {
                call!(
                    ze,
                    zeCommandQueueSynchronize(self.command_queue, api::FOREVER)
                )
            } else if let Some(synchronize) = self.gpu.synchronize_list {
                api::check(
                    "zeCommandListHostSynchronize",
                    synchronize(list, api::FOREVER),
                )
            } else {
                call!(
                    ze,
                    zeCommandListAppendBarrier(list, self.finished, 0, null())
                )?;
                call!(ze, zeEventHostSynchronize(self.finished, api::FOREVER))?;
                call!(ze, zeEventHostReset(self.finished))
            }
        }
    }

    fn close_gate(&mut self) -> Result<()> {
        let (ze, list) = (self.gpu.ze, self.list().handle);
        // SAFETY: the objects are ours, and no command of an earlier round still waits for the gate.
        unsafe {
            call!(ze, zeEventHostReset(self.gate))?;
            call!(ze, zeCommandListAppendWaitOnEvents(list, 1, &self.gate))
        }
    }

    fn open_gate(&mut self) -> Result<()> {
        // SAFETY: the event is ours, and the host can see it.
        unsafe { call!(self.gpu.ze, zeEventHostSignal(self.gate)) }
    }

    fn end_round(&mut self) -> Result<(State, Vec<EventTimes>)> {
        // SAFETY: the memory has this size and alignment, and the device is idle.
        let state = unsafe { self.memory.cast::<State>().read_volatile() };
        let times = if self.current == Queue::Plain {
            Vec::new()
        } else {
            self.event_times()?
        };
        self.kept_events.clear();
        let (ze, was_executed) = (
            self.gpu.ze,
            std::mem::take(&mut self.is_regular_list_closed),
        );
        let list = self.list();
        let taken = std::mem::take(&mut list.taken);
        // SAFETY: the objects are ours, and the device is idle.
        unsafe {
            for &event in list.events[..taken].iter().filter(|_| !list.is_in_order) {
                call!(ze, zeEventHostReset(event))?;
            }
            if was_executed {
                call!(ze, zeCommandListReset(list.handle))?;
            }
        }
        Ok((state, times))
    }
}
