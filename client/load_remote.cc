// gRPC and OpenSSL take longer to load than a small model takes to convert, so the CLI loads them
// only to call a server.

#include <dlfcn.h>

#include "base/refusal.h"
#include "client/converter.h"

namespace opsmith {

std::unique_ptr<Converter> Converter::Remote(const RemoteSettings& settings) {
  void* module = dlopen("libopsmith-remote.so", RTLD_LAZY);
  void* connect = module == nullptr ? nullptr : dlsym(module, "OpsmithConnect");
  if (connect == nullptr) Refuse(Code::kFileError, "{}; install opsmith again", dlerror());
  return std::unique_ptr<Converter>(reinterpret_cast<decltype(&OpsmithConnect)>(connect)(settings));
}

}  // namespace opsmith
