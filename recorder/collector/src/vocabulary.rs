//! From the agent's numbers and words to the trace's.

use gprec_format::{Api, CommandKind, DeviceType, Function, MAX_NAME_BYTES};
use gprec_ring::{self as ring, ApiTable, Backend, FunctionNote, NO_RESULT, WorkKind};

const MAX_TABLES: usize = 16;

/// A process's functions and results, as its hello listed them.
pub(crate) struct Vocabulary {
    /// Each with the number of its first function.
    tables: Vec<(usize, ApiTable)>,
}

impl Vocabulary {
    pub(crate) fn new(tables: Vec<ApiTable>) -> Self {
        let mut next = 0;
        let numbered = |table: ApiTable| {
            next += table.functions.len();
            (next - table.functions.len(), table)
        };
        Self {
            tables: tables.into_iter().map(numbered).collect(),
        }
    }

    /// Adds a table that the hello lacked.
    pub(crate) fn extend(&mut self, first: u16, table: ApiTable) {
        self.tables.retain(|it| it.0 != usize::from(first));
        if self.tables.len() < MAX_TABLES {
            self.tables.push((first.into(), table));
        }
    }

    fn find(&self, function: u16) -> Option<(&ApiTable, &FunctionNote)> {
        self.tables.iter().find_map(|(first, table)| {
            let index = usize::from(function).checked_sub(*first)?;
            Some((table, table.functions.get(index)?))
        })
    }

    pub(crate) fn name(&self, function: u16) -> String {
        self.find(function)
            .map_or("unknown function".into(), |(_, it)| {
                bounded(it.name.clone())
            })
    }

    pub(crate) fn is_work(&self, function: u16) -> bool {
        self.find(function)
            .is_some_and(|(_, function)| function.is_work)
    }

    pub(crate) fn describe(&self, call: &ring::Call) -> Function {
        let table = self.find(call.function).map(|(table, _)| table);
        let named = table.and_then(|table| table.results.iter().find(|it| it.code == call.result));
        let result = Some(call.result).filter(|&code| code != NO_RESULT);
        Function {
            name: self.name(call.function),
            api: table.map_or(Api::Other, |table| api(table.api)),
            backend: device_type(call.backend),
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

pub(crate) fn device_type(backend: Backend) -> Option<DeviceType> {
    match backend {
        Backend::None => None,
        Backend::Cpu => Some(DeviceType::Cpu),
        Backend::Gpu => Some(DeviceType::Gpu),
        Backend::Accelerator => Some(DeviceType::Accelerator),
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
