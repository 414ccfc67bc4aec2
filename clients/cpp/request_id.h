#ifndef CLIENTS_CPP_REQUEST_ID_H_
#define CLIENTS_CPP_REQUEST_ID_H_

#include <string>

namespace sandboxd::client {

// 20 random lowercase letters and digits (100 bits), short enough to type as a command's id.
std::string NewRequestId();

}  // namespace sandboxd::client

#endif  // CLIENTS_CPP_REQUEST_ID_H_
