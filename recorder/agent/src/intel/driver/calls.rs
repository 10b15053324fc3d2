//! The calls on contexts, lists, events, modules and metrics.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{self, NonNull};
use std::time::Duration;

use super::structures::{
    ContextDescription, DeviceMemoryDescription, EventDescription, HostMemoryDescription,
    KernelDescription, ListDescription, ModuleDescription, PoolDescription, StreamerDescription,
    Structure, Timestamps, bodies,
};
use super::{
    BuildLog, CommandList, Context, Device, Driver, Event, EventPool, Kernel, MetricGroup,
    MetricStreamer, Module, Result, Symbol, created, declare, listed, listed_handles,
};

bodies! {
    MetricGroupProperties = 0x1 {
        name: [u8; 256],
        _description: [u8; 256],
        _sampling_and_domain: [u32; 2],
        metrics: u32,
    }
}

declare! {
    fn zeContextCreate(
        driver: Driver, description: &Structure<ContextDescription>, made: &mut Option<Context>,
    );
    fn zeContextDestroy(context: Context);
    fn zeMemAllocHost(
        context: Context, description: &Structure<HostMemoryDescription>, bytes: usize,
        alignment: usize, made: &mut Option<NonNull<u8>>,
    );
    fn zeMemAllocDevice(
        context: Context, description: &Structure<DeviceMemoryDescription>, bytes: usize,
        alignment: usize, device: Device, made: &mut Option<NonNull<u8>>,
    );
    unsafe fn zeMemFree(context: Context, memory: NonNull<u8>);
    fn zeMemGetAddressRange(context: Context, address: usize, start: &mut usize, bytes: &mut usize);

    fn zeCommandListCreate(
        context: Context, device: Device, description: &Structure<ListDescription>,
        made: &mut Option<CommandList>,
    );
    fn zeCommandListClose(list: CommandList);
    fn zeCommandListDestroy(list: CommandList);
    unsafe fn zeCommandListAppendBarrier(
        list: CommandList, signal: Option<Event>, count: u32, waits: *const Event,
    );
    fn zeCommandListAppendSignalEvent(list: CommandList, event: Event);
    fn zeCommandListAppendEventReset(list: CommandList, event: Event);
    unsafe fn zeCommandListAppendWaitOnEvents(list: CommandList, count: u32, events: &Event);
    unsafe fn zeCommandListAppendMemoryFill(
        list: CommandList, to: NonNull<u8>, pattern: &'static u8, pattern_bytes: usize,
        bytes: usize, signal: Option<Event>, count: u32, waits: *const Event,
    );
    unsafe fn zeCommandListAppendMemoryCopy(
        list: CommandList, to: NonNull<u8>, from: NonNull<u8>, bytes: usize, signal: Option<Event>,
        count: u32, waits: *const Event,
    );
    unsafe fn zeCommandListAppendQueryKernelTimestamps(
        list: CommandList, count: u32, events: *const Event, to: NonNull<u8>,
        offsets: *const usize, signal: Option<Event>, wait_count: u32, waits: *const Event,
    );

    unsafe fn zeEventPoolCreate(
        context: Context, description: &Structure<PoolDescription>, count: u32, devices: &Device,
        made: &mut Option<EventPool>,
    );
    fn zeEventPoolDestroy(pool: EventPool);
    fn zeEventCreate(
        pool: EventPool, description: &Structure<EventDescription>, made: &mut Option<Event>,
    );
    fn zeEventDestroy(event: Event);
    fn zeEventQueryStatus(event: Event);
    fn zeEventQueryKernelTimestamp(event: Event, timestamps: &mut Timestamps);
    fn zeEventHostSynchronize(event: Event, timeout_ns: u64);
    fn zeEventHostReset(event: Event);

    fn zeModuleCreate(
        context: Context, device: Device, description: &Structure<ModuleDescription>,
        made: &mut Option<Module>, log: &mut Option<BuildLog>,
    );
    fn zeModuleDestroy(module: Module);
    unsafe fn zeModuleBuildLogGetString(log: BuildLog, bytes: &mut usize, text: *mut u8);
    fn zeModuleBuildLogDestroy(log: BuildLog);
    unsafe fn zeModuleGetKernelNames(module: Module, count: &mut u32, names: *mut *const c_char);
    unsafe fn zeModuleGetNativeBinary(module: Module, bytes: &mut usize, binary: *mut u8);
    unsafe fn zetModuleGetDebugInfo(module: Module, format: u32, bytes: &mut usize, data: *mut u8);
    fn zeKernelCreate(
        module: Module, description: &Structure<KernelDescription>, made: &mut Option<Kernel>,
    );
    fn zeKernelDestroy(kernel: Kernel);
    unsafe fn zeKernelGetName(kernel: Kernel, bytes: &mut usize, name: *mut u8);
    unsafe fn zeKernelGetBinaryExp(kernel: Kernel, bytes: &mut usize, binary: *mut u8);
    unsafe fn zeKernelSetArgumentValue(
        kernel: Kernel, index: u32, bytes: usize, value: *const c_void,
    );
    unsafe fn zeDriverGetExtensionFunctionAddress(
        driver: Driver, name: *const c_char, address: &mut Option<BaseAddressQuery>,
    );
    unsafe fn zelLoaderTranslateHandle(
        handle_type: u32, handle: Kernel, translated: &mut Option<Kernel>,
    );

    unsafe fn zetMetricGroupGet(device: Device, count: &mut u32, groups: *mut Option<MetricGroup>);
    fn zetMetricGroupGetProperties(
        group: MetricGroup, properties: &mut Structure<MetricGroupProperties>,
    );
    unsafe fn zetContextActivateMetricGroups(
        context: Context, device: Device, count: u32, groups: Option<&MetricGroup>,
    );
    fn zetMetricStreamerOpen(
        context: Context, device: Device, group: MetricGroup,
        description: &mut Structure<StreamerDescription>, notification: Option<Event>,
        made: &mut Option<MetricStreamer>,
    );
    unsafe fn zetMetricStreamerReadData(
        streamer: MetricStreamer, most_reports: u32, bytes: &mut usize, data: *mut u8,
    );
    fn zetMetricStreamerClose(streamer: MetricStreamer);
}

