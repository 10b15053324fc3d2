//! Random programs that count their own statements: line `n` of one is often `HIT(n);`, which adds
//! 1 to output `n`. The map must agree.

use crate::device::{Launch, PER_GROUP, launch};
use gprec_instrument::Flush;
use std::collections::HashMap;

const HELPERS: usize = 2;

#[derive(Clone, Copy)]
struct Scope {
    depth: u32,
    can_break: bool,
    can_continue: bool,
    /// How many helpers it may call.
    helpers: usize,
    leave: &'static str,
}

pub(crate) struct Generator {
    random: fastrand::Rng,
    lines: Vec<String>,
    /// From the line of an `if` or a loop to the line that counts its body.
    bodies: HashMap<u32, u32>,
}

impl Generator {
    pub(crate) fn new(seed: u64) -> Self {
        let mut this = Self {
            random: fastrand::Rng::with_seed(seed),
            lines: Vec::new(),
            bodies: HashMap::new(),
        };
        this.line("#define NEXT (s = s * 1664525u + 1013904223u)");
        this.line("#define HIT(n) do { atomic_inc(out + n); NEXT; } while (0)");
        this.line("#define ONE_IN(n) ((NEXT >> 20) % n == 0)");
        let scope = Scope {
            depth: 0,
            can_break: false,
            can_continue: false,
            helpers: HELPERS,
            leave: "return;",
        };
        for helpers in 0..HELPERS {
            this.line(format!("uint helper{helpers}(uint s, global uint *out) {{"));
            this.block(Scope {
                helpers,
                leave: "return s;",
                ..scope
            });
            this.line("return s; }");
        }
        this.line("kernel void random(global uint *out) {");
        this.line("uint s = get_global_id(0) * 2654435761u + get_global_id(1) * 40503u;");
        for _ in 0..3 {
            this.block(scope);
        }
        this.line("}");
        this
    }

    pub(crate) fn source(&self) -> String {
        self.lines.join("\n")
    }

    fn line(&mut self, text: impl Into<String>) -> u32 {
        self.lines.push(text.into());
        self.lines.len() as u32
    }

    fn hit(&mut self) -> u32 {
        self.line(format!("HIT({});", self.lines.len() + 1))
    }

    fn block(&mut self, scope: Scope) -> u32 {
        self.line("{");
        let first = self.hit();
        for _ in 0..self.random.usize(1..=3) {
            self.statement(Scope {
                depth: scope.depth + 1,
                ..scope
            });
            self.hit();
        }
        self.line("}");
        first
    }

    fn headed(&mut self, head: &str, scope: Scope) {
        let (head, body) = (self.line(head), self.block(scope));
        self.bodies.insert(head, body);
    }

    fn statement(&mut self, scope: Scope) {
        let in_loop = Scope {
            can_break: true,
            can_continue: true,
            ..scope
        };
        let name = format!("n{}", self.lines.len());
        match self
            .random
            .u32(if scope.depth < 3 { 0..16 } else { 10..16 })
        {
            0 => self.headed("if (ONE_IN(2))", scope),
            1 | 2 => {
                self.headed("if (ONE_IN(3))", scope);
                self.line("else");
                self.statement(scope);
            }
            3 => self.headed("for (int i = 0; i < 3; i++)", in_loop),
            4 => self.headed("for (uint i = s >> 30; i; i--)", in_loop),
            5 => self.headed("while (!ONE_IN(3))", in_loop),
            6 => {
                self.headed("do", in_loop);
                let test = if self.random.bool() {
                    "while (ONE_IN(2));"
                } else {
                    "while (0);"
                };
                self.line(test);
            }
            7 | 8 => self.switch(Scope {
                can_break: true,
                ..scope
            }),
            9 => {
                self.line(format!(
                    "{{ if (ONE_IN(3)) goto {name}; while (ONE_IN(2)) {{"
                ));
                self.block(in_loop);
                self.line(format!("{name}:"));
                self.hit();
                self.line("} }");
            }
            10 => _ = self.line(format!("if (ONE_IN(9)) {}", scope.leave)),
            11 if scope.can_break => _ = self.line("if (ONE_IN(4)) break;"),
            12 if scope.can_continue => _ = self.line("if (ONE_IN(4)) continue;"),
            13 | 14 if scope.helpers > 0 => {
                let guard = if self.random.u8(..4) == 0 {
                    "ONE_IN(2) ? s :"
                } else {
                    ""
                };
                let helper = self.random.usize(..scope.helpers);
                self.line(format!("s = {guard} helper{helper}(s, out);"));
            }
            _ => _ = self.hit(),
        }
    }

    fn switch(&mut self, scope: Scope) {
        self.line("switch ((s >> 9) % 6) {");
        let mut labels = ["case 0:", "case 1:", "case 2: case 5:", "default:"];
        self.random.shuffle(&mut labels);
        for label in &labels[..3] {
            self.line(*label);
            self.block(scope);
            if self.random.bool() {
                self.line("break;");
            }
        }
        self.line("}");
    }

    fn check(&self, launch: &Launch) {
        let (kernel, mut checked) = (&launch.kernel, 0);
        for (line, _) in (1..)
            .zip(&self.lines)
            .filter(|(_, text)| text.starts_with("HIT("))
        {
            let is_reached = kernel.lines.iter().any(|found| found.place.line == line);
            let counted = if is_reached { launch.line(line) } else { 0 };
            assert_eq!(
                counted,
                launch.outputs[line as usize],
                "line {line} of\n{}",
                self.source()
            );
            checked += counted;
        }
        assert!(checked > 0);
        let loops = kernel
            .loops
            .iter()
            .map(|found| (found.place, &found.iterations));
        let branches = kernel
            .branches
            .iter()
            .map(|found| (found.place, &found.taken));
        for (place, count) in loops.chain(branches) {
            if let Some(&body) = self.bodies.get(&place.unwrap().line) {
                assert_eq!(
                    launch.count(count),
                    launch.outputs[body as usize],
                    "{place:?}"
                );
            }
        }
    }
}

#[test]
fn random_programs_agree_with_their_own_counts() {
    // The last has room for three sites of a group, and flushes the rest per item.
    let flushes = [
        Flush::PerItem,
        PER_GROUP,
        Flush::PerGroup { local_bytes: 400 },
    ];
    for (seed, flush) in (0..6).zip(flushes.into_iter().cycle()) {
        let program = Generator::new(seed);
        program.check(&launch(&program.source(), "", flush)[0]);
    }
}
