//! Ranks that wait for one another, with no single straggler.

use super::*;

/// Also checks the saving against the ranks' own count of their waits in the last three quarters.
#[track_caller]
fn assert_uneven(job: &Job, report: &Value, title: &str, saved_share: f64) {
    assert_eq!(report["straggler"], Value::Null);
    let found = finding(report, "uneven-ranks").unwrap();
    assert_says(found["title"].as_str().unwrap(), &[title]);
    let waits = (job.ranks.iter()).flat_map(|own| &own.waits_ns[own.waits_ns.len() / 4..]);
    let mean_ns = waits.sum::<u64>() as f64 / job.ranks.len() as f64;
    let ratio = found["saving_ns"].as_f64().unwrap() / (mean_ns * saved_share);
    assert!((0.99..1.01).contains(&ratio), "{found}");
    assert!(!report["verdict"]["text"].to_string().contains("send less"));
}

#[test]
fn pauses_that_move_from_rank_to_rank_are_not_blamed_on_the_network() {
    let rotating = data_parallel(4, 40, |job, step, rank| {
        (step % 4 == rank).then(|| job.sleep(rank, 30 * MS));
    });
    let random = data_parallel(8, 200, |job, _, rank| {
        (job.random.u32(..25) == 0).then(|| job.sleep(rank, 100 * MS));
    });
    let most = data_parallel(8, 40, |job, _, rank| {
        (rank > 1).then(|| job.sleep(rank, 30 * MS));
    });
    for job in [rotating, random, most] {
        in_every_form(job, |job, report| {
            assert_uneven(job, &report, "hosts are late", 1.0)
        });
    }
}

#[test]
fn work_that_varies_at_random_makes_no_rank_the_straggler() {
    for (ranks, steps) in [2, 3, 8, 16]
        .into_iter()
        .flat_map(|ranks| [12, 20, 40, 90].map(|steps| (ranks, steps)))
    {
        let job = data_parallel(ranks, steps, |job, _, rank| {
            let extra_ns = job.random.u64(..60 * MS);
            job.compute(rank, extra_ns);
        });
        println!("{ranks} ranks, {steps} steps");
        assert_uneven(&job, &job.report(), "work is uneven", 1.0);
    }
}

#[test]
fn so_it_does_not_where_each_replica_is_a_pair_of_ranks() {
    let mut job = Job::new(8);
    for _ in 0..60 {
        for pair in 0..4 {
            let time_ns = job.random.u64(2 * MS..20 * MS);
            for _ in 0..3 {
                (0..2).for_each(|half| job.compute(2 * pair + half, time_ns));
                job.meet(ALL_REDUCE, &[2 * pair, 2 * pair + 1]);
            }
        }
        job.meet(ALL_REDUCE, &[0, 2, 4, 6]);
        job.meet(ALL_REDUCE, &[1, 3, 5, 7]);
    }
    job.has_calls = true;
    assert_uneven(&job, &job.report(), "work is uneven", 1.0);
}

#[test]
fn a_straggler_is_still_found_among_ranks_whose_work_varies() {
    let job = data_parallel(8, 100, |job, _, rank| {
        let extra_ns = job.random.u64(..20 * MS) + u64::from(rank == 5) * 8 * MS;
        job.compute(rank, extra_ns);
    });
    assert_eq!(job.report()["straggler"]["rank"], 5);
}

#[test]
fn a_rank_with_little_work_does_not_stand_for_the_job() {
    let job = data_parallel(4, 40, |job, _, rank| {
        (rank != 2).then(|| job.compute(rank, 20 * MS));
    });
    let report = job.report();
    assert_uneven(&job, &report, "work is uneven", 1.0);
    assert_eq!(report["verdict"]["bound"], "kernels");
}

#[test]
fn a_pipelines_bubble_is_measured() {
    let mut job = Job::new(4);
    job.has_calls = true;
    for _ in 0..20 {
        for stage in 0..4 {
            job.compute(stage, 4 * MS);
            (stage < 3).then(|| job.meet(SEND_RECEIVE, &[stage, stage + 1]));
        }
        for stage in (0..3).rev() {
            job.meet(SEND_RECEIVE, &[stage, stage + 1]);
        }
    }
    assert_uneven(&job, &job.report(), "messages", 0.5);
}

#[test]
fn even_ranks_and_one_checkpoint_are_no_finding() {
    let job = data_parallel(4, 40, |job, step, rank| {
        ((step, rank) == (25, 0)).then(|| job.sleep(rank, SECOND));
    });
    assert_eq!(finding(&job.report(), "uneven-ranks"), None);
}

#[test]
fn ranks_that_are_as_late_as_the_straggler_are_named() {
    let job = data_parallel(8, 20, |job, _, rank| match rank {
        1 => job.sleep(rank, 6 * MS),
        4 | 6 => job.compute(rank, 5 * MS),
        _ => {}
    });
    let text = job.report()["verdict"]["text"].take();
    assert_says(
        text.as_str().unwrap(),
        &["Ranks 4 and 6 are at least half as late"],
    );
}
