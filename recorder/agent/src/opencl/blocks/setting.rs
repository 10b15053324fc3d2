//! A call that sets something in a kernel or a program, kept so that it can be made on ours.

use crate::opencl::call::Call;
use crate::opencl::table::Id;
use crate::words::invoke;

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
pub(super) struct Setting {
    /// The driver's function, which for an extension depends on the platform.
    target: usize,
    key: Key,
    value: Value,
    /// From 1, in the order in which they were made.
    pub(super) serial: u64,
}

impl Setting {
    /// From a call that has succeeded.
    pub(super) fn of(call: &Call) -> Self {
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
            target: call.target,
            key,
            value,
            serial: 0,
        }
    }

    /// Makes the same call on our counterpart of the program's object.
    pub(super) fn apply(&self, handle: usize) -> Result<(), i32> {
        let (Key::Argument(number) | Key::Other(number)) = self.key;
        let rest: &[usize] = match &self.value {
            Value::Pointer(pointer) => &[*pointer],
            Value::Size(size) => &[*size, 0],
            Value::Bytes(bytes) => &[bytes.len(), bytes.as_ptr() as usize],
        };
        let arguments = [&[handle, number as usize], rest].concat();
        // SAFETY: the function has accepted the same arguments for an object of the same type.
        match unsafe { invoke(self.target, &arguments) } as i32 {
            0 => Ok(()),
            status => Err(status),
        }
    }
}

/// The settings that hold for an object, oldest first.
#[derive(Clone, Default)]
pub(super) struct Settings(Vec<Setting>);

impl Settings {
    pub(super) fn add(&mut self, setting: Setting) {
        let serial = self.0.last().map_or(0, |last| last.serial) + 1;
        self.0.retain(|earlier| earlier.key != setting.key);
        self.0.push(Setting { serial, ..setting });
    }

    pub(super) fn after(&self, serial: u64) -> &[Setting] {
        &self.0[self.0.partition_point(|it| it.serial <= serial)..]
    }
}
