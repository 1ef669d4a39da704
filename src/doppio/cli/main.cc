#include <CLI/CLI.hpp>

#include "doppio/base/check.h"
#include "doppio/base/config.h"
#include "doppio/base/parallel.h"
#include "doppio/cli/commands.h"
#include "doppio/ops/plugin.h"

namespace doppio::cli {
namespace {

void add_net_options(CLI::App& command, NetOptions& options) {
  command.add_option("NET", options.net, "The predict net, binary or text")->required();
  command.add_option("--init", options.init, "The init net, which holds the weights")->type_name("NET");
  command.add_option("--device", options.device, "cpu, cuda or cuda:N")->capture_default_str();
  command.add_option("--blob", options.blobs, "A blob to compute instead of the net's outputs; repeatable")
      ->type_name("NAME")
      ->allow_extra_args(false);
}

int dispatch_command(int argc, char** argv) {
  CLI::App app("Runs Caffe2 nets on CPUs and NVIDIA GPUs.", "doppio");
  app.set_version_flag("--version", kVersion);
  app.require_subcommand(1);

  RunOptions options;
  CLI::App& run_command = *app.add_subcommand("run", "Run a net, and summarise or save its outputs");
  add_net_options(run_command, options);
  run_command.add_option("--input", options.inputs, "One array, or a file of named arrays; repeatable")
      ->type_name("NAME=FILE.npy | FILE.npz")
      ->allow_extra_args(false);
  run_command.add_option("--output", options.output, "Where to save the outputs, as .npz or .safetensors")
      ->type_name("FILE");
  run_command.add_option("--precision", options.precision, "fp32 or tf32")->capture_default_str();
  run_command.add_flag("--strict", options.strict, "Refuse operators that would fall back to the host");
  run_command.add_option_function<int>("--threads", set_num_threads,
                                       "CPU threads; by default all that the process may use");

  CLI::App& inspect_command =
      *app.add_subcommand("inspect", "Show a net's inputs, outputs, placement and unsupported operators");
  add_net_options(inspect_command, options);

  std::string name;
  CLI::App& ops_command = *app.add_subcommand("ops", "List the operators, or describe one");
  ops_command.add_option("NAME", name);

  app.add_subcommand("devices", "Show the hardware, and measure its copy rates");

  std::vector<std::string> plugins;
  for (CLI::App* command : {&run_command, &inspect_command, &ops_command}) {
    command->add_option("--plugin", plugins, "A shared library of operators; repeatable")
        ->type_name("FILE")
        ->allow_extra_args(false);
  }

  CLI11_PARSE(app, argc, argv);
  for (const std::string& path : plugins) load_library(path);
  if (run_command) return run(options);
  if (inspect_command) return inspect(options);
  return ops_command ? list_operators(name) : list_devices();
}

}  // namespace
}  // namespace doppio::cli

int main(int argc, char** argv) {
  try {
    return doppio::cli::dispatch_command(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "doppio: " << error.what() << '\n';
    return 1;
  }
}