/// Intel's `zexKernelGetBaseAddress`.
type BaseAddressQuery = unsafe extern "C-unwind" fn(Kernel, &mut u64) -> i32;

/// Whether the process has a loader.
pub(crate) fn is_loaded() -> bool {
    static INIT: Symbol = Symbol::new(c"zeInit");
    INIT.address().is_some()
}

/// Memory from the driver is aligned to this many bytes.
const ALIGNMENT: usize = 64;

impl Driver {
    pub(crate) fn create_context(self) -> Result<Context> {
        let description = Structure::new(ContextDescription { flags: 0 });
        created(|made| zeContextCreate(self, &description, made))
    }
}

impl Context {
    pub(crate) fn destroy(self) {
        let _ = zeContextDestroy(self);
    }

    pub(crate) fn allocate_on_host(self, bytes: usize) -> Result<NonNull<u8>> {
        let description = Structure::new(HostMemoryDescription { flags: 0 });
        created(|made| zeMemAllocHost(self, &description, bytes, ALIGNMENT, made))
    }

    pub(crate) fn allocate_on(self, device: Device, bytes: usize) -> Result<NonNull<u8>> {
        let description = Structure::new(DeviceMemoryDescription {
            flags: 0,
            ordinal: 0,
        });
        created(|made| zeMemAllocDevice(self, &description, bytes, ALIGNMENT, device, made))
    }

    /// # Safety
    /// The memory must have come from this context, and nothing may use it again.
    pub(crate) unsafe fn free(self, memory: NonNull<u8>) {
        // SAFETY: the caller vouches for the memory.
        let _ = unsafe { zeMemFree(self, memory) };
    }

