//! `--blocks` on OpenCL: the counts are those of the same code run on the host, and the program
//! cannot tell.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use gprec_tests::cuda as nvidia;
use gprec_tests::{C, Job, Outcome, Recording, Runtime, Trace};
use gprec_tests::{assert_mentions, level_zero_program, on_runtime, opencl_program, paths};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Debug, Deserialize)]
struct Counts {
    kernels: Vec<Kernel>,
    uncounted: Vec<Uncounted>,
}

#[derive(Debug, Deserialize)]
struct Kernel {
    name: String,
    launches: i64,
    level: String,
    lines: Vec<Line>,
}

#[derive(Debug, Deserialize)]
struct Line {
    line: usize,
    count: i64,
}

#[derive(Debug, Deserialize)]
struct Uncounted {
    name: String,
    reason: String,
}

impl Counts {
    fn of(trace: &Trace) -> Self {
        trace.json(&["blocks"])
    }

    /// The count of a line, over all kernels.
    fn line(&self, line: usize) -> i64 {
        let lines = self.kernels.iter().flat_map(|kernel| &kernel.lines);
        lines
            .filter(|row| row.line == line)
            .map(|row| row.count)
            .sum()
    }

    /// Those of each kernel that has counts.
    fn launches(&self) -> BTreeMap<&str, i64> {
        let mut launches = BTreeMap::new();
        for kernel in &self.kernels {
            *launches.entry(&*kernel.name).or_default() += kernel.launches;
        }
        launches
    }

    #[track_caller]
    fn assert_uncounted(&self, name: &str, phrases: &[&str]) {
        let found = self.uncounted.iter().find(|kernel| kernel.name == name);
        let found = found.unwrap_or_else(|| panic!("no {name} in {:#?}", self.uncounted));
        assert_mentions(&found.reason, phrases);
    }

    /// Compares each line that the host tallies with what `expected` makes of the values said for it.
    #[track_caller]
    fn assert_tallies(&self, host: &Outcome, expected: impl Fn(Vec<i64>) -> i64) {
        let text = std::fs::read_to_string(kernels("counted")).unwrap();
        let lines = (1..).zip(text.lines());
        let lines = lines.filter(|(_, text)| text.trim_start().starts_with("TALLY "));
        let (found, expected): (BTreeMap<_, _>, BTreeMap<_, _>) = lines
            .map(|(line, _)| {
                let said = host.each(&format!("line_{line}"));
                ((line, self.line(line)), (line, expected(said)))
            })
            .unzip();
        assert!(expected.values().any(|&count| count > 0), "{host:#?}");
        assert_eq!(found, expected, "{:#?}", self.uncounted);
    }
}

fn kernels(name: &str) -> PathBuf {
    paths::source("programs/opencl").join(format!("{name}.cl"))
}

fn counting(runtime: Runtime, line: &str) -> Job {
    opencl_program(runtime, line).options(&["--blocks"])
}

/// A case of `counted.c`, on source.
fn case(runtime: Runtime, name: &str) -> Job {
    counting(runtime, &format!("counted {name}")).arg(kernels("counted"))
}

/// Gives the job a SPIR-V module of these kernels as its next argument.
fn with_module(job: Job, name: &str, options: &str) -> Job {
    let script = "clang-15 -c -target spir64 -cl-std=CL2.0 -emit-llvm -gline-tables-only $1 \
        -o module.bc \"$2\" && llvm-spirv-15 module.bc -o \"$3\"";
    let module = job.path("module.spv");
    let compiler = Job::shell(script).arg(options).arg(kernels(name));
    compiler.arg(&module).run().assert_success();
    job.arg(module)
}

/// Without optimisation, a module's lines are those of its source.
const UNOPTIMISED: &str = "-O0 -Xclang -disable-O0-optnone";

#[track_caller]
fn assert_exact(run: &Recording) -> Counts {
    let counts = Counts::of(&run.trace);
    counts.assert_tallies(run, |said| said.iter().sum());
    counts
}

