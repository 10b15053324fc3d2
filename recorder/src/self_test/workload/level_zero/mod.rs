//! The workload on Level Zero: finds the devices, and what their drivers can do.

mod api;
mod device;

use std::ffi::CStr;
use std::ptr::null_mut;

use anyhow::{Context, Result};
use libloading::Library;

use super::{Device, Loader, open_library};
use crate::self_test::protocol::DeviceInfo;
use api::{Functions, Handle, call, create};

pub(super) struct LevelZero {
    library: &'static Library,
    ze: &'static Functions,
}

/// A GPU with a new context.
struct Gpu {
    ze: &'static Functions,
    device: Handle,
    context: Handle,
    properties: api::DeviceProperties,
    /// The functions that SYCL uses if they are there. Counter-based events come with in-order
    /// lists, so without this one the workload uses neither.
    create_counter_event: Option<api::CreateCounterEvent>,
    synchronize_list: Option<api::SynchronizeList>,
    launch_with_arguments: Option<api::LaunchWithArguments>,
}

impl Gpu {
    fn tick_ns(&self) -> f64 {
        match self.properties.timer_resolution {
            // A driver from before version 1.2 answers in nanoseconds whatever it is asked.
            nanoseconds @ ..100_000 => nanoseconds as f64,
            rate => 1e9 / rate as f64,
        }
    }

    fn new_counter_event(&self, flags: u32) -> Result<Handle> {
        let create = self
            .create_counter_event
            .context("there are no counter-based events")?;
        let description = api::CounterEventDescription {
            flags: api::COUNTER_BASED | flags,
            signal_scope: api::SCOPE_HOST,
            ..Default::default()
        };
        let mut event = null_mut();
        // SAFETY: the handles are the driver's own, as `LevelZero::gpu` has checked.
        let result = unsafe { create(self.context, self.device, &description, &mut event) };
        api::check("zexCounterBasedEventCreate2", result).map(|()| event)
    }
}

impl LevelZero {
    pub(super) fn load() -> Result<Self> {
        let library = open_library("libze_loader.so.1")?;
        // SAFETY: the types are those of Level Zero's headers.
        let ze = unsafe { Functions::load(library) }?;
        // SAFETY: the function takes only flags.
        unsafe { call!(ze, zeInit(api::INIT_GPU_ONLY)) }.context("the loader finds no driver")?;
        Ok(Self { library, ze })
    }

    fn drivers(&self) -> Result<Vec<Handle>> {
        // SAFETY: `list` gives a place with the room that it says.
        api::list(null_mut(), |count, drivers| unsafe {
            call!(self.ze, zeDriverGet(count, drivers))
        })
    }

    /// Returns a driver and its devices.
    fn driver(&self, index: usize) -> Result<(Handle, Vec<Handle>)> {
        let driver = *self.drivers()?.get(index).context("the driver is gone")?;
        // SAFETY: the driver is the loader's, and `list` gives a place with the room that it says.
        let devices = api::list(null_mut(), |count, devices| unsafe {
            call!(self.ze, zeDeviceGet(driver, count, devices))
        })?;
        Ok((driver, devices))
    }

    /// # Safety
    /// `F` must be the function's type.
    unsafe fn of_loader<F: Copy>(&self, name: &CStr) -> Option<F> {
        // SAFETY: the caller vouches for the type, and the library is never unloaded.
        unsafe { self.library.get::<F>(name.to_bytes_with_nul()) }
            .ok()
            .map(|function| *function)
    }

    /// # Safety
    /// `driver` must be a driver, and `F` the function's type.
    unsafe fn of_driver<F: Copy>(&self, driver: Handle, name: &CStr) -> Option<F> {
        // SAFETY: the caller vouches for the driver and the type.
        unsafe {
            let address = create!(
                self.ze,
                zeDriverGetExtensionFunctionAddress(driver, name.as_ptr())
            );
            let address = address.ok().filter(|address| !address.is_null())?;
            Some(std::mem::transmute_copy(&address))
        }
    }

