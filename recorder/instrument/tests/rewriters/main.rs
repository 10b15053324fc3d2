//! Tests of both rewriters. They need a C compiler, clang, an OpenCL device and SPIRV-Tools.

mod bad_source;
mod counts;
mod device;
mod generated;
mod includes;
mod offline;
mod preprocessor;
mod promises;
mod spirv;
mod unchanged;
