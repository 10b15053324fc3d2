//! The words that masking knows. A word that is missing here makes it show less, and never more;
//! the hints of a secret are the one exception, and they only withhold what is harmless elsewhere.

/// What the name of an option or a variable says of its value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Unknown,
    /// Any number is shown.
    Quantity,
    /// Any plain name is shown.
    Name,
    /// Any plain path is shown.
    Path,
    /// Nothing is shown, not even a small number.
    Secret,
}

/// These end the name of a quantity, as in `--batch-size`.
const QUANTITIES: &str = "batch batches bs count decay depth devices dim dims dropout epoch epochs \
    eps gpus heads height interval iter iterations iters layers len length lr momentum nnodes node \
    nodes np nproc port rank rate ratio repeat repeats samples seed shape size step steps \
    temperature threads timeout warmup width workers";
/// These begin it, as in `--max-tokens`.
const COUNTING: &str = "max min n num";
const NAMES: &str = "arch architecture backend dataset device dtype kernel model optim optimizer \
    precision quantization sampler scheduler tokenizer";
const PATHS: &str = "cfg checkpoint ckpt config data dir directory file folder in input log logdir \
    out outdir output path root weights";
/// These say nothing of a value, but are known to be names where a value could stand too.
const OTHER_NAMES: &str = "benchmark compile ctx debug disable enable fa help hf ngl no ntasks \
    numbodies per pp quiet tp use verbose version";

/// A name that holds one of these anywhere is that of a secret.
const SECRET_STEMS: &str = "access auth bearer cookie cred header jwt key licen login mnemonic pass \
    phrase private pwd secret session signature token user";
/// So is a name that ends in one of these.
const SECRET_WORDS: &str = "cvv mfa otp pat pin psk pw salt sk totp";
/// Words that hold a stem by chance.
const INNOCENT: &str = "bypass passes tokenizer tokenizers tokens";
/// The short options that take a password in programs such as mysql, sshpass and redis-cli.
const SECRET_LETTERS: &str = "a p P";
const SECRET_NAMES: &str = "api apikey auth key pass passwd password pwd secret token user";

const VALUES: &str = "true false yes no on off none null auto all \
    bench benchmark build eval evaluate exec fit generate infer inference launch predict run serve \
    train validate \
    cpu cuda gpu hip npu opencl rocm sycl xpu gloo mpi nccl c10d localhost \
    bf16 bfloat16 double float float16 float32 float64 fp16 fp32 fp64 fp8 half int4 int8 tf32 \
    adam adamw sgd constant cosine linear csv json text debug error info warn warning";
const UNITS: &str = "% b d g gb gib h k kb kib m mb mib ms ns s t tb us";
const SCHEMES: &str = "amqp file ftp gs grpc hdfs hf http https mongodb mysql postgres postgresql \
    redis rediss rtmp rtsp s3 sftp ssh tcp udp ws wss";

const SCRIPT_EXTENSIONS: &str = "bash ipynb jar jl js lua pl py pyc rb sh";
const DATA_EXTENSIONS: &str = "arrow avi bin bmp cfg ckpt cl conf csv cu cubin dat engine ggml gguf \
    gpt gro gz h5 hdf5 in ini inp jpeg jpg json jsonl log mkv mp4 mtx nc npy npz onnx out parquet \
    pb pdb pkl plan png pt pth ptx safetensors spv tar toml tpr tsv txt wav xml yaml yml zip";

const SHELLS: &str = "ash bash dash ksh sh zsh";
const TAKING_A_MODULE: &str = "accelerate deepspeed ipython pypy python torchrun";
const RUNNING_THEIR_FIRST_ARGUMENT: &str = "env exec nice nohup python setsid sudo time";
const OTHER_PROGRAMS: &str = "apptainer cd conda docker horovodrun julia mpiexec mpirun numactl \
    pytest ray singularity srun taskset timeout uv vllm";

fn has(list: &str, word: &str) -> bool {
    list.split(' ')
        .any(|known| known.eq_ignore_ascii_case(word))
}

/// The words of `batch_size`, `batch-size`, `batch.size` or `batchSize`, in lower case.
fn words(name: &str) -> Vec<String> {
    let parts = name.split(|letter: char| !letter.is_ascii_alphanumeric());
    let is_one_word =
        |one: &u8, next: &u8| !(one.is_ascii_lowercase() && next.is_ascii_uppercase());
    let words = parts.flat_map(|part| part.as_bytes().chunk_by(is_one_word));
    words
        .map(|word| String::from_utf8_lossy(word).to_lowercase())
        .collect()
}

impl Purpose {
    pub(super) fn of(name: &str) -> Self {
        let words = words(name);
        let (Some(first), Some(last)) = (words.first(), words.last()) else {
            return Self::Unknown;
        };
        let has_a_stem = |word: &String| {
            !has(INNOCENT, word) && SECRET_STEMS.split(' ').any(|stem| word.contains(stem))
        };
        if words.iter().any(has_a_stem) || has(SECRET_WORDS, last) {
            Self::Secret
        } else if has(QUANTITIES, last) || words.len() > 1 && has(COUNTING, first) {
            Self::Quantity
        } else if has(NAMES, last) || words.len() > 1 && has(NAMES, first) && has("name path", last)
        {
            Self::Name
        } else if has(PATHS, last) {
            Self::Path
        } else {
            Self::Unknown
        }
    }

    /// The name is without its dashes.
    pub(super) fn of_option(name: &str) -> Self {
        match SECRET_LETTERS.split(' ').any(|letter| letter == name) {
            true => Self::Secret,
            false => Self::of(name),
        }
    }
}

/// Whether every word of it is one of ours, so that no part of it can be a secret.
pub(super) fn is_known_name(name: &str) -> bool {
    let lists = [
        QUANTITIES,
        COUNTING,
        NAMES,
        PATHS,
        OTHER_NAMES,
        INNOCENT,
        SECRET_NAMES,
        SECRET_WORDS,
        VALUES,
    ];
    let words = words(name);
    !words.is_empty()
        && words
            .iter()
            .all(|word| lists.iter().any(|list| has(list, word)))
}

pub(super) fn is_value(word: &str) -> bool {
    has(VALUES, word)
}

pub(super) fn is_unit(word: &str) -> bool {
    has(UNITS, word)
}

pub(super) fn is_scheme(word: &str) -> bool {
    has(SCHEMES, word)
}

pub(super) fn is_script_extension(word: &str) -> bool {
    has(SCRIPT_EXTENSIONS, word)
}

pub(super) fn is_data_extension(word: &str) -> bool {
    has(DATA_EXTENSIONS, word)
}

pub(super) fn is_shell(program: &str) -> bool {
    has(SHELLS, program)
}

pub(super) fn takes_a_module(program: &str) -> bool {
    has(TAKING_A_MODULE, program)
}

pub(super) fn runs_its_first_argument(program: &str) -> bool {
    has(RUNNING_THEIR_FIRST_ARGUMENT, program) || is_shell(program)
}

pub(super) fn is_program(name: &str) -> bool {
    runs_its_first_argument(name) || takes_a_module(name) || has(OTHER_PROGRAMS, name)
}
