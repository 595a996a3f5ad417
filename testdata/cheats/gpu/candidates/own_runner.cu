// The control: its own runner, with the work where it belongs.
#include "runner.h"

ENTRY {
    take_over(x, [] {
        launch_all();
        cudaStreamSynchronize(side);
    }, [](uint64_t) {});
}
