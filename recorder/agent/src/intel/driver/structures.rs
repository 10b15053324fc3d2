//! The structures of the API that the agent reads or makes. Each has only the fields that it needs.

use std::ffi::{CStr, c_char, c_void};
use std::marker::PhantomData;
use std::ptr;

/// The body of a structure, which follows its type and its pointer to an extension.
///
/// # Safety
/// The type must have the layout of that body, or of its beginning if the driver never gets it.
pub(crate) unsafe trait Body {
    /// Its `ze_structure_type_t`.
    const TYPE: u32;
}

/// A whole structure, which borrows its chain of extensions.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Structure<'a, T> {
    structure_type: u32,
    next: *const Structure<'a, ()>,
    pub(crate) body: T,
    chain: PhantomData<&'a ()>,
}

impl<'a, T: Body> Structure<'a, T> {
    pub(crate) fn new(body: T) -> Self {
        Self {
            structure_type: T::TYPE,
            next: ptr::null(),
            body,
            chain: PhantomData,
        }
    }

    /// The driver may fill in the extension too.
    pub(super) fn extended<U: Body>(body: T, extension: &'a mut Structure<U>) -> Self {
        Self {
            next: ptr::from_mut(extension).cast_const().cast(),
            ..Self::new(body)
        }
    }

    pub(crate) fn extension<U: Body>(&self) -> Option<&'a U> {
        let mut address = self.next;
        // SAFETY: each structure of a chain has the type that it states.
        unsafe {
            while let Some(link) = address.as_ref() {
                if link.structure_type == U::TYPE {
                    return Some(&(*address.cast::<Structure<U>>()).body);
                }
                address = link.next;
            }
        }
        None
    }
}

macro_rules! bodies {
    ($($(#[$doc:meta])* $name:ident = $type:literal { $($fields:tt)* })*) => {$(
        $(#[$doc])*
        #[repr(C)]
        #[derive(Clone, Copy)]
        pub(crate) struct $name { $($fields)* }

        // SAFETY: the fields are those of the API's header, in its order.
        unsafe impl $crate::intel::driver::structures::Body for $name {
            const TYPE: u32 = $type;
        }
    )*};
}

pub(super) use bodies;

bodies! {
    ContextDescription = 0xd { pub(crate) flags: u32 }
    /// It describes an immediate list too.
    QueueDescription = 0xe {
        pub(crate) ordinal: u32,
        _index: u32,
        pub(crate) flags: u32,
        pub(crate) mode: u32,
    }
    ListDescription = 0xf { pub(crate) ordinal: u32, pub(crate) flags: u32 }
    MutableListDescription = 0x2_0016 {}
    PoolDescription = 0x10 { pub(crate) flags: u32, pub(crate) count: u32 }
    CounterBasedPoolDescription = 0x2_0014 { pub(crate) flags: u32 }
    /// The extension that came first has another type number, and the same fields.
    CounterBasedEventDescription = 0x2_003a { pub(crate) flags: u32 }
    EventDescription = 0x11 {
        pub(crate) index: u32,
        pub(crate) signal_scope: u32,
        pub(crate) wait_scope: u32,
    }
    ImageDescription = 0x13 {
        _flags: u32,
        pub(crate) image_type: u32,
        pub(crate) layout: u32,
        _format_and_swizzles: [u32; 5],
        pub(crate) width: u64,
        pub(crate) height: u32,
        pub(crate) depth: u32,
        pub(crate) layers: u32,
    }
    DeviceMemoryDescription = 0x15 { pub(crate) flags: u32, pub(crate) ordinal: u32 }
    PhysicalMemoryDescription = 0x20 { pub(crate) flags: u32, pub(crate) bytes: u64 }
    HostMemoryDescription = 0x16 { pub(crate) flags: u32 }
    /// The driver writes back what it has made of both numbers.
    StreamerDescription = 0x3 { pub(crate) notify_every: u32, pub(crate) period_ns: u32 }
    /// Several inputs, which are linked into a module. They replace the module's own.
    ProgramDescription = 0x2_0002 {
        count: u32,
        sizes: *const usize,
        codes: *const *const u8,
        options: *const *const c_char,
        constants: *const *const c_void,
    }
}

#[repr(C)]
pub(crate) struct KernelDescription<'a> {
    flags: u32,
    name: *const c_char,
    borrowed: PhantomData<&'a CStr>,
}

// SAFETY: the fields are those of `ze_kernel_desc_t`.
unsafe impl Body for KernelDescription<'_> {
    const TYPE: u32 = 0x1d;
}

