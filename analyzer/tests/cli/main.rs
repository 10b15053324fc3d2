//! Runs `ganalyze` on traces that are written here, so that every figure is known beforehand.

mod bad_input;
mod blocks;
mod collectives;
#[cfg(feature = "frames")]
mod data;
mod diff;
mod findings;
mod fixture;
mod foreign;
mod gauges;
mod health;
mod html;
mod huge;
mod importing;
mod jobs;
mod kineto;
mod layers;
mod log;
mod manual;
mod names;
mod outputs;
mod perfetto;
mod ranges;
mod ranks;
mod report;
mod rocprofv3;
mod secrets;
mod stacks;
mod stalls;
mod stated;
mod steps;