    /// Returns the start and the length of the allocation around an address.
    pub(crate) fn allocation_around(self, address: usize) -> Result<(usize, usize)> {
        let (mut start, mut bytes) = (0, 0);
        zeMemGetAddressRange(self, address, &mut start, &mut bytes).map(|()| (start, bytes))
    }

    /// Makes a regular list.
    pub(crate) fn create_list(self, device: Device, ordinal: u32) -> Result<CommandList> {
        let description = Structure::new(ListDescription { ordinal, flags: 0 });
        created(|made| zeCommandListCreate(self, device, &description, made))
    }

    pub(crate) fn create_pool(self, device: Device, flags: u32, count: u32) -> Result<EventPool> {
        let description = Structure::new(PoolDescription { flags, count });
        // SAFETY: the count of devices is that of the one given.
        created(|made| unsafe { zeEventPoolCreate(self, &description, 1, &device, made) })
    }

    /// The error is the compiler's log.
    pub(crate) fn build_module(
        self,
        device: Device,
        description: ModuleDescription,
    ) -> std::result::Result<Module, String> {
        let (description, mut log, mut text) = (Structure::new(description), None, Vec::new());
        let built = created(|made| zeModuleCreate(self, device, &description, made, &mut log));
        if let Some(log) = log {
            // SAFETY: `listed` gives as much room as it says.
            text = listed(0, |bytes, text| unsafe {
                zeModuleBuildLogGetString(log, bytes, text)
            });
            let _ = zeModuleBuildLogDestroy(log);
        }
        built.map_err(|_| String::from_utf8_lossy(&text).trim_end_matches('\0').into())
    }

    /// Makes a group the device's only active one, or with `None` deactivates all.
    pub(crate) fn activate_metrics(self, device: Device, group: Option<MetricGroup>) -> Result {
        let count = u32::from(group.is_some());
        // SAFETY: the count is that of the groups given.
        unsafe { zetContextActivateMetricGroups(self, device, count, group.as_ref()) }
    }

    /// Also returns the period that the driver has chosen.
    pub(crate) fn open_streamer(
        self,
        device: Device,
        group: MetricGroup,
        wanted: StreamerDescription,
    ) -> Result<(MetricStreamer, u32)> {
        let mut description = Structure::new(wanted);
        created(|made| zetMetricStreamerOpen(self, device, group, &mut description, None, made))
            .map(|streamer| (streamer, description.body.period_ns))
    }
}

impl CommandList {
    pub(crate) fn close(self) -> Result {
        zeCommandListClose(self)
    }

    pub(crate) fn destroy(self) {
        let _ = zeCommandListDestroy(self);
    }

    /// A barrier waits for all that comes before it in the list.
    #[inline]
    pub(crate) fn append_barrier(self, signal: Option<Event>) -> Result {
        // SAFETY: the wait list is empty.
        unsafe { zeCommandListAppendBarrier(self, signal, 0, ptr::null()) }
    }

    pub(crate) fn append_signal(self, event: Event) -> Result {
        zeCommandListAppendSignalEvent(self, event)
    }

    pub(crate) fn append_reset(self, event: Event) -> Result {
        zeCommandListAppendEventReset(self, event)
    }

    pub(crate) fn append_wait(self, event: Event) -> Result {
        // SAFETY: the count is that of the one event given.
        unsafe { zeCommandListAppendWaitOnEvents(self, 1, &event) }
    }

    /// # Safety
    /// The memory must have that many bytes, and stay allocated until the command has run.
    pub(crate) unsafe fn append_zeroing(self, memory: NonNull<u8>, bytes: usize) -> Result {
        // SAFETY: the pattern has one byte, and the caller vouches for the rest.
        unsafe { zeCommandListAppendMemoryFill(self, memory, &0, 1, bytes, None, 0, ptr::null()) }
    }

