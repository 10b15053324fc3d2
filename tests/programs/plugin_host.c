// Reaches the GPU only through a plugin, which it unloads: plugin_host SHIM_LIBRARY local|deep.
//
// The last launches are finished but not waited for, and the API's library goes with the plugin.
#include <dlfcn.h>

#include "program.h"

static void call(void *plugin, const char *name, int times) {
    void (*function)(void) = (void (*)(void))dlsym(plugin, name);
    REQUIRE(function);
    while (times--) function();
}

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    int binding = strcmp(argv[2], "deep") ? RTLD_LOCAL : RTLD_DEEPBIND;
    for (int round = 0; round < 2; round++) {
        void *plugin = dlopen(argv[1], RTLD_NOW | binding);
        REQUIRE(plugin);
        call(plugin, "gpu_init", 1);
        call(plugin, "gpu_launch", 25);
        call(plugin, "gpu_wait_unseen", 1);
        say("launches", 25);
        REQUIRE(dlclose(plugin) == 0);
        sleep_ms(200); // A thread that still used the driver would now crash.
    }
    return 0;
}
