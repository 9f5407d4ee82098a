#include <fcntl.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <span>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "base/limits.h"
#include "base/refusal.h"
#include "client/flags.h"
#include "opsmith/version.h"

namespace opsmith {
namespace {

using client::Options;

// CLI11 would read a leading zero as octal.
std::string Decimal(const std::string& text) {
  int number = 0;
  if (!absl::SimpleAtoi(text, &number))
    throw CLI::ValidationError(Format("'{}' is not a whole number", text));
  return std::to_string(number);
}

// A backslash keeps a comma in a name.
void SplitNames(std::string_view text, std::vector<std::string>& names) {
  std::string name;
  for (size_t i = 0; i <= text.size(); ++i) {
    if (i == text.size() || text[i] == ',') {
      names.emplace_back(absl::StripAsciiWhitespace(std::exchange(name, {})));
    } else {
      const bool is_escape =
          text.substr(i).starts_with("\\,") || text.substr(i).starts_with("\\\\");
      name += text[is_escape ? ++i : i];
    }
  }
}

void AddMetadata(const std::string& text, Options& options) {
  const size_t sign = text.find('=');
  if (sign == std::string::npos)
    throw CLI::ValidationError(Format("the metadata '{}' is not of the form KEY=VALUE", text));
  options.metadata[std::string(absl::StripAsciiWhitespace(text.substr(0, sign)))] =
      text.substr(sign + 1);
}

Options::ExternalData ParseExternalData(const std::string& text) {
  const std::string word = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  if (word == "auto") return Options::ExternalData::kAuto;
  if (word == "always") return Options::ExternalData::kAlways;
  if (word == "never") return Options::ExternalData::kNever;
  throw CLI::ValidationError(Format("--external-data is auto, always or never, not '{}'", text));
}

void AddOpsetFlag(CLI::App& command, Options& options) {
  command
      .add_option(
          "--opset", options.opset,
          Format("From {} to {} [{}, or an ONNX model's own]", kMinOpset, kMaxOpset, kDefaultOpset))
      ->type_name("N")
      ->transform(Decimal);
}

void AddModelFlags(CLI::App& command, Options& options) {
  AddOpsetFlag(command, options);
  command.option_defaults()->group("Model");
  // Each use is taken whole, where CLI11 would split a list in square brackets.
  const auto each = [&](const char* flag, const char* type, const char* help,
                        const std::function<void(const std::string&)>& take) {
    command.add_option_function<std::string>(flag, take, help)->type_name(type)->trigger_on_parse();
  };
  const auto list = [&](const char* flag, std::vector<std::string>& names, const char* help) {
    each(flag, "NAME,...", help, [&names](const std::string& text) { SplitNames(text, names); });
  };
  each("--input", "NAME:DTYPE[DIMS]", "Fix or name an input's sizes: x:float32[batch,3]",
       [&](const std::string& text) { options.inputs.push_back(text); });
  command.add_option("--method", options.method, "The method of a TorchScript module [forward]")
      ->type_name("NAME");
  list("--input-names", options.input_names, "Rename the inputs, by position");
  list("--output-names", options.output_names, "Rename the outputs, by position");
  command.add_flag("--fp16", options.fp16, "Halve weights and arithmetic, where that is safe");
  command.add_flag("--int32", options.int32, "Narrow int64 inputs, outputs and constants");
  list("--cut-from", options.cut_from, "Start at these tensors, or these modules' results");
  list("--cut-at", options.cut_at, "End at these tensors, or these modules' results");
  list("--avoid-op", options.avoid_ops, "Decompose these ONNX operators, or refuse");
  each("--external-data", "auto|always|never", "Put the weights in OUT.data [auto: if over 2 GiB]",
       [&](const std::string& text) { options.external_data = ParseExternalData(text); });
  each("--metadata", "KEY=VALUE", "Add an entry to the model's metadata",
       [&](const std::string& text) { AddMetadata(text, options); });
  command.add_flag("--warnings-as-errors", options.warnings_as_errors,
                   "Refuse a model that has a warning");
  command
      .add_option("--ir-version", options.ir_version, "A later one than that of the opset's time")
      ->type_name("N")
      ->transform(Decimal);
  command.add_flag("--simplify", options.simplify, "Also fold and drop nodes of an ONNX model");
  each("--rules", "FILE", "ONNX functions that define or replace operators",
       [&](const std::string& text) { options.rules.emplace_back(text); });
  each("--keep-op", "NAME", "Emit this operator as a node of its own domain",
       [&](const std::string& text) { options.keep_ops.push_back(text); });
  command.add_flag("--aten-fallback", options.aten_fallback,
                   "Emit unsupported aten calls as ATen nodes");
}

// Gives the option --server.
CLI::Option* AddRemoteFlags(CLI::App& command, RemoteSettings& remote) {
  const auto add = [&](const char* flag, auto& value, const char* type, const char* help) {
    const std::string name = absl::StrReplaceAll(flag + 2, {{"-", "_"}});
    return command.add_option(flag, value, help)
        ->type_name(type)
        ->envname("OPSMITH_" + absl::AsciiStrToUpper(name))
        ->group("Server");
  };
  CLI::Option* server =
      add("--server", remote.address, "ADDRESS", "HOST:PORT, or several with commas between them");
  add("--timeout", remote.timeout_seconds, "SECONDS", "The time for all tries together");
  add("--token-file", remote.token_file, "FILE", "Send the first token in this file");
  command.add_flag("--tls", remote.tls, "Use TLS, and trust the system's authorities")
      ->envname("OPSMITH_TLS")
      ->group("Server");
  add("--tls-ca", remote.tls_ca, "FILE", "Use TLS, and trust only this authority");
  add("--tls-cert", remote.tls_cert, "FILE", "The client's certificate, for mutual TLS");
  add("--tls-key", remote.tls_key, "FILE", "Its private key");
  add("--tls-server-name", remote.tls_server_name, "NAME", "Expect this name, not that in ADDRESS");
  return server;
}

void AddFileFlags(CLI::App& convert, Flags& flags) {
  convert.add_option("MODEL", flags.models, "The files to convert, or - for standard input")
      ->type_name("")
      ->required();
  CLI::Option* output = convert
                            .add_option("-o,--output", flags.output,
                                        "The file to write, or - [MODEL, ending in .onnx]")
                            ->type_name("OUT");
  convert.add_option("--output-dir", flags.output_dir, "The folder to write each model to")
      ->type_name("DIR")
      ->excludes(output);
  convert.add_option("-j,--jobs", flags.jobs, "Models to convert at once [the cores available]")
      ->type_name("N")
      ->transform(Decimal)
      ->check([](const std::string& text) { return std::stoi(text) > 0 ? "" : "give 1 or more"; });
  convert
      .add_option("--depfile", flags.depfile, "List the files that were read, for Make or Ninja")
      ->type_name("FILE");
}

void AddCommands(CLI::App& app, Flags& flags) {
  using enum Flags::Command;
  const auto add = [&](Flags::Command which, const char* name, const char* help) -> CLI::App& {
    CLI::App& command = *app.add_subcommand(name, help);
    command.callback([&flags, which] { flags.command = which; });
    command.add_flag("--json", flags.json, "Print the result as a line of JSON");
    return command;
  };
  CLI::App& convert =
      add(kConvert, "convert", "Convert .pt2, TorchScript, ONNX or native graph files");
  AddFileFlags(convert, flags);
  CLI::App& inspect =
      add(kInspect, "inspect", "Show a model's inputs, outputs, operators and opsets");
  inspect.add_option("MODEL", flags.models, "The file, or - for standard input")
      ->type_name("")
      ->required()
      ->expected(1)
      ->allow_extra_args(false);
  for (CLI::App* command : {&convert, &inspect}) AddModelFlags(*command, flags.options);
  CLI::App& ops = add(kOps, "ops", "List the supported and the blocked operators");
  ops.add_option("NAME", flags.operator_name, "One operator, such as aten::add or Relu")
      ->type_name("");
  AddOpsetFlag(ops, flags.options);
  for (CLI::App* command : {&convert, &inspect, &ops}) AddRemoteFlags(*command, flags.remote);
  AddRemoteFlags(add(kHealth, "health", "Ask a server whether it is serving"), flags.remote)
      ->required();
}

int Main(int argc, char** argv) {
  Flags flags;
  CLI::App app("Converts model graphs to checked ONNX, at exactly the opset asked for.", "opsmith");
  app.set_version_flag("--version", Format("opsmith {}", kVersion));
  app.footer(
      "Exit status: 0 done; 1 refused, or a file error; 2 usage; 3 retry; 4 internal fault.");
  app.require_subcommand(0, 1);
  AddCommands(app, flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return FailUsage(Format("{}; see opsmith --help", error.what()),
                     std::ranges::contains(std::span(argv, argc), std::string_view("--json")));
  }
  if (!app.get_subcommands().empty()) return Run(flags);
  std::cerr << app.help();
  return FailUsage("name a command", false);
}

}  // namespace
}  // namespace opsmith

int main(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // A write past `ulimit -f` then fails as on a full disk.
  // A closed standard stream would lend its number, and so its text, to a file.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
  int status = opsmith::Main(argc, argv);
  if (!std::cout.flush() && status == 0) {
    std::cerr << "error: cannot write standard output\n";
    status = 1;
  }
  std::quick_exit(status);  // The libraries' destructors only free memory.
}
