//! What a line of Intel's or NVIDIA's assembly does to the flow of control.

use gprec_format::blockmap::Level;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Decoded<'a> {
    /// The opcode, without its modifiers.
    pub opcode: &'a str,
    pub flow: Flow,
    /// Whether a predicate decides on the jump or the exit.
    pub is_conditional: bool,
    /// Every offset that the instruction names as a place to go to.
    pub targets: Vec<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Flow {
    #[default]
    Onward,
    /// Control goes to this offset, or onward if `optional`. `to` is `None` if a register holds it.
    Jump {
        to: Option<u32>,
        optional: bool,
    },
    Call,
    /// Control leaves the kernel or the function.
    Leave,
}

pub(super) fn decode(level: Level, offset: u32, text: &str) -> Decoded<'_> {
    let code = text.split_once("//").map_or(text, |(code, _)| code).trim();
    let (predicate, code) = match code.chars().next() {
        Some('(') => code.split_once(')'),
        Some('@') => code.split_once(' '),
        _ => None,
    }
    .unwrap_or(("", code));
    let code = code.trim_start();
    let (mnemonic, operands) = code.split_once(' ').unwrap_or((code, ""));
    let opcode = mnemonic.split('.').next().unwrap_or_default();
    match level {
        Level::Sass => nvidia(predicate, opcode, operands),
        _ => intel(offset, predicate, opcode, operands),
    }
}

/// Decodes SASS, such as `@!P0 BRA 0xa0` and `BRA.U !UP0, 0xa0`.
fn nvidia<'a>(predicate: &str, opcode: &'a str, operands: &str) -> Decoded<'a> {
    let last = operands.rsplit([' ', ',']).next().unwrap_or_default();
    let to = (last.strip_prefix("0x")).and_then(|hex| u32::from_str_radix(hex, 16).ok());
    let is_conditional = !matches!(predicate, "" | "@PT") || operands.contains(',');
    let optional = is_conditional;
    let (flow, target) = match opcode {
        "BRA" | "JMP" => (Flow::Jump { to, optional }, to),
        // `SYNC`, `BRK` and `CONT` take their target from a stack, before Volta.
        "BRX" | "BRXU" | "JMX" | "JMXU" | "SYNC" | "BRK" | "CONT" => {
            (Flow::Jump { to: None, optional }, None)
        }
        "CALL" | "CAL" | "JCAL" => (Flow::Call, to),
        "EXIT" | "RET" | "KILL" => (Flow::Leave, None),
        _ => (Flow::Onward, None),
    };
    Decoded {
        opcode,
        flow,
        is_conditional,
        targets: Vec::from_iter(target),
    }
}

/// Decodes Intel's assembly, such as `(W&f0.0) jmpi L344`, which names a byte, and `(f0.0) while
/// (32|M0) -280`, which names a distance. `(W)` alone is no predicate.
fn intel<'a>(offset: u32, predicate: &str, opcode: &'a str, operands: &str) -> Decoded<'a> {
    let is_conditional = predicate.contains('f');
    let target = |word: &str| match word.strip_prefix('L') {
        Some(byte) => byte.parse().ok(),
        None => offset.checked_add_signed(word.parse().ok()?),
    };
    let targets: Vec<u32> = operands.split_whitespace().filter_map(target).collect();
    // Of two targets, the second is where lanes rejoin, unless it starts a loop again.
    let backward = targets.iter().find(|&&target| target <= offset);
    let to = backward.or(targets.first()).copied();
    let flow = match opcode {
        "jmpi" => Flow::Jump {
            to,
            optional: is_conditional,
        },
        // These mask lanes off, and the thread jumps only if that leaves it none.
        "if" | "else" | "endif" | "while" | "break" | "cont" | "goto" | "join" | "halt" | "brc"
        | "brd" => Flow::Jump { to, optional: true },
        "call" | "calla" => Flow::Call,
        "ret" => Flow::Leave,
        _ if operands.contains("EOT") => Flow::Leave,
        _ => Flow::Onward,
    };
    let names_places = matches!(flow, Flow::Jump { .. } | Flow::Call);
    Decoded {
        opcode,
        flow,
        is_conditional,
        targets: if names_places { targets } else { Vec::new() },
    }
}