    /// # Safety
    /// As for [`Self::append_zeroing`], on both sides.
    pub(crate) unsafe fn append_copy(
        self,
        to: NonNull<u8>,
        from: NonNull<u8>,
        bytes: usize,
    ) -> Result {
        // SAFETY: the caller vouches for the memory.
        unsafe { zeCommandListAppendMemoryCopy(self, to, from, bytes, None, 0, ptr::null()) }
    }

    /// Appends a kernel of the driver's that copies the events' timestamps. Intel's driver holds
    /// 64 KiB of the device's memory for each, until the list is reset or destroyed.
    ///
    /// # Safety
    /// `to` must have room for the timestamps, and stay allocated until the command has run.
    pub(crate) unsafe fn append_timestamp_copy(self, events: &[Event], to: NonNull<u8>) -> Result {
        let (count, events) = (events.len() as u32, events.as_ptr());
        // SAFETY: the count is that of the events, and the caller vouches for the memory.
        unsafe {
            zeCommandListAppendQueryKernelTimestamps(
                self,
                count,
                events,
                to,
                ptr::null(),
                None,
                0,
                ptr::null(),
            )
        }
    }
}

impl EventPool {
    pub(crate) fn create_event(self, index: u32, signal_scope: u32) -> Result<Event> {
        let description = Structure::new(EventDescription {
            index,
            signal_scope,
            wait_scope: 0,
        });
        created(|made| zeEventCreate(self, &description, made))
    }

    pub(crate) fn destroy(self) {
        let _ = zeEventPoolDestroy(self);
    }
}

/// Each of the three queries can block on an unfinished counter-based event, whatever its timeout.
impl Event {
    #[inline]
    pub(crate) fn is_signalled(self) -> bool {
        zeEventQueryStatus(self).is_ok()
    }

    /// The error is `NOT_READY` until the event is signalled.
    #[inline]
    pub(crate) fn timestamps(self) -> Result<Timestamps> {
        let mut timestamps = Timestamps::default();
        zeEventQueryKernelTimestamp(self, &mut timestamps).map(|()| timestamps)
    }

    /// `Duration::MAX` waits for ever.
    pub(crate) fn wait(self, timeout: Duration) -> Result {
        zeEventHostSynchronize(self, timeout.as_nanos().try_into().unwrap_or(u64::MAX))
    }

    #[inline]
    pub(crate) fn reset(self) -> Result {
        zeEventHostReset(self)
    }

    pub(crate) fn destroy(self) {
        let _ = zeEventDestroy(self);
    }
}

impl Module {
    pub(crate) fn kernel_names(self) -> Vec<String> {
        // SAFETY: `listed` gives as much room as it says.
        let names = listed(ptr::null(), |count, names| unsafe {
            zeModuleGetKernelNames(self, count, names)
        });
        // SAFETY: each name is a C string that lasts as long as the module.
        let text = |name: *const c_char| unsafe { crate::sys::words::bytes(name as usize, 0) };
        (names
            .into_iter()
            .map(|name| String::from_utf8_lossy(text(name)).into()))
        .collect()
    }

    pub(crate) fn binary(self) -> Vec<u8> {
        // SAFETY: `listed` gives as much room as it says.
        listed(0, |bytes, binary| unsafe {
            zeModuleGetNativeBinary(self, bytes, binary)
        })
    }

    pub(crate) fn binary_bytes(self) -> Option<usize> {
        let mut bytes = 0;
        // SAFETY: with no buffer, the driver writes only the size.
        unsafe { zeModuleGetNativeBinary(self, &mut bytes, ptr::null_mut()) }.ok()?;
        (bytes != 0).then_some(bytes)
    }

    pub(crate) fn debug_data(self) -> Vec<u8> {
        const ELF_DWARF: u32 = 0;
        // SAFETY: `listed` gives as much room as it says.
        listed(0, |bytes, data| unsafe {
            zetModuleGetDebugInfo(self, ELF_DWARF, bytes, data)
        })
    }