/// Asserts that every launch is counted, and marked as such.
#[track_caller]
fn assert_all_counted(run: &Recording) -> Counts {
    let counts = Counts::of(&run.trace);
    assert!(counts.uncounted.is_empty(), "{:#?}", counts.uncounted);
    let report = run.trace.report();
    let is_nvidia = report
        .devices
        .iter()
        .all(|device| device.name.contains("NVIDIA"));
    assert!(is_nvidia || !nvidia::is_real(), "{report:#?}");
    let launches = report.launches();
    assert_eq!(counts.launches().values().sum::<i64>(), launches);
    assert_eq!(marked(&run.trace), vec![true; launches as usize]);
    counts
}

/// For each launch, whether its times are marked as those of an instrumented kernel.
fn marked(trace: &Trace) -> Vec<bool> {
    let commands: Vec<Value> = trace.log(&["--commands"], "commands");
    let launches = commands
        .iter()
        .filter(|command| command["kind"] == "kernel");
    launches
        .map(|launch| launch["marks"] == json!(["instrumented"]))
        .collect()
}

/// Runs a case that must print the same as without us, and whose every launch must be exact.
#[track_caller]
fn check(job: Job) -> (Recording, Counts) {
    let run = job.record_unchanged();
    assert_all_counted(&run);
    let counts = assert_exact(&run);
    (run, counts)
}

/// Asserts that the last thing that `gprec` says is why there are no counts.
#[track_caller]
fn assert_nothing_counted(run: &Recording, phrases: &[&str]) {
    let closing_line = run.stderr.lines().last().unwrap_or_default();
    assert_mentions(closing_line, &["--blocks counted nothing: "]);
    assert_mentions(closing_line, phrases);
}

fn exact(runtime: Runtime) {
    let (run, counts) = check(case(runtime, "exact"));
    assert_mentions(&run.stderr, &["B. Next: ganalyze blocks trace.gpt"]);
    let expected = [("branches", 2), ("collatz", 2), ("nests", 2)];
    assert_eq!(counts.launches(), expected.into());
    assert!(counts.kernels.iter().all(|kernel| kernel.level == "source"));
}

fn assert_past_32_bits(counts: &Counts) {
    // One work-item makes 2^32 + 7 trips, and the others 2 to 1024.
    let trips = (1 << 32) + 7 + (2..=1024).sum::<i64>();
    assert!(
        counts.kernels[0]
            .lines
            .iter()
            .any(|line| line.count == trips)
    );
}

fn counts_pass_32_bits(runtime: Runtime) {
    assert_past_32_bits(&check(case(runtime, "past_32_bits")).1);
}

fn clones_and_kernels_made_all_at_once(runtime: Runtime) {
    let (run, _) = check(case(runtime, "clones"));
    assert_eq!((run.said("kernels"), run.said("arguments")), (4, 2));
    assert!(run.said("third_argument") < 0);
}

fn shared_virtual_memory(runtime: Runtime) {
    check(case(runtime, "svm"));
}

fn unified_shared_memory(runtime: Runtime) {
    check(case(runtime, "usm"));
}

fn compiled_apart_and_linked_through_a_library(runtime: Runtime) {
    check(case(runtime, "linked"));
}

fn launched_from_build_callbacks(runtime: Runtime) {
    check(case(runtime, "callbacks"));
}

fn an_include_that_is_gone_and_a_small_stack(runtime: Runtime) {
    let job = case(runtime, "fleeting_include");
    assert_mentions(&check(job).0.trace.text(&["blocks"]), &["successor(n)"]);
}

fn several_devices(runtime: Runtime) {
    let job = case(runtime, "devices").env("POCL_DEVICES", "pthread basic");
    assert_eq!(check(job).0.said("devices"), 2);
}

fn several_queues_at_once(runtime: Runtime) {
    // Intel's runtime can deadlock, with or without gprec, if threads wait at once and one waits for an
    // out-of-order queue: the thread that runs that queue takes over the wait, and so waits for itself.
    let in_turn = (runtime == Runtime::IntelCpu).then_some("in_turn");
    let (run, counts) = check(case(runtime, "queues").args(in_turn));
    assert_eq!(counts.launches()["nests"], run.said("launches"));
}

fn user_events_hold_nothing_up(runtime: Runtime) {
    let run = case(runtime, "user_events").record_unchanged();
    let counts = assert_exact(&run);
    assert_eq!(counts.launches(), [("collatz", 1), ("nests", 1)].into());
    run.trace.report().assert_launches("nests", 2, 1);
}

