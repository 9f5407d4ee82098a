#include "rpc/access.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/sha.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <fstream>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/refusal.h"
#include "base/text.h"

namespace opsmith {
namespace {

// Not mapped, so that it may be a pipe, as in `--token-file <(vault read ...)`.
std::string ReadSecret(const std::filesystem::path& path) {
  constexpr size_t kLongest = 1 << 20;
  std::ifstream file(path, std::ios::binary);
  std::string text(kLongest + 1, '\0');
  text.resize(file.read(text.data(), std::ssize(text)).gcount());
  if (!file.is_open() || file.bad()) {
    Refuse(Code::kFileError, "cannot read {}: {}", path.native(),
           std::generic_category().message(errno));
  }
  if (text.size() > kLongest)
    Refuse(Code::kFileError, "{} is over 1 MiB; name a file of tokens or PEM", path.native());
  if (IsUtf16(text)) Refuse(Code::kFileError, "{} is UTF-16 text; save it as UTF-8", path.native());
  return std::string(WithoutByteOrderMark(text));
}

template <typename T>
auto ParsePem(std::string_view text, T* (*parse)(BIO*, T**, pem_password_cb*, void*),
              void (*release)(T*)) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(
      BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
  const auto no_passphrase = [](char*, int, int, void*) { return -1; };
  return std::unique_ptr<T, void (*)(T*)>(parse(input.get(), nullptr, no_passphrase, nullptr),
                                          release);
}

}  // namespace

std::vector<std::string> ReadTokens(const std::filesystem::path& path) {
  constexpr size_t kLongestToken = 4096;  // Servers and proxies take 8 KiB of headers.
  const std::string text = ReadSecret(path);
  std::vector<std::string> tokens;
  for (int number = 0; std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.starts_with('#')) continue;
    if (line.size() > kLongestToken || !std::ranges::all_of(line, absl::ascii_isgraph)) {
      Refuse(Code::kFileError,
             "line {} of {} is not a token, which is up to {} ASCII characters with no space; make "
             "one with `openssl rand -hex 32`",
             number, path.native(), kLongestToken);
    }
    tokens.emplace_back(line);
  }
  if (tokens.empty()) {
    Refuse(Code::kFileError, "{} holds no token; make one with `openssl rand -hex 32`",
           path.native());
  }
  return tokens;
}

TokenChecker::TokenChecker(const std::vector<std::string>& tokens) {
  for (const std::string& token : tokens) digests_.push_back(DigestOf(token));
}

TokenChecker::Digest TokenChecker::DigestOf(std::string_view token) {
  Digest digest;
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), digest.data());
  return digest;
}

bool TokenChecker::Accepts(std::string_view header) const {
  constexpr std::string_view kScheme = "Bearer ";
  if (digests_.empty()) return true;
  if (!absl::StartsWithIgnoreCase(header, kScheme)) return false;
  // Digests have one length, so the comparison does not give away a token's.
  const Digest given = DigestOf(absl::StripAsciiWhitespace(header.substr(kScheme.size())));
  bool is_known = false;
  for (const Digest& digest : digests_)
    is_known |= CRYPTO_memcmp(digest.data(), given.data(), given.size()) == 0;
  return is_known;
}

std::string ReadCertificates(const std::filesystem::path& path) {
  std::string text = ReadSecret(path);
  if (ParsePem(text, PEM_read_bio_X509, X509_free) == nullptr) {
    Refuse(Code::kFileError, "{} holds no certificate; give one in PEM form, as in `openssl x509`",
           path.native());
  }
  return text;
}

Identity ReadIdentity(const std::filesystem::path& certificates, const std::filesystem::path& key) {
  Identity identity = {ReadSecret(key), ReadCertificates(certificates)};
  const auto parsed_key = ParsePem(identity.key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (parsed_key == nullptr) {
    Refuse(Code::kFileError, "{} holds no private key; give one in PEM form, with no passphrase",
           key.native());
  }
  const auto leaf = ParsePem(identity.certificates, PEM_read_bio_X509, X509_free);
  if (X509_check_private_key(leaf.get(), parsed_key.get()) != 1) {
    Refuse(Code::kFileError, "{} is not the key of the first certificate in {}; give their pair",
           key.native(), certificates.native());
  }
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> trial(SSL_CTX_new(TLS_method()),
                                                                SSL_CTX_free);
  ERR_clear_error();
  bool is_accepted = SSL_CTX_use_certificate(trial.get(), leaf.get()) == 1;
  for (const std::string_view rest :
       absl::StrSplit(identity.certificates, "-----END CERTIFICATE-----")) {
    const auto each =
        ParsePem(std::string(rest) + "-----END CERTIFICATE-----", PEM_read_bio_X509, X509_free);
    if (each != nullptr && is_accepted)
      is_accepted = SSL_CTX_add1_chain_cert(trial.get(), each.get()) == 1;
  }
  if (!is_accepted) {
    const char* reason = ERR_reason_error_string(ERR_peek_error());
    Refuse(Code::kFileError, "OpenSSL does not accept {} ({}); issue another certificate",
           certificates.native(), reason == nullptr ? "no reason" : reason);
  }
  return identity;
}

bool IsSocketPath(std::string_view address) {
  return address.starts_with("unix:") || address.starts_with("unix-abstract:");
}

bool HasBadPort(std::string_view address) {
  int64_t port = 0;
  return !IsSocketPath(address) &&
         absl::SimpleAtoi(address.substr(address.rfind(':') + 1), &port) &&
         (port < 0 || port > UINT16_MAX);
}

bool IsLoopback(std::string_view address) {
  constexpr uint32_t kLoopbackNetwork = 127;
  if (IsSocketPath(address)) return true;
  for (const std::string_view scheme :
       {"dns:///", "dns:", "ipv4:///", "ipv4:", "ipv6:///", "ipv6:"}) {
    if (absl::ConsumePrefix(&address, scheme)) break;
  }
  const size_t colon = address.rfind(':');
  if (colon == std::string_view::npos ||
      !std::ranges::all_of(address.substr(colon + 1), absl::ascii_isdigit))
    return false;
  const std::string host(address.substr(0, colon));
  in_addr ip{};
  return host == "localhost" || host == "[::1]" || host == "[::ffff:127.0.0.1]" ||
         (inet_pton(AF_INET, host.c_str(), &ip) == 1 && ntohl(ip.s_addr) >> 24 == kLoopbackNetwork);
}

}  // namespace opsmith
