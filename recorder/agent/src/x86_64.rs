//! The little that has to be assembly.

use std::arch::{asm, global_asm, naked_asm};

// One thread-local word in the initial-exec model. `thread_local!` in a shared library costs a
// call to `__tls_get_addr` at each use, and that call may allocate.
global_asm!(
    ".pushsection .tbss,\"awT\",@nobits",
    ".p2align 3",
    ".globl gprec_thread_word",
    ".hidden gprec_thread_word",
    "gprec_thread_word: .zero 8",
    ".popsection",
);

#[inline(always)]
pub(crate) fn thread_word() -> usize {
    let word;
    // SAFETY: it reads the variable above, at the offset that the dynamic linker filled in.
    unsafe {
        asm!(
            "mov {0}, qword ptr [rip + gprec_thread_word@GOTTPOFF]",
            "mov {0}, qword ptr fs:[{0}]",
            out(reg) word,
            options(nostack, preserves_flags, readonly),
        );
    }
    word
}

pub(crate) fn set_thread_word(word: usize) {
    // SAFETY: it writes this thread's copy of the variable above.
    unsafe {
        asm!(
            "mov {0}, qword ptr [rip + gprec_thread_word@GOTTPOFF]",
            "mov qword ptr fs:[{0}], {1}",
            out(reg) _,
            in(reg) word,
            options(nostack, preserves_flags),
        );
    }
}

/// Chooses where a call goes. It gets the call's first two arguments, the number that was in
/// `eax` and the caller's address, and returns the function to run.
pub(crate) type Chooser = extern "C" fn(usize, usize, u32, usize) -> usize;

/// Asks the [`Chooser`] in `r11` for a function, and jumps to it with the integer arguments and
/// the return address as they were. The function cannot tell that the caller did not call it.
///
/// # Safety
/// Jump to it, do not call it, from the first instructions of a function.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn choose_and_jump() {
    naked_asm!(
        "push rdi",
        "push rsi",
        "push rdx",
        "push rcx",
        "push r8",
        "push r9",
        "mov edx, eax",
        "mov rcx, [rsp + 48]",
        "push rax", // Aligns the stack.
        "call r11",
        "pop r11",
        "pop r9",
        "pop r8",
        "pop rcx",
        "pop rdx",
        "pop rsi",
        "pop rdi",
        "jmp rax",
    )
}
