// Uses no API that gprec records. As a library, it stands in for the HIP runtime.
int hipInit(unsigned flags) { return 0; }
int main(void) { return 0; }
