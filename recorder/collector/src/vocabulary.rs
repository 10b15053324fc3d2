//! From the agent's numbers and words to the trace's.

use gprec_format::{Api, CommandKind, DeviceType, Function, MAX_NAME_BYTES};
use gprec_ring::{self as ring, ApiTable, FunctionInfo, NO_RESULT, Role, WorkKind};

const MAX_TABLES: usize = 16;

/// A process's functions and results, as its hello listed them.
pub(crate) struct Vocabulary {
    tables: Vec<ApiTable>,
}

impl Vocabulary {
    pub(crate) fn new(tables: Vec<ApiTable>) -> Self {
        Self { tables }
    }

    /// Adds a table that the hello lacked.
    pub(crate) fn extend(&mut self, table: ApiTable) {
        self.tables.retain(|known| known.first != table.first);
        if self.tables.len() < MAX_TABLES {
            self.tables.push(table);
        }
    }

    fn find(&self, function: u16) -> Option<(&ApiTable, &FunctionInfo)> {
        self.tables.iter().find_map(|table| {
            let index = function.checked_sub(table.first)?;
            Some((table, table.functions.get(usize::from(index))?))
        })
    }

    pub(crate) fn name(&self, function: u16) -> String {
        self.find(function)
            .map_or("unknown function".into(), |(_, function)| {
                bounded(function.name.clone())
            })
    }

    pub(crate) fn role(&self, function: u16) -> Option<Role> {
        self.find(function).map(|(_, function)| function.role)
    }

    pub(crate) fn describe(&self, call: &ring::Call) -> Function {
        let table = self.find(call.function).map(|(table, _)| table);
        let named = table.and_then(|table| {
            table
                .results
                .iter()
                .find(|result| result.code == call.result)
        });
        let result = Some(call.result).filter(|&code| code != NO_RESULT);
        Function {
            name: self.name(call.function),
            api: table.map_or(Api::Other, |table| api(table.api)),
            backend: device_type(call.device_type),
            // Codes next to `NO_RESULT` are the agent's own, for results that are not numbers.
            result: result.filter(|&code| code > NO_RESULT + 1),
            result_name: named.map(|result| bounded(result.name.clone())),
            failed: named.map_or(result.is_some_and(|code| code != 0), |result| result.failed),
        }
    }

    pub(crate) fn result_name(&self, function: u16, code: i32) -> String {
        let results = self
            .find(function)
            .map_or(&[][..], |(table, _)| &table.results);
        let named = results.iter().find(|result| result.code == code);
        named.map_or_else(|| code.to_string(), |result| result.name.clone())
    }
}

pub(crate) fn bounded(mut name: String) -> String {
    name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
    name
}

pub(crate) fn api(api: ring::Api) -> Api {
    match api {
        ring::Api::OpenCl => Api::OpenCl,
        ring::Api::LevelZero => Api::LevelZero,
        ring::Api::Cuda => Api::Cuda,
    }
}

pub(crate) fn device_type(device_type: ring::DeviceType) -> Option<DeviceType> {
    match device_type {
        ring::DeviceType::None => None,
        ring::DeviceType::Cpu => Some(DeviceType::Cpu),
        ring::DeviceType::Gpu => Some(DeviceType::Gpu),
        ring::DeviceType::Accelerator => Some(DeviceType::Accelerator),
    }
}

pub(crate) fn command_kind(kind: WorkKind) -> CommandKind {
    match kind {
        WorkKind::Kernel => CommandKind::Kernel,
        WorkKind::HostToDevice => CommandKind::HostToDevice,
        WorkKind::DeviceToHost => CommandKind::DeviceToHost,
        WorkKind::DeviceToDevice => CommandKind::DeviceToDevice,
        WorkKind::Fill => CommandKind::Fill,
        WorkKind::Map => CommandKind::Map,
        WorkKind::OtherTransfer => CommandKind::OtherTransfer,
        WorkKind::Batch => CommandKind::Batch,
        WorkKind::Marker => CommandKind::Marker,
    }
}
