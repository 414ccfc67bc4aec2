#ifndef BACKENDS_RUNLOOP_EXECUTION_PIPE_H_
#define BACKENDS_RUNLOOP_EXECUTION_PIPE_H_

#include <memory>
#include <string>

#include "backends/hosted/api.h"
#include "backends/hosted/provider.h"

namespace sandboxd::runloop {

// The stdin and stdout of the execution at `path`, for ASCII text. Each write is a request.
std::unique_ptr<hosted::Pipe> ExecutionPipe(hosted::Api api, std::string path);

}  // namespace sandboxd::runloop

#endif  // BACKENDS_RUNLOOP_EXECUTION_PIPE_H_