    /// Returns `None` for a device that is no GPU.
    ///
    /// # Safety
    /// `device` must be one of the devices of `driver`.
    unsafe fn gpu(&self, driver: Handle, device: Handle) -> Result<Option<Gpu>> {
        let (ze, mut properties) = (self.ze, api::DeviceProperties::default());
        // SAFETY: the caller vouches for the handles, and the types are those of the headers.
        let mut gpu = unsafe {
            call!(ze, zeDeviceGetProperties(device, &mut properties))?;
            if properties.device_type != api::DEVICE_TYPE_GPU {
                return Ok(None);
            }
            let context = create!(ze, zeContextCreate(driver, &Default::default()))?;

            // A loader may wrap the driver's handles, and the driver's own functions do not take those.
            let mut unwrapped = context;
            if let Some(translate) =
                self.of_loader::<api::TranslateHandle>(c"zelLoaderTranslateHandle")
            {
                translate(api::HANDLE_TYPE_CONTEXT, context, &mut unwrapped);
            }
            let driver = Some(driver).filter(|_| unwrapped == context);
            let [create_event, synchronize, launch] = [
                c"zexCounterBasedEventCreate2",
                c"zeCommandListHostSynchronize",
                c"zeCommandListAppendLaunchKernelWithArguments",
            ];
            Gpu {
                ze,
                device,
                context,
                properties,
                create_counter_event: driver
                    .and_then(|driver| self.of_driver(driver, create_event)),
                synchronize_list: self
                    .of_loader(synchronize)
                    .or_else(|| self.of_driver(driver?, synchronize)),
                launch_with_arguments: self
                    .of_loader(launch)
                    .or_else(|| self.of_driver(driver?, launch)),
            }
        };
        // A driver has the function also on GPUs that lack such events. And a new loader has the
        // other two, whether or not the driver does.
        if gpu.new_counter_event(0).is_err() {
            gpu.create_counter_event = None;
            gpu.synchronize_list = None;
            gpu.launch_with_arguments = None;
        }
        Ok(Some(gpu))
    }

    fn loader_version(&self) -> Option<String> {
        // SAFETY: the type is that of the loader's header, and the list has the room that we say.
        let components = unsafe {
            let get_versions: api::GetLoaderVersions = self.of_loader(c"zelLoaderGetVersions")?;
            let mut count = 0;
            get_versions(&mut count, null_mut());
            let mut components: Vec<api::ComponentVersion> = vec![std::mem::zeroed(); count];
            get_versions(&mut count, components.as_mut_ptr());
            components
        };
        let loader = components
            .iter()
            .find(|component| component.name.starts_with(b"loader\0"))?;
        Some(loader.version.map(|number| number.to_string()).join("."))
    }

    /// # Safety
    /// `driver` must be a driver.
    unsafe fn driver_version(&self, driver: Handle) -> Result<String> {
        let mut properties = api::DriverProperties::default();
        // SAFETY: the caller vouches for the driver.
        unsafe { call!(self.ze, zeDriverGetProperties(driver, &mut properties)) }?;
        // Intel's driver packs its version in this way, and its packages name the last number.
        let version = properties.version;
        Ok(format!(
            "{}.{}.{}",
            version >> 24,
            version >> 16 & 0xff,
            version & 0xffff
        ))
    }
}

impl Loader for LevelZero {
    fn platform_count(&self) -> Result<usize> {
        Ok(self.drivers()?.len())
    }

    fn devices(&self, platform: usize) -> Result<Vec<Option<DeviceInfo>>> {
        let (driver, devices) = self.driver(platform)?;
        // SAFETY: the driver is the loader's.
        let driver_version = unsafe { self.driver_version(driver) }?;
        let loader_version = self.loader_version().unwrap_or_else(|| "unknown".into());
        let describe = |gpu: Gpu| {
            let api::DeviceProperties {
                name,
                vendor_id,
                device_id,
                kernel_timestamp_bits,
                ..
            } = gpu.properties;
            let name = CStr::from_bytes_until_nul(&name)
                .unwrap_or_default()
                .to_string_lossy();
            let lists = match gpu.create_counter_event {
                Some(_) => "in-order immediate lists with counter-based events",
                None => "no counter-based events, so immediate lists with barriers and pool events",
            };
            DeviceInfo {
                name: format!("{} [{vendor_id:04x}:{device_id:04x}]", name.trim()),
                details: vec![
                    format!(
                        "driver {driver_version}, loader {loader_version}, timestamps of \
                         {kernel_timestamp_bits} bits and {:.2} ns",
                        gpu.tick_ns()
                    ),
                    lists.into(),
                ],
            }
        };
        // SAFETY: the devices are this driver's.
        let describe = |device| Ok(unsafe { self.gpu(driver, device) }?.map(describe));
        devices.into_iter().map(describe).collect()
    }

    fn open(&self, platform: usize, device: usize) -> Result<Box<dyn Device>> {
        let (driver, devices) = self.driver(platform)?;
        let device = *devices.get(device).context("the device is gone")?;
        // SAFETY: the device is this driver's.
        let gpu = unsafe { self.gpu(driver, device) }?.context("the device is no GPU")?;
        Ok(Box::new(device::OpenDevice::new(gpu)?))
    }
}
