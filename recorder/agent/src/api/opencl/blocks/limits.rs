//! Checks that an instrumented kernel can take a launch's work-groups, in the cases where simply
//! trying would do harm.

use std::mem::MaybeUninit;

use gprec_ring::DeviceType;

use crate::api::opencl::call::Call;
use crate::api::opencl::handle::{ClDevice, ClKernel, Handle, Owned};
use crate::api::opencl::work::{Action, extents};
use crate::api::opencl::{devices, driver};
use crate::services::blocks::Counting;

pub(super) struct Limits {
    /// The copy's largest group, if that is smaller than the original's. A limit that both share
    /// says nothing: NVIDIA's driver states one, and allows more.
    stated: Option<u64>,
    /// The largest group whose counters fit on the stack, if the driver would allow more.
    for_stack: Option<u64>,
}

impl Limits {
    pub(super) fn of(
        copy: &Owned<ClKernel>,
        original: Handle<ClKernel>,
        device: Handle<ClDevice>,
        counting: &Counting,
    ) -> Self {
        let [ours, theirs] = [copy.raw(), original.raw()]
            .map(|kernel| driver::KERNEL_GROUP_SIZE.of(kernel, device.raw()));
        let item_bytes = u64::from(counting.sites()) * size_of::<u64>() as u64;
        let for_stack = stack_for_counters(device).and_then(|bytes| bytes.checked_div(item_bytes));
        Self {
            stated: ours.filter(|_| ours < theirs),
            for_stack: for_stack.filter(|&items| Some(items) < ours),
        }
    }

    /// An error is the reason why the launch has to run unchanged.
    ///
    /// # Safety
    /// The call must be the launch that `action` describes.
    pub(super) unsafe fn check(&self, call: &Call, action: Action) -> Result<(), String> {
        let product = |position| match (action, call.int(2) as usize) {
            (Action::Range | Action::Groups, dimensions @ 1..=3) => {
                let extents = extents(call, position, dimensions);
                extents.into_iter().fold(1, u64::saturating_mul)
            }
            _ => 1,
        };
        // A size of 0 leaves the choice to the driver.
        let group = product(5);
        let largest = if group == 0 { product(4) } else { group };
        match (self.stated, self.for_stack) {
            _ if group == 0 && matches!(action, Action::Groups) => {
                Err("it was launched by a number of groups of no stated size; give one".into())
            }
            (Some(limit), _) if group > limit => Err(format!(
                "its instrumented copy allows work-groups of {limit}, and the launch has {group}; \
                 use smaller work-groups"
            )),
            (_, Some(limit)) if largest > limit => Err(format!(
                "its counters fit on PoCL's stack only in work-groups of up to {limit}; ask for \
                 such work-groups, or raise `ulimit -s` to a number"
            )),
            _ => Ok(()),
        }
    }
}

/// On a CPU, PoCL keeps the private variables of a whole group on a thread's stack, unchecked.
fn stack_for_counters(device: Handle<ClDevice>) -> Option<u64> {
    let device = device.raw();
    let platform = driver::PLATFORM_NAME.text_of(driver::DEVICE_PLATFORM.of(device)?)?;
    if platform != "Portable Computing Language" || devices::device_type(device)? != DeviceType::Cpu
    {
        return None;
    }
    let (mut attributes, mut bytes) = (MaybeUninit::uninit(), 0);
    // SAFETY: the first call fills the attributes that the others use.
    unsafe {
        libc::pthread_attr_init(attributes.as_mut_ptr());
        libc::pthread_attr_getstacksize(attributes.as_ptr(), &mut bytes);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    Some(bytes as u64 / 2)
}