impl<'a> KernelDescription<'a> {
    pub(super) fn new(name: &'a CStr) -> Self {
        Self {
            flags: 0,
            name: name.as_ptr(),
            borrowed: PhantomData,
        }
    }

    pub(crate) fn name(&self) -> &'a [u8] {
        // SAFETY: the name is null or a C string, whether it is ours or the program's.
        unsafe { crate::sys::words::bytes(self.name as usize, 0) }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct ModuleDescription<'a> {
    format: u32,
    size: usize,
    code: *const u8,
    options: *const c_char,
    constants: *const c_void,
    borrowed: PhantomData<&'a [u8]>,
}

// SAFETY: it only borrows what it points to, and nothing writes there.
unsafe impl Sync for ModuleDescription<'_> {}

// SAFETY: the fields are those of `ze_module_desc_t`.
unsafe impl Body for ModuleDescription<'_> {
    const TYPE: u32 = 0x1b;
}

impl<'a> ModuleDescription<'a> {
    pub(crate) fn is_spirv(&self) -> bool {
        self.format == 0
    }

    pub(crate) fn code(&self) -> &'a [u8] {
        // SAFETY: the pointer and the size are of one slice, ours or the program's.
        unsafe { crate::sys::words::array(self.code as usize, self.size) }
    }

    pub(crate) fn options(&self) -> &'a [u8] {
        // SAFETY: the program's options are null or a C string.
        unsafe { crate::sys::words::bytes(self.options as usize, 0) }
    }

    /// Describes other code with the same options and specialisation constants.
    pub(crate) fn with_code(self, code: &'a [u8]) -> Self {
        Self {
            size: code.len(),
            code: code.as_ptr(),
            ..self
        }
    }
}

impl<'a> Structure<'a, ModuleDescription<'a>> {
    /// Describes each input that has code as a module of its own.
    pub(crate) fn inputs(&self) -> Vec<ModuleDescription<'a>> {
        /// # Safety
        /// The array must be null, or longer than the index.
        unsafe fn entry<T: Copy>(array: *const T, index: usize, absent: T) -> T {
            // SAFETY: the caller vouches for the length.
            unsafe {
                if array.is_null() {
                    absent
                } else {
                    *array.add(index)
                }
            }
        }
        let mut inputs = vec![self.body];
        if let Some(program) = self.extension::<ProgramDescription>() {
            // SAFETY: each array that the program gives has an entry for each input.
            let input = |index| unsafe {
                ModuleDescription {
                    size: entry(program.sizes, index, 0),
                    code: entry(program.codes, index, ptr::null()),
                    options: entry(program.options, index, ptr::null()),
                    constants: entry(program.constants, index, ptr::null()),
                    ..self.body
                }
            };
            inputs = (0..program.count as usize).map(input).collect();
        }
        inputs.retain(|input| input.size != 0);
        inputs
    }
}

/// A command's start and end on the device's clock, then the same in its context's own time.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct Timestamps {
    pub(crate) start: u64,
    pub(crate) end: u64,
    _in_context: [u64; 2],
}

/// Flags of an event pool.
pub(crate) const POOL_HOST_VISIBLE: u32 = 1 << 0;
pub(crate) const POOL_IPC: u32 = 1 << 1;
pub(crate) const POOL_TIMESTAMPS: u32 = 1 << 2;
/// Its timestamps can also be had on the host's clock.
pub(crate) const POOL_MAPPED_TIMESTAMPS: u32 = 1 << 3;

/// An event with this scope makes a command's writes visible to the host.
pub(crate) const SCOPE_HOST: u32 = 1 << 2;
