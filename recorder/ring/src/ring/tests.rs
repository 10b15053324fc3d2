use super::*;

fn new_ring(words: usize) -> (Control, Vec<Word>) {
    (
        Control::default(),
        (0..words).map(|_| Word::new(0)).collect(),
    )
}

#[cfg(not(loom))]
mod plain {
    use super::*;

    #[test]
    fn records_come_out_in_order_across_many_wraps() {
        let (control, words) = new_ring(16);
        let (producer, consumer) = (
            Producer::new(&control, &words),
            Consumer::new(&control, &words),
        );
        let mut random = fastrand::Rng::with_seed(1);
        let (mut tail, mut drained, mut waiting) = (0, Vec::new(), Vec::new());
        let mut quick_pushes = 0;
        for _ in 0..10_000 {
            let record: Vec<u64> = (0..random.usize(1..8)).map(|_| random.u64(..)).collect();
            let fits = waiting.len() + record.len() <= 16;
            let quickly = <[u64; 3]>::try_from(&record[..])
                .is_ok_and(|words| producer.try_push_quickly(words));
            quick_pushes += usize::from(quickly);
            assert_eq!(quickly || producer.try_push(&record), fits);
            if fits {
                waiting.extend(record);
            }
            if random.u8(..4) == 0 {
                consumer.drain(&mut tail, &mut drained).unwrap();
                assert_eq!(drained, std::mem::take(&mut waiting));
            }
        }
        assert!(quick_pushes > 100);
    }

    #[test]
    fn an_overwritten_head_is_refused() {
        let (control, words) = new_ring(16);
        control.head.store(17, Relaxed);
        let mut drained = Vec::new();
        assert_eq!(
            Consumer::new(&control, &words).drain(&mut 0, &mut drained),
            Err(Malformed)
        );
        assert!(drained.is_empty());
    }

    #[test]
    fn leaving_a_nested_call_shows_the_outer_one_again() {
        let (control, words) = new_ring(4);
        let (producer, consumer) = (
            Producer::new(&control, &words),
            Consumer::new(&control, &words),
        );
        producer.set_tid(7);
        let idle = producer.enter(0, 100);
        let outer = producer.enter(5, 200);
        assert_eq!(consumer.in_flight(), Some((7, 5, 200)));
        producer.leave(outer);
        assert_eq!(consumer.in_flight(), Some((7, 0, 100)));
        producer.leave(idle);
        assert_eq!(consumer.in_flight(), None);
    }
}

#[cfg(loom)]
mod every_interleaving {
    use loom::sync::Arc;
    use loom::thread;

    use super::*;

    /// The second record fits only once the first is drained, and it wraps over the first's words.
    #[test]
    fn records_are_whole_in_order_and_never_overwritten() {
        loom::model(|| {
            let ring = Arc::new(new_ring(4));
            let shared = ring.clone();
            let writer = thread::spawn(move || {
                let producer = Producer::new(&shared.0, &shared.1);
                let mut pushed = vec![1, 2, 3];
                assert!(producer.try_push_quickly([1, 2, 3]));
                if producer.try_push_quickly([4, 5]) || producer.try_push(&[4, 5]) {
                    pushed.extend([4, 5]);
                }
                if producer.try_push_quickly([6]) {
                    pushed.push(6);
                }
                pushed
            });
            let consumer = Consumer::new(&ring.0, &ring.1);
            let (mut tail, mut drained, mut seen) = (0, Vec::new(), Vec::new());
            let mut drain = || {
                consumer.drain(&mut tail, &mut drained).unwrap();
                assert!(
                    matches!(drained.last(), None | Some(3 | 5 | 6)),
                    "half a record"
                );
                seen.extend_from_slice(&drained);
            };
            drain();
            drain();
            let pushed = writer.join().unwrap();
            drain();
            assert_eq!(seen, pushed);
        });
    }

    /// Whenever the program dies, a call that has begun is in flight or in the ring.
    #[test]
    fn a_call_is_in_the_ring_before_it_stops_being_in_flight() {
        loom::model(|| {
            let ring = Arc::new(new_ring(4));
            let producer = Producer::new(&ring.0, &ring.1);
            let outer = producer.enter(3, 100);
            let shared = ring.clone();
            let reader = thread::spawn(move || {
                let consumer = Consumer::new(&shared.0, &shared.1);
                let in_flight = consumer.in_flight();
                let mut drained = Vec::new();
                consumer.drain(&mut 0, &mut drained).unwrap();
                assert!(in_flight == Some((0, 3, 100)) || drained == [3, 100]);
            });
            assert!(producer.try_push(&[3, 100]));
            producer.leave(outer);
            reader.join().unwrap();
        });
    }
}
