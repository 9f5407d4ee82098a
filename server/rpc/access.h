// Secrets and addresses, for the server and the client. Bad files are refusals.
#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace opsmith {

// One to a line, and at least one. Blank lines and those that start with # are left out.
std::vector<std::string> ReadTokens(const std::filesystem::path& path);

class TokenChecker {
 public:
  explicit TokenChecker(const std::vector<std::string>& tokens);

  // Takes an `authorization` header. The time taken tells nothing of the tokens.
  bool Accepts(std::string_view header) const;

 private:
  using Digest = std::array<unsigned char, 32>;
  static Digest DigestOf(std::string_view token);

  std::vector<Digest> digests_;
};

// PEM text.
struct Identity {
  std::string key;
  std::string certificates;
};

std::string ReadCertificates(const std::filesystem::path& path);
Identity ReadIdentity(const std::filesystem::path& certificates, const std::filesystem::path& key);

bool IsSocketPath(std::string_view address);
// gRPC would wrap such a port round to another.
bool HasBadPort(std::string_view address);
// Whether what is sent to this gRPC address is sure to stay on the machine.
bool IsLoopback(std::string_view address);

}  // namespace opsmith