fn counts_survive_a_kill(runtime: Runtime) {
    let run = case(runtime, "killed").start().finish();
    assert_eq!(run.status.signal(), Some(9), "{:#?}", run.outcome);
    assert_eq!(assert_exact(&run).launches()["collatz"], 2);
}

fn a_binary_is_counted_only_in_the_run_that_made_it(runtime: Runtime) {
    let job = case(runtime, "cached");
    let first = job.record();
    assert_eq!(first.said("binary_is_ours"), 0);
    assert_exact(&first);

    let second = job.record();
    let counts = Counts::of(&second.trace);
    assert!(counts.kernels.is_empty());
    counts.assert_uncounted("collatz", &["binary", "PYOPENCL_NO_CACHE=1"]);
    assert_eq!(marked(&second.trace), [false]);
    let report = second.trace.text(&["report"]);
    assert_mentions(&report, &["collatz", "PYOPENCL_NO_CACHE=1"]);
    assert_nothing_counted(&second, &["collatz", "loaded from a binary"]);
}

fn a_kernel_that_does_not_compile(runtime: Runtime) {
    let run = counting(runtime, "awkward does_not_compile").record_unchanged();
    assert_eq!((run.said("status"), run.said("counter")), (-11, 5));
    assert_mentions(&run.stdout, &["undeclared identifier"]);
    assert_all_counted(&run);
}

fn bad_launches_get_their_own_errors(runtime: Runtime) {
    let run = counting(runtime, "awkward bad_launches").record_unchanged();
    assert_eq!(run.said("no_arguments"), -52);
    assert_eq!(assert_all_counted(&run).line(1), run.said("counter"));
}

fn reference_counts_are_the_programs(runtime: Runtime) {
    let run = counting(runtime, "awkward references").record_unchanged();
    assert_eq!(run.said("added_to_context"), 0);
    assert_all_counted(&run);
}

fn a_kernel_may_take_all_local_memory(runtime: Runtime) {
    let run = counting(runtime, "awkward all_local_memory").record_unchanged();
    assert_eq!(run.said("counter"), 3 * 1024);
    // Each of 16 groups adds 64 numbers up, in each of three launches.
    assert_eq!(assert_all_counted(&run).line(7), 3 * 16 * 63);
}

fn a_kernel_knows_its_own_name(runtime: Runtime) {
    let run = counting(runtime, "awkward own_name").record_unchanged();
    assert_mentions(&run.stdout, &["I am named\n"]);
    assert_all_counted(&run);
}

fn a_kernel_prints_what_it_would_without_us(runtime: Runtime) {
    let run = counting(runtime, "awkward prints_its_place").record_unchanged();
    assert_mentions(&run.stdout, &["pretty(", "gen.py:501 8\n"]);
    assert_mentions(&run.stderr, &["Some launches were not counted"]);
    let counts = Counts::of(&run.trace);
    assert_eq!(counts.launches(), [("placed", 1)].into());
    counts.assert_uncounted("pretty", &["<source>:3", "use `__func__`"]);
}

fn assert_const_helper(job: Job) {
    let run = job.record_unchanged();
    assert_eq!(run.said("counter"), 1024 * (7 + 9));
    let counts = assert_all_counted(&run);
    assert_eq!([3, 4, 5].map(|line| counts.line(line)), [3072, 1536, 1536]);
}

fn a_const_helper_is_counted_at_every_call(runtime: Runtime) {
    assert_const_helper(counting(runtime, "awkward const_helper").arg(kernels("const_helper")));
}

fn so_it_is_in_spirv(runtime: Runtime) {
    let job = counting(runtime, "awkward const_helper");
    assert_const_helper(with_module(job, "const_helper", UNOPTIMISED));
}

/// The driver reads our counters only once the callback has returned.
fn a_callback_never_waits_for_counters(runtime: Runtime) {
    // A callback may sleep for other reasons, and a thread's first blocking call still waits.
    for (variant, at_least) in [("", 20), (" waits", 1)] {
        let case = format!("awkward releases_in_callbacks{variant}");
        let run = counting(runtime, &case).record();
        assert_eq!(assert_all_counted(&run).line(1), 40);
        assert!(
            run.said("sleepless_callbacks") >= at_least,
            "{}",
            run.stdout
        );
    }
}

