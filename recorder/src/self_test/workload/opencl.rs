//! The workload on OpenCL. It needs only version 1.1. Its objects live until the process ends,
//! except for events.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{null, null_mut};

use anyhow::{Context, Result, bail, ensure};

use super::{Device, Event, Loader, Queue, open_library};
use crate::self_test::protocol::{DeviceInfo, EventTimes, Kernel, State};

const SOURCE: &str = include_str!("kernels.cl");

const PLATFORM_VERSION: u32 = 0x0901;
const PLATFORM_NAME: u32 = 0x0902;
const DEVICE_COMPILER_AVAILABLE: u32 = 0x1028;
const DEVICE_NAME: u32 = 0x102b;
const DRIVER_VERSION: u32 = 0x102d;
const PROGRAM_BUILD_LOG: u32 = 0x1183;
const PROFILING_START: u32 = 0x1282;
const PROFILING_END: u32 = 0x1283;
const ALL_DEVICE_TYPES: u64 = 0xffff_ffff;
const QUEUE_PROFILING: u64 = 1 << 1;
const MEMORY_READ_WRITE: u64 = 1 << 0;
const BLOCKING: u32 = 1;
const DEVICE_NOT_FOUND: i32 = -1;
const PLATFORM_NOT_FOUND: i32 = -1001;

/// Every handle in this file comes from the driver, and none is used after its release.
type Handle = *mut c_void;
type Query = unsafe extern "C" fn(Handle, u32, usize, *mut c_void, *mut usize) -> i32;

super::functions!(Functions {
    fn clGetPlatformIDs(u32, *mut Handle, *mut u32) -> i32;
    fn clGetPlatformInfo(Handle, u32, usize, *mut c_void, *mut usize) -> i32;
    fn clGetDeviceIDs(Handle, u64, u32, *mut Handle, *mut u32) -> i32;
    fn clGetDeviceInfo(Handle, u32, usize, *mut c_void, *mut usize) -> i32;
    fn clCreateContext(*const isize, u32, &Handle, *const c_void, *mut c_void, &mut i32) -> Handle;
    fn clCreateCommandQueue(Handle, Handle, u64, &mut i32) -> Handle;
    fn clCreateBuffer(Handle, u64, usize, *mut c_void, &mut i32) -> Handle;
    fn clCreateProgramWithSource(Handle, u32, &*const u8, &usize, &mut i32) -> Handle;
    fn clBuildProgram(Handle, u32, &Handle, *const c_char, *const c_void, *mut c_void) -> i32;
    fn clGetProgramBuildInfo(Handle, Handle, u32, usize, *mut c_void, *mut usize) -> i32;
    fn clCreateKernel(Handle, *const c_char, &mut i32) -> Handle;
    fn clSetKernelArg(Handle, u32, usize, &Handle) -> i32;
    fn clEnqueueWriteBuffer(
        Handle, Handle, u32, usize, usize, *const State, u32, *const Handle, *mut Handle,
    ) -> i32;
    fn clEnqueueReadBuffer(
        Handle, Handle, u32, usize, usize, *mut State, u32, *const Handle, *mut Handle,
    ) -> i32;
    fn clEnqueueNDRangeKernel(
        Handle, Handle, u32, *const usize, &usize, &usize, u32, *const Handle, *mut Handle,
    ) -> i32;
    fn clFlush(Handle) -> i32;
    fn clFinish(Handle) -> i32;
    fn clWaitForEvents(u32, &Handle) -> i32;
    fn clCreateUserEvent(Handle, &mut i32) -> Handle;
    fn clSetUserEventStatus(Handle, i32) -> i32;
    fn clGetEventProfilingInfo(Handle, u32, usize, &mut u64, *mut usize) -> i32;
    fn clReleaseEvent(Handle) -> i32;
});

/// Calls a function that returns a status. It must stand in an `unsafe` block.
macro_rules! call {
    ($cl:expr, $name:ident($($argument:expr),* $(,)?)) => {
        check(stringify!($name), ($cl.$name)($($argument),*))
    };
}

/// Calls a function that returns an object, and takes a place for its status last.
macro_rules! create {
    ($cl:expr, $name:ident($($argument:expr),* $(,)?)) => {{
        let mut status = 0;
        let object = ($cl.$name)($($argument,)* &mut status);
        check(stringify!($name), status).map(|()| object)
    }};
}

fn check(function: &str, status: i32) -> Result<()> {
    ensure!(status == 0, "{function} failed with {status}");
    Ok(())
}

/// Reads a list of handles from a function that takes their room, their place and their count's.
fn list(function: &str, ask: impl Fn(u32, *mut Handle, *mut u32) -> i32) -> Result<Vec<Handle>> {
    let mut count = 0;
    match ask(0, null_mut(), &raw mut count) {
        PLATFORM_NOT_FOUND | DEVICE_NOT_FOUND => return Ok(Vec::new()),
        status => check(function, status)?,
    }
    let mut handles = vec![null_mut(); count as usize];
    if count != 0 {
        check(function, ask(count, handles.as_mut_ptr(), null_mut()))?;
    }
    Ok(handles)
}

