//! Makes a stack frame from the name of an operator, of a Python frame or of a native function.

use gprec_format::Api;
use gprec_format::tables::StackFrame;

use super::scopes::{Level, NODE_PREFIX};
use super::vocabulary::api_of;

/// PyTorch cuts from each path the entry of `sys.path` that it lies in. So nothing tells a script's
/// own modules from installed ones, except that we know the names of these.
const STANDARD_LIBRARY: &str = "_collections_abc _strptime _weakrefset abc argparse ast asyncio \
    base64 bisect bz2 cProfile codecs collections concurrent configparser contextlib contextvars \
    copy copyreg csv ctypes dataclasses datetime decimal dis email encodings enum fnmatch fractions \
    functools genericpath gettext glob gzip hashlib heapq hmac http importlib inspect io ipaddress \
    json linecache locale logging lzma multiprocessing numbers operator os pathlib pdb pickle \
    pkgutil platform posixpath pprint queue random re reprlib runpy selectors shlex shutil signal \
    socket socketserver sre_compile sre_parse ssl statistics string struct subprocess sysconfig \
    tarfile tempfile textwrap threading timeit tokenize traceback types typing unittest urllib uuid \
    warnings weakref zipfile";
const PACKAGES: &str = "IPython PIL _pytest absl accelerate aiter albumentations apex bitsandbytes \
    click cupy cv2 datasets debugpy deepspeed diffusers einops fairscale fbgemm_gpu fire flash_attn \
    flashinfer fsspec functorch h5py huggingface_hub hydra ipykernel jax kornia liger_kernel lightning \
    lightning_fabric lightning_utilities megatron mlflow mmcv mmengine nemo numba numpy nvidia nvtx \
    omegaconf optree packaging pandas peft pluggy psutil pyarrow pydantic pytest pytorch_lightning \
    ray requests rich safetensors scipy sentence_transformers sglang sklearn sympy tensorboard \
    tensordict timm tokenizers torch torch_geometric torchao torchaudio torchdata torchmetrics \
    torchrec torchvision tornado tqdm traitlets transformer_engine transformers triton trl typer \
    typing_extensions urllib3 vllm wandb webdataset xformers yaml zmq";

/// A path that holds one of these is of installed or generated code.
const FOLDERS: &str = "-packages/ lib/python torchinductor_ /.triton/ transformers_modules/";

fn is_users(file: &str) -> bool {
    if file.starts_with('<') {
        return ["<stdin>", "<ipython-input", "<python-input"]
            .iter()
            .any(|at| file.starts_with(at));
    }
    let module = file.split(['/', '.']).next().unwrap_or_default();
    let mut known = STANDARD_LIBRARY.split(' ').chain(PACKAGES.split(' '));
    !known.any(|name| name == module) && !FOLDERS.split(' ').any(|folder| file.contains(folder))
}

/// Takes apart a name such as `train.py(12): step`.
fn source(name: &str) -> Option<(&str, u32, &str)> {
    let (place, function) = name.rsplit_once("): ")?;
    let (file, line) = place.rsplit_once('(')?;
    Some((file, line.parse().ok()?, function))
}

/// A library that holds one of these in its path is the system's, a toolkit's or a package's.
const LIBRARY_FOLDERS: &str = "/usr/ /lib/ /lib64/ /opt/ -packages/ /bin/python nsight [";

pub(super) fn native_frame(function: Option<&str>, library: Option<&str>) -> StackFrame {
    let is_installed = |path: &str| {
        LIBRARY_FOLDERS
            .split(' ')
            .any(|folder| path.contains(folder))
    };
    // The CUDA runtime is linked into the program itself, and nvcc adds a stub for each kernel.
    let is_generated = |name: &str| {
        name.starts_with("__")
            || name.starts_with("libcudart")
            || name.contains("cudaLaunch")
            || api_of(name) != Api::Other
    };
    StackFrame {
        frame: 0,
        language: StackFrame::NATIVE.into(),
        function: function.map(Into::into),
        file: None,
        line: None,
        library: library.map(Into::into),
        address: None,
        is_inlined: false,
        is_user: library.is_some_and(|path| !is_installed(path))
            && function.is_some_and(|name| !is_generated(name)),
        operator: None,
    }
}

pub(super) fn stack_frame(name: &str, level: Level) -> StackFrame {
    let is_python = level == Level::Python;
    let source = source(name).filter(|_| is_python);
    let function = match source {
        Some((_, _, function)) => function,
        // The layers of one class share their code, so their numbers would only split its time.
        None if name.starts_with("nn.Module: ") => {
            name.rsplit_once('_').map_or(name, |part| part.0)
        }
        None => name.strip_prefix(NODE_PREFIX).unwrap_or(name),
    };
    StackFrame {
        frame: 0,
        language: match is_python {
            true => StackFrame::PYTHON.into(),
            false => StackFrame::NATIVE.into(),
        },
        function: Some(function.into()),
        file: source.map(|(file, ..)| file.into()),
        line: source.map(|(_, line, _)| line),
        library: None,
        address: None,
        is_inlined: false,
        is_user: source.is_some_and(|(file, ..)| is_users(file)),
        operator: (level == Level::Operator).then(|| function.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_files_are_told_from_installed_ones() {
        let cases = [
            ("train.py(3): main", true),
            ("models/torch_net.py(3): forward", true),
            ("/home/ann/a (2)/train.py(3): <module>", true),
            ("/tmp/ipykernel_7/123.py(1): <module>", true),
            ("torch/nn/modules/linear.py(3): forward", false),
            ("threading.py(3): wait", false),
            ("/opt/v/lib/python3.12/site-packages/rare/a.py(3): f", false),
            ("/tmp/torchinductor_ann/ab/cab.py(3): call", false),
            ("<frozen os>(3): get", false),
            ("<built-in function sleep>", false),
            ("nn.Module: Linear_3", false),
        ];
        for (name, is_user) in cases {
            assert_eq!(stack_frame(name, Level::Python).is_user, is_user, "{name}");
        }
    }
}
