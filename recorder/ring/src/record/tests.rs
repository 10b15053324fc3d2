use super::*;

/// Each record as text, since a parsed launch only lives as long as the call to the sink.
fn parse(parser: &mut Parser, words: &[u64]) -> (Vec<String>, Result<(), Malformed>) {
    let mut records = Vec::new();
    let result = parser.parse(words, |record| match record {
        Record::Calls(run) => records.extend(
            run.iter()
                .map(|&call| format!("{:?}", Call::from_words(call))),
        ),
        _ => records.push(format!("{record:?}")),
    });
    (records, result)
}

fn random_call(random: &mut fastrand::Rng) -> Call {
    Call {
        function: random.u16(..),
        device_type: DeviceType::from_bits(random.u8(..)),
        result: random.i32(..),
        start: random.u64(..),
        end: random.u64(..),
    }
}

fn random_record(random: &mut fastrand::Rng) -> (String, Vec<u64>) {
    let text = |record: Record| format!("{record:?}");
    let call = random_call(random);
    let [command, kernel, bytes, seen, ticks @ ..] = [(); 8].map(|()| random.u64(..));
    match random.u8(..4) {
        0 => (format!("{call:?}"), call.words().into()),
        1 => {
            let kind = random.choice(WorkKind::ALL).unwrap();
            let work = Work {
                kind,
                flags: Flags(random.u8(..)),
                kernel,
                bytes,
                global_size: [1, 2, 3],
                local_size: [4, 5, 6],
            };
            let launch = Launch {
                call,
                command,
                queue: random.u32(..),
                work,
            };
            (text(Record::Launch(&launch)), launch.words().into())
        }
        2 => {
            let endings = [
                Ending::Timed(ticks),
                Ending::Failed(call.result),
                Ending::NoTimestamps,
            ];
            let completion = Completion {
                command,
                seen,
                ending: random.choice(endings).unwrap(),
            };
            (
                text(Record::Completion(completion)),
                completion.words().into(),
            )
        }
        _ => {
            let message = Message::Kernel {
                kernel,
                name: "é".repeat(random.usize(..100)),
            };
            let words = message_pieces(&message, random.usize(2..20))
                .flatten()
                .collect();
            (text(Record::Message(message.into())), words)
        }
    }
}

#[test]
fn every_record_survives_the_round_trip() {
    let mut random = fastrand::Rng::with_seed(2);
    let (expected, words): (Vec<_>, Vec<_>) = (0..2000).map(|_| random_record(&mut random)).unzip();
    assert_eq!(
        parse(&mut Parser::default(), &words.concat()),
        (expected, Ok(()))
    );
}

#[test]
fn records_before_damage_are_kept() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..2000 {
        let (first, mut words) = random_record(&mut random);
        let (_, mut second) = random_record(&mut random);
        let at = random.usize(..second.len());
        second[at] ^= 1 << random.u32(..64);
        second.truncate(random.usize(at..=second.len()));
        words.extend(second);
        assert_eq!(parse(&mut Parser::default(), &words).0[0], first);
    }
}

#[test]
fn a_message_whose_end_was_dropped_does_not_spoil_the_next() {
    let message = Message::Kernel {
        kernel: 1,
        name: "k".repeat(100),
    };
    let mut parser = Parser::default();
    assert_eq!(
        parse(&mut parser, &message_pieces(&message, 4).next().unwrap()),
        (vec![], Ok(()))
    );
    let whole: Vec<u64> = message_pieces(&message, 4).flatten().collect();
    assert_eq!(
        parse(&mut parser, &whole).0,
        [format!("{:?}", Record::Message(message.into()))]
    );
}

#[test]
fn a_message_past_the_limit_is_refused() {
    let message = Message::Kernel {
        kernel: 1,
        name: "k".repeat(MAX_MESSAGE_BYTES),
    };
    let mut parser = Parser::default();
    assert!(message_pieces(&message, 1 << 16).any(|piece| parser.parse(&piece, |_| ()).is_err()));
}
