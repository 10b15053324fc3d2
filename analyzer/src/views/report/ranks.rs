//! The imbalance between ranks as a sentence, and as tables of ranks and of kernels.

use std::cmp::Reverse;

use gprec_analysis::base::units::{counted, duration};
use gprec_analysis::summary::{KernelSpread, Rank, Spread};

use super::View;
use crate::doc::{Group, Layout, Part, Value};

impl<'a> View<'a> {
    pub(super) fn verdict(&self) -> Part<'a> {
        Part::Prose(Vec::from_iter(self.sentence()))
    }

    fn sentence(&self) -> Option<String> {
        let imbalance = &self.summary.imbalance;
        let (overall, ranks) = (imbalance.overall?, imbalance.ranks.len() as u64);
        let (most, others) = (duration(overall.max_ns), duration(overall.others_ns));
        let verdict = match imbalance.straggler() {
            Some((Rank { rank, host, .. }, _)) => {
                let host = host
                    .as_ref()
                    .map_or(String::new(), |host| format!(" on {host}"));
                format!("the straggler is rank {rank}{host}, with {most} in kernels")
            }
            None => format!("no straggler: the slowest has {most} in kernels"),
        };
        let doubt = if self.summary.is_complete() {
            ""
        } else {
            "; a rank whose trace is incomplete looks quicker than it was"
        };
        let ranks = counted(ranks, "rank");
        Some(format!(
            "Of {ranks}, {verdict} against a median of {others} for the others{doubt}"
        ))
    }

    pub(super) fn straggler(&self) -> Part<'a> {
        let Some((rank, spread)) = self.summary.imbalance.straggler() else {
            return Part::Field("straggler", Value::Null);
        };
        let fields = vec![
            Part::Field("rank", Value::id(rank.rank)),
            Part::Field("host", rank.host.as_ref().map(Value::text).into()),
            Part::Field("kernel_ns", Value::Duration(spread.max_ns)),
            Part::Field("others_ns", Value::Duration(spread.others_ns)),
            Part::Field("excess_ns", Value::Duration(spread.excess_ns())),
        ];
        Part::Object("straggler", fields)
    }

    pub(super) fn ranks(&self) -> Part<'a> {
        let imbalance = &self.summary.imbalance;
        let mut ranks: Vec<&Rank> = imbalance.ranks.iter().collect();
        let mut title = "Ranks";
        if ranks.len() > self.max_devices {
            ranks.sort_by_key(|rank| Reverse(rank.kernel_ns));
            title = "Ranks, the slowest first";
        }
        let mean_ns = imbalance
            .overall
            .map(|spread| spread.mean_ns)
            .filter(|&ns| ns > 0);
        let time =
            |pick: fn(&Rank) -> Option<u128>| move |rank: &&Rank| pick(rank).map(Value::Duration);
        Layout::<&Rank>::new("ranks")
            .column("rank", "Rank", |rank| Value::id(rank.rank))
            .column("host", "Host", |rank| rank.host.as_ref().map(Value::text))
            .column("launches", "Launches", |rank| Value::Count(rank.launches))
            .column("kernel_ns", "Kernels", time(|rank| rank.kernel_ns))
            .display("From mean", move |rank| {
                Some(Value::Change(
                    rank.kernel_ns? as f64 / mean_ns? as f64 - 1.0,
                ))
            })
            .column(
                "collective_ns",
                "Collectives",
                time(|rank| rank.collective_ns),
            )
            .column("transfer_ns", "Transfers", time(|rank| rank.transfer_ns))
            .groups([Group::top(title, ranks, self.max_devices)])
    }

    pub(super) fn kernel_spreads(&self) -> Part<'a> {
        let kernels = self.summary.imbalance.kernels.iter();
        let kernels = kernels.filter(|kernel| self.selection.keeps_kernel(&kernel.name));
        let (collectives, kernels) = kernels.partition(|kernel| kernel.is_collective);
        let time = |pick: fn(&Spread) -> u128| {
            move |kernel: &&KernelSpread| Value::Duration(pick(&kernel.spread))
        };
        Layout::<&KernelSpread>::new("imbalance")
            .column("name", "Kernel", |kernel| Value::name(&kernel.name))
            .identity(|kernel| &kernel.name)
            .data("collective", |kernel| Value::Bool(kernel.is_collective))
            .column("ranks", "Ranks", |kernel| Value::count(kernel.ranks as u64))
            .column("min_ns", "Min", time(|spread| spread.min_ns))
            .column("mean_ns", "Mean", time(|spread| spread.mean_ns))
            .column("max_ns", "Max", time(|spread| spread.max_ns))
            .column("slowest_rank", "On rank", |kernel| {
                Value::id(kernel.spread.slowest_rank)
            })
            .column("excess_ns", "Excess", time(Spread::excess_ns))
            .column("imbalance", "Imbalance", |kernel| {
                Value::share(kernel.spread.excess_ns(), kernel.spread.mean_ns)
            })
            .groups([
                Group::top(
                    "Imbalance: each kernel's total time on a rank",
                    kernels,
                    self.top,
                ),
                Group::top(
                    "Collectives, in which ranks wait for one another",
                    collectives,
                    self.top,
                ),
            ])
    }
}
