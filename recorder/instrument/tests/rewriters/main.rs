//! Tests of both rewriters. They need a C compiler, an OpenCL device and SPIRV-Tools.

mod bad_source;
mod counts;
mod device;
mod generated;
mod offline;
mod preprocessor;
mod spirv;