fn the_exit_waits_for_counters(runtime: Runtime) {
    let run = counting(runtime, "awkward polls_and_exits").record();
    assert_eq!(assert_all_counted(&run).line(1), 1);
}

fn assert_lasting(job: Job) {
    let run = job.record_unchanged();
    assert_eq!(run.said("counter"), 100 + 1 + 8);
    let counts = Counts::of(&run.trace);
    assert_eq!(counts.launches(), [("advance", 1)].into());
    assert_eq!(counts.line(17), 7);
    for kernel in ["remember", "recall"] {
        counts.assert_uncounted(kernel, &["`remembered`", "buffer"]);
    }
}

fn lasting_variables_stay_shared(runtime: Runtime) {
    assert_lasting(counting(runtime, "awkward lasting").arg(kernels("lasting")));
}

fn spirv_is_exact(runtime: Runtime) {
    let job = with_module(counting(runtime, "counted exact"), "counted", UNOPTIMISED);
    let (_, counts) = check(job);
    assert!(counts.kernels.iter().all(|kernel| kernel.level == "spirv"));
}

fn spirv_counts_pass_32_bits(runtime: Runtime) {
    let job = counting(runtime, "counted past_32_bits");
    assert_past_32_bits(&check(with_module(job, "counted", UNOPTIMISED)).1);
}

fn spirv_keeps_its_constants_and_variables(runtime: Runtime) {
    let options = format!("{UNOPTIMISED} -DSPECIALISED");
    let job = with_module(counting(runtime, "awkward lasting"), "lasting", &options);
    assert_lasting(job.arg("3"));
}

fn pyopencl(runtime: Runtime) {
    let job = Job::python("pyopencl_algorithms.py").args(["10000", "1"]);
    let job = job.on(runtime);
    let counts = assert_all_counted(&job.options(&["--blocks"]).record_unchanged());
    let keep = counts
        .kernels
        .iter()
        .find(|kernel| kernel.name == "keep")
        .unwrap();
    assert!(
        keep.lines.iter().any(|line| line.count == 10_000),
        "{keep:#?}"
    );
}

/// The content of each file under a folder.
fn files_under(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in std::fs::read_dir(folder).into_iter().flatten() {
        let path = entry.unwrap().path();
        match std::fs::read(&path) {
            Ok(bytes) => _ = files.insert(path, bytes),
            Err(_) => files.extend(files_under(&path)),
        }
    }
    files
}

/// Counts a library's kernels with its cache cold and warm. `cache_on` is the user's own way to
/// keep the cache on.
fn assert_cache_is_left_alone(job: Job, cache_on: (&str, &str)) {
    let folder = job.path("cache");
    std::fs::create_dir(&folder).unwrap();
    let job = job.env("XDG_CACHE_HOME", &folder).options(&["--blocks"]);
    let cache = || {
        let mut files = files_under(&folder);
        files.retain(|path, _| !path.starts_with(folder.join("gprec")));
        files
    };
    let cold = job.record();
    let launches = assert_all_counted(&cold).launches().len();
    assert!(launches > 0 && cache().is_empty(), "{:?}", cache().keys());

    assert_eq!(job.run().assert_success().stdout, cold.stdout);
    let filled = cache();
    let warm = job.record();
    assert_eq!(assert_all_counted(&warm).launches().len(), launches);
    assert_eq!(warm.stdout, cold.stdout);
    assert!(cache() == filled, "{:?}", cache().keys());

    let job = job.env(cache_on.0, cache_on.1);
    assert_nothing_counted(&job.record(), &["loaded from a binary", cache_on.0]);

    // A cache that is filled while we count gets the library's own binaries, which run without us.
    std::fs::remove_dir_all(&folder).unwrap();
    std::fs::create_dir(&folder).unwrap();
    assert_all_counted(&job.record());
    let holds = |word: &[u8]| {
        let has_word = |bytes: &Vec<u8>| bytes.windows(word.len()).any(|part| part == word);
        cache().values().any(has_word)
    };
    assert!(!cache().is_empty() && !holds(b"gprec_"));
    assert_eq!(job.run().assert_success().stdout, cold.stdout);
}

