// A library whose code is the same whatever LINE is, and which makes its call from that line.
void call_back(void (*function)(void)) {
#line LINE
    function();
    __asm__ volatile("nop");
}
