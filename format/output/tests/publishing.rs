//! Races and failures, on this machine's file system and on one that lacks what NFS lacks.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::Barrier;
use std::thread;

use gprec_format::{Status, Trace};
use gprec_output::{Draft, Kind, begin_trace, publish};

/// Nothing is recognised by its content, so only a seal lets a file be replaced.
const DERIVED: Kind = Kind::Derived(|_| false);

/// From now on, this thread and those that it starts get NFS's answers: it has no unnamed files, no
/// extended attributes, and no flags for a rename.
fn behave_like_nfs() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, k: u32, jf: u8| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let load = |offset| step(BPF_LD | BPF_W | BPF_ABS, offset, 0);
    let unnamed = (libc::O_TMPFILE & !libc::O_DIRECTORY) as u32;
    // Each is a call, one of its arguments, the bits of that which make it fail, and the error.
    let refusals = [
        (libc::SYS_open, 1, unnamed, libc::EOPNOTSUPP),
        (libc::SYS_openat, 2, unnamed, libc::EOPNOTSUPP),
        (libc::SYS_renameat2, 4, !0, libc::EINVAL),
        (libc::SYS_fsetxattr, 3, !0, libc::EOPNOTSUPP),
    ];
    let mut filter = Vec::new();
    for (call, argument, bits, error) in refusals {
        filter.extend([
            load(0),
            step(BPF_JMP | BPF_JEQ, call as u32, 3),
            load(16 + 8 * argument),
            step(BPF_JMP | BPF_JSET, bits, 1),
            step(BPF_RET, libc::SECCOMP_RET_ERRNO | error as u32, 0),
        ]);
    }
    filter.push(step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_mut_ptr(),
    };
    // SAFETY: the program points to a filter of the length that it states, which the kernel copies.
    unsafe {
        assert_eq!(
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_u64, 0_u64, 0_u64, 0_u64),
            0
        );
        assert_eq!(
            libc::prctl(
                libc::PR_SET_SECCOMP,
                u64::from(libc::SECCOMP_MODE_FILTER),
                &program
            ),
            0
        );
    }
}

fn on_both_file_systems(case: fn(&Path)) {
    case(tempfile::tempdir().unwrap().path());
    let like_nfs = thread::spawn(move || {
        behave_like_nfs();
        let folder = tempfile::tempdir().unwrap();
        let draft = Draft::file(&folder.path().join("probe"), DERIVED).unwrap();
        assert_eq!(
            names(folder.path()).len(),
            1,
            "the draft should need a name"
        );
        drop(draft);
        case(folder.path());
    });
    like_nfs.join().unwrap();
}

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<String> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

fn at_once(runs: u64, run: impl Fn(u64) + Sync) {
    let (barrier, run) = (&Barrier::new(runs as usize), &run);
    thread::scope(|scope| {
        for number in 0..runs {
            scope.spawn(move || {
                barrier.wait();
                run(number);
            });
        }
    });
}

fn record(path: &Path, number: u64) {
    let (_, mut writer) = begin_trace(path).unwrap();
    writer
        .write(&Status {
            calls_written: number,
            ..Status::default()
        })
        .unwrap();
    writer.finish().unwrap();
}

fn number_of(path: &Path) -> u64 {
    let trace = Trace::open(path).unwrap();
    trace
        .read::<Status>(&trace.frames()[0])
        .unwrap()
        .calls_written
}

fn file_draft(path: &Path, text: &str) -> Draft {
    let (draft, mut file) = Draft::file(path, DERIVED).unwrap();
    file.write_all(text.as_bytes()).unwrap();
    draft
}

fn folder_draft(path: &Path, part: &str) -> Draft {
    let mut draft = Draft::folder(path, DERIVED).unwrap();
    draft
        .add(part.as_ref())
        .unwrap()
        .write_all(b"rows")
        .unwrap();
    draft
}

#[test]
fn runs_that_race_for_one_name_all_keep_their_traces() {
    on_both_file_systems(|folder| {
        for round in 0..20 {
            let folder = folder.join(round.to_string());
            fs::create_dir(&folder).unwrap();
            // Each run sees an empty file, which it may delete, and then another run's trace.
            File::create(folder.join("t.gpt")).unwrap();
            at_once(8, |number| record(&folder.join("t.gpt"), number));
            let mut found: Vec<u64> = names(&folder)
                .iter()
                .map(|name| number_of(&folder.join(name)))
                .collect();
            found.sort();
            assert_eq!(found, Vec::from_iter(0..8));
        }
    });
}

#[test]
fn runs_that_race_for_one_report_leave_one_whole_report() {
    on_both_file_systems(|folder| {
        let path = folder.join("report");
        for _ in 0..20 {
            at_once(8, |number| {
                drop(publish(vec![file_draft(&path, &number.to_string().repeat(999))]).unwrap())
            });
            assert_eq!(names(folder), ["report"]);
            let text = fs::read_to_string(&path).unwrap();
            assert_eq!(text, text[..1].repeat(999));
        }
    });
}

#[test]
fn a_trace_that_is_taken_back_leaves_every_name_as_it_was() {
    on_both_file_systems(|folder| {
        let path = folder.join("t.gpt");
        for number in 0..4 {
            let before = names(folder);
            begin_trace(&path).unwrap().0.take_back();
            assert_eq!(names(folder), before);
            record(&path, number);
        }
        let numbers = ["t.gpt.old.1", "t.gpt.old.2", "t.gpt.old", "t.gpt"]
            .map(|name| number_of(&folder.join(name)));
        assert_eq!(numbers, [0, 1, 2, 3]);

        fs::write(&path, "").unwrap();
        begin_trace(&path).unwrap().0.take_back();
        assert_eq!(fs::read(&path).unwrap(), b"");
    });
}

#[test]
fn if_one_draft_cannot_take_its_place_none_does() {
    on_both_file_systems(|folder| {
        let [file, table, fresh, last] =
            ["file", "table", "fresh", "last"].map(|name| folder.join(name));
        publish(vec![
            file_draft(&file, "old"),
            folder_draft(&table, "a/old"),
        ])
        .unwrap();
        let drafts = vec![
            file_draft(&file, "new"),
            folder_draft(&table, "new"),
            file_draft(&fresh, "new"),
            file_draft(&last, "new"),
        ];
        fs::write(&last, "saved meanwhile").unwrap();
        assert!(publish(drafts).is_err());
        assert_eq!(names(folder), ["file", "last", "table"]);
        assert_eq!(fs::read_to_string(&file).unwrap(), "old");
        assert_eq!(fs::read_to_string(&last).unwrap(), "saved meanwhile");

        assert_eq!(names(&table), ["a"]);
        publish(vec![folder_draft(&table, "new")]).unwrap();
        assert_eq!(names(&table), ["new"]);
        assert_eq!(names(folder), ["file", "last", "table"]);
    });
}

#[test]
fn an_edit_or_a_new_name_breaks_the_seal() {
    on_both_file_systems(|folder| {
        let [edited, moved, best] = ["edited", "moved", "best"].map(|name| folder.join(name));
        publish(vec![
            file_draft(&edited, "ours"),
            file_draft(&moved, "ours"),
        ])
        .unwrap();
        fs::write(&edited, "ours, with notes").unwrap();
        fs::rename(moved, &best).unwrap();
        assert!(Draft::file(&edited, DERIVED).is_err() && Draft::file(&best, DERIVED).is_err());
    });
}