/// pyopencl keeps binaries only for drivers that it does not know to have a cache, unlike PoCL.
fn pyopencls_cache(runtime: Runtime) {
    let job = Job::python("uses_pyopencl.py").on(runtime);
    assert_cache_is_left_alone(job, ("PYOPENCL_NO_CACHE", "0"));
}

/// Even with no cache, tinygrad runs each kernel from the binary of another program.
fn tinygrads_cache(runtime: Runtime) {
    let job = Job::python("uses_tinygrad.py").env("DEV", "CL");
    assert_cache_is_left_alone(job.on(runtime), ("CACHELEVEL", "2"));
}

fn opencvs_cache(runtime: Runtime) {
    let job = Job::python("uses_opencv.py").env("OPENCV_OPENCL_DEVICE", ":CPU:");
    assert_cache_is_left_alone(job.on(runtime), ("OPENCV_OPENCL_CACHE_ENABLE", "1"));
}

fn openmm(runtime: Runtime) {
    let job = Job::python("uses_openmm.py").on(runtime);
    assert_all_counted(&job.options(&["--blocks"]).record_unchanged());
}

fn clpeak(runtime: Runtime) {
    let job = Job::new("clpeak").arg("--kernel-latency").on(runtime);
    let run = job.options(&["--blocks"]).record();
    assert_mentions(&run.stdout, &["Kernel launch latency"]);
    assert_all_counted(&run);
}

fn clpeak_in_full(runtime: Runtime) {
    let run = Job::new("clpeak")
        .on(runtime)
        .options(&["--blocks"])
        .record();
    assert_mentions(&run.stdout, &["Global memory bandwidth", "Integer compute"]);
    assert!(assert_all_counted(&run).kernels.len() >= 25);
}

/// Each test compares CLBlast's results with a reference BLAS, and fails if they differ.
fn clblast(runtime: Runtime, routines: &str) {
    for routine in routines.split_whitespace() {
        let job = Job::new(format!("clblast_test_x{routine}")).on(runtime);
        let run = job.options(&["--blocks"]).record();
        assert_mentions(&run.stdout, &["test(s) passed", " 0 test(s) failed"]);
        assert_all_counted(&run);
    }
}

fn clblast_quick(runtime: Runtime) {
    clblast(runtime, "axpy nrm2");
}

fn clblast_level_1(runtime: Runtime) {
    clblast(
        runtime,
        "swap scal copy dot dotu dotc asum amax had axpybatched",
    );
}

fn clblast_level_2(runtime: Runtime) {
    clblast(runtime, "gemv gbmv hemv hbmv hpmv symv sbmv spmv");
    clblast(runtime, "trmv tbmv tpmv trsv ger geru gerc");
    clblast(runtime, "her hpr her2 hpr2 syr spr syr2 spr2");
}

fn clblast_level_3(runtime: Runtime) {
    clblast(runtime, "gemm symm hemm syrk herk syr2k her2k trmm trsm");
    clblast(runtime, "gemmbatched gemmstridedbatched");
    clblast(runtime, "omatcopy im2col col2im convgemm");
}