    pub(crate) fn create_kernel(self, name: &CStr) -> Result<Kernel> {
        let description = Structure::new(KernelDescription::new(name));
        created(|made| zeKernelCreate(self, &description, made))
    }

    pub(crate) fn destroy(self) {
        let _ = zeModuleDestroy(self);
    }
}

impl Kernel {
    pub(crate) fn name(self) -> Option<Vec<u8>> {
        // SAFETY: `listed` gives as much room as it says.
        let mut name = listed(0, |bytes, name| unsafe {
            zeKernelGetName(self, bytes, name)
        });
        (name.pop() == Some(0)).then_some(name)
    }

    /// Old drivers do not say.
    pub(crate) fn code_bytes(self) -> Option<usize> {
        let mut bytes = 0;
        // SAFETY: with no buffer, the driver writes only the size.
        unsafe { zeKernelGetBinaryExp(self, &mut bytes, ptr::null_mut()) }.ok()?;
        (bytes != 0).then_some(bytes)
    }

    /// Where its code lies on the device. Only Intel's driver says.
    pub(crate) fn code_address(self, driver: Driver) -> Option<u64> {
        const KERNEL_HANDLE: u32 = 11;
        let (name, mut address) = (c"zexKernelGetBaseAddress".as_ptr(), 0);
        // SAFETY: the function of this name has the type of `BaseAddressQuery`. Being the driver's
        // own, it takes the driver's handle, which the loader gives for the right type of handle.
        let result = unsafe {
            let query =
                created(|made| zeDriverGetExtensionFunctionAddress(driver, name, made)).ok()?;
            let translated = created(|made| zelLoaderTranslateHandle(KERNEL_HANDLE, self, made));
            query(translated.unwrap_or(self), &mut address)
        };
        (result == 0).then_some(address)
    }

    /// # Safety
    /// The memory must have all that the kernel accesses through this argument.
    pub(crate) unsafe fn set_pointer_argument(self, index: u32, memory: NonNull<u8>) -> Result {
        let value = (&raw const memory).cast();
        // SAFETY: the size is that of the value, which the driver copies.
        unsafe { zeKernelSetArgumentValue(self, index, size_of_val(&memory), value) }
    }

    pub(crate) fn destroy(self) {
        let _ = zeKernelDestroy(self);
    }
}

impl Device {
    /// Returns the metric group of this name, and how many metrics it has.
    pub(crate) fn metric_group(self, name: &CStr) -> Option<(MetricGroup, u32)> {
        // SAFETY: `listed` gives as much room as it says.
        let groups =
            listed_handles(|count, groups| unsafe { zetMetricGroupGet(self, count, groups) });
        groups.into_iter().find_map(|group| {
            // SAFETY: the properties hold only integers.
            let mut properties =
                Structure::<MetricGroupProperties>::new(unsafe { std::mem::zeroed() });
            zetMetricGroupGetProperties(group, &mut properties).ok()?;
            let MetricGroupProperties {
                name: found,
                metrics,
                ..
            } = properties.body;
            (CStr::from_bytes_until_nul(&found) == Ok(name)).then_some((group, metrics))
        })
    }
}

impl MetricStreamer {
    /// Returns the driver's result, and how much of the buffer it has filled. A warning that
    /// reports were dropped may come with data.
    pub(crate) fn read(self, buffer: &mut [u8]) -> (Result, usize) {
        let mut bytes = buffer.len();
        // SAFETY: the size is that of the buffer.
        let result =
            unsafe { zetMetricStreamerReadData(self, u32::MAX, &mut bytes, buffer.as_mut_ptr()) };
        (result, bytes.min(buffer.len()))
    }

    pub(crate) fn close(self) {
        let _ = zetMetricStreamerClose(self);
    }
}
