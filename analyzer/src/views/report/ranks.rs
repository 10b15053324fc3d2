//! The imbalance between ranks as a sentence, and as tables of ranks and of kernels.

use std::cmp::Reverse;

use gprec_analysis::base::units::{counted, duration};
use gprec_analysis::collectives::Cause;
use gprec_analysis::summary::{Evidence, KernelSpread, Rank, Spread};

use super::View;
use crate::advice::who::{the_others, with_host};
use crate::doc::{Group, Layout, Part, Value};
use crate::views::stacks::blames;

impl<'a> View<'a> {
    pub(super) fn verdict(&self) -> Part<'a> {
        let communication = &self.summary.communication;
        let unread = communication
            .some_ranks_of
            .filter(|_| communication.straggler.is_none());
        let doubt = unread.map_or(String::new(), |(_, all)| {
            format!(". The job has {all} ranks, so these may be waiting for one that is not in this report")
        });
        Part::Prose(Vec::from_iter(
            self.sentence().map(|sentence| sentence + &doubt),
        ))
    }

    fn sentence(&self) -> Option<String> {
        let (imbalance, communication) = (&self.summary.imbalance, &self.summary.communication);
        let straggler = communication.straggler.as_ref();
        // A rank that never came is no straggler, but to say that there is none would mislead.
        if straggler.is_none() && self.summary.stops.hang.is_some() {
            return None;
        }
        if communication.evidence == Evidence::TooLittle {
            let text = "This part of the run has too few collectives to show a straggler";
            return Some(text.into());
        }
        if communication.is_judged() {
            let ranks = match imbalance.ranks.len() {
                0 => format!("{} processes", communication.participants),
                ranks => counted(ranks as u64, "rank"),
            };
            let Some(straggler) = straggler else {
                if communication.evidence == Evidence::Hosts {
                    return Some(format!(
                        "The API calls of the {ranks} show no straggler, but only device times \
                         could show a slower device"
                    ));
                }
                let why = match communication.uneven {
                    Some(_) => "they do wait for one another, but for no one rank in particular",
                    None => "none repeatedly keeps the others waiting",
                };
                return Some(format!("Among the {ranks} there is no straggler: {why}"));
            };
            let cause = match straggler.cause {
                Cause::Host => "its host launches late",
                Cause::Kernels => "its kernels take longer",
            };
            let part = if communication.evidence == Evidence::Hosts {
                " in the last three quarters of the run"
            } else if communication.is_cut {
                " in the last part of the run"
            } else {
                ""
            };
            let (who, late) = (with_host(&straggler.who), duration(straggler.late_ns));
            let measured = straggler.measured.as_ref();
            let others = match measured.is_some_and(|own| !own.others_late.is_empty()) {
                true => "the median rank",
                false => the_others(communication.participants as u64),
            };
            return Some(format!(
                "Of {ranks}, the straggler is {who}: {cause}, and {others} waited {late} for \
                 it{part}"
            ));
        }
        let (overall, ranks) = (imbalance.overall?, imbalance.ranks.len() as u64);
        let (most, others) = (duration(overall.max_ns), duration(overall.others_ns));
        let verdict = match straggler {
            Some(straggler) => {
                let who = with_host(&straggler.who);
                format!("the straggler is {who}, with {most} in kernels")
            }
            None => format!("there is no straggler: the slowest has {most} in kernels"),
        };
        let doubt = if self.summary.is_complete() {
            ""
        } else {
            "; a rank whose trace is incomplete looks faster than it was"
        };
        let ranks = counted(ranks, "rank");
        Some(format!(
            "Of {ranks}, {verdict}, against a median of {others} for the others{doubt}"
        ))
    }

    pub(super) fn straggler(&self) -> Part<'a> {
        let Some(straggler) = &self.summary.communication.straggler else {
            return Part::Field("straggler", Value::Null);
        };
        let (who, imbalance) = (&straggler.who, &self.summary.imbalance);
        let times = who.rank.and_then(|rank| imbalance.against_the_others(rank));
        let (kernel_ns, others_ns) = times.unzip();
        let mean_ns = imbalance.overall.map(|spread| spread.mean_ns);
        let excess_ns = kernel_ns
            .zip(mean_ns)
            .map(|(own, mean)| own.saturating_sub(mean));
        let fields = vec![
            Part::Field("rank", who.rank.map(Value::id).into()),
            Part::Field("pid", who.pid.map(Value::id).into()),
            Part::Field("host", who.host.as_ref().map(Value::text).into()),
            Part::Field("cause", Value::text(straggler.cause.name())),
            Part::Field("late_ns", Value::Duration(straggler.late_ns)),
            Part::Field("kernel_ns", kernel_ns.map(Value::Duration).into()),
            Part::Field("others_ns", others_ns.map(Value::Duration).into()),
            Part::Field("excess_ns", excess_ns.map(Value::Duration).into()),
            Part::Field("lines", blames(self.findings.straggler_lines())),
        ];
        Part::Object("straggler", fields)
    }

    pub(super) fn ranks(&self) -> Part<'a> {
        let imbalance = &self.summary.imbalance;
        let mut ranks: Vec<&Rank> = imbalance.ranks.iter().collect();
        let mut title = "Ranks";
        if ranks.len() > self.max_devices {
            let communication = &self.summary.communication;
            let straggler = communication
                .straggler
                .as_ref()
                .and_then(|own| own.who.rank);
            ranks.sort_by_key(|rank| {
                let exposed_ns = rank.exposed_ns.filter(|_| communication.is_judged());
                let is_other = Some(rank.rank) != straggler;
                (
                    is_other,
                    exposed_ns.unwrap_or(u128::MAX),
                    Reverse(rank.kernel_ns),
                )
            });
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
            .column("kernel_ns", "Kernel time", time(|rank| rank.kernel_ns))
            .display("vs mean", move |rank| {
                Some(Value::Change(
                    rank.kernel_ns? as f64 / mean_ns? as f64 - 1.0,
                ))
            })
            .column(
                "collective_ns",
                "In collectives",
                time(|rank| rank.collective_ns),
            )
            .data("true_ns", time(|rank| rank.true_ns))
            .column("waiting_ns", "Waiting", time(|rank| rank.waiting_ns))
            .column("hidden_ns", "Overlapped", time(|rank| rank.hidden_ns))
            .data("exposed_ns", time(|rank| rank.exposed_ns))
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
            .column("slowest_rank", "Max on rank", |kernel| {
                Value::id(kernel.spread.slowest_rank)
            })
            .column("excess_ns", "Max - mean", time(Spread::excess_ns))
            .column("imbalance", "Imbalance", |kernel| {
                Value::share(kernel.spread.excess_ns(), kernel.spread.mean_ns)
            })
            .groups([
                Group::top(
                    "Imbalance: each kernel's total time, compared across the ranks",
                    kernels,
                    self.top,
                ),
                Group::top(
                    "Imbalance of collectives, which take the least time on the rank that arrives \
                     last",
                    collectives,
                    self.top,
                ),
            ])
    }
}