on_runtime!(pocl, Pocl:
    exact counts_pass_32_bits clones_and_kernels_made_all_at_once shared_virtual_memory
    compiled_apart_and_linked_through_a_library launched_from_build_callbacks
    an_include_that_is_gone_and_a_small_stack several_devices several_queues_at_once
    user_events_hold_nothing_up counts_survive_a_kill
    a_binary_is_counted_only_in_the_run_that_made_it a_kernel_that_does_not_compile
    bad_launches_get_their_own_errors reference_counts_are_the_programs
    a_kernel_may_take_all_local_memory a_kernel_knows_its_own_name
    a_kernel_prints_what_it_would_without_us a_const_helper_is_counted_at_every_call
    a_callback_never_waits_for_counters the_exit_waits_for_counters
    pyopencl tinygrads_cache clpeak clblast_quick;
    slow: clpeak_in_full opencvs_cache openmm
    clblast_level_1 clblast_level_2 clblast_level_3
);
// `make test-gpu` runs them all on NVIDIA's driver.
on_runtime!(cuda, OpenClOfCuda:
    exact clones_and_kernels_made_all_at_once;
    slow: shared_virtual_memory compiled_apart_and_linked_through_a_library
    launched_from_build_callbacks several_queues_at_once user_events_hold_nothing_up
    counts_survive_a_kill a_kernel_that_does_not_compile bad_launches_get_their_own_errors
    reference_counts_are_the_programs a_kernel_may_take_all_local_memory a_kernel_knows_its_own_name
    a_kernel_prints_what_it_would_without_us a_const_helper_is_counted_at_every_call
);
on_runtime!(intel_cpu, IntelCpu:
    exact counts_pass_32_bits clones_and_kernels_made_all_at_once unified_shared_memory
    compiled_apart_and_linked_through_a_library launched_from_build_callbacks
    several_queues_at_once user_events_hold_nothing_up counts_survive_a_kill
    a_kernel_that_does_not_compile reference_counts_are_the_programs
    a_kernel_may_take_all_local_memory lasting_variables_stay_shared
    spirv_is_exact spirv_counts_pass_32_bits spirv_keeps_its_constants_and_variables
    a_kernel_prints_what_it_would_without_us a_const_helper_is_counted_at_every_call
    so_it_is_in_spirv a_callback_never_waits_for_counters pyopencls_cache;
    slow: shared_virtual_memory a_binary_is_counted_only_in_the_run_that_made_it pyopencl clblast_quick
    tinygrads_cache opencvs_cache
);

#[test]
fn kernels_and_launches_choose_what_is_counted() {
    let options = ["--kernels", "^coll", "--launches", "2:3"];
    let run = case(Runtime::Pocl, "series").options(&options).record();
    let counts = Counts::of(&run.trace);
    assert_eq!(counts.launches(), [("collatz", 3)].into());
    assert!(counts.uncounted.is_empty());
    // The host says its totals after each launch.
    counts.assert_tallies(&run, |said| said.get(4).map_or(0, |last| last - said[1]));
    // The other kernel follows each of these.
    let chosen = (0..12).map(|launch| [4, 6, 8].contains(&launch));
    assert_eq!(marked(&run.trace), chosen.collect::<Vec<_>>());
}

#[test]
fn the_closing_line_says_why_nothing_was_counted() {
    for (case, options, cause) in [
        ("no_launch", "", "no kernel launch was recorded"),
        ("never_starts", "", "had not ended"),
        (
            "own_name",
            "--kernels ^gemm",
            "'^gemm'; one that ran is named",
        ),
        ("own_name", "--launches 3:1", "more than the 3 times"),
        (
            "own_name",
            "--kernels a --launches 3:1",
            "'a' and --launches 3:1",
        ),
        ("prints_its_place", "--quiet --kernels pretty", "`__func__`"),
    ] {
        let options: Vec<_> = options.split_whitespace().collect();
        let job = counting(Runtime::Pocl, &format!("awkward {case}"));
        assert_nothing_counted(&job.options(&options).record(), &[cause]);
    }
}

#[test]
fn so_it_does_on_level_zero_and_cuda() {
    let native = level_zero_program(Runtime::LevelZero, "work sizes").options(&["--blocks"]);
    assert_nothing_counted(&native.record(), &["bump", "native binary"]);
    let unchosen = native.options(&["--kernels", "gemm"]).record();
    assert_nothing_counted(&unchosen, &["--kernels 'gemm'", "bump"]);

    let busy = nvidia::refusing_cupti(130_000, "CUPTI_ERROR_HARDWARE_BUSY");
    let job = nvidia::program("features switches", &[]);
    let job = job.with_libraries(&[&nvidia::test_driver(13), &busy]);
    let refused = job.options(&["--blocks"]).record();
    assert_nothing_counted(&refused, &["dcgmi profile --pause"]);
}