/// Reads a property from a function that takes its room, its place and its size's. A property that
/// cannot be read is empty.
fn bytes(ask: impl Fn(usize, *mut c_void, *mut usize) -> i32) -> Vec<u8> {
    let mut size = 0;
    ask(0, null_mut(), &raw mut size);
    let mut bytes = vec![0_u8; size];
    ask(size, bytes.as_mut_ptr().cast(), null_mut());
    bytes
}

fn text(bytes: &[u8]) -> String {
    let text = CStr::from_bytes_until_nul(bytes).unwrap_or_default();
    text.to_string_lossy().trim().into()
}

pub(super) struct OpenCl(&'static Functions);

impl OpenCl {
    pub(super) fn load() -> Result<Self> {
        // SAFETY: the types are those of OpenCL's headers.
        Ok(Self(unsafe {
            Functions::load(open_library("libOpenCL.so.1")?)
        }?))
    }

    fn platforms(&self) -> Result<Vec<Handle>> {
        // SAFETY: `list` gives places with the room that it says.
        let ask = |room, handles, count| unsafe { (self.0.clGetPlatformIDs)(room, handles, count) };
        list("clGetPlatformIDs", ask)
    }

    /// Returns a platform and its devices.
    fn platform(&self, index: usize) -> Result<(Handle, Vec<Handle>)> {
        let platform = *self
            .platforms()?
            .get(index)
            .context("the platform is gone")?;
        // SAFETY: the platform is the loader's, and `list` gives places with the room that it says.
        let ask = |room, handles, count| unsafe {
            (self.0.clGetDeviceIDs)(platform, ALL_DEVICE_TYPES, room, handles, count)
        };
        Ok((platform, list("clGetDeviceIDs", ask)?))
    }
}

impl Loader for OpenCl {
    fn platform_count(&self) -> Result<usize> {
        Ok(self.platforms()?.len())
    }

    fn devices(&self, platform: usize) -> Result<Vec<Option<DeviceInfo>>> {
        let (platform, devices) = self.platform(platform)?;
        let read = |query: Query, object, name| {
            // SAFETY: each query below gets an object of its kind, and `bytes` gives the places.
            bytes(|room, value, size| unsafe { query(object, name, room, value, size) })
        };
        let of_platform = |name| text(&read(self.0.clGetPlatformInfo, platform, name));
        let describe = |device| {
            let of_device = |name| read(self.0.clGetDeviceInfo, device, name);
            (of_device(DEVICE_COMPILER_AVAILABLE) != [0; 4]).then(|| DeviceInfo {
                name: text(&of_device(DEVICE_NAME)),
                details: vec![
                    format!(
                        "{}, driver {}",
                        of_platform(PLATFORM_NAME),
                        text(&of_device(DRIVER_VERSION))
                    ),
                    of_platform(PLATFORM_VERSION),
                ],
            })
        };
        Ok(devices.into_iter().map(describe).collect())
    }

    fn open(&self, platform: usize, device: usize) -> Result<Box<dyn Device>> {
        let cl = self.0;
        let device = *self
            .platform(platform)?
            .1
            .get(device)
            .context("the device is gone")?;
        // SAFETY: each object is the driver's, and the source has the length that we give.
        unsafe {
            let context = create!(cl, clCreateContext(null(), 1, &device, null(), null_mut()))?;
            let size = size_of::<State>();
            let memory = create!(
                cl,
                clCreateBuffer(context, MEMORY_READ_WRITE, size, null_mut())
            )?;
            let (source, length) = (SOURCE.as_ptr(), SOURCE.len());
            let program = create!(cl, clCreateProgramWithSource(context, 1, &source, &length))?;
            if let Err(error) = call!(
                cl,
                clBuildProgram(program, 1, &device, c"".as_ptr(), null(), null_mut())
            ) {
                let log = bytes(|room, value, size| {
                    (cl.clGetProgramBuildInfo)(
                        program,
                        device,
                        PROGRAM_BUILD_LOG,
                        room,
                        value,
                        size,
                    )
                });
                eprintln!("{}", text(&log));
                bail!(error);
            }
            let new_kernel = |kernel: Kernel| -> Result<Handle> {
                let name = CString::new(kernel.name())?;
                let kernel = create!(cl, clCreateKernel(program, name.as_ptr()))?;
                call!(cl, clSetKernelArg(kernel, 0, size_of::<Handle>(), &memory))?;
                Ok(kernel)
            };
            Ok(Box::new(OpenDevice {
                cl,
                context,
                memory,
                brief: new_kernel(Kernel::Brief)?,
                lasting: new_kernel(Kernel::Lasting)?,
                plain_queue: create!(cl, clCreateCommandQueue(context, device, 0))?,
                profiling_queue: create!(
                    cl,
                    clCreateCommandQueue(context, device, QUEUE_PROFILING)
                )?,
                is_profiling: false,
                kept_events: Vec::new(),
                gate: None,
            }))
        }
    }
}

struct OpenDevice {
    cl: &'static Functions,
    context: Handle,
    memory: Handle,
    brief: Handle,
    lasting: Handle,
    plain_queue: Handle,
    profiling_queue: Handle,
    is_profiling: bool,
    kept_events: Vec<Handle>,
    /// The user event that launches wait for, while the gate is closed.
    gate: Option<Handle>,
}

impl OpenDevice {
    fn queue(&self) -> Handle {
        if self.is_profiling {
            self.profiling_queue
        } else {
            self.plain_queue
        }
    }

    fn event_times(&self) -> Result<Vec<EventTimes>> {
        let mut first_start = None;
        let read = |&event: &Handle| {
            let [mut start, mut end] = [0_u64; 2];
            for (name, time) in [(PROFILING_START, &mut start), (PROFILING_END, &mut end)] {
                // SAFETY: we hold the event, and a time has the size that we give.
                unsafe {
                    call!(
                        self.cl,
                        clGetEventProfilingInfo(event, name, size_of::<u64>(), time, null_mut())
                    )
                }?;
            }
            Ok(EventTimes {
                start_ns: start.wrapping_sub(*first_start.get_or_insert(start)),
                duration_ns: end.wrapping_sub(start),
            })
        };
        self.kept_events.iter().map(read).collect()
    }
}

impl Device for OpenDevice {
    fn begin_round(&mut self, queue: Queue, state: State) -> Result<()> {
        ensure!(queue != Queue::Regular, "OpenCL has no regular lists");
        self.is_profiling = queue == Queue::Profiling;
        let (queue, size) = (self.queue(), size_of::<State>());
        // SAFETY: the buffer has this size, and the call returns only once it has read `state`.
        unsafe {
            call!(
                self.cl,
                clEnqueueWriteBuffer(
                    queue,
                    self.memory,
                    BLOCKING,
                    0,
                    size,
                    &state,
                    0,
                    null(),
                    null_mut()
                )
            )?;
        }
        self.finish()
    }

    fn launch(&mut self, kernel: Kernel, event: Event) -> Result<()> {
        let kernel = match kernel {
            Kernel::Brief => self.brief,
            Kernel::Lasting => self.lasting,
        };
        let (waits, wait_list) = self
            .gate
            .as_ref()
            .map_or((0, null()), |gate| (1, &raw const *gate));
        let mut handle = null_mut();
        let place = if event == Event::None {
            null_mut()
        } else {
            &raw mut handle
        };
        // SAFETY: the kernel has its argument, and the wait list has the length that we give.
        unsafe {
            call!(
                self.cl,
                clEnqueueNDRangeKernel(
                    self.queue(),
                    kernel,
                    1,
                    null(),
                    &1,
                    &1,
                    waits,
                    wait_list,
                    place
                )
            )?;
            match event {
                Event::None => {}
                Event::Released => call!(self.cl, clReleaseEvent(handle))?,
                Event::Kept => self.kept_events.push(handle),
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        // SAFETY: the queue is ours.
        unsafe { call!(self.cl, clFlush(self.queue())) }
    }

    fn wait_for_event(&mut self) -> Result<()> {
        let event = self.kept_events.last().context("no event was kept")?;
        // SAFETY: we hold the event.
        unsafe { call!(self.cl, clWaitForEvents(1, event)) }
    }

    fn finish(&mut self) -> Result<()> {
        // SAFETY: the queue is ours.
        unsafe { call!(self.cl, clFinish(self.queue())) }
    }

    fn close_gate(&mut self) -> Result<()> {
        // SAFETY: the context is ours.
        self.gate = Some(unsafe { create!(self.cl, clCreateUserEvent(self.context)) }?);
        Ok(())
    }

    fn open_gate(&mut self) -> Result<()> {
        let gate = self.gate.take().context("the gate is not closed")?;
        // SAFETY: we hold the event.
        unsafe {
            call!(self.cl, clSetUserEventStatus(gate, 0))?;
            call!(self.cl, clReleaseEvent(gate))
        }
    }

    fn end_round(&mut self) -> Result<(State, Vec<EventTimes>)> {
        let times = if self.is_profiling {
            self.event_times()?
        } else {
            Vec::new()
        };
        let (queue, size, mut state) = (self.queue(), size_of::<State>(), State::default());
        // SAFETY: we hold the events. The buffer has this size, and the read has ended on return.
        unsafe {
            for event in self.kept_events.drain(..) {
                call!(self.cl, clReleaseEvent(event))?;
            }
            call!(
                self.cl,
                clEnqueueReadBuffer(
                    queue,
                    self.memory,
                    BLOCKING,
                    0,
                    size,
                    &mut state,
                    0,
                    null(),
                    null_mut()
                )
            )?;
        }
        Ok((state, times))
    }
}
