//! What masking shows of a command line, and what it never shows.

use gprec_format::mask_command_line;

/// Words are separated by spaces, and `·` stands for a space within a word.
fn masked(line: &str) -> String {
    let words: Vec<String> = line.split(' ').map(|word| word.replace('·', " ")).collect();
    let masked = mask_command_line(&words);
    assert_eq!(masked.len(), words.len());
    let masked: Vec<String> = masked.iter().map(|word| word.replace(' ', "·")).collect();
    masked.join(" ")
}

#[test]
fn harmless_command_lines_stay_whole() {
    for line in [
        "python train.py --lr 3e-4 --batch-size 32",
        "/opt/.venv/bin/python3.11 -u /tmp/.tmpXk3Q9z/träin.py --seed 1234 --dtype=bf16",
        "python -m vllm.entrypoints.openai.api_server --model meta-llama/Llama-3.1-8B-Instruct --max-model-len 8192 --trust-remote-code",
        "torchrun --nproc-per-node 8 --master-port 29511 -m pkg.train --config conf/base.yaml",
        "python3 -m torch.distributed.run --nnodes=2 -m pkg.train",
        "mpirun -np 4 ./app 1024 1024 input.dat",
        "env CUDA_VISIBLE_DEVICES=0,1 OMP_NUM_THREADS=4 solver --shape 1x3x224x224",
        "bash -lc cd·/data/run·&&·python·train.py·--epochs·10",
        "python run.py trainer.max_steps=12345 +optim.lr=0.001 model=resnet50",
        "llama-cli -m models/llama-7b.gguf -ngl 99 -n128 --temp 0.7",
        "./bench --device cuda:0 --pin-memory --max-new-tokens 256 --offset -1 --limit 4GB",
        "vllm serve mistralai/Mixtral-8x7B-v0.1 -dp 2",
        "VLLM::Worker_TP0",
    ] {
        assert_eq!(masked(line), line);
    }
}

#[test]
fn whatever_could_be_a_secret_is_masked() {
    for (line, shown) in [
        (
            "app --password hunter --lr 0.1",
            "app --password *** --lr 0.1",
        ),
        (
            "app --password 123 --pin=42",
            "app --password *** --pin=***",
        ),
        (
            "app --db-pass true --apiKey 1024",
            "app --db-pass *** --apiKey ***",
        ),
        (
            "app --password ./x.py --token --hunter",
            "app --password *** --token ***",
        ),
        (
            "app --api-key 1 2 3 --steps 4",
            "app --api-key *** *** *** --steps 4",
        ),
        (
            "app --use-auth-token --lr 0.1",
            "app --use-auth-token --lr 0.1",
        ),
        (
            "app --anything hunter --else 482913",
            "app --anything *** --else ***",
        ),
        ("app alice hunter 4821 0042", "app *** *** *** ***"),
        ("mysql -uroot -phunter -p123", "mysql -u*** -p*** -p***"),
        (
            "app -password hunter -dbpass 12",
            "app -password *** -d*** ***",
        ),
        (
            "sshpass -p 123 python train.py",
            "sshpass -p *** python train.py",
        ),
        (
            "java -Ddb.password=hunter -jar app.jar",
            "java -D*** -j*** app.jar",
        ),
        ("app postgres://me:hunter@db/x", "app postgres://***"),
        (
            "app --model=https://host/a.py?sig=1",
            "app --model=https://***",
        ),
        ("app me:hunter@db me:hunter@db/x.py", "app *** ***"),
        ("curl -H Authorization:·Bearer·hunter", "curl -H ***"),
        ("env HF_TOKEN=12 X=hunter app", "env HF_TOKEN=*** X=*** app"),
        (
            "docker run -e KEY=1 --env=A=hunter",
            "docker run -e KEY=*** --env=A=***",
        ),
        ("app aHVudGVy= hunter=2", "app *** ***"),
        ("app --set token 123", "app --set *** ***"),
        ("app --config {\"key\":\"hunter\"}", "app --config ***"),
        ("python -c login('hunter')", "python -c ***"),
        ("python app.py -m hunter", "python app.py -m ***"),
        ("app --lang python hunter", "app --lang python ***"),
        (
            "sh -c KEY=hunter·app·--token·hunter;·echo·hunter·|·login",
            "sh -c KEY=***·app·--token·***;·echo·***·|·login",
        ),
        ("sh -c app·--note·'a·;·hunter·b.py'", "sh -c app·--note·***"),
        ("sh -c cat·<<E\nhunter.py\nE", "sh -c cat·***"),
        ("ssh host login·hunter·x.py", "ssh *** ***"),
        ("python·app.py·--token·hunter", "python·app.py·--token·***"),
        ("TOKEN=hunter app", "TOKEN=*** app"),
    ] {
        assert_eq!(masked(line), shown);
    }
}

/// Tokens in the alphabets that services use, in every place but that of the program.
#[test]
fn a_random_token_is_masked_wherever_it_stands() {
    const LETTERS: &str = "abcdefghijklmnopqrstuvwxyz";
    let alphanumeric = format!("{LETTERS}{}0123456789", LETTERS.to_uppercase());
    let alphabets = [
        "0123456789".into(),
        "0123456789abcdef".into(),
        LETTERS.into(),
        format!("{alphanumeric}+/"),
        format!("{alphanumeric}-_"),
        alphanumeric,
    ];
    let places = [
        "app @",
        "app -@",
        "app -x @",
        "app --x @",
        "app --x=@",
        "app --model @",
        "app --seed @",
        "app --output @",
        "app -- @",
        "app @=",
        "app a.b=@",
        "env X=@ app",
        "sh -c app·@",
        "sh -c X=@·app",
        "python -c x=\"@\"",
        "app https://host/@",
        "app hf_@",
        "app·@",
    ];
    let mut random = fastrand::Rng::with_seed(12);
    for _ in 0..200 {
        for (alphabet, place) in alphabets
            .iter()
            .flat_map(|alphabet| places.map(|place| (alphabet, place)))
        {
            let length = random.usize(32..64);
            let token: String = (0..length)
                .map(|_| *random.choice(alphabet.as_bytes()).unwrap() as char)
                .collect();
            let shown = masked(&place.replace('@', &token));
            assert!(!shown.contains(&token[8..16]), "{place} gave {shown}");
        }
    }
}

#[test]
fn any_text_can_be_masked() {
    let pieces = [
        "-", "--", "=", " ", "·", "é", "\n", "sh", "-c", "python", "-m", "1", "e", ".", "/", ";",
        "://", "x", "p",
    ];
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..20_000 {
        let line: String = (0..random.usize(..12))
            .map(|_| random.choice(pieces).unwrap())
            .collect();
        assert!(
            !masked(&format!("{line} --password hunter")).contains("hunter"),
            "{line:?}"
        );
    }
}