#[test]
fn caches_are_turned_off_only_for_counting_opencl() {
    let job = Job::shell("echo $PYOPENCL_NO_CACHE,$OPENCV_OPENCL_CACHE_ENABLE,$CACHELEVEL");
    let printed = |options| job.clone().options(options).record().outcome.stdout;
    assert_eq!(printed(&["--blocks"]), "1,0,0\n");
    assert_eq!(printed(&["--blocks", "--api", "cuda"]), ",,\n");
    assert_eq!(printed(&[]), ",,\n");
}

#[test]
fn every_output_marks_the_times_of_counted_launches() {
    let options = ["--kernels", "^coll", "--launches", "2:3"];
    let trace = case(Runtime::Pocl, "series")
        .options(&options)
        .record()
        .trace;
    let report: Value = trace.json(&["report"]);
    for kernel in report["kernels"].as_array().unwrap() {
        let counted = if kernel["name"] == "collatz" { 3 } else { 0 };
        assert_eq!([&kernel["calls"], &kernel["instrumented"]], [6, counted]);
    }
    let text = trace.text(&["report"]);
    assert_mentions(&text, &["* marks instrumented launches (3)"]);
    let log = trace.text(&["log", "--commands"]);
    assert_eq!(log.matches("instrumented").count(), 3, "{log}");
    let slices = "select name from slice where extract_arg(arg_set_id, 'debug.instrumented')";
    assert_eq!(trace.timeline(&[]).rows([slices]), [["collatz"; 3]]);
}

#[test]
fn a_refused_launch_runs_unchanged() {
    let stingy = C::library("drivers/opencl/stingy.c", "libstingy.so").build();
    let program = C::program("programs/opencl/counted.c").args(["-lOpenCL"]);
    // The first layer is the nearest to the driver.
    let job = Job::shell("OPENCL_LAYERS=$1:$OPENCL_LAYERS exec \"$2\" exact \"$3\"");
    let job = job.args([stingy, program.build(), kernels("counted")]);
    let run = job.on(Runtime::Pocl).options(&["--blocks"]).record();
    let counts = Counts::of(&run.trace);
    // The second launch of each leaves the size of its groups to the driver.
    assert_eq!(counts.launches(), [("collatz", 1), ("nests", 2)].into());
    counts.assert_uncounted("collatz", &["of 32", "has 64", "smaller work-groups"]);
    counts.assert_uncounted("branches", &["CL_OUT_OF_RESOURCES", "smaller work-groups"]);
    assert_eq!(marked(&run.trace), [false, true, false, false, true, true]);
    assert_eq!(run.trace.report().errors("clEnqueueNDRangeKernel"), 0);
}

#[test]
fn counters_never_overflow_pocls_stack() {
    // Twenty counters for each of 4096 work-items would take 640 KiB.
    let job = counting(Runtime::Pocl, "awkward many_loops");
    job.record(); // PoCL's compiler needs more stack than this, so fill its cache first.
    job.run();
    let job = job.inside(&["prlimit", "--stack=524288"]);
    let run = job.record_unchanged();
    assert_eq!(run.said("counter"), 64 + 4096);
    let counts = Counts::of(&run.trace);
    assert_eq!(counts.line(2), 64);
    counts.assert_uncounted("loopy", &["stack", "up to 1638", "ulimit -s"]);
}

/// With barriers in each of these loops, PoCL would compile for hours.
#[test]
fn our_barrier_does_not_spread_into_loops() {
    let run = counting(Runtime::Pocl, "awkward uniform_loops").record_unchanged();
    assert_eq!(assert_all_counted(&run).line(2), 64 + 4096);
}

#[test]
fn a_command_buffer_runs_unchanged() {
    let run = counting(Runtime::Pocl, "transfers command_buffer").record_unchanged();
    Counts::of(&run.trace).assert_uncounted("bump", &["command buffer", "directly"]);
}

#[test]
fn programs_keep_their_source_binary_and_options() {
    let job = counting(Runtime::Pocl, "observer program_details");
    job.run(); // PoCL's binary holds whatever is in its kernel cache, so fill that first.
    assert_all_counted(&job.record_unchanged());
}

#[test]
fn released_objects_are_destroyed() {
    let run = counting(Runtime::Pocl, "observer destructors").record_unchanged();
    assert_eq!(run.said("destroyed"), 2);
    assert_eq!(assert_all_counted(&run).line(1), 100);
}
