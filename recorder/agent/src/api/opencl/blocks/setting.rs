//! Calls that set something in a kernel or a program, kept so that we can repeat them on its copy.

use std::marker::PhantomData;

use crate::api::opencl::call::Call;
use crate::api::opencl::function::Id;
use crate::api::opencl::handle::{DriverFunction, Kind, Owned};

/// What is set. A later setting with the same key replaces an earlier one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Key {
    Argument(u32),
    /// Execution information of a kernel, or a specialisation constant of a program.
    Other(u32),
}

#[derive(Clone)]
enum Value {
    Pointer(usize),
    /// Local memory, or a null buffer.
    Size(usize),
    Bytes(Box<[u8]>),
}

#[derive(Clone)]
pub(super) struct Setting<K> {
    function: DriverFunction,
    key: Key,
    value: Value,
    /// An object's settings are numbered from 1, in the order in which they were made.
    pub(super) serial: u64,
    kind: PhantomData<K>,
}

impl<K: Kind> Setting<K> {
    /// # Safety
    /// The call must have succeeded in setting an argument, execution information or a
    /// specialisation constant on an object of kind `K`.
    pub(super) unsafe fn of(call: &Call) -> Self {
        let [_, _, third, fourth, ..] = call.arguments;
        let sized = || match fourth {
            0 => Value::Size(third),
            // SAFETY: the driver has read the value.
            _ => Value::Bytes(unsafe { call.array(3, third) }.into()),
        };
        let (key, value) = match call.function.id {
            Id::clSetKernelArg => (Key::Argument(call.int(1)), sized()),
            Id::clSetKernelExecInfo
            | Id::clSetKernelExecInfoARM
            | Id::clSetProgramSpecializationConstant => (Key::Other(call.int(1)), sized()),
            _ => (Key::Argument(call.int(1)), Value::Pointer(third)),
        };
        Self {
            function: DriverFunction::of(call),
            key,
            value,
            serial: 0,
            kind: PhantomData,
        }
    }

    /// Makes the same call on our copy of the application's object.
    pub(super) fn apply(&self, copy: &Owned<K>) -> Result<(), i32> {
        let (Key::Argument(number) | Key::Other(number)) = self.key;
        let rest: &[usize] = match &self.value {
            Value::Pointer(pointer) => &[*pointer],
            Value::Size(size) => &[*size, 0],
            Value::Bytes(bytes) => &[bytes.len(), bytes.as_ptr() as usize],
        };
        let arguments = [&[copy.raw(), number as usize], rest].concat();
        // SAFETY: the function has accepted the same arguments for an object of the same type.
        match unsafe { self.function.call(&arguments) } as i32 {
            0 => Ok(()),
            status => Err(status),
        }
    }
}

/// The settings that hold for an object, oldest first.
#[derive(Clone)]
pub(super) struct Settings<K>(Vec<Setting<K>>);

impl<K> Settings<K> {
    pub(super) fn new() -> Self {
        Self(Vec::new())
    }

    pub(super) fn add(&mut self, setting: Setting<K>) {
        let serial = self.0.last().map_or(0, |last| last.serial) + 1;
        self.0.retain(|earlier| earlier.key != setting.key);
        self.0.push(Setting { serial, ..setting });
    }

    pub(super) fn after(&self, serial: u64) -> &[Setting<K>] {
        &self.0[self.0.partition_point(|setting| setting.serial <= serial)..]
    }
}
