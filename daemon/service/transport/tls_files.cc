#include "daemon/service/transport/tls_files.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <memory>
#include <string_view>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "base/credential_file.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/text_file.h"
#include "daemon/telemetry/log.h"

namespace sandboxd {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

absl::Status Unusable(std::string_view key, const std::filesystem::path& file,
                      std::string_view why) {
  ERR_clear_error();
  return absl::FailedPreconditionError(
      absl::StrCat("tls.", key, ": ", Quoted(file.native()), " ", why));
}

absl::Status CheckReadable(std::string_view key, const std::filesystem::path& file) {
  if (eaccess(file.c_str(), R_OK) != 0) {
    return Unusable(key, file,
                    absl::StrCat("cannot be read: ", std::generic_category().message(errno),
                                 "; correct the path, or let the daemon's user read it"));
  }
  // It is read again when it changes.
  std::error_code error;
  if (!std::filesystem::is_regular_file(file, error)) {
    return Unusable(key, file, "is not a regular file; give the path of a PEM file");
  }
  const absl::Status text = ReadTextFile(file, "the PEM file", kMaxPemBytes).status();
  if (text.ok()) return text;
  return absl::FailedPreconditionError(absl::StrCat("tls.", key, ": ", text.message()));
}

absl::Status CheckCertificates(std::string_view key, const std::filesystem::path& file,
                               SSL_CTX& context) {
  RETURN_IF_ERROR(CheckReadable(key, file));
  if (SSL_CTX_use_certificate_chain_file(&context, file.c_str()) == 1) return absl::OkStatus();
  const char* const cause = ERR_reason_error_string(ERR_peek_error());
  return Unusable(key, file,
                  absl::StrCat("holds no usable certificate (", cause ? cause : "unknown cause",
                               "); it must be PEM, which `openssl x509 -inform der` makes of DER"));
}

// Otherwise OpenSSL would ask on the terminal.
int NoPassphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

absl::Status CheckKey(const TlsSettings& tls, const X509& certificate) {
  RETURN_IF_ERROR(CheckOutOfSandboxesSight(tls.key));
  RETURN_IF_ERROR(CheckReadable("key", tls.key));
  const Owned<BIO> file(BIO_new_file(tls.key.c_str(), "r"), BIO_free_all);
  const Owned<EVP_PKEY> key(
      file ? PEM_read_bio_PrivateKey(file.get(), nullptr, NoPassphrase, nullptr) : nullptr,
      EVP_PKEY_free);
  if (!key) {
    return Unusable("key", tls.key,
                    "holds no usable private key; it must be PEM without a passphrase, which "
                    "`openssl pkey` makes of other forms");
  }
  if (X509_check_private_key(&certificate, key.get()) == 1) return absl::OkStatus();
  return Unusable("key", tls.key,
                  absl::StrCat("does not match the certificate ", Quoted(tls.certificate.native()),
                               "; use that certificate's own key, and put the server's certificate "
                               "first in its file"));
}

absl::Status CheckTlsFiles(const TlsSettings& tls) {
  const Owned<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  if (!context) return absl::InternalError("OpenSSL cannot make a TLS context");
  RETURN_IF_ERROR(CheckCertificates("certificate", tls.certificate, *context));
  const X509& certificate = *SSL_CTX_get0_certificate(context.get());
  RETURN_IF_ERROR(CheckKey(tls, certificate));
  // No refusal: the local socket still works, and a renewed file is taken up.
  if (X509_cmp_current_time(X509_get0_notAfter(&certificate)) < 0) {
    Log(LogLevel::kWarning, "the TLS certificate has expired, so clients will refuse it",
        {{"file", tls.certificate.native()}});
  }
  if (tls.client_ca.empty()) return absl::OkStatus();
  return CheckCertificates("client_ca", tls.client_ca, *context);
}

std::string PemIn(const std::filesystem::path& file) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(file, error)) return "";
  return ReadTextFile(file, "", kMaxPemBytes).value_or("");
}

}  // namespace

TlsMaterial PeekAtTlsFiles(const TlsSettings& tls) {
  return {.certificate = PemIn(tls.certificate),
          .key = PemIn(tls.key),
          .client_ca = PemIn(tls.client_ca),
          .require_client_certificate = tls.require_client_certificate};
}

absl::StatusOr<TlsMaterial> ReadTlsFiles(const TlsSettings& tls) {
  TlsMaterial material = PeekAtTlsFiles(tls);
  RETURN_IF_ERROR(CheckTlsFiles(tls));
  if (material != PeekAtTlsFiles(tls)) {
    return absl::FailedPreconditionError("tls: a file changed while it was read; try again");
  }
  // Without its roots, the server would ask for no client certificate.
  if (material.certificate.empty() || material.key.empty() ||
      material.client_ca.empty() != tls.client_ca.empty()) {
    return absl::FailedPreconditionError("tls: a file cannot be read");
  }
  return material;
}

}  // namespace sandboxd
