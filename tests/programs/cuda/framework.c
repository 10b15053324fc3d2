// A library that is linked to CUPTI, as PyTorch's are.
int cuptiGetVersion(unsigned *), cuptiOfALaterRelease(void);

int use_cupti(void) {
#ifdef NEEDS_LATER_RELEASE
    cuptiOfALaterRelease();
#endif
    return cuptiGetVersion(&(unsigned){0});
}
